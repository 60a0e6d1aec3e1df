//! `weir policy`.

use anyhow::Result;
use clap::{
    Args, ValueEnum,
    builder::{PossibleValuesParser, TypedValueParser},
};
use weir_cloud::policy::{Aws, Policies, Role};
use weir_store::IfAbsent;

use crate::{context::Globals, exit::Exit, output::print};

#[derive(Args)]
pub(crate) struct Policy {
    /// The cloud that the lake is in
    cloud: Cloud,
    /// Print only what this role is granted
    #[arg(long, value_parser = role())]
    role: Option<Role>,
    /// Print only the lifecycle rules of this bucket or container
    #[arg(long, value_name = "BUCKET", conflicts_with = "role")]
    lifecycle: Option<String>,
    /// The queue that the ingestor polls, so that it is granted too
    #[arg(long, env = "WEIR_SQS", value_name = "QUEUE_URL")]
    sqs: Option<String>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Cloud {
    /// IAM policies for S3 and MinIO
    Aws,
    /// Conditional bindings for Cloud Storage
    Gcp,
    /// Custom roles and conditions for Blob Storage and ADLS
    Azure,
}

fn role() -> impl TypedValueParser<Value = Role> {
    PossibleValuesParser::new(Role::ALL.map(Role::name))
        .try_map(|name| Role::ALL.into_iter().find(|role| role.name() == name).ok_or("no role"))
}

impl Policy {
    pub(crate) fn run(self, globals: &Globals) -> Result<()> {
        if !globals.lake.as_ref().is_some_and(|lake| lake.contains("://")) {
            return Err(Exit::Mistake
                .because("grants are for a bucket; give its URL with --lake or WEIR_LAKE"));
        }
        let datasets = globals.datasets(IfAbsent::Fail)?;
        let store = datasets.lake().store();
        let any_of = |names: &[&str]| {
            names.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
        };
        let region = any_of(&["AWS_REGION", "AWS_DEFAULT_REGION"]);
        let endpoint = any_of(&["AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL", "AWS_ENDPOINT"]);
        let aws = Aws {
            queue: self.sqs.as_deref().filter(|url| !url.is_empty()),
            region: region.as_deref(),
            endpoint: endpoint.as_deref(),
        };
        let policies = match self.cloud {
            Cloud::Aws => Policies::aws(store, &aws),
            Cloud::Gcp => Policies::gcp(store),
            Cloud::Azure => Policies::azure(store),
        };
        let policies = policies.map_err(|error| Exit::Mistake.because(error))?;
        print(match (self.role, self.lifecycle) {
            (Some(role), _) => {
                let granted = policies.roles.get(role.name()).ok_or_else(|| {
                    Exit::Mistake.because(format!("{} needs nothing in this cloud", role.name()))
                })?;
                serde_json::to_string_pretty(granted)?
            }
            (None, Some(bucket)) => {
                let rules = policies.lifecycle.get(&bucket).ok_or_else(|| {
                    let known: Vec<_> = policies.lifecycle.keys().map(String::as_str).collect();
                    let known = known.join(", ");
                    Exit::Mistake.because(format!("{bucket} has no rules; these have: {known}"))
                })?;
                serde_json::to_string_pretty(rules)?
            }
            (None, None) => serde_json::to_string_pretty(&policies)?,
        })
    }
}
