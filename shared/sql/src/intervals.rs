//! Lets intervals be summed as numbers that are too wide to wrap.
//!
//! An interval is three numbers: months, days and nanoseconds. Each gets a part of 256 bits, with
//! room to spare, so that adding the wide numbers adds all three at once.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{
        DataType, Decimal256Type, IntervalMonthDayNano, IntervalMonthDayNanoType, IntervalUnit,
        i256,
    },
};
use datafusion::{
    common::{Result, exec_datafusion_err},
    logical_expr::{ColumnarValue, ScalarFunctionArgs},
};

use crate::function::{Kernel, cast, on_arrays};

/// The type of an interval as one number.
pub(crate) const PACKED: DataType = DataType::Decimal256(76, 0);

#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Pack;

impl Kernel for Pack {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| {
            let intervals = cast(&args[0], &DataType::Interval(IntervalUnit::MonthDayNano))?;
            let packed = intervals.as_primitive::<IntervalMonthDayNanoType>().unary(|span| {
                let calendar = (i128::from(span.months) << 64) + i128::from(span.days);
                i256::from_parts(0, calendar) + i256::from(span.nanoseconds)
            });
            let packed: arrow::array::PrimitiveArray<Decimal256Type> = packed;
            Ok(Arc::new(packed.with_data_type(PACKED)))
        })
    }
}

/// The intervals that these sums stand for.
pub(crate) fn unpack(sums: &ArrayRef) -> Result<ArrayRef> {
    let interval = |sum: i256| {
        let nanoseconds = sum.to_parts().0.cast_signed();
        let calendar = (sum - i256::from_i128(nanoseconds)).to_parts().1;
        let days = calendar as i64;
        let months = (calendar - i128::from(days)) >> 64;
        let (months, days) = (months.try_into().ok()?, days.try_into().ok()?);
        Some(IntervalMonthDayNano::new(months, days, nanoseconds.try_into().ok()?))
    };
    let intervals =
        sums.as_primitive::<Decimal256Type>().try_unary::<_, IntervalMonthDayNanoType, _>(|sum| {
            interval(sum).ok_or_else(|| exec_datafusion_err!("the interval is too long"))
        });
    Ok(Arc::new(intervals?))
}
