//! The options that name the broker.

use std::path::PathBuf;

use clap::{Args, value_parser};
use weir_bus::{NatsSettings, Prefix};

#[derive(Args, Clone)]
pub(crate) struct NatsOptions {
    /// The NATS server that the services meet on, or several of a cluster, with commas
    #[arg(long, global = true, env = "WEIR_NATS", value_name = "URL", hide_env_values = true)]
    nats: Option<String>,
    /// A NATS credentials file, with a user's JWT and seed
    #[arg(
        long,
        global = true,
        env = "WEIR_NATS_CREDS",
        value_name = "FILE",
        hide_short_help = true
    )]
    nats_creds: Option<PathBuf>,
    /// Use TLS, and trust the authorities in this PEM file instead of the system's
    #[arg(long, global = true, env = "WEIR_NATS_CA", value_name = "FILE", hide_short_help = true)]
    nats_ca: Option<PathBuf>,
    /// Use TLS, and show NATS the client certificate in this PEM file
    #[arg(
        long,
        global = true,
        env = "WEIR_NATS_CERT",
        value_name = "FILE",
        hide_short_help = true
    )]
    nats_cert: Option<PathBuf>,
    /// The key of that certificate [default: in the same file]
    #[arg(long, global = true, env = "WEIR_NATS_KEY", value_name = "FILE", hide_short_help = true)]
    nats_key: Option<PathBuf>,
    /// How many NATS servers keep a copy of each stream
    #[arg(
        long,
        global = true,
        env = "WEIR_NATS_REPLICAS",
        value_name = "N",
        hide_short_help = true
    )]
    #[arg(default_value = "1", value_parser = value_parser!(u8).range(1..=5))]
    nats_replicas: u8,
    /// What this lake's subjects and streams begin with, so that lakes can share a broker
    #[arg(
        long,
        global = true,
        env = "WEIR_NATS_PREFIX",
        value_name = "NAME",
        hide_short_help = true
    )]
    #[arg(default_value = "weir")]
    nats_prefix: Prefix,
}

impl NatsOptions {
    /// `None` if no broker is named.
    pub(crate) fn settings(&self) -> Option<NatsSettings> {
        let mut settings = NatsSettings::from(self.nats.as_ref().filter(|url| !url.is_empty())?);
        settings.credentials = self.nats_creds.clone();
        settings.authorities = self.nats_ca.clone();
        // One file may hold both. If it does not, the error says which of the two is missing.
        let (certificate, key) = (self.nats_cert.as_ref(), self.nats_key.as_ref());
        settings.certificate_and_key =
            certificate.or(key).cloned().zip(key.or(certificate).cloned());
        settings.replicas = self.nats_replicas;
        settings.prefix = self.nats_prefix.clone();
        Some(settings)
    }
}
