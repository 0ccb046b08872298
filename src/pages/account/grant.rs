//! One grant: its agents, what is used, what was done, and what it allows.

use askama::Template;
use axum::response::Response;

use super::allowance::Effects;
use super::tree::Tree;
use super::{PAGE, Summary, barred_helpers, narrator, next_page, own_grant, summary};
use crate::error::Result;
use crate::grant::{AttemptId, Branch, Person, Policy};
use crate::pages::activity::{Activity, Narrator};
use crate::pages::view::{Link, Notice, Tone, names, with_query};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::Wording;
use crate::wire::DelegationState;

#[derive(Template)]
#[template(path = "account/grant.html")]
struct GrantPage {
    frame: Frame,
    summary: Summary,
    notes: Vec<Notice>,
    tree: Tree,
    activity: Vec<Activity>,
    older: Option<Link>,
    entries: Vec<Wording>,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let branch = own_grant(&visit, &person).await?;
    let (policy, frame) = (visit.app.store.policy().await?, visit.frame());
    let effects = Effects::load(&visit.app, &branch.chain).await?;
    let summary = summary(&visit, &branch.chain, &effects, &policy);
    let tree = Tree::of(&branch, &frame, &policy);

    let before: Option<AttemptId> = visit.cursor("before");
    let newest = branch
        .attempts
        .iter()
        .rev()
        .filter(|attempt| before.is_none_or(|id| attempt.id < id));
    let mut attempts: Vec<_> = newest.take(PAGE as usize + 1).collect();
    let older = next_page(&mut attempts, |attempt| attempt.id.to_string())
        .map(|id| frame.link("Older activity", &with_query(&summary.route, "before", &id)));
    let narrator = Narrator {
        versions: Some(&branch.versions),
        ..narrator(&visit, &frame, &policy)
    };
    show(&GrantPage {
        notes: notes(&branch, &tree, &policy),
        tree,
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

fn notes(branch: &Branch, tree: &Tree, policy: &Policy) -> Vec<Notice> {
    let chain = &branch.chain;
    let withdrawn = (branch.top.state == DelegationState::Withdrawn).then(|| {
        (Tone::Note.notice("Withdrawing undid nothing"))
            .saying("No agent can do anything more under this grant. What was completed stands, and what was in flight may still go through.")
    });
    let bearer = (chain.grant.bearer && branch.top.state == DelegationState::Active).then(|| {
        (Tone::Warning.notice("This agent's access can be copied")).saying(
            "It may use Bearer tokens, which anyone who steals one can use until you withdraw.",
        )
    });
    let barred =
        barred_helpers(chain, policy).filter(|_| branch.top.state == DelegationState::Active);
    let notes = withdrawn.into_iter().chain(tree.ceilings.iter().cloned());
    notes.chain(barred).chain(bearer).collect()
}
