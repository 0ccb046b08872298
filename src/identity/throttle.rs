//! Limits on guessing, shared by every node through the store.

use std::net::IpAddr;

use jiff::Timestamp;

use crate::clock::Seconds;
use crate::error::{Code, Result};
use crate::identity::Identity;
use crate::secret;
use crate::store::{Read, Tx, sessions};

/// So many failures of one subject within a window.
pub struct Throttle {
    subject: String,
    most: i64,
    seconds: i64,
}

impl Throttle {
    /// `subject` is stored only as a digest, since people type passwords into name fields.
    pub fn new(subject: &str, most: i64, seconds: i64) -> Self {
        Self {
            subject: secret::digest(subject),
            most,
            seconds,
        }
    }
}

/// What counts as one source. Whoever has one IPv6 address has its whole /64.
pub fn network(address: IpAddr) -> IpAddr {
    match address.to_canonical() {
        IpAddr::V6(v6) => IpAddr::V6((v6.to_bits() >> 64 << 64).into()),
        v4 => v4,
    }
}

/// `TooManyRequests` if any of `throttles` is used up.
pub async fn check(identity: &Identity, throttles: &[Throttle]) -> Result<()> {
    check_in(
        &mut identity.store.read().await?,
        throttles,
        identity.clock.now(),
    )
    .await
}

/// With [`count_in`], in a scope that all who count these throttles share, the limit is exact under any race.
pub async fn check_in(db: &mut impl Read, throttles: &[Throttle], now: Timestamp) -> Result<()> {
    for throttle in throttles {
        if let Some((failures, until)) = sessions::failures(db, &throttle.subject, now).await?
            && failures >= throttle.most
        {
            let minutes = (until.as_second() - now.as_second() + 59) / 60;
            let unit = if minutes == 1 { "minute" } else { "minutes" };
            return Err(Code::TooManyRequests
                .because(format!("Too many tries. Try again in {minutes} {unit}.")));
        }
    }
    Ok(())
}

pub async fn count_failure(identity: &Identity, throttles: &[Throttle]) -> Result<()> {
    let now = identity.clock.now();
    Ok(identity
        .store
        .write(|tx| count_in(tx, throttles, now))
        .await?)
}

pub fn count_in(tx: &mut Tx, throttles: &[Throttle], now: Timestamp) {
    for throttle in throttles {
        tx.count_failure(&throttle.subject, now, now.plus(throttle.seconds));
    }
}
