//! Authenticating agents and services.

use std::net::IpAddr;
use std::sync::Arc;

use axum::http::HeaderMap;
use axum::http::header::AUTHORIZATION;
use axum::http::request::Parts;
use base64::Engine;
use jiff::Timestamp;
use serde::Deserialize;

use super::proof::{self, Target};
use crate::authority::{self, Rejection};
use crate::error::{Code, Error, Result};
use crate::grant::policy::Credential;
use crate::grant::token::Presented;
use crate::grant::{Agent, Client, Policy, Service, TokenKind};
use crate::identity::Identity;
use crate::jose::{self, assertion};
use crate::store::{Lookup, ReplayId, StoreError, Transaction};
use crate::web::{Form, Source};
use crate::{secret, wire};

/// The request that is to be authenticated.
#[derive(Clone, Copy)]
pub struct Caller<'a> {
    pub headers: &'a HeaderMap,
    /// Where it came from, if rate limits apply to it.
    limited: Option<IpAddr>,
}

impl<'a> Caller<'a> {
    pub fn of(head: &'a Parts) -> Self {
        let source = head.extensions.get::<Source>();
        Self {
            headers: &head.headers,
            limited: source.map(|source| source.0),
        }
    }

    /// For a withdrawal, a revocation or an outcome, which no rate limit blocks.
    pub fn unlimited(head: &'a Parts) -> Self {
        Self {
            headers: &head.headers,
            limited: None,
        }
    }

    fn count(self, identity: &Identity, client: &str) -> Result<()> {
        self.limited
            .map_or(Ok(()), |_| identity.rates.authenticated(client))
    }
}

