//! An agent that asks a person for a hotel room, and hands the work to a searcher and a booker.
//! `docs/agents.md` says how to run it.

use std::error::Error;

use jiff::{Timestamp, ToSpan};
use mandated::client::{Agent, Credentials, Device, Issuer, Mandate};
use mandated::wire::Receipt;
use serde_json::{Value, json};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let issuer = Issuer::discover("http://127.0.0.1:8080").await?;
    let planner = Agent::new(&issuer, "planner", Credentials::Public);
    let show = async |device: &Device| {
        println!(
            "Open {} and enter {}",
            device.verification_uri, device.user_code
        )
    };
    let receipt = plan(&issuer, &planner, "http://127.0.0.1:8081", show).await?;
    println!("{}", serde_json::to_string_pretty(&receipt)?);
    Ok(())
}

pub async fn plan(
    issuer: &Issuer,
    planner: &Agent,
    hotel: &str,
    show: impl AsyncFnOnce(&Device),
) -> Result<Receipt, Box<dyn Error>> {
    let check_in = Timestamp::now().in_tz("Europe/Berlin")?.date() + 30.days();
    let stay = json!({"check_in": check_in, "check_out": check_in + 2.days()});
    let entry = json!({
        "type": "hotel_booking",
        "locations": [hotel],
        "actions": ["search", "book"],
        "task": "Two nights in Berlin",
        "expires_at": Timestamp::now().round(jiff::Unit::Minute)? + 24.hours(),
        "limits": {"count": {"book": 1}, "total": {"currency": "EUR", "amount": "300"}},
        "data": {"disclose": ["person.name"]},
        "delegation": {"agents": ["searcher", "booker"], "max_depth": 1},
        "city": "Berlin", "check_in": stay["check_in"], "check_out": stay["check_out"],
        "max_rooms": 1,
        "max_nightly_price": {"currency": "EUR", "amount": "150"},
        "near": "any",
        "cancellable_until": format!("{}T00:00:00Z", check_in - 1.day()),
        "max_cancellation_fee": {"currency": "EUR", "amount": "0"},
        "refund_methods": ["original_payment"],
    });
    let device = planner.ask([entry]).by_device().await?;
    show(&device).await;
    let mandate = device.pending.wait().await?;

    let search = json!({
        "type": "hotel_booking", "actions": ["search"],
        "task": "Find a room", "deliverable": "A list of rooms",
    });
    let searcher = delegate(issuer, &mandate, "searcher", search).await?;
    let rooms = searcher
        .send(searcher.get(format!("{hotel}/rooms")).query(&stay))
        .await?;
    println!("Found {}", rooms.error_for_status()?.text().await?);

    let book = json!({
        "type": "hotel_booking", "actions": ["book"], "data": {"disclose": ["person.name"]},
        "task": "Book the room", "deliverable": "A booking reference",
    });
    let booker = delegate(issuer, &mandate, "booker", book).await?;
    let request = booker
        .post(format!("{hotel}/bookings"), "berlin-room")
        .json(&stay);
    match booker.send(request).await {
        Ok(booking) => println!("Booked {}", booking.error_for_status()?.text().await?),
        Err(error) => println!("Not booked: {error}. Next: {:?}", error.advice()),
    }
    Ok(mandate.receipt().await?)
}

/// A sub-agent usually runs elsewhere: it sends its thumbprint, and gets the handoff back as JSON.
async fn delegate(
    issuer: &Issuer,
    parent: &Mandate,
    id: &str,
    entry: Value,
) -> Result<Mandate, mandated::client::Error> {
    let child = Agent::new(issuer, id, Credentials::Public);
    let handoff = parent.hand_off(id, child.thumbprint(), [entry]).await?;
    child.accept(&handoff).await
}
