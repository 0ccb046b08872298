//! `one_of`: the fact is among these values.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, list_schema, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    money::Money,
    names::{Lookup, Thing},
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
};

#[derive(Debug)]
pub struct OneOf;

#[derive(Debug, Serialize)]
pub struct Among(pub Vec<Scalar>);

impl KindRules for OneOf {
    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Text, Boolean, Integer, Decimal, Date, Instant, Money]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let values = reader.filled_set(value, |reader, item| term.domain.read(reader, item))?;
        Some(Arc::new(Among(values)))
    }

    fn schema(&self, term: &Term) -> Value {
        list_schema(term.domain.schema())
    }

    fn relation(&self, _: &Term) -> &'static str {
        "only"
    }
}

impl Bound for Among {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| self.0.iter().all(|v| parent.0.contains(v)))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let mut others = Thing::stated(term, term.matching, facts)?;
        let allowed = Lookup::matching(&self.0, term.matching);
        others.retain(|thing| !allowed.has(thing));
        let words = others.first()?.words_beside(&self.0, &term.domain);
        let added = others.iter().map(|thing| thing.name_in(&term.domain));
        let remedy = self.0.iter().chain(added).map(Scalar::json).collect();
        Some(Breach::new(term, self, &words, Some(remedy)))
    }

    fn highest_amounts(&self) -> Option<Vec<Money>> {
        let amounts = || self.0.iter().filter_map(Scalar::money);
        let mut highest: Vec<Money> = Vec::new();
        for amount in amounts().filter(|amount| !amounts().any(|other| other > *amount)) {
            if !highest.contains(&amount) {
                highest.push(amount);
            }
        }
        Some(highest)
    }

    fn words(&self, term: &Term) -> String {
        term.list_words(&self.0, "or")
    }
}
