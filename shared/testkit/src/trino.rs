//! A Trino server.

use std::fs;
use std::os::unix::fs::symlink;
use std::process::Command;

use crate::server::Server;
use crate::tools::tool;

/// A running Trino, which listens some seconds before it takes queries.
pub struct Trino {
    server: Server,
}

impl Trino {
    /// Starts one with the catalogs `delta` and `iceberg`, which register local tables, and `weir`, which
    /// asks the REST catalog at `url` with `token`.
    pub fn start(url: &str, token: &str) -> Self {
        let server = Server::start(|address, folder| {
            let write = |name: &str, properties: &str| {
                fs::write(folder.join(format!("{name}.properties")), properties.replace(' ', "\n"))
                    .expect("the folder is writable");
            };
            let (home, at) = (tool("trino/opt/trino-server"), folder.display());
            for name in ["plugin", "catalog"] {
                fs::create_dir(folder.join(name)).expect("the folder is writable");
            }
            for plugin in ["plugin/delta-lake", "plugin/iceberg"] {
                symlink(home.join(plugin), folder.join(plugin)).expect("the folder is writable");
            }
            let port = address.port();
            write(
                "config",
                &format!(
                    "coordinator=true node-scheduler.include-coordinator=true node.id=one \
                     node.environment=test node.bind-ip=127.0.0.1 node.internal-address=127.0.0.1 \
                     http-server.http.port={port} http-server.log.enabled=false \
                     discovery.uri=http://{address} plugin.dir=plugin catalog.config-dir=catalog"
                ),
            );
            write(
                "catalog/delta",
                &format!(
                    "connector.name=delta_lake delta.register-table-procedure.enabled=true \
                     hive.metastore=file hive.metastore.catalog.dir=file://{at}/delta"
                ),
            );
            write(
                "catalog/iceberg",
                &format!(
                    "connector.name=iceberg iceberg.register-table-procedure.enabled=true \
                     iceberg.catalog.type=TESTING_FILE_METASTORE \
                     hive.metastore.catalog.dir=file://{at}/iceberg"
                ),
            );
            write(
                "catalog/weir",
                &format!(
                    "connector.name=iceberg iceberg.catalog.type=rest iceberg.rest-catalog.uri={url} \
                     iceberg.rest-catalog.security=OAUTH2 iceberg.rest-catalog.oauth2.token={token}"
                ),
            );
            let mut command = Command::new(tool("trino/bin/java"));
            command.env_clear().envs([("LC_ALL", "C.UTF-8"), ("TZ", "UTC")]).current_dir(folder);
            command.args(["-Xmx2G", "-XX:TieredStopAtLevel=1", "-XX:+UseG1GC"]);
            command.args([
                "-Djdk.attach.allowAttachSelf=true",
                "-Dconfig=config.properties",
                "-cp",
            ]);
            command.arg(home.join("lib/*")).arg("io.trino.server.TrinoServer");
            command
        });
        Self { server }
    }

    /// The URL of the server.
    pub fn endpoint(&self) -> String {
        format!("http://{}", self.server.address())
    }
}
