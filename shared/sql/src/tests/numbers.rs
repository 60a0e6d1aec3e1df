use super::{expect, expect_in};

const INTEGERS: &str = "
    SELECT column1 AS id, column2::INT AS qty, column3::INT AS cents, column4 AS big FROM (VALUES
        (1, 30000, 99900, 9000000000000000000),
        (2, 2, 5, 9000000000000000001),
        (3, -2147483648, 1, -9000000000000000000))";

#[tokio::test]
async fn integers_never_wrap() {
    let cases = [
        (
            "SELECT sum(qty * cents) FROM t",
            "!`*` overflows its integer type; CAST an operand to BIGINT",
        ),
        ("SELECT sum(qty::BIGINT * cents) FROM t WHERE id = 1", "2997000000"),
        ("SELECT big + big FROM t", "!`+` overflows int64"),
        ("SELECT 9000000000000000000 + 9000000000000000000", "!overflows"),
        ("SELECT id FROM t WHERE big - 1000000000000000000 < 0", "!overflows"),
        ("SELECT -qty FROM t", "!overflows"),
        ("SELECT qty / (-1)::INT FROM t", "!overflows"),
        ("SELECT id << 63 FROM t", "!overflows"),
        ("SELECT id << 2, big >> 64 FROM t WHERE id = 2", "8 0"),
        (
            "SELECT rank() OVER (ORDER BY id) - rank() OVER (ORDER BY id DESC) AS n FROM t ORDER BY n",
            "-2|0|2",
        ),
        ("SELECT (SELECT max(a.big + t.big) FROM t a WHERE a.id = t.id) FROM t", "!"),
        ("SELECT id FROM t WHERE id IN (SELECT big * 2 FROM t)", "!overflows"),
    ];
    expect(INTEGERS, &cases).await;
}

#[tokio::test]
async fn a_sum_is_right_or_fails_however_it_is_taken() {
    let too_large = "!sum() overflows int64; CAST an operand to DECIMAL(38,0)";
    let cases = [
        ("SELECT sum(big) FROM t", "9000000000000000001"),
        ("SELECT sum(big) FROM t WHERE id < 3", too_large),
        ("SELECT sum(big::DECIMAL(38,0)) FROM t WHERE id < 3", "18000000000000000001"),
        ("SELECT id < 3, sum(big) FROM t GROUP BY 1", too_large),
        (
            "SELECT id < 3, sum(id) FROM t GROUP BY ROLLUP (id < 3) ORDER BY 1",
            "false 3|true 3|NULL 6",
        ),
        ("SELECT sum(DISTINCT big) FROM t WHERE id < 3", too_large),
        ("SELECT sum(DISTINCT id % 2), sum(id) FILTER (WHERE id > 1) FROM t", "1 5"),
        ("SELECT sum(big) OVER (ORDER BY id) FROM t", too_large),
        ("SELECT sum(big) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t", too_large),
        ("SELECT sum(id) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id", "1|3|5"),
        (
            "SELECT sum(DISTINCT id % 2) OVER (ORDER BY id ROWS 1 PRECEDING) FROM t ORDER BY id",
            "1|1|1",
        ),
        ("SELECT id FROM t GROUP BY id HAVING sum(big) < 0", "3"),
        ("SELECT (SELECT sum(a.id) FROM t a WHERE a.id = t.id + 1) FROM t ORDER BY id", "2|3|NULL"),
        (
            "SELECT (SELECT count(*) + coalesce(sum(a.id), 0) FROM t a WHERE a.id = t.id + 1) FROM t ORDER BY id",
            "3|4|0",
        ),
        ("SELECT sum(9e37::DECIMAL(38,0)) FROM t", "!sum() overflows decimal(38,0)"),
        ("SELECT sum(4e37::DECIMAL(38,0)) FROM t", "!sum() overflows decimal(38,0)"),
        ("SELECT 6e37::DECIMAL(38,0) + 6e37::DECIMAL(38,0)", "!overflows decimal(38,0)"),
        ("SELECT sum(1e308 + id) FROM t", "!sum() cannot take 1e308"),
        ("SELECT arrow_typeof(sum(qty)), arrow_typeof(sum(1.5)) FROM t", "Int64 Decimal128(12, 1)"),
    ];
    expect(INTEGERS, &cases).await;
}

const FLOATS: &str = "
    SELECT column1 AS id, column2::DOUBLE AS f FROM (VALUES
        (1, '150280.17'), (2, '1e-20'), (3, '2e15'), (4, 'NaN'), (5, '0.30000000000000004'))";

