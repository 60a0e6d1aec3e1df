//! The `column=value/` folders of partitions, spelled so that every store keeps them apart.

use std::{
    collections::{BTreeSet, HashMap},
    fmt::Write,
};

use arrow::datatypes::Schema;
use xxhash_rust::xxh3::xxh3_64;

use crate::Partition;

const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// File systems allow this much in a name.
const NAME_BYTES: usize = 255;
/// Clouds allow 1,024 bytes in a key, of which the folders of a partition take at most this.
const FOLDERS_BYTES: usize = 700;

/// Names the folders of one run of a table. Readers take the values from the log.
#[derive(Debug)]
pub struct Folders {
    columns: Vec<String>,
    names: Names,
}

impl Folders {
    /// For a table that is partitioned by `columns`.
    pub fn new(columns: Vec<String>) -> Self {
        Self { columns, names: Names::default() }
    }

    /// The folders of a partition, such as `year=2026/month=03/`.
    pub fn of(&mut self, partition: &Partition) -> String {
        let most_bytes = most_bytes(&self.columns);
        let folder = |column: &String| {
            let value = value_of(partition, column);
            let name = self.names.of(column, padded(column, value).as_deref(), |_| false);
            if name.len() <= most_bytes {
                return name + "/";
            }
            let hash = hash(&name);
            let end = most_bytes.saturating_sub(hash.len() + 1).max(2);
            // Never in the middle of an escape.
            let end = end - 2 + name[end - 2..end].find('%').unwrap_or(2);
            format!("{}-{hash}/", &name[..end])
        };
        self.columns.iter().map(folder).collect()
    }
}

/// The folders of a copy whose readers take the values from the names, as Hive does.
#[derive(Debug)]
pub struct HiveFolders {
    /// Those of each partition.
    pub folders: Vec<String>,
    /// The columns that they spell. Any other has a value that no name can hold: its folders are
    /// named after a hash, and the column goes in the files.
    pub columns: Vec<String>,
}

impl HiveFolders {
    /// For all the `partitions` of a table that is partitioned by `columns`.
    pub fn of(partitions: &BTreeSet<&Partition>, columns: &[String], schema: &Schema) -> Self {
        let mut all = Self { folders: vec![String::new(); partitions.len()], columns: Vec::new() };
        for column in columns {
            let is_number =
                schema.field_with_name(column).is_ok_and(|it| it.data_type().is_integer());
            let mut names = Names::default();
            // Spark takes each escape for one letter, so those of several bytes stay as they are.
            let name = |partition: &&Partition| {
                let value = value_of(partition, column);
                let value = if is_number { padded(column, value) } else { value.map(Into::into) };
                names.of(column, value.as_deref(), |letter| !letter.is_ascii())
            };
            let mut spelled: Vec<String> = partitions.iter().map(name).collect();
            if are_usable(&spelled, most_bytes(columns)) {
                all.columns.push(column.clone());
            } else {
                let mut label = format!("{column}_hash");
                while schema.field_with_name(&label).is_ok() {
                    label.push('_');
                }
                let label = escaped(&label, is_plain);
                spelled.iter_mut().for_each(|name| *name = format!("{label}={}", hash(name)));
            }
            for (folders, name) in all.folders.iter_mut().zip(spelled) {
                *folders += &(name + "/");
            }
        }
        all
    }
}

fn are_usable(names: &[String], most_bytes: usize) -> bool {
    let names: BTreeSet<&String> = names.iter().collect();
    let folded: BTreeSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
    // A listing, which is XML, cannot hold these.
    let is_odd = |letter: char| letter.is_control() || matches!(letter, '\u{fffe}' | '\u{ffff}');
    folded.len() == names.len()
        && names.iter().all(|name| name.len() <= most_bytes && !name.contains(is_odd))
}

/// The names that have been given out, by how a disk that ignores case sees them.
#[derive(Debug, Default)]
struct Names(HashMap<String, String>);

impl Names {
    /// The name for a value, in which the letters that `stay` are never escaped.
    fn of(&mut self, column: &str, value: Option<&str>, stay: fn(char) -> bool) -> String {
        let column = escaped(column, |letter| is_plain(letter) || stay(letter));
        let Some(value) = value else { return format!("{column}={NULL}") };
        let mut name = format!("{column}={}", escaped(value, |it| is_plain(it) || stay(it)));
        // Azure drops a dot that ends a name.
        if name.ends_with('.') {
            name.replace_range(name.len() - 1.., "%2E");
        }
        let reads_as_null = [NULL, "null"].iter().any(|null| value.eq_ignore_ascii_case(null));
        let first = self.0.entry(name.to_lowercase()).or_insert_with(|| name.clone());
        if reads_as_null || *first != name {
            return format!("{column}={}", escaped(value, stay));
        }
        name
    }
}

