//! The one integration binary: a module for each topic.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod audit;
mod awkward_files;
mod changes;
mod chaos;
mod console;
mod corrections;
mod cost;
mod damage;
mod deletion;
mod demo;
mod deployment;
mod drift;
mod engines;
mod first_minutes;
mod folders;
mod glue;
mod gold;
mod landing;
mod large_files;
mod loading;
mod manifests;
mod markers;
mod merging;
mod model;
mod nested;
mod notifications;
mod partition_folders;
mod policy;
mod portability;
mod protocol;
mod querying;
mod retention;
mod runaway_queries;
mod runbook;
mod scale;
mod services;
mod simulation;
mod spilling;
mod stores;
mod subscribing;
mod support;
mod telemetry;
mod upgrade;
