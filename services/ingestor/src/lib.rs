//! The ingestor: landing to bronze.
//!
//! It learns of files from notifications, from watching a local folder, and by listing. All three
//! lead to the same step, which takes whatever has arrived and has no record yet.

mod arrival;
mod batch;
mod claim;
mod copy;
mod intake;
mod manifest;
mod marker;
mod notification;
mod sighting;
mod sqs;
mod watch;
mod webhook;
mod writing;

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    sync::Arc,
};

use async_trait::async_trait;
use futures::{FutureExt, stream::BoxStream};
use tokio::sync::Mutex;
use weir_bus::{Bus, Event, Topic};
use weir_dataset::{DatasetName, Definition};
use weir_lake::{LEASE_PAUSE, Path, Result, each, keys};
use weir_ledger::{Dataset, Datasets, Delivery, Landed, Landing};
use weir_worker::{Malformed, Progress, Service, alert, dataset_of};

use crate::{
    batch::Batch,
    intake::Intake,
    notification::Notice,
    writing::{QUIET, Unready},
};
pub use crate::{sqs::Queue, webhook::webhook};

/// The ingestor service.
pub struct Ingestor {
    datasets: Datasets,
    bus: Arc<dyn Bus>,
    digests: manifest::Digests,
    /// What each landing last held that cannot be taken, by the kind of alert.
    complaints: Mutex<BTreeMap<(DatasetName, &'static str), Option<String>>>,
}

/// A look at one dataset's landing.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Look {
    dataset: DatasetName,
    /// The keys that a hint named. With none, the whole folder is listed.
    keys: BTreeSet<Path>,
}

impl Look {
    fn all(dataset: DatasetName) -> Self {
        Self { dataset, keys: BTreeSet::new() }
    }
}

impl fmt::Display for Look {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.keys.first() {
            Some(key) => key.fmt(f),
            None => write!(f, "the landing of {}", self.dataset),
        }
    }
}

impl Ingestor {
    /// An ingestor for `datasets`.
    pub fn new(datasets: Datasets, bus: Arc<dyn Bus>) -> Self {
        Self { datasets, bus, digests: manifest::Digests::default(), complaints: Mutex::default() }
    }

    /// Where to look, unless the notice is about another bucket or something outside landing.
    fn look_for(&self, notice: Notice) -> Option<Look> {
        let landed = |bucket: &str, key: &str| {
            let key = self.datasets.lake().store().key_in(bucket, key)?;
            Some((keys::dataset_below(&keys::landing(), &key)?.0, key))
        };
        match notice {
            Notice::Object { bucket, key } => {
                landed(&bucket, &key).map(|(dataset, key)| Look { dataset, keys: [key].into() })
            }
            // The folder may be the dataset's own, so ask whose a file in it would be.
            Notice::Folder { bucket, key } => {
                landed(&bucket, &format!("{key}/file")).map(|(dataset, _)| Look::all(dataset))
            }
            Notice::Handshake(handshake) => {
                handshake.log();
                None
            }
        }
    }

    /// Lists a dataset's landing, and raises an alert for what is there and cannot be taken.
    async fn list(&self, dataset: &Dataset, definition: &Definition) -> Result<Landing> {
        let (landing, tables) = dataset.landing().await?.under(definition, &dataset.keys.landing());
        for (kind, why) in [("unlistable", landing.unlistable.clone()), ("table_folder", tables)] {
            let said =
                self.complaints.lock().await.insert((dataset.name.clone(), kind), why.clone());
            if let Some(why) = why.filter(|why| said.flatten().as_ref() != Some(why)) {
                alert(&*self.bus, &dataset.name, kind, why).await;
            }
        }
        Ok(landing)
    }

    /// What a look finds, the new markers there, and whether that is all of landing.
    async fn find(
        &self,
        look: &Look,
        dataset: &Dataset,
        definition: &Definition,
    ) -> Result<(Landing, Vec<Landed>, bool)> {
        let lists = look.keys.is_empty() || definition.source.manifest;
        if !lists && !marker::needs_listing(dataset, &look.keys).await? {
            let files = dataset.landed_at(&look.keys).await?;
            return Ok((Landing { files, ..Landing::default() }, Vec::new(), false));
        }
        let mut landing = self.list(dataset, definition).await?;
        let mut markers = dataset.unrecorded(&landing.markers).await?;
        if !markers.is_empty() {
            // A listing that has a marker may have passed a part's place before that was written.
            landing = self.list(dataset, definition).await?;
            let still: BTreeSet<_> = landing.markers.iter().map(|marker| marker.id).collect();
            markers.retain(|marker| still.contains(&marker.id));
        }
        Ok((landing, markers, true))
    }

