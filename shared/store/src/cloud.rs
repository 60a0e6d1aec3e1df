//! A client for each cloud, set up from that cloud's usual environment variables.

use std::{collections::BTreeMap, str::FromStr, time::Duration};

use object_store::{
    ClientConfigKey, RetryConfig,
    aws::{AmazonS3Builder, AmazonS3ConfigKey, Checksum},
    azure::{AzureConfigKey, MicrosoftAzureBuilder},
    gcp::{GoogleCloudStorageBuilder, GoogleConfigKey},
};
use url::Url;

use crate::{
    BoxError, Error,
    removal::{Client, Container},
    transport::Connector,
};

/// Environment variables, by name. None is empty.
pub(crate) type Settings = BTreeMap<String, String>;

/// The variables of Azure's own tools that `object_store` knows by another name.
const AZURE_ALIASES: [(&str, AzureConfigKey); 3] = [
    ("AZURE_STORAGE_ACCOUNT", AzureConfigKey::AccountName),
    ("AZURE_STORAGE_KEY", AzureConfigKey::AccessKey),
    ("IDENTITY_ENDPOINT", AzureConfigKey::MsiEndpoint),
];

const ENCRYPTIONS: [&str; 4] = ["AES256", "aws:kms", "aws:kms:dsse", "sse-c"];

/// A group of AWS's regions that has names of its own.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct AwsPartition {
    /// What follows `arn:`.
    pub name: &'static str,
    /// What its endpoints end in.
    pub domain: &'static str,
}

impl AwsPartition {
    /// The one that has `region`.
    pub fn of(region: &str) -> Self {
        let (name, domain) = match region.split('-').collect::<Vec<_>>()[..] {
            ["cn", ..] => ("aws-cn", "amazonaws.com.cn"),
            ["eusc", ..] => ("aws-eusc", "amazonaws.eu"),
            ["us", "gov", ..] => ("aws-us-gov", "amazonaws.com"),
            ["us", "iso", ..] => ("aws-iso", "c2s.ic.gov"),
            ["us", "isob", ..] => ("aws-iso-b", "sc2s.sgov.gov"),
            ["eu", "isoe", ..] => ("aws-iso-e", "cloud.adc-e.uk"),
            ["us", "isof", ..] => ("aws-iso-f", "csp.hci.ic.gov"),
            _ => ("aws", "amazonaws.com"),
        };
        Self { name, domain }
    }
}

/// Refuses what a client would panic at, or put in its errors. It quotes no value.
pub(crate) fn check(settings: &Settings) -> Result<(), Error> {
    for (name, value) in settings.iter().filter(|(name, _)| is_for_a_client(name)) {
        let is_endpoint = name.contains("ENDPOINT") || name == "GOOGLE_BASE_URL";
        let url = Url::parse(value).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
        let mistake = if is_endpoint && url.is_none() {
            "is not a URL; write it like https://host:9000".to_owned()
        } else if is_endpoint && url.is_some_and(|url| url.authority().contains('@')) {
            "has a user or a password in it; give credentials in their own variables".to_owned()
        } else if !value.starts_with('{') && value.contains(char::is_control) {
            "has a line break or another control character in it; remove that".to_owned()
        } else if name == "AWS_SERVER_SIDE_ENCRYPTION" && !ENCRYPTIONS.contains(&value.as_str()) {
            format!("is no kind of encryption; use one of {}", ENCRYPTIONS.join(", "))
        } else {
            continue;
        };
        return Err(Error::Invalid(format!("{name} {mistake}")));
    }
    Ok(())
}

fn is_for_a_client(name: &str) -> bool {
    let key = name.to_ascii_lowercase();
    match name.split_once('_') {
        Some(("AWS", _)) => key.parse::<AmazonS3ConfigKey>().is_ok(),
        Some(("GOOGLE", _)) => key.parse::<GoogleConfigKey>().is_ok(),
        Some(("AZURE", _)) => key.parse::<AzureConfigKey>().is_ok(),
        _ => false,
    }
}

/// The bucket, or Azure container, that `url` names.
pub(crate) fn bucket_name(url: &Url) -> &str {
    match url.username() {
        "" => url.host_str().unwrap_or_default(),
        container => container,
    }
}

