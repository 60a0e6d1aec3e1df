use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array};
use object_store::memory::InMemory;

use super::*;

/// How many files 6 MB of noise make in the least memory, if its batches go round `partitions`.
async fn files(partitions: i64) -> usize {
    let store = Store::new(Arc::new(InMemory::new()), "memory:///".parse().unwrap());
    let lake = Lake::new(store).with_memory(4 << 10);
    let mut writer = FileWriter::new(&lake, "t".into(), "part", vec!["turn".into()]);
    for turn in 0..12 {
        let column = |value: &dyn Fn() -> i64| -> ArrayRef {
            Arc::new(Int64Array::from_iter_values((0..1 << 16).map(|_| value())))
        };
        let columns = [("noise", column(&rand::random)), ("turn", column(&|| turn % partitions))];
        writer.write(&RecordBatch::try_from_iter(columns).unwrap()).await.unwrap();
    }
    writer.finish().await.unwrap().len()
}

#[tokio::test]
async fn lack_of_memory_cuts_files_short_only_if_several_are_open() {
    assert_eq!(files(1).await, 1);
    assert!(files(2).await > 2);
}
