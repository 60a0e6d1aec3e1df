//! The pages. Each renders an answer of [`crate::reads`], and templates escape all that
//! they are given.

mod acted;
mod chart;
mod dataset;
mod graph;
mod lake;
mod mark;
pub(crate) mod prose;
mod quarantine;
mod session;
pub(crate) mod show;

use std::{collections::BTreeMap, sync::LazyLock};

use askama::Template;
use axum::{
    http::header::{CACHE_CONTROL, CONTENT_TYPE},
    response::{Html, IntoResponse, Response},
};

pub(crate) use self::{
    acted::{Verb, acted},
    dataset::{approvals, dataset, deliveries, delivery, history},
    lake::{home, sql, waiting},
    quarantine::quarantine,
    session::{refusal, sign_in, sign_out},
};
use crate::{
    access::{Person, Role},
    call::{Call, DONE, link},
    failure::{Failure, Result},
    tokens,
};

const STYLESHEET: &str = include_str!("../../assets/console.css");
const ICON: &str = include_str!("../../assets/icon.svg");

/// Part of the stylesheet's address, so that a browser may keep it until it changes.
static STYLE_HASH: LazyLock<String> =
    LazyLock::new(|| blake3::hash(STYLESHEET.as_bytes()).to_hex()[..12].to_owned());

type Page = Result<Html<String>>;

fn render(template: &impl Template) -> Page {
    template.render().map(Html).map_err(Failure::internal)
}

/// What every page has around its own content.
struct Frame {
    person: Option<Person>,
    can_sign_out: bool,
    path: String,
    /// This page's address, for a form to return to.
    here: String,
    /// What the action that led here has done.
    done: Option<&'static str>,
    style: &'static str,
}

impl Frame {
    fn of(call: &Call) -> Self {
        let done = call.query_pairs().into_iter().find(|(name, _)| name == DONE);
        Self {
            person: call.person.clone(),
            can_sign_out: call.console.access.tokens.is_some()
                && tokens::cookie(&call.headers).is_some(),
            path: call.uri.path().to_owned(),
            here: link(call.uri.path(), &call.uri, &[]),
            done: done.and_then(|(_, verb)| Verb::named(&verb)).map(Verb::outcome),
            style: &STYLE_HASH,
        }
    }

    fn is_any(&self, roles: &[Role]) -> bool {
        self.person.as_ref().is_some_and(|person| person.is_any(roles))
    }

    fn may_inspect(&self) -> bool {
        self.is_any(Role::INSPECTORS)
    }

    fn is_steward(&self) -> bool {
        self.is_any(&[Role::Steward])
    }

    fn is_approver(&self) -> bool {
        self.is_any(&[Role::Approver])
    }

    /// The roles worth naming: anyone with another role can also view.
    fn roles(&self) -> String {
        let roles = Role::INSPECTORS.iter().filter(|role| self.is_any(&[**role]));
        let roles: Vec<_> = roles.map(|role| role.name()).collect();
        if roles.is_empty() { Role::Viewer.name().to_owned() } else { roles.join(", ") }
    }
}

fn asset(kind: &'static str, content: &'static str) -> Result<Response> {
    Ok(([(CONTENT_TYPE, kind), (CACHE_CONTROL, "max-age=86400")], content).into_response())
}

pub(crate) async fn stylesheet(_: &Call, _: BTreeMap<String, String>) -> Result<Response> {
    asset("text/css; charset=utf-8", STYLESHEET)
}

pub(crate) async fn icon(_: &Call, _: BTreeMap<String, String>) -> Result<Response> {
    asset("image/svg+xml", ICON)
}
