//! One grant: its agents, what is used, what was done, and what it allows.

use askama::Template;
use axum::response::Response;

use super::allowance::{Used, used};
use super::tree::Tree;
use super::{PAGE, Summary, narrator, next_page, own_grant, summary};
use crate::error::Result;
use crate::grant::{AttemptId, Branch, Person, Policy};
use crate::pages::activity::{Activity, Narrator};
use crate::pages::view::{Link, Notice, Tone, Who, names};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::Wording;
use crate::wire::DelegationState;

#[derive(Template)]
#[template(path = "account/grant.html")]
struct GrantPage {
    frame: Frame,
    summary: Summary,
    notes: Vec<Notice>,
    used: Vec<Used>,
    tree: Tree,
    activity: Vec<Activity>,
    older: Option<Link>,
    entries: Vec<Wording>,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let branch = own_grant(&visit, &person).await?;
    let (policy, frame) = (visit.app.store.policy().await?, visit.frame());
    let summary = summary(&branch.chain, &policy, branch.now);

    let before: Option<AttemptId> = visit.cursor();
    let newest = branch
        .attempts
        .iter()
        .rev()
        .filter(|attempt| before.is_none_or(|id| attempt.id < id));
    let mut attempts: Vec<_> = newest.take(PAGE as usize + 1).collect();
    let older = next_page(
        &frame,
        &summary.route,
        "Older activity",
        &mut attempts,
        |attempt| attempt.id.to_string(),
    );
    let narrator = Narrator {
        versions: Some(&branch.versions),
        ..narrator(&visit, &frame, &policy)
    };
    show(&GrantPage {
        notes: notes(&frame, &branch, &policy),
        used: used(&branch.chain),
        tree: Tree::of(&branch.top, &policy, branch.now),
        activity: narrator.all(attempts),
        entries: branch
            .chain
            .leaf()
            .entries
            .iter()
            .map(|entry| Wording::of(entry, &names(&policy)))
            .collect(),
        older,
        summary,
        frame,
    })
}

fn notes(frame: &Frame, branch: &Branch, policy: &Policy) -> Vec<Notice> {
    let chain = &branch.chain;
    let withdrawn = (branch.top.state == DelegationState::Withdrawn).then(|| {
        (Tone::Note.notice("Withdrawing undid nothing"))
            .saying("No agent can do anything more under this grant. What was completed stands, and what was in flight may still go through.")
    });
    let lost = chain.leaf().entries.iter().flat_map(|entry| {
        let lost = entry
            .actions()
            .iter()
            .filter(|action| !chain.ceilings_allow(entry.id(), action, policy));
        lost.map(|action| entry.ty().action_label(action).to_owned())
    });
    let lost: Vec<_> = lost
        .filter(|_| branch.top.state == DelegationState::Active)
        .collect();
    let lowered = (!lost.is_empty()).then(|| {
        let ceiling = frame.link(
            "See this agent's ceilings",
            &Who::of(policy, &chain.grant.agent).route,
        );
        Tone::Note
            .notice("A ceiling now rules these out")
            .listing(lost)
            .linking([ceiling])
    });
    let bearer = (chain.grant.bearer && branch.top.state == DelegationState::Active).then(|| {
        (Tone::Warning.notice("This agent's access can be copied")).saying(
            "It may use Bearer tokens, which anyone who steals one can use until you withdraw.",
        )
    });
    withdrawn.into_iter().chain(lowered).chain(bearer).collect()
}
