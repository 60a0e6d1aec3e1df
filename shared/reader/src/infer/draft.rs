//! Writes a survey down as a dataset file.

use std::collections::BTreeSet;

use weir_dataset::{ColumnType, DatasetName, DateOrder, Delimiter, header_key};
use weir_value::Evidence;

use super::layout::Layout;
use super::profile::Inferred;
use super::{Survey, names};

/// How many files the opening comment names.
const LISTED_FILES: usize = 5;
/// How many fields a comment names.
const LISTED_FIELDS: usize = 10;

pub(super) fn write(name: &DatasetName, survey: &Survey) -> String {
    let mut evidence = Evidence::default();
    survey.fields.iter().for_each(|field| evidence |= field.profile.evidence);
    let fields: Vec<_> = survey.fields.iter().map(|field| field.name.as_str()).collect();
    let all_inferred = survey.fields.iter().map(|field| field.profile.inferred(evidence.decimal()));
    let columns: Vec<_> = names::safe(&fields).into_iter().zip(all_inferred).collect();

    let mut lines = opening(survey);
    lines.push(format!("name: {}", scalar(&name.to_string())));
    lines.extend(source(survey, evidence, &columns));
    if columns.len() == 1 && survey.files.iter().any(|file| file.detected.delimiter.is_some()) {
        lines.extend([
            "# Only one column was found, which more often means that the fields were not told \
             apart."
                .to_owned(),
            "# If there are several, set `source.delimiter`, or give each column a `position`."
                .to_owned(),
        ]);
    }
    lines.push("columns:".to_owned());
    let mut positions = survey.layout.positions.iter();
    for ((name, inferred), field) in columns.iter().zip(fields) {
        lines.extend(inferred.notes.iter().map(|note| format!("  # {name}: {note}.")));
        let column_type = match inferred.column_type {
            long @ (ColumnType::Decimal { .. } | ColumnType::Nested(_)) => {
                quoted(&long.to_string())
            }
            other => other.to_string(),
        };
        let mut settings = format!("name: {}, type: {column_type}", scalar(name));
        if let Some(span) = positions.next() {
            let last = if span.end == usize::MAX { String::new() } else { span.end.to_string() };
            settings += &format!(", position: {}-{last}", span.start + 1);
        }
        if let Some(currency) = inferred.currency {
            settings += &format!(", currency: {}", scalar(&currency.to_string()));
        }
        if !inferred.nulls.is_empty() {
            let nulls: Vec<_> = inferred.nulls.iter().map(|null| quoted(null)).collect();
            settings += &format!(", nulls: [{}]", nulls.join(", "));
        }
        if *name != header_key(field) && !field.trim().is_empty() {
            settings += &format!(", aliases: [{}]", quoted(field));
        }
        lines.push(format!("  - {{{settings}}}"));
    }
    lines.extend(totals(survey, &columns));
    lines.push(
        "# To reject repeated rows, list the columns that identify a row under `key`.\n".to_owned(),
    );
    lines.join("\n")
}

fn opening(survey: &Survey) -> Vec<String> {
    let mut lines = vec!["# Drafted from every row of:".to_owned()];
    for file in survey.files.iter().take(LISTED_FILES) {
        let (name, plural) = (file.name.escape_debug(), if file.rows == 1 { "" } else { "s" });
        lines.push(format!("#   {name}: {} row{plural}; {}", file.rows, file.detected));
    }
    if survey.files.len() > LISTED_FILES {
        lines.push(format!("#   and {} more", survey.files.len() - LISTED_FILES));
    }
    let broken = survey.broken_rows();
    if broken > 0 {
        lines.push(format!(
            "# Rows that cannot be split into fields ({broken}) will be quarantined."
        ));
    }
    lines
}

/// Declares only what a reader could not detect in each file for itself.
fn source(survey: &Survey, evidence: Evidence, columns: &[(String, Inferred)]) -> Vec<String> {
    let named = |test: fn(&Inferred) -> bool| {
        let names =
            columns.iter().filter(|(_, inferred)| test(inferred)).map(|(name, _)| name.as_str());
        Some(names.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty())
    };
    let mut lines = layout(&survey.layout);
    lines.extend(encoding(survey));
    if !survey.other_sheets.is_empty() {
        let names: Vec<_> = survey.other_sheets.iter().map(|name| quoted(name)).collect();
        lines.push(format!(
            "# Sheets that are not read: {}. To draft one, use --sheet.",
            names.join(", ")
        ));
    }
    lines.extend(rows(survey));
    if survey.files.iter().any(|file| !file.has_header) {
        lines.push("# The first row is taken for data, not for a header.".to_owned());
        lines.push("header: false".to_owned());
    }
    let mut settle =
        |names: Option<String>, example, key, shown: Option<String>, choices: [&str; 2]| {
            let Some(names) = names else { return };
            let doubt = format!("# Values like {example} in {names} read two ways");
            if let Some(value) = shown {
                lines.push(format!("{doubt}; this is what the other values show."));
                lines.push(format!("{key}: {value}"));
            } else {
                lines.push(format!("{doubt}, and are quarantined until you choose:"));
                lines.extend(choices.map(|choice| format!("# {key}: {choice}")));
            }
        };
    let mark = evidence.decimal().map(|mark| quoted(&mark.as_char().to_string()));
    settle(named(|inferred| inferred.needs_decimal), "1,250", "decimal", mark, ["\".\"", "\",\""]);
    let orders = ["day_first", "month_first"];
    let order =
        evidence.date_order().map(|order| orders[usize::from(order == DateOrder::MonthFirst)]);
    let names = named(|inferred| inferred.needs_date_order);
    settle(names, "03/04/2026", "date_order", order.map(str::to_owned), orders);
    if let Some(names) = named(|inferred| inferred.has_local_times) {
        lines.push(format!("# Times in {names} have no offset. Change this if they are local."));
        lines.push("timezone: UTC".to_owned());
    }
    let heading = (!lines.is_empty()).then(|| "source:".to_owned());
    heading.into_iter().chain(lines.iter().map(|line| format!("  {line}"))).collect()
}

