//! Drafts a dataset file from the files that it should load.

mod draft;
mod layout;
mod names;
mod nested;
mod positions;
mod profile;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use arrow::datatypes::DataType;
use weir_dataset::{ColumnType, DatasetName, Source, header_key};
use weir_value::Evidence;

use self::layout::Layout;
pub use self::names::plain_words;
use self::profile::{Probe, Profile};
use crate::block::{Block, Kind};
use crate::detected::Rescued;
use crate::footer::{self, TOTALS_ROW};
use crate::input::Pages;
use crate::records::Blocks;
use crate::request::{Heading, Request};
use crate::{Detected, Input, Origin, ReadError, Refusal};

/// Why no dataset file could be drafted.
#[derive(Debug, thiserror::Error)]
#[error("{file}: {error}")]
pub struct InferError {
    /// The name of the file at fault.
    pub file: String,
    /// What is wrong with it.
    pub error: ReadError,
}

/// Reads every row of the named files, and writes a commented dataset file that loads them.
///
/// No row is lost to the draft's types, unless the files themselves are ambiguous or broken, in
/// which case a comment says so. `source` has the `sheet`, `rows` and `members` to read, and
/// `folder_types` the types that are known of the values in `key=value` folders.
pub fn infer(
    name: &DatasetName,
    files: &[(String, Arc<dyn Input>)],
    source: &Source,
    folder_types: &[(String, ColumnType)],
) -> Result<String, InferError> {
    let is_empty_part = |input: &Arc<dyn Input>| {
        let opened = || Blocks::open(Pages::new(Arc::clone(input)), Arc::default());
        input.origin().is_part
            && matches!(opened(), Err(ReadError::Refused(refusal)) if refusal.code == "empty")
    };
    let with_text: Vec<_> = files.iter().filter(|(_, it)| !is_empty_part(it)).cloned().collect();
    let files = if with_text.is_empty() { files } else { &with_text };
    let layout = Layout::of(files, source)?;
    let mut survey = Survey::of(files, layout.clone())?;
    for other in layout.alternatives() {
        if survey.broken_rows() > 0
            && let Ok(other) = Survey::of(files, other)
            && other.broken_rows() < survey.broken_rows()
        {
            survey = other;
        }
    }
    for (name, column_type) in folder_types {
        let place = survey.positions.get(&header_key(name));
        place.inspect(|place| survey.fields[**place].profile.declare(*column_type));
    }
    if survey.layout.positions.is_empty() {
        survey
            .fields
            .retain(|it| !(it.is_unnamed && it.profile.is_empty() && it.totals.is_empty()));
    }
    if survey.fields.is_empty() {
        let message = "there is no field to make a column of; give a file with a header or a row";
        let names: Vec<_> = files.iter().map(|(file, _)| file.as_str()).collect();
        let error = Refusal::new("empty", message).into();
        return Err(InferError { file: names.join(", "), error });
    }
    Ok(draft::write(name, &survey))
}

/// The name that a draft gives the column of each of these `fields`.
pub fn column_names(fields: &[&str]) -> Vec<String> {
    names::safe(fields)
}

/// The [`header_key`]s of the fields in a file's first rows; none if it cannot be read.
pub fn field_keys(input: Arc<dyn Input>) -> BTreeSet<String> {
    let first =
        Blocks::open(Pages::new(input), Arc::default()).ok().and_then(|mut it| it.next()?.ok());
    first.iter().flat_map(|block| block.field_names()).map(header_key).collect()
}

/// What some files hold.
#[derive(Default)]
struct Survey {
    layout: Layout,
    files: Vec<File>,
    /// In the order in which they were first met.
    fields: Vec<Field>,
    /// Positions in `fields`, by [`header_key`].
    positions: HashMap<String, usize>,
    /// The sheets of workbooks that were not read.
    other_sheets: BTreeSet<String>,
    /// The fields of documents that lie beside their rows.
    beside_rows: BTreeSet<String>,
}

struct File {
    name: String,
    detected: Detected,
    has_header: bool,
    rows: u64,
    broken_rows: u64,
}

#[derive(Default)]
struct Field {
    /// As the first file to have it spells it.
    name: String,
    /// Whether that name is made up, as for the empty field after a trailing delimiter.
    is_unnamed: bool,
    profile: Profile,
    /// What it holds in rows of totals, which are not profiled.
    totals: BTreeSet<String>,
}

impl Survey {
    fn of(files: &[(String, Arc<dyn Input>)], layout: Layout) -> Result<Self, InferError> {
        let mut survey = Self { layout, ..Self::default() };
        for (file, input) in files {
            let pages = Pages::new(Arc::clone(input));
            survey.scan(file, pages).map_err(|error| InferError { file: file.clone(), error })?;
        }
        // Last, so that in a file without a header each field keeps its place.
        let own = survey.fields.len();
        for (file, input) in
            files.iter().filter(|_| survey.layout.positions.is_empty()).collect::<Vec<_>>()
        {
            let added = survey.add_folders(&input.origin(), own);
            added.map_err(|refusal| InferError { file: file.clone(), error: refusal.into() })?;
        }
        Ok(survey)
    }

