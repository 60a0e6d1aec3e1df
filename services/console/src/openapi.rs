//! The OpenAPI description. It is derived from the routes, and from the types that they
//! take and give.

use schemars::{JsonSchema, Schema, SchemaGenerator, generate::SchemaSettings};
use serde_json::{Map, Value, json};

use crate::{
    call::Call,
    failure::Result,
    reads::Plain,
    route::{Error, Route},
    routes,
};

/// Gives the schema of an answer, and leaves those of its parts with the generator.
type Answer = fn(&mut SchemaGenerator) -> Schema;

/// What the description says of one route.
pub(crate) struct Operation {
    summary: &'static str,
    query: Schema,
    body: Option<Schema>,
    /// `None` for CSV.
    answer: Option<Answer>,
}

impl Operation {
    pub(crate) fn new<Q: JsonSchema>(summary: &'static str, answer: Option<Answer>) -> Self {
        Self { summary, query: schema::<Q>(), body: None, answer }
    }

    pub(crate) fn taking<B: JsonSchema>(self) -> Self {
        Self { body: Some(schema::<B>()), ..self }
    }

    fn describe(&self, route: &Route, schemas: &mut SchemaGenerator) -> Value {
        let named =
            route.path.split('/').filter_map(|part| part.strip_prefix('{')?.strip_suffix('}'));
        let in_path = named.map(|name| json!({"name": name, "in": "path", "required": true, "schema": {"type": "string"}}));
        let fields = self.query.get("properties").and_then(Value::as_object).into_iter().flatten();
        let in_query = fields.map(|(name, schema)| {
            json!({"name": name, "in": "query", "description": schema["description"], "schema": schema})
        });
        let mut of = |answer: Answer| json!({"application/json": {"schema": answer(schemas)}});
        let answer = self
            .answer
            .map_or_else(|| json!({"text/csv": {"schema": {"type": "string"}}}), &mut of);
        let mut described = json!({
            "summary": self.summary,
            "x-roles": route.roles,
            "parameters": in_path.chain(in_query).collect::<Vec<_>>(),
            "responses": {
                "200": {"description": "The answer", "content": answer},
                "default": {"description": "Why the request was not met", "content": of(SchemaGenerator::subschema_for::<Error>)},
            },
        });
        if let Some(body) = &self.body {
            described["requestBody"] =
                json!({"required": true, "content": {"application/json": {"schema": body}}});
        }
        if route.roles.is_empty() {
            described["security"] = json!([]);
        }
        described
    }
}

fn schema<T: JsonSchema>() -> Schema {
    let settings = SchemaSettings::draft2020_12()
        .with(|it| (it.inline_subschemas, it.meta_schema) = (true, None));
    settings.into_generator().into_root_schema_for::<T>()
}

pub(crate) async fn describe(_: &Call, _: Plain) -> Result<Map<String, Value>> {
    let settings = SchemaSettings::draft2020_12()
        .for_serialize()
        .with(|it| it.definitions_path = "/components/schemas".into());
    let (mut paths, mut schemas) = (json!({}), settings.into_generator());
    for route in routes::all() {
        if let Some(operation) = &route.operation {
            paths[&route.path][route.method.as_str().to_lowercase()] =
                operation.describe(&route, &mut schemas);
        }
    }
    let described = json!({
        "openapi": "3.1.0",
        "info": {
            "title": "Weir",
            "version": env!("CARGO_PKG_VERSION"),
            "description": "A request needs one of the roles in `x-roles`. Fields may be added to any answer.",
        },
        "security": [{"token": []}],
        "paths": paths,
        "components": {
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
            "schemas": schemas.take_definitions(true),
        },
    });
    Ok(described.as_object().cloned().unwrap_or_default())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_route_of_the_api_and_no_other_is_described() {
        for route in routes::all() {
            assert_eq!(
                route.operation.is_some(),
                route.path.starts_with("/api/"),
                "{}",
                route.path
            );
        }
    }
}
