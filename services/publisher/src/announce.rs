//! `Published`, read from the log in version order.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use weir_bus::Bus;
use weir_lake::Result;
use weir_ledger::{Dataset, DeltaVersion, TableEntry};
use weir_worker::{Progress, wake};

const BROKER_PAUSE: Duration = Duration::from_secs(2);

/// Every version before `next` has been announced. Going back only repeats an event.
#[derive(Default, Serialize, Deserialize)]
struct Announced {
    next: u64,
}

weir_lake::records!(Announced);

/// Announces the versions up to `newest`. An outage of the broker delays this, and nothing else.
///
/// `announced` is the last version that this process announced.
pub(crate) async fn announce(
    dataset: &Dataset,
    bus: &dyn Bus,
    table: TableEntry,
    newest: &DeltaVersion,
    is_news: bool,
    announced: &mut Option<u64>,
) -> Result<Progress> {
    if !bus.is_durable() {
        // No subscriber hears this bus, so the cursor stays for a publisher that has a broker.
        if is_news {
            wake(bus, dataset.published(table, newest, newest.version).await?).await;
        }
        return Ok(Progress::Nothing);
    }

    let key = dataset.keys.announced(table.no);
    let first = match *announced {
        // After a gap, another replica may have announced what is in it.
        Some(last) if last + 1 >= newest.version => last + 1,
        _ => dataset.store().read::<Announced>(&key).await?.unwrap_or_default().next,
    };
    let mut next = first;
    while next <= newest.version {
        let published = dataset.published(table, newest, next).await?;
        if let Err(error) = bus.publish(published.into()).await {
            tracing::debug!(%error, version = next, "cannot announce a version yet");
            break;
        }
        next += 1;
    }
    if next > first {
        dataset.store().write(&key, &Announced { next }).await?;
        *announced = Some(next - 1);
    }
    Ok(if next <= newest.version { Progress::Blocked(BROKER_PAUSE) } else { Progress::Nothing })
}
