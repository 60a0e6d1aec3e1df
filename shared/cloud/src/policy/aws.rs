//! IAM policies and S3 lifecycle configurations.

use serde_json::{Value, json};
use url::Url;
use weir_store::{AwsPartition, Error, Result, Store};

use crate::policy::{
    ABANDONED_UPLOAD_DAYS, DELETED_FROM, OLD_VERSION_DAYS, Policies, QUARANTINE_COLD_DAYS, Role,
    SILVER_COLD_DAYS, by_role,
    grants::{
        Verb::{self, Create, Delete, List, Read, Replace},
        is_created_if_absent,
    },
    places::Bucket,
};

const NOTES: &[&str] = &[
    "On Amazon's S3, s3:if-none-match keeps a role from overwriting a commit entry or a record. It is \
     left out when AWS_ENDPOINT_URL names another server, which would refuse the policy.",
    "s3:PutObject also overwrites, so a role that may add to bronze or to a run could replace what \
     is there. Turn on versioning, so that nothing is lost if one does.",
    "With SSE-KMS, add kms:Decrypt and kms:GenerateDataKey on your key to each role.",
    "The glue role may change any database and table of the account; narrow it to yours. Analysts \
     who use Athena also need its own permissions.",
    "A lifecycle configuration replaces the bucket's present one.",
];

const PUT: &[&str] = &["s3:PutObject", "s3:AbortMultipartUpload"];

/// Where a lake on S3 or MinIO is used.
#[derive(Debug, Default)]
pub struct Aws<'a> {
    /// The URL of the queue that the ingestor polls.
    pub queue: Option<&'a str>,
    /// The region, which says how ARNs begin.
    pub region: Option<&'a str>,
    /// The URL of the server, unless that is the usual one.
    pub endpoint: Option<&'a str>,
}

impl Aws<'_> {
    fn partition(&self) -> AwsPartition {
        AwsPartition::of(self.region.unwrap_or_default())
    }

    fn is_amazon(&self) -> bool {
        let domain = format!(".{}", self.partition().domain);
        let is_in_it = |url: Url| url.host_str().is_some_and(|host| host.ends_with(&domain));
        self.endpoint.is_none_or(|endpoint| Url::parse(endpoint).is_ok_and(is_in_it))
    }

    fn arn(&self, rest: std::fmt::Arguments<'_>) -> String {
        let partition = if self.is_amazon() { self.partition().name } else { "aws" };
        format!("arn:{partition}:{rest}")
    }
}

impl Policies {
    /// For the parts of `store` on S3 or MinIO.
    pub fn aws(store: &Store, aws: &Aws<'_>) -> Result<Self> {
        let buckets = Bucket::all(store, &["s3"])?;
        let queue = aws.queue.map(|url| queue_arn(aws, url)).transpose()?;
        let roles = by_role(|role| {
            let mut statements = on_buckets(aws, &buckets, role);
            match (role, &queue) {
                (Role::Ingestor, Some(queue)) => {
                    statements.push(allow(&["sqs:ReceiveMessage", "sqs:DeleteMessage"], &[queue]));
                }
                (Role::Retention | Role::Eraser, _) => {
                    for bucket in &buckets {
                        if role == Role::Eraser {
                            let all = [aws.arn(format_args!("s3:::{}", bucket.name))];
                            let mut listing = allow(&["s3:ListBucketVersions"], &all);
                            listing["Condition"] =
                                json!({"StringLike": {"s3:prefix": bucket.keys(role, &[Read])}});
                            statements.push(listing);
                        }
                        let Some(landing) = bucket.folder("landing") else { continue };
                        let mut listing = allow(
                            &["s3:ListBucketVersions"],
                            &[aws.arn(format_args!("s3:::{}", bucket.name))],
                        );
                        listing["Condition"] =
                            json!({"StringLike": {"s3:prefix": [format!("{landing}*")]}});
                        let files = aws.arn(format_args!("s3:::{}/{landing}*", bucket.name));
                        statements.extend([listing, allow(&["s3:DeleteObjectVersion"], &[files])]);
                    }
                }
                (Role::Glue, _) => statements.push(allow(
                    &[
                        "glue:GetTable",
                        "glue:CreateTable",
                        "glue:UpdateTable",
                        "glue:CreateDatabase",
                    ],
                    &["catalog", "database/*", "table/*/*"]
                        .map(|it| aws.arn(format_args!("glue:*:*:{it}"))),
                )),
                _ => {}
            }
            (!statements.is_empty())
                .then(|| json!({"Version": "2012-10-17", "Statement": statements}))
        });
        let lifecycle = buckets.iter().map(|it| (it.name.clone(), lifecycle(it))).collect();
        Ok(Self { notes: NOTES, roles, lifecycle })
    }
}

