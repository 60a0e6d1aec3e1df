//! The races that each rule of the commit protocol is there for, played step by step.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use object_store::path::Path;
use weir_commands::{Commands, DatasetFile};
use weir_commit::{Manifest, Purpose, RowCounts};
use weir_dataset::DatasetName;
use weir_ledger::{Dataset, Datasets};
use weir_reports::Which;
use weir_store::{Result, keys};
use weir_worker::Service;

use super::{
    actors, simulate,
    store::Line,
    world::{Fault, World},
};
use crate::model::steward::{asker, rejects, table};

/// A dataset whose services take one turn at a time, when they are told to.
struct Stage {
    world: Arc<World>,
    commands: Commands,
    dataset: Arc<Dataset>,
}

async fn turn(service: impl Service) -> Result<()> {
    for task in service.sweep().await? {
        service.step(&task).await?;
    }
    Ok(())
}

async fn apply(commands: &Commands, settings: &str) {
    let text = format!(
        "name: t\ncolumns: [{{name: id, type: int64}}, {{name: note, type: string}}]\n{settings}"
    );
    commands.apply(&[DatasetFile { label: "t".into(), text }], &asker()).await.unwrap();
}

impl Stage {
    async fn new(settings: &str) -> Self {
        let world = World::new(0);
        let commands = actors::commands(&world);
        apply(&commands, settings).await;
        Self { dataset: commands.datasets().get(&"t".parse().unwrap()), world, commands }
    }

    /// Lets each service take a turn, as a fresh process. Stops at the first that fails.
    async fn attempt(&self, services: &str) -> Result<()> {
        for service in services.split(' ') {
            let datasets: Datasets =
                self.world.process(Some(Arc::new(Line::new())), TimeDelta::zero());
            let bus = weir_bus::in_process();
            match service {
                "ingestor" => turn(weir_ingestor::Ingestor::new(datasets, bus)).await?,
                "validator" => turn(weir_validator::Validator::new(datasets, bus)).await?,
                "quarantine" => turn(weir_quarantine::Quarantine::new(datasets, bus)).await?,
                "compactor" => turn(weir_compactor::Compactor::new(datasets, bus)).await?,
                "aggregator" => turn(weir_aggregator::Aggregator::new(datasets, bus)).await?,
                "publisher" => turn(weir_publisher::Publisher::new(datasets, bus)).await?,
                _ => turn(weir_janitor::Janitor::new(datasets, bus)).await?,
            }
        }
        Ok(())
    }

    async fn run(&self, services: &str) {
        self.attempt(services).await.unwrap();
    }

    /// Lets `service` get as far as its first write below `folder`.
    async fn stop_at(&self, service: &str, folder: &'static str) {
        let fails = move |_, verb: &str, key: &Path| {
            (verb == "put" && key.as_ref().contains(folder)).then_some(Fault::Error)
        };
        self.world.state().script = Some(Box::new(fails));
        self.attempt(service).await.unwrap_err();
        self.world.state().script = None;
    }

    async fn finish(&self) {
        for _ in 0..4 {
            self.run("ingestor validator quarantine compactor publisher janitor").await;
        }
    }

    async fn land(&self, name: &str, ids: &str) {
        let key = keys::join(&self.dataset.keys.landing(), name).unwrap();
        self.dataset
            .store()
            .put(&key, format!("id\n{}\n", ids.replace(' ', "\n")).into())
            .await
            .unwrap();
    }

    /// Lands a file, and takes it as far as a proposal.
    async fn propose(&self, name: &str, ids: &str) {
        self.land(name, ids).await;
        self.run("ingestor validator quarantine compactor").await;
    }

    /// Takes the objects with `text` in their keys out of staging, as if their writer
    /// had been slow.
    async fn hold_back(&self, text: &str) -> Vec<(Path, bytes::Bytes)> {
        let mut entries = Vec::new();
        for key in self.world.keys("staging/").into_iter().filter(|key| key.as_ref().contains(text))
        {
            entries
                .push((key.clone(), self.dataset.store().get(&key).await.unwrap().unwrap().bytes));
            self.dataset.store().delete(vec![key]).await.unwrap();
        }
        entries
    }

    async fn let_in(&self, entries: Vec<(Path, bytes::Bytes)>) {
        for (key, bytes) in entries {
            self.dataset.store().put(&key, bytes).await.unwrap();
        }
    }

    /// A run that read the newest version, and so far changes nothing.
    async fn manifest(&self, purpose: Purpose) -> Manifest {
        let table = self.dataset.journal.table(None).await.unwrap();
        let run =
            self.dataset.lake.fresh_run(self.dataset.delta(table).latest().await.unwrap().version);
        Manifest::new(
            run,
            table,
            &self.dataset.journal.definition(table.definition).await.unwrap(),
            purpose,
            (),
        )
        .unwrap()
    }

    async fn publish(&self, manifest: &Manifest) {
        self.dataset
            .staging
            .propose(&self.dataset.delta(self.dataset.journal.table(None).await.unwrap()), manifest)
            .await
            .unwrap();
        self.run("publisher").await;
    }

