use super::{expect, expect_in};

const END: &str = "SELECT TIMESTAMPTZ '9999-12-31 23:59:59Z' AS ts, DATE '9999-12-31' AS day";

#[tokio::test]
async fn the_usual_end_date_works_in_every_function_and_comparison() {
    let cases = [
        (
            "SELECT date_trunc('month', ts), date_trunc('week', ts) FROM t",
            "9999-12-01T00:00:00Z 9999-12-27T00:00:00Z",
        ),
        (
            "SELECT date_trunc('quarter', day), date_trunc('hour', ts) FROM t",
            "9999-10-01T00:00:00 9999-12-31T23:00:00Z",
        ),
        ("SELECT date_trunc('year', TIMESTAMP '0001-02-03 04:05:06')", "0001-01-01T00:00:00"),
        (
            "SELECT date_bin(INTERVAL '1 day', ts), date_bin('1 hour', ts, '2000-01-01 00:30:00') FROM t",
            "9999-12-31T00:00:00Z 9999-12-31T23:30:00Z",
        ),
        ("SELECT to_char(ts, '%F %R'), to_char(day, '%F') FROM t", "9999-12-31 23:59 9999-12-31"),
        (
            "SELECT ts > day, ts > '2026-01-01', ts > now(), ts BETWEEN day AND '9999-12-31 23:59:59' FROM t",
            "true true true true",
        ),
        (
            "SELECT coalesce(ts, now()), least(ts, day) FROM t",
            "9999-12-31T23:59:59Z 9999-12-31T00:00:00Z",
        ),
        (
            "SELECT extract(epoch FROM ts - day), day::TIMESTAMP, extract(year FROM '9999-12-31') FROM t",
            "86399.0 9999-12-31T00:00:00 9999",
        ),
        (
            "SELECT to_timestamp('9999-12-31'), to_timestamp('31.12.9999', '%Y', '%d.%m.%Y'), to_unixtime(ts) FROM t",
            "9999-12-31T00:00:00Z 9999-12-31T00:00:00Z 253402300799",
        ),
        (
            "SELECT max(x) FROM (SELECT now() AS x UNION ALL SELECT ts FROM t)",
            "9999-12-31T23:59:59Z",
        ),
        ("SELECT 1700000000::TIMESTAMP, TRY_CAST('soon' AS TIMESTAMP)", "2023-11-14T22:13:20 NULL"),
        ("SELECT date_trunc('fortnight', ts) FROM t", "!date_trunc has no unit \"fortnight\""),
        ("SELECT ts > 'soon' FROM t WHERE false", "!soon"),
    ];
    expect(END, &cases).await;
}

#[tokio::test]
async fn spans_are_compared_and_added_by_their_length() {
    let table = "SELECT TIMESTAMPTZ '2026-01-01' AS a, TIMESTAMPTZ '2026-01-03' AS b";
    let cases = [
        (
            "SELECT b - a > INTERVAL '1 day', b - a = INTERVAL '2 days', b - a < INTERVAL '1 month' FROM t",
            "true true true",
        ),
        (
            "SELECT a::DATE + INTERVAL '12 hours', a::DATE + INTERVAL '1 day', a::DATE + 1 FROM t",
            "2026-01-01T12:00:00 2026-01-02 2026-01-02",
        ),
        (
            "SELECT extract(epoch FROM sum(b - a)), extract(epoch FROM avg(b - a)) FROM t",
            "172800.0 172800.0",
        ),
        (
            "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 50) SELECT sum(TIMESTAMP '9999-12-31' - a) FROM t, n",
            "!sum() overflows",
        ),
        (
            "WITH RECURSIVE m(day) AS (SELECT date_trunc('month', b::DATE) FROM t UNION ALL SELECT day + INTERVAL '1 month' FROM m WHERE day < '2026-02-01') SELECT max(day) FROM m",
            "2026-02-01T00:00:00",
        ),
    ];
    expect(table, &cases).await;
    let cases = [
        (
            "SELECT INTERVAL '36 hours' > INTERVAL '1 day', to_timestamp(253402214400)",
            "true 9999-12-31T00:00:00Z",
        ),
        ("SELECT sum(INTERVAL '1 month -2 days -3 hours') FROM t", "2 mons -4 days -6 hours"),
        ("SELECT sum(INTERVAL '2000000 hours') FROM t", "!sum() overflows"),
    ];
    expect("VALUES (1), (2)", &cases).await;
}

