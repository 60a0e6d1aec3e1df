use proptest::prelude::*;

use crate::{Ambiguity, ColumnType, Convention, DecimalMark, Evidence, Failure, Parser};

const AMBIGUOUS: Failure = Failure::Ambiguous(Ambiguity::DecimalMark);
const MONEY: ColumnType = ColumnType::Decimal { precision: 18, scale: 2 };

fn parser(decimal: Option<DecimalMark>) -> Parser {
    Parser { convention: Convention { decimal, ..Convention::default() }, ..Parser::default() }
}

fn cents(mark: Option<DecimalMark>, text: &str) -> Result<i128, Failure> {
    parser(mark).decimal(text.as_bytes(), 18, 2)
}

/// Reads a column of cents as a reader would, once it has seen every cell.
fn column(cells: &[&str], dot_is_usual: bool) -> Vec<Result<i128, Failure>> {
    let mut parser = Parser::default();
    let mut evidence = Evidence::default();
    for cell in cells {
        evidence |= parser.evidence(MONEY, cell.as_bytes());
    }
    parser.convention = evidence.settle(parser.convention, dot_is_usual);
    cells.iter().map(|cell| parser.decimal(cell.as_bytes(), 18, 2)).collect()
}

#[test]
fn every_exact_spelling_loads() {
    for (expected, spellings) in [
        (0, &["0", "-0", "0.000", "0,000", "0e99999999999", "(0.00)"][..]),
        (50, &["0.5", ".5", ",5", "0,500", "5e-1", "$.50", "+0.50"]),
        (
            300,
            &["3", " 3 ", "\u{a0}3\t", "003", "3.", "3.0000000000000000000000000000000000000000"],
        ),
        (125_000, &["1250", "1.25e3", "1.250E+03", "1,25e3", "1 250", "1'250", "125000e\u{2212}2"]),
        (123_456, &["1,234.56", "1.234,56", "1 234,56", "1\u{a0}234.56", "1\u{202f}234,56"]),
        (123_456, &["$1,234.56", "1.234,56 €", "CHF 1’234.56", "R$ 1.234,56", "1234,56 zł"]),
        (123_456_700, &["1,234,567", "1.234.567", "12,34,567", "₹12,34,567.00"]),
        (125_000, &["1250,-", "1.250,-", "1'250.\u{2013}", "€ 1.250,--", "1 250,- Kč"]),
        (-500, &["-5,-", "5-", "-€5,-"]),
        (-550, &["-5.5", "\u{2212}5.5", "5.50-", "(5.50)", "( 5,5 )", "- 5.5"]),
        (-550, &["-$5.50", "$-5.50", "($5.50)", "$(5.50)", "-5,50 €", "5,50- EUR", "(5.5 USD)"]),
        (999_999_999_999_999_999, &["9999999999999999.99"]),
    ] {
        for text in spellings {
            assert_eq!(cents(None, text), Ok(expected), "{text}");
        }
    }
}

#[test]
fn what_is_not_plainly_one_number_is_refused() {
    for text in [
        "",
        " ",
        "-",
        ".",
        "$",
        "NA",
        "NaN",
        "inf",
        "0x10",
        "1_000",
        "5%",
        "5k",
        "5 Mio",
        "5¢",
        "1e",
        "e5",
        "1e1.5",
        "--5",
        "-5-",
        "(-5)",
        "(5",
        "+-5",
        "$5€",
        "$$5",
        ",-",
        "5,5,-",
        "5, -",
        "5,",
        "1 2",
        "12 34",
        "1,23,4",
        "1234,567.8",
        "1,2345.6",
        "01,234.5",
        "1,234 567.8",
        "1.2.3",
        "1,234.567,8",
        "12.34.567",
        "1,,234",
        "1 234e2",
        "kr.50",
        "2026-03-31",
        "١٢",
    ] {
        assert_eq!(cents(None, text), Err(Failure::NotNumber), "{text}");
    }
}

