//! Takes the JSON of a nested column apart.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use weir_dataset::{Column, ColumnType, header_key};

use super::cursor::Cursor;
use super::{Field, Found, Node, Split};
use crate::block::{Block, Cell, Kind};
use crate::json::{value, wrappers};
use crate::reject::quote;
use crate::typing::{Flaw, Typer};

/// The way to a value. It is spelled out only if something must be said of that.
#[derive(Clone, Copy)]
enum Path<'a> {
    Column(&'a str),
    Item(&'a Path<'a>, usize),
    Entry(&'a Path<'a>, &'a str),
    Field(&'a Path<'a>, &'a str),
}

impl fmt::Display for Path<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Column(name) => f.write_str(name),
            Self::Item(array, place) => write!(f, "{array}[{place}]"),
            Self::Entry(map, key) => write!(f, "{map}[{}]", quote(key)),
            Self::Field(parent, name) => write!(f, "{parent}.{name}"),
        }
    }
}

impl Split {
    /// Splits the column at `place` of `block`. `whole` reads its cells as JSON.
    pub(crate) fn of(block: &mut Block, place: usize, column: &Column, whole: &Typer) -> Self {
        let (mut root, path) = (Node::new(column.column_type), Path::Column(&column.name));
        let (added, flaws, rescued, slots) = Default::default();
        let mut splitter = Splitter { block, whole, row: 0, added, flaws, rescued, slots };
        for (row, cell) in block.columns[place].iter().enumerate() {
            splitter.row = row;
            splitter.push_cell(&mut root, *cell, block.raw(*cell), path);
        }
        let Splitter { added, flaws, rescued, .. } = splitter;
        block.store(Kind::Text, &added);
        Self { root, flaws, rescued }
    }
}

struct Splitter<'a> {
    block: &'a Block,
    whole: &'a Typer,
    row: usize,
    /// Text that the block will have after its own.
    added: String,
    flaws: Vec<(Found, Flaw)>,
    rescued: Vec<Found>,
    /// For each field of each open struct, where its key and its value are.
    slots: Vec<Option<(Range<usize>, Range<usize>)>>,
}

