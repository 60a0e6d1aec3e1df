//! Sets the console up, for `weir up --listen` and `weir serve console`.

use std::{env, net::SocketAddr, sync::Arc};

use anyhow::Result;
use axum::Router;
use weir_bus::Bus;
use weir_commands::Commands;
use weir_console::Access;
use weir_ledger::Datasets;

use crate::{commands::forecast, context::Signature, exit::Exit};

/// Where `weir serve console` listens unless it is told.
pub(crate) const DEFAULT_ADDRESS: &str = "127.0.0.1:8080";

/// The console's routes, unless it would be open to others at `address`.
pub(crate) fn console(
    address: SocketAddr,
    datasets: &Datasets,
    bus: &Arc<dyn Bus>,
) -> Result<Router> {
    let access =
        Access::new(address.ip(), Signature::default().asker().by, |name| env::var(name).ok())
            .map_err(|error| Exit::Mistake.because(error))?;
    let commands = Commands::new(datasets.clone(), bus.clone()).with_dry_runs(forecast::services);
    tracing::info!(url = %format_args!("http://{address}"), "open the console in a browser");
    Ok(weir_console::router(commands, access))
}
