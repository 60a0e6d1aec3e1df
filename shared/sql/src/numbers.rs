//! Arithmetic that fails where it cannot be right.

use std::sync::Arc;

use arrow::{
    array::{ArrayRef, AsArray, Int64Array},
    compute::{kernels::numeric, try_binary},
    datatypes::{DECIMAL128_MAX_PRECISION, DataType, Decimal128Type, Float64Type, Int64Type},
    error::ArrowError,
    util::display::array_value_to_string,
};
use datafusion::{
    common::{DataFusionError, Result, ScalarValue, exec_datafusion_err, exec_err, internal_err},
    logical_expr::{ColumnarValue, Operator, ScalarFunctionArgs, ScalarUDF},
    physical_expr_common::datum::apply,
};

use crate::{
    function::{Kernel, cast, on_arrays},
    intervals,
};

/// `+`, `-`, `*`, `/` or `%` on two numbers.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Arithmetic(pub(crate) Operator);

impl Kernel for Arithmetic {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let ([left, right], returns) = (&call.args[..], call.return_type()) else {
            return internal_err!("{} takes two numbers", self.0);
        };
        let result = match self.0 {
            Operator::Divide if returns.is_decimal() => {
                // Arrow cuts a quotient. One more digit says which way to round it.
                let left = left.cast_to(&one_more_digit(&left.data_type()), None)?;
                let right = match (left.data_type(), right.data_type()) {
                    (DataType::Decimal256(..), DataType::Decimal128(precision, scale)) => {
                        right.cast_to(&DataType::Decimal256(precision, scale), None)?
                    }
                    _ => right.clone(),
                };
                let quotient = apply(&left, &right, numeric::div);
                quotient.and_then(|quotient| quotient.cast_to(returns, None))
            }
            Operator::Divide => apply(left, right, numeric::div),
            Operator::Modulo => apply(left, right, numeric::rem),
            Operator::Multiply => apply(left, right, numeric::mul),
            Operator::Minus => apply(left, right, numeric::sub),
            _ => apply(left, right, numeric::add),
        };
        let what = || format!("the result of `{}`", self.0);
        let result = result.map_err(|error| match error.find_root() {
            DataFusionError::ArrowError(cause, _)
                if matches!(**cause, ArrowError::DivideByZero) =>
            {
                divided_by_zero()
            }
            _ => too_large(&what(), returns),
        })?;
        check_digits(&result, what)?;
        let divides = matches!(self.0, Operator::Divide | Operator::Modulo);
        for_each_not_finite(&result, &call.args, |args| match args {
            [_, 0.0] if divides => Err(divided_by_zero()),
            _ => Err(too_large(&what(), returns)),
        })?;
        Ok(result)
    }
}

/// `<<` or `>>` on two integers of one type.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Shift(pub(crate) Operator);

impl Kernel for Shift {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let shift = |value: i64, places: i64| {
            let places = u32::try_from(places.min(64)).ok()?;
            match self.0 {
                Operator::BitwiseShiftLeft => (i128::from(value) << places).try_into().ok(),
                _ => Some(value >> places.min(63)),
            }
        };
        on_arrays(&call.args, |args| {
            let [values, places] = [0, 1].map(|place| cast(&args[place], &DataType::Int64));
            let shifted: Result<Int64Array, _> = try_binary(
                values?.as_primitive::<Int64Type>(),
                places?.as_primitive::<Int64Type>(),
                |value, places| {
                    shift(value, places).ok_or_else(|| ArrowError::ComputeError(String::new()))
                },
            );
            let shifted = shifted.map_err(Into::into);
            shifted.and_then(|it| cast(&(Arc::new(it) as _), call.return_type())).map_err(|_| {
                exec_datafusion_err!("`{}` shifts by a negative number, or overflows", self.0)
            })
        })
    }
}

/// One of DataFusion's mathematical functions, which fails where it has no value.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Defined(pub(crate) Arc<ScalarUDF>);

impl Kernel for Defined {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let (name, args) = (self.0.name(), call.args.clone());
        let result = self.0.invoke_with_args(call)?;
        check_digits(&result, || format!("the result of {name}()"))?;
        for_each_not_finite(&result, &args, |args| {
            let args = Vec::from_iter(args.iter().map(|arg| format!("{arg:?}"))).join(", ");
            exec_err!("{name}({args}) is not a finite number; leave out such rows with CASE")
        })?;
        Ok(result)
    }

    fn name(&self) -> String {
        self.0.name().to_owned()
    }
}

/// A cast to a float, which Arrow lets overflow to an infinity.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct ToFloat;

impl Kernel for ToFloat {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        on_arrays(&call.args, |args| {
            let floats = cast(&args[0], call.return_type())?;
            let doubles = cast(&floats, &DataType::Float64)?;
            for (row, value) in doubles.as_primitive::<Float64Type>().iter().enumerate() {
                if value.is_some_and(f64::is_infinite) {
                    let written = array_value_to_string(&args[0], row)?;
                    if written.contains(|letter: char| letter.is_ascii_digit()) {
                        return Err(too_large(&written, call.return_type()));
                    }
                }
            }
            Ok(floats)
        })
    }
}

