//! A client for the AWS services that speak JSON, which is all that Weir needs of SQS and Glue.
//!
//! It signs with the credentials that a lake on S3 uses, found in the same way.

use std::{collections::BTreeMap, fmt::Display, time::Duration};

use object_store::{
    ClientOptions,
    aws::{AmazonS3Builder, AmazonS3ConfigKey, AwsAuthorizer, AwsCredentialProvider},
    client::{HttpClient, HttpConnector, HttpRequest, ReqwestConnector},
};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;
use weir_store::AwsPartition;

/// Longer than the longest poll of a queue.
const TIMEOUT: Duration = Duration::from_secs(40);

/// The refusals whose message is kept. Those about a signature can echo a session token.
const EXPLAINED: [&str; 3] = ["AccessDenied", "InvalidInput", "Validation"];

/// Why a call failed. No message holds a credential.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// A setting cannot be used. The message says which.
    #[error("{0}")]
    Setting(String),
    /// No answer came, or none that can be read.
    #[error("{operation} failed: {cause}")]
    Failed {
        /// What was called.
        operation: &'static str,
        /// What went wrong.
        cause: String,
    },
    /// The service said no.
    #[error("{operation} was answered with {code}{explanation}")]
    Refused {
        /// What was called.
        operation: &'static str,
        /// The service's name for the error, or else the HTTP status.
        code: String,
        /// Its message after a colon, where that is safe to show.
        explanation: String,
    },
}

impl Error {
    /// Whether the service refused with this code.
    pub fn is(&self, expected: &str) -> bool {
        matches!(self, Self::Refused { code, .. } if code == expected)
    }
}

/// How a service is named in requests.
#[derive(Clone, Copy)]
struct Protocol {
    service: &'static str,
    target: &'static str,
    content_type: &'static str,
}

const SQS: Protocol =
    Protocol { service: "sqs", target: "AmazonSQS", content_type: "application/x-amz-json-1.0" };
const GLUE: Protocol =
    Protocol { service: "glue", target: "AWSGlue", content_type: "application/x-amz-json-1.1" };

/// The `AWS_*` variables that are not empty.
struct Settings(BTreeMap<String, String>);

impl Settings {
    fn new(variables: impl IntoIterator<Item = (String, String)>) -> Self {
        let ours = |(name, value): &(String, String)| name.starts_with("AWS_") && !value.is_empty();
        Self(variables.into_iter().filter(ours).collect())
    }

    /// The name and the value of the first of `names` that is set.
    fn first(&self, names: [&str; 2]) -> Option<(&String, &String)> {
        names.into_iter().find_map(|name| self.0.get_key_value(name))
    }

    fn region(&self) -> &str {
        self.first(["AWS_REGION", "AWS_DEFAULT_REGION"]).map_or("us-east-1", |(_, region)| region)
    }

    /// The service's own endpoint, or else the one for all services, or else `usual`.
    fn endpoint(&self, protocol: Protocol, usual: &str) -> Result<Url, Error> {
        let own = format!("AWS_ENDPOINT_URL_{}", protocol.service.to_uppercase());
        match self.first([&own, "AWS_ENDPOINT_URL"]) {
            Some((variable, endpoint)) => web_address(variable, endpoint),
            None => web_address("the endpoint of AWS_REGION", usual),
        }
    }

    /// `object_store` only hands out its chain of providers with a client for some bucket.
    fn credentials(&self) -> object_store::Result<AwsCredentialProvider> {
        let known = self.0.iter().filter_map(|(name, value)| {
            Some((name.to_ascii_lowercase().parse().ok()?, value.as_str()))
        });
        let region = self.region();
        let sts = format!("https://sts.{region}.{}", AwsPartition::of(region).domain);
        let builder = AmazonS3Builder::new().with_config(AmazonS3ConfigKey::StsEndpoint, sts);
        let builder = known.fold(builder, |to, (key, value)| to.with_config(key, value));
        Ok(builder.with_bucket_name("unused").build()?.credentials().clone())
    }
}

