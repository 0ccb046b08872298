//! What a grant has used, and what is left.
//!
//! Nothing is called "left" unless it can still be used. Money that a total does not count, such as
//! a fee or a charge in another currency, is shown beside it.

use jiff::Timestamp;

use crate::app::App;
use crate::error::Result;
use crate::grant::{Attempt, Chain, Policy};
use crate::pages::activity::{fees_of, money};
use crate::pages::labels::which_entry;
use crate::pages::view::{Badge, Tone, counted, names};
use crate::present::amounts;
use crate::store::{attempts, listings};
use crate::terms::{Action, Catalog, Class, Cost, Entry, Money};
use crate::wire::{AttemptState, Flag};

/// The most effects that are read to explain one grant's sums. The sums of totals and counts come
/// from the ledger, and are always whole.
const EXPLAINED: u32 = 300;

/// One limit of one entry, or its fees.
pub struct Used {
    pub label: String,
    /// `EUR 990.00 of EUR 1,050.00`.
    pub words: String,
    /// Says that the figure is not the whole truth. The notes say why.
    pub mark: Option<Badge>,
    pub left: String,
    /// How much of the limit is taken, and the limit.
    pub bar: Option<(u64, u64)>,
    pub notes: Vec<String>,
    pub is_money: bool,
}

/// The effects of a branch that happened or still may.
#[derive(Default)]
pub struct Effects {
    /// Those in flight, then those that are no holds, then holds. In each group, newest first.
    pub standing: Vec<Attempt>,
    /// How many there are in all.
    pub count: u64,
    /// The attempts that undid some of them, under whichever grant.
    reversals: Vec<Attempt>,
}

impl Effects {
    /// Those under the leaf of `chain`.
    pub async fn load(app: &App, chain: &Chain) -> Result<Self> {
        let (leaf, ledger) = (chain.leaf(), &chain.links[chain.links.len() - 1].ledger);
        let counts = leaf
            .entries
            .iter()
            .flat_map(|entry| ledger.of(entry.id()).held.values());
        let mut effects = Self {
            count: counts.sum(),
            ..Self::default()
        };
        if effects.count > 0 {
            let mut db = app.store.read().await?;
            effects.standing = listings::effects(&mut db, &leaf.path, EXPLAINED).await?;
            let undoing = effects.standing.iter();
            let undoing =
                undoing.filter_map(|attempt| attempt.record.reversed_by.as_ref()?.parse().ok());
            for id in undoing.collect::<Vec<_>>() {
                effects.reversals.extend(attempts::get(&mut db, id).await?);
            }
        }
        Ok(effects)
    }

    fn of<'a>(&'a self, entry: &'a Entry) -> impl Iterator<Item = &'a Attempt> + Clone {
        (self.standing.iter()).filter(|attempt| attempt.record.entry_id == entry.id())
    }

    fn caveat(&self) -> Option<String> {
        (self.count > self.standing.len() as u64).then(|| {
            format!("This is worked out from {EXPLAINED} of its actions. The receipt's download has all.")
        })
    }
}

/// The actions that the leaf of `chain` could take now under one of its entries.
pub fn usable<'a>(
    chain: &Chain,
    entry: &'a Entry,
    policy: &Policy,
    now: Timestamp,
) -> Vec<&'a Action> {
    let (held, left) = (chain.held(policy, now), chain.allowance(entry));
    let held = held.iter().find(|held| held.id() == entry.id());
    let Some(held) = held.filter(|_| now < chain.leaf().live_until() && left.calls != Some(0))
    else {
        return Vec::new();
    };
    let has_room = |action: &Action| {
        left.attempts != Some(0) && left.count.get(&action.name).is_some_and(|left| *left > 0)
    };
    let actions = entry.ty().actions().iter();
    actions
        .filter(|action| held.has_action(&action.name))
        .filter(|action| !action.class.is_effect() || has_room(action))
        .collect()
}

/// The money that the leaf of `chain` could still spend under one of its entries.
pub fn spendable(chain: &Chain, entry: &Entry, usable: &[&Action]) -> Option<Money> {
    let can_buy = usable.iter().any(|action| action.spends());
    chain
        .money_left(entry)
        .filter(|left| can_buy && left.minor() > 0)
}

