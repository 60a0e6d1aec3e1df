//! What the topics share.

mod fleet;
mod lake;
mod payments;

pub(crate) use fleet::{Cloud, Fleet, Process};
pub(crate) use lake::{Lake, Ledger};
pub(crate) use payments::Payments;
