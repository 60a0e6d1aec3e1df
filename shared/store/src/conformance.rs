//! One suite for every kind of store.

mod clouds;

use std::{fmt, sync::Arc};

use async_trait::async_trait;
use bytes::Bytes;
use futures::{future::try_join_all, stream::BoxStream};
use object_store::{
    CopyOptions, GetOptions, GetResult, ListResult, MultipartUpload, ObjectStore,
    PutMultipartOptions, PutOptions, PutPayload, PutResult,
};
use serde::{Deserialize, Serialize};

use crate::{Created, IfAbsent, ObjectMeta, Path, Store, keys};

const RACERS: usize = 8;
const ROUNDS: usize = 5;

async fn run_all(store: &Store) {
    one_of_many_racing_creates_wins(store).await;
    one_of_many_racing_swaps_wins(store).await;
    racing_updates_all_count(store).await;
    a_create_whose_reply_is_lost_knows_who_won(store).await;
    odd_keys_keep_their_text(store).await;
    a_listing_is_in_key_order_and_stays_in_its_folder(store).await;
    a_big_upload_appears_whole_or_not_at_all(store).await;
    a_changed_object_is_not_read_as_the_old_one(store).await;
    what_is_absent_is_no_error(store).await;
}

fn key(text: &str) -> Path {
    keys::parse(text).unwrap()
}

async fn content(store: &Store, key: &Path) -> Bytes {
    store.get(key).await.unwrap().unwrap().bytes
}

async fn listed(store: &Store, prefix: &str) -> Vec<String> {
    let objects = store.list(&key(prefix)).await.unwrap();
    objects.into_iter().map(|object| object.location.into()).collect()
}

fn offer(racer: usize) -> Bytes {
    format!("racer {racer}").into()
}

async fn one_of_many_racing_creates_wins(store: &Store) {
    for round in 0..ROUNDS {
        let key = key(&format!("creates/{round}"));
        let creates = (0..RACERS).map(|racer| store.create(&key, offer(racer)));
        let outcomes = try_join_all(creates).await.unwrap();
        let winner = content(store, &key).await;
        let expected = |racer| {
            if offer(racer) == winner { Created::Won } else { Created::Lost(winner.clone()) }
        };
        assert_eq!(outcomes, (0..RACERS).map(expected).collect::<Vec<_>>());
    }
}

async fn one_of_many_racing_swaps_wins(store: &Store) {
    let key = key("swaps/pointer");
    for round in 0..ROUNDS {
        store.put(&key, format!("round {round}").into()).await.unwrap();
        let seen = store.get(&key).await.unwrap().unwrap();
        let swaps = (0..RACERS).map(|racer| store.swap(&key, &seen, offer(racer)));
        let outcomes =
            Vec::from_iter(try_join_all(swaps).await.unwrap().iter().map(Option::is_some));
        let winner = content(store, &key).await;
        assert!(outcomes.contains(&true));
        assert_eq!(outcomes, (0..RACERS).map(|racer| offer(racer) == winner).collect::<Vec<_>>());
    }
    let mut ticket = store.get(&key).await.unwrap().unwrap();
    for next in ["one", "two"] {
        ticket = store.swap(&key, &ticket, next.into()).await.unwrap().unwrap();
    }
    assert_eq!(listed(store, "swaps").await, ["swaps/pointer"]);
}

async fn racing_updates_all_count(store: &Store) {
    #[derive(Default, Serialize, Deserialize)]
    struct Roll {
        racers: std::collections::BTreeSet<usize>,
    }

    crate::records!(Roll);
    let key = key("updates/roll.json");
    let sign = |racer| {
        store.update(&key, None, move |roll: Option<Roll>| {
            let mut roll = roll.unwrap_or_default();
            roll.racers.insert(racer);
            roll
        })
    };
    try_join_all((0..RACERS).map(sign)).await.unwrap();
    assert_eq!(store.require::<Roll>(&key).await.unwrap().racers.len(), RACERS);
}

async fn a_create_whose_reply_is_lost_knows_who_won(store: &Store) {
    let (deaf, key) = (Lossy::Replies.over(store), key("lost/reply"));
    assert_eq!(deaf.create(&key, offer(1)).await.unwrap(), Created::Won);
    assert_eq!(deaf.create(&key, offer(2)).await.unwrap(), Created::Lost(offer(1)));

    let never_sent = Lossy::Requests.over(store).create(&"lost/request".into(), offer(1)).await;
    assert!(never_sent.unwrap_err().is_transient());
}