/// The result of the aggregate function of this name, back from the wider type that it was made in.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Narrow(pub(crate) String);

impl Kernel for Narrow {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let returns = call.return_type();
        let narrow = |values: &ArrayRef| match returns {
            DataType::Duration(_) => {
                let whole = cast(values, &DataType::Decimal128(DECIMAL128_MAX_PRECISION, 0))?;
                cast(&cast(&whole, &DataType::Int64)?, returns)
            }
            DataType::Interval(_) => cast(&intervals::unpack(values)?, returns),
            _ => cast(values, returns),
        };
        on_arrays(&call.args, |args| narrow(&args[0]))
            .map_err(|_| too_large(&format!("the result of {}()", self.0), returns))
    }
}

/// The floats that go into an aggregate function, which must be too small to overflow it.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct Bounded {
    pub(crate) function: String,
    /// Each must be below ten to this power.
    pub(crate) exponent: i32,
    /// Whether NaN and the infinities are refused too.
    pub(crate) is_finite: bool,
}

impl Kernel for Bounded {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let Self { function, exponent, is_finite } = self;
        let bound = 10_f64.powi(*exponent);
        let is_bad =
            |value: &f64| if value.is_finite() { value.abs() >= bound } else { *is_finite };
        on_arrays(&call.args, |args| {
            match args[0].as_primitive::<Float64Type>().iter().flatten().find(is_bad) {
                Some(value) => exec_err!(
                    "{function}() cannot take {value:?}, only numbers below 1e{exponent}; \
                     leave out such rows"
                ),
                None => Ok(Arc::clone(&args[0])),
            }
        })
    }
}

/// The decimal type with another digit after the point, and room for a quotient or an average.
pub(crate) fn one_more_digit(decimal: &DataType) -> DataType {
    match *decimal {
        DataType::Decimal128(precision, scale) if precision + 5 <= DECIMAL128_MAX_PRECISION => {
            DataType::Decimal128(precision + 1, scale + 1)
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            DataType::Decimal256((precision + 1).min(76), scale + 1)
        }
        ref other => other.clone(),
    }
}

fn divided_by_zero() -> DataFusionError {
    exec_datafusion_err!("division by zero; write x / nullif(y, 0) to get NULL instead")
}

fn too_large(what: &str, returns: &DataType) -> DataFusionError {
    let (name, way_out) = match returns {
        DataType::Int8 | DataType::Int16 | DataType::Int32 => {
            ("its integer type".to_owned(), "CAST an operand to BIGINT")
        }
        DataType::Int64 | DataType::UInt64 => {
            ("int64".to_owned(), "CAST an operand to DECIMAL(38,0)")
        }
        DataType::Decimal128(precision, scale) | DataType::Decimal256(precision, scale) => {
            (format!("decimal({precision},{scale})"), "round an operand, or CAST it to DOUBLE")
        }
        other => (other.to_string().to_lowercase(), "leave out such rows"),
    };
    exec_datafusion_err!("{what} overflows {name}; {way_out}")
}

/// Arrow lets a decimal have more digits than its type, and then prints only the first ones.
fn check_digits(result: &ColumnarValue, what: impl Fn() -> String) -> Result<()> {
    let data_type @ DataType::Decimal128(precision, _) = result.data_type() else { return Ok(()) };
    let values = as_array(result)?;
    let checked = values.as_primitive::<Decimal128Type>().validate_decimal_precision(precision);
    checked.map_err(|_| too_large(&what(), &data_type))
}

/// Calls `fail` with the arguments of each result that is NaN or infinite though none of them is.
fn for_each_not_finite(
    result: &ColumnarValue,
    args: &[ColumnarValue],
    fail: impl Fn(&[f64]) -> Result<()>,
) -> Result<()> {
    if !result.data_type().is_floating() {
        return Ok(());
    }
    let results = cast(&as_array(result)?, &DataType::Float64)?;
    let results = results.as_primitive::<Float64Type>();
    if results.values().iter().all(|value| value.is_finite()) {
        return Ok(());
    }
    let floats = |arg: &ColumnarValue| cast(&arg.to_array(results.len())?, &DataType::Float64);
    let args = args.iter().map(floats).collect::<Result<Vec<_>>>()?;
    for (row, value) in results.iter().enumerate() {
        if value.is_some_and(|value| !value.is_finite()) {
            let args = args.iter().map(|arg| arg.as_primitive::<Float64Type>().value(row));
            let args = Vec::from_iter(args);
            if args.iter().all(|arg| arg.is_finite()) {
                fail(&args)?;
            }
        }
    }
    Ok(())
}

fn as_array(value: &ColumnarValue) -> Result<ArrayRef> {
    match value {
        ColumnarValue::Array(values) => Ok(Arc::clone(values)),
        ColumnarValue::Scalar(value) => ScalarValue::to_array(value),
    }
}
