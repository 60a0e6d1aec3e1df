//! IAM policies and S3 lifecycle configurations.

use serde_json::{Value, json};
use url::Url;
use weir_lake::{Error, Result, Store};

use crate::{
    ABANDONED_UPLOAD_DAYS, Policies, QUARANTINE_COLD_DAYS, Role, SILVER_COLD_DAYS, by_role,
    grants::Verb::{self, Create, Delete, List, Read, Replace},
    places::Bucket,
};

const NOTES: &[&str] = &[
    "s3:PutObject also overwrites, so a role that may add to bronze or to a log could replace what \
     is there. Turn on versioning, so that nothing is lost if one does.",
    "With SSE-KMS, add kms:Decrypt and kms:GenerateDataKey on your key to each role.",
    "The glue role may change any database and table of the account; narrow it to yours. Analysts \
     who use Athena also need its own permissions.",
    "A lifecycle configuration replaces the bucket's present one.",
];

const ON_OBJECTS: [(&[&str], &[Verb]); 3] = [
    (&["s3:GetObject"], &[Read]),
    (&["s3:PutObject", "s3:AbortMultipartUpload"], &[Create, Replace]),
    (&["s3:DeleteObject"], &[Delete]),
];

impl Policies {
    /// For the parts of `store` on S3 or MinIO. `queue` is the URL that the ingestor polls, if any.
    pub fn aws(store: &Store, queue: Option<&str>) -> Result<Self> {
        let (buckets, queue) = (Bucket::all(store, &["s3"])?, queue.map(queue_arn).transpose()?);
        let roles = by_role(|role| {
            let mut statements = on_buckets(&buckets, role);
            match (role, &queue) {
                (Role::Ingestor, Some(queue)) => {
                    statements.push(allow(&["sqs:ReceiveMessage", "sqs:DeleteMessage"], &[queue]));
                }
                (Role::Glue, _) => statements.push(allow(
                    &[
                        "glue:GetTable",
                        "glue:CreateTable",
                        "glue:UpdateTable",
                        "glue:CreateDatabase",
                    ],
                    &["catalog", "database/*", "table/*/*"]
                        .map(|it| format!("arn:aws:glue:*:*:{it}")),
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

fn on_buckets(buckets: &[Bucket], role: Role) -> Vec<Value> {
    let mut statements = Vec::new();
    for bucket in buckets {
        // All that may be read, for S3 only says that a key is absent to those who may list it.
        let prefixes = bucket.keys(role, &[List, Read]);
        if !prefixes.is_empty() {
            let mut listing = allow(&["s3:ListBucket"], &[format!("arn:aws:s3:::{}", bucket.name)]);
            listing["Condition"] = json!({"StringLike": {"s3:prefix": prefixes}});
            statements.push(listing);
        }
    }
    for (actions, verbs) in ON_OBJECTS {
        let arns = buckets.iter().flat_map(|bucket| {
            let arn = |keys| format!("arn:aws:s3:::{}/{keys}", bucket.name);
            bucket.keys(role, verbs).into_iter().map(arn)
        });
        let arns: Vec<String> = arns.collect();
        statements.extend((!arns.is_empty()).then(|| allow(actions, &arns)));
    }
    statements
}

/// A queue's name is unique within its account and region, and the URL may not name the region.
fn queue_arn(url: &str) -> Result<String> {
    let arn = |url: Url| {
        let labels: Vec<&str> = url.host_str()?.split('.').collect();
        let region = if let ["sqs", region, "amazonaws", ..] = labels[..] { region } else { "*" };
        let (account, name) = url.path().strip_prefix('/')?.split_once('/')?;
        Some(format!("arn:aws:sqs:{region}:{account}:{name}"))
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
        rule("abort", root, "AbortIncompleteMultipartUpload", how)
    });
    json!({"Rules": colder.chain(aborts).collect::<Vec<_>>()})
}
