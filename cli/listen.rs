//! The one HTTP server of `weir up` and `weir serve`.

use std::{net::SocketAddr, time::Duration};

use anyhow::Result;
use axum::{Router, extract::State, http::StatusCode, routing::get};
use tokio::{net::TcpListener, time::timeout};
use tokio_util::sync::CancellationToken;
use weir_worker::Health;

use crate::exit::Exit;

/// How long open requests get to end, once the services have.
const GRACE: Duration = Duration::from_secs(3);

/// A bound port, and what it is to serve.
pub(crate) struct Listener {
    socket: TcpListener,
    routes: Router,
}

impl Listener {
    /// Binds `address`, to serve the probes.
    pub(crate) async fn bind(address: &str, health: Health) -> Result<Self> {
        let socket = TcpListener::bind(address).await.map_err(|error| {
            Exit::Mistake.because(format!(
                "cannot listen on {address}: {error}; give --listen a free address of this \
                 machine, such as 127.0.0.1:8080"
            ))
        })?;
        tracing::info!(url = %format_args!("http://{}", socket.local_addr()?), "listening");
        let probes = Router::new().route("/healthz", get(alive)).route("/readyz", get(ready));
        Ok(Self { socket, routes: probes.with_state(health) })
    }

    pub(crate) fn address(&self) -> Result<SocketAddr> {
        Ok(self.socket.local_addr()?)
    }

    /// Also serves `routes`.
    pub(crate) fn with(self, routes: Router) -> Self {
        Self { routes: self.routes.merge(routes), ..self }
    }

    /// Serves until `work` has ended, so that probes are answered all through a shutdown.
    pub(crate) async fn during<T>(self, work: impl Future<Output = T>) -> T {
        let close = CancellationToken::new();
        let routes = self.routes.into_make_service_with_connect_info::<SocketAddr>();
        let server = axum::serve(self.socket, routes)
            .with_graceful_shutdown(close.clone().cancelled_owned());
        let server = tokio::spawn(server.into_future());
        let outcome = work.await;
        close.cancel();
        if timeout(GRACE, server).await.is_err() {
            tracing::warn!("cutting off requests that are still open");
        }
        outcome
    }
}

async fn alive(State(health): State<Health>) -> (StatusCode, &'static str) {
    if health.is_alive().await {
        (StatusCode::OK, "alive\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "the workers' loop does not answer\n")
    }
}

async fn ready(State(health): State<Health>) -> (StatusCode, String) {
    match health.readiness() {
        Ok(()) => (StatusCode::OK, "ready\n".to_owned()),
        Err(why) => (StatusCode::SERVICE_UNAVAILABLE, format!("{why}\n")),
    }
}
