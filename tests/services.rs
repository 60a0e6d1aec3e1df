//! The services as separate processes, on a real broker and a real bucket.

mod with_nats {
    mod with_minio {
        use std::{collections::BTreeMap, time::Duration};

        use async_nats::jetstream::{self, consumer::pull::OrderedConfig};
        use futures::StreamExt;
        use prost::Message;
        use weir_proto::Published;
        use weir_testkit::{Nats, wait_until_blocking};

        use crate::support::{Cloud, Fleet, Lake, Ledger, Payments, Process, SERVICES};

        /// What a subscriber has heard, by version, once it has heard of `rows` published rows.
        #[tokio::main(flavor = "current_thread")]
        async fn announcements(nats: &Nats, rows: u64) -> BTreeMap<u64, Published> {
            let hear = async {
                let broker = jetstream::new(async_nats::connect(nats.url()).await.unwrap());
                let stream = broker.get_stream("WEIR_PUBLISHED").await.unwrap();
                let filter_subject = "weir.v1.published.bank.payments".to_owned();
                let config = OrderedConfig { filter_subject, ..OrderedConfig::default() };
                let consumer = stream.create_consumer(config).await.unwrap();
                let (mut messages, mut heard) =
                    (consumer.messages().await.unwrap(), BTreeMap::new());
                loop {
                    let message = messages.next().await.unwrap().unwrap();
                    let event = Published::decode(&*message.payload).unwrap();
                    let is_last = event.totals.unwrap().published >= rows;
                    heard.insert(event.version, event);
                    if is_last {
                        return heard;
                    }
                }
            };
            tokio::time::timeout(Duration::from_secs(180), hear).await.expect("`Published` comes")
        }

        fn await_rest(lake: &Lake, ledger: Ledger) {
            wait_until_blocking("every row is decided and no work is open", || {
                lake.keys("staging").is_empty() && lake.ledger(Payments::DATASET) == ledger
            });
        }

        #[test]
        #[ignore = "needs nats-server and MinIO"]
        fn uploads_are_published_exactly_once_although_workers_are_killed() {
            let (cloud, mut payments) = (Cloud::start(), Payments::new(1));
            let lake = cloud.lake();
            lake.apply(Payments::DEFINITION);
            let upload = |name: &str, text: String| {
                cloud.minio.upload(&format!("landing/bank/payments/{name}"), text.as_bytes());
            };

            // A sweep at the start may find the first file. Only a notification finds the others.
            let fleet = Fleet::start(&lake, 2, "1d");
            for name in ["first.csv", "day=2/März +1.csv", "100%25 & more.csv"] {
                upload(name, payments.file(100));
                announcements(&cloud.nats, payments.ledger().published);
            }
            drop(fleet);

            let mut fleet = Fleet::start(&lake, 2, "2s");
            for round in 0..SERVICES.len() {
                upload(&format!("{round}a.csv"), payments.file(2_000));
                upload(&format!("{round}b.csv"), payments.file(100));
                // Both replicas of one service die, once the files are on their way.
                wait_until_blocking("the files are in bronze", || {
                    lake.files_received(Payments::DATASET) >= 4 + 2 * round as u64
                });
                fleet
                    .processes
                    .iter_mut()
                    .skip(round)
                    .step_by(SERVICES.len())
                    .for_each(Process::crash);
            }
            fleet.processes.iter_mut().for_each(Process::crash);
            await_rest(&lake, payments.ledger());
            payments.assert_loaded(&lake);

            let heard = announcements(&cloud.nats, payments.ledger().published);
            let (&newest, last) = heard.last_key_value().unwrap();
            assert!((1..=newest).all(|version| heard.contains_key(&version)));
            let added: u64 = heard
                .values()
                .filter(|event| event.data_changed)
                .map(|event| event.rows_added)
                .sum();
            assert_eq!(added, payments.ledger().published);
            assert_eq!(last.table_uri, "s3://lake/silver/bank/payments/schema_v=1");
        }

        #[test]
        #[ignore = "needs nats-server and MinIO"]
        fn an_outage_is_named_waited_out_and_not_taken_for_bad_data() {
            let (mut cloud, mut payments) = (Cloud::start(), Payments::new(2));
            let lake = cloud.lake();
            lake.apply(Payments::DEFINITION);
            lake.put(Payments::DATASET, "before.csv", payments.file(100));
            cloud.nats.stop();
            cloud.minio.stop();

            let up = Process::start(&lake, &["up", "--sweep", "1s"]);
            up.await_log(&cloud.nats.address().to_string());
            up.await_log("s3://lake/control");
            assert!(lake.refuse(&["status"]).contains(&cloud.minio.endpoint()));

            cloud.minio.restart();
            lake.put(Payments::DATASET, "without-a-broker.csv", payments.file(100));
            await_rest(&lake, payments.ledger());
            cloud.nats.restart();
            announcements(&cloud.nats, payments.ledger().published);

            payments.assert_loaded(&lake);
            assert_eq!(lake.status(Payments::DATASET)["files"]["refused"], 0);
            assert!(!up.log().contains("testsecret"));
            assert!(up.stop().success());
        }
    }

    #[cfg(target_os = "linux")]
    #[test]
    #[ignore = "needs nats-server"]
    fn no_service_listens_on_a_port() {
        use std::fs;

        use crate::support::{Fleet, Lake, Payments};

        let (nats, mut payments) = (weir_testkit::Nats::start(), Payments::new(3));
        let lake = Lake::with(Payments::DEFINITION).with_env([("WEIR_NATS", nats.url())]);
        let fleet = Fleet::start(&lake, 1, "1s");
        lake.put(Payments::DATASET, "a.csv", payments.file(10));
        weir_testkit::wait_until_blocking("it is loaded", || {
            lake.ledger(Payments::DATASET) == payments.ledger()
        });

        const LISTEN: &str = "0A";
        let tables = ["tcp", "tcp6"].map(|table| fs::read_to_string(format!("/proc/net/{table}")));
        let sockets = tables.iter().flatten().flat_map(|table| table.lines());
        let listening: Vec<String> = sockets
            .map(|line| line.split_whitespace().collect::<Vec<_>>())
            .filter(|fields| fields[3] == LISTEN)
            .map(|fields| format!("socket:[{}]", fields[9]))
            .collect();
        assert!(!listening.is_empty(), "the broker's own socket is seen");
        for process in &fleet.processes {
            for descriptor in fs::read_dir(format!("/proc/{}/fd", process.id())).unwrap().flatten()
            {
                let target = fs::read_link(descriptor.path()).unwrap_or_default();
                assert!(!listening.contains(&target.display().to_string()));
            }
        }
    }
}
