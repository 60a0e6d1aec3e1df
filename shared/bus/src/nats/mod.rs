//! The bus on NATS JetStream. It uses nothing that nats-server 2.9 lacks.

mod consumer;
mod dead_letters;
mod link;
mod settings;
mod setup;
#[cfg(test)]
mod with_nats;

use std::sync::{Arc, atomic::Ordering};
use std::time::Duration;

use async_nats::header::NATS_MESSAGE_ID;
use async_trait::async_trait;
use futures::stream::BoxStream;
use tokio_util::task::AbortOnDropHandle;

use self::consumer::Consumer;
use self::link::Link;
pub use self::settings::NatsSettings;
pub use self::setup::{Broker, inspect, set_up};
use crate::subject::{self, Stream};
use crate::{Bus, BusError, DeadLetter, Delivery, Event, Topic, trace};

/// How long the broker waits to hear about a message before it delivers it again.
const ACK_WAIT: Duration = Duration::from_secs(15);

/// A bus on a NATS broker, given its URL or all its [`NatsSettings`].
///
/// Only a malformed URL or an unusable file is an error. A broker that is down is named in the log,
/// and tried again for as long as the bus lives.
pub async fn nats(settings: impl Into<NatsSettings>) -> Result<Arc<dyn Bus>, BusError> {
    Nats::connect(&settings.into(), ACK_WAIT).await
}

struct Nats {
    link: Link,
    ack_wait: Duration,
    _stream_keeper: AbortOnDropHandle<()>,
}

impl Nats {
    async fn connect(
        settings: &NatsSettings,
        ack_wait: Duration,
    ) -> Result<Arc<dyn Bus>, BusError> {
        let mut link = Link::open(settings).await?;
        create_streams(&link).await;
        let bus_link = link.clone();
        // A broker may come back empty. Stores and subscribers expect the streams to be there
        // whether or not a service has anything to say.
        let keeper = tokio::spawn(async move {
            loop {
                link.changed().await;
                create_streams(&link).await;
            }
        });
        let _stream_keeper = AbortOnDropHandle::new(keeper);
        Ok(Arc::new(Self { link: bus_link, ack_wait, _stream_keeper }))
    }
}

/// A failure can wait, because whoever next needs a stream creates it.
async fn create_streams(link: &Link) {
    if link.connection().is_err() {
        return;
    }
    for stream in Stream::all() {
        if let Err(error) = link.stream(stream).await {
            tracing::warn!(stream = stream.name(&link.prefix), %error, "cannot create a stream");
            return;
        }
    }
}

#[async_trait]
impl Bus for Nats {
    fn is_durable(&self) -> bool {
        true
    }

    fn is_up(&self) -> bool {
        self.link.connection().is_ok() && !self.link.cannot_pull.load(Ordering::Relaxed)
    }

    async fn publish(&self, event: Event) -> Result<(), BusError> {
        let mut headers = trace::headers();
        if let Event::Published(published) = &event {
            let id = format!("{}:{}", published.table_id.escape_default(), published.version);
            headers.insert(NATS_MESSAGE_ID, id);
        }
        let stream = Stream::Of(event.topic());
        let subject = subject::of(&self.link.prefix, &event)?;
        self.link.publish(stream, &subject, headers, event.encode()).await
    }

    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery> {
        Consumer::new(self.link.clone(), service, topic, self.ack_wait).deliveries()
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        dead_letters::list(&self.link).await
    }

    async fn put_back(&self, id: u64) -> Result<bool, BusError> {
        dead_letters::put_back(&self.link, id).await
    }

    async fn discard(&self, id: u64) -> Result<bool, BusError> {
        dead_letters::discard(&self.link, id).await
    }
}
