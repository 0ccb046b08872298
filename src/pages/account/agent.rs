//! One agent: the most that it can be given, whether it is muted, and what it did in any grant.

use askama::Template;
use axum::response::Response;

use super::{PAGE, narrator, next_page};
use crate::authority::{self, not_found};
use crate::error::Result;
use crate::grant::{Client, Person, Policy};
use crate::pages::activity::Activity;
use crate::pages::view::{Link, Notice, Tone, Who, names, with_query};
use crate::pages::visit::{Frame, Visit, show};
use crate::present;
use crate::store::{Read, attempts, people};
use crate::terms::Ceiling;

/// The label of a type, and a line for each of its actions and bounds.
type Lines = Vec<(String, Vec<String>)>;

#[derive(Template)]
#[template(path = "account/agent.html")]
struct AgentPage {
    frame: Frame,
    who: Who,
    notes: Vec<Notice>,
    muted: bool,
    operators: Lines,
    own: Option<Lines>,
    /// The page for changing the person's own ceiling. A disabled agent has none.
    edit: Option<String>,
    history: Vec<Activity>,
    older: Option<Link>,
}

/// The agent that the query names. Its id may be a URL, which a path would not carry safely.
pub fn named<'a>(visit: &'a Visit, policy: &Policy) -> Result<&'a str> {
    let is_agent = |id: &&str| matches!(policy.find(id), Some(Client::Agent(_)));
    visit
        .query
        .all("id")
        .next()
        .filter(is_agent)
        .ok_or_else(|| not_found("agent"))
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let (app, frame) = (&visit.app, visit.frame());
    let policy = app.store.policy().await?;
    let (id, mute) = (named(&visit, &policy)?, visit.field("mute"));
    let who = Who::of(&policy, id);
    if matches!(mute, "yes" | "no") {
        authority::people::set_muted(&app.authority, person.id, id, mute == "yes").await?;
        return Ok(visit.redirect(if visit.field("from") == "inbox" {
            "/account/inbox"
        } else {
            &who.route
        }));
    }

    let mut db = app.store.read().await?;
    let muted = people::muted(&mut db, person.id)
        .await?
        .iter()
        .any(|muted| muted == id);
    let own = people::ceilings(&mut db, person.id, policy.catalog())
        .await?
        .remove(id);
    let before = visit.cursor("before");
    let mut history = attempts::history(&mut db, person.id, id, before, PAGE + 1).await?;
    let older = next_page(&mut history, |attempt| attempt.id.to_string())
        .map(|id| frame.link("Older activity", &with_query(&who.route, "before", &id)));
    let operators = db.policy().ceiling(id);
    let disabled = operators.is_none().then(|| {
        Tone::Note
            .notice("This agent is disabled")
            .saying("It holds nothing, and cannot ask for anything.")
    });
    let lines = |ceiling: &Ceiling| present::ceiling::lines(ceiling, &names(&policy));
    show(&AgentPage {
        notes: who.warning().into_iter().chain(disabled).collect(),
        muted,
        operators: operators.map(lines).unwrap_or_default(),
        own: own.as_ref().map(lines),
        edit: operators.map(|_| with_query("/account/agent/ceiling", "id", id)),
        history: narrator(&visit, &frame, &policy).all(&history),
        older,
        who,
        frame,
    })
}
