//! Parquet files.

mod depth;

use std::io::Read;
use std::sync::Arc;

use ::parquet::arrow::ProjectionMask;
use ::parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use ::parquet::basic::{LogicalType, Type as PhysicalType};
use ::parquet::errors::ParquetError;
use ::parquet::file::reader::{ChunkReader, Length};
use ::parquet::schema::types::TypePtr;
use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, FieldRef, Schema, TimeUnit};
use bytes::Bytes;
use weir_dataset::Format;

use crate::Refusal;
use crate::batch::{self, Value};
use crate::block::Block;
use crate::compression::Allowance;
use crate::detected::Found;
use crate::input::{Cursor, Pages};
use crate::records::{Opened, Records};
use crate::request::{Heading, Request};

/// A list takes two of these levels. Far more would overflow the decoder's stack.
const MAX_SCHEMA_DEPTH: usize = 64;

impl Length for Pages {
    fn len(&self) -> u64 {
        self.size()
    }
}

impl ChunkReader for Pages {
    type T = Cursor;

    fn get_read(&self, start: u64) -> Result<Cursor, ParquetError> {
        Ok(self.cursor(start))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        // Checked first, since a damaged file may ask for more memory than there is.
        if length as u64 > self.size().saturating_sub(start) {
            return Err(ParquetError::EOF("it points past its own end".to_owned()));
        }
        let mut bytes = vec![0; length];
        self.cursor(start).read_exact(&mut bytes)?;
        Ok(bytes.into())
    }
}

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("Parquet file", cause)
}

/// A file's footer, read by Parquet's own types and not by hints from the program that wrote it.
fn footer(pages: &Pages) -> Result<ArrowReaderMetadata, Refusal> {
    if depth::exceeds(pages, MAX_SCHEMA_DEPTH).map_err(damaged)? {
        let way_out = "flatten them, or send them as JSON text";
        let message =
            format!("the file's fields nest more than {MAX_SCHEMA_DEPTH} deep; {way_out}");
        return Err(Refusal::new("too_deep", message));
    }
    let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
    ArrowReaderMetadata::load(pages, options).map_err(damaged)
}

pub(crate) fn open(request: &Arc<Request>, pages: &Pages) -> Result<Opened, Refusal> {
    let footer = footer(pages)?;
    let names: Vec<_> = footer.schema().fields().iter().map(|field| field.name()).collect();
    let headings: Arc<[Heading]> = request.headings(&names).into();
    request.check(&headings)?;
    let leaves = footer.parquet_schema().columns();
    request.check_width(leaves.len())?;

    let (mut rows, mut expanded_bytes, mut row_bytes) = (0_u64, 0_u64, 1_u64);
    for group in footer.metadata().row_groups() {
        let sizes = group.columns().iter().map(|chunk| chunk.uncompressed_size().unsigned_abs());
        let size_bytes = sizes.fold(0, u64::saturating_add);
        rows = rows.saturating_add(group.num_rows().unsigned_abs());
        expanded_bytes = expanded_bytes.saturating_add(size_bytes);
        row_bytes = row_bytes.max(size_bytes / group.num_rows().unsigned_abs().max(1));
    }
    Allowance::new(pages.size(), request.limits.decompression_ratio).check(expanded_bytes)?;
    let row_bytes = row_bytes.saturating_add(leaves.len() as u64 * 16);
    let batch_rows = (batch::MAX_BYTES / row_bytes).clamp(1, batch::MAX_ROWS) as usize;

    // INT96 fits no one Arrow type: nanoseconds wrap outside the years 1677 to 2262, and coarser
    // units drop digits. So such columns are read twice, and the two readings make the exact value.
    let is_int96 = |leaf: &usize| leaves[*leaf].physical_type() == PhysicalType::INT96;
    let root = |leaf| footer.parquet_schema().get_column_root_idx(leaf);
    let mut twice: Vec<_> = (0..leaves.len()).filter(is_int96).map(root).collect();
    twice.dedup();
    let pages = pages.interleaved(leaves.len() + twice.len());
    let read = |unit, mask| {
        let mut int96 = (0..leaves.len()).map(|leaf| is_int96(&leaf));
        let fields = footer.schema().fields().iter().map(|field| retype(field, unit, &mut int96));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let options = ArrowReaderOptions::new().with_schema(schema);
        let footer = ArrowReaderMetadata::try_new(Arc::clone(footer.metadata()), options)?;
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(pages.clone(), footer);
        builder.with_projection(mask).with_batch_size(batch_rows).build()
    };
    let mask = ProjectionMask::roots(footer.parquet_schema(), twice.iter().copied());
    let nanoseconds = (!twice.is_empty()).then(|| read(TimeUnit::Nanosecond, mask));
    let field = |(field, position): (&TypePtr, usize)| Field {
        twin: twice.binary_search(&position).ok(),
        is_uuid: field.get_basic_info().logical_type_ref() == Some(&LogicalType::Uuid),
    };
    let none = RecordBatch::new_empty(Arc::new(Schema::empty()));
    let records = Parquet {
        request: Arc::clone(request),
        headings: Arc::clone(&headings),
        batches: read(TimeUnit::Second, ProjectionMask::all()).map_err(damaged)?,
        nanoseconds: nanoseconds.transpose().map_err(damaged)?,
        fields: footer
            .parquet_schema()
            .root_schema()
            .get_fields()
            .iter()
            .zip(0..)
            .map(field)
            .collect(),
        batch: none.clone(),
        twin: none,
        index: 0,
        row: 0,
        rows,
    };
    let types = footer.schema().fields().iter().map(|field| field.data_type().clone()).collect();
    let found = Found { types, ..Found::new(Format::Parquet) };
    Ok(Opened { records: Box::new(records), headings, found })
}

