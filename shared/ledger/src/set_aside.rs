//! The rows of one delivery that are set aside. Their verdicts may be more than memory holds.

use std::collections::{BTreeMap, BTreeSet};

use arrow::{
    array::Int32Array,
    compute::{filter_record_batch, kernels::cmp::eq},
};
use bytes::BufMut;
use futures::TryStreamExt;
use weir_dataset::system;
use weir_lake::{BoxError, DeliveryId, Error, Result, TableNo};
use weir_spill::{Cursor, Sorted, Sorter, Spill};
use weir_table::{Stats, rows};

use crate::{Dataset, RowId, RowSet, State, Verdict, of_delivery};

/// The rows of a delivery that were set aside at some version, each with its latest verdict.
pub struct SetAside {
    states: BTreeMap<State, RowSet>,
    /// Those that are repeats or conflicts, and the deliveries that have their keys.
    pub(crate) clashes: RowSet,
    pub(crate) holders: BTreeSet<DeliveryId>,
    /// Every verdict on them, and on the rows that were set aside before.
    history: Sorted<Verdict>,
}

/// The verdicts of a [`SetAside`] that have not been taken yet.
#[derive(Default)]
pub struct Verdicts {
    left: RowSet,
    history: Cursor<Verdict>,
}

impl Dataset {
    /// The rows of a delivery that were set aside at `version` of `silver`.
    pub async fn set_aside(
        &self,
        silver: TableNo,
        delivery: DeliveryId,
        version: u64,
    ) -> Result<SetAside> {
        let (id, table_no) = (delivery.to_string(), Int32Array::new_scalar(silver.0.cast_signed()));
        let likely = |stats: &Stats| stats.may_hold(system::DELIVERY_ID, &id);
        let mut batches = self.quarantine.scan(Verdict::schema(), likely).await?;
        let mut history = Sorter::new(self.lake.memory());
        while let Some(batch) = batches.try_next().await? {
            let batch = of_delivery(&batch, delivery)?;
            let wanted = eq(&batch["table_no"], &table_no)
                .and_then(|wanted| filter_record_batch(&batch, &wanted))
                .map_err(Error::internal)?;
            for verdict in rows::from_batch::<Verdict>(&wanted)? {
                if verdict.version <= version {
                    history.push(&verdict).await?;
                }
            }
        }
        SetAside::of(history.finish().await?).await
    }
}

impl SetAside {
    async fn of(history: Sorted<Verdict>) -> Result<Self> {
        let (mut verdicts, mut last) = (history.cursor()?, None);
        let (states, clashes, holders) = Default::default();
        let mut all = Self { states, clashes, holders, history };
        while let Some(Verdict { id, state, duplicate_of, .. }) = verdicts.next().await? {
            if last.as_ref() != Some(&id) && state.is_set_aside() {
                all.states.entry(state).or_default().insert(&id.source, id.row);
                if let Some(holder) = duplicate_of {
                    all.clashes.insert(&id.source, id.row);
                    all.holders.insert(holder);
                }
            }
            last = Some(id);
        }
        Ok(all)
    }

    /// All of them.
    pub fn rows(&self) -> RowSet {
        self.rows_where(|_| true)
    }

    /// Those whose state is `wanted`.
    pub fn rows_where(&self, wanted: impl Fn(State) -> bool) -> RowSet {
        let mut rows = RowSet::default();
        self.states.iter().filter(|(state, _)| wanted(**state)).for_each(|(_, it)| rows |= it);
        rows
    }

    /// Those that only a person can move. A repeat is condemned just while its twin stands.
    pub fn final_rows(&self) -> RowSet {
        &self.rows_where(|state| state != State::Quarantined) - &self.clashes
    }

    /// The state of a row, if it is one of them.
    pub fn state(&self, id: &RowId) -> Option<State> {
        let has_it = |(_, rows): &(&State, &RowSet)| rows.contains(&id.source, id.row);
        self.states.iter().find(has_it).map(|(state, _)| *state)
    }

    /// The verdicts on all of them.
    pub fn verdicts(&self) -> Result<Verdicts> {
        self.verdicts_on(&self.rows())
    }

    /// The verdicts on those of them that are among `rows`.
    pub fn verdicts_on(&self, rows: &RowSet) -> Result<Verdicts> {
        Ok(Verdicts { left: rows & &self.rows(), history: self.history.cursor()? })
    }
}

impl Verdicts {
    /// Whether all have been taken.
    pub fn is_empty(&self) -> bool {
        self.left.is_empty()
    }

    /// Takes that on one row, if it is left. This is quickest in the order of a file.
    pub async fn take(&mut self, id: &RowId) -> Result<Option<Verdict>> {
        if !self.left.remove(&id.source, id.row) {
            return Ok(None);
        }
        let mut key = Vec::new();
        put_id(id, &mut key);
        self.history.find(&key).await
    }

    /// Takes the first that is left.
    pub async fn next(&mut self) -> Result<Option<Verdict>> {
        let Some(id) = self.left.first() else { return Ok(None) };
        self.take(&id).await
    }
}

fn put_id(RowId { source, row }: &RowId, key: &mut Vec<u8>) {
    key.put_u32(source.len() as u32);
    key.put_slice(source.as_bytes());
    key.put_u64(*row);
}

/// By row, and the latest first.
impl Spill for Verdict {
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError> {
        put_id(&self.id, key);
        key.put_u64(!self.version);
        Ok(serde_json::to_writer(value, self)?)
    }

    fn read(_: &[u8], value: &[u8]) -> Result<Self, BoxError> {
        Ok(serde_json::from_slice(value)?)
    }
}
