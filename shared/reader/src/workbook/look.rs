//! What a cell means beyond its stored value: most of it is in the cell's number format.

use std::collections::BTreeMap;

use weir_value::Currency;

use super::book::Position;

/// Excel's own limit.
const MAX_FORMAT_CHARS: usize = 255;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Look {
    /// A whole number is padded with zeros, as under `00000` or `000-00-0000`.
    Code(Vec<Piece>),
    Amount(Currency),
    /// A formula that was never worked out.
    NoResult,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Piece {
    /// A digit, or else a zero.
    Padded,
    /// A digit, or else nothing.
    Optional,
    Literal(char),
}

impl Look {
    /// What a number format says of positive numbers, unless it only lays them out.
    pub(super) fn of(format: &str) -> Option<Self> {
        let (mut pieces, mut is_quantity) = (Vec::new(), false);
        let mut chars = format.chars().take(MAX_FORMAT_CHARS);
        while let Some(c) = chars.next().filter(|c| *c != ';') {
            match c {
                '0' => pieces.push(Piece::Padded),
                '#' => pieces.push(Piece::Optional),
                '"' => pieces.extend(chars.by_ref().take_while(|c| *c != '"').map(Piece::Literal)),
                '\\' => pieces.extend(chars.next().map(Piece::Literal)),
                // Room for the next character, or a run of it.
                '_' | '*' => _ = chars.next(),
                // A colour, a condition, or a currency with its locale: `[$€-407]`.
                '[' => {
                    let inside: String = chars.by_ref().take_while(|c| *c != ']').collect();
                    let sign = inside.strip_prefix('$').unwrap_or_default().chars();
                    pieces.extend(sign.take_while(|c| *c != '-').map(Piece::Literal));
                }
                '.' | ',' | '%' | '?' | '@' | 'E' | 'e' => is_quantity = true,
                _ => pieces.push(Piece::Literal(c)),
            }
        }
        let literals: String = pieces.iter().filter_map(|piece| piece.literal()).collect();
        if let Ok(currency) = literals.trim_matches(|c| " \u{a0}()+-.,".contains(c)).parse() {
            return Some(Self::Amount(currency));
        }
        // The digits of a code must still be its number.
        let is_zero = |piece: &&Piece| matches!(piece, Piece::Padded | Piece::Literal('0'));
        let mut digits = pieces.iter().filter(|it| it.literal().is_none_or(|c| c.is_ascii_digit()));
        let keeps_number = (digits.clone().skip_while(|piece| **piece == Piece::Literal('0')))
            .all(|piece| piece.literal().is_none());
        let pads = digits.next_back().is_some_and(|last| last.literal().is_none())
            && digits.any(|piece| is_zero(&piece));
        (pads && keeps_number && !is_quantity).then_some(Self::Code(pieces))
    }

    /// The look that makes `text` of the whole number `digits`, if it is that of a code.
    pub(super) fn shown_as(text: &str, digits: &str) -> Option<Self> {
        let shown: String = text.chars().filter(char::is_ascii_digit).collect();
        let inner = text.trim_matches(|c: char| !c.is_ascii_digit());
        let is_code = shown.trim_start_matches('0') == digits.trim_start_matches('0')
            && (shown.len() > digits.len() && !inner.contains(['.', ',', ':'])
                || inner.contains('-'));
        let piece = |c: char| if c.is_ascii_digit() { Piece::Padded } else { Piece::Literal(c) };
        is_code.then(|| Self::Code(text.chars().take(MAX_FORMAT_CHARS).map(piece).collect()))
    }
}

impl Piece {
    fn literal(self) -> Option<char> {
        if let Self::Literal(c) = self { Some(c) } else { None }
    }
}

/// A whole number as the `pieces` of a code show it.
pub(super) fn show(pieces: &[Piece], number: u64) -> String {
    let number = number.to_string();
    let (mut digits, mut shown) = (number.chars().rev(), Vec::new());
    let first = pieces.iter().position(|piece| piece.literal().is_none());
    for (at, piece) in pieces.iter().enumerate().rev() {
        shown.extend(match piece {
            Piece::Padded => digits.next().or(Some('0')),
            Piece::Optional => digits.next(),
            Piece::Literal(c) => Some(*c),
        });
        if Some(at) == first {
            shown.extend(&mut digits);
        }
    }
    shown.into_iter().rev().collect()
}

/// The looks of a sheet's cells, as runs down each column.
#[derive(Default)]
pub(super) struct Looks {
    /// By column and first row: the last row, and the look.
    runs: BTreeMap<(u32, u32), (u32, Look)>,
    last: Position,
}

impl Looks {
    /// Gives `look` to this many `rows`, from a position down.
    pub(super) fn add(&mut self, (row, column): Position, rows: u32, look: &Look) {
        let last = row.saturating_add(rows.saturating_sub(1));
        self.last = (self.last.0.max(last), self.last.1.max(column));
        match self.runs.range_mut((column, 0)..(column, row)).next_back() {
            Some((_, (end, known))) if *end == row - 1 && known == look => *end = last,
            _ => _ = self.runs.insert((column, row), (last, look.clone())),
        }
    }

    pub(super) fn at(&self, (row, column): Position) -> Option<&Look> {
        let (_, (last, look)) = self.runs.range((column, 0)..=(column, row)).next_back()?;
        (row <= *last).then_some(look)
    }

    /// The last row and the last column that have a look.
    pub(super) fn last(&self) -> Position {
        self.last
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_format_is_a_code_only_if_it_pads_a_whole_number() {
        let shown = |format| match Look::of(format) {
            Some(Look::Code(pieces)) => show(&pieces, 420),
            Some(Look::Amount(currency)) => currency.to_string(),
            _ => String::new(),
        };
        for (format, expected) in [
            ("00000", "00420"),
            ("00", "420"),
            (r"000\-00\-0000", "000-00-0420"),
            (r#""A-"0000;[Red]0"#, "A-0420"),
            ("\"0\"#", "0420"),
            ("0#####", "0420"),
            (r"#,##0.00\ [$€-407]", "€"),
            (r#"_("$"* #,##0_);_("$"* \(#,##0\)"#, "$"),
            (r#"0.00 "CHF""#, "CHF"),
        ] {
            assert_eq!(shown(format), expected, "{format}");
        }
        for format in ["General", "0", "0.00", "#,##0", "##0", "00%", r#"0 "kg""#, r#"00"5""#, "@"]
        {
            assert_eq!(shown(format), "", "{format}");
        }
    }
}
