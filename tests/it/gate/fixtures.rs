//! Entries and operations of each built-in type, and shorthand for what tests do with them.

use mandated::clock::Seconds;
use serde_json::{Value, json};

use crate::support::{
    AIRLINE, CALENDAR, FILES, Held, Reply, Service, World, booking, eur, hotel, merged,
};

/// An entry that lasts a week, with `patch` applied.
pub fn entry(ty: &str, location: &str, actions: &[&str], patch: Value) -> Value {
    let next_week = mandated::clock::Clock::default().now().plus(7 * 86_400);
    let base = json!({
        "type": ty, "locations": [location], "actions": actions,
        "task": "Help with the trip", "expires_at": next_week,
    });
    merged(&base, &patch)
}

/// The hotel entry for `count` bookings that cost `total` together, all of which may be pending at once.
pub fn rooms(count: u64, total: &str) -> Value {
    hotel(json!({"limits": {"count": {"book": count}, "total": eur(total), "concurrent": count}}))
}

/// A booking of three nights at `nightly` euros each.
pub fn stay(nightly: u64) -> Value {
    let (night, total) = (eur(&nightly.to_string()), eur(&(3 * nightly).to_string()));
    booking(json!({"facts": {"nightly_prices": [night, night, night], "total": total}}))
}

pub fn hold(nightly: u64) -> Value {
    merged(&stay(nightly), &json!({"action": "hold"}))
}

pub fn search() -> Value {
    let facts = json!({"city": "Berlin", "check_in": "2027-03-09", "check_out": "2027-03-12"});
    json!({"type": "hotel_booking", "action": "search", "facts": facts})
}

pub fn inr(amount: &str) -> Value {
    json!({"currency": "INR", "amount": amount})
}

/// Hold one refundable non-stop flight from Bengaluru to Mumbai, for INR 18,000 at most.
pub fn flight(patch: Value) -> Value {
    let terms = json!({
        "limits": {"count": {"hold": 1}, "total": inr("18000.00")},
        "data": {"disclose": ["person.name"]},
        "origins": ["BLR"], "destinations": ["BOM"],
        "depart_after": "2027-03-09T06:00:00+05:30", "arrive_before": "2027-03-09T12:00:00+05:30",
        "max_stops": 0, "max_passengers": 1, "cabins": ["economy"], "refundable": true, "flights": "any",
    });
    merged(
        &entry("flight_booking", AIRLINE, &["search", "hold"], terms),
        &patch,
    )
}

/// A hold of a fare that fits [`flight`].
pub fn fare(patch: Value) -> Value {
    let facts = json!({
        "origin": "BLR", "destination": "BOM", "flights": ["XA204"],
        "departs_at": "2027-03-09T07:10:00+05:30", "arrives_at": "2027-03-09T08:55:00+05:30",
        "stops": 0, "passengers": 1, "cabin": "economy", "refundable": true, "total": inr("17900.00"),
    });
    let data = json!({"disclose": ["person.name"]});
    merged(
        &json!({"type": "flight_booking", "action": "hold", "facts": facts, "data": data}),
        &patch,
    )
}

/// Permission to cancel the booking `R-1` for at most `max_fee`.
pub fn cancellation(location: &str, max_fee: Value) -> Value {
    let terms = json!({"limits": {"count": {"cancel": 1}}, "reference": "R-1", "max_fee": max_fee});
    entry("booking_cancellation", location, &["cancel"], terms)
}

/// Cancels `R-1` for nothing.
pub fn cancel(patch: Value) -> Value {
    let facts = json!({"reference": "R-1", "fee": eur("0")});
    let base = json!({"type": "booking_cancellation", "action": "cancel", "facts": facts, "data": {"disclose": []}});
    merged(&base, &patch)
}

/// Permission to see when the person is free.
pub fn availability(patch: Value) -> Value {
    let data = json!({"data": {"read": ["calendar.availability"]}});
    entry("data_access", CALENDAR, &["read"], merged(&data, &patch))
}

pub fn read(category: &str) -> Value {
    json!({"type": "data_access", "action": "read", "data": {"read": [category]}})
}

/// Permission for `actions` under `/Documents`.
pub fn documents(actions: &[&str], patch: Value) -> Value {
    entry(
        "file_access",
        FILES,
        actions,
        merged(&json!({"paths": ["/Documents"]}), &patch),
    )
}

pub fn file(action: &str, path: &str) -> Value {
    json!({"type": "file_access", "action": action, "facts": {"path": path}, "data": {"disclose": []}})
}

/// A new world, alice's grant of `entry`, and the hotel service.
pub async fn granted(entry: Value) -> (World, Held, Service) {
    let world = World::new().await;
    let (root, hotels) = (world.approve(entry).await, world.hotels());
    (world, root, hotels)
}

/// The parameters that make a consent request an amendment of `held`'s grant.
pub fn replacing(held: &Held) -> [(&str, &str); 2] {
    [
        ("grant_id", &held.grant),
        ("grant_management_action", "replace"),
    ]
}

impl Held {
    /// Alice approves `entries` as the grant's next version.
    pub async fn amended_to(&self, entries: Value) -> Self {
        self.agent.consent(&entries, &replacing(self)).await
    }

    /// What is left of the hotel entry.
    pub async fn left(&self) -> Value {
        self.status().await.expect(200)["remaining"]["hotel_booking"].clone()
    }
}

impl Service {
    /// An attempt that must pass. Returns its id.
    pub async fn admit(&self, held: &Held, operation: &Value) -> String {
        let reply = self.attempt(held, operation).await;
        reply.expect(201);
        reply.string("attempt_id")
    }

    /// Reports a bare state, and returns the attempt.
    pub async fn say(&self, attempt: &str, state: &str) -> Value {
        self.report(attempt, json!({"state": state}))
            .await
            .expect(200)
    }
}

impl Reply {
    /// Each reason as its code, followed by its term if it has one.
    pub fn causes(&self) -> Vec<String> {
        let cause = |reason: &Value| match reason["term"].as_str() {
            Some(term) => format!("{} {term}", reason["code"].as_str().unwrap()),
            None => reason["code"].as_str().unwrap().to_owned(),
        };
        self.json["reasons"]
            .as_array()
            .into_iter()
            .flatten()
            .map(cause)
            .collect()
    }

    /// A refusal for exactly these causes, with this next step.
    #[track_caller]
    pub fn assert_only(&self, causes: &[&str], next: &str) {
        self.expect(403);
        assert_eq!(self.causes(), causes, "{}", self.text);
        assert_eq!(self.json["next"], next, "{}", self.text);
    }
}

/// One member of each object in a list.
pub fn each(list: &Value, member: &str) -> Value {
    list.as_array()
        .unwrap()
        .iter()
        .map(|item| item[member].clone())
        .collect()
}
