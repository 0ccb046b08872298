//! The three exchanges (RFC 8693): narrowing for oneself, offering a handoff, and redeeming one.

use std::borrow::Cow;
use std::sync::Arc;

use super::issue::{self, Asked, Issued, Subject};
use super::{Authority, Rejection, keep, room, run_proved};
use crate::error::Result;
use crate::grant::token::{Binding, Minted};
use crate::grant::{
    Chain, Delegation, Event, EventKind, Live, Policy, Service, Token, TokenKey, TokenKind,
};
use crate::jose::Thumbprint;
use crate::store::{Lookup, Read, Transaction, Tx};
use crate::{terms, wire};

/// Who a handoff is for.
pub struct Delegate<'a> {
    pub agent: &'a str,
    pub key: Option<Thumbprint>,
}

/// Here and below, `transaction` has looked up the subject token.
pub async fn narrow(
    authority: &Authority,
    transaction: Transaction<'_>,
    asked: Asked<'_>,
) -> Result<Issued> {
    run_proved(
        transaction,
        Some(asked.proof.ok_or(Rejection::ProofMissing)?),
        async |tx| {
            let source = Source::of(tx, TokenKind::Access)?;
            let live = source.live(&asked)?;
            let service = source.service(tx.policy(), &asked)?;
            let subject = Subject {
                key: source.key,
                expires_at: source.token.expires_at,
            };
            let asked = Asked {
                resource: Some(&service.resource),
                ..asked
            };
            let issued = issue::access_token(
                authority,
                tx,
                live,
                &asked,
                Some(subject),
                Rejection::SubjectEnded,
            )
            .await?;
            Ok(Issued {
                issued_token_type: Some(wire::ACCESS_TOKEN),
                ..issued
            })
        },
    )
    .await
}

pub async fn hand_off(
    authority: &Authority,
    transaction: Transaction<'_>,
    asked: Asked<'_>,
    to: Delegate<'_>,
) -> Result<Issued> {
    let details = asked.details.ok_or(Rejection::HandoffWithoutEntries)?;
    run_proved(
        transaction,
        Some(asked.proof.ok_or(Rejection::ProofMissing)?),
        async |tx| {
            let source = Source::of(tx, TokenKind::Access)?;
            let (live, chain) = (source.live(&asked)?, &source.chain);
            let (policy, now) = (tx.policy().clone(), asked.now);
            let service = source.service(&policy, &asked)?;
            if chain.grant.bearer {
                return Err(Rejection::HandoffOfBearerGrant.into());
            }
            let delegate = policy
                .sub_agent(to.agent)
                .ok_or(Rejection::UnknownDelegate)?;
            if chain.bars(to.agent) {
                return Err(Rejection::DelegateBarred.into());
            }
            if delegate.is_public() && to.key.is_none() {
                return Err(Rejection::DelegateWithoutKey.into());
            }
            let mut shown = chain.shown_to(&service, &policy, now);
            if shown.is_empty() {
                return Err(Rejection::SubjectEnded.into());
            }
            issue::keep_scopes(chain, &mut shown, asked.scope)?;
            let parent: Vec<_> = shown.into_iter().map(Cow::into_owned).collect();
            let ceilings: Vec<_> = chain.ceilings_of(to.agent, &policy).collect();
            let (entries, refused) = terms::hand_off(&parent, details, to.agent, &ceilings, now)?;

            let child = Delegation {
                source: Some(source.key),
                key: to.key,
                ..chain.leaf().handed_to(to.agent, entries.clone(), now)
            };
            let offered = room::add_child(&authority.config.limits, tx, live, child, now).await?;
            keep(tx, chain);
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
            let issued = Issued::new(minted.text, &token, Some(&offered), entries);
            tx.insert_token(minted.key, token);
            tx.record(Event::about(EventKind::HandedOff, &offered, now));
            Ok(Issued {
                issued_token_type: Some(wire::HANDOFF),
                refused: Some(refused),
                ..issued
            })
        },
    )
    .await
}

/// The first redemption pins the key. That key may repeat it, in case the answer was lost, and gets the
/// same refresh token.
pub async fn redeem(
    authority: &Authority,
    transaction: Transaction<'_>,
    asked: Asked<'_>,
) -> Result<Issued> {
    run_proved(
        transaction,
        Some(asked.proof.ok_or(Rejection::ProofMissing)?),
        async |tx| {
            let offered = Source::of(tx, TokenKind::Handoff)?;
            let offer = offered.live(&asked)?.chain().leaf();
            if offer.agent() != asked.agent.id() {
                return Err(Rejection::UnusableSubject.into());
            }
            if offer.key.is_some_and(|pinned| Some(pinned) != asked.key()) {
                return Err(Rejection::HandoffForAnotherKey.into());
            }
            let secret = authority
                .vault
                .mac("handoff refresh token", offered.key.to_string());
            let refresh = Minted::for_handoff(offer.grant, offered.key, &secret);
            let is_new = offer.lapses_at.is_some()
                || tx.peek(Lookup::token(&refresh.text)).await?.token.is_none();
            if is_new {
                let held = Delegation {
                    key: asked.key(),
                    lapses_at: None,
                    kept: true,
                    ..offer.clone()
                };
                // Revoking the handoff withdraws the delegation for as long as that lives.
                tx.update_token(
                    held.grant,
                    offered.key,
                    Token::clone(&offered.token),
                    held.expires_at(),
                );
                tx.put_delegation(Arc::new(held));
            }
            let held = Source::of(tx, TokenKind::Handoff)?;
            let live = held.live(&asked)?;
            let issued =
                issue::access_token(authority, tx, live, &asked, None, Rejection::SubjectEnded)
                    .await?;
            if is_new {
                tx.insert_token(refresh.key, issue::draft_refresh(live, &asked, asked.key()));
            }
            Ok(Issued {
                refresh_token: Some(refresh.text),
                issued_token_type: Some(wire::ACCESS_TOKEN),
                ..issued
            })
        },
    )
    .await
}

/// The subject token that an exchange starts from.
struct Source {
    key: TokenKey,
    token: Arc<Token>,
    chain: Chain,
}

impl Source {
    fn of(tx: &Tx, kind: TokenKind) -> Result<Self, Rejection> {
        let found = tx.found_token().filter(|(_, token, _)| token.kind == kind);
        let (key, token, chain) = found.ok_or(Rejection::UnusableSubject)?;
        Ok(Self { key, token, chain })
    }

    fn live(&self, asked: &Asked) -> Result<Live<'_>, Rejection> {
        self.chain
            .honour(&self.token, asked.now)
            .ok_or(Rejection::UnusableSubject)
    }

    /// The audience of an access token whose client and key the caller has proved.
    fn service(&self, policy: &Policy, asked: &Asked) -> Result<Arc<Service>> {
        if self.token.client != asked.agent.id() {
            return Err(Rejection::UnusableSubject.into());
        }
        if self.token.binding.key() != asked.key() {
            return Err(Rejection::SubjectOfAnotherKey.into());
        }
        let audience = self.token.audience.as_deref();
        let service = audience
            .and_then(|audience| policy.service_at(audience))
            .ok_or(Rejection::UnusableSubject)?;
        if let Some(resource) = asked.resource
            && issue::audience(policy, resource)?.id() != service.id()
        {
            return Err(Rejection::ResourceChanged.into());
        }
        Ok(service.clone())
    }
}
