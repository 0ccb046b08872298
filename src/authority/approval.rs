//! One-use approvals: asked for by the gate, answered by the person, spent by the retry.

use super::approver::Approver;
use super::{Authority, Rejection, announce, keep, not_found};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::approval::APPROVAL_LIFE;
use crate::grant::attempt::fingerprint;
use crate::grant::decision::{Context, Fit, refuse};
use crate::grant::{Approval, ApprovalId, Chain, Event, EventKind};
use crate::store::{Lookup, Read, Scope, Tx, approvals, people};
use crate::terms::Cost;
use crate::wire::{ApprovalState, Next, Operation, Reason, ReasonCode, Refusal};

pub(super) enum Need {
    Met(ApprovalId),
    Unmet(Refusal),
}

/// Spends the approval of this exact operation, or asks the person for one.
pub(super) async fn consume(
    authority: &Authority,
    tx: &mut Tx,
    gate: &Context<'_>,
    fit: &Fit<'_>,
    operation: &Operation,
    fingerprint: &str,
) -> Result<Need> {
    let Context {
        chain,
        service,
        now,
        ..
    } = *gate;
    let binding = Approval::binding(chain, service.id(), fingerprint);
    match current(tx, gate, &binding).await? {
        Some(approval) if approval.decision == ApprovalState::Approved => {
            let id = approval.id;
            tx.put_approval(&Approval {
                decision: ApprovalState::Used,
                ..approval
            });
            return Ok(Need::Met(id));
        }
        Some(approval) => return Ok(Need::Unmet(required(authority, Some(&approval)))),
        None => {}
    }

    let (person, most) = (
        chain.grant.person,
        authority.config.limits.waiting_per_agent,
    );
    // The inbox spans the person's grants.
    tx.include(Scope::Person(person)).await?;
    let mut waiting = 0;
    for other in approvals::waiting(tx, person, now).await? {
        // A withdrawn helper's still counts, or an agent could make room whenever it liked.
        if other.root_agent == chain.grant.agent {
            let root = tx
                .peek(Lookup::Delegation(other.path.ids()[0]))
                .await?
                .chain;
            waiting += usize::from(root.is_some_and(|root| is_current(&other, &root)));
        }
    }
    if waiting >= most {
        let message =
            format!("This agent has reached the limit of {most} approvals waiting for one person.");
        let reason = Reason {
            term: Some("inbox".into()),
            ..Reason::new(ReasonCode::LimitReached, message)
        };
        return Ok(Need::Unmet(refuse(vec![reason])));
    }
    let approval = Approval {
        id: ApprovalId::generate(),
        person,
        grant: chain.grant.id,
        version: chain.grant.version,
        path: chain.leaf().path.clone(),
        root_agent: chain.grant.agent.clone(),
        actor: chain.leaf().agent().to_owned(),
        service: service.id().to_owned(),
        entry_id: fit.entry.id().to_owned(),
        action: operation.action.clone(),
        // All of them, since the approval binds all, and its page must show what it binds.
        facts: operation.facts.clone(),
        data: operation.data.clone(),
        binding,
        decision: ApprovalState::Pending,
        created_at: now,
        expires_at: now.plus(APPROVAL_LIFE),
    };
    let event = Event::about(EventKind::ApprovalWaiting, chain, now).service(service.id());
    if people::muted(tx, person)
        .await?
        .iter()
        .any(|muted| chain.leaf().actors.contains(muted))
    {
        tx.record(event);
    } else {
        announce(authority, tx, event);
    }
    keep(tx, chain);
    tx.put_approval(&approval);
    Ok(Need::Unmet(required(authority, Some(&approval))))
}

/// What [`consume`] would say, without asking anyone.
pub(super) async fn foresee(
    authority: &Authority,
    db: &mut impl Read,
    gate: &Context<'_>,
    operation: &Operation,
) -> Result<Option<Refusal>> {
    let binding = Approval::binding(gate.chain, gate.service.id(), &fingerprint(operation));
    Ok(match current(db, gate, &binding).await? {
        Some(approval) if approval.decision == ApprovalState::Approved => None,
        approval => Some(required(authority, approval.as_ref())),
    })
}

/// An approval that is waiting, given or denied. A denial stands until it expires, so that a retry
/// does not ask again.
async fn current(
    db: &mut impl Read,
    gate: &Context<'_>,
    binding: &str,
) -> Result<Option<Approval>> {
    let latest = approvals::latest(db, binding).await?;
    Ok(latest.filter(|approval| {
        gate.now < approval.expires_at && approval.decision != ApprovalState::Used
    }))
}

fn required(authority: &Authority, approval: Option<&Approval>) -> Refusal {
    let denied = approval.is_some_and(|approval| approval.decision == ApprovalState::Denied);
    let message = if denied {
        "The person said no to this operation."
    } else {
        "The person must approve this exact operation; then retry with the same key."
    };
    let reason = Reason {
        approval_id: approval.map(|approval| approval.id.to_string()),
        approval_uri: approval
            .map(|approval| authority.config.url(&format!("/approvals/{}", approval.id))),
        expires_at: approval.map(|approval| approval.expires_at),
        ..Reason::new(ReasonCode::ApprovalRequired, message)
    };
    let refusal = refuse(vec![reason]);
    Refusal {
        next: if denied { Next::Stop } else { refusal.next },
        ..refusal
    }
}

/// Whether an approval counts towards its agent's limit: its grant stands, at the version that it was for.
fn is_current(approval: &Approval, chain: &Chain) -> bool {
    !chain.is_withdrawn() && chain.grant.version == approval.version
}

/// The person's answer. A denial is final, and takes back an approval that has not been used. So the
/// approval that comes back may differ from this answer.
pub async fn answer(
    authority: &Authority,
    id: ApprovalId,
    by: Approver,
    approve: bool,
) -> Result<Approval> {
    let now = authority.clock.now();
    let own = |approval: Option<Approval>| {
        approval
            .filter(|approval| approval.person == by.person)
            .ok_or_else(|| not_found("approval"))
    };
    let delegation = own(approvals::get(&mut authority.store.read().await?, id).await?)?
        .path
        .last();
    let answering = authority
        .store
        .transact(Lookup::Delegation(delegation), async |tx| {
            let mut approval = own(approvals::get(tx, id).await?)?;
            match (approval.state(now), approve) {
                (ApprovalState::Pending, _) | (ApprovalState::Approved, false) => {}
                (ApprovalState::Approved, true)
                | (ApprovalState::Denied | ApprovalState::Used | ApprovalState::Expired, _) => {
                    return Ok(approval);
                }
            }
            let chain = tx.found().chain.ok_or_else(|| not_found("approval"))?;
            if approve && approval.entry_in(&chain, tx.policy(), now).is_err() {
                return Err(Rejection::ApprovalOvertaken.into());
            }
            let (decision, kind) = if approve {
                let entry = chain
                    .root()
                    .node
                    .entry(&approval.entry_id)
                    .ok_or(Rejection::ApprovalOvertaken)?;
                let cost = Cost::of_operation(entry.ty(), &approval.action, &approval.facts);
                by.check(authority, tx, &cost, now).await?;
                (ApprovalState::Approved, EventKind::ApprovalApproved)
            } else {
                (ApprovalState::Denied, EventKind::ApprovalDenied)
            };
            approval.decision = decision;
            tx.put_approval(&approval);
            tx.record(Event::about(kind, &chain, now).service(&approval.service));
            Ok(approval)
        });
    answering.await
}