    async fn ids(&self) -> Vec<i64> {
        self.ids_of(&self.dataset.name).await
    }

    async fn ids_of(&self, name: &DatasetName) -> Vec<i64> {
        let rows: Vec<serde_json::Value> = table(&self.commands, name).await;
        let mut ids: Vec<i64> = rows.iter().map(|row| row["id"].as_i64().unwrap()).collect();
        ids.sort_unstable();
        ids
    }

    async fn counts(&self) -> RowCounts {
        self.commands.reports().status(&self.dataset.name).await.unwrap().rows.counts
    }
}

#[test]
fn bytes_that_no_entry_names_are_no_reason_to_call_a_file_a_repeat() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.land("a.csv", "1").await;
        stage.stop_at("ingestor", "control/journal/").await;
        stage.dataset.store().delete(stage.world.keys("landing/")).await.unwrap();
        stage.land("again.csv", "1").await;
        stage.finish().await;
        assert_eq!(stage.ids().await, [1]);
    });
}

#[test]
fn a_file_that_lands_after_an_apply_is_validated_by_it_however_slow_the_ingestor() {
    simulate(async {
        let stage = Stage::new("").await;
        let mut pause = Some(Fault::PauseBefore(Duration::from_secs(60)));
        let at_the_listing = move |_, verb: &str, key: &Path| {
            pause.take_if(|_| verb == "list" && key.as_ref().starts_with("landing"))
        };
        stage.world.state().script = Some(Box::new(at_the_listing));
        let meanwhile = async {
            tokio::time::sleep(Duration::from_secs(30)).await;
            apply(&stage.commands, "rules: [{name: positive, check: id > 0}]").await;
            stage.land("a.csv", "1 -1").await;
        };
        tokio::join!(stage.run("ingestor"), meanwhile);
        stage.finish().await;
        assert_eq!(stage.ids().await, [1]);
    });
}

#[test]
fn the_staging_of_a_closed_job_does_not_take_that_of_the_next_with_it() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.propose("a.csv", "1").await;
        stage.run("publisher").await;
        stage
            .commands
            .retract(&stage.dataset.name, &Which::File("a.csv".into()), &asker())
            .await
            .unwrap();
        stage.run("validator janitor quarantine compactor publisher").await;
        assert_eq!(stage.counts().await.withdrawn, 1);
    });
}

#[test]
fn a_job_that_two_runs_hold_is_committed_once() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.propose("a.csv", "1").await;
        let first = stage.hold_back("proposed").await;
        stage.run("compactor publisher").await;
        stage.let_in(first).await;
        stage.finish().await;
        assert_eq!(stage.ids().await, [1]);
    });
}

#[test]
fn a_version_is_exported_though_no_proposal_asks_for_it() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.propose("a.csv", "1").await;
        stage.stop_at("publisher", "_SUCCESS").await;
        stage.hold_back("proposed").await;
        stage.finish().await;
        assert_eq!((stage.ids().await, stage.counts().await.received), (vec![1], 1));
        assert_eq!(
            stage
                .world
                .keys("silver/")
                .iter()
                .filter(|key| key.filename() == Some("_SUCCESS"))
                .count(),
            1
        );
    });
}

#[test]
fn bytes_that_come_back_under_a_name_with_their_old_etag_are_loaded_again() {
    simulate(async {
        let stage = Stage::new("write: {mode: snapshot, min_share: 0}").await;
        stage.world.state().hashes_etags = true;
        for id in [5, 0, 5] {
            tokio::time::sleep(Duration::from_secs(1)).await;
            stage.land("stock.csv", &id.to_string()).await;
            stage.finish().await;
            assert_eq!(stage.ids().await, [id]);
        }
    });
}

#[test]
fn a_version_of_a_name_that_a_slow_ingestor_records_last_does_not_stand_beside_the_newest() {
    simulate(async {
        let stage = Stage::new("write: {same_name: replace}").await;
        let put = async |id: &str| {
            tokio::time::sleep(Duration::from_secs(1)).await;
            let name = format!("{}/a.csv", stage.dataset.lake.fresh_put());
            stage.land(&name, id).await;
            keys::join(&stage.dataset.keys.landing(), &name).unwrap()
        };
        put("1").await;
        stage.finish().await;
        let [_, newest] = [put("2").await, put("3").await];
        let ingestor =
            weir_ingestor::Ingestor::new(stage.commands.datasets().clone(), weir_bus::in_process());
        let landed = weir_proto::Landed {
            dataset: stage.dataset.name.to_string(),
            keys: vec![newest.into()],
        };
        ingestor.step(&ingestor.tasks(&landed.into()).unwrap()[0]).await.unwrap();
        stage.finish().await;
        assert_eq!(stage.ids().await, [3]);
    });
}

