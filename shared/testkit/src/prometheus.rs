//! A Prometheus server.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::server::Server;
use crate::tools::tool;

/// A running Prometheus.
pub struct Prometheus {
    server: Server,
}

impl Prometheus {
    /// Starts one that scrapes `target`, a host and port, and evaluates `rules`, every second.
    pub fn start(target: &str, rules: &Path) -> Self {
        let config = format!(
            "global: {{scrape_interval: 1s, evaluation_interval: 1s}}\n\
             rule_files: [{rules:?}]\n\
             scrape_configs: [{{job_name: weir, static_configs: [{{targets: [{target:?}]}}]}}]\n"
        );
        let server = Server::start(move |address, folder| {
            fs::write(folder.join("prometheus.yml"), &config).expect("the folder is writable");
            let mut command = Command::new(tool("prometheus/prometheus"));
            command.env_clear().current_dir(folder).arg(format!("--web.listen-address={address}"));
            command.args(["--config.file=prometheus.yml", "--storage.tsdb.path=data"]);
            command
        });
        Self { server }
    }

    /// The URL of the server.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.address())
    }
}
