//! The person's say on one exact operation, shown from the service's facts and not the agent's.

use askama::Template;
use axum::response::Response;
use serde::Deserialize;

use super::activity::data_lines;
use super::signin::fresh;
use super::view::{Message, Who, grant_route, minutes_left, names};
use super::visit::{Frame, Visit, show};
use crate::authority::{approval, not_found};
use crate::error::{Code, Result};
use crate::grant::{Approval, Person, Policy};
use crate::present::{self, FactWords, Sentence, Wording};
use crate::store::{Read, approvals};
use crate::terms::{Entry, Money};
use crate::wire::ApprovalState;

#[derive(Template)]
#[template(path = "approval.html")]
struct Question {
    frame: Frame,
    who: Who,
    /// The agent that the person granted, where a helper of it is asking.
    helping: Option<String>,
    action: String,
    service: String,
    price: Option<String>,
    facts: Vec<FactWords>,
    data: Vec<String>,
    /// Terms that the grant leaves open, whose facts the service may have left out.
    open: Vec<Sentence>,
    task: Option<String>,
    deliverable: Option<String>,
    time_left: String,
    grant: String,
}

pub async fn page(mut visit: Visit, person: Person) -> Result<Response> {
    fresh::resume(&mut visit, person.id).await?;
    let (app, id) = (&visit.app, visit.id("approval")?);
    if let decision @ ("approve" | "deny") = visit.field("decision") {
        let by = visit.signed_in()?.approver();
        return match approval::answer(&app.authority, id, by, decision == "approve").await {
            Err(error) if error.code == Code::LoginRequired => fresh::ask(&visit, person.id).await,
            answered => answered.map(|_| visit.redirect(&visit.route)),
        };
    }
    let mut db = app.store.read().await?;
    let asked = approvals::get(&mut db, id)
        .await?
        .filter(|asked| asked.person == person.id);
    let asked = asked.ok_or_else(|| not_found("approval"))?;
    let chain = db.chains(&[asked.path.last()]).await?.pop();
    let chain = chain.filter(|chain| approval::is_current(&asked, chain));
    let entry = chain
        .as_ref()
        .and_then(|chain| chain.leaf().entry(&asked.entry_id));

    let now = app.clock.now();
    let (title, text) = match (asked.state(now), entry) {
        (ApprovalState::Pending, Some(entry)) => {
            let time_left = minutes_left(asked.expires_at, now);
            return show(&question(
                visit.frame(),
                &asked,
                entry,
                db.policy(),
                time_left,
            ));
        }
        (ApprovalState::Approved, Some(_)) => (
            "You approved this, for one use",
            "The agent can now try again. It has not happened yet; the grant will show when it has.",
        ),
        (ApprovalState::Pending | ApprovalState::Approved, None) => (
            "This no longer applies",
            "The grant was withdrawn or changed after the agent asked, so this cannot be used.",
        ),
        (ApprovalState::Used, _) => (
            "This approval has been used",
            "The grant shows what became of it.",
        ),
        (ApprovalState::Denied, _) => (
            "You said no",
            "The agent cannot do this. The rest of its grant stands.",
        ),
        (ApprovalState::Expired, _) => (
            "This approval has expired",
            "It was not used. The agent would have to ask again.",
        ),
    };
    show(
        &Message::new(visit.frame(), title)
            .saying(text)
            .linking("See the grant", &grant_route(asked.grant)),
    )
}

fn question(
    frame: Frame,
    asked: &Approval,
    entry: &Entry,
    policy: &Policy,
    time_left: String,
) -> Question {
    let (ty, name) = (entry.ty(), names(policy));
    let price = asked
        .facts
        .get("total")
        .and_then(|total| Money::deserialize(total).ok());
    let Wording {
        terms: mut open,
        task,
        deliverable,
        ..
    } = Wording::of(entry, &name);
    open.retain(|sentence| sentence.warning);
    Question {
        frame,
        who: Who::of(policy, &asked.actor),
        helping: (asked.actor != asked.root_agent).then(|| name(&asked.root_agent)),
        action: ty.action_label(&asked.action).to_owned(),
        service: name(&asked.service),
        price: price.map(|price| price.to_string()),
        facts: present::fact_words(ty, &asked.action, &asked.facts),
        data: data_lines(&asked.data, Some(ty)),
        open,
        task,
        deliverable,
        time_left,
        grant: grant_route(asked.grant),
    }
}
