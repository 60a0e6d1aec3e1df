//! Real processes under real failures.

use std::{
    io::{BufRead, BufReader},
    process::{Command, Stdio},
};

use weir_store::Result;

use crate::support::{Lake, Payments, binary};

/// A limit on the size of files stands in for a full disk, which only root could make: writes stop
/// short and fail in the same way.
#[test]
fn a_disk_that_takes_no_more_gives_a_clear_error_and_loses_nothing() {
    let (lake, mut payments) = (Lake::with(Payments::DEFINITION), Payments::new(5));
    lake.load(Payments::DATASET, "a.csv", payments.file(100));
    lake.put(Payments::DATASET, "b.csv", payments.file(2_000));

    let mut worker = Command::new("sh")
        .args([
            "-c",
            "trap '' XFSZ; ulimit -f 8; exec \"$0\" up --until-idle",
            binary().to_str().unwrap(),
        ])
        .env_clear()
        .env("WEIR_LAKE", lake.root())
        .stdout(Stdio::null())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let mut log = BufReader::new(worker.stderr.take().unwrap()).lines().map(Result::unwrap);
    let error = log.find(|line| line.contains("cannot write")).unwrap();
    worker.kill().unwrap();
    worker.wait().unwrap();
    assert!(
        error.contains("/bronze/bank/payments/") && error.contains("File too large"),
        "{error}"
    );

    lake.run(&["audit", "--deep"]);
    lake.up();
    payments.assert_loaded(&lake);
    lake.run(&["audit", "--deep"]);
}

mod with_nats {
    mod with_minio {
        use std::time::{Duration, Instant};

        use weir_testkit::wait_until_blocking;

        use crate::support::{Cloud, Fleet, Lake, Ledger, Payments, Process};

        const PAGES: &str =
            "name: pages\ncolumns: [{name: id, type: int64}, {name: text, type: string}]";
        const PAGE_ROWS: u64 = 900;

        /// Lands files that are big enough for a lease, until `validator` is paused while
        /// it has one.
        fn pause_at_work(cloud: &Cloud, lake: &Lake, validator: &Process, files: &mut u64) {
            let leases = || lake.keys("control/leases/default/pages");
            let known = leases();
            let holds =
                || leases().iter().any(|key| key.contains("validate") && !known.contains(key));
            loop {
                let done = lake.ledger("pages").published;
                let row =
                    |row| format!("{},{}\n", *files * PAGE_ROWS + row, "words ".repeat(1_700));
                let text = "id,text\n".to_owned() + &(0..PAGE_ROWS).map(row).collect::<String>();
                cloud.minio.upload(&format!("landing/default/pages/{files}.csv"), text.as_bytes());
                *files += 1;
                wait_until_blocking("the file is taken up", || {
                    holds() || lake.ledger("pages").published > done
                });
                validator.signal("STOP");
                if holds() {
                    return;
                }
                validator.signal("CONT");
            }
        }

        fn await_rest(lake: &Lake, ledger: Ledger) {
            wait_until_blocking("every row is decided and no work is open", || {
                lake.keys("staging").is_empty() && lake.ledger(Payments::DATASET) == ledger
            });
        }

        #[test]
        #[ignore = "needs nats-server and MinIO"]
        fn totals_are_exact_after_kills_pauses_an_outage_and_a_wiped_broker() {
            let (mut cloud, mut payments) = (Cloud::start(), Payments::new(6));
            let lake = cloud.lake();
            // So that the janitor deletes all the while.
            lake.apply(&format!("{}retention: {{versions: 0s, grace: 3s}}", Payments::DEFINITION));
            lake.apply(PAGES);
            let mut uploads = 0;
            let mut upload = |cloud: &Cloud, payments: &mut Payments| {
                uploads += 1;
                let key = format!("landing/bank/payments/{uploads}.csv");
                cloud.minio.upload(&key, payments.file(300).as_bytes());
            };
            let mut fleet = Fleet::start(&lake, 1, "2s");

            // One validator is paused with a lease, and a second is killed with one. The process
            // that takes the second's place, as a supervisor would start it, must do for both.
            let (mut files, paused) = (0, &fleet.processes[1]);
            pause_at_work(&cloud, &lake, paused, &mut files);
            let mut killed = Process::start(&lake, &["serve", "validator", "--sweep", "2s"]);
            pause_at_work(&cloud, &lake, &killed, &mut files);
            killed.crash();
            let killed_at = Instant::now();
            wait_until_blocking("the work that both held is done", || {
                lake.ledger("pages").published == files * PAGE_ROWS
            });
            assert!(killed_at.elapsed() < Duration::from_mins(1));
            paused.signal("CONT");

            // Enough commits for a merge.
            for _ in 0..10 {
                upload(&cloud, &mut payments);
                wait_until_blocking("it is published", || {
                    lake.ledger(Payments::DATASET) == payments.ledger()
                });
            }
            upload(&cloud, &mut payments);
            fleet.processes.iter_mut().for_each(Process::crash);
            upload(&cloud, &mut payments);
            let logged: Vec<usize> = fleet.processes.iter().map(|it| it.log().len()).collect();
            cloud.minio.stop();
            wait_until_blocking("every service has met the outage", || {
                fleet
                    .processes
                    .iter()
                    .zip(&logged)
                    .all(|(it, before)| it.log()[*before..].contains("s3://lake"))
            });
            cloud.minio.restart();
            upload(&cloud, &mut payments);
            cloud.nats.wipe();
            upload(&cloud, &mut payments);

            await_rest(&lake, payments.ledger());
            lake.run(&["audit", "--deep"]);
            assert!(fleet.processes.into_iter().chain([killed]).all(|it| it.stop().success()));
            payments.assert_loaded(&lake);
            let rows = files * PAGE_ROWS;
            assert_eq!(
                lake.sql("SELECT count(*), count(DISTINCT id) FROM pages"),
                [format!("{rows},{rows}")]
            );
            lake.run(&["gc"]);
            lake.run(&["audit", "--deep"]);
        }
    }
}