#[test]
fn a_publisher_that_is_paused_across_a_rebuild_does_not_commit_in_the_new_table() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.propose("a.csv", "1").await;
        let mut pause = Some(Fault::PauseBefore(Duration::from_secs(60)));
        stage.world.state().script = Some(Box::new(move |_, verb: &str, key: &Path| {
            pause.take_if(|_| verb == "put" && key.as_ref().contains("_delta_log"))
        }));
        let meanwhile = async {
            tokio::time::sleep(Duration::from_secs(30)).await;
            stage.dataset.store().delete(stage.world.keys("silver/")).await.unwrap();
            stage.commands.rebuild(&stage.dataset.name, &asker(), async || Ok(())).await.unwrap();
        };
        _ = tokio::join!(stage.attempt("publisher"), meanwhile);
        stage.finish().await;
        assert_eq!(stage.ids().await, [1]);
    });
}

#[test]
fn two_runs_that_each_found_a_key_free_do_not_both_add_it() {
    simulate(async {
        let stage = Stage::new("key: [id]").await;
        stage.propose("a.csv", "1").await;
        let first = stage.hold_back("proposed").await;
        stage.propose("b.csv", "1 2").await;
        stage.let_in(first).await;
        stage.finish().await;
        assert_eq!((stage.ids().await, stage.counts().await.condemned), (vec![1, 2], 1));
    });
}

#[test]
fn a_merge_does_not_bring_back_rows_that_were_withdrawn_meanwhile() {
    simulate(async {
        let stage = Stage::new("").await;
        for (name, id) in [("a.csv", "1"), ("b.csv", "2")] {
            stage.propose(name, id).await;
            stage.run("publisher").await;
        }
        actors::propose_merge(&stage.dataset).await;
        let merge = stage.hold_back("proposed").await;
        assert!(!merge.is_empty());
        stage
            .commands
            .retract(&stage.dataset.name, &Which::File("a.csv".into()), &asker())
            .await
            .unwrap();
        stage.finish().await;
        stage.let_in(merge).await;
        stage.finish().await;
        assert_eq!(stage.ids().await, [2]);
    });
}

#[test]
fn a_restore_is_not_put_on_top_of_a_version_that_it_did_not_read() {
    simulate(async {
        let (stage, gold) = (Stage::new("partition_by: [id]").await, "g".parse().unwrap());
        let text =
            "name: g\nsql: SELECT id, count(*) AS n FROM t GROUP BY id\npartition_by: [id]".into();
        stage.commands.apply(&[DatasetFile { label: "g".into(), text }], &asker()).await.unwrap();
        stage.propose("a.csv", "1").await;
        stage.run("publisher aggregator publisher").await;
        let first = stage.commands.reports().status(&gold).await.unwrap().version;

        stage.propose("b.csv", "2").await;
        stage.run("publisher aggregator publisher").await;
        stage.propose("c.csv", "3").await;
        stage.run("publisher aggregator").await;
        let refresh = stage.hold_back("proposed").await;

        stage.commands.rollback(&gold, first, &asker()).await.unwrap();
        stage.run("aggregator").await;
        let restore = stage.hold_back("proposed").await;
        for proposal in [refresh, restore] {
            assert_eq!(proposal.len(), 1);
            stage.let_in(proposal).await;
            stage.run("publisher").await;
        }
        assert_eq!(stage.ids_of(&gold).await, [1, 2, 3]);
        stage.run("aggregator publisher").await;
        assert_eq!(stage.ids_of(&gold).await, [1]);
    });
}

#[test]
fn a_run_from_behind_the_fence_is_computed_again() {
    simulate(async {
        let stage = Stage::new("").await;
        stage.propose("a.csv", "1").await;
        let slow = stage.hold_back("proposed").await;
        stage
            .publish(&stage.manifest(Purpose::Expire { fence: 1, oldest_retained: 0 }).await)
            .await;
        stage.let_in(slow).await;
        // Its files are still there, but a janitor may be about to delete them.
        stage.run("publisher").await;
        assert_eq!(stage.ids().await, [0; 0]);
        stage.finish().await;
        assert_eq!(stage.ids().await, [1]);
    });
}

#[test]
fn rejects_and_repeats_outlast_the_janitor_until_the_quarantine_tables_have_them() {
    simulate(async {
        let stage = Stage::new("key: [id]\nretention: {versions: 0s, grace: 0s}").await;
        stage.propose("a.csv", "1 x 1").await;
        for _ in 0..3 {
            stage.stop_at("publisher", "quarantine/").await;
            stage.run("janitor").await;
        }
        // Nowhere else are they safe: what a run's folder holds is kept only while a log names it.
        let staged = stage.world.keys("staging/");
        // The validator's, and the compactor's.
        let packs = staged.iter().filter(|key| key.as_ref().contains(".rejects."));
        assert_eq!(packs.count(), 2, "{staged:?}");
        stage.finish().await;
        assert_eq!(
            (rejects(&stage.dataset).await.len(), stage.world.keys("staging/")),
            (2, vec![])
        );
    });
}
