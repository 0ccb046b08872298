//! Turning an answered request, or a refresh token, into tokens.

use std::sync::Arc;

use super::consent::CODE_LIFE;
use super::issue::{self, Asked, Issued};
use super::{Authority, Rejection, run_proved, withdraw};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::request::{Flow, Poll, Stage};
use crate::grant::scopes;
use crate::grant::token::Binding;
use crate::grant::{Chain, Delegation, GrantId, Request, Token, TokenKind};
use crate::secret;
use crate::store::requests::{self, By};
use crate::store::{Lookup, Read, Transaction, Tx, grants};
use crate::wire::Cause;

/// What a transaction returns when even a rejection has writes to commit.
type Redeemed = Result<Result<Issued, Rejection>>;

/// What the holder of an authorization code sends with it.
pub struct CodeGrant<'a> {
    pub code: &'a str,
    pub verifier: Option<&'a str>,
    pub redirect_uri: Option<&'a str>,
}

pub async fn code(authority: &Authority, asked: Asked<'_>, sent: CodeGrant<'_>) -> Result<Issued> {
    with_request(
        authority,
        &asked,
        By::Code(sent.code),
        async |tx, request| {
            let request = request.ok_or(Rejection::UnknownCode)?;
            let (
                Some(redirect),
                &Stage::Approved {
                    grant,
                    at,
                    redeemed,
                    ..
                },
            ) = (request.redirect(), &request.stage)
            else {
                return Err(Rejection::UnknownCode.into());
            };
            if sent.redirect_uri.is_some_and(|uri| uri != redirect.uri) {
                return Err(Rejection::WrongRedirectUri.into());
            }
            // RFC 7636 §4.1 and §4.6.
            let unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
            let verifier = sent
                .verifier
                .filter(|v| (43..=128).contains(&v.len()) && v.bytes().all(unreserved));
            if !verifier
                .is_some_and(|verifier| secret::same(secret::digest(verifier), &redirect.challenge))
            {
                return Err(Rejection::WrongVerifier.into());
            }
            check_key(&request, &asked)?;
            // Only a replay that is otherwise valid revokes, so that seeing a code is not enough to end a grant.
            if redeemed {
                let chain = root(tx, grant).await?;
                withdraw::mark(tx, &chain, Cause::Replay, asked.now);
                return Ok(Err(Rejection::Reused("code")));
            }
            if asked.now >= at.plus(CODE_LIFE) {
                return Err(Rejection::UnknownCode.into());
            }
            first_tokens(authority, tx, request, asked).await.map(Ok)
        },
    )
    .await
}

/// The two flows in which the agent asks until the person has answered.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Polled {
    Device,
    Ciba,
}

pub async fn poll(
    authority: &Authority,
    asked: Asked<'_>,
    flow: Polled,
    handle: &str,
) -> Result<Issued> {
    with_request(
        authority,
        &asked,
        By::Handle(handle),
        async |tx, request| {
            let mut request = request.ok_or(Rejection::UnknownRequest)?;
            check_key(&request, &asked)?;
            let ((Polled::Device, Flow::Device { poll, .. })
            | (Polled::Ciba, Flow::Ciba { poll, .. })) = (flow, &mut request.flow)
            else {
                return Err(Rejection::UnknownRequest.into());
            };
            match request.stage {
                Stage::Approved { redeemed: true, .. } | Stage::Faulty { .. } => {
                    Err(Rejection::UnknownRequest.into())
                }
                Stage::Denied => Err(Rejection::Denied.into()),
                _ if asked.now >= request.expires_at => Err(Rejection::RequestExpired.into()),
                Stage::Approved {
                    redeemed: false, ..
                } => first_tokens(authority, tx, request, asked).await.map(Ok),
                Stage::Waiting => {
                    let early = poll
                        .last
                        .is_some_and(|last| asked.now < last.plus(poll.interval));
                    let interval = poll.interval + if early { 5 } else { 0 };
                    *poll = Poll {
                        interval,
                        last: Some(asked.now),
                    };
                    tx.update_request(&request);
                    Ok(Err(if early {
                        Rejection::PolledTooSoon(interval)
                    } else {
                        Rejection::Unanswered
                    }))
                }
            }
        },
    )
    .await
}

/// Runs `work` in the scope of the request that `by` names, if there is one and it is this agent's.
async fn with_request(
    authority: &Authority,
    asked: &Asked<'_>,
    by: By<'_>,
    work: impl AsyncFnOnce(&mut Tx, Option<Request>) -> Redeemed + Clone,
) -> Result<Issued> {
    let scope = authority.store.scope_of_request(by).await?;
    let transaction = authority
        .store
        .begin(scope.map_or(Lookup::Policy, Lookup::Scope))
        .await?;
    let redeemed = run_proved(transaction, asked.proof, async move |tx| {
        let request = match scope {
            Some(_) => requests::find(tx, by).await?,
            None => None,
        };
        work(
            tx,
            request.filter(|request| request.agent == asked.agent.id()),
        )
        .await
    });
    Ok(redeemed.await??)
}

fn check_key(request: &Request, asked: &Asked) -> Result<(), Rejection> {
    match (request.key, asked.key()) {
        (Some(pinned), key) if key != Some(pinned) => Err(Rejection::RequestOfAnotherKey),
        (None, None) if !request.bearer => Err(Rejection::ProofMissing),
        _ => Ok(()),
    }
}

