//! A PostgreSQL server whose changes can be decoded from its log.

use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::process::{Command, Output};

use crate::server::Server;
use crate::tools::tool;
use crate::wait_until_blocking;

/// A running PostgreSQL, with an empty database.
pub struct Postgres {
    server: Server,
}

impl Postgres {
    /// Makes a database and starts its server.
    pub fn start() -> Self {
        let server = Server::start(|address, folder| {
            let mut init = unprivileged("initdb", folder);
            succeed(init.args(["--username=test", "--auth=trust", "--encoding=UTF8", "--no-sync"]));
            let mut command = unprivileged("postgres", folder);
            command.args(["-h", &address.ip().to_string(), "-p", &address.port().to_string()]);
            command.args(["--unix_socket_directories=", "--wal_level=logical", "--fsync=off"]);
            command.arg("--dynamic_shared_memory_type=mmap");
            command
        });
        let postgres = Self { server };
        wait_until_blocking("PostgreSQL answers", || {
            postgres.psql("SELECT 1").output().is_ok_and(|output| output.status.success())
        });
        postgres
    }

    /// Runs SQL, and gives the rows that it prints, with no heading.
    pub fn sql(&self, sql: &str) -> String {
        String::from_utf8(succeed(&mut self.psql(sql)).stdout).expect("psql prints UTF-8")
    }

    fn psql(&self, sql: &str) -> Command {
        let mut command = Command::new(tool("postgres/bin/psql"));
        command.env_clear().arg(format!("postgresql://test@{}/postgres", self.server.address()));
        command.args(["--no-psqlrc", "--quiet", "--tuples-only", "--no-align", "--command", sql]);
        command
    }
}

/// One of the server's programs, on the data in `folder`. They need a user other than root.
fn unprivileged(program: &str, folder: &Path) -> Command {
    let program = tool(&format!("postgres/bin/{program}"));
    let mut command = Command::new(&program);
    if folder.metadata().is_ok_and(|folder| folder.uid() == 0) {
        command = Command::new("unshare");
        command.args(["--user", "--map-user=1000"]).arg(program);
    }
    command.env_clear().env("PGDATA", folder.join("data"));
    command
}

fn succeed(command: &mut Command) -> Output {
    let output = command.output().unwrap_or_else(|error| panic!("{command:?}: {error}"));
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    output
}
