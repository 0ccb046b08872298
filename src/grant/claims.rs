//! What a service is told about an access token: as a JWT, and when it asks.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use serde_json::value::{RawValue, to_raw_value};

use super::policy::PolicyRevision;
use super::{Chain, DelegationId, GrantId, PersonId, Policy, Service, Token};
use crate::jose::Thumbprint;
use crate::terms::Entry;

/// The claims that come from the token itself.
#[derive(serde::Serialize)]
pub struct TokenClaims<'a> {
    iss: &'a str,
    aud: &'a str,
    client_id: &'a str,
    iat: i64,
    exp: i64,
    #[serde(skip_serializing_if = "Option::is_none")]
    cnf: Option<Confirmation>,
}

#[derive(serde::Serialize)]
struct Confirmation {
    jkt: Thumbprint,
}

impl<'a> TokenClaims<'a> {
    pub fn new(issuer: &'a str, token: &'a Token) -> Self {
        Self {
            iss: issuer,
            aud: token.audience.as_deref().unwrap_or(issuer),
            client_id: &token.client,
            iat: token.issued_at.as_second(),
            exp: token.expires_at.as_second(),
            cnf: token.binding.key().map(|jkt| Confirmation { jkt }),
        }
    }
}

/// The claims that all tokens of one delegation share.
#[derive(serde::Serialize)]
pub struct DelegationClaims<'a> {
    sub: PersonId,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<String>,
    act: Actors<'a>,
    grant_id: GrantId,
    delegation_id: DelegationId,
    authorization_details: &'a [Cow<'a, Entry>],
}

impl<'a> DelegationClaims<'a> {
    pub fn new(chain: &'a Chain, entries: &'a [Cow<Entry>]) -> Self {
        Self {
            sub: chain.grant.person,
            scope: chain.scope_of(entries.iter().map(|entry| &**entry)),
            act: Actors(&chain.leaf().actors),
            grant_id: chain.grant.id,
            delegation_id: chain.leaf().id(),
            authorization_details: entries,
        }
    }
}

/// The `act` claim of RFC 8693 §4.1: the current agent, with earlier ones nested inside.
struct Actors<'a>(&'a [String]);

impl Serialize for Actors<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut act = serializer.serialize_map(None)?;
        if let Some((current, earlier)) = self.0.split_last() {
            act.serialize_entry("sub", current)?;
            if !earlier.is_empty() {
                act.serialize_entry("act", &Actors(earlier))?;
            }
        }
        act.end()
    }
}

/// What one service is told about one delegation, whichever of its tokens is presented. It is a
/// fraction of its chain's size, so many more can be cached.
pub struct ServiceClaims {
    /// `None` when the delegation has nothing live at the service.
    active: Option<Active>,
    root_version: Option<u32>,
    allows_bearer: bool,
    policy: PolicyRevision,
    is_strangers: bool,
    /// Until the first of its entries expires.
    period: Range<Timestamp>,
}

/// The members are kept as JSON, since they are written far more often than they change.
struct Active {
    sub: PersonId,
    scope: Option<String>,
    act: Box<RawValue>,
    grant_id: GrantId,
    delegation_id: DelegationId,
    authorization_details: Box<RawValue>,
    remaining: Box<RawValue>,
    gate_required: Box<RawValue>,
}

/// The answer of RFC 7662 for an active token.
#[derive(serde::Serialize)]
pub struct Introspection<'a> {
    active: bool,
    token_type: &'static str,
    #[serde(flatten)]
    token: TokenClaims<'a>,
    sub: PersonId,
    #[serde(skip_serializing_if = "Option::is_none")]
    scope: Option<&'a str>,
    act: &'a RawValue,
    grant_id: GrantId,
    delegation_id: DelegationId,
    authorization_details: &'a RawValue,
    remaining: &'a RawValue,
    gate_required: &'a RawValue,
}

impl ServiceClaims {
    pub fn new(chain: &Chain, service: &Service, policy: &Policy, now: Timestamp) -> Self {
        fn raw(value: &impl Serialize) -> Box<RawValue> {
            to_raw_value(value).expect("claims are plain data")
        }
        let entries = chain.shown_to(service, policy, now);
        let active = (!entries.is_empty()).then(|| {
            let DelegationClaims {
                sub,
                scope,
                act,
                grant_id,
                delegation_id,
                authorization_details,
            } = DelegationClaims::new(chain, &entries);
            Active {
                sub,
                scope,
                act: raw(&act),
                grant_id,
                delegation_id,
                authorization_details: raw(&authorization_details),
                remaining: raw(&chain.remaining(entries.iter().map(|entry| &**entry))),
                gate_required: raw(&chain.gate_required(&entries, policy)),
            }
        });
        let ends = entries.iter().map(|entry| entry.expires_at());
        Self {
            active,
            root_version: chain.root_version(),
            allows_bearer: chain.allows_bearer(service, policy),
            policy: policy.revision(),
            is_strangers: policy.sub_agent(&chain.grant.agent).is_none(),
            period: now..ends.min().unwrap_or(Timestamp::MAX),
        }
    }

    /// Whether they are still true under `policy` at `now`, given that their grant has not changed.
    pub fn hold(&self, policy: &Policy, now: Timestamp) -> bool {
        let PolicyRevision {
            operator,
            strangers,
        } = policy.revision();
        operator == self.policy.operator
            && (strangers == self.policy.strangers || !self.is_strangers)
            && self.period.contains(&now)
    }

    /// The bytes of their JSON.
    pub fn size(&self) -> usize {
        self.active.as_ref().map_or(0, |active| {
            let members = [
                &active.act,
                &active.authorization_details,
                &active.remaining,
                &active.gate_required,
            ];
            members.iter().map(|json| json.get().len()).sum()
        })
    }

    /// What `service` is told of `token`, if that is active there. These must be the claims of the
    /// token's delegation at the token's audience.
    pub fn introspection<'a>(
        &'a self,
        issuer: &'a str,
        token: &'a Token,
        service: &Service,
        now: Timestamp,
    ) -> Option<Introspection<'a>> {
        let counts =
            token.is_current(self.root_version, now) && token.opens(service, self.allows_bearer);
        let active = self.active.as_ref().filter(|_| counts)?;
        Some(Introspection {
            active: true,
            token_type: token.token_type(),
            token: TokenClaims::new(issuer, token),
            sub: active.sub,
            scope: active.scope.as_deref(),
            act: &active.act,
            grant_id: active.grant_id,
            delegation_id: active.delegation_id,
            authorization_details: &active.authorization_details,
            remaining: &active.remaining,
            gate_required: &active.gate_required,
        })
    }
}
