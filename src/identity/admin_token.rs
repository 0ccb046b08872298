//! Tokens for the admin API, for people who administer by their group at the provider.

use serde::{Deserialize, Serialize};

use super::session::{self, Session};
use crate::error::{Code, Result};
use crate::grant::{Event, EventKind, Person};
use crate::identity::Identity;
use crate::secret;
use crate::store::tickets::{self, Ticket};

/// Seconds that a token lasts.
pub const LIFE: i64 = 900;

/// A token stands for the session that asked for it, and ends with it.
#[derive(Serialize, Deserialize)]
struct AdminToken {
    session: String,
}

impl Ticket for AdminToken {
    const KIND: &str = "admin token";
    const LIFE: i64 = LIFE;
}

/// Needs a fresh sign-in, so that the groups are the provider's word of a moment ago.
pub async fn issue(identity: &Identity, session: &Session) -> Result<String> {
    if !session.roles.administer {
        return Err(Code::AccessDenied.because("You are not in a group that may administer."));
    }
    let (token, person, now) = (secret::text(), session.person.id, identity.clock.now());
    session.approver().require_fresh(&identity.authority, now)?;
    let session = session.digest.clone();
    let issuing = identity.store.write(|tx| {
        tx.put_ticket(&token, Some(person), &AdminToken { session }, now);
        tx.record(Event::new(EventKind::AdminTokenIssued, now).person(person));
    });
    issuing.await?;
    Ok(token)
}

/// Whose token this is, if it is live and they still administer.
pub async fn holder(identity: &Identity, token: &str) -> Result<Option<Person>> {
    let (mut db, now) = (identity.store.read().await?, identity.clock.now());
    let Some(AdminToken { session }) = tickets::get(&mut db, token, now).await? else {
        return Ok(None);
    };
    let session = session::by_digest(identity, &mut db, &session, now).await?;
    Ok(session.filter(|s| s.roles.administer).map(|s| s.person))
}
