//! The kinds of term. Each says once how a value is parsed, compared with a parent's, checked
//! against facts and described in JSON Schema.
//!
//! To add a kind, write one file that implements [`KindRules`] and [`Bound`], and add it to
//! [`Kind`]. The compiler then asks for its form, which goes in the file of the same name under
//! `present/kinds`. Two laws must hold, and the property tests try both: `inside` is reflexive and
//! transitive, and a bound admits whatever a bound inside it admits.

mod exactly;
mod limit;
pub(crate) mod one_of;
mod per_day_price;
pub(crate) mod under;
pub(crate) mod within;

use std::{any::Any, fmt::Debug, sync::Arc};

use serde_json::Value;

use super::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    term::Term,
    written::Written,
};

/// A way of bounding a fact.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Exactly,
    OneOf,
    AtMost,
    AtLeast,
    PerDayPrice,
    Within,
    Under,
}

impl Kind {
    /// Every kind, by the name that type files give it.
    pub const ALL: [(&str, Self); 7] = [
        ("exactly", Self::Exactly),
        ("one_of", Self::OneOf),
        ("at_most", Self::AtMost),
        ("at_least", Self::AtLeast),
        ("per_day_price", Self::PerDayPrice),
        ("within", Self::Within),
        ("under", Self::Under),
    ];

    pub fn rules(self) -> &'static dyn KindRules {
        match self {
            Self::Exactly => &exactly::Exactly,
            Self::OneOf => &one_of::OneOf,
            Self::AtMost => &limit::Limit::AtMost,
            Self::AtLeast => &limit::Limit::AtLeast,
            Self::PerDayPrice => &per_day_price::PerDayPrice,
            Self::Within => &within::Within,
            Self::Under => &under::Under,
        }
    }
}

/// The rules of one kind.
pub(crate) trait KindRules: Sync {
    /// What `value =` may be. A lone one is the default, and so is text.
    fn value_types(&self) -> &'static [ValueType];

    /// The further facts that it reads: each one's key under `facts`, and its default name.
    fn further_facts(&self) -> &'static [(&'static str, &'static str)] {
        &[]
    }

    /// Whether a type may let such a term be `"any"`.
    fn may_be_any(&self) -> bool {
        true
    }

    fn read(&self, term: &Term, reader: &mut Reader, value: &Json) -> Option<Arc<dyn Bound>>;

    fn schema(&self, term: &Term) -> Value;

    /// How a bound relates to its fact, to go between the label and the value: `at most`.
    fn relation(&self, term: &Term) -> &'static str;

    /// Reads every fact that a term of this kind is checked against, so that `facts` keeps them.
    fn read_facts(&self, term: &Term, facts: &mut Facts) {
        facts.scalars(&term.fact, &term.domain);
    }
}

/// The value that an entry gives a term.
pub(crate) trait Bound: Written + Any + Debug + Send + Sync {
    /// Whether `parent`, a bound of the same term, admits all that this one does.
    fn inside(&self, parent: &dyn Bound) -> bool;

    /// `None` if the facts fit, or if `facts` has recorded why they cannot be judged.
    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach>;

    /// The value as refusals and pages quote it. The result is inert.
    fn words(&self, term: &Term) -> String;

    /// The one value that it consists of, if it does.
    fn scalar(&self) -> Option<&Scalar> {
        None
    }
}

/// Facts that a bound does not admit.
pub(crate) struct Breach {
    /// What the facts come to, in a person's words.
    pub words: String,
    /// The nearest value of the term that would admit them.
    pub remedy: Option<Value>,
}

/// `other` as a bound of the same kind as the one that asks.
pub(crate) fn same<T: Bound>(other: &dyn Bound) -> Option<&T> {
    (other as &dyn Any).downcast_ref()
}
