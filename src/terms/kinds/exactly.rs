//! `exactly`: the fact is this one value.

use std::{slice::from_ref, sync::Arc};

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    names::{Lookup, Thing},
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
};

#[derive(Debug)]
pub struct Exactly;

#[derive(Debug, PartialEq, Serialize)]
struct Exact(Scalar);

impl KindRules for Exactly {
    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Text, Boolean, Integer, Decimal, Date, Instant, Money]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        Some(Arc::new(Exact(term.domain.read(reader, value)?)))
    }

    fn schema(&self, term: &Term) -> Value {
        term.domain.schema()
    }

    fn relation(&self, _: &Term) -> &'static str {
        "exactly"
    }
}

impl Bound for Exact {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same(parent) == Some(self)
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let things = Thing::stated(term, term.matching, facts)?;
        let only = from_ref(&self.0);
        let allowed = Lookup::matching(only, term.matching);
        let other = things.iter().find(|thing| !allowed.has(thing))?;
        // Asking for the other value asks for less than "any" would.
        let name = other.name_in(&term.domain);
        let instead = Lookup::matching(from_ref(name), term.matching);
        let remedy = things
            .iter()
            .all(|thing| instead.has(thing))
            .then(|| name.json());
        Some(Breach::new(
            term,
            self,
            &other.words_beside(only, &term.domain),
            remedy,
        ))
    }

    fn words(&self, term: &Term) -> String {
        term.domain.words(&self.0)
    }

    fn scalar(&self) -> Option<&Scalar> {
        Some(&self.0)
    }
}
