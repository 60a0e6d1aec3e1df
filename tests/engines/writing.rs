//! Tables that another engine has written: its own, to be loaded, and Weir's, which it should have left alone.

use std::process::Command;

use weir_testkit::Minio;

use crate::support::{Lake, Ledger};

/// Runs Python that has delta-rs, in the lake's scratch folder, and gives what it prints.
fn delta_rs(lake: &Lake, script: &str) -> String {
    let imports = "import datetime, os, pyarrow\nfrom deltalake import *";
    let output = Command::new(weir_testkit::python())
        .args(["-c", &format!("{imports}\n{script}\nprint(end='', flush=True)\nos._exit(0)")])
        .env_clear()
        .envs(lake.command(&[]).get_envs().filter_map(|(name, value)| Some((name, value?))))
        .current_dir(lake.scratch())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().trim().to_owned()
}

/// Leaves dead files before and after a checkpoint.
const SALES: &str = "
rows = pyarrow.table({'id': [1, 2, 3, 4, 5], 'zip': ['007', '007', 'a/b', None, '007'],
                      'release': ['1.10', '1.1', '1.1', '2', '2'],
                      'day': [datetime.date(2026, 3, n) for n in [1, 1, 2, 2, 3]]})
write_deltalake(at, rows, partition_by=['zip', 'day', 'release'])
table = DeltaTable(at)
table.delete('id = 2')
table.create_checkpoint()
table.update({'id': '6'}, predicate='id = 5')";

fn assert_imported(lake: &Lake, address: &str) {
    delta_rs(lake, &format!("at = {address:?}{SALES}"));
    assert!(lake.run(&["load", address]).contains(address));
    let rows = lake.sql("SELECT id, zip, day + 1 FROM sales ORDER BY id");
    assert_eq!(rows, ["1,007,2026-03-02", "3,a/b,2026-03-03", "4,,2026-03-03", "6,007,2026-03-04"]);
    assert_eq!(
        lake.sql("SELECT count(DISTINCT _delivery_id), count(DISTINCT release) FROM sales"),
        ["1,3"]
    );
    lake.run(&["load", address]);
    assert_eq!(lake.ledger("sales"), Ledger::of(4, 0, 0));
}

#[test]
#[ignore = "needs delta-rs"]
fn with_python_the_current_rows_of_a_delta_table_are_one_delivery() {
    assert_imported(&Lake::new(), "sales");
}

#[test]
#[ignore = "needs delta-rs and MinIO"]
fn with_python_with_minio_a_delta_table_is_loaded_from_a_bucket() {
    let minio = Minio::start();
    minio.make_bucket("theirs");
    assert_imported(&Lake::in_bucket(&minio), "s3://theirs/sales");
}

#[test]
#[ignore = "needs delta-rs"]
fn with_python_what_cannot_be_read_of_a_delta_table_is_named() {
    let lake = Lake::new();
    delta_rs(
        &lake,
        "rows = pyarrow.table({'id': [1]})
write_deltalake('mapped', rows, configuration={'delta.columnMapping.mode': 'name'})
write_deltalake('holed', rows)",
    );
    let hole = r#"{"add":{"path":"a.parquet","size":1,"deletionVector":{"cardinality":1}}}"#;
    lake.write(&format!("holed/_delta_log/{:020}.json", 1), hole);
    for (table, feature) in [("mapped", "columnMapping"), ("holed", "deletionVectors")] {
        let refusal = lake.refuse(&["load", table]);
        assert!(refusal.contains(feature), "{refusal}");
    }
}

fn two_files() -> Lake {
    let lake = Lake::with("name: t\ncolumns: [{name: id, type: int64}]\nkey: [id]");
    (1..=2).for_each(|id| _ = lake.load("t", "a.csv", format!("id\n{id}\n")));
    lake
}

const OPEN: &str = "table = DeltaTable('lake/silver/default/t/schema_v=1')";

fn ids_elsewhere(lake: &Lake) -> String {
    delta_rs(lake, &format!("{OPEN}\nprint(*sorted(table.to_pyarrow_table()['id'].to_pylist()))"))
}

#[test]
#[ignore = "needs delta-rs"]
fn with_python_foreign_commits_that_change_no_row_are_passed_over() {
    let lake = two_files();
    let script = "table.alter.set_table_description('Theirs')\ntable.optimize.compact()";
    delta_rs(&lake, &format!("{OPEN}\n{script}"));
    assert!(!lake.load("t", "b.csv", "id\n2\n3\n").contains("foreign_commit"));
    assert_eq!((lake.ledger("t"), &*ids_elsewhere(&lake)), (Ledger::of(3, 0, 1), "1 2 3"));
    lake.run(&["delete", "t", "--where", "id = 1"]);
    lake.up();
    assert_eq!(ids_elsewhere(&lake), "2 3");
    assert_eq!(delta_rs(&lake, &format!("{OPEN}\nprint(table.metadata().description)")), "Theirs");
    lake.run(&["audit", "--deep"]);
}

#[test]
#[ignore = "needs delta-rs"]
fn with_python_foreign_changes_of_rows_raise_an_alert_and_a_repair_undoes_them() {
    let lake = two_files();
    delta_rs(&lake, &format!("{OPEN}\ntable.delete('id = 1')\ntable.update({{'id': '9'}})"));
    assert_eq!(
        (&*ids_elsewhere(&lake), lake.sql("SELECT sum(id) FROM t")),
        ("9", vec!["3".into()])
    );
    lake.put("t", "b.csv", "id\n3\n");
    assert!(lake.refuse(&["up", "--until-idle"]).contains("foreign_commit"));
    assert!(lake.run(&["status", "t"]).contains("weir audit"));
    let audit = lake.attempt(&["audit"]);
    assert!(audit.code != 0 && audit.stdout.contains("another engine"), "{audit:?}");

    lake.attempt(&["audit", "--repair"]);
    lake.up();
    assert_eq!((lake.ledger("t"), &*ids_elsewhere(&lake)), (Ledger::of(3, 0, 0), "1 2 3"));
    assert!(lake.status("t")["foreign_commit"].is_null());
    lake.run(&["audit", "--deep"]);
}
