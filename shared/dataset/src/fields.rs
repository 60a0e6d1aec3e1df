//! What a table's columns keep from one definition to the next: their ids and their old names.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use weir_value::{ColumnType, Nested};

use crate::{Change, Column, Definition, NewColumns, header_key, system};

/// `new_columns: add` gives a table no more columns than this.
const MOST_ADDED: usize = 200;

/// What a definition has from those before it in its table, and not from its own file.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Fields {
    /// Rises with each change for which the table's files are written again.
    pub layout: u32,
    /// The id of each column. The parts of a nested one have the next ids, each before its own parts.
    pub ids: BTreeMap<String, u32>,
    /// The greatest id that was ever given.
    pub last_id: u32,
    /// The names that each column has had.
    pub former_names: BTreeMap<String, Vec<String>>,
    /// The columns that `new_columns` has added, each with the field that fills it.
    added: Vec<(String, String)>,
    /// The [`header_key`] of each name of a column that was dropped, and so is not added again.
    dropped: BTreeSet<String>,
}

impl Definition {
    /// This definition of a file as the next after `old` in its table, or as the first of one.
    #[must_use]
    pub fn after(mut self, old: Option<&Self>) -> Self {
        self.fields = old.map(|old| old.fields.clone()).unwrap_or_default();
        let mut added = std::mem::take(&mut self.fields.added);
        added.retain(|(name, field)| self.column_for(name).or(self.column_for(field)).is_none());
        self.fields.added = added;
        self.follow(old)
    }

    /// The next definition, with a column for each field that has none yet, if it is to have any.
    /// Each field comes with the name to give its column.
    pub fn with_new_columns(&self, fields: Vec<(String, String)>) -> Option<Self> {
        let mut next = self.clone();
        for (name, field) in fields.into_iter().filter(|_| self.new_columns == NewColumns::Add) {
            let is_taken = |name: &str| {
                let is_it = |other: &str| header_key(other) == header_key(name);
                next.column_for(name).is_some()
                    || self.fields.dropped.contains(&header_key(name))
                    || self.table_columns().iter().any(|(column, _)| is_it(column))
                    || [system::UNCHANGED, system::VALID_FROM, system::VALID_TO]
                        .into_iter()
                        .any(is_it)
            };
            if !is_taken(&name) && !is_taken(&field) && next.fields.added.len() < MOST_ADDED {
                next.fields.added.push((name, field));
                next.complete();
            }
        }
        (next.fields != self.fields).then(|| next.follow(Some(self)))
    }

    /// This definition of a file, with what [`Self::after`] once made of it.
    #[must_use]
    pub fn with_fields(mut self, fields: Fields) -> Self {
        self.fields = fields;
        self.complete();
        self
    }

    /// Has each column of a query go on from the name that it had in `source`, if it was renamed there.
    pub fn follow_renames_in(&mut self, source: &Self) {
        let own = BTreeSet::from_iter(self.columns.iter().map(|column| column.name.clone()));
        for column in &mut self.columns {
            let former = source.fields.former_names.get(&column.name).into_iter().flatten();
            column.aliases.extend(former.filter(|name| !own.contains(*name)).cloned());
        }
    }

    /// Whether files that were written under `other` are right under this definition too.
    pub fn has_layout_of(&self, other: &Self) -> bool {
        self.fields.layout == other.fields.layout
    }

    /// Whether files may have `field` for a column that was dropped, and that no column reads now.
    pub(crate) fn has_dropped(&self, field: &str) -> bool {
        self.fields.dropped.contains(&header_key(field)) && self.column_for(field).is_none()
    }

    /// Whether `new_columns` made this column.
    pub fn is_added(&self, name: &str) -> bool {
        self.fields.added.iter().any(|(added, _)| added == name)
    }

