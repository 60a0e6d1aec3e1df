//! Debezium's change events, as the rows that they stand for.

use weir_dataset::system;

use super::value::{self, Members};
use super::wrappers::{member, object};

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

/// The row of an event, with the columns that Weir adds for it.
pub(super) fn plain_row(members: &Members) -> Option<String> {
    let payload = member(members, "payload").and_then(|payload| value::members(payload).ok());
    let event = payload.as_ref().unwrap_or(members);
    let (op, source) = (member(event, "op")?, value::members(member(event, "source")?).ok()?);
    let image = member(event, if op == "\"d\"" { "before" } else { "after" });
    let row = image.and_then(|image| value::members(image).ok()).unwrap_or_default();

    // A first snapshot has the times and positions of its reading, which can be later than those of
    // a change that it has not seen.
    let is_first = op == "\"r\"" && member(&source, "snapshot") != Some("\"incremental\"");
    let time = if is_first { "0" } else { member(&source, "ts_ms").unwrap_or("null") };
    let parts =
        POSITIONS.iter().filter_map(|name| member(&source, name)).filter(|it| *it != "null");
    let parts = parts.map(|part| format!("/{:0>20}", part.trim_matches('"')));
    let position = format!("\"{}{}\"", u8::from(!is_first), String::from_iter(parts));
    let added = [(system::OP, op), (system::CHANGED_AT, time), (system::POSITION, &position)];
    Some(object(row.iter().map(|(name, value)| (&**name, *value)).chain(added)))
}
