use chrono::{DateTime, FixedOffset, NaiveDate};
use proptest::prelude::*;

use super::*;
use crate::{Ambiguity, ColumnType, Convention, DateOrder, Evidence, Parser};

const AMBIGUOUS: Failure = Failure::Ambiguous(Ambiguity::DateOrder);

fn day(iso: &str) -> Result<i32, Failure> {
    Ok(iso.parse::<NaiveDate>().unwrap().to_epoch_days())
}

fn utc(iso: &str) -> Result<i64, Failure> {
    Ok(DateTime::parse_from_rfc3339(&format!("{iso}Z")).unwrap().timestamp_micros())
}

fn amsterdam() -> Parser {
    Parser { timezone: "Europe/Amsterdam".parse().unwrap(), ..Parser::default() }
}

fn ordered(date_order: Option<DateOrder>) -> Parser {
    Parser { convention: Convention { date_order, ..Convention::default() }, ..Parser::default() }
}

#[test]
fn a_date_loads_in_every_spelling_that_reads_one_way() {
    for text in [
        "2026-03-31",
        " 2026-3-31 ",
        "2026/03/31",
        "2026.03.31",
        "20260331",
        "31/03/2026",
        "3/31/2026",
        "31.3.2026",
        "31. 03. 2026",
        "31-Mar-2026",
        "31MAR2026",
        "31st march 2026",
        "March 31, 2026",
        "Mar. 31st 2026",
        "2026-Mar-31",
        "Tue, 31 Mar 2026",
        "Tuesday, March 31, 2026",
        "2026-03-31 00:00:00",
        "2026-03-31T00:00:00.000+09:00",
        "3/31/2026 12:00:00 AM",
    ] {
        assert_eq!(amsterdam().date(text.as_bytes()), day("2026-03-31"), "{text}");
    }
    assert_eq!(amsterdam().date(b"1 Sept 2026"), day("2026-09-01"));
    assert_eq!(amsterdam().date(b"0001-01-01"), Ok(*DATE_RANGE.start()));
    assert_eq!(amsterdam().date(b"9999-12-31"), Ok(*DATE_RANGE.end()));
}

#[test]
fn a_bad_date_names_its_fault() {
    for (failure, texts) in [
        (Failure::NotDate, &["", "soon", "46112", "2026-03", "March 2026", "31/03-2026"][..]),
        (Failure::NotDate, &["2026-03-31x", "12026-03-31", "1,3,2026", "2026-03-31 10"]),
        (Failure::NotOnCalendar, &["2026-02-29", "0000-00-00", "13/13/2026", "31032026"]),
        (Failure::NotOnCalendar, &["2026-31-03", "Mon, 31 Mar 2026"]),
        (Failure::TwoDigitYear, &["31/03/26", "31-Mar-26", "Mar 31, 26"]),
        (Failure::YearOutOfRange, &["0000-01-01"]),
        (Failure::TimeInDate, &["2026-03-31 00:00:01", "2026-03-31T22:00:00Z"]),
        (AMBIGUOUS, &["03/04/2026", "3.4.2026", "03-04-2026 00:00"]),
    ] {
        for text in texts {
            assert_eq!(amsterdam().date(text.as_bytes()), Err(failure), "{text}");
        }
    }
}

#[test]
fn a_known_order_is_followed_strictly() {
    let [day_first, month_first] =
        [DateOrder::DayFirst, DateOrder::MonthFirst].map(|order| ordered(Some(order)));
    assert_eq!(day_first.date(b"03/04/2026"), day("2026-04-03"));
    assert_eq!(month_first.date(b"03/04/2026"), day("2026-03-04"));
    assert_eq!(day_first.date(b"03/31/2026"), Err(Failure::WrongDateOrder(DateOrder::DayFirst)));
    assert_eq!(day_first.date(b"2026-03-04"), day("2026-03-04"));
    assert_eq!(ordered(None).date(b"07/07/2026"), day("2026-07-07"));
}

