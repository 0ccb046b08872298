//! Making tokens for a delegation. Every grant type ends here.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::Timestamp;
use serde::Serialize;

use super::{Authority, Rejection, room, run_proved};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::chain::at_service;
use crate::grant::claims::{DelegationClaims, TokenClaims};
use crate::grant::policy::TokenFormat;
use crate::grant::scopes;
use crate::grant::token::{Binding, Minted};
use crate::grant::{
    Agent, Chain, Client, Delegation, DelegationId, GrantId, Live, Origin, Policy, Service, Token,
    TokenKey, TokenKind,
};
use crate::jose::Thumbprint;
use crate::jose::dpop::Proof;
use crate::store::{Read, Transaction, Tx};
use crate::terms::{self, Entry, Requested};
use crate::wire::Refused;

/// What every request for an agent's token may say.
#[derive(Clone, Copy)]
pub struct Asked<'a> {
    pub agent: &'a Agent,
    /// Verified, and not yet spent.
    pub proof: Option<&'a Proof>,
    pub resource: Option<&'a str>,
    pub scope: Option<&'a str>,
    /// To hold less than the delegation does.
    pub details: Option<&'a Requested<'a>>,
    pub now: Timestamp,
}

impl Asked<'_> {
    pub fn key(&self) -> Option<Thumbprint> {
        self.proof.map(Proof::key)
    }
}

/// A token response.
#[derive(Serialize)]
pub struct Issued {
    pub access_token: String,
    pub token_type: &'static str,
    pub expires_in: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refresh_token: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub issued_token_type: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub scope: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub grant_id: Option<GrantId>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub delegation_id: Option<DelegationId>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub authorization_details: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub refused: Option<Vec<Refused>>,
}

impl Issued {
    pub(super) fn new(
        text: String,
        token: &Token,
        chain: Option<&Chain>,
        entries: Vec<Entry>,
    ) -> Self {
        Self {
            access_token: text,
            token_type: token.token_type(),
            expires_in: token.expires_at.as_second() - token.issued_at.as_second(),
            refresh_token: None,
            issued_token_type: None,
            scope: chain.and_then(|chain| chain.scope_of(entries.iter())),
            grant_id: chain.map(|chain| chain.grant.id),
            delegation_id: token.delegation,
            authorization_details: entries,
            refused: None,
        }
    }
}

/// An access token in the form of RFC 9068.
#[derive(Serialize)]
struct Jwt<'a> {
    jti: &'a str,
    #[serde(flatten)]
    token: TokenClaims<'a>,
    #[serde(flatten)]
    delegation: DelegationClaims<'a>,
}

/// The access token that an exchange starts from.
pub(super) struct Subject {
    pub key: TokenKey,
    pub expires_at: Timestamp,
}

/// Issues an access token for the leaf of `live`, which the caller has shown that the agent holds.
/// If less is asked for, or with a `subject`, the token is for a new child that holds what was asked.
///
/// `ended` is the rejection for a delegation that has nothing left; it differs by grant type.
pub(super) async fn access_token(
    authority: &Authority,
    tx: &mut Tx,
    live: Live<'_>,
    asked: &Asked<'_>,
    subject: Option<Subject>,
    ended: Rejection,
) -> Result<Issued> {
    let (chain, policy, now) = (live.chain(), tx.policy().clone(), asked.now);
    let mut entries = chain.held(&policy, now);
    if entries.is_empty() {
        return Err(ended.into());
    }
    let is_cut_by_scope = keep_scopes(chain, &mut entries, asked.scope)?;
    let named = asked
        .resource
        .map(|resource| audience(&policy, resource))
        .transpose()?;
    if let Some(service) = named {
        entries = cut_to(entries, service)?;
    }
    if let Some(details) = asked.details {
        let parent: Vec<_> = entries.into_iter().map(Cow::into_owned).collect();
        entries = terms::narrow(&parent, details, now)?
            .into_iter()
            .map(Cow::Owned)
            .collect();
    }
    let service = named.map_or_else(|| only_audience(&policy, &entries), Ok)?;
    let entries = cut_to(entries, service)?;
    let binding = match asked.key() {
        Some(key) => Binding::Key(key),
        None if chain.allows_bearer(service, &policy) => Binding::Bearer,
        None => return Err(Rejection::ProofMissing.into()),
    };

    let latest = now.plus(authority.config.access_token_seconds);
    let ends = entries
        .iter()
        .map(|entry| entry.expires_at())
        .chain(subject.as_ref().map(|s| s.expires_at));
    let expires_at = ends.fold(latest, Timestamp::min).plus(0);
    let mut holder = Cow::Borrowed(chain);
    if is_cut_by_scope || asked.details.is_some() || subject.is_some() {
        let own = entries.iter().map(|entry| Entry::clone(entry)).collect();
        let child = Delegation {
            source: subject.map(|subject| subject.key),
            key: asked.key(),
            ..chain.leaf().narrowed(own, expires_at, now)
        };
        holder = Cow::Owned(room::add_child(&authority.config.limits, tx, live, child, now).await?);
    }

    let token = Token {
        audience: Some(service.resource.clone()),
        ..draft(TokenKind::Access, &holder, binding, now, expires_at)
    };
    let mut minted = Minted::new(TokenKind::Access, Some(chain.grant.id));
    if service.token_format == TokenFormat::Jwt {
        let claims = Jwt {
            jti: &minted.text,
            token: TokenClaims::new(&authority.config.issuer, &token),
            delegation: DelegationClaims::new(&holder, &entries),
        };
        let jwt = authority.sign(&policy, "at+jwt", &claims, now)?;
        minted = minted.inside(jwt);
    }
    let entries = entries.into_iter().map(Cow::into_owned).collect();
    let issued = Issued::new(minted.text, &token, Some(&holder), entries);
    tx.insert_token(minted.key, token);
    Ok(issued)
}

