//! Logs whose header is a `#Fields` line: those of IIS, CloudFront, Exchange and Zeek.

use std::borrow::Cow;

use crate::header::Row;

/// The names in a `#Fields` line.
pub(super) fn fields(line: &str) -> Option<Row<'_>> {
    let (word, names) = line.split_once([':', '\t'])?;
    let names = names.split([' ', '\t', ',']).filter(|name| !name.is_empty());
    word.eq_ignore_ascii_case("#fields").then(|| names.map(Cow::Borrowed).collect())
}

/// Whether a line is one such as `#Date: …`, which a server writes again whenever it restarts.
pub(super) fn is_directive(line: &str) -> bool {
    let is_word =
        |word: &str| word.chars().all(|c| c.is_ascii_alphabetic() || c == '-' || c == '_');
    let word = line.strip_prefix('#').and_then(|rest| rest.split_once([':', '\t']));
    word.is_some_and(|(word, _)| !word.is_empty() && is_word(word))
}
