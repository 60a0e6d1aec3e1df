//! The `source` section.

use encoding_rs::Encoding;
use weir_value::TimeZone;

use super::value::{Section, Value};
use crate::problem::did_you_mean;
use crate::{Delimiter, Feed, Format, Source};

pub(super) fn source(section: &mut Section) -> Source {
    let default = Source::default();
    let delimiter = section.get("delimiter");
    let quote = section.get("quote");
    let escape = section.get("escape");
    let format = section.get("format").and_then(Value::keyword);
    let changes = section.get("changes").and_then(Value::keyword);
    let source = Source {
        format: format.or((changes == Some(Feed::Debezium)).then_some(Format::Json)),
        changes,
        compression: section.get("compression").and_then(Value::keyword),
        members: section.get("members").and_then(|value| value.read(pattern)),
        delimiter: (delimiter.and_then(|value| value.read(str::parse)))
            .or((changes == Some(Feed::Dms) && format != Some(Format::Tsv))
                .then_some(Delimiter::COMMA)),
        encoding: section.get("encoding").and_then(|value| value.read(encoding)),
        line_ends: section.get("line_ends").and_then(Value::keyword),
        title_rows: section.get("title_rows").and_then(|value| value.at_least(0)),
        header: section
            .get("header")
            .and_then(Value::keyword)
            .unwrap_or(changes != Some(Feed::Dms)),
        quote: quote.and_then(|value| value.read(character_or_none)).unwrap_or(default.quote),
        escape: escape.and_then(|value| value.read(character_or_none)?),
        multiline: section.get("multiline").and_then(Value::keyword),
        footer_lines: section.get("footer_lines").and_then(|value| value.at_least(0)),
        sheet: section.get("sheet").and_then(Value::string),
        rows: section.get("rows").and_then(|value| value.read(super::columns::path)),
        decimal: section.get("decimal").and_then(Value::keyword),
        date_order: section.get("date_order").and_then(Value::keyword),
        nulls: nulls(section),
        timezone: section
            .get("timezone")
            .and_then(|value| value.read(timezone))
            .unwrap_or(default.timezone),
        manifest: section.get("manifest").and_then(Value::keyword).unwrap_or(default.manifest),
        wait_for_marker: section.get("wait_for_marker").and_then(Value::keyword),
    };
    if let (Some(value), Some(delimiter)) = (delimiter, source.delimiter) {
        if [source.quote, source.escape]
            .iter()
            .flatten()
            .any(|it| delimiter.as_bytes().contains(it))
        {
            value.report("it is also the quote or escape character; change one of them");
        } else if source.format == Some(Format::Tsv) && delimiter != Delimiter::TAB {
            value.report("the format tsv has tabs between its fields; use the format csv");
        }
    }
    // A quote that escapes itself is the doubling that needs no setting.
    Source { escape: source.escape.filter(|&escape| Some(escape) != source.quote), ..source }
}

pub(super) fn nulls(section: &mut Section) -> Vec<String> {
    let texts = section.items("nulls").into_iter().filter_map(Value::string);
    texts.filter(|text| !text.is_empty()).collect()
}

impl Source {
    /// These settings, with `rows` and `members` from their text. The error is the mistake in it.
    pub fn choosing(self, rows: Option<&str>, members: Option<&str>) -> Result<Self, String> {
        let rows = rows.map(super::columns::path).transpose()?;
        Ok(Self { rows, members: members.map(pattern).transpose()?, ..self })
    }
}

fn pattern(text: &str) -> Result<glob::Pattern, String> {
    let way_out = "write it like orders*.csv";
    text.parse().map_err(|error| format!("{text:?} is not a pattern ({error}); {way_out}"))
}

fn character(text: &str) -> Result<u8, String> {
    match text.as_bytes() {
        b"tab" | br"\t" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !b"\r\n".contains(&byte) => Ok(byte),
        _ => Err(format!(
            "{text:?} is not allowed; write `tab`, or one ASCII character in quotes that is not a \
             letter, a digit or a line end"
        )),
    }
}

fn character_or_none(text: &str) -> Result<Option<u8>, String> {
    match text {
        "none" | "" => Ok(None),
        _ => character(text).map(Some),
    }
}

fn encoding(text: &str) -> Result<&'static Encoding, String> {
    const COMMON: [&str; 5] = ["utf-8", "utf-16le", "utf-16be", "windows-1252", "latin1"];
    let name = text.trim().to_lowercase().replace(['_', ' '], "-");
    let name = name.strip_suffix("-sig").or(name.strip_suffix("-bom")).unwrap_or(&name);
    let joined = name.replace('-', "");
    let labels = [
        text,
        name,
        &joined,
        &joined.replace("utf16", "utf-16"),
        &joined.replace("macroman", "mac"),
    ];
    let page =
        ["cp", "ms", "windows", "win"].iter().find_map(|it| joined.strip_prefix(it)?.parse().ok());
    let found =
        labels.iter().find_map(|label| Encoding::for_label_no_replacement(label.as_bytes()));
    found.or_else(|| codepage::to_encoding_no_replacement(page?)).ok_or_else(|| {
        format!(
            "{text:?} is not an encoding{}; use one of {}, a code page such as cp932, or another \
             name from the WHATWG Encoding Standard",
            did_you_mean(text, COMMON),
            COMMON.join(", ")
        )
    })
}

pub(super) fn timezone(text: &str) -> Result<TimeZone, String> {
    text.parse().map_err(|_| {
        let names = TimeZone::names;
        let city = format!("/{}", text.to_lowercase().replace(' ', "_"));
        let meant = names().find(|name| name.to_lowercase().ends_with(&city)).unwrap_or(text);
        let hint = did_you_mean(meant, names());
        format!("{text:?} is not a time zone{hint}; use an IANA name such as UTC or Europe/Paris")
    })
}
