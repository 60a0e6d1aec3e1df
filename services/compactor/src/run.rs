//! One run: the files that it works on, and its manifest.

use std::sync::Arc;

use weir_dataset::{Definition, WriteMode};
use weir_lake::{Result, RunId, each};
use weir_ledger::{
    Dataset, DeltaTable, DeltaVersion, Manifest, Purpose, Scope, TableEntry, reserve::Reserve,
};
use weir_table::{DataFile, Part, Stats};

use crate::{clash, plan, rewrite, select::Ready};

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
    Staged(usize),
    /// The log, by this path.
    Log(String),
    Reserve(DataFile),
}

/// A file that a run may read.
pub(crate) struct Source {
    pub(crate) part: Part,
    pub(crate) stats: Stats,
    /// Where its rows are, or are headed for.
    pub(crate) home: Home,
    pub(crate) listed: Listed,
}

impl Source {
    pub(crate) fn pass(&self) -> Option<usize> {
        if let Listed::Staged(pass) = self.listed { Some(pass) } else { None }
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
    depends_on_rows: bool,
}

impl<'a> Run<'a> {
    pub(crate) async fn open(
        dataset: &'a Dataset,
        table: TableEntry,
        id: RunId,
        delta: &'a DeltaTable,
        read: &DeltaVersion,
        passes: Vec<Ready>,
    ) -> Result<Self> {
        // Another compactor may have written columns that are newer than our look at the catalog.
        let table =
            TableEntry { definition: table.definition.max(read.commit.note.definition), ..table };
        let definition = dataset.definition(table.definition).await?;
        let source = |file: &DataFile, home, listed| Source {
            part: file.part(),
            stats: file.stats(),
            home,
            listed,
        };
        let mut sources = Vec::new();
        for (pass, Ready { staged, .. }) in passes.iter().enumerate() {
            sources.extend(
                staged.rows.iter().map(|file| source(file, Home::Table, Listed::Staged(pass))),
            );
            sources.extend(
                staged.marks.iter().map(|file| source(file, Home::Marks, Listed::Staged(pass))),
            );
        }

        let rows_compete =
            !definition.key.is_empty() || definition.write.mode == WriteMode::Snapshot;
        let depends_on_rows = (rows_compete && !sources.is_empty())
            || passes.iter().any(|ready| ready.staged.scope != Scope::Nothing);
        if depends_on_rows {
            for (file, part) in read.files.values().zip(delta.parts(read)?) {
                sources.push(Source {
                    part,
                    stats: file.stats(),
                    home: Home::Table,
                    listed: Listed::Log(file.path.clone()),
                });
            }
            let Reserve { superseded, marks } = delta.reserve(read).await?;
            for (files, home) in [(superseded, Home::Superseded), (marks, Home::Marks)] {
                sources.extend(
                    files.iter().map(|file| source(file, home, Listed::Reserve(file.clone()))),
                );
            }
        }
        Ok(Self { dataset, delta, id, table, definition, passes, sources, depends_on_rows })
    }

    pub(crate) fn staged_bytes(&self) -> u64 {
        self.sources
            .iter()
            .filter(|source| source.pass().is_some())
            .map(|source| source.part.size_bytes)
            .sum()
    }

    /// The places in `sources` of those that `wanted` picks.
    pub(crate) fn sources_where(&self, wanted: impl Fn(&Source) -> bool) -> Vec<usize> {
        (0..self.sources.len()).filter(|place| wanted(&self.sources[*place])).collect()
    }

    /// Writes the run's files, and gives its manifest.
    pub(crate) async fn build(&self) -> Result<Manifest> {
        let plan =
            if self.depends_on_rows { plan::plan(self).await? } else { plan::Plan::default() };
        let outcomes = each(0..self.passes.len(), |pass| clash::outcome(self, pass, &plan));
        let (written, passes) = futures::try_join!(rewrite::rewrite(self, &plan.moves), outcomes)?;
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
