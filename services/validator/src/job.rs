//! One pass, with what it needs to know, and the choice of what to do for it.

use std::sync::Arc;

use weir_dataset::{Approval, Definition};
use weir_lake::{
    Error, PassId, Path, Result,
    keys::{Entry, Step},
};
use weir_ledger::{
    Account, Action, Bronze, BronzeFile, Dataset, Decision, Delivery, Dossier, Fate, Outcome, Pass,
    PassKind, Receipt, Scope, SetAside, Staged, Standing, TableEntry,
};
use weir_reader::{Input, Refusal};
use weir_table::FileWriter;

use crate::{judge, restore, review};

pub(crate) struct Job<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) table: TableEntry,
    pub(crate) pass: Pass,
    pub(crate) delivery: Arc<Delivery>,
    pub(crate) definition: Arc<Definition>,
    /// Where this attempt stages its files.
    pub(crate) folder: Path,
    /// The delivery's one file, if it is not in bronze yet.
    landed: Option<Arc<dyn Input>>,
}

/// Where the delivery stood before a pass that is not its first.
pub(crate) struct Before {
    pub(crate) account: Account,
    pub(crate) set_aside: SetAside,
    /// The decision that the pass carries out.
    pub(crate) decision: Option<Arc<Decision>>,
}

impl Before {
    /// The result of a pass that changes nothing.
    pub(crate) fn unchanged(self) -> Staged {
        Staged::bare(self.account, Scope::Nothing)
    }

    /// The same, for a pass that could not do what it was for.
    pub(crate) fn passed_over(&self, why: Refusal) -> Staged {
        Staged { passed_over: Some(why), ..Staged::bare(self.account.clone(), Scope::Nothing) }
    }

    pub(crate) fn action(&self) -> Option<&Action> {
        self.decision.as_ref().map(|decision| &decision.action)
    }
}

impl<'a> Job<'a> {
    /// The pass `id`, unless it needs no validating.
    pub(crate) async fn open(dataset: &'a Dataset, id: PassId) -> Result<Option<Self>> {
        let validated = dataset.keys.entry(Entry::Pass(id, Step::Validated));
        let found = futures::try_join!(
            dataset.dossier(id, Step::Opened),
            dataset.store().head(&validated),
            dataset.closes_at(id)
        )?;
        let (Some(Dossier { pass, delivery, staged: () }), None, None) = found else {
            return Ok(None);
        };
        // A load needs nothing that a later revision has, and one into a retired table does no harm.
        let recent = dataset.recent_catalog().await?.filter(|_| id.n == 0);
        let table = match recent.and_then(|catalog| catalog.numbered(id.table)) {
            None => dataset.catalog().await?.numbered(id.table),
            table => table,
        };
        let Some(table) = table else { return Ok(None) };
        Self::new(dataset, table, pass, delivery).await.map(Some)
    }

    /// Records what was `staged`, unless another worker was first.
    pub(crate) async fn record(&self, staged: Staged) -> Result<()> {
        let key = self.dataset.keys.entry(Entry::Pass(self.pass.id, Step::Validated));
        let dossier = Dossier { pass: self.pass.clone(), delivery: self.delivery.clone(), staged };
        self.dataset.store().offer(&key, &dossier).await.map(drop)
    }

    /// The pass `id`, which is expected to load `delivery` once its file, `landed`, is in bronze.
    pub(crate) async fn ahead(
        dataset: &'a Dataset,
        id: PassId,
        delivery: Arc<Delivery>,
        landed: Arc<dyn Input>,
    ) -> Result<Self> {
        let table = dataset.catalog_at(delivery.catalog).await?.numbered(id.table);
        let table = table.ok_or_else(|| Error::internal(format!("pass {id} has no table")))?;
        let pass = dataset.load_of(&delivery, table).await?;
        Ok(Self { landed: Some(landed), ..Self::new(dataset, table, pass, delivery).await? })
    }

    async fn new(
        dataset: &'a Dataset,
        table: TableEntry,
        pass: Pass,
        delivery: Arc<Delivery>,
    ) -> Result<Self> {
        let mut definition = dataset.definition(pass.definition).await?;
        if definition.cutoff.is_some() && pass.kind != PassKind::Retry {
            // A period that closed after the delivery came must not take its rows out again.
            let then = dataset.catalog_at(delivery.catalog).await?;
            let then = then.with_schema_v(table.schema_v).map_or_else(|| then.promoted(), Ok)?;
            let then = dataset.definition(then.definition).await?;
            definition = Arc::new(definition.with_cutoff_no_later_than(&then));
        }
        let folder = dataset.keys.staged(pass.id, dataset.lake.fresh_run(0));
        Ok(Self { dataset, table, pass, delivery, definition, folder, landed: None })
    }

