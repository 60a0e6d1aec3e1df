//! Sums and averages of floats over a frame that moves.
//!
//! DataFusion subtracts each value as it leaves the frame. One NaN then spoils every later row, and
//! one huge value wipes out the small ones that were beside it.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray},
    datatypes::{DataType, Float64Type},
};
use datafusion::{
    common::{Result, ScalarValue, internal_err},
    logical_expr::{
        Accumulator, AggregateUDF, AggregateUDFImpl, Signature, Volatility,
        function::AccumulatorArgs,
    },
};

/// The function to use for `sum`, or for `avg`.
pub(crate) fn function(is_average: bool) -> Arc<AggregateUDF> {
    let signature = Signature::exact(vec![DataType::Float64], Volatility::Immutable);
    Arc::new(AggregateUDF::new_from_impl(Moving { is_average, signature }))
}

#[derive(Debug, PartialEq, Eq, Hash)]
struct Moving {
    is_average: bool,
    signature: Signature,
}

impl AggregateUDFImpl for Moving {
    fn name(&self) -> &str {
        if self.is_average { "moving_avg" } else { "moving_sum" }
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(DataType::Float64)
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(Box::new(Frame { is_average: self.is_average, ..Frame::default() }))
    }
}

/// A queue made of two stacks, whose sum needs only additions.
#[derive(Debug, Default)]
struct Frame {
    is_average: bool,
    /// For each of the older values, the oldest last: its sum with those before it here.
    older: Vec<f64>,
    newer: Vec<f64>,
    newer_sum: f64,
}

impl Accumulator for Frame {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for value in values[0].as_primitive::<Float64Type>().iter().flatten() {
            self.newer.push(value);
            self.newer_sum += value;
        }
        Ok(())
    }

    fn retract_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        for _ in values[0].null_count()..values[0].len() {
            if self.older.is_empty() {
                let mut sum = 0.0;
                self.older.extend(self.newer.drain(..).rev().map(|value| {
                    sum += value;
                    sum
                }));
                self.newer_sum = 0.0;
            }
            self.older.pop();
        }
        Ok(())
    }

    fn supports_retract_batch(&self) -> bool {
        true
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        let count = self.older.len() + self.newer.len();
        let sum = self.older.last().unwrap_or(&0.0) + self.newer_sum;
        let divisor = if self.is_average { count as f64 } else { 1.0 };
        Ok(ScalarValue::Float64((count > 0).then(|| sum / divisor)))
    }

    fn size(&self) -> usize {
        size_of_val(self) + (self.older.capacity() + self.newer.capacity()) * size_of::<f64>()
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        internal_err!("a window's frame is never split")
    }

    fn merge_batch(&mut self, _: &[ArrayRef]) -> Result<()> {
        internal_err!("a window's frame is never split")
    }
}
