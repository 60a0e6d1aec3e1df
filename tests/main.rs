//! The one integration binary: a module for each topic.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod awkward_files;
mod corrections;
mod deletion;
mod demo;
mod drift;
mod engines;
mod first_minutes;
mod landing;
mod loading;
mod manifests;
mod merging;
mod model;
mod runbook;
mod services;
mod support;
