//! Lakes in other clouds and in several buckets, and `weir doctor`.

use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use weir_testkit::{Gcs, Reply, Stub};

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

#[test]
fn an_object_that_gcs_would_inflate_is_loaded_as_it_is_stored() {
    let (gcs, mut payments) = (Gcs::start(), Payments::new(4));
    let lake = in_gcs(&gcs);
    lake.apply(Payments::DEFINITION);
    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(payments.file(200).as_bytes()).unwrap();
    let encoding = [("content-encoding", "gzip")];
    gcs.upload("/lake/landing/bank/payments/a.csv", &encoding, &gzip.finish().unwrap());
    lake.up();
    payments.assert_loaded(&lake);
}

#[test]
fn a_name_that_cannot_be_a_key_is_reported_and_costs_no_other_file() {
    let (gcs, mut payments) = (Gcs::start(), Payments::new(5));
    let lake = in_gcs(&gcs);
    lake.apply(Payments::DEFINITION);
    for name in ["/a.csv", "2026//b.csv", "c/../d.csv", "e\n.csv", "_temporary//f.csv"] {
        gcs.upload(&format!("/lake/landing/bank/payments/{name}"), &[], b"id\n");
    }
    gcs.upload("/lake/landing//bank/payments/g.csv", &[], b"id\n");
    for name in ["0.csv", "2026/b.csv", "z.csv"] {
        let file = payments.file(50);
        gcs.upload(&format!("/lake/landing/bank/payments/{name}"), &[], file.as_bytes());
    }
    let complaint = r#""landing/bank/payments//a.csv" and 3 more cannot be loaded"#;
    assert!(lake.up().contains(complaint));
    payments.assert_loaded(&lake);
    let status = lake.run(&["status"]);
    assert!(status.contains(complaint) && status.contains(r#""landing//""#), "{status}");
    assert_eq!(lake.status(Payments::DATASET)["files"]["waiting"], 0);
}

#[test]
fn put_refuses_to_land_a_file_where_no_ingestor_looks() {
    let gcs = Gcs::start();
    in_gcs(&gcs).with_env([("WEIR_ZONE_LANDING", "gs://inbox")]).apply(Payments::DEFINITION);
    let producer = in_gcs(&gcs);
    producer.write("a.csv", "id\n");
    assert!(producer.refuse(&["put", Payments::DATASET, "a.csv"]).contains("WEIR_ZONE_*"));
    assert_eq!(producer.keys("landing"), [""; 0]);
}

#[test]
fn the_doctor_tries_a_write_in_bronze_and_gives_the_message_of_the_store() {
    let refusal = "<Error><Code>InvalidRequest</Code><Message>It&apos;s locked.</Message>\
        <Token-0>s3cret</Token-0></Error>";
    let s3 = Stub::start(move |request| match &*request.method {
        "PUT" => Reply::new(400, refusal),
        "GET" => Reply::new(200, "<ListBucketResult></ListBucketResult>"),
        _ => Reply::new(404, ""),
    });
    let gcs = Gcs::start();
    let lake = in_gcs(&gcs).with_env([("AWS_ENDPOINT_URL", s3.endpoint())]).with_env([
        ("WEIR_ZONE_BRONZE", "s3://vault"),
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
    ]);
    let (code, troubles) = doctor(&lake);
    let expected = "failed: writes in bronze: cannot write s3://vault/bronze/_probe: \
        the store answered InvalidRequest (It's locked)";
    assert_eq!((code, &*troubles[0]), (1, expected));
}

mod with_minio {
    use weir_testkit::Minio;

    use super::*;

    #[test]
    #[ignore = "needs MinIO"]
    fn bronze_may_be_in_a_bucket_with_object_lock() {
        let (minio, mut payments) = (Minio::start(), Payments::new(6));
        minio.make_locked_bucket("vault");
        let lake = Lake::in_bucket(&minio).with_env([("WEIR_ZONE_BRONZE", "s3://vault")]);
        lake.apply(Payments::DEFINITION);
        assert_eq!(doctor(&lake).0, 0);
        lake.load(Payments::DATASET, "a.csv", payments.file(200));
        payments.assert_loaded(&lake);
        lake.run(&["audit", "--deep"]);
    }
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
                        && lake.keys("staging").is_empty()
                });
            }
            assert!(up.stop().success());

            // A listing knows the files that were notified, and takes neither again.
            let bronze = lake.keys("bronze");
            lake.up();
            payments.assert_loaded(&lake);
            assert_eq!(lake.keys("bronze"), bronze);
            assert_eq!(lake.files_received(Payments::DATASET), 2);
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
        fn a_name_that_cannot_be_a_key_is_named_in_an_alert_and_notified_files_still_load() {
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
