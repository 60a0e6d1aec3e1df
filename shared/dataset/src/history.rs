//! `write.history`: the gold dataset that has a row for each version of each key.

use serde_json::json;

use crate::{Column, Definition, Feed, WriteMode, system};

impl Definition {
    /// The column whose values bound a version, if that is not the time of its delivery.
    pub fn history_time(&self) -> Option<&str> {
        let first = self.write.order_by.first()?;
        let is_position = self.source.changes.is_some() && first == system::POSITION;
        Some(if is_position { system::CHANGED_AT } else { first })
    }

    /// The columns that its history has too. A snapshot's date says nothing of a row.
    pub fn history_columns(&self) -> impl Iterator<Item = &Column> {
        let is_snapshot = self.write.mode == WriteMode::Snapshot;
        let of_feed = self.source.changes.map(Feed::columns).unwrap_or_default();
        self.columns.iter().filter(move |column| {
            let is_date = is_snapshot && self.write.order_by.contains(&column.name);
            !is_date
                && !self.is_added(&column.name)
                && of_feed.iter().all(|it| it.name != column.name)
        })
    }

    /// The dataset file of its history.
    pub fn history_file(&self) -> String {
        let quoted = |name: &str| format!("\"{}\"", name.replace('"', "\"\""));
        let columns = Vec::from_iter(self.history_columns().map(|column| quoted(&column.name)));
        let time = quoted(self.history_time().unwrap_or(system::INGESTED_AT));
        let (name, state) = (&self.name, if self.write.history { "on" } else { "off" });
        let sql = format!(
            "-- `write.history` is {state}. Weir works out the rows, and this gives their columns.\n\
             SELECT {}, {time} AS {}, {time} AS {} FROM {}.{}",
            columns.join(", "),
            system::VALID_FROM,
            system::VALID_TO,
            quoted(name.domain()),
            quoted(name.dataset()),
        );
        let span = |span| humantime::format_duration(span).to_string();
        let file = json!({
            "name": name.history(),
            "description": format!("A row for each version of each key of {name}."),
            "owner": self.owner,
            "steward": self.steward,
            "classification": self.classification,
            "alert_to": self.alert_to,
            "schema_v": self.schema_v,
            "iceberg": self.iceberg,
            "retention": {
                "versions": self.retention.versions.map_or("forever".into(), span),
                "grace": span(self.retention.grace),
            },
            "sql": sql,
        });
        format!("{file:#}\n")
    }
}
