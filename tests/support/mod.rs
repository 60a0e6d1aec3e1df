//! What the topics share.

mod lake;

pub(crate) use lake::{Lake, Ledger};
