//! Expected files, and gold on a schedule.

use std::time::Duration;

use weir_store::keys;

use crate::support::{Lake, Rig};

const SALES: &str =
    "name: sales\ncolumns: [{name: id, type: int64}, {name: region, type: string}]\n";

async fn messages(rig: &Rig, hours: u64) -> Vec<String> {
    rig.skip(Duration::from_hours(hours));
    rig.settle().await;
    let alerts = rig.commands.reports().alerts(None).await.unwrap();
    alerts.iter().map(|it| it.message.split(" was due").next().unwrap().to_owned()).collect()
}

#[tokio::test]
async fn each_folder_and_value_that_has_come_is_expected_again() {
    let expect = "expect: [{folder: 1, within: 1d}, {column: region, within: 2d}, {within: 3d}]";
    let rig = Rig::with(&format!("{SALES}{expect}")).await;
    let land = async |name: &str, rows: &str| {
        let (dataset, text) = (rig.dataset(), format!("id,region\n{rows}"));
        let key = keys::join(&dataset.keys.landing(), name).unwrap();
        dataset.store().put(&key, text.into()).await.unwrap();
    };
    land("till/1.csv", "1,north\n2,south\n").await;
    land("web/1.csv", "3,north\nx,west\n").await;
    rig.settle().await;
    rig.commands.acknowledge(None, &["all".into()], &Rig::asker()).await.unwrap();
    assert_eq!(messages(&rig, 20).await, [""; 0]);
    land("till/2.csv", "4,north\n").await;
    assert_eq!(messages(&rig, 5).await, [r#"a file in the folder "web""#]);
    land("web/2.csv", "").await;
    land("till/3.csv", "5,north\n").await;
    assert_eq!(messages(&rig, 23).await, [r#"a row with region "south""#]);
    assert!(messages(&rig, 72).await.contains(&"a file".to_owned()));
}

#[tokio::test]
async fn a_scheduled_query_runs_once_at_its_time_and_when_it_is_asked_to() {
    let rig = Rig::with(SALES).await;
    rig.apply("name: total\nsql: SELECT count(*) AS n FROM sales\nschedule: {at: '06:00'}").await;
    let (name, reports) = ("total".parse().unwrap(), rig.commands.reports());
    let state = async |hours| {
        rig.skip(Duration::from_hours(hours));
        rig.settle().await;
        let status = reports.status(&name).await.unwrap();
        (status.version, status.gold.unwrap().sources.values().next().unwrap().version)
    };
    rig.load("id,region\n1,a\n").await;
    rig.load("id,region\n2,a\n").await;
    assert_eq!([state(5).await, state(1).await, state(1).await], [(1, 1), (2, 2), (2, 2)]);
    rig.load("id,region\n3,a\n").await;
    assert_eq!(state(0).await, (2, 2));
    rig.commands.refresh(&name, &Rig::asker()).await.unwrap();
    assert_eq!([state(0).await, state(24).await], [(3, 3), (4, 3)]);
}

#[test]
fn mistakes_in_what_is_expected_are_each_named_once() {
    let lake = Lake::new();
    let items =
        "[{column: regio, within: 1d}, {folder: 1}, {by: '07:00'}, {by: {at: 7am, days: [mo]}}]";
    lake.write("t.yaml", format!("{SALES}expect: {items}\nalert_to: https://example.com/secret"));
    let said = lake.refuse(&["apply", "t.yaml"]);
    let causes =
        ["region", "`within: 1d`", "timezone: Europe", "18:30", "[mon, thu]", "a name such"];
    assert!(causes.iter().all(|cause| said.contains(cause)) && !said.contains("secret"), "{said}");
    assert_eq!(said.matches("t.yaml:").count(), causes.len(), "{said}");
}
