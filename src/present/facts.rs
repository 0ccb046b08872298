//! The facts of an operation, for a person to read.

use serde_json::{Map, Value};

use super::kinds::form_of;
use crate::terms::{Facts, Scalar, Term, Type};

/// One fact of an operation, for a person to read.
#[derive(Debug, Clone, PartialEq)]
pub struct FactWords {
    /// The name of the fact.
    pub name: String,
    pub label: String,
    /// Inert.
    pub value: String,
    /// A latitude and longitude to show on a map.
    pub place: Option<(f64, f64)>,
}

impl FactWords {
    pub(super) fn of(term: &Term, values: &[Scalar]) -> Self {
        Self {
            name: term.fact.clone(),
            label: term.fact_label.clone(),
            value: term.list_words(values, "and"),
            place: None,
        }
    }
}

/// Those of an operation's facts that the type has a term for, whether or not an entry left that
/// term open. The price of `action` is not among them.
pub fn fact_words(ty: &Type, action: &str, stated: &Map<String, Value>) -> Vec<FactWords> {
    let mut facts = Facts::new(stated);
    let mut all: Vec<FactWords> = Vec::new();
    for term in &ty.terms {
        let mut words = form_of(term).fact_words(term, &mut facts);
        words.retain(|new| all.iter().all(|old| old.name != new.name));
        all.extend(words);
    }
    let is_priced = ty.action(action).is_some_and(|action| action.priced);
    all.retain(|fact| !(is_priced && fact.name == "total"));
    all
}
