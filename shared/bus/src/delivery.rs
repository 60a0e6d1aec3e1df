//! A message in a service's hands, and the ways to be done with it.

use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use opentelemetry::trace::SpanContext;

use crate::{BusError, Event};

/// A message that a service has taken.
pub struct Delivery {
    /// What it says.
    pub event: Event,
    /// The span that sent it, if that was traced.
    pub cause: Option<SpanContext>,
    /// The hold on it.
    pub receipt: Box<dyn Receipt>,
}

/// The hold on a message.
///
/// While it exists it keeps the message from being delivered again, however long the work takes.
/// If it is dropped, its process dies or one of these calls fails, the message comes back.
#[async_trait]
pub trait Receipt: Send {
    /// The work is done.
    async fn ack(self: Box<Self>) -> Result<(), BusError>;

    /// Has the message delivered again, to any replica, after `delay`.
    async fn hand_back(self: Box<Self>, delay: Duration) -> Result<(), BusError>;

    /// Gives up on the message, and keeps it as a [`DeadLetter`].
    async fn dead_letter(self: Box<Self>, error: &str) -> Result<(), BusError>;
}

/// A message that a service gave up on.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DeadLetter {
    /// What [`Bus::put_back`](crate::Bus::put_back) knows it by.
    pub id: u64,
    /// The service that gave up.
    pub service: String,
    /// Why it did.
    pub error: String,
    /// The subject that the message was published on.
    pub subject: String,
    /// The message as it was published.
    pub payload: Bytes,
}
