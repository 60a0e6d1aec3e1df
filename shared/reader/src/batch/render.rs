//! Writes Arrow's values as exact text, so that they are typed and validated like any others.

use std::fmt::{Display, Write};

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    DataType, Date32Type, Float16Type, Float32Type, Float64Type, Int32Type, Int64Type, TimeUnit,
    TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType,
};
use arrow::util::display::{ArrayFormatter, FormatOptions};
use chrono::{DateTime, Datelike, NaiveDate};

use crate::block::{Cell, Kind};
use crate::json;

const NANOS_PER_SECOND: i64 = 1_000_000_000;

/// One value of an array.
#[derive(Clone, Copy)]
pub(crate) struct Value<'a> {
    pub(crate) array: &'a dyn Array,
    /// The same array with its INT96 values in wrapping nanoseconds, rather than seconds.
    pub(crate) twin: Option<&'a dyn Array>,
    pub(crate) index: usize,
}

impl<'a> Value<'a> {
    /// Appends the value's text. A nested value is given up once `out` is longer than `limit`.
    /// `decoded` gets those of its leaves whose kind JSON does not show.
    pub(super) fn write(self, out: &mut String, limit: usize, decoded: &mut Vec<Cell>) -> Kind {
        let Self { array, index, .. } = self;
        if array.is_null(index) {
            return Kind::Missing;
        }
        match array.data_type() {
            DataType::Null => Kind::Missing,
            DataType::Boolean => show(out, Kind::Bool, array.as_boolean().value(index)),
            DataType::Utf8View => show(out, Kind::Text, array.as_string_view().value(index)),
            DataType::Utf8 => show(out, Kind::Text, array.as_string::<i32>().value(index)),
            DataType::Binary => bytes(out, array.as_binary::<i32>().value(index)),
            DataType::BinaryView => bytes(out, array.as_binary_view().value(index)),
            DataType::FixedSizeBinary(_) => bytes(out, array.as_fixed_size_binary().value(index)),
            DataType::Int32 => {
                show(out, Kind::Number, array.as_primitive::<Int32Type>().value(index))
            }
            DataType::Int64 => {
                show(out, Kind::Number, array.as_primitive::<Int64Type>().value(index))
            }
            DataType::Float16 => {
                float(out, Kind::Float32, array.as_primitive::<Float16Type>().value(index).to_f32())
            }
            DataType::Float32 => {
                float(out, Kind::Float32, array.as_primitive::<Float32Type>().value(index))
            }
            DataType::Float64 => {
                float(out, Kind::Float64, array.as_primitive::<Float64Type>().value(index))
            }
            DataType::Date32 => {
                let days = array.as_primitive::<Date32Type>().value(index);
                match NaiveDate::from_epoch_days(days) {
                    Some(date) => show(out, moment_kind(date), date),
                    None => show(out, Kind::FarMoment, format_args!("{days} days from 1970")),
                }
            }
            DataType::Timestamp(unit, zone) => self.timestamp(out, *unit, zone.is_some()),
            DataType::List(_) | DataType::Map(..) | DataType::Struct(_) => {
                self.nested(out, limit, decoded)
            }
            DataType::Union(..) => {
                let union = array.as_union();
                let (array, index) = (union.child(union.type_id(index)), union.value_offset(index));
                Value { array: array.as_ref(), twin: None, index }.write(out, limit, decoded)
            }
            other => {
                let kind = if other.is_numeric() { Kind::Number } else { Kind::Text };
                match ArrayFormatter::try_new(array, &FormatOptions::new()) {
                    Ok(formatter) => show(out, kind, formatter.value(index)),
                    Err(_) => show(out, Kind::Binary, other),
                }
            }
        }
    }

    /// Appends 16 bytes in their usual five groups.
    pub(super) fn write_uuid(self, out: &mut String) -> Kind {
        if self.array.is_null(self.index) {
            return Kind::Missing;
        }
        let digits = hex::encode(self.array.as_fixed_size_binary().value(self.index));
        show(
            out,
            Kind::Text,
            [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &digits[group]).join("-"),
        )
    }

