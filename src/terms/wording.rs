//! Plain sentences, made from the values that are enforced.

use std::fmt;

use serde_json::{Map, Value};

use super::{
    catalog::Type,
    entry::Entry,
    facts::Facts,
    kinds::FactWords,
    scalar::Scalar,
    term::{Setting, Term},
};

/// A sentence about one value. The value is kept apart, so that a page can set it off and text
/// from an agent cannot pass for ours. All of it is inert.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Sentence {
    pub before: String,
    pub value: String,
    pub after: String,
    /// It says that something is left open.
    pub warning: bool,
    /// A latitude and longitude to show on a map.
    pub place: Option<(f64, f64)>,
}

impl Sentence {
    fn plain(text: impl Into<String>) -> Self {
        Self {
            before: text.into(),
            ..Self::default()
        }
    }

    /// `template` with `value` in place of `{value}`.
    fn about(template: &str, value: impl Into<String>) -> Self {
        match template.split_once("{value}") {
            Some((before, after)) => Self {
                value: value.into(),
                after: after.to_owned(),
                ..Self::plain(before)
            },
            None => Self::plain(template),
        }
    }

    fn of_term(term: &Term, setting: &Setting) -> Self {
        let Some(bound) = setting.bound() else {
            let text = term
                .if_any
                .clone()
                .unwrap_or_else(|| format!("{}: no limit.", term.label));
            return Self {
                warning: true,
                ..Self::plain(text)
            };
        };
        let if_zero = term
            .if_zero
            .as_ref()
            .filter(|_| bound.scalar().is_some_and(Scalar::is_zero));
        let template = (if_zero.or(term.says.as_ref()).cloned())
            .unwrap_or_else(|| format!("{}: {} {{value}}.", term.label, term.kind.relation(term)));
        Self {
            place: bound.place(),
            ..Self::about(&template, bound.words(term))
        }
    }
}

impl fmt::Display for Sentence {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}{}", self.before, self.value, self.after)
    }
}

impl Entry {
    /// One sentence for each term, in the order of the type file.
    pub fn term_sentences(&self) -> Vec<Sentence> {
        let settings = self.members().settings();
        settings
            .filter_map(|(term, setting)| Some(Sentence::of_term(term, setting?)))
            .collect()
    }
}

impl Type {
    /// Those of an operation's facts that the type has a term for, whether or not an entry left
    /// that term open. The price is not among them.
    pub fn fact_words(&self, stated: &Map<String, Value>) -> Vec<FactWords> {
        let mut facts = Facts::new(stated);
        let mut all: Vec<FactWords> = Vec::new();
        for term in &self.terms {
            let mut words = term.kind.fact_words(term, &mut facts);
            words.retain(|new| new.name != "total" && all.iter().all(|old| old.name != new.name));
            all.extend(words);
        }
        all
    }
}
