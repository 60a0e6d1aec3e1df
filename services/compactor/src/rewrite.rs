//! Writes the staged rows, and the stored files that lose a row, to where the rows now belong.

use std::collections::BTreeMap;

use arrow::{array::BooleanArray, compute::filter_record_batch};
use futures::TryStreamExt;
use weir_lake::{Error, Result};
use weir_ledger::reserve::{Mark, Reserve, marks_schema};
use weir_table::{DataFile, FileWriter, Partition, conform};

use crate::{
    plan::Move,
    run::{Home, Listed, Run, Source},
    scan::{Spot, batches},
};

/// Reserve files below this size are merged once there are this many of one kind.
const SMALL_BYTES: u64 = 4 << 20;
const SMALL_FILES: usize = 8;

pub(crate) struct Written {
    pub(crate) adds: Vec<DataFile>,
    pub(crate) removes: Vec<String>,
    pub(crate) reserve: Option<Reserve>,
}

pub(crate) async fn rewrite(run: &Run<'_>, moves: &BTreeMap<Spot, Move>) -> Result<Written> {
    let moves_of = |source: usize| {
        moves.range(
            Spot { source: source as u32, place: 0 }..=Spot {
                source: source as u32,
                place: u32::MAX,
            },
        )
    };
    let is_small_reserve = |source: &Source| {
        matches!(source.listed, Listed::Reserve(_)) && source.part.size_bytes < SMALL_BYTES
    };
    let is_crowded = |home| {
        run.sources.iter().filter(|source| source.home == home && is_small_reserve(source)).count()
            >= SMALL_FILES
    };
    let is_touched = |(place, source): (usize, &Source)| {
        source.pass().is_some()
            || moves_of(place).next().is_some()
            || (is_small_reserve(source) && is_crowded(source.home))
    };
    let touched: Vec<bool> = run.sources.iter().enumerate().map(is_touched).collect();
    let keeps_a_row = |place: usize| {
        moves_of(place).filter(|(_, to)| **to == Move::Drop).count() as u64
            != run.sources[place].stats.num_records
    };
    let to_read: Vec<usize> =
        (0..touched.len()).filter(|place| touched[*place] && keeps_a_row(*place)).collect();

    let [adds, superseded, marks] = route(run, &to_read, moves).await?;
    let mut reserve_changed = !superseded.is_empty() || !marks.is_empty();
    let (mut reserve, mut removes) = (Reserve { superseded, marks }, Vec::new());
    for (source, touched) in run.sources.iter().zip(touched) {
        match (&source.listed, touched) {
            (Listed::Log(path), true) => removes.push(path.clone()),
            (Listed::Reserve(_), true) => reserve_changed = true,
            (Listed::Reserve(file), false) if source.home == Home::Marks => {
                reserve.marks.push(file.clone())
            }
            (Listed::Reserve(file), false) => reserve.superseded.push(file.clone()),
            _ => {}
        }
    }
    Ok(Written { adds, removes, reserve: reserve_changed.then_some(reserve) })
}

/// Writes the rows of `sources`, and gives the new files of the table, the superseded and the marks.
async fn route(
    run: &Run<'_>,
    sources: &[usize],
    moves: &BTreeMap<Spot, Move>,
) -> Result<[Vec<DataFile>; 3]> {
    let (definition, folder) = (&run.definition, run.delta.log.keys().run(run.id));
    // Names that begin with an underscore are hidden from Delta's own clean-up.
    let writer =
        |stem, partitions| FileWriter::new(run.dataset.store(), folder.clone(), stem, partitions);
    let (mut table, mut superseded, mut marks) = (
        writer("part", definition.partition_columns()),
        writer("_superseded", vec![]),
        writer("_marks", vec![]),
    );
    let size_bytes = sources.iter().map(|source| run.sources[*source].part.size_bytes).sum();
    let gauge = run.dataset.lake.meter().begin(format!("writing {}", run.dataset.name), size_bytes);

    let table_schema = definition.table_schema();
    let mut batches = batches(run, sources, &marks_schema(definition));
    while let Some((first, batch)) = batches.try_next().await? {
        let source = &run.sources[first.source as usize];
        let mut ways = vec![Move::To(source.home); batch.num_rows()];
        for (spot, to) in
            moves.range(first..Spot { place: first.place + batch.num_rows() as u32, ..first })
        {
            ways[(spot.place - first.place) as usize] = *to;
        }
        let data = conform(&batch, &table_schema, &Partition::new()).map_err(Error::internal)?;
        for way in
            [Move::To(Home::Table), Move::To(Home::Superseded), Move::To(Home::Marks), Move::Bury]
                .into_iter()
                .filter(|way| ways.contains(way))
        {
            let going = |rows| {
                filter_record_batch(
                    rows,
                    &BooleanArray::from_iter(ways.iter().map(|to| *to == way)),
                )
                .map_err(Error::internal)
            };
            match way {
                Move::To(Home::Table) => table.write(&going(&data)?).await?,
                Move::To(Home::Superseded) => superseded.write(&going(&data)?).await?,
                Move::To(Home::Marks) => marks.write(&going(&batch)?).await?,
                _ => marks.write(&Mark::Tombstone.on(&going(&data)?, definition)?).await?,
            }
        }
        gauge.advance(
            source.part.size_bytes * batch.num_rows() as u64 / source.stats.num_records.max(1),
        );
    }
    Ok(futures::try_join!(table.finish(), superseded.finish(), marks.finish())?.into())
}
