//! Sums that cannot wrap, and averages that are rounded.
//!
//! DataFusion's own functions do the work, in a wider type. A projection then gives each result its
//! usual type, or fails.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::{
    common::{DFSchema, Result},
    logical_expr::{
        Aggregate, Expr, ExprSchemable, LogicalPlan, Projection, Window, WindowFunctionDefinition,
        cast,
    },
};

use crate::{
    function::Kernel,
    intervals::{PACKED, Pack},
    moving,
    numbers::{Bounded, Narrow, one_more_digit},
};

/// It takes 10^14 rows of this many digits to wrap a sum of 128 bits.
const SAFE_DIGITS: u8 = 24;

/// Holds any 64-bit integer.
const WHOLE: DataType = DataType::Decimal128(20, 0);

/// `plan`, with the aggregate functions of its top node made safe.
pub(crate) fn widen(plan: LogicalPlan) -> Result<LogicalPlan> {
    let declared = Arc::clone(plan.schema());
    // Both kinds of node have their functions as their last columns.
    let widen_all = |calls: Vec<Expr>, input: &LogicalPlan| {
        let names = declared.fields()[declared.fields().len() - calls.len()..].iter();
        let widened = calls.into_iter().zip(names).map(|(call, field)| {
            let mut widened = call.clone().unalias_nested().data;
            Ok(match widen_call(&mut widened, input.schema())? {
                Some(function) => (widened.alias(field.name()), function),
                None => (call, String::new()),
            })
        });
        widened.collect::<Result<(Vec<Expr>, Vec<String>)>>()
    };
    let (plan, functions) = match plan {
        LogicalPlan::Aggregate(Aggregate { input, group_expr, aggr_expr, .. }) => {
            let (calls, functions) = widen_all(aggr_expr, &input)?;
            (LogicalPlan::Aggregate(Aggregate::try_new(input, group_expr, calls)?), functions)
        }
        LogicalPlan::Window(Window { input, window_expr, .. }) => {
            let (calls, functions) = widen_all(window_expr, &input)?;
            (LogicalPlan::Window(Window::try_new(calls, input)?), functions)
        }
        other => return Ok(other),
    };
    let mut columns = Vec::from_iter(plan.schema().columns().into_iter().map(Expr::Column));
    let mut is_wider = false;
    for (place, function) in (columns.len() - functions.len()..).zip(functions) {
        let field = declared.field(place);
        if plan.schema().field(place).data_type() != field.data_type() {
            let wide = vec![std::mem::take(&mut columns[place])];
            let narrow = Narrow(function).call(wide, field.data_type().clone());
            (columns[place], is_wider) = (narrow.alias(field.name()), true);
        }
    }
    if !is_wider {
        return Ok(plan);
    }
    Ok(LogicalPlan::Projection(Projection::try_new(columns, Arc::new(plan))?))
}

/// Changes the arguments of `call` if it needs that, and then gives its function's name.
fn widen_call(call: &mut Expr, input: &DFSchema) -> Result<Option<String>> {
    let (name, args) = match call {
        Expr::AggregateFunction(call) => (call.func.name().to_owned(), &mut call.params.args),
        Expr::WindowFunction(call) => {
            let (name, params) = (call.fun.name().to_owned(), &mut call.params);
            if matches!(&*name, "sum" | "avg") && !params.window_frame.is_ever_expanding() {
                match (params.args[0].get_type(input)?, params.distinct) {
                    (DataType::Float64, false) => {
                        let function = moving::function(name == "avg");
                        call.fun = WindowFunctionDefinition::AggregateUDF(function);
                    }
                    // DataFusion has this in no wider type, but distinct int32s cannot overflow it.
                    (DataType::Int64, true) => {
                        let narrow = cast(params.args[0].clone(), DataType::Int32);
                        params.args[0] = cast(narrow, DataType::Int64);
                        return Ok(Some(name));
                    }
                    _ => {}
                }
            }
            (name, &mut params.args)
        }
        _ => return Ok(None),
    };
    let mut is_changed = false;
    let values = if name == "percentile_cont" { 1 } else { args.len() };
    for arg in args.iter_mut().take(values) {
        if let Some(widened) = widen_argument(&name, arg, &arg.get_type(input)?) {
            (*arg, is_changed) = (widened, true);
        }
    }
    Ok(is_changed.then_some(name))
}

fn widen_argument(function: &str, arg: &Expr, data_type: &DataType) -> Option<Expr> {
    let bounded = |exponent, is_finite| {
        let bounded = Bounded { function: function.to_owned(), exponent, is_finite };
        bounded.call(vec![arg.clone()], DataType::Float64)
    };
    let squares = ["var", "stddev", "covar", "corr", "regr"];
    Some(match (function, data_type) {
        ("sum", DataType::Int64 | DataType::UInt64) => cast(arg.clone(), WHOLE),
        ("sum" | "avg", DataType::Duration(_)) => cast(cast(arg.clone(), DataType::Int64), WHOLE),
        ("sum", DataType::Interval(_)) => Pack.call(vec![arg.clone()], PACKED),
        ("sum", &DataType::Decimal128(digits, scale)) if digits > SAFE_DIGITS => {
            cast(arg.clone(), DataType::Decimal256(digits, scale))
        }
        // DataFusion cuts these. One more digit says which way to round.
        ("avg" | "median" | "percentile_cont", decimal) if decimal.is_decimal() => {
            cast(arg.clone(), one_more_digit(decimal))
        }
        ("sum" | "avg", DataType::Float64) => bounded(290, false),
        (_, DataType::Float64) if squares.iter().any(|it| function.starts_with(it)) => {
            bounded(140, true)
        }
        _ => return None,
    })
}
