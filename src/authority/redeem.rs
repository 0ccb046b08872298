//! Turning an answered request, or a refresh token, into tokens.

use std::sync::Arc;

use super::Authority;
use super::consent::CODE_LIFE;
use super::issue::{self, Asked, Issued, nothing_left, proof_required};
use super::{begin, token_and_chain, withdraw};
use crate::clock::Seconds;
use crate::error::{Code, Error, Result};
use crate::grant::request::{Flow, Poll, Stage};
use crate::grant::token::{Binding, Presented};
use crate::grant::{Chain, Delegation, GrantId, Request, Token, TokenKind};
use crate::secret;
use crate::store::requests::{self, By};
use crate::store::{Read, Tx, grants};
use crate::wire::Cause;

/// What the holder of an authorization code sends with it.
pub struct CodeGrant<'a> {
    pub code: &'a str,
    pub verifier: Option<&'a str>,
    pub redirect_uri: Option<&'a str>,
}

pub async fn code(authority: &Authority, asked: Asked<'_>, sent: CodeGrant<'_>) -> Result<Issued> {
    let mut tx = begin(authority, asked.proof, None).await?;
    let unknown = || invalid("the code is unknown, expired or another agent's");
    let request = requests::find(&mut tx, By::Code(sent.code)).await?;
    let request = request
        .filter(|request| request.agent == asked.agent.id())
        .ok_or_else(unknown)?;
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
        return Err(unknown());
    };
    if sent.redirect_uri.is_some_and(|uri| uri != redirect.uri) {
        return Err(invalid(
            "`redirect_uri` is not the one that the code was sent to",
        ));
    }
    // RFC 7636 §4.1 and §4.6.
    let unreserved = |byte: u8| byte.is_ascii_alphanumeric() || b"-._~".contains(&byte);
    let verifier = sent
        .verifier
        .filter(|v| (43..=128).contains(&v.len()) && v.bytes().all(unreserved));
    if !verifier.is_some_and(|verifier| secret::same(secret::digest(verifier), &redirect.challenge))
    {
        return Err(invalid(
            "`code_verifier` is missing, malformed or not the one behind `code_challenge`",
        ));
    }
    check_key(&request, &asked)?;
    // Only a replay that is otherwise valid revokes, so that seeing a code is not enough to end a grant.
    if redeemed {
        let chain = root(&mut tx, grant).await?;
        return replayed(
            tx,
            &chain,
            &asked,
            "the code was used before, so its grant is withdrawn",
        )
        .await;
    }
    if asked.now >= at.plus(CODE_LIFE) {
        return Err(unknown());
    }
    first_tokens(authority, tx, request, asked).await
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
    let mut tx = begin(authority, asked.proof, None).await?;
    let unknown = || invalid("the request is unknown, already redeemed or another agent's");
    let request = requests::find(&mut tx, By::Handle(handle)).await?;
    let mut request = request
        .filter(|request| request.agent == asked.agent.id())
        .ok_or_else(unknown)?;
    check_key(&request, &asked)?;
    let ((Polled::Device, Flow::Device { poll, .. }) | (Polled::Ciba, Flow::Ciba { poll, .. })) =
        (flow, &mut request.flow)
    else {
        return Err(unknown());
    };
    match request.stage {
        Stage::Approved { redeemed: true, .. } | Stage::Faulty { .. } => Err(unknown()),
        Stage::Denied => Err(Code::AccessDenied.because("the person said no")),
        _ if asked.now >= request.expires_at => {
            Err(Code::ExpiredToken.because("the request has expired"))
        }
        Stage::Approved {
            redeemed: false, ..
        } => first_tokens(authority, tx, request, asked).await,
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
            tx.commit().await?;
            Err(if early {
                Code::SlowDown.because(format!("wait {interval} seconds between polls"))
            } else {
                Code::AuthorizationPending.because("the person has not answered yet")
            })
        }
    }
}

fn check_key(request: &Request, asked: &Asked) -> Result<()> {
    match (request.key, asked.key()) {
        (Some(pinned), key) if key != Some(pinned) => Err(invalid(
            "the request was made with a key; send a proof by that key",
        )),
        (None, None) if !request.bearer => Err(proof_required()),
        _ => Ok(()),
    }
}