fn allow(actions: &[&str], resources: &[impl serde::Serialize]) -> Value {
    json!({"Effect": "Allow", "Action": actions, "Resource": resources})
}

fn on_buckets(aws: &Aws<'_>, buckets: &[Bucket], role: Role) -> Vec<Value> {
    let mut statements = Vec::new();
    for bucket in buckets {
        // All that may be read, for S3 only says that a key is absent to those who may list it.
        let prefixes = bucket.keys(role, &[List, Read]);
        if !prefixes.is_empty() {
            let mut listing =
                allow(&["s3:ListBucket"], &[aws.arn(format_args!("s3:::{}", bucket.name))]);
            listing["Condition"] = json!({"StringLike": {"s3:prefix": prefixes}});
            statements.push(listing);
        }
    }
    let on_objects = |actions: &[&str], verbs: &[Verb], wanted: &dyn Fn(&str) -> bool| {
        let arns = buckets.iter().flat_map(|bucket| {
            let arn = |keys| aws.arn(format_args!("s3:::{}/{keys}", bucket.name));
            bucket.keys_that(role, verbs, wanted).into_iter().map(arn)
        });
        let arns: Vec<String> = arns.collect();
        (!arns.is_empty()).then(|| allow(actions, &arns))
    };
    let is_guarded = |keys: &str| aws.is_amazon() && is_created_if_absent(keys);
    statements.extend(on_objects(&["s3:GetObject"], &[Read], &|_| true));
    statements.extend(on_objects(PUT, &[Replace], &|_| true));
    statements.extend(on_objects(PUT, &[Create], &|keys| !is_guarded(keys)));
    statements.extend(on_objects(&["s3:PutObject"], &[Create], &is_guarded).map(|mut creating| {
        creating["Condition"] = json!({"Null": {"s3:if-none-match": "false"}});
        creating
    }));
    statements.extend(on_objects(&["s3:DeleteObject"], &[Delete], &|_| true));
    statements
}

/// A queue's name is unique within its account and region, and the URL may not name the region.
fn queue_arn(aws: &Aws<'_>, url: &str) -> Result<String> {
    let arn = |url: Url| {
        let labels: Vec<&str> = url.host_str()?.split('.').collect();
        let region = if let ["sqs", region, "amazonaws", ..] = labels[..] { region } else { "*" };
        let (account, name) = url.path().strip_prefix('/')?.split_once('/')?;
        Some(aws.arn(format_args!("sqs:{region}:{account}:{name}")))
    };
    Url::parse(url).ok().and_then(arn).ok_or_else(|| {
        let form = "https://sqs.REGION.amazonaws.com/ACCOUNT/NAME";
        Error::Invalid(format!("cannot use the queue's URL; write it as {form}"))
    })
}

fn lifecycle(bucket: &Bucket) -> Value {
    let rule = |verb: &str, prefix: &str, action: &str, how: Value| {
        let id = format!("weir-{verb}:{prefix}");
        json!({"ID": id, "Status": "Enabled", "Filter": {"Prefix": prefix}, action: how})
    };
    let colder = [
        ("silver", SILVER_COLD_DAYS, "STANDARD_IA"),
        ("quarantine", QUARANTINE_COLD_DAYS, "GLACIER_IR"),
    ];
    let colder = colder.into_iter().filter_map(|(zone, days, class)| {
        let how = json!([{"Days": days, "StorageClass": class}]);
        Some(rule("cool", &bucket.folder(zone)?, "Transitions", how))
    });
    let aborts = bucket.roots().into_iter().map(|root| {
        let how = json!({"DaysAfterInitiation": ABANDONED_UPLOAD_DAYS});
        let mut rule = rule("abort", root, "AbortIncompleteMultipartUpload", how);
        // Only those with no version left behind them, which slow listings and keep nothing.
        rule["Expiration"] = json!({"ExpiredObjectDeleteMarker": true});
        rule
    });
    let forgets = DELETED_FROM.into_iter().filter_map(|folder| {
        let how = json!({"NoncurrentDays": OLD_VERSION_DAYS});
        Some(rule("expire", &bucket.folder(folder)?, "NoncurrentVersionExpiration", how))
    });
    json!({"Rules": colder.chain(aborts).chain(forgets).collect::<Vec<_>>()})
}
