//! `one_of`: the fact is among these values.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Bound, Breach, Kind, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::{MAX_LIST, Reader},
    scalar::{Scalar, ValueType},
    sheet::Sheet,
    term::Term,
};

#[derive(Debug)]
pub struct OneOf;

#[derive(Debug, Serialize)]
struct Among(Vec<Scalar>);

impl Kind for OneOf {
    fn name(&self) -> &'static str {
        "one_of"
    }

    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Text, Boolean, Integer, Date, Instant, Money]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let values = reader.filled_set(value, |reader, item| term.domain.read(reader, item))?;
        Some(Arc::new(Among(values)))
    }

    fn schema(&self, term: &Term) -> Value {
        json!({"type": "array", "items": term.domain.schema(), "minItems": 1, "maxItems": MAX_LIST})
    }

    fn relation(&self, _: &Term) -> &'static str {
        "only"
    }

    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let current = current
            .and_then(same::<Among>)
            .map(|among| among.0.as_slice());
        let known: Vec<_> = term
            .domain
            .values
            .iter()
            .map(|(value, _)| value.clone())
            .collect();
        let fixed = current.filter(|_| !sheet.free);
        let options = fixed.unwrap_or(&known);
        let chosen = if fixed.is_some_and(|values| values.len() == 1) {
            options.to_vec()
        } else if options.is_empty() {
            sheet.scalars(&term.label, &term.domain, current.unwrap_or_default())
        } else {
            let gap = sheet.gap;
            let chosen = sheet.ticks_of(&term.label, options, |value| {
                (
                    term.domain.words(value),
                    current.map_or(!gap, |held| held.contains(value)),
                )
            });
            if chosen.is_empty() && !gap {
                return sheet.refuse("Tick at least one.");
            }
            if chosen.len() == options.len() && fixed.is_none() && !gap {
                return None;
            }
            chosen
        };
        (!chosen.is_empty()).then(|| json!(chosen))
    }
}

impl Bound for Among {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| self.0.iter().all(|v| parent.0.contains(v)))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let mut others = facts.scalars(&term.fact, &term.domain)?;
        others.retain(|value| !self.0.contains(value));
        Some(Breach {
            words: term.domain.words(others.first()?),
            remedy: Some(self.0.iter().chain(&others).map(Scalar::json).collect()),
        })
    }

    fn words(&self, term: &Term) -> String {
        term.list_words(&self.0, "or")
    }
}
