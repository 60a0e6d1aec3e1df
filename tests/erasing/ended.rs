//! Erasures from tables that were retired or lost, and so follow no decision.

use std::fs;

use super::{
    ERASE, PEOPLE, ids, with_ann,
    with_python::{HERS, holders, python},
};
use crate::support::Lake;

const SETTINGS: &str = "iceberg: true\nretention: {versions: 0s, grace: 0s}\n";
const OLD: &str = "silver/default/people/schema_v=1";

/// A lake in which a checkpoint has her file, whose least address is hers.
fn checkpointed() -> Lake {
    let lake = with_ann(Lake::new(), SETTINGS);
    for id in 4..13 {
        lake.load("people", &format!("{id}.csv"), format!("id,email\n{id},di@example.com\n"));
    }
    assert!(holders(&lake, &HERS).contains("checkpoint.parquet"));
    lake
}

fn retire(lake: &Lake) {
    lake.apply(&format!("{PEOPLE}{SETTINGS}schema_v: 2"));
    lake.up();
    lake.run(&["promote", "people"]);
    lake.up();
    lake.run(&["retire", "people", "--schema-v", "1"]);
    lake.up();
}

fn data_files(lake: &Lake) -> Vec<String> {
    let is_data = |key: &String| key.contains("/run_id=") && key.ends_with(".parquet");
    lake.keys(OLD).into_iter().filter(is_data).collect()
}

fn erase(lake: &Lake) {
    assert_eq!(lake.json(&ERASE)["complete"], true);
    assert_eq!(holders(lake, &HERS), "");
    assert_eq!(ids(lake), "1 3 4 5 6 7 8 9 10 11 12");
    lake.run(&["audit", "--deep"]);
}

#[test]
#[ignore = "needs the Python readers"]
fn with_python_a_retired_table_that_has_her_row_loses_its_files() {
    let lake = checkpointed();
    retire(&lake);
    assert!(!data_files(&lake).is_empty());
    erase(&lake);
    assert_eq!(data_files(&lake), Vec::<String>::new());
}

#[test]
#[ignore = "needs the Python readers"]
fn with_python_a_retired_table_that_once_had_her_row_loses_only_its_bounds() {
    let lake = checkpointed();
    lake.run(&["delete", "people", "--where", "id = 2", "--yes"]);
    lake.up();
    lake.run(&["gc"]);
    retire(&lake);
    let (files, found) = (data_files(&lake), holders(&lake, &HERS));
    assert!(files.iter().all(|file| !found.contains(file)), "{found}");
    assert!(found.contains(&format!("{OLD}/_delta_log/")), "{found}");
    erase(&lake);
    assert_eq!(data_files(&lake), files);
    assert_eq!(python(&lake, "count.py", &[&format!("lake/{OLD}")]).trim(), "11");
}

#[test]
#[ignore = "needs the Python readers"]
fn with_python_what_is_left_of_a_lost_table_does_not_name_her() {
    let lake = checkpointed();
    fs::remove_dir_all(lake.root().join(OLD).join("_delta_log")).unwrap();
    data_files(&lake).iter().for_each(|file| fs::remove_file(lake.root().join(file)).unwrap());
    lake.run(&["rebuild", "people"]);
    lake.up();
    assert!(holders(&lake, &HERS).contains(&format!("{OLD}/metadata/")));
    erase(&lake);
}
