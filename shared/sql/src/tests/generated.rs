//! Generated SQL over edge values gives what DuckDB gives, or a clear error.
//!
//! The generator leaves out the differences of dialect that `docs/sql.md` lists.

use std::{
    io::Write,
    process::{Command, Stdio},
};

use arrow::{
    array::ArrayRef,
    compute::cast,
    datatypes::{DataType, TimeUnit},
    util::display::array_value_to_string,
};
use rand::{RngExt, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use super::{context, evaluate, run};

/// Each column, its type and its values.
const COLUMNS: [(&str, &str, &[&str]); 8] = [
    ("i", "INT", &["0", "1", "-1", "7", "-13", "30000", "99900", "2147483647", "-2147483648"]),
    (
        "b",
        "BIGINT",
        &[
            "0",
            "2",
            "-3",
            "1000",
            "9007199254740993",
            "9000000000000000000",
            "-9223372036854775808",
        ],
    ),
    (
        "d",
        "DECIMAL(18,2)",
        &["0.00", "0.01", "-0.05", "2.00", "2.50", "-3.50", "150280.17", "9999999999999999.99"],
    ),
    (
        "w",
        "DECIMAL(38,4)",
        &["0.0001", "3.0000", "-0.5000", "1234.5678", "9000000000000000000000000000000000.0000"],
    ),
    (
        "f",
        "DOUBLE",
        &[
            "0.0",
            "-0.0",
            "0.1",
            "2.5",
            "-1.5",
            "150280.17",
            "1e-20",
            "2e15",
            "1e308",
            "NaN",
            "Infinity",
        ],
    ),
    ("s", "VARCHAR", &["", "a", "Köln", " x ", "12", "a%b"]),
    (
        "day",
        "DATE",
        &[
            "1970-01-01",
            "2024-02-29",
            "2026-01-31",
            "2026-03-29",
            "2026-10-25",
            "2263-01-01",
            "9999-12-31",
        ],
    ),
    (
        "ts",
        "TIMESTAMPTZ",
        &[
            "1980-01-01 00:00:00Z",
            "2026-03-28 01:30:00Z",
            "2026-03-29 01:00:00Z",
            "2026-10-25 00:30:00Z",
            "2026-10-25 01:30:00.000001Z",
            "2026-12-31 23:30:00Z",
            "2300-07-31 22:15:00Z",
            "9999-12-31 12:00:00Z",
        ],
    ),
];

/// What each capital letter can become. Its first alternatives, up to the `;`, hold no capital.
///
/// Integer, eXact, Float, Number, Boolean, String, Day, Time and Result.
const GRAMMAR: [(char, &str); 9] = [
    (
        'I',
        "i|b|i|b|0|1|-2|7|100000;(I + I)|(I - I)|(I * I)|(I / I)|(I % I)|(-I)|abs(I)|coalesce(I, I)|nullif(I, I)\
        |greatest(I, I)|(case when B then I else I end)|length(S)|(D - D)|extract(year from T)|extract(hour from T)\
        |extract(doy from D)|extract(month from T)|cast(I as int)|cast(I as bigint)|gcd(I, I)",
    ),
    (
        'X',
        "d|d|w|0.1|2.50|-0.005|150280.17;(X + X)|(X - I)|(X * X)|(I * X)|(-X)|abs(X)|round(d, 1)|round(d)|floor(d)\
        |ceil(d)|coalesce(X, I)|least(X, X)|(case when B then X else X end)|cast(X as decimal(12,1))|cast(I as decimal(30,2))",
    ),
    (
        'F',
        "f;(F + N)|(N - F)|(F * N)|(N / F)|(-F)|abs(F)|sqrt(F)|ln(F)|floor(F)|power(F, 2)|power(X, 3)|sqrt(X)|exp(X)\
        |coalesce(F, X)|(case when B then X else F end)|cast(N as double)",
    ),
    ('N', "i|d|f|0.1;I|X|F"),
    (
        'B',
        "(f > 0.0)|(f = 150280.17)|(d < i)|(ts >= day);(N = N)|(N < N)|(N >= N)|(N <> N)|(N between N and N)\
        |(N in (N, N))|(f not in (0.1, 2.5, 0, 150280.17))|(N is distinct from N)|(N is null)|(B and B)|(B or B)|(not B)\
        |(T < T)|(T >= D)|(D = D)|(T > '2026-10-25 01:00:00')|(S < S)|(S like 'a%')|(T - T > interval '1 day')",
    ),
    (
        'S',
        "s|'a'|'';(S || S)|upper(S)|trim(S)|substr(S, 2, 2)|replace(S, 'a', S)|lpad(S, 3, '0')|repeat(S, 2)\
        |cast(I as varchar)|cast(D as varchar)|coalesce(S, S)",
    ),
    ('D', "day|date '2026-03-29';cast(T as date)|(D + 1)|(D - 366)|greatest(D, D)|coalesce(D, D)"),
    (
        'T',
        "ts|ts|timestamptz '2026-10-25 12:00:00';date_trunc('day', T)|date_trunc('month', T)|date_trunc('week', T)\
        |date_trunc('year', T)|date_trunc('minute', T)|(T + interval '1 day')|(T - interval '1 month')\
        |(T + interval '90 minutes')|cast(D as timestamptz)|least(T, T)|coalesce(T, T)",
    ),
    (
        'R',
        "i;I|X|F|B|B|S|D|T|(X / X)|(X / I)|(T at time zone 'Asia/Kolkata')|(D + interval '1 month')",
    ),
];

/// Whole queries, whose rows are in a fixed order.
const QUERIES: &str = "select R from t order by id|select id from t where B order by id\
    |select sum(I) from t|select sum(X) from t|select sum(distinct I) from t|select avg(X) from t\
    |select avg(I) from t|select sum(abs(F)) from t|select min(N) from t|select max(N) from t\
    |select max(T) from t|select count(distinct N) from t\
    |select sum(X) from t group by id % 2 order by id % 2|select avg(X) from t group by id % 2 order by id % 2\
    |select max(F) from t group by id % 2 order by id % 2|select count(*) as n from t group by (N + 0) order by n\
    |select sum(I) over (order by id) from t order by id\
    |select avg(X) over (order by id rows 1 preceding) from t order by id\
    |select sum(abs(F)) over (order by id rows 1 preceding) from t order by id\
    |select id from t where N in (select N from t) order by id";

struct Generator(StdRng);

impl Generator {
    fn pick<'a>(&mut self, alternatives: &'a str) -> &'a str {
        // `||` is SQL's own.
        let parts =
            Vec::from_iter(alternatives.match_indices('|').map(|(at, _)| at).filter(|at| {
                !alternatives[..*at].ends_with('|') && !alternatives[at + 1..].starts_with('|')
            }));
        let n = self.0.random_range(0..=parts.len());
        let start = if n == 0 { 0 } else { parts[n - 1] + 1 };
        &alternatives[start..parts.get(n).copied().unwrap_or(alternatives.len())]
    }

    fn expand(&mut self, template: &str, depth: u32) -> String {
        let (mut text, mut is_quoted) = (String::new(), false);
        for letter in template.chars() {
            is_quoted ^= letter == '\'';
            let Some((_, rule)) = GRAMMAR.iter().find(|it| it.0 == letter && !is_quoted) else {
                text.push(letter);
                continue;
            };
            let (leaves, others) = rule.split_once(';').unwrap();
            let is_alias = "NR".contains(letter);
            let is_leaf = !is_alias && (depth == 0 || self.0.random_ratio(1, 3));
            let chosen = self.pick(if is_leaf { leaves } else { others });
            let chosen = if chosen.starts_with('-') { &format!("({chosen})") } else { chosen };
            text += &self.expand(chosen, if is_alias { depth } else { depth.saturating_sub(1) });
        }
        text
    }

    /// A query that gives a table of `rows` rows.
    fn table(&mut self, rows: usize) -> String {
        let mut row = |id| {
            let values = COLUMNS.map(|(name, sql_type, values)| match self.0.random_ratio(1, 10) {
                true => format!("cast(NULL as {sql_type}) as {name}"),
                false => format!(
                    "cast('{}' as {sql_type}) as {name}",
                    values.choose(&mut self.0).unwrap()
                ),
            });
            format!("select {id} as id, {}", values.join(", "))
        };
        Vec::from_iter((0..rows).map(&mut row)).join(" union all ")
    }
}