#[tokio::test]
async fn a_float_equals_its_own_literal_wherever_they_meet() {
    let cases = [
        ("SELECT id FROM t WHERE f = 150280.17", "1"),
        ("SELECT id FROM t WHERE 0.30000000000000004 = f", "5"),
        ("SELECT id FROM t WHERE f > 0.0 ORDER BY id", "1|2|3|4|5"),
        ("SELECT id FROM t WHERE f > 1e-300 AND f < 1e300 ORDER BY id", "1|2|3|5"),
        ("SELECT id FROM t WHERE f BETWEEN 0.00000000000000000001 AND 0.3", "2"),
        ("SELECT id FROM t WHERE f IN (150280.17, 1e-20, 7, 8, 9.5) ORDER BY id", "1|2"),
        ("SELECT id FROM t WHERE f IN (SELECT 150280.17)", "1"),
        ("SELECT id FROM t WHERE f = ANY (SELECT 150280.17)", "1"),
        ("SELECT id FROM t WHERE f = (SELECT 150280.17)", "1"),
        ("SELECT id FROM t JOIN (SELECT 150280.17 AS f) u USING (f)", "1"),
        ("SELECT id FROM t WHERE (f, id) IN (SELECT 150280.17, 1)", "1"),
        ("SELECT * FROM (VALUES (1.5), (1e-20::DOUBLE))", "1.5|1e-20"),
        ("SELECT f FROM t INTERSECT SELECT 150280.17", "150280.17"),
        ("SELECT x FROM (SELECT 0.5 AS x UNION ALL SELECT f FROM t) WHERE x < 0.1", "1e-20"),
        (
            "SELECT CASE f WHEN 150280.17 THEN 0.5 ELSE f END FROM t WHERE id < 3 ORDER BY id",
            "0.5|1e-20",
        ),
        (
            "SELECT coalesce(f, 0.0), greatest(f, 0.0), nullif(f, 0.0) FROM t WHERE id = 2",
            "1e-20 1e-20 1e-20",
        ),
        (
            "SELECT id FROM (SELECT id, coalesce(f, 0.0) AS g FROM t) a WHERE EXISTS (SELECT 1 FROM t WHERE t.f = a.g AND t.id = 2)",
            "2",
        ),
        ("SELECT 0.1 + 0.2, arrow_typeof(1.10 * 3)", "0.3 Decimal128(24, 2)"),
    ];
    expect(FLOATS, &cases).await;
    let rules = [("f <= 150280.17 AND f > 0.0", "true|true|false|false|true")];
    expect_in("UTC", FLOATS, &rules).await;
}

#[tokio::test]
async fn finite_floats_never_give_an_infinity_or_nan() {
    let cases = [
        ("SELECT f / 0 FROM t WHERE id = 1", "!division by zero"),
        ("SELECT f % 0 FROM t WHERE id = 1", "!division by zero"),
        ("SELECT (f - f) / (f - f) FROM t WHERE id = 1", "!division by zero"),
        (
            "SELECT f / nullif(0, 0), CASE WHEN id > 9 THEN f / 0 END FROM t WHERE id = 1",
            "NULL NULL",
        ),
        ("SELECT f * 1e300 FROM t", "!overflows float64"),
        ("SELECT exp(f) FROM t", "!exp(150280.17) is not a finite number"),
        ("SELECT ln(f - f) FROM t", "!"),
        ("SELECT acos(f) FROM t", "!not a finite number"),
        ("SELECT stddev(f * 1e150) FROM t WHERE id < 4", "!stddev() cannot take"),
        ("SELECT f + 1, sqrt(f), sum(f) OVER () FROM t WHERE id = 4", "NaN NaN NaN"),
        ("SELECT (f * 1e100)::REAL FROM t", "!overflows float32"),
        ("SELECT '1e999'::DOUBLE", "!1e999 overflows float64"),
        ("SELECT '-Infinity'::DOUBLE::REAL", "-inf"),
        ("SELECT 1e999", "!too large"),
    ];
    expect(FLOATS, &cases).await;
}

#[tokio::test]
async fn a_value_that_has_left_a_frame_leaves_no_trace() {
    let table = "SELECT column1 AS id, column2::DOUBLE AS f FROM (VALUES
        (1, '1e20'), (2, '1'), (3, '2'), (4, 'NaN'), (5, NULL), (6, '4'), (7, '8'))";
    let cases = [(
        "SELECT sum(f) OVER w, avg(f) OVER w FROM t WINDOW w AS (ORDER BY id ROWS 1 PRECEDING) ORDER BY id",
        "1e20 1e20|1e20 5e19|3.0 1.5|NaN NaN|NaN NaN|4.0 4.0|12.0 6.0",
    )];
    expect(table, &cases).await;
}

#[tokio::test]
async fn quotients_and_averages_round_half_away_from_zero() {
    let table = "SELECT column1 AS id, column2::DECIMAL(18,2) AS amount FROM (VALUES (1, 1), (2, 1), (3, 0))";
    let cases = [
        (
            "SELECT 2.00 / 3, -2.00 / 3, 1.00 / 3, 2.00 / -3.0",
            "0.666667 -0.666667 0.333333 -0.666667",
        ),
        (
            "SELECT 0.01 / 32, -0.01 / 32, 0.01 / 20000, 0.01 / 20001",
            "0.000313 -0.000313 0.000001 0.000000",
        ),
        ("SELECT 2::DECIMAL(38,2) / 3, 1e6 / 7", "0.666667 142857.1429"),
        ("SELECT amount / 0 FROM t", "!division by zero"),
        (
            "SELECT avg(amount), avg(-amount), avg(DISTINCT amount) FROM t",
            "0.666667 -0.666667 0.500000",
        ),
        ("SELECT avg(amount::DECIMAL(34,2)), sum(amount) / count(*) FROM t", "0.666667 0.666667"),
        ("SELECT id > 0, avg(amount) FROM t GROUP BY 1", "true 0.666667"),
        (
            "SELECT avg(amount) OVER (ORDER BY id ROWS 2 PRECEDING) FROM t ORDER BY id",
            "1.000000|1.000000|0.666667",
        ),
        ("SELECT median((amount / 100)::DECIMAL(9,2)) FROM t WHERE id > 1", "0.01"),
        (
            "SELECT arrow_typeof(avg(amount)), arrow_typeof(max(amount / 3)) FROM t",
            "Decimal128(22, 6) Decimal128(22, 6)",
        ),
    ];
    expect(table, &cases).await;
    expect_in("UTC", table, &[("amount * 2 / 3", "0.666667|0.666667|0.000000")]).await;
}
