//! The person's say on one exact operation, shown from the service's facts and not the agent's.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;

use super::account::{how_it_ended, root_of};
use super::activity::data_lines;
use super::message::Message;
use super::signin::fresh;
use super::view::{Who, agents_site, grant_route, minutes_left, names};
use super::visit::{Frame, Leads, Visit, render, show};
use crate::authority::approver::NOT_A_DELEGATOR;
use crate::authority::{approval, not_found};
use crate::error::{Code, Result};
use crate::grant::approval::Overtaken;
use crate::grant::{Approval, Chain, Person, Policy};
use crate::present::{self, FactWords, Headline, Sentence, Subject, Wording};
use crate::store::{Read, approvals};
use crate::terms::{Cost, Entry, Type};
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
    cost: Headline,
    facts: Vec<FactWords>,
    data: Vec<String>,
    /// Terms that the grant leaves open, whose facts the service may have left out.
    open: Vec<Sentence>,
    task: Option<String>,
    deliverable: Option<String>,
    /// Why this person can only say no.
    only_deny: Option<&'static str>,
    time_left: String,
    grant: String,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let (app, id) = (&visit.app, visit.id("approval")?);
    let mut status = StatusCode::OK;
    if let decision @ ("approve" | "deny") = visit.field("decision") {
        let by = visit.signed_in()?.approver();
        match approval::answer(&app.authority, id, by, decision == "approve").await {
            Err(error) if error.code == Code::LoginRequired => {
                return Ok(fresh::ask(&visit, &visit.route));
            }
            Err(error) if error.code == Code::Conflict => status = StatusCode::CONFLICT,
            answered => return answered.map(|_| visit.redirect(&visit.route)),
        }
    }
    let (mut db, now) = (app.store.read().await?, app.clock.now());
    let asked = approvals::get(&mut db, id).await?;
    let asked = asked.filter(|asked| asked.person == person.id);
    let asked = asked.ok_or_else(|| not_found("approval"))?;
    let (chain, policy) = (
        db.chains(&[asked.path.last()]).await?.pop(),
        db.policy().clone(),
    );
    drop(db);

    let entry = chain.as_ref().ok_or(Overtaken::Expired);
    let entry = entry.and_then(|chain| Ok((asked.entry_in(chain, &policy, now)?, chain)));
    let titled = |title| Message::new(visit.frame(), title);
    let page = match (asked.state(now), entry) {
        (ApprovalState::Pending, Ok((entry, chain))) => {
            return show(&question(&visit, &asked, entry, chain, &policy, now)?);
        }
        (ApprovalState::Approved, Ok(_)) => titled("You approved this, for one use")
            .saying("The agent can now try again. It has not happened yet; the grant will show when it has.")
            .offering("Take it back", "decision", "deny"),
        // A ceiling can be raised again, so an approval that was given can still be taken back.
        (ApprovalState::Approved, Err(cause @ Overtaken::Ceiling)) => titled("This no longer applies")
            .saying(overtaken(cause))
            .offering("Take it back", "decision", "deny"),
        (ApprovalState::Pending | ApprovalState::Approved, Err(cause)) => {
            titled("This no longer applies").saying(overtaken(cause))
        }
        (ApprovalState::Used, _) => titled("This approval has been used")
            .saying("It can no longer be denied or taken back. The grant shows what became of it."),
        (ApprovalState::Denied, _) => {
            let rest = match how_it_ended(&root_of(&visit, asked.grant).await?, now) {
                Some(ended) => format!("Its grant {ended}."),
                None => "The rest of its grant stands.".to_owned(),
            };
            titled("You said no").saying(format!("The agent cannot do this. {rest}"))
        }
        (ApprovalState::Expired, _) => titled("This approval has expired")
            .saying("It was not used. The agent would have to ask again."),
    };
    let agent = policy.agent(&asked.root_agent);
    let uri = agent.and_then(|agent| agent.redirect_uris.first());
    let site = uri.and_then(|uri| agents_site(&policy, &asked.root_agent, uri));
    let page = page.linking("See the grant", &grant_route(asked.grant));
    Ok(render(status, Leads::Here, &page.leading(site)))
}

fn overtaken(cause: Overtaken) -> String {
    let what = match cause {
        Overtaken::Withdrawn => "its permission was withdrawn",
        Overtaken::Amended => "the grant was changed",
        Overtaken::Completed => "the job was completed",
        Overtaken::Expired => "its permission ran out",
        Overtaken::Ceiling => "a ceiling ruled this out",
        Overtaken::UsedUp => "the grant's limits were used up",
    };
    format!("After the agent asked, {what}. It cannot do this, and there is nothing to answer.")
}

fn question(
    visit: &Visit,
    asked: &Approval,
    entry: &Entry,
    chain: &Chain,
    policy: &Policy,
    now: Timestamp,
) -> Result<Question> {
    let (ty, name) = (granted_type(chain, entry), names(policy));
    let Wording {
        terms: mut open,
        task,
        deliverable,
        ..
    } = Wording::of(entry, &name);
    open.retain(|sentence| sentence.warning);
    let cost = Cost::of_operation(ty, &asked.action, &asked.facts);
    Ok(Question {
        frame: visit.frame(),
        who: Who::of(policy, &asked.actor),
        helping: (asked.actor != asked.root_agent).then(|| name(&asked.root_agent)),
        action: ty.action_label(&asked.action).to_owned(),
        service: name(&asked.service),
        cost: Headline::of(&cost, Subject::Operation),
        facts: facts(asked, ty),
        data: data_lines(&asked.data, Some(ty)),
        open,
        task,
        deliverable,
        only_deny: (!visit.signed_in()?.roles.delegate).then_some(NOT_A_DELEGATOR),
        time_left: time_left(asked, entry, now),
        grant: grant_route(asked.grant),
    })
}

/// The type of `entry` as the person last approved it. A helper's may be an older version.
pub fn granted_type<'a>(chain: &'a Chain, entry: &'a Entry) -> &'a Type {
    chain.root().node.entry(entry.id()).unwrap_or(entry).ty()
}

/// All that an approval binds, apart from a price that its headline shows.
pub fn facts(asked: &Approval, ty: &Type) -> Vec<FactWords> {
    let mut facts = present::fact_words(ty, &asked.action, &asked.facts);
    let action = ty.action(&asked.action);
    if let Some(price) = action
        .filter(|a| !a.spends())
        .and_then(|a| a.price_in(&asked.facts))
    {
        facts.push(FactWords {
            name: String::new(),
            label: "Price of what is held".to_owned(),
            value: price.to_string(),
            place: None,
        });
    }
    facts
}

pub fn time_left(asked: &Approval, entry: &Entry, now: Timestamp) -> String {
    minutes_left(asked.expires_at.min(entry.expires_at()), now)
}
