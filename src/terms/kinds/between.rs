//! `between`: the fact is in this range, whose ends both count.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    money::Money,
    reader::Reader,
    scalar::{Scalar, ValueType},
    schema::object,
    term::Term,
};

pub struct Between;

#[derive(Debug, Clone, Serialize)]
pub struct Range {
    pub from: Scalar,
    pub to: Scalar,
}

impl Range {
    /// False for an amount in another currency.
    fn contains(&self, value: &Scalar) -> bool {
        (&self.from..=&self.to).contains(&value)
    }

    /// The least range that also holds `value`.
    fn stretched_to(self, value: &Scalar) -> Option<Self> {
        let Self { from, to } = self;
        Some(Self {
            from: if value.partial_cmp(&from)?.is_lt() {
                value.clone()
            } else {
                from
            },
            to: if value.partial_cmp(&to)?.is_gt() {
                value.clone()
            } else {
                to
            },
        })
    }
}

impl KindRules for Between {
    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Integer, Decimal, Date, Instant, Money]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let object = reader.object(value, &["from", "to"])?;
        let mut end = |key| reader.required(object, key, |r, value| term.domain.read(r, value));
        let (from, to) = (end("from"), end("to"));
        let (from, to) = (from?, to?);
        let predicate = match from.partial_cmp(&to) {
            Some(_) => "must not end before it starts",
            None => "must start and end in one currency",
        };
        reader.insist(from <= to, predicate)?;
        Some(Arc::new(Range { from, to }))
    }

    fn schema(&self, term: &Term) -> Value {
        let end = term.domain.schema();
        object(json!({"from": end, "to": end}), &["from", "to"])
    }

    fn relation(&self, _: &Term) -> &'static str {
        "between"
    }
}

impl Bound for Range {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|p| p.contains(&self.from) && p.contains(&self.to))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let values = facts.scalars(&term.fact, &term.domain)?;
        let outside = values.iter().find(|value| !self.contains(value))?;
        let wider = values.iter().try_fold(self.clone(), Self::stretched_to);
        let words = term.domain.words(outside);
        Some(Breach::new(
            term,
            self,
            &words,
            wider.map(|range| json!(range)),
        ))
    }

    fn words(&self, term: &Term) -> String {
        let [from, to] = [&self.from, &self.to].map(|end| term.domain.words(end));
        format!("{from} and {to}")
    }

    fn highest_amounts(&self) -> Option<Vec<Money>> {
        Some(self.to.money().into_iter().collect())
    }
}
