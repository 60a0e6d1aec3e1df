//! Takes items in any order.

use std::{borrow::Cow, convert::Infallible, io, marker::PhantomData, mem::take};

use grenad::{ChunkCreator, MergeFunction, Writer};
use tempfile::SpooledTempFile;
use weir_store::{Error, Memory, Result, blocking};

use crate::{Sorted, Spill, no_room};

/// Items are handed to another thread once they come to this much.
const HANDFUL_BYTES: usize = 1 << 20;

/// Gathers items, within half of what a step may hold. Of several with one key it keeps the first.
pub struct Sorter<T> {
    spool: Spool,
    handful: Handful,
    /// What has been handed over, if anything has.
    runs: Option<Box<Runs>>,
    items: PhantomData<fn(T)>,
}

type Runs = grenad::Sorter<KeepFirst, Spool>;

#[derive(Default)]
struct Handful {
    keys: Vec<u8>,
    values: Vec<u8>,
    /// Where each item ends in those.
    ends: Vec<(usize, usize)>,
}

impl<T: Spill> Sorter<T> {
    /// An empty one.
    pub fn new(memory: &Memory) -> Self {
        // The buffer grows by doubling, so it would overshoot any other size.
        let spool = Spool { buffer_bytes: 1 << (memory.step_bytes() / 4).max(1).ilog2() };
        Self { spool, handful: Handful::default(), runs: None, items: PhantomData }
    }

    /// Adds one.
    pub async fn push(&mut self, item: &T) -> Result<()> {
        let Handful { keys, values, ends } = &mut self.handful;
        item.write(keys, values).map_err(Error::internal)?;
        ends.push((keys.len(), values.len()));
        if keys.len() + values.len() >= HANDFUL_BYTES {
            let (handful, runs, spool) = (take(&mut self.handful), self.runs.take(), self.spool);
            self.runs = Some(blocking(move || handful.add_to(runs, spool)).await?);
        }
        Ok(())
    }

    /// Sorts them by their keys.
    pub async fn finish(self) -> Result<Sorted<T>> {
        let Self { spool, handful, runs, .. } = self;
        if runs.is_none() && handful.ends.is_empty() {
            return Ok(Sorted::new(None));
        }
        let merge = move || {
            let mut file = Writer::new(spool.create().map_err(no_room)?);
            handful.add_to(runs, spool)?.write_into_stream_writer(&mut file).map_err(no_room)?;
            file.into_inner().map_err(no_room)
        };
        Ok(Sorted::new(Some(blocking(merge).await?)))
    }
}

impl Handful {
    fn add_to(self, runs: Option<Box<Runs>>, spool: Spool) -> Result<Box<Runs>> {
        let mut runs = runs.unwrap_or_else(|| {
            let mut builder = grenad::Sorter::builder(KeepFirst);
            builder.dump_threshold(spool.buffer_bytes);
            builder.chunk_creator(spool).build().into()
        });
        let mut starts = (0, 0);
        for ends in self.ends {
            let (key, value) = (&self.keys[starts.0..ends.0], &self.values[starts.1..ends.1]);
            runs.insert(key, value).map_err(no_room)?;
            starts = ends;
        }
        Ok(runs)
    }
}

/// Makes files that stay in memory for as long as they are much smaller than a full buffer.
#[derive(Clone, Copy)]
struct Spool {
    buffer_bytes: usize,
}

impl ChunkCreator for Spool {
    type Chunk = SpooledTempFile;
    type Error = io::Error;

    fn create(&self) -> io::Result<SpooledTempFile> {
        Ok(SpooledTempFile::new(self.buffer_bytes / 4))
    }
}

struct KeepFirst;

impl MergeFunction for KeepFirst {
    type Error = Infallible;

    fn merge<'a>(&self, _: &[u8], values: &[Cow<'a, [u8]>]) -> Result<Cow<'a, [u8]>, Infallible> {
        Ok(values[0].clone())
    }
}
