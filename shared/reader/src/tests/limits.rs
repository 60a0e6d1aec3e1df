//! Limits, bounded work, and an input that fails.

use std::io;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use arrow::array::{Int64Array, StringArray};
use bytes::Bytes;

use super::archive::archive;
use super::avro::stock_avro;
use super::files::{bzip2, gzip, hadoop_snappy, parquet, xlsx, xz, zstd};
use super::{Loaded, STOCK, definition, input, read, refusal, with_column};
use crate::input::Pages;
use crate::{Input, ReadError, Reader, check};

fn with_limit(limit: &str) -> String {
    format!("limits: {{{limit}}}\n{STOCK}")
}

pub(super) fn stock_parquet(item: &str) -> Vec<u8> {
    let ids = Arc::new(Int64Array::from(vec![1, 2]));
    parquet([("id", ids), ("item", Arc::new(StringArray::from(vec![item, "b"])))])
}

#[test]
fn a_record_past_the_size_limit_costs_one_row() {
    let long = "9,x,9 ".repeat(400);
    let rows_within = long.replace(' ', "\n");
    for (file, line) in [
        (format!("id,item\n1,{long}\n2,b\n").into_bytes(), 2),
        (format!("id,item,qty\n1,\"{rows_within}\",1\n2,b,\n").into_bytes(), 2),
        (format!("{{\"id\":1,\"item\":\"{long}\"}}\n{{\"id\":2,\"item\":\"b\"}}").into_bytes(), 1),
        (format!("[{{\"id\":1,\"item\":\"{long}\"}},{{\"id\":2,\"item\":\"b\"}}]").into_bytes(), 1),
        (xlsx(&[("s", &format!("id|item\n1|{long}\n2|b"))]), 2),
        (stock_parquet(&long), 1),
        (stock_avro(&long), 1),
    ] {
        let loaded = read(&with_limit("record_size: 1KiB"), file);
        let reject = &loaded.is(&["2|b|~"], &[&format!("{line} record_size")]).rejects[0];
        assert!(reject.reasons[0].message.contains("`limits.record_size`"));
        assert!(reject.original.text.len() < 1100);
    }
}

#[test]
fn lines_are_still_counted_after_a_record_past_the_limit() {
    let text = format!("id,item\r\n1,\"{}\"\r\nx,b\r\n", "line\r\n".repeat(500));
    read(&with_limit("record_size: 1KiB"), text).is(&[], &["2 record_size", "503 not_number"]);
}

#[test]
fn a_quote_left_open_past_the_size_limit_still_costs_one_row() {
    for end in ["", "3,\"c\"\n"] {
        let text = format!("id,item\n1,\"open\n{}{end}", "2,b\n".repeat(1000));
        let loaded = read(&with_limit("record_size: 1KiB"), text);
        assert_eq!(loaded.faults(), ["2 quote"]);
        assert_eq!(loaded.rows.len(), 1000 + usize::from(!end.is_empty()));
    }
}

#[test]
fn lines_that_each_reopen_a_quote_each_cost_a_row() {
    let loaded = read(STOCK, format!("id,item\n{}1,a\n", "a\",\"b\n".repeat(3000)));
    assert_eq!((loaded.rows.len(), loaded.rejects.len()), (1, 3000));
}

#[test]
fn too_many_columns_refuse_a_table_and_cost_a_json_row() {
    let dataset = with_limit("columns: 3");
    for file in [
        b"id,item,qty,d\n1,a,2,3\n".into(),
        xlsx(&[("s", "id|item|qty|d")]),
        "id;".repeat(400_000).into(),
    ] {
        let refused = refusal(&dataset, file);
        assert!(refused.code == "columns" && refused.message.contains("`limits.columns`"));
    }
    read(&dataset, "{\"id\":1,\"a\":1,\"b\":1,\"c\":1}\n{\"id\":2}").is(&["2|~|~"], &["1 columns"]);
}

#[test]
fn json_nested_too_deep_costs_its_row() {
    let nested = |depth| format!("{}{}", "[".repeat(depth), "]".repeat(depth));
    let text = [3, 4, 100_000].map(|depth| format!("{{\"id\":1,\"x\":{}}}\n", nested(depth)));
    read(&with_limit("json_depth: 3"), text.concat()).is(&["1|~|~"], &["2 too_deep", "3 too_deep"]);
}

