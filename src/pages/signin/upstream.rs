//! The way to the provider, and back.

use axum::response::Response;

use super::{admit, next, start_over};
use crate::error::Result;
use crate::identity::upstream::{self, Answer, Trip};
use crate::pages::visit::{Visit, redirect_to};
use crate::secret;

/// The cookie that ties a trip to its browser. Unlike the session's it outlasts a sign-in, so that
/// one tab does not spoil another's.
const TRAVELLER: &str = "-upstream";

pub async fn leave(visit: Visit) -> Result<Response> {
    let browser = visit.sent(TRAVELLER).unwrap_or_else(secret::text);
    let (next, afresh) = (next(&visit), visit.session.is_some());
    match upstream::begin(&visit.app.identity, &browser, next, afresh).await {
        Ok(url) => visit.keeping(TRAVELLER, &browser, None, redirect_to(&url)),
        Err(error) => start_over(&visit, next, error),
    }
}

pub async fn come_back(visit: Visit) -> Result<Response> {
    let (app, query) = (&visit.app, &visit.query);
    let browser = visit.sent(TRAVELLER).unwrap_or_default();
    let trip = match Trip::resume(
        &app.identity,
        &browser,
        query.get("state")?.unwrap_or_default(),
    ) {
        Ok(trip) => trip,
        Err(error) => return start_over(&visit, "/account", error),
    };
    let answer = Answer {
        code: query.get("code")?,
        error: query.get("error")?,
        iss: query.get("iss")?,
    };
    match upstream::finish(&app.identity, &trip, &answer).await {
        Ok(signed_in) => admit(&visit, signed_in, &trip.next).await,
        Err(error) => start_over(&visit, &trip.next, error),
    }
}
