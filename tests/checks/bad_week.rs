//! A week of the retailer's, in which something goes wrong each day.

use std::{
    sync::{
        Arc, Mutex,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use serde_json::Value;
use weir_commands::Waiting;
use weir_testkit::{Reply, Stub};

use crate::support::Rig;

const HEADER: &str = "receipt_id,day,region,store_id,payment,amount\n";

struct Week {
    rig: Rig,
    is_down: Arc<AtomicBool>,
    taken: Arc<Mutex<Vec<Value>>>,
    receipts: u32,
    _receiver: Stub,
}

impl Week {
    async fn begin() -> Self {
        let (is_down, taken) = (Arc::<AtomicBool>::default(), Arc::<Mutex<Vec<_>>>::default());
        let (down, posts) = (is_down.clone(), taken.clone());
        let receiver = Stub::start(move |request| {
            if down.load(Ordering::Relaxed) {
                return Reply::new(503, "");
            }
            posts.lock().unwrap().push(serde_json::from_slice(&request.body).unwrap());
            Reply::new(200, "ok")
        });
        let mut rig = Rig::with(include_str!("../../examples/retailer/stores.yaml")).await;
        rig.post_alerts_to("WEIR_ALERT_WEBHOOK", receiver.endpoint());
        rig.load(include_str!("../../examples/retailer/stores.csv")).await;
        rig.apply(include_str!("../../examples/retailer/receipts.yaml")).await;
        rig.apply(include_str!("../../examples/retailer/takings.yaml")).await;
        rig.name = "shop.receipts".parse().unwrap();
        Self { rig, is_down, taken, receipts: 0, _receiver: receiver }
    }

    /// Berlin is an hour ahead.
    async fn at(&self, day: u32, utc: &str) {
        self.rig.store.set_time(format!("2026-03-{day:02}T{utc}:00Z").parse().unwrap());
        self.rig.settle().await;
    }

    /// Loads a file with each of `rows` this many `times`.
    async fn send(&mut self, rows: &[&str], times: usize) {
        let mut text = HEADER.to_owned();
        for row in rows.iter().cycle().take(rows.len() * times) {
            self.receipts += 1;
            text += &format!("{},2026-03-01,{row},5.00\n", self.receipts);
        }
        self.rig.load(text).await;
    }

    async fn send_usual(&mut self) {
        self.send(&["north,1,card", "south,2,cash"], 5).await;
    }

    /// Exactly one alert must be open, and the receiver must have had just that one, once.
    async fn assert_caught(&self, kind: &str, words: &[&str]) {
        let reports = self.rig.commands.reports();
        let (alerts, taken) = (reports.alerts(None).await.unwrap(), self.posts());
        let ([alert], [post]) = (&alerts[..], &taken[..]) else { panic!("{alerts:?} {taken:?}") };
        assert_eq!((&*alert.kind, &alert.undelivered), (kind, &None));
        assert!(words.iter().all(|word| alert.message.contains(word)), "{alert:?}");
        assert_eq!(
            (&post["id"], &post["message"]),
            (&(*alert.id).into(), &(*alert.message).into())
        );
        assert_eq!(reports.status(&self.rig.name).await.unwrap().alerts, alerts);
    }

    async fn assert_calm(&self) {
        self.rig.settle().await;
        assert_eq!(self.rig.commands.reports().alerts(None).await.unwrap(), []);
        assert_eq!(self.posts(), Vec::<Value>::new());
    }

    fn posts(&self) -> Vec<Value> {
        std::mem::take(&mut self.taken.lock().unwrap())
    }
}

#[tokio::test]
async fn each_mishap_of_a_bad_week_is_caught_once_and_cleared_as_its_alert_says() {
    let mut week = Week::begin().await;
    let (name, asker) = (week.rig.name.clone(), Rig::asker());
    week.at(2, "05:00").await;
    week.send_usual().await;
    week.at(2, "12:00").await;
    week.assert_calm().await;

    week.at(3, "05:00").await;
    week.send(&["north,1,card", "south,2,cash"], 2).await;
    week.assert_caught(
        "check_failed",
        &["assertion volume", "`weir reject shop.receipts --delivery "],
    )
    .await;
    week.rig.commands.reject(&name, &Waiting::All, &asker).await.unwrap();
    week.send_usual().await;
    week.assert_calm().await;

    week.at(4, "04:30").await;
    week.is_down.store(true, Ordering::Relaxed);
    week.send(&["north,1,", "south,2,"], 5).await;
    for _ in 0..6 {
        week.rig.skip(Duration::from_mins(10));
        week.rig.settle().await;
    }
    let waiting = week.rig.commands.reports().alerts(None).await.unwrap();
    assert!(waiting[0].undelivered.as_ref().unwrap().contains("503"));
    week.is_down.store(false, Ordering::Relaxed);
    week.rig.settle().await;
    week.assert_caught(
        "check_failed",
        &["assertion filled", "`weir approve shop.receipts --delivery "],
    )
    .await;
    week.rig.commands.approve(&name, &Waiting::All, &asker).await.unwrap();
    week.assert_calm().await;

    week.at(5, "05:00").await;
    week.send(&["north,1,card", "south,2,cash", "south,2,card", "north,3,card"], 3).await;
    week.at(6, "04:00").await;
    let words = ["3 of the 12 rows", "store_id that is not in shop.stores", "load those values"];
    week.assert_caught("unknown_reference", &words).await;
    week.rig.name = "shop.stores".parse().unwrap();
    week.rig.load("store_id,city\n3,Kiel\n").await;
    week.rig.name = name.clone();
    week.assert_calm().await;

    week.send(&["north,1,card"], 10).await;
    week.at(6, "05:59").await;
    week.assert_calm().await;
    week.at(6, "06:01").await;
    week.at(6, "09:00").await;
    week.assert_caught("missing", &["region \"south\"", "`weir put shop.receipts FILE`"]).await;
    week.send(&["south,2,card"], 10).await;
    week.at(8, "12:00").await;
    week.assert_calm().await;

    let rows = week.rig.latest().await.commit.note.totals.rows;
    assert_eq!((rows.published, rows.withdrawn, rows.quarantined), (62, 4, 0));
    let kept = week.rig.dataset().causes().await.unwrap();
    assert_eq!(kept, []);
}