fn is_plain(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || matches!(letter, '-' | '_' | '.')
}

fn escaped(text: &str, stays: impl Fn(char) -> bool) -> String {
    let mut name = String::with_capacity(text.len());
    for letter in text.chars() {
        if stays(letter) {
            name.push(letter);
        } else {
            letter
                .encode_utf8(&mut [0; 4])
                .bytes()
                .for_each(|byte| _ = write!(name, "%{byte:02X}"));
        }
    }
    name
}

fn value_of<'p>(partition: &'p Partition, column: &str) -> Option<&'p str> {
    partition.get(column)?.as_deref()
}

/// Months and days have two digits, so that a listing is in calendar order.
fn padded(column: &str, value: Option<&str>) -> Option<String> {
    value.map(|value| match value.as_bytes() {
        [b'0'..=b'9'] if matches!(column, "month" | "day") => format!("0{value}"),
        _ => value.to_owned(),
    })
}

fn most_bytes(columns: &[String]) -> usize {
    NAME_BYTES.min(FOLDERS_BYTES / columns.len().max(1))
}

fn hash(name: &str) -> String {
    format!("{:016x}", xxh3_64(name.as_bytes()))
}

#[cfg(test)]
mod tests {
    use arrow::datatypes::{DataType, Field};

    use super::*;

    fn partition(column: &str, value: Option<&str>) -> Partition {
        [(column.into(), value.map(Into::into))].into()
    }

    fn in_a_run<const N: usize>(column: &str, values: [&str; N]) -> [String; N] {
        let mut folders = Folders::new(vec![column.into()]);
        values.map(|value| folders.of(&partition(column, Some(value))))
    }

    fn in_a_copy(column: &str, values: &[&str]) -> HiveFolders {
        let partitions: Vec<_> = values.iter().map(|it| partition(column, Some(it))).collect();
        let schema = Schema::new(vec![Field::new(column, DataType::Utf8, true)]);
        HiveFolders::of(&partitions.iter().collect(), &[column.into()], &schema)
    }

    #[test]
    fn a_value_never_leaves_its_folder() {
        assert_eq!(in_a_run("city", ["../a b:é"]), ["city=..%2Fa%20b%3A%C3%A9/"]);
        assert_eq!(in_a_run("month", ["3"]), ["month=03/"]);
        let null = Folders::new(vec!["city".into()]).of(&partition("city", None));
        assert_eq!(null, "city=__HIVE_DEFAULT_PARTITION__/");
    }

    #[test]
    fn no_name_ends_in_a_dot_or_differs_from_another_only_in_case() {
        let names = in_a_run("c", ["Inc.", "US", "us", "US", "Us", "us"]);
        assert_eq!(names, ["c=Inc%2E/", "c=US/", "c=%75%73/", "c=US/", "c=%55%73/", "c=%75%73/"]);
    }

    #[test]
    fn long_values_fit_in_a_name_and_stay_apart() {
        for letter in ["é", "."] {
            let [a, b] = ["a", "b"].map(|end| letter.repeat(500) + end);
            let [a, b] = in_a_run("city", [&a, &b]);
            assert!(a != b && a.len() <= NAME_BYTES + 1 && !a.ends_with("./"), "{a} {b}");
        }
    }

    #[test]
    fn a_copy_spells_each_value_so_that_it_reads_back() {
        let folders = in_a_copy("day", &["03", "3", "Köln/1", "NULL"]).folders;
        assert_eq!(folders, ["day=03/", "day=3/", "day=Köln%2F1/", "day=%4E%55%4C%4C/"]);
    }

    #[test]
    fn a_copy_has_in_its_files_a_column_that_names_cannot_hold() {
        for values in [["a", &"b".repeat(300)], ["Ö", "ö"], ["a", "\u{85}"]] {
            let HiveFolders { folders, columns } = in_a_copy("city", &values);
            assert!(columns.is_empty() && folders[0] != folders[1], "{folders:?}");
            assert!(folders.iter().all(|name| name.starts_with("city_hash=")), "{folders:?}");
        }
    }
}