impl Splitter<'_> {
    fn found(&self, path: Path, cell: Cell) -> Found {
        Found { row: self.row, path: path.to_string(), cell }
    }

    fn flaw(&mut self, path: Path, cell: Cell, flaw: Flaw) {
        self.flaws.push((self.found(path, cell), flaw));
    }

    fn store(&mut self, kind: Kind, text: &str) -> Cell {
        let start = self.block.bytes().len() + self.added.len();
        self.added.push_str(text);
        Cell::new(kind, start..start + text.len())
    }

    /// Gives `node`, which is nested, a cell that may be JSON, text that holds some, or anything.
    fn push_cell(&mut self, node: &mut Node, cell: Cell, raw: &str, path: Path) {
        if cell.kind == Kind::Nested && !self.whole.is_null_word(raw) {
            return self.push(
                node,
                &mut Cursor { text: raw, base: cell.range().start, at: 0 },
                path,
            );
        }
        let text = match cell.kind {
            Kind::Missing => return node.push_null(),
            Kind::JsonString => value::unquote(raw),
            _ => Some(Cow::Borrowed(raw)),
        };
        let flaw = match text.as_deref().map(str::trim) {
            Some(word) if matches!(word, "" | "null") || self.whole.is_null_word(word) => None,
            Some(json) if json.starts_with(['[', '{']) => match self.whole.check_json(json) {
                Ok(()) => {
                    let base = self.store(Kind::Nested, json).range().start;
                    return self.push(node, &mut Cursor { text: json, base, at: 0 }, path);
                }
                Err(flaw) => Some(flaw),
            },
            _ => Some(node.other_shape()),
        };
        flaw.into_iter().for_each(|flaw| self.flaw(path, cell, flaw));
        node.push_null();
    }

    /// Gives `node` the next value.
    fn push(&mut self, node: &mut Node, cursor: &mut Cursor, path: Path) {
        match (&mut *node, cursor.peek()) {
            (Node::Leaf { column_type, cells }, _) => {
                let range = cursor.pass();
                cells.push(self.leaf(*column_type, cursor, range));
            }
            (Node::List { ends, is_valid, keys: None, items }, b'[') => {
                let mut count = 0;
                cursor.at += 1;
                while cursor.has_more() {
                    self.push(items, cursor, Path::Item(&path, count));
                    count += 1;
                }
                ends.push(ends[ends.len() - 1] + count as i32);
                is_valid.push(true);
            }
            (Node::List { ends, is_valid, keys: Some(keys), items }, b'{') => {
                self.push_entries(keys, items, cursor, path);
                ends.push(keys.len() as i32);
                is_valid.push(true);
            }
            (Node::Struct { is_valid, fields }, b'{') => {
                self.push_fields(fields, cursor, path);
                is_valid.push(true);
            }
            (_, first) => {
                let range = cursor.pass();
                let cell = cell_at(cursor, range.clone());
                if matches!(first, b'[' | b'{') {
                    self.flaw(path, cell, node.other_shape());
                    return node.push_null();
                }
                self.push_cell(node, cell, &cursor.text[range], path);
            }
        }
    }

    #[inline]
    fn leaf(&mut self, column_type: ColumnType, cursor: &Cursor, range: Range<usize>) -> Cell {
        let cell = cell_at(cursor, range.clone());
        match cell.kind {
            _ if column_type == ColumnType::Json => cell,
            Kind::Nested => {
                let plain = wrappers::plain_value(&cursor.text[range]);
                plain.map_or(cell, |(kind, text)| self.store(kind, &text))
            }
            _ => self.block.as_decoded(cell),
        }
    }

    /// In the order of their keys, so that equal maps are stored alike.
    fn push_entries(
        &mut self,
        keys: &mut Vec<String>,
        values: &mut Node,
        cursor: &mut Cursor,
        path: Path,
    ) {
        let mut entries = Vec::new();
        cursor.at += 1;
        while cursor.has_more() {
            let (key, value) = (cursor.pass(), cursor.pass());
            match value::unquote(&cursor.text[key.clone()]) {
                Some(key) => entries.push((key, value)),
                None => self.flaw(path, cell_at(cursor, key), Flaw::NotText),
            }
        }
        entries.sort_by(|one, other| one.0.cmp(&other.0));
        for alike in entries.chunk_by(|one, other| one.0 == other.0) {
            let ((key, first), text) = (&alike[0], cursor.text);
            let path = Path::Entry(&path, key);
            if let Some((_, other)) =
                alike.iter().find(|it| text[it.1.clone()] != text[first.clone()])
            {
                self.flaw(path, cell_at(cursor, other.clone()), Flaw::Twice);
            }
            keys.push(key.to_string());
            self.push(values, &mut Cursor { at: first.start, ..*cursor }, path);
        }
    }

    fn push_fields(&mut self, fields: &mut [Field], cursor: &mut Cursor, path: Path) {
        let (first, text, mut next) = (self.slots.len(), cursor.text, 0);
        self.slots.resize(first + fields.len(), None);
        cursor.at += 1;
        while cursor.has_more() {
            let (key, value) = (cursor.pass(), cursor.pass());
            let written = &text[key.start + 1..key.end - 1];
            // Fields mostly come in their declared order and spelling.
            if fields.get(next).is_some_and(|it| it.name == written)
                && self.slots[first + next].is_none()
            {
                self.slots[first + next] = Some((key, value));
                next += 1;
            } else if let Some(place) = self.place(fields, first, cursor, (key, value), path) {
                next = place + 1;
            }
        }
        for (place, field) in fields.iter_mut().enumerate() {
            match (self.slots[first + place].take(), &mut field.node) {
                (None, node) => node.push_null(),
                (Some((_, value)), Node::Leaf { column_type, cells }) => {
                    cells.push(self.leaf(*column_type, cursor, value));
                }
                (Some((_, value)), node) => {
                    let mut inner = Cursor { at: value.start, ..*cursor };
                    self.push(node, &mut inner, Path::Field(&path, field.name));
                }
            }
        }
        self.slots.truncate(first);
    }

    /// Gives a `member` of an object to its field, whose place that returns, or else rescues it.
    fn place(
        &mut self,
        fields: &[Field],
        first: usize,
        cursor: &Cursor,
        member: (Range<usize>, Range<usize>),
        path: Path,
    ) -> Option<usize> {
        let text = cursor.text;
        let name_of = |key: &Range<usize>| {
            value::unquote(&text[key.clone()]).unwrap_or(Cow::Borrowed(&text[key.clone()]))
        };
        let name = name_of(&member.0);
        let place = fields.iter().position(|field| field.name == name).or_else(|| {
            let key = header_key(&name);
            fields.iter().position(|field| field.key == key)
        });
        let (key, value) = match place.map(|place| (&fields[place], &mut self.slots[first + place]))
        {
            None => member,
            Some((field, slot)) => {
                let Some(earlier) = slot.replace(member.clone()) else { return place };
                // Beside `id`, a key `Id` is another field.
                match (name_of(&earlier.0) == field.name, name == field.name) {
                    (true, false) => slot.replace(earlier)?,
                    (false, true) => earlier,
                    _ if text[earlier.1.clone()] == text[member.1.clone()] => return place,
                    _ => {
                        let path = Path::Field(&path, field.name);
                        self.flaw(path, cell_at(cursor, member.1), Flaw::Twice);
                        return place;
                    }
                }
            }
        };
        let cell = cell_at(cursor, value);
        if cell.kind != Kind::Missing {
            self.rescued.push(self.found(Path::Field(&path, &name_of(&key)), cell));
        }
        place
    }
}

#[inline]
fn cell_at(cursor: &Cursor, Range { start, end }: Range<usize>) -> Cell {
    match value::kind(&cursor.text[start..end]) {
        Kind::Missing => Cell::MISSING,
        kind => Cell::new(kind, cursor.base + start..cursor.base + end),
    }
}

impl Node {
    fn push_null(&mut self) {
        match self {
            Self::Leaf { cells, .. } => cells.push(Cell::MISSING),
            Self::List { ends, is_valid, .. } => {
                ends.push(ends[ends.len() - 1]);
                is_valid.push(false);
            }
            Self::Struct { is_valid, fields } => {
                fields.iter_mut().for_each(|field| field.node.push_null());
                is_valid.push(false);
            }
        }
    }

    /// What is wrong with a value that it cannot take.
    fn other_shape(&self) -> Flaw {
        if matches!(self, Self::List { keys: None, .. }) { Flaw::NotArray } else { Flaw::NotObject }
    }
}
