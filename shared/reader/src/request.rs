//! What is wanted from a file, and which of its fields goes to which column.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::ops::Range;
use std::sync::Arc;

use weir_dataset::{Column, ColumnType, Definition, Feed, Limits, Source, header_key};

use crate::typing::Typer;
use crate::unchanged::always_given;
use crate::{Origin, Refusal, dms};

/// The part of a definition that splitting needs. The default has no columns, and so takes every
/// field of a file as undeclared.
#[derive(Debug, Default)]
pub(crate) struct Request {
    pub(crate) source: Source,
    pub(crate) limits: Limits,
    pub(crate) columns: Vec<Column>,
    pub(crate) origin: Origin,
    /// The text that a `key=value/` folder has for some columns, where the file has no such field.
    pub(crate) folders: BTreeMap<usize, String>,
    /// The destination of a whole record.
    pub(crate) root: Destination,
    /// In fixed-width text, where each wanted column lies.
    pub(crate) positions: Vec<Range<usize>>,
    /// One for each column, to tell a footer from a row.
    /// There are none unless a footer is declared.
    pub(crate) typers: Vec<Typer>,
    pub(crate) has_binary_or_nested: bool,
    /// Whether blocks also keep each record's fields as they are given.
    pub(crate) keeps_fields: bool,
    /// Whether a column that a record leaves out is unchanged, and so differs from a null.
    pub(crate) keeps_missing: bool,
    /// The [`header_key`] of each column that is read from a `path`.
    pub(crate) nested: HashSet<String>,
    /// The columns that a row needs to delete its key, if any row may.
    pub(crate) to_delete: HashSet<String>,
}

/// Where a value goes: to some columns whole, and in parts to those that have a `path`.
#[derive(Clone, Debug, Default)]
pub(crate) struct Destination {
    pub(crate) columns: Vec<usize>,
    pub(crate) parts: Vec<Destination>,
    keys: HashMap<String, usize>,
    /// How the dataset file spells the name that leads here.
    spellings: Vec<String>,
}

impl Destination {
    /// The position in `parts` of the field called `name`.
    pub(crate) fn part(&self, name: &str) -> Option<usize> {
        self.keys.get(&header_key(name)).copied()
    }

    /// Where the field called `name` goes.
    pub(crate) fn inner(&self, name: &str) -> Option<&Self> {
        self.part(name).map(|part| &self.parts[part])
    }

    /// Whether the dataset file has `name` for this field, to the letter.
    pub(crate) fn is_spelled(&self, name: &str) -> bool {
        self.spellings.iter().any(|spelling| spelling == name)
    }

    /// Whether a path takes this field for a list.
    pub(crate) fn is_indexed(&self) -> bool {
        self.keys.keys().any(|key| key.parse::<usize>().is_ok())
    }

    fn add(&mut self, path: &[String], column: usize) {
        let Some((step, rest)) = path.split_first() else {
            if !self.columns.contains(&column) {
                self.columns.push(column);
            }
            return;
        };
        let part = *self.keys.entry(header_key(step)).or_insert_with(|| {
            self.parts.push(Self::default());
            self.parts.len() - 1
        });
        self.parts[part].spellings.push(step.clone());
        self.parts[part].add(rest, column);
    }

    /// Every column that this feeds, whole or in part.
    pub(crate) fn reach(&self, found: &mut HashSet<usize>) {
        found.extend(&self.columns);
        self.parts.iter().for_each(|part| part.reach(found));
    }
}

/// A field that every row of a file has.
#[derive(Clone, Debug)]
pub(crate) struct Heading {
    /// Its name, made distinct: a blank one is `column_3`, and a second `note` is `note_2`.
    pub(crate) name: Arc<str>,
    pub(crate) destination: Destination,
}

impl Heading {
    pub(crate) fn is_undeclared(&self) -> bool {
        self.destination.columns.is_empty() && self.destination.parts.is_empty()
    }

    pub(crate) fn unnamed(position: usize) -> Self {
        Self { name: unnamed(position).into(), destination: Destination::default() }
    }
}

