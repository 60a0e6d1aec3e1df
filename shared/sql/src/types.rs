//! Picks the type that values are compared or combined in, where DataFusion's choice is wrong.
//!
//! | Values | DataFusion's choice | Which | Weir's |
//! |---|---|---|---|
//! | a float and a decimal | a decimal | rounds the float, or fails | a float |
//! | a timestamp and a date or text | nanoseconds | end in 2262 | microseconds |
//! | a duration and an interval | an interval | makes 48 hours less than a day | a duration |

use std::sync::Arc;

use arrow::datatypes::{DataType, Field, FieldRef, Schema, TimeUnit};
use datafusion::{
    common::{
        DFSchema, Result, ScalarValue,
        tree_node::{Transformed, TreeNode},
    },
    logical_expr::{
        BinaryExpr, Case, Expr, ExprSchemable, LogicalPlan, Operator, Subquery, Values,
        expr_rewriter::coerce_plan_expr_for_schema, expr_schema::cast_subquery_columns,
        planner::TypePlanner,
    },
    optimizer::analyzer::type_coercion::TypeCoercionRewriter,
    sql::sqlparser::ast::{self, TimezoneInfo},
};
use weir_value::TimeZone;

use crate::{nested, time};

const NANOS_PER_DAY: i64 = 86_400_000_000_000;

/// How many digits after the point DataFusion keeps of a float that meets a decimal.
const FLOAT_SCALE: i8 = 15;

/// Makes `TIMESTAMP` mean what a column holds.
#[derive(Debug)]
pub(crate) struct Microseconds;

impl TypePlanner for Microseconds {
    fn plan_type_field(&self, written: &ast::DataType) -> Result<Option<FieldRef>> {
        let data_type = match written {
            ast::DataType::Timestamp(None, TimezoneInfo::Tz | TimezoneInfo::WithTimeZone) => {
                time::instant()
            }
            ast::DataType::Timestamp(None, _) => time::LOCAL,
            _ => return Ok(None),
        };
        Ok(Some(Arc::new(Field::new("", data_type, true))))
    }
}

/// `expr`, with the casts that must come before DataFusion adds its own.
pub(crate) fn settle(expr: Expr, schema: &DFSchema, zone: TimeZone) -> Result<Expr> {
    let settled = expr.transform_down_up(
        |expr| Ok(Transformed::yes(time::keep_local(expr, zone))),
        |mut expr| {
            operands(&mut expr, schema, zone)?;
            time::plan(nested::plan(expr, schema)?, schema, zone).map(Transformed::yes)
        },
    );
    Ok(settled?.data)
}

