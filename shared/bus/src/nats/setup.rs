//! For whoever sets a broker up: making its streams and consumers, and checking them.

use async_nats::jetstream::response::Response;
use async_nats::jetstream::stream::Info;
use serde_json::{Value, json};

use super::consumer::Consumer;
use super::link::Link;
use super::{ACK_WAIT, NatsSettings};
use crate::subject::Stream;
use crate::{BusError, Topic};

/// What a broker that works has seen.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Broker {
    /// How many storage notifications it has ever stored.
    pub notifications: u64,
    /// The lake's streams, each with the services that [`set_up`] gave a consumer on it.
    pub streams: Vec<(String, Vec<&'static str>)>,
}

/// Checks that the broker has every stream, creating those that are missing.
pub async fn inspect(settings: impl Into<NatsSettings>) -> Result<Broker, BusError> {
    check(&Link::open(&settings.into()).await?, &[]).await
}

/// Creates every stream, and each service's consumers, so that a backlog can be seen before any
/// worker runs. A stream with too few replicas gets more, and nothing else is changed.
pub async fn set_up(
    settings: impl Into<NatsSettings>,
    services: &[(&'static str, &[Topic])],
) -> Result<Broker, BusError> {
    let link = Link::open(&settings.into()).await?;
    for stream in Stream::all() {
        if link.stream(stream).await?.cached_info().config.num_replicas < link.replicas {
            add_replicas(&link, &stream.name(&link.prefix)).await?;
        }
    }
    check(&link, services).await
}

async fn check(link: &Link, services: &[(&'static str, &[Topic])]) -> Result<Broker, BusError> {
    let mut broker = Broker { notifications: 0, streams: Vec::new() };
    for stream in Stream::all() {
        let found = link.stream(stream).await?;
        let Info { config, state, .. } = found.cached_info();
        let (name, subjects) = (config.name.clone(), stream.subjects(&link.prefix));
        if !config.subjects.contains(&subjects) {
            return Err(BusError::WrongStream { stream: name, subjects });
        }
        if config.num_replicas < link.replicas {
            let (found, wanted) = (config.num_replicas, link.replicas);
            return Err(BusError::TooFewReplicas { stream: name, found, wanted });
        }
        let mut readers = Vec::new();
        if let Stream::Of(topic) = stream {
            for &(service, _) in services.iter().filter(|(_, topics)| topics.contains(&topic)) {
                Consumer::new(link.clone(), service, topic, ACK_WAIT).get_or_create().await?;
                readers.push(service);
            }
            if topic == Topic::Notification {
                broker.notifications = state.last_sequence;
            }
        }
        broker.streams.push((name, readers));
    }
    Ok(broker)
}

/// In plain JSON, since the client's own type would drop the settings that it does not know.
async fn add_replicas(link: &Link, stream: &str) -> Result<(), BusError> {
    let ask = async |verb: &str, body: &Value| {
        let request = link.jetstream.request(format!("STREAM.{verb}.{stream}"), body);
        match link.request(request).await? {
            Response::<Value>::Ok(answer) => Ok(answer),
            Response::Err { error } => Err(link.unavailable(error)),
        }
    };
    let mut info = ask("INFO", &json!({})).await?;
    // A lone server takes the change, and then cannot load the stream at its next start.
    if info["cluster"]["name"].is_null() {
        return Err(link.unavailable("it is non-clustered, and so can keep only one replica"));
    }
    let mut config = info["config"].take();
    config["num_replicas"] = link.replicas.into();
    ask("UPDATE", &config).await.map(drop)
}