    /// The name that `other`, a definition of the same table, has for one of its columns.
    pub fn name_in<'o>(&self, name: &str, other: &'o Self) -> Option<&'o str> {
        let id = self.fields.ids.get(name)?;
        other.fields.ids.iter().find(|(_, it)| *it == id).map(|(name, _)| name.as_str())
    }

    /// The name of the column that is or was called `name`, or else `name`.
    pub fn current_name<'n>(&'n self, name: &'n str) -> &'n str {
        let mut renamed = self.fields.former_names.iter();
        renamed.find(|(_, former)| former.iter().any(|it| it == name)).map_or(name, |(now, _)| now)
    }

    /// `cells` by their [current names](Self::current_name).
    pub fn with_current_names(&self, cells: BTreeMap<String, String>) -> BTreeMap<String, String> {
        cells.into_iter().map(|(name, text)| (self.current_name(&name).to_owned(), text)).collect()
    }

    /// The column here that `column`, of a later definition, takes the place of.
    pub(crate) fn predecessor(&self, column: &Column) -> Option<&Column> {
        let named = |name: &String| {
            let alike = || self.columns.iter().find(|it| header_key(&it.name) == header_key(name));
            self.column(name).or_else(alike)
        };
        let of_source = || column.aliases.iter().filter(|_| self.gold.is_some()).find_map(named);
        let own = column.renamed_from.as_ref().and_then(named).or_else(|| named(&column.name));
        own.or_else(of_source)
    }

    /// Gives it the columns and the aliases that its fields stand for.
    fn complete(&mut self) {
        for (name, field) in &self.fields.added {
            if self.column(name).is_none() {
                let aliases = Vec::from_iter((name != field).then(|| field.clone()));
                self.columns.push(Column { aliases, ..Column::plain(name, ColumnType::String) });
            }
        }
        for column in &mut self.columns {
            for name in self.fields.former_names.get(&column.name).into_iter().flatten() {
                if !column.aliases.contains(name) {
                    column.aliases.push(name.clone());
                }
            }
        }
    }

    fn follow(mut self, old: Option<&Self>) -> Self {
        self.fields.former_names.clear();
        self.complete();
        let (mut ids, mut former_names) = (BTreeMap::new(), BTreeMap::new());
        let mut last_id = self.fields.last_id;
        for (name, column_type) in self.table_columns() {
            let before = old.and_then(|old| Some((&old.fields, self.name_before(name, old)?)));
            let id = before.and_then(|(fields, name)| fields.ids.get(name).copied());
            ids.insert(name.to_owned(), id.unwrap_or(last_id + 1));
            last_id += if id.is_none() { id_count(column_type) } else { 0 };

            let earlier = before.and_then(|(fields, name)| fields.former_names.get(name));
            let declared = self.column(name).and_then(|column| column.renamed_from.as_deref());
            let earlier = earlier.into_iter().flatten().map(String::as_str);
            let all = earlier.chain(before.map(|(_, name)| name)).chain(declared);
            let others = BTreeSet::from_iter(all.filter(|it| *it != name).map(str::to_owned));
            former_names
                .extend((!others.is_empty()).then(|| (name.into(), Vec::from_iter(others))));
        }
        self.fields = Fields { ids, last_id, former_names, ..self.fields };
        if self.gold.is_some() {
            self.columns.iter_mut().for_each(|column| column.aliases.clear());
        }
        self.complete();
        if let Some(old) = old {
            let gone = old.columns.iter().filter(|it| old.name_in(&it.name, &self).is_none());
            let names = gone.flat_map(|column| column.aliases.iter().chain([&column.name]));
            let names = Vec::from_iter(names.map(|name| header_key(name)));
            self.fields.dropped.extend(names);
            self.fields.layout += u32::from(self.changes_from(old).iter().any(Change::rewrites));
        }
        self
    }

    /// The column of `old` whose values one of its table's columns goes on with.
    fn name_before<'o>(&self, name: &str, old: &'o Self) -> Option<&'o str> {
        if let Some(column) = self.column(name) {
            let before = old.predecessor(column)?;
            return widens(before.column_type, column.column_type).then_some(&before.name);
        }
        let source = |it: &Self| {
            let derived = it.partition_by.iter().find(|partition| partition.name() == name)?;
            it.column(&derived.column).cloned()
        };
        let is_alike = source(self).and_then(|it| old.predecessor(&it)) == source(old).as_ref();
        let (name, _) = old.fields.ids.get_key_value(name)?;
        (is_alike && old.column(name).is_none()).then_some(name)
    }
}

