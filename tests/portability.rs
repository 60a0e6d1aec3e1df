//! A lake still opens after it is copied, and after Weir is upgraded.

use std::{fs, path::Path, process::Command};

use crate::support::{Lake, Ledger};

/// The lake in `archive`.
pub(crate) fn unpack(archive: &Path) -> Lake {
    let (lake, mut tar) = (Lake::new(), Command::new("tar"));
    tar.arg("-xzf").arg(archive).current_dir(lake.scratch());
    assert!(tar.status().unwrap().success());
    lake
}

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures");

/// The lake that `scripts/make-fixture` packed under `name`.
pub(crate) fn fixture(name: &str) -> Lake {
    unpack(format!("{FIXTURES}/{name}.tar.gz").as_ref())
}

/// All such lakes.
fn fixtures() -> Vec<Lake> {
    let archives = fs::read_dir(FIXTURES).unwrap();
    let lakes: Vec<Lake> = archives.map(|archive| unpack(&archive.unwrap().path())).collect();
    assert!(!lakes.is_empty());
    lakes
}

fn assert_opens_and_goes_on(lake: &Lake) {
    let orders = |published| Ledger { withdrawn: 1, ..Ledger::of(published, 1, 1) };
    lake.run(&["upgrade"]);
    lake.run(&["audit", "--deep"]);
    lake.up();
    assert_eq!(lake.ledger("shop.orders"), orders(8));
    assert_eq!(lake.status("shop.orders")["files"]["received"], 10);
    assert_eq!(lake.ledger("shop.stock"), Ledger::of(3, 0, 0));
    assert_eq!(lake.sql("SELECT count(*), sum(amount) FROM shop.orders"), ["8,36.00"]);
    assert_eq!(lake.sql("SELECT count(*) FROM shop.orders__rejects"), ["2"]);

    // The row that Tuesday's file superseded comes back.
    lake.run(&["retract", "shop.stock", "--file", "tuesday.csv"]);
    lake.run(&["approve", "shop.prices"]);
    lake.load("shop.orders", "new.csv", "id,day,amount\n10,2026-03-01,10.00\n");
    assert_eq!(lake.ledger("shop.orders"), orders(9));
    assert_eq!(lake.ledger("shop.prices"), Ledger::of(1, 1, 0));
    assert_eq!(
        lake.sql("SELECT total FROM shop.monthly ORDER BY month"),
        ["1.00", "35.00", "10.00"]
    );
    assert_eq!(lake.sql("SELECT item, units FROM shop.stock ORDER BY 1"), ["ink,2", "pen,5"]);
    lake.run(&["audit", "--deep"]);
}

#[test]
fn a_copy_of_a_lake_in_every_released_format_opens_and_loads_nothing_twice() {
    for lake in fixtures() {
        let copy = Lake::new();
        assert!(
            Command::new("cp")
                .arg("-r")
                .args([lake.root(), copy.root()])
                .status()
                .unwrap()
                .success()
        );
        drop(lake);
        assert_opens_and_goes_on(&copy);
    }
}

mod with_minio {
    use std::fs;

    use weir_store::{IfAbsent, Store, keys};
    use weir_testkit::Minio;

    use crate::support::Lake;

    #[test]
    #[ignore = "needs MinIO"]
    fn a_lake_that_moves_from_a_folder_to_a_bucket_opens_and_loads_nothing_twice() {
        let (minio, folder) = (Minio::start(), super::fixture("format-1"));
        let settings = minio.env().into_iter().map(|(name, value)| (name.to_owned(), value));
        let bucket = Store::connect(&minio.url(), settings, IfAbsent::Fail).unwrap();
        let runtime = tokio::runtime::Runtime::new().unwrap();
        for key in folder.keys("") {
            let bytes = fs::read(folder.root().join(&key)).unwrap();
            runtime.block_on(bucket.put(&keys::parse(&key).unwrap(), bytes.into())).unwrap();
        }
        super::assert_opens_and_goes_on(&Lake::in_bucket(&minio));
    }
}