#[test]
fn no_digit_is_ever_lost() {
    let dot = Some(DecimalMark::Dot);
    for text in ["1.005", "-0.004", "1e-3", "1e-99999999999", &format!("0.{}", "1".repeat(99))] {
        assert_eq!(cents(dot, text), Err(Failure::TooPrecise { scale: 2 }), "{text}");
    }
    for text in ["10000000000000000.00", "1e16", "-1e39", "1e99999999999", &"9".repeat(99)] {
        assert_eq!(cents(dot, text), Err(Failure::OutOfRange(MONEY)), "{text}");
    }
    let widest = "9".repeat(38);
    assert_eq!(parser(dot).decimal(widest.as_bytes(), 38, 0), Ok(10i128.pow(38) - 1));
    assert_eq!(parser(dot).decimal(b"0.5", 38, 38), Ok(5 * 10i128.pow(37)));
}

#[test]
fn integers_are_exact_to_their_limits() {
    let too_big = Err(Failure::OutOfRange(ColumnType::Int64));
    for (text, expected) in [
        ("010", Ok(10)),
        ("3.0", Ok(3)),
        ("12E3", Ok(12_000)),
        ("9007199254740993.0", Ok(9_007_199_254_740_993)),
        ("9223372036854775807", Ok(i64::MAX)),
        ("-9223372036854775808", Ok(i64::MIN)),
        ("9223372036854775808", too_big),
        ("18446744073709551617", too_big),
        ("1.5", Err(Failure::Fraction)),
        ("1.000", Err(AMBIGUOUS)),
        ("1,250", Err(AMBIGUOUS)),
    ] {
        assert_eq!(parser(None).int64(text.as_bytes()), expected, "{text}");
    }
    assert_eq!(parser(None).int32(b"-2147483648"), Ok(i32::MIN));
    assert_eq!(parser(None).int32(b"2147483648"), Err(Failure::OutOfRange(ColumnType::Int32)));
}

#[test]
fn a_known_mark_is_followed_strictly() {
    let (dot, comma) = (DecimalMark::Dot, DecimalMark::Comma);
    for (mark, text, expected) in [
        (dot, "1.250", Ok(125)),
        (dot, "1,250", Ok(125_000)),
        (dot, "1,25", Err(Failure::WrongDecimalMark(dot))),
        (comma, "1.250", Ok(125_000)),
        (comma, "1,250", Ok(125)),
        (comma, "2,345", Err(Failure::TooPrecise { scale: 2 })),
        (comma, "1.25", Err(Failure::WrongDecimalMark(comma))),
    ] {
        assert_eq!(cents(Some(mark), text), expected, "{text}");
    }
}

#[test]
fn the_rest_of_the_column_settles_a_number_that_reads_two_ways() {
    for dot_is_usual in [false, true] {
        assert_eq!(column(&["1.250", "2,5"], dot_is_usual), [Ok(125_000), Ok(250)]);
        assert_eq!(column(&["1,250", "2.5"], dot_is_usual), [Ok(125_000), Ok(250)]);
        assert_eq!(column(&["1,250", "1.000.000"], dot_is_usual), [Ok(125), Ok(100_000_000)]);
        assert_eq!(column(&["1,250", "7", "1 000"], dot_is_usual)[0], Err(AMBIGUOUS));
    }
}

#[test]
fn conflicting_evidence_settles_nothing() {
    assert_eq!(column(&["1.250", "2,5", "2.5"], true), [Err(AMBIGUOUS), Ok(250), Ok(250)]);
}

#[test]
fn a_dot_is_presumed_only_where_it_is_usual() {
    assert_eq!(column(&["1.250", "$1.250"], true), [Ok(125), Ok(125)]);
    assert_eq!(column(&["1.250"], false), [Err(AMBIGUOUS)]);
}

#[test]
fn an_impossible_reading_does_not_hand_the_value_to_the_other() {
    assert_eq!(column(&["1.005"], true), [Err(Failure::TooPrecise { scale: 2 })]);
    assert_eq!(column(&["1.005"], false), [Err(AMBIGUOUS)]);
}