/// Says where the rows are, if every file has them in one place.
fn rows(survey: &Survey) -> Vec<String> {
    let mut lines = Vec::new();
    if !survey.beside_rows.is_empty() {
        let names: Vec<_> =
            survey.beside_rows.iter().take(LISTED_FIELDS).map(|it| quoted(it)).collect();
        let more = if survey.beside_rows.len() > names.len() { " and more" } else { "" };
        lines.push(format!(
            "# What lies beside the rows is not loaded: {}{more}.",
            names.join(", ")
        ));
    }
    let files = survey.files.iter().filter(|file| file.rows > 0);
    let places: BTreeSet<_> = files.map(|file| file.detected.rows.as_deref()).collect();
    if survey.layout.source.rows.as_ref().is_some_and(|path| path == &["$"]) {
        lines.push("rows: $".to_owned());
    } else if let (1, Some(Some(place))) = (places.len(), places.first()) {
        lines.push(format!("rows: {}", quoted(place)));
    }
    lines
}

fn layout(Layout { source, note, .. }: &Layout) -> Vec<String> {
    let delimiter = |delimiter: Delimiter| match delimiter {
        Delimiter::TAB => "delimiter: tab".to_owned(),
        other => format!("delimiter: {}", quoted(other.as_str())),
    };
    let lines = [
        note.map(|note| format!("# {note}")),
        source.sheet.as_ref().map(|sheet| format!("sheet: {}", quoted(sheet))),
        source.members.as_ref().map(|members| format!("members: {}", quoted(members.as_str()))),
        source.delimiter.map(delimiter),
        source.footer_lines.map(|lines| format!("footer_lines: {lines}")),
        source.quote.is_none().then(|| "quote: none".to_owned()),
        source.escape.map(|escape| format!("escape: '{}'", char::from(escape))),
        source.nulls.first().map(|null| format!("nulls: ['{null}']")),
    ];
    lines.into_iter().flatten().collect()
}

/// An older encoding is only ever a guess, and a later file may have too few accents for
/// a good one.
fn encoding(survey: &Survey) -> Vec<String> {
    let names = survey.files.iter().filter_map(|file| file.detected.encoding.as_deref());
    let guesses: BTreeSet<_> = names.filter(|name| !name.starts_with("utf-")).collect();
    let (comment, start) = match guesses.len() {
        0 => return Vec::new(),
        1 => ("# A guess: change it if letters look wrong. Files in UTF-8 still load.", ""),
        _ => ("# The files seem to differ in their encodings. If they do not, choose one:", "# "),
    };
    let settings = guesses.into_iter().map(|name| format!("{start}encoding: {name}"));
    [comment.to_owned()].into_iter().chain(settings).collect()
}

/// Keeps rows of totals out of the table. In any column but a string, the label itself does that.
fn totals(survey: &Survey, columns: &[(String, Inferred)]) -> Vec<String> {
    let (mut lines, mut checks) = (Vec::new(), Vec::new());
    for (field, (name, inferred)) in survey.fields.iter().zip(columns) {
        for label in &field.totals {
            let found = quoted(label);
            lines.push(format!(
                "# The row with {found} in {name} looks like totals, and is quarantined."
            ));
            if inferred.column_type == ColumnType::String {
                checks.push(format!("\"{name}\" <> '{label}'"));
            }
        }
    }
    if !checks.is_empty() {
        lines.push("rules:".to_owned());
        lines.push(format!("  - {{name: totals_row, check: {}}}", quoted(&checks.join(" AND "))));
    }
    lines
}

/// A name, in quotes only if YAML might read it as something else.
fn scalar(name: &str) -> String {
    let is_word = name.starts_with(char::is_alphabetic)
        && !name.contains('$')
        && !["null", "true", "false", "yes", "no", "on", "off", "y", "n"].contains(&name);
    if is_word { name.to_owned() } else { quoted(name) }
}

fn quoted(text: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        '\u{2028}' | '\u{2029}' | '\u{feff}' | '\u{fffe}' | '\u{ffff}' => {
            format!("\\u{:04x}", u32::from(c))
        }
        _ if c.is_control() => format!("\\u{:04x}", u32::from(c)),
        _ => c.to_string(),
    };
    format!("\"{}\"", text.chars().map(escape).collect::<String>())
}
