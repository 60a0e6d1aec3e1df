//! Signing in and out, and the page for a request that was not met.

use askama::Template;
use axum::{
    http::{
        Method, StatusCode,
        header::{ORIGIN, SET_COOKIE},
    },
    response::{IntoResponse, Redirect, Response},
};

use super::{Frame, render};
use crate::{
    call::Call,
    failure::{Failure, Result},
    reads::Plain,
    tokens,
};

#[derive(Template)]
#[template(path = "sign_in.html")]
struct SignIn {
    frame: Frame,
    back: String,
    is_wrong: bool,
}

#[derive(Template)]
#[template(path = "refusal.html")]
struct Refusal<'f> {
    frame: Frame,
    title: &'static str,
    message: &'f str,
    back: String,
}

pub(crate) async fn sign_in(call: &Call, _: Plain) -> Result<Response> {
    let tokens = call.console.access.tokens.as_ref();
    let tokens =
        tokens.ok_or_else(|| Failure::not_found("this console has no tokens to sign in with"))?;
    let is_https =
        call.headers.get(ORIGIN).is_some_and(|origin| origin.as_bytes().starts_with(b"https:"));
    let (token, back) = (call.field("token").unwrap_or_default(), call.back().to_string());
    Ok(match tokens.sign_in(&token, call.commands().datasets().lake().now(), is_https) {
        Some(cookie) => ([(SET_COOKIE, cookie)], Redirect::to(&back)).into_response(),
        None => {
            let page = render(&SignIn { frame: Frame::of(call), back, is_wrong: true })?;
            (StatusCode::FORBIDDEN, page).into_response()
        }
    })
}

pub(crate) async fn sign_out(_: &Call, _: Plain) -> Result<Response> {
    Ok(([(SET_COOKIE, tokens::sign_out())], Redirect::to("/")).into_response())
}

pub(crate) fn refusal(call: &Call, method: &Method, failure: &Failure) -> Response {
    let (frame, back) = (Frame::of(call), call.back().to_string());
    let page = if failure.status == StatusCode::UNAUTHORIZED && call.console.access.tokens.is_some()
    {
        let back = if method.is_safe() { frame.here.clone() } else { back };
        render(&SignIn { frame, back, is_wrong: false })
    } else {
        let title = match failure.status {
            StatusCode::NOT_FOUND => "Not found",
            StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => "Not allowed",
            status if status.is_server_error() => "Something went wrong",
            _ => "That cannot be done",
        };
        render(&Refusal { frame, title, message: &failure.message, back })
    };
    page.map_err(|_| failure.message.clone()).into_response()
}
