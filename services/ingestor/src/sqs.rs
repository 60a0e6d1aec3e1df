//! Passes the notifications in an SQS queue on to the bus.

use std::{convert::Infallible, fmt::Display, time::Duration};

use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::sleep;
use weir_bus::{Bus, BusError, Event};
use weir_cloud::aws::Client;

/// The most that SQS allows of each.
const BATCH: usize = 10;
const WAIT_SECONDS: u32 = 20;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);

/// An SQS queue that receives a bucket's notifications.
pub struct Queue {
    client: Client,
    url: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Received {
    #[serde(default)]
    messages: Vec<Message>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Message {
    receipt_handle: String,
    body: String,
}

impl Queue {
    /// The queue at `url`. `settings` are environment variables, of which those of AWS are read.
    pub fn open(
        url: &str,
        settings: impl IntoIterator<Item = (String, String)>,
    ) -> weir_store::Result<Self> {
        let client = Client::sqs(url, settings)
            .map_err(|error| weir_store::Error::Invalid(error.to_string()))?;
        Ok(Self { client, url: url.to_owned() })
    }

    /// Moves messages to `bus` for ever, and waits out any failure. It may be dropped at any time.
    pub async fn forward(&self, bus: &dyn Bus) -> Infallible {
        let poll = json!({"QueueUrl": self.url, "MaxNumberOfMessages": BATCH, "WaitTimeSeconds": WAIT_SECONDS});
        loop {
            let receive = || self.client.call("ReceiveMessage", &poll);
            let Received { messages } = self.persist("cannot read the queue", receive).await;
            if messages.is_empty() {
                // Not every server that speaks SQS holds a poll open.
                sleep(FIRST_PAUSE).await;
            }
            futures::future::join_all(messages.iter().map(|message| self.pass_on(message, bus)))
                .await;
        }
    }

    /// Stored first and deleted second, so that a crash between the two only repeats a hint.
    async fn pass_on(&self, message: &Message, bus: &dyn Bus) {
        // Holding on through an outage, because each new receipt counts towards SQS's dead letters.
        let store = || async {
            match bus.publish(Event::Notification(message.body.clone().into())).await {
                Err(error @ BusError::TooLarge { .. }) => Ok(Err(error)),
                outcome => outcome.map(Ok),
            }
        };
        if let Err(error) = self.persist("cannot store a notification", store).await {
            tracing::warn!(queue = self.url, %error, "leaving a message in the queue");
            return;
        }
        let input = json!({"QueueUrl": self.url, "ReceiptHandle": message.receipt_handle});
        if let Err(error) = self.client.call::<IgnoredAny>("DeleteMessage", &input).await {
            tracing::warn!(queue = self.url, %error, "cannot delete a message, so it will come again");
        }
    }

    /// Repeats `attempt` until it works, and logs each new way in which it fails.
    async fn persist<T, E: Display, F: Future<Output = Result<T, E>>>(
        &self,
        failure: &str,
        attempt: impl Fn() -> F,
    ) -> T {
        let (mut pause, mut said) = (FIRST_PAUSE, String::new());
        loop {
            let error = match attempt().await {
                Ok(value) => return value,
                Err(error) => error.to_string(),
            };
            if error != said {
                tracing::warn!(queue = self.url, error, "{failure}; trying again");
                said = error;
            }
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        }
    }
}
