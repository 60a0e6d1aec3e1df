//! Arrays, structs and maps.
//!
//! Whatever the format, a nested value reaches a block as JSON. `split` takes a column of those
//! apart into one column of cells for each leaf, which is then typed as any other column is. This
//! module puts the arrays together again, and says where a leaf's cell came from.

mod cursor;
mod split;

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StringArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::DataType;
use arrow::error::ArrowError;
use weir_dataset::{ColumnType, Nested, header_key};

use crate::block::Cell;
use crate::reject::quote;
use crate::typing::Flaw;

/// One nested column of a block, taken apart.
#[derive(Debug)]
pub(crate) struct Split {
    root: Node,
    /// The values that do not have the shape of their type.
    pub(crate) flaws: Vec<(Found, Flaw)>,
    /// The fields that no struct declares.
    pub(crate) rescued: Vec<Found>,
}

/// A value inside a column.
#[derive(Debug)]
pub(crate) struct Found {
    pub(crate) row: usize,
    /// The way to it, such as `lines[2].price`.
    pub(crate) path: String,
    pub(crate) cell: Cell,
}

/// All the values at one place of a type.
#[derive(Debug)]
enum Node {
    Leaf {
        column_type: ColumnType,
        cells: Vec<Cell>,
    },
    /// An array, or with `keys` a map.
    List {
        ends: Vec<i32>,
        is_valid: Vec<bool>,
        keys: Option<Vec<String>>,
        items: Box<Node>,
    },
    Struct {
        is_valid: Vec<bool>,
        fields: Vec<Field>,
    },
}

#[derive(Debug)]
struct Field {
    name: &'static str,
    /// The [`header_key`] of its name.
    key: String,
    node: Node,
}

impl Node {
    fn new(column_type: ColumnType) -> Self {
        let list = |item: &ColumnType, keys| {
            let items = Box::new(Self::new(*item));
            Self::List { ends: vec![0], is_valid: Vec::new(), keys, items }
        };
        let field = |(name, field): &'static (String, ColumnType)| Field {
            name,
            key: header_key(name),
            node: Self::new(*field),
        };
        match column_type {
            ColumnType::Nested(Nested::Array(item)) => list(item, None),
            ColumnType::Nested(Nested::Map(value)) => list(value, Some(Vec::new())),
            ColumnType::Nested(Nested::Struct(fields)) => {
                Self::Struct { is_valid: Vec::new(), fields: fields.iter().map(field).collect() }
            }
            _ => Self::Leaf { column_type, cells: Vec::new() },
        }
    }

    fn leaves(&self) -> Vec<&[Cell]> {
        match self {
            Self::Leaf { cells, .. } => vec![cells],
            Self::List { items, .. } => items.leaves(),
            Self::Struct { fields, .. } => fields.iter().flat_map(|it| it.node.leaves()).collect(),
        }
    }

    /// The place here, and the path from here, of the cell at `place` in a leaf. `leaf` counts
    /// down the leaves that come before that one.
    fn locate(&self, leaf: &mut usize, place: usize) -> Option<Found> {
        match self {
            Self::Leaf { cells, .. } if *leaf == 0 => {
                Some(Found { row: place, path: String::new(), cell: cells[place] })
            }
            Self::Leaf { .. } => {
                *leaf -= 1;
                None
            }
            Self::List { ends, keys, items, .. } => {
                let Found { row: item, path, cell } = items.locate(leaf, place)?;
                let row = ends.partition_point(|end| *end as usize <= item) - 1;
                let step = match keys {
                    Some(keys) => quote(&keys[item]),
                    None => (item - ends[row] as usize).to_string(),
                };
                Some(Found { row, path: format!("[{step}]{path}"), cell })
            }
            Self::Struct { fields, .. } => fields.iter().find_map(|field| {
                let found = field.node.locate(leaf, place)?;
                Some(Found { path: format!(".{}{}", field.name, found.path), ..found })
            }),
        }
    }

    fn assemble(
        &self,
        data_type: &DataType,
        leaves: &mut impl Iterator<Item = ArrayRef>,
    ) -> Result<ArrayRef, ArrowError> {
        let nulls =
            |is_valid: &[bool]| is_valid.contains(&false).then(|| NullBuffer::from(is_valid));
        let offsets = |ends: &[i32]| OffsetBuffer::new(ends.to_vec().into());
        let mismatch = || ArrowError::SchemaError(format!("no values for {data_type}"));
        Ok(match (self, data_type) {
            (Self::Leaf { .. }, _) => leaves.next().ok_or_else(mismatch)?,
            (Self::List { ends, is_valid, items, .. }, DataType::List(item)) => {
                let items = items.assemble(item.data_type(), leaves)?;
                Arc::new(ListArray::try_new(item.clone(), offsets(ends), items, nulls(is_valid))?)
            }
            (Self::List { ends, is_valid, keys: Some(keys), items }, DataType::Map(entry, _)) => {
                let DataType::Struct(pair) = entry.data_type() else { return Err(mismatch()) };
                let keys: ArrayRef = Arc::new(StringArray::from_iter_values(keys));
                let values = items.assemble(pair[1].data_type(), leaves)?;
                let entries = StructArray::try_new(pair.clone(), vec![keys, values], None)?;
                let (ends, nulls) = (offsets(ends), nulls(is_valid));
                Arc::new(MapArray::try_new(entry.clone(), ends, entries, nulls, false)?)
            }
            (Self::Struct { is_valid, fields }, DataType::Struct(declared)) => {
                let fields = fields.iter().zip(declared);
                let fields = fields.map(|(it, field)| it.node.assemble(field.data_type(), leaves));
                let fields = fields.collect::<Result<_, _>>()?;
                Arc::new(StructArray::try_new(declared.clone(), fields, nulls(is_valid))?)
            }
            _ => return Err(mismatch()),
        })
    }
}

impl Split {
    /// The cells of each leaf.
    pub(crate) fn leaves(&self) -> Vec<&[Cell]> {
        self.root.leaves()
    }

    /// The cell at `place` in one of those, in the column called `name`.
    pub(crate) fn locate(&self, name: &str, mut leaf: usize, place: usize) -> Option<Found> {
        let found = self.root.locate(&mut leaf, place)?;
        Some(Found { path: format!("{name}{}", found.path), ..found })
    }

    /// The column, from the values of its `leaves`.
    pub(crate) fn assemble(
        &self,
        data_type: &DataType,
        leaves: Vec<ArrayRef>,
    ) -> Result<ArrayRef, ArrowError> {
        self.root.assemble(data_type, &mut leaves.into_iter())
    }
}

/// `path` without its positions and keys: `lines[].colour`.
pub(crate) fn general(path: &str) -> String {
    let (mut general, mut rest) = (String::new(), path);
    while let Some((before, inside)) = rest.split_once('[') {
        general.extend([before, "[]"]);
        let end = if inside.starts_with('"') { "\"]" } else { "]" };
        rest = inside.split_once(end).map_or("", |(_, rest)| rest);
    }
    general + rest
}