#[test]
fn only_dates_that_read_one_way_settle_a_column() {
    for (cells, expected) in [
        (&["01/02/2026", "13/02/2026 10:00"][..], Some(DateOrder::DayFirst)),
        (&["01/02/2026", "02/13/2026"], Some(DateOrder::MonthFirst)),
        (&["13/02/2026", "02/13/2026"], None),
        (&["07/07/2026", "2026-02-13", "13 Feb 2026", "31/02/2026", "13/02/26"], None),
    ] {
        let mut evidence = Evidence::default();
        for cell in cells {
            evidence |= Parser::default().evidence(ColumnType::Timestamp, cell.as_bytes());
        }
        assert_eq!(evidence.settle(Convention::default(), true).date_order, expected, "{cells:?}");
    }
}

#[test]
fn an_offset_in_any_spelling_wins_over_the_zone() {
    for text in [
        "2026-03-31T14:30:00Z",
        "2026-03-31t14:30:00z",
        "2026-03-31 14:30:00.000000000 UTC",
        "2026-03-31 14:30 GMT",
        "2026-03-31 14:30:00+00",
        "2026-03-31T20:00:00+05:30",
        "2026-03-31 20:00:00 +0530",
        "2026-03-31 09:30:00-05",
        "2026-03-31 09:30:00\u{2212}05:00",
        "2026-03-31 17:30 UTC+3",
        "2026-03-31 17:30:00 +0300 MSK",
        "2026-03-31T23:30:00+09:00[Asia/Tokyo]",
        "2026-03-31 09:30:00 America/Lima",
        "20260331T143000Z",
        "Tue, 31 Mar 2026 14:30:00 GMT",
        "Tue Mar 31 14:30:00 UTC 2026",
        "Tue Mar 31 16:30:00 +0200 2026",
        "Tue Mar 31 16:30:00 2026 +0200",
        "Tue Mar 31 2026 15:30:00 GMT+0100 (British Summer Time)",
        "31/Mar/2026:07:30:00 -0700",
        "3/31/2026 2:30:00 PM +00:00",
    ] {
        assert_eq!(amsterdam().timestamp(text.as_bytes()), utc("2026-03-31T14:30:00"), "{text}");
    }
}

#[test]
fn a_time_without_an_offset_is_local() {
    for (text, expected) in [
        ("2026-03-31", "2026-03-30T22:00:00"),
        ("2026-03-31 16:30:00,25", "2026-03-31T14:30:00.25"),
        ("2026-03-31 16:30:00.000001", "2026-03-31T14:30:00.000001"),
        ("20260331163000", "2026-03-31T14:30:00"),
        ("202603311630", "2026-03-31T14:30:00"),
        ("31.3.2026 16.30.00", "2026-03-31T14:30:00"),
        ("March 31, 2026 at 4:30\u{202f}p.m.", "2026-03-31T14:30:00"),
        ("3/31/2026, 12:05 AM", "2026-03-30T22:05:00"),
        ("3/31/2026 12pm", "2026-03-31T10:00:00"),
        ("2026-03-31 24:00", "2026-03-31T22:00:00"),
        ("2026-03-29 01:59:59", "2026-03-29T00:59:59"),
        ("2026-03-29 03:00:00", "2026-03-29T01:00:00"),
        ("2026-10-25 01:59:59", "2026-10-24T23:59:59"),
        ("2026-10-25 03:00:00", "2026-10-25T02:00:00"),
    ] {
        assert_eq!(amsterdam().timestamp(text.as_bytes()), utc(expected), "{text}");
    }
}