/// What a caller sent to say who it is.
pub enum Claim<'a> {
    /// By Basic or in the body.
    Secret {
        id: String,
        secret: String,
    },
    Assertion {
        id: String,
        jwt: &'a str,
    },
    /// A public agent names itself and proves nothing.
    Id(&'a str),
    /// A client-credentials token, with its proof in the headers.
    Token(&'a str),
    Nobody,
}

impl<'a> Claim<'a> {
    /// Whom it names. A token names nobody until it is looked up.
    pub fn id(&self) -> Option<&str> {
        match self {
            Self::Secret { id, .. } | Self::Assertion { id, .. } => Some(id),
            Self::Id(id) => Some(id),
            Self::Token(_) | Self::Nobody => None,
        }
    }

    /// From the `Authorization` header alone, as the JSON APIs take it. Any token but a
    /// client-credentials token says nothing about who the caller is.
    pub fn from_headers(headers: &'a HeaderMap) -> Result<Self> {
        let mut values = headers.get_all(AUTHORIZATION).into_iter();
        let Some(value) = values.next() else {
            return Ok(Self::Nobody);
        };
        let parts = value
            .to_str()
            .ok()
            .filter(|_| values.next().is_none())
            .and_then(|v| v.split_once(' '));
        let (scheme, rest) =
            parts.ok_or_else(|| failed("send one Authorization header: a scheme and a value"))?;
        let rest = rest.trim_start();
        if scheme.eq_ignore_ascii_case("basic") {
            let decode = || {
                let pair = base64::engine::general_purpose::STANDARD
                    .decode(rest)
                    .ok()?;
                let (id, secret) = str::from_utf8(&pair).ok()?.split_once(':')?;
                Some(Self::Secret {
                    id: Form::decode(id)?.into_owned(),
                    secret: secret.to_owned(),
                })
            };
            return decode().ok_or_else(|| failed("Basic takes the base64 of `id:secret`"));
        }
        match Presented::parse(rest).map(|token| token.kind) {
            Some(TokenKind::Client) if scheme.eq_ignore_ascii_case("dpop") => Ok(Self::Token(rest)),
            Some(TokenKind::Client) => {
                Err(Code::InvalidToken.because("send this token with the DPoP scheme"))
            }
            _ => Ok(Self::Nobody),
        }
    }

    /// From the headers and the form of an OAuth endpoint, by exactly one method (RFC 6749 §2.3).
    pub fn from_request(headers: &'a HeaderMap, form: &'a Form) -> Result<Self> {
        let named = form.get("client_id")?;
        let assertion = (
            form.get("client_assertion_type")?,
            form.get("client_assertion")?,
        );
        let claim = match (
            Self::from_headers(headers)?,
            form.get("client_secret")?,
            assertion,
        ) {
            (Self::Nobody, None, (None, None)) => named.map_or(Self::Nobody, Self::Id),
            (header, None, (None, None)) => header,
            (Self::Nobody, Some(secret), (None, None)) => {
                let id = named.ok_or_else(|| failed("`client_secret` needs `client_id`"))?;
                Self::Secret {
                    id: id.to_owned(),
                    secret: secret.to_owned(),
                }
            }
            (_, Some(_), (None, None)) => {
                return Err(Code::InvalidRequest
                    .because("authenticate in the header or the body, not both"));
            }
            (Self::Nobody, None, (Some(wire::JWT_ASSERTION), Some(jwt))) => {
                #[derive(Deserialize)]
                struct Subject {
                    sub: String,
                }
                let subject = jose::peek::<Subject>(jwt)
                    .ok_or_else(|| failed("the assertion has no `sub`"))?;
                Self::Assertion {
                    id: subject.sub,
                    jwt,
                }
            }
            // RFC 7521 §4.2.1.
            _ => {
                return Err(failed(
                    "send an assertion with its type, and no other credentials",
                ));
            }
        };
        match (&claim, named) {
            (Self::Secret { id, .. } | Self::Assertion { id, .. }, Some(named)) if id != named => {
                Err(failed("`client_id` is not the client that authenticated"))
            }
            _ => Ok(claim),
        }
    }
}

/// The enabled client that a claim proves, under a `policy` that was read after the request arrived.
pub async fn authenticate(
    identity: &Identity,
    policy: &Policy,
    claim: &Claim<'_>,
    caller: Caller<'_>,
    target: Target<'_>,
    now: Timestamp,
) -> Result<Client> {
    let wrong = || failed("the client is unknown or disabled, or its credentials are wrong");
    if let Claim::Token(text) = claim {
        return Box::pin(by_token(identity, text, caller, target, now)).await;
    }
    let id = (claim.id()).ok_or_else(|| failed("send the client's credentials"))?;
    if policy.is_unreadable(id) {
        return Err(StoreError::Corrupt("a registration".into()).into());
    }
    let client = policy.client(id).ok_or_else(wrong)?;
    match (claim, &client.registration().credential) {
        (Claim::Id(_), Credential::None) => return Ok(client.clone()),
        (Claim::Secret { secret, .. }, Credential::Secrets(known)) => {
            let is_known = |sent: &str| {
                let digest = secret::digest(sent);
                let mut live = known
                    .iter()
                    .filter(|known| known.expires_at.is_none_or(|end| now < end));
                live.any(|known| secret::same(&known.digest, &digest))
            };
            // RFC 6749 §2.3.1 has clients escape the secret, and many do not.
            if !is_known(secret) && !Form::decode(secret).is_some_and(|secret| is_known(&secret)) {
                return Err(wrong());
            }
        }
        (Claim::Assertion { jwt, .. }, Credential::Keys(keys)) => {
            let strict = matches!(client, Client::Agent(agent) if agent.fapi);
            let assertion = assertion::verify(jwt, keys, id, &identity.config.issuer, strict, now);
            let assertion = assertion.map_err(|error| failed(error.to_string()))?;
            if !identity
                .store
                .spend(ReplayId::of_assertion(id, &assertion))
                .await?
            {
                return Err(failed(
                    "this assertion was used before; sign a new one, with a new `jti`",
                ));
            }
        }
        _ => return Err(wrong()),
    }
    caller.count(identity, id)?;
    Ok(client.clone())
}

async fn by_token(
    identity: &Identity,
    text: &str,
    caller: Caller<'_>,
    target: Target<'_>,
    now: Timestamp,
) -> Result<Client> {
    let ended = || Code::InvalidToken.because("the token is unknown or has ended");
    let proof = proof::verified(identity, caller.headers, target, Some(text), now)?;
    let proof = proof.ok_or(Rejection::ProofMissing)?;
    let found = identity.store.look_up(Lookup::token(text)).await?;
    let token = found
        .token
        .filter(|token| token.kind == TokenKind::Client && now < token.expires_at);
    let token = token.ok_or_else(ended)?;
    if token.binding.key() != Some(proof.key()) {
        return Err(Code::InvalidToken.because("the token is bound to another key"));
    }
    let client = found
        .policy
        .client(&token.client)
        .ok_or_else(ended)?
        .clone();
    caller.count(identity, client.id())?;
    authority::spend_proof(&identity.authority, &proof).await?;
    Ok(client)
}

/// The client of an OAuth endpoint that takes the token endpoint's methods, under a `policy` that
/// was read after the request arrived.
pub async fn of_form(
    identity: &Identity,
    policy: &Policy,
    claim: &Claim<'_>,
    caller: Caller<'_>,
    form: &Form,
    now: Timestamp,
) -> Result<Client> {
    if let Claim::Token(_) = claim {
        return Err(failed(
            "this endpoint takes the client's own credentials, not a token",
        ));
    }
    let client = authenticate(identity, policy, claim, caller, Target::post(""), now).await?;
    if let (Claim::Id(_), Some(source)) = (claim, caller.limited) {
        super::rate::public_agent(identity, source, form).await?;
    }
    Ok(client)
}

/// The agent that asks for consent, with the current policy.
pub async fn asking_agent(
    identity: &Identity,
    head: &Parts,
    form: &Form,
    now: Timestamp,
) -> Result<(Arc<Policy>, Arc<Agent>)> {
    let (claim, policy) = (
        Claim::from_request(&head.headers, form)?,
        identity.store.policy().await?,
    );
    let client = of_form(identity, &policy, &claim, Caller::of(head), form, now).await?;
    Ok((policy, as_agent(client)?))
}

/// The service that calls a JSON API, and a transaction that has looked up what `lookup` gives for
/// its id. With a secret, one read serves both.
pub async fn service<'a>(
    identity: &'a Identity,
    caller: Caller<'_>,
    target: Target<'_>,
    lookup: impl FnOnce(&str) -> Lookup,
) -> Result<(Arc<Service>, Transaction<'a>)> {
    let (claim, now) = (Claim::from_headers(caller.headers)?, identity.clock.now());
    if let Claim::Token(text) = claim {
        let service = as_service(Box::pin(by_token(identity, text, caller, target, now)).await?)?;
        let transaction = identity.store.begin(lookup(service.id())).await?;
        return Ok((service, transaction));
    }
    let transaction = identity
        .store
        .begin(claim.id().map_or(Lookup::Policy, lookup))
        .await?;
    let client = authenticate(identity, transaction.policy(), &claim, caller, target, now).await?;
    Ok((as_service(client)?, transaction))
}

fn as_service(client: Client) -> Result<Arc<Service>> {
    match client {
        Client::Service(service) => Ok(service),
        Client::Agent(_) => Err(failed("only a service may call this")),
    }
}

pub fn as_agent(client: Client) -> Result<Arc<Agent>> {
    match client {
        Client::Agent(agent) => Ok(agent),
        Client::Service(_) => {
            Err(Code::UnauthorizedClient.because("only an agent acts for a person"))
        }
    }
}

fn failed(why: impl Into<std::borrow::Cow<'static, str>>) -> Error {
    Code::InvalidClient.because(why)
}
