//! Commits, manifests, receipts and running totals all tell the same story.

use std::collections::{BTreeMap, BTreeSet};

use weir_lake::{DeliveryId, PassId, Path, Result, each};
use weir_ledger::{
    Account, DeltaNote, DeltaTable, DeltaVersion, Manifest, Outcome, Receipt, RowCounts, Tally,
};
use weir_table::Commit;

use crate::{
    Severity,
    report::{Auditor, Repair, intact},
};

/// Where a delivery stands, by the manifests.
pub(crate) struct Page {
    /// How many of its passes are committed.
    pub(crate) passes: u32,
    pub(crate) account: Account,
    /// The last version that had verdicts on its rows.
    pub(crate) verdicts_version: u64,
}

/// The ledger of one table, worked out again.
#[derive(Default)]
pub(crate) struct Books {
    pub(crate) pages: BTreeMap<DeliveryId, Page>,
    /// Whether a manifest could not be read, so that nothing can be concluded from the pages.
    pub(crate) has_gap: bool,
}

fn balances(rows: RowCounts) -> bool {
    let fates = [rows.published, rows.quarantined, rows.condemned, rows.withdrawn];
    fates.into_iter().try_fold(0, u64::checked_add) == Some(rows.received)
}

/// Whether `after` is `before` with each of `outcomes` taken into account.
fn adds_up(before: Tally, outcomes: &[Outcome], after: Tally) -> bool {
    let plus = |sum: Tally, tally| sum.replace(Tally::default(), tally);
    outcomes.iter().map(|outcome| outcome.account.tally()).fold(before, plus)
        == outcomes.iter().map(|outcome| outcome.before).fold(after, plus)
}

impl Books {
    /// Enters `commit`, which follows `before` and commits `manifest`.
    pub(crate) fn enter(
        &mut self,
        auditor: &mut Auditor<'_>,
        delta: &DeltaTable,
        before: &DeltaVersion,
        commit: &Commit<DeltaNote>,
        manifest: &Manifest,
    ) -> Result<()> {
        let (keys, version) = (delta.log.keys(), before.version + 1);
        let added =
            commit.adds.iter().map(|file| file.part(keys.root())).collect::<Result<Vec<_>>>()?;
        let deliveries = manifest.passes.iter().map(|outcome| &outcome.pass.id.delivery);
        let is_the_run = Some(manifest.run) == commit.note.run
            && manifest.adds.iter().map(|file| file.part()).eq(added)
            && deliveries.eq(&commit.note.deliveries);
        if !is_the_run {
            let problem =
                format_args!("it does not name the files and deliveries of version {version}");
            auditor.damage(&keys.manifest(manifest.run), problem);
        }
        let (entry, totals) = (keys.commit(version), commit.note.totals);
        if !balances(totals.rows) {
            auditor.damage(&entry, "its ledger does not balance");
        } else if !adds_up(before.commit.note.totals, &manifest.passes, totals) {
            auditor.damage(
                &entry,
                "its totals do not follow from the version before and its manifest",
            );
        }
        if manifest.run.read_version < before.fence() {
            auditor.damage(&entry, "it commits a run from behind the fence");
        }
        for outcome in &manifest.passes {
            if let Some(problem) = self.turn(outcome, version).filter(|_| !self.has_gap) {
                auditor.damage(
                    &keys.manifest(manifest.run),
                    format_args!("pass {} {problem}", outcome.pass.id),
                );
            }
        }
        Ok(())
    }

    fn turn(&mut self, outcome: &Outcome, version: u64) -> Option<&'static str> {
        let PassId { delivery, n, .. } = outcome.pass.id;
        let (passes, tally, earlier) = self
            .pages
            .get(&delivery)
            .map(|page| (page.passes, page.account.tally(), page.verdicts_version))
            .unwrap_or_default();
        let verdicts_version = if outcome.verdicts.is_empty() { earlier } else { version };
        let account = outcome.account.clone();
        self.pages.insert(delivery, Page { passes: n + 1, account, verdicts_version });
        if n != passes {
            Some("is committed twice, or out of turn")
        } else if outcome.before != tally {
            Some("does not begin where the one before it ended")
        } else {
            (!balances(outcome.account.rows)).then_some("does not account for every row")
        }
    }

    /// Whether the pass `id` is committed.
    pub(crate) fn has(&self, id: PassId) -> bool {
        self.pages.get(&id.delivery).is_some_and(|page| id.n < page.passes)
    }
}

/// A version that must have its receipts and its mark, unless it is the newest.
pub(crate) struct Settlement {
    pub(crate) receipts: Vec<Receipt>,
    pub(crate) success: Path,
    pub(crate) is_marked: bool,
    pub(crate) is_newest: bool,
}

impl Settlement {
    /// The receipts that committing `manifest` as `version` leaves.
    pub(crate) fn receipts(version: &DeltaVersion, manifest: Manifest) -> Vec<Receipt> {
        let receipt = |outcome| Receipt {
            version: version.version,
            committed_at: version.commit.at,
            run: manifest.run,
            verdicts_version: version.commit.note.verdicts_version,
            outcome,
        };
        manifest.passes.into_iter().map(receipt).collect()
    }

    /// Checks them all, several at a time.
    pub(crate) async fn check(auditor: &mut Auditor<'_>, settlements: Vec<Self>) -> Result<()> {
        let dataset = auditor.dataset;
        let ids = settlements.iter().flat_map(|it| &it.receipts).map(|it| it.outcome.pass.id);
        let read = |id| async move { Ok((id, intact(dataset.receipt(id).await)?)) };
        let stored: BTreeMap<_, _> =
            each(ids.collect::<BTreeSet<_>>(), read).await?.into_iter().collect();
        for Self { receipts, success, is_marked, is_newest } in settlements {
            let severity =
                if is_newest && !is_marked { Severity::Notice } else { Severity::Damage };
            for receipt in receipts {
                let id = receipt.outcome.pass.id;
                let problem = match &stored[&id] {
                    Some(found) if agree(found, &receipt) => continue,
                    Some(_) => "it does not say what the log says",
                    None => "it is missing or cannot be read",
                };
                auditor.derived(
                    severity,
                    &dataset.keys.receipt(id),
                    problem,
                    Repair::Receipt(receipt.into()),
                );
            }
            if !is_marked {
                auditor.derived(severity, &success, "it is missing", Repair::Success);
            }
        }
        Ok(())
    }
}

/// The log keeps a time to the millisecond, and the publisher that made it knew it more closely.
fn agree(found: &Receipt, expected: &Receipt) -> bool {
    found.committed_at.timestamp_millis() == expected.committed_at.timestamp_millis()
        && Receipt { committed_at: expected.committed_at, ..found.clone() } == *expected
}