/// The text is not quoted, since it may hold a password.
fn web_address(what: &str, text: &str) -> Result<Url, Error> {
    let is_plain = |url: &Url| {
        matches!(url.scheme(), "http" | "https")
            && url.username().is_empty()
            && url.password().is_none()
    };
    Url::parse(text).ok().filter(is_plain).ok_or_else(|| {
        Error::Setting(format!(
            "cannot use {what}; write it as https://host/path, with no password"
        ))
    })
}

/// A client for one service. Making one sends nothing.
pub struct Client {
    protocol: Protocol,
    endpoint: Url,
    region: String,
    credentials: AwsCredentialProvider,
    http: HttpClient,
}

impl Client {
    /// A client for the queue at `url`, set up from environment `variables`.
    ///
    /// The URL gives the region if it names one, and the endpoint unless a variable does.
    pub fn sqs(
        url: &str,
        variables: impl IntoIterator<Item = (String, String)>,
    ) -> Result<Self, Error> {
        let (queue, settings) = (web_address("the queue's URL", url)?, Settings::new(variables));
        let labels: Vec<&str> = queue.domain().unwrap_or_default().split('.').collect();
        let region = match labels[..] {
            ["sqs", region, "amazonaws", ..] => region,
            _ => settings.region(),
        };
        Self::new(SQS, &queue.origin().ascii_serialization(), region, &settings)
    }

    /// A client for Glue, set up from environment `variables`.
    pub fn glue(variables: impl IntoIterator<Item = (String, String)>) -> Result<Self, Error> {
        let settings = Settings::new(variables);
        let region = settings.region();
        let domain = AwsPartition::of(region).domain;
        Self::new(GLUE, &format!("https://glue.{region}.{domain}"), region, &settings)
    }

    fn new(
        protocol: Protocol,
        usual_endpoint: &str,
        region: &str,
        settings: &Settings,
    ) -> Result<Self, Error> {
        let unusable = |cause| Error::Setting(format!("cannot use the AWS_* variables: {cause}"));
        let endpoint = settings.endpoint(protocol, usual_endpoint)?;
        let options =
            ClientOptions::new().with_allow_http(endpoint.scheme() == "http").with_timeout(TIMEOUT);
        Ok(Self {
            protocol,
            endpoint,
            region: region.to_owned(),
            credentials: settings.credentials().map_err(unusable)?,
            http: ReqwestConnector::default().connect(&options).map_err(unusable)?,
        })
    }

    /// Calls an operation once. Trying again is the caller's business.
    pub async fn call<T: DeserializeOwned>(
        &self,
        operation: &'static str,
        input: &Value,
    ) -> Result<T, Error> {
        let failed = |cause: &dyn Display| Error::Failed { operation, cause: cause.to_string() };
        let request = self.signed(operation, input).await.map_err(|cause| failed(&cause))?;
        let reply = self.http.execute(request).await.map_err(|cause| {
            failed(&format_args!("{cause}; check that {} can be reached", self.endpoint))
        })?;
        let status = reply.status();
        let body = reply.into_body().bytes().await.map_err(|cause| failed(&cause))?;
        if !status.is_success() {
            return Err(refusal(operation, status, &body));
        }
        // An operation with no result may send no body.
        serde_json::from_slice(if body.is_empty() { b"{}" } else { &body })
            .map_err(|cause| failed(&format_args!("its answer cannot be read ({cause})")))
    }

    async fn signed(
        &self,
        operation: &str,
        input: &Value,
    ) -> Result<HttpRequest, Box<dyn std::error::Error + Send + Sync>> {
        let Protocol { service, target, content_type } = self.protocol;
        let credential = self.credentials.get_credential().await?;
        let mut request = HttpRequest::new(input.to_string().into());
        *request.method_mut() = "POST".parse()?;
        *request.uri_mut() = self.endpoint.as_str().parse()?;
        request.headers_mut().insert("content-type", content_type.parse()?);
        request.headers_mut().insert("x-amz-target", format!("{target}.{operation}").parse()?);
        AwsAuthorizer::new(&credential, service, &self.region).try_authorize(&mut request, None)?;
        Ok(request)
    }
}

