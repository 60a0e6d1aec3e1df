//! The two ways in which reading a file can fail as a whole.

use std::io;

use serde::{Deserialize, Serialize};

/// Why a file was not read.
#[derive(Debug, thiserror::Error)]
pub enum ReadError {
    /// The error that [`Input::read`](crate::Input::read) gave. It says nothing about the file.
    #[error("cannot fetch the file's bytes: {0}")]
    Input(#[from] io::Error),
    /// The file is at fault, and none of its rows may be loaded.
    #[error(transparent)]
    Refused(#[from] Refusal),
}

/// Why a file is refused whole.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("{message}")]
pub struct Refusal {
    /// A short, stable name for the cause, such as `missing_column`.
    pub code: String,
    /// The cause and the way out.
    pub message: String,
}

impl Refusal {
    /// A refusal with the given code and message.
    pub fn new(code: &str, message: impl Into<String>) -> Self {
        Self { code: code.to_owned(), message: message.into() }
    }

    /// For a delivery whose rows fall in more partitions than `limit`. A [`Reader`](crate::Reader)
    /// does not count them: that is left to whoever divides the rows.
    pub fn too_many_partitions(limit: usize) -> Self {
        let way_out = "split the delivery, partition more coarsely, or raise `limits.partitions`";
        Self::new("partitions", format!("the rows fall in more than {limit} partitions; {way_out}"))
    }

    pub(crate) fn internal(cause: impl std::fmt::Display) -> Self {
        Self::new(
            "internal",
            format!("the rows could not be validated ({cause}); report this as a bug"),
        )
    }

    pub(crate) fn damaged(what: &str, cause: impl std::fmt::Display) -> Self {
        Self::new("damaged", format!("the {what} is cut short or damaged ({cause}); send it again"))
    }

    /// The refusal that a decoder's error carries, or else the damage that it shows.
    pub(crate) fn from_io(what: &str, error: io::Error) -> Self {
        error.downcast().unwrap_or_else(|error| Self::damaged(what, error))
    }

    pub(crate) fn unsupported(what: &str) -> Self {
        let way_out = "send CSV, JSON, XML, Parquet, Avro or a workbook, \
                       as it is or in gzip, zstd, bzip2, xz, Snappy or zip";
        Self::new("unsupported_format", format!("the file is {what}; {way_out}"))
    }
}
