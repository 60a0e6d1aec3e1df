//! Counting rows and files.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_reader::Refusal;
use weir_store::DeliveryId;

/// Where a row stands.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, JsonSchema, Deserialize,
)]
#[serde(rename_all = "snake_case")]
pub enum State {
    /// Applied to the table.
    Published,
    /// Rejected, and open to a retry.
    Quarantined,
    /// Rejected for good.
    Condemned,
    /// Condemned, and its text removed.
    Purged,
    /// Taken back with its delivery.
    Withdrawn,
}
impl State {
    /// Whether the row is kept out of the table while its delivery stands.
    pub fn is_rejected(self) -> bool {
        matches!(self, Self::Quarantined | Self::Condemned | Self::Purged)
    }

    /// The word for it in the quarantine tables.
    pub fn name(self) -> &'static str {
        match self {
            Self::Published => "published",
            Self::Quarantined => "quarantined",
            Self::Condemned => "condemned",
            Self::Purged => "purged",
            Self::Withdrawn => "withdrawn",
        }
    }
}

/// Rows by fate. `received` is always the sum of the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
pub struct RowCounts {
    /// Found in the files.
    pub received: u64,
    /// Applied to the table, even if since replaced or deleted.
    pub published: u64,
    /// Rejected, and open to a retry.
    pub quarantined: u64,
    /// Rejected for good.
    pub condemned: u64,
    /// Taken back with their delivery.
    pub withdrawn: u64,
}

impl RowCounts {
    /// Counts one more row, in `state`.
    pub fn receive(&mut self, state: State, rows: u64) {
        self.received += rows;
        *self.of(state) += rows;
    }

    /// Counts a row under `to` that was counted under `from`.
    pub fn shift(&mut self, from: State, to: State) {
        *self.of(from) -= 1;
        *self.of(to) += 1;
    }

    /// The same rows, all withdrawn.
    pub fn all_withdrawn(self) -> Self {
        Self { received: self.received, withdrawn: self.received, ..Self::default() }
    }

    fn of(&mut self, state: State) -> &mut u64 {
        match state {
            State::Published => &mut self.published,
            State::Quarantined => &mut self.quarantined,
            State::Condemned | State::Purged => &mut self.condemned,
            State::Withdrawn => &mut self.withdrawn,
        }
    }
}

/// Files by fate. `received` includes the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, JsonSchema, Deserialize)]
pub struct FileCounts {
    /// Taken from landing.
    pub received: u64,
    /// Refused whole.
    pub refused: u64,
    /// Not loaded, because their bytes came before.
    pub repeated: u64,
}

/// What became of a delivery as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "fate", rename_all = "snake_case")]
pub enum Fate {
    /// Each of its rows has a fate of its own.
    Loaded,
    /// It could not be read, and none of its rows count.
    Refused(Refusal),
    /// Its bytes came before, and none of its rows count.
    Repeat {
        /// The delivery that brought them.
        of: DeliveryId,
    },
    /// It was retracted, rolled back or rejected.
    Withdrawn,
    /// It replaces others, and is loaded by the decision that withdraws them.
    Deferred,
}

/// Where one delivery stands in one table.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Account {
    /// What became of it.
    #[serde(flatten)]
    pub fate: Fate,
    /// How many files it has.
    pub files: u64,
    /// What became of its rows.
    pub rows: RowCounts,
}

impl Account {
    /// The account of `files` files whose rows do not count.
    pub fn without_rows(fate: Fate, files: u64) -> Self {
        Self { fate, files, rows: RowCounts::default() }
    }

    /// The same delivery, taken back.
    pub fn withdrawn(&self) -> Self {
        match self.fate {
            Fate::Repeat { .. } => self.clone(),
            _ => Self { fate: Fate::Withdrawn, files: self.files, rows: self.rows.all_withdrawn() },
        }
    }

    /// What it adds to its table's totals.
    pub fn tally(&self) -> Tally {
        let files_if = |fate: bool| if fate { self.files } else { 0 };
        let refused = files_if(matches!(self.fate, Fate::Refused(_)));
        let repeated = files_if(matches!(self.fate, Fate::Repeat { .. }));
        Tally { rows: self.rows, files: FileCounts { received: self.files, refused, repeated } }
    }
}

/// Running totals.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    /// Of rows.
    pub rows: RowCounts,
    /// Of files.
    pub files: FileCounts,
}

impl Tally {
    /// The totals once a delivery that added `before` adds `after` instead.
    pub fn replace(mut self, mut before: Self, mut after: Self) -> Self {
        for ((total, before), after) in
            self.counts().into_iter().zip(before.counts()).zip(after.counts())
        {
            *total = *total + *after - *before;
        }
        self
    }

    fn counts(&mut self) -> [&mut u64; 8] {
        let RowCounts { received, published, quarantined, condemned, withdrawn } = &mut self.rows;
        let FileCounts { received: files, refused, repeated } = &mut self.files;
        [received, published, quarantined, condemned, withdrawn, files, refused, repeated]
    }
}
