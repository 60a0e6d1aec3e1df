//! What can go wrong on a bus.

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
    /// The broker is down, or did not do what it was asked. Trying again later may work.
    #[error("NATS at {broker} is unavailable: {reason}; check that it is running with JetStream")]
    Unavailable {
        /// The broker's host and port.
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
