//! Folders: `weir put` and `weir load` of them, columns in their names, and those of tables.

use std::process::Command;

use crate::{engines::spark::run_spark, support::Lake};

const SALES: &str = "
name: sales
columns:
  - {name: id, type: int64}
  - {name: region, type: string, required: true}
";

fn sources(lake: &Lake) -> Vec<String> {
    lake.sql("SELECT _source FROM sales ORDER BY id")
}

#[test]
fn a_folder_keeps_the_paths_below_it_and_leaves_out_what_is_hidden() {
    let lake = Lake::with(SALES);
    lake.write("out/a.csv", "id,region\n1,EU\n");
    lake.write("out/2026/März/b.csv", "id,region\n2,EU\n");
    for name in [".a.csv.crc", "_temporary/0/c.csv", "2026/d.csv.part", "_committed_1"] {
        lake.write(&format!("out/{name}"), "id,region\n9,EU\n");
    }
    assert!(lake.run(&["put", "sales", "out"]).contains("Landed 2 files"));
    lake.up();
    assert_eq!(sources(&lake), ["a.csv", "2026/März/b.csv"]);
    assert!(
        lake.refuse(&["put", "sales", "out/_temporary/0/c.csv", "out/.a.csv.crc"])
            .contains("hidden")
    );
}

#[test]
fn files_of_one_name_in_one_command_do_not_replace_each_other() {
    for arguments in [["in/eu/sales.csv", "in/us/sales.csv"], ["in/eu", "in/us"]] {
        let lake = Lake::with(&format!("{SALES}write: {{same_name: replace}}"));
        lake.write("in/eu/sales.csv", "id,region\n1,EU\n");
        lake.write("in/us/sales.csv", "id,region\n2,US\n");
        lake.run(&[&["put", "sales"], &arguments[..]].concat());
        lake.up();
        assert_eq!(sources(&lake), ["eu/sales.csv", "us/sales.csv"]);
    }
}

#[test]
fn a_folder_fills_the_column_of_its_name_unless_the_file_has_it() {
    let lake = Lake::with(
        "name: sales\ncolumns: [{name: id, type: int64}, {name: region, type: string, aliases: [zone]}, \
         {name: day, type: date, required: true}]",
    );
    for (name, content) in [
        ("day=2026-03-01/Region=US%2FCA/a.csv", "id\n1\n"),
        (
            "day=2026-03-01/zone=K%C3%B6ln/other=x/a.jsonl",
            "{\"id\": 2}\n{\"id\": 3, \"region\": \"own\"}\n",
        ),
        ("day=2026-03-02/region=__HIVE_DEFAULT_PARTITION__/a.csv", "id\n4\n"),
        ("day=2026-03-02/region=Acme Inc./a.csv", "id,day\n5,2026-01-01\n"),
        ("day=someday/a.csv", "id\n6\n"),
    ] {
        lake.write(&format!("out/{name}"), content);
    }
    lake.write("out/day=2026-03-03/region=named/one.csv", "id\n7\n");
    lake.run(&["put", "sales", "out/day=2026-03-03/region=named/one.csv", "out/day=2026-03-01"]);
    lake.run(&["put", "sales", "out/day=2026-03-02", "out/day=someday"]);
    lake.up();
    let rows = [
        "1,US/CA,2026-03-01,",
        "2,Köln,2026-03-01,",
        "3,own,2026-03-01,",
        "4,,2026-03-02,",
        "5,Acme Inc.,2026-01-01,",
        "7,named,2026-03-03,",
    ];
    assert_eq!(lake.sql("SELECT id, region, day, _rescued FROM sales ORDER BY id"), rows);
    assert_eq!(lake.sql("SELECT column_name FROM sales__rejects"), ["day"]);
    lake.run(&["backfill", "sales"]);
    lake.up();
    assert_eq!(lake.sql("SELECT id, region, day, _rescued FROM sales ORDER BY id"), rows);
}

#[test]
fn a_delete_outlasts_a_backfill_where_a_folder_has_a_required_column() {
    let lake = Lake::with(SALES);
    lake.load("sales", "region=EU/a.csv", "id\n1\n2\n");
    lake.run(&["delete", "sales", "--where", "id = 1", "--reason", "asked"]);
    lake.up();
    lake.apply(&format!("{SALES}  - {{name: twice, type: int64, expr: id * 2}}"));
    lake.run(&["backfill", "sales"]);
    lake.up();
    assert_eq!(lake.sql("SELECT id, region, twice FROM sales"), ["2,EU,4"]);
}

