//! Conditional IAM bindings and lifecycle configurations for Cloud Storage.

use serde_json::{Value, json};
use weir_store::{Result, Store};

use crate::policy::{
    ABANDONED_UPLOAD_DAYS, DELETED_FROM, OLD_VERSION_DAYS, Policies, QUARANTINE_COLD_DAYS, Role,
    SILVER_COLD_DAYS, by_role,
    grants::Verb::{self, Create, Delete, List, Read, Replace},
    places::Bucket,
};

const NOTES: &[&str] = &[
    "Listing cannot be limited to a prefix, so whoever may list a bucket sees the name of every \
     object in it. To hide the names in bronze and quarantine from analysts and producers, give \
     those zones buckets of their own.",
    "Replacing an object takes the right to delete it, so a role may delete the hints, marks and \
     checkpoints that it rewrites, and a producer may delete in landing. Bronze, commit entries \
     and data files are only ever created, and nobody may replace them.",
    "A condition cannot say in which order the parts of a name come, only that they are there.",
    "Conditions need uniform bucket-level access.",
    "Make one custom role, and put your project in its name: gcloud iam roles create weirDeleter \
     --project PROJECT --permissions storage.objects.delete",
    "A lifecycle configuration replaces the bucket's present one.",
];

/// The most `&&` and `||` that IAM takes in one condition.
const MOST_OPERATORS: usize = 12;

const LISTER: &str = "roles/storage.legacyBucketReader";
const ON_OBJECTS: [(&str, &[Verb]); 3] = [
    ("roles/storage.legacyObjectReader", &[Read]),
    ("roles/storage.objectCreator", &[Create, Replace]),
    ("projects/PROJECT/roles/weirDeleter", &[Replace, Delete]),
];

impl Policies {
    /// For the parts of `store` on Cloud Storage.
    pub fn gcp(store: &Store) -> Result<Self> {
        let buckets = Bucket::all(store, &["gs"])?;
        let roles = by_role(|role| {
            let all: Vec<_> = buckets.iter().flat_map(|bucket| bindings(bucket, role)).collect();
            (!all.is_empty()).then(|| json!({"bindings": all}))
        });
        let lifecycle = buckets.iter().map(|it| (it.name.clone(), lifecycle(it))).collect();
        Ok(Self { notes: NOTES, roles, lifecycle })
    }
}

fn bindings(bucket: &Bucket, role: Role) -> Vec<Value> {
    let mut bindings = Vec::new();
    if !bucket.keys(role, &[List, Read]).is_empty() {
        bindings.push(json!({"bucket": bucket.name, "role": LISTER}));
    }
    for (granted, verbs) in ON_OBJECTS {
        for expression in expressions(&bucket.name, &bucket.keys(role, verbs)) {
            let title = format!("weir-{}-{}", role.name(), bindings.len());
            let condition = json!({"title": title, "expression": expression});
            bindings.push(json!({"bucket": bucket.name, "role": granted, "condition": condition}));
        }
    }
    bindings
}

/// As few conditions as will hold the `patterns`. A name needs to meet only one.
fn expressions(bucket: &str, patterns: &[String]) -> Vec<String> {
    let mut conditions: Vec<Vec<Vec<String>>> = Vec::new();
    for tests in patterns.iter().map(|pattern| tests(bucket, pattern)) {
        match conditions.last_mut() {
            // There is an operator between any two tests.
            Some(last) if last.concat().len() + tests.len() <= MOST_OPERATORS + 1 => {
                last.push(tests)
            }
            _ => conditions.push(vec![tests]),
        }
    }
    let all = |tests: &Vec<String>| format!("({})", tests.join(" && "));
    conditions.iter().map(|any| any.iter().map(all).collect::<Vec<_>>().join(" || ")).collect()
}

/// What a name must pass to match `pattern`. IAM has no wildcards and no regular expressions.
fn tests(bucket: &str, pattern: &str) -> Vec<String> {
    let pattern = format!("projects/_/buckets/{bucket}/objects/{pattern}");
    let [first, between @ .., last] = &pattern.split('*').collect::<Vec<_>>()[..] else {
        return vec![format!("resource.name == '{pattern}'")];
    };
    // A part is there if something comes before it.
    let between = between.iter().map(|part| format!("resource.name.extract('{{x}}{part}') != ''"));
    let last = (!last.is_empty()).then(|| format!("resource.name.endsWith('{last}')"));
    [format!("resource.name.startsWith('{first}')")]
        .into_iter()
        .chain(between)
        .chain(last)
        .collect()
}

fn lifecycle(bucket: &Bucket) -> Value {
    // Each rule says where from, so that it leaves alone what is colder already.
    let colder: [(_, _, _, &[&str]); 2] = [
        ("silver", SILVER_COLD_DAYS, "NEARLINE", &["STANDARD"]),
        ("quarantine", QUARANTINE_COLD_DAYS, "COLDLINE", &["STANDARD", "NEARLINE"]),
    ];
    let colder = colder.into_iter().filter_map(|(zone, days, class, from)| {
        let folder = bucket.folder(zone)?;
        Some(json!({
            "action": {"type": "SetStorageClass", "storageClass": class},
            "condition": {"age": days, "matchesPrefix": [folder], "matchesStorageClass": from},
        }))
    });
    let mut abandoned = json!({"age": ABANDONED_UPLOAD_DAYS});
    if !bucket.roots().contains("") {
        abandoned["matchesPrefix"] = json!(bucket.roots());
    }
    let abort =
        json!({"action": {"type": "AbortIncompleteMultipartUpload"}, "condition": abandoned});
    let folders: Vec<_> = DELETED_FROM.into_iter().filter_map(|it| bucket.folder(it)).collect();
    let old = json!({
        "isLive": false, "daysSinceNoncurrentTime": OLD_VERSION_DAYS, "matchesPrefix": folders,
    });
    let forget =
        (!folders.is_empty()).then(|| json!({"action": {"type": "Delete"}, "condition": old}));
    json!({"rule": colder.chain([abort]).chain(forget).collect::<Vec<_>>()})
}
