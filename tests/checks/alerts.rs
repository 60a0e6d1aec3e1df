//! The list of alerts, and where they go.

use std::{fs, process::Command};

use serde_json::json;
use weir_testkit::{Reply, Stub, python};

use crate::support::Lake;

const SALES: &str = "name: sales\ncolumns: [{name: id, type: int64, min: 1}]\n";

fn kinds(lake: &Lake) -> Vec<String> {
    let alerts = lake.json(&["alerts"]);
    alerts.as_array().unwrap().iter().map(|it| it["kind"].as_str().unwrap().to_owned()).collect()
}

#[test]
#[ignore = "needs Python"]
fn a_terminal_shows_an_alert_once_and_a_log_has_it_too_with_python() {
    let lake = Lake::with(SALES);
    let told = |file: &str| format!("2 of the 2 rows of {file} failed validation");
    lake.put("sales", "seen.csv", "id\n0\n-1\n");
    let (up, mut terminal) = (lake.command(&["up", "--until-idle"]), Command::new(python()));
    terminal.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])"]).arg(up.get_program());
    terminal.args(up.get_args()).env_clear().current_dir(lake.scratch());
    terminal.envs(up.get_envs().filter_map(|(name, value)| Some((name, value?))));
    let shown = String::from_utf8(terminal.output().unwrap().stdout).unwrap();
    assert_eq!(shown.matches(&told("seen.csv")).count(), 1, "{shown}");

    lake.put("sales", "logged.csv", "id\n-2\n-3\n");
    let ran = lake.attempt(&["up", "--until-idle"]);
    assert!(ran.stdout.contains(&told("logged.csv")) && ran.stderr.contains(&told("logged.csv")));
}

#[test]
fn an_alert_stays_until_its_cause_has_gone_or_it_is_acknowledged() {
    let lake = Lake::with(SALES);
    lake.apply(
        "name: g\nsql: SELECT id FROM sales\nrules: [{name: few, check: id < 5, else: warn}]",
    );
    lake.load("sales", "bad.csv", "id\n0\n-1\n");
    assert_eq!(kinds(&lake), ["rejected_share"]);
    assert_eq!(lake.status("sales")["alerts"], lake.json(&["alerts", "sales"]));
    assert!(lake.run(&["status"]).contains("2 of the 2 rows of bad.csv failed validation"));
    lake.apply(&SALES.replace(", min: 1", ""));
    lake.run(&["quarantine", "retry", "sales"]);
    lake.up();
    assert!(lake.run(&["alerts"]).contains("no alerts"));

    lake.load("sales", "large.csv", "id\n7\n");
    assert_eq!(kinds(&lake), ["check_warned"]);
    let id = lake.json(&["alerts"])[0]["id"].as_str().unwrap().to_owned();
    lake.run(&["alerts", "--acknowledge", &id]);
    assert!(lake.refuse(&["alerts", "--acknowledge", &id]).contains("there is no alert"));
    assert!(!lake.load("sales", "larger.csv", "id\n8\n").contains("check_warned"));
    assert_eq!(lake.json(&["alerts"]), json!([]));

    lake.run(&["delete", "sales", "--where", "id > 5"]);
    lake.up();
    lake.load("sales", "again.csv", "id\n9\n");
    assert_eq!(kinds(&lake), ["check_warned"]);
}

#[test]
fn a_dataset_names_its_own_receiver_and_an_alert_waits_for_a_process_that_knows_it() {
    let receiver = Stub::start(|_| Reply::new(202, ""));
    let lake = Lake::with(&format!("{SALES}alert_to: shop"));
    lake.load("sales", "bad.csv", "id\n0\n");
    assert!(lake.run(&["alerts"]).contains("WEIR_ALERT_WEBHOOK_SHOP is not set"));
    let url = |path: &str| format!("{}/{path}", receiver.endpoint());
    let lake = lake
        .with_env([("WEIR_ALERT_WEBHOOK", url("all")), ("WEIR_ALERT_WEBHOOK_SHOP", url("own"))]);
    lake.apply(&SALES.replace("sales", "other"));
    lake.up();
    lake.load("other", "bad.csv", "id\n0\n");
    let paths = Vec::from_iter(receiver.take_requests().into_iter().map(|request| request.path));
    assert_eq!(paths, ["/own", "/all"]);
}

#[test]
fn a_task_that_keeps_failing_has_an_alert_until_it_succeeds() {
    let lake = Lake::with(&format!("{SALES}key: [id]"));
    lake.load("sales", "a.csv", "id\n1\n");
    let file = lake.keys("silver").into_iter().find(|key| key.ends_with(".parquet")).unwrap();
    let (file, aside) = (lake.root().join(file), lake.scratch().join("aside"));
    fs::rename(&file, &aside).unwrap();
    lake.put("sales", "b.csv", "id\n1\n2\n");
    lake.refuse(&["up", "--until-idle"]);
    assert_eq!(kinds(&lake), ["stuck"]);
    assert!(lake.run(&["status"]).contains("the compactor keeps failing at default.sales"));
    fs::rename(&aside, &file).unwrap();
    lake.up();
    assert_eq!(lake.json(&["alerts"]), json!([]));
}
