//! The suite on each cloud, and what is particular to each.

use weir_testkit::{Gcs, Reply, Request, Stub};

use super::*;

type Env = Vec<(&'static str, String)>;

fn try_connect(address: &str, env: Env) -> crate::Result<Store> {
    let settings = env.into_iter().map(|(name, value)| (name.to_owned(), value));
    Store::connect(address, settings, IfAbsent::Fail)
}

fn connect(address: &str, env: Env) -> Store {
    try_connect(address, env).unwrap()
}

fn and(mut env: Env, more: &[(&'static str, &str)]) -> Env {
    env.extend(more.iter().map(|(name, value)| (*name, value.to_string())));
    env
}

async fn run_all_in_a_bucket(store: &Store) {
    run_all(store).await;
    a_swap_whose_reply_is_lost_knows_who_won(store).await;
    store.probe_writes(&keys::control(), 1).await.unwrap();
}

/// Each request as its method, its path and the generation that it requires.
fn summary(gcs: &Gcs) -> Vec<String> {
    let line = |request: Request| {
        let generation = request.headers.get("x-goog-if-generation-match");
        format!("{} {} {}", request.method, request.path, generation.map_or("-", String::as_str))
    };
    gcs.take_requests().into_iter().map(line).collect()
}

#[tokio::test]
async fn a_stand_in_for_gcs_conforms() {
    let gcs = Gcs::start();
    run_all_in_a_bucket(&connect("gs://lake/teams/März 1", gcs.env())).await;
}

#[tokio::test]
async fn a_writer_probes_once_and_a_reader_never() {
    let gcs = Gcs::start();
    connect("gs://lake", gcs.env()).ensure_writable().await.unwrap();
    gcs.take_requests();

    let store = connect("gs://lake", gcs.env());
    store.get(&key("a")).await.unwrap();
    store.create(&key("a"), offer(1)).await.unwrap();
    store.create(&key("b"), offer(1)).await.unwrap();
    let expected = [
        "GET /lake/a -",
        "GET /lake/control/_probe -",
        "PUT /lake/control/_probe 0",
        "PUT /lake/control/_probe 1",
        "PUT /lake/a 0",
        "PUT /lake/b 0",
    ];
    assert_eq!(summary(&gcs), expected);
}

#[tokio::test]
async fn nothing_is_created_in_a_bucket_that_ignores_either_precondition() {
    for (gcs, named) in [
        (Gcs::ignoring(|_, generation| generation == 0), "create-if-absent of gs://lake/"),
        (Gcs::ignoring(|_, generation| generation > 0), "compare-and-swap of gs://lake/"),
        (Gcs::ignoring(|path, _| path.starts_with("/tables")), "of gs://tables/silver/"),
    ] {
        let store = connect("gs://lake", and(gcs.env(), &[("WEIR_ZONE_SILVER", "gs://tables")]));
        let error = store.create(&key("silver/a"), offer(1)).await.unwrap_err();
        assert!(!error.is_transient() && error.to_string().contains(named), "{error}");
        assert!(store.head(&key("silver/a")).await.unwrap().is_none());
    }
}

#[tokio::test]
async fn a_zone_is_kept_in_its_own_bucket_and_a_writer_that_does_not_know_is_stopped() {
    let gcs = Gcs::start();
    let store = connect("gs://lake", and(gcs.env(), &[("WEIR_ZONE_LANDING", "gs://inbox/in")]));
    let (whole_lake, inbox) = (connect("gs://lake", gcs.env()), connect("gs://inbox", gcs.env()));
    let names = ["landing-2/a", "landing/a", "silver/a"];
    for name in names {
        store.put(&key(name), offer(1)).await.unwrap();
    }
    assert_eq!(listed(&inbox, "").await, ["in/landing/a"]);
    assert_eq!(listed(&whole_lake, "").await, ["landing-2/a", "silver/a"]);
    assert_eq!(listed(&store, "").await, names);
    let folders = store.children(&key("")).await.unwrap().0;
    assert_eq!(folders, ["landing", "landing-2", "silver"].map(key));
    assert_eq!(store.url_of(&key("landing/a")), "gs://inbox/in/landing/a");
    assert_eq!(store.key_in("inbox", "in/landing/a"), Some(key("landing/a")));
    assert_eq!(store.key_in("inbox", "in/silver/a"), None);
    assert_eq!(store.key_in("lake", "landing/a"), None);
    store.delete(names.map(key).to_vec()).await.unwrap();
    assert_eq!(listed(&store, "").await, [""; 0]);

    store.ensure_writable().await.unwrap();
    let error = whole_lake.ensure_writable().await.unwrap_err().to_string();
    assert!(error.contains("are landing, but the WEIR_ZONE_* variables name none"), "{error}");
}

/// A server that takes any write, and gives a token to whoever asks.
fn obliging() -> Stub {
    let token = r#"{"access_token": "exchanged", "expires_in": 3600}"#;
    Stub::start(move |_| Reply::new(200, token).with("etag", "\"1\""))
}

#[tokio::test]
async fn a_write_to_s3_asks_for_the_encryption_that_is_set() {
    let stub = obliging();
    let settings = [
        ("AWS_ACCESS_KEY_ID", "dummy"),
        ("AWS_SECRET_ACCESS_KEY", "dummy"),
        ("AWS_SERVER_SIDE_ENCRYPTION", "aws:kms"),
        ("AWS_SSE_KMS_KEY_ID", "alias/lake"),
    ];
    let store = connect("s3://lake", and(vec![("AWS_ENDPOINT_URL", stub.endpoint())], &settings));
    store.put(&key("a"), offer(1)).await.unwrap();
    let headers = stub.take_requests().remove(0).headers;
    assert_eq!(headers["x-amz-server-side-encryption"], "aws:kms");
    assert_eq!(headers["x-amz-server-side-encryption-aws-kms-key-id"], "alias/lake");
}

#[tokio::test]
async fn a_write_to_s3_has_the_identity_of_the_pod_and_a_checksum_unless_that_is_turned_off() {
    let identity = r#"{"AccessKeyId": "pod", "SecretAccessKey": "s", "Token": "t",
        "Expiration": "2999-01-01T00:00:00Z"}"#;
    let stub = Stub::start(move |_| Reply::new(200, identity).with("etag", "\"1\""));
    let token = tempfile::NamedTempFile::new().unwrap();
    let urls = ["AWS_ENDPOINT_URL", "AWS_CONTAINER_CREDENTIALS_FULL_URI", "AWS_METADATA_ENDPOINT"];
    for (calculation, has_checksum) in [("", true), ("WHEN_REQUIRED", false)] {
        let settings = [
            ("AWS_CONTAINER_AUTHORIZATION_TOKEN_FILE", token.path().to_str().unwrap()),
            ("AWS_REQUEST_CHECKSUM_CALCULATION", calculation),
        ];
        let env = and(urls.map(|name| (name, stub.endpoint())).to_vec(), &settings);
        connect("s3://lake", env).put(&key("a"), offer(1)).await.unwrap();
        let headers = stub.take_requests().pop().unwrap().headers;
        assert!(headers["authorization"].contains("Credential=pod/"));
        assert_eq!(headers.contains_key("x-amz-checksum-sha256"), has_checksum);
    }
}

#[tokio::test]
async fn a_write_to_azure_has_the_identity_of_the_workload_and_the_key_that_is_set() {
    let (stub, token) = (obliging(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&token, "federated").unwrap();
    let endpoints = ["AZURE_STORAGE_ENDPOINT", "AZURE_AUTHORITY_HOST", "IDENTITY_ENDPOINT"];
    let secret = format!("{}=", "A".repeat(43));
    let settings = [
        ("AZURE_CLIENT_ID", "client"),
        ("AZURE_TENANT_ID", "tenant"),
        ("AZURE_FEDERATED_TOKEN_FILE", token.path().to_str().unwrap()),
        ("AZURE_STORAGE_ENCRYPTION_KEY", &secret),
    ];
    let env = and(endpoints.map(|name| (name, stub.endpoint())).to_vec(), &settings);
    let store = connect("abfss://lake@account.dfs.core.windows.net/team", env);
    store.put(&key("a"), offer(1)).await.unwrap();

    let [exchange, write] = stub.take_requests().try_into().unwrap();
    assert_eq!(exchange.path, "/tenant/oauth2/v2.0/token");
    assert!(String::from_utf8(exchange.body).unwrap().contains("client_assertion=federated"));
    assert_eq!(write.path, "/lake/team/a");
    assert_eq!(write.headers["authorization"], "Bearer exchanged");
    assert_eq!(write.headers["x-ms-encryption-key"], secret);
    assert_eq!(store.key_in("lake", "team/landing/a"), Some(key("landing/a")));
}

#[tokio::test]
async fn the_signature_of_a_connection_string_is_sent_and_never_shown() {
    let stub = Stub::start(|_| Reply::new(400, ""));
    let connection =
        format!("AccountName=a;BlobEndpoint={}/;SharedAccessSignature=sig=s3cret", stub.endpoint());
    let env = vec![
        ("AZURE_STORAGE_CONNECTION_STRING", connection),
        ("IDENTITY_ENDPOINT", stub.endpoint()),
    ];
    let (store, key) = (connect("az://lake", env), key("a"));
    let errors = [
        store.put(&key, offer(1)).await.unwrap_err(),
        store.get(&key).await.unwrap_err(),
        store.list(&key).await.unwrap_err(),
        store.delete(vec![key]).await.unwrap_err(),
    ];
    assert_eq!(stub.take_requests()[0].query["sig"], "s3cret");
    let shown = format!("{errors:?} {store:?}");
    assert!(!shown.contains("s3cret"), "{shown}");
}

#[test]
fn a_mistaken_address_is_explained_and_not_echoed() {
    let gcs = Gcs::start();
    for (address, more, reason) in [
        ("s3://id:s3cret@lake", &[][..], "credentials belong in the environment"),
        ("az://lake?sig=s3cret", &[], "credentials belong in the environment"),
        ("az://lake", &[], "AZURE_STORAGE_ACCOUNT is not set"),
        ("gs:///prefix", &[], "it names no bucket"),
        ("ftp://lake", &[], "ftp:// is not supported"),
        ("gs://lake", &[("WEIR_ZONE_CONTROL", "gs://b")], "WEIR_ZONE_CONTROL names no zone"),
        ("gs://lake", &[("WEIR_ZONE_GOLD", "folder")], "cannot use WEIR_ZONE_GOLD"),
    ] {
        let error = try_connect(address, and(gcs.env(), more)).unwrap_err().to_string();
        assert!(error.contains(reason) && !error.contains("s3cret"), "{error}");
    }
}

mod with_azurite {
    use weir_testkit::Azurite;

    use super::*;

    #[tokio::test]
    #[ignore = "needs Azurite"]
    async fn a_container_conforms_and_a_mistake_in_the_settings_is_named() {
        let azurite = Azurite::start();
        let address = "abfss://lake@test.dfs.core.windows.net/teams/März 1";
        run_all_in_a_bucket(&connect(address, azurite.env())).await;

        let error = connect("az://typo", azurite.env()).list(&key("a")).await.unwrap_err();
        let said =
            "ContainerNotFound (The specified container does not exist); create the container";
        assert!(error.to_string().contains(said), "{error}");
    }
}

#[tokio::test]
#[ignore = "needs a bucket of your own, named in WEIR_TEST_BUCKET"]
async fn with_own_bucket_the_suite_passes() {
    let bucket = std::env::var("WEIR_TEST_BUCKET").expect("WEIR_TEST_BUCKET names a bucket");
    assert!(bucket.contains("://") && !bucket.starts_with("file:"), "{bucket} is no bucket");
    let address = format!("{}/weir-test-{:x}", bucket.trim_end_matches('/'), rand::random::<u64>());
    let settings = std::env::vars().filter(|(name, _)| !name.starts_with("WEIR_"));
    let store = Store::connect(&address, settings, IfAbsent::Fail).unwrap();
    run_all_in_a_bucket(&store).await;
    store.delete(listed(&store, "").await.iter().map(|name| key(name)).collect()).await.unwrap();
}
