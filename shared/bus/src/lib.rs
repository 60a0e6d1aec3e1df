//! The message bus of Weir: in-process queues or NATS JetStream.
//!
//! Every service that subscribes to a [`Topic`] gets each of its messages at least once, and the
//! replicas of one service share them. A message is only a wake-up call, so both buses are
//! bounded, and drop their oldest messages when full.

#[cfg(test)]
mod conformance;
mod delivery;
mod error;
mod event;
mod in_process;
mod nats;
mod subject;
mod trace;
mod webhook;

use async_trait::async_trait;
use futures::stream::BoxStream;

pub use crate::delivery::{DeadLetter, Delivery, Receipt};
pub use crate::error::BusError;
pub use crate::event::{Event, Topic};
pub use crate::in_process::in_process;
pub use crate::nats::{Broker, NatsSettings, inspect, nats, set_up};
pub use crate::subject::Prefix;
pub use crate::webhook::{BadWebhook, Webhooks};

/// Carries events between services.
#[async_trait]
pub trait Bus: Send + Sync {
    /// Sends an event, and returns `Ok` only once the bus has accepted it.
    ///
    /// With the broker down it fails within a few seconds, or at once if that is already known.
    async fn publish(&self, event: Event) -> Result<(), BusError>;

    /// Whether messages outlive this process, and so can reach subscribers outside it.
    fn is_durable(&self) -> bool {
        false
    }

    /// Whether the broker, if there is one, is connected and hands out messages.
    fn is_up(&self) -> bool {
        true
    }

    /// The messages of `topic` for `service`, shared with its other subscriptions to that topic.
    ///
    /// The stream asks for one message at a time and only when polled, so a busy replica leaves
    /// the rest to the others. It waits out an outage and never ends.
    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery>;

    /// The messages that services gave up on, oldest first.
    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError>;

    /// Publishes a dead letter's message again, to all subscribers, and removes the letter.
    ///
    /// Returns whether there was a letter with this id.
    async fn put_back(&self, id: u64) -> Result<bool, BusError>;

    /// Removes a dead letter, and returns whether there was one with this id.
    async fn discard(&self, id: u64) -> Result<bool, BusError>;
}
