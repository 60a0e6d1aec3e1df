//! Where `scripts/install-tools` puts things.

use std::env;
use std::path::PathBuf;

/// The Python that has the Delta readers, boto3 and nats-py.
pub fn python() -> PathBuf {
    tool("venv/bin/python")
}

/// An installed program or folder, by its path among the tools, such as `conda/bin/mc`.
pub fn tool(path: &str) -> PathBuf {
    let folder = env::var_os("WEIR_TOOLS").filter(|folder| !folder.is_empty()).map_or_else(
        || env::home_dir().expect("HOME or WEIR_TOOLS is set").join(".cache/weir/tools"),
        PathBuf::from,
    );
    let tool = folder.join(path);
    assert!(tool.exists(), "{} is missing; run scripts/install-tools", tool.display());
    tool
}
