//! The sample service: a hotel site with four rooms, behind the guard.
//!
//! It tells the gate the facts from its own inventory, and stores each attempt before it submits.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use axum::Router;
use axum::extract::{Path, Query, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Json, Response};
use axum::routing::{get, post};
use jiff::Timestamp;
use jiff::civil::Date;
use serde::{Deserialize, Serialize};
use serde_json::json;

use crate::client::{Amount, Caller, Error, Guard, Operation, Outcome, Rejection};

/// How long the hotel's reservation system takes to answer.
const BACK_OFFICE_DELAY: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Hotel {
    guard: Guard,
    books: Arc<Mutex<Books>>,
}

struct Books {
    rooms: Vec<Room>,
    /// By attempt id: the reference, once the reservation system has made one.
    attempts: HashMap<String, Option<String>>,
    lose_next_reply: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Room {
    pub id: String,
    pub name: String,
    /// For one night, with taxes.
    pub euros: u32,
    city: String,
    position: (f64, f64),
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Stay {
    pub city: String,
    pub check_in: Date,
    pub check_out: Date,
}

#[derive(Serialize, Deserialize)]
pub struct Reservation {
    pub reference: String,
}

#[derive(Clone, Copy, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Effect {
    Hold,
    Book,
}

impl Hotel {
    pub fn new(guard: Guard) -> Self {
        let room = |id: &str, name: &str, euros, position| Room {
            id: id.into(),
            name: name.into(),
            euros,
            city: "Berlin".into(),
            position,
        };
        let rooms = vec![
            room("messe", "Hotel an der Messe", 330, (52.5050, 13.2800)),
            room("lietzensee", "Haus am Lietzensee", 290, (52.5065, 13.2880)),
            room("eichkamp", "Pension Eichkamp", 140, (52.4960, 13.2660)),
            room("alex", "Hostel am Alex", 60, (52.5219, 13.4132)),
        ];
        let books = Books {
            rooms,
            attempts: HashMap::new(),
            lose_next_reply: false,
        };
        Self {
            guard,
            books: Arc::new(Mutex::new(books)),
        }
    }

    pub fn router(&self) -> Router {
        Router::new()
            .route("/rooms", get(search))
            .route("/rooms/{room}/{effect}", post(reserve))
            .layer(self.guard.clone())
            .with_state(self.clone())
    }

    pub fn set_price(&self, room: &Room, euros: u32) {
        for listed in self
            .books()
            .rooms
            .iter_mut()
            .filter(|listed| listed.id == room.id)
        {
            listed.euros = euros;
        }
    }

    /// The reservation system will act on the next request, but its answer will not arrive.
    pub fn lose_next_reply(&self) {
        self.books().lose_next_reply = true;
    }

    /// Settles each unknown attempt from the hotel's own records. Returns the references found.
    pub async fn reconcile(&self) -> Result<Vec<String>, Error> {
        let mut references = Vec::new();
        for attempt in self.guard.unresolved().await? {
            let reference = self
                .books()
                .attempts
                .get(&attempt.attempt_id)
                .cloned()
                .flatten();
            let outcome = reference
                .as_ref()
                .map_or_else(Outcome::failed, Outcome::confirmed);
            self.guard.report(&attempt.attempt_id, &outcome).await?;
            references.extend(reference);
        }
        Ok(references)
    }

    /// The reservation system. `None` is a lost reply.
    async fn back_office(&self, attempt_id: String) -> Option<String> {
        tokio::time::sleep(BACK_OFFICE_DELAY).await;
        let mut books = self.books();
        let reference = format!("BER-{}", 1000 + books.attempts.values().flatten().count());
        books.attempts.insert(attempt_id, Some(reference.clone()));
        (!std::mem::take(&mut books.lose_next_reply)).then_some(reference)
    }

    fn books(&self) -> MutexGuard<'_, Books> {
        self.books.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

async fn search(
    State(hotel): State<Hotel>,
    caller: Caller,
    Query(stay): Query<Stay>,
) -> Result<Json<Vec<Room>>, Rejection> {
    caller.read(stay.operation("search")).await?;
    Ok(Json(
        hotel
            .books()
            .rooms
            .iter()
            .filter(|room| room.city == stay.city)
            .cloned()
            .collect(),
    ))
}

async fn reserve(
    State(hotel): State<Hotel>,
    Path((room, effect)): Path<(String, Effect)>,
    caller: Caller,
    Json(stay): Json<Stay>,
) -> Result<Response, Rejection> {
    let room = hotel
        .books()
        .rooms
        .iter()
        .find(|listed| listed.id == room)
        .cloned();
    let Some(operation) = room.and_then(|room| room.operation(effect, &stay)) else {
        return Ok((
            StatusCode::NOT_FOUND,
            "no such room for that stay of 1 to 30 nights",
        )
            .into_response());
    };
    let permit = caller.attempt(operation).await?;
    let attempt_id = permit.attempt_id().to_owned();
    hotel.books().attempts.insert(attempt_id.clone(), None);
    permit
        .submit(async {
            match hotel.back_office(attempt_id).await {
                Some(reference) => (
                    Outcome::confirmed(&reference),
                    (StatusCode::CREATED, Json(Reservation { reference })).into_response(),
                ),
                None => (
                    Outcome::unknown(),
                    StatusCode::GATEWAY_TIMEOUT.into_response(),
                ),
            }
        })
        .await
}

impl Effect {
    pub fn action(self) -> &'static str {
        match self {
            Self::Hold => "hold",
            Self::Book => "book",
        }
    }
}

impl Room {
    /// The facts of taking this room. `None` for a stay that the hotel does not sell.
    pub fn operation(&self, effect: Effect, stay: &Stay) -> Option<Operation> {
        let nights = stay.check_in.until(stay.check_out).ok()?.get_days();
        let nights = u32::try_from(nights)
            .ok()
            .filter(|nights| (1..=30).contains(nights))?;
        let cancellable_until: Timestamp = stay
            .check_in
            .yesterday()
            .ok()?
            .at(18, 0, 0, 0)
            .in_tz("Europe/Berlin")
            .ok()?
            .into();
        let operation = stay
            .operation(effect.action())
            .fact("city", &*self.city)
            .fact("rooms", 1)
            .fact("nightly_prices", vec![euros(self.euros); nights as usize])
            .fact("required_charges", euros(0))
            .fact("total", euros(self.euros * nights))
            .fact(
                "position",
                json!({"lat": self.position.0, "lon": self.position.1}),
            )
            .fact("cancellable_until", cancellable_until.to_string())
            .fact("cancellation_fee", euros(0))
            .fact("refund_method", "original_payment");
        Some(operation.discloses(&["person.name"]))
    }
}

impl Stay {
    fn operation(&self, action: &str) -> Operation {
        Operation::new("hotel_booking", action)
            .fact("city", &*self.city)
            .fact("check_in", self.check_in.to_string())
            .fact("check_out", self.check_out.to_string())
    }
}

pub fn euros(whole: u32) -> Amount {
    Amount::new("EUR", format!("{whole}.00"))
}
