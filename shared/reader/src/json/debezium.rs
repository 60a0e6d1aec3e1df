//! Debezium's change events, as the rows that they stand for.

use weir_dataset::{ColumnType, system};

use super::connect::{Schema, Spelling};
use super::value::{self, Members};
use super::wrappers::{member, object};
use crate::Reason;
use crate::request::Request;

/// The fields of `source` that order the changes of one row, whichever database it is from.
const POSITIONS: [&str; 9] = [
    "file",
    "pos",
    "row",
    "commit_scn",
    "scn",
    "commit_lsn",
    "change_lsn",
    "event_serial_no",
    "lsn",
];

/// Whether `record` only follows a delete, for the sake of Kafka's compaction.
pub(super) fn is_tombstone(record: &str) -> bool {
    let is_empty = |members: Members| member(&members, "payload") == Some("null");
    record == "null" || record.len() < 100 && value::members(record).is_ok_and(is_empty)
}

/// The fields that the row of the event `record` had before it.
pub(crate) fn before(record: &str) -> Option<Members<'_>> {
    let members = value::members(record).ok()?;
    let payload = member(&members, "payload").and_then(|payload| value::members(payload).ok());
    value::members(member(&payload.unwrap_or(members), "before")?).ok()
}

/// The row of an event, with the columns that Weir adds for it.
pub(super) fn plain_row(request: &Request, members: &Members) -> Result<String, Reason> {
    let payload = member(members, "payload").and_then(|payload| value::members(payload).ok());
    let event = payload.as_ref().unwrap_or(members);
    let source = member(event, "source").and_then(|source| value::members(source).ok());
    let fault = |message: &str| Reason::of_row("change_event", message.to_owned());
    let (op, source) = member(event, "op").zip(source).ok_or_else(|| {
        fault(
            "the row is no event of Debezium's, as it lacks `op` or `source`; for flattened events, \
             use `write.order_by` and `write.delete_when` in place of `source.changes`",
        )
    })?;
    if matches!(op, "\"t\"" | "\"m\"") {
        return Err(fault(
            "it is a truncation or a message, which changes no one row; act on it yourself",
        ));
    }
    let schema = member(members, "schema").filter(|it| it.starts_with('{'));
    let described = schema.and_then(Schema::with_decimals);
    let spelling = match &described {
        Some(Ok(schema)) => Spelling::Described(schema),
        None if schema.is_some() || request.source.decimal.is_some() => Spelling::Plain,
        _ => Spelling::Unknown,
    };
    let (is_delete, image) = if op == "\"d\"" { (true, "before") } else { (false, "after") };
    let row = member(event, image).and_then(|it| value::members(it).ok()).unwrap_or_default();
    let row = row.iter().map(|(name, json)| {
        Ok((&**name, cell(request, name, json, spelling.inner(image).inner(name), is_delete)?))
    });
    let row = row.collect::<Result<Vec<_>, Reason>>()?;
    // A snapshot has the time of its reading, which says nothing of when a row last changed.
    let is_snapshot = op == "\"r\"" && member(&source, "snapshot") != Some("\"incremental\"");
    let time = if is_snapshot { "0" } else { member(&source, "ts_ms").unwrap_or("null") };
    let added =
        [(system::OP, op), (system::CHANGED_AT, time), (system::POSITION, &position(&source))];
    Ok(object(row.iter().map(|(name, json)| (*name, &**json)).chain(added)))
}

/// The JSON of a field, as the column that it fills needs it.
fn cell(
    request: &Request,
    name: &str,
    json: &str,
    spelling: Spelling,
    is_delete: bool,
) -> Result<String, Reason> {
    let column = request.root.inner(name).and_then(|field| field.columns.first());
    let column = column.map(|place| &request.columns[*place]);
    let to = column.map(|column| column.column_type);
    match (spelling.decode(json, to), column) {
        (Ok(Some(decoded)), _) => return Ok(decoded),
        // Of a delete only the key counts, and the other fields may be placeholders.
        (Err(message), Some(column)) if !is_delete || request.to_delete.contains(&column.name) => {
            return Err(Reason::of_column("not_number", &column.name, message));
        }
        (Err(_), Some(_)) => return Ok("null".to_owned()),
        _ => {}
    }
    let text = json.starts_with('"').then(|| value::unquote(json)).flatten();
    let is_json = |text: &str| serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok();
    let inner = text.filter(|text| to == Some(ColumnType::Json) && is_json(text));
    Ok(inner.map_or_else(|| json.to_owned(), Into::into))
}

/// An event's place in its database's log, as a JSON string that sorts.
fn position(source: &Members) -> String {
    let number = |json: &str| json.trim_matches('"').parse::<u64>().ok();
    // In PostgreSQL, a change can be logged before a snapshot that does not see it, and committed
    // after. The commit before its own then puts it in its place.
    let sequence =
        member(source, "sequence").filter(|it| it.starts_with('"')).and_then(value::unquote);
    let commit = sequence.and_then(|it| number(it.trim_start_matches('[').split(',').next()?));
    let committed =
        member(source, "lsn").and_then(number).map(|lsn| commit.unwrap_or(0).max(lsn).to_string());
    let parts = POSITIONS.iter().filter_map(|name| member(source, name)).filter(|it| *it != "null");
    let parts = committed.as_deref().into_iter().chain(parts);
    let parts = Vec::from_iter(parts.map(|part| format!("{:0>20}", part.trim_matches('"'))));
    format!("\"{}\"", parts.join("/"))
}
