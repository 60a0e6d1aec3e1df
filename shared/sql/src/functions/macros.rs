//! Functions that stand for other SQL, and so get its checks and its time zones.

use std::{convert::Infallible, ops::ControlFlow};

use datafusion::sql::{
    parser::DFParser,
    sqlparser::ast::{
        BinaryOperator, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
        visit_expressions_mut,
    },
};

use super::name_in;

/// Each with a call, what it gives, and the SQL that it stands for.
pub(super) const MACROS: [(&str, &str, &str); 11] = [
    ("year(time)", "the year of a date or timestamp", "date_part('year', $1)"),
    ("quarter(time)", "its quarter, 1 to 4", "date_part('quarter', $1)"),
    ("month(time)", "its month, 1 to 12", "date_part('month', $1)"),
    ("day(time)", "its day of the month", "date_part('day', $1)"),
    ("hour(time)", "its hour, 0 to 23", "date_part('hour', $1)"),
    ("minute(time)", "its minute", "date_part('minute', $1)"),
    ("second(time)", "its second", "date_part('second', $1)"),
    ("date_add(time, interval)", "their sum. A date also takes a number of days", "$1 + $2"),
    (
        "date_diff(unit, from, to)",
        "how many times a `'year'`, `'quarter'`, `'month'`, `'day'`, `'hour'`, `'minute'` or \
         `'second'` begins after `from`, up to `to`; or how many whole `'week'`s lie between",
        "",
    ),
    (
        "max_by(value, order)",
        "the `value`, null or not, of a group's row with the greatest `order`",
        "first_value($1 ORDER BY $2 DESC) FILTER (WHERE $2 IS NOT NULL)",
    ),
    (
        "min_by(value, order)",
        "the `value` of its row with the least `order`",
        "first_value($1 ORDER BY $2) FILTER (WHERE $2 IS NOT NULL)",
    ),
];

fn called_by(expr: &Expr) -> Option<(&'static str, &'static str, &'static str)> {
    let Expr::Function(call) = expr else { return None };
    let name = call.name.to_string();
    MACROS.into_iter().find(|(usage, ..)| name_in(usage).eq_ignore_ascii_case(&name))
}

pub(crate) fn is_call(expr: &Expr) -> bool {
    called_by(expr).is_some()
}

/// Replaces `expr` with what it stands for, if it is the call of a macro. Says whether it was.
pub(crate) fn expand(expr: &mut Expr) -> Result<bool, String> {
    let (Some((usage, _, sql)), Expr::Function(call)) = (called_by(expr), &mut *expr) else {
        return Ok(false);
    };
    let args = arguments(call).filter(|args| args.len() == usage.split(',').count());
    let args = args.ok_or_else(|| format!("write {usage}, with no DISTINCT, ORDER BY or OVER"))?;
    let sql = if sql.is_empty() { difference(&args[0])? } else { (*sql).to_owned() };
    let mut meant = DFParser::parse_sql_into_expr(&sql).map_err(|error| error.to_string())?.expr;
    let ControlFlow::<Infallible>::Continue(()) = visit_expressions_mut(&mut meant, |part| {
        let is_place = |place: &usize| matches!(part, Expr::Value(it) if it.value == Value::Placeholder(format!("${}", place + 1)));
        if let Some(place) = (0..args.len()).find(is_place) {
            *part = Expr::Nested(args[place].clone().into());
        }
        ControlFlow::Continue(())
    });
    match (call.filter.take(), &mut meant) {
        (None, _) => {}
        (Some(right), Expr::Function(Function { filter: Some(ours), .. })) => {
            **ours = Expr::BinaryOp { left: ours.clone(), op: BinaryOperator::And, right };
        }
        _ => return Err(format!("{usage} is no aggregate, and takes no FILTER")),
    }
    *expr = Expr::Nested(meant.into());
    Ok(true)
}

fn arguments(call: &Function) -> Option<Vec<Expr>> {
    let FunctionArguments::List(list) = &call.args else { return None };
    let is_plain = list.duplicate_treatment.is_none()
        && list.clauses.is_empty()
        && call.over.is_none()
        && call.null_treatment.is_none()
        && call.within_group.is_empty();
    let plain = |arg: &FunctionArg| match arg {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) if is_plain => Some(expr.clone()),
        _ => None,
    };
    list.args.iter().map(plain).collect()
}

/// The SQL of `date_diff` in this `unit`.
fn difference(unit: &Expr) -> Result<String, String> {
    let unit = unit.to_string().to_lowercase();
    let unit = unit.trim_matches('\'').trim_end_matches('s');
    let part = |part| format!("CAST(date_part('{part}', $) AS BIGINT)");
    let micros = format!("CAST(CAST(date_trunc('{unit}', $) AS TIMESTAMPTZ) AS BIGINT)");
    let days = "CAST(CAST($ AS DATE) AS BIGINT)".to_owned();
    let (count, per_unit) = match unit {
        "year" => (part("year"), 1),
        "quarter" => (format!("{} * 4 + {}", part("year"), part("quarter")), 1),
        "month" => (format!("{} * 12 + {}", part("year"), part("month")), 1),
        "week" => (days, 7),
        "day" => (days, 1),
        "hour" => (micros, 3_600_000_000_u64),
        "minute" => (micros, 60_000_000),
        "second" => (micros, 1_000_000),
        _ => {
            return Err("date_diff() needs its unit first: 'year', 'quarter', 'month', 'week', \
                        'day', 'hour', 'minute' or 'second'"
                .into());
        }
    };
    let [from, to] = ["$2", "$3"].map(|place| count.replace('$', place));
    Ok(format!("(({to}) - ({from})) / {per_unit}"))
}
