//! Text that is not plain CSV: other delimiters, escapes, logs and fixed positions.

use super::infer::{draft, load};
use super::{STOCK, read, refusal};

const FIXED: &str = "columns: [{name: id, type: int64, required: true, position: 1-4}, \
                     {name: item, type: string, position: 5-12}, \
                     {name: qty, type: int32, position: 13-16}]";

fn with_source(source: &str) -> String {
    format!("source: {{{source}}}\n{STOCK}")
}

#[test]
fn a_delimiter_may_have_several_characters() {
    for delimiter in ["||", "~|~", "::", "|#|", "¦", "~", "\x01"] {
        let text = "id,item,qty\n1,nut|washer,6\n2,,7\n3,\"a\nb\",8\n".replace(',', delimiter);
        let rows = ["1|nut|washer|6", "2|~|7", "3|a\nb|8"];
        let declared = format!("delimiter: \"{}\"", delimiter.replace('\x01', r"\x01"));
        read(&with_source(&declared), &text).is(&rows, &[]);
        read(STOCK, &text).is(&rows, &[]);
        let unquoted = text.replace("\"a\nb\"", "c");
        load(unquoted).1.is(&["1|nut|washer|6", "2|~|7", "3|c|8"], &[]);
    }
    let limited = format!("limits: {{record_size: 1KiB}}\n{}", with_source("delimiter: '||'"));
    let long = "9||x||9\n".repeat(200);
    read(&limited, format!("id||item||qty\n1||\"{long}\"||1\n2||b||2\n"))
        .is(&["2|b|2"], &["2 record_size"]);
}

#[test]
fn empty_fields_and_signs_in_values_are_no_delimiter() {
    for (text, rows) in [
        ("a|b|c\n1||3\n4||6\n", ["1|~|3", "4|~|6"]),
        ("a;b;c\n1;;3\n4;;6\n", ["1|~|3", "4|~|6"]),
        ("a,b\nx::y,1\nz::w,2\n", ["x::y|1", "z::w|2"]),
        ("path\n~/a\n~/b\n", ["~/a", "~/b"]),
    ] {
        load(text).1.is(&rows, &[]);
    }
}

#[test]
fn spark_escapes_only_inside_quotes() {
    let text = "id,item,qty\n1,\"3\\\" \\\\ x\",5\n2,C:\\temp\\,6\n3,\\\\host\\share,7\n";
    let rows = ["1|3\" \\ x|5", "2|C:\\temp\\|6", "3|\\\\host\\share|7"];
    read(&with_source(r"escape: '\'"), text).is(&rows, &[]);
    load(text).1.is(&rows, &[]);
    read(&with_source(r"escape: '\'"), "id,item\n1,dir\\\n2,b\n").is(&["1|dir\\|~", "2|b|~"], &[]);
}

#[test]
fn a_database_unload_has_escapes_and_nulls() {
    let text = "1\ta\\nb\\tc\t\\N\n2\t\\N\t6\n3\t\\\\N\t7\n4\t\"q C:\\\\new\t8\n\\.\n";
    let rows = ["1|a\nb\tc|~", "2|~|6", "3|\\N|7", "4|\"q C:\\new|8"];
    let source = r"header: false, delimiter: tab, quote: none, escape: '\', nulls: ['\N']";
    read(&with_source(source), text).is(&rows, &[]);
    load(text).1.is(&rows, &[]);
    load(format!("id\tnote\tqty\n{text}")).1.is(&rows, &[]);
    load("ada\tparis\nbo\t\\N\n").1.is(&["ada|paris", "bo|~"], &[]);
    load("1|a\\|b\\\\c|\\N\n2|d|3\n3|e|4\n").1.is(&["1|a|b\\c|~", "2|d|3", "3|e|4"], &[]);
    load("1\tone\\ntwo\n2\tb\n").1.is(&["1|one\ntwo", "2|b"], &[]);
}

