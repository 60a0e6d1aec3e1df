//! Takes erased values out of the condition of a `weir delete`.
//!
//! Null takes the place of each. The condition then means no row that it did not mean before, and
//! its decision still names those that it deleted.

use weir_reader::Sought;

/// A condition that no row meets.
pub(crate) const NO_ROW: &str = "_row < 0";

/// `sql` without each literal that has a sought value. A short one counts only if `sql` `reads_column`.
pub(crate) fn without(sql: &str, sought: &Sought, reads_column: bool) -> String {
    let (mut out, mut rest) = (String::new(), sql);
    while let Some(first) = rest.chars().next() {
        let is_in_word = |it: char| it.is_alphanumeric() || "_.".contains(it);
        let length = match first {
            '\'' | '"' => quoted_length(rest, first),
            _ if is_in_word(first) => rest.find(|it| !is_in_word(it)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        let token;
        (token, rest) = rest.split_at(length);
        let text = token.trim_matches('\'').replace("''", "'");
        let number = text.parse::<i64>().map(|it| it.to_string()).unwrap_or_default();
        let has_value = reads_column && (sought.is(&text) || sought.is(&number))
            || sought.is_long_in(&text.replace('%', " "));
        out += match first {
            '\'' if has_value => "nullif('', '')",
            '0'..='9' if has_value => "nullif(0, 0)",
            _ => token,
        };
    }
    out
}

/// That of the text in quotes at the start of `sql`, in which a quote is doubled.
fn quoted_length(sql: &str, quote: char) -> usize {
    let mut length = 0;
    while sql[length..].starts_with(quote) {
        length = sql[length + 1..].find(quote).map_or(sql.len(), |inside| length + inside + 2);
    }
    length
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_literals_with_a_value_go() {
        let sought = Sought::values(&["e".into()], &["o'neil@x.com".into(), "7".into()]);
        for (sql, reads_column, expected) in [
            ("e IN ('O''Neil@x.com', 'b@x.com')", true, "e IN (nullif('', ''), 'b@x.com')"),
            ("note LIKE '%o''neil@x.com%'", false, "note LIKE nullif('', '')"),
            ("e = 07 OR e = 17 OR \"7\" = a7", true, "e = nullif(0, 0) OR e = 17 OR \"7\" = a7"),
            ("n = 7", false, "n = 7"),
        ] {
            assert_eq!(without(sql, &sought, reads_column), expected);
        }
    }
}