/// How many ids a column of this type takes.
pub fn id_count(column_type: ColumnType) -> u32 {
    let ColumnType::Nested(nested) = column_type else { return 1 };
    let keys = u32::from(matches!(nested, Nested::Map(_)));
    1 + keys + nested.inner().into_iter().map(id_count).sum::<u32>()
}

/// Whether each value of the type `from` is, exactly, one of the type `to`.
pub fn widens(from: ColumnType, to: ColumnType) -> bool {
    use ColumnType::{Decimal, Float64, Int32, Int64};
    let digits = |column_type| match column_type {
        Int32 => Some((10, 0)),
        Int64 => Some((19, 0)),
        Decimal { precision, scale } => Some((precision - scale, scale)),
        _ => None,
    };
    match (from, to) {
        (Int32, Int64 | Float64) => true,
        (_, Decimal { precision, scale }) => {
            digits(from).is_some_and(|(whole, after)| whole <= precision - scale && after <= scale)
        }
        (ColumnType::Nested(from), ColumnType::Nested(to)) => match (from, to) {
            (Nested::Array(from), Nested::Array(to)) | (Nested::Map(from), Nested::Map(to)) => {
                widens(*from, *to)
            }
            (Nested::Struct(from), Nested::Struct(to)) => {
                from.len() == to.len()
                    && from.iter().zip(to).all(|(from, to)| from.0 == to.0 && widens(from.1, to.1))
            }
            _ => false,
        },
        _ => from == to,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(old: Option<&Definition>, columns: &str) -> Definition {
        let text = format!("name: t\nnew_columns: add\ncolumns: [{columns}]");
        Definition::parse(&text).unwrap().after(old)
    }

    #[test]
    fn a_column_keeps_its_id_and_no_id_is_given_twice() {
        let first = after(None, "{name: a, type: 'map<string, int32>'}, {name: b, type: int32}");
        assert_eq!((first.fields.ids["b"], first.fields.last_id), (4, 9));
        let renamed = after(Some(&first), "{name: c, type: int64, renamed_from: b}");
        let again = after(Some(&renamed), "{name: a, type: date}, {name: c, type: int64}");
        assert_eq!([again.fields.ids["c"], again.fields.ids["a"], again.fields.layout], [4, 10, 1]);
        assert_eq!((again.column_for("B"), again.name_in("c", &first)), (Some(1), Some("b")));
    }

    #[test]
    fn an_added_column_outlives_the_file_and_a_dropped_one_is_not_added() {
        let first = after(None, "{name: a, type: int32}, {name: b, type: int32}");
        let file = "{name: a, type: int32}";
        let fields = ["b", "_row", "A", "x"].map(|it| (it.to_owned(), it.to_uppercase())).into();
        let grown = after(Some(&first), file).with_new_columns(fields).unwrap();
        assert_eq!((grown.columns.len(), grown.fields.layout), (2, 2));
        assert_eq!(after(Some(&grown), file), grown);
    }

    #[test]
    fn only_a_type_that_holds_every_value_is_wider() {
        for (from, to, is_wider) in [
            ("int32", "float64", true),
            ("int64", "float64", false),
            ("int64", "decimal(19,0)", true),
            ("int32", "decimal(11,2)", false),
            ("decimal(9,2)", "decimal(10,3)", true),
            ("decimal(9,2)", "decimal(9,3)", false),
            ("date", "timestamp", false),
            ("array<struct<n: int32>>", "array<struct<n: int64>>", true),
            ("struct<n: int32>", "struct<m: int32>", false),
        ] {
            assert_eq!(widens(from.parse().unwrap(), to.parse().unwrap()), is_wider, "{from} {to}");
        }
    }
}
