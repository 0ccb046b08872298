//! Asking for a fresh sign-in in the middle of something.
//!
//! The press of the button is not kept. Otherwise whoever had a stolen session could leave an
//! approval for the person's next sign-in to finish.

use axum::response::Response;

use crate::pages::interruption::Interruption;
use crate::pages::view::with_query;
use crate::pages::visit::Visit;

/// The route at which someone who is signed in does so again, and then goes to `next`.
pub fn route(next: &str) -> String {
    format!("{}&again=yes", with_query("/signin", "next", next))
}

pub(super) fn is_asked(visit: &Visit) -> bool {
    visit.query.all("again").next().is_some()
}

/// Sends the person to sign in, and then to `next`, which says that their press did nothing.
pub fn ask(visit: &Visit, next: &str) -> Response {
    visit.redirect(&route(&Interruption::NotFresh.added_to(next)))
}
