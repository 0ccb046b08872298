//! Withdrawal and revocation. Once one of these returns, no node honours anything in the branch.

use jiff::Timestamp;

use super::Authority;
use super::not_found;
use super::status::off_thread;
use crate::error::{Code, Error, Result};
use crate::grant::token::Presented;
use crate::grant::{Chain, DelegationId, Event, EventKind, Origin, Path, PersonId, TokenKind};
use crate::store::delegations::{self, Outline};
use crate::store::{Tx, Wants, attempts, grants};
use crate::wire::{AttemptState, Cause, Withdrawal, Withdrawn};

/// Withdraws a delegation and all below it. `owner`, if given, must be the grant's person.
/// Repeating it is harmless, and gives the same branch with its attempts as they then stand.
pub async fn branch(
    authority: &Authority,
    id: DelegationId,
    owner: Option<PersonId>,
    cause: Cause,
) -> Result<Withdrawal> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let chain = tx
        .chain(id)
        .await?
        .filter(|chain| owner.is_none_or(|owner| owner == chain.grant.person));
    let chain = chain.ok_or_else(|| not_found("delegation"))?;
    mark(&mut tx, &chain, cause, now).await?;
    tx.commit().await?;

    // Nothing can join the branch now, so this need not hold up other writes.
    let (mut db, top) = (authority.store.read().await?, &chain.leaf().path);
    let stopped = delegations::ids_in_branch(&mut db, top).await?;
    let effects = attempts::standing_in_branch(&mut db, top).await?;
    drop(db);
    off_thread(move || {
        let effects = effects
            .parse()?
            .into_iter()
            .map(|attempt| attempt.shown(now));
        let (completed, in_flight) =
            effects.partition(|attempt| attempt.state == AttemptState::Confirmed);
        Ok(Withdrawal {
            stopped: stopped.iter().map(DelegationId::to_string).collect(),
            in_flight,
            completed,
        })
    })
    .await
}

/// Withdraws every grant of a person.
pub async fn everything(authority: &Authority, person: PersonId, cause: Cause) -> Result<()> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    tx.withdraw_person(person, Withdrawn { at: now, cause })
        .await?;
    tx.record(
        Event::new(EventKind::Withdrawn, now)
            .person(person)
            .detail(cause),
    );
    Ok(tx.commit().await?)
}

/// Marks the branch under the leaf of `chain`, unless that is done.
pub(super) async fn mark(tx: &mut Tx, chain: &Chain, cause: Cause, now: Timestamp) -> Result<()> {
    let how = Withdrawn { at: now, cause };
    if chain.leaf().withdrawn.is_none() && tx.withdraw_branch(chain.leaf(), how).await? {
        tx.record(Event::about(EventKind::Withdrawn, chain, now).detail(cause));
    }
    Ok(())
}

/// RFC 7009. An unknown token is no error: what the caller wanted is already so.
pub async fn revoke(authority: &Authority, client: &str, text: &str) -> Result<()> {
    let Some(presented) = Presented::parse(text) else {
        return Ok(());
    };
    let now = authority.clock.now();
    let mut tx = authority
        .store
        .write_wanting(Wants {
            token: Some(presented.key),
            ..Wants::default()
        })
        .await?;
    let token = tx.token(presented.key).await?;
    let chain = match token.as_ref().and_then(|token| token.delegation) {
        Some(id) => tx.chain(id).await?,
        None => None,
    };
    // Both ends of a handoff hold it.
    let holder = chain.as_ref().map(|chain| chain.leaf().agent());
    if token
        .as_ref()
        .is_some_and(|token| token.client != client && holder != Some(client))
    {
        return Err(anothers());
    }
    // A refresh token that an amendment has replaced is already ended, and speaks for nothing.
    let is_replaced = token
        .as_ref()
        .zip(chain.as_ref())
        .is_some_and(|(token, chain)| token.is_replaced(chain.root_version()));
    match (presented.kind, &chain) {
        (TokenKind::Refresh | TokenKind::Handoff, Some(chain)) if !is_replaced => {
            mark(&mut tx, chain, Cause::Agent, now).await?;
        }
        // A narrowing has only this token, and all below it came from this token.
        (TokenKind::Access, Some(chain)) if chain.leaf().origin == Origin::Narrowing => {
            mark(&mut tx, chain, Cause::Agent, now).await?;
        }
        (TokenKind::Access, _) => {
            revoke_exchanged(&mut tx, client, &presented, chain.as_ref(), now).await?
        }
        (TokenKind::Refresh | TokenKind::Handoff | TokenKind::Client, _) => {}
    }
    if token.is_some() && matches!(presented.kind, TokenKind::Access | TokenKind::Client) {
        tx.delete_token(presented.key);
    }
    Ok(tx.commit().await?)
}

/// Withdraws what was exchanged from an access token. That token's row may be long gone, so the
/// delegations are found by the grant that the token names and by the digest that each one kept.
async fn revoke_exchanged(
    tx: &mut Tx,
    client: &str,
    token: &Presented,
    chain: Option<&Chain>,
    now: Timestamp,
) -> Result<()> {
    let Some(grant) = grants::get(tx, token.grant_hint).await? else {
        return Ok(());
    };
    let top = chain.map_or(Path::of_root(grant.root), |chain| chain.leaf().path.clone());
    let tree = delegations::outline(tx, &top, now).await?;
    let (mut ended, mut under) = (Vec::new(), None::<&Path>);
    for node in &tree {
        if node.source == Some(token.key) {
            // The token was its parent's, and a parent sorts before its children.
            let is_parent = |other: &&Outline| {
                other.path.ids() == &node.path.ids()[..node.path.ids().len() - 1]
            };
            let holder = || {
                tree.iter()
                    .find(is_parent)
                    .and_then(|parent| parent.actors.last())
            };
            if under.is_none() && holder().is_some_and(|holder| holder != client) {
                return Err(anothers());
            }
            under = Some(&node.path);
        }
        if under.is_some_and(|top| node.path.is_within(top)) {
            ended.push(node);
        }
    }
    if chain.is_some() || ended.iter().any(|node| node.standing) {
        let event = Event::new(EventKind::TokenRevoked, now)
            .person(grant.person)
            .agent(client);
        tx.record(Event {
            grant_id: Some(grant.id),
            ..event
        });
    }
    tx.withdraw(
        grant.id,
        ended,
        Withdrawn {
            at: now,
            cause: Cause::Agent,
        },
    );
    Ok(())
}

fn anothers() -> Error {
    Code::InvalidGrant.because("the token was issued to another client")
}