/// The limits of a grant's root. What happened and what may have happened both count, as they do
/// at the gate.
pub fn used(root: &Chain, effects: &Effects, policy: &Policy, now: Timestamp) -> Vec<Used> {
    let (entries, names) = (&root.leaf().entries, names(policy));
    let mut all = Vec::new();
    for entry in entries {
        let account = Account {
            root,
            entry,
            effects,
            usable: usable(root, entry, policy, now),
            for_now: match may_recover(root, entry, policy, now) {
                true => " for now",
                false => "",
            },
            catalog: policy.catalog(),
            now,
        };
        let prefix = match (entries.len(), which_entry(entry, entries, &names)) {
            (1, _) => String::new(),
            (_, Some(which)) => format!("{} ({which}): ", entry.ty().label()),
            (_, None) => format!("{}: ", entry.ty().label()),
        };
        let money = [account.spent(), account.fees(), account.holds()];
        all.extend(
            money
                .into_iter()
                .flatten()
                .chain(account.counts())
                .map(|used| Used {
                    label: format!("{prefix}{}", used.label),
                    ..used
                }),
        );
    }
    all
}

/// Whether an entry could get something back without an amendment: an effect in flight can fail, and
/// a ceiling can be raised.
fn may_recover(root: &Chain, entry: &Entry, policy: &Policy, now: Timestamp) -> bool {
    let has_ended =
        root.is_withdrawn() || entry.expires_at() <= now || root.is_completed(entry.id());
    let is_capped = |action: &String| !root.ceilings_allow(entry.id(), action, policy);
    let is_open = root.root().ledger.of(entry.id()).open > 0;
    !has_ended && (is_open || entry.actions().iter().any(is_capped))
}

/// One entry of a grant's root, with what was done under it.
struct Account<'a> {
    root: &'a Chain,
    entry: &'a Entry,
    effects: &'a Effects,
    usable: Vec<&'a Action>,
    /// Ends a statement that nothing is left, where that may change by itself.
    for_now: &'static str,
    catalog: &'a Catalog,
    now: Timestamp,
}

