//! The documents that list a branch whole: its status, its receipt, and what a withdrawal stopped.
//! [`wire::Status`], [`wire::Receipt`] and [`wire::Withdrawal`] describe them. The caller checks who
//! may see them.

use std::sync::Arc;

use jiff::Timestamp;

use super::Authority;
use super::document::{Document, Writer};
use super::status::{self, Walk};
use crate::error::Result;
use crate::grant::branch::{Node, Totals};
use crate::grant::{Attempt, AttemptId, Delegation, DelegationId, Policy};
use crate::store::branch::{List, Remains};
#[cfg(doc)]
use crate::wire;
use crate::wire::DelegationState;

/// The `typ` of a signed receipt.
pub const RECEIPT_TYPE: &str = "receipt+jwt";

pub async fn status(
    authority: &Authority,
    policy: &Arc<Policy>,
    top: &Delegation,
) -> Result<Document> {
    let (records, now) = (
        status::records(authority, policy, top).await?,
        authority.clock.now(),
    );
    let grant = records.chain.grant.clone();
    let (walk, mut approvals) = (
        Walk::new(records.chain, records.below, policy, now),
        records.approvals,
    );
    Document::start(None, async move |mut out| {
        out.open(b'{')
            .member("grant_id", grant.id)
            .member("version", grant.version);
        let ended = write_tree(&mut out, walk).await?;
        write_attempts(&mut out, "attempts", records.attempts, now).await?;
        out.key("approvals").open(b'[');
        while let Some(approval) = approvals.next().await? {
            // One that can no longer be used reads as expired, so that no agent goes on waiting for it.
            let is_ended = ended.binary_search(&approval.path.last()).is_ok();
            let is_usable = approval.version == grant.version && !is_ended;
            out.value(approval.shown(if is_usable { now } else { Timestamp::MAX }))
                .pause()
                .await;
        }
        out.close(b']').close(b'}');
        Ok(out)
    })
    .await
}

pub async fn receipt(
    authority: &Authority,
    policy: &Arc<Policy>,
    top: &Delegation,
    is_signed: bool,
) -> Result<Document> {
    let (records, now) = (
        status::records(authority, policy, top).await?,
        authority.clock.now(),
    );
    let key = is_signed
        .then(|| authority.signing_key(policy, now))
        .transpose()?;
    let (issuer, grant) = (authority.config.issuer.clone(), records.chain.grant.clone());
    let (top, possibly_incomplete) = (
        Node::of(&records.chain, policy, now),
        records.is_possibly_incomplete(),
    );
    // A sub-agent must not learn the terms that it was not given.
    let is_whole_grant = records.chain.links.len() == 1;
    let (walk, mut refusals) = (
        Walk::new(records.chain, records.below, policy, now),
        records.refusals,
    );
    Document::start(
        key.map(|key| key.sign_in_parts(RECEIPT_TYPE)),
        async move |mut out| {
            out.open(b'{')
                .member("iss", issuer)
                .member("iat", now.as_second())
                .member("sub", grant.person);
            out.member("grant_id", grant.id)
                .member("delegation_id", top.delegation.id())
                .member("state", top.state);
            out.key("versions").open(b'[');
            for version in records.versions {
                out.open(b'{')
                    .member("version", version.number)
                    .member("hash", version.hash);
                out.member("approved_at", version.approved_at);
                if is_whole_grant {
                    out.member("authorization_details", version.entries);
                }
                out.close(b'}').pause().await;
            }
            out.close(b']').key("delegation").open(b'{');
            write_tree(&mut out, walk).await?;
            let totals = write_attempts(out.close(b'}'), "attempts", records.attempts, now).await?;
            out.key("refusals").open(b'[');
            while let Some(refusals) = refusals.next().await? {
                out.value(refusals.shown()).pause().await;
            }
            out.close(b']')
                .member("data", totals.declared_data())
                .member("remaining", top.remaining);
            out.member("not_verified", totals.not_verified(possibly_incomplete));
            if possibly_incomplete {
                out.member("possibly_incomplete", true);
            }
            out.close(b'}');
            Ok(out)
        },
    )
    .await
}

/// For a branch that has been withdrawn: its delegations, with its effects as they now stand.
pub async fn withdrawal(
    authority: &Authority,
    policy: &Arc<Policy>,
    top: &Delegation,
) -> Result<Document> {
    let Remains {
        delegations,
        in_flight,
        completed,
    } = authority.store.remains(top, policy).await?;
    let now = authority.clock.now();
    Document::start(None, async move |mut out| {
        out.open(b'{').key("stopped").open(b'[');
        for id in delegations {
            out.value(id).pause().await;
        }
        write_attempts(out.close(b']'), "in_flight", in_flight, now).await?;
        write_attempts(&mut out, "completed", completed, now).await?;
        out.close(b'}');
        Ok(out)
    })
    .await
}

/// Writes the members of the top node into the object that is open, with all nodes below it as
/// `children`. Returns the ids of those that have ended, sorted.
async fn write_tree(out: &mut Writer, mut walk: Walk) -> Result<Vec<DelegationId>> {
    let (mut open, mut ended) = (0, Vec::new());
    while let Some((depth, node)) = walk.next().await? {
        for _ in depth..open {
            out.close(b']').close(b'}');
        }
        if depth > 0 {
            out.open(b'{');
        }
        open = depth + 1;
        let Node {
            delegation,
            withdrawn,
            state,
            entries,
            remaining,
            ..
        } = node;
        out.member("delegation_id", delegation.id())
            .member("agent", delegation.agent())
            .member("state", state);
        out.member("created_at", delegation.created_at)
            .member("authorization_details", entries)
            .member("remaining", remaining);
        if let Some(how) = withdrawn {
            out.member("withdrawn", how);
        }
        if !matches!(state, DelegationState::Offered | DelegationState::Active) {
            ended.push(delegation.id());
        }
        out.key("children").open(b'[').pause().await;
    }
    for _ in 1..open {
        out.close(b']').close(b'}');
    }
    out.close(b']');
    ended.sort_unstable();
    Ok(ended)
}

async fn write_attempts(
    out: &mut Writer,
    name: &str,
    mut attempts: List<AttemptId, Attempt>,
    now: Timestamp,
) -> Result<Totals> {
    let mut totals = Totals::default();
    out.key(name).open(b'[');
    while let Some(attempt) = attempts.next().await? {
        totals.add(&attempt, now);
        out.value(attempt.shown(now)).pause().await;
    }
    out.close(b']');
    Ok(totals)
}
