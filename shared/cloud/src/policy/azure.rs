//! Custom roles, the conditions of their assignments, and lifecycle policies for Blob Storage.

use serde_json::{Value, json};
use weir_store::{Result, Store};

use crate::policy::{
    Policies, QUARANTINE_COLD_DAYS, Role, SILVER_COLD_DAYS, by_role,
    grants::Verb::{self, Create, Delete, List, Read, Replace},
    places::Bucket,
};

const NOTES: &[&str] = &[
    "Writing a blob also overwrites, so a role that may add to bronze or to a log could replace \
     what is there. Turn on versioning, or soft delete with a hierarchical namespace.",
    "Conditions do not apply to an account key or its SAS tokens, and ACLs can grant what they \
     withhold. Turn shared key access off.",
    "Weir deletes in batches, and a batch needs containers/write, which no condition narrows.",
    "Put the storage account's resource id in place of STORAGE_ACCOUNT_ID. Containers are told \
     apart by name alone, so give those in different accounts different names.",
    "An account has one lifecycle policy: join the rules of its containers with those it has.",
    "There is no rule for old versions, as Azure counts their age from when they were written. \
     Soft delete has an end of its own; with versioning, deleted rows stay until you remove them.",
    "There is no rule for abandoned uploads. Azure discards uncommitted blocks after a week.",
];

const CONTAINERS: &str = "Microsoft.Storage/storageAccounts/blobServices/containers";

/// One thing that a condition can tell from the others.
struct Operation {
    action: &'static str,
    /// What tells it from the other operation of that action.
    only: &'static str,
    /// Where its key is found.
    attribute: (&'static str, &'static str),
    verbs: &'static [Verb],
}

const PATH: (&str, &str) = ("Resource", "path");
const OPERATIONS: [Operation; 4] = [
    Operation {
        action: "read",
        only: " AND SubOperationMatches{'Blob.List'}",
        attribute: ("Request", "prefix"),
        verbs: &[List, Read],
    },
    Operation {
        action: "read",
        only: " AND NOT SubOperationMatches{'Blob.List'}",
        attribute: PATH,
        verbs: &[Read],
    },
    Operation { action: "write", only: "", attribute: PATH, verbs: &[Create, Replace] },
    Operation { action: "delete", only: "", attribute: PATH, verbs: &[Delete] },
];

impl Policies {
    /// For the parts of `store` on Blob Storage or ADLS.
    pub fn azure(store: &Store) -> Result<Self> {
        let containers = Bucket::all(store, &["az", "abfs", "abfss"])?;
        let lifecycle = containers.iter().filter_map(|it| Some((it.name.clone(), lifecycle(it)?)));
        let roles = by_role(|role| document(&containers, role));
        Ok(Self { notes: NOTES, roles, lifecycle: lifecycle.collect() })
    }
}

fn document(containers: &[Bucket], role: Role) -> Option<Value> {
    let uses = |container: &Bucket, it: &Operation| !container.keys(role, it.verbs).is_empty();
    let mut actions: Vec<&str> = (OPERATIONS.iter())
        .filter(|operation| containers.iter().any(|container| uses(container, operation)))
        .map(|operation| operation.action)
        .collect();
    actions.dedup();
    let assignments: Vec<Value> = (containers.iter())
        .filter(|container| OPERATIONS.iter().any(|operation| uses(container, operation)))
        .map(|container| {
            json!({
                "scope": format!("STORAGE_ACCOUNT_ID/blobServices/default/containers/{}", container.name),
                "conditionVersion": "2.0",
                "condition": condition(container, role, &actions),
            })
        })
        .collect();
    let batches = actions.contains(&"delete").then(|| format!("{CONTAINERS}/write"));
    let definition = json!({
        "Name": format!("Weir {}", role.name()),
        "Description": "Assign this only with the conditions that `weir policy azure` prints.",
        "Actions": Vec::from_iter(batches),
        "DataActions": Vec::from_iter(actions.iter().map(|it| format!("{CONTAINERS}/blobs/{it}"))),
        "AssignableScopes": ["STORAGE_ACCOUNT_ID"],
    });
    (!assignments.is_empty()).then(|| json!({"definition": definition, "assignments": assignments}))
}

/// An operation that a condition does not mention is allowed, so it has a clause for each that the
/// role's `actions` hold, even one that is granted on no key of this container.
fn condition(container: &Bucket, role: Role, actions: &[&str]) -> String {
    let clause = |Operation { action, only, attribute: (source, name), verbs }: &Operation| {
        let another = format!("!(ActionMatches{{'{CONTAINERS}/blobs/{action}'}}{only})");
        let keys = container.keys(role, verbs);
        if keys.is_empty() {
            return format!("({another})");
        }
        let (attribute, keys) =
            (format!("@{source}[{CONTAINERS}/blobs:{name}]"), keys.join("', '"));
        format!("({another} OR {attribute} ForAnyOfAnyValues:StringLike {{'{keys}'}})")
    };
    let held = OPERATIONS.iter().filter(|operation| actions.contains(&operation.action));
    held.map(clause).collect::<Vec<_>>().join(" AND ")
}

fn lifecycle(container: &Bucket) -> Option<Value> {
    let colder = [
        ("silver", SILVER_COLD_DAYS, "tierToCool"),
        ("quarantine", QUARANTINE_COLD_DAYS, "tierToCold"),
    ];
    let rules = colder.into_iter().filter_map(|(zone, days, action)| {
        let prefix = format!("{}/{}", container.name, container.folder(zone)?);
        Some(json!({
            "name": format!("weir{zone}"),
            "enabled": true,
            "type": "Lifecycle",
            "definition": {
                "filters": {"blobTypes": ["blockBlob"], "prefixMatch": [prefix]},
                "actions": {"baseBlob": {action: {"daysAfterModificationGreaterThan": days}}},
            },
        }))
    });
    let rules: Vec<Value> = rules.collect();
    (!rules.is_empty()).then(|| json!({"rules": rules}))
}
