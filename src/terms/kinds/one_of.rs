//! `one_of`: the fact is among these values.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    reader::{MAX_LIST, Reader},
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
