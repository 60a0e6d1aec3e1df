//! Timestamps in the years 1 to 9999, and in the zones of Weir's own database.
//!
//! DataFusion works in nanoseconds, which end in 2262, and looks zones up in a database that is no
//! longer kept. So it sees only microseconds, in UTC or at a fixed offset, and everything that
//! depends on a named zone is done here.
//!
//! A timestamp whose type has no zone is a local time. One in UTC is an instant, which is seen on
//! the clocks of the session's zone.

mod calendar;
mod convert;
mod text;

use std::sync::Arc;

use arrow::{
    array::ArrayRef,
    datatypes::{DataType, TimeUnit},
};
use datafusion::{
    common::{DFSchema, Result, ScalarValue, plan_datafusion_err},
    functions::datetime,
    logical_expr::{
        self, Cast, ColumnarValue, Expr, ExprSchemable, ScalarFunctionArgs, ScalarUDF, TryCast,
        expr::ScalarFunction, lit,
    },
};
use weir_value::TimeZone;

pub(crate) use self::calendar::Add;
use self::{
    calendar::Truncate,
    convert::Convert,
    text::{Format, Parse},
};
use crate::function::Kernel;

pub(crate) const UTC: &str = "UTC";

/// The type of a local time.
pub(crate) const LOCAL: DataType = DataType::Timestamp(TimeUnit::Microsecond, None);

const MICROS_PER_SECOND: i64 = 1_000_000;
const MICROS_PER_DAY: i64 = 86_400 * MICROS_PER_SECOND;

/// The type of an instant, and of a column.
pub(crate) fn instant() -> DataType {
    DataType::Timestamp(TimeUnit::Microsecond, Some(UTC.into()))
}

/// What `TIMESTAMP` means in a session. Outside UTC, a local time would lose the repeated hour.
pub(crate) fn written(session: TimeZone) -> DataType {
    if session == TimeZone::UTC { LOCAL } else { instant() }
}

/// The zone that an instant of this type is seen in, unless Arrow can do that by itself.
pub(crate) fn named_zone(data_type: &DataType, session: TimeZone) -> Option<TimeZone> {
    let DataType::Timestamp(_, Some(label)) = data_type else { return None };
    let zone = if &**label == UTC { session } else { label.parse().ok()? };
    (zone != TimeZone::UTC).then_some(zone)
}

/// `values` as text, with instants on the clocks of `session`.
pub(crate) fn as_text(values: &ArrayRef, session: TimeZone) -> Result<ArrayRef> {
    match named_zone(values.data_type(), session) {
        Some(zone) => Convert::strict(zone).array(values, &DataType::Utf8),
        None => crate::function::cast(values, &DataType::Utf8),
    }
}

/// Keeps the `TIMESTAMP` of `TIMESTAMP '…' AT TIME ZONE '…'` a local time, in any session.
pub(crate) fn keep_local(mut expr: Expr, session: TimeZone) -> Expr {
    if let Expr::ScalarFunction(call) = &mut expr
        && let ("timezone", [_, value]) = (call.func.name(), &mut call.args[..])
        && let Expr::Cast(Cast { expr: inner, field }) = value
        && *field.data_type() == LOCAL
    {
        *value = Convert::strict(session).call(vec![std::mem::take(inner)], LOCAL);
    }
    expr
}

/// The top node of `expr`, planned again if it is a written cast or a function of time.
pub(crate) fn plan(expr: Expr, schema: &DFSchema, session: TimeZone) -> Result<Expr> {
    let operand = |value: Box<Expr>| -> Result<_> {
        Ok(if value.get_type(schema)?.is_integer() {
            Box::new(from_seconds(*value))
        } else {
            value
        })
    };
    let target = |to: &DataType| match to {
        &LOCAL => Some(written(session)),
        _ => (*to == instant()).then(instant),
    };
    Ok(match expr {
        Expr::Cast(Cast { expr, field }) if let Some(to) = target(field.data_type()) => {
            Expr::Cast(Cast::new(operand(expr)?, to))
        }
        Expr::TryCast(TryCast { expr, field }) if let Some(to) = target(field.data_type()) => {
            Expr::TryCast(TryCast::new(operand(expr)?, to))
        }
        Expr::ScalarFunction(ScalarFunction { func, mut args }) => {
            match (Call { schema, session }).plan(&func, &mut args)? {
                Some(planned) => planned,
                None => Expr::ScalarFunction(ScalarFunction { func, args }),
            }
        }
        other => other,
    })
}

