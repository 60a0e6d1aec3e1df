//! What the names in a folder say of it: that it holds the parts of one output, or a table's files.

use std::{collections::BTreeMap, sync::LazyLock};

use regex::Regex;

/// The empty file that Spark, Hadoop and their likes write when all their parts are there.
pub const MARKER: &str = "_SUCCESS";

/// The folders in which a table keeps its log, and the format of each.
const LOGS: [(&str, &str); 3] =
    [("_delta_log", "a Delta"), (".hoodie", "a Hudi"), (ICEBERG_LOG, "an Iceberg")];
const ICEBERG_LOG: &str = "metadata";

/// How tools name one of the several files that they write at once, in the order of [`Part`].
static PARTS: LazyLock<[Regex; 2]> = LazyLock::new(|| {
    let others = [
        r"data_(0|[1-9]\d{0,2})(_\d+_\d+)?", // DuckDB and Snowflake
        r"0\d{5}_\d+(_copy_\d+)?",           // Hive
        r".*\d{4}_part_\d\d",                // Redshift
        r"[0-9a-f]{32}-\d+",                 // pandas and pyarrow
        r"0000[0-9a-f]{4}",                  // Polars
    ];
    [r"^part[-.]([mr]-)?(\d|[0-9a-f]{8}-)".to_owned(), format!(r"^({})(\.|$)", others.join("|"))]
        .map(|pattern| Regex::new(&pattern).expect("the pattern is valid"))
});

/// A file whose name says that it holds only some of the rows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    /// Such as `part-00000`, from a tool that writes a marker when it has finished.
    Marked,
    /// Such as `data_0.parquet`, from a tool that writes none.
    Unmarked,
}

impl Part {
    /// What the last segment of `name` says, if it says so.
    pub fn named(name: &str) -> Option<Self> {
        let kinds = [Self::Marked, Self::Unmarked].into_iter().zip(&*PARTS);
        kinds.into_iter().find(|(_, pattern)| pattern.is_match(split(name).1)).map(|(kind, _)| kind)
    }
}

/// The folders of `name`, with their last `/`, and the rest.
pub fn split(name: &str) -> (&str, &str) {
    name.split_at(name.rfind('/').map_or(0, |slash| slash + 1))
}

/// The folders that `name` is in, each with its last `/`, from the nearest up to the empty one.
pub fn folders(name: &str) -> impl Iterator<Item = &str> {
    name.rmatch_indices('/').map(|(slash, _)| &name[..=slash]).chain([""])
}

/// The folders that hold a table's log. Their files include replaced and deleted rows.
#[derive(Clone, Debug, Default)]
pub struct Tables(BTreeMap<String, &'static str>);

impl Tables {
    /// Those that the `names` of all files show, hidden ones too.
    pub fn among<'n>(names: impl IntoIterator<Item = &'n str>) -> Self {
        let table = |name: &'n str| {
            folders(name).find_map(|folder| {
                let (root, last) = split(folder.strip_suffix('/')?);
                let (_, format) = LOGS.iter().find(|(log, _)| *log == last)?;
                let is_log = last != ICEBERG_LOG || name.contains(".metadata.json");
                is_log.then(|| (root.to_owned(), *format))
            })
        };
        Self(names.into_iter().filter_map(table).collect())
    }

    /// The folders that must be empty for the file `name` to be in no table.
    pub fn logs_above(name: &str) -> Vec<String> {
        let kinds =
            [".parquet", ".avro", ".orc", ".bin", ".puffin", ".stats", ".metadata.json", ".text"];
        let roots = folders(name).filter(|_| kinds.iter().any(|kind| name.contains(kind)));
        roots.flat_map(|root| LOGS.map(|(log, _)| format!("{root}{log}"))).collect()
    }

    /// Whether the file `name` is in one of them.
    pub fn hold(&self, name: &str) -> bool {
        !self.0.is_empty() && folders(name).any(|folder| self.0.contains_key(folder))
    }

    /// What to tell a person of them, if there are any. They lie below `above`.
    pub fn complaint(&self, above: &str) -> Option<String> {
        let (root, format) = self.0.first_key_value()?;
        let way_out = match format.contains("Delta") {
            true => "`weir load` of that very folder takes its current rows",
            false => "have its engine write its rows to another folder, and send that",
        };
        Some(format!(
            "{}/{root} is {format} table, whose files also hold rows that were changed or \
             deleted, so none of them is loaded; {way_out}",
            above.trim_end_matches('/')
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_part_is_known_by_its_name_and_a_daily_file_is_none() {
        for name in ["a/part-00000-9f1c.c000.snappy.parquet", "part-r-00001", "part.0.parquet"] {
            assert_eq!(Part::named(name), Some(Part::Marked), "{name}");
        }
        for name in ["r=EU/data_0.parquet", "data_0_1_0.csv.gz", "000000_0", "x0001_part_00.gz"] {
            assert_eq!(Part::named(name), Some(Part::Unmarked), "{name}");
        }
        for name in ["parts.csv", "part-list.csv", "data_2026.csv", "20260101.csv", "part-0/a.csv"]
        {
            assert_eq!(Part::named(name), None, "{name}");
        }
    }

    #[test]
    fn a_table_is_the_folder_above_its_log() {
        let names = [
            "delta/_delta_log/00000000000000000000.json",
            "a/hudi/.hoodie/timeline/1.commit",
            "iceberg/metadata/v1.metadata.json",
            "plain/metadata/notes.json",
            "stream/_spark_metadata/0",
        ];
        let tables = Tables::among(names);
        let held =
            ["delta/d=1/a", "a/hudi/a", "iceberg/data/a", "plain/a", "stream/a", "a/b", "delta2/a"];
        assert_eq!(
            held.map(|name| tables.hold(name)),
            [true, true, true, false, false, false, false]
        );
    }
}
