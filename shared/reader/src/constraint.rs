//! A column's `required`, `allowed`, `min`, `max` and `pattern`.

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray};
use arrow::compute::kernels::cmp;
use arrow::compute::{and, is_not_null, is_null};
use arrow::datatypes::Float64Type;
use arrow::error::ArrowError;
use arrow::util::display::array_value_to_string;
use weir_dataset::{Column, Literal};

use crate::Reason;
use crate::reject::quote;

/// How many of the allowed values a message lists.
const LISTED_VALUES: usize = 10;

#[derive(Clone, Copy)]
enum Test {
    Differs,
    Below,
    Above,
}

/// Every constraint that each value breaks, by row.
pub(crate) fn check(
    column: &Column,
    values: &ArrayRef,
) -> Result<Vec<(usize, Reason)>, ArrowError> {
    let mut found = Vec::new();
    if column.required && values.null_count() > 0 {
        let reason = Reason::of_column("required", &column.name, "a value is required".to_owned());
        found.extend(rows_where(&is_null(values)?).into_iter().map(|row| (row, reason.clone())));
    }
    let mut report = |rule, broken: BooleanArray, complaint: &dyn Fn() -> String| {
        for row in rows_where(&broken) {
            let message =
                format!("{} {}", quote(&array_value_to_string(values, row)?), complaint());
            found.push((row, Reason::of_column(rule, &column.name, message)));
        }
        Ok::<_, ArrowError>(())
    };
    if let Some(allowed) = &column.allowed {
        report("allowed", outside(values, allowed)?, &|| {
            let listed: Vec<_> =
                allowed.iter().take(LISTED_VALUES).map(|l| l.text.as_str()).collect();
            let more = if allowed.len() > listed.len() { ", …" } else { "" };
            format!("is not one of {}{more}", listed.join(", "))
        })?;
    }
    if let Some(min) = &column.min {
        report("min", compare(values, Test::Below, min)?, &|| format!("is not at least {min}"))?;
    }
    if let Some(max) = &column.max {
        report("max", compare(values, Test::Above, max)?, &|| format!("is not at most {max}"))?;
    }
    if let (Some(pattern), Some(strings)) = (&column.pattern, values.as_string_opt::<i32>()) {
        let broken = BooleanArray::from_unary(strings, |text| !pattern.is_match(text));
        report("pattern", broken, &|| format!("does not match {pattern}"))?;
    }
    Ok(found)
}

/// The rows that are true, and not null.
pub(crate) fn rows_where(mask: &BooleanArray) -> Vec<usize> {
    mask.values().set_indices().filter(|row| mask.is_valid(*row)).collect()
}

fn outside(values: &ArrayRef, allowed: &[Literal]) -> Result<BooleanArray, ArrowError> {
    if let Some(strings) = values.as_string_opt::<i32>() {
        let mut sorted: Vec<_> = allowed.iter().filter_map(|l| l.value.try_as_str()?).collect();
        let words: Option<Vec<u64>> = sorted.iter().map(|text| word(text)).collect();
        // Which of a few codes comes next cannot be foreseen, so all are compared, with no branch.
        if let Some(words) = words.filter(|words| words.len() <= LISTED_VALUES) {
            let is_none = |word| words.iter().fold(true, |all, it| all & (*it != word));
            return Ok(BooleanArray::from_unary(strings, |text| word(text).is_none_or(is_none)));
        }
        sorted.sort_unstable();
        return Ok(BooleanArray::from_unary(strings, |text| sorted.binary_search(&text).is_err()));
    }
    let narrow = |outside, literal| and(&outside, &compare(values, Test::Differs, literal)?);
    allowed.iter().try_fold(is_not_null(values)?, narrow)
}

/// A short text as a number that no other text is.
#[inline]
fn word(text: &str) -> Option<u64> {
    (text.len() < 8).then(|| text.bytes().fold(1, |word, byte| word << 8 | u64::from(byte)))
}

fn compare(values: &ArrayRef, test: Test, literal: &Literal) -> Result<BooleanArray, ArrowError> {
    let bound = literal.value.to_scalar()?;
    // Arrow sorts -0 below 0, and NaN above everything. Here -0 is 0, and NaN is within no bound.
    if let Some(floats) = values.as_primitive_opt::<Float64Type>() {
        let bound = bound.into_inner().as_primitive::<Float64Type>().value(0);
        return Ok(BooleanArray::from_unary(floats, |value| match test {
            Test::Differs => value != bound && !(value.is_nan() && bound.is_nan()),
            Test::Below => value < bound || value.is_nan(),
            Test::Above => value > bound || value.is_nan(),
        }));
    }
    match test {
        Test::Differs => cmp::neq(values, &bound),
        Test::Below => cmp::lt(values, &bound),
        Test::Above => cmp::gt(values, &bound),
    }
}
