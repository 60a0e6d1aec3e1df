//! Sheets, and their kinds of cell.

use super::files::{xlsx, xlsx_with};
use super::infer::{draft, draft_of_sheet, load};
use super::{STOCK, read, refusal, with_column};

fn column(cells: &[&str]) -> Vec<u8> {
    let rows: String = cells.iter().zip(1..).map(|(cell, id)| format!("n:{id}|{cell}\n")).collect();
    xlsx(&[("s", &format!("id|v\n{rows}"))])
}

#[test]
fn the_first_visible_sheet_is_read_unless_another_is_named() {
    let book = xlsx(&[(".old", "id|qty\n1"), ("March", "id|qty\n2"), ("April", "id\n3")]);
    assert_eq!(read(STOCK, &book).is(&["2|~|~"], &[]).detected.sheet.as_deref(), Some("March"));
    read(&format!("source: {{sheet: april}}\n{STOCK}"), &book).is(&["3|~|~"], &[]);
    let refused = refusal(&format!("source: {{sheet: May}}\n{STOCK}"), &book);
    assert!(refused.code == "no_sheet" && refused.message.contains("\"April\""), "{refused}");
}

#[test]
fn titles_gaps_and_a_footer_are_not_rows() {
    let book = xlsx(&[("s", "Stock\n\n|ID|Qty\n|n:1|n:2|late\n\n|n:2|x\n|Total|n:2")]);
    let loaded = read(&format!("source: {{footer_lines: 1}}\n{STOCK}"), book);
    let loaded = loaded.is(&["1|~|2"], &["6 not_number"]);
    assert_eq!(loaded.rescued, [r#"{"column_4":"late"}"#]);
    assert_eq!(loaded.rejects[0].original.text, r#"{"ID":2,"Qty":"x"}"#);
    assert_eq!(loaded.detected.title_rows, 2);
}

#[test]
fn a_number_is_what_the_sheet_shows_unless_digits_are_in_doubt() {
    let book = column(&[
        "n:0.30000000000000004",
        "n:1.005",
        "n:99999999999999.98",
        "n:1E+17",
        "e:#DIV/0!",
    ]);
    read(&with_column("type: 'decimal(22,2)'"), &book).is(
        &["1|0.30", "3|99999999999999.98"],
        &["3 too_precise", "5 inexact_float", "6 sheet_error"],
    );
    assert_eq!(read(&with_column("type: float64"), &book).rows[0], "1|0.30000000000000004");
    read(&with_column("type: string"), column(&["n:420", "007", "b:1", "n:12345678901234567890"]))
        .is(&["1|420", "2|007", "3|true"], &["5 inexact_float"]);
}

#[test]
fn a_formula_without_its_result_is_not_null() {
    read(&with_column("type: int32"), column(&["f:A2*2", ""])).is(&["2|~"], &["2 sheet_error"]);
}

#[test]
fn date_cells_are_dates_whatever_the_format_for_text() {
    let book =
        column(&["d:46096", "d:46096.604166666664", "15.03.2026", "n:46096", "d:0.5", "d:-1"]);
    read(&with_column("type: date, format: '%d.%m.%Y'"), &book).is(
        &["1|2026-03-15", "3|2026-03-15"],
        &["3 time_in_date", "5 format_mismatch", "6 format_mismatch", "7 format_mismatch"],
    );
    let dataset = format!("source: {{timezone: Europe/Paris}}\n{}", with_column("type: timestamp"));
    assert_eq!(read(&dataset, &book).rows[1], "2|2026-03-15T13:30:00Z");
    let almost_midnight = column(&["d:46096.99999999999"]);
    read(&with_column("type: date"), almost_midnight).is(&["1|2026-03-16"], &[]);
}

#[test]
fn a_cut_or_altered_workbook_is_refused() {
    let mut book = column(&["a"]);
    assert_eq!(refusal(STOCK, &book[..book.len() - 30]).code, "damaged");
    book[90] ^= 1;
    assert_eq!(refusal(STOCK, &book).code, "damaged");
}

#[test]
fn a_sheet_without_the_table_is_named() {
    let refused = refusal(STOCK, xlsx(&[("Notes", "Read me"), ("Stock", "id\nn:1")]));
    assert!(refused.message.contains("\"Notes\"") && refused.message.contains("source.sheet"));
}

fn sample(format: &str) -> Vec<u8> {
    let folder = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases/workbooks");
    std::fs::read(format!("{folder}/stock.{format}")).unwrap()
}

#[test]
fn every_format_gives_what_the_sender_sees() {
    for format in ["xlsx", "xlsb", "xls", "ods"] {
        let (columns, loaded) = load(sample(format));
        let expected =
            "id int64, region string, zip string, sales_q1 int64, sales_q2 decimal(18,2)";
        assert!(columns.starts_with(expected), "{format}: {columns}");
        let rows: Vec<_> = loaded.rows.iter().map(|row| row.split('T').next().unwrap()).collect();
        let expected = [
            "1|North|00420|5|1.50|2026-03-15",
            "2|North|80331|6|2.25|2026-03-16",
            "3|Zoë|00007|7|~|2026-03-17",
        ];
        assert_eq!((rows, &*loaded.detected.format), (expected.into(), format));
    }
}

#[test]
fn a_workbook_of_any_format_that_is_cut_short_is_refused() {
    for format in ["xlsx", "xlsb", "xls", "ods"] {
        let book = sample(format);
        for length in [20, 600, book.len() / 2] {
            assert_eq!(refusal(STOCK, &book[..length]).code, "damaged", "{format} {length}");
        }
    }
}

#[test]
fn a_format_that_is_read_whole_has_a_limit_on_its_cells() {
    let limited = format!("limits: {{cells: 20}}\n{STOCK}");
    for format in ["xls", "ods"] {
        let refused = refusal(&limited, sample(format));
        assert!(refused.code == "cells" && refused.message.contains("`limits.cells`"), "{refused}");
    }
    assert_eq!(read(&limited, sample("xlsb")).rows.len(), 3);
}

#[test]
fn a_merged_cell_fills_its_range_and_makes_no_rows() {
    let rows = "id|item|qty\nn:1|bolt|n:5\nn:2||\nn:3||n:7\nn:4|nut|n:8\n||\nn:5|n:9|\nSpares";
    let book = xlsx(&[("s", &format!("{rows}\nmerge B2:B3 C2:C3 A5:A6 B5:B6 C5:C6 B7:C7 A8:C8"))]);
    read(STOCK, &book)
        .is(&["1|bolt|5", "2|bolt|5", "3|~|7", "4|nut|8", "5|9|9"], &["8 merged_row"]);
    assert_eq!(load(book).0, "id int64, item string, qty int64");

    let wide = xlsx(&[("s", "Stock\nid|item||qty\nn:1|bolt||n:5\nmerge A1:D1 B2:C2 B3:C3")]);
    assert_eq!(load(wide).1.rows, ["1|bolt|5"]);
}

#[test]
fn a_header_may_take_several_rows() {
    let data = "n:1|n:2|n:3|n:4|n:5\nn:6|n:7|n:8|n:9|n:10";
    let grouped = "id, in_a, in_b, out_a, out_b";
    for (header, merges, names) in [
        ("id|In||Out|\n|A|B|A|B", "A1:A2 B1:C1 D1:E1", grouped),
        ("id|In||Out|\n|A|B|A|B", "", grouped),
        ("|In||Out|\nid|A|B|A|B", "B1:C1 D1:E1", grouped),
        ("|In||Out|\nid|A|B|A|B", "", grouped),
        ("|In|In|Out|Out\nid|A|B|A|B", "", grouped),
        ("|In||Out|\n|A|B|A|B\nid", "B1:C1 D1:E1", grouped),
        ("Stock\nid|In||Out|\n|A|B|A|B\n|kg|kg|kg|kg", "A1:E1 A2:A3 B2:C2 D2:E2", grouped),
        (
            "id|In|||\n|n:2023|n:2024|n:2025|n:2026",
            "A1:A2 B1:E1",
            "id, in_2023, in_2024, in_2025, in_2026",
        ),
        (
            "Row|Unit|Net|Tax|Gross\nid|price|sum|rate|total",
            "",
            "row_id, unit_price, net_sum, tax_rate, gross_total",
        ),
        ("Stock||||Printed today\nid|a|b|c|d", "", "id, a, b, c, d"),
    ] {
        let (columns, loaded) = load(xlsx(&[("s", &format!("{header}\n{data}\nmerge {merges}"))]));
        assert_eq!(columns.replace(" int64", ""), names, "{header}");
        loaded.is(&["1|2|3|4|5", "6|7|8|9|10"], &[]);
    }
    let data = "shop|a|b\nx|closed|closed\ny|n:1|n:2\nz|n:3|n:4";
    assert_eq!(load(xlsx(&[("s", data)])).1.rows.len(), 3);
    // A column may go by the lower label alone.
    let book = xlsx(&[("s", "id|Stock|\n|Item|Qty\nn:1|bolt|n:5\nmerge A1:A2 B1:C1")]);
    assert_eq!(read(STOCK, book).is(&["1|bolt|5"], &[]).detected.header_rows, Some(2));
}

#[test]
fn units_under_the_header_are_no_row_but_a_bad_first_row_is_one() {
    let book =
        |second: &str| xlsx(&[("s", &format!("id|item|qty\n{second}\nn:1|a|n:2\nn:2|b|n:3"))]);
    for units in ["||pcs", "||(boxes)", "no.|-|kg/m²", "||EUR"] {
        read(STOCK, book(units)).is(&["1|a|2", "2|b|3"], &[]);
        assert_eq!(load(book(units)).0, "id int64, item string, qty int64");
    }
    for row in ["|nut|kg", "||n/a", "x||", "n:7||kg", "||many"] {
        assert_eq!(read(STOCK, book(row)).rejects.len(), 1, "{row}");
    }
}

#[test]
fn a_code_keeps_its_zeros_as_text_and_is_still_its_number() {
    let book = column(&["z:420", "z:123456", "z:1.5"]);
    read(&with_column("type: string"), &book).is(&["1|00420", "2|123456", "3|1.5"], &[]);
    read(&with_column("type: int32"), &book).is(&["1|420", "2|123456"], &["4 not_integer"]);
    assert_eq!(read("columns: [{name: id, type: int32}]", &book).rescued[0], r#"{"v":"00420"}"#);
}

#[test]
fn an_amount_has_the_currency_that_its_format_shows() {
    let book = column(&["€:1.005", "$:5", "€:6", "n:7"]);
    read(&with_column("type: 'decimal(9,3)'"), &book)
        .is(&["1|1.005", "3|6.000", "4|7.000"], &["3 wrong_currency"]);
    read(&with_column("type: string"), &book).is(&["1|1.005", "2|5", "3|6", "4|7"], &[]);
}

#[test]
fn the_zero_that_a_library_stores_for_a_formula_is_no_result() {
    let sheet = [("s", "id|v\nn:1|0:A2*2\nn:2|n:0\nn:3|6:A4*2")];
    let dataset = with_column("type: int32");
    read(&dataset, xlsx_with(&sheet, r#"<calcPr calcId="124519" fullCalcOnLoad="1"/>"#))
        .is(&["2|0", "3|6"], &["2 sheet_error"]);
    read(&dataset, xlsx(&sheet)).is(&["1|0", "2|0", "3|6"], &[]);
    read(&dataset, sample("formulas.xls")).is(&["2|5"], &["2 sheet_error"]);
}

fn months() -> Vec<u8> {
    xlsx(&[
        ("Jan", "id|item|qty\nn:1|a|n:2\nTotal||n:2"),
        ("Notes", "Mind the\nqty"),
        ("Feb", "February\nqty|id|item\nn:3|n:2|b\nx|n:3|c\nn:3|Total"),
        (".Copy", "id|item|qty\nn:9|z|n:9\nn:9|z|n:9"),
    ])
}

#[test]
fn a_table_that_goes_on_in_another_sheet_is_refused_until_the_sheets_are_chosen() {
    let refused = refusal(STOCK, months());
    assert!(refused.code == "several_sheets" && refused.message.contains("\"Feb\""), "{refused}");
    assert!(draft(&[&months()]).unwrap_err().to_string().contains("--sheet"));
    let with = |sheet| format!("source: {{sheet: '{sheet}', footer_lines: 1}}\n{STOCK}");
    read(&with("Jan"), months()).is(&["1|a|2"], &[]);
    read(&with("j*"), months()).is(&["1|a|2"], &[]);

    let loaded = read(&with("*"), months()).is(&["1|a|2", "2|b|3"], &["4 not_number"]);
    assert_eq!((&loaded.numbers[..], loaded.rejects[0].original.row), (&[1, 2][..], 3));
    assert!(loaded.rejects[0].reasons[0].message.contains("\"Feb\""));
    assert_eq!(loaded.detected.to_string(), "xlsx, sheets \"Jan\", \"Feb\"");
}

#[test]
fn a_sheet_with_most_of_the_columns_is_not_passed_over() {
    let book = xlsx(&[("Jan", "id|item|qty\nn:1|a|n:2"), ("Feb", "item|qty\nb|n:3")]);
    let refused = refusal(&format!("source: {{sheet: '*'}}\n{STOCK}"), book);
    assert!(refused.code == "missing_column" && refused.message.contains("\"Feb\""), "{refused}");
}

#[test]
fn a_page_of_notes_is_not_drafted_in_place_of_the_table() {
    let book = xlsx(&[("Notes", "Exported today\nBy hand"), ("Stock", "id|qty\nn:1|n:2")]);
    assert!(draft(&[&book]).unwrap_err().to_string().contains("\"Stock\" has a table"));
    assert!(draft_of_sheet(&[&book], Some("notes")).unwrap().contains("exported_today"));
}

#[test]
fn a_draft_of_several_sheets_keeps_their_names() {
    let book =
        xlsx(&[("Read me", "Notes"), ("Jan", "id|qty\nn:1|n:2"), ("Feb", "id|qty\nn:2|n:3")]);
    let draft = draft_of_sheet(&[&book], Some("*")).unwrap().replace("name: shop.stock\n", "");
    read(&draft, book).is(&["1|2|Jan", "2|3|Feb"], &[]);
}
