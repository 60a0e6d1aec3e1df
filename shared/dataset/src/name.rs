//! The name of a dataset.

use schemars::JsonSchema;
use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};

const HISTORY: &str = "__history";
const DEFAULT_DOMAIN: &str = "default";

/// Keeps every key, file name and subject that holds a name well within its system's limit.
const MAX_PART_LEN: usize = 100;

/// A checked `domain.dataset`, safe to use in object keys, NATS subjects and SQL.
#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, JsonSchema, Deserialize,
)]
#[serde(try_from = "String", into = "String")]
#[schemars(inline)]
pub struct DatasetName {
    domain: String,
    dataset: String,
}

impl DatasetName {
    /// The part before the dot; `default` for a bare name.
    pub fn domain(&self) -> &str {
        &self.domain
    }

    /// The part after the dot.
    pub fn dataset(&self) -> &str {
        &self.dataset
    }

    /// The name of its history.
    #[must_use]
    pub fn history(&self) -> Self {
        Self { domain: self.domain.clone(), dataset: format!("{}{HISTORY}", self.dataset) }
    }

    /// The dataset whose history this is, if it is one.
    pub fn history_of(&self) -> Option<Self> {
        let dataset = self.dataset.strip_suffix(HISTORY)?.to_owned();
        Some(Self { domain: self.domain.clone(), dataset })
    }
}

/// Why a text is not a [`DatasetName`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{name:?} is not a dataset name: {cause}; write it like finance.card_payments")]
pub struct InvalidName {
    name: String,
    cause: String,
}

impl FromStr for DatasetName {
    type Err = InvalidName;

    fn from_str(name: &str) -> Result<Self, InvalidName> {
        let (domain, dataset) = name.split_once('.').unwrap_or((DEFAULT_DOMAIN, name));
        match flaw(domain).or_else(|| flaw(dataset.strip_suffix(HISTORY).unwrap_or(dataset))) {
            Some(cause) => Err(InvalidName { name: name.to_owned(), cause }),
            None => Ok(Self { domain: domain.to_owned(), dataset: dataset.to_owned() }),
        }
    }
}

fn flaw(part: &str) -> Option<String> {
    Some(if part.is_empty() {
        "a part is empty".into()
    } else if part.contains('.') {
        "it has more than one dot".into()
    } else if !part.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_')) {
        "only lowercase letters, digits and underscores are allowed".into()
    } else if part.contains("__") {
        "two underscores in a row are reserved".into()
    } else if part.len() > MAX_PART_LEN {
        format!("a part is longer than {MAX_PART_LEN} characters")
    } else {
        return None;
    })
}

impl TryFrom<String> for DatasetName {
    type Error = InvalidName;

    fn try_from(name: String) -> Result<Self, InvalidName> {
        name.parse()
    }
}

impl From<DatasetName> for String {
    fn from(name: DatasetName) -> Self {
        format!("{}.{}", name.domain, name.dataset)
    }
}

impl fmt::Display for DatasetName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&String::from(self.clone()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bare_name_goes_in_the_default_domain() {
        let name: DatasetName = "trips_2026".parse().unwrap();
        assert_eq!((name.domain(), name.dataset()), ("default", "trips_2026"));
        assert_eq!(name, "default.trips_2026".parse().unwrap());
    }

    #[test]
    fn unsafe_names_are_refused_with_their_cause() {
        for (name, cause) in [
            ("", "empty"),
            ("a.", "empty"),
            (".a", "empty"),
            ("a.b.c", "more than one dot"),
            ("Sales", "lowercase"),
            ("a/b", "lowercase"),
            ("a.*", "lowercase"),
            ("t__rejects", "reserved"),
            (&"x".repeat(101), "longer than 100"),
        ] {
            let message = name.parse::<DatasetName>().unwrap_err().to_string();
            assert!(message.contains(cause), "{message}");
        }
    }

    #[test]
    fn a_name_is_stored_as_a_string_and_checked_when_read() {
        let name: DatasetName = serde_json::from_str(r#""finance.fx""#).unwrap();
        assert_eq!(serde_json::to_string(&name).unwrap(), r#""finance.fx""#);
        assert!(serde_json::from_str::<DatasetName>(r#""../x""#).is_err());
    }
}
