//! Avro container files.

mod container;
mod schema;

use std::io::{self, BufReader, Read};
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::DataType;
use arrow_avro::errors::AvroError;
use arrow_avro::reader::{Decoder, DecoderMode, ReaderBuilder, read_header_info};
use arrow_avro::schema::{AvroSchema, Fingerprint, FingerprintAlgorithm, SchemaStore};
use weir_dataset::Format;

use self::container::Container;
use crate::Refusal;
use crate::batch::{self, Value};
use crate::block::Block;
use crate::compression::{Allowance, Stream};
use crate::content::Content;
use crate::detected::Found;
use crate::records::{Opened, Records};
use crate::request::{Heading, Request};

const MAX_HEADER_BYTES: u64 = 16 << 20;

fn damaged(cause: impl std::fmt::Display) -> Refusal {
    Refusal::damaged("Avro file", cause)
}

fn unreadable(error: io::Error) -> Refusal {
    Refusal::from_io("Avro file", error)
}

fn row_too_large(request: &Request) -> Refusal {
    let (limit, way_out) =
        (request.largest_row_bytes(), "shorten it, or raise `limits.record_size`");
    Refusal::new("record_size", format!("a row is larger than {limit} bytes; {way_out}"))
}

pub(crate) fn open(request: &Arc<Request>, content: &Content) -> Result<Opened, Refusal> {
    let mut file = BufReader::new(content.stream()?);
    let header = read_header_info(file.by_ref().take(MAX_HEADER_BYTES)).map_err(damaged)?;
    let written = header.writer_schema().map_err(damaged)?;
    let (schema, row_bytes) = schema::prepare(&written.json_string, request)?;
    let mut store = SchemaStore::new_with_type(FingerprintAlgorithm::Id);
    store.set(Fingerprint::Id(0), AvroSchema::new(schema)).map_err(damaged)?;
    let batch_rows = (batch::MAX_BYTES / row_bytes.max(1) as u64).clamp(1, batch::MAX_ROWS);
    let decoder = ReaderBuilder::new()
        .with_writer_schema_store(store)
        .with_decoder_mode(DecoderMode::UnframedDatum)
        .with_batch_size(batch_rows as usize)
        .build_decoder()
        .map_err(|error| Refusal::unsupported(&format!("Avro with an unusual schema ({error})")))?;

    let schema = decoder.schema();
    let names: Vec<_> = schema.fields().iter().map(|field| field.name()).collect();
    let headings: Arc<[Heading]> = request.headings(&names).into();
    request.check(&headings)?;
    let uuids = schema.fields().iter().map(|field| {
        *field.data_type() == DataType::FixedSizeBinary(16)
            && field.metadata().get("logicalType").is_some_and(|name| name == "uuid")
    });
    let types = schema.fields().iter().map(|field| field.data_type().clone()).collect();
    let records = Avro {
        request: Arc::clone(request),
        headings: Arc::clone(&headings),
        uuids: uuids.collect(),
        container: Container::new(file, &header)
            .map_err(|error| Refusal::unsupported(&format!("Avro in a rare codec ({error})")))?,
        decoder,
        block: None,
        due_rows: 0,
        window: Vec::new(),
        decoded: 0,
        allowance: content.allowance,
        expanded_bytes: 0,
        batch: RecordBatch::new_empty(Arc::clone(&schema)),
        index: 0,
        row: 0,
    };
    Ok(Opened {
        records: Box::new(records),
        headings,
        found: Found { types, ..Found::new(Format::Avro) },
    })
}

struct Avro {
    request: Arc<Request>,
    headings: Arc<[Heading]>,
    uuids: Vec<bool>,
    container: Container,
    decoder: Decoder,
    /// What the window does not yet have of the current block, if anything.
    block: Option<Stream>,
    /// How many rows that block has left.
    due_rows: u64,
    window: Vec<u8>,
    /// How much of the window has been decoded.
    decoded: usize,
    allowance: Allowance,
    expanded_bytes: u64,
    batch: RecordBatch,
    index: usize,
    row: u64,
}

impl Avro {
    fn next_batch(&mut self) -> Result<Option<RecordBatch>, Refusal> {
        let full = self.expanded_bytes + batch::MAX_BYTES;
        while !self.decoder.batch_is_full() && self.expanded_bytes < full {
            self.fill()?;
            let rest = &self.window[self.decoded..];
            if self.due_rows == 0 {
                if !rest.is_empty() {
                    return Err(damaged("a block has more than its rows"));
                }
                let Some((rows, block)) = self.container.next_block().map_err(unreadable)? else {
                    break;
                };
                (self.due_rows, self.block) = (rows, Some(block));
                continue;
            }
            let size_bytes = self.decoder.decode(rest).map_err(|error| match error {
                AvroError::EOF(_) if self.block.is_some() => row_too_large(&self.request),
                error => damaged(error),
            })?;
            self.due_rows -= 1;
            self.decoded += size_bytes;
            // A row of nulls may take no bytes at all, and a block may claim any number of them.
            self.expanded_bytes += size_bytes.max(1) as u64;
            self.allowance.check(self.expanded_bytes)?;
        }
        self.decoder.flush().map_err(damaged)
    }

    /// Keeps a whole row in the window, as the decoder cannot take back half of one.
    fn fill(&mut self) -> Result<(), Refusal> {
        let wanted = self.request.largest_row_bytes();
        let is_low = self.window.len() - self.decoded < wanted;
        let Some(block) = self.block.as_mut().filter(|_| is_low) else { return Ok(()) };
        self.window.drain(..std::mem::take(&mut self.decoded));
        if block.take(wanted as u64).read_to_end(&mut self.window).map_err(unreadable)? < wanted {
            self.block = None;
        }
        Ok(())
    }
}

impl Records for Avro {
    fn push_next(&mut self, block: &mut Block) -> Result<bool, Refusal> {
        if self.index == self.batch.num_rows() {
            let Some(batch) = self.next_batch()? else { return Ok(false) };
            (self.batch, self.index) = (batch, 0);
        }
        let index = self.index;
        self.index += 1;
        self.row += 1;
        let values = self.batch.columns().iter().map(|array| Value {
            array: array.as_ref(),
            twin: None,
            index,
        });
        let values = values.zip(self.uuids.iter().copied());
        let room_bytes = self.request.limits.record_size_bytes;
        batch::push_row(block, self.row, &self.headings, values, room_bytes);
        Ok(true)
    }
}