#[test]
fn a_file_that_expands_too_far_is_refused() {
    let long = "a".repeat(100_000);
    let text = format!("id,item\n1,{long}\n");
    for file in [
        gzip(&text),
        zstd(&text),
        bzip2(&text),
        xz(&text),
        stock_avro(&long),
        xlsx(&[("s", &format!("id|item\n1|{long}"))]),
    ] {
        let refused = refusal(&with_limit("decompression_ratio: 20"), &file);
        assert!(refused.message.contains("`limits.decompression_ratio`"), "{refused}");
        assert_eq!(
            read(&with_limit("decompression_ratio: 9000"), &file).rows[0],
            format!("1|{long}|~")
        );
    }
}

#[test]
fn a_dry_run_refuses_too_many_partitions() {
    let dataset = definition(&format!("partition_by: [item]\n{}", with_limit("partitions: 2")));
    let text = "id,item\n1,a\n2,b\n3,a\n";
    assert!(check(dataset.clone(), input(text)).unwrap().passes());
    let report = check(dataset, input(format!("{text}4,\n"))).unwrap();
    assert_eq!(report.refusal.unwrap().code, "partitions");
}

#[test]
fn chunks_are_bounded_in_bytes() {
    let text = format!("id,item\n{}", format!("1,{}\n", "a".repeat(1 << 20)).repeat(20));
    let reader = Reader::open(input(text), definition(STOCK)).unwrap();
    let sizes: Vec<_> = reader.map(|chunk| chunk.unwrap().rows.num_rows()).collect();
    assert_eq!(sizes, [2; 10]);
}

/// Counts its reads, and fails one of them.
struct Flaky {
    bytes: Bytes,
    reads: AtomicUsize,
    failing_read: usize,
}

impl Flaky {
    fn new(bytes: &[u8], failing_read: usize) -> Arc<Self> {
        Arc::new(Self { bytes: Bytes::copy_from_slice(bytes), reads: 0.into(), failing_read })
    }
}

impl Input for Flaky {
    fn size(&self) -> u64 {
        self.bytes.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        if self.reads.fetch_add(1, Ordering::Relaxed) == self.failing_read {
            return Err(io::Error::new(io::ErrorKind::Interrupted, "the store is away"));
        }
        self.bytes.read(range)
    }
}

#[test]
fn an_outage_at_any_read_is_never_taken_for_bad_data() {
    let text = format!("id;item;qty\n{}", "1;a;1.000\n".repeat(30));
    let dataset = definition(STOCK);
    let workbook = xlsx(&[("s", "id|item\n1|a")]);
    let members = archive(&[("a", stock_parquet("a")), ("b", text.clone().into())]);
    let packed = [gzip(&text), zstd(&text), bzip2(&text), xz(&text), hadoop_snappy(&text), members];
    let plain = [text.into_bytes(), workbook, stock_parquet("a"), stock_avro("a")];
    for file in packed.into_iter().chain(plain) {
        for failing_read in 0.. {
            let flaky = Flaky::new(&file, failing_read);
            let pages = Pages::sized(flaky.clone(), file.len() / 5);
            let outcome = Reader::from_pages(pages, dataset.clone()).and_then(Loaded::from);
            if flaky.reads.load(Ordering::Relaxed) <= failing_read {
                assert!(outcome.is_ok() && failing_read > 4);
                break;
            }
            let Err(ReadError::Input(error)) = outcome else { panic!("{outcome:?}") };
            assert_eq!(error.to_string(), "the store is away");
        }
    }
}

#[test]
fn a_file_is_scanned_twice_only_if_that_can_save_a_row() {
    let reads = |last: &str| {
        let text = format!("id,v\n{}2,{last}\n", format!("1,{:0200}.50\n", 1).repeat(6000));
        let flaky = Flaky::new(text.as_bytes(), usize::MAX);
        let dataset = definition(&with_column("type: 'decimal(9,2)'"));
        let reader = Reader::from_pages(Pages::sized(flaky.clone(), 1 << 18), dataset).unwrap();
        flaky.reads.store(0, Ordering::Relaxed);
        Loaded::from(reader).unwrap();
        flaky.reads.load(Ordering::Relaxed)
    };
    assert_eq!(reads("10.005"), reads("10.05"));
    assert!(reads("10.050") > 2 * reads("10.05"));
}

#[test]
fn a_small_file_costs_one_read() {
    for file in [b"id;qty\n1;1.000\n\xe9;2,5\n".into(), xlsx(&[("s", "id\n1")]), stock_parquet("a")]
    {
        let flaky = Flaky::new(&file, 1);
        Reader::open(flaky, definition(STOCK)).and_then(Loaded::from).unwrap();
    }
}
