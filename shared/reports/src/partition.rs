//! A partition as a person types it.

use weir_dataset::Definition;
use weir_store::{Error, Result};
use weir_table::Partition;

/// The values that `text`, such as `year=2026/month=03`, gives some partition columns of `definition`.
pub fn parse_partition(text: &str, definition: &Definition) -> Result<Partition> {
    let (columns, schema) = (definition.partition_columns(), definition.table_schema());
    let invalid = |why: String| {
        let shape: Vec<String> = columns.iter().map(|column| format!("{column}=…")).collect();
        Error::Invalid(format!(
            "{text:?} is not a partition of {}: {why}; write it like {}",
            definition.name,
            shape.join("/")
        ))
    };
    if columns.is_empty() {
        return Err(Error::Invalid(format!(
            "{} has no partitions; leave out --partition",
            definition.name
        )));
    }
    let mut partition = Partition::new();
    for folder in text.trim_matches('/').split('/') {
        let (name, value) =
            folder.split_once('=').ok_or_else(|| invalid(format!("{folder:?} has no =")))?;
        let column = columns
            .iter()
            .find(|column| column.eq_ignore_ascii_case(name))
            .ok_or_else(|| invalid(format!("it is not divided by {name}")))?;
        let value = percent_encoding::percent_decode_str(value).decode_utf8_lossy();
        // Through the column's type, so that 03 is 3.
        let canonical = || {
            let data_type = schema.field_with_name(column).ok()?.data_type();
            let typed =
                datafusion::common::ScalarValue::try_from_string(value.to_string(), data_type)
                    .ok()?;
            arrow::util::display::array_value_to_string(&typed.to_array().ok()?, 0).ok()
        };
        let is_null = matches!(&*value, "" | "__HIVE_DEFAULT_PARTITION__");
        let value = if is_null {
            None
        } else {
            Some(canonical().ok_or_else(|| invalid(format!("{value:?} is no value of {column}")))?)
        };
        partition.insert(column.clone(), value);
    }
    Ok(partition)
}
