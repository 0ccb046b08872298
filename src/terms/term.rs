//! One term of a type, and the value that an entry gives it.

use std::{collections::BTreeMap, sync::Arc};

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    facts::Facts,
    json::Json,
    kinds::{Bound, Breach, Kind},
    names::Match,
    reader::{NOT_NULL, Reader},
    scalar::{Domain, Scalar},
    text::listed,
};

/// What an agent writes to leave a term open.
pub(super) const ANY: &str = "any";

/// A term as its type file declares it.
#[derive(Debug)]
pub(crate) struct Term {
    /// It may be a dotted path into nested objects.
    pub name: String,
    /// The name as a relative JSON Pointer.
    pub pointer: String,
    pub label: String,
    pub kind: Kind,
    pub domain: Domain,
    pub fact: String,
    pub fact_label: String,
    /// The names of the kind's further facts, by their keys.
    pub further_facts: BTreeMap<String, String>,
    /// The actions that it applies to.
    pub actions: Vec<String>,
    pub allow_any: bool,
    /// An entry may leave it out. It then bounds nothing, unless it is an extra.
    pub optional: bool,
    pub matching: Match,
    pub charge: Charge,
    /// For the kind `each`: the terms of one group.
    pub nested: Arc<[Term]>,
    /// Another term, whose value this one's must exceed.
    pub after: Option<String>,
    pub description: Option<String>,
    /// A sentence with `{value}` in it.
    pub says: Option<String>,
    pub if_zero: Option<String>,
    pub if_any: Option<String>,
}

/// What the money that a term bounds means for the cost. A type file says it with `cost =`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Charge {
    /// It is not money that the action takes from the person.
    None,
    /// It is part of the price of a priced action, and a fee on any other effect.
    Price,
    /// It can be charged unless the action's price is drawn from the total, which then covers it.
    Fee,
    /// It is paid beside the price, in any currency. An entry without the term has the person
    /// approve each operation that states one.
    Extra,
}

/// The value of a term in an entry.
#[derive(Debug, Clone)]
pub(crate) enum Setting {
    Any,
    Bound(Arc<dyn Bound>),
}

impl Term {
    pub fn applies_to(&self, action: &str) -> bool {
        self.actions.iter().any(|name| name == action)
    }

    pub fn applies_to_any(&self, actions: &[impl AsRef<str>]) -> bool {
        actions
            .iter()
            .any(|action| self.applies_to(action.as_ref()))
    }

    pub fn further_fact(&self, key: &str) -> &str {
        self.further_facts.get(key).map_or("", String::as_str)
    }

    /// Whether a value of this term admits no more than it would as a value of `other`, which is
    /// from another version of the type.
    pub fn is_as_strict_as(&self, other: &Self) -> bool {
        self.kind == other.kind
            && (self.matching == other.matching || self.matching == Match::Exact)
            && self.domain.value == other.domain.value
            && self.fact == other.fact
            && self.further_facts == other.further_facts
    }

    pub fn read(&self, reader: &mut Reader, value: &Json) -> Option<Setting> {
        match value {
            Json::Null => reader.invalid(NOT_NULL),
            Json::Text(any) if any == ANY => {
                let predicate = "cannot be left open with \"any\": state a bound";
                reader.insist(self.allow_any, predicate)?;
                Some(Setting::Any)
            }
            _ => self
                .kind
                .rules()
                .read(self, reader, value)
                .map(Setting::Bound),
        }
    }

    /// The nearest value under which the facts of a breach would pass.
    pub(super) fn remedied(&self, breach: &Breach, facts: &mut Facts) -> Option<Setting> {
        let nearest = self.read(&mut Reader::default(), &Json::from(breach.remedy.as_ref()?));
        // A list comes back without the values that the type does not know.
        let admits = |setting: &Setting| {
            (setting.bound()).is_none_or(|bound| bound.breach(self, facts).is_none())
        };
        nearest
            .filter(admits)
            .or(self.allow_any.then_some(Setting::Any))
    }

    /// What it is for, told to whoever has to fill it in.
    pub fn explanation(&self) -> String {
        let meaning = match &self.description {
            Some(description) => description.trim_end_matches('.').to_owned(),
            None => format!("{} ({})", self.label, self.relation()),
        };
        if self.allow_any {
            format!("{meaning}. Write \"any\" only if the person does not mind")
        } else {
            meaning
        }
    }

    /// How its bound relates to its fact: `at most`.
    pub fn relation(&self) -> &'static str {
        self.kind.rules().relation(self)
    }

    pub fn schema(&self) -> Value {
        let mut schema = self.kind.rules().schema(self);
        if self.allow_any {
            schema = json!({"anyOf": [schema, {"const": ANY}]});
        }
        schema["title"] = self.label.as_str().into();
        schema
    }

    pub fn list_words(&self, values: &[Scalar], word: &str) -> String {
        listed(values.iter().map(|value| self.domain.words(value)), word)
    }
}

impl Setting {
    pub fn json(&self) -> Value {
        json!(self)
    }

    pub fn bound(&self) -> Option<&dyn Bound> {
        match self {
            Self::Any => None,
            Self::Bound(bound) => Some(bound.as_ref()),
        }
    }

    pub fn scalar(&self) -> Option<&Scalar> {
        self.bound()?.scalar()
    }
}
