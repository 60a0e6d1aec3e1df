//! Encodings, compression, and values as files hold them.

use super::files::{gzip, utf16be, utf16le, windows_1252, zstd};
use super::{STOCK, read, refusal, with_column};

fn many(rows: usize, row: impl Fn(usize) -> String) -> String {
    (1..=rows).map(row).collect()
}

#[test]
fn a_byte_order_mark_is_not_part_of_the_first_name() {
    for text in ["id,item\r\n1,Łódź\r\n", "\"item\",\"id\"\nŁódź,1", r#"{"id":1,"item":"Łódź"}"#]
    {
        read(STOCK, format!("\u{feff}{text}")).is(&["1|Łódź|~"], &[]);
    }
}

#[test]
fn utf16_is_detected_with_or_without_its_mark() {
    let text = "id\titem\tqty\r\n1\t上海\t2\r\n2\tTromsø 🚢\t3\r\n";
    let marked = format!("\u{feff}{text}");
    for bytes in [utf16le(text), utf16be(text), utf16le(&marked), utf16be(&marked)] {
        let loaded = read(STOCK, bytes).is(&["1|上海|2", "2|Tromsø 🚢|3"], &[]);
        assert!(loaded.detected.encoding.unwrap().starts_with("utf-16"));
    }
    let cut = utf16le("\u{feff}id,item\n1,a\n2,bc");
    read(STOCK, &cut[..cut.len() - 1]).is(&["1|a|~"], &["3 encoding"]);
}

#[test]
fn windows_1252_is_detected_even_when_it_first_shows_late() {
    let early = many(9000, |id| format!("{id};{};1\n", "x".repeat(130)));
    let text = format!("id;item;qty\n{early}0;5 € – CAFÉ’S Süd;1\n");
    let loaded = read(STOCK, windows_1252(&text));
    assert_eq!((loaded.rows.len(), loaded.rows[9000].as_str()), (9001, "0|5 € – CAFÉ’S Süd|1"));
    assert_eq!(loaded.detected.to_string(), "csv, windows-1252, delimiter ';', lf");
}

#[test]
fn bad_bytes_in_utf8_cost_their_row_wherever_the_good_ones_are() {
    read(STOCK, b"id,item\n1,caf\xe9\n2,Malm\xc3\xb6\n3,\xff\n")
        .is(&["2|Malmö|~"], &["2 encoding", "4 encoding"]);
    read(STOCK, b"{\"id\":1,\"item\":\"\xc3\xb6\"}\n{\"id\":2,\"item\":\"\xc3\"}\n")
        .is(&["1|ö|~"], &["2 encoding"]);
    read(&format!("source: {{encoding: utf-8}}\n{STOCK}"), b"id,item\n1,caf\xe9\n2,\xef\xbf\xbd")
        .is(&["2|\u{fffd}|~"], &["2 encoding"]);
}

#[test]
fn older_encodings_are_told_apart() {
    for (label, item) in [
        ("cp1250", "Dvořák; měsíční poplatek; Łódź"),
        ("cp1251", "Москва"),
        ("cp1253", "Θεσσαλονίκη"),
        ("cp932", "東京都の請求書"),
        ("cp936", "上海浦东发展银行"),
        ("latin_1", "Malmö Süd"),
        ("cp1252", "£5.00 and £6"),
    ] {
        let declared = format!("source: {{encoding: {label}}}\n{STOCK}");
        let encoding = super::definition(&declared).source.encoding.unwrap();
        let text = format!("id,item\n1,{item}\n");
        for (dataset, bytes) in [
            (STOCK, &*encoding.encode(&text).0),
            (&declared, &encoding.encode(&text).0),
            (&declared, text.as_bytes()),
        ] {
            // In one piece, as a file's first bytes come.
            let loaded = super::read_in(&super::definition(dataset), bytes, 1 << 20).unwrap();
            loaded.is(&[&format!("1|{item}|~")], &[]);
        }
    }
}

#[test]
fn a_guess_that_rests_on_few_accents_is_not_believed() {
    let declared = format!("source: {{encoding: windows-1252}}\n{STOCK}");
    for item in ["Tromsø", "Hélène", "Bodø", "naïve", "Loïc", "Forlì"] {
        let bytes = windows_1252(&format!("id,item\n1,{item}\n2,{item}\n"));
        let refusal = super::read_in(&super::definition(STOCK), &bytes, 1 << 20).err().unwrap();
        assert_eq!(refusal.code, "ambiguous_encoding");
        assert!(refusal.message.contains(item), "{}", refusal.message);
        read(&declared, bytes).is(&[&format!("1|{item}|~"), &format!("2|{item}|~")], &[]);
    }
}

#[test]
fn a_dos_code_page_is_not_taken_for_windows_1252() {
    let bytes = b"id,item\n1,Zo\x89 M\x81ller\n2,K\x94ln\n";
    let refusal = super::read_in(&super::definition(STOCK), bytes, 1 << 20).err().unwrap();
    assert!(refusal.message.contains("DOS code page"), "{}", refusal.message);
}

#[test]
fn every_member_of_a_compressed_file_is_read() {
    for (name, compress) in [("gzip", gzip as fn(&'static str) -> _), ("zstd", zstd)] {
        let members = ["id,item\n1,bo", "", "lt\n2,nut\n"].map(compress).concat();
        let loaded = read(STOCK, members).is(&["1|bolt|~", "2|nut|~"], &[]);
        assert_eq!(loaded.detected.compression.as_deref(), Some(name));
    }
}

#[test]
fn a_compressed_file_cut_anywhere_is_refused() {
    for whole in [gzip("id,qty\n1,10\n2,20\n"), zstd("id,qty\n1,10\n2,20\n")] {
        for length in 4..whole.len() {
            assert_eq!(refusal(STOCK, &whole[..length]).code, "damaged", "{length}");
        }
    }
    let long = gzip(format!("id,item\n{}", many(9000, |id| format!("{id},{id:0200}\n"))));
    assert_eq!(refusal(STOCK, &long[..long.len() - 1]).code, "damaged");
}

#[test]
fn other_formats_are_refused_by_name() {
    for bytes in [gzip(gzip("id\n1\n")), b"%PDF-1.7".into(), b"<!DOCTYPE html>\nid\n1".into()] {
        assert_eq!(refusal(STOCK, bytes).code, "unsupported_format");
    }
    read("columns: [{name: par1, type: int32}]", "PAR1\n5\n").is(&["5"], &[]);
}

#[test]
fn an_empty_file_is_refused_but_a_header_alone_is_no_rows() {
    for bytes in [vec![], b"\xef\xbb\xbf\r\n".into(), gzip("")] {
        assert_eq!(refusal(STOCK, bytes).code, "empty");
    }
    for text in ["id,item,qty", "id,item,qty\r\n", "[]", " [\n]\n"] {
        read(STOCK, text).is(&[], &[]);
    }
    read(&format!("source: {{format: jsonl}}\n{STOCK}"), "").is(&[], &[]);
}

#[test]
fn dates_that_read_two_ways_are_settled_by_their_column_or_rejected() {
    let dataset = with_column("type: date");
    read(&dataset, "id,v\n1,03/04/2026\n2,07/07/2026\n3,\n")
        .is(&["2|2026-07-07", "3|~"], &["2 ambiguous_date"]);
    read(&dataset, "id,v\n1,03/04/2026\n2,13/04/2026\n3,04/13/2026\n")
        .is(&["2|2026-04-13", "3|2026-04-13"], &["2 ambiguous_date"]);

    let late = format!("id,v\n{}0,13/01/2026\n", many(9000, |id| format!("{id},02/01/2026\n")));
    let loaded = read(&dataset, late);
    assert_eq!((loaded.rows.len(), loaded.rows[0].as_str()), (9001, "1|2026-01-02"));
    assert_eq!(loaded.detected.date_order.as_deref(), Some("day_first"));
}

#[test]
fn numbers_that_read_two_ways_are_settled_by_their_column_or_rejected() {
    let dataset = with_column("type: 'decimal(18,3)'");
    read(&dataset, "id\tv\n1\t7\n2\t1,250\n").is(&["1|7.000"], &["3 ambiguous_number"]);
    read(&dataset, "id;v\n1;1.250\n2;2,5\n").is(&["1|1250.000", "2|2.500"], &[]);
    read(&dataset, "id,v\n1,1.250\n").is(&["1|1.250"], &[]);
    read(&format!("source: {{decimal: ','}}\n{dataset}"), "id;v\n1;1,500\n2;1.5\n")
        .is(&["1|1.500"], &["3 wrong_decimal_mark"]);
}

#[test]
fn no_digit_is_rounded_away() {
    let text = "id,v\n1,12.5\n2,1.005\n3,1.500\n4,10000000000000000.00\n5, 3 \n";
    read(&with_column("type: 'decimal(18,2)'"), text)
        .is(&["1|12.50", "3|1.50", "5|3.00"], &["3 too_precise", "5 out_of_range"]);
}

#[test]
fn local_times_that_are_missing_or_doubled_are_rejected() {
    let dataset =
        format!("source: {{timezone: Europe/Amsterdam}}\n{}", with_column("type: timestamp"));
    let text = "id,v\n1,2026-03-29 02:30:00\n2,2026-03-29 03:00:00\n\
                3,2026-10-25 02:30:00\n4,2026-10-25T02:30:00+01:00\n";
    read(&dataset, text).is(
        &["2|2026-03-29T01:00:00Z", "4|2026-10-25T01:30:00Z"],
        &["2 skipped_time", "4 repeated_time"],
    );
}

#[test]
fn strings_keep_their_text_and_only_the_empty_cell_is_null() {
    let text = "id,item,qty\n1,00420,010\n2, 007 , 12 \n3,NA,\n4,,NA\n5,a\0b, \n";
    read(STOCK, text).is(&["1|00420|10", "2| 007 |12", "3|NA|~", "5|a\0b|~"], &["5 not_number"]);
    read(&format!("source: {{nulls: [NA]}}\n{STOCK}"), "id,item,qty\n1,NA, NA\n")
        .is(&["1|~|~"], &[]);
    let own = STOCK.replace("int32", "int32, nulls: [NA]");
    read(&own, "id,item,qty\n1,NA,NA\n").is(&["1|NA|~"], &[]);
}

#[test]
fn a_json_column_takes_only_json_from_a_cell() {
    let text = "id,v\n1,\"{\"\"n\"\":9007199254740993}\"\n2,{'a': 1}\n3,\n4,[]\n";
    read(&with_column("type: json"), text)
        .is(&[r#"1|{"n":9007199254740993}"#, "3|~", "4|[]"], &["3 not_json"]);
}

#[test]
fn a_gzip_file_may_end_in_padding_but_in_nothing_else() {
    let whole = gzip("id,item\n1,bolt\n");
    read(STOCK, [&whole[..], &[0; 512]].concat()).is(&["1|bolt|~"], &[]);
    assert_eq!(refusal(STOCK, [&whole[..], b"\0\x002,nut\n"].concat()).code, "damaged");
    assert_eq!(refusal(STOCK, [&whole[..whole.len() - 6], &[0; 512]].concat()).code, "damaged");
}
