//! A moto server, which stands in for S3, SQS, SNS, EventBridge and Glue.

use std::process::Command;

use crate::server::Server;
use crate::tools::tool;

/// A running moto.
pub struct Moto {
    server: Server,
}

impl Moto {
    /// Starts moto with nothing in it.
    pub fn start() -> Self {
        let server = Server::start(|address, folder| {
            let mut command = Command::new(tool("moto/bin/python"));
            command.args(["-m", "moto.server", "--host", &address.ip().to_string()]);
            command.args(["--port", &address.port().to_string()]);
            command.env_clear().env("HOME", folder).envs(environment(format!("http://{address}")));
            command
        });
        Self { server }
    }

    /// The URL of the server.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.address())
    }

    /// The `AWS_*` variables that point a client of any service at this server alone.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        environment(self.endpoint())
    }

    /// Runs Python that has `boto3`, `json` and `sys`, and gives what it prints.
    pub fn boto3(&self, script: &str, arguments: &[&str]) -> String {
        let mut command = Command::new(tool("moto/bin/python"));
        command.args(["-c", &format!("import boto3, json, sys\n{script}")]).args(arguments);
        command.env_clear().env("HOME", self.server.folder()).envs(self.env());
        let output = command.output().expect("python runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }
}

fn environment(endpoint: String) -> Vec<(&'static str, String)> {
    vec![
        ("AWS_ENDPOINT_URL", endpoint),
        ("AWS_ACCESS_KEY_ID", "testkey".to_owned()),
        ("AWS_SECRET_ACCESS_KEY", "testsecret123".to_owned()),
        ("AWS_DEFAULT_REGION", "us-east-1".to_owned()),
        ("AWS_EC2_METADATA_DISABLED", "true".to_owned()),
    ]
}
