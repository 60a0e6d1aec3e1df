//! A service's durable pull consumer, and its hold on the messages that it takes.

use std::sync::atomic::Ordering;
use std::time::Duration;

use async_nats::jetstream::consumer::{AckPolicy, PullConsumer, pull};
use async_nats::jetstream::{AckKind, Message};
use async_trait::async_trait;
use futures::stream::{self, BoxStream};
use futures::{StreamExt, TryStreamExt};
use tokio::time::{sleep, timeout};
use tokio_util::task::AbortOnDropHandle;

use super::dead_letters;
use super::link::{ConnectionId, Link};
use crate::subject::Stream;
use crate::{BusError, Delivery, Event, Receipt, Topic, trace};

/// How long one request for a message stays with the broker.
const PULL_EXPIRY: Duration = Duration::from_secs(5);
/// The pause after a failure, unless the connection changes sooner.
const RETRY_PAUSE: Duration = Duration::from_secs(2);
/// The most messages that all replicas of a service hold, or have handed back with a delay.
const MAX_ACK_PENDING: i64 = 65_536;
const KEEP_ALIVES_PER_ACK_WAIT: u32 = 4;

pub(super) struct Consumer {
    link: Link,
    service: &'static str,
    topic: Topic,
    ack_wait: Duration,
    /// The consumer on the broker, for as long as messages prove that it is still there.
    known: Option<(PullConsumer, ConnectionId)>,
}

impl Consumer {
    pub(super) fn new(link: Link, service: &'static str, topic: Topic, ack_wait: Duration) -> Self {
        Self { link, service, topic, ack_wait, known: None }
    }

    pub(super) fn deliveries(self) -> BoxStream<'static, Delivery> {
        stream::unfold(self, |mut this| async move { Some((this.next().await, this)) }).boxed()
    }

    async fn next(&mut self) -> Delivery {
        let mut link = self.link.clone();
        let mut last_error = String::new();
        loop {
            let pulled = tokio::select! {
                biased;
                // A request made on the old connection will never be answered.
                () = link.changed() => continue,
                pulled = self.pull() => pulled,
            };
            link.cannot_pull.store(pulled.is_err(), Ordering::Relaxed);
            match pulled {
                Ok(Some(delivery)) => {
                    self.link = link;
                    return delivery;
                }
                Ok(None) => last_error.clear(),
                Err(error) => {
                    // The link reports a lost connection itself.
                    if link.connection().is_ok() && last_error != error.to_string() {
                        let (service, topic) = (self.service, self.topic);
                        tracing::warn!(service, %topic, %error, "cannot receive; still trying");
                        last_error = error.to_string();
                    }
                    timeout(RETRY_PAUSE, link.changed()).await.ok();
                }
            }
        }
    }

    /// Asks for one message.
    async fn pull(&mut self) -> Result<Option<Delivery>, BusError> {
        let known = self.known.take();
        let connection = self.link.connection()?;
        let consumer = match known {
            Some((consumer, made_on)) if made_on == connection => consumer,
            _ => self.get_or_create().await?,
        };
        let request = consumer.batch().max_messages(1).expires(PULL_EXPIRY).messages();
        let answer = self.link.request(request).await?.try_next().await;
        let Some(message) = answer.map_err(|error| self.link.unavailable(error))? else {
            return Ok(None);
        };
        self.known = Some((consumer, connection));

        let decoded = Event::decode(self.topic, message.payload.clone());
        let cause = message.headers.as_ref().and_then(trace::span_in);
        let taken = Taken { link: self.link.clone(), connection, message };
        let keep_alive = taken.clone().keep_alive(self.ack_wait / KEEP_ALIVES_PER_ACK_WAIT);
        let keep_alive = AbortOnDropHandle::new(tokio::spawn(keep_alive));
        let receipt = Box::new(Hold { taken, service: self.service, keep_alive });
        match decoded {
            Ok(event) => Ok(Some(Delivery { event, cause, receipt })),
            Err(error) => {
                let (service, topic) = (self.service, self.topic);
                tracing::error!(service, %topic, %error, "dead-lettering a malformed message");
                receipt.dead_letter(&error.to_string()).await.map(|()| None)
            }
        }
    }

    pub(super) async fn get_or_create(&self) -> Result<PullConsumer, BusError> {
        let stream = self.link.stream(Stream::Of(self.topic)).await?;
        // Deliveries stay unlimited: past a limit the broker would keep a message where no count
        // shows it. Services decide when to give up.
        let config = pull::Config {
            durable_name: Some(self.service.to_owned()),
            ack_policy: AckPolicy::Explicit,
            ack_wait: self.ack_wait,
            max_ack_pending: MAX_ACK_PENDING,
            ..pull::Config::default()
        };
        self.link.request(stream.get_or_create_consumer(self.service, config)).await
    }
}

/// A message, and the connection that it came on.
#[derive(Clone)]
struct Taken {
    link: Link,
    connection: ConnectionId,
    message: Message,
}

impl Taken {
    async fn reply(&self, reply: AckKind) -> Result<(), BusError> {
        // A reply names its message by number, and a broker that came back empty has given that
        // number to another. If it lost nothing, it delivers this message again.
        if self.link.connection()? != self.connection {
            return Err(self.link.unavailable("the message came on a connection that was lost"));
        }
        self.link.request(self.message.double_ack_with(reply)).await
    }

    async fn keep_alive(self, interval: Duration) {
        loop {
            sleep(interval).await;
            if let Err(error) = self.reply(AckKind::Progress).await {
                tracing::debug!(%error, "cannot keep a message alive");
            }
        }
    }
}

struct Hold {
    taken: Taken,
    service: &'static str,
    keep_alive: AbortOnDropHandle<()>,
}

#[async_trait]
impl Receipt for Hold {
    async fn ack(self: Box<Self>) -> Result<(), BusError> {
        self.taken.reply(AckKind::Ack).await
    }

    async fn hand_back(self: Box<Self>, delay: Duration) -> Result<(), BusError> {
        // First, or a late keep-alive would replace the delay with a whole ack wait.
        self.keep_alive.abort();
        self.taken.reply(AckKind::Nak(Some(delay).filter(|delay| !delay.is_zero()))).await
    }

    async fn dead_letter(self: Box<Self>, error: &str) -> Result<(), BusError> {
        // The letter before the ack: a crash in between repeats the message and does not lose it.
        dead_letters::add(&self.taken.link, self.service, &self.taken.message, error).await?;
        self.ack().await
    }
}
