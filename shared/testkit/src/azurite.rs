//! An Azurite blob service with one container.

use std::process::Command;

use crate::server::Server;
use crate::tools::tool;

const ACCOUNT: &str = "test";
const KEY: &str = "dGVzdHNlY3JldA==";

/// Makes a container, by a request that is signed with the account's key.
const MAKE_CONTAINER: &str = r"
    const [url, account, key] = process.argv.slice(1);
    const headers = { 'x-ms-date': new Date().toUTCString(), 'x-ms-version': '2023-11-03' };
    const signed = [
        'PUT', ...Array(11).fill(''), ...Object.entries(headers).map(pair => pair.join(':')),
        `/${account}${new URL(url).pathname}`, 'restype:container',
    ];
    const hmac = require('crypto').createHmac('sha256', Buffer.from(key, 'base64'));
    headers.authorization = `SharedKey ${account}:${hmac.update(signed.join('\n')).digest('base64')}`;
    fetch(`${url}?restype=container`, { method: 'PUT', headers })
        .then(reply => require('assert').equal(reply.status, 201));
";

/// A running Azurite, whose account is `test` and whose container is `lake`.
pub struct Azurite {
    server: Server,
}

impl Azurite {
    /// Starts Azurite and makes the container.
    pub fn start() -> Self {
        let server = Server::start(|address, folder| {
            let mut command = Command::new(tool("npm/node"));
            command.arg(tool("npm/node_modules/.bin/azurite-blob")).current_dir(folder);
            command.args(["--blobHost", &address.ip().to_string()]);
            command.args(["--blobPort", &address.port().to_string()]);
            command.args(["--inMemoryPersistence", "--disableTelemetry", "--skipApiVersionCheck"]);
            command.arg("--silent").env_clear().env("AZURITE_ACCOUNTS", format!("{ACCOUNT}:{KEY}"));
            command
        });
        let azurite = Self { server };
        let output = Command::new(tool("npm/node"))
            .args(["--eval", MAKE_CONTAINER, &format!("{}/lake", azurite.endpoint()), ACCOUNT, KEY])
            .env_clear()
            .output()
            .expect("node runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        azurite
    }

    /// The URL of the account.
    pub fn endpoint(&self) -> String {
        format!("http://{}/{ACCOUNT}", self.server.address())
    }

    /// The variables that point object_store at this server alone.
    pub fn env(&self) -> Vec<(&'static str, String)> {
        vec![
            ("AZURE_STORAGE_ENDPOINT", self.endpoint()),
            ("AZURE_STORAGE_ACCOUNT_NAME", ACCOUNT.to_owned()),
            ("AZURE_STORAGE_ACCOUNT_KEY", KEY.to_owned()),
        ]
    }
}