/// A client for the whole of the bucket that `url` names. It makes no request yet.
pub(crate) fn client(url: &Url, settings: &Settings, http: Connector) -> Result<Client, BoxError> {
    let is_azure = matches!(url.scheme(), "az" | "abfs" | "abfss");
    if url.password().is_some() || url.query().is_some() || !(is_azure || url.username().is_empty())
    {
        return Err("credentials belong in the environment".into());
    }
    match url.scheme() {
        _ if bucket_name(url).is_empty() => Err("it names no bucket".into()),
        "s3" => Ok(Client::S3(s3(url, settings).with_http_connector(http).build()?.into())),
        "gs" => gcs(url, settings, http),
        _ if is_azure => {
            let builder = azure(url, settings)?.with_http_connector(http);
            let container = container(url, &builder);
            Ok(Client::Azure(builder.build()?.into(), container))
        }
        other => Err(format!("{other}:// is not supported").into()),
    }
}

/// Where the client of `builder` sends its requests, unless that is to Fabric or an emulator.
fn container(url: &Url, builder: &MicrosoftAzureBuilder) -> Option<Container> {
    let setting = |key| builder.get_config_value(&key);
    let account = match url.host_str()?.split_once('.') {
        Some((account, "dfs.core.windows.net" | "blob.core.windows.net")) => account.to_owned(),
        Some(_) => return None,
        None => setting(AzureConfigKey::AccountName)?,
    };
    let elsewhere = [AzureConfigKey::UseEmulator, AzureConfigKey::UseFabricEndpoint];
    if elsewhere.into_iter().filter_map(setting).any(|value| value != "false") {
        return None;
    }
    let service = setting(AzureConfigKey::Endpoint)
        .unwrap_or_else(|| format!("https://{account}.blob.core.windows.net"));
    let url = format!("{}/{}", service.trim_end_matches('/'), bucket_name(url)).parse().ok()?;
    Some(Container { account, url })
}

/// Workers retry for as long as it takes, and say so. The client only rides out a hiccup.
fn retries() -> RetryConfig {
    RetryConfig { max_retries: 4, retry_timeout: Duration::from_secs(10), ..Default::default() }
}

/// The settings whose names begin with `prefix` and mean something to a client.
fn known<'s, K: FromStr>(
    settings: &'s Settings,
    prefix: &'s str,
) -> impl Iterator<Item = (K, &'s str)> {
    settings
        .iter()
        .filter(move |(name, _)| name.starts_with(prefix))
        .filter_map(|(name, value)| Some((name.to_ascii_lowercase().parse().ok()?, value.as_str())))
}

/// Whoever spells out an http:// endpoint has already said that they want one.
fn is_plain(endpoint: &str) -> bool {
    endpoint.starts_with("http://")
}

fn s3(url: &Url, settings: &Settings) -> AmazonS3Builder {
    use AmazonS3ConfigKey::{Endpoint, Region, S3Express, StsEndpoint, VirtualHostedStyleRequest};
    let plain = settings.iter().any(|(name, to)| name.starts_with("AWS_ENDPOINT") && is_plain(to));
    let mut builder = AmazonS3Builder::new().with_allow_http(plain);
    // A bucket with Object Lock refuses a write without one. The signature has this hash anyway.
    let calculation = settings.get("AWS_REQUEST_CHECKSUM_CALCULATION");
    if !calculation.is_some_and(|it| it.eq_ignore_ascii_case("when_required")) {
        builder = builder.with_checksum_algorithm(Checksum::SHA256);
    }
    for (key, value) in known(settings, "AWS_") {
        builder = builder.with_config(key, value);
    }
    // The client takes every region to be under amazonaws.com.
    if let Some(region) = builder.get_config_value(&Region) {
        let domain = AwsPartition::of(&region).domain;
        let is_on = |key| builder.get_config_value(&key).is_some_and(|value| value != "false");
        let is_by_path = !is_on(VirtualHostedStyleRequest) && !is_on(S3Express);
        for (key, service, applies) in [(Endpoint, "s3", is_by_path), (StsEndpoint, "sts", true)] {
            if applies && builder.get_config_value(&key).is_none() {
                builder = builder.with_config(key, format!("https://{service}.{region}.{domain}"));
            }
        }
    }
    builder.with_bucket_name(bucket_name(url)).with_retry(retries())
}

fn gcs(url: &Url, settings: &Settings, http: Connector) -> Result<Client, BoxError> {
    let mut builder = GoogleCloudStorageBuilder::new().with_http_connector(http);
    for (key, value) in known(settings, "GOOGLE_") {
        if key == GoogleConfigKey::BaseUrl && is_plain(value) {
            let allow_http = GoogleConfigKey::Client(ClientConfigKey::AllowHttp);
            builder = builder.with_config(allow_http, "true");
        }
        builder = builder.with_config(key, value);
    }
    let base = builder.get_config_value(&GoogleConfigKey::BaseUrl);
    let bucket = format!(
        "{}/{}",
        base.as_deref().unwrap_or("https://storage.googleapis.com"),
        bucket_name(url)
    );
    let client = builder.with_bucket_name(bucket_name(url)).with_retry(retries()).build()?;
    Ok(Client::Gcs(client.into(), bucket.parse()?))
}

