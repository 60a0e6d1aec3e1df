//! The rows that the circuit breaker has lately counted. Each commit carries them.

use std::collections::BTreeMap;

use chrono::{DateTime, DurationRound, TimeDelta, Utc};
use serde::{Deserialize, Serialize};
use weir_dataset::Breaker;

/// The window is counted in this many slices, which bounds its size.
const SLICES: i32 = 12;

/// The rows that came in a breaker's window, by the start of each slice.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Window {
    /// The entry that last closed the breaker. Nothing before it is counted.
    since: u64,
    received: BTreeMap<DateTime<Utc>, u64>,
    /// By reason.
    rejected: BTreeMap<DateTime<Utc>, BTreeMap<String, u64>>,
}

impl Window {
    /// What of it still counts at `now`, if the breaker was last closed by the entry `resumed_at`.
    #[must_use]
    pub fn at(&self, settings: &Breaker, now: DateTime<Utc>, resumed_at: u64) -> Self {
        let mut window = if self.since < resumed_at {
            Self { since: resumed_at, ..Self::default() }
        } else {
            self.clone()
        };
        window.received.retain(|start, _| now - *start <= length(settings));
        window.rejected.retain(|start, _| now - *start <= length(settings));
        window
    }

    /// Counts a delivery that `entry` brought, with its rejected rows by reason.
    pub fn add(
        &mut self,
        settings: &Breaker,
        now: DateTime<Utc>,
        entry: u64,
        received: u64,
        reasons: &BTreeMap<String, u64>,
    ) {
        if entry < self.since {
            return;
        }
        let slice = now.duration_trunc(length(settings) / SLICES).unwrap_or(now);
        *self.received.entry(slice).or_default() += received;
        for (reason, rows) in reasons {
            *self.rejected.entry(slice).or_default().entry(reason.clone()).or_default() += rows;
        }
    }

    /// The reason that opens the breaker, if one does, with its rows and all rows in the window.
    pub fn worst(&self, settings: &Breaker) -> Option<(String, u64, u64)> {
        let mut totals = BTreeMap::<&String, u64>::new();
        for (reason, rows) in self.rejected.values().flatten() {
            *totals.entry(reason).or_default() += rows;
        }
        let received: u64 = self.received.values().sum();
        let (reason, rejected) = totals.into_iter().max_by_key(|(_, rows)| *rows)?;
        let is_over = rejected > settings.same_error
            && rejected as f64 > settings.min_share * received as f64;
        is_over.then(|| (reason.clone(), rejected, received))
    }
}

fn length(settings: &Breaker) -> TimeDelta {
    TimeDelta::from_std(settings.window).unwrap_or(TimeDelta::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_rows_within_the_window_and_since_the_last_resume_count() {
        let settings =
            Breaker { same_error: 5, min_share: 0.1, window: std::time::Duration::from_mins(10) };
        let (start, mut window) = (DateTime::UNIX_EPOCH, Window::default());
        let reasons = [("type".to_owned(), 3)].into();
        window.add(&settings, start, 1, 10, &reasons);
        assert_eq!(window.worst(&settings), None);
        window.add(&settings, start + TimeDelta::minutes(5), 2, 10, &reasons);
        let worst = |minutes, resumed_at| {
            window.at(&settings, start + TimeDelta::minutes(minutes), resumed_at).worst(&settings)
        };
        assert_eq!(
            [worst(9, 0), worst(11, 0), worst(9, 3)],
            [Some(("type".into(), 6, 20)), None, None]
        );
        window.add(&settings, start, 3, 100, &BTreeMap::new());
        assert_eq!(window.worst(&settings), None);
    }
}