/// `expr`, which is a cast, done by Weir if it reads text as a time or depends on a named zone.
pub(crate) fn cast(expr: Expr, schema: &DFSchema, session: TimeZone) -> Result<Expr> {
    use DataType::{Date32, Duration, Interval, Timestamp};
    let (value, to, is_safe) = match &expr {
        Expr::Cast(cast) => (&cast.expr, cast.field.data_type(), false),
        Expr::TryCast(cast) => (&cast.expr, cast.field.data_type(), true),
        _ => return Ok(expr),
    };
    if !(to.is_temporal() || to.is_string()) {
        return Ok(expr);
    }
    let from = value.get_type(schema)?;
    let zone = match (&from, to) {
        (Interval(_), Duration(_)) => Some(session),
        (text, Timestamp(_, None)) if text.is_string() => Some(session),
        (text, Timestamp(_, Some(label))) if text.is_string() && &**label == UTC => Some(session),
        (Timestamp(_, Some(_)), Timestamp(_, Some(_))) => None,
        (Timestamp(_, Some(_)), Timestamp(_, None)) => named_zone(&instant(), session),
        (Timestamp(..) | Date32, Timestamp(..)) => named_zone(to, session),
        (text, Timestamp(..)) if text.is_string() => named_zone(to, session),
        _ => named_zone(&from, session),
    };
    let Some(zone) = zone else { return Ok(expr) };
    let convert = Convert { zone, is_safe };
    // At once, so that a constant that is no time is refused before any row is read.
    if let Some(constant) = value.as_literal() {
        return Ok(lit(ScalarValue::try_from_array(
            &convert.array(&constant.to_array()?, to)?,
            0,
        )?));
    }
    Ok(convert.call(vec![Expr::clone(value)], to.clone()))
}

/// Plans calls of DataFusion's functions of time.
struct Call<'a> {
    schema: &'a DFSchema,
    session: TimeZone,
}