/// The same for the columns that a node matches up between its inputs.
pub(crate) fn of_inputs(node: LogicalPlan) -> Result<LogicalPlan> {
    let conform = |plan: &mut Arc<LogicalPlan>, schema: &DFSchema| -> Result<()> {
        *plan = Arc::new(coerce_plan_expr_for_schema(LogicalPlan::clone(plan), schema)?);
        Ok(())
    };
    match node {
        LogicalPlan::Join(mut join) => {
            for (left, right) in &mut join.on {
                let (ours, theirs) = (join.left.schema(), join.right.schema());
                if let Some(to) = common(&[left.get_type(ours)?, right.get_type(theirs)?]) {
                    cast(left, &to, ours)?;
                    cast(right, &to, theirs)?;
                }
            }
            Ok(LogicalPlan::Join(join))
        }
        LogicalPlan::Union(mut union) => {
            let column = |place: usize| {
                let types = union.inputs.iter().map(|it| it.schema().field(place).data_type());
                common(&Vec::from_iter(types.cloned()))
            };
            let wanted = Vec::from_iter((0..union.schema.fields().len()).map(column));
            for input in &mut union.inputs {
                let fields = input.schema().fields().iter().zip(&wanted).enumerate();
                let fields = fields.map(|(place, (field, wanted))| {
                    let data_type = wanted.as_ref().unwrap_or(field.data_type());
                    Field::new(place.to_string(), data_type.clone(), true)
                });
                let schema = Schema::new(Vec::from_iter(fields)).try_into()?;
                conform(input, &schema)?;
            }
            // Until then it has the types of its first input, which would mislead the nodes above.
            TypeCoercionRewriter::coerce_union(union)
        }
        // DataFusion has cast these already.
        LogicalPlan::Values(Values { schema, mut values }) => {
            let (mut fields, none) = (schema.fields().to_vec(), DFSchema::empty());
            for (place, field) in fields.iter_mut().enumerate() {
                let uncast = |row: &Vec<Expr>| match &row[place] {
                    Expr::Cast(it) if *it.field.data_type() == *field.data_type() => {
                        *it.expr.clone()
                    }
                    other => other.clone(),
                };
                if matches!(field.data_type(), DataType::Decimal128(30.., FLOAT_SCALE..)) {
                    let written = Vec::from_iter(values.iter().map(uncast));
                    if written.iter().any(|it| it.get_type(&none).is_ok_and(|it| it.is_floating()))
                    {
                        for (row, value) in values.iter_mut().zip(written) {
                            row[place] = value.cast_to(&DataType::Float64, &none)?;
                        }
                        *field = Arc::new(Field::new(field.name(), DataType::Float64, true));
                    }
                }
            }
            Ok(LogicalPlan::Values(Values {
                schema: Arc::new(Schema::new(fields).try_into()?),
                values,
            }))
        }
        // The query reads its own rows, in the types that it was first planned with.
        LogicalPlan::RecursiveQuery(mut query) => {
            conform(&mut query.static_term, &query.schema)?;
            conform(&mut query.recursive_term, &query.schema)?;
            Ok(LogicalPlan::RecursiveQuery(query))
        }
        other => Ok(other),
    }
}

/// Casts the operands of the top node of `expr`.
fn operands(expr: &mut Expr, schema: &DFSchema, zone: TimeZone) -> Result<()> {
    let among = |value: &mut Expr, subquery: &mut Subquery| {
        let theirs = subquery.subquery.schema().fields().iter();
        let mut theirs = Vec::from_iter(theirs.map(|field| field.data_type().clone()));
        let values = match value {
            Expr::ScalarFunction(tuple) if theirs.len() > 1 => &mut tuple.args[..],
            one => std::slice::from_mut(one),
        };
        for (value, theirs) in values.iter_mut().zip(&mut theirs) {
            if let Some(to) = common(&[value.get_type(schema)?, theirs.clone()]) {
                cast(value, &to, schema)?;
                *theirs = to;
            }
        }
        *subquery = cast_subquery_columns(subquery.clone(), &theirs)?;
        Ok(())
    };
    match expr {
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if op.is_numerical_operators() => {
            arithmetic(left, *op, right, schema, zone)
        }
        Expr::BinaryExpr(BinaryExpr { left, op, right }) if is_comparison(*op) => {
            if matches!(left.get_type(schema)?, DataType::Interval(_)) {
                cast(left, &DataType::Duration(TimeUnit::Microsecond), schema)?;
            }
            unify(vec![left, right], schema)
        }
        Expr::Between(it) => unify(vec![&mut it.expr, &mut it.low, &mut it.high], schema),
        Expr::InList(it) => {
            unify([&mut *it.expr].into_iter().chain(&mut it.list).collect(), schema)
        }
        Expr::InSubquery(it) => among(&mut it.expr, &mut it.subquery),
        Expr::SetComparison(it) => among(&mut it.expr, &mut it.subquery),
        Expr::Case(Case { expr, when_then_expr, else_expr }) => {
            let (mut whens, mut thens): (Vec<_>, Vec<_>) =
                when_then_expr.iter_mut().map(|(when, then)| (&mut **when, &mut **then)).unzip();
            whens.extend(expr.as_deref_mut());
            thens.extend(else_expr.as_deref_mut());
            unify(whens, schema).and_then(|()| unify(thens, schema))
        }
        Expr::ScalarFunction(call) => match call.func.name() {
            "coalesce" | "nvl" | "nullif" | "greatest" | "least" => {
                unify(call.args.iter_mut().collect(), schema)
            }
            "nvl2" => unify(call.args.iter_mut().skip(1).collect(), schema),
            _ => Ok(()),
        },
        _ => Ok(()),
    }
}

