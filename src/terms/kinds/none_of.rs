//! `none_of`: the fact is not among these values, under any of its names.
//!
//! A list of forbidden things must not be easy to slip past, so text is always compared without its
//! case, Unicode form, spaces and invisible characters.

use std::sync::Arc;

use serde::Serialize;
use serde_json::{Value, json};

use super::{Bound, Breach, KindRules, list_schema, same};
use crate::terms::{
    facts::Facts,
    json::Json,
    names::{Lookup, Match, Thing, squeezed},
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
};

pub struct NoneOf;

#[derive(Debug, Serialize)]
pub struct Excluded(pub Vec<Scalar>);

impl KindRules for NoneOf {
    fn value_types(&self) -> &'static [ValueType] {
        use ValueType::*;
        &[Text, Integer, Decimal, Date]
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>> {
        let values = reader.filled_set(value, |reader, item| term.domain.read(reader, item))?;
        Some(Arc::new(Excluded(values)))
    }

    fn schema(&self, term: &Term) -> Value {
        list_schema(term.domain.schema())
    }

    fn relation(&self, _: &Term) -> &'static str {
        "never"
    }
}

impl Bound for Excluded {
    fn inside(&self, parent: &dyn Bound) -> bool {
        same::<Self>(parent).is_some_and(|parent| parent.0.iter().all(|v| self.0.contains(v)))
    }

    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach> {
        let mut things = Thing::stated(term, Match::Name, facts)?;
        let excluded = Lookup::new(&self.0, squeezed);
        things.retain(|thing| excluded.has(thing));
        let words = things.first()?.words(&term.domain);

        let names: Vec<_> = things.iter().flat_map(Thing::names).cloned().collect();
        let met = Lookup::new(&names, squeezed);
        let mut rest = self.0.clone();
        rest.retain(|value| !met.has(&Thing::Plain(value.clone())));
        Some(Breach::new(term, self, &words, Some(json!(rest))))
    }

    fn words(&self, term: &Term) -> String {
        term.list_words(&self.0, "or")
    }
}
