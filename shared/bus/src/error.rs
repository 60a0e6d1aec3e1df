//! What can go wrong on a bus.

use std::path::PathBuf;

/// A failure of the bus. No message holds credentials.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BusError {
    /// The broker's URL cannot be used. It is not quoted, since it may hold a password.
    #[error("the NATS URL is not valid: {reason}; write it as nats://host:4222")]
    InvalidUrl {
        /// What is wrong with it.
        reason: String,
    },
    /// A file of credentials or for TLS cannot be read, or is not of its kind.
    #[error("cannot use {} for NATS: {reason}; name a file that holds {wanted}", path.display())]
    UnusableFile {
        /// The file.
        path: PathBuf,
        /// What is wrong with it.
        reason: String,
        /// What it should hold.
        wanted: &'static str,
    },
    /// A prefix cannot be part of both a subject and a stream's name.
    #[error("{0:?} cannot be a prefix; write up to 32 lowercase letters, digits, `-` and `_`")]
    InvalidPrefix(String),
    /// The broker is down, or did not do what it was asked. Trying again later may work.
    #[error("NATS at {broker} is unavailable: {reason}; check that it is running with JetStream")]
    Unavailable {
        /// The host and port of each of its servers.
        broker: String,
        /// The last thing that went wrong.
        reason: String,
    },
    /// A stream has the name of one of Weir's, but not its subjects.
    #[error("the NATS stream {stream} does not take {subjects}; add that subject, or delete it")]
    WrongStream {
        /// Its name.
        stream: String,
        /// What it should take.
        subjects: String,
    },
    /// A stream is kept on fewer servers than the settings ask for.
    #[error("the NATS stream {stream} has {found} of {wanted} replicas; run `weir nats setup`")]
    TooFewReplicas {
        /// Its name.
        stream: String,
        /// How many it has.
        found: usize,
        /// How many it should have.
        wanted: usize,
    },
    /// An event's dataset cannot be part of a subject.
    #[error("cannot publish an event for dataset {0:?}: name it as domain.dataset")]
    InvalidDataset(String),
    /// An event is larger than the broker takes.
    #[error("a message of {size_bytes} bytes is too large for {subject}; raise NATS's max_payload")]
    TooLarge {
        /// Where it was to go.
        subject: String,
        /// Its encoded size.
        size_bytes: usize,
    },
}
