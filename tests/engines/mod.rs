//! Other engines read the same rows as `weir sql` does.

mod files;
mod recipes;
pub(crate) mod spark;
mod writing;

mod with_python {
    use std::{collections::BTreeMap, fs, process::Command};

    use serde_json::{Value, json};

    use crate::{nested, support::Lake};

    const SALES: &str = "
name: shop.sales
columns:
  - {name: id, type: int64}
  - {name: city, type: string}
  - {name: sold_on, type: date}
  - {name: paid, type: bool}
  - {name: amount, type: 'decimal(38,2)'}
  - {name: seen, type: timestamp}
  - {name: ratio, type: float64}
  - {name: note, type: string}
key: [id]
partition_by: [city, sold_on, paid]
";

    const COLUMNS: &str = "id,city,sold_on,paid,amount,seen,ratio,note";

    /// Each is a commit. `…` stands for a text longer than the log's statistics keep.
    const FILES: [&[&str]; 12] = [
        &["1,,,,,,,"],
        &["2,R&D,2026-03-01,true,0.10,2026-03-01T10:00:00.000999Z,1.5,…b"],
        &["3,a:b,2026-03-01,false,-0.01,2026-03-01T10:00:00.000001Z,-2.5,…a"],
        &["4,a/b,1969-12-31,true,19.99,1969-12-31T23:59:59.999999Z,0.5,x"],
        &["5,100%,2026-03-02,true,20.00,2026-03-01T10:00:00Z,0.5,x"],
        &["6,%41,2026-03-02,,123456789012345678901234567890.12,,,"],
        &["7,São Paulo,2026-03-02,false,9007199254740993.01,2026-03-02T00:00:00Z,,é"],
        &["8,a=b+c,,true,1.10,,NaN,", "9,a=b+c,,true,1.11,,-7.5,"],
        &["10,日本,2026-03-03,true,5.00,,,"],
        &["11,a#b?c,2026-03-03,true,6.00,,,"],
        &["12,A,2026-03-03,true,7.00,,,"],
        &["13,R&D,2026-03-01,true,8.00,,,"],
    ];

    /// A column, an operator, a type and a value, and the ids of the rows that match.
    const FILTERS: [([&str; 4], &str); 17] = [
        (["amount", "=", "decimal", "0.10"], "2"),
        (["amount", "<", "decimal", "0.10"], "3"),
        (["amount", ">", "decimal", "19.99"], "5 6 7"),
        (["amount", "=", "decimal", "9007199254740993.01"], "7"),
        (["seen", ">", "timestamp", "2026-03-01 10:00:00.000500"], "2 7"),
        (["seen", "=", "timestamp", "2026-03-01 10:00:00.000001"], "3"),
        (["seen", "<", "timestamp", "1970-01-01 00:00:00"], "4"),
        (["ratio", "<", "float", "0"], "3 9"),
        (["note", "=", "string", "…b"], "2"),
        (["city", "=", "string", "R&D"], "13 2"),
        (["city", "=", "string", "a:b"], "3"),
        (["city", "=", "string", "a/b"], "4"),
        (["city", "=", "string", "%41"], "6"),
        (["city", "=", "string", "São Paulo"], "7"),
        (["sold_on", "<", "date", "2026-03-01"], "4"),
        (["sold_on", ">=", "date", "2026-03-03"], "10 11 12"),
        (["paid", "=", "bool", "false"], "3 7"),
    ];

    fn long(text: &str) -> String {
        text.replace('…', &"long ".repeat(30))
    }

    fn sorted(mut rows: Vec<String>) -> Vec<String> {
        rows.sort();
        rows
    }

