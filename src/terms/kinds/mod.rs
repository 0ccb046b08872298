//! The kinds of term. Each says once how a value is parsed, compared with a parent's, checked
//! against facts and described in JSON Schema.
//!
//! To add a kind, write one file that implements [`KindRules`] and [`Bound`], and add it to
//! [`Kind`]. The compiler then asks for its form, which goes in the file of the same name under
//! `present/kinds`. Two laws must hold, and the property tests try both: `inside` is reflexive and
//! transitive, and a bound admits whatever a bound inside it admits.

pub(crate) mod between;
pub(crate) mod domain;
pub(crate) mod each;
mod exactly;
mod limit;
pub(crate) mod none_of;
pub(crate) mod one_of;
mod per_day_price;
pub(crate) mod under;
pub(crate) mod within;

use std::{any::Any, fmt::Debug, sync::Arc};

use serde_json::{Value, json};

use super::{
    facts::Facts,
    group::Group,
    json::Json,
    money::Money,
    reader::{MAX_LIST, Reader},
    scalar::{Scalar, ValueType},
    term::{Charge, Term},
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
    NoneOf,
    Between,
    Domain,
    Each,
}

impl Kind {
    /// Every kind, by the name that type files give it.
    pub const ALL: [(&str, Self); 11] = [
        ("exactly", Self::Exactly),
        ("one_of", Self::OneOf),
        ("at_most", Self::AtMost),
        ("at_least", Self::AtLeast),
        ("per_day_price", Self::PerDayPrice),
        ("within", Self::Within),
        ("under", Self::Under),
        ("none_of", Self::NoneOf),
        ("between", Self::Between),
        ("domain", Self::Domain),
        ("each", Self::Each),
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
            Self::NoneOf => &none_of::NoneOf,
            Self::Between => &between::Between,
            Self::Domain => &domain::MailDomain,
            Self::Each => &each::Each,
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

    /// What money of this kind means for the cost, unless the type file says.
    fn charge(&self) -> Charge {
        Charge::Fee
    }

    /// The fact that states all that is paid, where the term bounds a fee.
    fn fee_fact<'a>(&self, term: &'a Term) -> &'a str {
        &term.fact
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

    /// The most money that it admits, in each currency. `None` if that is without limit.
    fn highest_amounts(&self) -> Option<Vec<Money>> {
        Some(self.scalar().and_then(Scalar::money).into_iter().collect())
    }

    /// The groups of terms that it holds. `inside` leaves their values to `fit`, which compares
    /// them one by one, as it does an entry's own.
    fn groups(&self) -> Vec<Group<'_>> {
        Vec::new()
    }

    /// The one value that it consists of, if it does.
    fn scalar(&self) -> Option<&Scalar> {
        None
    }
}

/// Facts that a bound does not admit.
pub(crate) struct Breach {
    /// One or more sentences, which quote the bound and the facts.
    pub message: String,
    /// The nearest value of the term that would admit them.
    pub remedy: Option<Value>,
}

impl Breach {
    /// `actual` is what the facts come to, in a person's words.
    fn new(term: &Term, bound: &dyn Bound, actual: &str, remedy: Option<Value>) -> Self {
        let (label, relation, allowed) = (&term.label, term.relation(), bound.words(term));
        Self {
            message: format!("{label}: the grant says {relation} {allowed}, and this is {actual}."),
            remedy,
        }
    }
}

fn list_schema(items: Value) -> Value {
    json!({"type": "array", "items": items, "minItems": 1, "maxItems": MAX_LIST})
}

/// `other` as a bound of the same kind as the one that asks.
pub(crate) fn same<T: Bound>(other: &dyn Bound) -> Option<&T> {
    (other as &dyn Any).downcast_ref()
}
