//! Gold in a bucket, with each service in a process of its own.

use weir_testkit::wait_until_blocking;

use super::{MONTHLY, SALES, monthly};
use crate::support::{Cloud, Fleet};

#[test]
#[ignore = "needs MinIO and nats-server"]
fn gold_is_refreshed_copied_and_rolled_back_in_a_bucket() {
    let cloud = Cloud::start();
    let lake = cloud.lake();
    lake.apply(SALES);
    lake.apply(&format!("{MONTHLY}current: true"));
    let _fleet = Fleet::start(&lake, 1, "5s");
    let await_total = |total: &str| {
        wait_until_blocking(&format!("the total is {total}"), || {
            monthly(&lake) == [format!("2026-01-01,{total}")]
        });
    };
    for (id, total) in [(1, "1.10"), (2, "2.20")] {
        lake.put(
            "shop.sales",
            "sales.csv",
            format!("id,day,store,amount\n{id},2026-01-05,a,1.10\n"),
        );
        await_total(total);
    }
    lake.run(&["rollback", "shop.monthly", "--to", "1"]);
    await_total("1.10");
    wait_until_blocking("current/ has one file", || {
        lake.keys("gold/shop/monthly/current").len() == 1
    });
    lake.run(&["audit", "shop.monthly", "--deep"]);
}
