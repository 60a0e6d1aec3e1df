//! What holds for any table and for any bytes.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed};

use super::files::{gzip, utf16be, utf16le, windows_1252, xlsx, zstd};
use super::{Loaded, STOCK, definition, input, read, read_in};
use crate::infer;

#[test]
fn the_same_rows_in_other_spellings_give_the_same_table() {
    let dataset = "columns: [{name: id, type: int64}, {name: full_name, type: string}, \
                   {name: paid, type: 'decimal(9,2)'}, {name: day, type: date}, {name: ok, type: bool}]";
    let german = "Zahlungen, März\r\n\r\nID;Full Name;PAID;Day;OK\r\n\
                  1;Zoë, Ltd;1.234,50;03.04.2026;yes\r\n;;;;\r\n2;;-7;25.04.2026;no\r\n";
    let american =
        "ok\tday\tpaid\tfull-name\tid\rY\t4/3/2026\t$1,234.50\tZoë, Ltd\t1\rN\t4/25/2026\t(7)\t\t2";
    let lines = r#"{"id":1,"Full Name":"Zoë, Ltd","paid":1234.5,"day":"3 Apr 2026","ok":true}
                   {"id":"2","full_name":null,"paid":"-7.00","day":"2026-04-25","ok":"false"}"#;
    let sheet = "Payments\n\nId|Full name|Paid|Day|OK\n\
                 n:1|Zoë, Ltd|n:1234.5|d:46115|b:1\n\n2||-7,00|April 25, 2026|F";
    for file in [
        "id,full_name,paid,day,ok\n1,\"Zoë, Ltd\",1234.50,2026-04-03,true\n2,,-7,2026-04-25,false"
            .into(),
        windows_1252(german),
        gzip(german),
        utf16le(&format!("\u{feff}{american}")),
        lines.into(),
        windows_1252(lines),
        zstd(format!("[{}]", lines.replace('\n', ","))),
        xlsx(&[("s", sheet)]),
    ] {
        read(dataset, file)
            .is(&["1|Zoë, Ltd|1234.50|2026-04-03|true", "2|~|-7.00|2026-04-25|false"], &[]);
    }
}

#[derive(Clone, Debug)]
struct Dialect {
    format: &'static str,
    delimiter: char,
    line_end: &'static str,
    always_quotes: bool,
    escapes: bool,
    has_title: bool,
    ends_with_line: bool,
    encoding: &'static str,
    compression: &'static str,
}

prop_compose! {
    fn dialects()(
        format in select(&["csv", "csv", "csv", "jsonl", "json"][..]),
        delimiter in select(&[',', ';', '\t', '|'][..]),
        line_end in select(&["\n", "\r\n", "\r"][..]),
        [always_quotes, escapes, has_title, ends_with_line] in any::<[bool; 4]>(),
        encoding in select(&["utf-8", "marked", "utf-16le", "utf-16be", "windows-1252"][..]),
        compression in select(&["none", "gzip", "zstd"][..]),
    ) -> Dialect {
        Dialect {
            format, delimiter, line_end, always_quotes, escapes, has_title, ends_with_line, encoding,
            compression,
        }
    }
}

impl Dialect {
    fn write(&self, rows: &[[String; 2]]) -> Vec<u8> {
        let rows = rows
            .iter()
            .zip(1..)
            .map(|([a, b], id): (_, u32)| [a.clone(), id.to_string(), b.clone()]);
        let objects = rows.clone().map(|[a, id, b]| {
            let [a, b] = [a, b].map(|text| Some(text).filter(|text| !text.is_empty()));
            serde_json::json!({"a": a, "id": id, "b": b})
        });
        let mut lines: Vec<_> = match self.format {
            "jsonl" => objects.map(|object| object.to_string()).collect(),
            "json" => vec![format!("{:#}", objects.collect::<serde_json::Value>())],
            _ => {
                let rows = [["a", "id", "b"].map(String::from)].into_iter().chain(rows);
                let lines = rows
                    .map(|row| row.map(|cell| self.field(&cell)).join(&self.delimiter.to_string()));
                self.has_title
                    .then(|| "Report; a title, or two".to_owned())
                    .into_iter()
                    .chain(lines)
                    .collect()
            }
        };
        lines.extend(self.ends_with_line.then(String::new));
        let text = lines.join(self.line_end);
        let bytes = match self.encoding {
            "utf-8" => text.into_bytes(),
            "marked" => format!("\u{feff}{text}").into_bytes(),
            "utf-16le" => utf16le(&format!("\u{feff}{text}")),
            "utf-16be" => utf16be(&format!("\u{feff}{text}")),
            _ => windows_1252(&text),
        };
        let (first, second) = bytes.split_at(bytes.len() / 2);
        match self.compression {
            "gzip" => [gzip(first), gzip(second)].concat(),
            "zstd" => [zstd(first), zstd(second)].concat(),
            _ => bytes,
        }
    }

