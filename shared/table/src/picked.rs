//! Some of the rows of a batch, whose text is not copied just to leave out a few.

use arrow::{
    array::{Array, ArrayRef, AsArray, RecordBatch, UInt32Array},
    compute::{take, take_record_batch},
    datatypes::DataType,
    error::ArrowError,
};

/// About what an array takes besides its values.
const ARRAY_BYTES: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Picked {
    /// These rows, and perhaps others.
    pub(crate) among: RecordBatch,
    places: UInt32Array,
}

impl Picked {
    /// The rows at `places`, which are sorted. A few are copied, so as not to keep the rest alive.
    pub(crate) fn new(among: &RecordBatch, places: Vec<u32>) -> Result<Self, ArrowError> {
        if places.len() * 2 > among.num_rows() {
            return Ok(Self { among: among.clone(), places: places.into() });
        }
        take_record_batch(among, &UInt32Array::from(places)).map(Self::all)
    }

    pub(crate) fn all(among: RecordBatch) -> Self {
        Self { places: UInt32Array::from_iter_values(0..among.num_rows() as u32), among }
    }

    /// Where they are in [`Picked::among`].
    pub(crate) fn places(&self) -> &[u32] {
        self.places.values()
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len()
    }

    pub(crate) fn held_bytes(&self) -> usize {
        (0..self.among.num_columns()).map(|place| self.bytes_in(place)).sum()
    }

    /// What a column takes. The capacity of its buffers may be that of a whole loose file.
    pub(crate) fn bytes_in(&self, place: usize) -> usize {
        used_bytes(self.among.column(place))
    }

    /// Their values in one column.
    pub(crate) fn column(&self, place: usize) -> Result<ArrayRef, ArrowError> {
        let column = self.among.column(place);
        if self.len() == column.len() {
            Ok(column.clone())
        } else {
            take(column, &self.places, None)
        }
    }

    /// Their values in all columns.
    pub(crate) fn batch(&self) -> Result<RecordBatch, ArrowError> {
        match self.len() == self.among.num_rows() {
            true => Ok(self.among.clone()),
            false => take_record_batch(&self.among, &self.places),
        }
    }
}

fn used_bytes(column: &dyn Array) -> usize {
    let span = |ends: &[i32]| (ends[0] as usize, (ends[column.len()] - ends[0]) as usize);
    let (ends, inner): (_, &dyn Array) = match column.data_type() {
        DataType::Utf8 => return bytes_between(column.as_string::<i32>().value_offsets()),
        DataType::Binary => return bytes_between(column.as_binary::<i32>().value_offsets()),
        DataType::Struct(_) => {
            return column.as_struct().columns().iter().map(|it| used_bytes(it)).sum();
        }
        DataType::List(_) => {
            (column.as_list::<i32>().value_offsets(), column.as_list::<i32>().values())
        }
        DataType::Map(..) => (column.as_map().value_offsets(), column.as_map().entries()),
        other => return column.len() * other.primitive_width().unwrap_or(1) + ARRAY_BYTES,
    };
    let (first, count) = span(ends);
    size_of_val(ends) + used_bytes(&inner.slice(first, count))
}

fn bytes_between(ends: &[i32]) -> usize {
    (ends[ends.len() - 1] - ends[0]) as usize + size_of_val(ends) + ARRAY_BYTES
}
