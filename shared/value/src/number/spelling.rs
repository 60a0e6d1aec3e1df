//! Numbers as people write them: signs, currencies, separators and exponents.

use crate::{Ambiguity, Convention, Currencies, Currency, DecimalMark, Failure};

const MINUS_SIGNS: [char; 3] = ['-', '\u{2212}', '\u{2013}'];

/// What may group thousands under either decimal mark: spaces of several widths, and apostrophes.
const GROUP_SEPARATORS: [char; 6] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '\'', '\u{2019}'];

/// A number in parts, with no doubt left about which is which.
#[derive(Clone, Copy)]
pub(super) struct Number<'a> {
    pub(super) negative: bool,
    /// Digits, perhaps with separators between them.
    whole: &'a str,
    fraction: &'a str,
    exponent: i32,
}

impl Number<'_> {
    /// The digits without leading or trailing zeros, and the power of ten to multiply them by.
    pub(super) fn significant(&self) -> (impl Iterator<Item = u8> + Clone, i64) {
        let digits = self.whole.bytes().chain(self.fraction.bytes()).filter(u8::is_ascii_digit);
        let trailing = digits.clone().rev().take_while(|&digit| digit == b'0').count();
        let exponent = i64::from(self.exponent) - self.fraction.len() as i64 + trailing as i64;
        let kept = digits.clone().count() - trailing;
        (digits.take(kept).skip_while(|&digit| digit == b'0'), exponent)
    }
}

/// What a text means under each decimal mark.
///
/// Only its spelling counts, never whether the result fits a column: that `1.005` is too precise
/// for cents is no reason to believe it is a thousand and five.
#[derive(Default)]
pub(super) struct Readings<'a> {
    dot: Option<Number<'a>>,
    comma: Option<Number<'a>>,
    currency: Option<Currency>,
}

impl<'a> Readings<'a> {
    pub(super) fn of(text: &'a str) -> Self {
        let Some((negative, currency, body)) = strip_affixes(text) else { return Self::default() };
        let price = without_cents(body);
        let read = |mark, other_mark| match price {
            None => read(negative, body, mark, other_mark),
            Some((whole, own)) if own != mark || whole.contains([mark, 'e', 'E']) => None,
            Some((whole, _)) => read(negative, whole, mark, other_mark),
        };
        Self { dot: read('.', ','), comma: read(',', '.'), currency }
    }

    pub(super) fn currency(&self) -> Option<Currency> {
        self.currency.filter(|_| self.dot.is_some() || self.comma.is_some())
    }

    pub(super) fn only_mark(&self) -> Option<DecimalMark> {
        match (self.dot, self.comma) {
            (Some(_), None) => Some(DecimalMark::Dot),
            (None, Some(_)) => Some(DecimalMark::Comma),
            _ => None,
        }
    }

    pub(super) fn choose(self, convention: Convention) -> Result<Number<'a>, Failure> {
        match (convention.currencies, self.currency()) {
            (Currencies::Unknown, Some(_)) => return Err(Failure::Ambiguous(Ambiguity::Currency)),
            (Currencies::Only(own), Some(other)) if !own.admits(other) => {
                return Err(Failure::WrongCurrency(own));
            }
            _ => {}
        }
        match (convention.decimal, self.dot, self.comma) {
            (_, None, None) => Err(Failure::NotNumber),
            (Some(mark @ DecimalMark::Dot), number, _)
            | (Some(mark @ DecimalMark::Comma), _, number) => {
                number.ok_or(Failure::WrongDecimalMark(mark))
            }
            (None, Some(number), None) | (None, None, Some(number)) => Ok(number),
            (None, Some(dot), Some(comma)) => {
                // Two readings differ when one of them sees a fraction where the other sees none.
                let has_comma = !comma.fraction.is_empty();
                let has_dot = !dot.fraction.is_empty();
                if has_comma || (has_dot && !convention.presume_dot) {
                    Err(Failure::Ambiguous(Ambiguity::DecimalMark))
                } else {
                    Ok(dot)
                }
            }
        }
    }
}

/// Takes off at most one sign and one currency, in either order. Says whether the sign was minus.
fn strip_affixes(text: &str) -> Option<(bool, Option<Currency>, &str)> {
    if text.starts_with(|c: char| c.is_ascii_digit())
        && text.ends_with(|c: char| c.is_ascii_digit())
    {
        return Some((false, None, text));
    }
    if let Some((currency, rest)) = Currency::strip(text) {
        let (negative, rest) = strip_sign(rest)?;
        return Some((negative, Some(currency), rest));
    }
    let (negative, rest) = strip_sign(text)?;
    Some(match Currency::strip(rest) {
        Some((currency, rest)) => (negative, Some(currency), rest),
        None => (negative, None, rest),
    })
}

/// The whole part and the decimal mark of a price such as `5,-` or `5.–`, which has no cents.
fn without_cents(text: &str) -> Option<(&str, char)> {
    let marked = text.trim_end_matches(['-', '\u{2013}', '\u{2014}']);
    let mark = marked.chars().next_back().filter(|mark| ['.', ','].contains(mark))?;
    (marked.len() < text.len()).then(|| (&marked[..marked.len() - 1], mark))
}

fn strip_sign(text: &str) -> Option<(bool, &str)> {
    let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
    if let Some(rest) = bracketed.or_else(|| text.strip_prefix(MINUS_SIGNS)) {
        Some((true, rest.trim()))
    } else if let Some(rest) = text.strip_suffix(MINUS_SIGNS)
        && without_cents(text).is_none()
    {
        (!rest.trim().ends_with(['.', ','])).then_some((true, rest.trim()))
    } else {
        Some((false, text.strip_prefix('+').unwrap_or(text).trim()))
    }
}

fn read(negative: bool, body: &str, mark: char, other_mark: char) -> Option<Number<'_>> {
    let (mantissa, exponent) = match body.split_once(['e', 'E']) {
        Some((mantissa, exponent)) => (mantissa, Some(read_exponent(exponent)?)),
        None => (body, None),
    };
    let (whole, fraction) = mantissa.split_once(mark).unwrap_or((mantissa, ""));
    let valid = !(whole.is_empty() && fraction.is_empty())
        && is_digits(fraction)
        && !mantissa.ends_with(',')
        && (is_digits(whole) || (exponent.is_none() && is_grouped(whole, other_mark)));
    valid.then_some(Number { negative, whole, fraction, exponent: exponent.unwrap_or(0) })
}

fn read_exponent(text: &str) -> Option<i32> {
    let (sign, digits) = match text.strip_prefix(MINUS_SIGNS) {
        Some(digits) => (-1, digits),
        None => (1, text.strip_prefix('+').unwrap_or(text)),
    };
    // An exponent too large to hold is out of every type's range either way.
    (!digits.is_empty() && is_digits(digits)).then(|| sign * digits.parse().unwrap_or(i32::MAX))
}

/// Whether `whole` is in threes (`1,234,567`) or in the Indian way (`12,34,567`).
fn is_grouped(whole: &str, other_mark: char) -> bool {
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let Some(separator) = separator.filter(|c| *c == other_mark || GROUP_SEPARATORS.contains(c))
    else {
        return false;
    };
    let in_groups_of = |size: usize| {
        let mut groups = whole.split(separator);
        groups.next().is_some_and(|first| (1..=size).contains(&first.len()))
            && groups.next_back().is_some_and(|last| last.len() == 3)
            && groups.all(|group| group.len() == size)
    };
    !whole.starts_with('0')
        && whole.split(separator).all(is_digits)
        && (in_groups_of(3) || (separator == ',' && in_groups_of(2)))
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}
