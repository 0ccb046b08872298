//! Codes from an authenticator app (RFC 6238): six digits, every 30 seconds, one step either way.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::factors;
use super::local::normal_code;
use super::session::Session;
use crate::error::{Code, Error, Result};
use crate::grant::PersonId;
use crate::identity::Identity;
use crate::secret::{self, Sealed};
use crate::store::Read;
use crate::store::accounts::{Factors, TotpSecret};
use crate::store::tickets::{self, Ticket};

/// A secret that counts only once the person's app has shown a code for it.
#[derive(Serialize, Deserialize)]
struct Unconfirmed(Sealed);

impl Ticket for Unconfirmed {
    const KIND: &str = "totp";
    const LIFE: i64 = 900;
}

/// A new secret, in the two forms that apps take.
pub struct Enrolment {
    /// An `otpauth:` URL.
    pub url: String,
    pub base32: String,
}

/// Makes a secret for this session to confirm.
pub async fn begin(identity: &Identity, session: &Session) -> Result<()> {
    factors::change(identity, session, async |tx, change| {
        let sealed = identity
            .vault
            .seal(&label(change.person), &secret::bytes::<20>())?;
        tx.put_ticket(
            &session.digest,
            Some(change.person),
            &Unconfirmed(sealed),
            change.now,
        );
        Ok(())
    })
    .await
}

/// The secret that this session has yet to confirm.
pub async fn enrolment(identity: &Identity, session: &Session) -> Result<Enrolment> {
    let sealed = unconfirmed(
        &mut identity.store.read().await?,
        session,
        identity.clock.now(),
    )
    .await?;
    let issuer = url::Url::parse(&identity.config.issuer).map_err(Error::internal)?;
    let totp = builder(identity, session.person.id, &sealed)?
        .with_issuer(Some(issuer.domain().unwrap_or("mandated")))
        .with_account_name(session.person.name.as_str())
        .build()
        .map_err(Error::internal)?;
    Ok(Enrolment {
        url: totp.to_url().map_err(Error::internal)?,
        base32: totp.secret().to_base32(),
    })
}

/// Turns the new secret on, in place of any other. `None` if the code is wrong, and otherwise any
/// new recovery codes.
pub async fn confirm(
    identity: &Identity,
    session: &Session,
    typed: &str,
) -> Result<Option<Vec<String>>> {
    let code = normal_code(typed);
    factors::finish_change(identity, session, async |tx, mut change| {
        let secret = unconfirmed(tx, session, change.now).await?;
        change.factors.totp = Some(TotpSecret {
            secret,
            used_step: 0,
        });
        if !spend(
            identity,
            change.person,
            &mut change.factors,
            &code,
            change.now,
        )? {
            return Ok(None);
        }
        tx.delete_ticket::<Unconfirmed>(&session.digest);
        Ok(Some(change.save(identity, tx, "totp_added")?))
    })
    .await
}

/// Also ends the person's other sessions, since one may be on the device that they have lost.
pub async fn remove(identity: &Identity, session: &Session) -> Result<()> {
    factors::change(identity, session, async |tx, mut change| {
        if change.factors.totp.take().is_some() {
            tx.delete_other_sessions(change.person, &session.digest);
            change.save(identity, tx, "totp_removed")?;
        }
        Ok(())
    })
    .await
}

/// Whether `code` is right and later than any accepted before (RFC 6238 §5.2). If so, it is spent.
pub(super) fn spend(
    identity: &Identity,
    person: PersonId,
    factors: &mut Factors,
    code: &str,
    now: Timestamp,
) -> Result<bool> {
    let Some(stored) = &mut factors.totp else {
        return Ok(false);
    };
    // After `mandated key reset` no code is right, and a password alone is still not enough.
    let Ok(totp) =
        builder(identity, person, &stored.secret).map(totp_rs::Builder::build_noncompliant)
    else {
        tracing::warn!(%person, "an authenticator app was sealed with another `key_file`");
        return Ok(false);
    };
    let step = totp.check(code, now.as_second().unsigned_abs());
    let step = step.filter(|step| *step > stored.used_step);
    stored.used_step = step.unwrap_or(stored.used_step);
    Ok(step.is_some())
}

async fn unconfirmed(db: &mut impl Read, session: &Session, now: Timestamp) -> Result<Sealed> {
    match tickets::get(db, &session.digest, now).await? {
        Some(Unconfirmed(sealed)) => Ok(sealed),
        None => Err(Code::ExpiredToken.because("This set-up is over. Start it again if need be.")),
    }
}

fn builder(identity: &Identity, person: PersonId, sealed: &Sealed) -> Result<totp_rs::Builder> {
    let secret = identity.vault.unseal(&label(person), sealed)?;
    Ok(totp_rs::Builder::new().with_skew(1).with_secret(secret))
}

pub(super) fn label(person: PersonId) -> String {
    format!("totp {person}")
}