impl Request {
    pub(crate) fn new(definition: &Definition) -> Self {
        let mut root = Destination::default();
        for (index, column) in definition.columns.iter().enumerate().filter(|(_, c)| c.in_file()) {
            let name = column.path.as_ref().map_or_else(|| column.name.clone(), |p| p.join("."));
            for name in column.aliases.iter().cloned().chain([name]) {
                root.add(&[name], index);
            }
            if let Some(path) = &column.path {
                root.add(path, index);
            }
        }
        let (mut columns, always) = (definition.columns.clone(), always_given(definition));
        for column in columns.iter_mut().filter(|_| definition.write.keeps_absent()) {
            column.required &= always.contains(column.name.as_str());
        }
        let in_file = || definition.columns.iter().filter(|column| column.in_file());
        let footed = definition.columns.iter().filter(|_| definition.source.footer_lines > Some(0));
        Self {
            positions: in_file().filter_map(|column| column.position.clone()).collect(),
            typers: footed.map(|column| Typer::of(definition, column)).collect(),
            nested: in_file()
                .filter(|it| it.path.is_some())
                .map(|it| header_key(&it.name))
                .collect(),
            to_delete: needed_to_delete(definition).into_iter().map(str::to_owned).collect(),
            has_binary_or_nested: in_file()
                .any(|it| matches!(it.column_type, ColumnType::Binary | ColumnType::Nested(_))),
            source: definition.source.clone(),
            limits: definition.limits.clone(),
            keeps_missing: definition.write.keeps_absent(),
            columns,
            root,
            ..Self::default()
        }
    }

    /// For a file that came from `origin`.
    pub(crate) fn of(definition: &Definition, origin: Origin) -> Self {
        let mut request = Self { origin, ..Self::new(definition) };
        let is_dms = definition.source.changes == Some(Feed::Dms);
        let named = if is_dms { dms::fields(&request) } else { Vec::new() };
        for (key, value) in request.origin.fields().into_iter().chain(named).collect::<Vec<_>>() {
            for &column in request.root.inner(&key).iter().flat_map(|field| &field.columns) {
                request.columns[column].required = false;
                request.folders.insert(column, value.clone());
            }
        }
        request
    }

    /// Takes every field of a file as undeclared.
    pub(crate) fn of_any_fields(source: Source, positions: Vec<Range<usize>>) -> Self {
        Self { source, positions, ..Self::default() }
    }

    /// Whether a field of this name would feed a column.
    pub(crate) fn knows(&self, name: &str) -> bool {
        let key = header_key(name.trim_start_matches('\u{feff}'));
        self.root.keys.contains_key(&key) || self.nested.contains(&key)
    }

    /// The columns whose values are looked for in files.
    pub(crate) fn wanted(&self) -> impl Iterator<Item = (usize, &Column)> {
        self.columns.iter().enumerate().filter(|(_, column)| column.in_file())
    }

    /// Matches the names in a header with the columns. No column is fed by two fields.
    pub(crate) fn headings(&self, names: &[impl AsRef<str>]) -> Vec<Heading> {
        let names = distinct(names);
        let keys: Vec<_> = names.iter().map(|name| header_key(name)).collect();
        let positions: HashMap<_, _> = keys.iter().map(String::as_str).zip(0_usize..).collect();
        let mut destinations = vec![Destination::default(); names.len()];
        for (index, column) in self.wanted() {
            let find = |name: &String| positions.get(header_key(name).as_str()).copied();
            let nested = column.path.as_deref().and_then(|path| {
                let (first, rest) = path.split_first()?;
                let flattened = find(&path.join(".")).map(|field| (field, &[][..]));
                flattened.or_else(|| Some((find(first)?, rest)))
            });
            let named = || [&column.name].into_iter().chain(&column.aliases).find_map(find);
            if let Some((field, path)) = nested.or_else(|| Some((named()?, &[][..]))) {
                destinations[field].add(path, index);
            }
        }
        let heading = |(name, destination): (String, _)| Heading { name: name.into(), destination };
        names.into_iter().zip(destinations).map(heading).collect()
    }

    /// The headings of a file that has no header. If it is narrower than the dataset, it lacks the
    /// columns of its folders.
    pub(crate) fn headings_by_position(&self, width: usize) -> Vec<Heading> {
        let has_all = width >= self.wanted().count();
        let mut wanted = self.wanted().filter(|(it, _)| has_all || !self.folders.contains_key(it));
        let heading = |position| match wanted.next() {
            Some((index, column)) => Heading {
                name: column.name.as_str().into(),
                destination: Destination { columns: vec![index], ..Destination::default() },
            },
            None => Heading::unnamed(position),
        };
        (0..width).map(heading).collect()
    }

    /// The wanted columns that no heading feeds.
    pub(crate) fn absent(&self, headings: &[Heading]) -> Vec<&Column> {
        let mut found = HashSet::new();
        headings.iter().for_each(|heading| heading.destination.reach(&mut found));
        self.wanted().filter(|(index, _)| !found.contains(index)).map(|(_, c)| c).collect()
    }