/// A refresh token for the leaf of `live`, bound to `key` if there is one.
pub(super) fn draft_refresh(live: Live, asked: &Asked, key: Option<Thumbprint>) -> Token {
    let leaf = live.chain().leaf();
    let binding = match key {
        None => Binding::Bearer,
        // RFC 9449 §5: a confidential client's refresh token is bound by its credentials.
        Some(_) if leaf.origin == Origin::Consent && !asked.agent.is_public() => Binding::Client,
        Some(key) => Binding::Key(key),
    };
    draft(
        TokenKind::Refresh,
        live.chain(),
        binding,
        asked.now,
        leaf.expires_at(),
    )
}

/// Issues `token`. Its audience is used when a refresh names none.
pub(super) fn refresh_token(tx: &mut Tx, live: Live, token: Token) -> String {
    let minted = Minted::new(TokenKind::Refresh, Some(live.chain().grant.id));
    tx.insert_token(minted.key, token);
    minted.text
}

/// A token with which a client calls this server as itself. `transaction` is in the scope of its tokens.
pub async fn client_token(
    authority: &Authority,
    transaction: Transaction<'_>,
    client: &Client,
    proof: &Proof,
    now: Timestamp,
) -> Result<Issued> {
    let token = Token {
        kind: TokenKind::Client,
        client: client.id().to_owned(),
        delegation: None,
        version: 0,
        audience: None,
        binding: Binding::Key(proof.key()),
        issued_at: now,
        expires_at: now.plus(authority.config.access_token_seconds),
        rotated: false,
        rotations: 0,
    };
    run_proved(transaction, Some(proof), async |tx| {
        // The token would outlast the secret that got it, if that was replaced a moment ago.
        let current = tx.policy().client(client.id());
        if current.is_none_or(|current| {
            current.registration().credential != client.registration().credential
        }) {
            return Err(Rejection::CredentialsChanged.into());
        }
        let minted = Minted::new(TokenKind::Client, None);
        tx.insert_client_token(minted.key, &token);
        Ok(Issued::new(minted.text, &token, None, Vec::new()))
    })
    .await
}

pub(super) fn draft(
    kind: TokenKind,
    chain: &Chain,
    binding: Binding,
    issued_at: Timestamp,
    expires_at: Timestamp,
) -> Token {
    Token {
        kind,
        client: chain.leaf().agent().to_owned(),
        delegation: Some(chain.leaf().id()),
        version: chain.grant.version,
        audience: None,
        binding,
        issued_at,
        expires_at,
        rotated: false,
        rotations: 0,
    }
}

pub(super) fn audience<'a>(policy: &'a Policy, resource: &str) -> Result<&'a Arc<Service>> {
    Ok(policy
        .service_named(resource)
        .ok_or(Rejection::UnknownResource)?)
}

pub(super) fn only_audience<'a>(
    policy: &'a Policy,
    entries: &[Cow<Entry>],
) -> Result<&'a Arc<Service>> {
    let locations: BTreeSet<_> = entries.iter().flat_map(|entry| entry.locations()).collect();
    match Vec::from_iter(locations.into_iter().map(String::as_str))[..] {
        [only] => audience(policy, only),
        ref several => Err(Rejection::AmbiguousResource(several.join(", ")).into()),
    }
}

fn cut_to<'a>(entries: Vec<Cow<'a, Entry>>, service: &Service) -> Result<Vec<Cow<'a, Entry>>> {
    let entries: Vec<_> = entries
        .into_iter()
        .filter_map(|entry| at_service(entry, service))
        .collect();
    if entries.is_empty() {
        return Err(Rejection::NothingAtResource.into());
    }
    Ok(entries)
}

/// RFC 6749 §6: `scope` may ask for less than was granted. This drops the entries of the scopes
/// that it does not name, and says whether there were any. Entries that came from no scope stay.
pub(super) fn keep_scopes(
    chain: &Chain,
    entries: &mut Vec<Cow<Entry>>,
    scope: Option<&str>,
) -> Result<bool> {
    let wanted: Vec<_> = scope.into_iter().flat_map(scopes::names).collect();
    if wanted.is_empty() {
        return Ok(false);
    }
    let before = entries.len();
    entries.retain(|entry| !chain.is_of_another_scope(entry, &wanted));
    if entries.is_empty() || !wanted.iter().all(|name| chain.has_scope(name)) {
        return Err(Rejection::ScopeTooWide.into());
    }
    Ok(entries.len() < before)
}