/// Times become microseconds since 1970, and everything else its text.
fn described(values: Result<ArrayRef, String>) -> Value {
    let values = match values {
        Ok(values) => values,
        Err(cause) => return json!({"error": cause}),
    };
    let kind = values.data_type().to_string();
    let values = match values.data_type() {
        DataType::Date32 | DataType::Timestamp(..) => {
            let micros = cast(&values, &DataType::Timestamp(TimeUnit::Microsecond, None));
            cast(&micros.unwrap(), &DataType::Int64).unwrap()
        }
        _ => values,
    };
    let text = |row| values.is_valid(row).then(|| array_value_to_string(&values, row).unwrap());
    json!({"kind": kind, "values": Vec::from_iter((0..values.len()).map(text))})
}

#[tokio::test]
#[ignore = "needs DuckDB"]
async fn generated_sql_agrees_with_duckdb_with_python() {
    let number = |name, default| std::env::var(name).map_or(default, |it| it.parse().unwrap());
    let seed = number("WEIR_SQL_SEED", 1);
    let (mut generator, context) = (Generator(StdRng::seed_from_u64(seed)), context());
    let mut tables = Vec::new();
    for n in 0..number("WEIR_SQL_TABLES", 60) {
        let table = generator.table(1 + n as usize % 3);
        let rows = run(&context, &format!("{table} order by id")).await.unwrap();
        context.deregister_table("t").unwrap();
        context.register_batch("t", rows.clone()).unwrap();
        let mut cases = Vec::new();
        for _ in 0..10 {
            let template = generator.pick(QUERIES);
            let sql = generator.expand(template, 2);
            let found = run(&context, &sql).await.map(|rows| rows.column(0).clone());
            cases.push(json!({"sql": sql, "zone": "UTC", "weir": described(found)}));
        }
        for zone in ["UTC", "Europe/Paris"].repeat(10) {
            let sql = generator.expand("R", 3);
            let found = described(evaluate(&sql, &rows, zone));
            let sql = format!("select {sql} from t order by id");
            cases.push(json!({"sql": sql, "zone": zone, "weir": found}));
        }
        tables.push(json!({"table": table, "cases": cases}));
    }

    let mut python = Command::new(weir_testkit::python());
    python.args(["-c", include_str!("duckdb_agrees.py")]).stdin(Stdio::piped());
    let mut python = python.spawn().unwrap();
    python.stdin.take().unwrap().write_all(json!(tables).to_string().as_bytes()).unwrap();
    assert!(python.wait().unwrap().success(), "seed {seed}");
}
