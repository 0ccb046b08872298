//! The form for a person's own ceiling on one agent, and what ceilings take from live grants.
//!
//! A ceiling that would take anything is shown with its effects first, and saved by a second press.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;
use jiff::Timestamp;
use serde_json::json;

use super::agent::named;
use crate::authority::{self, not_found};
use crate::error::Result;
use crate::grant::{Chain, Origin, Person, PersonId, Policy};
use crate::pages::labels::entry_title;
use crate::pages::message::Message;
use crate::pages::view::{Notice, Tone, Who, grant_route, mistakes, names};
use crate::pages::visit::{Frame, Leads, Visit, render, show};
use crate::present::ceiling::Loss;
use crate::present::{self, Edited, Field, Form};
use crate::secret;
use crate::store::{listings, people};
use crate::terms::{Ceiling, inert, listed};

/// How many of an agent's newest live delegations a new ceiling is tried on.
const TRIED: u32 = 200;

#[derive(Template)]
#[template(path = "account/ceiling.html")]
struct CeilingPage {
    frame: Frame,
    who: Who,
    mistakes: Option<Notice>,
    /// What saving would take from live grants.
    effects: Vec<Notice>,
    /// Names the ceiling whose effects are shown.
    shown: String,
    sections: Vec<Section>,
    /// The page that asks whether to remove the person's ceiling, if they have one.
    remove: Option<String>,
}

/// The fields for one type.
struct Section {
    title: String,
    fields: Vec<Field>,
    open: bool,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let (app, policy) = (&visit.app, visit.app.store.policy().await?);
    let id = named(&visit, &policy)?;
    let (who, operators) = (Who::of(&policy, id), policy.ceiling(id));
    let operators = operators.ok_or_else(|| not_found("agent"))?;
    let own = people::ceilings(&mut app.store.read().await?, person.id, policy.catalog())
        .await?
        .remove(id);
    let (sections, edited) = edit(&visit, &policy, operators, own.as_ref());

    let (mut effects, mut shown) = (Vec::new(), String::new());
    if let Some(new) = edited.as_ref().filter(|_| visit.field("step") == "save") {
        effects = effects_of(new, &visit, person.id, id, &policy).await?;
        shown = secret::digest(json!(new).to_string());
        if effects.is_empty() || visit.field("shown") == shown {
            authority::people::set_ceiling(&app.authority, person.id, id, Some(new)).await?;
            return Ok(visit.redirect(&who.route));
        }
    }
    let mistakes = mistakes(sections.iter().flat_map(|section| &section.fields));
    let status = match mistakes {
        Some(_) => StatusCode::UNPROCESSABLE_ENTITY,
        None => StatusCode::OK,
    };
    let page = CeilingPage {
        frame: visit.frame(),
        remove: own.map(|_| who.route.replacen('?', "/ceiling/remove?", 1)),
        who,
        mistakes,
        effects,
        shown,
        sections,
    };
    Ok(render(status, Leads::Here, &page))
}

pub async fn remove(visit: Visit, person: Person) -> Result<Response> {
    let (app, policy) = (&visit.app, visit.app.store.policy().await?);
    let id = named(&visit, &policy)?;
    let who = Who::of(&policy, id);
    if visit.posted.is_some() {
        authority::people::set_ceiling(&app.authority, person.id, id, None).await?;
        return Ok(visit.redirect(&who.route));
    }
    let page = Message::new(visit.frame(), format!("Remove your ceiling for {}?", who.called()))
        .saying("Its live grants get back any actions that your ceiling took, and it can again ask for all that this server allows it. Your settings are not kept.")
        .confirming("Remove my ceiling");
    show(&page.linking("Keep it", &who.route))
}

