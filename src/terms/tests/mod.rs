//! Shared set-up. The clock is a constant, so no date here goes stale.

mod ceilings;
mod checking;
mod cost;
mod formats;
pub mod generate;
mod kinds;
mod laws;
mod narrowing;
mod requests;
mod stored;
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

/// The type `job`, with the effect `run` and whatever `declarations` add.
pub fn job_type(declarations: &str) -> String {
    format!(
        "name = 'job'\nlabel = 'Job'\nactions.run = {{ class = 'commit', label = 'Run' }}\n{declarations}"
    )
}

/// A request to `run` once, under [`job_type`].
pub fn job(declarations: &str, members: Value) -> Result<Entry, Vec<Problem>> {
    let catalog = Catalog::new(vec![Type::parse(&job_type(declarations)).unwrap()]).unwrap();
    let run = json!({"type": "job", "actions": ["run"], "limits": {"count": {"run": 1}}});
    validate_in(&catalog, json!([patched(basic(run), &members)])).map(|mut all| all.remove(0))
}

/// An operation that discloses nothing.
pub fn operation_of(entry: &Entry, action: &str, facts: Value) -> Operation {
    let ty = entry.ty().name();
    let json = json!({"type": ty, "action": action, "facts": facts, "data": {"disclose": []}});
    serde_json::from_value(json).unwrap()
}

/// Out to Madrid on 1 March and back on the 5th, for one fare.
pub fn round_trip_json() -> Value {
    let leg = |from, to, day| {
        json!({
            "origins": [from], "destinations": [to], "max_stops": 0,
            "depart_after": format!("2027-03-0{day}T00:00:00+01:00"),
            "arrive_before": format!("2027-03-0{day}T23:59:00+01:00"),
        })
    };
    basic(json!({
        "type": "flight_itinerary", "actions": ["purchase"],
        "limits": {"count": {"purchase": 1}, "total": eur("400")},
        "legs": [leg("BER", "MAD", 1), leg("MAD", "BER", 5)],
        "max_passengers": 1, "cabins": ["economy"], "refundable": "any", "flights": "any",
    }))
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
