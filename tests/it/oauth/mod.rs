//! The protocol endpoints, rule by rule.

mod amendment;
mod client_auth;
mod code_flow;
mod dpop;
mod handoff;
mod introspection;
mod metadata;
mod narrowing;
mod polling;
mod refresh;
mod revocation;
mod webhook;

use serde_json::{Value, json};

use crate::support::{AIRLINE, Reply, hotel};

fn one_hotel() -> Value {
    json!([hotel(json!({}))])
}

/// A search for flights, at another service than the hotel.
fn flight() -> Value {
    json!({
        "type": "flight_booking",
        "locations": [AIRLINE],
        "actions": ["search"],
        "task": "A flight to Berlin",
        "expires_at": hotel(json!({}))["expires_at"],
        "origins": ["LHR"],
        "destinations": ["BER"],
    })
}

/// The path and code of each problem in an `invalid_authorization_details`.
#[track_caller]
fn problems(reply: &Reply) -> Vec<(&str, &str)> {
    reply.assert_error(400, "invalid_authorization_details");
    let problems = reply.json["problems"].as_array().unwrap().iter();
    problems
        .map(|problem| {
            (
                problem["path"].as_str().unwrap_or_default(),
                problem["code"].as_str().unwrap(),
            )
        })
        .collect()
}
