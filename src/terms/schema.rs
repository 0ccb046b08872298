//! A type as JSON Schema, written for a model that has to fill an entry in.
//!
//! It accepts every entry that [`validate`](super::validate) accepts. Tool-calling APIs refuse
//! conditions at the top of a schema, so what only some actions need is said in descriptions.

use serde_json::{Map, Value, json};

use super::{
    catalog::{Action, Requirement, Type},
    members::WORD_PATTERN,
    money::Money,
    scalar::ValueType,
    text::{choices, listed},
};

impl Type {
    pub fn schema(&self) -> Value {
        let text = ValueType::Text.schema();
        let names: Vec<_> = self.actions.iter().map(|action| &action.name).collect();
        let meanings = self
            .actions
            .iter()
            .map(|action| format!("`{}`: {}.", action.name, action.label));
        let meanings = meanings.collect::<Vec<_>>().join(" ");
        let mut properties = json!({
            "type": {"type": "string", "const": self.name},
            "id": {
                "type": "string",
                "pattern": WORD_PATTERN,
                "description": "Unique in the grant. Defaults to the type's name.",
            },
            "locations": list(text.clone(), 1, "The URLs of the services where it may be used."),
            "actions": list(json!({"enum": names}), 1, &format!("Ask for no more than the job needs. {meanings}")),
            "task": described(text.clone(), "The job, in a sentence that the person will read."),
            "deliverable": described(text.clone(), "What the agent will bring back."),
            "expires_at": described(
                ValueType::Instant.schema(),
                "When the permission ends: RFC 3339 with an offset, optionally with a [zone].",
            ),
            "limits": self.limits_schema(),
            "data": self.data_schema(),
            "delegation": described(
                object(
                    json!({
                        "agents": list(text, 0, "The ids of the agents that may be handed work."),
                        "max_depth": {"type": "integer", "minimum": 0, "description": "How many hops further."},
                    }),
                    &["agents", "max_depth"],
                ),
                "Leave it out unless other agents will help.",
            ),
            "confirm": list(json!({"enum": names}), 0, "Actions that the person approves one by one."),
        });

        let mut required = vec!["type", "locations", "actions", "task", "expires_at"];
        if self.requires(Requirement::Calls) || self.actions.iter().all(|a| a.class.is_effect()) {
            required.push("limits");
        }
        if self.requires(Requirement::DataRead) {
            required.push("data");
        }
        for term in &self.terms {
            let mut description = format!("{}.", term.explanation());
            if self
                .actions
                .iter()
                .all(|action| term.applies_to(&action.name))
            {
                required.push(&term.name);
            } else {
                description += &format!(" Required with {}.", choices(&term.actions));
            }
            properties[&term.name] = described(term.schema(), &description);
        }

        let mut schema = json!({
            "$schema": "https://json-schema.org/draft/2020-12/schema",
            "title": self.name,
            "description": self.description.as_ref().unwrap_or(&self.label),
        });
        if let (Some(schema), Value::Object(rest)) =
            (schema.as_object_mut(), object(properties, &required))
        {
            schema.extend(rest);
        }
        schema
    }

    fn limits_schema(&self) -> Value {
        let times = |description| described(json!({"type": "integer", "minimum": 1}), description);
        let effects = self
            .actions
            .iter()
            .filter(|action| action.class.is_effect());
        let counts: Map<_, _> = effects
            .map(|action| (action.name.clone(), times(&action.label)))
            .collect();
        let priced = self.actions.iter().filter(|action| action.priced);
        let total = match choices(priced.map(|action: &Action| &action.name)) {
            priced if priced.is_empty() => "Not needed, as no action has a price.".to_owned(),
            priced => {
                format!("The most that it may cost in all, taxes included. Required with {priced}.")
            }
        };
        let properties = json!({
            "count": described(object(counts.into(), &[]), "How many may succeed. Required for each of these that is asked for."),
            "total": described(Money::schema(), &total),
            "calls": times("How many operations may be let through, reads included."),
            "attempts": times("How many effects may be tried, failed ones included."),
            "concurrent": times("How many effects may be pending at once. Defaults to 1."),
        });
        object(
            properties,
            if self.requires(Requirement::Calls) {
                &["calls"]
            } else {
                &[]
            },
        )
    }

    fn data_schema(&self) -> Value {
        let names: Vec<_> = self.data.iter().map(|(name, _)| name).collect();
        let category = match (self.other_data, names.is_empty()) {
            (true, _) => json!({"type": "string", "pattern": WORD_PATTERN}),
            (false, true) => json!(false),
            (false, false) => json!({"enum": names}),
        };
        let must_read = self.requires(Requirement::DataRead);
        let properties = json!({
            "read": list(category.clone(), must_read.into(), "May be fetched from these locations."),
            "use": list(category.clone(), 0, "May be used by the agent for this task."),
            "disclose": list(category, 0, "May be given to these locations."),
        });
        let known = listed(
            self.data
                .iter()
                .map(|(name, label)| format!("`{name}` ({label})")),
            "and",
        );
        let description = match known.as_str() {
            "" => "Categories of the person's data. What is not listed is denied.".to_owned(),
            _ => format!(
                "Categories of the person's data, such as {known}. What is not listed is denied."
            ),
        };
        described(
            object(properties, if must_read { &["read"] } else { &[] }),
            &description,
        )
    }
}

fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

fn list(items: Value, at_least: u8, description: &str) -> Value {
    json!({"type": "array", "items": items, "minItems": at_least, "description": description})
}

fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
