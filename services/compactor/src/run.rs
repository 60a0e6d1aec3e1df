//! One run: the files that it works on, and its manifest.

use std::sync::Arc;

use weir_dataset::{Definition, WriteMode};
use weir_lake::{Error, Result, RunId, each};
use weir_ledger::{
    Dataset, DeltaTable, DeltaVersion, Manifest, Purpose, Scope, TableEntry, reserve::Reserve,
};
use weir_table::{DataFile, Part, Stats};

use crate::{
    clash::Book,
    plan, rewrite,
    rivals::Remembered,
    select::Ready,
    spots::{Moves, Spots},
};

/// Where a row is kept.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Table,
    Superseded,
    Marks,
}

/// What lists a file.
pub(crate) enum Listed {
    /// The pass at this place in the run.
    Staged(usize, DataFile),
    /// The log, by this path.
    Log(String),
    Reserve(DataFile),
}

/// A file that a run may read.
pub(crate) struct Source {
    pub(crate) part: Part,
    pub(crate) stats: Stats,
    pub(crate) rows: u32,
    /// Where its rows are, or are headed for.
    pub(crate) home: Home,
    pub(crate) listed: Listed,
}

impl Source {
    fn new(part: Part, stats: Stats, home: Home, listed: Listed) -> Result<Self> {
        // No file is empty, so 0 means that its statistics could not be read.
        let rows = u32::try_from(stats.num_records).ok().filter(|rows| *rows > 0);
        let rows =
            rows.ok_or_else(|| Error::damaged(&part.key, "its number of rows is not known"))?;
        Ok(Self { part, stats, rows, home, listed })
    }

    pub(crate) fn pass(&self) -> Option<usize> {
        if let Listed::Staged(pass, _) = self.listed { Some(pass) } else { None }
    }
}

pub(crate) struct Run<'a> {
    pub(crate) dataset: &'a Dataset,
    pub(crate) delta: &'a DeltaTable,
    pub(crate) id: RunId,
    table: TableEntry,
    /// The table's newest, which has the columns of every pass.
    pub(crate) definition: Arc<Definition>,
    pub(crate) passes: Vec<Ready>,
    /// The staged files in order, and then those stored, if the run depends on them.
    pub(crate) sources: Vec<Source>,
    pub(crate) depends_on_rows: bool,
    pub(crate) remembered: &'a Remembered,
}

impl<'a> Run<'a> {
    pub(crate) async fn open(
        dataset: &'a Dataset,
        table: TableEntry,
        id: RunId,
        delta: &'a DeltaTable,
        read: &DeltaVersion,
        passes: Vec<Ready>,
        remembered: &'a Remembered,
    ) -> Result<Self> {
        // Another compactor may have written columns that are newer than our look at the catalog.
        let table =
            TableEntry { definition: table.definition.max(read.commit.note.definition), ..table };
        let definition = dataset.definition(table.definition).await?;
        let source =
            |file: &DataFile, home, listed| Source::new(file.part(), file.stats(), home, listed);
        let mut sources = Vec::new();
        for (pass, Ready { staged, .. }) in passes.iter().enumerate() {
            for (files, home) in [(&staged.rows, Home::Table), (&staged.marks, Home::Marks)] {
                for file in files {
                    sources.push(source(file, home, Listed::Staged(pass, file.clone()))?);
                }
            }
        }

        let rows_compete =
            !definition.key.is_empty() || definition.write.mode == WriteMode::Snapshot;
        let depends_on_rows = (rows_compete && !sources.is_empty())
            || passes.iter().any(|ready| ready.staged.scope != Scope::Nothing);
        if depends_on_rows {
            for (file, part) in read.files.values().zip(delta.parts(read)?) {
                let listed = Listed::Log(file.path.clone());
                sources.push(Source::new(part, file.stats(), Home::Table, listed)?);
            }
            let Reserve { superseded, marks } = delta.reserve(read).await?;
            for (files, home) in [(superseded, Home::Superseded), (marks, Home::Marks)] {
                for file in files {
                    sources.push(source(&file, home, Listed::Reserve(file.clone()))?);
                }
            }
        }
        Ok(Self {
            dataset,
            delta,
            id,
            table,
            definition,
            passes,
            sources,
            depends_on_rows,
            remembered,
        })
    }

    pub(crate) fn staged_bytes(&self) -> u64 {
        self.bytes_where(|source| source.pass().is_some())
    }

    /// At most how much it rewrites. A plain load into an append table leaves stored files alone.
    pub(crate) fn rewritable_bytes(&self) -> u64 {
        let only_adds = self.definition.write.mode == WriteMode::Append
            && self.passes.iter().all(|ready| ready.staged.scope == Scope::Nothing);
        self.bytes_where(|source| source.pass().is_some() || !only_adds)
    }

    fn bytes_where(&self, wanted: impl Fn(&Source) -> bool) -> u64 {
        self.sources.iter().filter(|it| wanted(it)).map(|source| source.part.size_bytes).sum()
    }

    /// The places in `sources` of those that `wanted` picks.
    pub(crate) fn sources_where(&self, wanted: impl Fn(&Source) -> bool) -> Vec<u32> {
        (0..).zip(&self.sources).filter(|(_, it)| wanted(it)).map(|(place, _)| place).collect()
    }

    /// Every row of the sources that `wanted` picks.
    pub(crate) fn all_rows_where(&self, wanted: impl Fn(&Source) -> bool) -> Spots {
        let mut rows = Spots::default();
        for source in self.sources_where(wanted) {
            rows.insert_all(source, self.sources[source as usize].rows);
        }
        rows
    }

    /// Whether the pass at this place staged its rows in the columns that the run writes.
    pub(crate) fn has_columns_of(&self, pass: usize) -> bool {
        self.passes[pass].pass.definition == self.table.definition
    }

    /// Fetches as many loose files as there is room for, since each is read for its keys first.
    async fn hold_loose(&mut self) -> Result<()> {
        let (store, mut room_bytes) =
            (self.dataset.store(), self.dataset.lake.memory().step_bytes() / 8);
        let loose = self.sources.iter_mut().map(|it| &mut it.part).filter(|part| part.is_loose());
        let fitting = loose.map_while(|part| {
            room_bytes = room_bytes.checked_sub(part.size_bytes as usize)?;
            Some(part)
        });
        each(fitting.collect::<Vec<_>>(), |part| part.hold(store)).await.map(drop)
    }

    /// Writes the run's files, and gives its manifest.
    pub(crate) async fn build(&mut self) -> Result<Manifest> {
        self.hold_loose().await?;
        self.write().await
    }

    async fn write(&self) -> Result<Manifest> {
        let mut books = each(&self.passes, |ready| Book::open(self, ready)).await?;
        let moves = match self.depends_on_rows {
            true => plan::plan(self, &mut books).await?,
            false => Moves::default(),
        };
        let written = rewrite::rewrite(self, &moves).await?;
        let passes = books.into_iter().map(|book| book.outcome).collect();
        let inputs: Vec<_> =
            self.passes.iter().map(|ready| (&ready.pass, &ready.delivery.hash)).collect();
        Ok(Manifest {
            depends_on_rows: self.depends_on_rows,
            adds: written.adds,
            removes: written.removes,
            reserve: written.reserve,
            passes,
            ..Manifest::new(self.id, self.table, &self.definition, Purpose::Passes, inputs)?
        })
    }
}
