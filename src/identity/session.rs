//! A person's session in a browser. The store has only the digest of its secret.

use jiff::Timestamp;

use crate::app::App;
use crate::clock::Seconds;
use crate::error::Result;
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::secret;
use crate::store::sessions;

/// Seconds from signing in to having to sign in again.
pub const SESSION_LIFE: i64 = 12 * 3600;

#[derive(Debug, Clone)]
pub struct Session {
    pub person: Person,
    pub signed_in_at: Timestamp,
}

/// Returns the secret for the session's cookie.
pub async fn start(app: &App, person: PersonId) -> Result<String> {
    let (cookie, now) = (secret::text(), app.clock.now());
    let mut tx = app.store.write().await?;
    tx.insert_session(
        &secret::digest(&cookie),
        person,
        now,
        now.plus(SESSION_LIFE),
    );
    tx.record(Event::new(EventKind::PersonSignedIn, now).person(person));
    tx.commit().await?;
    Ok(cookie)
}

pub async fn find(app: &App, cookie: &str) -> Result<Option<Session>> {
    let found = sessions::find(
        &mut app.store.read().await?,
        &secret::digest(cookie),
        app.clock.now(),
    )
    .await?;
    Ok(found.map(|(person, signed_in_at)| Session {
        person,
        signed_in_at,
    }))
}

pub async fn end(app: &App, cookie: &str) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.delete_session(&secret::digest(cookie));
    Ok(tx.commit().await?)
}
