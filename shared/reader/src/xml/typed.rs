//! Writes elements as the JSON of a nested column. Only its type can say that an element which came
//! once is a list, or that an element merely wraps one.

use weir_dataset::{ColumnType, Nested, header_key};

use super::element::{Element, write_json};
use crate::block::Kind;
use crate::json;

/// The JSON so far, and what has no place in it.
#[derive(Default)]
pub(super) struct Typed<'a> {
    pub(super) json: String,
    /// The attributes of wrappers and of plain values, each under its path.
    pub(super) others: Vec<(String, &'a str)>,
}

impl<'a> Typed<'a> {
    /// Appends the `elements` of one name, which `path` leads to, as a value of `column_type`.
    pub(super) fn write(&mut self, elements: &[&'a Element], column_type: ColumnType, path: &str) {
        match (column_type, elements) {
            (ColumnType::Nested(_), [one]) if one.is_bare() && holds_json(one) => {
                write_json(elements, &mut self.json);
            }
            (ColumnType::Nested(Nested::Array(item)), [one]) if wraps(one, *item) => {
                self.note_attributes(one, path);
                self.array(&Vec::from_iter(&one.children), *item, path);
            }
            (ColumnType::Nested(Nested::Array(item)), _) => self.array(elements, *item, path),
            (ColumnType::Nested(object), [one]) if !one.is_bare() => self.object(one, object, path),
            (leaf, [one]) if leaf != ColumnType::Json && one.children.is_empty() => {
                self.note_attributes(one, path);
                let kind = if one.text.is_empty() { Kind::Missing } else { Kind::Text };
                json::value::write(kind, &one.text, &mut self.json);
            }
            _ => write_json(elements, &mut self.json),
        }
    }

    fn note_attributes(&mut self, element: &'a Element, path: &str) {
        let named = |it: &'a Element| (format!("{path}.{}", it.name), it.text.as_str());
        self.others.extend(element.attributes.iter().map(named));
    }

    fn array(&mut self, items: &[&'a Element], item_type: ColumnType, path: &str) {
        self.json.push('[');
        for (place, item) in items.iter().enumerate() {
            self.json.push_str(if place == 0 { "" } else { "," });
            self.write(&[item], item_type, &format!("{path}[{place}]"));
        }
        self.json.push(']');
    }

    fn object(&mut self, element: &'a Element, object: &Nested, path: &str) {
        for (place, (name, elements)) in element.groups().into_iter().enumerate() {
            self.json.push(if place == 0 { '{' } else { ',' });
            json::value::write(Kind::Text, &name, &mut self.json);
            self.json.push(':');
            let inner = type_of(object, &name).unwrap_or(ColumnType::Json);
            self.write(&elements, inner, &format!("{path}.{name}"));
        }
        if !element.text.is_empty() {
            self.json.push_str(",\"#text\":");
            json::value::write(Kind::Text, &element.text, &mut self.json);
        }
        self.json.push('}');
    }
}

fn holds_json(element: &Element) -> bool {
    element.text.trim_start().starts_with(['[', '{'])
}

fn type_of(object: &Nested, name: &str) -> Option<ColumnType> {
    match object {
        Nested::Struct(fields) => {
            let key = header_key(name);
            fields.iter().find(|(field, _)| header_key(field) == key).map(|(_, it)| *it)
        }
        Nested::Array(inner) | Nested::Map(inner) => Some(*inner),
    }
}

/// Whether `element` is no `item` itself, as `<lines>` is around each `<line>`.
fn wraps(element: &Element, item: ColumnType) -> bool {
    let children = &element.children;
    let are_alike =
        element.text.is_empty() && children.iter().all(|it| it.name == children[0].name);
    are_alike
        && match item {
            ColumnType::Nested(fields @ Nested::Struct(_)) => {
                !children
                    .iter()
                    .chain(&element.attributes)
                    .any(|it| type_of(fields, &it.name).is_some())
                    || children.first().is_some_and(|it| {
                        type_of(fields, &it.name).is_none()
                            && it.groups().iter().any(|(name, _)| type_of(fields, name).is_some())
                    })
            }
            ColumnType::Nested(_) => children.iter().all(|child| !child.is_bare()),
            _ => true,
        }
}
