//! Messages on a page. They are written for a terminal, with `backticks` around what is typed.

use askama::{Template, filters::HtmlSafe};

/// A message, as pieces of text that are code or not.
#[derive(Template)]
#[template(
    ext = "html",
    source = "{% for (text, is_code) in pieces %}{% if is_code %}<code>{{ text }}</code>{% else %}{{ text }}{% endif %}{% endfor %}"
)]
pub(crate) struct Prose<'a> {
    pieces: Vec<(&'a str, bool)>,
}

/// Its own template escapes every piece.
impl HtmlSafe for Prose<'_> {}

/// Finds the code in `message`. A value that it quotes keeps any backticks that it has.
pub(crate) fn prose(message: &str) -> Prose<'_> {
    let (mut pieces, mut start) = (Vec::new(), 0);
    let (mut in_code, mut in_quote, mut is_escaped) = (false, false, false);
    for (at, letter) in message.char_indices() {
        let follows_a_word = message[..at].ends_with(char::is_alphanumeric);
        match letter {
            '"' if !in_code && !is_escaped => in_quote = !in_quote,
            '`' if !in_quote
                && (in_code || (!follows_a_word && message[at + 1..].contains('`'))) =>
            {
                pieces.push((&message[start..at], in_code));
                (start, in_code) = (at + 1, !in_code);
            }
            _ => {}
        }
        is_escaped = letter == '\\' && !is_escaped;
    }
    pieces.push((&message[start..], false));
    Prose { pieces }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn code_is_marked_and_all_else_stays_as_it_is() {
        for (message, html) in [
            ("`a < b` is false", "<code>a &#60; b</code> is false"),
            (r#""`x`" is not in `nulls`"#, "&#34;`x`&#34; is not in <code>nulls</code>"),
            ("it`s.csv: set `header`", "it`s.csv: set <code>header</code>"),
            ("one ` alone", "one ` alone"),
        ] {
            assert_eq!(prose(message).render().unwrap(), html);
        }
    }
}