fn refusal(operation: &'static str, status: impl Display, body: &[u8]) -> Error {
    let body: Value = serde_json::from_slice(body).unwrap_or_default();
    let code = body["__type"].as_str().and_then(|kind| kind.rsplit('#').next());
    let code = code.map_or_else(|| status.to_string(), str::to_owned);
    let explanation = (body["message"].as_str().or(body["Message"].as_str()))
        .filter(|_| EXPLAINED.iter().any(|kind| code.starts_with(kind)))
        .map_or_else(String::new, |message| format!(": {message}"));
    Error::Refused { operation, code, explanation }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_testkit::{Reply, Stub};

    use super::*;

    const QUEUE: &str = "https://sqs.eu-west-1.amazonaws.com/1/events";

    fn variables(more: &[(&str, &str)]) -> Vec<(String, String)> {
        let keys = [("AWS_ACCESS_KEY_ID", "key"), ("AWS_SECRET_ACCESS_KEY", "secret")];
        keys.iter().chain(more).map(|(name, value)| ((*name).into(), (*value).into())).collect()
    }

    #[test]
    fn the_endpoint_is_the_services_own_then_the_common_one_then_the_usual() {
        let (own, common) =
            (("AWS_ENDPOINT_URL_GLUE", "http://a"), ("AWS_ENDPOINT_URL", "http://b"));
        let glue = |more| Client::glue(variables(more)).unwrap().endpoint.to_string();
        let (both, others) = ([own, common], [("AWS_ENDPOINT_URL_SQS", "http://c"), common]);
        assert_eq!([glue(&both), glue(&others)], ["http://a/", "http://b/"]);
        let regional = [("AWS_REGION", "eu-north-1"), ("AWS_ENDPOINT_URL_S3", "http://d")];
        assert_eq!(glue(&regional), "https://glue.eu-north-1.amazonaws.com/");
        let sqs = Client::sqs(QUEUE, variables(&regional)).unwrap();
        assert_eq!(sqs.endpoint.as_str(), "https://sqs.eu-west-1.amazonaws.com/");
    }

    #[tokio::test]
    async fn a_call_is_signed_for_its_service_in_the_region_of_the_queue() {
        let stub = Stub::start(|_| Reply::new(200, r#"{"Messages": []}"#));
        let endpoint = stub.endpoint();
        let more = [("AWS_ENDPOINT_URL_SQS", &*endpoint), ("AWS_SESSION_TOKEN", "token")];
        let (sqs, input) = (Client::sqs(QUEUE, variables(&more)).unwrap(), json!({"a": 1}));
        let output: Value = sqs.call("ReceiveMessage", &input).await.unwrap();
        assert_eq!(output, json!({"Messages": []}));

        let request = stub.take_requests().remove(0);
        assert_eq!((&*request.method, &*request.body), ("POST", &br#"{"a":1}"#[..]));
        assert_eq!(request.headers["x-amz-target"], "AmazonSQS.ReceiveMessage");
        assert_eq!(request.headers["x-amz-security-token"], "token");
        assert!(request.headers["authorization"].contains("/eu-west-1/sqs/aws4_request"));
    }

    #[test]
    fn a_refusal_is_named_and_never_echoes_a_request() {
        for (body, said) in [
            (r#"{"__type": "a#InvalidSignature", "message": "token"}"#, "InvalidSignature"),
            (r#"{"__type": "AccessDenied", "Message": "not you"}"#, "AccessDenied: not you"),
            ("<html>token</html>", "502"),
        ] {
            let error = refusal("Get", 502, body.as_bytes());
            assert_eq!(error.to_string(), format!("Get was answered with {said}"));
        }
    }

    #[test]
    fn an_address_that_will_not_do_is_refused_without_being_quoted() {
        for url in ["events", "arn:aws:sqs:eu-west-1:1:events", "https://me:hunter2@host/1/q"] {
            let error = Client::sqs(url, variables(&[])).err().unwrap().to_string();
            assert!(error.contains("the queue's URL") && !error.contains(url), "{error}");
        }
    }
}