    /// Takes in the values of a file's `key=value/` folders, but for the `own` fields of the files.
    fn add_folders(&mut self, origin: &Origin, own: usize) -> Result<(), Refusal> {
        let request = self.layout.request();
        let (probe, mut block) =
            (Probe::new(&request.source.nulls), Block::new(&request, &Arc::default(), 1));
        for (key, value) in origin.fields() {
            let field = self.field(&request, &key)?;
            if field >= own && !value.is_empty() {
                let (cell, profile) =
                    (block.store(Kind::Text, &value), &mut self.fields[field].profile);
                profile.add(&probe, &block, cell, true);
                profile.end_file(true);
            }
        }
        Ok(())
    }

    fn broken_rows(&self) -> u64 {
        self.files.iter().map(|file| file.broken_rows).sum()
    }

    fn scan(&mut self, name: &str, pages: Pages) -> Result<(), ReadError> {
        let request = self.layout.request();
        let mut blocks = Blocks::open(pages, Arc::clone(&request))?;
        let has_header = blocks.found.has_header;
        if let Some(other) = self.files.first().filter(|other| other.has_header != has_header) {
            let message = format!(
                "only one of this file and {} has a header; make a dataset for each kind",
                other.name
            );
            return Err(Refusal::new("mixed_headers", message).into());
        }
        let types = blocks.found.types.clone();
        for (position, heading) in blocks.headings.iter().enumerate() {
            let field = self.field(&request, &heading.name)?;
            let field = &mut self.fields[field];
            field.is_unnamed = has_header && heading.name == Heading::unnamed(position).name;
            // The type of a union is that of its values.
            if let Some(data_type) =
                types.get(position).filter(|it| !matches!(it, DataType::Union(..)))
            {
                field.profile.stored_as(column_type(data_type));
            }
        }

        let probe = Probe::new(&request.source.nulls);
        let (mut rows, mut broken_rows) = (0, 0);
        let mut known: HashMap<Arc<str>, usize> = HashMap::new();
        for block in blocks.by_ref() {
            let block = block?;
            // Bounds the spellings that are remembered.
            known.clear();
            for record in &block.records {
                rows += 1;
                if record.fault.as_ref().is_some_and(|fault| fault.rule == TOTALS_ROW)
                    && let Some((name, label)) = footer::totals(&block)
                {
                    let field = self.field(&request, name)?;
                    self.fields[field].totals.insert(label.to_owned());
                    continue;
                }
                broken_rows += u64::from(record.fault.is_some());
                for (name, cell) in block.extras(record) {
                    let field = match known.get(name) {
                        Some(field) => *field,
                        None => {
                            *known.entry(Arc::clone(name)).or_insert(self.field(&request, name)?)
                        }
                    };
                    self.fields[field].profile.add(&probe, &block, *cell, types.is_empty());
                }
            }
        }
        self.other_sheets.extend(blocks.found.other_sheets.iter().cloned());
        self.beside_rows.extend(blocks.found.rows.iter().flat_map(|rows| rows.beside.clone()));
        let dot_is_usual = blocks.found.dot_is_usual();
        self.fields.iter_mut().for_each(|field| field.profile.end_file(dot_is_usual));
        let detected = Detected::new(&blocks, Evidence::default(), &Rescued::default());
        self.files.push(File { name: name.to_owned(), detected, has_header, rows, broken_rows });
        Ok(())
    }

    /// The position of the field with this name, which is added if it is new.
    fn field(&mut self, request: &Request, name: &str) -> Result<usize, Refusal> {
        let position = *self.positions.entry(header_key(name)).or_insert(self.fields.len());
        if position == self.fields.len() {
            request.check_width(position + 1)?;
            self.fields.push(Field { name: name.to_owned(), ..Field::default() });
        }
        Ok(position)
    }
}

/// The column type that holds every value of a Parquet or Avro field.
fn column_type(data_type: &DataType) -> ColumnType {
    let leaf = |leaf: &DataType| {
        Some(match leaf {
            DataType::UInt64 => ColumnType::Decimal { precision: 20, scale: 0 },
            // Older writers do not say that their strings are text, so the values must tell.
            _ if leaf == data_type && leaf.is_binary() => ColumnType::String,
            _ if leaf.is_nested() => ColumnType::Json,
            _ => weir_dataset::column_type(leaf).unwrap_or(ColumnType::String),
        })
    };
    weir_dataset::nested_type(data_type, &leaf).unwrap_or(ColumnType::Json)
}
