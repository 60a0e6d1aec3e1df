//! The statistics of floats, in the one order that every reader knows.
//!
//! The library writes them in IEEE 754's total order, and has no setting for the older one. Readers
//! from before that order refuse a file that names it.

use parquet::{
    column::writer::ColumnCloseResult, errors::ParquetError, file::statistics::Statistics,
};

use super::Encoded;

/// A column's order in the footer, as Thrift's compact protocol spells the two that occur.
const TYPE_DEFINED_ORDER: [u8; 3] = [0x1c, 0, 0];
const TOTAL_ORDER: [u8; 3] = [0x2c, 0, 0];

/// After the orders come the end of the footer, its length and `PAR1`.
const AFTER_ORDERS_BYTES: usize = 1 + 4 + 4;

/// Makes a chunk's bounds true in any engine's order: there are none with a NaN, which sorts last
/// in some and nowhere in others, and a zero has the sign that lets both zeros in. Pages have none.
pub(super) fn widen_bounds(chunk: &mut ColumnCloseResult) -> Encoded<()> {
    let Some(Statistics::Double(found)) = chunk.metadata.statistics() else { return Ok(()) };
    let bound = |bound: Option<&f64>, zero: f64| {
        let bound = bound.filter(|_| found.nan_count_opt() == Some(0))?;
        Some(if *bound == 0.0 { zero } else { *bound })
    };
    let (min, max) = (bound(found.min_opt(), -0.0), bound(found.max_opt(), 0.0));
    let widened = Statistics::double(min, max, None, found.null_count_opt(), false);
    chunk.metadata = chunk.metadata.clone().into_builder().set_statistics(widened).build()?;
    chunk.column_index = None;
    Ok(())
}

/// Names the older order for each of the `columns`, in the last bytes of a finished file.
pub(crate) fn name_older_order(end: &mut [u8], columns: usize) -> Encoded<()> {
    let unexpected = || ParquetError::General("the footer does not end in its orders".into());
    let length = columns * TOTAL_ORDER.len();
    let start = end.len().checked_sub(length + AFTER_ORDERS_BYTES).ok_or_else(unexpected)?;
    for order in end[start..start + length].as_chunks_mut().0 {
        match *order {
            TYPE_DEFINED_ORDER | TOTAL_ORDER => *order = TYPE_DEFINED_ORDER,
            _ => return Err(unexpected()),
        }
    }
    Ok(())
}
