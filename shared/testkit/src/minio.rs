//! A MinIO server with one bucket.

use std::fs;
use std::process::Command;

use tempfile::NamedTempFile;

use crate::server::Server;
use crate::tools::tool;
use crate::{Nats, wait_until_blocking};

const ACCESS_KEY: &str = "testkey";
const SECRET_KEY: &str = "testsecret123";
/// What `mc` calls the server.
const ALIAS: &str = "test";

/// A running MinIO.
pub struct Minio {
    server: Server,
}

impl Minio {
    /// The name of the bucket.
    pub const BUCKET: &str = "lake";

    /// Starts MinIO and makes the bucket.
    pub fn start() -> Self {
        Self::start_with(&[])
    }

    /// Also has MinIO announce each new object under `landing/` on `weir.v1.notifications`.
    pub fn start_notifying(nats: &Nats) -> Self {
        Self::start_with(&[
            ("MINIO_NOTIFY_NATS_ENABLE_WEIR", "on"),
            ("MINIO_NOTIFY_NATS_ADDRESS_WEIR", &nats.address().to_string()),
            ("MINIO_NOTIFY_NATS_SUBJECT_WEIR", "weir.v1.notifications"),
        ])
        .announcing("arn:minio:sqs::WEIR:nats")
    }

    /// Also has MinIO post each new object under `landing/` to `url`, which need not answer yet.
    pub fn start_posting(url: &str, token: &str) -> Self {
        let minio = Self::start_with(&[
            ("MINIO_NOTIFY_WEBHOOK_ENABLE_WEIR", "on"),
            ("MINIO_NOTIFY_WEBHOOK_ENDPOINT_WEIR", url),
            ("MINIO_NOTIFY_WEBHOOK_AUTH_TOKEN_WEIR", token),
        ]);
        minio.announcing("arn:minio:sqs::WEIR:webhook")
    }

    fn announcing(self, target: &str) -> Self {
        let bucket = format!("{ALIAS}/{}", Self::BUCKET);
        let rule = ["--event", "put", "--prefix", "landing/"];
        self.mc(&[&["event", "add", "--ignore-existing", &bucket, target], &rule[..]].concat());
        self
    }

    fn start_with(environment: &[(&str, &str)]) -> Self {
        let server = Server::start(|address, folder| {
            let mut command = Command::new(tool("conda/bin/minio"));
            command
                .arg("server")
                .arg(folder.join("data"))
                .args(["--address", &address.to_string()]);
            command.arg("--certs-dir").arg(folder.join("certs"));
            command.env_clear().env("HOME", folder).envs(environment.iter().copied()).envs([
                ("MINIO_ROOT_USER", ACCESS_KEY),
                ("MINIO_ROOT_PASSWORD", SECRET_KEY),
                ("MINIO_UPDATE", "off"),
                ("MINIO_BROWSER", "off"),
            ]);
            command
        });
        let minio = Self { server };
        minio.make_bucket(Self::BUCKET);
        minio
    }

    /// The URL of the bucket: `s3://lake`.
    pub fn url(&self) -> String {
        format!("s3://{}", Self::BUCKET)
    }

