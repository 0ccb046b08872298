//! `exactly`: the fact is this one value.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, Kind, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    sheet::Sheet,
    term::Term,
    text::listed,
};

#[derive(Debug)]
pub struct Exactly;

#[derive(Debug, PartialEq, Serialize)]
struct Exact(Scalar);

impl Kind for Exactly {
    fn name(&self) -> &'static str {
        "exactly"
    }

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

    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        if let Some(current) = current.filter(|_| !sheet.free) {
            // Nothing is tighter than one value.
            return Some(current.json());
        }
        let value = sheet.scalar(
            "",
            &term.label,
            &term.domain,
            current.and_then(Bound::scalar),
        );
        match listed(term.domain.values.iter().map(|(_, label)| label), "or").as_str() {
            "" => sheet.optional(true),
            known => sheet.hint(format!("Type {known} to insist on it.")),
        }
        value.as_ref().map(Scalar::json)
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
