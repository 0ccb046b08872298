//! The form for a person's own ceiling on one agent.

use askama::Template;
use axum::http::StatusCode;
use axum::response::Response;

use super::agent::named;
use crate::authority::{self, not_found};
use crate::error::Result;
use crate::grant::{Person, Policy};
use crate::pages::view::{Notice, Who, mistakes, names};
use crate::pages::visit::{Frame, Leads, Visit, render};
use crate::present::{self, Edited, Field, Form};
use crate::store::people;
use crate::terms::Ceiling;

#[derive(Template)]
#[template(path = "account/ceiling.html")]
struct CeilingPage {
    frame: Frame,
    who: Who,
    mistakes: Option<Notice>,
    sections: Vec<Section>,
    has_own: bool,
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
    let (who, operators) = (
        Who::of(&policy, id),
        policy.ceiling(id).ok_or_else(|| not_found("agent"))?,
    );
    let own = people::ceilings(&mut app.store.read().await?, person.id, &app.config.catalog)
        .await?
        .remove(id);
    let (sections, edited) = edit(&visit, &policy, operators, own.as_ref());

    let new = match (visit.field("step"), &edited) {
        ("remove", _) => None,
        ("save", Some(edited)) => Some(edited),
        _ => {
            let mistakes = mistakes(sections.iter().flat_map(|section| &section.fields));
            let status = if mistakes.is_some() {
                StatusCode::UNPROCESSABLE_ENTITY
            } else {
                StatusCode::OK
            };
            let page = CeilingPage {
                frame: visit.frame(),
                who,
                mistakes,
                sections,
                has_own: own.is_some(),
            };
            return Ok(render(status, Leads::Here, &page));
        }
    };
    authority::people::set_ceiling(&app.authority, person.id, id, new).await?;
    Ok(visit.redirect(&who.route))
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
        let part = match edit.result {
            Edited::Ready(part) => Some(part),
            Edited::Declined => Some(Ceiling::default()),
            Edited::Unfinished => None,
        };
        let open = types.len() == 1 || part.is_none();
        (
            Section {
                title: ty.label().to_owned(),
                fields: edit.fields,
                open,
            },
            part,
        )
    });
    let (sections, parts): (Vec<_>, Vec<_>) = each.unzip();
    (sections, parts.into_iter().collect())
}