impl Account<'_> {
    fn actions(&self) -> impl Iterator<Item = &Action> {
        let all = self.entry.ty().actions().iter();
        all.filter(|action| self.entry.has_action(&action.name))
    }

    fn spent(&self) -> Option<Used> {
        let (entry, total) = (self.entry, self.entry.limits().total?);
        let taken = self.root.root().ledger.of(entry.id()).spent;
        if taken == 0 && !self.actions().any(Action::spends) {
            return None;
        }
        let amount = |minor| Money::new(total.currency(), minor);
        let charges = || {
            self.effects
                .of(entry)
                .filter(|attempt| attempt.charge() > 0)
        };
        let sum = |is_meant: fn(&Attempt) -> bool| -> i64 {
            charges()
                .filter(|attempt| is_meant(attempt))
                .map(Attempt::charge)
                .sum()
        };
        let (open, undone) = (
            sum(Attempt::is_unsettled),
            sum(|a| a.record.reversed_by.is_some()),
        );

        let mut notes = Vec::new();
        if open > 0 {
            notes.push(format!("{} of that is in flight or unknown.", amount(open)));
        }
        if undone > 0 {
            let fees = match self.fees_for_undoing().as_slice() {
                [] => String::new(),
                fees => format!(", for a fee of {}", amounts(fees)),
            };
            notes.push(format!(
                "{} more was spent and later undone{fees}. Any refund comes from the service, and this grant cannot spend it again.",
                amount(undone)
            ));
        }
        let has = |attempt: &&Attempt, flag| attempt.record.flags.contains(&flag);
        let foreign: Vec<_> = charges().filter(|a| has(a, Flag::OtherCurrency)).collect();
        notes.extend(foreign.iter().filter_map(|attempt| {
            let (charged, counted) = (money(attempt.record.total.as_ref()?), attempt.price?);
            Some(format!(
                "The service says that it charged {charged}. Nothing is converted, so that is counted here as the {counted} that was checked."
            ))
        }));
        let is_above =
            taken > total.minor() || charges().any(|a| has(&a, Flag::TotalAboveReserved));
        if taken > total.minor() {
            notes.push(format!(
                "That is {} above the limit.",
                amount(taken - total.minor())
            ));
        } else if is_above {
            notes.push("The service charged more than the price that was checked.".to_owned());
        }
        notes.extend(self.effects.caveat());
        Some(Used {
            label: if open > 0 {
                "Spent, or may have been"
            } else {
                "Spent"
            }
            .to_owned(),
            words: format!("{} of {total}", amount(taken - undone)),
            mark: match (foreign.is_empty(), is_above) {
                (false, _) => Some(Tone::Warning.badge("Charged in another currency")),
                (true, true) => Some(Tone::Warning.badge("More than allowed")),
                (true, false) => None,
            },
            left: match spendable(self.root, entry, &self.usable) {
                Some(left) => format!("{left} left"),
                None => format!("Nothing more can be spent{}", self.for_now),
            },
            bar: Some((
                (taken - undone).unsigned_abs(),
                total.minor().unsigned_abs(),
            )),
            notes,
            is_money: true,
        })
    }

    /// What the reversals of this entry's effects cost.
    fn fees_for_undoing(&self) -> Vec<Money> {
        let undoes_one = |reversal: &&Attempt| {
            let id = Some(reversal.id.to_string());
            self.effects
                .of(self.entry)
                .any(|own| own.record.reversed_by == id)
        };
        let reversals = self.effects.reversals.iter().filter(undoes_one);
        sum(reversals.flat_map(|reversal| {
            let ty = self.catalog.get(&reversal.record.type_name);
            ty.map(|ty| fees_of(&reversal.shown(self.now), ty))
                .unwrap_or_default()
        }))
    }

    /// What was charged beside any total.
    fn fees(&self) -> Option<Used> {
        let each = |attempt: &Attempt| fees_of(&attempt.shown(self.now), self.entry.ty());
        let charging = self
            .effects
            .of(self.entry)
            .filter(|attempt| !each(attempt).is_empty());
        let fees = sum(charging.clone().flat_map(each));
        let open = charging.clone().any(Attempt::is_unsettled);
        let open = open.then(|| "That counts what is in flight or unknown.".to_owned());
        (!fees.is_empty()).then(|| Used {
            notes: open.into_iter().chain(self.effects.caveat()).collect(),
            ..Used::figure("Fees", amounts(&fees))
        })
    }

    /// A hold has a price, and takes none of it from the total.
    fn holds(&self) -> Option<Used> {
        let holds = self.effects.of(self.entry).filter(|attempt| {
            attempt.class == Class::Prepare
                && attempt.price.is_some()
                && attempt.record.reversed_by.is_none()
        });
        let prices = sum(holds.clone().filter_map(|attempt| attempt.price));
        let count = holds.clone().count() as u64;
        let fees = holds.clone().flat_map(|Attempt { record, .. }| {
            let cost = Cost::of_operation(self.entry.ty(), &record.action, &record.facts.to_map());
            cost.most().unwrap_or_default()
        });
        let fees = sum(fees);
        let notes = [
            Some("A hold is not a purchase. It uses up one of the holds allowed, and takes nothing from the total.".to_owned()),
            (!fees.is_empty()).then(|| format!("Cancelling what is held can cost up to {}.", amounts(&fees))),
            holds.clone().any(|attempt| attempt.record.state != AttemptState::Confirmed)
                .then(|| "That counts what is in flight or unknown.".to_owned()),
            self.effects.caveat(),
        ];
        let words = format!(
            "{}, priced {}",
            counted(count, "hold", "holds"),
            amounts(&prices)
        );
        (!prices.is_empty()).then(|| Used {
            notes: notes.into_iter().flatten().collect(),
            ..Used::figure("Held, not spent", words)
        })
    }

    fn counts(&self) -> Vec<Used> {
        let (tally, limits) = (
            self.root.root().ledger.of(self.entry.id()),
            self.entry.limits(),
        );
        let count = |label: &str, value: u64, most: u64, is_usable: bool| Used {
            left: match most.saturating_sub(value) {
                left if left > 0 && is_usable => format!("{left} left"),
                _ => format!("No more{}", self.for_now),
            },
            bar: Some((value, most)),
            is_money: false,
            ..Used::figure(label, format!("{value} of {most}"))
        };
        let actions = self.actions().filter_map(|action| {
            let (value, most) = (tally.held(&action.name), *limits.count.get(&action.name)?);
            let is_usable = self.usable.iter().any(|usable| usable.name == action.name);
            Some(count(&action.label, value, most, is_usable))
        });
        let can_try = self.usable.iter().any(|action| action.class.is_effect());
        let tries = (limits.attempts).map(|most| count("Tries", tally.attempts, most, can_try));
        let calls = limits.calls;
        let calls = calls.map(|most| count("Requests", tally.calls, most, !self.usable.is_empty()));
        actions.chain(tries).chain(calls).collect()
    }
}

impl Used {
    /// An amount that has no limit of its own.
    fn figure(label: &str, words: String) -> Self {
        Self {
            label: label.to_owned(),
            words,
            mark: None,
            left: String::new(),
            bar: None,
            notes: Vec::new(),
            is_money: true,
        }
    }
}

/// One amount for each currency.
fn sum(amounts: impl Iterator<Item = Money>) -> Vec<Money> {
    let cost = Cost {
        prices: amounts.collect(),
        ..Cost::default()
    };
    cost.most().unwrap_or(cost.prices)
}
