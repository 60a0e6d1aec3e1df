//! Swaps each operation that could give a wrong value for one that is right or fails.
//!
//! It runs once every operand has its final type, and changes no type.

use std::{
    collections::HashSet,
    sync::{Arc, LazyLock},
};

use arrow::{
    array::AsArray,
    compute::{kernels::length::length, max},
    datatypes::{DataType, Int64Type},
};
use datafusion::{
    common::{
        DFSchema, Result, ScalarValue, exec_err,
        tree_node::{Transformed, TreeNode},
    },
    functions::math,
    logical_expr::{
        BinaryExpr, ColumnarValue, Expr, ExprSchemable, Operator, ScalarFunctionArgs, ScalarUDF,
        expr::ScalarFunction, lit,
    },
};
use weir_value::TimeZone;

use crate::{
    function::{Kernel, cast},
    numbers::{Arithmetic, Defined, Shift, ToFloat},
    time,
};

/// A rule runs inside its worker, which one number in a file must not be able to fill.
const MOST_PADDED: i64 = 64 << 10;

static MATHEMATICAL: LazyLock<HashSet<String>> =
    LazyLock::new(|| math::functions().iter().map(|it| it.name().to_owned()).collect());

/// `expr`, with its checks. Times with no zone of their own are in `zone`.
pub(crate) fn add(expr: Expr, schema: &DFSchema, zone: TimeZone) -> Result<Expr> {
    // From the top, as DataFusion is far slower to find the type of a function than of an operator.
    Ok(expr.transform_down(|expr| checked(expr, schema, zone).map(Transformed::yes))?.data)
}

fn checked(expr: Expr, schema: &DFSchema, zone: TimeZone) -> Result<Expr> {
    use Operator::{BitwiseShiftLeft, BitwiseShiftRight, Minus, Plus};
    let returns = match &expr {
        Expr::BinaryExpr(_) | Expr::Negative(_) | Expr::ScalarFunction(_) => {
            expr.get_type(schema)?
        }
        Expr::Cast(cast) if cast.field.data_type().is_floating() => {
            let (from, to) = (cast.expr.get_type(schema)?, cast.field.data_type());
            if from.is_string() || *to == DataType::Float32 {
                return Ok(ToFloat.call(vec![Expr::clone(&cast.expr)], to.clone()));
            }
            return Ok(expr);
        }
        Expr::Cast(_) | Expr::TryCast(_) => return time::cast(expr, schema, zone),
        _ => return Ok(expr),
    };
    Ok(match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right })
            if op.is_numerical_operators() && left.get_type(schema)?.is_numeric() =>
        {
            Arithmetic(op).call(vec![*left, *right], returns)
        }
        Expr::BinaryExpr(BinaryExpr { left, op: op @ (Plus | Minus), right })
            if let Some(zone) = time::named_zone(&returns, zone) =>
        {
            time::Add { zone, op }.call(vec![*left, *right], returns)
        }
        Expr::BinaryExpr(BinaryExpr {
            left,
            op: op @ (BitwiseShiftLeft | BitwiseShiftRight),
            right,
        }) => Shift(op).call(vec![*left, *right], returns),
        Expr::Negative(value) if returns.is_integer() => {
            Arithmetic(Minus).call(vec![lit(ScalarValue::new_zero(&returns)?), *value], returns)
        }
        Expr::ScalarFunction(ScalarFunction { func, args })
            if MATHEMATICAL.contains(func.name()) && !args.is_empty() =>
        {
            Defined(func).call(args, returns)
        }
        Expr::ScalarFunction(ScalarFunction { func, args })
            if matches!(func.name(), "repeat" | "lpad" | "rpad") =>
        {
            Padding(func).call(args, returns)
        }
        other => other,
    })
}

/// `repeat`, `lpad` or `rpad`, whose second argument decides how long its result is.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Padding(Arc<ScalarUDF>);

impl Kernel for Padding {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        let name = self.0.name();
        let args = ColumnarValue::values_to_arrays(&call.args[..2])?;
        let counts = cast(&args[1], &DataType::Int64)?;
        let counts = counts.as_primitive::<Int64Type>();
        let longest = if name == "repeat" {
            let lengths = cast(&length(&args[0])?, &DataType::Int64)?;
            let rows = lengths.as_primitive::<Int64Type>().iter().zip(counts);
            rows.filter_map(|(length, count)| Some(length?.saturating_mul(count?))).max()
        } else {
            max(counts)
        };
        if longest > Some(MOST_PADDED) {
            return exec_err!("{name}() would make a text of over {MOST_PADDED} characters");
        }
        self.0.invoke_with_args(call)
    }

    fn name(&self) -> String {
        format!("bounded_{}", self.0.name())
    }
}