#[test]
fn a_bad_timestamp_names_its_fault() {
    for (text, failure) in [
        ("2026-03-29 02:00:00", Failure::SkippedTime),
        ("2026-03-29 02:30:00", Failure::SkippedTime),
        ("2026-10-25 02:00:00", Failure::RepeatedTime),
        ("2026-10-25 02:30:00", Failure::RepeatedTime),
        ("2026-03-31T14:30:00.123456789Z", Failure::SubMicrosecond),
        ("2026-03-31T14:30:00.0000000000001Z", Failure::SubMicrosecond),
        ("2016-12-31T23:59:60Z", Failure::NotOnCalendar),
        ("2026-03-31 24:01", Failure::NotOnCalendar),
        ("2026-03-31 14:30 PM", Failure::NotOnCalendar),
        ("2026-03-31 14:30 CST", Failure::UnknownZone),
        ("2026-03-31 14:30 Mars/Olympus", Failure::UnknownZone),
        ("9999-12-31T23:59:59-01:00", Failure::YearOutOfRange),
        ("2026-03-31T14:30:00+25:00", Failure::NotTimestamp),
        ("2026-03-31T14:30:00.", Failure::NotTimestamp),
        ("2026-03-31 14.30", Failure::NotTimestamp),
        ("1774967400", Failure::NotTimestamp),
        ("946601011200", Failure::NotTimestamp),
    ] {
        assert_eq!(amsterdam().timestamp(text.as_bytes()), Err(failure), "{text}");
    }
}

#[test]
fn a_declared_format_is_followed_strictly() {
    let mismatch = Err(Failure::FormatMismatch);
    for (format, text, expected) in [
        ("%d/%m/%Y", " 3/4/2026 ", utc("2026-04-02T22:00:00")),
        ("%d/%m/%y", "03/04/26", utc("2026-04-02T22:00:00")),
        ("%m/%Y", "04/2026", utc("2026-03-31T22:00:00")),
        ("%Y%j", "2026032", utc("2026-01-31T23:00:00")),
        ("%d %b %Y %I:%M %p", "03 APR 2026 2:30 pm", utc("2026-04-03T12:30:00")),
        ("%F %T.%f", "2026-04-03 14:30:00.5", utc("2026-04-03T12:30:00.5")),
        ("%F %T%.f", "2026-04-03 14:30:00", utc("2026-04-03T12:30:00")),
        ("%F %T,%3f", "2026-04-03 14:30:00,250", utc("2026-04-03T12:30:00.25")),
        ("%FT%TZ", "2026-04-03T14:30:00Z", utc("2026-04-03T14:30:00")),
        ("%FT%T%z", "2026-04-03T14:30:00Z", utc("2026-04-03T14:30:00")),
        ("%F %H %z", "2026-04-03 14 -01:00", utc("2026-04-03T15:00:00")),
        ("%a %b %e %T %Z %Y", "Fri Apr  3 14:30:00 UTC 2026", utc("2026-04-03T14:30:00")),
        ("%d/%m/%Y", "2026-04-03", mismatch),
        ("%d/%m/%Y", "03/04/26", mismatch),
        ("%d/%m/%y", "03/04/2026", mismatch),
        ("%d/%m/%Y", "04/13/2026", mismatch),
        ("%d/%m/%Y", "03/04/2026 10:00", mismatch),
        ("%Y%m%d", "2026111", mismatch),
        ("%F %T", "2016-12-31 23:59:60", Err(Failure::NotOnCalendar)),
        ("%F %T %Z", "2026-04-03 14:30:00 CST", Err(Failure::UnknownZone)),
        ("%F %T%.f", "2026-04-03 14:30:00.0000000001", Err(Failure::SubMicrosecond)),
    ] {
        let parser = Parser { format: Some(format.parse().unwrap()), ..amsterdam() };
        assert_eq!(parser.timestamp(text.as_bytes()), expected, "{text} as {format}");
    }
}

#[test]
fn a_format_that_cannot_work_is_refused() {
    for format in ["", "dd/MM/yyyy", "%d/%m", "%Y-%M-%d", "%F %H:%m", "%F %I:%M", "%s", "%Q", "%"] {
        assert!(format.parse::<DateFormat>().is_err(), "{format}");
    }
}

