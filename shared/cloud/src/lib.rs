//! What Weir knows of the clouds besides their stores: policies, SQS and Glue, and prices.

pub mod aws;
mod glue;
pub mod policy;
mod prices;

pub use crate::{
    glue::{Glue, GlueEntry, GlueOutcome},
    prices::{Estimate, Prices},
};