    /// Puts each question to every engine, new and old, and checks that all give its answer.
    fn assert_engines_answer(lake: &Lake, quiz: Vec<(Value, Vec<String>)>) {
        let (questions, expected): (Vec<_>, Vec<_>) = quiz.into_iter().unzip();
        for (python, engines) in [
            (weir_testkit::python(), &["delta-rs", "Polars", "ClickHouse"][..]),
            (weir_testkit::tool("old-readers/bin/python"), &["delta-rs", "delta-rs SQL", "Polars"]),
        ] {
            let output = Command::new(&python)
                .args(["-c", include_str!("read.py"), &json!(questions).to_string()])
                .args(engines)
                .env_clear()
                .current_dir(lake.scratch())
                .output()
                .unwrap();
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let answers: Vec<BTreeMap<String, Vec<String>>> =
                serde_json::from_slice(&output.stdout).unwrap();
            assert_eq!(answers.iter().map(BTreeMap::len).sum::<usize>(), 3 * questions.len());
            for ((question, expected), answer) in questions.iter().zip(&expected).zip(answers) {
                assert!(
                    answer.values().all(|rows| rows == expected),
                    "{python:?} {question}\n{expected:?}\n{answer:?}"
                );
            }
        }
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn the_engines_read_every_kind_of_page_of_strings() {
        let columns = ["id", "few", "late", "never", "too_many"];
        let declared = columns.map(|name| format!("{{name: {name}, type: string}}")).join(", ");
        let lake = Lake::with(&format!("name: t\ncolumns: [{declared}]\nkey: [id]"));
        let row = |n: u32| {
            let few = ["é", "", "b", "cc", "d"][n as usize * 7 % 5];
            let late = if n > 25_000 { (n % 300).to_string() } else { String::new() };
            let too_many = if n.is_multiple_of(9) { String::new() } else { format!("x{n:090}") };
            format!("k{n},{few},{late},,{too_many}")
        };
        let rows: Vec<String> = (0..45_000).map(row).collect();
        lake.load("t", "a.csv", format!("{}\n{}\n", columns.join(","), rows.join("\n")));

        let table = lake.root().join("silver/default/t/schema_v=1");
        let last = ["too_many", "=", "string", &format!("x{:090}", 44_999)];
        let quiz = vec![
            (json!({"table": table, "columns": columns}), sorted(rows)),
            (json!({"table": table, "columns": ["id"], "filter": last}), vec!["k44999".into()]),
        ];
        assert_engines_answer(&lake, quiz);
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn the_engines_read_and_filter_nested_and_binary_columns() {
        let lake = Lake::with(&nested::ORDERS.replace("partition_by: [day]", ""));
        lake.load("orders", "a.jsonl", nested::FULL.replace("3q0=", "YWJj"));
        lake.load("orders", "b.jsonl", nested::BARE);
        let table = lake.root().join("silver/default/orders/schema_v=1");
        let ask = |columns: &[&str], filter: Value, row: &str| {
            (json!({"table": table, "columns": columns, "filter": filter}), vec![row.to_owned()])
        };
        let first = || json!(["day", "=", "date", "2026-03-01"]);
        let quiz = vec![
            ask(&["shipTo"], first(), "[[zipCode 007] [floor 3] [weight 0.5]]"),
            ask(&["seen"], first(), "[[app ] [web 2026-03-01T10:00:00Z]]"),
            ask(&["id"], json!(["shipTo.zipCode", "=", "string", "007"]), "1"),
            ask(&["id"], json!(["shipTo.weight", ">", "float", "0"]), "1"),
            ask(&["id"], json!(["signature", "=", "binary", "abc"]), "1"),
            ask(&["lines", "seen"], json!(["day", ">", "date", "2026-03-01"]), "[],[]"),
        ];
        assert_engines_answer(&lake, quiz);
        lake.load(
            "orders",
            "c.jsonl",
            r#"{"id":3,"day":"2026-01-01","lines":[{"sku":"a","price":1.5,"tags":["x","y"]}]}"#,
        );
        let third = json!(["day", "<", "date", "2026-03-01"]);
        assert_engines_answer(
            &lake,
            vec![ask(&["lines"], third, "[[[sku a] [price 1.50] [tags [x y]]]]")],
        );
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn the_engines_read_a_history_and_a_table_that_keeps_values() {
        let write = "write: {mode: upsert, order_by: day, keep_missing: true, history: true}";
        let lake = Lake::with(&nested::ORDERS.replace("partition_by: [day]", write));
        lake.load("orders", "a.jsonl", nested::FULL);
        lake.load("orders", "b.jsonl", r#"{"id":1,"day":"2026-03-02","lines":[]}"#);
        let [table, history] = ["silver/default/orders", "gold/default/orders__history"]
            .map(|folder| lake.root().join(folder).join("schema_v=1"));
        let address = "[[zipCode 007] [floor 3] [weight 0.5]]";
        let quiz = vec![
            (
                json!({"table": table, "columns": ["shipTo", "_unchanged"]}),
                vec![format!("{address},[shipTo seen signature]")],
            ),
            (
                json!({"table": history, "columns": ["shipTo", "_valid_from", "_valid_to"]}),
                vec![format!("{address},2026-03-01,2026-03-02"), format!("{address},2026-03-02,")],
            ),
        ];
        assert_engines_answer(&lake, quiz);
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn the_engines_filter_floats_and_flags_in_files_with_and_without_bounds() {
        let lake =
            Lake::with("name: t\ncolumns: [{name: f, type: float64}, {name: b, type: bool}]");
        lake.load("t", "a.csv", "f,b\n-1.5,false\n0.5,true\n");
        lake.load("t", "b.csv", "f,b\nNaN,false\n-2.5,true\n");
        lake.load("t", "c.csv", "f,b\n7.5,true\n");
        let table = lake.root().join("silver/default/t/schema_v=1");
        let question = |filter: Value, rows: &str| {
            let rows = rows.split(' ').map(str::to_owned).collect();
            (json!({"table": table, "columns": ["f"], "filter": filter}), rows)
        };
        let quiz = vec![
            question(Value::Null, "-1.5 -2.5 0.5 7.5 NaN"),
            question(json!(["f", "<", "float", "0"]), "-1.5 -2.5"),
            question(json!(["b", "=", "bool", "false"]), "-1.5 NaN"),
        ];
        assert_eq!(sorted(lake.sql("SELECT f FROM t WHERE NOT b")), quiz[2].1);
        assert_engines_answer(&lake, quiz);
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn the_engines_read_decimals_of_every_width() {
        let widths = [1, 2, 9, 10, 18, 19];
        let columns = widths.map(|digits| format!("d{digits}"));
        let declared = widths.map(|it| format!("{{name: d{it}, type: 'decimal({it},1)'}}"));
        let lake = Lake::with(&format!("name: t\ncolumns: [{}]", declared.join(", ")));
        // From one end of a type to the other, the difference takes more bits than the values.
        let cell = |n: usize, digits: usize| {
            let whole = if digits > 1 { "9".repeat(digits - 1) } else { "0".into() };
            [format!("{whole}.9"), format!("-{whole}.9"), String::new(), "0.1".into()][n % 4]
                .clone()
        };
        let row = |n| {
            (0_usize..).zip(widths).map(|(at, digits)| cell(n + at, digits)).collect::<Vec<_>>()
        };
        let rows: Vec<String> = (0..1_000).map(|n| row(n).join(",")).collect();
        lake.load("t", "a.csv", format!("{}\n{}\n", columns.join(","), rows.join("\n")));

        let table = lake.root().join("silver/default/t/schema_v=1");
        let negative =
            json!({"table": table, "columns": ["d9"], "filter": ["d9", "<", "decimal", "0"]});
        let quiz = vec![
            (json!({"table": table, "columns": columns}), sorted(rows)),
            (negative, vec!["-99999999.9".into(); 250]),
        ];
        assert_engines_answer(&lake, quiz);
    }

    #[test]
    #[ignore = "needs the Python readers"]
    fn delta_rs_polars_and_clickhouse_agree_before_and_after_a_checkpoint() {
        let lake = Lake::with(SALES);
        let table = lake.root().join("silver/shop/sales/schema_v=1");
        let load = |files: &[&[&str]]| {
            for rows in files {
                // The first row is sent twice and the last is bad, to fill the quarantine tables.
                let text = format!("{COLUMNS}\n{}\n{}\nx,,,,,,,\n", rows.join("\n"), rows[0]);
                lake.load("shop.sales", "sales.csv", long(&text));
            }
        };
        let whole = |files: &[&[&str]]| {
            let rows = sorted(files.concat().into_iter().map(long).collect());
            assert_eq!(sorted(lake.sql(&format!("SELECT {COLUMNS} FROM shop.sales"))), rows);
            (json!({"table": table, "columns": COLUMNS.split(',').collect::<Vec<_>>()}), rows)
        };
        let filtered = |(filter, ids): ([&str; 4], &str)| {
            let filter @ [column, operator, _, value] = &filter.map(long);
            let ids: Vec<String> = ids.split(' ').map(str::to_owned).collect();
            let value = if filter[2] == "decimal" || filter[2] == "float" || filter[2] == "bool" {
                value.clone()
            } else {
                format!("'{value}'")
            };
            let query = format!("SELECT id FROM shop.sales WHERE {column} {operator} {value}");
            assert_eq!(sorted(lake.sql(&query)), ids, "{query}");
            (json!({"table": table, "columns": ["id"], "filter": filter}), ids)
        };
        let rejected_rows = |(folder, state): (&str, &str)| {
            let query = format!(
                "SELECT _delivery_id, line, state FROM shop.sales__rejects WHERE state = '{state}'"
            );
            let (table, rows) =
                (lake.root().join("quarantine/shop/sales").join(folder), lake.sql(&query));
            assert_eq!(rows.len(), FILES.len());
            (json!({"table": table, "columns": ["_delivery_id", "line", "state"]}), sorted(rows))
        };

        load(&FILES[..9]);
        assert_engines_answer(&lake, vec![whole(&FILES[..9])]);
        let first = fs::read_to_string(table.join(format!("_delta_log/{:020}.json", 0))).unwrap();
        assert!(first.contains(r#"{"protocol":{"minReaderVersion":1,"minWriterVersion":2}}"#));

        load(&FILES[9..]);
        // Without the entries before it, a reader that passed over the checkpoint would fail.
        for version in 0..10 {
            fs::remove_file(table.join(format!("_delta_log/{version:020}.json"))).unwrap();
        }
        let mut quiz = vec![whole(&FILES)];
        quiz.extend(FILTERS.map(filtered));
        quiz.extend([("rows", "quarantined"), ("condemned", "condemned")].map(rejected_rows));
        assert_engines_answer(&lake, quiz);
    }
}