/// The type to read a field as: INT96 in `unit`, and bytes as views, so that a long value in a
/// dictionary is not copied for every row that has it.
fn retype(field: &FieldRef, unit: TimeUnit, int96: &mut impl Iterator<Item = bool>) -> FieldRef {
    let data_type = match field.data_type() {
        DataType::List(item) => DataType::List(retype(item, unit, int96)),
        DataType::Map(entry, sorted) => DataType::Map(retype(entry, unit, int96), *sorted),
        DataType::Struct(fields) => {
            DataType::Struct(fields.iter().map(|field| retype(field, unit, int96)).collect())
        }
        leaf => match (int96.next(), leaf) {
            (Some(true), DataType::Timestamp(..)) => DataType::Timestamp(unit, None),
            (_, DataType::Utf8) => DataType::Utf8View,
            (_, DataType::Binary) => DataType::BinaryView,
            _ => leaf.clone(),
        },
    };
    Arc::new(field.as_ref().clone().with_data_type(data_type))
}

/// What a field's Arrow type leaves unsaid.
struct Field {
    /// Its position among the fields that are read twice.
    twin: Option<usize>,
    is_uuid: bool,
}

struct Parquet {
    request: Arc<Request>,
    headings: Arc<[Heading]>,
    batches: ParquetRecordBatchReader,
    /// The fields that hold INT96, again.
    nanoseconds: Option<ParquetRecordBatchReader>,
    fields: Vec<Field>,
    batch: RecordBatch,
    twin: RecordBatch,
    index: usize,
    row: u64,
    /// How many rows the footer promises.
    rows: u64,
}

impl Records for Parquet {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        while self.index == self.batch.num_rows() {
            let Some(batch) = self.batches.next() else {
                let cause = format!("it has {} of its {} rows", self.row, self.rows);
                return if self.row == self.rows { Ok(false) } else { Err(damaged(cause)) };
            };
            (self.batch, self.index) = (batch.map_err(damaged)?, 0);
            if let Some(twin) = self.nanoseconds.as_mut().and_then(Iterator::next) {
                self.twin = twin.map_err(damaged)?;
            }
        }
        let index = self.index;
        self.index += 1;
        self.row += 1;

        let values = self.batch.columns().iter().zip(&self.fields).map(|(array, field)| {
            let twin = field.twin.map(|twin| self.twin.column(twin).as_ref());
            (Value { array: array.as_ref(), twin, index }, field.is_uuid)
        });
        let room_bytes = self.request.limits.record_size_bytes;
        batch::push_row(block, self.row, &self.headings, values, room_bytes);
        Ok(true)
    }
}
