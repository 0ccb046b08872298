//! Signing in through an OpenID Connect provider, by the code flow with PKCE and a nonce.
//!
//! A person is their issuer and subject. No name or address ever leads to an existing account.
//!
//! Starting stores nothing. The `state` is sealed to `browser`, a secret that only one browser
//! holds, and the nonce and the verifier are derived from it. So any node can finish, several tabs
//! can sign in at once, and a link made in one browser is useless in another.

mod claims;
mod provider;

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use jiff::Timestamp;
use openidconnect::core::{
    CoreAuthPrompt, CoreAuthenticationFlow, CoreIdToken, CoreIdTokenClaims, CoreTokenResponse,
};
use openidconnect::{
    AuthorizationCode, ClaimsVerificationError, CsrfToken, JwsSigningAlgorithm, Nonce,
    OAuth2TokenResponse, PkceCodeChallenge, PkceCodeVerifier, RequestTokenError, TokenResponse,
};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use provider::Discovery;

use super::session::{self, SignedIn};
use crate::authority::people;
use crate::clock::{self, Seconds};
use crate::config::Upstream;
use crate::error::{Code, Error, Result};
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::identity::Identity;
use crate::store::accounts::{self, Membership};
use crate::store::{Read, Scope, Tx};
use crate::{jose, secret};
use claims::Claims;
use provider::Provider;

/// The route to which the provider sends the browser back.
pub const CALLBACK: &str = "/signin/upstream/callback";
/// Seconds that a person has at the provider.
const TRIP_LIFE: i64 = 1800;
/// Seconds by which the provider's clock may differ from ours.
const SKEW: i64 = 60;

/// One visit to the provider.
#[derive(Serialize, Deserialize)]
pub struct Trip {
    /// Where the browser goes afterwards.
    pub next: String,
    /// The provider is asked to have the person prove again who they are.
    pub afresh: bool,
    began: i64,
    id: String,
}

impl Trip {
    /// The trip that `state` stands for, if this browser began it.
    pub fn resume(identity: &Identity, browser: &str, state: &str) -> Result<Self> {
        let open = || {
            let sealed = serde_json::from_value(json!(state)).ok()?;
            serde_json::from_slice(&identity.vault.unseal(&label(browser), &sealed).ok()?).ok()
        };
        open().ok_or_else(|| {
            Code::InvalidRequest.because("This sign-in was not started in this browser. Try again.")
        })
    }

    fn nonce(&self, identity: &Identity) -> Nonce {
        Nonce::new(identity.vault.mac("upstream nonce", &self.id))
    }

    fn verifier(&self, identity: &Identity) -> PkceCodeVerifier {
        PkceCodeVerifier::new(identity.vault.mac("upstream verifier", &self.id))
    }
}

fn label(browser: &str) -> String {
    format!("upstream state {browser}")
}

fn configured(identity: &Identity) -> Result<&Upstream> {
    let upstream = identity.config.sign_in.upstream.as_ref();
    upstream.ok_or_else(|| Code::NotFound.because("This server has only local accounts."))
}

/// The address at the provider to send the browser to.
pub async fn begin(identity: &Identity, browser: &str, next: &str, afresh: bool) -> Result<String> {
    let upstream = configured(identity)?;
    let provider = Provider::get(identity, upstream).await?;
    let trip = Trip {
        next: next.to_owned(),
        afresh,
        began: identity.clock.now().as_second(),
        id: secret::text(),
    };
    let plain = json!(trip).to_string();
    let state = json!(identity.vault.seal(&label(browser), plain.as_bytes())?);
    let state = CsrfToken::new(state.as_str().unwrap_or_default().to_owned());
    let (flow, nonce) = (
        CoreAuthenticationFlow::AuthorizationCode,
        trip.nonce(identity),
    );
    let challenge = PkceCodeChallenge::from_code_verifier_sha256(&trip.verifier(identity));
    let mut request = (provider.client)
        .authorize_url(flow, || state, || nonce)
        .add_scopes(
            upstream
                .scopes
                .iter()
                .cloned()
                .map(openidconnect::Scope::new),
        )
        .set_pkce_challenge(challenge);
    if afresh {
        // `max_age` is what obliges a provider to state `auth_time` (OpenID Connect Core §3.1.2.1).
        request = request
            .add_prompt(CoreAuthPrompt::Login)
            .set_max_age(Duration::ZERO);
    }
    Ok(request.url().0.into())
}