    /// The bytes of one of the delivery's files.
    pub(crate) async fn input(&self, file: &BronzeFile) -> Result<Bronze> {
        let mut bronze = match &self.landed {
            // These very bytes are being hashed for the record.
            Some(landed) => Bronze::verified(landed.clone()),
            None => self.dataset.bronze(file, "validating").await?,
        };
        bronze.input = self.delivery.origin(&file.source).of(bronze.input);
        Ok(bronze)
    }

    /// What the decisions that the pass heeds add up to.
    pub(crate) async fn standing(&self) -> Result<Standing> {
        let decisions = self.dataset.decisions.range(1..=self.pass.decision).await?;
        Ok(Standing::of(self.delivery.id, &decisions))
    }

    /// A writer of staged rows.
    pub(crate) fn writer(&self, stem: &'static str) -> FileWriter {
        let partitions = self.definition.partition_columns();
        let writer = FileWriter::new(&self.dataset.lake, self.folder.clone(), stem, partitions);
        writer.staging(&[]).with_index(self.definition.key_schema())
    }

    pub(crate) async fn run(&self) -> Result<Staged> {
        let id = self.pass.id;
        let Some(receipt) = self.dataset.receipt_before(id).await? else {
            return self.load().await;
        };
        let set_aside = self.dataset.set_aside(id.table, id.delivery, receipt.version).await?;
        let decision = match self.pass.kind {
            PassKind::Reseat => None,
            _ => Some(self.dataset.decisions.get(self.pass.decision).await?),
        };
        let before = Before { account: receipt.outcome.account, set_aside, decision };
        let swaps = matches!(before.action(), Some(Action::Retract { .. }));
        let retries = matches!(before.action(), Some(Action::Retry { .. }));
        match (self.pass.kind, &before.account.fate) {
            (PassKind::Withdraw, _) => review::withdraw(self, before).await,
            (PassKind::Restore { as_after }, _) => restore::restore(self, before, as_after).await,
            (PassKind::Replace, Fate::Deferred) if swaps => judge::judge(self, Some(before)).await,
            (PassKind::Replace, Fate::Refused(_)) if retries && self.delivery.refusal.is_none() => {
                let is_replayed =
                    before.decision.as_ref().is_some_and(|it| self.is_older(it.catalog));
                match is_replayed && self.refused_before().await?.is_some() {
                    true => Ok(before.unchanged()),
                    false => judge::judge(self, Some(before)).await,
                }
            }
            (PassKind::Review, Fate::Loaded) => review::review(self, before).await,
            (PassKind::Delete, Fate::Loaded) => review::delete(self, before).await,
            (_, Fate::Loaded) => judge::judge(self, Some(before)).await,
            _ => Ok(before.unchanged()),
        }
    }

    async fn load(&self) -> Result<Staged> {
        let fate = match &*self.delivery {
            Delivery { refusal: Some(refusal), .. } => Fate::Refused(refusal.clone()),
            Delivery { repeat_of: Some(of), .. } => Fate::Repeat { of: *of },
            Delivery { by_hand: true, .. } => Fate::Deferred,
            // Under manual approval the gate asks a person instead.
            _ if self.definition.approval == Approval::Auto
                && let Some(refusal) = self.refused_before().await? =>
            {
                Fate::Refused(refusal)
            }
            _ => return judge::judge(self, None).await,
        };
        Ok(self.without_rows(fate))
    }

    /// Whether what happened at this `revision` of the catalog came before the table's `schema_v`.
    pub(crate) fn is_older(&self, revision: u32) -> bool {
        revision < self.table.first_definition
    }

    /// Why the delivery stood refused when the table's `schema_v` began, if it did.
    ///
    /// Its producer may long have sent it again, so only a new retry reads it.
    async fn refused_before(&self) -> Result<Option<Refusal>> {
        if !self.is_older(self.delivery.catalog) {
            return Ok(None);
        }
        let old = self.dataset.catalog_at(self.table.first_definition - 1).await?.promoted()?;
        let mut refusal = None;
        for Receipt { outcome, .. } in self.dataset.receipts(self.delivery.id, old.no).await? {
            let Outcome { pass, account, .. } = outcome;
            if pass.id.n == 0
                || self.is_older(self.dataset.decisions.get(pass.decision).await?.catalog)
            {
                match account.fate {
                    Fate::Refused(why) => refusal = Some(why),
                    Fate::Loaded => return Ok(None),
                    _ => {}
                }
            }
        }
        Ok(refusal.map(|why| Refusal {
            message: format!("in schema_v {}, {}", old.schema_v, why.message),
            ..why
        }))
    }

    pub(crate) fn without_rows(&self, fate: Fate) -> Staged {
        Staged::bare(Account::without_rows(fate, self.delivery.file_count()), Scope::Nothing)
    }
}