    /// Refuses a header that is too wide, lacks a required column or has none of the columns.
    pub(crate) fn check(&self, headings: &[Heading]) -> Result<(), Refusal> {
        self.check_width(headings.len())?;
        let absent = self.absent(headings);
        let list = |columns: &[&Column]| {
            columns.iter().map(|column| format!("`{}`", column.name)).collect::<Vec<_>>().join(", ")
        };
        if !absent.is_empty() && absent.len() == self.wanted().count() {
            let message = format!(
                "the file has no header that names any of the dataset's columns ({}); \
                 add `aliases`, or set `source.delimiter` or `source.header: false`",
                list(&absent[..absent.len().min(10)])
            );
            return Err(Refusal::new("no_header", message));
        }
        // A file of deletes may have just the columns that those need.
        let is_spared = |column: &Column| !self.to_delete.contains(&column.name);
        let only_deletes = !self.to_delete.is_empty()
            && self.wanted().filter(|(_, it)| is_spared(it)).count()
                == absent.iter().filter(|it| is_spared(it)).count();
        let is_missed = |column: &&Column| needed(column) && !(only_deletes && is_spared(column));
        let required: Vec<_> = absent.into_iter().filter(is_missed).collect();
        if required.is_empty() {
            return Ok(());
        }
        let message = format!(
            "the header lacks the required {} {}; add it to the file, \
             or give the file's name for it under `aliases`",
            if required.len() == 1 { "column" } else { "columns" },
            list(&required)
        );
        Err(Refusal::new("missing_column", message))
    }

    /// In a format where only decoding a row shows where it ends, the largest that is sure to be
    /// passed. A larger one may refuse its file.
    pub(crate) fn largest_row_bytes(&self) -> usize {
        self.limits.record_size_bytes.max(Limits::default().record_size_bytes)
    }

    pub(crate) fn check_width(&self, width: usize) -> Result<(), Refusal> {
        let limit = self.limits.columns;
        if width <= limit {
            return Ok(());
        }
        let way_out = "remove some, or raise `limits.columns`";
        Err(Refusal::new("columns", format!("the file has more than {limit} columns; {way_out}")))
    }
}

/// Whether a header must have this column. An `expr` may supply a value that the file does not.
pub(crate) fn needed(column: &Column) -> bool {
    column.required && column.expr.is_none()
}

/// The columns that tell rows apart, which are the key and the order, and those they
/// are computed from.
pub(crate) fn identifying(definition: &Definition) -> HashSet<&str> {
    with_inputs(definition, definition.key.iter().chain(&definition.write.order_by))
}

/// The columns that a row needs to delete its key: none if no row may.
pub(crate) fn needed_to_delete(definition: &Definition) -> HashSet<&str> {
    let Some(condition) = &definition.write.delete_when else { return HashSet::new() };
    &identifying(definition) | &with_inputs(definition, condition.columns().iter())
}

fn with_inputs<'a>(
    definition: &'a Definition,
    names: impl Iterator<Item = &'a String>,
) -> HashSet<&'a str> {
    let mut names: HashSet<_> = names.map(String::as_str).collect();
    // A column is computed only from plain ones and those above it.
    for column in definition.columns.iter().rev() {
        if let Some(expr) = column.expr.as_ref().filter(|_| names.contains(column.name.as_str())) {
            names.extend(expr.columns().iter().map(String::as_str));
        }
    }
    names
}

fn unnamed(position: usize) -> String {
    format!("column_{}", position + 1)
}

/// Gives blank and repeated names ones that match no other.
fn distinct(names: &[impl AsRef<str>]) -> Vec<String> {
    let names = names.iter().map(|name| name.as_ref().trim_start_matches('\u{feff}').trim());
    let mut taken: HashSet<_> = names.clone().map(header_key).collect();
    let mut counts = HashMap::new();
    let rename = |(position, name): (usize, &str)| {
        let base = if name.is_empty() { unnamed(position) } else { name.to_owned() };
        let count = counts.entry(header_key(&base)).or_insert(0);
        loop {
            *count += 1;
            let candidate = if *count == 1 { base.clone() } else { format!("{base}_{count}") };
            if taken.insert(header_key(&candidate)) || candidate == name {
                return candidate;
            }
        }
    };
    names.enumerate().map(rename).collect()
}
