//! Iceberg metadata as Weir keeps it. Other engines read it in `engines`.

use std::{fs, process::Command};

use reqwest::{Method, blocking::Client};
use serde_json::{Value, json};

use crate::support::{Lake, Process};

const LEVELS: &str = "
name: t
iceberg: true
columns: [{name: id, type: int64}, {name: level, type: int32}]
key: [id]
write: {mode: upsert}
";

fn metadata(lake: &Lake) -> Value {
    let uri = lake.status("t")["iceberg_uri"].clone();
    serde_json::from_slice(&fs::read(&uri.as_str().unwrap()["file://".len()..]).unwrap()).unwrap()
}

fn files(lake: &Lake, stem: &str) -> usize {
    lake.keys("silver").iter().filter(|key| key.contains(&format!("/metadata/{stem}"))).count()
}

#[test]
fn a_commit_writes_only_the_manifests_that_it_changes() {
    let lake = Lake::with(&format!("{LEVELS}partition_by: [id]"));
    lake.load(
        "t",
        "all.csv",
        String::from("id,level\n") + &String::from_iter((0..1_500).map(|id| format!("{id},0\n"))),
    );
    let before = files(&lake, "manifest");
    lake.load("t", "one.csv", "id,level\n700,1\n");
    assert!(before > 3 && files(&lake, "manifest") <= before + 2, "{before}");
    assert_eq!(metadata(&lake)["snapshots"][1]["summary"]["total-records"], "1500");
}

#[test]
fn old_metadata_goes_with_its_versions_and_all_of_it_once_it_is_turned_off() {
    let forgetful = format!("{LEVELS}retention: {{versions: 0s, grace: 0s}}\n");
    let lake = Lake::with(&forgetful);
    (0..3).for_each(|n| _ = lake.load("t", &format!("{n}.csv"), format!("id,level\n1,{n}\n")));
    assert_eq!(lake.json(&["gc"])["datasets"][0]["strays"], Value::Array(Vec::new()));
    let snapshots = metadata(&lake)["snapshots"].as_array().unwrap().len();
    assert!(snapshots <= 2 && (files(&lake, "manifest"), files(&lake, "snap")) == (1, snapshots));

    lake.apply(&forgetful.replace("iceberg: true", ""));
    lake.load("t", "last.csv", "id,level\n1,9\n");
    (0..2).for_each(|_| _ = lake.run(&["gc"]));
    assert_eq!((files(&lake, ""), &lake.status("t")["iceberg_uri"]), (0, &Value::Null));
    lake.apply(&forgetful);
    lake.up();
    assert_eq!(metadata(&lake)["current-snapshot-id"], lake.status("t")["version"]);
}

#[test]
fn it_is_made_again_after_the_lake_has_moved() {
    let (old, new) = (Lake::with(LEVELS), Lake::new());
    old.load("t", "a.csv", "id,level\n1,1\n");
    assert!(
        Command::new("cp").arg("-r").args([old.root(), new.root()]).status().unwrap().success()
    );
    new.up();
    let (metadata, root) = (metadata(&new).to_string(), new.root().display().to_string());
    assert!(
        metadata.contains(&root) && !metadata.contains(old.root().to_str().unwrap()),
        "{metadata}"
    );
}

#[test]
fn the_catalog_needs_a_token_takes_no_writes_and_follows_a_promotion() {
    const TOKEN: &str = "viewer-0123456789abcdef";
    let lake = Lake::with(LEVELS).with_env([("WEIR_CONSOLE_TOKENS", "tokens")]);
    lake.apply("name: plain\ncolumns: [{name: id, type: int64}]");
    lake.load("t", "a.csv", "id,level\n1,1\n");
    lake.write("tokens", format!("engines viewer {TOKEN}\n"));
    let console = Process::start(&lake, &["serve", "console", "--listen", "127.0.0.1:0"]);
    let client = Client::builder().no_proxy().build().unwrap();
    let tables = console.url() + "/iceberg/v1/namespaces/default/tables";
    let ask = |method, path: &str, token| {
        let reply =
            client.request(method, format!("{tables}{path}")).bearer_auth(token).send().unwrap();
        (
            reply.status().as_u16(),
            serde_json::from_str(&reply.text().unwrap()).unwrap_or(Value::Null),
        )
    };
    let get = |path| ask(Method::GET, path, TOKEN).1;
    assert_eq!(get("")["identifiers"], json!([{"namespace": ["default"], "name": "t"}]));
    assert_eq!(get("/plain")["error"]["type"], "NoSuchTableException");
    assert_eq!((ask(Method::GET, "/t", "other").0, ask(Method::POST, "/t", TOKEN).0), (401, 405));

    lake.apply(&format!("{LEVELS}schema_v: 2"));
    lake.up();
    let location = || get("/t")["metadata-location"].as_str().unwrap().to_owned();
    assert!(location().contains("schema_v=1"));
    lake.run(&["promote", "t"]);
    lake.up();
    assert!(location().contains("schema_v=2") && lake.status("t")["iceberg_uri"] == location());
}
