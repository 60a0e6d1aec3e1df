//! The one place that spells subjects and the names of the streams that hold them.

use std::str::FromStr;

use crate::{BusError, Event, Topic};

const MAX_PREFIX_BYTES: usize = 32;

/// What a lake's subjects begin with and, in capitals, its streams. Lakes whose prefixes differ
/// can share a broker.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Prefix(String);

impl Default for Prefix {
    fn default() -> Self {
        Self("weir".to_owned())
    }
}

impl FromStr for Prefix {
    type Err = BusError;

    fn from_str(text: &str) -> Result<Self, BusError> {
        // No capitals, or two prefixes would name the same streams.
        let is_plain = |c: char| matches!(c, 'a'..='z' | '0'..='9' | '-' | '_');
        let fits = (1..=MAX_PREFIX_BYTES).contains(&text.len()) && text.chars().all(is_plain);
        fits.then(|| Self(text.to_owned())).ok_or_else(|| BusError::InvalidPrefix(text.to_owned()))
    }
}

impl Prefix {
    /// The subject that a store sends its notifications to.
    pub fn notifications(&self) -> String {
        Stream::Of(Topic::Notification).subjects(self)
    }

    fn root(&self) -> String {
        format!("{}.v1", self.0)
    }
}

/// The subject that an event is published on.
pub(crate) fn of(prefix: &Prefix, event: &Event) -> Result<String, BusError> {
    let (root, topic) = (prefix.root(), event.topic());
    let Some(dataset) = event.dataset() else { return Ok(format!("{root}.{topic}")) };
    match dataset.split_once('.') {
        Some((domain, name)) if is_token(domain) && is_token(name) => {
            Ok(format!("{root}.{topic}.{domain}.{name}"))
        }
        _ => Err(BusError::InvalidDataset(dataset.to_owned())),
    }
}

/// The subject of one service's dead letters.
pub(crate) fn dead(prefix: &Prefix, service: &str) -> String {
    format!("{}.dead.{service}", prefix.root())
}

fn is_token(text: &str) -> bool {
    let special = |c: char| matches!(c, '.' | '*' | '>') || c.is_whitespace() || c.is_control();
    !text.is_empty() && !text.contains(special)
}

/// A JetStream stream.
///
/// Each topic has its own. So a consumer needs no filter, a flood on one topic pushes nothing out
/// of another, and a subscriber can be granted one topic alone.
#[derive(Clone, Copy)]
pub(crate) enum Stream {
    Of(Topic),
    DeadLetters,
}

impl Stream {
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        Topic::ALL.iter().copied().map(Self::Of).chain([Self::DeadLetters])
    }

    fn token(self) -> &'static str {
        match self {
            Self::Of(topic) => topic.name(),
            Self::DeadLetters => "dead",
        }
    }

    pub(crate) fn name(self, prefix: &Prefix) -> String {
        format!("{}_{}", prefix.0, self.token()).to_ascii_uppercase()
    }

    /// The pattern that matches every subject in the stream.
    pub(crate) fn subjects(self, prefix: &Prefix) -> String {
        match self {
            Self::Of(topic @ Topic::Notification) => format!("{}.{topic}", prefix.root()),
            Self::Of(topic) => format!("{}.{topic}.*.*", prefix.root()),
            Self::DeadLetters => dead(prefix, "*"),
        }
    }

    /// The stream that holds a subject.
    pub(crate) fn holding(prefix: &Prefix, subject: &str) -> Option<Self> {
        let token = subject.strip_prefix(&prefix.root())?.strip_prefix('.')?.split('.').next()?;
        Self::all().find(|stream| token == stream.token())
    }
}

#[cfg(test)]
mod tests {
    use weir_proto::Published;

    use super::*;

    fn published(dataset: &str) -> Event {
        Published { dataset: dataset.to_owned(), ..Published::default() }.into()
    }

    #[test]
    fn subjects_are_spelled_as_documented() {
        let weir = &Prefix::default();
        let subject = of(weir, &published("finance.transactions")).unwrap();
        assert_eq!(subject, "weir.v1.published.finance.transactions");
        assert_eq!(of(weir, &Event::Notification("{}".into())).unwrap(), "weir.v1.notifications");
        assert_eq!(dead(weir, "validator"), "weir.v1.dead.validator");

        let other = &"eu-test".parse().unwrap();
        assert_eq!(of(other, &published("a.b")).unwrap(), "eu-test.v1.published.a.b");
        assert_eq!(other.notifications(), "eu-test.v1.notifications");
        assert_eq!(Stream::DeadLetters.name(other), "EU-TEST_DEAD");
    }

    #[test]
    fn a_subject_leads_back_to_its_stream() {
        let weir = &Prefix::default();
        for stream in Stream::all() {
            let subject = stream.subjects(weir).replace('*', "x");
            assert_eq!(Stream::holding(weir, &subject).unwrap().name(weir), stream.name(weir));
        }
        for foreign in ["weir.v10.published.a.b", "other.v1.published.a.b"] {
            assert!(Stream::holding(weir, foreign).is_none());
        }
    }

    #[test]
    fn a_prefix_is_one_plain_token() {
        for prefix in ["", "a.b", "*", ">", "a b", "Weir", "$JS", "é", &"a".repeat(33)] {
            assert!(matches!(prefix.parse::<Prefix>(), Err(BusError::InvalidPrefix(_))));
        }
    }

    #[test]
    fn a_dataset_cannot_add_tokens_or_wildcards() {
        for dataset in ["", "a", "a.", ".b", "a.b.c", "a.*", "a.>", "a.b c", "a.b\r\nPUB"] {
            let subject = of(&Prefix::default(), &published(dataset));
            assert!(matches!(subject, Err(BusError::InvalidDataset(_))));
        }
    }
}