fn azure(url: &Url, settings: &Settings) -> Result<MicrosoftAzureBuilder, BoxError> {
    let connection = settings.get("AZURE_STORAGE_CONNECTION_STRING").map_or("", String::as_str);
    let aliases = AZURE_ALIASES
        .into_iter()
        .filter_map(|(name, key)| Some((key, settings.get(name)?.as_str())));
    let mut builder = MicrosoftAzureBuilder::new();
    for (key, value) in connection_parts(connection).chain(aliases).chain(known(settings, "AZURE_"))
    {
        if key == AzureConfigKey::Endpoint && is_plain(value) {
            builder = builder.with_allow_http(true);
        }
        builder = builder.with_config(key, value);
    }
    let account = builder.get_config_value(&AzureConfigKey::AccountName);
    if url.username().is_empty() && account.is_none() {
        return Err("it names no storage account, and AZURE_STORAGE_ACCOUNT is not set".into());
    }
    // Or the secret for one cloud would go to whoever has that name in the public one.
    let suffix = connection.split(';').find_map(|part| part.trim().strip_prefix("EndpointSuffix="));
    let account = url.host_str().filter(|_| !url.username().is_empty()).or(account.as_deref());
    if let Some((account, suffix)) = account.and_then(|it| it.split('.').next()).zip(suffix)
        && builder.get_config_value(&AzureConfigKey::Endpoint).is_none()
    {
        builder = builder.with_endpoint(format!("https://{account}.blob.{suffix}"));
    }
    Ok(builder.with_url(url.as_str()).with_retry(retries()))
}

/// What an Azure connection string says of the blob service.
fn connection_parts(text: &str) -> impl Iterator<Item = (AzureConfigKey, &str)> {
    text.split(';').filter_map(|part| match part.trim().split_once('=')? {
        ("AccountName", name) => Some((AzureConfigKey::AccountName, name)),
        ("AccountKey", key) => Some((AzureConfigKey::AccessKey, key)),
        ("SharedAccessSignature", token) => Some((AzureConfigKey::SasKey, token)),
        ("BlobEndpoint", url) => Some((AzureConfigKey::Endpoint, url.trim_end_matches('/'))),
        _ => None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cloud_other_than_the_public_one_is_reached_at_its_own_address() {
        let only = |name: &str, value: &str| Settings::from([(name.into(), value.into())]);
        let china = s3(&"s3://lake".parse().unwrap(), &only("AWS_REGION", "cn-north-1"));
        let endpoint = china.get_config_value(&AmazonS3ConfigKey::Endpoint).unwrap();
        assert_eq!(endpoint, "https://s3.cn-north-1.amazonaws.com.cn");

        let connection = "AccountName=a;AccountKey=a2V5;EndpointSuffix=core.chinacloudapi.cn";
        let settings = only("AZURE_STORAGE_CONNECTION_STRING", connection);
        let china = azure(&"az://lake".parse().unwrap(), &settings).unwrap();
        let endpoint = china.get_config_value(&AzureConfigKey::Endpoint).unwrap();
        assert_eq!(endpoint, "https://a.blob.core.chinacloudapi.cn");
    }

    #[test]
    fn a_setting_that_no_client_could_use_is_named_and_not_quoted() {
        let checked = |name: &str, value: &str| check(&[(name.into(), value.into())].into());
        for (name, value) in [
            ("AWS_ENDPOINT_URL", "secret:9000"),
            ("AWS_ENDPOINT_URL", "http://user:secret@127.0.0.1:9000"),
            ("AZURE_STORAGE_ENDPOINT", "secret"),
            ("GOOGLE_BEARER_TOKEN", "secret\nmore"),
            ("AWS_SERVER_SIDE_ENCRYPTION", "secret"),
        ] {
            let error = checked(name, value).unwrap_err().to_string();
            assert!(error.starts_with(name) && !error.contains("secret"), "{error}");
        }
        checked("GOOGLE_SERVICE_ACCOUNT_KEY", "{\n}").unwrap();
        checked("AWS_PAGER", "less\n-R").unwrap();
    }
}
