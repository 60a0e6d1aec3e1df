//! Recognises a row of units under a header.

use weir_value::Currency;

use crate::header::{Row, is_placeholder, is_value};

const MAX_UNIT_CHARS: usize = 24;

/// In lowercase. Any unit in brackets, or with one of [`UNIT_SIGNS`], is known without this list.
const UNITS: &str = "mg g kg t lb lbs oz ton tons tonnes nm mm cm m km in ft yd mi m2 m3 ha ml l \
                     gal bbl ms s sec min h hr hrs hours d days weeks months yr years c f k pa \
                     kpa hpa mpa bar psi n kn j kj kcal w kw mw wh kwh mwh gwh v mv kv a ma hz rpm \
                     mph ppm ppb db kb mb gb tb pc pcs pieces ea each unit units count qty no nr \
                     stk stück anzahl percent pct deg degc thousand thousands million millions mio";
const UNIT_SIGNS: [char; 7] = ['%', '‰', '°', '/', '²', '³', 'µ'];

/// Whether the first of `rows` gives the units of the others.
/// A bad row of data must not pass for it.
pub(crate) fn are_units(rows: &[Row]) -> bool {
    let Some((first, later)) = rows.split_first() else { return false };
    let filled =
        || first.iter().map(|text| text.trim()).enumerate().filter(|(_, it)| !it.is_empty());
    let may_be_unit = |(column, text): (usize, &str)| {
        let is_label = || ["-", "unit", "units", "einheit"].contains(&&*text.to_lowercase());
        !is_value(text)
            && text.chars().count() <= MAX_UNIT_CHARS
            && (is_label() || is_bracketed(text) || has_values(later, column))
    };
    filled().all(may_be_unit)
        && filled().any(|(column, text)| is_unit(text) && has_values(later, column))
}

fn is_unit(text: &str) -> bool {
    let is_known = |word: &str| {
        let plain = word.trim_end_matches('.').to_lowercase();
        word.parse::<Currency>().is_ok() || UNITS.split(' ').any(|unit| unit == plain)
    };
    // `#DIV/0!` is a spreadsheet's error.
    !is_placeholder(text)
        && !text.starts_with('#')
        && (is_bracketed(text) || text.contains(UNIT_SIGNS) || text.split(' ').all(is_known))
}

fn is_bracketed(text: &str) -> bool {
    text.starts_with(['(', '[']) && text.ends_with([')', ']'])
}

/// Whether most of what a column has in `rows` is numbers, dates or times.
pub(crate) fn has_values(rows: &[Row], column: usize) -> bool {
    let filled = rows.iter().filter_map(|row| row.get(column)).filter(|text| !text.is_empty());
    filled.clone().filter(|text| is_value(text)).count() * 2 > filled.count()
}
