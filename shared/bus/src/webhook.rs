//! Sends each alert to a web address too.

use std::{sync::Arc, time::Duration};

use async_trait::async_trait;
use futures::stream::BoxStream;
use reqwest::{Client, Url, header::CONTENT_TYPE, redirect::Policy};
use weir_proto::Alert;

use crate::{Bus, BusError, DeadLetter, Delivery, Event, Topic};

/// The step that raised the alert waits for the post, so both are small.
const TIMEOUT: Duration = Duration::from_secs(5);
const ATTEMPTS: u32 = 3;

const PAUSE: Duration = Duration::from_millis(250);

/// Why a webhook cannot be used. It never shows the address, which is often a secret.
#[derive(Debug, thiserror::Error)]
#[error("cannot use the alert webhook: {0}")]
pub struct BadWebhook(String);

/// `bus`, which also posts each alert that is published through it to `url`, as JSON.
pub fn with_webhook(bus: Arc<dyn Bus>, url: &str) -> Result<Arc<dyn Bus>, BadWebhook> {
    let url = Url::parse(url).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.ok_or_else(|| BadWebhook("write it like https://example.com/hook".into()))?;
    // A redirect would turn the post into a GET, and that would pass for a delivery.
    let client = Client::builder().timeout(TIMEOUT).redirect(Policy::none()).build();
    let client = client.map_err(|error| BadWebhook(error.without_url().to_string()))?;
    Ok(Arc::new(Webhook { bus, client, url }))
}

struct Webhook {
    bus: Arc<dyn Bus>,
    client: Client,
    url: Url,
}

impl Webhook {
    async fn post(&self, Alert { dataset, kind, message }: &Alert) {
        // Chat services show `text`.
        let text = format!("{dataset}: {message}");
        let body =
            serde_json::json!({"dataset": dataset, "kind": kind, "message": message, "text": text});
        for attempt in 1..=ATTEMPTS {
            let request =
                self.client.post(self.url.clone()).header(CONTENT_TYPE, "application/json");
            let failure = match request.body(body.to_string()).send().await {
                Ok(reply) if reply.status().is_success() => return,
                Ok(reply) => reply.status().to_string(),
                Err(error) => error.without_url().to_string(),
            };
            if attempt == ATTEMPTS {
                tracing::warn!(dataset, kind, failure, "the webhook did not take an alert");
            } else {
                tokio::time::sleep(PAUSE * attempt).await;
            }
        }
    }
}

#[async_trait]
impl Bus for Webhook {
    async fn publish(&self, event: Event) -> Result<(), BusError> {
        // Whether or not the broker is up: that is when someone most needs to hear.
        if let Event::Alert(alert) = &event {
            self.post(alert).await;
        }
        self.bus.publish(event).await
    }

    fn is_durable(&self) -> bool {
        self.bus.is_durable()
    }

    fn is_up(&self) -> bool {
        self.bus.is_up()
    }

    fn subscribe(&self, service: &'static str, topic: Topic) -> BoxStream<'static, Delivery> {
        self.bus.subscribe(service, topic)
    }

    async fn dead_letters(&self) -> Result<Vec<DeadLetter>, BusError> {
        self.bus.dead_letters().await
    }

    async fn put_back(&self, id: u64) -> Result<bool, BusError> {
        self.bus.put_back(id).await
    }

    async fn discard(&self, id: u64) -> Result<bool, BusError> {
        self.bus.discard(id).await
    }
}
