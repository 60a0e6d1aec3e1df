//! What the topics share.

mod fleet;
mod lake;
mod payments;
mod rig;
mod watched;

pub(crate) use fleet::{Cloud, Fleet, Process, SERVICES};
pub(crate) use lake::{Lake, Ledger};
pub(crate) use payments::Payments;
pub(crate) use rig::Rig;
pub(crate) use watched::Verb;
