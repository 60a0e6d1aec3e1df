//! Where the broker is, how to log in to it, and how the streams are named and kept.

use std::fmt::Display;
use std::fs;
use std::path::{Path, PathBuf};

use async_nats::rustls::pki_types::pem::PemObject;
use async_nats::rustls::pki_types::{CertificateDer, PrivateKeyDer};
use async_nats::{ConnectOptions, ServerAddr};
use percent_encoding::percent_decode_str;

use crate::{BusError, Prefix};

/// How to use a NATS broker. Make it from a URL, with `into`, and then set what else is needed.
///
/// It has no `Debug`, since the URL may hold a password.
#[derive(Clone)]
#[non_exhaustive]
pub struct NatsSettings {
    /// One URL, or several of one cluster with commas between them. The first may hold
    /// `user:password@` or `token@`.
    pub url: String,
    /// A `.creds` file, with a user's JWT and seed. It is read once.
    pub credentials: Option<PathBuf>,
    /// A PEM file of the authorities to trust, instead of the system's. It makes TLS a must.
    pub authorities: Option<PathBuf>,
    /// The PEM files of a client certificate and of its key. They make TLS a must.
    pub certificate_and_key: Option<(PathBuf, PathBuf)>,
    /// How many servers keep a copy of each stream: 1.
    pub replicas: u8,
    /// What the lake's subjects and streams begin with: `weir`.
    pub prefix: Prefix,
}

impl<Url: AsRef<str>> From<Url> for NatsSettings {
    fn from(url: Url) -> Self {
        Self {
            url: url.as_ref().to_owned(),
            credentials: None,
            authorities: None,
            certificate_and_key: None,
            replicas: 1,
            prefix: Prefix::default(),
        }
    }
}

impl NatsSettings {
    /// The servers and how to log in to them.
    ///
    /// The client reads the TLS files for each connection, so a renewed certificate needs no
    /// restart. They are read here too, or a mistyped path would pass for an outage.
    pub(super) fn resolve(&self) -> Result<(Vec<ServerAddr>, ConnectOptions), BusError> {
        let (servers, login) = servers(&self.url)?;
        let mut options = match login {
            Some(Login::Password { user, password }) => {
                ConnectOptions::with_user_and_password(user, password)
            }
            Some(Login::Token(token)) => ConnectOptions::with_token(token),
            None => ConnectOptions::new(),
        };
        if let Some(path) = &self.credentials {
            options = read(path, "a user's JWT and seed", |text| options.credentials(text).ok())?;
        }
        let certificate = |text: &str| CertificateDer::from_pem_slice(text.as_bytes()).ok();
        if let Some(path) = &self.authorities {
            read(path, "an authority's certificate in PEM", certificate)?;
            options = options.add_root_certificates(path.clone()).require_tls(true);
        }
        if let Some((path, key)) = &self.certificate_and_key {
            read(path, "a client certificate in PEM", certificate)?;
            read(key, "an unencrypted private key in PEM", |text| {
                PrivateKeyDer::from_pem_slice(text.as_bytes()).ok()
            })?;
            options = options.add_client_certificate(path.clone(), key.clone()).require_tls(true);
        }
        Ok((servers, options))
    }
}

/// A parser's own error is dropped, since it may quote a secret.
fn read<T>(
    path: &Path,
    wanted: &'static str,
    parse: impl FnOnce(&str) -> Option<T>,
) -> Result<T, BusError> {
    let unusable = |reason| BusError::UnusableFile { path: path.to_owned(), reason, wanted };
    let text = fs::read_to_string(path).map_err(|error| unusable(error.to_string()))?;
    parse(&text).ok_or_else(|| unusable("it holds something else".to_owned()))
}

#[derive(PartialEq)]
enum Login {
    Password { user: String, password: String },
    Token(String),
}

fn servers(urls: &str) -> Result<(Vec<ServerAddr>, Option<Login>), BusError> {
    let servers = urls.split(',').map(|url| split_login(url.trim()));
    let (servers, mut logins): (Vec<_>, Vec<_>) = servers.collect::<Result<_, _>>()?;
    let first = logins.remove(0);
    // A comma in a password makes its start look like a host, which would be shown.
    if logins.iter().any(|login| login.is_some() && *login != first) {
        return Err(invalid_url(
            "its servers have different credentials, or a password needs percent-encoding",
        ));
    }
    Ok((servers, first))
}

