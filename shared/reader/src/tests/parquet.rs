//! Parquet's types, and damaged files.

use std::sync::Arc;

use arrow::array::*;
use arrow::datatypes::{Field, Int32Type};
use parquet::data_type::FixedLenByteArrayType;

use super::files::{int96_parquet, parquet, raw_parquet};
use super::{definition, read, read_in, refusal};

fn column(settings: &str) -> String {
    format!("columns: [{{name: v, {settings}}}]")
}

fn file(values: impl Array + 'static) -> Vec<u8> {
    parquet([("v", Arc::new(values))])
}

#[test]
fn int96_is_exact_or_rejected_and_never_wraps() {
    let last_second = 86_399_000_000_000;
    let values = [
        (2_932_896, last_second),
        (-135_140, 0),
        (-1, last_second + 500_000_000),
        (0, 1),
        (4_000_000, 0),
    ];
    let dataset = column("type: timestamp");
    assert_eq!(read(&dataset, int96_parquet(&values)).rows[3], "1970-01-01T00:00:00Z");
    let loaded = read(&format!("{dataset}\nkey: [v]"), int96_parquet(&values));
    assert_eq!(
        loaded.rows,
        ["9999-12-31T23:59:59Z", "1600-01-01T00:00:00Z", "1969-12-31T23:59:59.500Z"]
    );
    assert_eq!(loaded.faults(), ["4 too_precise", "5 out_of_range"]);
    assert_eq!(loaded.rejects[0].original.text, r#"{"v":"1970-01-01T00:00:00.000000001Z"}"#);
}

#[test]
fn a_timestamp_without_a_zone_is_local_and_ignores_the_format_for_text() {
    let dataset = format!(
        "source: {{timezone: Asia/Tokyo}}\n{}",
        column("type: timestamp, format: '%d/%m/%Y'")
    );
    let noon = TimestampMillisecondArray::from(vec![43_200_000]);
    read(&dataset, file(noon.clone())).is(&["1970-01-01T03:00:00Z"], &[]);
    read(&dataset, file(noon.with_timezone("+05:00"))).is(&["1970-01-01T12:00:00Z"], &[]);
    read(&column("type: date"), file(Date32Array::from(vec![-1, i32::MAX])))
        .is(&["1969-12-31"], &["2 out_of_range"]);
}

#[test]
fn numbers_convert_exactly_or_not_at_all() {
    let cents = column("type: 'decimal(22,2)'");
    let mills = Decimal128Array::from(vec![1250, 1005]).with_precision_and_scale(9, 3).unwrap();
    read(&cents, file(mills)).is(&["1.25"], &["2 too_precise"]);
    read(&cents, file(UInt64Array::from(vec![u64::MAX]))).is(&["18446744073709551615.00"], &[]);
    read(&cents, file(Float64Array::from(vec![0.1, 0.1 + 0.2, 1e17, f64::NAN])))
        .is(&["0.10"], &["2 too_precise", "3 inexact_float", "4 not_number"]);
    read(&column("type: float64"), file(Float32Array::from(vec![1.1, f32::NEG_INFINITY, 1e-40])))
        .is(&["1.100000023841858", "-inf", "9.99994610111476e-41"], &[]);
}

#[test]
fn binary_is_a_string_where_it_is_utf8() {
    let values = BinaryArray::from(vec![Some(&b"ok"[..]), Some(b""), None, Some(b"\xff")]);
    read(&column("type: string"), file(values)).is(&["ok", "", "~"], &["4 encoding"]);
    let uuid = [(0xf0..=0xff).collect::<Vec<u8>>().into()];
    let file = raw_parquet::<FixedLenByteArrayType>("fixed_len_byte_array(16) v (UUID)", &uuid);
    read(&column("type: string"), file).is(&["f0f1f2f3-f4f5-f6f7-f8f9-fafbfcfdfeff"], &[]);
}

#[test]
fn nested_values_are_json_and_a_path_reaches_into_them() {
    let list = ListArray::from_iter_primitive::<Int32Type, _, _>([Some([Some(1), None])]);
    let mut map = MapBuilder::new(None, Int32Builder::new(), Float64Builder::new());
    map.keys().append_value(7);
    map.values().append_value(f64::NAN);
    map.append(true).unwrap();
    let field = |name, array: ArrayRef| {
        (Arc::new(Field::new(name, array.data_type().clone(), true)), array)
    };
    let file = file(StructArray::from(vec![
        field("l", Arc::new(list)),
        field("m", Arc::new(map.finish())),
    ]));
    read(&column("type: json"), &file).is(&[r#"{"l":[1,null],"m":{"7":"NaN"}}"#], &[]);
    read(&column("type: int32, path: 'v.l[0]'"), &file).is(&["1"], &[]);
}

#[test]
fn a_schema_too_deep_for_the_decoder_is_refused() {
    let nested = |depth| {
        let wrap = |array: ArrayRef, _| -> ArrayRef {
            Arc::new(StructArray::try_from(vec![("v", array)]).unwrap())
        };
        let write =
            move || parquet([("v", (1..depth).fold(Arc::new(Int32Array::from(vec![1])), wrap))]);
        // The writer needs more stack than the reader, which is left with a thread's usual amount.
        std::thread::Builder::new().stack_size(64 << 20).spawn(write).unwrap().join().unwrap()
    };
    assert_eq!(read(&column("type: json"), nested(64)).rows.len(), 1);
    assert_eq!(refusal(&column("type: json"), nested(65)).code, "too_deep");
}

#[test]
fn a_cut_file_is_refused_and_no_damage_panics() {
    let whole = file(StringArray::from(vec![Some("a"), None, Some("bc")]));
    let dataset = column("type: string");
    for length in [5, whole.len() / 2, whole.len() - 1] {
        assert_eq!(refusal(&dataset, &whole[..length]).code, "damaged");
    }
    let dataset = definition(&dataset);
    let refused = (5..whole.len()).filter(|at| {
        let mut damaged = whole.clone();
        damaged[*at] ^= 0x55;
        read_in(&dataset, &damaged, 1 << 20).is_err()
    });
    assert!(refused.count() > 50);
}
