//! Appends what was copied to the journal. One entry takes all that is ready.

use std::{collections::HashSet, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{sync::oneshot, time::Instant};
use weir_bus::Bus;
use weir_dataset::{Definition, SameName};
use weir_journal::{Arrival, Delivery, Entry, Fold};
use weir_ledger::Dataset;
use weir_proto::Ingested;
use weir_store::{JobId, Result};
use weir_worker::wake;

use crate::{batch, repeats::Repeats};

/// After an entry, the next waits this long for each file that it had, up to a limit. A burst then
/// gathers into batches, and a lone file waits for nothing.
const GATHER_PER_FILE: Duration = Duration::from_millis(25);
const LONGEST_GATHER: Duration = Duration::from_millis(500);

/// What is in bronze, or needs no copy, and is not in the journal yet.
pub(crate) struct Taken {
    /// Where the journal ended before its objects were looked at.
    pub(crate) after: u64,
    /// The definition that it was taken by.
    pub(crate) definition: Arc<Definition>,
    pub(crate) delivery: Option<Delivery>,
    pub(crate) arrivals: Vec<Arrival>,
}

/// What became of something that was taken. The greater needs more done about it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Recorded {
    Yes,
    /// Whether it is a repeat depends on a delivery that is not committed yet.
    Later,
    /// The journal has had news of it, so landing must be looked at again.
    Stale,
}

/// One process's appends to one journal.
#[derive(Default)]
pub(crate) struct Appender {
    waiting: Mutex<Vec<(Taken, oneshot::Sender<Recorded>)>>,
    /// Held while appending. It says when the next entry is due.
    turn: tokio::sync::Mutex<Option<Instant>>,
}

impl Appender {
    /// Records `taken`, beside what other steps have ready.
    /// Only if it `gathers` does it wait for more.
    pub(crate) async fn record(
        &self,
        dataset: &Dataset,
        bus: &dyn Bus,
        taken: Vec<Taken>,
        gathers: bool,
    ) -> Result<Recorded> {
        let (senders, receivers): (Vec<_>, Vec<_>) =
            taken.iter().map(|_| oneshot::channel()).unzip();
        self.waiting.lock().extend(taken.into_iter().zip(senders));
        let mut answers = std::pin::pin!(futures::future::join_all(receivers));
        let answers = tokio::select! {
            biased;
            answers = &mut answers => answers,
            mut due = self.turn.lock() => {
                if let Some(due) = due.filter(|_| gathers) {
                    tokio::time::sleep_until(due).await;
                }
                self.append_waiting(dataset, bus, &mut due).await?;
                answers.await
            }
        };
        // A step that was appending for this one has failed.
        Ok(answers
            .into_iter()
            .map(|it| it.unwrap_or(Recorded::Stale))
            .max()
            .unwrap_or(Recorded::Yes))
    }

    /// Appends all that waits, and says when the next entry is `due`.
    async fn append_waiting(
        &self,
        dataset: &Dataset,
        bus: &dyn Bus,
        due: &mut Option<Instant>,
    ) -> Result<()> {
        let mut waiting = std::mem::take(&mut *self.waiting.lock());
        *due = Some(Instant::now() + (GATHER_PER_FILE * waiting.len() as u32).min(LONGEST_GATHER));
        waiting.sort_by_cached_key(|(taken, _)| {
            taken.delivery.as_ref().map(|it| (it.landed_at, it.name.clone()))
        });
        let (taken, senders): (Vec<_>, Vec<_>) = waiting.into_iter().unzip();
        let outcomes = Box::pin(append(dataset, bus, &taken)).await?;
        senders.into_iter().zip(outcomes).for_each(|(sender, outcome)| _ = sender.send(outcome));
        Ok(())
    }
}