#[test]
fn backslashes_in_ordinary_text_stay_text() {
    for value in [r"C:\new\table", r"CORP\nick", r#"{"1":"x\ny z"}"#, r"\\nas\reports", r"a \alpha"]
    {
        load(format!("id\tv\n1\t{value}\n")).1.is(&[&format!("1|{value}")], &[]);
    }
}

#[test]
fn a_backslash_and_n_is_null_in_any_column_of_a_draft() {
    load("id,item\n1,\\N\n2,\"a,b\"\n").1.is(&["1|~", "2|a,b"], &[]);
    load("id\titem\n1\t\\N\n2\t\"Big\" AC\\DC\n").1.is(&["1|~", "2|\"Big\" AC\\DC"], &[]);
    load("1\t\\N\n2\t\"say \"\"hi\"\"\"\n").1.is(&["1|~", "2|say \"hi\""], &[]);
    load("ada\x01\"a\\n\x01\\N\nbo\x01\\N\x01x\n").1.is(&["ada|\"a\\n|~", "bo|~|x"], &[]);
}

#[test]
fn a_log_is_read_by_its_fields_line() {
    let head = "#Software: IIS 10\r\n#Version: 1.0\r\n#Fields: date cs-uri sc-bytes\r\n";
    let text = format!("{head}2026-03-01 /a#b 12\r\n{head}2026-03-02 - -\r\n");
    let (columns, loaded) = load(&text);
    assert_eq!(columns, "date date, cs_uri string, sc_bytes int64");
    loaded.is(&["2026-03-01|/a#b|12", "2026-03-02|~|~"], &[]);

    read(STOCK, "#Version: 1.0\n#Fields: id item qty\n1\ta b\t2\n").is(&["1|a b|2"], &[]);
    read(STOCK, "#fields\tid\titem\n#types\tcount\tstring\n1\ta\n#close\tnow\n")
        .is(&["1|a|~"], &[]);
    let changed = "#Fields: id qty\n1 2\n#Fields: qty id\n3 4\n";
    assert_eq!(refusal(STOCK, changed).code, "second_header");
}

#[test]
fn fields_may_lie_at_fixed_positions() {
    let text = "0001bolt, M8   5\r\n\r\n0002Größe     16 late\r\n0003pin\r\n0004nut      1\r\nx";
    let loaded = read(FIXED, text)
        .is(&["1|bolt, M8|5", "2|Größe|16", "3|pin|~"], &["5 field_count", "6 not_number"]);
    assert_eq!(loaded.rescued[1], r#"{"position_17":"late"}"#);
    read(FIXED, "Stock\n\nid  item     qty\n--- ------- ----\n1   nut        2\n")
        .is(&["1|nut|2"], &[]);
    assert_eq!(refusal(FIXED, "id  qty     item\n1   2       nut\n").code, "wrong_position");
    assert_eq!(refusal(FIXED, "0001bolt       50002nut        6").code, "no_line_ends");
    let limited = format!("limits: {{record_size: 1KiB}}\n{FIXED}");
    read(&limited, format!("{}\n2\n", "1".repeat(5000))).is(&["2|~|~"], &["1 record_size"]);
}

#[test]
fn a_line_that_is_shifted_or_cut_is_rejected_and_a_page_break_is_none() {
    let spaced = "columns: [{name: id, type: int64, position: 1-3}, {name: item, type: string, position: 6-13}, {name: city, type: string, position: 14-21}]";
    let (header, rows) =
        (" id  item    city    \n", "  1  bolt    Bonn    \n  2  nut     Oslo    \n");
    let with = |last: &str| read(spaced, format!("{header}{rows}{last}"));
    let good = ["1|bolt|Bonn", "2|nut|Oslo"];
    with(" 400  pin     Rome\n").is(&good, &["4 field_count"]);
    with("400  pi").is(&good, &["4 field_count"]);
    read(spaced, format!("{header}  1  bolt    Bonn    \n400  pi"))
        .is(&good[..1], &["3 field_count"]);
    with("\x0c400  pin     Rome\n").is(&[good[0], good[1], "400|pin|Rome"], &[]);
    assert_eq!(refusal(spaced, " id  city  item\n  1  Bonn  bolt\n").code, "wrong_position");
}

#[test]
fn a_draft_of_fields_that_line_up_passes_over_a_title_and_a_count() {
    let table = " id  item     total\n  1  bolt      5.50\n 12  nut     116.00\n";
    for text in
        [format!("Orders of March 2026\n\n{table}"), format!("{table}\n(2 rows affected)\n")]
    {
        let (columns, loaded) = load(text);
        assert_eq!(columns, "id int64, item string, total decimal(18,2)");
        loaded.is(&["1|bolt|5.50", "12|nut|116.00"], &[]);
    }
}

#[test]
fn a_flat_opendocument_file_is_refused_by_name() {
    let text = "<?xml version=\"1.0\"?><office:document><a><b/><b/></a></office:document>";
    assert!(refusal(STOCK, text).message.contains("flat OpenDocument"));
}

#[test]
fn lines_that_were_padded_in_bytes_are_cut_in_bytes() {
    read(FIXED, "0001Größe 1005\n0002nut     1006\n").is(&["1|Größe|1005", "2|nut|1006"], &[]);
    read(FIXED, "0001Größe   1005\n0002nut     1006\n").is(&["1|Größe|1005", "2|nut|1006"], &[]);
}

#[test]
fn a_draft_finds_fields_that_line_up() {
    let rows =
        " 1  Smith, Ada   2026-03-01 10:00    5.50\n12  Bo           2026-03-02 11:00  116.00\n";
    let expected = ["1|Smith, Ada|2026-03-01T10:00:00Z|5.50", "12|Bo|2026-03-02T11:00:00Z|116.00"];
    let (columns, loaded) = load(format!("id  Full name    seen               total\n{rows}"));
    assert_eq!(columns, "id int64, full_name string, seen timestamp, total decimal(18,2)");
    loaded.is(&expected, &[]);
    let pandas = "id      name               at\n 1 Ada Smith 2026-03-01 10:00\n 2        Bo 2026-03-02 11:00\n";
    assert_eq!(load(pandas).0, "id int64, name string, at timestamp");
    load("1  bolt   5\n2  nut   16\n").1.is(&["1|bolt|5", "2|nut|16"], &[]);
}

#[test]
fn a_draft_of_a_single_column_says_that_it_is_likely_a_miss() {
    assert!(draft(&[b"id item\n1 bolt\n22 nut\n"]).unwrap().contains("Only one column"));
    assert!(!draft(&[b"id,item\n1,bolt\n"]).unwrap().contains("Only one column"));
}
