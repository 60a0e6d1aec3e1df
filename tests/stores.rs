//! Lakes in other clouds and in several buckets, and `weir doctor`.

use weir_testkit::Gcs;

use crate::support::{Lake, Payments};

fn in_gcs(gcs: &Gcs) -> Lake {
    Lake::new().with_env(gcs.env()).with_env([("WEIR_LAKE", "gs://lake")])
}

/// The exit code of `weir doctor`, and each check that did not go well.
fn doctor(lake: &Lake) -> (i32, Vec<String>) {
    let ran = lake.attempt(&["doctor", "--json"]);
    let report: serde_json::Value = serde_json::from_str(&ran.stdout).unwrap();
    let checks = report["checks"].as_array().unwrap().iter();
    let line = |check: &serde_json::Value| {
        ["health", "name", "detail"].map(|field| check[field].as_str().unwrap()).join(": ")
    };
    (ran.code, checks.filter(|check| check["health"] != "ok").map(line).collect())
}

#[test]
fn a_lake_loads_with_each_zone_in_a_bucket_of_its_own() {
    let (gcs, mut payments) = (Gcs::start(), Payments::new(1));
    let zones = ["landing", "bronze", "staging", "silver", "gold", "quarantine"];
    let lake =
        in_gcs(&gcs)
            .with_env(zones.map(|zone| {
                (format!("WEIR_ZONE_{}", zone.to_uppercase()), format!("gs://{zone}"))
            }));
    lake.apply(Payments::DEFINITION);
    lake.load(Payments::DATASET, "a.csv", payments.file(200));
    payments.assert_loaded(&lake);

    let uri = &lake.status(Payments::DATASET)["table_uri"];
    assert_eq!(uri, "gs://silver/silver/bank/payments/schema_v=1");
    assert!(in_gcs(&gcs).keys("").iter().all(|key| key.starts_with("control/")));
    let (code, troubles) = doctor(&lake);
    assert!(code == 0 && troubles.len() == 1, "{troubles:?}");
    assert!(troubles[0].starts_with("warning: notifications"), "{troubles:?}");
}

#[test]
fn no_writer_starts_on_a_store_that_ignores_preconditions() {
    let gcs = Gcs::ignoring(|_, _| true);
    let lake = in_gcs(&gcs);
    lake.write("dataset.yaml", Payments::DEFINITION);
    for command in [&["apply", "dataset.yaml"][..], &["up"], &["up", "--until-idle"]] {
        assert!(lake.refuse(command).contains("the store ignores preconditions"), "{command:?}");
    }
    assert_eq!(lake.keys(""), ["control/_probe"]);
    let (code, troubles) = doctor(&lake);
    assert!(code == 1 && troubles[0].contains("ignores preconditions"), "{troubles:?}");
}

#[test]
fn the_doctor_finds_a_race_with_many_winners_and_cleans_up() {
    let gcs = Gcs::ignoring(|path, generation| generation > 0 && !path.ends_with("_probe"));
    let lake = in_gcs(&gcs);
    let (code, troubles) = doctor(&lake);
    let expected = "failed: writes in control: 8 of 8 racing swaps";
    assert!(code == 1 && troubles[0].starts_with(expected), "{troubles:?}");
    assert_eq!(lake.keys(""), ["control/_probe"]);
}

#[test]
fn the_doctor_passes_a_folder_and_leaves_it_as_it_was() {
    let lake = Lake::with(Payments::DEFINITION);
    let before = lake.keys("");
    assert_eq!(doctor(&lake), (0, Vec::new()));
    assert!(lake.run(&["doctor"]).contains("ok       writes in control"));
    assert_eq!(lake.keys(""), before);
}

mod with_nats {
    use weir_testkit::{Nats, wait_until_blocking};

    use super::*;
    use crate::support::Process;

    #[tokio::main(flavor = "current_thread")]
    async fn notify(nats: &Nats, body: String) {
        let bus = weir_bus::nats(&nats.url()).await.unwrap();
        bus.publish(weir_bus::Event::Notification(body.into())).await.unwrap();
    }

