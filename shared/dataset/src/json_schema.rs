//! The JSON Schema of dataset files, for editors.

use std::borrow::Cow;

use schemars::generate::SchemaSettings;
use schemars::{JsonSchema, Schema, SchemaGenerator};
use weir_value::ColumnType;

use crate::Definition;
use crate::keyword::Keyword;

/// The JSON Schema of dataset files.
pub fn json_schema() -> serde_json::Value {
    // Draft 7 is the newest that YAML editors support in full.
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let mut schema = settings.into_generator().into_root_schema_for::<Definition>().to_value();
    schema["oneOf"] = serde_json::json!([{"required": ["columns"]}, {"required": ["sql"]}]);
    schema
}

/// Text that an editor may take for a number or a boolean.
pub(crate) struct Scalar;

impl JsonSchema for Scalar {
    fn schema_name() -> Cow<'static, str> {
        "Scalar".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": ["string", "number", "boolean"]})
    }
}

/// A name, or a list of them.
pub(crate) struct OneOrMore;

impl JsonSchema for OneOrMore {
    fn schema_name() -> Cow<'static, str> {
        "OneOrMore".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": ["string", "array"], "items": {"type": "string"}})
    }
}

/// One of the words of `K`.
pub(crate) struct OneOf<K>(K);

impl<K: Keyword> JsonSchema for OneOf<K> {
    fn schema_name() -> Cow<'static, str> {
        std::any::type_name::<K>().into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        schemars::json_schema!({"type": "string", "enum": K::words()})
    }
}

pub(crate) fn column_type(_: &mut SchemaGenerator) -> Schema {
    let offered =
        ColumnType::NAMES.map(|name| name.replace("p,s", "18,2").replace("T>", "string>"));
    schemars::json_schema!({
        "type": "string",
        "anyOf": [{"enum": offered}, {"pattern": r"^decimal *\( *\d+ *, *\d+ *\)$"}, {"pattern": "^(array|struct|map) *<"}],
    })
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;
    use std::{env, fs};

    use super::*;

    #[test]
    fn the_published_schema_is_current() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/dataset.schema.json");
        let current = format!("{:#}\n", json_schema());
        if env::var_os("UPDATE_SCHEMA").is_some() {
            fs::write(path, &current).unwrap();
        }
        let published = fs::read_to_string(path).unwrap();
        assert!(published == current, "run this test with UPDATE_SCHEMA=1 to rewrite {path}");
    }

    #[test]
    fn the_schema_the_parser_and_the_manual_know_the_same_fields() {
        let schema = json_schema();
        let manual = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/datasets.md");
        let manual = fs::read_to_string(manual).unwrap();
        for (pointer, yaml) in [
            ("", "zzz: 1"),
            ("/properties/assertions/items", "sql: x\nassertions: [{zzz: 1}]"),
            ("/properties/expect/items", "expect: [{zzz: 1}]"),
            ("/properties/schedule", "sql: x\nschedule: {zzz: 1}"),
            ("/properties/source", "source: {zzz: 1}"),
            ("/properties/columns/items", "columns: [{zzz: 1}]"),
            ("/properties/rules/items", "rules: [{zzz: 1}]"),
            ("/properties/quarantine", "quarantine: {zzz: 1}"),
            ("/properties/write", "write: {zzz: 1}"),
            ("/properties/breaker", "breaker: {zzz: 1}"),
            ("/properties/cutoff", "cutoff: {zzz: 1}"),
            ("/properties/retention", "retention: {zzz: 1}"),
            ("/properties/compaction", "compaction: {zzz: 1}"),
            ("/properties/limits", "limits: {zzz: 1}"),
        ] {
            let section = schema.pointer(pointer).unwrap();
            let in_schema: BTreeSet<_> =
                section["properties"].as_object().unwrap().keys().map(String::as_str).collect();

            let problems = Definition::parse(yaml).unwrap_err();
            let listed = problems.iter().find_map(|p| p.message.split_once("the fields here are "));
            let mut parsed: BTreeSet<_> = listed.unwrap().1.split(", ").collect();
            let gold = Definition::parse("name: a\nsql: x\nzzz: 1").unwrap_err().to_string();
            if pointer.is_empty() {
                parsed.extend(gold.trim().split_once("here are ").unwrap().1.split(", "));
            }
            assert_eq!(in_schema, parsed, "{yaml}");

            let required = section["required"].as_array().map_or(&[][..], Vec::as_slice);
            for field in in_schema {
                let missing = format!("`{field}` is missing");
                let is_required = required.iter().any(|name| name == field);
                assert!(!is_required || problems.to_string().contains(&missing), "{field}");
                assert!(manual.contains(&format!("| `{field}` |")), "{field} is not documented");
            }
        }
    }
}