/// The parameters with which the browser came back.
pub struct Answer<'a> {
    pub code: Option<&'a str>,
    pub error: Option<&'a str>,
    pub iss: Option<&'a str>,
}

pub async fn finish(identity: &Identity, trip: &Trip, answer: &Answer<'_>) -> Result<SignedIn> {
    let upstream = configured(identity)?;
    if identity.clock.now() > clock::at(trip.began).plus(TRIP_LIFE) {
        return Err(Code::ExpiredToken.because("That took too long. Sign in again."));
    }
    let provider = Provider::get(identity, upstream).await?;
    let tokens = redeem(identity, upstream, &provider, trip, answer).await?;
    let token = tokens.id_token();
    let token = token.ok_or_else(|| untrusted(upstream, "it has no ID token"))?;
    let verified = verify(identity, upstream, &provider, trip, token).await?;
    let proved_at = proved_at(upstream, trip, verified)?;
    let subject = verified.subject().as_str();

    let mut claims = Claims(Vec::from_iter(payload(token)));
    if !claims.are_enough(upstream) {
        let more = provider.user_info(tokens.access_token().secret()).await;
        let more = more.inspect_err(|cause| provider::log(cause));
        let more = more.map_err(|_| provider::unreachable(upstream))?;
        // OpenID Connect Core §5.3.2.
        if more.as_ref().is_some_and(|more| more["sub"] != subject) {
            return Err(untrusted(upstream, "its UserInfo is about someone else"));
        }
        claims.0.extend(more);
    }
    let membership = Membership {
        issuer: upstream.issuer.clone(),
        groups: claims.groups(upstream)?,
    };

    let now = identity.clock.now();
    let scope = Scope::named(&format!("{} {subject}", upstream.issuer));
    let signing_in = identity.store.transact(scope, async |tx| {
        let mut account = accounts::at_provider(tx, &upstream.issuer, subject).await?;
        if let Some(id) = account.as_ref().map(|account| account.person.id) {
            // Only what is read within their scope can tell that they are not being disabled.
            tx.include(Scope::Person(id)).await?;
            account = accounts::get(tx, id).await?;
        }
        let person = match account {
            Some(account) => account.person,
            None => add_person(tx, claims.name(upstream), now).await?,
        };
        if person.disabled {
            return Err(Code::AccessDenied.because("This account is disabled."));
        }
        tx.put_membership(person.id, subject, &membership);
        let session = session::start(tx, person.id, "upstream", proved_at.min(now), now);
        Ok(SignedIn {
            session,
            mark: None,
        })
    });
    signing_in.await
}

async fn redeem(
    identity: &Identity,
    upstream: &Upstream,
    provider: &Provider,
    trip: &Trip,
    answer: &Answer<'_>,
) -> Result<CoreTokenResponse> {
    // RFC 9207 §2.4: `iss` must match, and must be there if the provider says that it sends it.
    let extra = provider.metadata.additional_metadata();
    let promised = extra.authorization_response_iss_parameter_supported;
    if answer.iss.map_or(promised, |iss| iss != upstream.issuer) {
        return Err(untrusted(upstream, "it does not name the right issuer"));
    }
    let (Some(code), None) = (answer.code, answer.error) else {
        return Err(declined(upstream, answer.error.unwrap_or("no_code")));
    };
    let request = (provider.client).exchange_code(AuthorizationCode::new(code.to_owned()));
    let request = request.map_err(|_| untrusted(upstream, "it names no token endpoint"))?;
    let request = request.set_pkce_verifier(trip.verifier(identity));
    request
        .request_async(&provider.http)
        .await
        .map_err(|cause| {
            provider::log(&cause);
            match cause {
                RequestTokenError::ServerResponse(said) => {
                    declined(upstream, said.error().as_ref())
                }
                _ => provider::unreachable(upstream),
            }
        })
}

