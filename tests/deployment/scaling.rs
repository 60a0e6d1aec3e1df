//! Validators that come and go, on a cluster that loses a server.

use std::collections::BTreeSet;

use async_nats::jetstream::{self, Context, consumer, stream};
use prost::Message;
use tokio::runtime::Runtime;
use weir_proto::Published;
use weir_testkit::{NatsCluster, wait_for, wait_until_blocking};

use crate::support::{Lake, Payments, Process, SERVICES};

/// What the cluster says of itself. While it elects a leader, it says nothing.
struct Observer {
    jetstream: Context,
    runtime: Runtime,
}

impl Observer {
    fn new(cluster: &NatsCluster) -> Self {
        let (runtime, urls) =
            (Runtime::new().unwrap(), cluster.nodes.each_ref().map(|it| it.url()));
        let connect = async { jetstream::new(async_nats::connect(&urls[..]).await.unwrap()) };
        Self { jetstream: runtime.block_on(connect), runtime }
    }

    fn stream(&self, name: &str) -> stream::Stream {
        self.runtime.block_on(wait_for(name, async || self.jetstream.get_stream(name).await.ok()))
    }

    /// The server that leads the validators' stream.
    fn leader(&self) -> usize {
        self.runtime.block_on(wait_for("the stream has a leader", async || {
            let stream = self.jetstream.get_stream("WEIR_INGESTED").await.ok()?;
            stream.cached_info().cluster.as_ref()?.leader.as_ref()?.parse().ok()
        }))
    }

    fn validators(&self) -> consumer::Info {
        let stream = self.stream("WEIR_INGESTED");
        let info = async || stream.consumer_info("validator").await.ok();
        self.runtime.block_on(wait_for("the consumer has a leader", info))
    }

    fn announced(&self) -> Option<BTreeSet<u64>> {
        let stream = self.stream("WEIR_PUBLISHED");
        let version = |sequence| {
            let message = self.runtime.block_on(stream.get_raw_message(sequence)).ok()?;
            Some(Published::decode(message.payload).unwrap().version)
        };
        (1..=stream.cached_info().state.last_sequence).map(version).collect()
    }
}

#[test]
#[ignore = "needs nats-server"]
fn with_nats_totals_stay_exact_as_validators_come_and_go_and_a_streams_leader_is_lost() {
    let (mut cluster, mut payments) = (NatsCluster::start(), Payments::new(5));
    let lake = Lake::with(Payments::DEFINITION).with_env([
        ("WEIR_NATS", cluster.url().as_str()),
        ("WEIR_NATS_REPLICAS", "3"),
        ("WEIR_SWEEP", "5s"),
    ]);
    lake.run(&["nats", "setup", "--wait", "3m"]);
    let observer = Observer::new(&cluster);
    let serve = |services: &[&str]| {
        let process = Process::start(&lake, &[&["serve"], services].concat());
        process.await_log("running");
        process
    };
    let others: Vec<_> = SERVICES.iter().copied().filter(|name| *name != "validator").collect();
    let _others = serve(&others);

    // Lands files until more of them have come through the broker, and some are not yet validated.
    let mut load = || {
        let before = observer.stream("WEIR_INGESTED").cached_info().state.last_sequence;
        wait_until_blocking("the validators have work", || {
            let names = ["a.csv", "b.csv", "c.csv"];
            names.iter().for_each(|name| lake.write(name, payments.file(500)));
            lake.run(&[&["put", Payments::DATASET], &names[..]].concat());
            let info = observer.validators();
            let is_busy = info.num_pending > 0 || info.num_ack_pending > 0;
            is_busy && info.delivered.stream_sequence + info.num_pending > before
        });
    };

    load();
    let [first, second, third] = [(); 3].map(|()| serve(&["validator"]));
    load();
    assert!(first.stop().success());
    load();
    drop(second);

    load();
    let lost = observer.leader();
    cluster.nodes[lost].stop();
    load();
    assert_ne!(observer.leader(), lost);

    // Down to none, and up again on the two servers that are left.
    assert!(third.stop().success());
    load();
    let _validators = [(); 2].map(|()| serve(&["validator"]));

    wait_until_blocking("every row is decided and no work is open", || {
        lake.keys("staging").is_empty() && lake.ledger(Payments::DATASET) == payments.ledger()
    });
    payments.assert_loaded(&lake);
    lake.run(&["audit", "--deep"]);
    // Sweeps alone would reach those totals. These show that the bus carried on too.
    wait_until_blocking("every message is acked", || {
        let info = observer.validators();
        (info.num_pending, info.num_ack_pending) == (0, 0)
    });
    let newest = lake.status(Payments::DATASET)["version"].as_u64().unwrap();
    wait_until_blocking("every version is announced", || {
        observer.announced().is_some_and(|heard| (1..=newest).all(|it| heard.contains(&it)))
    });
}
