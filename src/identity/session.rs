//! A person's session in a browser. The store has only the digest of its secret.

use jiff::Timestamp;

use crate::authority::approver::{Approver, Roles};
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::identity::Identity;
use crate::secret;
use crate::store::{Read, Tx, accounts, sessions};

/// Seconds from signing in to having to sign in again.
pub const SESSION_LIFE: i64 = 12 * 3600;

#[derive(Debug, Clone)]
pub struct Session {
    pub person: Person,
    /// When they proved who they are. At a provider, that can be long before the session began.
    pub signed_in_at: Timestamp,
    pub roles: Roles,
    /// They sign in here, not at a provider.
    pub is_local: bool,
    pub(super) digest: String,
}

impl Session {
    pub fn approver(&self) -> Approver {
        Approver {
            person: self.person.id,
            signed_in_at: self.signed_in_at,
        }
    }
}

/// What a browser is given when its person has signed in.
pub struct SignedIn {
    /// The secret for the session's cookie.
    pub session: String,
    /// For a local account: the mark of a known browser. See [`super::password::Guess`].
    pub mark: Option<String>,
}

/// Returns the secret for the session's cookie. `method` goes into the audit trail.
pub(super) fn start(
    tx: &mut Tx,
    person: PersonId,
    method: &str,
    signed_in_at: Timestamp,
    now: Timestamp,
) -> String {
    let cookie = secret::text();
    let ends = now.plus(SESSION_LIFE);
    tx.insert_session(&secret::digest(&cookie), person, signed_in_at, ends);
    let event = Event::new(EventKind::PersonSignedIn, now);
    tx.record(event.person(person).detail(method));
    cookie
}

pub async fn find(identity: &Identity, cookie: &str) -> Result<Option<Session>> {
    let mut db = identity.store.read().await?;
    by_digest(
        identity,
        &mut db,
        &secret::digest(cookie),
        identity.clock.now(),
    )
    .await
}

pub(super) async fn by_digest(
    identity: &Identity,
    db: &mut impl Read,
    digest: &str,
    now: Timestamp,
) -> Result<Option<Session>> {
    let Some((person, signed_in_at)) = sessions::find(db, digest, now).await? else {
        return Ok(None);
    };
    Ok(accounts::get(db, person.id).await?.and_then(|account| {
        Some(Session {
            roles: Roles::of(&account, &identity.config.sign_in)?,
            is_local: account.upstream.is_none(),
            digest: digest.to_owned(),
            person,
            signed_in_at,
        })
    }))
}

pub async fn end(identity: &Identity, cookie: &str) -> Result<()> {
    Ok(identity
        .store
        .write(|tx| tx.delete_session(&secret::digest(cookie)))
        .await?)
}