async fn a_swap_whose_reply_is_lost_knows_who_won(store: &Store) {
    let (deaf, key) = (Lossy::Replies.over(store), key("lost/swap"));
    store.put(&key, offer(0)).await.unwrap();
    let seen = store.get(&key).await.unwrap().unwrap();
    let never_sent = Lossy::Requests.over(store).swap(&key, &seen, offer(1)).await;
    assert!(never_sent.unwrap_err().is_transient());
    assert!(deaf.swap(&key, &seen, offer(1)).await.unwrap().is_some());
    assert!(deaf.swap(&key, &seen, offer(2)).await.unwrap().is_none());
}

async fn odd_keys_keep_their_text(store: &Store) {
    let mut names = ["März +1", "100%", "%41", "A", "a&b=c", "a:b?c#d", "[x]*~'\"<>", "日本/語"]
        .map(|name| format!("odd/{name}.csv"));
    names.sort();
    for name in &names {
        assert_eq!(store.create(&key(name), name.clone().into()).await.unwrap(), Created::Won);
    }
    assert_eq!(listed(store, "odd").await, names);
    for name in &names {
        assert_eq!(content(store, &key(name)).await, name);
    }
    store.delete(names.iter().map(|name| key(name)).collect()).await.unwrap();
    assert_eq!(listed(store, "odd").await, [""; 0]);
}

async fn a_listing_is_in_key_order_and_stays_in_its_folder(store: &Store) {
    for name in ["order/a/b", "order/b", "order/a-b", "order-2/a", "order/B", "order/a0"] {
        store.put(&key(name), Bytes::new()).await.unwrap();
    }
    let sorted = ["order/B", "order/a-b", "order/a/b", "order/a0", "order/b"];
    assert_eq!(listed(store, "order").await, sorted);
    assert_eq!(store.children(&key("order")).await.unwrap().0, [key("order/a")]);
    assert!(store.has_more_than(&key("order"), 4).await.unwrap());
    assert!(!store.has_more_than(&key("order"), 5).await.unwrap());
}

async fn a_big_upload_appears_whole_or_not_at_all(store: &Store) {
    // More than one part of an upload, in pieces that do not divide it.
    let pieces: Vec<Bytes> = (0..6).map(|n| vec![n; 3_000_001].into()).collect();
    let [mut kept, mut dropped] = ["big/kept", "big/dropped"].map(|name| store.upload(key(name)));
    for piece in &pieces {
        kept.write(piece.clone()).await.unwrap();
        dropped.write(piece.clone()).await.unwrap();
    }
    assert_eq!(listed(store, "big").await, [""; 0]);
    dropped.abandon().await;
    let stored = kept.finish().await.unwrap();

    assert_eq!(listed(store, "big").await, ["big/kept"]);
    let whole = pieces.concat();
    assert!(content(store, &stored.key).await == whole);
    assert_eq!(stored.size_bytes, whole.len() as u64);
    assert_eq!(stored.blake3, blake3::hash(&whole).to_string());
}

async fn a_changed_object_is_not_read_as_the_old_one(store: &Store) {
    let key = key("changing/file");
    store.put(&key, "before".into()).await.unwrap();
    let old = store.list(&"changing".into()).await.unwrap().remove(0);
    assert_eq!(store.range_of(&old, 1..3).await.unwrap().unwrap(), "ef");
    store.put(&key, "and after".into()).await.unwrap();
    assert_eq!(store.range_of(&old, 1..3).await.unwrap(), None);
}

async fn what_is_absent_is_no_error(store: &Store) {
    let key = key("absent/file");
    assert!(store.get(&key).await.unwrap().is_none() && store.head(&key).await.unwrap().is_none());
    assert_eq!(listed(store, "absent").await, [""; 0]);
    store.delete(vec![key]).await.unwrap();
}

/// What goes missing of every write.
#[derive(Debug, PartialEq)]
enum Lossy {
    Requests,
    Replies,
}

impl Lossy {
    fn over(self, store: &Store) -> Store {
        Store::new(Arc::new(LossyStore(self, store.objects().clone())), store.url().clone())
    }
}

#[derive(Debug)]
struct LossyStore(Lossy, Arc<dyn ObjectStore>);

