//! One dataset as a whole: its journal, its tables, and the work that lies between them.
//!
//! The open work of a table is the journal, less what its newest commit has applied. Each such
//! entry is a [`Job`], which leaves a [`StagedJob`] in staging at each step. This crate also reads
//! landing and bronze. What to write is for the services to decide.

mod bronze;
mod copying;
mod dataset;
mod fix;
mod freshness;
mod gold;
mod input;
mod job;
mod landing;
mod links;
mod pin;
mod promotion;
mod reading;
mod staging;
mod stored;
mod sweeps;

pub use crate::{
    bronze::{Bronze, refusal},
    copying::{Copying, Tee},
    dataset::{Dataset, Datasets},
    fix::Fixes,
    freshness::Freshness,
    gold::{GoldDecisions, GoldInUse},
    job::{Job, OpenWork},
    landing::{Landed, Landing},
    links::{Link, Links},
    pin::Pin,
    promotion::Shortfall,
    reading::{ReadSettings, Scan},
    staging::{FAILED, RENUMBERED, Scope, Staged, StagedJob, Staging},
    stored::Snapshot,
    sweeps::Sweeps,
};