/// Takes the credentials out of the URL, which the client may log.
fn split_login(url: &str) -> Result<(ServerAddr, Option<Login>), BusError> {
    let address: ServerAddr = url.parse().map_err(|_| invalid_url("it cannot be parsed"))?;
    let decode = |text| percent_decode_str(text).decode_utf8_lossy().into_owned();
    let login = match (address.username().map(decode), address.password().map(decode)) {
        (Some(user), Some(password)) => Some(Login::Password { user, password }),
        (Some(token), None) | (None, Some(token)) => Some(Login::Token(token)),
        (None, None) => None,
    };
    let mut url = address.into_inner();
    // A `/`, `?` or `#` in a password makes the start of the credentials look like the host.
    if !matches!(url.path(), "" | "/") || url.query().is_some() || url.fragment().is_some() {
        return Err(invalid_url(
            "something follows the port, or a password needs percent-encoding",
        ));
    }
    url.set_password(None)
        .and_then(|()| url.set_username(""))
        .map_err(|()| invalid_url("it has no host"))?;
    Ok((ServerAddr::from_url(url).map_err(invalid_url)?, login))
}

pub(super) fn invalid_url(reason: impl Display) -> BusError {
    BusError::InvalidUrl { reason: reason.to_string() }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn addresses(urls: &str) -> Vec<String> {
        servers(urls).unwrap().0.iter().map(|server| server.as_url_str().to_owned()).collect()
    }

    fn refusal(settings: &NatsSettings) -> String {
        settings.resolve().expect_err("it is refused").to_string()
    }

    #[test]
    fn credentials_are_taken_out_of_the_url() {
        for url in ["nats://ann:s3cret@127.0.0.1:7", "s3cret@127.0.0.1:7", "127.0.0.1:7"] {
            assert_eq!(addresses(url), ["nats://127.0.0.1:7"]);
        }
    }

    #[test]
    fn several_servers_share_the_credentials_of_the_first() {
        for urls in
            ["tls://t@127.0.0.1:7, tls://127.0.0.1:8", "tls://t@127.0.0.1:7,tls://t@127.0.0.1:8"]
        {
            assert_eq!(addresses(urls), ["tls://127.0.0.1:7", "tls://127.0.0.1:8"]);
            assert!(servers(urls).unwrap().1 == Some(Login::Token("t".to_owned())));
        }
    }

    #[test]
    fn a_malformed_url_is_refused_without_being_quoted() {
        for url in [
            "",
            "nats://",
            "http://ann:s3cret@127.0.0.1",
            "nats://ann:s3cret@127.0.0.1:port",
            "nats://s3cret/x@127.0.0.1",
            "nats://s3cret#x@127.0.0.1",
            "nats://s3cret,x@127.0.0.1",
            "nats://s3cret@127.0.0.1,",
            "nats://s3cret@127.0.0.1:7,nats://other@127.0.0.1:8",
        ] {
            let error = refusal(&url.into());
            assert!(error.starts_with("the NATS URL is not valid"), "{error}");
            assert!(!error.contains("s3cret"), "{error}");
        }
    }

    #[test]
    fn a_missing_or_wrong_file_is_named_and_not_quoted() {
        let folder = tempfile::tempdir().unwrap();
        let wrong = folder.path().join("wrong");
        fs::write(&wrong, "-----BEGIN s3cret-----\ns3cret\n").unwrap();
        for path in [wrong, folder.path().join("missing")] {
            let (plain, file) = (|| NatsSettings::from("127.0.0.1:7"), || Some(path.clone()));
            for settings in [
                NatsSettings { credentials: file(), ..plain() },
                NatsSettings { authorities: file(), ..plain() },
                NatsSettings { certificate_and_key: file().zip(file()), ..plain() },
            ] {
                let error = refusal(&settings);
                assert!(error.contains(path.to_str().unwrap()), "{error}");
                assert!(!error.contains("s3cret"), "{error}");
            }
        }
    }
}
