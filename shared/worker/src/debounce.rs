//! Debounces steps that nobody waits for, so that each has more to do at once.

use std::{collections::BTreeMap, time::Duration};

use parking_lot::{Mutex, MutexGuard};
use tokio::time::Instant;
use weir_dataset::DatasetName;

use crate::Progress;

const REST: Duration = Duration::from_secs(1);

/// Keeps one kind of step to once a second for each dataset, however many messages ask for it.
///
/// A service must [`end`](Self::end) the intervals as it sweeps, or a supervisor could stop with
/// work left.
#[derive(Debug, Default)]
pub struct Debounce(Mutex<BTreeMap<DatasetName, State>>);

#[derive(Debug)]
enum State {
    Stepping,
    RestingUntil(Instant),
}

impl Debounce {
    /// Begins a step, or gives what the step should answer instead.
    pub fn too_soon(&self, dataset: &DatasetName) -> Option<Progress> {
        let (mut states, now) = (self.states(), Instant::now());
        if let Some(State::RestingUntil(until)) = states.get(dataset)
            && *until > now
        {
            return Some(Progress::Blocked(*until - now));
        }
        states.insert(dataset.clone(), State::Stepping);
        None
    }

    /// Begins the interval after a step that succeeded, unless the intervals were ended while it
    /// ran.
    pub fn rest(&self, dataset: &DatasetName) {
        if let Some(state) = self.states().get_mut(dataset) {
            *state = State::RestingUntil(Instant::now() + REST);
        }
    }

    /// Lets the next step for every dataset run at once.
    pub fn end(&self) {
        self.states().clear();
    }

    fn states(&self) -> MutexGuard<'_, BTreeMap<DatasetName, State>> {
        self.0.lock()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn a_step_is_debounced_after_a_success_and_never_through_a_sweep() {
        let (debounce, name) = (Debounce::default(), "shop.orders".parse().unwrap());
        assert_eq!(debounce.too_soon(&name), None);
        assert_eq!(debounce.too_soon(&name), None, "a step that failed is tried again");
        debounce.rest(&name);
        assert_eq!(debounce.too_soon(&name), Some(Progress::Blocked(REST)));
        tokio::time::advance(REST).await;
        assert_eq!(debounce.too_soon(&name), None);

        debounce.end();
        debounce.rest(&name);
        assert_eq!(debounce.too_soon(&name), None, "that step began before the sweep");
    }
}
