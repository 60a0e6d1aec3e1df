use arrow::array::{ArrayRef, BooleanArray, Int64Array, StringArray};
use object_store::memory::InMemory;
use weir_store::Lake;

use super::*;
use crate::{DataFile, FileWriter};

fn ids(ids: impl IntoIterator<Item = i64>) -> RecordBatch {
    let column: ArrayRef = Arc::new(Int64Array::from_iter_values(ids));
    RecordBatch::try_from_iter([("id", column)]).unwrap()
}

/// A file of `rows` rows, in which each has its place for its id, but the last repeats the first.
async fn file_of(rows: i64) -> (Store, DataFile) {
    let store = Store::new(Arc::new(InMemory::new()), "memory:///".parse().unwrap());
    let batch = ids((0..rows - 1).chain([0]));
    let mut writer = FileWriter::new(&Lake::new(store.clone()), "t".into(), "part", Vec::new())
        .with_index(Some(batch.schema()));
    writer.write(&batch).await.unwrap();
    (store, writer.finish().await.unwrap().remove(0))
}

async fn places(store: &Store, file: &DataFile, of: &[i64]) -> Vec<u32> {
    let batch = ids(of.iter().copied());
    let mut among: Vec<u64> = hashes(&batch).unwrap().iter().map(|it| it >> PLACE_BITS).collect();
    among.sort_unstable();
    let (part, sought) = (file.part(), Sought::among(among));
    let found = part.entries(store, file.rows, &batch.schema(), &sought).await.unwrap();
    let mut places: Vec<u32> = found.iter().map(|entry| entry.place).collect();
    places.sort_unstable();
    places
}

#[tokio::test]
async fn an_index_finds_rows_in_every_segment_without_their_file() {
    let rows = (1 << PLACE_BITS) + 300;
    let (store, file) = file_of(rows).await;
    store.delete(vec![file.stored.key.clone()]).await.unwrap();
    let found = places(&store, &file, &[0, 77, 1 << 20, -1]).await;
    assert_eq!(found, [0, 77, 1 << 20, rows as u32 - 1]);
}

#[tokio::test]
async fn ranges_of_fingerprints_give_each_row_once() {
    let (store, file) = file_of(10_000).await;
    let (middle, mut places) = (LAST_FINGERPRINT / 2, Vec::new());
    for range in [0..=middle, middle + 1..=LAST_FINGERPRINT] {
        let (part, sought) = (file.part(), Sought::within(range));
        let found = part.entries(&store, file.rows, &ids([]).schema(), &sought).await.unwrap();
        places.extend(found.iter().map(|entry| entry.place));
    }
    places.sort_unstable();
    assert!(places.into_iter().eq(0..10_000));
}

#[tokio::test]
async fn a_lost_or_damaged_index_gives_the_same_answer() {
    let (store, file) = file_of(10_000).await;
    let key = file.index.clone().unwrap().key;
    let whole = store.get(&key).await.unwrap().unwrap().bytes;
    let zeroed = |range: std::ops::Range<usize>| {
        let mut bytes = whole.to_vec();
        bytes[range].fill(0);
        bytes.into()
    };
    for damaged in [zeroed(0..80_000), zeroed(80_000..81_000), whole.slice(..50_000)] {
        store.put(&key, damaged).await.unwrap();
        assert_eq!(places(&store, &file, &[0, 77]).await, [0, 77, 9_999]);
    }
    store.delete(vec![key]).await.unwrap();
    assert_eq!(places(&store, &file, &[0, 77]).await, [0, 77, 9_999]);
}

#[test]
fn exactly_the_sought_fingerprints_are_found() {
    let all = [0, 1, 2, 63, 64, 65, 5_000, 5_001, LAST_FINGERPRINT - 1, LAST_FINGERPRINT];
    for picks in 0..1_u32 << all.len() {
        let picked = (0..all.len()).filter(|place| picks >> place & 1 == 1);
        let among = Vec::from_iter(picked.map(|place| all[place]));
        let entries = all.into_iter().map(|fingerprint| Entry { fingerprint, place: 0 });
        let sought = Sought::among(among.clone());
        assert_eq!(Vec::from_iter(sought.filter(entries).map(|it| it.fingerprint)), among);
        for range in all.into_iter().flat_map(|from| all.map(|to| from..=to)) {
            let expected = among.iter().any(|it| range.contains(it));
            assert_eq!(sought.meets(range.clone()), expected, "{range:?} among {among:?}");
        }
    }
}

#[test]
fn hashes_are_those_that_stored_indexes_hold() {
    let columns: [(&str, ArrayRef); 3] = [
        ("text", Arc::new(StringArray::from(vec![Some("skipped"), Some("é"), None]))),
        ("number", Arc::new(Int64Array::from(vec![0, -2, 3]))),
        ("flag", Arc::new(BooleanArray::from(vec![false, true, false]))),
    ];
    let batch = RecordBatch::try_from_iter(columns).unwrap().slice(1, 2);
    assert_eq!(hashes(&batch).unwrap(), [0x33e2_0470_abba_f063, 0x474d_dfa1_82e0_eb69]);
}
