//! Changing how a local account signs in. Every change begins with a fresh sign-in, and is recorded.

use jiff::Timestamp;

use super::session::{self, Session, SignedIn};
use super::{password, recovery, totp};
use crate::authority::people;
use crate::error::{Code, Result};
use crate::grant::{Event, EventKind, PersonId};
use crate::identity::Identity;
use crate::secret::Vault;
use crate::store::accounts::{self, Account, Factors};
use crate::store::{Scope, Tx};

const AT_PROVIDER: &str = "this account signs in at a provider, which keeps its factors";

/// A change to the factors of a session's person.
pub(super) struct Change {
    pub factors: Factors,
    pub person: PersonId,
    pub now: Timestamp,
    had_any: bool,
}

/// Runs a change, or its first step, which needs a fresh sign-in.
pub(super) async fn change<T>(
    identity: &Identity,
    session: &Session,
    work: impl AsyncFnOnce(&mut Tx, Change) -> Result<T> + Clone,
) -> Result<T> {
    session
        .approver()
        .require_fresh(&identity.authority, identity.clock.now())?;
    finish_change(identity, session, work).await
}

/// Runs the second step of a change, whose ticket shows that the first was fresh.
pub(super) async fn finish_change<T>(
    identity: &Identity,
    session: &Session,
    work: impl AsyncFnOnce(&mut Tx, Change) -> Result<T> + Clone,
) -> Result<T> {
    if !session.is_local {
        return Err(Code::AccessDenied.because(AT_PROVIDER));
    }
    let (person, now) = (session.person.id, identity.clock.now());
    let changing = identity
        .store
        .transact(Scope::Person(person), async move |tx| {
            // An operator's reset, or a new password, may have ended the session a moment ago.
            session::by_digest(identity, tx, &session.digest, now)
                .await?
                .ok_or_else(|| Code::LoginRequired.because("this session has ended"))?;
            let factors = accounts::factors(tx, person).await?;
            work(
                tx,
                Change {
                    had_any: factors.any(),
                    person,
                    factors,
                    now,
                },
            )
            .await
        });
    changing.await
}

impl Change {
    /// Recovery codes come with the first factor and go with the last. Returns any new ones.
    pub fn save(mut self, identity: &Identity, tx: &mut Tx, what: &str) -> Result<Vec<String>> {
        let mut codes = Vec::new();
        if !self.factors.any() {
            self.factors.recovery.clear();
            self.factors.recovery_key = None;
        } else if !self.had_any {
            codes = recovery::renew(identity, self.person, &mut self.factors)?;
        }
        tx.put_factors(self.person, &self.factors);
        record(tx, self.person, what, self.now);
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
    let account = Account {
        person: session.person.clone(),
        upstream: None,
        password: Some(hash.clone()),
    };
    finish_change(identity, session, async |tx, change| {
        let person = change.person;
        tx.replace_password(person, &hash);
        tx.delete_sessions_of(person);
        tx.delete_tickets_of(person);
        let session = session::start(tx, person, "new_password", session.signed_in_at, change.now);
        change.save(identity, tx, "password_changed")?;
        Ok(SignedIn {
            session,
            mark: password::mark(identity, &account),
        })
    })
    .await
}

/// For an operator: removes someone's passkeys, TOTP secret and recovery codes, and signs them out.
/// Their password alone then signs them in, and their grants stay.
pub async fn reset(identity: &Identity, who: &str) -> Result<PersonId> {
    people::administer(&identity.authority, who, async |tx, account, now| {
        let person = account.id;
        if accounts::get(tx, person)
            .await?
            .is_some_and(|account| account.upstream.is_some())
        {
            return Err(Code::InvalidRequest.because(AT_PROVIDER));
        }
        tx.put_factors(person, &Factors::default());
        tx.delete_sessions_of(person);
        tx.delete_tickets_of(person);
        record(tx, person, "factors_reset", now);
        Ok(person)
    })
    .await
}

/// Seals everyone's app secret and recovery key with `key_file`, and returns how many changed.
/// `is_first_pass` says that the previous file is the one which has been in use until now.
pub async fn reseal_all(identity: &Identity, is_first_pass: bool) -> Result<usize> {
    let (vault, mut resealed) = (&identity.vault, 0);
    for (person, _) in everyone_with_factors(identity).await? {
        let resealing =
            identity
                .store
                .transact(Scope::Person(person), async |tx| -> Result<usize> {
                    let (mut factors, mut changed) = (accounts::factors(tx, person).await?, 0);
                    let app = factors
                        .totp
                        .as_mut()
                        .map(|app| (totp::label(person), &mut app.secret));
                    let codes = factors
                        .recovery_key
                        .as_mut()
                        .map(|key| (recovery::label(person), key));
                    for (label, sealed) in app.into_iter().chain(codes) {
                        if let Some(anew) = vault.reseal(&label, sealed)? {
                            (*sealed, changed) = (anew, changed + 1);
                        }
                    }
                    // The digests of format 1 cannot be made again, so the key that made them is kept.
                    let is_of_format_1 =
                        factors.recovery_key.is_none() && !factors.recovery.is_empty();
                    if let Some(key) = vault
                        .mac_keys()
                        .nth(usize::from(is_first_pass))
                        .filter(|_| is_of_format_1)
                    {
                        factors.recovery_key = Some(vault.seal(&recovery::label(person), key)?);
                        changed += 1;
                    }
                    if changed > 0 {
                        tx.put_factors(person, &factors);
                    }
                    Ok(changed)
                });
        resealed += resealing.await?;
    }
    Ok(resealed)
}

/// The names of those who have no passkey, and an app whose secret `vault` does not open.
pub async fn stranded(identity: &Identity, vault: &Vault) -> Result<Vec<String>> {
    let mut names = Vec::new();
    for (person, name) in everyone_with_factors(identity).await? {
        let factors = accounts::factors(&mut identity.store.read().await?, person).await?;
        let is_lost = factors
            .totp
            .is_some_and(|app| vault.unseal(&totp::label(person), &app.secret).is_err());
        if is_lost && factors.passkeys.is_empty() {
            names.push(name);
        }
    }
    Ok(names)
}

async fn everyone_with_factors(identity: &Identity) -> Result<Vec<(PersonId, String)>> {
    let mut all: Vec<(PersonId, String)> = Vec::new();
    loop {
        let page = accounts::with_factors(
            &mut identity.store.read().await?,
            all.last().map(|(id, _)| *id),
        )
        .await?;
        if page.is_empty() {
            return Ok(all);
        }
        all.extend(page);
    }
}
