//! The years, months and days that rows are partitioned by.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute;
use arrow::datatypes::{Int32Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{Datelike, NaiveDate};
use weir_dataset::DatePart;
use weir_value::TimeZone;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// That `part` of each date or timestamp in `array`, where it is in `zone`.
pub(crate) fn part_of(
    array: &ArrayRef,
    part: DatePart,
    zone: TimeZone,
) -> Result<ArrayRef, ArrowError> {
    let (in_arrow, of_date): (_, fn(NaiveDate) -> i32) = match part {
        DatePart::Year => (compute::DatePart::Year, |date| date.year()),
        DatePart::Month => (compute::DatePart::Month, |date| date.month().cast_signed()),
        DatePart::Day => (compute::DatePart::Day, |date| date.day().cast_signed()),
    };
    let Some(instants) = array.as_primitive_opt::<TimestampMicrosecondType>() else {
        return compute::date_part(array, in_arrow);
    };
    // Rows that follow each other are mostly of one day.
    let last = std::cell::Cell::new((i64::MAX, 0));
    Ok(Arc::new(instants.unary::<_, Int32Type>(|micros| {
        let day = zone.local(micros).div_euclid(MICROS_PER_DAY);
        if last.get().0 != day {
            last.set((day, NaiveDate::from_epoch_days(day as i32).map_or(0, of_date)));
        }
        last.get().1
    })))
}

#[cfg(test)]
mod tests {
    use arrow::array::TimestampMicrosecondArray;

    use super::*;

    #[test]
    fn a_timestamp_is_in_the_day_that_the_zones_clocks_show() {
        let micros = ["2026-12-15T06:59:59Z", "2026-12-15T07:00:00Z", "", "1969-12-31T07:59:59Z"]
            .map(|text| weir_value::Parser::default().timestamp(text.as_bytes()).ok());
        let array: ArrayRef = Arc::new(TimestampMicrosecondArray::from(micros.to_vec()));
        let days = |zone: &str| {
            let days = part_of(&array, DatePart::Day, zone.parse().unwrap()).unwrap();
            Vec::from_iter(days.as_primitive::<Int32Type>())
        };
        assert_eq!(days("UTC"), [Some(15), Some(15), None, Some(31)]);
        assert_eq!(days("America/Vancouver"), [Some(14), Some(15), None, Some(30)]);
    }
}
