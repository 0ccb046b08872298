//! The requests and approvals that wait for a person.

use askama::Template;
use axum::response::Response;
use jiff::Timestamp;

use crate::error::Result;
use crate::grant::request::Flow;
use crate::grant::{Approval, Chain, Person, PersonId, Policy, Request};
use crate::pages::approval;
use crate::pages::labels::{entry_lines, telling_lines};
use crate::pages::view::{Who, minutes_left, names};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::{Draft, FactWords, Headline, Subject};
use crate::store::{Read, approvals, people, requests};
use crate::terms::{Catalog, Cost, inert, listed};

/// The most facts that a row shows beyond those that tell it from the other rows.
const FACTS_SHOWN: usize = 3;

#[derive(Template)]
#[template(path = "account/inbox.html")]
struct Inbox {
    frame: Frame,
    waiting: Vec<Waiting>,
    muted: Vec<Who>,
}

pub struct Waiting {
    pub who: Who,
    pub title: String,
    /// Enough to know it by, and to tell it from the other rows.
    pub details: Vec<String>,
    pub time_left: String,
    pub route: String,
    /// Whether muting its agent would take it out of the inbox.
    pub can_mute: bool,
    /// All that describes it.
    lines: Vec<String>,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let waiting = waiting(&visit, person.id).await?;
    let mut db = visit.app.store.read().await?;
    let muted = people::muted(&mut db, person.id).await?;
    let muted = muted.iter().map(|id| Who::of(db.policy(), id)).collect();
    show(&Inbox {
        frame: visit.frame(),
        waiting,
        muted,
    })
}

/// Approvals first, as they lapse sooner. Muting hides an agent's requests, and never the approvals
/// that a live grant of the person's needs.
pub async fn waiting(visit: &Visit, person: PersonId) -> Result<Vec<Waiting>> {
    let (mut db, now) = (visit.app.store.read().await?, visit.app.clock.now());
    let muted = people::muted(&mut db, person).await?;
    let approvals = approvals::waiting(&mut db, person, now).await?;
    let requests = requests::waiting(&mut db, person, now).await?;
    let actors: Vec<_> = approvals.iter().map(|asked| asked.path.last()).collect();
    let (chains, policy) = (db.chains(&actors).await?, db.policy());

    let approvals = approvals.iter().filter_map(|asked| {
        let chain = chains
            .iter()
            .find(|chain| chain.leaf().id() == asked.path.last())?;
        approval_row(asked, chain, policy, now)
    });
    let heard = |request: &&Request| {
        !muted.contains(&request.agent) && policy.agent(&request.agent).is_some()
    };
    let requests = requests.iter().filter(heard);
    let requests = requests.map(|request| request_row(request, policy.catalog(), policy, now));
    Ok(told_apart(approvals.chain(requests).collect()))
}

fn approval_row(
    asked: &Approval,
    chain: &Chain,
    policy: &Policy,
    now: Timestamp,
) -> Option<Waiting> {
    let entry = asked.entry_in(chain, policy, now).ok()?;
    let ty = approval::granted_type(chain, entry);
    let facts = approval::facts(asked, ty);
    let line = |fact: &FactWords| format!("{}: {}", fact.label, fact.value);
    // What no term bounds is what the person has not seen before.
    let unforeseen = facts.iter().filter(|fact| fact.label == fact.name);
    let cost = Cost::of_operation(ty, &asked.action, &asked.facts);
    let action = ty.action_label(&asked.action);
    Some(Waiting {
        who: Who::of(policy, &asked.actor),
        title: format!(
            "One-time approval: {action} at {}",
            names(policy)(&asked.service)
        ),
        details: [cost_line(&cost, Subject::Operation)]
            .into_iter()
            .chain(unforeseen.take(FACTS_SHOWN).map(line))
            .collect(),
        time_left: approval::time_left(asked, entry, now),
        route: format!("/approvals/{}", asked.id),
        can_mute: false,
        lines: facts.iter().map(line).collect(),
    })
}

fn request_row(request: &Request, catalog: &Catalog, policy: &Policy, now: Timestamp) -> Waiting {
    let drafts = request
        .drafts
        .iter()
        .filter_map(|draft| Draft::parse(draft, catalog).ok());
    let asked: Vec<_> = request
        .entries
        .iter()
        .map(Draft::from)
        .chain(drafts)
        .collect();
    let words: Vec<_> = asked
        .iter()
        .map(|draft| draft.wording(&names(policy)))
        .collect();
    let mut jobs: Vec<_> = words
        .iter()
        .map(|w| format!("{} at {}", w.title, w.services))
        .collect();
    jobs.dedup();
    let (kind, subject) = match request.amends {
        Some(_) => ("Change a grant", Subject::Amendment),
        None => ("New request", Subject::Grant),
    };
    let message = match &request.flow {
        Flow::Ciba {
            binding_message, ..
        } => binding_message.as_deref().map(inert),
        Flow::Code(_) | Flow::Device { .. } => None,
    };
    let quotes = words
        .iter()
        .find_map(|words| words.task.clone())
        .into_iter()
        .chain(message);
    let quotes = quotes.map(|quote| format!("In its own words: “{quote}”"));
    Waiting {
        who: Who::of(policy, &request.agent),
        title: format!("{kind}: {}", listed(jobs, "and")),
        details: [cost_line(&Draft::cost(&asked), subject)]
            .into_iter()
            .chain(quotes)
            .collect(),
        time_left: minutes_left(request.expires_at, now),
        route: format!("/consent/{}", request.id),
        can_mute: true,
        lines: words.iter().flat_map(entry_lines).collect(),
    }
}

fn cost_line(cost: &Cost, subject: Subject) -> String {
    let Headline { title, amount, .. } = Headline::of(cost, subject);
    match (amount, subject) {
        (Some(amount), Subject::Operation) => format!("{title}: {amount}."),
        (Some(amount), Subject::Grant | Subject::Amendment) => format!("{title}: up to {amount}."),
        (None, _) => format!("{title}."),
    }
}

/// Adds to each row what sets it apart from those that would otherwise look the same.
fn told_apart(mut rows: Vec<Waiting>) -> Vec<Waiting> {
    let telling = rows.iter().map(|row| {
        let alike = rows.iter().filter(|other| {
            (&other.title, &other.who.name, &other.details)
                == (&row.title, &row.who.name, &row.details)
        });
        telling_lines(&row.lines, alike.map(|other| other.lines.as_slice()))
    });
    let telling: Vec<_> = telling.collect();
    for (row, lines) in rows.iter_mut().zip(telling) {
        row.details.extend(lines);
    }
    rows
}
