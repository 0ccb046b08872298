//! Shared set-up. The clock is a constant, so no date here goes stale.

mod ceilings;
mod checking;
mod editing;
mod generate;
mod laws;
mod narrowing;
mod requests;
mod type_files;
mod wording;

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::wire::{Operation, Problem, ProblemCode, ReasonCode};

static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(Vec::new()).unwrap());
static CASES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../tests/cases/hotel.json")).unwrap()
});

const END: &str = "2027-01-08T18:00:00+01:00[Europe/Berlin]";

fn now() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

fn requested(entries: Value) -> Requested<'static> {
    Requested::from_value(entries, 16).unwrap()
}

fn validate_in(catalog: &Catalog, entries: Value) -> Result<Vec<Entry>, Vec<Problem>> {
    let rules = Rules {
        catalog,
        accepts: &|location, _| location.ends_with(".example"),
        is_agent: &|agent| agent != "stranger",
        max_bytes: 16 * 1024,
        max_entries: 16,
        max_hops: 8,
        max_life: SignedDuration::from_hours(90 * 24),
        now: now(),
    };
    validate(&requested(entries), &rules)
}

fn entry(json: Value) -> Entry {
    validate_in(&CATALOG, json!([json])).unwrap().remove(0)
}

/// RFC 7396.
fn patched(mut target: Value, patch: &Value) -> Value {
    let (Some(object), Some(patch)) = (target.as_object_mut(), patch.as_object()) else {
        return patch.clone();
    };
    for (key, value) in patch {
        let old = object.shift_remove(key).unwrap_or(Value::Null);
        if !value.is_null() {
            object.insert(key.clone(), patched(old, value));
        }
    }
    target
}

fn hotel_json(patch: Value) -> Value {
    patched(
        patched(CASES["entry"].clone(), &json!({"expires_at": END})),
        &patch,
    )
}

fn hotel(patch: Value) -> Entry {
    entry(hotel_json(patch))
}

fn booking(patch: Value) -> Operation {
    serde_json::from_value(patched(CASES["operation"].clone(), &patch)).unwrap()
}

/// An entry of any type, with the members that all need.
fn basic(members: Value) -> Value {
    patched(
        json!({"locations": ["https://a.example"], "task": "A job", "expires_at": END}),
        &members,
    )
}

fn flight(patch: Value) -> Entry {
    let flight = basic(json!({
        "type": "flight_booking", "actions": ["search", "hold"],
        "limits": {"count": {"hold": 1}, "total": {"currency": "INR", "amount": "18000"}},
        "origins": ["BLR"], "destinations": ["BOM"],
        "depart_after": "2027-02-01T06:00:00+05:30", "arrive_before": "2027-02-01T12:00:00+05:30",
        "max_stops": 0, "max_passengers": 1, "cabins": ["economy"], "refundable": true, "flights": "any",
    }));
    entry(patched(flight, &patch))
}

fn eur(amount: &str) -> Value {
    json!({"currency": "EUR", "amount": amount})
}

fn ceiling(entries: Value) -> Ceiling {
    Ceiling::parse(&entries, &CATALOG).unwrap()
}

fn names(id: &str) -> String {
    id.replace("https://hotels.example", "Example Hotels")
}

/// Each problem as `code path`.
fn faults<T: std::fmt::Debug>(result: Result<T, Vec<Problem>>) -> Vec<String> {
    let code = |code: ProblemCode| format!("{code:?}").to_lowercase();
    result
        .unwrap_err()
        .iter()
        .map(|p| format!("{} {}", code(p.code), p.path))
        .collect()
}

fn reasons(entry: &Entry, op: &Operation) -> Vec<(ReasonCode, String)> {
    let reasons = entry.check(op).reasons.into_iter();
    reasons
        .map(|reason| (reason.code, reason.term.unwrap_or_default()))
        .collect()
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
