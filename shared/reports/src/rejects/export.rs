//! Quarantined rows as a CSV file that is safe to edit in a spreadsheet.

use std::io::Write;

use futures::TryStreamExt;
use weir_commit::State;
use weir_dataset::{Column, ColumnType, DatasetName, Definition};
use weir_store::{DeliveryId, Error, Result};

use super::in_file_order;
use crate::{Filter, Reports, Situation};

/// The column that says which row each line is.
pub const REFERENCE: &str = "_weir_row";

/// The columns that a person can fix: those that are read from files.
pub fn editable(definition: &Definition) -> impl Iterator<Item = &Column> {
    definition.columns.iter().filter(|column| column.in_file())
}

/// Names a row by its delivery, the place of its file in that, and its place in the file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Reference(pub DeliveryId, pub usize, pub u64);

impl Reference {
    fn text(self) -> String {
        format!("row:{}:{}:{}", self.0, self.1, self.2)
    }

    /// The reference that `text` spells, if it spells one.
    pub fn parse(text: &str) -> Option<Self> {
        let (delivery, rest) = text.trim().strip_prefix("row:")?.split_once(':')?;
        let (file, row) = rest.split_once(':')?;
        Some(Self(delivery.parse().ok()?, file.parse().ok()?, row.parse().ok()?))
    }
}

impl Reports {
    /// Writes the quarantined rows that `filter` picks to `out`, and says how many there were.
    pub async fn export(
        &self,
        name: &DatasetName,
        filter: &Filter,
        mut out: impl Write,
    ) -> Result<u64> {
        let situation = Situation::of(self.datasets.get(name), filter.schema_v).await?;
        let mut rejects = situation
            .rejects(in_file_order(self.select(&situation, &[State::Quarantined], filter).await?)?)
            .await?;
        let unwritable =
            |cause: csv::Error| Error::Invalid(format!("cannot write the export: {cause}"));
        // Without a byte order mark, Excel takes UTF-8 for the machine's old code page.
        out.write_all("\u{feff}".as_bytes()).map_err(|cause| unwritable(cause.into()))?;
        let mut csv = csv::WriterBuilder::new().terminator(csv::Terminator::CRLF).from_writer(out);
        let text = |text: &str| guarded(text, ColumnType::String);
        let columns = editable(&situation.definition).map(|column| text(&column.name));
        let told =
            ["_weir_reasons", "_weir_file", "_weir_line", "_weir_original"].map(str::to_owned);
        csv.write_record([REFERENCE.to_owned()].into_iter().chain(columns).chain(told))
            .map_err(unwritable)?;

        let mut rows = 0;
        while let Some(reject) = rejects.try_next().await? {
            let file = situation
                .dataset
                .journal
                .delivery(reject.delivery)
                .await?
                .files
                .iter()
                .position(|file| file.source == reject.file);
            let reference = Reference(reject.delivery, file.unwrap_or(0), reject.row).text();
            let cell = |column: &Column| {
                guarded(
                    reject.cells.get(&column.name).map_or("", String::as_str),
                    column.column_type,
                )
            };
            let reasons: Vec<String> = reject
                .reasons
                .iter()
                .map(|why| format!("{}: {}", why.column.as_ref().unwrap_or(&why.rule), why.message))
                .collect();
            let told = [
                text(&reasons.join(" | ")),
                text(&reject.file),
                reject.line.to_string(),
                text(&reject.original),
            ];
            csv.write_record(
                [reference]
                    .into_iter()
                    .chain(editable(&situation.definition).map(cell))
                    .chain(told),
            )
            .map_err(unwritable)?;
            rows += 1;
        }
        csv.flush().map_err(|cause| unwritable(cause.into()))?;
        Ok(rows)
    }
}

/// `text`, behind an apostrophe if a spreadsheet would run it as a formula or save it changed.
fn guarded(text: &str, column_type: ColumnType) -> String {
    let trimmed = text.trim_start();
    let is_formula = trimmed.starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠'])
        || text.starts_with(['\t', '\r', '\n', '\'']);
    let is_respelled = match column_type {
        ColumnType::Bool => false,
        ColumnType::Date | ColumnType::Timestamp => {
            text.contains(|letter: char| letter.is_ascii_digit())
        }
        _ if column_type.is_number() => looks_like_a_number(trimmed) && !is_plain(text, true),
        _ => {
            (looks_like_a_number(trimmed) && !is_plain(text, false))
                || ["true", "false"].contains(&&*text.to_lowercase())
        }
    };
    if is_formula || is_respelled { format!("'{text}") } else { text.to_owned() }
}

/// Undoes [`guarded`].
pub fn unguarded(text: &str) -> &str {
    text.strip_prefix('\'').unwrap_or(text)
}

/// Whether a spreadsheet might take it for a number, a date or a time.
fn looks_like_a_number(text: &str) -> bool {
    const WORDS: [&str; 16] = [
        "e", "t", "am", "pm", "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct",
        "nov", "dec",
    ];
    let lowercase = text.to_lowercase();
    let mut words =
        lowercase.split(|letter: char| !letter.is_alphabetic()).filter(|word| !word.is_empty());
    text.contains(|letter: char| letter.is_ascii_digit())
        && words.all(|word| WORDS.contains(&word.get(..3).unwrap_or(word)))
}

/// Whether it is a number that a spreadsheet saves with the same value.
fn is_plain(text: &str, may_have_fraction: bool) -> bool {
    let (whole, fraction) =
        text.split_once('.').filter(|_| may_have_fraction).unwrap_or((text, ""));
    let is_digits = |part: &str| part.bytes().all(|byte| byte.is_ascii_digit());
    // More digits are saved as an exponent, and three decimals can be taken for thousands.
    is_digits(whole)
        && is_digits(fraction)
        && (whole == "0" || !whole.starts_with('0'))
        && text.len() <= 11
        && fraction.len() <= 2
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_spreadsheet_would_run_or_respell_is_guarded_and_reads_back() {
        let risky = [
            "=1+1",
            " =cmd|'/c calc'!A0",
            "+31 20",
            "-5",
            "@SUM(A1)",
            "\tx",
            "'quoted",
            "007",
            "1.10",
            "12E3",
            "1-2",
            "MARCH1",
            "9007199254740993",
            "true",
        ];
        for text in risky {
            assert_eq!(guarded(text, ColumnType::String), format!("'{text}"));
            assert_eq!(unguarded(&guarded(text, ColumnType::String)), text);
        }
        assert_eq!(guarded("2026-03-01", ColumnType::Date), "'2026-03-01");
    }

    #[test]
    fn ordinary_values_stay_bare() {
        for text in ["", "42", "Köln", "order-17", "n/a"] {
            assert_eq!(guarded(text, ColumnType::String), text);
        }
        assert_eq!(guarded("12.50", ColumnType::Float64), "12.50");
    }
}
