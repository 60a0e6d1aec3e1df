//! The columns that Weir adds to every table.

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

/// All of them, in table order. No declared column may have one of these names.
pub const ALL: [&str; 5] = [DELIVERY_ID, SOURCE, ROW, INGESTED_AT, RESCUED];
