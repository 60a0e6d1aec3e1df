//! Compressed files, and what is refused by name.

use std::io::Write;

use super::files::{bzip2, gzip, hadoop_snappy, snappy, xz, zstd};
use super::infer::draft;
use super::limits::stock_parquet;
use super::{STOCK, definition, input, read, refusal};
use crate::check;

fn snappy_frames(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let mut encoder = snap::write::FrameEncoder::new(Vec::new());
    encoder.write_all(bytes.as_ref()).unwrap();
    encoder.into_inner().unwrap()
}

fn snappy_java(bytes: impl AsRef<[u8]>) -> Vec<u8> {
    let block = snappy(bytes);
    [&b"\x82SNAPPY\0\0\0\0\x01\0\0\0\x01"[..], &(block.len() as u32).to_be_bytes(), &block].concat()
}

#[test]
fn every_stream_of_a_joined_file_is_read() {
    for (name, compress) in [
        ("bzip2", bzip2 as fn(&'static str) -> _),
        ("xz", xz),
        ("snappy", snappy_frames),
        ("snappy", snappy_java),
        ("snappy", hadoop_snappy),
    ] {
        let joined = ["id,item\n1,bo", "", "lt\n2,nut\n"].map(compress).concat();
        let loaded = read(STOCK, &joined).is(&["1|bolt|~", "2|nut|~"], &[]);
        assert_eq!(loaded.detected.compression.as_deref(), Some(name));
        read(&format!("source: {{compression: {name}}}\n{STOCK}"), joined)
            .is(&["1|bolt|~", "2|nut|~"], &[]);
    }
}

#[test]
fn snappy_is_read_bare_and_in_hadoops_divided_blocks() {
    for rows in [1, 20, 9000] {
        let text: String = (0..rows).map(|id| format!("{id},bolt\n")).collect();
        let text = format!("id,item\n{text}");
        assert_eq!(read(STOCK, snappy(&text)).rows.len(), rows);
        assert_eq!(read(STOCK, hadoop_snappy(&text)).rows.len(), rows);
    }
    read(&format!("source: {{format: jsonl}}\n{STOCK}"), hadoop_snappy("")).is(&[], &[]);
}

#[test]
fn a_stream_that_is_cut_short_is_refused() {
    let text = "id,qty\n1,10\n2,20\n";
    for (whole, from) in [
        (bzip2(text), 7),
        (xz(text), 5),
        (snappy_frames(text), 11),
        (snappy_java(text), 17),
        (hadoop_snappy(text), 9),
    ] {
        for length in from..whole.len() {
            assert_eq!(refusal(STOCK, &whole[..length]).code, "damaged", "{length} of {whole:?}");
        }
    }
}

#[test]
fn parquet_may_be_compressed_again() {
    let loaded = read(STOCK, gzip(stock_parquet("a"))).is(&["1|a|~", "2|b|~"], &[]);
    assert_eq!(loaded.detected.to_string(), "parquet, gzip");
}

#[test]
fn equal_rows_are_an_honest_file() {
    let text = format!("id,item\n{}", format!("1,{}\n", "a".repeat(200)).repeat(20_000));
    let file = zstd(&text);
    assert!(text.len() > 2000 * file.len());
    assert_eq!(check(definition(STOCK), input(file)).unwrap().accepted, 20_000);
}

#[test]
fn a_small_file_still_cannot_expand_without_end() {
    let file = [zstd("id\n1,"), zstd(vec![b'a'; 8 << 20]).repeat(100)].concat();
    let report = check(definition(STOCK), input(file)).unwrap();
    assert_eq!(report.refusal.unwrap().code, "decompression_ratio");
}

#[test]
fn what_cannot_be_read_is_named_and_never_drafted() {
    let noise: Vec<u8> =
        (0..3000_u32).map(|n| (n.wrapping_mul(2_654_435_761) >> 13) as u8).collect();
    let tar = [&b"a.csv"[..], &[0; 252], b"ustar\x0000", &[0; 247], b"id\n1\n"].concat();
    for (file, name) in [
        (b"ORC\n\x0b\n\x03\0\0\0\x12\x04\x08\x03P\0".to_vec(), "ORC"),
        (b"ORC\x11\0\0\n\x06\x12\x04".into(), "ORC"),
        (b"ARROW1\0\0\xff\xff\xff\xff".into(), "Arrow"),
        (b"SQLite format 3\0\x10\0".into(), "SQLite"),
        (b"-----BEGIN PGP MESSAGE-----\n\nhQEMA\n".into(), "PGP"),
        (b"<div class=\"error\">Please sign in</div>\n".into(), "HTML"),
        (b"\n<!-- page -->\n<html><body>id</body></html>".into(), "HTML"),
        (b"\0\x03\xdf\xfe\0\0\xfe\x72\xf2\x15{\"id\":1".into(), "LZ4"),
        (gzip(tar), "tar"),
        (noise, "not text"),
    ] {
        let refused = refusal(STOCK, &file);
        assert!(
            refused.code == "unsupported_format" && refused.message.contains(name),
            "{refused}"
        );
        assert!(draft(&[&file]).unwrap_err().to_string().contains(name), "{name}");
    }
}

#[test]
fn text_that_only_resembles_something_else_is_read() {
    read(STOCK, "ORCID,id\n7,1\n").is(&["1|~|~"], &[]);
    read(STOCK, "<TICKER>,id\nA,1\n").is(&["1|~|~"], &[]);
    read(STOCK, "id,item\n1,a\0\0\0\0\n").is(&["1|a\0\0\0\0|~"], &[]);
}