/// Appends as many entries as `taken` needs, in its order.
async fn append(dataset: &Dataset, bus: &dyn Bus, taken: &[Taken]) -> Result<Vec<Recorded>> {
    let (journal, mut outcomes) = (&dataset.journal, Vec::new());
    while outcomes.len() < taken.len() {
        let (fold, rest) = (journal.recent().await?, &taken[outcomes.len()..]);
        let catalog = journal.catalog_at(fold.revision()).await?;
        let definition = journal.definition(catalog.promoted()?.definition).await?;
        let batch = &rest[..batch_length(dataset, &definition, rest)];
        let mut repeats = Repeats::new(dataset, &fold, &catalog, &definition, batch).await?;
        let (mut deliveries, mut arrivals, mut found) = (Vec::new(), Vec::new(), Vec::new());
        for (taken, is_stale) in batch.iter().zip(stale(dataset, &fold, &definition, batch).await?)
        {
            let delivery = match taken.delivery.clone().filter(|_| !is_stale) {
                Some(delivery) => repeats.place(delivery).await?.map(Some),
                None => Some(None),
            };
            found.push(match delivery {
                _ if is_stale => Recorded::Stale,
                None => Recorded::Later,
                Some(delivery) => {
                    deliveries.extend(delivery);
                    arrivals.extend_from_slice(&taken.arrivals);
                    Recorded::Yes
                }
            });
        }
        deliveries.sort_by(|a, b| a.rank().cmp(&b.rank()));
        let has_work = !deliveries.is_empty();
        if !arrivals.is_empty()
            && !journal.append(&fold, Entry::Deliveries { deliveries, arrivals }).await?
        {
            continue;
        }
        outcomes.extend(found);
        for table in catalog.live().filter(|_| has_work) {
            let job = JobId { table: table.no, entry: fold.end + 1, part: 0 };
            wake(bus, Ingested { dataset: dataset.name.to_string(), pass: job.to_string() }).await;
        }
    }
    Ok(outcomes)
}

/// How many of `taken` the next entry has. None of them may depend on what becomes of another.
fn batch_length(dataset: &Dataset, definition: &Definition, taken: &[Taken]) -> usize {
    let (mut names, mut sources) = (HashSet::new(), HashSet::new());
    let replaces = definition.write.same_name == SameName::Replace;
    let mut has_marker = false;
    let apart = taken.iter().take_while(|taken| {
        let delivery = taken.delivery.as_ref();
        let follows_a_marker =
            std::mem::replace(&mut has_marker, delivery.is_some_and(Delivery::has_marker));
        !follows_a_marker
            && taken.arrivals.iter().all(|arrival| names.insert(&arrival.name))
            && delivery.is_none_or(|it| !replaces || sources.insert(it.source()))
    });
    let sizes = apart.map(|taken| taken.delivery.as_ref().map_or(0, Delivery::size_bytes));
    batch::length(sizes, dataset.lake.threshold(batch::MOST_BYTES))
}

/// For each of `batch`, whether an entry that followed its look bears on it.
///
/// The object may have changed in between, so the journal would then have its versions
/// out of order.
async fn stale(
    dataset: &Dataset,
    fold: &Fold,
    now: &Definition,
    batch: &[Taken],
) -> Result<Vec<bool>> {
    let arrivals = batch.iter().flat_map(|taken| &taken.arrivals);
    let objects: Vec<_> = arrivals.map(|arrival| (arrival.name.as_str(), arrival.id)).collect();
    let mut seen = dataset.journal.last_seen(fold, &objects).await?.into_iter();
    let mut released_at = fold.last_release();
    let is_stale = |Taken { after, definition: then, arrivals, delivery }: &Taken| {
        // Its rows may have been erased for a key that an earlier file gives to somebody else.
        let files = || delivery.iter().flat_map(|delivery| &delivery.files);
        let is_overcleaned = released_at > *after && files().any(|file| file.cleaned.is_some());
        if files().any(|file| !file.released.is_empty()) {
            released_at = u64::MAX;
        }
        let last = seen.by_ref().take(arrivals.len()).map(|(entry, _)| entry).max();
        last > Some(*after)
            || is_overcleaned
            || fold.last_erasure() > *after
            || (&then.source, &then.write, &then.columns) != (&now.source, &now.write, &now.columns)
    };
    Ok(batch.iter().map(is_stale).collect())
}
