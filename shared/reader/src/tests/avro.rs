//! Avro container files.

use std::io::Write;
use std::sync::Arc;

use arrow::array::{
    ArrayRef, Date32Array, Decimal128Array, RecordBatch, TimestampMicrosecondArray,
};
use arrow_avro::compression::CompressionCodec;
use arrow_avro::writer::WriterBuilder;
use arrow_avro::writer::format::AvroOcfFormat;

use super::files::{bzip2, gzip, snappy, xz, zstd};
use super::infer::load;
use super::{STOCK, definition, input, read, refusal, with_column};
use crate::check;

const MARKER: &[u8] = b"0123456789abcdef";
const FIELDS: &str = r#"{"name":"id","type":"long"},{"name":"item","type":["null","string"]}"#;

fn long(value: i64) -> Vec<u8> {
    let (mut rest, mut bytes) = (((value << 1) ^ (value >> 63)) as u64, Vec::new());
    while rest >= 0x80 {
        bytes.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    [bytes, vec![rest as u8]].concat()
}

fn sized(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    [&long(bytes.as_ref().len() as i64), bytes.as_ref()].concat()
}

fn row(id: i64, item: &str) -> Vec<u8> {
    [long(id), long(1), sized(item)].concat()
}

fn pack(codec: &str, rows: &[u8]) -> Vec<u8> {
    match codec {
        "deflate" => {
            let mut encoder = flate2::write::DeflateEncoder::new(Vec::new(), <_>::default());
            encoder.write_all(rows).unwrap();
            encoder.finish().unwrap()
        }
        "snappy" => {
            let mut checksum = flate2::Crc::new();
            checksum.update(rows);
            [snappy(rows), checksum.sum().to_be_bytes().into()].concat()
        }
        "zstandard" => zstd(rows),
        "bzip2" => bzip2(rows),
        "xz" => xz(rows),
        _ => rows.into(),
    }
}

/// A file of records with these `fields`. Each block is a count and its rows.
fn avro(fields: &str, codec: &str, blocks: &[(i64, Vec<u8>)]) -> Vec<u8> {
    let schema = format!(r#"{{"type":"record","name":"r","fields":[{fields}]}}"#);
    let entries = ["avro.schema", &schema, "avro.codec", codec].map(sized).concat();
    let mut file = [b"Obj\x01\x04", &entries[..], b"\0", MARKER].concat();
    for (count, rows) in blocks {
        file.extend([long(*count), sized(pack(codec, rows)), MARKER.into()].concat());
    }
    file
}

pub(super) fn stock_avro(item: &str) -> Vec<u8> {
    avro(FIELDS, "deflate", &[(1, row(1, item)), (1, row(2, "b"))])
}

#[test]
fn every_codec_and_every_block_is_read() {
    let blocks = [(2, [row(1, "é"), long(2), long(0)].concat()), (0, vec![]), (1, row(3, ""))];
    for codec in ["null", "deflate", "snappy", "zstandard", "bzip2", "xz"] {
        let loaded = read(STOCK, avro(FIELDS, codec, &blocks)).is(&["1|é|~", "2|~|~", "3||~"], &[]);
        assert_eq!(loaded.detected.format, "avro");
        assert_eq!(loaded.detected.absent, ["qty"]);
    }
    read(STOCK, gzip(stock_avro("a"))).is(&["1|a|~", "2|b|~"], &[]);
    read(STOCK, avro(FIELDS, "null", &[])).is(&[], &[]);
}

#[test]
fn a_file_cut_within_a_block_is_refused() {
    for codec in ["null", "deflate", "snappy"] {
        let (whole, header) = (avro(FIELDS, codec, &[(1, row(1, "a"))]), avro(FIELDS, codec, &[]));
        for length in (4..whole.len()).filter(|length| *length != header.len()) {
            assert_eq!(refusal(STOCK, &whole[..length]).code, "damaged", "{codec} {length}");
        }
    }
}

#[test]
fn a_block_that_miscounts_its_rows_is_refused() {
    for count in [0, 1, 3, -1] {
        let file = avro(FIELDS, "null", &[(count, [row(1, "a"), row(2, "b")].concat())]);
        assert_eq!(refusal(STOCK, file).code, "damaged", "{count}");
    }
}

#[test]
fn a_draft_has_the_files_own_types() {
    let amounts = Decimal128Array::from(vec![-1050]).with_precision_and_scale(9, 2).unwrap();
    let batch = RecordBatch::try_from_iter([
        ("amount", Arc::new(amounts) as ArrayRef),
        ("day", Arc::new(Date32Array::from(vec![-1]))),
        ("at", Arc::new(TimestampMicrosecondArray::from(vec![1]).with_timezone_utc())),
    ])
    .unwrap();
    let builder = WriterBuilder::new(batch.schema().as_ref().clone());
    let builder = builder.with_compression(Some(CompressionCodec::Deflate));
    let mut writer = builder.build::<_, AvroOcfFormat>(Vec::new()).unwrap();
    writer.write(&batch).unwrap();
    writer.finish().unwrap();
    let (columns, loaded) = load(writer.into_inner());
    assert_eq!(columns, "amount decimal(9,2), day date, at timestamp");
    assert_eq!(loaded.rows, ["-10.50|1969-12-31|1970-01-01T00:00:00.000001Z"]);
}

#[test]
fn unions_enums_and_nested_values_are_what_they_hold() {
    let of = |kind: &str, value: Vec<u8>| {
        let fields = format!(r#"{{"name":"id","type":"long"}},{{"name":"v","type":{kind}}}"#);
        let file = avro(&fields, "null", &[(1, [long(1), value].concat())]);
        read(&with_column("type: string"), file).rows.remove(0)
    };
    let union = r#"["null","long","string"]"#;
    assert_eq!(of(union, [long(1), long(7)].concat()), "1|7");
    assert_eq!(of(union, long(0)), "1|~");
    assert_eq!(of(r#"{"type":"enum","name":"e","symbols":["A","B"]}"#, long(1)), "1|B");
    assert_eq!(of(r#"{"type":"string","logicalType":"uuid"}"#, sized("None")), "1|None");
    assert_eq!(of(r#""bytes""#, sized("{}")), "1|{}");
    let entry = [long(1), sized("k"), long(2), sized("x"), long(0)].concat();
    assert_eq!(of(&format!(r#"{{"type":"map","values":{union}}}"#), entry), r#"1|{"k":"x"}"#);
}

#[test]
fn one_block_may_be_larger_than_the_window() {
    let rows = row(1, &"a".repeat(1 << 20)).repeat(40);
    let report = check(definition(STOCK), input(avro(FIELDS, "zstandard", &[(40, rows)]))).unwrap();
    assert_eq!((report.refusal, report.accepted), (None, 40));
}

#[test]
fn a_schema_past_the_limits_is_refused_before_it_is_built() {
    let chain = |uses: usize| {
        let link = |n: usize| {
            let kind = if n == 0 { "long".to_owned() } else { format!("t{}", n - 1) };
            let fields: Vec<_> =
                (0..uses).map(|i| format!(r#"{{"name":"f{i}","type":"{kind}"}}"#)).collect();
            let record =
                format!(r#"{{"type":"record","name":"t{n}","fields":[{}]}}"#, fields.join(","));
            format!(r#"{{"name":"c{n}","type":{record}}}"#)
        };
        (0..120 / uses).map(link).collect::<Vec<_>>().join(",")
    };
    let huge = r#"{"name":"id","type":["null",{"type":"fixed","name":"f","size":2000000000}]}"#;
    for (fields, code) in [
        (chain(1), "too_deep"),
        (chain(2), "columns"),
        (huge.to_owned(), "record_size"),
        (r#"{"name":"id","type":["null","r"]}"#.to_owned(), "unsupported_format"),
    ] {
        assert_eq!(refusal(STOCK, avro(&fields, "null", &[])).code, code);
    }
    let endless = avro(r#"{"name":"id","type":"null"}"#, "null", &[(i64::MAX, vec![])]);
    let dataset = format!("limits: {{decompression_ratio: 2}}\n{STOCK}");
    assert_eq!(refusal(&dataset, endless).code, "decompression_ratio");
}