fn is_comparison(op: Operator) -> bool {
    use Operator::{Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq};
    matches!(op, Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom)
}

fn arithmetic(
    left: &mut Expr,
    op: Operator,
    right: &mut Expr,
    schema: &DFSchema,
    zone: TimeZone,
) -> Result<()> {
    use DataType::{Date32, Decimal128, Duration, Int64, Interval, Timestamp, UInt64};
    match (left.get_type(schema)?, op, right.get_type(schema)?) {
        // Row numbers and ranks have no sign, but the difference of two has.
        (UInt64, Operator::Minus, UInt64) => {
            cast(left, &Int64, schema).and_then(|()| cast(right, &Int64, schema))
        }
        // A quotient has four more digits than its dividend, and 1e6 has six fewer than none.
        (Decimal128(digits, scale @ ..0), Operator::Divide, _) => {
            cast(left, &Decimal128(digits.saturating_add(scale.unsigned_abs()).min(38), 0), schema)
        }
        // A date would lose the hours.
        (Date32, _, other) if has_hours(right, &other) => cast(left, &time::written(zone), schema),
        (other, _, Date32) if has_hours(left, &other) => cast(right, &time::written(zone), schema),
        (Timestamp(..) | Date32, Operator::Minus, Timestamp(..) | Date32)
        | (Duration(_) | Interval(_), _, Duration(_) | Interval(_)) => {
            unify(vec![left, right], schema)
        }
        _ => Ok(()),
    }
}

/// Whether `span` may be other than whole days.
fn has_hours(span: &Expr, data_type: &DataType) -> bool {
    match span.as_literal() {
        Some(ScalarValue::IntervalMonthDayNano(Some(it))) => it.nanoseconds % NANOS_PER_DAY != 0,
        _ => matches!(data_type, DataType::Duration(_)),
    }
}

fn unify(values: Vec<&mut Expr>, schema: &DFSchema) -> Result<()> {
    let types = values.iter().map(|value| value.get_type(schema)).collect::<Result<Vec<_>>>()?;
    let Some(to) = common(&types) else { return Ok(()) };
    values.into_iter().try_for_each(|value| cast(value, &to, schema))
}

fn cast(value: &mut Expr, to: &DataType, schema: &DFSchema) -> Result<()> {
    *value = std::mem::take(value).cast_to(to, schema)?;
    Ok(())
}

/// The type for values of these `types`, unless DataFusion's own choice is right.
fn common(types: &[DataType]) -> Option<DataType> {
    use DataType::{Date32, Duration, Interval, Timestamp};
    let types = || types.iter().filter(|it| !it.is_null());
    let any = |test: fn(&DataType) -> bool| types().any(test);
    let all = |test: fn(&DataType) -> bool| types().all(test);
    if all(DataType::is_numeric) && any(DataType::is_floating) && any(DataType::is_decimal) {
        Some(DataType::Float64)
    } else if any(|it| matches!(it, Timestamp(..)))
        && all(|it| matches!(it, Timestamp(..) | Date32) || it.is_string())
    {
        let zone = types().find_map(|it| match it {
            Timestamp(_, zone) => zone.clone(),
            _ => None,
        });
        Some(Timestamp(TimeUnit::Microsecond, zone))
    } else if any(|it| matches!(it, Duration(_)))
        && all(|it| matches!(it, Duration(_) | Interval(_)))
    {
        Some(Duration(TimeUnit::Microsecond))
    } else {
        None
    }
}
