//! The consent page, for every flow and for amendments.
//!
//! Approve binds only what the page last showed. The form carries the hash of that, so any change
//! brings the page back with its result, and the next press binds it.
//!
//! A form that binds nothing is parked, and the browser is sent back to the page. So the person's
//! latest edits outlast Back, a reload and a sign-in, and are there on their other devices.

mod answered;
mod changes;
mod context;
mod proposal;
mod screen;

use axum::response::Response;

use self::context::Context;
use self::proposal::Proposal;
use super::signin::fresh;
use super::visit::{Visit, as_person, redirect_to};
use crate::authority::consent::{self, Answered, View};
use crate::authority::withdraw;
use crate::error::{Code, Result};
use crate::grant::{Person, PersonId};
use crate::identity::parked_form;
use crate::wire::Cause;

pub async fn page(visit: Visit) -> Result<Response> {
    // The form outlived its session. Its edits wait for the person to sign in again.
    if let (None, Some(person)) = (&visit.session, visit.shown_to)
        && let Ok(view) = view(&visit, person).await
    {
        park(&visit, &view, person).await?;
    }
    as_person(visit, answer_or_show).await
}

async fn answer_or_show(mut visit: Visit, person: Person) -> Result<Response> {
    let view = view(&visit, person.id).await?;
    if !view.request.is_waiting(visit.app.clock.now()) {
        return answered::page(&visit, &view.request, &view.policy).await;
    }
    if visit.posted.is_some() {
        return answer(&visit, &view, person.id).await;
    }
    visit.posted = parked_form::find(&visit.app.identity, person.id, &view.request.id).await?;
    let context = Context::load(&visit.app, &view, person.id).await?;
    Ok(screen::draw(
        &visit,
        &view,
        &context,
        Proposal::of(&visit, &view)?,
    ))
}

async fn answer(visit: &Visit, view: &View, person: PersonId) -> Result<Response> {
    let (authority, id) = (&visit.app.authority, &view.request.id);
    if let decision @ ("deny" | "withdraw") = visit.field("decision") {
        if let Some(current) = view.current.as_ref().filter(|_| decision == "withdraw") {
            withdraw::branch(authority, current.grant.root, Some(person), Cause::Person).await?;
        }
        return onward(visit, view, consent::deny(authority, id, person).await?).await;
    }
    let mut again = visit.redirect(&visit.route);
    if let Some(entries) = Proposal::of(visit, view)?.binding(visit, view) {
        let by = visit.signed_in()?.approver();
        match consent::approve(authority, id, by, entries, version(view)).await {
            Err(error) if error.code == Code::LoginRequired => {
                again = fresh::ask(visit, &visit.route);
            }
            // Another amendment got in first. The form names an old version, so the page says so.
            Err(error) if error.code == Code::Conflict => {}
            answered => return onward(visit, view, answered?).await,
        }
    }
    park(visit, view, person).await?;
    Ok(again)
}

async fn view(visit: &Visit, person: PersonId) -> Result<View> {
    let id = visit.id::<String>("request")?;
    consent::view(&visit.app.authority, &id, person).await
}

/// Keeps the posted form, without the button that was pressed.
async fn park(visit: &Visit, view: &View, person: PersonId) -> Result<()> {
    let mut form = visit.posted.clone().unwrap_or_default();
    // A form with no fields to edit, such as one that can only deny, must not untick everything.
    if !form.contains_key("shown") || !view.request.is_waiting(visit.app.clock.now()) {
        return Ok(());
    }
    form.retain(|name, _| name != "decision" && name != "csrf");
    parked_form::park(&visit.app.identity, person, &view.request.id, form).await
}

/// For an amendment, the version that it would replace.
fn version(view: &View) -> Option<u32> {
    view.current.as_ref().map(|chain| chain.grant.version)
}

async fn onward(visit: &Visit, view: &View, answer: Answered) -> Result<Response> {
    let (app, request) = (&visit.app, &answer.request);
    if answer.repeated {
        return answered::page(visit, request, &view.policy).await;
    }
    Ok(
        match consent::return_url(&app.authority, request, app.clock.now()) {
            Some(url) => redirect_to(&url),
            None => visit.redirect(&visit.route),
        },
    )
}
