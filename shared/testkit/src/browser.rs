//! The browser that tests the console.

use std::{env, path::PathBuf};

use crate::tools::tool;

/// A Python that has Playwright, and the Chromium for it to drive: `WEIR_CHROMIUM`, if that is set.
pub fn chromium() -> (PathBuf, PathBuf) {
    let named = env::var_os("WEIR_CHROMIUM").filter(|path| !path.is_empty());
    (tool("chromium/bin/python"), named.map_or_else(|| tool("chromium/chromium"), PathBuf::from))
}
