//! Dead letters: copies of messages in a stream of their own, with headers that say what happened.

use async_nats::jetstream::message::StreamMessage;
use async_nats::jetstream::stream::{self, RawMessageErrorKind};
use async_nats::{HeaderMap, Message};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, utf8_percent_encode};

use super::link::Link;
use crate::subject::{self, Stream};
use crate::{BusError, DeadLetter};

const SERVICE: &str = "Weir-Service";
const SUBJECT: &str = "Weir-Subject";
const ERROR: &str = "Weir-Error";

/// A header cannot hold a line break.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'%');
const MAX_ERROR_BYTES: usize = 2048;
/// Enough for the longest error and subject, percent-encoded.
const HEADER_ROOM_BYTES: usize = 20 * 1024;

pub(super) async fn add(
    link: &Link,
    service: &str,
    message: &Message,
    error: &str,
) -> Result<(), BusError> {
    let mut error = error[..error.floor_char_boundary(MAX_ERROR_BYTES)].to_owned();
    let mut payload = message.payload.clone();
    // A letter that the broker refuses would leave its message to come back for ever.
    let room = link.max_payload_bytes().saturating_sub(HEADER_ROOM_BYTES);
    if payload.len() > room {
        payload.truncate(room);
        error.push_str(" (only the start of the message was kept)");
    }
    let mut headers = HeaderMap::new();
    for (name, value) in [(SERVICE, service), (SUBJECT, &message.subject), (ERROR, &error)] {
        headers.insert(name, utf8_percent_encode(value, ESCAPED).to_string());
    }
    link.publish(Stream::DeadLetters, &subject::dead(&link.prefix, service), headers, payload).await
}

pub(super) async fn list(link: &Link) -> Result<Vec<DeadLetter>, BusError> {
    let stream = link.stream(Stream::DeadLetters).await?;
    let mut letters = Vec::new();
    let mut from = 1;
    while let Some(letter) = first_from(link, &stream, from).await? {
        from = letter.id + 1;
        letters.push(letter);
    }
    Ok(letters)
}

pub(super) async fn put_back(link: &Link, id: u64) -> Result<bool, BusError> {
    let stream = link.stream(Stream::DeadLetters).await?;
    let letter = first_from(link, &stream, id).await?.filter(|letter| letter.id == id);
    let Some(DeadLetter { subject, payload, .. }) = letter else { return Ok(false) };
    let Some(home) = Stream::holding(&link.prefix, &subject) else { return Ok(false) };
    // With no message id, or the broker would drop it as a repeat of the original.
    link.publish(home, &subject, HeaderMap::new(), payload).await?;
    link.request(stream.delete_message(id)).await?;
    Ok(true)
}

pub(super) async fn discard(link: &Link, id: u64) -> Result<bool, BusError> {
    let stream = link.stream(Stream::DeadLetters).await?;
    if first_from(link, &stream, id).await?.is_none_or(|letter| letter.id != id) {
        return Ok(false);
    }
    link.request(stream.delete_message(id)).await
}

/// The first letter whose id is at least `id`.
async fn first_from(
    link: &Link,
    stream: &stream::Stream,
    id: u64,
) -> Result<Option<DeadLetter>, BusError> {
    let subjects = Stream::DeadLetters.subjects(&link.prefix);
    link.request(async {
        match stream.get_first_raw_message_by_subject(subjects, id).await {
            Ok(message) => Ok(Some(read(message))),
            Err(error) if error.kind() == RawMessageErrorKind::NoMessageFound => Ok(None),
            Err(error) => Err(error),
        }
    })
    .await
}

fn read(message: StreamMessage) -> DeadLetter {
    let header = |name| {
        let value = message.headers.get(name).map_or("", |value| value.as_str());
        percent_decode_str(value).decode_utf8_lossy().into_owned()
    };
    DeadLetter {
        id: message.sequence,
        service: header(SERVICE),
        error: header(ERROR),
        subject: header(SUBJECT),
        payload: message.payload,
    }
}
