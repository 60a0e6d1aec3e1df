//! The steps of docs/backup.md, run as they are written.

use std::process::Command;

use weir_testkit::{Minio, tool};

use super::output;
use crate::support::{Lake, Payments, binary};

/// A lake in a bucket, of which a copy was taken before its last file.
struct Site {
    lake: Lake,
    minio: Minio,
    payments: Payments,
    files: Vec<String>,
}

impl Site {
    fn new() -> Self {
        let (minio, mut payments) = (Minio::start(), Payments::new(9));
        let lake = Lake::in_bucket(&minio).with_env([("WEIR_LAKE", "s3://lake/main")]);
        lake.apply(Payments::DEFINITION);
        let files = vec![payments.file(100), payments.file(100), payments.file(100)];
        let site = Self { lake, minio, payments, files };
        site.load(0);
        site.load(1);
        output(&mut site.steps("Take a copy"));
        site.load(2);
        site
    }

    fn load(&self, file: usize) {
        let key = format!("main/landing/bank/payments/{file}.csv");
        self.minio.upload(&key, self.files[file].as_bytes());
        self.lake.up();
    }

    /// The first commands under a heading of the page.
    fn steps(&self, heading: &str) -> Command {
        let page = include_str!("../../docs/backup.md");
        let (_, section) = page.split_once(&format!("## {heading}\n")).unwrap();
        self.shell(section.split("```").nth(1).unwrap().strip_prefix("sh\n").unwrap())
    }

    fn shell(&self, script: &str) -> Command {
        let weir = binary().parent().unwrap();
        let path = format!("{}:{}:/usr/bin:/bin", weir.display(), tool("rclone/bin").display());
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(self.lake.scratch()).env_clear();
        shell.env("PATH", path).env("HOME", self.lake.scratch()).envs(self.minio.env()).envs([
            ("WEIR_LAKE", "s3://lake/main"),
            ("COPY", "s3://lake/copy"),
            ("RCLONE_CONFIG_S3_TYPE", "s3"),
            ("RCLONE_CONFIG_S3_PROVIDER", "Minio"),
            ("RCLONE_CONFIG_S3_ENV_AUTH", "true"),
            ("RCLONE_CONFIG_S3_ENDPOINT", &self.minio.endpoint()),
        ]);
        shell
    }

    /// The first key below `prefix` that has `part` in it, and that the copy has too.
    fn copied(&self, prefix: &str, part: &str) -> String {
        let listed = output(&mut self.shell("rclone lsf --recursive --files-only $COPY | sort"));
        listed.lines().find(|key| key.starts_with(prefix) && key.contains(part)).unwrap().to_owned()
    }

    fn assert_whole_and_goes_on(mut self) {
        self.payments.assert_loaded(&self.lake);
        self.files.push(self.payments.file(100));
        self.load(3);
        self.payments.assert_loaded(&self.lake);
        self.lake.run(&["audit", "--deep"]);
    }
}

mod with_rclone_with_minio {
    use super::*;

    #[test]
    #[ignore = "needs rclone, jq and MinIO"]
    fn damaged_objects_come_back_from_a_copy_and_later_loads_are_kept() {
        let site = Site::new();
        for (prefix, part) in [
            ("silver/", "/part-"),
            ("silver/", "_delta_log/00000000000000000001.json"),
            ("silver/", "_LATEST.json"),
            ("quarantine/", ".parquet"),
        ] {
            let key = site.copied(prefix, part);
            output(&mut site.shell(&format!("rclone deletefile $WEIR_LAKE/{key}")));
        }
        // Of the same size, and newer than the copy.
        let bronze = format!("main/{}", site.copied("bronze/", "0.csv"));
        site.minio.upload(&bronze, site.files[0].replace('1', "2").as_bytes());
        site.lake.refuse(&["audit"]);

        let passes = || site.steps("Restore damaged objects").status().unwrap().success();
        assert!((0..3).any(|_| passes()), "the audit still finds damage");
        site.assert_whole_and_goes_on();
    }

    #[test]
    #[ignore = "needs rclone, jq and MinIO"]
    fn a_lost_lake_comes_back_from_a_copy_and_files_sent_again_load_once() {
        let site = Site::new();
        output(&mut site.shell("rclone delete $WEIR_LAKE"));
        assert!(site.lake.keys("").is_empty());

        output(&mut site.steps("Restore a whole lake"));
        (0..3).for_each(|file| site.load(file));
        site.assert_whole_and_goes_on();
    }
}
