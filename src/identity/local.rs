//! Signing in to a local account by password, and then by a code if it has a further factor.
//!
//! Each function takes `browser`, a secret that only one browser holds, and ties its steps to that.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::password::{self, Guess};
use super::session::{self, SignedIn};
use super::throttle::{self, Throttle};
use super::{recovery, totp};
use crate::error::{Code, Result};
use crate::grant::PersonId;
use crate::identity::Identity;
use crate::secret;
use crate::store::accounts::{self, Account, Factors};
use crate::store::tickets::{self, Ticket};
use crate::store::{Read, Scope, Tx};

pub enum Step {
    Done(SignedIn),
    /// The password was right, and is not enough.
    NeedsFactor,
    Wrong,
}

/// A right password that waits for a second factor.
#[derive(Serialize, Deserialize)]
pub(super) struct HalfWay {
    person: PersonId,
    /// A digest of the password's hash, so that a change of password ends the wait.
    password: String,
}

impl Ticket for HalfWay {
    const KIND: &str = "half way";
    const LIFE: i64 = 600;
}

fn password_digest(account: &Account) -> String {
    secret::digest(account.password.as_deref().unwrap_or_default())
}

pub(super) fn require_enabled(identity: &Identity) -> Result<()> {
    if identity.config.sign_in.passwords {
        return Ok(());
    }
    Err(Code::AccessDenied.because("Local accounts are turned off on this server."))
}

pub async fn with_password(identity: &Identity, browser: &str, guess: &Guess<'_>) -> Result<Step> {
    require_enabled(identity)?;
    let Some(account) = password::check(identity, guess).await? else {
        return Ok(Step::Wrong);
    };
    let half_way = HalfWay {
        person: account.person.id,
        password: password_digest(&account),
    };
    let now = identity.clock.now();
    let signing_in = identity
        .store
        .transact(Scope::Person(half_way.person), async |tx| {
            // The password may have been changed while it was being hashed.
            let Some((account, factors)) = half_way.account(tx).await? else {
                return Ok(Step::Wrong);
            };
            let step = if factors.any() {
                tx.put_ticket(browser, Some(half_way.person), &half_way, now);
                Step::NeedsFactor
            } else {
                Step::Done(admit(identity, tx, browser, &account, "password", now))
            };
            Ok(step)
        });
    signing_in.await
}

impl HalfWay {
    async fn account(&self, db: &mut impl Read) -> Result<Option<(Account, Factors)>> {
        let stands = |a: &Account| !a.person.disabled && password_digest(a) == self.password;
        match accounts::get(db, self.person).await?.filter(stands) {
            Some(account) => Ok(Some((account, accounts::factors(db, self.person).await?))),
            None => Ok(None),
        }
    }
}

/// The account whose password this browser has just given, with its factors.
pub async fn half_way(
    db: &mut impl Read,
    browser: &str,
    now: Timestamp,
) -> Result<Option<(Account, Factors)>> {
    match tickets::get::<HalfWay>(db, browser, now).await? {
        Some(half_way) => half_way.account(db).await,
        None => Ok(None),
    }
}

/// Finishes with a code from an authenticator app, or a recovery code. Counting, checking and
/// spending are one transaction, so neither a code nor a guess can be used twice.
pub async fn with_code(
    identity: &Identity,
    browser: &str,
    typed: &str,
) -> Result<Option<SignedIn>> {
    require_enabled(identity)?;
    let lapsed = || Code::ExpiredToken.because("That took too long. Sign in again.");
    let now = identity.clock.now();
    let waiting = tickets::get::<HalfWay>(&mut identity.store.read().await?, browser, now).await?;
    let person = waiting.ok_or_else(lapsed)?.person;
    let signing_in = identity.store.transact(Scope::Person(person), async |tx| {
        let (account, mut factors) = half_way(tx, browser, now)
            .await?
            .filter(|(account, _)| account.person.id == person)
            .ok_or_else(lapsed)?;
        let code = normal_code(typed);

        // Only someone who has the password can use these up, and a new password starts them afresh.
        let is_totp = code.bytes().all(|byte| byte.is_ascii_digit());
        let method = if is_totp { "totp" } else { "recovery_code" };
        let subject = format!("{method} {person} {}", password_digest(&account));
        let throttles = [
            Throttle::new(&subject, 5, 900),
            Throttle::new(&format!("{subject} today"), 20, 86_400),
        ];
        throttle::check_in(tx, &throttles, now).await?;

        let is_right = if is_totp {
            totp::spend(identity, person, &mut factors, &code, now)?
        } else {
            recovery::spend(identity, person, &mut factors, &code)
        };
        let signed_in = if is_right {
            tx.put_factors(person, &factors);
            Some(admit(identity, tx, browser, &account, method, now))
        } else {
            throttle::count_in(tx, &throttles, now);
            None
        };
        Ok(signed_in)
    });
    signing_in.await
}

/// A code without the spaces, dashes and capitals that people type and apps copy.
pub(super) fn normal_code(typed: &str) -> String {
    let kept = typed.chars().filter(char::is_ascii_alphanumeric);
    kept.map(|c| c.to_ascii_lowercase()).collect()
}

pub(super) fn admit(
    identity: &Identity,
    tx: &mut Tx,
    browser: &str,
    account: &Account,
    method: &str,
    now: Timestamp,
) -> SignedIn {
    tx.delete_ticket::<HalfWay>(browser);
    SignedIn {
        session: session::start(tx, account.person.id, method, now, now),
        mark: password::mark(identity, account),
    }
}
