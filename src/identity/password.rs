//! Passwords: Argon2id, hashed a few at a time, with guessing throttled.

use std::net::IpAddr;

use argon2::Argon2;
use argon2::password_hash::phc::PasswordHash;
use argon2::password_hash::{PasswordHasher, PasswordVerifier};
use icu_normalizer::{ComposingNormalizerBorrowed, DecomposingNormalizerBorrowed};
use tokio::sync::OwnedSemaphorePermit;

use super::throttle::{self, Throttle};
use crate::authority::people::normal_name;
use crate::error::{Code, Error, Result};
use crate::identity::Identity;
use crate::secret;
use crate::store::accounts::{self, Account};

/// Hashes a new password, in Unicode's composed form (RFC 8265 §4.2.2).
pub async fn hash(identity: &Identity, password: &str) -> Result<String> {
    let password = ComposingNormalizerBorrowed::new_nfc()
        .normalize(password)
        .into_owned();
    if !(8..=1024).contains(&password.chars().count()) {
        return Err(Code::InvalidRequest.because("a password has 8 to 1024 characters"));
    }
    let work = move || {
        Argon2::default()
            .hash_password(password.as_bytes())
            .map(|hash| hash.to_string())
    };
    in_turn(turn(identity).await?, work)
        .await?
        .0
        .map_err(Error::internal)
}

/// A name and a password, and where they came from.
pub struct Guess<'a> {
    pub name: &'a str,
    pub password: &'a str,
    pub source: IpAddr,
    /// The marks that this browser was given at earlier sign-ins.
    pub marks: Vec<&'a str>,
}

/// Shows that a browser has signed in to this account since its password was last changed.
pub(super) fn mark(identity: &Identity, account: &Account) -> Option<String> {
    let message = format!("{} {}", account.person.id, account.password.as_ref()?);
    Some(identity.vault.mac("known browser", message))
}

/// The enabled account whose name and password these are, or `None`. An unknown name takes as long
/// as a wrong password, and is throttled alike.
///
/// Strangers' guesses are counted by source, by name, and by both. A browser that has signed in to
/// the account before has a count of its own, which no stranger can use up.
pub(super) async fn check(identity: &Identity, guess: &Guess<'_>) -> Result<Option<Account>> {
    let (name, source) = (normal_name(guess.name), throttle::network(guess.source));
    // The turn is held until the failure is counted, so guesses sent together cannot outrun the count.
    let turn = turn(identity).await?;
    let account = accounts::named(&mut identity.store.read().await?, &name).await?;
    let mark = account.as_ref().and_then(|account| mark(identity, account));
    // A new password starts its counts afresh, so an operator's reset lifts a lock-out.
    let stored = account.as_ref().and_then(|a| a.password.as_deref());
    let target = format!("{name} {}", stored.unwrap_or_default());
    let throttles = match mark.filter(|mark| guess.marks.iter().any(|m| secret::same(m, mark))) {
        Some(mark) => vec![Throttle::new(&format!("known browser {mark}"), 8, 900)],
        None => vec![
            Throttle::new(&format!("password {source} {target}"), 8, 900),
            Throttle::new(&format!("password {source}"), 100, 900),
            Throttle::new(&format!("password of {target}"), 40, 3600),
        ],
    };
    throttle::check(identity, &throttles).await?;
    let stored = stored.and_then(|stored| PasswordHash::new(stored).ok());
    let spellings = spellings(guess.password);
    let work = move || {
        spellings
            .iter()
            .map(String::as_bytes)
            .any(|password| match &stored {
                Some(hash) => Argon2::default().verify_password(password, hash).is_ok(),
                None => {
                    drop(std::hint::black_box(
                        Argon2::default().hash_password(password),
                    ));
                    false
                }
            })
    };
    // In a task of its own, so that hanging up does not make a guess free.
    let identity = identity.clone();
    let judge = async move {
        let (is_right, _turn) = in_turn(turn, work).await?;
        let account = account.filter(|account| is_right && !account.person.disabled);
        if account.is_none() {
            throttle::count_failure(&identity, &throttles).await?;
        }
        Ok(account)
    };
    tokio::spawn(judge).await.map_err(Error::internal)?
}

/// The ways in which a password may have been hashed. Format 1 hashed it as the keyboard sent it,
/// which may have been either normal form, or neither.
fn spellings(typed: &str) -> Vec<String> {
    let mut all = vec![
        ComposingNormalizerBorrowed::new_nfc()
            .normalize(typed)
            .into_owned(),
        typed.to_owned(),
        DecomposingNormalizerBorrowed::new_nfd()
            .normalize(typed)
            .into_owned(),
    ];
    all.dedup();
    all
}

async fn turn(identity: &Identity) -> Result<OwnedSemaphorePermit> {
    identity
        .hashing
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
