//! The requests and approvals that wait for a person.

use askama::Template;
use axum::response::Response;

use crate::authority::approval::is_current;
use crate::error::Result;
use crate::grant::{Person, PersonId};
use crate::pages::view::{Who, minutes_left, names};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::Draft;
use crate::store::{Read, approvals, people, requests};
use crate::terms::listed;

#[derive(Template)]
#[template(path = "account/inbox.html")]
struct Inbox {
    frame: Frame,
    waiting: Vec<Waiting>,
    muted: Vec<Who>,
}

pub struct Waiting {
    /// The agent that muting would silence.
    pub who: Who,
    pub title: String,
    pub time_left: String,
    pub route: String,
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

/// Approvals first, as they lapse sooner. Those of muted and disabled agents are left out.
pub async fn waiting(visit: &Visit, person: PersonId) -> Result<Vec<Waiting>> {
    let (mut db, now) = (visit.app.store.read().await?, visit.app.clock.now());
    let muted = people::muted(&mut db, person).await?;
    let approvals = approvals::waiting(&mut db, person, now).await?;
    let requests = requests::waiting(&mut db, person, now).await?;
    let chains = db
        .chains(
            &approvals
                .iter()
                .map(|asked| asked.path.last())
                .collect::<Vec<_>>(),
        )
        .await?;
    let (policy, name) = (db.policy(), names(db.policy()));
    let heard = |agent: &String| !muted.contains(agent) && policy.agent(agent).is_some();

    let approvals = approvals.iter().filter_map(|asked| {
        let chain = chains
            .iter()
            .find(|chain| chain.leaf().id() == asked.path.last())?;
        let entry = chain.leaf().entry(&asked.entry_id)?;
        (is_current(asked, chain) && chain.leaf().actors.iter().all(heard)).then(|| Waiting {
            who: Who::of(policy, &asked.root_agent),
            title: format!(
                "One-time approval: {} at {}",
                entry.ty().action_label(&asked.action),
                name(&asked.service)
            ),
            time_left: minutes_left(asked.expires_at, now),
            route: format!("/approvals/{}", asked.id),
        })
    });
    let requests = requests
        .iter()
        .filter(|request| heard(&request.agent))
        .map(|request| {
            let drafts = request
                .drafts
                .iter()
                .filter_map(|draft| Draft::parse(draft, &visit.app.config.catalog).ok());
            let asked = request.entries.iter().map(Draft::from).chain(drafts);
            let mut jobs: Vec<_> = asked.map(|draft| draft.ty().label().to_owned()).collect();
            jobs.dedup();
            let kind = if request.amends.is_some() {
                "Change a grant"
            } else {
                "New request"
            };
            Waiting {
                who: Who::of(policy, &request.agent),
                title: format!("{kind}: {}", listed(jobs, "and")),
                time_left: minutes_left(request.expires_at, now),
                route: format!("/consent/{}", request.id),
            }
        });
    Ok(approvals.chain(requests).collect())
}
