//! Splits one object into the cells of a record.

use std::borrow::Cow;
use std::collections::HashMap;
use std::sync::Arc;

use weir_dataset::{Feed, header_key};
use weir_value::Failure;

use super::scanner::{Scanner, Span, is_space};
use super::value::{self, Members, NON_FINITE};
use super::{debezium, flat, wrappers};
use crate::block::{Block, Cell, Kind};
use crate::reject::quote;
use crate::request::{Destination, Request};
use crate::{Reason, Refusal};

pub(super) struct Object<'a> {
    members: Members<'a>,
    /// Whether it is known to hold no other object.
    is_flat: bool,
}

#[inline]
pub(super) fn parse(record: &str) -> serde_json::Result<Object<'_>> {
    match flat::members(record) {
        Some(members) => Ok(Object { members, is_flat: true }),
        None => Ok(Object { members: value::members(record)?, is_flat: false }),
    }
}

/// Sends the fields of records that each name their own to their columns.
#[derive(Default)]
pub(crate) struct Keys {
    /// Those of the last record, since the next usually repeats them.
    last: Vec<Route>,
    /// Whether two of them differ only in their case or their spacing.
    has_twins: bool,
    /// Whether any key so far has named a column.
    any_declared: bool,
}

struct Route {
    key: Arc<str>,
    /// What a twin goes by, such as `Id_2` beside `id`.
    renamed: Option<Arc<str>>,
    part: Option<usize>,
}

impl Keys {
    /// Refuses a file whose objects are not the dataset's rows, and would load as rows of nulls.
    pub(crate) fn check(&self, request: &Request) -> Result<(), Refusal> {
        let (Some(Route { key, .. }), Some((_, column))) =
            (self.last.first(), request.wanted().next())
        else {
            return Ok(());
        };
        if self.any_declared {
            return Ok(());
        }
        let message = format!(
            "the file's rows have fields such as {}, and none that names a column such as `{}`; \
             add `aliases` or a `path`, or say where the rows are with `source.rows`",
            quote(key),
            column.name
        );
        Err(Refusal::new("no_header", message))
    }

    /// Adds the record that the scanner has measured, and passes it.
    pub(super) fn push_span(
        &mut self,
        request: &Request,
        block: &mut Block,
        scanner: &mut Scanner,
        span: Span,
    ) {
        let record = scanner.text.rest()[..span.length].trim_end_matches(is_space);
        match (&span.excerpt, scanner.text.undecodable(span.length)) {
            (Some(excerpt), _) => block.oversized(span.line, excerpt),
            (_, Some(reason)) => block.broken(span.line, record, reason),
            _ => self.push(request, block, span.line, record, parse(record)),
        }
        scanner.pass(span.length);
    }

    /// Adds a record that is all of `text`.
    pub(crate) fn push_text(
        &mut self,
        request: &Request,
        block: &mut Block,
        line: u64,
        text: &str,
    ) {
        self.push(request, block, line, text, parse(text));
    }

    /// Adds `record`, of which [`parse`] made `object`.
    #[inline]
    pub(super) fn push(
        &mut self,
        request: &Request,
        block: &mut Block,
        line: u64,
        record: &str,
        object: serde_json::Result<Object>,
    ) {
        if request.source.changes == Some(Feed::Debezium) && debezium::is_tombstone(record) {
            return;
        }
        let text = block.store(Kind::Text, record);
        block.begin(line, text);
        let outcome = match object {
            Ok(object) => self.put_object(request, block, record, text, object, false),
            Err(error) => self.put_non_finite(request, block, record).unwrap_or_else(|| {
                let cause = match record.starts_with('{') {
                    true => error.to_string().replace(" line 1 ", " "),
                    false => "it does not start with `{`".to_owned(),
                };
                let message = format!("the row is not one JSON object ({cause}); correct it");
                Err(Reason::of_row("broken_json", message))
            }),
        };
        if let Err(reason) = outcome {
            block.fail(reason);
        }
    }

    /// Splits a record whose only fault is a bare `NaN` or `Infinity`.
    fn put_non_finite(
        &mut self,
        request: &Request,
        block: &mut Block,
        record: &str,
    ) -> Option<Result<(), Reason>> {
        let record = value::quote_non_finite(record)?;
        let object = parse(&record).ok()?;
        let text = block.store(Kind::Text, &record);
        Some(self.put_object(request, block, &record, text, object, true))
    }

