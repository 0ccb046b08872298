//! A hotel with one room, behind the guard and the gate. `docs/services.md` says how to run it.

use std::env;
use std::error::Error;

use axum::extract::Query;
use axum::routing::{get, post};
use axum::{Json, Router};
use jiff::civil::Date;
use mandated::client::{Amount, Caller, Credentials, Guard, Issuer, Operation, Outcome, Rejection};
use serde::Deserialize;
use serde_json::{Value, json};

const EUROS_A_NIGHT: usize = 120;

#[derive(Deserialize)]
struct Stay {
    check_in: Date,
    check_out: Date,
}

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let issuer = Issuer::discover("http://127.0.0.1:8080").await?;
    let secret =
        env::var("HOTELS_SECRET").map_err(|_| "set HOTELS_SECRET to the service's secret")?;
    let guard = Guard::new(
        &issuer,
        "hotels",
        Credentials::secret(secret),
        "http://127.0.0.1:8081",
    )?;
    let listener = tokio::net::TcpListener::bind("127.0.0.1:8081").await?;
    println!("The hotel is open on http://127.0.0.1:8081");
    Ok(axum::serve(listener, app(guard)).await?)
}

pub fn app(guard: Guard) -> Router {
    Router::new()
        .route("/rooms", get(search))
        .route("/bookings", post(book))
        .layer(guard.types(&["hotel_booking"]))
}

async fn search(caller: Caller, Query(stay): Query<Stay>) -> Result<Json<Value>, Rejection> {
    caller.read(operation("search", &stay)).await?;
    Ok(Json(
        json!([{"name": "Garden room", "nightly_price": euros(EUROS_A_NIGHT)}]),
    ))
}

async fn book(caller: Caller, Json(stay): Json<Stay>) -> Result<Json<Value>, Rejection> {
    let nights = usize::try_from((stay.check_out - stay.check_in).get_days()).unwrap_or(0);
    if !(1..=30).contains(&nights) {
        return Err(Rejection::InvalidRequest("a stay is 1 to 30 nights".into()));
    }
    // The price and the terms come from the hotel, never from the agent.
    let operation = operation("book", &stay)
        .fact("rooms", 1)
        .fact("nightly_prices", vec![euros(EUROS_A_NIGHT); nights])
        .fact("required_charges", euros(0))
        .fact("total", euros(EUROS_A_NIGHT * nights))
        .fact("position", json!({"lat": 52.505, "lon": 13.28}))
        .fact("cancellable_until", format!("{}T00:00:00Z", stay.check_in))
        .fact("cancellation_fee", euros(0))
        .fact("refund_method", "original_payment")
        .discloses(&["person.name"]);

    let permit = caller.attempt(operation).await?;
    let reference = format!("H-{}", permit.attempt_id());
    // A real hotel calls its reservation system in this block.
    permit
        .submit(async {
            (
                Outcome::confirmed(&reference),
                Json(json!({"reference": reference})),
            )
        })
        .await
}

fn operation(action: &str, stay: &Stay) -> Operation {
    Operation::new("hotel_booking", action)
        .fact("city", "Berlin")
        .fact("check_in", stay.check_in.to_string())
        .fact("check_out", stay.check_out.to_string())
}

fn euros(whole: usize) -> Amount {
    Amount::new("EUR", whole.to_string())
}
