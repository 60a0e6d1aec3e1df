//! What is in the files, for readers that cannot be run here.

use std::fs::File;

use parquet::{
    basic::{ColumnOrder, Encoding},
    file::{
        metadata::ParquetMetaData,
        reader::{FileReader, SerializedFileReader},
        statistics::Statistics,
    },
};

use crate::support::Lake;

fn reader(lake: &Lake, key: &str) -> SerializedFileReader<File> {
    SerializedFileReader::new(File::open(lake.root().join(key)).unwrap()).unwrap()
}

/// The footer of the one file of a table that has loaded `csv`.
fn footer(columns: &str, csv: &str) -> ParquetMetaData {
    let lake = Lake::with(&format!("name: t\ncolumns: [{columns}]"));
    lake.load("t", "a.csv", csv);
    let key = lake.keys("silver").into_iter().find(|key| key.contains("/part-")).unwrap();
    reader(&lake, &key).metadata().clone()
}

#[test]
fn a_data_file_uses_only_what_the_first_version_of_parquet_had() {
    let columns = "{name: f, type: float64}, {name: t, type: timestamp}, {name: b, type: bool}, \
        {name: d, type: 'decimal(18,2)'}";
    let footer = footer(columns, "f,t,b,d\n1.5,2026-03-01T10:00:00Z,true,1.10\n");
    let orders = footer.file_metadata().column_orders().unwrap();
    assert!(orders.iter().all(|it| matches!(it, ColumnOrder::TYPE_DEFINED_ORDER(_))), "{orders:?}");
    let old = [Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY];
    for chunk in footer.row_group(0).columns() {
        assert!(chunk.encodings().all(|it| old.contains(&it)), "{}", chunk.column_path());
    }
    let mut notes = footer.file_metadata().key_value_metadata().into_iter().flatten();
    assert!(notes.any(|note| note.key == "org.apache.spark.version"));
}

#[test]
fn the_bounds_of_floats_hold_in_any_order_or_are_left_out() {
    let columns = ["nan", "zero", "plain"].map(|name| format!("{{name: {name}, type: float64}}"));
    let footer = footer(&columns.join(", "), "nan,zero,plain\n1,0,-1.5\nNaN,0,2.5\n");
    let bounds = |place| {
        let chunk = footer.row_group(0).column(place);
        let Some(Statistics::Double(found)) = chunk.statistics() else { panic!("{chunk:?}") };
        assert_eq!(chunk.column_index_offset(), None);
        format!("{:?}", found.min_opt().zip(found.max_opt()))
    };
    assert_eq!([0, 1, 2].map(bounds), ["None", "Some((-0.0, 0.0))", "Some((-1.5, 2.5))"]);
}

#[tokio::test]
async fn a_checkpoint_names_the_files_that_left_within_a_week_and_has_no_page_index() {
    let mut rig = crate::support::Rig::with(
        "name: t\ncolumns: [{name: id, type: int64}]\nwrite: {mode: snapshot}\nretention: {versions: forever}",
    )
    .await;
    // Each version but the first replaces one file.
    for (version, tombstones) in [(10, 9), (20, 19), (30, 10)] {
        for id in version - 10..version {
            rig.load(format!("id\n{id}\n")).await;
        }
        let key = rig.delta().await.log.keys().checkpoint(version);
        let bytes = rig.dataset().store().get(&key).await.unwrap().unwrap().bytes;
        let checkpoint = SerializedFileReader::new(bytes).unwrap();
        let rows = checkpoint.get_row_iter(None).unwrap().map(|row| row.unwrap().to_string());
        assert_eq!(rows.filter(|row| row.contains("remove: {path")).count(), tombstones);
        for chunk in checkpoint.metadata().row_group(0).columns() {
            assert_eq!((chunk.column_index_offset(), chunk.offset_index_offset()), (None, None));
        }
        rig.restart();
        rig.skip(std::time::Duration::from_hours(if version == 20 { 8 * 24 } else { 1 }));
    }
}
