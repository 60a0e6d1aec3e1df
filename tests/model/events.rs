//! The rarer things that a steward does: names that are used again, purges, changes in place and new tables.

use rand::{RngExt, seq::IndexedRandom};
use serde_json::json;
use weir_journal::Review;
use weir_reports::{Filter, Which};
use weir_store::{Created, keys};

use super::{
    oracle::Mode,
    shape::Sending,
    steward::{Steward, asker},
};

impl Steward {
    /// Does one of them, to `file` if it concerns one.
    pub(super) async fn cause_event(&mut self, file: usize) {
        match self.random.random_range(0..14) {
            0..=4 if self.shape.sending == Sending::Alone && !self.shape.clears_landing => {
                self.send_again(file).await
            }
            5 if self.shape.mode != Mode::Snapshot && self.has_own_name(file) => {
                self.purge(file).await
            }
            6 if self.is_replayed_alike => self.promote_a_new_table().await,
            12.. => self.commit_as_another_engine().await,
            8.. => self.alter().await,
            _ => self.rebuild().await,
        }
    }

    /// Changes the table's columns or partitions in place.
    pub(super) async fn alter(&mut self) {
        let (altered, mut perhaps) = (&mut self.altered, || self.random.random_bool(0.4));
        altered.widens_key |= perhaps();
        altered.renames_memo |= perhaps();
        altered.drops_spare |= perhaps();
        altered.partitions_by_gone ^= perhaps();
        altered.adds_columns |= perhaps() && !self.shape.needs_approval && !self.shape.keeps_memos;
        self.note(format!("alter to {:?}", self.altered));
        self.apply().await;
    }

    /// Adds a shop to the reference, and waits until services that run beside it have published that.
    pub(super) async fn open_shop(&mut self, shop: char) {
        self.note(format_args!("open shop {shop}"));
        let shops = self.commands.datasets().get(&"shop.shops".parse().unwrap());
        let delta = shops.delta(shops.journal.table(None).await.unwrap());
        let rows = async || delta.latest().await.unwrap().commit.note.totals.rows.published;
        let (before, key) =
            (rows().await, keys::join(&shops.keys.landing(), &format!("{shop}.csv")));
        shops.store().put(&key.unwrap(), format!("shop\n{shop}\n").into()).await.unwrap();
        while rows().await == before {
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    /// Makes a commit that only leaves a remark, or one that removes files and is then repaired.
    async fn commit_as_another_engine(&mut self) {
        let removes = self.random.random_bool(0.5);
        self.note(format_args!("commit as another engine, which removes files: {removes}"));
        let dataset = self.commands.datasets().get(&self.name);
        let delta = dataset.delta(dataset.journal.table(None).await.unwrap());
        loop {
            let newest = delta.latest().await.unwrap();
            let removed = newest.files.values().filter(|_| removes);
            let lines = removed.map(|it| json!({"remove": {"path": it.path, "dataChange": true}}));
            let info = json!({"commitInfo": {"operation": "WRITE", "timestamp": 1}});
            let text =
                String::from_iter([info].into_iter().chain(lines).map(|it| format!("{it}\n")));
            let key = delta.log.keys().commit(newest.version + 1);
            if let Created::Won = dataset.store().create(&key, text.into()).await.unwrap() {
                break;
            }
        }
        while let newest = delta.latest().await.unwrap()
            && !newest.divergence.is_empty()
        {
            delta.log.repair(&newest, dataset.lake.now()).await.unwrap();
        }
    }

    /// Whether no other file that stands has its name.
    pub(super) fn has_own_name(&self, file: usize) -> bool {
        let (files, name) = (&self.oracle.files, &self.oracle.files[file].name);
        files.iter().filter(|other| !other.withdrawn && other.name == *name).count() == 1
    }

    /// Lands other bytes under the name of `file`: new ones, or some that it had before.
    async fn send_again(&mut self, file: usize) {
        let name = self.oracle.files[file].name.clone();
        let namesakes = self.sent.iter().zip(&self.oracle.files).filter(|(_, it)| it.name == name);
        let now = self.in_landing.get(&name);
        let earlier: Vec<_> =
            namesakes.map(|(sent, _)| sent.clone()).filter(|(text, _)| Some(text) != now).collect();
        let is_back = self.shape.mode != Mode::Append && self.random.random_bool(0.8);
        let sent = match earlier.choose(&mut self.random).filter(|_| is_back) {
            Some(earlier) => earlier.clone(),
            None => self.invent(),
        };
        let replaces = Some(file).filter(|_| self.shape.replaces);
        if replaces.is_none() || self.random.random_bool(0.5) {
            self.write(&name, &sent.0).await;
            return self.expect(name, sent, replaces);
        }
        // Twice in a row, as `weir put` would, so that two ingestors can take them in either order.
        for _ in 0..2 {
            let (sent, folder) = (self.invent_apart(), self.commands.datasets().lake().fresh_put());
            self.write(&format!("{folder}/{name}"), &sent.0).await;
            let old = self.oracle.files.iter().rposition(|it| it.name == name && !it.withdrawn);
            self.expect(name.clone(), sent, old);
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    }

    /// Tells the oracle that each row with `id` is erased, in every version.
    pub(crate) fn expect_erased(&mut self, id: i64) {
        self.oracle.erase(id);
        self.past.iter_mut().for_each(|(_, then)| then.erase(id));
    }

    async fn purge(&mut self, file: usize) {
        let which = Which::File(self.oracle.files[file].name.clone());
        self.note(format_args!("purge {which:?}"));
        let filter = Filter { delivery: Some(which), ..Filter::default() };
        self.commands.review(&self.name, Review::Purge, &filter, &asker()).await.unwrap();
        self.oracle.purge(file);
        // No rollback undoes a purge.
        self.past.clear();
    }

    async fn promote_a_new_table(&mut self) {
        self.schema_v += 1;
        self.note("promote a new table");
        self.apply().await;
        self.commands.promote(&self.name, None, true, &asker()).await.unwrap();
        self.past.clear();
    }

    /// Loses every file of rows, and has them made again under the same log.
    pub(super) async fn rebuild_in_place(&mut self) {
        self.note("rebuild in place");
        let dataset = self.commands.datasets().get(&self.name);
        let listed = dataset.store().list(&dataset.keys.within(&"silver".into())).await.unwrap();
        let lost = listed
            .into_iter()
            .map(|object| object.location)
            .filter(|key| key.as_ref().contains("/run_id=") && key.extension() == Some("parquet"));
        dataset.store().delete(lost.collect()).await.unwrap();
        let publisher = weir_publisher::Publisher::new(
            self.commands.datasets().clone(),
            weir_bus::in_process(),
        );
        let rebuilt = self
            .commands
            .rebuild(&self.name, &asker(), async || publisher.publish(&self.name).await)
            .await;
        assert!(rebuilt.unwrap_or_else(|error| panic!("{error}\n{}", self.diary)).in_place);
    }

    /// Loses every table, whatever the services are doing, and has them built again.
    pub(super) async fn rebuild(&mut self) {
        self.note("rebuild");
        let dataset = self.commands.datasets().get(&self.name);
        let folder = dataset.keys.within(&"silver".into());
        let lost = dataset.store().list(&folder).await.unwrap();
        dataset
            .store()
            .delete(lost.into_iter().map(|object| object.location).collect())
            .await
            .unwrap();
        self.commands.rebuild(&self.name, &asker(), async || Ok(())).await.unwrap();
        self.past.clear();
    }
}