#[test]
fn a_file_without_a_header_need_not_have_the_columns_of_its_folders() {
    let lake = Lake::with(
        "name: sales\nsource: {header: false}\ncolumns: [{name: id, type: int64}, \
         {name: region, type: string}, {name: qty, type: int32}]",
    );
    lake.write("out/region=EU/a.csv", "1,5\n2,6\n");
    lake.write("out/region=US/a.csv", "3,CA,7\n");
    lake.run(&["put", "sales", "out"]);
    lake.up();
    assert_eq!(
        lake.sql("SELECT id, region, qty FROM sales ORDER BY id"),
        ["1,EU,5", "2,EU,6", "3,CA,7"]
    );
}

#[test]
fn equal_bytes_are_a_repeat_only_if_they_give_equal_rows() {
    let lake = Lake::with(SALES);
    for (folder, content) in [
        ("region=EU", "id\n1\n"),
        ("region=US", "id\n1\n"),
        ("again=1/region=US", "id\n1\n"),
        ("region=A", "id,region\n2,own\n"),
        ("region=B", "id,region\n2,own\n"),
    ] {
        lake.load("sales", &format!("{folder}/a.csv"), content);
    }
    assert_eq!(lake.sql("SELECT id, region FROM sales ORDER BY 1, 2"), ["1,EU", "1,US", "2,own"]);
    assert_eq!(lake.status("sales")["files"]["repeated"], 2);
}

#[test]
fn a_date_in_the_name_of_a_file_can_be_part_of_the_key() {
    let lake = Lake::with(
        r#"
name: stock
columns:
  - {name: item, type: string}
  - {name: day, type: date, expr: "regexp_replace(_source, '.*_([0-9-]{10}).*', '\\1')"}
key: [item, day]
"#,
    );
    for name in
        ["stock_2026-03-01.csv", "stock_2026-03-02.csv", "stock_2026-03-02 (1).csv", "stock.csv"]
    {
        lake.load("stock", name, "item\nbolt\n");
    }
    assert_eq!(
        lake.sql("SELECT item, day FROM stock ORDER BY 2"),
        ["bolt,2026-03-01", "bolt,2026-03-02"]
    );
    assert_eq!(lake.status("stock")["files"]["repeated"], 1);
    assert_eq!(lake.sql("SELECT _source, rule FROM stock__rejects"), ["stock.csv,expr"]);
    assert!(lake.run(&["check", "dataset.yaml", "stock_2026-03-01.csv"]).contains("1 accepted"));
}

#[test]
fn load_names_a_dataset_after_a_folder_of_one_kind_of_file() {
    let lake = Lake::new();
    lake.write("sales/year=2026/region=EU/part-0.csv", "id\n1\n");
    lake.write("sales/year=2026/region=US/part-0.csv", "id\n1\n");
    lake.write("visits/jan.csv", "page,n\na,1\n");
    lake.write("visits/feb.csv", "page,n\na,2\n");
    lake.write("shop/customers.csv", "name,city\nAda,Bonn\n");
    lake.write("shop/orders.csv", "id,total\n1,5\n");
    let loaded = lake.json(&["load", "sales", "visits/", "shop"]);
    let names =
        loaded["datasets"].as_array().unwrap().iter().map(|it| it["dataset"].as_str().unwrap());
    assert_eq!(
        Vec::from_iter(names),
        ["default.sales", "default.visits", "default.customers", "default.orders"]
    );
    assert_eq!(
        lake.sql("SELECT id, year + 1, region FROM sales ORDER BY 3"),
        ["1,2027,EU", "1,2027,US"]
    );
    assert_eq!(lake.sql("SELECT sum(n) FROM visits"), ["3"]);
    assert!(
        lake.run(&["load", "sales", "--dataset", "again"]).contains("weir infer sales --dataset")
    );
    assert!(lake.run(&["infer", "sales"]).contains("{name: region, type: string}"));
}

