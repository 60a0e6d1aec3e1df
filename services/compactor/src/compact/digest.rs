//! A checksum of rows that does not depend on their order or their files.

use arrow::{
    array::RecordBatch,
    row::{RowConverter, SortField},
};
use weir_store::{Error, Result, computing};
use xxhash_rust::xxh3::xxh3_128;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Digest {
    pub(super) rows: u64,
    /// A sum, because with exclusive-or two equal rows would cancel out.
    sum: u128,
}

impl Digest {
    /// This, with the rows of `batch` added.
    pub(super) async fn and(self, batch: RecordBatch) -> Result<Self> {
        computing(move || self.add(&batch)).await
    }

    fn add(self, batch: &RecordBatch) -> Result<Self> {
        let fields =
            batch.columns().iter().map(|column| SortField::new(column.data_type().clone()));
        let rows = RowConverter::new(fields.collect())
            .and_then(|converter| converter.convert_columns(batch.columns()))
            .map_err(Error::internal)?;
        Ok(Self {
            rows: self.rows + batch.num_rows() as u64,
            sum: rows.iter().map(|row| xxh3_128(row.data())).fold(self.sum, u128::wrapping_add),
        })
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use arrow::array::{ArrayRef, Int64Array};

    use super::*;

    fn digest(batches: &[&[i64]]) -> Digest {
        batches.iter().fold(Digest::default(), |digest, values| {
            let column: ArrayRef = Arc::new(Int64Array::from(values.to_vec()));
            digest.add(&RecordBatch::try_from_iter([("n", column)]).unwrap()).unwrap()
        })
    }

    #[test]
    fn only_the_rows_count() {
        assert_eq!(digest(&[&[1, 2], &[3]]), digest(&[&[3, 2, 1]]));
        assert_ne!(digest(&[&[1, 2, 3]]), digest(&[&[1, 2, 4]]));
        assert_ne!(digest(&[&[1, 1, 3]]), digest(&[&[2, 2, 3]]));
    }
}