    fn field(&self, text: &str) -> String {
        let is_special = text.starts_with('"') || text.contains([self.delimiter, '\n', '\r', '\\']);
        match (self.always_quotes || is_special, self.escapes) {
            (false, _) => text.to_owned(),
            (true, false) => format!("\"{}\"", text.replace('"', "\"\"")),
            (true, true) => format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"")),
        }
    }
}

/// Text made mostly of what a splitter could trip over.
fn awkward(most: usize) -> impl Strategy<Value = String> {
    let pieces = [
        "\"", "\"\"", ",", ";", "\t", "|", "\n", "\r", "\r\n", "\\", " ", "xé ", "x€ ", "x", "7",
        "{", "]",
    ];
    vec(select(pieces.to_vec()), 0..most).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(Config {
        cases: 300,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    })]

    #[test]
    fn any_table_in_any_dialect_reads_back_in_pieces_of_any_size(
        rows in vec([awkward(6), awkward(6)], 1..8),
        dialect in dialects(),
        page_bytes in 1..40_usize,
    ) {
        let source = if dialect.escapes { r"source: {escape: '\'}" } else { "" };
        let columns = "[{name: id, type: int64}, {name: a, type: string}, {name: b, type: string}]";
        let dataset = definition(&format!("{source}\ncolumns: {columns}"));
        let loaded = read_in(&dataset, &dialect.write(&rows), page_bytes).unwrap();
        let shown = |text: &String| if text.is_empty() { "~".to_owned() } else { text.clone() };
        let expected = rows.iter().zip(1..).map(|([a, b], id)| format!("{id}|{}|{}", shown(a), shown(b)));
        prop_assert_eq!(loaded.rows, expected.collect::<Vec<_>>());
        prop_assert_eq!(loaded.rejects, []);
    }

    /// Every line that is not blank starts a row or lies inside one, and no line is in two.
    #[test]
    fn every_line_of_any_text_is_in_one_row(
        header in select(&["id,item,qty\n", "{\"id\":1}\n"][..]),
        lines in vec(prop_oneof![awkward(8), Just("1,a,2".to_owned())], 0..20),
        page_bytes in 1..40_usize,
    ) {
        let text = format!("{header}{}", lines.join("\n").replace('\r', ""));
        let dataset = definition(STOCK);
        let loaded = read_in(&dataset, text.as_bytes(), page_bytes).unwrap();
        prop_assert_eq!(&loaded, &read_in(&dataset, text.as_bytes(), 1 << 20).unwrap());

        let is_csv = header.starts_with("id");
        let mut left: Vec<_> = text.split('\n').collect();
        let originals = crate::originals(input(&text), dataset, (1..1000).collect()).unwrap();
        let mut rows = 0;
        for original in originals.map(Result::unwrap) {
            rows += 1;
            for (line, part) in (original.line as usize - 1..).zip(original.text.split('\n')) {
                prop_assert_eq!(std::mem::take(&mut left[line]).trim(), part.trim());
            }
        }
        prop_assert_eq!(rows, loaded.rows.len() + loaded.rejects.len());
        let is_filler = |c: char| c.is_whitespace() || is_csv && ",\"".contains(c);
        prop_assert!(left[usize::from(is_csv)..].concat().chars().all(is_filler), "{:?}", left);
    }

    #[test]
    fn any_bytes_are_refused_or_give_each_row_one_fate(
        start in select(vec![&b""[..], b"id,item\n", b"id;qty\r", b"[{", b"{\"id\":", b"\xff\xfei\0d\0\n\0", b"PAR1\x15", b"PK\x03\x04"]),
        pieces in vec(prop_oneof![awkward(30).prop_map(String::into_bytes), vec(any::<u8>(), 0..9)], 0..60),
        settings in select(&["", "limits: {record_size: 1KiB}", "source: {header: false, escape: '\\', footer_lines: 1}"][..]),
        page_bytes in 1..40_usize,
    ) {
        let bytes = [start, &pieces.concat()].concat();
        let dataset = definition(&format!("{settings}\n{STOCK}"));
        let outcome = read_in(&dataset, &bytes, page_bytes);
        prop_assert_eq!(&outcome, &read_in(&dataset, &bytes, 1 << 20));
        match outcome {
            Err(refusal) => prop_assert!(!refusal.message.contains("gave up") && refusal.code != "internal"),
            Ok(Loaded { mut numbers, rejects, .. }) => {
                numbers.extend(rejects.iter().map(|reject| reject.original.row));
                numbers.sort_unstable();
                prop_assert!(numbers.iter().copied().eq(1..=numbers.len() as u64));
            }
        }
        if let Ok(draft) = infer(&dataset.name, &[("f".to_owned(), input(&bytes))], &<_>::default(), &[]) {
            let parsed = weir_dataset::Definition::parse(&draft);
            prop_assert!(parsed.is_ok(), "{:?}\n{}", parsed, draft);
        }
    }
}
