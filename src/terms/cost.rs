//! The most that some entries, or one operation, can cost. Pages, the fresh sign-in and reports
//! all ask here, and the gate holds each operation's fees to the same figures.
//!
//! Money goes in two ways:
//!
//! - The *price* of a priced `commit` or `reverse` is drawn from `limits.total`. That also covers
//!   the action's other money terms: cancelling a booking costs no more than the booking.
//! - A *fee* is money that no total covers. It is a money term on an effect with no price, or on a
//!   hold, which draws nothing from the total, or one that its type marks as an extra. It can be
//!   charged once for each effect that the count allows.

use serde_json::{Map, Value};

use super::{
    catalog::{Action, Class, Type},
    entry::Entry,
    facts::Facts,
    limits::Limits,
    members::Members,
    money::Money,
    scalar::Scalar,
    term::{Charge, Setting, Term},
};

/// A worst case, with the parts that it is made of.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Cost {
    /// The total of each entry that can buy something, or the price of the operation.
    pub prices: Vec<Money>,
    /// None of them is zero.
    pub fees: Vec<Fee>,
    /// The labels of extras that no term bounds. The person approves each operation that has one,
    /// so they are in no figure until then.
    pub asked_about: Vec<String>,
    /// The labels of actions whose effect and cost we cannot tell.
    pub opaque: Vec<String>,
    /// The person has yet to fill in a limit that the cost depends on.
    pub unset: bool,
    /// Something with a price can be held.
    pub holds: bool,
    /// Some action changes something.
    pub effects: bool,
}

/// Money that one term lets one action cost, beside any total.
#[derive(Debug, Clone, PartialEq)]
pub struct Fee {
    /// The label of the term.
    pub label: String,
    /// The label of the action.
    pub action: String,
    /// The most for one operation, in each currency. `None` if nothing bounds it.
    pub each: Option<Vec<Money>>,
    pub times: u64,
}

impl Cost {
    /// Entries add up, so splitting a request does not make it look cheaper.
    pub fn of_entries<'a>(entries: impl IntoIterator<Item = &'a Entry>) -> Self {
        Self::of_members(entries.into_iter().map(Entry::members))
    }

    pub(crate) fn of_members<'a>(entries: impl IntoIterator<Item = &'a Members>) -> Self {
        let mut cost = Self::default();
        entries.into_iter().for_each(|entry| cost.add_entry(entry));
        cost
    }

    /// From the facts of an operation, an approval or an attempt. A price or a fee that they do not
    /// state has no limit.
    pub fn of_operation(ty: &Type, action: &str, facts: &Map<String, Value>) -> Self {
        let mut cost = Self::default();
        let Some(action) = ty.action(action) else {
            cost.opaque.push(action.to_owned());
            return cost;
        };
        cost.note(action);
        let (price, mut facts) = (action.price_in(facts), Facts::new(facts));
        match price {
            Some(price) if action.spends() => cost.prices.push(price),
            None if action.spends() => cost.add_fee("Price", action, None, 1),
            _ => {}
        }
        let mut counted = Vec::new();
        for term in ty.terms.iter().filter(|term| term.is_fee_for(action)) {
            let unstated_extra = term.charge == Charge::Extra && !facts.is_stated(&term.fact);
            if unstated_extra || counted.contains(&&term.fact) {
                continue;
            }
            counted.push(&term.fact);
            let each = term.stated_fee(action, &mut facts);
            let each = each.or_else(|| own_price(term, action, price));
            cost.add_fee(&term.fact_label, action, each, 1);
        }
        cost
    }

    /// The sum of the prices and the fees, in each currency that has one. `None` if there is no
    /// limit. Opaque actions may cost more.
    pub fn most(&self) -> Option<Vec<Money>> {
        let mut parts = self.prices.clone();
        for fee in &self.fees {
            for each in fee.each.as_ref()? {
                let minor = each.minor().checked_mul(fee.times.try_into().ok()?)?;
                parts.push(Money::new(each.currency(), minor));
            }
        }
        sum(parts)
    }

    /// Whether it can pass a threshold. Nothing is converted, so the threshold of a currency that is
    /// not listed is zero. A cost that has no limit, or that we cannot tell, is above any.
    pub fn is_above(&self, thresholds: &[Money]) -> bool {
        let is_known = !self.unset && self.opaque.is_empty();
        let most = self.most().filter(|_| is_known);
        most.is_none_or(|most| exceeds(&most, thresholds))
    }

    fn add_entry(&mut self, entry: &Members) {
        let Limits {
            count,
            total,
            // These can only stop an entry sooner.
            calls: _,
            attempts: _,
            concurrent: _,
        } = &entry.limits;
        let actions = || entry.ty.actions_in(&entry.actions);
        if actions().any(Action::spends) {
            self.prices.extend(total);
            self.unset |= total.is_none();
        }
        for action in actions() {
            self.note(action);
            let terms = entry.group().iter();
            for (term, setting) in terms.filter(|(term, _)| term.is_fee_for(action)) {
                let cap = term.fee_cap(setting, action);
                let each = cap.or_else(|| own_price(term, action, *total));
                let times = count.get(&action.name);
                match (setting, times) {
                    (None, _) if !term.optional => self.unset = true,
                    (None, _) if term.charge == Charge::Extra => {
                        push_new(&mut self.asked_about, &term.fact_label);
                    }
                    _ if each.as_ref().is_some_and(Vec::is_empty) => {}
                    (_, None) => self.unset = true,
                    (_, Some(&times)) => self.add_fee(&term.label, action, each, times),
                }
            }
        }
    }

    fn note(&mut self, action: &Action) {
        self.effects |= action.class.is_effect();
        self.holds |= action.priced && !action.spends();
        if action.opaque {
            push_new(&mut self.opaque, &action.label);
        }
    }

    fn add_fee(&mut self, label: &str, action: &Action, each: Option<Vec<Money>>, times: u64) {
        if each.as_ref().is_none_or(|amounts| !amounts.is_empty()) {
            self.fees.push(Fee {
                label: label.to_owned(),
                action: action.label.clone(),
                each,
                times,
            });
        }
    }
}

