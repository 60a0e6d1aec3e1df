use reqwest::Method;
use serde_json::json;
use weir_testkit::{Gcs, Port, Reply, Stub, wait_until_blocking};

use super::{
    LANDING, Site, TOKEN,
    bodies::{ARRIVALS, event_grid, pub_sub, s3, s3_event, sns},
};
use crate::support::Payments;

/// The body of a notification names a bucket and no cloud, so any bucket will do.
fn site(gcs: &Gcs) -> Site {
    Site::start("gs://lake", gcs.env(), Port::reserve())
}

#[test]
fn every_senders_body_loads_the_file_that_it_names_and_no_other() {
    let gcs = Gcs::start();
    let mut site = site(&gcs);
    let unsung = format!("{LANDING}/unsung.csv");
    site.write(&unsung, "id,paid_at,amount\n999999,2026-01-01T00:00:00Z,1\n".to_owned());
    for body in [
        json!({"Service": "Amazon S3", "Event": "s3:TestEvent", "Bucket": "lake"}),
        s3_event("ObjectCreated:Put", "another", &unsung),
        s3_event("ObjectRemoved:Delete", "lake", &unsung),
        s3(&unsung.replace("landing", "bronze")),
        s3(&format!("{LANDING}/never there.csv")),
        s3(&format!("{LANDING}/../payments/unsung.csv")),
        pub_sub("OBJECT_DELETE", &unsung),
        event_grid("CreateFile", &unsung),
    ] {
        assert_eq!(site.post(&body).status, 200, "{body}");
    }
    for (n, body) in ARRIVALS.iter().enumerate() {
        let body = body(&site.land(&format!("day={n}/Åland +1%20.csv")));
        assert_eq!([site.post(&body).status, site.post(&body).status], [200; 2], "{body}");
    }
    site.wait_until_loaded();
    site.payments.assert_loaded(&site.lake);
    assert_eq!(site.lake.files_received(Payments::DATASET), 1 + ARRIVALS.len() as u64);
}

#[test]
fn a_request_needs_the_token_a_bounded_body_and_a_known_shape() {
    let gcs = Gcs::start();
    let site = site(&gcs);
    let event = json!({"Event": "s3:TestEvent"}).to_string();
    let (bearer, query) = (format!("Bearer {TOKEN}"), format!("?a=1&token={TOKEN}"));
    let escaped = format!("?token={}", TOKEN.replace('+', "%2B").replace('=', "%3D"));
    for (query, authorization, status) in [
        ("", "", 401),
        ("?token=", "Bearer ", 401),
        (&query[..query.len() - 1], &bearer[..bearer.len() - 1], 401),
        ("", TOKEN, 401),
        ("", &bearer, 200),
        (&query, "", 200),
        (&escaped, "Bearer the.senders.own", 200),
    ] {
        let headers = [("authorization", authorization)];
        let answer = site.send(Method::POST, query, &headers, event.clone());
        assert_eq!(answer.status, status, "{query:?} {authorization:?}");
    }
    let padded = |size: usize| event.clone() + &" ".repeat(size - event.len());
    for (body, status, said) in [
        (padded(1_000_000), 200, ""),
        (padded(1_000_001), 413, "smaller batches"),
        ("{\"hello\": 1}".to_owned(), 400, "not a storage notification"),
        ("[".repeat(100_000), 400, "not a storage notification"),
    ] {
        let answer = site.send(Method::POST, &query, &[], body);
        assert!(answer.status == status && answer.body.contains(said), "{}", answer.body);
    }
    assert!(!site.up.log().contains(&TOKEN[..8]));
}

#[test]
fn event_grid_is_answered_and_sns_is_left_to_a_person_with_no_url_fetched() {
    let (gcs, sender) = (Gcs::start(), Stub::start(|_| Reply::new(200, "")));
    let (mut site, url) = (site(&gcs), sender.endpoint() + "/confirm");
    let validation = json!([{
        "topic": "t", "subject": "", "eventType": "Microsoft.EventGrid.SubscriptionValidationEvent",
        "data": {"validationCode": "512d", "validationUrl": url},
    }]);
    let answer = site.post(&validation);
    assert_eq!((answer.status, &*answer.body), (200, r#"{"validationResponse":"512d"}"#));
    assert_eq!(site.send(Method::POST, "", &[], validation.to_string()).status, 401);

    let origin = [("webhook-request-origin", "eventgrid.example")];
    let answer = site.send(Method::OPTIONS, &format!("?token={TOKEN}"), &origin, String::new());
    assert_eq!(answer.status, 200);
    assert_eq!(answer.headers["webhook-allowed-origin"], "eventgrid.example");
    assert_eq!(answer.headers["webhook-allowed-rate"], "*");
    assert_eq!(site.send(Method::OPTIONS, "", &origin, String::new()).status, 401);

    assert_eq!(site.post(&sns("SubscriptionConfirmation", &json!("visit"), &url)).status, 200);
    site.up.await_log(&url);
    let arrival = s3(&site.land("a.csv"));
    site.post(&sns("Notification", &arrival, &url));
    site.wait_until_loaded();
    assert!(sender.take_requests().is_empty());
}

mod with_nats {
    use weir_testkit::Nats;

    use super::*;

    fn on(nats: &Nats, mut env: Vec<(&'static str, String)>) -> Vec<(&'static str, String)> {
        env.push(("WEIR_NATS", nats.url()));
        env
    }

    #[test]
    #[ignore = "needs nats-server"]
    fn success_is_answered_only_once_the_broker_has_the_hint() {
        let (gcs, mut nats) = (Gcs::start(), Nats::start());
        let mut site = Site::start("gs://lake", on(&nats, gcs.env()), Port::reserve());
        nats.stop();
        let body = s3(&site.land("a.csv"));
        assert_eq!(site.post(&body).status, 503);
        nats.restart();
        wait_until_blocking("the hint is stored", || site.post(&body).status == 200);
        site.wait_until_loaded();
    }

    mod with_azurite {
        use weir_testkit::Azurite;

        use super::*;
        use crate::notifications::bodies::cloud_event;

        #[test]
        #[ignore = "needs nats-server and Azurite"]
        fn a_container_is_loaded_when_event_grid_posts_in_either_schema() {
            let (azurite, nats) = (Azurite::start(), Nats::start());
            let mut site = Site::start("az://lake", on(&nats, azurite.env()), Port::reserve());
            let bodies = [
                event_grid("PutBlob", &site.land("März +1.csv")),
                cloud_event(&site.land("b.csv")),
            ];
            assert!(bodies.iter().all(|body| site.post(body).status == 200));
            site.wait_until_loaded();
            site.payments.assert_loaded(&site.lake);
            site.lake.run(&["audit", Payments::DATASET, "--deep"]);
        }
    }
}

mod with_minio {
    use weir_testkit::Minio;

    use super::*;

    #[test]
    #[ignore = "needs MinIO"]
    fn minio_posts_what_lands() {
        let port = Port::reserve();
        let url = format!("http://{}/notifications", port.address());
        let minio = Minio::start_posting(&url, TOKEN);
        let mut site = Site::start(&minio.url(), minio.env(), port);
        site.land("day=1/März +1.csv");
        site.wait_until_loaded();
        site.payments.assert_loaded(&site.lake);
    }
}