    /// The URL of the server.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.address())
    }

    /// The `AWS_*` variables that point object_store, delta-rs or boto3 at this server alone.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AWS_ENDPOINT_URL", self.endpoint()),
            ("AWS_ACCESS_KEY_ID", ACCESS_KEY.to_owned()),
            ("AWS_SECRET_ACCESS_KEY", SECRET_KEY.to_owned()),
            ("AWS_REGION", "us-east-1".to_owned()),
            ("AWS_DEFAULT_REGION", "us-east-1".to_owned()),
            ("AWS_ALLOW_HTTP", "true".to_owned()),
            ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
        ]
    }

    /// Makes a user who may do only what the IAM `policies` allow, and gives their variables.
    pub fn user(&self, name: &str, policies: &[String]) -> Vec<(&'static str, String)> {
        self.mc(&["admin", "user", "add", ALIAS, name, SECRET_KEY]);
        for (n, policy) in policies.iter().enumerate() {
            let (file, policy_name) = (self.file(policy.as_bytes()), format!("{name}-{n}"));
            let path = file.path().to_string_lossy();
            self.mc(&["admin", "policy", "create", ALIAS, &policy_name, &path]);
            self.mc(&["admin", "policy", "attach", ALIAS, &policy_name, "--user", name]);
        }
        let others = self.env().into_iter().filter(|(it, _)| *it != "AWS_ACCESS_KEY_ID");
        others.chain([("AWS_ACCESS_KEY_ID", name.to_owned())]).collect()
    }

    /// Uploads an object with MinIO's own client, as a producer would.
    pub fn upload(&self, key: &str, bytes: &[u8]) {
        let target = format!("{ALIAS}/{}/{key}", Self::BUCKET);
        self.mc(&["cp", &self.file(bytes).path().to_string_lossy(), &target]);
    }

    fn file(&self, bytes: &[u8]) -> NamedTempFile {
        let file = NamedTempFile::new_in(self.server.folder()).expect("a file can be made");
        fs::write(&file, bytes).expect("a file can be written");
        file
    }

    /// Kills the server. Its port stays reserved.
    pub fn stop(&mut self) {
        self.server.stop();
    }

    /// Kills the server if it runs, and starts it on the same port with the same data.
    pub fn restart(&mut self) {
        self.server.restart();
        self.make_bucket(Self::BUCKET);
    }

    /// Makes a bucket unless it exists.
    pub fn make_bucket(&self, name: &str) {
        self.mc(&["mb", "--ignore-existing", &format!("{ALIAS}/{name}")]);
    }

    /// Makes a bucket that keeps the versions of each object.
    pub fn make_versioned_bucket(&self, name: &str) {
        self.mc(&["mb", "--ignore-existing", "--with-versioning", &format!("{ALIAS}/{name}")]);
    }

    /// Makes a bucket in which Object Lock keeps each object for a day.
    pub fn make_locked_bucket(&self, name: &str) {
        let bucket = format!("{ALIAS}/{name}");
        self.mc(&["mb", "--ignore-existing", "--with-lock", &bucket]);
        self.mc(&["retention", "set", "--default", "compliance", "1d", &bucket]);
    }

    /// Repeats an idempotent command until it works, since MinIO listens before it is ready.
    fn mc(&self, arguments: &[&str]) {
        let host = format!("http://{ACCESS_KEY}:{SECRET_KEY}@{}", self.server.address());
        let mut command = Command::new(tool("conda/bin/mc"));
        command.arg("--config-dir").arg(self.server.folder().join("mc")).args(arguments);
        command.env(format!("MC_HOST_{ALIAS}"), host).env("MC_UPDATE", "off");
        wait_until_blocking(&format!("mc {} succeeds", arguments.join(" ")), || {
            let output = command.output().expect("mc runs");
            eprint!("{}", String::from_utf8_lossy(&output.stderr));
            output.status.success()
        });
    }
}

#[cfg(test)]
mod with_minio {
    mod with_python {
        use std::process::Command;

        use crate::{Minio, python};

        #[test]
        #[ignore = "needs MinIO and Python"]
        fn the_environment_leads_a_client_to_an_upload_even_after_a_restart() {
            let mut minio = Minio::start();
            minio.upload("landing/März +1.csv", b"id\n1\n");
            minio.restart();
            let script = "import boto3, sys; \
                got = boto3.client('s3').get_object(Bucket=sys.argv[1], Key=sys.argv[2]); \
                sys.stdout.buffer.write(got['Body'].read())";
            let output = Command::new(python())
                .args(["-c", script, Minio::BUCKET, "landing/März +1.csv"])
                .env_clear()
                .envs(minio.env())
                .output()
                .unwrap();
            assert_eq!(output.stdout, b"id\n1\n", "{}", String::from_utf8_lossy(&output.stderr));
        }
    }
}
