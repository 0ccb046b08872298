//! One term of a type, and the value that an entry gives it.

use std::{collections::BTreeMap, sync::Arc};

use serde_json::{Value, json};

use super::{
    json::Json,
    kinds::{Bound, Kind},
    reader::Reader,
    scalar::{Domain, Scalar},
    text::listed,
};

/// What an agent writes to leave a term open.
pub(super) const ANY: &str = "any";

/// A term as its type file declares it.
#[derive(Debug)]
pub(crate) struct Term {
    pub name: String,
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
    /// Another term, whose value this one's must exceed.
    pub after: Option<String>,
    pub description: Option<String>,
    /// A sentence with `{value}` in it.
    pub says: Option<String>,
    pub if_zero: Option<String>,
    pub if_any: Option<String>,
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

    /// Whether a term from another version of the type bounds the same facts in the same way.
    pub fn means_the_same_as(&self, other: &Self) -> bool {
        self.kind == other.kind
            && self.domain.value == other.domain.value
            && self.fact == other.fact
            && self.further_facts == other.further_facts
    }

    pub fn read(&self, reader: &mut Reader, value: &Json) -> Option<Setting> {
        match value {
            Json::Null => reader.invalid("must not be null, which never means unlimited"),
            Json::Text(any) if any == ANY && self.allow_any => Some(Setting::Any),
            Json::Text(any) if any == ANY => {
                reader.invalid("cannot be left open with \"any\": state a bound")
            }
            _ => self
                .kind
                .rules()
                .read(self, reader, value)
                .map(Setting::Bound),
        }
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

    pub fn inside(&self, parent: &Self) -> bool {
        match (self, parent) {
            (_, Self::Any) => true,
            (Self::Any, Self::Bound(_)) => false,
            (Self::Bound(child), Self::Bound(parent)) => child.inside(parent.as_ref()),
        }
    }
}
