//! What a file's name and folders add to its rows.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};
use arrow::util::display::array_value_to_string;
use bytes::Bytes;
use percent_encoding::percent_decode_str;
use weir_dataset::{Definition, system};

use crate::block::Kind;
use crate::input::Pages;
use crate::records::Blocks;
use crate::request::Request;
use crate::{Input, ReadError};

/// What Hive and its likes write in a folder's name for no value.
const NULL: &str = "__HIVE_DEFAULT_PARTITION__";

/// Where a file came from.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// The name that its rows have in `_source`.
    pub source: String,
    /// The folders that this name leaves out, each with its `/`.
    pub above: String,
    /// Whether it is one of the parts that a marker closes, any of which may be empty.
    pub is_part: bool,
}

impl Origin {
    /// The same bytes, known to come from here.
    pub fn of(self, input: Arc<dyn Input>) -> Arc<dyn Input> {
        Arc::new(Located { is_cleaned: input.is_cleaned(), input, origin: self })
    }

    /// The key and the value of each `key=value/` folder, outermost first. No value is empty text.
    pub(crate) fn fields(&self) -> Vec<(String, String)> {
        let decoded =
            |text: &str| percent_decode_str(text).decode_utf8().unwrap_or(text.into()).into_owned();
        let folders = self.above.split_inclusive('/').chain(self.source.split_inclusive('/'));
        let field = |folder: &str| {
            let (key, value) = folder.strip_suffix('/')?.split_once('=')?;
            (!key.is_empty())
                .then(|| (decoded(key), decoded(if value == NULL { "" } else { value })))
        };
        folders.filter_map(field).collect()
    }

    /// Whether it may add anything to the rows of `definition`. This reads no file.
    pub fn matters_to(&self, definition: &Definition) -> bool {
        let has_folders = !self.fields().is_empty();
        definition.columns.iter().any(|column| column.reads_source())
            || has_folders && !Request::of(definition, self.clone()).folders.is_empty()
    }
}

/// The same bytes, known to be what [`clean`](crate::clean) made of a file.
pub fn as_cleaned(input: Arc<dyn Input>) -> Arc<dyn Input> {
    Arc::new(Located { origin: input.origin(), input, is_cleaned: true })
}

struct Located {
    input: Arc<dyn Input>,
    origin: Origin,
    is_cleaned: bool,
}

impl Input for Located {
    fn size(&self) -> u64 {
        self.input.size()
    }

    fn read(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.input.read(range)
    }

    fn origin(&self) -> Origin {
        self.origin.clone()
    }

    fn is_cleaned(&self) -> bool {
        self.is_cleaned
    }
}

/// What a file's origin adds to its rows, by column.
/// Equal bytes give equal rows if this is equal too.
///
/// It reads the first rows. The error is the input's own.
pub fn added_by_origin(
    input: Arc<dyn Input>,
    definition: &Definition,
) -> io::Result<BTreeMap<String, String>> {
    let Request { origin, folders, .. } = Request::of(definition, input.origin());
    let mut added = BTreeMap::new();
    if !folders.is_empty() {
        // Without the folders, to see which of their columns the file has itself.
        let mut request = Request::new(definition);
        request.columns.iter_mut().for_each(|column| column.required = false);
        let first = Blocks::open(Pages::new(input), Arc::new(request))
            .and_then(|mut blocks| Ok((blocks.next().transpose()?, blocks)));
        let first = match first {
            Err(ReadError::Input(cause)) => return Err(cause),
            first => first.ok(),
        };
        for (column, text) in folders {
            let is_in_file = first.as_ref().is_some_and(|(block, blocks)| {
                let mut cells = block.iter().flat_map(|block| &block.columns[column]);
                let is_named =
                    blocks.headings.iter().any(|it| it.destination.columns.contains(&column));
                is_named && blocks.has_header() || cells.all(|cell| cell.kind != Kind::Missing)
            });
            added.extend((!is_in_file).then(|| (definition.columns[column].name.clone(), text)));
        }
    }
    for column in definition.columns.iter().filter(|column| column.reads_source()) {
        let alone = column.expr.as_ref().filter(|expr| expr.columns().len() == 1);
        let value = alone.and_then(|expr| {
            let batch = RecordBatch::try_from_iter([(system::SOURCE, repeated(&origin.source, 1))]);
            array_value_to_string(&expr.evaluate(&batch.ok()?).ok()?.values, 0).ok()
        });
        added.insert(column.name.clone(), value.unwrap_or_else(|| origin.source.clone()));
    }
    Ok(added)
}

pub(crate) fn repeated(source: &str, rows: usize) -> ArrayRef {
    Arc::new(StringArray::new_repeated(source, rows))
}