#[test]
fn an_epoch_is_read_in_its_declared_unit() {
    let parser = |unit| Parser { epoch: Some(unit), ..amsterdam() };
    for (unit, text, expected) in [
        (EpochUnit::Seconds, "1774967400", utc("2026-03-31T14:30:00")),
        (EpochUnit::Seconds, "1774967400.000001", utc("2026-03-31T14:30:00.000001")),
        (EpochUnit::Seconds, "20260331", utc("1970-08-23T11:52:11")),
        (EpochUnit::Seconds, "2026-03-31T14:30:00Z", utc("2026-03-31T14:30:00")),
        (EpochUnit::Milliseconds, "-500", utc("1969-12-31T23:59:59.5")),
        (EpochUnit::Microseconds, "1.7749674e15", utc("2026-03-31T14:30:00")),
        (EpochUnit::Nanoseconds, "1774967400000001000", utc("2026-03-31T14:30:00.000001")),
        (EpochUnit::Nanoseconds, "1774967400000000001", Err(Failure::SubMicrosecond)),
        (EpochUnit::Seconds, "1774967400000", Err(Failure::YearOutOfRange)),
    ] {
        assert_eq!(parser(unit).timestamp(text.as_bytes()), expected, "{text}");
    }
    assert_eq!(parser(EpochUnit::Seconds).date(b"1774908000"), day("2026-03-31"));
    assert_eq!(parser(EpochUnit::Seconds).date(b"1774967400"), Err(Failure::TimeInDate));
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn any_instant_reads_back_in_every_spelling_and_is_never_misread(
        micros in TIMESTAMP_RANGE.start() + MICROS_PER_DAY..TIMESTAMP_RANGE.end() - MICROS_PER_DAY,
        quarter_hours in -48..=56,
        (format, order) in prop::sample::select(vec![
            ("%Y-%m-%dT%H:%M:%S%.f%:z", None),
            ("%Y%m%dT%H%M%S%.6f%z", None),
            ("%A, %B %-d, %Y %-I:%M:%S%.9f %p %z", None),
            ("%d.%m.%Y %H:%M:%S%.f %:z", Some(DateOrder::DayFirst)),
            ("%-m/%-d/%Y %I:%M:%S%.f%P GMT%z", Some(DateOrder::MonthFirst)),
        ]),
    ) {
        let offset = FixedOffset::east_opt(quarter_hours * 900).unwrap();
        let local = DateTime::from_timestamp_micros(micros).unwrap().with_timezone(&offset);
        let text = local.format(format).to_string();
        let declared = Parser { format: Some(format.parse().unwrap()), ..amsterdam() };

        prop_assert_eq!(ordered(order).timestamp(text.as_bytes()), Ok(micros), "{}", text);
        prop_assert_eq!(declared.timestamp(text.as_bytes()), Ok(micros), "{}", text);
        let unaided = amsterdam().timestamp(text.as_bytes());
        prop_assert!([Ok(micros), Err(AMBIGUOUS)].contains(&unaided), "{}", text);
    }
}

#[test]
fn finer_digits_are_cut_and_never_rounded_if_that_is_asked_for() {
    let parser = Parser { cuts_timestamps: true, ..Parser::default() };
    let format = Parser { format: "%d.%m.%Y %T%.f".parse().ok(), ..parser.clone() };
    let epoch = Parser { epoch: Some(EpochUnit::Nanoseconds), ..parser.clone() };
    for (parser, text) in [
        (&parser, "1969-12-31T23:59:59.9999999Z"),
        (&parser, "Dec 31 1969 11:59:59.999999999999 PM"),
        (&format, "31.12.1969 23:59:59.999999999"),
        (&epoch, "-1"),
    ] {
        assert_eq!(parser.timestamp(text.as_bytes()), Ok(-1), "{text}");
    }
    assert_eq!(parser.date(b"2026-03-31T00:00:00.0000001"), Err(Failure::TimeInDate));
}
