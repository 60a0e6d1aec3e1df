//! Chooses the jobs of a run.

use std::{sync::Arc, time::Duration};

use chrono::TimeDelta;
use weir_dataset::Definition;
use weir_ledger::{Dataset, OpenWork, StagedJob};
use weir_store::{Result, keys::Step};

/// A run takes no more jobs once it has this many rows, or this many deliveries.
const RUN_ROWS: u64 = 2_000_000;
const RUN_DELIVERIES: usize = 2_000;
/// After a commit of many deliveries, the next run waits this long for each, up to a limit. Each
/// run leaves small files, and compacting those would cost more than the wait.
const REST_PER_DELIVERY: TimeDelta = TimeDelta::milliseconds(20);
const LONGEST_REST: TimeDelta = TimeDelta::seconds(1);
const FEW_DELIVERIES: usize = 8;

/// What is left of the pause after a commit of this many `deliveries`, this long `ago`.
pub(crate) fn rest_after(deliveries: usize, ago: TimeDelta) -> Option<Duration> {
    let rest = (REST_PER_DELIVERY * deliveries.min(RUN_DELIVERIES) as i32).min(LONGEST_REST);
    // A commit from the future only shows that the clocks differ.
    let rests = deliveries > FEW_DELIVERIES && (TimeDelta::zero()..rest).contains(&ago);
    (rest - ago).to_std().ok().filter(|_| rests)
}

/// What is known of an open job.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Open {
    pub(crate) is_decision: bool,
    /// Whether the rows of later jobs have another layout than the table until it is committed.
    pub(crate) alters: bool,
    /// Its rows and its deliveries, once it is approved.
    pub(crate) ready: Option<(u64, usize)>,
}

/// The places of the `jobs` that the next run takes.
///
/// A load may overtake an earlier job only where the result is the same, so not where it is
/// `ordered` because the first row keeps a key. A decision overtakes nothing, and has a commit to
/// itself.
pub(crate) fn choose(jobs: &[Open], ordered: bool) -> Vec<usize> {
    let (mut chosen, mut rows, mut deliveries) = (Vec::new(), 0, 0);
    for (place, job) in jobs.iter().enumerate() {
        match job.ready {
            _ if rows >= RUN_ROWS || deliveries >= RUN_DELIVERIES => break,
            Some(_) if job.is_decision && place == 0 => return vec![place],
            Some(more) if !job.is_decision => {
                (rows, deliveries) = (rows + more.0, deliveries + more.1);
                chosen.push(place);
            }
            _ if ordered || job.alters => break,
            _ => {}
        }
    }
    chosen
}

/// The approved jobs of `work` that the next run takes.
pub(crate) async fn select(
    dataset: &Dataset,
    definition: &Definition,
    work: &OpenWork,
) -> Result<Vec<Arc<StagedJob>>> {
    let (approved, open) = look(dataset, work).await?;
    Ok(take(approved, choose(&open, definition.has_key_conflicts())))
}

/// The approved loads that may go ahead of the first job of `work`, which alters the table.
pub(crate) async fn behind_alter(
    dataset: &Dataset,
    definition: &Definition,
    work: &OpenWork,
) -> Result<Vec<Arc<StagedJob>>> {
    let (approved, mut open) = look(dataset, work).await?;
    // A decision among them waits for the switch.
    open.iter_mut().filter(|job| job.is_decision).for_each(|job| job.ready = None);
    let places = choose(&open[1..], definition.has_key_conflicts());
    Ok(take(approved, places.into_iter().map(|place| place + 1).collect()))
}

type Approved = Vec<Option<Arc<StagedJob>>>;

fn take(mut approved: Approved, places: Vec<usize>) -> Vec<Arc<StagedJob>> {
    places.into_iter().filter_map(|place| approved[place].take()).collect()
}

async fn look(dataset: &Dataset, work: &OpenWork) -> Result<(Approved, Vec<Open>)> {
    let (mut approved, mut open) =
        (dataset.staging.results(work, Step::Approved).await?, Vec::new());
    for (job, approved) in work.jobs.iter().zip(&mut approved) {
        // A replay must know of a hold, so that is in the journal before the commit that
        // relies on it.
        if let Some(held) = approved.as_ref().filter(|it| !it.held.is_empty())
            && ((held.staged.is_empty() && !job.is_decision())
                || !dataset.has_holds_of(&work.fold, job.id).await?)
        {
            dataset.journal.watermark.doubt();
            *approved = None;
        }
        let rows =
            |it: &StagedJob| it.staged.iter().flat_map(|it| &it.rows).map(|file| file.rows).sum();
        open.push(Open {
            is_decision: job.is_decision(),
            alters: job.alters.is_some(),
            ready: approved.as_ref().map(|it| (rows(it), it.staged.len())),
        });
    }
    Ok((approved, open))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_overtakes_another_only_where_the_result_is_the_same() {
        // Loads, decisions and alterations; a capital is approved.
        for (jobs, ordered, unordered) in [
            ("LLL", vec![0, 1, 2], vec![0, 1, 2]),
            ("LlL", vec![0], vec![0, 2]),
            ("lL", vec![], vec![1]),
            ("DL", vec![0], vec![0]),
            ("dL", vec![], vec![1]),
            ("LDL", vec![0], vec![0, 2]),
            ("LAL", vec![0], vec![0]),
            ("aL", vec![], vec![]),
        ] {
            let open = |kind: char| Open {
                is_decision: !kind.eq_ignore_ascii_case(&'l'),
                alters: kind.eq_ignore_ascii_case(&'a'),
                ready: kind.is_uppercase().then_some((1, 1)),
            };
            let open: Vec<_> = jobs.chars().map(open).collect();
            assert_eq!((choose(&open, true), choose(&open, false)), (ordered, unordered), "{jobs}");
        }
    }

    #[test]
    fn only_a_large_commit_brings_a_pause_and_no_clock_makes_it_long() {
        let rest_ms = |deliveries, ago_ms| {
            rest_after(deliveries, TimeDelta::milliseconds(ago_ms)).map(|rest| rest.as_millis())
        };
        assert_eq!([rest_ms(8, 0), rest_ms(10, 50), rest_ms(10, 200)], [None, Some(150), None]);
        assert_eq!([rest_ms(2_000, 0), rest_ms(2_000, -3_600_000)], [Some(1_000), None]);
    }
}
