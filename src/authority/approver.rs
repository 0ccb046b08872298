//! Whether a person may approve, and whether an amount needs a fresh sign-in. It is decided in the
//! transaction that approves, so no page can get around it. Denying and withdrawing never ask.

use std::collections::HashMap;

use jiff::Timestamp;
use serde_json::Value;

use super::Authority;
use crate::clock::Seconds;
use crate::config::SignIn;
use crate::error::{Code, Result};
use crate::grant::{Approval, PersonId};
use crate::store::Read;
use crate::store::accounts::{self, Account};
use crate::terms::{Currency, Entry, Money};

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
            return Err(Code::LoginRequired.because("this needs a fresh sign-in"));
        }
        Ok(())
    }

    pub(super) async fn check(
        self,
        authority: &Authority,
        db: &mut impl Read,
        stake: &Stake,
        now: Timestamp,
    ) -> Result<()> {
        let (config, account) = (
            &authority.config.sign_in,
            accounts::get(db, self.person).await?,
        );
        let roles = account.and_then(|account| Roles::of(&account, config));
        let roles = roles.ok_or_else(|| Code::AccessDenied.because("this account is disabled"))?;
        if !roles.delegate {
            return Err(Code::AccessDenied.because(NOT_A_DELEGATOR));
        }
        match &config.fresh_above {
            Some(limits) if stake.is_above(limits) => self.require_fresh(authority, now),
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

/// The most that an approval can cost, in minor units of each currency.
#[derive(Default)]
pub(super) struct Stake(HashMap<Currency, i64>);

impl Stake {
    /// Entries add up, so that splitting a request does not bring it under the limit.
    pub fn of_entries(entries: &[Entry]) -> Self {
        let mut stake = Self::default();
        for entry in entries {
            let limits = entry.limits();
            limits
                .total
                .into_iter()
                .for_each(|total| stake.add(total, 1));
            // The total binds only what is priced. A term such as a cancellation's fee can be
            // reached at each of the other effects.
            let is_priced =
                |name: &str| entry.ty().action(name).is_some_and(|action| action.priced);
            let unpriced = limits.count.iter().filter(|(action, _)| !is_priced(action));
            let effects = unpriced
                .map(|(_, count)| *count)
                .fold(0, u64::saturating_add);
            if let Value::Object(members) = entry.to_value() {
                amounts(members.values()).for_each(|amount| stake.add(amount, effects));
            }
        }
        stake
    }

    pub fn of_operation(approval: &Approval) -> Self {
        let (mut stake, facts) = (Self::default(), &approval.facts);
        match amounts(facts.get("total")).next() {
            Some(total) => stake.add(total, 1),
            None => amounts(facts.values()).for_each(|amount| stake.add(amount, 1)),
        }
        stake
    }

    fn add(&mut self, amount: Money, times: u64) {
        let times = i64::try_from(times).unwrap_or(i64::MAX);
        let sum = self.0.entry(amount.currency()).or_default();
        *sum = sum.saturating_add(amount.minor().saturating_mul(times));
    }

    /// Nothing is converted, so the limit of a currency that is not listed is zero.
    fn is_above(&self, limits: &[Money]) -> bool {
        self.0.iter().any(|(currency, minor)| {
            let limit = limits.iter().find(|limit| limit.currency() == *currency);
            *minor > limit.map_or(0, Money::minor)
        })
    }
}

/// The amounts among terms or facts, each of which may be a list.
fn amounts<'a>(values: impl IntoIterator<Item = &'a Value>) -> impl Iterator<Item = Money> {
    let each = |value: &'a Value| match value {
        Value::Array(list) => list.as_slice(),
        single => std::slice::from_ref(single),
    };
    let values = values.into_iter().flat_map(each);
    values.filter_map(|value| serde::Deserialize::deserialize(value).ok())
}
