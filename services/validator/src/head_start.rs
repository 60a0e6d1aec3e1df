//! Validates a large file while an ingestor in this process still copies it to bronze.
//!
//! The result is only remembered, and its files lie under entry 0, which is no job. It counts
//! if the operation that is then planned is the one that was expected, on that very copy. Its
//! files are then copied to the job's own folder, so the janitor may delete what is left under
//! entry 0 by age.

use std::{collections::BTreeMap, sync::Arc};

use chrono::{DateTime, TimeDelta, Utc};
use parking_lot::Mutex;
use weir_commit::{Operation, OperationKind};
use weir_journal::Delivery;
use weir_ledger::{Copying, Dataset, Datasets, Staged};
use weir_store::{DeliveryId, JobId, Result, TableNo, each};

use crate::{
    job::{Job, Planned},
    work::Work,
};

/// How long a result waits for its job. Giving one up loses only time.
const PATIENCE: TimeDelta = TimeDelta::minutes(30);

/// What was staged ahead, if it came to anything. It is locked until that is known.
type Made = Arc<tokio::sync::Mutex<Option<(Arc<Delivery>, Staged)>>>;

/// When that was begun, and for which table.
type Begun = (DateTime<Utc>, TableNo, Made);

#[derive(Default)]
pub(crate) struct HeadStarts {
    due: Mutex<BTreeMap<DeliveryId, Arc<Copying>>>,
    made: Mutex<BTreeMap<DeliveryId, Begun>>,
}

impl HeadStarts {
    /// Notes that a copy has begun.
    pub(crate) fn expect(&self, copy: Arc<Copying>) {
        self.due.lock().insert(copy.delivery.id, copy);
    }

    /// Validates the delivery `id` as it is copied, unless its job has come first.
    pub(crate) async fn make(
        &self,
        datasets: &Datasets,
        dataset: &Dataset,
        id: DeliveryId,
    ) -> Result<()> {
        let Some(copy) = self.due.lock().get(&id).cloned() else { return Ok(()) };
        let (delivery, made) = (copy.delivery.clone(), Made::default());
        let table = dataset.journal.catalog_at(delivery.catalog).await?.promoted()?;
        let _room = dataset.lake.memory().for_step(delivery.size_bytes()).await;
        let mut result = made.lock().await;
        self.made.lock().insert(id, (dataset.lake.now(), table.no, made.clone()));
        if self.due.lock().remove(&id).is_none() || copy.is_out_of_reach() {
            return Ok(());
        }
        let job =
            Job::empty(datasets, dataset, table, JobId { table: table.no, entry: 0, part: 0 });
        let operation =
            Operation { delivery: id, kind: OperationKind::Load, definition: table.definition };
        let (history, rows) = Default::default();
        let planned = Planned { place: 0, operation, delivery: delivery.clone(), history, rows };
        let work = Work { landed: Some(dataset.passing(copy)), ..Work::new(&job, &planned).await? };
        let staged = async {
            let staged = Box::pin(work.run()).await?;
            futures::try_join!(job.packs[0].finish(), job.packs[1].finish()).map(|_| staged)
        };
        match staged.await {
            Ok(staged) => *result = Some((delivery, staged)),
            Err(error) => tracing::debug!(%error, "a file will be validated from bronze instead"),
        }
        Ok(())
    }

    /// What was staged ahead for `work`, if it is just what that would stage.
    pub(crate) async fn take(&self, work: &Work<'_>) -> Result<Option<Staged>> {
        let (dataset, found) = (work.dataset, &work.delivery);
        self.due.lock().remove(&found.id);
        let is_ours = |_: &DeliveryId, (_, table, _): &mut (_, TableNo, _)| *table == work.table.no;
        let Some((_, (.., made))) =
            self.made.lock().extract_if(found.id..=found.id, is_ours).next()
        else {
            return Ok(None);
        };
        let Some((expected, mut staged)) = made.lock().await.take() else { return Ok(None) };
        let holds = staged.operation == work.operation
            && found.catalog == expected.catalog
            && (&found.refusal, found.repeat_of) == (&None, None);
        let mut moves = BTreeMap::new();
        let Staged { rows, marks, waiting, reject_records, quotes, .. } = &mut staged;
        for file in [rows, marks, waiting, reject_records, quotes].into_iter().flatten() {
            for stored in [&mut file.stored].into_iter().chain(&mut file.index) {
                let to = dataset.keys.restaged(&stored.key, work.job.id);
                moves.insert(std::mem::replace(&mut stored.key, to.clone()), to);
            }
        }
        let store = dataset.store();
        let copied =
            each(moves.iter().filter(|_| holds).collect::<Vec<_>>(), |(from, to)| async move {
                Ok(store.copy_within(from, to).await.is_ok())
            })
            .await?;
        store.delete(moves.into_keys().collect()).await?;
        Ok((holds && !copied.contains(&false)).then_some(staged))
    }

    /// Forgets the results whose jobs did not come, as when a file changed meanwhile.
    pub(crate) fn sweep(&self, now: DateTime<Utc>) {
        self.made.lock().retain(|_, (at, ..)| now - *at < PATIENCE);
    }
}
