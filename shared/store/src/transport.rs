//! The HTTP under each cloud's client, with what `object_store` has no setting for.

use std::{
    pin::Pin,
    sync::Arc,
    task::{Context, Poll, ready},
    time::Duration,
};

use async_trait::async_trait;
use bytes::Bytes;
use http::{
    HeaderValue, StatusCode,
    header::{ACCEPT_ENCODING, CONTENT_LENGTH},
};
use http_body::{Body, Frame, SizeHint};
use object_store::{
    ClientConfigKey, ClientOptions,
    client::{
        HttpClient, HttpConnector, HttpError, HttpErrorKind, HttpRequest, HttpResponse,
        HttpResponseBody, HttpService, ReqwestConnector,
    },
};
use parking_lot::Mutex;
use quick_xml::escape::{escape, unescape};
use tokio::time::{Sleep, sleep, timeout};

use crate::keys;

/// A request gets a second more for each of these that it sends.
const SLOWEST_BYTES_PER_SECOND: u64 = 16 << 10;

/// The length of an object that GCS sends in chunks, as it does a large one that is gzipped.
const STORED_LENGTH: &str = "x-goog-stored-content-length";

/// Marks a read that wants an object's bytes as they are stored. Unless it is told so, GCS inflates
/// one with `Content-Encoding: gzip`, and then gives no range, length or ETag.
#[derive(Clone)]
pub(crate) struct AsStored;

/// Makes the transport for a client, and keeps the last that it made: the one for the store itself.
#[derive(Clone, Debug, Default)]
pub(crate) struct Connector(pub(crate) Arc<Mutex<Option<HttpClient>>>);

impl HttpConnector for Connector {
    fn connect(&self, options: &ClientOptions) -> object_store::Result<HttpClient> {
        let patience = options.get_config_value(&ClientConfigKey::Timeout).unwrap_or_default();
        let patience = humantime::parse_duration(&patience).map_err(|cause| {
            let source = format!("the timeout is not a span such as 30s ({cause})").into();
            object_store::Error::Generic { store: "Config", source }
        })?;
        let http = ReqwestConnector::default().connect(&options.clone().with_timeout_disabled())?;
        Ok(self.0.lock().insert(HttpClient::new(Transport { http, patience })).clone())
    }
}

#[derive(Debug)]
struct Transport {
    http: HttpClient,
    /// How long a store may be silent. A limit on a whole request would be a limit on its size.
    patience: Duration,
}

#[async_trait]
impl HttpService for Transport {
    async fn call(&self, mut request: HttpRequest) -> Result<HttpResponse, HttpError> {
        if request.extensions().get::<AsStored>().is_some() {
            request.headers_mut().insert(ACCEPT_ENCODING, HeaderValue::from_static("gzip"));
        }
        let mut parameters = request.uri().query().unwrap_or_default().split('&');
        let is_listing = parameters.any(|it| matches!(it, "list-type=2" | "comp=list"));
        let sending = request.body().content_length() as u64 / SLOWEST_BYTES_PER_SECOND;
        let limit = self.patience + Duration::from_secs(sending);
        let reply = timeout(limit, self.http.execute(request)).await.map_err(|_| silent(limit))?;

        let (mut head, body) = reply?.into_parts();
        if let Some(length) = head.headers.get(STORED_LENGTH).cloned() {
            head.headers.entry(CONTENT_LENGTH).or_insert(length);
        }
        let mut body =
            HttpResponseBody::new(Watched { body, patience: self.patience, timer: None });
        if is_listing && head.status == StatusCode::OK {
            body = with_stand_ins(&String::from_utf8_lossy(&body.bytes().await?)).into();
        }
        Ok(HttpResponse::from_parts(head, body))
    }
}

