//! Column names that need no quotes in SQL, made from whatever a header holds.

use std::collections::HashSet;

use weir_dataset::header_key;

/// Catalogs take up to 255, and a name may yet need a number to make it distinct.
const MAX_BYTES: usize = 240;

/// Plain spellings of Latin letters, and of the signs that carry meaning in a heading.
const SPELLINGS: [(&str, &str); 24] = [
    ("àáâãäåāą", "a"),
    ("çćč", "c"),
    ("ďđð", "d"),
    ("èéêëēęě", "e"),
    ("ğ", "g"),
    ("ìíîïı", "i"),
    ("ł", "l"),
    ("ñńň", "n"),
    ("òóôõöøő", "o"),
    ("ř", "r"),
    ("śşšș", "s"),
    ("ťț", "t"),
    ("ùúûüůű", "u"),
    ("ýÿ", "y"),
    ("źżž", "z"),
    ("æ", "ae"),
    ("œ", "oe"),
    ("ß", "ss"),
    ("²", "2"),
    ("³", "3"),
    ("%", "_pct_"),
    ("€", "_eur_"),
    ("£", "_gbp_"),
    ("#", "_no_"),
];

/// A distinct name for each field. None matches a field other than its own.
pub(super) fn safe(fields: &[&str]) -> Vec<String> {
    let mut taken: HashSet<_> = fields.iter().map(|field| header_key(field)).collect();
    let name = |(position, field): (usize, &&str)| {
        let base = plain(field).unwrap_or_else(|| format!("column_{}", position + 1));
        let (mut name, mut count) = (base.clone(), 1);
        while name != header_key(field) && !taken.insert(name.clone()) {
            count += 1;
            name = format!("{base}_{count}");
        }
        name
    };
    fields.iter().enumerate().map(name).collect()
}

/// The words and numbers of a name, in lowercase and without the accents of Latin letters.
pub fn plain_words(name: &str) -> Vec<String> {
    let mut spelled = String::new();
    // macOS writes an accent as a mark of its own, after its letter.
    for c in name.to_lowercase().chars().filter(|c| !('\u{300}'..='\u{36f}').contains(c)) {
        match SPELLINGS.iter().find(|(letters, _)| letters.contains(c)) {
            Some((_, spelling)) => spelled.push_str(spelling),
            None => spelled.push(if c.is_alphabetic() || c.is_ascii_digit() { c } else { '_' }),
        }
    }
    spelled.split('_').filter(|word| !word.is_empty()).map(str::to_owned).collect()
}

fn plain(field: &str) -> Option<String> {
    let mut name = plain_words(field).join("_");
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.insert_str(0, "c_");
    }
    name.truncate(name.floor_char_boundary(MAX_BYTES));
    (!name.is_empty()).then_some(name)
}
