//! `/account`: what waits for a person, what is unknown, and their grants and agents.
//!
//! Each list is paged on its own, so a long one never hides another.

use std::collections::BTreeSet;

use askama::Template;
use axum::response::Response;

use super::allowance::Effects;
use super::inbox::{self, Waiting};
use super::{GrantList, PAGE, Summary, narrator, next_page, summary};
use crate::error::Result;
use crate::grant::policy::Source;
use crate::grant::{Client, Person, PersonId, Policy};
use crate::pages::activity::Activity;
use crate::pages::security::{NEW_CODES, few_codes_left};
use crate::pages::view::{Link, Notice, Tone, Who, with_query};
use crate::pages::visit::{Frame, Visit, show};
use crate::store::listings::{self, Unsettled};
use crate::store::{accounts, people};

#[derive(Template)]
#[template(path = "account/overview.html")]
struct Overview {
    frame: Frame,
    few_codes: Option<Notice>,
    waiting: Vec<Waiting>,
    /// Those that hold up new tries, then those that the person has stopped waiting for.
    unknown: Vec<Paged<Activity>>,
    live: Paged<Summary>,
    ended: Paged<Summary>,
    /// Those that the person has had to do with.
    agents: Vec<Who>,
    /// The rest of the operator's, for setting a ceiling ahead of time.
    other_agents: Vec<Who>,
}

/// One page of a list.
struct Paged<T> {
    items: Vec<T>,
    older: Option<Link>,
    /// Back to the first page, from a later one.
    newest: Option<Link>,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let (frame, policy) = (visit.frame(), visit.app.store.policy().await?);
    let mut unknown = vec![
        unknowns(&visit, person.id, Unsettled::Blocking, "blocking").await?,
        unknowns(&visit, person.id, Unsettled::WrittenOff, "given-up").await?,
    ];
    unknown.retain(|list| !list.items.is_empty() || list.newest.is_some());
    let factors = accounts::factors(&mut visit.app.store.read().await?, person.id).await?;
    let few_codes = few_codes_left(&factors).map(|title| {
        Tone::Warning
            .notice(title)
            .linking([frame.link("Make new codes", NEW_CODES)])
    });
    let (agents, other_agents) = agents(&visit, person.id, &policy).await?;
    show(&Overview {
        few_codes,
        waiting: inbox::waiting(&visit, person.id).await?,
        unknown,
        live: grants(&visit, person.id, true).await?,
        ended: grants(&visit, person.id, false).await?,
        agents,
        other_agents,
        frame,
    })
}

async fn unknowns(
    visit: &Visit,
    person: PersonId,
    which: Unsettled,
    cursor: &str,
) -> Result<Paged<Activity>> {
    let (app, frame, before) = (&visit.app, visit.frame(), visit.cursor(cursor));
    let (policy, now) = (app.store.policy().await?, app.clock.now());
    let mut db = app.store.read().await?;
    let mut attempts = listings::unsettled(&mut db, person, which, before, PAGE + 1, now).await?;
    let older = next_page(&mut attempts, |attempt| attempt.id);
    Ok(Paged {
        items: narrator(visit, &frame, &policy).all(&attempts),
        older: older.map(|id| frame.link("Older ones", &format!("/account?{cursor}={id}#unknown"))),
        newest: before.map(|_| frame.link("The newest ones", "/account#unknown")),
    })
}

async fn grants(visit: &Visit, person: PersonId, live: bool) -> Result<Paged<Summary>> {
    let (cursor, section, older) = match live {
        true => ("live", "#live", "Older live grants"),
        false => ("before", "#ended", "Older grants"),
    };
    let (frame, policy, before) = (
        visit.frame(),
        visit.app.store.policy().await?,
        visit.cursor(cursor),
    );
    let list = GrantList::load(&visit.app, person, live, before).await?;
    let mut items = Vec::new();
    for root in &list.roots {
        let mut summary = summary(
            visit,
            root,
            &Effects::load(&visit.app, root).await?,
            &policy,
        );
        summary.used.retain(|used| used.is_money);
        items.push(summary);
    }
    let route = |id: String| with_query("/account", cursor, &id) + section;
    Ok(Paged {
        items,
        older: list
            .next
            .map(|id| frame.link(older, &route(id.to_string()))),
        newest: before.map(|_| frame.link("The newest ones", &format!("/account{section}"))),
    })
}

async fn agents(visit: &Visit, person: PersonId, policy: &Policy) -> Result<(Vec<Who>, Vec<Who>)> {
    let mut db = visit.app.store.read().await?;
    let mut known = BTreeSet::from_iter(people::agents_of(&mut db, person).await?);
    known.extend(people::muted(&mut db, person).await?);
    known.extend(
        people::ceilings(&mut db, person, policy.catalog())
            .await?
            .into_keys(),
    );
    // An agent that is no longer registered has no page.
    known.retain(|id| policy.find(id).is_some());
    let others = policy.registered().filter(|client| {
        let registration = client.registration();
        let offered = registration.disabled.is_none()
            && !matches!(registration.source, Source::Stranger { .. });
        offered && matches!(client, Client::Agent(_)) && !known.contains(client.id())
    });
    Ok((
        known.iter().map(|id| Who::of(policy, id)).collect(),
        others.map(|client| Who::of(policy, client.id())).collect(),
    ))
}
