//! Adding and disabling people, and what they set for themselves.

use super::not_found;
use crate::app::App;
use crate::error::{Code, Result};
use crate::grant::{Event, EventKind, Person, PersonId};
use crate::store::{Read, people};
use crate::terms::Ceiling;
use crate::wire::{Cause, Withdrawn};

/// A user name as it is stored and compared. Phones add capitals and spaces that people do not mean.
pub fn normal_name(typed: &str) -> String {
    typed.trim().to_lowercase()
}

pub async fn add(app: &App, name: &str, password_hash: &str) -> Result<Person> {
    let (name, now) = (normal_name(name), app.clock.now());
    let plain = |c: char| c.is_alphanumeric() || "-._@+".contains(c);
    if !(1..=100).contains(&name.chars().count()) || !name.chars().all(plain) {
        return Err(
            Code::InvalidRequest.because("a user name is 1 to 100 letters, digits and - . _ @ +")
        );
    }
    let mut tx = app.store.write().await?;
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

/// Signs a person out everywhere and withdraws, for good, all that they granted.
pub async fn disable(app: &App, name: &str) -> Result<Person> {
    let now = app.clock.now();
    let mut tx = app.store.write().await?;
    let (person, _) = people::named(&mut tx, &normal_name(name))
        .await?
        .ok_or_else(|| not_found("user"))?;
    tx.withdraw_person(
        person.id,
        Withdrawn {
            at: now,
            cause: Cause::Operator,
        },
    )
    .await?;
    tx.set_disabled(person.id, Some(now));
    tx.delete_sessions_of(person.id);
    tx.record(Event::new(EventKind::PersonDisabled, now).person(person.id));
    tx.commit().await?;
    Ok(Person {
        disabled: true,
        ..person
    })
}

/// Sets or removes a person's own ceiling for an agent. It holds from the very next check.
pub async fn set_ceiling(
    app: &App,
    person: PersonId,
    agent: &str,
    ceiling: Option<&Ceiling>,
) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
    tx.set_ceiling(person, agent, ceiling).await?;
    tx.record(
        Event::new(EventKind::CeilingChanged, app.clock.now())
            .person(person)
            .agent(agent),
    );
    Ok(tx.commit().await?)
}

/// A muted agent cannot put requests in the person's inbox, and causes no notification of one.
pub async fn set_muted(app: &App, person: PersonId, agent: &str, muted: bool) -> Result<()> {
    let mut tx = app.store.write().await?;
    tx.policy().find(agent).ok_or_else(|| not_found("agent"))?;
    tx.set_muted(person, agent, muted);
    Ok(tx.commit().await?)
}
