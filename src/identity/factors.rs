//! Changing how a local account signs in. Every change begins with a fresh sign-in, and is recorded.

use jiff::Timestamp;

use super::session::{self, Session, SignedIn};
use super::{password, recovery};
use crate::authority::people;
use crate::error::{Code, Result};
use crate::grant::{Event, EventKind, PersonId};
use crate::identity::Identity;
use crate::store::Tx;
use crate::store::accounts::{self, Account, Factors};

const AT_PROVIDER: &str = "this account signs in at a provider, which keeps its factors";

/// A change to the factors of a session's person.
pub(super) struct Change {
    pub tx: Tx,
    pub factors: Factors,
    pub person: PersonId,
    pub now: Timestamp,
    had_any: bool,
}

impl Change {
    pub async fn begin(identity: &Identity, session: &Session) -> Result<Self> {
        session
            .approver()
            .require_fresh(&identity.authority, identity.clock.now())?;
        Self::resume(identity, session).await
    }

    /// For the second step of a change, whose ticket shows that the first was fresh.
    pub async fn resume(identity: &Identity, session: &Session) -> Result<Self> {
        if !session.is_local {
            return Err(Code::AccessDenied.because(AT_PROVIDER));
        }
        let (mut tx, now) = (identity.store.write().await?, identity.clock.now());
        // An operator's reset, or a new password, may have ended the session a moment ago.
        session::by_digest(identity, &mut tx, &session.digest, now)
            .await?
            .ok_or_else(|| Code::LoginRequired.because("this session has ended"))?;
        let factors = accounts::factors(&mut tx, session.person.id).await?;
        Ok(Self {
            had_any: factors.any(),
            person: session.person.id,
            tx,
            factors,
            now,
        })
    }

    /// Recovery codes come with the first factor and go with the last. Returns any new ones.
    pub async fn commit(mut self, identity: &Identity, what: &str) -> Result<Vec<String>> {
        let mut codes = Vec::new();
        if !self.factors.any() {
            self.factors.recovery.clear();
        } else if !self.had_any {
            codes = recovery::renew(identity, self.person, &mut self.factors);
        }
        self.tx.put_factors(self.person, &self.factors);
        record(&mut self.tx, self.person, what, self.now);
        self.tx.commit().await?;
        Ok(codes)
    }
}

fn record(tx: &mut Tx, person: PersonId, what: &str, now: Timestamp) {
    let event = Event::new(EventKind::SignInChanged, now);
    tx.record(event.person(person).detail(what));
}

/// Ends every session of the person, and gives this browser a new one.
pub async fn change_password(
    identity: &Identity,
    session: &Session,
    new: &str,
) -> Result<SignedIn> {
    session
        .approver()
        .require_fresh(&identity.authority, identity.clock.now())?;
    let hash = password::hash(identity, new).await?;
    let mut change = Change::resume(identity, session).await?;
    let (person, since) = (change.person, session.signed_in_at);
    change.tx.replace_password(person, &hash);
    change.tx.delete_sessions_of(person);
    change.tx.delete_tickets_of(person);
    let account = Account {
        person: session.person.clone(),
        upstream: None,
        password: Some(hash),
    };
    let signed_in = SignedIn {
        session: session::start(&mut change.tx, person, "new_password", since, change.now),
        mark: password::mark(identity, &account),
    };
    change.commit(identity, "password_changed").await?;
    Ok(signed_in)
}

/// For an operator: removes someone's passkeys, TOTP secret and recovery codes, and signs them out.
/// Their password alone then signs them in, and their grants stay.
pub async fn reset(identity: &Identity, who: &str) -> Result<PersonId> {
    let (mut tx, now) = (identity.store.write().await?, identity.clock.now());
    let person = people::find(&mut tx, who).await?.id;
    if accounts::get(&mut tx, person)
        .await?
        .is_some_and(|account| account.upstream.is_some())
    {
        return Err(Code::InvalidRequest.because(AT_PROVIDER));
    }
    tx.put_factors(person, &Factors::default());
    tx.delete_sessions_of(person);
    tx.delete_tickets_of(person);
    record(&mut tx, person, "factors_reset", now);
    tx.commit().await?;
    Ok(person)
}
