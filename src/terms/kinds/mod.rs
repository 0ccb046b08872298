//! The kinds of term. Each says once how a value is parsed, compared with a parent's, checked
//! against facts, worded, edited and described in JSON Schema.
//!
//! To add a kind, write one file that implements [`Kind`] and [`Bound`], and list it in [`KINDS`].
//! Two laws must hold, and the property tests try both: `inside` is reflexive and transitive, and
//! a bound admits whatever a bound inside it admits.

mod exactly;
mod limit;
mod one_of;
mod per_day_price;
mod under;
mod within;

use std::{any::Any, fmt::Debug, sync::Arc};

use serde_json::Value;

use super::{
    facts::Facts,
    json::Json,
    reader::Reader,
    scalar::{Scalar, ValueType},
    sheet::Sheet,
    term::Term,
    written::Written,
};

pub(super) const KINDS: &[&dyn Kind] = &[
    &exactly::Exactly,
    &one_of::OneOf,
    &limit::Limit::AtMost,
    &limit::Limit::AtLeast,
    &per_day_price::PerDayPrice,
    &within::Within,
    &under::Under,
];

/// A way of bounding a fact.
pub(super) trait Kind: Debug + Sync {
    /// As type files spell it.
    fn name(&self) -> &'static str;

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

    /// Lays out the fields for a term whose value is `current`, and gives the value that they hold.
    /// `None` if they are blank. By default there is one box, for a bound that is one value.
    fn edit(&self, term: &Term, current: Option<&dyn Bound>, sheet: &mut Sheet) -> Option<Value> {
        let value = sheet.scalar(
            "",
            &term.box_label(),
            &term.domain,
            current.and_then(Bound::scalar),
        );
        sheet.optional(current.is_none());
        value.as_ref().map(Scalar::json)
    }

    /// The facts that a term of this kind reads, each with a label and in a person's words.
    fn fact_words(&self, term: &Term, facts: &mut Facts) -> Vec<FactWords> {
        let values = facts.scalars(&term.fact, &term.domain);
        let words = values.map(|values| FactWords::of(term, &values));
        words.into_iter().collect()
    }
}

/// The value that an entry gives a term.
pub(super) trait Bound: Written + Any + Debug + Send + Sync {
    /// Whether `parent`, a bound of the same term, admits all that this one does.
    fn inside(&self, parent: &dyn Bound) -> bool;

    /// `None` if the facts fit, or if `facts` has recorded why they cannot be judged.
    fn breach(&self, term: &Term, facts: &mut Facts) -> Option<Breach>;

    /// The value as a person reads it. The result is inert.
    fn words(&self, term: &Term) -> String;

    /// The one value that it consists of, if it does.
    fn scalar(&self) -> Option<&Scalar> {
        None
    }

    /// A latitude and longitude to show on a map.
    fn place(&self) -> Option<(f64, f64)> {
        None
    }
}

/// Facts that a bound does not admit.
pub(super) struct Breach {
    /// What the facts come to, in a person's words.
    pub words: String,
    /// The nearest value of the term that would admit them.
    pub remedy: Option<Value>,
}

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
    fn of(term: &Term, values: &[Scalar]) -> Self {
        Self {
            name: term.fact.clone(),
            label: term.fact_label.clone(),
            value: term.list_words(values, "and"),
            place: None,
        }
    }
}

/// `other` as a bound of the same kind as the one that asks.
fn same<T: Bound>(other: &dyn Bound) -> Option<&T> {
    (other as &dyn Any).downcast_ref()
}
