use super::{expect, expect_in};

#[tokio::test]
async fn dates_have_parts_and_differences() {
    let table = "SELECT DATE '2025-12-31' AS d, TIMESTAMPTZ '2026-03-31T23:30:15Z' AS ts";
    expect(
        table,
        &[
            (
                "SELECT year(d), quarter(d), MONTH(ts), day(ts), hour(ts), second(ts) FROM t",
                "2025 4 3 31 23 15",
            ),
            (
                "SELECT date_add(d, INTERVAL '2 months'), date_add(d, 1) FROM t",
                "2026-02-28 2026-01-01",
            ),
            ("SELECT date_diff('year', d, ts), date_diff('quarter', d, ts) FROM t", "1 1"),
            ("SELECT date_diff('months', ts, d), date_diff('week', d, ts) FROM t", "-3 12"),
            ("SELECT date_diff('day', d, ts), date_diff('hour', d, ts) FROM t", "90 2183"),
            (
                "SELECT date_diff('second', TIMESTAMP '1969-12-31 23:59:59.9', DATE '1970-01-01')",
                "1",
            ),
            ("SELECT date_diff('day', d, NULL) FROM t", "NULL"),
            ("SELECT year(d), count(*) FROM t GROUP BY year(d) ORDER BY year(d)", "2025 1"),
            ("SELECT date_diff(d, ts) FROM t", "!write date_diff(unit, from, to)"),
            ("SELECT date_diff('age', d, ts) FROM t", "!needs its unit first"),
            (
                &format!(
                    "SELECT {}d{} FROM t",
                    "date_diff('month', d, ".repeat(30),
                    ")".repeat(30)
                ),
                "!too",
            ),
        ],
    )
    .await;
    let cases = [("month(ts)", "4"), ("date_diff('day', d, ts)", "91")];
    expect_in("Europe/Berlin", table, &cases).await;
}

#[tokio::test]
async fn a_group_has_a_value_by_its_greatest_order() {
    let table = "SELECT * FROM (VALUES (1, 'a', 1), (1, 'b', 3), (1, 'c', NULL), (2, NULL, 9), \
                 (2, 'e', 1), (3, 'f', NULL)) v(k, name, n)";
    expect(
        table,
        &[
            (
                "SELECT k, max_by(name, n), min_by(name, n) FROM t GROUP BY k ORDER BY k",
                "1 b a|2 NULL e|3 NULL NULL",
            ),
            ("SELECT max_by(name, n) FILTER (WHERE k = 1 OR n = 1) FROM t", "b"),
            ("SELECT max_by(name, n) OVER () FROM t", "!with no DISTINCT, ORDER BY or OVER"),
        ],
    )
    .await;
}

#[tokio::test]
async fn texts_are_hashed_and_searched() {
    expect(
        "SELECT 'order-17' AS s",
        &[
            (
                "SELECT md5('abc'), md5(NULL), md5(X'616263')",
                "900150983cd24fb0d6963f7d28e17f72 NULL 900150983cd24fb0d6963f7d28e17f72",
            ),
            (
                "SELECT sha256('abc')",
                "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad",
            ),
            (
                "SELECT regexp_extract(s, '[0-9]+'), regexp_extract(s, '(.*)-', 1) FROM t",
                "17 order",
            ),
            ("SELECT regexp_extract(s, 'x') = '', regexp_extract(NULL, 'x') FROM t", "true NULL"),
            ("SELECT regexp_extract(s, 'x', 1) FROM t", "!has no group 1"),
            ("SELECT sum(value) FROM generate_series(1, 4)", "10"),
        ],
    )
    .await;
}

#[tokio::test]
async fn json_is_read_without_losing_a_digit() {
    expect(
        r#"SELECT '{"n": 9007199254740993.10, "a.b": "x\ny", "l": [{"s": null}, 2]}' AS j"#,
        &[
            (
                "SELECT json_extract(j, '$.n'), json_extract(j, '$.l[0]') FROM t",
                r#"9007199254740993.10 {"s": null}"#,
            ),
            (
                "SELECT json_extract_string(j, 'a.b') = json_extract_string(j, '$.\"a.b\"') FROM t",
                "true",
            ),
            (
                "SELECT json_extract_string(j, '$.l[0].s'), json_extract(j, '$.l[7].x') FROM t",
                "NULL NULL",
            ),
            (
                "SELECT json_array_length(j, 'l'), json_array_length(j), json_keys(j) FROM t",
                "2 NULL [a.b, l, n]",
            ),
            (
                "SELECT json_type(i) FROM (SELECT unnest(json_array_elements(j, 'l')) AS i FROM t)",
                "object|number",
            ),
            ("SELECT json_valid(j), json_valid('{') FROM t", "true false"),
            ("SELECT to_json([named_struct('a', 1.50, 'b', NULL)])", r#"[{"a":1.50,"b":null}]"#),
            ("SELECT json_extract('{', '$')", "!is not JSON"),
            ("SELECT json_extract(j, '$.l[*]') FROM t", "!is not a path"),
        ],
    )
    .await;
}

#[tokio::test]
async fn arrays_have_lambdas_and_exact_sums() {
    let table = "SELECT [named_struct('price', 0.10, 'qty', 3), named_struct('price', 0.20, 'qty', 1)] \
                 AS lines, [9223372036854775807, 1] AS big, 2 AS n";
    let total = "array_sum(array_transform(lines, l -> l.price * l.qty))";
    let any = "array_any_match(lines, l -> l.qty > n AND l.price < 1)";
    let overflow = "array_transform(big, x -> x + 1)";
    expect(
        table,
        &[
            (&format!("SELECT {total}, {any}, lines[2].price FROM t"), "0.50 true 0.20"),
            (
                "SELECT array_sum([9007199254740993, NULL]), array_sum([0.5::DOUBLE])",
                "9007199254740993 0.5",
            ),
            ("SELECT array_sum(big) FROM t", "!"),
            (&format!("SELECT {overflow} FROM t"), "!"),
            ("SELECT array_avg(big) FROM t", "!works in floats"),
        ],
    )
    .await;
    let cases = [(total, "0.50"), (any, "true"), (overflow, "!"), ("range(n)", "!could fill")];
    expect_in("UTC", table, &cases).await;
}
