//! `per_day_price`: no day costs more than this, once required charges are spread over the days.
//!
//! The cap holds for each day and not for the average, and the parts must add up to the total,
//! so that no charge can stay out of the comparison.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    money::Money,
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::{Charge, Term},
};

#[derive(Debug)]
pub struct PerDayPrice;

#[derive(Debug, Serialize)]
struct Cap(Scalar);

impl KindRules for PerDayPrice {
    fn value_types(&self) -> &'static [ValueType] {
        &[ValueType::Money]
    }

    fn further_facts(&self) -> &'static [(&'static str, &'static str)] {
        &[
            ("charges", "required_charges"),
            ("total", "total"),
            ("from", "check_in"),
            ("until", "check_out"),
        ]
    }

    fn may_be_any(&self) -> bool {
        false
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        Some(Arc::new(Cap(term.domain.read(reader, value)?)))
    }

    fn schema(&self, term: &Term) -> Value {
        term.domain.schema()
    }

    fn relation(&self, _: &Term) -> &'static str {
        "at most"
    }

    fn charge(&self) -> Charge {
        Charge::Price
    }

    fn fee_fact<'a>(&self, term: &'a Term) -> &'a str {
        term.further_fact("total")
    }
}

impl Bound for Cap {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| self.0 <= parent.0)
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let dearest = Scalar::Money(dearest_day(term, facts)?);
        match dearest.partial_cmp(&self.0) {
            Some(order) if order.is_le() => None,
            order => {
                let (words, remedy) = (term.domain.words(&dearest), order.map(|_| dearest.json()));
                Some(Breach::new(term, self, &words, remedy))
            }
        }
    }

    fn words(&self, term: &Term) -> String {
        term.domain.words(&self.0)
    }

    /// Nothing here bounds the number of days.
    fn highest_amounts(&self) -> Option<Vec<Money>> {
        None
    }

    fn scalar(&self) -> Option<&Scalar> {
        Some(&self.0)
    }
}

/// The highest price with its share of the charges. Rounding the share up is exact against a cap
/// in whole minor units.
fn dearest_day(term: &Term, facts: &mut Facts) -> Option<Money> {
    let [charges_name, total_name] = ["charges", "total"].map(|key| term.further_fact(key));
    let prices = facts.scalars(&term.fact, &term.domain);
    let (charges, total) = (facts.money(charges_name), facts.money(total_name));
    let prices: Vec<Money> = prices?.iter().filter_map(Scalar::money).collect();
    let (fact, days) = (&term.fact, i64::try_from(prices.len()).ok()?);
    if let Some(stay) = days_between(term, facts).filter(|&stay| stay != days) {
        facts.inconsistent(format!(
            "`{fact}` has {days} prices, but the dates span {stay} days."
        ));
    }

    let (charges, total) = (charges?, total?);
    let currency = total.currency();
    let parts = || prices.iter().chain([&charges]);
    if parts().any(|part| part.currency() != currency) {
        let message = format!(
            "`{fact}`, `{charges_name}` and `{total_name}` differ in currency. A charge in another \
             currency is a fact of its own, such as a hotel's `due_at_property`."
        );
        facts.inconsistent(message);
        return None;
    }
    let sum = Money::new(currency, parts().map(Money::minor).sum());
    if sum != total {
        facts.inconsistent(format!(
            "`{fact}` and `{charges_name}` add up to {sum}, but `{total_name}` is {total}."
        ));
    }
    let highest = prices.iter().map(Money::minor).max()?;
    Some(Money::new(
        currency,
        highest + (charges.minor() + days - 1) / days,
    ))
}

/// The dates have terms of their own, which may be open. They count here when both are stated.
fn days_between(term: &Term, facts: &mut Facts) -> Option<i64> {
    let names = ["from", "until"].map(|key| term.further_fact(key));
    if !names.iter().all(|name| facts.is_stated(name)) {
        return None;
    }
    match names.map(|name| facts.scalar(name, ValueType::Date)) {
        [Some(Scalar::Date(from)), Some(Scalar::Date(until))] => {
            Some(from.duration_until(until).as_hours() / 24)
        }
        _ => None,
    }
}
