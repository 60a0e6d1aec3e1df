//! Whether a table's files and partitions are of a size that reads well.

use std::collections::{BTreeMap, BTreeSet};

use bytesize::ByteSize;
use serde::Serialize;
use weir_dataset::DatasetName;
use weir_table::{Partition, partition_name};

/// Merging is worth a warning once it would save this many files.
const SPARE_FILES: u64 = 10;
const LARGE_PARTITION_BYTES: u64 = 1_000_000_000;
/// Skew is a partition with this many times the median's bytes, and at least this many.
const SKEW: u64 = 10;
const SKEW_BYTES: u64 = 100_000_000;
/// There are too many partitions at this number, if the median has fewer bytes than this.
const MANY_PARTITIONS: usize = 1_000;
const SMALL_PARTITION_BYTES: u64 = 10_000_000;

/// The files of a table's newest version.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Layout {
    /// The dataset.
    pub dataset: DatasetName,
    /// The table.
    pub schema_v: u32,
    /// How many files it has. A scan makes at least one request for each.
    pub files: u64,
    /// About how many it would have after `weir compact`.
    pub files_when_compacted: u64,
    /// What is amiss.
    pub warnings: Vec<Warning>,
}

/// Something that makes a table slow or dear to read.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Warning {
    /// A short, stable name for it.
    pub kind: &'static str,
    /// What it is, and the way out.
    pub message: String,
}

impl Layout {
    /// Adds the warnings, given the bytes of each partition and the partition `columns`.
    pub(super) fn validated(
        mut self,
        partitions: &BTreeMap<&Partition, u64>,
        columns: &[String],
    ) -> Self {
        let mut warn = |kind, message| self.warnings.push(Warning { kind, message });
        let (files, merged) = (self.files, self.files_when_compacted);
        if files - merged >= SPARE_FILES {
            let message = format!(
                "it has small files; `weir compact {}` would make {merged} of its {files}",
                self.dataset
            );
            warn("small_files", message);
        }
        let mut sizes: Vec<(u64, &Partition)> =
            partitions.iter().map(|(it, bytes)| (*bytes, *it)).collect();
        sizes.sort_unstable();
        let Some(&(most, largest)) = sizes.last() else { return self };
        let median = sizes[(sizes.len() - 1) / 2].0;
        let name = if columns.is_empty() {
            "its only partition".into()
        } else {
            partition_name(largest, columns)
        };
        let size = |bytes| ByteSize(bytes).display().si();

        let large = sizes.iter().filter(|(bytes, _)| *bytes > LARGE_PARTITION_BYTES).count();
        if large > 0 {
            warn(
                "large_partition",
                format!(
                    "{name} has {} (over 1 GB: {large} of {}); a finer partition_by lets queries \
                     skip more",
                    size(most),
                    sizes.len()
                ),
            );
        }
        if most >= SKEW_BYTES && most / SKEW >= median {
            warn(
                "skew",
                format!(
                    "{name} has {}, and the median partition {}; partition by something more even",
                    size(most),
                    size(median)
                ),
            );
        }
        let values = |column: &String| {
            partitions.keys().map(|it| it.get(column)).collect::<BTreeSet<_>>().len()
        };
        if sizes.len() >= MANY_PARTITIONS
            && median < SMALL_PARTITION_BYTES
            && let Some(column) = columns.iter().max_by_key(|column| values(column))
        {
            warn(
                "too_many_values",
                format!(
                    "{column} has {} values, which makes {} partitions of about {}; partition by \
                     something coarser",
                    values(column),
                    sizes.len(),
                    size(median)
                ),
            );
        }
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn kinds(files: u64, megabytes: &[u64]) -> Vec<&'static str> {
        let partitions: Vec<Partition> =
            (0..megabytes.len()).map(|n| [("shop".into(), Some(n.to_string()))].into()).collect();
        let sizes = partitions.iter().zip(megabytes.iter().map(|size| size * 1_000_000)).collect();
        let layout = Layout {
            dataset: "shop.orders".parse().unwrap(),
            schema_v: 1,
            files,
            files_when_compacted: megabytes.len() as u64,
            warnings: Vec::new(),
        };
        layout.validated(&sizes, &["shop".into()]).warnings.iter().map(|it| it.kind).collect()
    }

    #[test]
    fn each_fault_of_layout_has_its_warning() {
        assert_eq!(kinds(0, &[]), [""; 0]);
        assert_eq!(kinds(5, &[200, 300, 400]), [""; 0]);
        assert_eq!(kinds(30, &[1, 1, 1]), ["small_files"]);
        assert_eq!(kinds(3, &[10, 20, 400]), ["skew"]);
        assert_eq!(kinds(3, &[900, 900, 1_100]), ["large_partition"]);
        assert_eq!(kinds(1_000, &[1; 1_000]), ["too_many_values"]);
    }
}
