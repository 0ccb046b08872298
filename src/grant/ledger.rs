//! What a delegation and everything below it have used.
//!
//! A tally is the sum of its attempts' present states. When an attempt changes, its old state is
//! taken out and its new one put in, so there is one rule for counting and none for transitions.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::Attempt;
use super::attempt::SILENCE;
use crate::terms::Entry;
use crate::wire::AttemptState;

/// By entry id.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Ledger(BTreeMap<String, Box<Tally>>);

#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Tally {
    /// Operations let through.
    pub calls: u64,
    /// Effects let through, failed ones too.
    pub attempts: u64,
    /// Effects that happened or may have, by action.
    pub held: BTreeMap<String, u64>,
    /// Effects that happened, by action.
    pub confirmed: BTreeMap<String, u64>,
    /// Money that is charged or reserved, in minor units of `currency`.
    pub spent: i64,
    /// That of the first price. It outlasts an amendment that drops the entry's priced actions.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub currency: Option<String>,
    /// Effects that are unsettled and not written off.
    pub open: u64,
    /// Those of them that were reported unknown.
    unknown: u64,
    /// The rest, by the second that they began in. Only a root keeps this. It has at most
    /// [`SILENCE`] keys, since an older one stops new effects.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pending: BTreeMap<i64, u64>,
}

static UNUSED: Tally = Tally {
    calls: 0,
    attempts: 0,
    held: BTreeMap::new(),
    confirmed: BTreeMap::new(),
    spent: 0,
    currency: None,
    open: 0,
    unknown: 0,
    pending: BTreeMap::new(),
};

impl Ledger {
    pub fn of(&self, entry: &str) -> &Tally {
        self.0.get(entry).map_or(&UNUSED, |tally| tally)
    }

    /// Operations let through under all entries.
    pub fn calls(&self) -> u64 {
        self.0.values().map(|tally| tally.calls).sum()
    }

    /// Counts an attempt as it is now, in place of how it was `before`.
    pub fn record(&mut self, before: Option<&Attempt>, attempt: &Attempt, is_root: bool) {
        let tally = self.0.entry(attempt.record.entry_id.clone()).or_default();
        if let Some(before) = before {
            tally.add(before, -1, is_root);
        }
        tally.add(attempt, 1, is_root);
    }
}

impl Tally {
    pub fn held(&self, action: &str) -> u64 {
        self.held.get(action).copied().unwrap_or(0)
    }

    /// Whether some effects are open, and not all that are held of this action are confirmed.
    pub fn is_waiting_for(&self, action: &str) -> bool {
        self.open > 0 && self.held.get(action) != self.confirmed.get(action)
    }

    /// Whether some effect's outcome is unknown, by report or by silence. Ask the root.
    pub fn is_blocked(&self, now: Timestamp) -> bool {
        let silent = |(began, _): (&i64, _)| now.as_second() - began >= SILENCE;
        self.unknown > 0 || self.pending.first_key_value().is_some_and(silent)
    }

    /// Whether the entry has ended because each effect of its highest class has used up its count in
    /// confirmed attempts.
    pub fn completes(&self, entry: &Entry) -> bool {
        if self.confirmed.is_empty() || !entry.ty().completes() {
            return false;
        }
        let rank = |action: &str| entry.ty().action(action).map(|action| action.class.rank());
        let counts = &entry.limits().count;
        let Some(highest) = counts.keys().map(|action| rank(action)).max() else {
            return false;
        };
        counts
            .iter()
            .filter(|(action, _)| rank(action) == highest)
            .all(|(action, limit)| self.confirmed.get(action).is_some_and(|done| done >= limit))
    }

    fn add(&mut self, attempt: &Attempt, sign: i64, is_root: bool) {
        fn step(count: &mut u64, sign: i64) {
            *count = count.saturating_add_signed(sign);
        }
        fn step_at<K: Ord + Clone>(counts: &mut BTreeMap<K, u64>, key: &K, sign: i64) {
            let count = counts.entry(key.clone()).or_default();
            step(count, sign);
            if *count == 0 {
                counts.remove(key);
            }
        }

        let record = &attempt.record;
        if self.currency.is_none() {
            self.currency = attempt
                .price
                .map(|price| price.currency().code().to_owned());
        }
        step(&mut self.calls, sign);
        if attempt.class.is_effect() {
            step(&mut self.attempts, sign);
        }
        match record.state {
            AttemptState::Recorded | AttemptState::Failed => return,
            AttemptState::Confirmed => step_at(&mut self.confirmed, &record.action, sign),
            AttemptState::Unknown if record.written_off => {}
            AttemptState::Unknown => {
                step(&mut self.open, sign);
                step(&mut self.unknown, sign);
            }
            AttemptState::Pending => {
                step(&mut self.open, sign);
                if is_root {
                    step_at(&mut self.pending, &record.created_at.as_second(), sign);
                }
            }
        }
        step_at(&mut self.held, &record.action, sign);
        self.spent = self.spent.saturating_add(sign * attempt.charge());
    }
}