impl Call<'_> {
    /// What takes the place of the call; or `None` if it stays, perhaps with other arguments.
    fn plan(&self, function: &Arc<ScalarUDF>, args: &mut [Expr]) -> Result<Option<Expr>> {
        let (name, session) = (function.name(), self.session);
        match (name, &mut *args) {
            ("date_trunc", [unit, value]) => {
                let Some((of, unit)) = self.timestamp(value)?.zip(constant(unit)) else {
                    return Ok(None);
                };
                let truncate = Truncate::new(unit, named_zone(&of, session))?;
                return Ok(Some(truncate.call(vec![value.clone()], of)));
            }
            ("date_part", [part, value]) if value.get_type(self.schema)? != DataType::Date32 => {
                let zone = self.timestamp(value)?.and_then(|of| named_zone(&of, session));
                if let Some((zone, part)) = zone.zip(constant(part)) {
                    return Ok(part_in(zone, &part.to_lowercase(), value));
                }
            }
            ("date_bin", [stride, value, origin @ ..]) => {
                let Some(ref of @ DataType::Timestamp(_, ref label)) = self.timestamp(value)?
                else {
                    return Ok(None);
                };
                let interval = DataType::Interval(arrow::datatypes::IntervalUnit::MonthDayNano);
                let nanoseconds = DataType::Timestamp(TimeUnit::Nanosecond, label.clone());
                let mut args = vec![stride.clone().cast_to(&interval, self.schema)?, value.clone()];
                for origin in origin {
                    args.push(origin.clone().cast_to(&nanoseconds, self.schema)?);
                }
                return Ok(Some(Uncast(Arc::clone(function)).call(args, of.clone())));
            }
            ("to_char", [value, format])
                if matches!(value.get_type(self.schema)?, DataType::Timestamp(..)) =>
            {
                let zone = self.timestamp(value)?.and_then(|of| named_zone(&of, session));
                let args =
                    vec![value.clone(), format.clone().cast_to(&DataType::Utf8, self.schema)?];
                return Ok(Some(Format(zone).call(args, DataType::Utf8)));
            }
            ("timezone", [label, value]) if let Some(label) = constant(label) => {
                return self.at_time_zone(label, value);
            }
            ("to_local_time" | "to_date" | "to_time", [value]) => {
                if let Some(zone) = named_zone(&value.get_type(self.schema)?, session) {
                    *value = local(value.clone(), zone);
                }
            }
            (_, [value, formats @ ..])
                if name.starts_with("to_timestamp") || name == "to_unixtime" =>
            {
                let from = value.get_type(self.schema)?;
                let read = if from.is_string() && !formats.is_empty() {
                    Parse(session).call(args.to_vec(), instant())
                } else if from.is_string() || from.is_temporal() {
                    value.clone().cast_to(&instant(), self.schema)?
                } else if name == "to_timestamp" && from.is_integer() {
                    logical_expr::cast(from_seconds(value.clone()), instant())
                } else {
                    return Ok(None);
                };
                let is_done = matches!(name, "to_timestamp" | "to_timestamp_micros");
                return Ok(Some(if is_done { read } else { function.call(vec![read]) }));
            }
            _ => {}
        }
        Ok(None)
    }

    /// Makes `value` a timestamp in microseconds, if it can be one, and then gives its type.
    fn timestamp(&self, value: &mut Expr) -> Result<Option<DataType>> {
        let to = match value.get_type(self.schema)? {
            DataType::Timestamp(_, label) => DataType::Timestamp(TimeUnit::Microsecond, label),
            other if other.is_string() || other == DataType::Date32 => written(self.session),
            _ => return Ok(None),
        };
        *value = std::mem::take(value).cast_to(&to, self.schema)?;
        Ok(Some(to))
    }

    /// An instant becomes the local time in that zone, and a local time becomes the instant.
    fn at_time_zone(&self, label: &str, value: &Expr) -> Result<Option<Expr>> {
        if label.starts_with(['+', '-']) {
            return Ok(None);
        }
        let zone: TimeZone = label.parse().map_err(|_| {
            plan_datafusion_err!("{label:?} is not a time zone; use a name such as Europe/Paris")
        })?;
        let to = match value.get_type(self.schema)? {
            DataType::Timestamp(_, Some(_)) => LOCAL,
            _ => DataType::Timestamp(TimeUnit::Microsecond, Some(label.into())),
        };
        Ok(Some(Convert::strict(zone).call(vec![value.clone()], to)))
    }
}

/// As [`Call::plan`], for the `part` of the instant `value` on the clocks of `zone`.
fn part_in(zone: TimeZone, part: &str, value: &mut Expr) -> Option<Expr> {
    let micros = |time| logical_expr::cast(time, DataType::Int64);
    let offset =
        || (micros(local(value.clone(), zone)) - micros(value.clone())) / lit(MICROS_PER_SECOND);
    let of_offset = match part.trim_matches(['\'', '"']) {
        "epoch" => return None,
        "timezone" => offset(),
        "timezone_hour" => offset() / lit(3_600_i64),
        "timezone_minute" => offset() % lit(3_600_i64) / lit(60_i64),
        _ => return Some(datetime::date_part().call(vec![lit(part), local(value.clone(), zone)])),
    };
    Some(logical_expr::cast(of_offset, DataType::Int32))
}

/// The instant that is this many seconds after 1970 began.
fn from_seconds(seconds: Expr) -> Expr {
    let to = DataType::Timestamp(TimeUnit::Second, Some(UTC.into()));
    logical_expr::cast(logical_expr::cast(seconds, DataType::Int64), to)
}

fn local(instant: Expr, zone: TimeZone) -> Expr {
    Convert::strict(zone).call(vec![instant], LOCAL)
}

fn constant(text: &Expr) -> Option<&str> {
    text.as_literal()?.try_as_str()?
}

/// One of DataFusion's functions, without the cast to nanoseconds that its signature asks for.
#[derive(Debug, PartialEq, Eq, Hash)]
struct Uncast(Arc<ScalarUDF>);

impl Kernel for Uncast {
    fn run(&self, call: ScalarFunctionArgs) -> Result<ColumnarValue> {
        self.0.invoke_with_args(call)
    }

    fn name(&self) -> String {
        format!("{}_micros", self.0.name())
    }
}
