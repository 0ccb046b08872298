//! An operation that the gate let through, and the rules for what is later said about it.

use jiff::Timestamp;
use serde::{Deserialize, Serialize, Serializer};
use serde_json::{Map, Value};

use super::{AttemptId, GrantId, Path, PersonId, TokenKey};
use crate::clock::Seconds;
use crate::jose::Thumbprint;
use crate::secret;
use crate::terms::{Class, Money};
use crate::wire::{self, AttemptState, Flag, Operation, OutcomeState, Report, Reporter};

/// Seconds after which an effect must not be submitted.
pub const SUBMIT_WITHIN: i64 = 30;
/// Seconds without a report after which a pending effect reads as unknown.
pub const SILENCE: i64 = 120;

#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Attempt {
    pub id: AttemptId,
    pub person: PersonId,
    /// The delegations that it counts against.
    pub path: Path,
    pub class: Class,
    /// See [`idempotency_digest`]. Absent on a read without a key.
    #[serde(rename = "slot", default, skip_serializing_if = "Option::is_none")]
    pub idempotency_digest: Option<String>,
    /// A digest of the whole operation, to tell a retry from a reused key.
    pub fingerprint: String,
    /// The token that it came with, so that a retry is known after the token's row has gone.
    pub token: TokenKey,
    /// The key that it was made with.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key: Option<Thumbprint>,
    /// What it costs, in the entry's currency: the price at the gate until a total is confirmed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub price: Option<Money>,
    /// A report has stated its total, so a later one can only raise it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub total_reported: bool,
    /// As stored. [`Attempt::shown`] accounts for the time that has passed.
    pub record: Record,
}

/// What is stored of an attempt for its receipt. [`wire::Attempt`] describes each member, and can
/// change without changing what is stored.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Record {
    pub state: AttemptState,
    pub grant_id: GrantId,
    pub version: u32,
    pub actor: String,
    pub service: String,
    pub entry_id: String,
    #[serde(rename = "type")]
    pub type_name: String,
    pub action: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub idempotency_key: Option<String>,
    pub facts: wire::CheckedFacts,
    pub data: wire::DeclaredData,
    pub created_at: Timestamp,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reserved: Option<wire::Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub total: Option<wire::Amount>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reference: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversible_until: Option<Timestamp>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub approval_id: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverses: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reversed_by: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub written_off: bool,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub flags: Vec<Flag>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub reports: Vec<Report>,
}

/// Names one service's use of one idempotency key in one grant. It begins with the grant's time,
/// so that the keys in use lie together in their index.
pub fn idempotency_digest(grant: GrantId, service: &str, key: &str) -> String {
    let whole = format!("{grant}\n{service}\n{key}");
    [&whole[..13], &secret::digest(&whole)[..27]].concat()
}

/// A digest of a whole operation. Facts that no term uses count too, since they may be what tells
/// two hotels apart. How an amount is written does not.
pub fn fingerprint(operation: &Operation) -> String {
    let Operation {
        type_name,
        id,
        action,
        facts,
        data,
        reverses,
    } = operation;
    let whole = (type_name, id, action, Sorted(facts), data, reverses);
    secret::digest(serde_json::to_vec(&whole).expect("an operation is plain JSON"))
}

/// An object with its members in order of name, at every depth.
struct Sorted<'a>(&'a Map<String, Value>);

/// The value of the member with this name.
struct Member<'a>(&'a str, &'a Value);

impl Serialize for Sorted<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut members: Vec<_> = self.0.iter().collect();
        members.sort_unstable_by_key(|(name, _)| *name);
        serializer.collect_map(
            members
                .into_iter()
                .map(|(name, value)| (name, Member(name, value))),
        )
    }
}

impl Serialize for Member<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match *self {
            Self(_, Value::Object(members)) => Sorted(members).serialize(serializer),
            Self(name, Value::Array(items)) => {
                serializer.collect_seq(items.iter().map(|item| Self(name, item)))
            }
            Self("amount", Value::String(amount)) if amount.contains('.') => {
                serializer.serialize_str(amount.trim_end_matches('0').trim_end_matches('.'))
            }
            Self(_, plain) => plain.serialize(serializer),
        }
    }
}

/// A statement about an outcome, checked.
#[derive(Debug, Clone)]
pub struct Settlement {
    pub by: Reporter,
    pub state: OutcomeState,
    pub reference: Option<String>,
    pub total: Option<Money>,
    pub reversible_until: Option<Timestamp>,
    pub reason: Option<String>,
}

impl Attempt {
    /// Silence never reads as failed or as booked.
    pub fn state(&self, now: Timestamp) -> AttemptState {
        match self.record.state {
            AttemptState::Pending if now >= self.record.created_at.plus(SILENCE) => {
                AttemptState::Unknown
            }
            state => state,
        }
    }

    pub fn is_unsettled(&self) -> bool {
        matches!(
            self.record.state,
            AttemptState::Pending | AttemptState::Unknown
        )
    }

    /// Whether it is an effect that happened and has not been undone.
    pub fn stands(&self) -> bool {
        self.record.state == AttemptState::Confirmed && self.record.reversed_by.is_none()
    }

