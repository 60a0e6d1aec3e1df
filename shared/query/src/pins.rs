//! Keeps the versions that a query reads from being deleted under it.

use std::{convert::Infallible, sync::Arc, time::Duration};

use parking_lot::Mutex;
use weir_journal::TableEntry;
use weir_ledger::{Dataset, Pin};
use weir_store::{Error, Result};

use crate::locked;

/// How long the pins of a process that was killed keep their files.
const TERM: Duration = Duration::from_secs(600);
const RENEW_EVERY: Duration = Duration::from_secs(120);

type Held = (Arc<Dataset>, Pin);

/// The pins of one piece of work. Clones share them.
#[derive(Clone, Debug)]
pub struct Pins {
    holder: String,
    is_optional: bool,
    held: Arc<Mutex<Vec<Held>>>,
}

impl Pins {
    /// Pins in the name of `holder`.
    pub fn new(holder: String) -> Self {
        Self { holder, is_optional: false, held: Arc::default() }
    }

    /// Pins for a reader who may have no right to write to the lake, and then goes without.
    pub fn if_allowed(holder: String) -> Self {
        Self { is_optional: true, ..Self::new(holder) }
    }

    /// Pins a version, or says that it has expired.
    pub async fn pin(&self, dataset: &Arc<Dataset>, table: TableEntry, version: u64) -> Result<()> {
        let expires_at = Some(dataset.lake.now() + TERM);
        match dataset.pin(table, version, self.holder.clone(), expires_at).await {
            Ok(pin) => locked(&self.held).push((dataset.clone(), pin)),
            Err(error @ Error::Unavailable { .. }) if self.is_optional => {
                tracing::warn!(dataset = %dataset.name, version, %error, "this version is not pinned, so the query fails if it expires meanwhile");
            }
            Err(error) => return Err(error),
        }
        Ok(())
    }

    /// Does `work` while renewing the pins that it takes, and then gives them up.
    pub async fn during<T>(&self, work: impl Future<Output = T>) -> T {
        let outcome = tokio::select! {
            biased;
            outcome = work => outcome,
            never = self.renew() => match never {},
        };
        let held = std::mem::take(&mut *locked(&self.held));
        for (dataset, pin) in held {
            if let Err(error) = dataset.unpin(&pin).await {
                tracing::warn!(%error, "cannot release a pin, which will expire");
            }
        }
        outcome
    }

    async fn renew(&self) -> Infallible {
        loop {
            tokio::time::sleep(RENEW_EVERY).await;
            let held = locked(&self.held).clone();
            for (dataset, pin) in held {
                let pin = Pin { expires_at: Some(dataset.lake.now() + TERM), ..pin };
                if let Err(error) = dataset.store().write(&dataset.pin_key(&pin), &pin).await {
                    tracing::warn!(%error, "cannot renew a pin");
                }
            }
        }
    }
}
