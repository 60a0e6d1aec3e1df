//! Change feeds whose files Weir knows, and the columns that they add to a table.

use weir_value::{ColumnType, EpochUnit};

use crate::{Column, Literal, system};

/// The tool that wrote a dataset's files of changes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Feed {
    /// Debezium's events, in JSON.
    Debezium,
    /// The full load and the change files of AWS Database Migration Service.
    Dms,
}

/// What Debezium has for a large value that a change left alone: as text and bytes, and in arrays and maps.
const UNAVAILABLE: [&str; 6] = [
    "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]",
    "[\"b68a35a7-17ad-35b3-af2a-ae46edb4545a\"]",
    "{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}",
    "__debezium_unavailable_value",
    "X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ==",
    "[\"__debezium_unavailable_value\"]",
];

impl Feed {
    /// The columns that come after the declared ones.
    pub(crate) fn columns(self) -> Vec<Column> {
        let about = |name, column_type, description: &str| Column {
            description: Some(description.to_owned()),
            ..Column::plain(name, column_type)
        };
        let codes: &[&str] =
            if self == Self::Dms { &["I", "U", "D"] } else { &["c", "r", "u", "d"] };
        let code = |code: &&str| Literal { text: (*code).to_owned(), value: (*code).into() };
        let mut op = about(system::OP, ColumnType::String, "The kind of change.");
        (op.required, op.allowed) = (true, Some(codes.iter().map(code).collect()));
        let mut time = about(system::CHANGED_AT, ColumnType::Timestamp, "When it was made.");
        (time.required, time.epoch) = (true, Some(EpochUnit::Milliseconds));
        let position =
            about(system::POSITION, ColumnType::String, "Its place in the source's log.");
        match self {
            Self::Debezium => vec![op, time, position],
            Self::Dms => vec![Column { aliases: vec!["Op".into()], ..op }, time],
        }
    }

    /// Whether the file `source` is a part of a full load of DMS, such as `LOAD00000001.csv`.
    pub fn is_full_load(self, source: &str) -> bool {
        let stem =
            source.rsplit('/').next().and_then(|name| name.split('.').next()?.strip_prefix("LOAD"));
        self == Self::Dms && stem.is_some_and(|number| u64::from_str_radix(number, 16).is_ok())
    }

    pub(crate) fn order_by(self) -> &'static [&'static str] {
        match self {
            Self::Debezium => &[system::POSITION, system::CHANGED_AT],
            Self::Dms => &[system::CHANGED_AT],
        }
    }

    pub(crate) fn delete_when(self) -> String {
        format!("{} = '{}'", system::OP, if self == Self::Dms { 'D' } else { 'd' })
    }

    pub(crate) fn keep_when(self) -> &'static [&'static str] {
        if self == Self::Debezium { &UNAVAILABLE } else { &[] }
    }
}