impl fmt::Display for LossyStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.1.fmt(f)
    }
}

type Reply<T> = object_store::Result<T>;

#[async_trait]
impl ObjectStore for LossyStore {
    async fn put_opts(&self, key: &Path, bytes: PutPayload, how: PutOptions) -> Reply<PutResult> {
        if self.0 == Lossy::Replies {
            self.1.put_opts(key, bytes, how).await.ok();
        }
        Err(object_store::Error::Generic { store: "lossy", source: "connection reset".into() })
    }

    async fn put_multipart_opts(
        &self,
        key: &Path,
        how: PutMultipartOptions,
    ) -> Reply<Box<dyn MultipartUpload>> {
        self.1.put_multipart_opts(key, how).await
    }

    async fn get_opts(&self, key: &Path, how: GetOptions) -> Reply<GetResult> {
        self.1.get_opts(key, how).await
    }

    fn delete_stream(
        &self,
        keys: BoxStream<'static, Reply<Path>>,
    ) -> BoxStream<'static, Reply<Path>> {
        self.1.delete_stream(keys)
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Reply<ObjectMeta>> {
        self.1.list(prefix)
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Reply<ListResult> {
        self.1.list_with_delimiter(prefix).await
    }

    async fn copy_opts(&self, from: &Path, to: &Path, how: CopyOptions) -> Reply<()> {
        self.1.copy_opts(from, to, how).await
    }
}

#[tokio::test]
async fn a_folder_conforms() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("my lake 100%");
    run_all(&Store::connect(root.to_str().unwrap(), [], IfAbsent::Create).unwrap()).await;
}

mod with_minio {
    use weir_testkit::Minio;

    use super::*;

    fn connect(minio: &Minio, prefix: &str) -> Store {
        let settings = minio.env().into_iter().map(|(name, value)| (name.to_owned(), value));
        Store::connect(&format!("{}{prefix}", minio.url()), settings, IfAbsent::Fail).unwrap()
    }

    #[tokio::test]
    #[ignore = "needs MinIO"]
    async fn a_bucket_conforms() {
        let minio = Minio::start();
        let store = connect(&minio, "");
        run_all(&store).await;
        // A folder swaps under a lock, with no reply to lose.
        a_swap_whose_reply_is_lost_knows_who_won(&store).await;
    }

    #[tokio::test]
    #[ignore = "needs MinIO"]
    async fn a_prefix_conforms_and_keeps_to_itself() {
        let minio = Minio::start();
        let store = connect(&minio, "/teams/März 1/");
        run_all(&store).await;

        let all = listed(&connect(&minio, ""), "").await;
        assert!(!all.is_empty() && all.iter().all(|key| key.starts_with("teams/März 1/")));
        assert_eq!(store.key_in("lake", "teams/März 1/landing/ä %"), Some(key("landing/ä %")));
        assert_eq!(store.key_in("lake", "teams/März 10/landing/a"), None);
        assert_eq!(store.key_in("other", "teams/März 1/landing/a"), None);
    }

    #[tokio::test]
    #[ignore = "needs MinIO"]
    async fn a_mistake_in_the_settings_is_named() {
        let (mut minio, landing) = (Minio::start(), key("landing"));
        let error = connect(&minio, "-typo").list(&landing).await.unwrap_err();
        assert_eq!(
            error.to_string(),
            "cannot list s3://lake-typo/landing: the store answered NoSuchBucket (The specified \
             bucket does not exist); create the bucket, or check --lake and AWS_ENDPOINT_URL"
        );
        minio.stop();
        let error = connect(&minio, "").list(&landing).await.unwrap_err();
        assert!(error.is_transient() && error.to_string().contains("refused"), "{error}");
    }

    #[tokio::test]
    #[ignore = "needs MinIO"]
    async fn a_name_that_cannot_be_a_key_costs_a_listing_nothing_else() {
        let (minio, landing) = (Minio::start(), key("landing"));
        minio.upload("team/landing/with\ttab & <more>.csv", b"id\n");
        minio.upload("team/landing/z.csv", b"id\n");
        let store = connect(&minio, "/team");
        assert_eq!(listed(&store, "landing").await, ["landing/z.csv"]);
        let all = store.list_with_stand_ins(&landing).await.unwrap();
        let name = keys::stands_in_for(&all[1].location).unwrap();
        assert_eq!(name, "landing/with\ttab & <more>.csv");
    }
}
