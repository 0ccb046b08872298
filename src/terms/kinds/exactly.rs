//! `exactly`: the fact is this one value.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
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
        &[Text, Boolean, Integer, Date, Instant, Money]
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
        let values = facts.scalars(&term.fact, &term.domain)?;
        let other = values.iter().find(|value| **value != self.0)?;
        // Asking for the other value asks for less than "any" would.
        let alone = values.iter().all(|value| value == other);
        Some(Breach {
            words: term.domain.words(other),
            remedy: alone.then(|| other.json()),
        })
    }

    fn words(&self, term: &Term) -> String {
        term.domain.words(&self.0)
    }

    fn scalar(&self) -> Option<&Scalar> {
        Some(&self.0)
    }
}