    #[test]
    #[ignore = "needs nats-server"]
    fn the_doctor_sees_notifications_come_and_the_broker_go() {
        let (gcs, mut nats) = (Gcs::start(), Nats::start());
        let lake = in_gcs(&gcs).with_env([("WEIR_NATS", nats.url())]);
        assert!(doctor(&lake).1[0].starts_with("warning: notifications"));
        notify(&nats, r#"{"Event": "s3:TestEvent"}"#.to_owned());
        assert_eq!(doctor(&lake), (0, Vec::new()));
        nats.stop();
        let (code, troubles) = doctor(&lake);
        assert!(code == 1 && troubles[0].starts_with("failed: nats"), "{troubles:?}");
    }

    mod with_azurite {
        use serde_json::json;
        use weir_testkit::Azurite;

        use super::*;

        #[test]
        #[ignore = "needs nats-server and Azurite"]
        fn files_are_loaded_from_a_container_when_event_grid_tells_of_them() {
            let (azurite, nats, mut payments) = (Azurite::start(), Nats::start(), Payments::new(2));
            let producer =
                || Lake::new().with_env(azurite.env()).with_env([("WEIR_LAKE", "az://lake")]);
            let lake = producer().with_env([("WEIR_NATS", nats.url())]);
            lake.apply(Payments::DEFINITION);
            let up = Process::start(&lake, &["up", "--sweep", "1d"]);

            // A sweep at the start may find the first file. Only a notification finds the second.
            for name in ["first.csv", "März +1.csv"] {
                producer().put(Payments::DATASET, name, payments.file(200));
                let key = lake.keys("landing").pop().unwrap();
                let event = json!([{
                    "eventType": "Microsoft.Storage.BlobCreated",
                    "subject": format!("/blobServices/default/containers/lake/blobs/{key}"),
                    "data": {"api": "PutBlob"},
                }]);
                notify(&nats, event.to_string());
                wait_until_blocking("it is loaded", || {
                    lake.ledger(Payments::DATASET) == payments.ledger()
                        && lake.keys("control/open").is_empty()
                });
            }
            assert!(up.stop().success());

            // A listing knows the files that were notified, and takes neither again.
            let bronze = lake.keys("bronze");
            lake.up();
            payments.assert_loaded(&lake);
            assert_eq!(lake.keys("bronze"), bronze);
            assert_eq!(lake.keys("control/deliveries").len(), 2);
            assert_eq!(doctor(&lake), (0, Vec::new()));
        }
    }

    mod with_minio {
        use async_nats::jetstream;
        use prost::Message;
        use weir_proto::Alert;

        use super::*;
        use crate::support::Cloud;

        #[tokio::main(flavor = "current_thread")]
        async fn first_alert(nats: &Nats) -> Alert {
            let broker = jetstream::new(async_nats::connect(nats.url()).await.unwrap());
            let first =
                async || broker.get_stream("WEIR_ALERT").await.ok()?.get_raw_message(1).await.ok();
            Alert::decode(weir_testkit::wait_for("an alert", first).await.payload).unwrap()
        }

        #[test]
        #[ignore = "needs nats-server and MinIO"]
        fn a_key_that_breaks_the_listing_is_named_in_an_alert_and_notified_files_still_load() {
            let (cloud, mut payments) = (Cloud::start(), Payments::new(3));
            let lake = cloud.lake();
            lake.apply(Payments::DEFINITION);
            cloud.minio.upload("landing/bank/payments/with\ttab.csv", b"id\n");
            let _up = Process::start(&lake, &["up"]);

            let alert = first_alert(&cloud.nats);
            assert_eq!((&*alert.dataset, &*alert.kind), (Payments::DATASET, "unlistable"));
            assert!(alert.message.contains("tab.csv"), "{}", alert.message);
            assert!(doctor(&lake).1.iter().any(|trouble| trouble.contains("tab.csv")));

            cloud.minio.upload("landing/bank/payments/good.csv", payments.file(50).as_bytes());
            let published = [payments.ledger().published.to_string()];
            wait_until_blocking("it is loaded", || {
                lake.sql("SELECT count(*) FROM bank.payments") == published
            });
        }
    }
}
