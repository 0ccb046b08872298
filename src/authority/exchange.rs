//! The three exchanges (RFC 8693): narrowing for oneself, offering a handoff, and redeeming one.

use std::borrow::Cow;
use std::sync::Arc;

use super::Authority;
use super::issue::{self, Asked, Issued, Subject, nothing_left, proof_required};
use super::{begin, keep, room, token_and_chain};
use crate::error::{Code, Error, Result};
use crate::grant::token::{Binding, Minted, Presented};
use crate::grant::{Chain, Delegation, Event, EventKind, Service, Token, TokenKey, TokenKind};
use crate::jose::Thumbprint;
use crate::store::{Read, Tx};
use crate::{terms, wire};

/// Who a handoff is for.
pub struct Delegate<'a> {
    pub agent: &'a str,
    pub key: Option<Thumbprint>,
}

pub async fn narrow(
    authority: &Authority,
    asked: Asked<'_>,
    subject_token: &str,
) -> Result<Issued> {
    let mut from = Source::open(authority, &asked, subject_token, TokenKind::Access).await?;
    let service = from.service(&asked)?;
    let subject = Subject {
        key: from.key,
        expires_at: from.token.expires_at,
    };
    let asked = Asked {
        resource: Some(&service.resource),
        ..asked
    };
    let issued = issue::access_token(
        authority,
        &mut from.tx,
        &from.chain,
        &asked,
        Some(subject),
        Code::InvalidRequest,
    );
    let issued = issued.await?;
    from.tx.commit().await?;
    Ok(Issued {
        issued_token_type: Some(wire::ACCESS_TOKEN),
        ..issued
    })
}

pub async fn hand_off(
    authority: &Authority,
    asked: Asked<'_>,
    subject_token: &str,
    to: Delegate<'_>,
) -> Result<Issued> {
    let Some(details) = &asked.details else {
        let fix = "a handoff needs entries that state `type`, `task`, `actions` and `deliverable`";
        return Err(Code::InvalidAuthorizationDetails.because(fix));
    };
    let from = Source::open(authority, &asked, subject_token, TokenKind::Access).await?;
    let service = from.service(&asked)?;
    let Source {
        mut tx, key, chain, ..
    } = from;
    let (policy, now) = (tx.policy().clone(), asked.now);
    if chain.grant.bearer {
        return Err(invalid(
            "a grant that allows Bearer tokens cannot be handed off; ask with a proof or `dpop_jkt`",
        ));
    }
    let delegate = policy
        .sub_agent(to.agent)
        .ok_or_else(|| invalid("`delegate_to` is not a registered agent"))?;
    if delegate.is_public() && to.key.is_none() {
        return Err(invalid(
            "a public sub-agent has only its key, so name it in `delegate_jkt`",
        ));
    }
    let shown = chain.shown_to(&service, &policy, now);
    let parent: Vec<_> = shown.into_iter().map(Cow::into_owned).collect();
    if parent.is_empty() {
        return Err(nothing_left(Code::InvalidRequest));
    }
    let ceilings: Vec<_> = chain.ceilings_of(to.agent, &policy).collect();
    let (entries, refused) = terms::hand_off(&parent, details, to.agent, &ceilings, now)?;

    let child = chain.leaf().handed_to(to.agent, entries.clone(), now);
    let child = Delegation {
        source: Some(key),
        key: to.key,
        ..child
    };
    let offered = room::add_child(&authority.config.limits, &mut tx, &chain, child, now).await?;
    keep(&mut tx, &chain);
    let token = Token {
        client: asked.agent.id().to_owned(),
        ..issue::draft(
            TokenKind::Handoff,
            &offered,
            Binding::Client,
            now,
            offered.leaf().live_until(),
        )
    };
    let minted = Minted::new(TokenKind::Handoff, Some(chain.grant.id));
    tx.insert_token(minted.key, &token);
    tx.record(Event::about(EventKind::HandedOff, &offered, now));
    tx.commit().await?;
    let issued = Issued::new(minted.text, &token, Some(&offered), entries);
    Ok(Issued {
        issued_token_type: Some(wire::HANDOFF),
        refused: Some(refused),
        ..issued
    })
}

/// The first redemption pins the key. That key may repeat it, in case the answer was lost.
pub async fn redeem(authority: &Authority, asked: Asked<'_>, handoff: &str) -> Result<Issued> {
    let Source {
        mut tx,
        key,
        token,
        mut chain,
    } = Source::open(authority, &asked, handoff, TokenKind::Handoff).await?;
    let offer = chain.leaf();
    if offer.agent() != asked.agent.id() {
        return Err(unusable());
    }
    if offer.key.is_some_and(|pinned| Some(pinned) != asked.key()) {
        return Err(invalid("the handoff is for another key"));
    }
    if offer.lapses_at.is_some() {
        let held = Arc::new(Delegation {
            key: asked.key(),
            lapses_at: None,
            kept: true,
            ..offer.clone()
        });
        // Revoking the handoff withdraws the delegation for as long as that lives.
        tx.update_token(key, &token, held.expires_at());
        tx.update_delegation(held.clone());
        let last = chain.links.len() - 1;
        chain.links[last].node = held;
    }
    let issued = issue::access_token(
        authority,
        &mut tx,
        &chain,
        &asked,
        None,
        Code::InvalidRequest,
    )
    .await?;
    let refresh_token = Some(issue::refresh_token(
        &mut tx,
        &chain,
        &asked,
        asked.key(),
        None,
    ));
    tx.commit().await?;
    Ok(Issued {
        refresh_token,
        issued_token_type: Some(wire::ACCESS_TOKEN),
        ..issued
    })
}

/// A transaction with the live subject token that it starts from.
struct Source {
    tx: Tx,
    key: TokenKey,
    token: Arc<Token>,
    chain: Chain,
}

impl Source {
    async fn open(
        authority: &Authority,
        asked: &Asked<'_>,
        subject_token: &str,
        kind: TokenKind,
    ) -> Result<Self> {
        asked.proof.ok_or_else(proof_required)?;
        let key = Presented::parse(subject_token).ok_or_else(unusable)?.key;
        let mut tx = begin(authority, asked.proof, Some(key)).await?;
        let (token, chain) = token_and_chain(&mut tx, Some(key))
            .await?
            .ok_or_else(unusable)?;
        if token.kind != kind || !chain.honours(&token, asked.now) {
            return Err(unusable());
        }
        Ok(Self {
            tx,
            key,
            token,
            chain,
        })
    }

    /// The audience of an access token whose client and key the caller has proved.
    fn service(&self, asked: &Asked) -> Result<Arc<Service>> {
        if self.token.client != asked.agent.id() {
            return Err(unusable());
        }
        if self.token.binding.key() != asked.key() {
            return Err(invalid(
                "the subject token is not bound to the key of this proof",
            ));
        }
        let policy = self.tx.policy();
        let service = self
            .token
            .audience
            .as_deref()
            .and_then(|audience| policy.service_at(audience));
        let service = service.ok_or_else(unusable)?;
        if let Some(resource) = asked.resource
            && !Arc::ptr_eq(issue::audience(policy, resource)?, service)
        {
            return Err(
                Code::InvalidTarget.because("an exchange keeps the subject token's `resource`")
            );
        }
        Ok(service.clone())
    }
}

/// RFC 8693 §2.2.2: a bad subject token is `invalid_request`, not `invalid_grant`.
fn invalid(why: &'static str) -> Error {
    Code::InvalidRequest.because(why)
}

fn unusable() -> Error {
    invalid("`subject_token` is unknown, ended, of another type or not for this agent")
}
