//! What the topics share.

mod fleet;
mod http;
mod lake;
mod payments;
mod rig;
mod watched;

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
