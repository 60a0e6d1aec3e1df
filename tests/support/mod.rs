//! What the topics share.

mod fleet;
mod http;
mod lake;
mod payments;
mod rig;
mod watched;

use std::{path::Path, sync::LazyLock};

pub(crate) use fleet::{Cloud, Fleet, Process, SERVICES};
pub(crate) use http::get;
pub(crate) use lake::{Lake, Ledger};
pub(crate) use payments::Payments;
pub(crate) use rig::Rig;
pub(crate) use watched::Verb;

/// Whether tests of scale run at their full size, which takes minutes.
pub(crate) fn is_full_size() -> bool {
    std::env::var_os("WEIR_TEST_FULL_SIZE").is_some()
}

/// The `weir` under test: the one in `WEIR_TEST_BINARY`, or else the one that Cargo built.
pub(crate) fn binary() -> &'static Path {
    static BINARY: LazyLock<std::ffi::OsString> = LazyLock::new(|| {
        std::env::var_os("WEIR_TEST_BINARY").unwrap_or_else(|| env!("CARGO_BIN_EXE_weir").into())
    });
    Path::new(&*BINARY)
}
