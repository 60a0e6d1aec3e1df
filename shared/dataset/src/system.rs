//! The columns that Weir adds to tables.

/// The delivery that brought the row.
pub const DELIVERY_ID: &str = "_delivery_id";
/// The file that the row came from.
pub const SOURCE: &str = "_source";
/// The row's position in that file.
pub const ROW: &str = "_row";
/// When the delivery was ingested.
pub const INGESTED_AT: &str = "_ingested_at";
/// The row's undeclared fields, as a JSON object.
pub const RESCUED: &str = "_rescued";

/// Those that every silver table has, in order. No declared column may have one of these names.
pub const ALL: [&str; 5] = [DELIVERY_ID, SOURCE, ROW, INGESTED_AT, RESCUED];

/// With `write.keep_missing` or `write.keep_when`: the columns that a change left as they were.
pub const UNCHANGED: &str = "_unchanged";
/// With `source.changes`: the kind of change, as its tool spells it.
pub const OP: &str = "_op";
/// With `source.changes`: when the change was made, or 1970 for a first load.
pub const CHANGED_AT: &str = "_changed_at";
/// With Debezium: the change's place in the database's log, as text that sorts.
pub const POSITION: &str = "_position";
/// In a history: when a version began.
pub const VALID_FROM: &str = "_valid_from";
/// In a history: when a version ended, or null while it is current.
pub const VALID_TO: &str = "_valid_to";
