//! The connection to the broker: its state, its streams, and requests with a time limit.

use std::fmt::Display;
use std::sync::{Arc, atomic::AtomicBool};
use std::time::Duration;

use async_nats::HeaderMap;
use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::{self, Context, stream};
use bytes::Bytes;
use tokio::sync::watch;
use tokio::time::timeout;

use super::settings::{NatsSettings, invalid_url};
use crate::subject::Stream;
use crate::{BusError, Prefix};

/// The longest that one request to the broker may take.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(3);
/// A silent broker counts as gone after three of these.
const PING_INTERVAL: Duration = Duration::from_secs(5);
const MAX_MESSAGE_AGE: Duration = Duration::from_secs(7 * 24 * 60 * 60);
const MAX_MESSAGES_PER_STREAM: i64 = 1_000_000;

/// Tells one connection from the next, which may be to a broker that has lost everything.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct ConnectionId(u64);

#[derive(Default)]
struct State {
    connection: ConnectionId,
    /// Why there is no connection now.
    outage: Option<String>,
}

#[derive(Clone)]
pub(super) struct Link {
    pub(super) jetstream: Context,
    pub(super) prefix: Prefix,
    pub(super) replicas: usize,
    /// Hosts and ports only: safe to show.
    broker: String,
    state: watch::Receiver<State>,
    /// Whether the latest pull failed, as it does on a server whose JetStream is off or
    /// has no quorum.
    pub(super) cannot_pull: Arc<AtomicBool>,
}

impl Link {
    /// Starts connecting, and waits briefly to learn how the first attempt went.
    pub(super) async fn open(settings: &NatsSettings) -> Result<Self, BusError> {
        let (servers, options) = settings.resolve()?;
        let hosts = servers.iter().map(|server| format!("{}:{}", server.host(), server.port()));
        let broker = hosts.collect::<Vec<_>>().join(",");
        let outage = Some("it has not answered".to_owned());
        let (sender, state) = watch::channel(State { outage, ..State::default() });
        let name = broker.clone();
        let client = options
            .name("weir")
            .retry_on_initial_connect()
            .ping_interval(PING_INTERVAL)
            .event_callback(move |event| {
                sender.send_if_modified(|state| state.follow(event, &name));
                std::future::ready(())
            })
            .connect(servers)
            .await
            .map_err(invalid_url)?;
        let (prefix, replicas) = (settings.prefix.clone(), settings.replicas.into());
        let (jetstream, cannot_pull) = (jetstream::new(client), Arc::default());
        let mut link = Self { jetstream, prefix, replicas, broker, state, cannot_pull };
        if timeout(REQUEST_TIMEOUT, link.changed()).await.is_err() {
            tracing::warn!(broker = link.broker, "NATS has not answered; still trying");
        }
        Ok(link)
    }

    /// The present connection, or why there is none.
    pub(super) fn connection(&self) -> Result<ConnectionId, BusError> {
        let state = self.state.borrow();
        state.outage.as_ref().map_or(Ok(state.connection), |reason| Err(self.unavailable(reason)))
    }

    /// Waits until the connection has been lost or made since the last call.
    pub(super) async fn changed(&mut self) {
        if self.state.changed().await.is_err() {
            std::future::pending().await
        }
    }

    pub(super) fn unavailable(&self, reason: impl Display) -> BusError {
        BusError::Unavailable { broker: self.broker.clone(), reason: reason.to_string() }
    }

    pub(super) fn max_payload_bytes(&self) -> usize {
        self.jetstream.client().max_payload()
    }

    /// Makes a request, unless the broker is known to be gone: the client would queue it.
    pub(super) async fn request<T, E: Display>(
        &self,
        request: impl Future<Output = Result<T, E>>,
    ) -> Result<T, BusError> {
        self.connection()?;
        match timeout(REQUEST_TIMEOUT, request).await {
            Ok(answer) => answer.map_err(|error| self.unavailable(error)),
            Err(_) => Err(self.unavailable("it did not answer in time")),
        }
    }

    /// Creates a stream if it is missing. One that exists keeps the limits its operator gave it.
    pub(super) async fn stream(&self, stream: Stream) -> Result<stream::Stream, BusError> {
        self.request(self.jetstream.get_or_create_stream(stream::Config {
            name: stream.name(&self.prefix),
            subjects: vec![stream.subjects(&self.prefix)],
            num_replicas: self.replicas,
            max_age: MAX_MESSAGE_AGE,
            max_messages: MAX_MESSAGES_PER_STREAM,
            ..stream::Config::default()
        }))
        .await
    }

    /// Publishes, and waits for the broker to say that it has stored the message.
    pub(super) async fn publish(
        &self,
        stream: Stream,
        subject: &str,
        headers: HeaderMap,
        payload: Bytes,
    ) -> Result<(), BusError> {
        let send = || async {
            let (subject, headers, payload) =
                (subject.to_owned(), headers.clone(), payload.clone());
            self.jetstream.publish_with_headers(subject, headers, payload).await?.await
        };
        let first_try = self.request(async { Ok::<_, BusError>(send().await) }).await?;
        match first_try.map_err(|error| (error.kind(), error)) {
            Ok(_) => Ok(()),
            Err((PublishErrorKind::StreamNotFound, _)) => {
                self.stream(stream).await?;
                self.request(send()).await.map(drop)
            }
            Err((PublishErrorKind::MaxPayloadExceeded, _)) => {
                Err(BusError::TooLarge { subject: subject.to_owned(), size_bytes: payload.len() })
            }
            Err((_, error)) => Err(self.unavailable(error)),
        }
    }
}

impl State {
    /// Takes in an event of the client, and says whether anything changed. The log gets one line
    /// for each cause of an outage, not one for each attempt.
    fn follow(&mut self, event: async_nats::Event, broker: &str) -> bool {
        let reason = match event {
            async_nats::Event::Connected => {
                if self.connection != ConnectionId::default() {
                    tracing::info!(broker, "NATS is back");
                }
                self.connection.0 += 1;
                self.outage = None;
                return true;
            }
            async_nats::Event::Disconnected => "the connection was lost".to_owned(),
            async_nats::Event::ClientError(error) if self.outage.is_some() => {
                // That is all the client says of a closed port, and of a certificate
                // that is refused.
                error.to_string().replace("IO error", "the connection or its TLS handshake failed")
            }
            async_nats::Event::ServerError(error) => {
                tracing::warn!(broker, %error, "NATS reported an error");
                return false;
            }
            _ => return false,
        };
        if self.outage.as_ref() == Some(&reason) {
            return false;
        }
        tracing::warn!(broker, reason, "NATS is unreachable; still trying");
        self.outage = Some(reason);
        true
    }
}