/// Half past midnight in Vancouver, which stays on summer time from 2026; and the same in 2100.
const INSTANTS: &str = "SELECT column1::TIMESTAMPTZ AS ts, column2 AS text FROM (VALUES
    ('2026-12-15 07:30:00Z', '2026-12-15 00:30:00'), ('2100-07-01 07:30:00Z', '2100-07-01 00:30:00'))";

#[tokio::test]
async fn a_query_uses_the_same_zones_as_a_file() {
    let cases = [
        (
            "SELECT ts AT TIME ZONE 'America/Vancouver' FROM t",
            "2026-12-15T00:30:00|2100-07-01T00:30:00",
        ),
        ("SELECT ts AT TIME ZONE 'Europe/Paris' FROM t", "2026-12-15T08:30:00|2100-07-01T09:30:00"),
        (
            "SELECT text::TIMESTAMP AT TIME ZONE 'America/Vancouver' FROM t",
            "2026-12-15T07:30:00Z|2100-07-01T07:30:00Z",
        ),
        ("SELECT (text || ' America/Vancouver')::TIMESTAMPTZ = ts FROM t", "true|true"),
        ("SELECT to_timestamp(text || ' America/Vancouver', '%F %T %Z') = ts FROM t", "true|true"),
        (
            "SELECT from_unixtime(to_unixtime(ts), 'America/Vancouver')::DATE FROM t",
            "2026-12-15|2100-07-01",
        ),
        (
            "SELECT TIMESTAMPTZ '2026-12-15 19:00:00Z' AT TIME ZONE 'America/Vancouver'",
            "2026-12-15T12:00:00",
        ),
        ("SELECT ts AT TIME ZONE '+02:00' FROM t LIMIT 1", "2026-12-15T09:30:00"),
        ("SELECT ts AT TIME ZONE 'Paris' FROM t", "!\"Paris\" is not a time zone"),
    ];
    expect(INSTANTS, &cases).await;
}

#[tokio::test]
async fn a_rule_sees_every_time_on_the_clocks_of_its_dataset() {
    let cases = [
        ("ts::DATE", "2026-12-15|2100-07-01"),
        ("ts::TIME", "00:30:00|00:30:00"),
        ("ts::VARCHAR", "2026-12-15T00:30:00-07:00|2100-07-01T00:30:00-07:00"),
        ("concat(ts, '')", "2026-12-15T00:30:00-07:00|2100-07-01T00:30:00-07:00"),
        ("to_char(ts, '%R %z')", "00:30 -0700|00:30 -0700"),
        ("extract(hour FROM ts) || ' ' || extract(timezone_hour FROM ts)", "0 -7|0 -7"),
        ("extract(epoch FROM ts) = to_unixtime(text)", "true|true"),
        ("date_trunc('day', ts)", "2026-12-15T07:00:00Z|2100-07-01T07:00:00Z"),
        ("to_date(ts) = ts::DATE AND to_local_time(ts) = ts", "true|true"),
        ("ts = text AND ts = text::TIMESTAMP AND ts = to_timestamp(text)", "true|true"),
        ("ts = to_timestamp_seconds(text, '%F %T') AND ts > ts::DATE", "true|true"),
        ("from_unixtime(to_unixtime(ts))::DATE", "2026-12-15|2100-07-01"),
        ("ts - INTERVAL '1 year'", "2025-12-15T08:30:00Z|2099-07-01T07:30:00Z"),
        ("ts + (ts - ts::DATE)", "2026-12-15T08:00:00Z|2100-07-01T08:00:00Z"),
        ("text::TIMESTAMP AT TIME ZONE 'Asia/Tokyo' = ts - INTERVAL '16 hours'", "true|true"),
        // The first run of the repeated hour.
        (
            "CAST('2025-11-02T01:30:00-07:00' AS TIMESTAMP)",
            "2025-11-02T08:30:00Z|2025-11-02T08:30:00Z",
        ),
    ];
    expect_in("America/Vancouver", INSTANTS, &cases).await;
}
