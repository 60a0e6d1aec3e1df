//! Finds the offending values of a rejected row.

use std::ops::Range;

use weir_reports::{Reject, Rules};

/// A row may be megabytes long, and only this much of it is shown.
const SHOWN_BYTES: usize = 2_000;

/// The columns that a row's reasons name, and those that the rules it broke read.
pub(super) fn suspects<'r>(reject: &'r Reject, rules: &'r Rules) -> Vec<&'r String> {
    let broken =
        rules.checks.iter().filter(|check| reject.reasons.iter().any(|it| it.rule == check.name));
    let named = reject.reasons.iter().filter_map(|reason| reason.column.as_ref());
    named.chain(broken.flat_map(|check| &check.columns)).collect()
}

/// `text` in pieces, each with whether it is one of `values`.
///
/// A value is marked where it is a whole field. If several fields hold it, none is marked, as the
/// text alone does not say which is meant.
pub(super) fn pieces<'t>(text: &'t str, values: &[&str]) -> Vec<(&'t str, bool)> {
    let shown = &text[..text.floor_char_boundary(SHOWN_BYTES)];
    let mut found: Vec<_> = values.iter().filter_map(|value| place(shown, value)).collect();
    found.sort_by_key(|range| range.start);
    let (mut pieces, mut done) = (Vec::new(), 0);
    for range in found {
        if done <= range.start {
            pieces.extend([(&shown[done..range.start], false), (&shown[range.clone()], true)]);
            done = range.end;
        }
    }
    pieces.push((&shown[done..], false));
    pieces.extend((shown.len() < text.len()).then_some(("…", false)));
    pieces
}

fn place(text: &str, value: &str) -> Option<Range<usize>> {
    const EDGES: [char; 6] = [',', ';', '\t', '|', '"', '}'];
    let ranges = text.match_indices(value).map(|(start, _)| start..start + value.len());
    let mut fields = ranges.filter(|range| {
        let (before, after) =
            (text[..range.start].trim_end_matches(' '), text[range.end..].trim_start_matches(' '));
        let begins = before.is_empty() || before.ends_with(EDGES) || before.ends_with("\":");
        !range.is_empty() && begins && (after.is_empty() || after.starts_with(EDGES))
    });
    fields.next().filter(|_| fields.next().is_none())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn marked(text: &str, values: &[&str]) -> String {
        let piece = |(text, is_marked): (&str, bool)| {
            if is_marked { format!("[{text}]") } else { text.to_owned() }
        };
        pieces(text, values).into_iter().map(piece).collect()
    }

    #[test]
    fn only_the_field_that_holds_a_value_is_marked() {
        assert_eq!(marked("T10,10:00:00,0,EUR", &["0", "EUR", "0"]), "T10,10:00:00,[0],[EUR]");
        assert_eq!(marked(r#"{"id": 15, "n": 5}"#, &["5"]), r#"{"id": 15, "n": [5]}"#);
        assert_eq!(marked("1;\"zwölf; €\"", &["zwölf; €"]), "1;\"[zwölf; €]\"");
        assert_eq!(marked("0,0,,x", &["0", "", "y"]), "0,0,,x");
        assert!(marked(&"€".repeat(SHOWN_BYTES), &[]).ends_with("€…"));
    }
}