/// A page of a listing with a [stand-in](keys::stand_in) for each name that cannot be a key, one of
/// which would otherwise fail the whole page.
fn with_stand_ins(xml: &str) -> String {
    let replaced = |element: &str| {
        let (tag @ ("Key" | "Name" | "Prefix"), text) = element.split_once('>')? else {
            return None;
        };
        let name = unescape(text).unwrap_or(text.into());
        keys::parse(&name).err()?;
        Some(format!("{tag}>{}", escape(keys::stand_in(&name).as_ref())))
    };
    let elements = xml.split('<').map(|it| replaced(it).unwrap_or_else(|| it.to_owned()));
    elements.collect::<Vec<_>>().join("<")
}

fn silent(limit: Duration) -> HttpError {
    let why = format!("no answer within {}", humantime::format_duration(limit));
    HttpError::new_boxed(HttpErrorKind::Timeout, why.into())
}

/// A reply's body, which fails when it stalls.
struct Watched {
    body: HttpResponseBody,
    patience: Duration,
    /// Runs only while somebody waits for the next piece.
    timer: Option<Pin<Box<Sleep>>>,
}

impl Body for Watched {
    type Data = Bytes;
    type Error = HttpError;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
        if let Poll::Ready(frame) = Pin::new(&mut self.body).poll_frame(context) {
            self.timer = None;
            return Poll::Ready(frame);
        }
        let patience = self.patience;
        ready!(self.timer.get_or_insert_with(|| Box::pin(sleep(patience))).as_mut().poll(context));
        Poll::Ready(Some(Err(silent(patience))))
    }

    fn size_hint(&self) -> SizeHint {
        self.body.size_hint()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A link on which each byte that is sent takes `per_byte`, and whose reply is `pieces` bytes
    /// that each come after `pause`.
    #[derive(Debug, Default)]
    struct Link {
        per_byte: Duration,
        pause: Duration,
        pieces: usize,
    }

    struct Trickle(Duration, usize, Pin<Box<Sleep>>);

    impl Body for Trickle {
        type Data = Bytes;
        type Error = HttpError;

        fn poll_frame(
            mut self: Pin<&mut Self>,
            context: &mut Context<'_>,
        ) -> Poll<Option<Result<Frame<Bytes>, HttpError>>> {
            let Some(left) = self.1.checked_sub(1) else { return Poll::Ready(None) };
            ready!(self.2.as_mut().poll(context));
            *self = Self(self.0, left, Box::pin(sleep(self.0)));
            Poll::Ready(Some(Ok(Frame::data("x".into()))))
        }
    }

    #[async_trait]
    impl HttpService for Link {
        async fn call(&self, request: HttpRequest) -> Result<HttpResponse, HttpError> {
            sleep(self.per_byte * request.body().content_length() as u32).await;
            let body = Trickle(self.pause, self.pieces, Box::pin(sleep(self.pause)));
            Ok(HttpResponse::new(HttpResponseBody::new(body)))
        }
    }

    async fn exchange(link: Link, sent_bytes: usize) -> Result<usize, HttpErrorKind> {
        let transport =
            Transport { http: HttpClient::new(link), patience: Duration::from_secs(30) };
        let request = HttpRequest::new(vec![0; sent_bytes].into());
        let reply = async { transport.call(request).await?.into_body().bytes().await };
        reply.await.map(|bytes| bytes.len()).map_err(|error| error.kind())
    }

    #[tokio::test(start_paused = true)]
    async fn a_large_part_has_time_to_cross_a_slow_link_and_a_silent_store_has_not() {
        let link = |per_byte| Link { per_byte, ..Link::default() };
        let quarter_of_a_megabit = Duration::from_micros(32);
        assert_eq!(exchange(link(quarter_of_a_megabit), 16 << 20).await, Ok(0));
        assert_eq!(exchange(link(Duration::from_secs(31)), 1).await, Err(HttpErrorKind::Timeout));
    }

    #[tokio::test(start_paused = true)]
    async fn a_reply_takes_as_long_as_it_needs_unless_it_stalls() {
        let link = |pause| Link { pause: Duration::from_secs(pause), pieces: 9, ..Link::default() };
        assert_eq!(exchange(link(29), 0).await, Ok(9));
        assert_eq!(exchange(link(31), 0).await, Err(HttpErrorKind::Timeout));
    }
}
