//! The Berlin hotel entry and a booking that fits it, to vary with merge patches.

use std::sync::LazyLock;

use jiff::Timestamp;
use mandated::clock::{self, Seconds};
use serde_json::{Value, json};

pub fn cases() -> &'static Value {
    static CASES: LazyLock<Value> =
        LazyLock::new(|| serde_json::from_str(include_str!("../../cases/hotel.json")).unwrap());
    &CASES
}

/// The entry, lasting a week, with `patch` applied.
pub fn hotel(patch: Value) -> Value {
    let next_week = clock::at(Timestamp::now().as_second()).plus(7 * 86_400);
    merged(
        &merged(&cases()["entry"], &json!({"expires_at": next_week})),
        &patch,
    )
}

/// Three nights at EUR 330, with `patch` applied.
pub fn booking(patch: Value) -> Value {
    merged(&cases()["operation"], &patch)
}

pub fn eur(amount: &str) -> Value {
    json!({"currency": "EUR", "amount": amount})
}

/// RFC 7396: objects merge, and `null` removes.
pub fn merged(base: &Value, patch: &Value) -> Value {
    let Value::Object(patch) = patch else {
        return patch.clone();
    };
    let mut members = base.as_object().cloned().unwrap_or_default();
    for (name, value) in patch {
        if value.is_null() {
            members.shift_remove(name);
        } else {
            members.insert(name.clone(), merged(&base[name], value));
        }
    }
    members.into()
}
