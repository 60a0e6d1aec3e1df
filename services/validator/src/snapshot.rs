//! The date of a snapshot: the one value that its rows have in the `order_by` column.

use arrow::{
    array::{Array, ArrayRef, RecordBatch, StringArray},
    buffer::BooleanBuffer,
    compute::{cast, kernels::cmp::neq},
    util::display::array_value_to_string,
};
use weir_dataset::{WriteMode, arrow_type};
use weir_reader::{Refusal, added_by_origin};
use weir_store::{Error, Result, blocking};

use crate::work::Work;

/// What the rows so far say.
#[derive(Default)]
pub(crate) struct SnapshotDate {
    accepted: Option<ArrayRef>,
    /// That of a rejected row, which may be all there is.
    rejected: Option<ArrayRef>,
}

fn column<'w>(work: &'w Work<'_>) -> Option<&'w str> {
    let write = &work.definition.write;
    write.order_by.first().filter(|_| write.mode == WriteMode::Snapshot).map(String::as_str)
}

impl SnapshotDate {
    /// Takes in more `rows`, or says why they are of no one snapshot.
    pub(crate) fn add(
        &mut self,
        work: &Work<'_>,
        rows: &RecordBatch,
        is_accepted: &BooleanBuffer,
    ) -> Result<Option<Refusal>> {
        let Some((name, dates)) = column(work).map(|name| (name, &rows[name])) else {
            return Ok(None);
        };
        let first_of = |row: Option<usize>| row.map(|row| dates.slice(row, 1));
        self.rejected = self
            .rejected
            .take()
            .or_else(|| first_of((0..dates.len()).find(|row| dates.is_valid(*row))));
        self.accepted = self.accepted.take().or_else(|| first_of(is_accepted.set_indices().next()));
        let Some(date) = &self.accepted else { return Ok(None) };
        let differs = neq(dates, &arrow::array::Scalar::new(date)).map_err(Error::internal)?;
        let Some(row) = (differs.values() & is_accepted).set_indices().next() else {
            return Ok(None);
        };
        let [one, other] = [(date, 0), (dates, row)]
            .map(|(it, row)| array_value_to_string(it, row).unwrap_or_default());
        let message = format!(
            "a snapshot has one date, and its rows have both {one} and {other} in `{name}`; send \
             each date as a file of its own, or change `write.order_by`"
        );
        Ok(Some(Refusal::new("snapshot_date", message)))
    }

    /// The column and its value, unless the dataset has none; or why it cannot be told.
    pub(crate) async fn finish<'w>(
        self,
        work: &'w Work<'_>,
    ) -> Result<Result<Option<(&'w str, ArrayRef)>, Refusal>> {
        let Some(name) = column(work) else { return Ok(Ok(None)) };
        let date = match self.accepted.or(self.rejected) {
            Some(date) => Some(date),
            None => of_name(work, name).await?,
        };
        let message = format!(
            "no row of it has a `{name}` that can be read, so the date of this snapshot is not known; \
             `weir check` on the file shows why"
        );
        Ok(date
            .map(|date| Some((name, date)))
            .ok_or_else(|| Refusal::new("snapshot_date", message)))
    }
}

/// The date that the name of a file with no rows gives.
async fn of_name(work: &Work<'_>, name: &str) -> Result<Option<ArrayRef>> {
    let (Some(file), Some(column)) = (work.delivery.files.first(), work.definition.column(name))
    else {
        return Ok(None);
    };
    let (input, definition) = (work.input(file).await?.input, work.definition.clone());
    let added = blocking(move || Ok(added_by_origin(input, &definition))).await?;
    let mut added =
        added.map_err(|cause| cause.downcast::<Error>().unwrap_or_else(Error::internal))?;
    let date = cast(&StringArray::from(vec![added.remove(name)]), &arrow_type(column.column_type));
    Ok(Some(date.map_err(Error::internal)?).filter(|date| date.is_valid(0)))
}
