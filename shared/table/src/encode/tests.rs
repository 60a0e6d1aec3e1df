use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringArray},
    buffer::BooleanBuffer,
    compute::{concat_batches, filter_record_batch, take_record_batch},
};
use futures::TryStreamExt;
use object_store::memory::InMemory;
use parquet::file::{metadata::ParquetMetaDataReader, statistics::Statistics};
use rand::{RngExt, SeedableRng, rngs::StdRng};
use weir_store::{Lake, Store};

use super::*;
use crate::FileWriter;

/// Columns that between them have every kind of page, and strings of every short length.
fn strings(rows: usize) -> RecordBatch {
    let mut random = StdRng::seed_from_u64(1);
    let mut column = |cell: fn(usize, usize) -> Option<String>| {
        let cells = (0..rows).map(|row| cell(row, random.random_range(0..1_000_000)));
        Arc::new(StringArray::from_iter(cells)) as ArrayRef
    };
    let columns = [
        ("id", column(|row, luck| Some(format!("{luck:x}-{row}")))),
        ("same", column(|_, _| Some("é".into()))),
        ("absent", column(|_, _| None)),
        ("late", column(|row, luck| (row > 45_000).then(|| format!("{}", luck % 3)))),
        ("zeros", column(|_, luck| (luck % 7 > 0).then(|| "\0".repeat(luck % 40)))),
        ("ends", column(|_, luck| Some(format!("{}{}", "x".repeat(luck % 37), luck % 5)))),
        ("long", column(|_, luck| Some(format!("{:060}", luck % 300)))),
        ("many", column(|_, luck| Some(format!("{}", luck % 40_000)))),
        ("too_many", column(|row, luck| (luck % 9 > 0).then(|| format!("{luck:090}{row}")))),
    ];
    RecordBatch::try_from_iter_with_nullable(columns.map(|(name, it)| (name, it, name != "id")))
        .unwrap()
}

#[tokio::test]
async fn the_library_reads_back_the_strings_that_were_kept_within_their_bounds() {
    for rows in [1, 9, 50_000] {
        let store = Store::new(Arc::new(InMemory::new()), "memory:///".parse().unwrap());
        let (all, kept) = (strings(rows), BooleanBuffer::collect_bool(rows, |row| row % 50 != 7));
        let (schema, key) = (all.schema(), all.project(&[0]).unwrap().schema());
        let mut writer = FileWriter::new(&Lake::new(store.clone()), "t".into(), "part", Vec::new())
            .with_index(Some(key));
        for start in (0..rows).step_by(3_000) {
            let length = 3_000.min(rows - start);
            writer.write_some(&all.slice(start, length), &kept.slice(start, length)).await.unwrap();
        }
        let part = writer.finish().await.unwrap().remove(0).part();
        let wanted = filter_record_batch(&all, &kept.into()).unwrap();

        let whole: Vec<_> = part.read(&store, &schema).await.unwrap().try_collect().await.unwrap();
        assert_eq!(concat_batches(&schema, &whole).unwrap(), wanted);
        let places: Vec<u32> = (0..wanted.num_rows() as u32).step_by(23_001).collect();
        let some = part.read_at(&store, &schema, &places).await.unwrap();
        let some = concat_batches(&schema, &some.try_collect::<Vec<_>>().await.unwrap()).unwrap();
        assert_eq!(
            some,
            take_record_batch(&wanted, &places.into_iter().collect::<arrow::array::UInt32Array>())
                .unwrap()
        );

        let bytes = store.get(&part.key).await.unwrap().unwrap().bytes;
        let footer = ParquetMetaDataReader::new().parse_and_finish(&bytes).unwrap();
        for (chunk, column) in footer.row_group(0).columns().iter().zip(wanted.columns()) {
            let found: &Statistics = chunk.statistics().unwrap();
            let strings = || column.as_string::<i32>().iter().flatten().map(str::as_bytes);
            assert_eq!(found.null_count_opt(), Some(column.null_count() as u64));
            assert!(
                found.min_bytes_opt() <= strings().min()
                    && strings().max() <= found.max_bytes_opt()
            );
            assert_eq!(
                found.max_is_exact(),
                strings().max().is_some_and(|it| Some(it) == found.max_bytes_opt())
            );
        }
    }
}
