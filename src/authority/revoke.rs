//! Revocation (RFC 7009): ending a token, and whatever rests on it.

use super::{Authority, Rejection, withdraw};
use crate::error::Result;
use crate::grant::token::Presented;
use crate::grant::{Event, EventKind, Grant, Origin, TokenKind};
use crate::store::{Snapshot, grants};
use crate::wire::{Cause, Withdrawn};

/// `found` is the lookup of `presented`. An unknown token is no error: what the caller wanted is
/// already so.
pub async fn token(
    authority: &Authority,
    client: &str,
    presented: &Presented,
    found: &Snapshot,
) -> Result<()> {
    let (token, chain, now) = (
        found.token.as_deref(),
        found.chain.as_ref(),
        authority.clock.now(),
    );
    // Both ends of a handoff hold it.
    let holder = chain.map(|chain| chain.leaf().agent());
    if token.is_some_and(|token| token.client != client && holder != Some(client)) {
        return Err(Rejection::TokenOfAnotherClient.into());
    }
    let ends_delegation = token
        .zip(chain)
        .is_some_and(|(token, chain)| match token.kind {
            // A refresh token that an amendment has replaced is already ended, and speaks for nothing.
            TokenKind::Refresh | TokenKind::Handoff => !token.is_replaced(chain.root_version()),
            // A narrowing has only this token, and all below it came from this token.
            TokenKind::Access => chain.leaf().origin == Origin::Narrowing,
            TokenKind::Client => false,
        });
    let has_children = presented.kind == TokenKind::Access && !ends_delegation;
    let revoked = |grant: &Grant| Event {
        grant_id: Some(grant.id),
        ..Event::new(EventKind::TokenRevoked, now)
            .person(grant.person)
            .agent(client)
    };

    // First the token itself, so that nothing more can be exchanged from it.
    let ending = authority.store.write(|tx| {
        match chain {
            Some(chain) if ends_delegation => withdraw::mark(tx, chain, Cause::Agent, now),
            Some(chain) if has_children => tx.record(revoked(&chain.grant)),
            _ => {}
        }
        if token.is_some() && matches!(presented.kind, TokenKind::Access | TokenKind::Client) {
            tx.delete_token(chain.map(|chain| chain.grant.id), presented.key);
        }
    });
    ending.await?;
    if !has_children {
        return Ok(());
    }

    // The token's row may be long gone, but each delegation keeps the digest of the token that it came from.
    let exchanged = authority
        .store
        .exchanged_from(presented.grant_hint, presented.key)
        .await?;
    if exchanged
        .holder
        .as_ref()
        .is_some_and(|holder| holder != client)
    {
        return Err(Rejection::TokenOfAnotherClient.into());
    }
    if exchanged.holder.is_some() {
        let unrecorded = match chain {
            None if !exchanged.targets.is_empty() => {
                grants::get(
                    &mut authority.store.read_under(found.policy.clone()),
                    presented.grant_hint,
                )
                .await?
            }
            _ => None,
        };
        let ending = authority.store.write(|tx| {
            tx.withdraw(
                &exchanged.targets,
                Withdrawn {
                    at: now,
                    cause: Cause::Agent,
                },
            );
            unrecorded
                .iter()
                .for_each(|grant| tx.record(revoked(grant)));
        });
        ending.await?;
    }
    Ok(())
}