/// OpenID Connect Core §3.1.3.7.
async fn verify<'t>(
    identity: &Identity,
    upstream: &Upstream,
    provider: &Arc<Provider>,
    trip: &Trip,
    token: &'t CoreIdToken,
) -> Result<&'t CoreIdTokenClaims> {
    let second = identity.clock.now().plus(-SKEW).as_second().unsigned_abs();
    let leniently_now = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
    let by_keys_of = |provider: &Provider| {
        let algorithms = provider.metadata.id_token_signing_alg_values_supported();
        let algorithms = algorithms.iter().filter(|alg| !alg.uses_shared_secret());
        let verifier = (provider.client.id_token_verifier())
            .set_allowed_algs(algorithms.cloned())
            .set_time_fn(|| leniently_now.into());
        token.claims(&verifier, &trip.nonce(identity))
    };
    let verified = match by_keys_of(provider) {
        // The provider may have changed its keys. Only a redeemed code gets this far.
        Err(ClaimsVerificationError::SignatureVerification(_)) => {
            let provider = Provider::other_than(Some(provider), identity, upstream).await?;
            by_keys_of(&provider)
        }
        verified => verified,
    };
    let claims = verified.map_err(|cause| {
        provider::log(&cause);
        let fault = match cause {
            ClaimsVerificationError::Expired(_) => "its ID token has expired",
            ClaimsVerificationError::InvalidAudience(_) => "its ID token is for someone else",
            ClaimsVerificationError::InvalidIssuer(_) => "its ID token is from another issuer",
            ClaimsVerificationError::InvalidNonce(_) => "its ID token is of another sign-in",
            _ => "its ID token is not properly signed",
        };
        untrusted(upstream, fault)
    })?;
    let (party, subject) = (claims.authorized_party(), claims.subject());
    if party.is_some_and(|party| **party != upstream.client_id) {
        return Err(untrusted(upstream, "its ID token is for someone else"));
    }
    if !(1..=255).contains(&subject.len()) || subject.contains(char::is_control) {
        return Err(untrusted(upstream, "its ID token has no usable subject"));
    }
    Ok(claims)
}

/// When the person proved who they are. If the provider does not say, it counts as long ago.
fn proved_at(upstream: &Upstream, trip: &Trip, claims: &CoreIdTokenClaims) -> Result<Timestamp> {
    let stated = claims.auth_time().map_or(0, |time| time.timestamp());
    if !trip.afresh {
        Ok(clock::at(stated))
    } else if stated >= trip.began - SKEW {
        Ok(clock::at(stated.max(trip.began)))
    } else {
        tracing::warn!(
            cause = "`auth_time` is missing or old",
            "signing in at the provider failed"
        );
        Err(Code::AccessDenied.because(format!(
            "{} did not confirm that you signed in just now. If that goes on, tell this server's operator.",
            upstream.name
        )))
    }
}

/// All the claims of a token, which the library keeps only if it knows them.
fn payload(verified: &CoreIdToken) -> Option<Value> {
    serde_json::from_slice(&jose::decode(verified.to_string().split('.').nth(1)?)?).ok()
}

async fn add_person(tx: &mut Tx, wish: Option<String>, now: Timestamp) -> Result<Person> {
    tx.include(people::scope_of_names()).await?;
    let person = Person {
        id: PersonId::generate(),
        name: free_name(tx, wish).await?,
        created_at: now,
        disabled: false,
    };
    tx.insert_person(&person, None);
    let event = Event::new(EventKind::PersonAdded, now);
    tx.record(event.person(person.id).detail("upstream"));
    Ok(person)
}

/// The name that was wished for, with a suffix if someone has it.
async fn free_name(db: &mut impl Read, wish: Option<String>) -> Result<String> {
    let stem: String = wish.as_deref().unwrap_or("user").chars().take(90).collect();
    let suffixed = || format!("{stem}-{}", secret::code(b"23456789bcdfghjkmnpqrstvwxz", 5));
    let mut name = wish.unwrap_or_else(suffixed);
    while accounts::named(db, &name).await?.is_some() {
        name = suffixed();
    }
    Ok(name)
}

/// Anyone can write `error` into a link, so no more than a code's worth of it is logged.
fn declined(upstream: &Upstream, error: &str) -> Error {
    let is_code = error.len() <= 40 && error.bytes().all(|b| b.is_ascii_lowercase() || b == b'_');
    let (provider, error) = (&upstream.name, if is_code { error } else { "unknown" });
    tracing::warn!(cause = error, "signing in at the provider failed");
    Code::AccessDenied.because(match error {
        "access_denied" => format!("{provider} did not sign you in, because you or its rules said no."),
        _ => format!("{provider} did not sign you in. Try again, and if that goes on, tell this server's operator."),
    })
}

fn untrusted(upstream: &Upstream, fault: &str) -> Error {
    let provider = &upstream.name;
    Code::AccessDenied.because(format!("The answer from {provider} was refused: {fault}."))
}