    /// Copies what is new, a batch at a time, and says how many deliveries that made.
    ///
    /// A file that cannot be copied, say for its permissions, fails the step only after the others.
    async fn take(&self, intake: &Intake<'_>, arrivals: &[arrival::Bundle]) -> Result<usize> {
        let (mut taken, mut failure, mut failed_in_a_row) = (0, None, 0);
        for batch in batch::split(arrivals) {
            let batch = Batch::new(intake.dataset(), batch);
            let mut copied: Vec<Delivery> = Vec::new();
            let begin = |bundle| intake.begin(bundle, &batch).map(Ok);
            for outcome in each(batch.bundles, begin).await? {
                failed_in_a_row = if outcome.is_ok() { 0 } else { failed_in_a_row + 1 };
                match outcome {
                    Ok(delivery) => copied.extend(delivery),
                    Err(error) => failure = failure.or(Some(error)),
                }
            }
            taken += copied.len();
            taken -= intake.finish(copied).await?.len();
            // Then it is the store that is down, and the rest would fail too.
            if failed_in_a_row >= batch::MOST_BUNDLES {
                break;
            }
        }
        failure.map_or(Ok(taken), Err)
    }
}

#[async_trait]
impl Service for Ingestor {
    type Task = Look;
    const NAME: &'static str = "ingestor";
    const TOPICS: &'static [Topic] = &[Topic::Notification, Topic::Landed, Topic::Decided];

    /// A step mostly waits for a dozen requests in turn, and a notification names only one file.
    fn concurrency(&self) -> usize {
        32
    }

    fn tasks(&self, event: &Event) -> Result<Vec<Look>, Malformed> {
        match event {
            Event::Notification(body) => {
                let notices = notification::parse(body)?.into_iter();
                Ok(notices.filter_map(|notice| self.look_for(notice)).collect())
            }
            Event::Landed(landed) => {
                let keys = landed
                    .keys
                    .iter()
                    .map(|key| keys::parse(key))
                    .collect::<Result<_>>()
                    .map_err(Malformed::new)?;
                Ok(vec![Look { dataset: dataset_of(event)?, keys }])
            }
            _ => Ok(vec![Look::all(dataset_of(event)?)]),
        }
    }

    async fn sweep(&self) -> Result<Vec<Look>> {
        Ok(self.datasets.names().await?.into_iter().map(Look::all).collect())
    }

    async fn step(&self, look: &Look) -> Result<Progress> {
        let dataset = self.datasets.get(&look.dataset);
        // Files for a dataset that nobody has registered stay where they are until somebody does.
        let Some(catalog) = dataset.recent_catalog().await? else { return Ok(Progress::Nothing) };
        if catalog.is_gold() {
            return Ok(Progress::Nothing);
        }
        let definition = dataset.definition(catalog.promoted()?.definition).await?;

        let (landing, mut markers, is_all) =
            Box::pin(self.find(look, &dataset, &definition)).await?;
        // After the listing, so that a file which landed after an apply or a decision comes under it.
        let intake = Intake::new(&dataset, &*self.bus, &catalog, &definition);
        let (intake, mut new) = futures::try_join!(intake, dataset.unrecorded(&landing.files))?;
        let Some(intake) = intake else { return Ok(Progress::Again) };
        let begun = if is_all { intake.recover().await? } else { Some(Vec::new()) };
        let Some(begun) = begun else { return Ok(Progress::Again) };
        new.retain(|file| !begun.contains(&file.id));
        markers.retain(|marker| !begun.contains(&marker.id));
        let bundles = if definition.source.manifest {
            manifest::bundles(&dataset, &landing.files, &new, &self.digests).await?
        } else {
            Box::pin(marker::bundles(&dataset, &definition, &landing, &new, &markers)).await?
        };
        let (ready, unready) = writing::finished(&dataset.lake, bundles).await?;
        let taken = self.take(&intake, &ready).await?;
        let left = taken < ready.len() || !begun.is_empty();
        Ok(match unready {
            Unready::None if !left && taken > 0 => Progress::Worked,
            _ if taken > 0 => Progress::Again,
            Unready::Fresh => Progress::Later(QUIET / 4),
            _ if left => Progress::Later(LEASE_PAUSE),
            Unready::Open => Progress::Blocked(QUIET),
            Unready::None => Progress::Nothing,
        })
    }

    fn hints(&self) -> BoxStream<'static, Look> {
        watch::landing(self.datasets.lake().store())
    }
}
