//! People's accounts, and what they set for themselves.

use jiff::Timestamp;

use super::Authority;
use super::{announce, not_found};
use crate::error::{Code, Result};
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::store::admin::{self, Account};
use crate::store::{Read, Tx, people};
use crate::terms::Ceiling;
use crate::wire::{Cause, Withdrawn};

/// A user name as it is stored and compared. Phones add capitals and spaces that people do not mean.
pub fn normal_name(typed: &str) -> String {
    typed.trim().to_lowercase()
}

/// Whether a name, once normal, can be a user's.
pub fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_alphanumeric() || "-._@+".contains(c);
    (1..=100).contains(&name.chars().count()) && name.chars().all(plain)
}

pub async fn add(authority: &Authority, name: &str, password_hash: &str) -> Result<Person> {
    let (name, now) = (normal_name(name), authority.clock.now());
    if !is_name(&name) {
        return Err(
            Code::InvalidRequest.because("a user name is 1 to 100 letters, digits and - . _ @ +")
        );
    }
    let mut tx = authority.store.write().await?;
    if people::named(&mut tx, &name).await?.is_some() {
        return Err(Code::Conflict.because(format!("the user {name} already exists")));
    }
    let person = Person {
        id: PersonId::generate(),
        name,
        created_at: now,
        disabled: false,
    };
    tx.insert_person(&person, Some(password_hash));
    tx.record(Event::new(EventKind::PersonAdded, now).person(person.id));
    tx.commit().await?;
    Ok(person)
}

/// The account that an administrator means by a name or an id.
pub async fn find(db: &mut impl Read, who: &str) -> Result<Account> {
    let account = admin::account(db, &normal_name(who)).await?;
    account.ok_or_else(|| not_found("user"))
}

/// Signs a person out everywhere and withdraws, for good, all that they granted.
pub async fn disable(authority: &Authority, who: &str) -> Result<Account> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let account = find(&mut tx, who).await?;
    let account = stop(&mut tx, account, now).await?;
    tx.record(Event::new(EventKind::PersonDisabled, now).person(account.id));
    tx.commit().await?;
    Ok(account)
}

/// Disables a person for good, deletes their ways of signing in, and frees their name. Their
/// receipts stay, under an id that nobody else will have.
pub async fn offboard(authority: &Authority, who: &str) -> Result<Account> {
    let now = authority.clock.now();
    let mut tx = authority.store.write().await?;
    let account = find(&mut tx, who).await?;
    if account.offboarded {
        return Ok(account);
    }
    let account = stop(&mut tx, account, now).await?;
    tx.retire(account.id);
    tx.record(Event::new(EventKind::PersonOffboarded, now).person(account.id));
    tx.commit().await?;
    Ok(Account {
        has_password: false,
        offboarded: true,
        ..account
    })
}

async fn stop(tx: &mut Tx, mut account: Account, now: Timestamp) -> Result<Account> {
    let cause = Cause::Operator;
    tx.withdraw_person(account.id, Withdrawn { at: now, cause })
        .await?;
    account.disabled_at.get_or_insert(now);
    tx.set_disabled(account.id, account.disabled_at);
    tx.delete_sessions_of(account.id);
    Ok(account)
}

/// Lets a person sign in again. What was withdrawn stays withdrawn.
pub async fn enable(authority: &Authority, who: &str) -> Result<Account> {
    let mut tx = authority.store.write().await?;
    let mut account = find(&mut tx, who).await?;
    if account.offboarded {
        return Err(Code::Conflict.because("they were offboarded, which is final; add them anew"));
    }
    if account.disabled_at.take().is_some() {
        tx.set_disabled(account.id, None);
        // A sign-in that raced the disabling may have left one.
        tx.delete_sessions_of(account.id);
        tx.record(Event::new(EventKind::PersonEnabled, authority.clock.now()).person(account.id));
        tx.commit().await?;
    }
    Ok(account)
}

/// Replaces a forgotten password. Whoever knows it could consent in the person's name, so this never
/// gives a password to someone without one, leaves their second factor on, and tells them.
pub async fn reset_password(
    authority: &Authority,
    who: &str,
    password_hash: &str,
) -> Result<Account> {
    let mut tx = authority.store.write().await?;
    let account = find(&mut tx, who).await?;
    if !account.has_password {
        let why = "they do not sign in with a password, and an administrator cannot give them one";
        return Err(Code::Conflict.because(why));
    }
    tx.replace_password(account.id, password_hash);
    tx.delete_sessions_of(account.id);
    let event = Event::new(EventKind::PasswordReset, authority.clock.now());
    announce(authority, &mut tx, event.person(account.id));
    tx.commit().await?;
    Ok(account)
}

/// Sets or removes a person's own ceiling for an agent. It holds from the very next check.
pub async fn set_ceiling(
    authority: &Authority,
    person: PersonId,
    agent: &str,
    ceiling: Option<&Ceiling>,
) -> Result<()> {
    let mut tx = authority.store.write().await?;
    tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
    tx.set_ceiling(person, agent, ceiling).await?;
    tx.record(
        Event::new(EventKind::CeilingChanged, authority.clock.now())
            .person(person)
            .agent(agent),
    );
    Ok(tx.commit().await?)
}

/// A muted agent cannot put requests in the person's inbox, and causes no notification of one.
pub async fn set_muted(
    authority: &Authority,
    person: PersonId,
    agent: &str,
    muted: bool,
) -> Result<()> {
    let mut tx = authority.store.write().await?;
    tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
    tx.set_muted(person, agent, muted);
    Ok(tx.commit().await?)
}
