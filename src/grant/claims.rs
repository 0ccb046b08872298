//! What a service is told about an access token: as a JWT, and when it asks.

use std::borrow::Cow;
use std::ops::Range;

use jiff::Timestamp;
use serde::ser::{Serialize, SerializeMap, Serializer};

use super::{Chain, DelegationId, GrantId, PersonId, Policy, Service, Token};
use crate::clock::Seconds;
use crate::jose::Thumbprint;
use crate::terms::Entry;
use crate::wire::Remaining;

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
    scope: Option<&'a str>,
    act: Actors<'a>,
    grant_id: GrantId,
    delegation_id: DelegationId,
    authorization_details: &'a [Cow<'a, Entry>],
}

impl<'a> DelegationClaims<'a> {
    pub fn new(chain: &'a Chain, entries: &'a [Cow<Entry>]) -> Self {
        Self {
            sub: chain.grant.person,
            scope: chain.grant.scope.as_deref(),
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

/// The most seconds that a view holds, so that those which nobody asks for can be let go.
const VIEW_LIFE: i64 = 300;

/// A delegation's standing at one service, written out. It is a fraction of its chain's size, and
/// holds until the grant, the policy or the time changes it.
pub struct View {
    /// `None` when the delegation has nothing live there.
    json: Option<Box<[u8]>>,
    root_version: Option<u32>,
    allows_bearer: bool,
    holds: Range<Timestamp>,
}

impl View {
    pub fn new(chain: &Chain, service: &Service, policy: &Policy, now: Timestamp) -> Self {
        #[derive(serde::Serialize)]
        struct Standing<'a> {
            #[serde(flatten)]
            claims: DelegationClaims<'a>,
            remaining: Remaining,
            gate_required: Vec<&'a str>,
        }
        let entries = chain.shown_to(service, policy, now);
        let standing = (!entries.is_empty()).then(|| Standing {
            claims: DelegationClaims::new(chain, &entries),
            remaining: chain.remaining(entries.iter().map(|entry| &**entry)),
            gate_required: chain.gate_required(&entries, policy),
        });
        let ends = entries.iter().map(|entry| entry.expires_at());
        Self {
            json: standing.map(|standing| written(&standing)[..].into()),
            root_version: chain.root_version(),
            allows_bearer: chain.allows_bearer(service, policy),
            holds: now..ends.fold(now.plus(VIEW_LIFE), Timestamp::min),
        }
    }

    pub fn holds_at(&self, now: Timestamp) -> bool {
        self.holds.contains(&now)
    }

    /// The bytes of its text.
    pub fn size(&self) -> usize {
        self.json.as_ref().map_or(0, |json| json.len())
    }

    /// The answer of RFC 7662 to `service`, if `token` is active there. The view must be that of
    /// the token's delegation at the token's audience.
    pub fn introspection(
        &self,
        issuer: &str,
        token: &Token,
        service: &Service,
        now: Timestamp,
    ) -> Option<Vec<u8>> {
        #[derive(serde::Serialize)]
        struct Active<'a> {
            active: bool,
            token_type: &'static str,
            #[serde(flatten)]
            claims: TokenClaims<'a>,
        }
        let counts =
            token.is_current(self.root_version, now) && token.opens(service, self.allows_bearer);
        let standing = self.json.as_ref().filter(|_| counts)?;
        let mut answer = written(&Active {
            active: true,
            token_type: token.token_type(),
            claims: TokenClaims::new(issuer, token),
        });
        // Two objects become one: a comma takes the place of `}{`.
        *answer.last_mut()? = b',';
        answer.extend_from_slice(&standing[1..]);
        Some(answer)
    }
}

fn written(claims: &impl Serialize) -> Vec<u8> {
    let mut json = Vec::with_capacity(2048);
    serde_json::to_writer(&mut json, claims).expect("claims are plain data");
    json
}
