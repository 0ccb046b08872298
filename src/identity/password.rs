//! Passwords: Argon2id, hashed a few at a time, with guessing throttled.

use std::net::IpAddr;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use tokio::sync::OwnedSemaphorePermit;

use super::throttle::{self, Throttle};
use crate::app::App;
use crate::authority::people::normal_name;
use crate::error::{Code, Error, Result};
use crate::grant::Person;
use crate::store::people;

/// Hashes a new password.
pub async fn hash(app: &App, password: &str) -> Result<String> {
    if !(8..=1024).contains(&password.chars().count()) {
        return Err(Code::InvalidRequest.because("a password has 8 to 1024 characters"));
    }
    let password = password.to_owned();
    let work = move || {
        Argon2::default()
            .hash_password(password.as_bytes())
            .map(|hash| hash.to_string())
    };
    in_turn(turn(app).await?, work)
        .await?
        .0
        .map_err(Error::internal)
}

/// The enabled person whose name and password these are, or `None`. An unknown name takes as long
/// as a wrong password.
///
/// Guesses are counted by name and source together, and by source, so that a stranger elsewhere
/// cannot lock a person out.
pub async fn check(
    app: &App,
    name: &str,
    password: &str,
    source: IpAddr,
) -> Result<Option<Person>> {
    let (name, source) = (normal_name(name), throttle::network(source));
    let throttles = [
        Throttle::new(&format!("password {source} {name}"), 8, 900),
        Throttle::new(&format!("password {source}"), 100, 900),
    ];
    // The turn is held until the failure is counted, so guesses sent together cannot outrun the count.
    let turn = turn(app).await?;
    throttle::check(app, &throttles).await?;
    let (person, stored) = people::named(&mut app.store.read().await?, &name)
        .await?
        .unzip();
    let password = password.to_owned();
    let work = move || match stored
        .flatten()
        .and_then(|stored| PasswordHash::new(&stored).ok())
    {
        Some(hash) => Argon2::default()
            .verify_password(password.as_bytes(), &hash)
            .is_ok(),
        None => {
            drop(std::hint::black_box(
                Argon2::default().hash_password(password.as_bytes()),
            ));
            false
        }
    };
    let (is_right, _turn) = in_turn(turn, work).await?;
    let person = person.filter(|person| is_right && !person.disabled);
    if person.is_none() {
        throttle::count_failure(app, &throttles).await?;
    }
    Ok(person)
}

async fn turn(app: &App) -> Result<OwnedSemaphorePermit> {
    app.hashing
        .clone()
        .acquire_owned()
        .await
        .map_err(Error::internal)
}

/// The turn goes with the work, so a caller who hangs up does not free it early.
async fn in_turn<T: Send + 'static>(
    turn: OwnedSemaphorePermit,
    work: impl FnOnce() -> T + Send + 'static,
) -> Result<(T, OwnedSemaphorePermit)> {
    tokio::task::spawn_blocking(move || (work(), turn))
        .await
        .map_err(Error::internal)
}