/// Gives the root its key and its first tokens.
async fn first_tokens(
    authority: &Authority,
    tx: &mut Tx,
    mut request: Request,
    asked: Asked<'_>,
) -> Result<Issued> {
    let Stage::Approved {
        grant,
        version,
        redeemed,
        ..
    } = &mut request.stage
    else {
        return Err(Rejection::UnknownRequest.into());
    };
    *redeemed = true;
    let mut chain = root(tx, *grant).await?;
    if chain.grant.version != *version {
        return Err(Rejection::AmendedSince.into());
    }
    let root = Arc::new(Delegation {
        key: asked.key(),
        ..chain.leaf().clone()
    });
    chain.links[0].node = root.clone();
    let live = chain.live(asked.now).ok_or(Rejection::GrantEnded)?;

    // Many clients repeat here the scopes that they asked for, not knowing which the person declined.
    let was_declined = |name: &&str| {
        !chain.has_scope(name)
            && request
                .scope
                .iter()
                .any(|asked| scopes::names(asked).any(|asked| asked == *name))
    };
    let scope = asked.scope.map(|scope| {
        Vec::from_iter(scopes::names(scope).filter(|name| !was_declined(name))).join(" ")
    });
    let asked = Asked {
        resource: asked.resource.or(request.resource.as_deref()),
        scope: scope.as_deref(),
        ..asked
    };
    let mut issued =
        issue::access_token(authority, tx, live, &asked, None, Rejection::GrantEnded).await?;
    let token = Token {
        audience: request.resource.clone(),
        ..issue::draft_refresh(live, &asked, asked.key())
    };
    issued.refresh_token = Some(issue::refresh_token(tx, live, token));
    tx.put_delegation(root);
    tx.update_request(&request);
    Ok(issued)
}

/// `transaction` has looked up the refresh token. A bound one does not rotate, so parallel workers
/// cannot break each other.
pub async fn refresh(
    authority: &Authority,
    transaction: Transaction<'_>,
    asked: Asked<'_>,
) -> Result<Issued> {
    let refreshed = run_proved(transaction, asked.proof, async |tx| -> Redeemed {
        let is_own =
            |token: &Token| token.kind == TokenKind::Refresh && token.client == asked.agent.id();
        let found = tx.found_token().filter(|(_, token, _)| is_own(token));
        let (key, token, chain) = found.ok_or(Rejection::UnknownRefreshToken)?;
        check_binding(&token, &asked)?;
        let live = chain
            .honour(&token, asked.now)
            .ok_or(Rejection::RefreshTokenEnded)?;
        if token.rotated {
            withdraw::mark(tx, &chain, Cause::Replay, asked.now);
            return Ok(Err(Rejection::Reused("refresh token")));
        }

        // The service that consent was asked for stays the default while something is left there.
        let has_entries = |service: &&str| {
            let held = chain.held(tx.policy(), asked.now);
            held.iter()
                .flat_map(|entry| entry.locations())
                .any(|location| location == service)
        };
        let asked = Asked {
            resource: asked
                .resource
                .or_else(|| token.audience.as_deref().filter(has_entries)),
            ..asked
        };
        let mut issued =
            issue::access_token(authority, tx, live, &asked, None, Rejection::GrantEnded).await?;
        // RFC 9700 §4.14.2: with no key and no credentials, only rotation reveals a theft.
        if token.binding == Binding::Bearer && asked.agent.is_public() {
            check_pace(authority, &token, &chain, asked.now)?;
            let rotated = Token {
                rotated: true,
                ..Token::clone(&token)
            };
            tx.update_token(chain.grant.id, key, rotated, token.expires_at);
            let next = Token {
                audience: token.audience.clone(),
                rotations: token.rotations + 1,
                ..issue::draft_refresh(live, &asked, None)
            };
            issued.refresh_token = Some(issue::refresh_token(tx, live, next));
        }
        Ok(Ok(issued))
    });
    Ok(refreshed.await??)
}

/// Every replaced refresh token is kept, to recognise its reuse. So that these cannot pile up, a
/// client may rotate 200 times, and beyond that ten times in each access token's life.
fn check_pace(
    authority: &Authority,
    token: &Token,
    chain: &Chain,
    now: jiff::Timestamp,
) -> Result<(), Rejection> {
    let age = now.as_second() - chain.grant.created_at.as_second();
    match i64::from(token.rotations) < 200 + 10 * age / authority.config.access_token_seconds {
        true => Ok(()),
        false => Err(Rejection::RotatedTooOften),
    }
}

fn check_binding(token: &Token, asked: &Asked) -> Result<(), Rejection> {
    match (token.binding, asked.key()) {
        (Binding::Key(_) | Binding::Client, None) => Err(Rejection::ProofMissing),
        (Binding::Key(bound), Some(key)) if bound != key => {
            Err(Rejection::RefreshTokenOfAnotherKey)
        }
        (Binding::Client, _) if asked.agent.is_public() => {
            Err(Rejection::RefreshTokenNeedsCredentials)
        }
        (Binding::Key(_) | Binding::Client, Some(_)) | (Binding::Bearer, _) => Ok(()),
    }
}

/// The chain of a grant's root. The grant joins the transaction's scopes.
async fn root(tx: &mut Tx, grant: GrantId) -> Result<Chain> {
    let grant = grants::get(tx, grant).await?.ok_or(Rejection::GrantEnded)?;
    let found = tx.include(Lookup::Delegation(grant.root)).await?;
    Ok(found.chain.ok_or(Rejection::GrantEnded)?)
}
