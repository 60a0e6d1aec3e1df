//! The ways for a bucket's notifications to reach the ingestor, other than by NATS.

use std::sync::Arc;

use anyhow::Result;
use axum::Router;
use clap::Args;
use weir_bus::Bus;
use weir_ingestor::Queue;

use crate::{context::environment, exit::Exit};

#[derive(Args)]
pub(crate) struct Notifications {
    /// The SQS queue that the ingestor polls for the bucket's notifications
    #[arg(long, env = "WEIR_SQS", value_name = "QUEUE_URL")]
    sqs: Option<String>,
    /// What senders must show at /notifications, which the ingestor then serves on --listen
    #[arg(long, env = "WEIR_WEBHOOK_TOKEN", value_name = "TOKEN", hide_env_values = true)]
    webhook_token: Option<String>,
}

/// A secret that comes from a file often ends in a newline.
fn given(option: Option<&str>) -> Option<&str> {
    option.map(str::trim).filter(|text| !text.is_empty())
}

impl Notifications {
    pub(crate) fn wants_a_port(&self) -> bool {
        given(self.webhook_token.as_deref()).is_some()
    }

    /// The webhook, if it has a token.
    pub(crate) fn routes(&self, bus: &Arc<dyn Bus>) -> Router {
        given(self.webhook_token.as_deref())
            .map_or_else(Router::new, |token| weir_ingestor::webhook(bus.clone(), token))
    }

    /// Polls the queue, if there is one, for as long as the result is awaited.
    pub(crate) fn polling(&self, bus: Arc<dyn Bus>) -> Result<impl Future<Output = ()> + use<>> {
        let queue = given(self.sqs.as_deref()).map(|url| Queue::open(url, environment()));
        let queue = queue.transpose().map_err(|error| Exit::Mistake.because(error))?;
        Ok(async move {
            if let Some(queue) = queue {
                queue.forward(&*bus).await;
            }
        })
    }
}
