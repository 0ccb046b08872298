//! A type's schema in the subsets of JSON Schema that models take as tool definitions.
//!
//! A dialect may accept more than the full schema does, since every request is validated anyway.

use serde_json::{Map, Value, json};

use super::{catalog::Type, text::listed};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// OpenAI's strict mode: every member is required, and one that may be left out may be `null`.
    OpenAi,
    /// The `Schema` of Gemini's function declarations, which is a subset of OpenAPI 3.0.
    Gemini,
}

type Schema = Map<String, Value>;

impl Type {
    pub fn schema_in(&self, dialect: Dialect) -> Value {
        dialect.translate(self.schema()).unwrap_or_default().into()
    }
}

impl Dialect {
    /// `None` for a schema that can hold nothing, such as an object with no members. Neither dialect
    /// takes those.
    fn translate(self, schema: Value) -> Option<Schema> {
        let Value::Object(mut schema) = schema else {
            return None;
        };
        // The title of a term only repeats its description.
        for keyword in ["$schema", "title", "minLength", "maxLength"] {
            schema.shift_remove(keyword);
        }
        if let Some(only) = schema.shift_remove("const") {
            schema.insert("enum".into(), json!([only]));
        }
        if schema.contains_key("enum") {
            schema.entry("type").or_insert_with(|| "string".into());
        }
        if let Some(items) = schema.get_mut("items") {
            *items = self.translate(items.take())?.into();
        }
        if let Some(Value::Array(options)) = schema.get_mut("anyOf") {
            let each = options
                .drain(..)
                .filter_map(|option| self.translate(option));
            *options = each.map(Value::Object).collect();
        }
        if let Some(Value::Object(properties)) = schema.get_mut("properties") {
            let each = std::mem::take(properties).into_iter();
            *properties = each
                .filter_map(|(name, property)| Some((name, self.translate(property)?.into())))
                .collect();
            if properties.is_empty() {
                return None;
            }
        }
        match self {
            Self::OpenAi => require_every_member(&mut schema),
            Self::Gemini => keep_to_openapi(&mut schema),
        }
        Some(schema)
    }
}

fn require_every_member(schema: &mut Schema) {
    let required = schema.get("required").and_then(Value::as_array).cloned();
    let Some(Value::Object(properties)) = schema.get_mut("properties") else {
        return;
    };
    for (name, property) in properties.iter_mut() {
        if required.iter().flatten().all(|required| required != name) {
            *property = or_null(property.take());
        }
    }
    let names = properties.keys().cloned().collect();
    schema.insert("required".into(), names);
}

fn or_null(mut schema: Value) -> Value {
    let description =
        (schema.as_object_mut()).and_then(|schema| schema.shift_remove("description"));
    let mut options = match schema.get_mut("anyOf").map(Value::take) {
        Some(Value::Array(options)) => options,
        _ => vec![schema],
    };
    options.push(json!({"type": "null"}));
    let description = description.as_ref().and_then(Value::as_str);
    let description = format!(
        "{} Write null to leave it out.",
        description.unwrap_or_default()
    );
    json!({"anyOf": options, "description": description.trim_start()})
}

fn keep_to_openapi(schema: &mut Schema) {
    schema.shift_remove("additionalProperties");
    if schema.get("required") == Some(&json!([])) {
        schema.shift_remove("required");
    }
    if schema
        .shift_remove("format")
        .is_some_and(|format| format == "date")
    {
        schema.insert("pattern".into(), "^[0-9]{4}-[0-9]{2}-[0-9]{2}$".into());
    }
    // Only strings can be listed in `enum`.
    if schema.get("type").is_some_and(|ty| ty != "string")
        && let Some(Value::Array(values)) = schema.shift_remove("enum")
    {
        let values = listed(values.iter().map(Value::to_string), "or");
        describe(schema, &format!("Must be {values}."));
    }
    // A union carries nothing beside its options, so its description goes to the first.
    if schema.contains_key("anyOf")
        && let Some(Value::String(description)) = schema.shift_remove("description")
        && let Some(Value::Object(first)) = schema.get_mut("anyOf").and_then(|all| all.get_mut(0))
    {
        describe(first, &description);
    }
}

fn describe(schema: &mut Schema, more: &str) {
    let description = match schema.get("description").and_then(Value::as_str) {
        Some(first) => format!("{first} {more}"),
        None => more.to_owned(),
    };
    schema.insert("description".into(), description.into());
}