/// The fields, and the ceiling that they come to if none has a mistake.
fn edit(
    visit: &Visit,
    policy: &Policy,
    operators: &Ceiling,
    own: Option<&Ceiling>,
) -> (Vec<Section>, Option<Ceiling>) {
    let (names, types) = (names(policy), operators.types());
    let each = types.iter().map(|ty| {
        let form = Form {
            prefix: ty.name(),
            posted: visit.posted.as_ref(),
            names: &names,
            now: visit.app.clock.now(),
        };
        let edit = present::ceiling::edit(operators, ty, own, &form);
        let saved = present::ceiling::edit(
            operators,
            ty,
            own,
            &Form {
                posted: None,
                ..form
            },
        );
        let section = Section {
            title: ty.label().to_owned(),
            open: types.len() == 1 || edit.fields != saved.fields,
            fields: edit.fields,
        };
        let part = match edit.result {
            Edited::Ready(part) => Some(part),
            Edited::Declined => Some(Ceiling::default()),
            Edited::Unfinished => None,
        };
        (section, part)
    });
    let (sections, parts): (Vec<_>, Vec<_>) = each.unzip();
    (sections, parts.into_iter().collect())
}

/// What `new` would take from what `agent` can do today, as a grant's own agent or as a helper.
async fn effects_of(
    new: &Ceiling,
    visit: &Visit,
    person: PersonId,
    agent: &str,
    policy: &Policy,
) -> Result<Vec<Notice>> {
    let (mut db, now) = (visit.app.store.read().await?, visit.app.clock.now());
    let ids = listings::held_by(&mut db, person, None, agent, TRIED, now).await?;
    let (frame, names, mut notices) = (visit.frame(), names(policy), Vec::new());
    for chain in db.chains(&ids).await? {
        let leaf = chain.leaf();
        for held in chain.held(policy, now).iter() {
            let entry = leaf.entry(held.id()).unwrap_or(held);
            let Some(loss) = Loss::of(new, entry, held.actions(), &names) else {
                continue;
            };
            let (title, task) = (
                entry_title(entry, &leaf.entries, &names),
                inert(entry.task()),
            );
            let what = match loss.actions.len() == held.actions().len() {
                true => "every action".to_owned(),
                false => quoted_list(&loss.actions),
            };
            let notice = (Tone::Warning.notice(format!("{title} would lose {what}")))
                .saying(format!(
                    "The agent calls it “{task}”. These settings do that:"
                ))
                .listing(loss.settings)
                .linking([frame.link("See the grant", &grant_route(chain.grant.id))]);
            if !notices.contains(&notice) {
                notices.push(notice);
            }
        }
    }
    if ids.len() >= TRIED as usize {
        let notice = Tone::Warning.notice("Older grants may lose actions too");
        notices.push(notice.saying(format!("Only the newest {TRIED} were checked.")));
    }
    Ok(notices)
}

/// What the ceilings of the last agent in `chain` take from its live entries, and by which settings.
pub fn taken_by_ceilings(
    chain: &Chain,
    frame: &Frame,
    policy: &Policy,
    now: Timestamp,
) -> Vec<Notice> {
    let (leaf, names) = (chain.leaf(), names(policy));
    if leaf.origin == Origin::Narrowing || !super::tree::is_live(chain.state(now)) {
        return Vec::new();
    }
    let who = Who::of(policy, leaf.agent());
    let ceilings = [
        ("Your ceiling", chain.ceilings.get(leaf.agent())),
        ("This server's ceiling", policy.ceiling(leaf.agent())),
    ];
    let live = leaf.entries.iter();
    let live = live.filter(|entry| now < entry.expires_at() && !chain.is_completed(entry.id()));
    let each = live.flat_map(|entry| ceilings.map(|(whose, ceiling)| (entry, whose, ceiling)));
    each.filter_map(|(entry, whose, ceiling)| {
        let Loss { actions, settings } = Loss::of(ceiling?, entry, entry.actions(), &names)?;
        let title = format!(
            "{whose} for {} rules out {}",
            who.called(),
            quoted_list(&actions)
        );
        let link = frame.link("See this agent's ceilings", &who.route);
        let notice = Tone::Note.notice(title).saying("These settings do that:");
        Some(notice.listing(settings).linking([link]))
    })
    .collect()
}

fn quoted_list(labels: &[String]) -> String {
    listed(labels.iter().map(|label| format!("“{label}”")), "and")
}