    /// `object` was parsed from `record`, which the block holds as `text`.
    fn put_object(
        &mut self,
        request: &Request,
        block: &mut Block,
        record: &str,
        text: Cell,
        Object { members, is_flat }: Object,
        has_non_finite: bool,
    ) -> Result<(), Reason> {
        let plain = match request.source.changes {
            Some(Feed::Debezium) => Some(debezium::plain_row(request, &members)?),
            _ => (!is_flat).then(|| wrappers::plain_row(request, &members)).flatten(),
        };
        let (record, text, members) = match plain.as_deref().map(|it| (it, value::members(it))) {
            Some((plain, Ok(members))) => (plain, block.store(Kind::Text, plain), members),
            _ => (record, text, members),
        };
        let limit = request.limits.json_depth;
        self.put(request, block, &members, |value| {
            let (mut value, mut kind) = (*value, value::kind(value));
            if kind == Kind::Nested && value::is_deeper(value, limit) {
                let failure = Failure::TooDeep { limit };
                return Err(Reason::of_row(failure.code(), format!("a value {failure}")));
            }
            if has_non_finite && NON_FINITE.contains(&value.trim_matches('"')) {
                (value, kind) = (value.trim_matches('"'), Kind::Float64);
            }
            Ok(text.part(kind, record, value))
        })
    }

    /// Gives the block's current record these fields.
    #[inline]
    pub(crate) fn put<V>(
        &mut self,
        request: &Request,
        block: &mut Block,
        fields: &[(Cow<str>, V)],
        cell: impl Fn(&V) -> Result<Cell, Reason>,
    ) -> Result<(), Reason> {
        let limit = request.limits.columns;
        if fields.len() > limit {
            let way_out = "remove some, or raise `limits.columns`";
            let message = format!("the row has more than {limit} fields; {way_out}");
            return Err(Reason::of_row("columns", message));
        }
        let same =
            self.last.iter().zip(fields).take_while(|(it, (key, _))| *it.key == **key).count();
        if same < fields.len() || self.has_twins && same < self.last.len() {
            self.last.truncate(if self.has_twins { 0 } else { same });
            for (key, _) in &fields[self.last.len()..] {
                let part = request.root.part(key);
                self.any_declared |= part.is_some();
                self.last.push(Route { key: Arc::from(&**key), renamed: None, part });
            }
            self.has_twins = self.separate_twins(request);
        }
        let undeclared = Destination::default();
        for (route, (_, value)) in self.last.iter().zip(fields) {
            let to = route.part.map_or(&undeclared, |part| &request.root.parts[part]);
            let cell = cell(value)?;
            block.give(Some(&route.key), cell);
            block.put(to, route.renamed.as_ref().unwrap_or(&route.key), cell)?;
        }
        Ok(())
    }

    /// Of keys such as `id` and `Id`, leaves the column to the one that is spelled as it is. The
    /// other is rescued, or fills `id_2`, as a second `id` in a header would.
    fn separate_twins(&mut self, request: &Request) -> bool {
        let (root, is_draft) = (&request.root, request.columns.is_empty());
        let mut parts: Vec<_> = self.last.iter().filter_map(|route| route.part).collect();
        parts.sort_unstable();
        if !is_draft && parts.is_sorted_by(|one, next| one < next) {
            return false;
        }
        let mut groups = HashMap::<_, Vec<_>>::new();
        for route in self.last.iter_mut().filter(|route| is_draft || route.part.is_some()) {
            groups.entry(header_key(&route.key)).or_default().push(route);
        }
        groups.retain(|_, twins| twins.len() > 1);
        for (folded, twins) in &mut groups {
            let is_exact = |route: &Route| match route.part {
                Some(part) => root.parts[part].is_spelled(&route.key),
                None => *route.key == **folded,
            };
            twins.sort_by_key(|route| (!is_exact(route), Arc::clone(&route.key)));
            let (first, has_exact) = (Arc::clone(&twins[0].key), is_exact(twins[0]));
            for (twin, count) in twins.iter_mut().filter(|twin| twin.key != first).zip(2..) {
                let renamed = format!("{}_{count}", twin.key);
                let part = root.part(&renamed);
                if is_draft || part.is_some() {
                    (twin.renamed, twin.part) = (Some(renamed.into()), part);
                } else if has_exact {
                    twin.part = None;
                }
            }
        }
        !groups.is_empty()
    }
}
