//! The connection to the broker: its state, its streams, and requests with a time limit.

use std::fmt::Display;
use std::time::Duration;

use async_nats::jetstream::context::PublishErrorKind;
use async_nats::jetstream::{self, Context, stream};
use async_nats::{ConnectOptions, HeaderMap, ServerAddr};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::BusError;
use crate::subject::Stream;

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
    jetstream: Context,
    /// Host and port only: safe to show.
    broker: String,
    state: watch::Receiver<State>,
}

impl Link {
    /// Starts connecting, and waits briefly to learn how the first attempt went.
    pub(super) async fn open(url: &str) -> Result<Self, BusError> {
        let (address, options) = split_credentials(url)?;
        let broker = format!("{}:{}", address.host(), address.port());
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
            .connect(address)
            .await
            .map_err(invalid_url)?;
        let mut link = Self { jetstream: jetstream::new(client), broker, state };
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
            name: stream.name(),
            subjects: vec![stream.subjects()],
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
            async_nats::Event::ClientError(error) if self.outage.is_some() => error.to_string(),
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

/// Moves the credentials from the URL, which the client may log, to the options.
fn split_credentials(url: &str) -> Result<(ServerAddr, ConnectOptions), BusError> {
    let address: ServerAddr = url.parse().map_err(|_| invalid_url("it cannot be parsed"))?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let options = match (address.username().map(decode), address.password().map(decode)) {
        (Some(user), Some(password)) => ConnectOptions::with_user_and_password(user, password),
        (Some(token), None) | (None, Some(token)) => ConnectOptions::with_token(token),
        (None, None) => ConnectOptions::new(),
    };
    let mut url = address.into_inner();
    // A `/`, `?` or `#` in a password makes the start of the credentials look like the host.
    if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid_url(
            "something follows the port, or a password needs percent-encoding",
        ));
    }
    url.set_password(None)
        .and_then(|()| url.set_username(""))
        .map_err(|()| invalid_url("it has no host"))?;
    Ok((ServerAddr::from_url(url).map_err(invalid_url)?, options))
}

fn invalid_url(reason: impl Display) -> BusError {
    BusError::InvalidUrl { reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn credentials_are_taken_out_of_the_url() {
        for url in ["nats://ann:s3cret@127.0.0.1:7", "s3cret@127.0.0.1:7", "127.0.0.1:7"] {
            assert_eq!(split_credentials(url).unwrap().0.as_url_str(), "nats://127.0.0.1:7");
        }
    }

    #[test]
    fn a_malformed_url_is_refused_without_being_quoted() {
        for url in [
            "",
            "nats://",
            "http://ann:s3cret@127.0.0.1",
            "nats://ann:s3cret@127.0.0.1:port",
            "nats://s3cret/x@127.0.0.1",
            "nats://s3cret#x@127.0.0.1",
        ] {
            let error = split_credentials(url).unwrap_err().to_string();
            assert!(error.starts_with("the NATS URL is not valid"), "{error}");
            assert!(!error.contains("s3cret"), "{error}");
        }
    }
}