/// Gives the root its key and its first tokens.
async fn first_tokens(
    authority: &Authority,
    mut tx: Tx,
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
        return Err(invalid("the request is not approved"));
    };
    *redeemed = true;
    let mut chain = root(&mut tx, *grant).await?;
    if chain.grant.version != *version {
        return Err(invalid("the grant has been amended since"));
    }
    let root = Arc::new(Delegation {
        key: asked.key(),
        ..chain.leaf().clone()
    });
    chain.links[0].node = root.clone();
    tx.update_delegation(root);
    tx.update_request(&request);

    let asked = Asked {
        resource: asked.resource.or(request.resource.as_deref()),
        ..asked
    };
    let mut issued =
        issue::access_token(authority, &mut tx, &chain, &asked, None, Code::InvalidGrant).await?;
    let audience = request.resource.clone();
    issued.refresh_token = Some(issue::refresh_token(
        &mut tx,
        &chain,
        &asked,
        asked.key(),
        audience,
    ));
    tx.commit().await?;
    Ok(issued)
}

/// A bound refresh token does not rotate, so parallel workers cannot break each other.
pub async fn refresh(
    authority: &Authority,
    asked: Asked<'_>,
    refresh_token: &str,
) -> Result<Issued> {
    let key = Presented::parse(refresh_token).map(|presented| presented.key);
    let mut tx = begin(authority, asked.proof, key).await?;
    let found = token_and_chain(&mut tx, key).await?;
    let found = found
        .filter(|(token, _)| token.kind == TokenKind::Refresh && token.client == asked.agent.id());
    let (Some(key), Some((token, chain))) = (key, found) else {
        return Err(invalid(
            "the refresh token is unknown, expired or another agent's",
        ));
    };
    match (token.binding, asked.key()) {
        (Binding::Key(_) | Binding::Client, None) => return Err(proof_required()),
        (Binding::Key(bound), Some(key)) if bound != key => {
            return Err(invalid("the refresh token is bound to another key"));
        }
        (Binding::Client, _) if asked.agent.is_public() => {
            return Err(invalid(
                "the refresh token was issued when this agent had credentials",
            ));
        }
        (Binding::Key(_) | Binding::Client, Some(_)) | (Binding::Bearer, _) => {}
    }
    if !chain.honours(&token, asked.now) {
        return Err(invalid(
            "the refresh token has ended: its delegation was withdrawn, amended or expired",
        ));
    }
    if token.rotated {
        let why = "the refresh token was used before, so its grant is withdrawn";
        return replayed(tx, &chain, &asked, why).await;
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
        issue::access_token(authority, &mut tx, &chain, &asked, None, Code::InvalidGrant).await?;
    // RFC 9700 §4.14.2: with no key and no credentials, only rotation reveals a theft.
    if token.binding == Binding::Bearer && asked.agent.is_public() {
        tx.update_token(
            key,
            &Token {
                rotated: true,
                ..Token::clone(&token)
            },
            token.expires_at,
        );
        let audience = token.audience.clone();
        issued.refresh_token = Some(issue::refresh_token(
            &mut tx, &chain, &asked, None, audience,
        ));
    }
    tx.commit().await?;
    Ok(issued)
}

/// A refusal that commits.
async fn replayed(
    mut tx: Tx,
    chain: &Chain,
    asked: &Asked<'_>,
    why: &'static str,
) -> Result<Issued> {
    withdraw::mark(&mut tx, chain, Cause::Replay, asked.now).await?;
    tx.commit().await?;
    Err(invalid(why))
}

async fn root(tx: &mut Tx, grant: GrantId) -> Result<Chain> {
    let gone = || nothing_left(Code::InvalidGrant);
    let grant = grants::get(tx, grant).await?.ok_or_else(gone)?;
    tx.chain(grant.root).await?.ok_or_else(gone)
}

fn invalid(why: &'static str) -> Error {
    Code::InvalidGrant.because(why)
}
