//! Sorts any number of items in bounded memory. What does not fit goes to the temporary folder.
//!
//! The files there have no name, so they go with the process however it ends.

mod sorted;
mod sorter;
#[cfg(test)]
mod tests;

use std::fmt::Display;

use weir_store::{BoxError, Error};

pub use crate::{
    sorted::{Cursor, Sorted},
    sorter::Sorter,
};

/// An item that can be sorted as bytes.
pub trait Spill: Sized {
    /// Appends to `key` what it is sorted by, and to `value` the rest.
    fn write(&self, key: &mut Vec<u8>, value: &mut Vec<u8>) -> Result<(), BoxError>;

    /// The item that wrote these.
    fn read(key: &[u8], value: &[u8]) -> Result<Self, BoxError>;
}

fn no_room(cause: impl Display) -> Error {
    let folder = std::env::temp_dir();
    let folder = folder.display();
    let cause = format!("{cause}; make room there, or set TMPDIR");
    Error::unavailable(format!("cannot spill to {folder}"), cause)
}
