//! People's accounts, and what they set for themselves.

use jiff::Timestamp;

use super::{Authority, Rejection, announce, not_found};
use crate::error::Result;
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::store::admin::{self, Account};
use crate::store::{Read, Scope, Tx, delegations, people};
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

/// The scope in which a name is given to a new person, so that no two get the same.
pub fn scope_of_names() -> Scope {
    Scope::named("user names")
}

pub async fn add(authority: &Authority, name: &str, password_hash: &str) -> Result<Person> {
    let (name, now) = (normal_name(name), authority.clock.now());
    if !is_name(&name) {
        return Err(Rejection::BadUserName.into());
    }
    let adding = authority.store.transact(scope_of_names(), async |tx| {
        if people::named(tx, &name).await?.is_some() {
            return Err(Rejection::Exists("user", name.clone()).into());
        }
        let person = Person {
            id: PersonId::generate(),
            name: name.clone(),
            created_at: now,
            disabled: false,
        };
        tx.insert_person(&person, Some(password_hash));
        tx.record(Event::new(EventKind::PersonAdded, now).person(person.id));
        Ok(person)
    });
    adding.await
}

/// The account that an administrator means by a name or an id.
pub async fn find(db: &mut impl Read, who: &str) -> Result<Account> {
    let account = admin::account(db, &normal_name(who)).await?;
    account.ok_or_else(|| not_found("user"))
}

/// Runs `work` on the account that an administrator means by `who`, in that person's scope.
pub async fn administer<T>(
    authority: &Authority,
    who: &str,
    work: impl AsyncFnOnce(&mut Tx, Account, Timestamp) -> Result<T> + Clone,
) -> Result<T> {
    let (id, now) = (
        find(&mut authority.store.read().await?, who).await?.id,
        authority.clock.now(),
    );
    let administering = authority
        .store
        .transact(Scope::Person(id), async move |tx| {
            let account = find(tx, &id.to_string()).await?;
            work(tx, account, now).await
        });
    administering.await
}

/// Signs a person out everywhere and withdraws, for good, all that they granted.
pub async fn disable(authority: &Authority, who: &str) -> Result<Account> {
    administer(authority, who, async |tx, account, now| {
        tx.record(Event::new(EventKind::PersonDisabled, now).person(account.id));
        stop(tx, account, now).await
    })
    .await
}

/// Disables a person for good, deletes their ways of signing in, and frees their name. Their
/// receipts stay, under an id that nobody else will have.
pub async fn offboard(authority: &Authority, who: &str) -> Result<Account> {
    administer(authority, who, async |tx, account, now| {
        if account.offboarded {
            return Ok(account);
        }
        let account = stop(tx, account, now).await?;
        tx.retire(account.id);
        tx.record(Event::new(EventKind::PersonOffboarded, now).person(account.id));
        Ok(Account {
            has_password: false,
            offboarded: true,
            ..account
        })
    })
    .await
}

async fn stop(tx: &mut Tx, mut account: Account, now: Timestamp) -> Result<Account> {
    let roots = delegations::roots_of(tx, account.id).await?;
    tx.withdraw(
        &roots,
        Withdrawn {
            at: now,
            cause: Cause::Operator,
        },
    );
    account.disabled_at.get_or_insert(now);
    tx.set_disabled(account.id, account.disabled_at);
    tx.delete_sessions_of(account.id);
    Ok(account)
}

/// Lets a person sign in again. What was withdrawn stays withdrawn.
pub async fn enable(authority: &Authority, who: &str) -> Result<Account> {
    administer(authority, who, async |tx, mut account, now| {
        if account.offboarded {
            return Err(Rejection::Offboarded.into());
        }
        if account.disabled_at.take().is_some() {
            tx.set_disabled(account.id, None);
            tx.record(Event::new(EventKind::PersonEnabled, now).person(account.id));
        }
        Ok(account)
    })
    .await
}

/// Replaces a forgotten password. Whoever knows it could consent in the person's name, so this never
/// gives a password to someone without one, leaves their second factor on, and tells them.
pub async fn reset_password(
    authority: &Authority,
    who: &str,
    password_hash: &str,
) -> Result<Account> {
    administer(authority, who, async |tx, account, now| {
        if !account.has_password {
            return Err(Rejection::NoPassword.into());
        }
        tx.replace_password(account.id, password_hash);
        tx.delete_sessions_of(account.id);
        announce(
            authority,
            tx,
            Event::new(EventKind::PasswordReset, now).person(account.id),
        );
        Ok(account)
    })
    .await
}

/// Sets or removes a person's own ceiling for an agent. It holds from the very next check.
pub async fn set_ceiling(
    authority: &Authority,
    person: PersonId,
    agent: &str,
    ceiling: Option<&Ceiling>,
) -> Result<()> {
    let now = authority.clock.now();
    let setting = authority.store.transact(Scope::Person(person), async |tx| {
        tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
        tx.set_ceiling(person, agent, ceiling).await?;
        tx.record(
            Event::new(EventKind::CeilingChanged, now)
                .person(person)
                .agent(agent),
        );
        Ok(())
    });
    setting.await
}

/// A muted agent cannot put requests in the person's inbox, and causes no notification of one.
pub async fn set_muted(
    authority: &Authority,
    person: PersonId,
    agent: &str,
    muted: bool,
) -> Result<()> {
    let setting = authority.store.transact(Scope::Person(person), async |tx| {
        tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
        tx.set_muted(person, agent, muted);
        Ok(())
    });
    setting.await
}
