//! The one integration binary: a module for each topic.

#![allow(clippy::unwrap_used, reason = "a helper that fails should fail its test")]

mod deletion;
mod demo;
mod engines;
mod landing;
mod loading;
mod merging;
mod services;
mod support;