#[test]
fn a_float_must_give_back_its_digits() {
    let out_of_range = Err(Failure::OutOfRange(ColumnType::Float64));
    for (text, expected) in [
        ("0.1", Ok(0.1)),
        ("0.10000000000000001", Ok(0.1)),
        ("1.000000000000000056e-01", Ok(0.1)),
        ("0.30000000000000004", Ok(0.1 + 0.2)),
        ("1125899906842624.2", Ok(2f64.powi(50) + 0.25)),
        ("1125899906842624.3", Ok(2f64.powi(50) + 0.25)),
        ("(1.234,5)", Ok(-1234.5)),
        ("5e-324", Ok(5e-324)),
        ("-Infinity", Ok(f64::NEG_INFINITY)),
        ("1.250", Err(AMBIGUOUS)),
        ("9007199254740993", Err(Failure::TooPreciseForFloat)),
        (&format!("0.{}", "3".repeat(70_000)), Err(Failure::TooPreciseForFloat)),
        ("1e309", out_of_range),
        ("1e-400", out_of_range),
        ("n/a", Err(Failure::NotNumber)),
    ] {
        assert_eq!(parser(None).float64(text.as_bytes()), expected, "{text:.30}");
    }
    assert!(parser(None).float64(b"NaN").unwrap().is_nan());
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn money_reads_back_in_every_style_and_is_never_misread(
        amount in prop_oneof![-999_999_999_999i64..999_999_999_999, -999_999i64..999_999],
        (mark, group) in prop::sample::select(vec![
            (DecimalMark::Dot, ""), (DecimalMark::Dot, ","), (DecimalMark::Dot, "'"),
            (DecimalMark::Comma, ""), (DecimalMark::Comma, "."), (DecimalMark::Comma, "\u{a0}"),
        ]),
        zeros in 0..3usize,
        negative in prop::sample::select(vec!["-#", "(#)", "#-", "\u{2212}#"]),
        currency in prop::sample::select(vec!["#", "$#", "# €", "EUR #"]),
    ) {
        let mut whole = (amount.abs() / 100).to_string();
        for at in (1..whole.len()).rev().skip(2).step_by(3) {
            whole.insert_str(at, group);
        }
        let fraction = format!("{:02}{}", amount.abs() % 100, "0".repeat(zeros));
        let text = currency.replace('#', &format!("{whole}{}{fraction}", mark.as_char()));
        let text = if amount < 0 { negative.replace('#', &text) } else { text };

        prop_assert_eq!(cents(Some(mark), &text), Ok(amount.into()), "{}", text);
        prop_assert!([Ok(amount.into()), Err(AMBIGUOUS)].contains(&cents(None, &text)), "{}", text);
    }

    #[test]
    fn the_fast_path_agrees_with_the_slow_one(
        text in "-?[0-9]{0,17}[.,]?[0-9]{0,5}",
        mark in prop::sample::select(vec![None, Some(DecimalMark::Dot), Some(DecimalMark::Comma)]),
        presume_dot: bool,
        scale in 0..=30u8,
    ) {
        let mut parser = parser(mark);
        parser.convention.presume_dot = presume_dot;
        let padded = format!(" {text}");
        let (fast, slow) = (text.as_bytes(), padded.as_bytes());
        prop_assert_eq!(parser.decimal(fast, 30, scale), parser.decimal(slow, 30, scale));
        prop_assert_eq!(parser.int64(fast), parser.int64(slow));
        prop_assert_eq!(parser.float64(fast), parser.float64(slow));
    }

    #[test]
    fn any_float_that_a_program_prints_reads_back(float: f64) {
        for text in [format!("{float}"), format!("{float:e}"), format!("{float:.16e}")] {
            prop_assert_eq!(parser(Some(DecimalMark::Dot)).float64(text.as_bytes()), Ok(float));
        }
    }
}
