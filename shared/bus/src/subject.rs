//! The one place that spells subjects and the names of the streams that hold them.

use crate::{BusError, Event, Topic};

const PREFIX: &str = "weir.v1";

/// The subject that an event is published on.
pub(crate) fn of(event: &Event) -> Result<String, BusError> {
    let topic = event.topic();
    let Some(dataset) = event.dataset() else { return Ok(format!("{PREFIX}.{topic}")) };
    match dataset.split_once('.') {
        Some((domain, name)) if is_token(domain) && is_token(name) => {
            Ok(format!("{PREFIX}.{topic}.{domain}.{name}"))
        }
        _ => Err(BusError::InvalidDataset(dataset.to_owned())),
    }
}

/// The subject of one service's dead letters.
pub(crate) fn dead(service: &str) -> String {
    format!("{PREFIX}.dead.{service}")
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

    pub(crate) fn name(self) -> String {
        match self {
            Self::Of(topic) => format!("WEIR_{}", topic.name().to_ascii_uppercase()),
            Self::DeadLetters => "WEIR_DEAD".to_owned(),
        }
    }

    /// The pattern that matches every subject in the stream.
    pub(crate) fn subjects(self) -> String {
        match self {
            Self::Of(topic @ Topic::Notification) => format!("{PREFIX}.{topic}"),
            Self::Of(topic) => format!("{PREFIX}.{topic}.*.*"),
            Self::DeadLetters => dead("*"),
        }
    }

    /// The stream that holds a subject.
    pub(crate) fn holding(subject: &str) -> Option<Self> {
        let token = subject.strip_prefix(PREFIX)?.strip_prefix('.')?.split('.').next()?;
        Self::all().find(|stream| match stream {
            Self::Of(topic) => token == topic.name(),
            Self::DeadLetters => token == "dead",
        })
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
        let subject = of(&published("finance.transactions")).unwrap();
        assert_eq!(subject, "weir.v1.published.finance.transactions");
        assert_eq!(of(&Event::Notification("{}".into())).unwrap(), "weir.v1.notifications");
        assert_eq!(dead("validator"), "weir.v1.dead.validator");
    }

    #[test]
    fn a_subject_leads_back_to_its_stream() {
        for stream in Stream::all() {
            let subject = stream.subjects().replace('*', "x");
            assert_eq!(Stream::holding(&subject).unwrap().name(), stream.name());
        }
        assert!(Stream::holding("weir.v10.published.a.b").is_none());
    }

    #[test]
    fn a_dataset_cannot_add_tokens_or_wildcards() {
        for dataset in ["", "a", "a.", ".b", "a.b.c", "a.*", "a.>", "a.b c", "a.b\r\nPUB"] {
            assert!(matches!(of(&published(dataset)), Err(BusError::InvalidDataset(_))));
        }
    }
}
