//! When a run may not be committed.

use std::collections::BTreeMap;

use weir_store::{JobId, Path, Result};

use crate::{DeltaVersion, Manifest, Purpose};

/// Why a run is declined.
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[expect(missing_docs, reason = "each has its message")]
pub enum Decline {
    #[error("job {0} is committed already")]
    Applied(JobId),
    #[error("it removes {0}, which is no longer in the table")]
    NotLive(String),
    #[error("it compared keys with version {read}, and the rows changed in version {changed}")]
    Stale { read: u64, changed: u64 },
    #[error("it read version {read}, and runs from before version {fence} count as abandoned")]
    Fenced { read: u64, fence: u64 },
    #[error("it read version {read}, and another run was published in version {published}")]
    Overtaken { read: u64, published: u64 },
    #[error("its sources are older than those published")]
    OlderSources,
    #[error("it restores files on top of version {read}, and the table is at version {newest}")]
    Moved { read: u64, newest: u64 },
    #[error("{0} is missing or does not have the size that the run wrote")]
    Missing(Path),
}

/// Whether `manifest` may become the version after `table`.
/// `sizes` are those of its files as stored.
pub fn check(
    manifest: &Manifest,
    table: &DeltaVersion,
    sizes: &BTreeMap<Path, u64>,
) -> Result<(), Decline> {
    // A run sees to the order of its jobs by the version that it read, and the set only grows.
    let mut jobs = manifest.applies.jobs.iter().map(|progress| progress.job);
    if let Some(job) = jobs.find(|job| table.commit.note.applied.has(*job)) {
        return Err(Decline::Applied(job));
    }
    if let Some(path) = manifest.removes.iter().find(|path| !table.files.contains_key(*path)) {
        return Err(Decline::NotLive(path.clone()));
    }
    let (read, changed) = (manifest.run.read_version, table.commit.note.rows_version);
    if read < table.fence() {
        return Err(Decline::Fenced { read, fence: table.fence() });
    }
    let read = match manifest.purpose {
        Purpose::Alter { caught_up_to } => read.max(caught_up_to),
        _ => read,
    };
    if manifest.depends_on_rows && changed > read {
        return Err(Decline::Stale { read, changed });
    }
    check_gold(&manifest.purpose, read, table)?;
    match manifest
        .files()
        .map(|file| &file.stored)
        .find(|file| sizes.get(&file.key) != Some(&file.size_bytes))
    {
        Some(file) => Err(Decline::Missing(file.key.clone())),
        None => Ok(()),
    }
}

fn check_gold(purpose: &Purpose, read: u64, table: &DeltaVersion) -> Result<(), Decline> {
    let lineage = &table.commit.note.lineage;
    match purpose {
        Purpose::Refresh(refresh)
            if lineage.basis.as_ref().is_some_and(|basis| refresh.basis.is_behind(basis)) =>
        {
            Err(Decline::OlderSources)
        }
        // It would undo a rollback, or leave partitions that were computed from other sources.
        Purpose::Refresh(_) if lineage.version > read => {
            Err(Decline::Overtaken { read, published: lineage.version })
        }
        // What it removes may no longer be all that is in the way.
        Purpose::Restore(_) if table.version != read => {
            Err(Decline::Moved { read, newest: table.version })
        }
        _ => Ok(()),
    }
}

#[cfg(test)]
mod tests {
    use chrono::DateTime;
    use serde_json::{Value, from_value, json};
    use weir_table::Commit;

    use super::{Decline::*, *};
    use crate::{DeltaNote, Lineage};

    /// Version 9, with the file `old`, entry 1 applied, the fence at 3, and rows last changed in
    /// version 6, by a refresh that read revision 2.
    fn table() -> DeltaVersion {
        let mut note = DeltaNote { rows_version: 6, ..DeltaNote::default() };
        note.applied.entries.extend([1]);
        note.lineage = Lineage { version: 6, basis: from_value(basis(2)).unwrap(), rollback: 0 };
        let mut commit = Commit::new(DateTime::UNIX_EPOCH, "load", note);
        commit.txns.insert("weir.fence".into(), 3);
        commit.metadata = from_value(json!({
            "id": "", "name": "", "format": {"provider": "", "options": {}}, "schemaString": "",
            "partitionColumns": [], "configuration": {}, "createdTime": 0,
        }))
        .unwrap();
        commit.adds = from_value(json!([{
            "path": "old", "partitionValues": {}, "size": 1, "modificationTime": 0,
            "dataChange": true, "stats": "",
        }]))
        .unwrap();
        let mut table = DeltaVersion::begin(commit).unwrap();
        table.version = 9;
        table
    }

    fn basis(definition: u32) -> Value {
        json!({"definition": definition, "sources": {}, "request": 0, "at": DateTime::UNIX_EPOCH})
    }

    /// A run that read version `read` and changes nothing, but for `fields`.
    fn run(read: u64, fields: &Value) -> Manifest {
        let mut manifest = json!({
            "run": format!("{read}-{:016x}", 0), "table": 1, "purpose": "compact", "definition": 1,
            "schema": [], "code_version": "", "fingerprint": "", "depends_on_rows": false,
            "adds": [], "removes": [], "passes": [],
        });
        manifest.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
        from_value(manifest).unwrap()
    }

    #[test]
    fn each_rule_declines_a_run_just_past_its_limit_and_none_before() {
        let job = |id| json!({"applies": {"jobs": [{"job": id}], "skipped": [], "journal": 2}});
        let adds = |key, size| {
            json!({"adds": [
                {"key": key, "size_bytes": size, "blake3": "", "rows": 1, "stats": ""}
            ]})
        };
        let refresh = |revision| {
            json!({
                "purpose": "refresh", "basis": basis(revision), "why": "", "warnings": {}
            })
        };
        let keyed = || json!({"depends_on_rows": true});
        let restore = || json!({"purpose": "restore", "version": 1, "decision": 1});
        let cases = [
            (9, job("1.2.0"), Ok(())),
            (9, job("1.1.0"), Err(Applied("1.1.0".parse().unwrap()))),
            (9, json!({"removes": ["old"]}), Ok(())),
            (9, json!({"removes": ["gone"]}), Err(NotLive("gone".into()))),
            (3, json!({}), Ok(())),
            (2, json!({}), Err(Fenced { read: 2, fence: 3 })),
            (6, keyed(), Ok(())),
            (5, keyed(), Err(Stale { read: 5, changed: 6 })),
            (6, refresh(2), Ok(())),
            (6, refresh(1), Err(OlderSources)),
            (5, refresh(2), Err(Overtaken { read: 5, published: 6 })),
            (9, restore(), Ok(())),
            (8, restore(), Err(Moved { read: 8, newest: 9 })),
            (9, adds("new", 10), Ok(())),
            (9, adds("new", 11), Err(Missing("new".into()))),
            (9, adds("lost", 10), Err(Missing("lost".into()))),
        ];
        let sizes = BTreeMap::from([(Path::from("new"), 10)]);
        for (read, fields, expected) in cases {
            assert_eq!(check(&run(read, &fields), &table(), &sizes), expected, "{read} {fields}");
        }
    }
}
