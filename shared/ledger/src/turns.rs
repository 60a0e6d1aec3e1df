//! Spaces out the listings of a long index.
//!
//! Every message would otherwise cause one, and a backlog of n deliveries would cost n². This way
//! listing takes a fixed share of the time, and steps find more to do at once.

use std::{sync::Mutex, time::Duration};

use tokio::time::{Instant, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::dataset::locked;

/// The time that a process leaves between listings, for each entry past the first few.
const REST_PER_ENTRY: Duration = Duration::from_micros(100);
const FEW_ENTRIES: usize = 200;

#[derive(Debug, Default)]
pub(crate) struct Turns(Mutex<Option<Backlog>>);

#[derive(Debug)]
struct Backlog {
    next: Instant,
    rest: Duration,
    over: CancellationToken,
}

impl Turns {
    /// Waits for a turn, or for the end of the backlog.
    pub(crate) async fn take(&self) {
        let now = Instant::now();
        let turn = locked(&self.0).as_mut().and_then(|backlog| {
            let turn = backlog.next.max(now);
            backlog.next = turn + backlog.rest;
            (turn > now).then(|| (turn, backlog.over.clone()))
        });
        if let Some((turn, over)) = turn {
            _ = timeout_at(turn, over.cancelled()).await;
        }
    }

    /// Takes in how many `entries` of a backlog the last listing had.
    pub(crate) fn note(&self, entries: usize) {
        let excess = entries.saturating_sub(FEW_ENTRIES);
        let rest = REST_PER_ENTRY * excess.try_into().unwrap_or(u32::MAX);
        let mut backlog = locked(&self.0);
        if excess > 0 {
            let new = || Backlog { next: Instant::now(), rest, over: CancellationToken::new() };
            backlog.get_or_insert_with(new).rest = rest;
        } else if let Some(backlog) = backlog.take() {
            backlog.over.cancel();
        }
    }
}

#[cfg(test)]
mod tests {
    use futures::join;

    use super::*;

    /// How many milliseconds it takes to get a turn.
    async fn wait(turns: &Turns) -> u128 {
        let start = Instant::now();
        turns.take().await;
        start.elapsed().as_millis()
    }

    #[tokio::test(start_paused = true)]
    async fn only_a_long_index_makes_listings_take_turns() {
        let turns = Turns::default();
        turns.note(FEW_ENTRIES);
        assert_eq!(join!(wait(&turns), wait(&turns)), (0, 0));

        turns.note(FEW_ENTRIES + 1_000);
        assert_eq!(join!(wait(&turns), wait(&turns), wait(&turns)), (0, 100, 200));
    }

    #[tokio::test(start_paused = true)]
    async fn nobody_waits_on_once_the_backlog_is_over() {
        let turns = Turns::default();
        turns.note(FEW_ENTRIES + 1_000);
        turns.take().await;
        let last = async {
            turns.take().await;
            turns.note(0);
        };
        assert_eq!(join!(last, wait(&turns)), ((), 100));
        assert_eq!(wait(&turns).await, 0);
    }
}
