//! Sheets, and their kinds of cell.

use super::files::xlsx;
use super::{STOCK, read, refusal, with_column};

fn column(cells: &[&str]) -> Vec<u8> {
    let rows: String = cells.iter().zip(1..).map(|(cell, id)| format!("n:{id}|{cell}\n")).collect();
    xlsx(&[("s", &format!("id|v\n{rows}"))])
}

#[test]
fn the_first_visible_sheet_is_read_unless_another_is_named() {
    let book = xlsx(&[(".old", "id\n1"), ("March", "id\n2"), ("April", "id\n3")]);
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
