//! Passkeys (WebAuthn). Each is discoverable and verifies its user, so it signs in by itself, with
//! no name typed. A challenge is kept in the store, for one browser and one use.

use std::net::IpAddr;

use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;
use uuid::Uuid;
use webauthn_rs::prelude::{
    CreationChallengeResponse, Passkey, PasskeyAuthentication, PasskeyRegistration,
    PublicKeyCredential, RegisterPublicKeyCredential, RequestChallengeResponse,
};
use webauthn_rs::{Webauthn, WebauthnBuilder};

use super::session::{Session, SignedIn};
use super::throttle::{self, Throttle};
use super::{factors, local};
use crate::error::{Code, Error, Result};
use crate::grant::PersonId;
use crate::identity::Identity;
use crate::store::Scope;
use crate::store::accounts::{self, NamedPasskey};
use crate::store::tickets::{self, Ticket};
use crate::{jose, terms};

const MOST_PASSKEYS: usize = 20;
pub const LONGEST_NAME: usize = 60;

#[derive(Serialize, Deserialize)]
struct Adding {
    name: String,
    state: PasskeyRegistration,
}

impl Ticket for Adding {
    const KIND: &str = "new passkey";
    const LIFE: i64 = 360;
}

impl Ticket for PasskeyAuthentication {
    const KIND: &str = "passkey";
    const LIFE: i64 = 360;
}

/// `AccessDenied`, with the reason, where passkeys cannot work.
pub fn available(identity: &Identity) -> Result<()> {
    relying_party(identity).map(drop)
}

fn relying_party(identity: &Identity) -> Result<Webauthn> {
    local::require_enabled(identity)?;
    let issuer = Url::parse(&identity.config.issuer).map_err(Error::internal)?;
    let host = issuer.domain().ok_or_else(|| {
        Code::AccessDenied.because(
            "Passkeys are off, because browsers tie them to a host name and this server is reached \
             by an IP address. Its operator can put a name, such as localhost, in the issuer.",
        )
    })?;
    WebauthnBuilder::new(host, &issuer)
        .and_then(WebauthnBuilder::build)
        .map_err(Error::internal)
}

/// What a page calls a passkey when it asks to remove it.
pub fn id(passkey: &NamedPasskey) -> String {
    jose::encode(passkey.key.cred_id())
}

pub async fn begin_adding(
    identity: &Identity,
    session: &Session,
    name: &str,
) -> Result<CreationChallengeResponse> {
    let party = relying_party(identity)?;
    if name.trim().chars().count() > LONGEST_NAME {
        let why = format!("A passkey's name has at most {LONGEST_NAME} characters.");
        return Err(Code::InvalidRequest.because(why));
    }
    factors::change(identity, session, async |tx, change| {
        let held = &change.factors.passkeys;
        if held.len() >= MOST_PASSKEYS {
            let why =
                format!("You have reached the limit of {MOST_PASSKEYS} passkeys. Remove one.");
            return Err(Code::InvalidRequest.because(why));
        }
        let name = match name.trim() {
            "" => "Passkey".to_owned(),
            name => terms::inert(name),
        };
        let handle = change.person.to_string().parse().map_err(Error::internal)?;
        let held = held.iter().map(|held| held.key.cred_id().clone()).collect();
        let user = &session.person.name;
        let (mut options, state) = party
            .start_passkey_registration(handle, user, user, Some(held))
            .map_err(Error::internal)?;
        if let Some(selection) = &mut options.public_key.authenticator_selection {
            (selection.require_resident_key, selection.resident_key) = (true, None);
        }
        let (person, adding) = (Some(change.person), Adding { name, state });
        tx.put_ticket(&session.digest, person, &adding, change.now);
        Ok(options)
    })
    .await
}

/// Takes the browser's answer to [`begin_adding`]. Returns any new recovery codes.
pub async fn add(identity: &Identity, session: &Session, answer: &str) -> Result<Vec<String>> {
    let party = relying_party(identity)?;
    let answer: RegisterPublicKeyCredential = serde_json::from_str(answer).map_err(refused)?;
    factors::finish_change(identity, session, async |tx, mut change| {
        let adding = tickets::get(tx, &session.digest, change.now).await?;
        let Adding { name, state } = adding.ok_or_else(lapsed)?;
        let key = party
            .finish_passkey_registration(&answer, &state)
            .map_err(refused)?;
        change.factors.passkeys.push(NamedPasskey {
            name,
            added_at: change.now,
            key,
        });
        tx.delete_ticket::<Adding>(&session.digest);
        change.save(identity, tx, "passkey_added")
    })
    .await
}

