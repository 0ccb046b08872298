//! The facts of an operation, for a person to read.

use serde::Deserialize;
use serde_json::{Map, Value};

use super::kinds::form_of;
use crate::terms::{Domain, Facts, Money, Term, Type, inert, listed};

/// One fact of an operation, for a person to read. All of it is inert.
#[derive(Debug, Clone, PartialEq)]
pub struct FactWords {
    /// The name of the fact.
    pub name: String,
    /// For a fact that its type does not declare, its name.
    pub label: String,
    pub value: String,
    /// A latitude and longitude to show on a map.
    pub place: Option<(f64, f64)>,
}

impl FactWords {
    pub(super) fn of(term: &Term, value: String) -> Self {
        Self {
            name: term.fact.clone(),
            label: term.fact_label.clone(),
            value,
            place: None,
        }
    }
}

/// Every fact in `stated` but the price of `action`, which a page shows apart.
///
/// First come those that the type shows, since they say which thing it is. Then come those that it
/// has a term for, whether or not an entry left that term open. Last come the rest, by name: an
/// approval binds them too.
pub fn fact_words(ty: &Type, action: &str, stated: &Map<String, Value>) -> Vec<FactWords> {
    let mut facts = Facts::new(stated);
    let shown = ty.facts.iter().filter_map(|fact| {
        let values = facts.each(&fact.name, |reader, value| fact.value.read(reader, value))?;
        let domain = Domain::of(fact.value);
        Some(FactWords {
            name: fact.name.clone(),
            label: fact.label.clone(),
            value: listed(values.iter().map(|value| domain.words(value)), "and"),
            place: None,
        })
    });
    let mut all = shown.collect();
    add_term_facts(&ty.terms, &mut facts, &mut all);
    if let Some(action) = ty.action(action).filter(|action| action.priced)
        && facts.money(&action.price_fact).is_some()
    {
        all.retain(|fact| fact.name != action.price_fact);
    }
    add_unread("", stated, &facts.used, &mut all);
    all
}

/// Adds the facts of some terms. One that several terms read is added once.
pub(super) fn add_term_facts(terms: &[Term], facts: &mut Facts, all: &mut Vec<FactWords>) {
    for term in terms {
        let mut words = form_of(term).fact_words(term, facts);
        words.retain(|new| all.iter().all(|old| old.name != new.name));
        all.extend(words);
    }
}

/// Adds whatever is in `stated` and not in `read`, at any depth. `prefix` is where they lie.
fn add_unread(
    prefix: &str,
    stated: &Map<String, Value>,
    read: &Map<String, Value>,
    all: &mut Vec<FactWords>,
) {
    for (key, value) in stated {
        add_unread_value(&format!("{prefix}{key}"), value, read.get(key), all);
    }
}

fn add_unread_value(name: &str, value: &Value, read: Option<&Value>, all: &mut Vec<FactWords>) {
    match (value, read) {
        (Value::Object(stated), Some(Value::Object(read))) => {
            add_unread(&format!("{name}."), stated, read, all);
        }
        (Value::Array(stated), Some(Value::Array(read))) => {
            for (index, value) in stated.iter().enumerate() {
                add_unread_value(
                    &format!("{name}.{}", index + 1),
                    value,
                    read.get(index),
                    all,
                );
            }
        }
        (_, Some(_)) => {}
        (_, None) => all.push(FactWords {
            name: name.to_owned(),
            label: inert(name),
            value: inert(&plain_words(value)),
            place: None,
        }),
    }
}

/// A value of which nothing is known. Whatever has parts is left as JSON, so that no two such
/// values read alike.
fn plain_words(value: &Value) -> String {
    let is_pair = value.as_object().is_some_and(|members| members.len() == 2);
    match value {
        Value::String(text) if !text.is_empty() && text.trim() == text => text.clone(),
        _ if is_pair && let Ok(money) = Money::deserialize(value) => money.to_string(),
        _ => value.to_string(),
    }
}
