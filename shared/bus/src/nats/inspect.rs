//! A look at a broker, for whoever sets one up.

use super::link::Link;
use crate::subject::Stream;
use crate::{BusError, Topic};

/// What a broker that works has seen.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Broker {
    /// How many storage notifications it has ever stored.
    pub notifications: u64,
}

/// Checks that the NATS server at `url` has every stream, creating those that are missing.
pub async fn inspect(url: &str) -> Result<Broker, BusError> {
    let (link, mut notifications) = (Link::open(url).await?, 0);
    for stream in Stream::all() {
        let found = link.stream(stream).await?;
        let (info, subjects) = (found.cached_info(), stream.subjects());
        if !info.config.subjects.contains(&subjects) {
            return Err(BusError::WrongStream { stream: stream.name(), subjects });
        }
        if matches!(stream, Stream::Of(Topic::Notification)) {
            notifications = info.state.last_sequence;
        }
    }
    Ok(Broker { notifications })
}
