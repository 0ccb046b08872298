//! Shared set-up. The clock is a constant, so no date here goes stale.

mod ceilings;
mod checking;
pub mod generate;
mod laws;
mod narrowing;
mod requests;
mod type_files;

use std::sync::LazyLock;

use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::*;
use crate::wire::{Operation, Problem, ProblemCode, ReasonCode};

pub static CATALOG: LazyLock<Catalog> = LazyLock::new(|| Catalog::new(Vec::new()).unwrap());
pub static CASES: LazyLock<Value> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../tests/cases/hotel.json")).unwrap()
});

pub const END: &str = "2027-01-08T18:00:00+01:00[Europe/Berlin]";

pub fn now() -> Timestamp {
    "2027-01-02T12:00:00Z".parse().unwrap()
}

pub fn requested(entries: Value) -> Requested<'static> {
    Requested::from_value(entries, 16).unwrap()
}

pub fn validate_in(catalog: &Catalog, entries: Value) -> Result<Vec<Entry>, Vec<Problem>> {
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

pub fn entry(json: Value) -> Entry {
    validate_in(&CATALOG, json!([json])).unwrap().remove(0)
}

/// RFC 7396.
pub fn patched(mut target: Value, patch: &Value) -> Value {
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

pub fn hotel_json(patch: Value) -> Value {
    patched(
        patched(CASES["entry"].clone(), &json!({"expires_at": END})),
        &patch,
    )
}

pub fn hotel(patch: Value) -> Entry {
    entry(hotel_json(patch))
}

pub fn booking(patch: Value) -> Operation {
    serde_json::from_value(patched(CASES["operation"].clone(), &patch)).unwrap()
}

/// An entry of any type, with the members that all need.
pub fn basic(members: Value) -> Value {
    patched(
        json!({"locations": ["https://a.example"], "task": "A job", "expires_at": END}),
        &members,
    )
}

pub fn flight(patch: Value) -> Entry {
    let flight = basic(json!({
        "type": "flight_booking", "actions": ["search", "hold"],
        "limits": {"count": {"hold": 1}, "total": {"currency": "INR", "amount": "18000"}},
        "origins": ["BLR"], "destinations": ["BOM"],
        "depart_after": "2027-02-01T06:00:00+05:30", "arrive_before": "2027-02-01T12:00:00+05:30",
        "max_stops": 0, "max_passengers": 1, "cabins": ["economy"], "refundable": true, "flights": "any",
    }));
    entry(patched(flight, &patch))
}

pub fn eur(amount: &str) -> Value {
    json!({"currency": "EUR", "amount": amount})
}

pub fn ceiling(entries: Value) -> Ceiling {
    Ceiling::parse(&entries, &CATALOG).unwrap()
}

/// Each problem as `code path`.
pub fn faults<T: std::fmt::Debug>(result: Result<T, Vec<Problem>>) -> Vec<String> {
    let code = |code: ProblemCode| format!("{code:?}").to_lowercase();
    result
        .unwrap_err()
        .iter()
        .map(|p| format!("{} {}", code(p.code), p.path))
        .collect()
}

pub fn reasons(entry: &Entry, op: &Operation) -> Vec<(ReasonCode, String)> {
    let reasons = entry.check(op).reasons.into_iter();
    reasons
        .map(|reason| (reason.code, reason.term.unwrap_or_default()))
        .collect()
}