/// Also ends the person's other sessions, since one may be on the device that they have lost.
pub async fn remove(identity: &Identity, session: &Session, unwanted: &str) -> Result<()> {
    factors::change(identity, session, async |tx, mut change| {
        let passkeys = &mut change.factors.passkeys;
        if let Some(index) = passkeys.iter().position(|held| id(held) == unwanted) {
            passkeys.remove(index);
            tx.delete_other_sessions(change.person, &session.digest);
            change.save(identity, tx, "passkey_removed")?;
        }
        Ok(())
    })
    .await
}

/// A challenge that names no account, so it tells a stranger nothing. `person` is whoever is
/// signed in already. They have a count of their own, which no stranger can use up.
pub async fn challenge(
    identity: &Identity,
    browser: &str,
    source: IpAddr,
    person: Option<PersonId>,
) -> Result<RequestChallengeResponse> {
    let (options, state) = relying_party(identity)?
        .start_passkey_authentication(&[])
        .map_err(Error::internal)?;
    // Anyone can ask, and each answer is a row.
    let asker = person.map_or(throttle::network(source).to_string(), |id| id.to_string());
    let subject = format!("passkey challenge {asker}");
    let throttles = [Throttle::new(&subject, 120, 60)];
    let now = identity.clock.now();
    let counting = identity.store.transact(Scope::named(&subject), async |tx| {
        throttle::check_in(tx, &throttles, now).await?;
        throttle::count_in(tx, &throttles, now);
        tx.put_ticket(browser, None, &state, now);
        Ok(options.clone())
    });
    counting.await
}

/// Takes the browser's answer to [`challenge`].
pub async fn sign_in(identity: &Identity, browser: &str, answer: &str) -> Result<SignedIn> {
    let party = relying_party(identity)?;
    let answer: PublicKeyCredential = serde_json::from_str(answer).map_err(refused)?;
    let handle = answer.response.user_handle.as_deref().unwrap_or_default();
    let handle = Uuid::from_slice(handle).map_err(refused)?;
    let person: PersonId = handle.to_string().parse().map_err(refused)?;

    let now = identity.clock.now();
    let signing_in = identity.store.transact(Scope::Person(person), async |tx| {
        // A challenge works once, even if two people answer it together.
        tx.include(Scope::named(browser)).await?;
        let state = tickets::get(tx, browser, now).await?;
        let state = state.ok_or_else(lapsed)?;
        let account = accounts::get(tx, person).await?;
        let mut factors = accounts::factors(tx, person).await?;
        let mut keys = factors.passkeys.iter_mut().map(|held| &mut held.key);
        let key = keys.find(|key| key.cred_id()[..] == answer.raw_id[..]);
        let (key, account) = key
            .zip(account.filter(|account| !account.person.disabled))
            .ok_or_else(|| refused("no enabled account has this passkey"))?;
        let result = party
            .finish_passkey_authentication(&answer, &allowing(&state, key)?)
            .map_err(refused)?;
        key.update_credential(&result);
        tx.put_factors(person, &factors);
        tx.delete_ticket::<PasskeyAuthentication>(browser);
        let signed_in = local::admit(identity, tx, browser, &account, "passkey", now);
        Ok(signed_in)
    });
    signing_in.await
}

/// The challenge was made before anyone was known. This lets `key` answer it, as that is stored now.
fn allowing(state: &PasskeyAuthentication, key: &Passkey) -> Result<PasskeyAuthentication> {
    let mut state = json!(state);
    state["ast"]["credentials"] = json!([json!(key)["cred"]]);
    serde_json::from_value(state).map_err(Error::internal)
}

fn lapsed() -> Error {
    Code::ExpiredToken.because("That took too long, or was done already. Try the passkey again.")
}

fn refused(cause: impl std::fmt::Display) -> Error {
    let cause: String = cause.to_string().chars().take(200).collect();
    tracing::info!(cause, "a passkey was refused");
    Code::InvalidGrant.because("That passkey was not accepted. It may have been removed here.")
}