#[test]
fn check_takes_folders_and_plans_a_query_against_the_other_files() {
    let lake = Lake::new();
    lake.write("defs/sales.yaml", SALES);
    lake.write(
        "defs/gold/count.yml",
        "name: counts\nsql: SELECT region, count(*) AS n FROM sales GROUP BY 1",
    );
    lake.write("out/region=EU/a.csv", "id\n1\n");
    lake.write("out/_SUCCESS", "");
    let said = lake.run(&["check", "defs", "out"]);
    assert!(
        said.contains("default.counts, with no mistakes") && said.contains("1 accepted"),
        "{said}"
    );

    lake.write("wrong.yaml", "name: wrong\nsql: SELECT regoin FROM sales");
    for files in [["wrong.yaml", "defs/sales.yaml"], ["defs", "wrong.yaml"]] {
        let ran = lake.attempt(&[&["check"], &files[..]].concat());
        assert!(
            ran.code == 2 && ran.stderr.contains("wrong.yaml") && ran.stderr.contains("regoin"),
            "{ran:?}"
        );
    }
    assert!(!lake.root().exists());
}

#[test]
fn the_files_of_a_table_are_not_loaded() {
    for (log, format) in [
        ("_delta_log/00000000000000000000.json", "a Delta table"),
        ("metadata/v1.metadata.json", "an Iceberg table"),
        (".hoodie/hoodie.properties", "a Hudi table"),
    ] {
        let lake = Lake::with(SALES);
        for root in ["table", "lake/landing/default/sales/table"] {
            lake.write(&format!("{root}/data/region=EU/dead.csv"), "id\n1\n");
            lake.write(&format!("{root}/{log}"), "{}");
        }
        for command in
            [&["put", "sales", "table"][..], &["load", "table"], &["put", "sales", "table/data"]]
        {
            assert!(lake.refuse(command).contains(format), "{command:?}");
        }
        lake.put("sales", "good.csv", "id,region\n2,US\n");
        assert!(lake.up().contains(format));
        assert_eq!(sources(&lake), ["good.csv"]);
        assert!(lake.run(&["status", "sales"]).contains(format));
    }
}

/// Loads the folder `out` into a snapshot dataset and into one that is drafted, and checks both.
fn assert_loads_whole(lake: &Lake, out: &str) {
    let columns = "[{name: id, type: int64}, {name: region, type: string}]";
    lake.apply(&format!("name: declared_{out}\ncolumns: {columns}\nwrite: {{mode: snapshot}}"));
    lake.run(&["put", &format!("declared_{out}"), out]);
    lake.run(&["load", out]);
    for dataset in [&format!("declared_{out}"), out] {
        let rows = lake.sql(&format!("SELECT id, region FROM {dataset} ORDER BY id"));
        assert_eq!(rows, ["1,EU", "2,US/CA", "3,", "4,Köln 50%", "5,EU"], "{dataset}");
    }
}

const ROWS: &str = "SELECT * FROM (VALUES (1, 'EU'), (2, 'US/CA'), (3, NULL), (4, 'Köln 50%'), (5, 'EU')) AS t(id, region)";

#[test]
#[ignore = "needs the Python readers"]
fn with_python_the_partitioned_output_of_duckdb_loads_whole() {
    let lake = Lake::new();
    let script = "import duckdb, sys
for kind in ['parquet', 'csv']:
    duckdb.sql(f\"COPY ({sys.argv[1]}) TO '{kind}_out' (FORMAT {kind}, PARTITION_BY region)\")";
    let mut python = Command::new(weir_testkit::python());
    assert!(
        python.args(["-c", script, ROWS]).current_dir(lake.scratch()).status().unwrap().success()
    );
    ["parquet_out", "csv_out"].iter().for_each(|out| assert_loads_whole(&lake, out));
}

#[test]
#[ignore = "needs Spark"]
fn with_spark_its_output_loads_whole() {
    let lake = Lake::new();
    let script = format!(
        "rows = spark.sql({ROWS:?})
rows.repartition(2).write.partitionBy('region').parquet('parquet_out')
rows.write.partitionBy('region').csv('csv_out', header=True)
rows.repartition(9, 'id').write.json('json_out', compression='gzip')"
    );
    run_spark(&lake, &script);
    ["parquet_out", "csv_out", "json_out"].iter().for_each(|out| assert_loads_whole(&lake, out));
}