    fn timestamp(self, out: &mut String, unit: TimeUnit, is_utc: bool) -> Kind {
        let Self { array, twin, index } = self;
        let nanos =
            |array: &dyn Array| array.as_primitive::<TimestampNanosecondType>().value(index);
        let split = |count: i64, per_second: i64| {
            (
                count.div_euclid(per_second),
                count.rem_euclid(per_second) * (NANOS_PER_SECOND / per_second),
            )
        };
        let (seconds, fraction) = match unit {
            // Parquet has no seconds of its own, so this is INT96.
            TimeUnit::Second => {
                let seconds = array.as_primitive::<TimestampSecondType>().value(index);
                let whole = seconds.wrapping_mul(NANOS_PER_SECOND);
                let rest = twin.map_or(0, |twin| nanos(twin).wrapping_sub(whole));
                let (carry, fraction) = split(rest, NANOS_PER_SECOND);
                (seconds + carry, fraction)
            }
            TimeUnit::Millisecond => {
                split(array.as_primitive::<TimestampMillisecondType>().value(index), 1_000)
            }
            TimeUnit::Microsecond => {
                split(array.as_primitive::<TimestampMicrosecondType>().value(index), 1_000_000)
            }
            TimeUnit::Nanosecond => split(nanos(array), NANOS_PER_SECOND),
        };
        // Spark, Hive and Impala all mean an instant by INT96.
        let zone = if is_utc || unit == TimeUnit::Second { "Z" } else { "" };
        match DateTime::from_timestamp(seconds, fraction as u32) {
            Some(moment) => {
                show(out, moment_kind(moment), format_args!("{:?}{zone}", moment.naive_utc()))
            }
            None => show(out, Kind::FarMoment, format_args!("{seconds} seconds from 1970")),
        }
    }

    /// Lists become arrays; structs and maps become objects.
    fn nested(self, out: &mut String, limit: usize, decoded: &mut Vec<Cell>) -> Kind {
        let is_list = matches!(self.array.data_type(), DataType::List(_));
        let range =
            |offsets: &[i32]| offsets[self.index] as usize..offsets[self.index + 1] as usize;
        let members = match self.array.data_type() {
            DataType::Struct(fields) => 0..fields.len(),
            DataType::Map(..) => range(self.array.as_map().value_offsets()),
            _ => range(self.array.as_list::<i32>().value_offsets()),
        };
        out.push(if is_list { '[' } else { '{' });
        let mut text = String::new();
        for (position, member) in members.enumerate() {
            let Some(room) = limit.checked_sub(out.len()) else { break };
            out.push_str(if position == 0 { "" } else { "," });
            let value = match self.array.data_type() {
                DataType::Struct(fields) => {
                    text.push_str(fields[member].name());
                    self.child(self.index, |array| array.as_struct().column(member))
                }
                DataType::Map(..) => {
                    self.child(member, |array| array.as_map().keys()).write(
                        &mut text,
                        room,
                        &mut Vec::new(),
                    );
                    self.child(member, |array| array.as_map().values())
                }
                _ => self.child(member, |array| array.as_list::<i32>().values()),
            };
            if !is_list {
                json::value::write(Kind::Text, &text, out);
                out.push(':');
                text.clear();
            }
            let start = out.len();
            let kind = value.write(out, limit, decoded);
            if kind != Kind::Nested {
                text.extend(out.drain(start..));
                json::value::write(kind, &text, out);
                text.clear();
            }
            if !matches!(
                kind,
                Kind::Nested | Kind::Missing | Kind::Text | Kind::Number | Kind::Bool
            ) {
                decoded.push(Cell::new(kind, start..out.len()));
            }
        }
        out.push(if is_list { ']' } else { '}' });
        Kind::Nested
    }

    fn child(self, index: usize, of: impl Fn(&'a dyn Array) -> &'a dyn Array) -> Self {
        Self { array: of(self.array), twin: self.twin.map(of), index }
    }
}

fn moment_kind(moment: impl Datelike) -> Kind {
    if (1..=9999).contains(&moment.year()) { Kind::Moment } else { Kind::FarMoment }
}

fn show(out: &mut String, kind: Kind, value: impl Display) -> Kind {
    // Only the value can fail to display, and then it is no text.
    write!(out, "{value}").map_or(Kind::Binary, |()| kind)
}

/// `Debug` writes very large and very small numbers with an exponent, where `Display` pads them.
fn float(out: &mut String, kind: Kind, value: impl std::fmt::Debug) -> Kind {
    show(out, kind, format_args!("{value:?}"))
}

fn bytes(out: &mut String, bytes: &[u8]) -> Kind {
    match simdutf8::basic::from_utf8(bytes) {
        Ok(text) => show(out, Kind::Bytes, text),
        Err(_) => show(out, Kind::Binary, hex::encode(bytes)),
    }
}
