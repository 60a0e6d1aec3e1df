//! Zip archives.

use std::io::{Cursor, Write};

use zip::CompressionMethod;
use zip::write::SimpleFileOptions;

use super::files::{gzip, xlsx};
use super::infer::load;
use super::limits::stock_parquet;
use super::{STOCK, read, refusal};

pub(super) fn archive<B: AsRef<[u8]>>(members: &[(&str, B)]) -> Vec<u8> {
    archive_with(CompressionMethod::Deflated, members)
}

fn archive_with<B: AsRef<[u8]>>(method: CompressionMethod, members: &[(&str, B)]) -> Vec<u8> {
    let mut writer = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in members {
        writer.start_file(*name, SimpleFileOptions::default().compression_method(method)).unwrap();
        writer.write_all(bytes.as_ref()).unwrap();
    }
    writer.finish().unwrap().into_inner()
}

#[test]
fn a_member_is_read_as_a_file_would_be() {
    for member in [
        b"id;item\n1;a\n2;b\n".into(),
        gzip("id,item\n1,a\n2,b\n"),
        br#"[{"id":1,"item":"a"},{"id":2,"item":"b"}]"#.into(),
        stock_parquet("a"),
        xlsx(&[("s", "id|item\n1|a\n2|b")]),
    ] {
        let file = archive(&[("orders", member)]);
        let loaded = read(STOCK, &file).is(&["1|a|~", "2|b|~"], &[]);
        assert_eq!(loaded.detected.compression.as_deref(), Some("zip"));
        read(&format!("source: {{compression: zip}}\n{STOCK}"), &file).is(&["1|a|~", "2|b|~"], &[]);
        assert_eq!(load(file).1.rows, ["1|a", "2|b"]);
    }
}

#[test]
fn members_are_one_table_in_the_order_of_their_names() {
    let file = archive(&[
        ("out/b.csv", "Item;ID;Qty\nc;3;7\nd;x;8\n"),
        ("out/a.csv", "id,item\n1,a\n2,b\n"),
        ("out/a2.csv", "id,item\n"),
        ("out/c.json", r#"{"id":5,"item":"e"}"#),
        ("out/_SUCCESS", ""),
        ("out/.a.csv.crc", "crc\0"),
        ("__MACOSX/out/._a.csv", "\0\x05\x16\x07"),
        ("README.txt", "Orders of March"),
    ]);
    let loaded = read(STOCK, &file).is(&["1|a|~", "2|b|~", "3|c|7", "5|e|~"], &["3 not_number"]);
    assert_eq!(loaded.numbers, [1, 2, 3, 5]);
    assert!(loaded.rejects[0].reasons[0].message.starts_with("in \"out/b.csv\", \"x\""));
    assert!(loaded.detected.to_string().contains("zip, 4 members, without README.txt"));
    assert_eq!(load(file).0, "id string, item string, qty int64");
}

#[test]
fn each_member_has_its_own_footer() {
    let file = archive(&[("a", "id,item\n1,a\nend,1\n"), ("b", "id,item\n2,b\nend,1\n")]);
    let loaded = read(&format!("source: {{footer_lines: 1}}\n{STOCK}"), file);
    assert_eq!(loaded.is(&["1|a|~", "2|b|~"], &[]).numbers, [1, 2]);
}

#[test]
fn members_of_different_tables_wait_for_a_choice() {
    let file =
        archive(&[("x/customers.csv", "id,name\n7,Ann\n"), ("x/stock.csv", "id,qty\n1,2\n")]);
    let refused = refusal(STOCK, &file);
    assert_eq!(refused.code, "mixed_members");
    assert!(refused.message.contains("x/customers.csv") && refused.message.contains("x/stock.csv"));
    let chosen = |pattern| format!("source: {{members: '{pattern}'}}\n{STOCK}");
    assert_eq!(read(&chosen("stock*"), &file).is(&["1|~|2"], &[]).detected.skipped.len(), 1);
    assert_eq!(refusal(&chosen("orders*"), &file).code, "no_member");
}

#[test]
fn an_archive_of_too_many_members_is_refused() {
    let names: Vec<String> = (0..=100_000).map(|n| format!("{n}.csv")).collect();
    let members: Vec<_> = names.iter().map(|name| (name.as_str(), "")).collect();
    let file = archive_with(CompressionMethod::Stored, &members);
    assert_eq!(refusal(STOCK, file).code, "too_many_members");
}

#[test]
fn one_bad_member_refuses_the_archive_and_is_named() {
    let refused = refusal(STOCK, archive(&[("a.csv", "id,qty\n1,2\n"), ("b.csv", "qty\n2\n")]));
    assert!(refused.code == "missing_column" && refused.message.contains("b.csv"), "{refused}");

    let whole = archive_with(CompressionMethod::Stored, &[("a.csv", "id,item\n1,bolt\n")]);
    let mut changed = whole.clone();
    changed[whole.windows(4).position(|bytes| bytes == b"bolt").unwrap()] = b'c';
    assert_eq!(refusal(STOCK, changed).code, "damaged");
    for length in 4..whole.len() {
        assert_eq!(refusal(STOCK, &whole[..length]).code, "damaged", "{length}");
    }
}

#[test]
fn an_archive_of_no_rows_is_refused_for_what_it_is() {
    let inner = archive(&[("a.csv", "id\n1\n")]);
    for (file, words) in [
        (archive::<&str>(&[]), "empty"),
        (archive(&[("a.zip", inner)]), "compressed again"),
        (archive(&[("_rels/.rels", "<a/>"), ("word/document.xml", "<a/>")]), "Word"),
        (archive(&[("t/_delta_log/0.json", "{}"), ("t/a.csv", "id\n1\n")]), "its log"),
        (archive(&[("t/qty=5/a.csv", "id\n1\n")]), "would lack"),
    ] {
        let refused = refusal(STOCK, file);
        assert!(refused.message.contains(words), "{refused}");
    }
}

#[test]
fn members_share_one_limit_on_expansion() {
    let dataset = format!("limits: {{decompression_ratio: 20}}\n{STOCK}");
    let text = format!("id,item\n1,{}\n", "a".repeat(100_000));
    for file in [archive(&[("a", &text)]), archive(&[("a", gzip(&text)), ("b", gzip(&text))])] {
        assert_eq!(refusal(&dataset, file).code, "decompression_ratio");
    }
}
