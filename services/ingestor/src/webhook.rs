//! Takes notifications over HTTP, and passes them on to the bus.

use std::{sync::Arc, time::Duration};

use axum::{
    Json, Router,
    extract::{DefaultBodyLimit, FromRequest, Request, State},
    http::{
        HeaderMap, StatusCode,
        header::{AUTHORIZATION, WWW_AUTHENTICATE},
    },
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::post,
};
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use serde_json::json;
use weir_bus::{Bus, BusError, Event};

use crate::notification::{self, Notice};

/// With its headers, this fits in a message of the size that NATS takes by default.
const MAX_BODY_BYTES: usize = 1_000_000;
const BODY_TIMEOUT: Duration = Duration::from_secs(30);

/// The route `/notifications`, which publishes to `bus` for senders that have `token`.
pub fn webhook(bus: Arc<dyn Bus>, token: &str) -> Router {
    Router::new()
        .route("/notifications", post(receive).options(allow_origin))
        .route_layer(middleware::from_fn_with_state(blake3::hash(token.as_bytes()), admit))
        .layer(DefaultBodyLimit::max(MAX_BODY_BYTES))
        .with_state(bus)
}

/// Turns away a request that lacks the token, before its body is read.
async fn admit(State(token): State<blake3::Hash>, request: Request, next: Next) -> Response {
    // Hashes are compared in constant time, and hide the token's length too.
    if offered(&request).iter().any(|offer| !offer.is_empty() && blake3::hash(offer) == token) {
        return next.run(request).await;
    }
    let advice = "give the token as `Authorization: Bearer TOKEN`, or as ?token=TOKEN\n";
    (StatusCode::UNAUTHORIZED, [(WWW_AUTHENTICATE, "Bearer")], advice).into_response()
}

/// Either place will do: Pub/Sub can fill the header with a token of its own.
fn offered(request: &Request) -> Vec<Vec<u8>> {
    let in_header = request
        .headers()
        .get(AUTHORIZATION)
        .and_then(|value| value.to_str().ok()?.split_once(' '))
        .filter(|(scheme, _)| scheme.eq_ignore_ascii_case("bearer"))
        .map(|(_, token)| token.trim().into());
    // Not decoded as a form, so that a token in base64 can be pasted with its `+`.
    let in_query = (request.uri().query().unwrap_or_default().split('&'))
        .find_map(|parameter| parameter.strip_prefix("token="))
        .map(|token| percent_decode_str(token).collect());
    in_header.into_iter().chain(in_query).collect()
}

/// The handshake of CloudEvents.
async fn allow_origin(headers: HeaderMap) -> Response {
    match headers.get("webhook-request-origin") {
        Some(origin) => {
            let rest = [("webhook-allowed-rate", "*"), ("allow", "POST")];
            ([("webhook-allowed-origin", origin.clone())], rest, ()).into_response()
        }
        None => refuse(StatusCode::BAD_REQUEST, "the handshake lacks WebHook-Request-Origin"),
    }
}

async fn receive(State(bus): State<Arc<dyn Bus>>, request: Request) -> Response {
    let body = match tokio::time::timeout(BODY_TIMEOUT, Bytes::from_request(request, &())).await {
        Ok(Ok(body)) => body,
        Ok(Err(rejection)) if rejection.status() == StatusCode::PAYLOAD_TOO_LARGE => {
            let why = format!("the body is over {MAX_BODY_BYTES} bytes; send smaller batches");
            return refuse(rejection.status(), why);
        }
        _ => return refuse(StatusCode::REQUEST_TIMEOUT, "the body did not arrive whole"),
    };
    match notification::parse(&body).as_deref() {
        Err(malformed) => refuse(StatusCode::BAD_REQUEST, malformed),
        Ok([Notice::Handshake(handshake)]) => match &handshake.code {
            Some(code) => {
                tracing::info!(topic = ?handshake.topic, "confirmed a subscription");
                Json(json!({"validationResponse": code})).into_response()
            }
            None => {
                handshake.log();
                StatusCode::OK.into_response()
            }
        },
        // The sender forgets what is answered with success, and repeats what is not.
        Ok(_) => match bus.publish(Event::Notification(body)).await {
            Ok(()) => StatusCode::OK.into_response(),
            Err(error @ BusError::TooLarge { .. }) => refuse(StatusCode::PAYLOAD_TOO_LARGE, error),
            Err(error) => {
                // The bus logs an outage once, and the sender is not told where the broker is.
                tracing::debug!(%error, "cannot store a notification");
                let why = "the notification was not stored; send it again\n";
                (StatusCode::SERVICE_UNAVAILABLE, why).into_response()
            }
        },
    }
}

/// The sender has the token, so a refusal means that something of ours is set up wrongly.
fn refuse(status: StatusCode, why: impl std::fmt::Display) -> Response {
    tracing::warn!(%why, "refused a notification");
    (status, format!("{why}\n")).into_response()
}