/// The bound on a hold's fee where no term gives one: cancelling a hold costs no more than the
/// thing that was held.
fn own_price(term: &Term, action: &Action, price: Option<Money>) -> Option<Vec<Money>> {
    let price = price.filter(|_| action.priced && term.charge != Charge::Extra)?;
    sum([price])
}

impl Action {
    /// The price that the facts of one of its operations state. `None` if it has none.
    pub fn price_in(&self, facts: &Map<String, Value>) -> Option<Money> {
        self.priced
            .then(|| Facts::new(facts).money(&self.price_fact))?
    }

    /// Whether its price is drawn from `limits.total`, which a hold's is not.
    pub fn spends(&self) -> bool {
        self.priced && self.class != Class::Prepare
    }
}

impl Term {
    /// Whether it bounds money that `action` can cost beside any total.
    pub(super) fn is_fee_for(&self, action: &Action) -> bool {
        let is_fee = match self.charge {
            Charge::None => self.nested.iter().any(|term| term.is_fee_for(action)),
            Charge::Price => !action.priced,
            Charge::Fee => !action.spends(),
            Charge::Extra => true,
        };
        is_fee && action.class.is_effect() && self.applies_to(&action.name)
    }

    /// The most that `setting` lets one operation be charged. `None` if there is no limit.
    pub(super) fn fee_cap(&self, setting: Option<&Setting>, action: &Action) -> Option<Vec<Money>> {
        let bound = setting?.bound()?;
        let mut parts = bound.highest_amounts()?;
        for (term, setting) in bound.groups().into_iter().flat_map(|group| group.iter()) {
            if term.is_fee_for(action) {
                parts.extend(term.fee_cap(setting, action)?);
            }
        }
        sum(parts)
    }

    /// What the facts say that one operation is charged. The amounts of a list add up.
    pub(super) fn stated_fee(&self, action: &Action, facts: &mut Facts) -> Option<Vec<Money>> {
        if self.nested.is_empty() {
            let amounts = facts.scalars(self.kind.rules().fee_fact(self), &self.domain)?;
            return sum(amounts.iter().filter_map(Scalar::money));
        }
        let groups = facts.groups(&self.fact, |_, facts| {
            let fees = self.nested.iter().filter(|term| term.is_fee_for(action));
            fees.map(|term| term.stated_fee(action, facts))
                .collect::<Vec<_>>()
        })?;
        let parts: Option<Vec<_>> = groups.into_iter().flatten().collect();
        sum(parts?.into_iter().flatten())
    }
}

/// One amount for each currency that does not come to zero. `None` if one is too large to count.
fn sum(amounts: impl IntoIterator<Item = Money>) -> Option<Vec<Money>> {
    let mut sums: Vec<Money> = Vec::new();
    for amount in amounts.into_iter().filter(|amount| amount.minor() != 0) {
        match sums
            .iter_mut()
            .find(|sum| sum.currency() == amount.currency())
        {
            Some(sum) => {
                *sum = Money::new(sum.currency(), sum.minor().checked_add(amount.minor())?)
            }
            None => sums.push(amount),
        }
    }
    Some(sums)
}

/// Whether any of some sums is above the limit in its currency, or has none there.
pub(super) fn exceeds(sums: &[Money], limits: &[Money]) -> bool {
    sums.iter()
        .any(|sum| !limits.iter().any(|limit| sum <= limit))
}

fn push_new(labels: &mut Vec<String>, label: &str) {
    if labels.iter().all(|known| known != label) {
        labels.push(label.to_owned());
    }
}
