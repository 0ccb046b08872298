//! A grant's receipt, to read, print or download. It keeps what was approved, what was checked and
//! what was only reported apart.

use askama::Template;
use axum::http::header::CONTENT_DISPOSITION;
use axum::response::{IntoResponse, Response};

use super::allowance::Effects;
use super::refusal::{Refused, is_question, refused};
use super::tree::Tree;
use super::{Summary, narrator, own_grant, summary};
use crate::authority::{not_found, receipt};
use crate::error::Result;
use crate::grant::{Approval, Branch, Person};
use crate::pages::activity::{Activity, Narrator, data_lines};
use crate::pages::view::{Badge, Tone, names, when};
use crate::pages::visit::{Frame, Visit, show};
use crate::present::Wording;
use crate::store::{Read, grants};
use crate::wire::ApprovalState;

/// The most attempts, and the most refusals, on the page. The download has all.
const PRINTED: usize = 300;

#[derive(Template)]
#[template(path = "account/receipt.html")]
struct Receipt {
    frame: Frame,
    summary: Summary,
    owner: String,
    /// The name of the signed download.
    file: String,
    issuer: String,
    drawn_up: String,
    versions: Vec<Approved>,
    tree: Tree,
    attempts: Vec<Activity>,
    questions: Vec<Question>,
    refusals: Vec<Refused>,
    abridged: bool,
    data: Vec<String>,
    not_verified: Vec<String>,
}

struct Approved {
    heading: String,
    hash: String,
    entries: Vec<Wording>,
}

/// An operation that the person was asked about, and their answer.
struct Question {
    action: String,
    byline: String,
    answer: Badge,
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
    let effects = Effects::load(&visit.app, &branch.chain).await?;
    show(&Receipt {
        summary: summary(&visit, &branch.chain, &effects, &policy),
        owner: person.name,
        file: format!("receipt-{}.jwt", branch.chain.grant.id),
        issuer: visit.app.config.issuer.clone(),
        drawn_up: when(branch.now),
        versions: versions.collect(),
        tree: Tree::of(&branch, &frame, &policy),
        attempts: narrator.all(latest(&branch.attempts)),
        questions: (latest(&branch.approvals).iter())
            .map(|asked| question(asked, &branch, &narrator))
            .collect(),
        refusals: latest(&branch.refusals)
            .iter()
            .filter(|record| !is_question(record))
            .map(|record| refused(record, &narrator))
            .collect(),
        abridged: branch
            .attempts
            .len()
            .max(branch.refusals.len())
            .max(branch.approvals.len())
            > PRINTED,
        data: data_lines(&branch.declared_data(), first_type),
        not_verified: branch.not_verified(),
        frame,
    })
}

fn latest<T>(all: &[T]) -> &[T] {
    &all[all.len().saturating_sub(PRINTED)..]
}

fn question(asked: &Approval, branch: &Branch, narrator: &Narrator) -> Question {
    let (name, root) = (names(narrator.policy), branch.chain.leaf());
    let versions = branch.versions.iter().filter(|v| v.number == asked.version);
    let mut entries = versions
        .flat_map(|version| &version.entries)
        .chain(&root.entries);
    let ty = entries
        .find(|entry| entry.id() == asked.entry_id)
        .map(|entry| entry.ty());
    let action = ty.and_then(|ty| ty.action(&asked.action));
    let price = action.and_then(|action| action.price_in(&asked.facts));
    let label = action.map_or("An operation", |action| &action.label);
    Question {
        action: price.map_or(label.to_owned(), |price| format!("{label}, {price}")),
        byline: format!(
            "{} at {}, {}",
            name(&asked.actor),
            name(&asked.service),
            when(asked.created_at)
        ),
        answer: match asked.decision {
            ApprovalState::Used => Tone::Good.badge("You approved it"),
            ApprovalState::Approved => Tone::Plain.badge("You approved it; not used"),
            ApprovalState::Denied => Tone::Plain.badge("You said no"),
            ApprovalState::Pending | ApprovalState::Expired => Tone::Plain.badge("Not answered"),
        },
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
