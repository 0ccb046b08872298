//! The way to the provider, and back.

use axum::response::Response;

use super::{admit_only, next, start_over};
use crate::error::Result;
use crate::identity::upstream::{self, Answer, Trip};
use crate::pages::cookies;
use crate::pages::view::with_query;
use crate::pages::visit::{Visit, redirect_to};
use crate::secret;

/// The cookie that ties a trip to its browser. Unlike the session's it outlasts a sign-in, so that
/// one tab does not spoil another's.
const TRAVELLER: &str = "-upstream";

const ANOTHER_ACCOUNT: &str = "another";

pub fn route_for_another_account(next: &str) -> String {
    let route = with_query("/signin/upstream", "next", next);
    with_query(&route, ANOTHER_ACCOUNT, "yes")
}

pub async fn leave(visit: Visit) -> Result<Response> {
    let browser = visit.sent(TRAVELLER).unwrap_or_else(secret::text);
    let wants_another = visit.query.all(ANOTHER_ACCOUNT).next().is_some();
    let (next, afresh) = (next(&visit), visit.session.is_some() || wants_another);
    match upstream::begin(&visit.app.identity, &browser, next, afresh).await {
        Ok(url) => cookies::set(&visit.app, TRAVELLER, &browser, None, redirect_to(&url)),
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
    let current = visit.session.as_ref().map(|session| session.person.id);
    let expected = current.filter(|_| trip.afresh);
    match upstream::finish(&app.identity, &trip, &answer).await {
        Ok(signed_in) => admit_only(expected, &visit, signed_in, &trip.next).await,
        Err(error) => start_over(&visit, &trip.next, error),
    }
}
