//! The element of one row, and the fields that it has.

use std::borrow::Cow;
use std::collections::HashMap;

use weir_dataset::ColumnType;

use super::events::Tag;
use super::typed::Typed;
use crate::block::{Block, Cell, Kind};
use crate::json;
use crate::request::{Destination, Request};

#[derive(Default)]
pub(super) struct Element {
    pub(super) name: String,
    /// Each is an element of just a name and a text.
    pub(super) attributes: Vec<Element>,
    pub(super) children: Vec<Element>,
    pub(super) text: String,
}

/// A name, and every element that goes by it.
pub(super) type Group<'a> = (Cow<'a, str>, Vec<&'a Element>);

impl Element {
    pub(super) fn new(Tag { name, attributes, .. }: Tag) -> Self {
        let attribute = |(name, text)| Self { name, text, ..Self::default() };
        Self {
            name,
            attributes: attributes.into_iter().map(attribute).collect(),
            ..Self::default()
        }
    }

    /// Tells the element's value from its indentation. `markup` is what lies between its tags.
    pub(super) fn close(&mut self, markup: Option<&str>) {
        if self.text.trim_ascii().is_empty() {
            if !self.children.is_empty() || self.text.contains('\n') {
                self.text.clear();
            }
        } else if let Some(markup) = markup.filter(|_| !self.children.is_empty()) {
            // Prose with tags in it would fall apart as an object.
            (self.text, self.children) = (markup.to_owned(), Vec::new());
        }
    }

    /// Whether it has nothing but its text.
    pub(super) fn is_bare(&self) -> bool {
        self.attributes.is_empty() && self.children.is_empty()
    }

    /// The attributes, and then the children. An attribute gets an `@` if a child has its name.
    pub(super) fn groups(&self) -> Vec<Group<'_>> {
        let (mut groups, mut positions) = (Vec::<Group>::new(), HashMap::new());
        for child in &self.children {
            let position = *positions.entry(child.name.as_str()).or_insert(groups.len());
            if position == groups.len() {
                groups.push((child.name.as_str().into(), Vec::new()));
            }
            groups[position].1.push(child);
        }
        let attributes = self.attributes.iter().map(|attribute| {
            let name = attribute.name.as_str();
            let name =
                if positions.contains_key(name) { format!("@{name}").into() } else { name.into() };
            (name, vec![attribute])
        });
        attributes.chain(groups).collect()
    }

    fn write_json(&self, out: &mut String) {
        let kind = if self.text.is_empty() { Kind::Missing } else { Kind::Text };
        if self.is_bare() {
            return json::value::write(kind, &self.text, out);
        }
        for (position, (name, elements)) in self.groups().into_iter().enumerate() {
            out.push(if position == 0 { '{' } else { ',' });
            json::value::write(Kind::Text, &name, out);
            out.push(':');
            write_json(&elements, out);
        }
        if kind == Kind::Text {
            out.push_str(",\"#text\":");
            json::value::write(kind, &self.text, out);
        }
        out.push('}');
    }
}

pub(super) fn write_json(elements: &[&Element], out: &mut String) {
    if let [one] = elements {
        return one.write_json(out);
    }
    for (position, element) in elements.iter().enumerate() {
        out.push(if position == 0 { '[' } else { ',' });
        element.write_json(out);
    }
    out.push(']');
}

/// The fields of `row`, stored in `block`.
pub(super) fn fields<'a>(
    row: &'a Element,
    request: &Request,
    block: &mut Block,
) -> Vec<(Cow<'a, str>, Cell)> {
    let mut fields = Fields { request, block, found: Vec::new() };
    if !row.text.is_empty() {
        fields.add_text(row.name.as_str().into(), &row.text);
    }
    for (name, elements) in row.groups() {
        let to = request.root.inner(&name);
        fields.add(name, &elements, to, true);
    }
    fields.found
}

struct Fields<'a, 'b> {
    request: &'b Request,
    block: &'b mut Block,
    found: Vec<(Cow<'a, str>, Cell)>,
}

impl<'a> Fields<'a, '_> {
    fn add_text(&mut self, name: Cow<'a, str>, text: &str) {
        let is_missing = text.is_empty();
        // As in JSON, a missing value has some text, to show that its field is there.
        let (kind, text) = if is_missing { (Kind::Missing, "null") } else { (Kind::Text, text) };
        self.found.push((name, self.block.store(kind, text)));
    }

    /// Adds the `elements` of one name. What a `path` reaches into is added part by part, under
    /// dotted names, since only the path can say that an element which came once is a list.
    fn add(
        &mut self,
        name: Cow<'a, str>,
        elements: &[&Element],
        to: Option<&Destination>,
        is_top: bool,
    ) {
        let columns = to.map_or(&[][..], |to| &to.columns);
        let mut types = columns.iter().map(|at| self.request.columns[*at].column_type);
        if let Some(nested) = types.find(|it| it.is_nested()) {
            let mut typed = Typed::default();
            typed.write(elements, nested, &name);
            let cell = self.block.store(json::value::kind(&typed.json), &typed.json);
            self.found.push((name, cell));
            return typed
                .others
                .into_iter()
                .for_each(|(name, text)| self.add_text(name.into(), text));
        }
        let is_json =
            columns.iter().any(|at| self.request.columns[*at].column_type == ColumnType::Json);
        let has_paths = to.is_some_and(|to| !to.parts.is_empty());
        let is_indexed = to.is_some_and(Destination::is_indexed);
        let is_taken_apart = match elements {
            [one] if one.children.is_empty() && !is_indexed => {
                let is_bare = one.attributes.is_empty();
                if is_json && !(is_bare && one.text.trim_start().starts_with(['{', '['])) {
                    self.add_json(name.clone(), elements);
                } else if is_bare || !one.text.is_empty() {
                    self.add_text(name.clone(), &one.text);
                }
                !is_json || has_paths && !is_top
            }
            _ if has_paths && columns.is_empty() && (is_indexed || elements.len() == 1) => true,
            _ => {
                self.add_json(name.clone(), elements);
                // At the top, the paths find their own way through the JSON.
                has_paths && !is_top && (is_indexed || elements.len() == 1)
            }
        };
        if !is_taken_apart {
            return;
        }
        let indexed =
            elements.iter().enumerate().map(|(at, one)| (at.to_string().into(), vec![*one]));
        for (step, inner) in if is_indexed { indexed.collect() } else { elements[0].groups() } {
            self.add(
                format!("{name}.{step}").into(),
                &inner,
                to.and_then(|to| to.inner(&step)),
                false,
            );
        }
    }

    fn add_json(&mut self, name: Cow<'a, str>, elements: &[&Element]) {
        let mut text = String::new();
        write_json(elements, &mut text);
        self.found.push((name, self.block.store(json::value::kind(&text), &text)));
    }
}
