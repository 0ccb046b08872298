//! Whether a person may approve, and whether an amount needs a fresh sign-in. It is decided in the
//! transaction that approves, so no page can get around it. Denying and withdrawing never ask.

use jiff::Timestamp;

use super::{Authority, Rejection};
use crate::clock::Seconds;
use crate::config::SignIn;
use crate::error::Result;
use crate::grant::PersonId;
use crate::store::Read;
use crate::store::accounts::{self, Account};
use crate::terms::Cost;

/// A person at a page.
#[derive(Debug, Clone, Copy)]
pub struct Approver {
    pub person: PersonId,
    /// When they last proved who they are.
    pub signed_in_at: Timestamp,
}

impl Approver {
    /// `LoginRequired` unless they signed in a moment ago.
    pub fn require_fresh(self, authority: &Authority, now: Timestamp) -> Result<()> {
        if now
            > self
                .signed_in_at
                .plus(authority.config.sign_in.fresh_seconds)
        {
            return Err(Rejection::SignInTooOld.into());
        }
        Ok(())
    }

    pub(super) async fn check(
        self,
        authority: &Authority,
        db: &mut impl Read,
        cost: &Cost,
        now: Timestamp,
    ) -> Result<()> {
        let (config, account) = (
            &authority.config.sign_in,
            accounts::get(db, self.person).await?,
        );
        let roles = account.and_then(|account| Roles::of(&account, config));
        let roles = roles.ok_or(Rejection::AccountDisabled)?;
        if !roles.delegate {
            return Err(Rejection::NotADelegator.into());
        }
        match &config.fresh_above {
            Some(limits) if cost.is_above(limits) => self.require_fresh(authority, now),
            _ => Ok(()),
        }
    }
}

pub const NOT_A_DELEGATOR: &str = "You are not in a group that may approve what agents ask for. \
    You can still say no, and see and withdraw your grants. If you have just joined such a group, \
    sign out and in again.";

/// What a person may do beside seeing, denying and withdrawing.
#[derive(Debug, Clone, Copy)]
pub struct Roles {
    pub delegate: bool,
    pub administer: bool,
}

impl Roles {
    /// `None` if the account is disabled, or its way of signing in is no longer configured.
    pub fn of(account: &Account, config: &SignIn) -> Option<Self> {
        if account.person.disabled {
            return None;
        }
        let Some(membership) = &account.upstream else {
            return config.passwords.then_some(Self {
                delegate: true,
                administer: false,
            });
        };
        let upstream = config.upstream.as_ref()?;
        let is_in = |groups: &[String]| groups.iter().any(|g| membership.groups.contains(g));
        (upstream.issuer == membership.issuer).then(|| Self {
            delegate: upstream.delegate_groups.as_deref().is_none_or(is_in),
            administer: is_in(&upstream.admin_groups),
        })
    }
}
