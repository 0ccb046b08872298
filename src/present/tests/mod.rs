//! Shared set-up, beside that of `terms`.

mod editing;
mod laws;
mod wording;

use serde_json::json;

use super::*;
use crate::terms::tests::*;
use crate::terms::*;

fn names(id: &str) -> String {
    id.replace("https://hotels.example", "Example Hotels")
}

fn form(posted: Option<&Posted>) -> Form<'_> {
    Form {
        prefix: "0",
        posted,
        names: &names,
        now: now(),
    }
}

/// What a browser would send, with some boxes changed. An empty value unticks a checkbox.
fn submitted(fields: &[Field], changes: &[(&str, &str)]) -> Posted {
    let mut posted = Posted::new();
    let mut ticks = Vec::new();
    for field in fields {
        match &field.control {
            Control::Typed { value, .. } => drop(posted.insert(field.name.clone(), value.clone())),
            Control::Ticks(all) => ticks.extend(all),
        }
    }
    posted.extend(
        ticks
            .iter()
            .filter(|tick| tick.ticked)
            .map(|tick| (tick.name.clone(), "on".into())),
    );
    for (name, value) in changes {
        let is_tick = ticks.iter().any(|tick| tick.name == *name);
        assert!(
            is_tick || posted.contains_key(*name),
            "no control {name} in {fields:#?}"
        );
        posted.insert(name.to_string(), value.to_string());
        posted.retain(|key, value| !(is_tick && key == name && value.is_empty()));
    }
    posted
}
