//! Runs, and the receipts that committing one leaves.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, Utc};
use serde::{Deserialize, Serialize};
use weir_dataset::Definition;
use weir_lake::{DeliveryId, Error, PassId, Result, RunId, TableNo, keys::Entry};
use weir_reader::{Detected, Division};
use weir_table::{DataFile, Partition};

use crate::{
    Account, Dataset, DeltaTable, Pass, Refresh, Restore, TableEntry, Tally,
    dataset::{REMEMBERED, locked},
    reserve::Reserve,
};

/// What a run wrote and why. It is the last thing that the run writes, and is kept for ever.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Manifest {
    /// The run.
    pub run: RunId,
    /// The table it is for.
    pub table: TableNo,
    /// What it is for.
    #[serde(flatten)]
    pub purpose: Purpose,
    /// The catalog revision whose columns its files have.
    pub definition: u32,
    /// Those columns, each with its Arrow type.
    pub schema: Vec<(String, String)>,
    /// The version of Weir that made it.
    pub code_version: String,
    /// A hash of all its inputs: runs with the same one hold the same rows.
    pub fingerprint: String,
    /// Whether it is only right for the rows of the version that it read.
    pub depends_on_rows: bool,
    /// The data files that it adds.
    pub adds: Vec<DataFile>,
    /// The data files that it removes, as the log spells them. A [`Refresh`] names partitions.
    pub removes: Vec<String>,
    /// The table's whole reserve after it, if it changes that.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserve: Option<Reserve>,
    /// What it makes of each of its passes.
    pub passes: Vec<Outcome>,
}

weir_lake::records!(Manifest);

/// What a run is for.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "purpose", rename_all = "snake_case")]
pub enum Purpose {
    /// Commits passes; or with none, gives the table new columns.
    Passes,
    /// Holds the same rows in other files.
    Compact,
    /// Raises the fence and the horizon, so that the janitor may delete what lies behind them.
    Expire {
        /// See [`weir_table::Snapshot::fence`].
        fence: u64,
        /// See [`weir_table::Snapshot::horizon`].
        horizon: u64,
    },
    /// Replaces a gold table, or some of its partitions, with what its query gives.
    Refresh(Refresh),
    /// Gives a gold table the rows of an earlier version again.
    Restore(Restore),
}

impl Manifest {
    /// The manifest of a run that so far changes nothing. `inputs` are all that decides its rows.
    pub fn new(
        run: RunId,
        table: TableEntry,
        definition: &Definition,
        purpose: Purpose,
        inputs: impl Serialize,
    ) -> Result<Self> {
        let code_version = env!("CARGO_PKG_VERSION").to_owned();
        // A refresh holds the time at which it began, which decides nothing.
        let kind = Some(&purpose).filter(|purpose| !matches!(purpose, Purpose::Refresh(_)));
        let inputs = (&code_version, table.no, table.definition, run.read_version, kind, inputs);
        let schema = definition.table_schema();
        Ok(Self {
            run,
            table: table.no,
            definition: table.definition,
            schema: schema
                .fields()
                .iter()
                .map(|field| (field.name().clone(), field.data_type().to_string()))
                .collect(),
            fingerprint: blake3::hash(&serde_json::to_vec(&inputs).map_err(Error::internal)?)
                .to_hex()
                .to_string(),
            purpose,
            code_version,
            depends_on_rows: false,
            adds: Vec::new(),
            removes: Vec::new(),
            reserve: None,
            passes: Vec::new(),
        })
    }

    /// A word for what it does.
    pub fn operation(&self) -> String {
        let kinds: BTreeSet<_> =
            self.passes.iter().map(|outcome| outcome.pass.kind.operation()).collect();
        match self.purpose {
            Purpose::Passes if kinds.is_empty() => "alter".into(),
            Purpose::Passes => Vec::from_iter(kinds).join("+"),
            Purpose::Compact => "compact".into(),
            Purpose::Expire { .. } => "expire".into(),
            Purpose::Refresh(_) => "refresh".into(),
            Purpose::Restore(_) => "rollback".into(),
        }
    }

