//! Invented payments, whose totals are known whatever order their files are loaded in.

use rand::{RngExt, SeedableRng, rngs::StdRng};

use super::{Lake, Ledger};

/// A seeded source of files. About 2% of their rows are bad, and 2% repeat an earlier row.
pub(crate) struct Payments {
    random: StdRng,
    good: Vec<String>,
    cents: u64,
    ledger: Ledger,
}

impl Payments {
    pub(crate) const DATASET: &str = "bank.payments";

    pub(crate) const DEFINITION: &str = "
name: bank.payments
columns:
  - {name: id, type: int64}
  - {name: paid_at, type: timestamp, required: true}
  - {name: amount, type: 'decimal(18,2)', required: true, min: 0}
key: [id]
partition_by: [month(paid_at)]
";

    pub(crate) fn new(seed: u64) -> Self {
        let random = StdRng::seed_from_u64(seed);
        Self { random, good: Vec::new(), cents: 0, ledger: Ledger::default() }
    }

    /// The next file, as CSV. It begins with a new row, so no two files have the same bytes.
    pub(crate) fn file(&mut self, rows: usize) -> String {
        let mut text = "id,paid_at,amount\n".to_owned();
        for row in 0..rows {
            text += &match self.random.random_range(0..50) {
                0 if row > 0 => self.bad_row(),
                1 if row > 0 => self.repeated_row(),
                _ => self.new_row(),
            };
        }
        text
    }

    fn new_row(&mut self) -> String {
        let (month, cents) =
            (self.random.random_range(1..=3), self.random.random_range(0..100_000));
        let row = format!("{},2026-0{month}-15T12:00:00Z,{}\n", self.good.len(), amount(cents));
        self.good.push(row.clone());
        self.cents += cents;
        self.ledger.published += 1;
        row
    }

    fn bad_row(&mut self) -> String {
        self.ledger.quarantined += 1;
        format!("-{},2026-01-15T12:00:00Z,-1.00\n", self.ledger.quarantined)
    }

    fn repeated_row(&mut self) -> String {
        self.ledger.condemned += 1;
        self.good[self.random.random_range(0..self.good.len())].clone()
    }

    /// The ledger once every file so far is loaded.
    pub(crate) fn ledger(&self) -> Ledger {
        self.ledger
    }

    /// Checks that `lake` has each row of the files so far exactly once, in the right place.
    #[track_caller]
    pub(crate) fn assert_loaded(&self, lake: &Lake) {
        let Ledger { published, quarantined, condemned, .. } = self.ledger;
        assert_eq!(lake.ledger(Self::DATASET), self.ledger);
        assert_eq!(
            lake.sql("SELECT count(*), count(DISTINCT id), sum(amount) FROM bank.payments"),
            [format!("{published},{published},{}", amount(self.cents))]
        );
        assert_eq!(
            lake.sql("SELECT count(*) FROM bank.payments__rejects"),
            [(quarantined + condemned).to_string()]
        );
    }
}

fn amount(cents: u64) -> String {
    format!("{}.{:02}", cents / 100, cents % 100)
}
