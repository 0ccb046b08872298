//! A type as JSON Schema, written for a model that has to fill an entry in.
//!
//! It accepts every entry that [`validate`](super::validate) accepts. Tool-calling APIs refuse
//! conditions at the top of a schema, so what only some actions need is said in descriptions.

use serde_json::{Map, Value, json};

use super::{
    catalog::{Action, Requirement, Type},
    defaults::Defaults,
    group,
    limits::Limits,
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
                "description": "Unique in the grant. Leave it out unless the grant has several entries of this type.",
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

        let mut required = vec!["type", "locations"];
        let Defaults {
            actions,
            task,
            expires_in,
            limits,
            total_from,
        } = &self.defaults;
        let needs_limits = (self.requires(Requirement::Calls)
            || self.actions.iter().all(|action| action.class.is_effect()))
            && *limits == Limits::default()
            && total_from.is_none();
        let always_needed = [
            ("actions", actions.is_empty()),
            ("task", task.is_none()),
            ("expires_at", expires_in.is_none()),
            ("limits", needs_limits),
            ("data", self.requires(Requirement::DataRead)),
        ];
        required.extend(
            always_needed
                .into_iter()
                .filter_map(|(name, is)| is.then_some(name)),
        );
        let (terms, required_terms) = group::properties(&self.terms, "", &|term| match self
            .actions
            .iter()
            .all(|action| term.applies_to(&action.name))
        {
            true => (true, String::new()),
            false => (false, format!(" Required with {}.", choices(&term.actions))),
        });
        for (name, term) in terms {
            properties[name] = term;
        }
        required.extend(required_terms);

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
        let times =
            |description: &str| described(json!({"type": "integer", "minimum": 1}), description);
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
        // A limit that has a default need not be stated.
        let Limits {
            count,
            total: default_total,
            calls,
            attempts,
            concurrent,
        } = &self.defaults.limits;
        let or_default = |schema: Value, default: Value| match default {
            Value::Null => schema,
            default => {
                let description = schema["description"].as_str().unwrap_or_default();
                let description = format!("{description} If left out: {default}.");
                described(schema, &description)
            }
        };
        let counts = described(
            object(counts.into(), &[]),
            "How many may succeed. Required for each of these that is asked for.",
        );
        let default_total = match &self.defaults.total_from {
            Some(term) => json!(format!("the amount of {term}")),
            None => json!(default_total),
        };
        let properties = json!({
            "count": or_default(counts, json!((!count.is_empty()).then_some(count))),
            "total": or_default(described(Money::schema(), &total), default_total),
            "calls": or_default(times("How many operations may be let through, reads included."), json!(calls)),
            "attempts": or_default(times("How many effects may be tried, failed ones included."), json!(attempts)),
            "concurrent": times(&format!("How many effects may be pending at once. Defaults to {}.", concurrent.unwrap_or(1))),
        });
        let needs_calls = self.requires(Requirement::Calls) && calls.is_none();
        object(properties, if needs_calls { &["calls"] } else { &[] })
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

pub(super) fn described(mut schema: Value, description: &str) -> Value {
    schema["description"] = description.into();
    schema
}

fn list(items: Value, at_least: u8, description: &str) -> Value {
    json!({"type": "array", "items": items, "minItems": at_least, "description": description})
}

pub(super) fn object(properties: Value, required: &[&str]) -> Value {
    json!({"type": "object", "properties": properties, "required": required, "additionalProperties": false})
}
