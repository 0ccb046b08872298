//! A grant's receipt, to read, print or download. It keeps what was approved, what was checked and
//! what was only reported apart.

use askama::Template;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};

use super::allowance::{Used, used};
use super::tree::Tree;
use super::{Summary, narrator, own_grant, summary};
use crate::authority::{not_found, receipt};
use crate::error::Result;
use crate::grant::Person;
use crate::pages::activity::{Activity, Narrator, data_lines};
use crate::pages::view::{counted, names, when};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::Wording;
use crate::store::{Read, grants};
use crate::terms::inert;
use crate::wire::RefusalRecord;

/// The most attempts, and the most refusals, on the page. The download has all.
const PRINTED: usize = 300;

#[derive(Template)]
#[template(path = "account/receipt.html")]
struct Receipt {
    frame: Frame,
    summary: Summary,
    grant: String,
    issuer: String,
    drawn_up: String,
    versions: Vec<Approved>,
    tree: Tree,
    attempts: Vec<Activity>,
    refusals: Vec<Refused>,
    abridged: bool,
    data: Vec<String>,
    used: Vec<Used>,
    not_verified: Vec<String>,
}

struct Approved {
    heading: String,
    hash: String,
    entries: Vec<Wording>,
}

struct Refused {
    action: String,
    byline: String,
    reasons: Vec<String>,
}

pub async fn page(visit: Visit, person: Person) -> Result<Response> {
    let branch = own_grant(&visit, &person).await?;
    let (policy, frame) = (visit.app.store.policy().await?, visit.frame());
    let narrator = Narrator {
        versions: Some(&branch.versions),
        ..narrator(&visit, &frame, &policy)
    };
    let versions = branch.versions.iter().map(|version| Approved {
        heading: format!(
            "Version {}, approved on {}",
            version.number,
            when(version.approved_at)
        ),
        hash: version.hash.clone(),
        entries: version
            .entries
            .iter()
            .map(|entry| Wording::of(entry, &names(&policy)))
            .collect(),
    });
    let first_type = branch
        .chain
        .leaf()
        .entries
        .first()
        .map(|entry| &**entry.ty());
    show(&Receipt {
        summary: summary(&branch.chain, &policy, branch.now),
        grant: branch.chain.grant.id.to_string(),
        issuer: visit.app.config.issuer.clone(),
        drawn_up: when(branch.now),
        versions: versions.collect(),
        tree: Tree::of(&branch.top, &policy, branch.now),
        attempts: narrator.all(latest(&branch.attempts)),
        refusals: latest(&branch.refusals)
            .iter()
            .map(|record| refused(record, &narrator))
            .collect(),
        abridged: branch.attempts.len().max(branch.refusals.len()) > PRINTED,
        data: data_lines(&branch.declared_data(), first_type),
        used: used(&branch.chain),
        not_verified: branch.not_verified(),
        frame,
    })
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(PRINTED)..]
}

fn refused(record: &RefusalRecord, narrator: &Narrator) -> Refused {
    let (name, ty) = (
        names(narrator.policy),
        narrator.type_named(&record.type_name, None),
    );
    let times = counted(record.count, "time", "times");
    Refused {
        action: inert(ty.map_or(&record.action, |ty| ty.action_label(&record.action))),
        byline: format!(
            "{} at {}, {times}, last on {}",
            name(&record.actor),
            name(&record.service),
            when(record.last_at)
        ),
        reasons: record
            .reasons
            .iter()
            .map(|reason| inert(&reason.message))
            .collect(),
    }
}

pub async fn json(visit: Visit, person: Person) -> Result<Response> {
    download(&visit, &person, false).await
}

pub async fn signed(visit: Visit, person: Person) -> Result<Response> {
    download(&visit, &person, true).await
}

async fn download(visit: &Visit, person: &Person, is_signed: bool) -> Result<Response> {
    let mut db = visit.app.store.read().await?;
    let grant = grants::get(&mut db, visit.id("grant")?).await?;
    let root = grant
        .filter(|grant| grant.person == person.id)
        .map(|grant| grant.root);
    let chain = db
        .chains(root.as_slice())
        .await?
        .pop()
        .ok_or_else(|| not_found("grant"))?;
    let receipt =
        receipt::receipt(&visit.app.authority, db.policy(), chain.leaf(), is_signed).await?;
    let extension = if is_signed { "jwt" } else { "json" };
    let disposition = format!(
        "attachment; filename=\"receipt-{}.{extension}\"",
        chain.grant.id
    );
    Ok(([(CONTENT_DISPOSITION, disposition)], receipt).into_response())
}
