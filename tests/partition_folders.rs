//! Partitions keep their rows on stores that spell a folder otherwise than it was written.

use std::{collections::BTreeSet, fs};

use crate::support::Lake;

const FIRMS: &str = "
name: firms
columns: [{name: id, type: int64}, {name: company, type: string}]
partition_by: [company]
retention: {versions: 0s, grace: 0s}
";

/// Loads a row for each of `companies`, with ids from `first`.
fn load(lake: &Lake, first: usize, companies: &[&str]) {
    let rows = (first..).zip(companies).map(|(id, company)| format!("{id},{company}\n"));
    lake.load("firms", "firms.csv", format!("id,company\n{}", rows.collect::<String>()));
}

fn data_files(lake: &Lake) -> Vec<String> {
    lake.keys("silver").into_iter().filter(|key| key.contains("/part-")).collect()
}

#[test]
fn no_folder_ends_in_a_dot_or_differs_from_another_only_in_case() {
    let (lake, companies) = (Lake::with(FIRMS), ["Acme Inc.", "Acme Inc", "US", "us", "Us"]);
    let assert_apart = |files: usize| {
        let folder =
            |key: &String| key.rsplit_once('/').unwrap().0.trim_end_matches('.').to_lowercase();
        let keys = data_files(&lake);
        assert_eq!(keys.iter().map(folder).collect::<BTreeSet<_>>().len(), files, "{keys:?}");
        assert!(!keys.iter().any(|key| key.contains("./")), "{keys:?}");
    };
    load(&lake, 0, &companies);
    assert_apart(5);
    load(&lake, 10, &companies);
    lake.run(&["compact"]);
    lake.run(&["gc"]);
    assert_apart(5);
    assert_eq!(lake.sql("SELECT sum(id) FROM firms WHERE company = 'us'"), ["16"]);
}

#[test]
fn a_merge_keeps_apart_long_values_that_begin_alike() {
    let (lake, [a, b]) = (Lake::with(FIRMS), ["a", "b"].map(|end| "x".repeat(300) + end));
    load(&lake, 1, &[&a, &b]);
    load(&lake, 3, &[&a, &b]);
    lake.run(&["compact"]);
    let sums = lake.sql("SELECT right(company, 1), sum(id) FROM firms GROUP BY 1 ORDER BY 1");
    assert_eq!(sums, ["a,4", "b,6"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn nothing_is_deleted_in_a_run_whose_live_file_is_listed_under_another_name() {
    let lake = Lake::with(FIRMS);
    load(&lake, 1, &["Acme", "Bolt"]);
    let written = lake.root().join(&data_files(&lake)[0]).parent().unwrap().to_owned();
    let listed = written.with_file_name("company=acme");
    fs::rename(&written, &listed).unwrap();
    load(&lake, 3, &["Bolt"]);
    lake.run(&["compact"]);
    lake.run(&["gc"]);

    fs::rename(&listed, &written).unwrap();
    assert_eq!(lake.sql("SELECT sum(id) FROM firms"), ["6"]);
    lake.run(&["gc"]);
    assert_eq!(data_files(&lake).len(), 2);
}