    /// Every file that the table needs because of this run.
    pub fn files(&self) -> impl Iterator<Item = &DataFile> {
        let reserve =
            self.reserve.iter().flat_map(|reserve| reserve.superseded.iter().chain(&reserve.marks));
        self.adds.iter().chain(reserve)
    }
}

/// What a run makes of one pass.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Outcome {
    /// The pass.
    pub pass: Pass,
    /// What its delivery added to the totals before.
    pub before: Tally,
    /// Where its delivery stands afterwards.
    pub account: Account,
    /// The partitions that its accepted rows belong to.
    pub partitions: BTreeSet<Partition>,
    /// Whether it took a key out of the table, which a row that clashed with it may now have.
    pub frees_keys: bool,
    /// Its verdicts, which are in staging until the quarantine tables have them.
    pub verdicts: Vec<DataFile>,
    /// How many of its rows were quarantined for having the key of another row.
    pub conflicts: u64,
    /// How many accepted rows broke each rule that only warns or holds.
    pub warnings: BTreeMap<String, u64>,
    /// What was detected in each file.
    pub detected: BTreeMap<String, Detected>,
    /// How each file was divided into rows, if the pass read all of them and recorded that.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub divisions: BTreeMap<String, Division>,
}

/// The entry in the open index that asks the publisher to commit a run.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Proposal {
    /// When the run ended.
    pub proposed_at: DateTime<Utc>,
}

weir_lake::records!(Proposal);

/// The proof that a pass was committed. It can be worked out again from the log.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Receipt {
    /// The version that committed it.
    pub version: u64,
    /// When.
    pub committed_at: DateTime<Utc>,
    /// The run that it was part of.
    pub run: RunId,
    /// The pass is closed once the quarantine tables have followed the log this far.
    pub verdicts_version: u64,
    /// What came of it.
    #[serde(flatten)]
    pub outcome: Outcome,
}

weir_lake::records!(Receipt);

impl Dataset {
    /// Ends a run: writes its manifest, and then asks the publisher to commit it.
    pub async fn propose(&self, delta: &DeltaTable, manifest: &Manifest) -> Result<()> {
        self.store().offer(&delta.log.keys().manifest(manifest.run), manifest).await?;
        let entry = self.keys.entry(Entry::Proposal(manifest.table, manifest.run));
        self.store().offer(&entry, &Proposal { proposed_at: self.lake.now() }).await.map(drop)
    }

    /// The receipt of a pass, if it is committed and settled.
    pub async fn receipt(&self, pass: PassId) -> Result<Option<Receipt>> {
        self.store().read(&self.keys.receipt(pass)).await
    }

    /// Records that a pass was committed.
    pub async fn give_receipt(&self, receipt: Receipt) -> Result<()> {
        let key = self.keys.receipt(receipt.outcome.pass.id);
        self.note_closing(&self.store().agree(&key, receipt).await?);
        Ok(())
    }

    /// The [`Receipt::verdicts_version`] of a pass, if it has a receipt. That is read only once.
    pub async fn closes_at(&self, pass: PassId) -> Result<Option<u64>> {
        if let Some(version) = locked(&self.closings).get(&pass) {
            return Ok(Some(*version));
        }
        Ok(self.receipt(pass).await?.map(|receipt| self.note_closing(&receipt)))
    }

    fn note_closing(&self, receipt: &Receipt) -> u64 {
        let mut closings = locked(&self.closings);
        if closings.len() == REMEMBERED {
            closings.clear();
        }
        closings.insert(receipt.outcome.pass.id, receipt.verdicts_version);
        receipt.verdicts_version
    }

    /// The receipts of all of a delivery's passes over a table, first to last.
    pub async fn receipts(&self, delivery: DeliveryId, table: TableNo) -> Result<Vec<Receipt>> {
        let mut receipts = Vec::new();
        while let Some(receipt) =
            self.receipt(PassId { delivery, table, n: receipts.len() as u32 }).await?
        {
            receipts.push(receipt);
        }
        Ok(receipts)
    }

    /// The receipt of the pass before `pass`, which must be there unless `pass` is the first.
    pub async fn receipt_before(&self, pass: PassId) -> Result<Option<Receipt>> {
        let Some(previous) = pass.previous() else { return Ok(None) };
        self.store().require(&self.keys.receipt(previous)).await.map(Some)
    }
}
