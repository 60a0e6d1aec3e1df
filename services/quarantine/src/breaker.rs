//! The circuit breaker: stops a dataset when many rows fail in the same way.

use std::collections::{BTreeMap, BTreeSet};

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use weir_bus::Bus;
use weir_dataset::Breaker;
use weir_lake::{DeliveryId, Result, Seen};
use weir_ledger::{BreakerState, Dataset, Staged, Trip};
use weir_worker::alert;

/// The window is counted in this many slices, which bounds the record's size.
const SLICES: i32 = 60;

/// Counts `deliveries`, each only once, forgets those that are `gone`, and says if it is open.
///
/// `seen` is its record as the step found it.
pub(crate) async fn count(
    dataset: &Dataset,
    bus: &dyn Bus,
    settings: &Breaker,
    seen: Option<Seen>,
    deliveries: &[(DeliveryId, &Staged)],
    gone: &BTreeSet<DeliveryId>,
) -> Result<bool> {
    if deliveries.is_empty() {
        return Ok(dataset.open_breaker().await?.is_some());
    }
    let now = dataset.lake.now();
    let change = |before: Option<BreakerState>| async move {
        let before = before.unwrap_or_default();
        let mut state = before.clone();
        if let Some(trip) = &state.open
            && dataset.is_resumed(trip).await?
        {
            (state.open, state.received, state.rejected) = Default::default();
        }
        state.counted.retain(|id| !gone.contains(id));
        for (id, staged) in deliveries {
            if state.counted.insert(*id) {
                add(&mut state, settings, now, staged.account.rows.received, &staged.reasons);
            }
        }
        if let Some((reason, rejected, received)) =
            worst(&state, settings).filter(|_| state.open.is_none())
        {
            state.trips += 1;
            let decisions = dataset.decisions.newest().await?;
            state.open =
                Some(Trip { number: state.trips, at: now, reason, rejected, received, decisions });
        }
        state.changes += u64::from(state != before);
        Ok(state)
    };
    let key = dataset.keys.breaker();
    let before: Option<BreakerState> = seen.as_ref().map(|seen| seen.record(&key)).transpose()?;
    let after = dataset.store().update_from(&key, seen, change).await?;
    // No write has shown that `seen` still holds, and another replica may have opened it since.
    if before.as_ref() == Some(&after) {
        return Ok(dataset.open_breaker().await?.is_some());
    }
    let open = after.open;
    if let Some(Trip { reason, rejected, received, .. }) =
        open.as_ref().filter(|trip| trip.at == now)
    {
        let name = &dataset.name;
        let message = format!(
            "the circuit breaker opened, as {rejected} of {received} rows failed on {reason}; deliveries wait for `weir resume {name}`"
        );
        alert(bus, name, "breaker", message).await;
    }
    Ok(open.is_some())
}

fn add(
    state: &mut BreakerState,
    settings: &Breaker,
    now: DateTime<Utc>,
    received: u64,
    reasons: &BTreeMap<String, u64>,
) {
    let window = TimeDelta::from_std(settings.window).unwrap_or(TimeDelta::MAX);
    let slice = now.duration_trunc(window / SLICES).unwrap_or(now);
    state.received.retain(|start, _| now - *start <= window);
    state.rejected.retain(|start, _| now - *start <= window);
    *state.received.entry(slice).or_default() += received;
    for (reason, rows) in reasons {
        *state.rejected.entry(slice).or_default().entry(reason.clone()).or_default() += rows;
    }
}

/// The reason that opens the breaker, if one does, with its rows and all rows in the window.
fn worst(state: &BreakerState, settings: &Breaker) -> Option<(String, u64, u64)> {
    let mut totals = BTreeMap::<&String, u64>::new();
    for (reason, rows) in state.rejected.values().flatten() {
        *totals.entry(reason).or_default() += rows;
    }
    let received: u64 = state.received.values().sum();
    let (reason, rejected) = totals.into_iter().max_by_key(|(_, rows)| *rows)?;
    (rejected > settings.same_error && rejected as f64 > settings.min_share * received as f64)
        .then(|| (reason.clone(), rejected, received))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Whether deliveries of (minute, rows, reason, rejected rows) open the breaker.
    fn opens(settings: &Breaker, deliveries: &[(i64, u64, &str, u64)]) -> bool {
        let mut state = BreakerState::default();
        for &(minute, rows, reason, rejected) in deliveries {
            let now = DateTime::UNIX_EPOCH + TimeDelta::minutes(minute);
            add(&mut state, settings, now, rows, &[(reason.to_owned(), rejected)].into());
        }
        worst(&state, settings).is_some()
    }

    #[test]
    fn it_takes_more_than_the_count_for_one_reason() {
        let default = Breaker::default();
        assert!(!opens(&default, &[(0, 200, "a", 100)]));
        assert!(opens(&default, &[(0, 200, "a", 101)]));
        assert!(!opens(&default, &[(0, 200, "a", 60), (1, 200, "b", 60)]));
        assert!(opens(&default, &[(0, 200, "a", 60), (59, 200, "a", 60)]));
    }

    #[test]
    fn failures_older_than_the_window_are_forgotten() {
        assert!(!opens(&Breaker::default(), &[(0, 200, "a", 60), (61, 200, "a", 60)]));
    }

    #[test]
    fn a_small_share_opens_it_only_with_no_least_share() {
        let few_of_many = [(0, 1_000_000, "a", 1_000)];
        assert!(!opens(&Breaker::default(), &few_of_many));
        assert!(opens(&Breaker { min_share: 0.0, ..Breaker::default() }, &few_of_many));
    }
}
