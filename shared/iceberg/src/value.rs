//! The values that Delta's log has as text, as Iceberg's manifests have them.

use apache_avro::types::Value;
use chrono::{DateTime, NaiveDate};
use weir_dataset::ColumnType;

/// A value of a partition, whose Avro type [`avro_type`] gives.
pub(crate) fn partition(text: &str, column_type: ColumnType) -> Option<Value> {
    Some(match column_type {
        ColumnType::Bool => Value::Boolean(text.parse().ok()?),
        ColumnType::Int32 => Value::Int(text.parse().ok()?),
        ColumnType::Int64 => Value::Long(text.parse().ok()?),
        ColumnType::Date => Value::Date(days(text)?),
        _ => Value::String(text.to_owned()),
    })
}

pub(crate) fn avro_type(column_type: ColumnType) -> serde_json::Value {
    match column_type {
        ColumnType::Bool => "boolean".into(),
        ColumnType::Int32 => "int".into(),
        ColumnType::Int64 => "long".into(),
        ColumnType::Date => serde_json::json!({"type": "int", "logicalType": "date"}),
        _ => "string".into(),
    }
}

/// A bound, from its `json`. One that cannot be had is left out, which is always true.
pub(crate) fn bound(json: &str, column_type: ColumnType) -> Option<Vec<u8>> {
    let text = || serde_json::from_str::<String>(json).ok();
    Some(match column_type {
        ColumnType::Bool => vec![json.parse::<bool>().ok()?.into()],
        ColumnType::Int32 => json.parse::<i32>().ok()?.to_le_bytes().into(),
        ColumnType::Int64 => json.parse::<i64>().ok()?.to_le_bytes().into(),
        ColumnType::Float64 => json.parse::<f64>().ok()?.to_le_bytes().into(),
        ColumnType::Date => days(&text()?)?.to_le_bytes().into(),
        ColumnType::Timestamp => {
            DateTime::parse_from_rfc3339(&text()?).ok()?.timestamp_micros().to_le_bytes().into()
        }
        ColumnType::String | ColumnType::Json => text()?.into_bytes(),
        ColumnType::Decimal { scale, .. } => {
            let ((whole, fraction), scale) =
                (json.split_once('.').unwrap_or((json, "")), scale.into());
            let digits =
                (fraction.len() <= scale).then(|| format!("{whole}{fraction:0<scale$}"))?;
            let unscaled = digits.parse::<i128>().ok()?;
            // In as few bytes as hold it with its sign.
            let spare_bits = unscaled.leading_zeros().max(unscaled.leading_ones()) - 1;
            unscaled.to_be_bytes()[spare_bits as usize / 8..].into()
        }
        ColumnType::Binary | ColumnType::Nested(_) => return None,
    })
}

fn days(text: &str) -> Option<i32> {
    text.parse::<NaiveDate>().ok().map(|date| date.to_epoch_days())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_decimal_is_unscaled_and_takes_the_fewest_bytes() {
        let cents = ColumnType::Decimal { precision: 9, scale: 2 };
        for (json, bytes) in
            [("0", &[0][..]), ("1.27", &[127]), ("1.28", &[0, 128]), ("-1.3", &[255, 126])]
        {
            assert_eq!(bound(json, cents).unwrap(), bytes, "{json}");
        }
        assert_eq!([bound("0.001", cents), bound("1e5", cents)], [None, None]);
    }
}
