//! The shape that the nested values of one field have in common, if they have one.

use weir_dataset::{ColumnType, DecimalMark, Nested, header_key};

use super::profile::{Inferred, Probe, Profile};
use crate::block::{Block, Cell};
use crate::json::value;

/// Objects with more keys than this among them are not of one kind.
const MOST_FIELDS: usize = 200;
/// Nor are those with more than a few, of which each has under this share.
const FEW_FIELDS: usize = 8;
const LEAST_SHARE: f64 = 0.2;

#[derive(Default)]
pub(super) enum Shape {
    #[default]
    Unseen,
    Array(Box<Profile>),
    Object {
        fields: Vec<(String, Profile)>,
        objects: u64,
        members: u64,
    },
    Irregular,
}

impl Shape {
    /// Takes in a cell that is a JSON array or object, this many levels down.
    pub(super) fn add(&mut self, probe: &Probe, block: &Block, cell: Cell, depth: usize) {
        let text = block.raw(cell);
        let is_array = text.trim_start().starts_with('[');
        match self {
            Self::Irregular => return,
            Self::Unseen if is_array => *self = Self::Array(Box::default()),
            Self::Unseen => *self = Self::Object { fields: Vec::new(), objects: 0, members: 0 },
            _ => {}
        }
        let parts = value::parts(text).filter(|_| depth < ColumnType::MAX_DEPTH);
        let add = |profile: &mut Profile, part: &str| {
            let cell = cell.part(value::kind(part), text, part);
            profile.add_within(probe, block, cell, true, depth + 1);
        };
        match (&mut *self, parts) {
            (Self::Array(items), Some(parts)) if is_array => {
                parts.iter().for_each(|(_, item)| add(items, item));
            }
            (Self::Object { fields, objects, members }, Some(parts)) if !is_array => {
                (*objects, *members) = (*objects + 1, *members + parts.len() as u64);
                for (name, part) in parts {
                    let key = header_key(&name);
                    let place =
                        fields.iter().position(|(it, _)| *it == key).unwrap_or(fields.len());
                    if place == MOST_FIELDS
                        || !key.starts_with(|c: char| c.is_alphabetic() || c == '_')
                    {
                        return *self = Self::Irregular;
                    }
                    fields.extend((place == fields.len()).then(|| (key, Profile::default())));
                    add(&mut fields[place].1, part);
                }
            }
            _ => *self = Self::Irregular,
        }
    }

    pub(super) fn profiles(&mut self) -> Vec<&mut Profile> {
        match self {
            Self::Array(items) => vec![items],
            Self::Object { fields, .. } => fields.iter_mut().map(|(_, it)| it).collect(),
            _ => Vec::new(),
        }
    }

    /// The nested type that holds every value, if there is one. `column` learns what its leaves need.
    pub(super) fn column_type(
        &self,
        mark: Option<DecimalMark>,
        column: &mut Inferred,
    ) -> Option<ColumnType> {
        let mut inner = |profile: &Profile| {
            let leaf = profile.inferred(mark);
            // Such settings are for a whole column, and would be wrong for its other leaves.
            if !leaf.nulls.is_empty() || leaf.currency.is_some() {
                return ColumnType::String;
            }
            column.needs_decimal |= leaf.needs_decimal;
            column.needs_date_order |= leaf.needs_date_order;
            column.has_local_times |= leaf.has_local_times;
            leaf.column_type
        };
        let nested = match self {
            Self::Array(items) if !items.is_empty() => {
                Nested::Array(Some(inner(items)).filter(|item| *item != ColumnType::Json)?)
            }
            Self::Object { fields, objects, members }
                if fields.len() <= FEW_FIELDS
                    || *members as f64 >= LEAST_SHARE * *objects as f64 * fields.len() as f64 =>
            {
                // A field that was never seen with a value may turn out to hold anything.
                let mut typed =
                    |it: &Profile| if it.is_empty() { ColumnType::Json } else { inner(it) };
                let fields =
                    Vec::from_iter(fields.iter().map(|(name, it)| (name.clone(), typed(it))));
                // The next file's GeoJSON may have other shapes, and with them other depths.
                let is_geometry =
                    fields.iter().any(|(name, it)| name == "coordinates" && it.is_nested());
                let has_types = fields.iter().any(|(_, it)| *it != ColumnType::Json);
                (has_types && !is_geometry).then_some(Nested::Struct(fields))?
            }
            _ => return None,
        };
        nested.checked().ok()
    }
}