    pub fn shown(&self, now: Timestamp) -> wire::Attempt {
        let Record {
            state: _,
            grant_id,
            version,
            actor,
            service,
            entry_id,
            type_name,
            action,
            idempotency_key,
            facts,
            data,
            created_at,
            reserved,
            total,
            reference,
            reversible_until,
            approval_id,
            reverses,
            reversed_by,
            written_off,
            flags,
            reports,
        } = self.record.clone();
        wire::Attempt {
            attempt_id: self.id.to_string(),
            state: self.state(now),
            grant_id: grant_id.to_string(),
            delegation_id: self.path.last().to_string(),
            version,
            actor,
            service,
            entry_id,
            type_name,
            action,
            idempotency_key,
            facts,
            data,
            created_at,
            reserved,
            total,
            reference,
            reversible_until,
            approval_id,
            reverses,
            reversed_by,
            written_off,
            flags,
            reports,
        }
    }

    /// Which attempt it is and its state, with nothing of what was booked.
    pub fn shown_bare(&self, now: Timestamp) -> wire::Attempt {
        wire::Attempt {
            facts: wire::CheckedFacts::default(),
            data: wire::DeclaredData::default(),
            reserved: None,
            total: None,
            reference: None,
            reversible_until: None,
            reports: Vec::new(),
            ..self.shown(now)
        }
    }

    /// What it takes from `limits.total`, in minor units. A hold takes nothing.
    pub fn charge(&self) -> i64 {
        match self.class {
            Class::Read | Class::Prepare => 0,
            Class::Commit | Class::Reverse => self.price.map_or(0, |price| price.minor()),
        }
    }

    /// The attempt after a statement about it, or `None` if that tells nothing new.
    ///
    /// States only move forward, so a late or repeated statement is harmless. A repeat may add what
    /// the first left out, and may raise the total.
    pub fn settled(&self, said: &Settlement, now: Timestamp) -> Option<Self> {
        let state = match said.state {
            OutcomeState::Unknown => AttemptState::Unknown,
            OutcomeState::Failed => AttemptState::Failed,
            OutcomeState::Confirmed => AttemptState::Confirmed,
        };
        if !self.class.is_effect() || state < self.record.state {
            return None;
        }
        let advances = state > self.record.state;
        let mut next = self.clone();
        let record = &mut next.record;
        record.state = state;
        record.written_off &= !advances;
        if said.reference.is_some() && (advances || record.reference.is_none()) {
            record.reference.clone_from(&said.reference);
        }
        record.reversible_until = record.reversible_until.or(said.reversible_until);
        if state == AttemptState::Confirmed {
            if self.record.state == AttemptState::Failed {
                next.flag(Flag::ConfirmedAfterFailed);
            }
            if let Some(total) = said.total {
                next.confirm_total(total);
            }
        }
        if next.record == self.record && next.total_reported == self.total_reported {
            return None;
        }
        if advances {
            let (by, reason) = (said.by, said.reason.clone());
            next.record.reports.push(Report {
                by,
                state: said.state,
                at: now,
                reason,
            });
        }
        Some(next)
    }

    /// The attempt once its person has stopped waiting. `None` unless it is unknown and blocking.
    pub fn written_off(&self, now: Timestamp) -> Option<Self> {
        if self.state(now) != AttemptState::Unknown || self.record.written_off {
            return None;
        }
        let mut next = self.clone();
        next.record.state = AttemptState::Unknown;
        next.record.written_off = true;
        let (by, state) = (Reporter::Person, OutcomeState::Unknown);
        next.record.reports.push(Report {
            by,
            state,
            at: now,
            reason: None,
        });
        Some(next)
    }

    /// The attempt with its silence recorded. `None` unless it is pending and overdue.
    pub fn overdue(&self, now: Timestamp) -> Option<Self> {
        let record = Record {
            state: self.state(now),
            ..self.record.clone()
        };
        (record.state != self.record.state).then(|| Self {
            record,
            ..self.clone()
        })
    }

    fn confirm_total(&mut self, total: Money) {
        let first = !std::mem::replace(&mut self.total_reported, true);
        match self.price {
            // Money is never converted, so the price at the gate stays counted.
            Some(price) if price.currency() != total.currency() => self.flag(Flag::OtherCurrency),
            Some(price) if total.minor() < price.minor() && !first => return,
            Some(price) => {
                let reserved = self
                    .record
                    .reserved
                    .as_ref()
                    .and_then(|r| Money::try_from(r).ok());
                if total.minor() > reserved.unwrap_or(price).minor() {
                    self.flag(Flag::TotalAboveReserved);
                }
                self.price = Some(total);
            }
            None => {}
        }
        self.record.total = Some(total.into());
    }

    fn flag(&mut self, flag: Flag) {
        if !self.record.flags.contains(&flag) {
            self.record.flags.push(flag);
        }
    }
}

#[cfg(test)]
mod tests {
    /// These digests are stored. With another form, a retry after an upgrade would act twice.
    #[test]
    fn an_idempotency_digest_keeps_its_form() {
        let grant = "0194a1b2-c3d4-7e5f-8a6b-7c8d9e0f1a2b".parse().unwrap();
        let digest = super::idempotency_digest(grant, "hotels", "key-1");
        assert_eq!(digest, "0194a1b2-c3d49Wn4sjWG5oVNKfEa0M5FKCHiU-c");
    }
}
