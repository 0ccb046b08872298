//! `at_most` and `at_least`: the fact is on one side of this value, or equal to it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::{Charge, Term},
};

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Limit {
    AtMost,
    AtLeast,
}

#[derive(Debug, Serialize)]
#[serde(transparent)]
struct Edge(#[serde(skip)] Limit, Scalar);

impl Limit {
    /// False both ways round for amounts in different currencies.
    fn admits(self, edge: &Scalar, value: &Scalar) -> bool {
        match self {
            Self::AtMost => value <= edge,
            Self::AtLeast => value >= edge,
        }
    }
}

impl KindRules for Limit {
    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Integer, Decimal, Date, Instant, Money]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        Some(Arc::new(Edge(*self, term.domain.read(reader, value)?)))
    }

    fn schema(&self, term: &Term) -> Value {
        term.domain.schema()
    }

    fn charge(&self) -> Charge {
        match self {
            Self::AtMost => Charge::Fee,
            // A floor is on money that the person gets, such as a refund.
            Self::AtLeast => Charge::None,
        }
    }

    fn relation(&self, term: &Term) -> &'static str {
        let in_time = matches!(term.domain.value, ValueType::Date | ValueType::Instant);
        match (self, in_time) {
            (Self::AtMost, false) => "at most",
            (Self::AtLeast, false) => "at least",
            (Self::AtMost, true) => "no later than",
            (Self::AtLeast, true) => "no earlier than",
        }
    }
}

impl Bound for Edge {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent)
            .is_some_and(|Edge(side, edge)| *side == self.0 && side.admits(edge, &self.1))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let Self(side, edge) = self;
        let mut values = facts.scalars(&term.fact, &term.domain)?;
        // A service with no extra to charge cannot know which currency the entry expects one in.
        values.retain(|value| term.charge != Charge::Extra || !value.is_zero());
        let beyond = values.iter().filter(|value| !side.admits(edge, value));
        let furthest = beyond.reduce(|a, b| if side.admits(a, b) { a } else { b })?;
        let enough = values
            .iter()
            .chain([edge])
            .all(|value| side.admits(furthest, value));
        let remedy = enough.then(|| furthest.json());
        Some(Breach::new(
            term,
            self,
            &term.domain.words(furthest),
            remedy,
        ))
    }

    fn words(&self, term: &Term) -> String {
        term.domain.words(&self.1)
    }

    fn scalar(&self) -> Option<&Scalar> {
        Some(&self.1)
    }
}
