//! `per_day_price`: one box, and the charges beside the prices.

use super::KindForm;
use crate::present::facts::FactWords;
use crate::terms::{Facts, Term};

pub struct PerDayPrice;

impl KindForm for PerDayPrice {
    fn fact_words(&self, term: &Term, facts: &mut Facts) -> Vec<FactWords> {
        let prices = facts.scalars(&term.fact, &term.domain);
        let name = term.further_fact("charges");
        let charges = facts.money(name).map(|charges| FactWords {
            name: name.to_owned(),
            label: "Taxes and required fees".to_owned(),
            value: charges.to_string(),
            place: None,
        });
        let prices = prices.map(|prices| FactWords::of(term, term.list_words(&prices, "and")));
        prices.into_iter().chain(charges).collect()
    }
}
