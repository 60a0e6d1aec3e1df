//! `current/`: the current table as plain Hive-partitioned Parquet.
//!
//! A partition is one file whose name never changes, so one write replaces it. The file is labelled
//! with what it was made of, so whatever a crashed or paused replica leaves is put right by
//! the next look.

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use arrow::datatypes::{Fields, Schema, SchemaRef};
use parking_lot::{Mutex, MutexGuard};
use weir_dataset::DatasetName;
use weir_journal::Catalog;
use weir_ledger::Dataset;
use weir_query::Pins;
use weir_store::{ObjectMeta, Path, Result, each, keys};
use weir_table::{HiveFolders, Metadata, Part, Partition, plain};
use weir_worker::Progress;

/// A copy's name begins with this. Nothing else in the folder is touched.
const STEM: &str = "data-";

/// This many copies are written at a time, each holding a row group.
const COPIES_AT_ONCE: usize = 2;

/// The file of one partition.
struct Copy {
    key: Path,
    parts: Vec<Part>,
    schema: SchemaRef,
    label: String,
}

/// The labels of one dataset's copies, by their key and ETag.
type Labels = HashMap<(Path, Option<String>), Option<String>>;

/// Keeps the folders up to date. It remembers labels, so that a look at an idle one reads no file.
#[derive(Default)]
pub(crate) struct Exporter(Mutex<HashMap<DatasetName, Labels>>);

impl Exporter {
    /// Brings a dataset's folder up to date, or empties it if it is not wanted.
    pub(crate) async fn export(
        &self,
        dataset: &Arc<Dataset>,
        catalog: &Catalog,
    ) -> Result<Progress> {
        let (store, folder) = (dataset.store(), dataset.keys.current());
        // The listing first: a newer version's copies, made meanwhile, are then not
        // taken for stale.
        let mut listed = store.list(&folder).await?;
        listed.retain(|file| name(&file.location).starts_with(STEM));
        let table = catalog.current()?;
        let definition = dataset.journal.definition(table.definition).await?;
        let log = dataset.delta(table);
        let version = log.latest().await?;

        let mut due = BTreeMap::new();
        if definition.gold.as_ref().is_some_and(|gold| gold.current) {
            due = plan(&folder, log.parts(&version)?, &version.metadata)?;
        }
        // By name alone, as a disk may list a folder's accents otherwise than they were written.
        let (wanted, stale): (Vec<_>, Vec<_>) =
            listed.into_iter().partition(|file| due.contains_key(name(&file.location)));
        for (file, label) in wanted.iter().zip(self.labels(dataset, &wanted).await?) {
            let name = name(&file.location);
            if due.get(name).is_some_and(|copy| label.as_ref() == Some(&copy.label)) {
                due.remove(name);
            }
        }
        if due.is_empty() && stale.is_empty() {
            return Ok(Progress::Nothing);
        }

        let pins = Pins::new(format!("the export of {}", dataset.name));
        pins.during(async {
            pins.pin(dataset, table, version.version).await?;
            // These go first, or the rows of a folder that is renamed would be there twice.
            store.delete(stale.into_iter().map(|file| file.location).collect()).await?;
            let mut due = due.into_values().peekable();
            while due.peek().is_some() {
                let some: Vec<Copy> = due.by_ref().take(COPIES_AT_ONCE).collect();
                each(some, |Copy { key, parts, schema, label }| async move {
                    plain::write(&dataset.lake, key, parts, &schema, label).await
                })
                .await?;
            }
            Ok(())
        })
        .await?;
        // If this was paused, it may have written over the copies of a later version.
        let has_moved_on = log.latest().await?.version > version.version;
        Ok(if has_moved_on { Progress::Again } else { Progress::Worked })
    }

    async fn labels(&self, dataset: &Dataset, files: &[ObjectMeta]) -> Result<Vec<Option<String>>> {
        let identity = |file: &ObjectMeta| (file.location.clone(), file.e_tag.clone());
        let known = &self.remembered().remove(&dataset.name).unwrap_or_default();
        let labels = each(files, |file| async move {
            match known.get(&identity(file)) {
                Some(label) => Ok(label.clone()),
                None => plain::label(dataset.store(), file).await,
            }
        })
        .await?;
        let known = files.iter().map(identity).zip(labels.clone()).collect();
        self.remembered().insert(dataset.name.clone(), known);
        Ok(labels)
    }

    fn remembered(&self) -> MutexGuard<'_, HashMap<DatasetName, Labels>> {
        self.0.lock()
    }
}

/// The copies that `folder` should hold of a table's `parts`, by name.
fn plan(folder: &Path, parts: Vec<Part>, table: &Metadata) -> Result<BTreeMap<String, Copy>> {
    let mut partitions = BTreeMap::<Partition, Vec<Part>>::new();
    for part in parts {
        partitions.entry(part.partition.clone()).or_default().push(part);
    }
    let schema = table.schema()?;
    let HiveFolders { folders, columns } =
        HiveFolders::of(&partitions.keys().collect(), &table.partition_columns, &schema);
    let fields = schema.fields().iter().filter(|field| !columns.contains(field.name()));
    let schema = Arc::new(Schema::new(fields.cloned().collect::<Fields>()));

    let copy = |(folders, parts): (String, Vec<Part>)| {
        let name = format!("{STEM}{}.parquet", hash([folders.as_str()]));
        let columns = schema.fields().iter().map(|field| field.name().as_str());
        let label = hash(columns.chain(parts.iter().map(|part| part.key.as_ref())));
        let key = keys::join(folder, &format!("{folders}{name}"))?;
        Ok((name, Copy { key, parts, schema: schema.clone(), label }))
    };
    folders.into_iter().zip(partitions.into_values()).map(copy).collect()
}

fn name(key: &Path) -> &str {
    key.filename().unwrap_or_default()
}

fn hash<'t>(texts: impl IntoIterator<Item = &'t str>) -> String {
    blake3::hash(Vec::from_iter(texts).join("\n").as_bytes()).to_hex()[..16].to_owned()
}
