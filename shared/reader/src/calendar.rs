//! The years, months and days that rows are partitioned by.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray};
use arrow::compute;
use arrow::datatypes::{Int32Type, TimestampMicrosecondType};
use arrow::error::ArrowError;
use chrono::{Datelike, NaiveDate};
use chrono_tz::Tz;
use weir_dataset::DatePart;

const MICROS_PER_DAY: i64 = 86_400_000_000;

/// That `part` of each date or timestamp in `array`, where it is in `zone`.
pub(crate) fn part_of(array: &ArrayRef, part: DatePart, zone: Tz) -> Result<ArrayRef, ArrowError> {
    let (in_arrow, of_date): (_, fn(NaiveDate) -> i32) = match part {
        DatePart::Year => (compute::DatePart::Year, |date| date.year()),
        DatePart::Month => (compute::DatePart::Month, |date| date.month().cast_signed()),
        DatePart::Day => (compute::DatePart::Day, |date| date.day().cast_signed()),
    };
    let Some(instants) = array.as_primitive_opt::<TimestampMicrosecondType>() else {
        return compute::date_part(array, in_arrow);
    };
    if zone != chrono_tz::UTC {
        return compute::date_part(&instants.clone().with_timezone(zone.name()), in_arrow);
    }
    // Rows that follow each other are mostly of one day.
    let last = std::cell::Cell::new((i64::MAX, 0));
    Ok(Arc::new(instants.unary::<_, Int32Type>(|micros| {
        let day = micros.div_euclid(MICROS_PER_DAY);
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
    fn utc_gives_the_same_parts_as_a_zone_that_is_always_level_with_it() {
        let day = MICROS_PER_DAY;
        let micros = [Some(-1), Some(0), None, Some(day - 1), Some(59 * day), Some(-700_000 * day)];
        let array: ArrayRef = Arc::new(TimestampMicrosecondArray::from(micros.to_vec()));
        for part in [DatePart::Year, DatePart::Month, DatePart::Day] {
            let of = |zone| part_of(&array, part, zone).unwrap();
            assert_eq!(&of(chrono_tz::UTC), &of(chrono_tz::Etc::GMT));
        }
    }
}
