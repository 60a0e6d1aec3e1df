//! Reads settings out of the YAML tree, noting each mistake and carrying on.
//!
//! Whatever finds a mistake notes it and gives `None`. A section learns which fields it has from
//! being asked for them, so a new setting is one more call to [`Section::get`].

use std::cell::RefCell;
use std::fmt::Display;
use std::str::FromStr;

use super::yaml::{Kind, Node};
use crate::Problem;
use crate::keyword::Keyword;
use crate::problem::did_you_mean;

/// The value of a field, or one item of it.
#[derive(Clone, Copy)]
pub(super) struct Value<'a> {
    node: &'a Node,
    /// Empty for the file as a whole.
    field: &'static str,
    problems: &'a RefCell<Vec<Problem>>,
}

impl<'a> Value<'a> {
    pub(super) fn root(node: &'a Node, problems: &'a RefCell<Vec<Problem>>) -> Self {
        Self { node, field: "", problems }
    }

    pub(super) fn report(self, message: impl Display) {
        let message = match self.field {
            "" => message.to_string(),
            field => format!("{field}: {message}"),
        };
        self.problems.borrow_mut().push(Problem { line: self.node.line, message });
    }

    /// Gives what `result` holds, or notes its error against this value.
    pub(super) fn check<T>(self, result: Result<T, impl Display>) -> Option<T> {
        result.map_err(|error| self.report(error)).ok()
    }

    pub(super) fn text(self) -> Option<&'a str> {
        self.check(match &self.node.kind {
            Kind::Text { text, .. } => Ok(&**text),
            _ => Err("expected a single value; put text that starts with [ or { in quotes"),
        })
    }

    pub(super) fn is_text(self) -> bool {
        matches!(self.node.kind, Kind::Text { .. })
    }

    pub(super) fn string(self) -> Option<String> {
        self.text().map(str::to_owned)
    }

    pub(super) fn read<T, E: Display>(self, read: impl FnOnce(&str) -> Result<T, E>) -> Option<T> {
        self.check(read(self.text()?))
    }

    pub(super) fn keyword<K: Keyword>(self) -> Option<K> {
        self.read(|text| {
            K::from_word(text).ok_or_else(|| {
                let hint = did_you_mean(text, K::words());
                format!("{text:?} is not allowed{hint}; use one of `{}`", K::words().join("`, `"))
            })
        })
    }

    pub(super) fn at_least<T: FromStr + PartialOrd + Display>(self, least: T) -> Option<T> {
        self.read(|text| {
            let number = text.parse().ok().filter(|number| *number >= least);
            number.ok_or_else(|| format!("{text:?} is not a whole number of {least} or more"))
        })
    }

    /// Gives `None` for what is not a list, which an empty list is.
    pub(super) fn list(self) -> Option<Vec<Self>> {
        self.check(match &self.node.kind {
            Kind::List(items) => Ok(items.iter().map(|node| Self { node, ..self }).collect()),
            _ => Err("expected a list; write [a, b], or one item on each line after a dash"),
        })
    }

    /// The items of a list, or a single value as the only one.
    pub(super) fn one_or_more(self) -> Vec<Self> {
        if matches!(self.node.kind, Kind::List(_)) {
            self.list().unwrap_or_default()
        } else {
            vec![self]
        }
    }

    /// Hands this value's fields to `read`, and then reports those that it did not ask for.
    pub(super) fn section<T>(self, read: impl FnOnce(&mut Section<'a>) -> T) -> Option<T> {
        let children = self.check(match &self.node.kind {
            Kind::Map(children) => Ok(children),
            _ => Err("expected fields, each written as `field: value`"),
        })?;
        let entries = children
            .chunks_exact(2)
            .filter_map(|pair| {
                let key = Self { node: &pair[0], ..self };
                Some(Entry { name: key.text()?, key, value: &pair[1] })
            })
            .collect();
        let mut section = Section { whole: self, entries, known: Vec::new() };
        let result = read(&mut section);
        section.report_unknown_fields();
        Some(result)
    }
}

struct Entry<'a> {
    name: &'a str,
    key: Value<'a>,
    value: &'a Node,
}

impl Entry<'_> {
    fn has_value(&self) -> bool {
        !matches!(&self.value.kind, Kind::Text { text, quoted: false } if matches!(&**text, "" | "null"))
    }
}

/// A set of fields.
pub(super) struct Section<'a> {
    whole: Value<'a>,
    entries: Vec<Entry<'a>>,
    known: Vec<&'static str>,
}

impl<'a> Section<'a> {
    /// A field that may be left out. Ask for each field once, whatever else is wrong.
    pub(super) fn get(&mut self, field: &'static str) -> Option<Value<'a>> {
        self.known.push(field);
        let mut entries = self.entries.iter().filter(|entry| entry.name == field);
        let first = entries.next()?;
        for repeat in entries {
            let line = first.key.node.line;
            repeat.key.report(format!("`{field}` is already set on line {line}; keep only one"));
        }
        first.has_value().then_some(Value { node: first.value, field, ..self.whole })
    }

    /// A field that must be there.
    pub(super) fn need(&mut self, field: &'static str) -> Option<Value<'a>> {
        self.whole.check(self.get(field).ok_or_else(|| format!("`{field}` is missing; add it")))
    }

    /// The items of a list that may be left out.
    pub(super) fn items(&mut self, field: &'static str) -> Vec<Value<'a>> {
        self.get(field).and_then(Value::list).unwrap_or_default()
    }

    fn report_unknown_fields(&self) {
        for entry in self.entries.iter().filter(|entry| !self.known.contains(&entry.name)) {
            let mut hint = did_you_mean(entry.name, self.known.iter().copied());
            if hint.is_empty() && !entry.has_value() {
                // `{type: decimal(18,2)}` is two fields to YAML.
                hint = " (inside braces, a value that holds a comma needs quotes)".into();
            }
            entry.key.report(format!(
                "unknown field {:?}{hint}; the fields here are {}",
                entry.name,
                self.known.join(", ")
            ));
        }
    }
}
