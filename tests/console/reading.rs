//! What the pages are made from is right, and costs few requests.

use std::time::Duration;

use weir_commit::State;
use weir_journal::Review;
use weir_rejects::Search;
use weir_reports::{Filter, Reject, Which};

use super::ORDERS;
use crate::support::{Rig, Verb};

const DAY: Duration = Duration::from_hours(24);

fn all(state: State) -> Search {
    Search { state, delivery: None, since: None, until: None, cause: None, group: None }
}

/// Pages through `search`, and checks that it shows what the commands would act on.
async fn browsed(rig: &Rig, search: Search) -> usize {
    let mut shown = Vec::new();
    loop {
        let page = rig.commands.reports().browse(&rig.name, &search, shown.len(), 3).await.unwrap();
        shown.extend(page.rows);
        if shown.len() as u64 == page.total {
            break;
        }
    }
    let mut listed = rig
        .commands
        .reports()
        .rejects(&rig.name, &[search.state], &search.clone().into(), 100)
        .await
        .unwrap()
        .rows;
    for rows in [&mut shown, &mut listed] {
        rows.sort_by_key(|row: &Reject| (row.delivery, row.row));
    }
    assert_eq!(shown, listed, "{search:?}");
    shown.len()
}

#[tokio::test]
async fn pages_of_rejects_show_each_row_once_with_its_latest_reject_record() {
    let (rig, asker) = (Rig::with(ORDERS).await, Rig::asker());
    rig.load("id,item,amount\n1,a,X\"\n2,b,-1\n3,c,-2\n4,d,4\n4,d,4\nx,e,-3\n").await;
    rig.skip(DAY);
    rig.load("id,item,amount\n5,a,-1\n4,other,4\n6,b,y\n").await;
    let quarantined = all(State::Quarantined);
    let page = rig.commands.reports().browse(&rig.name, &quarantined, 0, 1).await.unwrap();
    let (newest, commonest) = (page.rows[0].delivery, &page.groups[0]);
    assert_eq!((page.total, commonest.rule.as_str(), commonest.rows), (7, "min", 3));

    let min = Search { group: Some(("min".into(), Some("amount".into()))), ..quarantined.clone() };
    let second_day = "2026-03-02".parse().ok();
    let searches = [
        (min.clone(), 3),
        (Search { cause: Some("x\\\"".into()), ..quarantined.clone() }, 1),
        (Search { delivery: Some(newest), ..quarantined.clone() }, 3),
        (Search { since: second_day, ..quarantined.clone() }, 3),
        (Search { until: "2026-03-01".parse().ok(), ..min.clone() }, 2),
    ];
    for (search, rows) in searches {
        assert_eq!(browsed(&rig, search).await, rows);
    }

    let counts = async || {
        rig.settle().await;
        [browsed(&rig, all(State::Quarantined)).await, browsed(&rig, all(State::Condemned)).await]
    };
    rig.commands.retry(&rig.name, &Filter::default(), &asker).await.unwrap();
    assert_eq!(counts().await, [7, 1]);
    rig.commands.review(&rig.name, Review::Condemn, &min.into(), &asker).await.unwrap();
    assert_eq!(counts().await, [4, 4]);
    rig.compact().await;
    rig.commands.retract(&rig.name, &Which::Delivery(newest), &asker).await.unwrap();
    assert_eq!(counts().await, [2, 3]);
}

#[tokio::test]
async fn pages_of_deliveries_show_each_once_and_list_none() {
    let mut rig = Rig::with(ORDERS).await;
    for batch in 0..3 {
        for file in 0..3 {
            rig.land(format!("id,item,amount\n{batch}{file},tea,1\n")).await;
        }
        rig.run(if batch < 2 { crate::support::SERVICES } else { &["ingestor", "validator"] })
            .await;
    }
    rig.restart();
    rig.store.requests();

    let (mut shown, mut from) = (Vec::new(), None);
    loop {
        let page = rig.commands.reports().deliveries(&rig.name, from, 2).await.unwrap();
        shown.extend(page.deliveries);
        let Some(next) = page.next else { break };
        from = Some(next.parse().unwrap());
    }
    let states: Vec<_> = shown.iter().map(|it| (it.state, it.rows.counts.received)).collect();
    assert_eq!(states, [[("pending", 1); 3], [("loaded", 1); 3], [("loaded", 1); 3]].concat());
    assert_eq!(shown.iter().map(|it| &it.file).collect::<std::collections::BTreeSet<_>>().len(), 9);
    assert!(!rig.store.requests().contains(&(Verb::List, rig.dataset().keys.journal())));
}

#[tokio::test]
async fn volume_puts_each_commit_in_its_day() {
    let rig = Rig::with(ORDERS).await;
    let mut id = 0;
    for (days_later, files) in [(0, 2), (1, 3), (3, 1)] {
        rig.skip(DAY * days_later);
        for _ in 0..files {
            id += 2;
            rig.load(format!("id,item,amount\n{id},a,1\n{},b,-1\n", id + 1)).await;
        }
    }
    let days = rig.commands.reports().recent_volume(&rig.name, 4).await.unwrap().periods;
    let rows: Vec<_> = days.iter().map(|day| (day.rows.published, day.rows.quarantined)).collect();
    assert_eq!(rows, [(3, 3), (0, 0), (0, 0), (1, 1)]);
    assert_eq!(days[0].from.to_rfc3339(), "2026-03-02T00:00:00+00:00");

    let life = rig.commands.reports().volume(&rig.name).await.unwrap();
    assert_eq!(
        (life.period_seconds, life.periods.iter().map(|it| it.rows.received).sum()),
        (21_600, 12_u64)
    );
}
