//! A lake on MinIO, under a prefix and with two zones in buckets of their own.

use serde_json::Value;
use weir_store::{IfAbsent, Store};
use weir_testkit::{Minio, Nats};

use crate::support::Lake;

const PLACES: [(&str, &str); 3] = [
    ("WEIR_LAKE", "s3://lake/weir"),
    ("WEIR_ZONE_LANDING", "s3://inbox"),
    ("WEIR_ZONE_SILVER", "s3://tables/weir"),
];

type Credentials = Vec<(&'static str, String)>;

pub(super) struct Estate {
    pub(super) minio: Minio,
    nats: Nats,
    policies: Value,
}

impl Estate {
    pub(super) fn start() -> Self {
        let (minio, nats) = (Minio::start(), Nats::start());
        minio.make_bucket("inbox");
        minio.make_bucket("tables");
        let policies = Lake::in_bucket(&minio).with_env(PLACES).json(&["policy", "aws"]);
        Self { minio, nats, policies }
    }

    pub(super) fn roles(&self) -> impl Iterator<Item = &str> {
        self.policies["roles"].as_object().unwrap().keys().map(String::as_str)
    }

    /// A new user, who holds the printed policies of `roles` and nothing else.
    pub(super) fn user(&self, roles: &[&str]) -> Credentials {
        let policy = |role: &&str| {
            let mut policy = self.policies["roles"][role].clone();
            // MinIO knows no other service.
            let statements = policy["Statement"].as_array_mut().unwrap();
            statements.retain(|it| !it["Action"][0].as_str().unwrap().starts_with("glue:"));
            policy.to_string()
        };
        self.minio.user(&roles.join("-"), &roles.iter().map(policy).collect::<Vec<_>>())
    }

    pub(super) fn lake(&self, credentials: Credentials) -> Lake {
        Lake::new()
            .with_env(credentials)
            .with_env(PLACES)
            .with_env([("WEIR_NATS", self.nats.url())])
    }

    pub(super) fn store(&self, credentials: Credentials) -> Store {
        let settings =
            credentials.into_iter().chain(PLACES.map(|(name, to)| (name, to.to_owned())));
        let settings = settings.map(|(name, value)| (name.to_owned(), value));
        Store::connect(PLACES[0].1, settings, IfAbsent::Fail).unwrap()
    }
}
