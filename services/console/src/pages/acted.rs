//! What a browser is shown after an action: its dry run, or the page that it came from.

use std::time::Duration;

use askama::Template;
use axum::response::{IntoResponse, Redirect, Response};
use tokio::time::{sleep, timeout};
use weir_commands::Effect;
use weir_journal::Hold;
use weir_reports::Status;

use super::{Frame, render, show::Figure};
use crate::{
    call::{Call, DONE, link},
    failure::Result,
};

/// The services get this long to carry a decision out, so that the next page can show its result.
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verb {
    Fix,
    Retry,
    Condemn,
    Retract,
    Resume,
    Cancel,
    Approve,
    Reject,
    Waive,
    Acknowledge,
}

impl Verb {
    pub(super) fn named(name: &str) -> Option<Self> {
        let all = [
            Self::Fix,
            Self::Retry,
            Self::Condemn,
            Self::Retract,
            Self::Resume,
            Self::Cancel,
            Self::Approve,
            Self::Reject,
            Self::Waive,
            Self::Acknowledge,
        ];
        all.into_iter().find(|verb| verb.name().eq_ignore_ascii_case(name))
    }

    fn name(self) -> String {
        format!("{self:?}")
    }

    pub(super) fn outcome(self) -> &'static str {
        match self {
            Self::Fix => {
                "Your fix is recorded. If the row still breaks a rule, it returns to the top of \
                 the list."
            }
            Self::Retry => "Your retry is recorded. What still breaks a rule stays rejected.",
            Self::Condemn => "Your decision to condemn is recorded.",
            Self::Retract => "Your retraction is recorded.",
            Self::Resume => "Your decision to resume is recorded.",
            Self::Cancel => "Your cancellation is recorded. The query stops within a few seconds.",
            Self::Approve => "Your approval is recorded.",
            Self::Reject => "Your rejection is recorded.",
            Self::Waive => "Your waiver is recorded.",
            Self::Acknowledge => "The alert is acknowledged.",
        }
    }
}

#[derive(Template)]
#[template(path = "dry_run.html")]
struct DryRun {
    frame: Frame,
    verb: String,
    effect: Effect,
    back: String,
    /// Where to send the action itself, for no other rows than these.
    confirm: String,
    reason: String,
}

/// The first few of `names`.
fn some(names: &[String]) -> String {
    match names.split_at(names.len().min(10)) {
        (named, []) => named.join(", "),
        (named, rest) => format!("{} and {} more", named.join(", "), (rest.len() as u64).figure()),
    }
}

pub(crate) async fn acted(call: &Call, verb: Verb, effect: Effect) -> Result<Response> {
    let back = call.back();
    if !effect.changes || call.field("dry_run").is_some() {
        let count = effect.rows.filter(|_| matches!(verb, Verb::Retry | Verb::Condemn));
        let count = count.map(|rows| rows.to_string());
        let confirm = link(call.uri.path(), &call.uri, &[("count", count.as_deref())]);
        let (frame, verb, back) = (Frame::of(call), verb.name(), back.to_string());
        let reason = call.field("reason").unwrap_or_default();
        let page = DryRun { frame, verb, effect, back, confirm, reason };
        return Ok(render(&page)?.into_response());
    }
    let settled = async {
        while call
            .commands()
            .reports()
            .status(&effect.dataset)
            .await
            .is_ok_and(|status| is_settling(&status) || is_loading(&status))
        {
            sleep(POLL).await;
        }
    };
    // The page says so if they have not finished.
    timeout(PATIENCE, settled).await.ok();
    let done = verb.name().to_lowercase();
    Ok(Redirect::to(&link(back.path(), &back, &[(DONE, Some(&done))])).into_response())
}

/// Whether a decision is recorded that the services have yet to carry out.
pub(super) fn is_settling(status: &Status) -> bool {
    status.decisions_pending > 0 || status.gold.as_ref().is_some_and(|gold| gold.approved.is_some())
}

/// Whether deliveries that nothing holds any more are yet to be committed.
fn is_loading(status: &Status) -> bool {
    let held =
        status.held.iter().filter(|held| held.hold != Hold::Breaker || status.breaker.is_some());
    status.rows.pending > held.map(|held| held.rows).sum()
}
