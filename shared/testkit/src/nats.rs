//! A NATS server with JetStream.

use std::fs;
use std::io::{self, BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::time::{Duration, Instant};

use crate::server::{Port, Server};
use crate::tools::tool;
use crate::wait::wait_until_blocking;

const CLUSTER_TRIES: usize = 4;
const FORMING_TIME: Duration = Duration::from_secs(45);

const STORE: &str = "store";

/// The releases of nats-server that Weir is tested on.
#[derive(Clone, Copy, Debug)]
pub enum NatsVersion {
    /// 2.9, as in Debian 12.
    V2_9,
    /// 2.10, as in Debian 13.
    V2_10,
}

impl NatsVersion {
    fn number(self) -> &'static str {
        match self {
            Self::V2_9 => "2.9",
            Self::V2_10 => "2.10",
        }
    }
}

/// A running nats-server.
pub struct Nats {
    server: Server,
    version: NatsVersion,
}

impl Nats {
    /// Starts nats-server 2.10.
    pub fn start() -> Self {
        Self::start_with(NatsVersion::V2_10, &[])
    }

    /// Starts a given release, with more arguments.
    pub fn start_with(version: NatsVersion, arguments: &[&str]) -> Self {
        let server = Server::start(|address, folder| {
            let mut command = Command::new(tool(&format!("nats-{}/nats-server", version.number())));
            command.arg("--jetstream").arg("--store_dir").arg(folder.join(STORE));
            command.args(["--addr", &address.ip().to_string()]);
            command.args(["--port", &address.port().to_string()]).args(arguments);
            command
        });
        let nats = Self { server, version };
        nats.await_greeting();
        nats
    }

    /// The URL for a client.
    pub fn url(&self) -> String {
        format!("nats://{}", self.address())
    }

    /// The address that it listens on.
    pub fn address(&self) -> SocketAddr {
        self.server.address()
    }

    /// Kills the server. Its port stays reserved.
    pub fn stop(&mut self) {
        self.server.stop();
    }

    /// Kills the server if it runs, and starts it on the same port with the same data.
    pub fn restart(&mut self) {
        self.server.restart();
        self.await_greeting();
    }

    /// As [`restart`](Self::restart), but with an empty disk.
    pub fn wipe(&mut self) {
        self.stop();
        fs::remove_dir_all(self.server.folder().join(STORE)).expect("the store can be removed");
        self.restart();
    }

    /// Freezes the server: its connections stay open, and it answers nothing.
    pub fn pause(&self) {
        self.server.pause();
    }

    /// Ends a [`pause`](Self::pause).
    pub fn resume(&self) {
        self.server.signal("CONT");
    }

    fn await_greeting(&self) {
        let mut greeting = String::new();
        TcpStream::connect(self.address())
            .and_then(|stream| BufReader::new(stream).read_line(&mut greeting))
            .expect("nats-server greets its clients");
        let version = format!(r#""version":"{}."#, self.version.number());
        assert!(greeting.contains(&version), "not nats-server {:?}: {greeting}", self.version);
    }
}

/// Three servers that form one JetStream cluster. They listen before they have elected a leader.
pub struct NatsCluster {
    /// The servers, each named for its index.
    pub nodes: [Nats; 3],
    _routes: [Port; 3],
}

impl NatsCluster {
    /// Starts the servers.
    pub fn start() -> Self {
        whole_cluster(|| {
            let cluster = Self::launch();
            let address = cluster.nodes[0].server.address();
            (cluster, address)
        })
    }

    fn launch() -> Self {
        let _routes = [(); 3].map(|()| Port::reserve());
        let routes = _routes.each_ref().map(|port| format!("nats://{}", port.address()));
        let nodes = std::array::from_fn(|node| {
            let (own, all) = (&routes[node], routes.join(","));
            let arguments =
                format!("--name {node} --cluster_name test --cluster {own} --routes {all}");
            Nats::start_with(NatsVersion::V2_10, &arguments.split(' ').collect::<Vec<_>>())
        });
        Self { nodes, _routes }
    }

    /// The URLs of all servers, with commas between them.
    pub fn url(&self) -> String {
        self.nodes.each_ref().map(Nats::url).join(",")
    }
}

/// Starts a cluster of three, and again if it cannot keep a stream on all of them.
///
/// Servers that start at the same instant now and then elect a leader that never finds it enough
/// peers. `start` gives the cluster, and the address of one of its servers.
pub fn whole_cluster<T>(mut start: impl FnMut() -> (T, SocketAddr)) -> T {
    for _ in 0..CLUSTER_TRIES {
        let ((cluster, address), began) = (start(), Instant::now());
        let has_done = |verb: &str, body: &str| {
            let mut has_succeeded = false;
            wait_until_blocking("the cluster has answered, or its time is up", || {
                has_succeeded = succeeds(address, verb, body).unwrap_or(false);
                has_succeeded || began.elapsed() > FORMING_TIME
            });
            has_succeeded
        };
        if has_done("CREATE", r#"{"name": "PROBE", "num_replicas": 3}"#) {
            succeeds(address, "DELETE", "").ok();
            return cluster;
        }
    }
    panic!("the cluster cannot place a stream of three replicas");
}

/// Asks JetStream to do something to the stream `PROBE`.
fn succeeds(address: SocketAddr, verb: &str, body: &str) -> io::Result<bool> {
    let mut server = TcpStream::connect(address)?;
    server.set_read_timeout(Some(Duration::from_secs(5)))?;
    let request = format!("PUB $JS.API.STREAM.{verb}.PROBE answer {}\r\n{body}", body.len());
    write!(server, "CONNECT {{\"verbose\": false}}\r\nSUB answer 1\r\n{request}\r\n")?;
    let mut lines = BufReader::new(server).lines().map_while(Result::ok);
    Ok(lines.find(|line| line.starts_with('{')).is_some_and(|line| !line.contains("\"error\"")))
}
