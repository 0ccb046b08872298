//! Asking for a fresh sign-in in the middle of something, and coming back to the form as it was.
//!
//! The press of the button is not kept. Otherwise whoever had a stolen session could leave an
//! approval for the person's next sign-in to finish.

use axum::response::Response;

use crate::error::Result;
use crate::grant::PersonId;
use crate::identity::parked_form;
use crate::pages::view::with_query;
use crate::pages::visit::Visit;

/// The route at which someone who is signed in does so again, and then goes to `next`.
pub fn route(next: &str) -> String {
    format!("{}&again=yes", with_query("/signin", "next", next))
}

pub(super) fn is_asked(visit: &Visit) -> bool {
    visit.query.all("again").next().is_some()
}

/// Keeps what was posted, and sends the person to sign in.
pub async fn ask(visit: &Visit, person: PersonId) -> Result<Response> {
    let mut form = visit.posted.clone().unwrap_or_default();
    form.retain(|name, _| name != "decision" && name != "csrf");
    parked_form::park(&visit.app.identity, person, path(visit), form).await?;
    Ok(visit.redirect(&route(&visit.route)))
}

/// Makes a GET look like the form that [`ask`] kept, posted with no button pressed.
pub async fn resume(visit: &mut Visit, person: PersonId) -> Result<()> {
    let (app, now) = (visit.app.clone(), visit.app.clock.now());
    if visit.posted.is_some() || app.config.sign_in.fresh_above.is_none() {
        return Ok(());
    }
    if let Some(form) = parked_form::find(&app.identity, person, path(visit)).await? {
        visit.posted = Some(form);
        visit.resumed = visit
            .signed_in()?
            .approver()
            .require_fresh(&app.authority, now)
            .is_ok();
    }
    Ok(())
}

fn path(visit: &Visit) -> &str {
    visit.route.split('?').next().unwrap_or_default()
}
