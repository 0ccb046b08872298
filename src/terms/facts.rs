//! The facts of one operation, read as its type asks for them.
//!
//! A fact that the type does not ask for is never read, so it is not stored with the attempt.

use serde::Serialize;
use serde_json::{Map, Value, json};

use super::{
    json::Json,
    kinds::each::MAX_GROUPS,
    money::Money,
    reader::Reader,
    scalar::{Domain, Scalar, ValueType},
};
use crate::wire::{Reason, ReasonCode};

/// The most values in a fact that is a list.
const MAX_VALUES: usize = 1000;
/// The most reasons that are given for the facts of one operation.
const MAX_REASONS: usize = 128;

/// A method that returns `None` has recorded a reason, once for each fact.
pub(crate) struct Facts<'a> {
    stated: &'a Map<String, Value>,
    /// Where `stated` lies among the operation's facts, such as `legs.0.`. Empty at the top.
    prefix: String,
    /// The term that reasons are recorded against.
    pub term: Option<&'a str>,
    /// The facts that were read, normalised, each in the place where it was stated.
    pub used: Map<String, Value>,
    pub reasons: Vec<Reason>,
}

impl<'a> Facts<'a> {
    pub fn new(stated: &'a Map<String, Value>) -> Self {
        Self {
            stated,
            prefix: String::new(),
            term: None,
            used: Map::new(),
            reasons: Vec::new(),
        }
    }

    /// A fact that was read, normalised.
    pub fn as_used(&self, name: &str) -> Option<Value> {
        let used = self.used.get(name).or_else(|| nested(&self.used, name));
        used.cloned()
    }

    /// `null` and `[]` state nothing. Every element of `[]` would fit any bound.
    fn get(&self, name: &str) -> Option<&'a Value> {
        let value = self.stated.get(name).or_else(|| nested(self.stated, name));
        value.filter(|value| !value.is_null() && !value.as_array().is_some_and(Vec::is_empty))
    }

    pub fn is_stated(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// Reads facts that need not be there. Whatever is missing or malformed is no reason to refuse.
    pub fn if_possible<T>(&mut self, read: impl FnOnce(&mut Self) -> T) -> T {
        let before = self.reasons.len();
        let result = read(self);
        self.reasons.truncate(before);
        result
    }

    /// A fact that is one value or a list of them.
    pub fn each<T: Serialize>(
        &mut self,
        name: &str,
        read: impl Fn(&mut Reader, &Json) -> Option<T>,
    ) -> Option<Vec<T>> {
        #[derive(Serialize)]
        #[serde(untagged)]
        enum Stated<T> {
            One(T),
            Many(Vec<T>),
        }
        let stated = self.read(name, |reader, value| match value.as_list() {
            None => read(reader, value).map(Stated::One),
            Some(items) if items.len() > MAX_VALUES => {
                reader.invalid(format!("is too long: at most {MAX_VALUES} values"))
            }
            Some(items) => {
                let all = items.iter().map(|item| read(reader, item));
                all.collect::<Option<_>>().map(Stated::Many)
            }
        });
        Some(match stated? {
            Stated::One(one) => vec![one],
            Stated::Many(all) => all,
        })
    }

    pub fn scalars(&mut self, name: &str, of: &Domain) -> Option<Vec<Scalar>> {
        self.each(name, |reader, value| of.read_fact(reader, value))
    }

    /// A fact that cannot be a list.
    pub fn scalar(&mut self, name: &str, of: ValueType) -> Option<Scalar> {
        self.read(name, |reader, value| of.read(reader, value))
    }

    pub fn money(&mut self, name: &str) -> Option<Money> {
        self.scalar(name, ValueType::Money)?.money()
    }

    /// A fact that is a list of objects. `read` gets the index and the facts of each in turn.
    pub fn groups<T>(
        &mut self,
        name: &str,
        mut read: impl FnMut(usize, &mut Self) -> T,
    ) -> Option<Vec<T>> {
        let list = self.require(name)?.as_array();
        let list = list.filter(|list| list.len() <= MAX_GROUPS);
        let objects: Option<Vec<_>> =
            list.and_then(|list| list.iter().map(Value::as_object).collect());
        let path = format!("{}{name}", self.prefix);
        let Some(objects) = objects else {
            let expected = format!("a list of at most {MAX_GROUPS} objects");
            self.inconsistent(format!("The fact `{path}` must be {expected}."));
            return None;
        };
        let (mut results, mut used) = (Vec::new(), Vec::new());
        for (index, stated) in objects.into_iter().enumerate() {
            let mut group = Self {
                prefix: format!("{path}.{index}."),
                term: self.term,
                ..Self::new(stated)
            };
            results.push(read(index, &mut group));
            group
                .reasons
                .into_iter()
                .for_each(|reason| self.refuse(reason));
            used.push(Value::Object(group.used));
        }
        self.keep(name, || used.into());
        Some(results)
    }

    fn require(&mut self, name: &str) -> Option<&'a Value> {
        let prefix = &self.prefix;
        let Some(value) = self.get(name) else {
            let message = format!("The operation must state the fact `{prefix}{name}`.");
            self.refuse(Reason::new(ReasonCode::MissingFact, message));
            return None;
        };
        if nested(self.stated, name).is_some() && self.stated.contains_key(name) {
            self.inconsistent(format!("The fact `{prefix}{name}` is stated twice."));
            return None;
        }
        Some(value)
    }

    fn read<T: Serialize>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Reader, &Json) -> Option<T>,
    ) -> Option<T> {
        let value = self.require(name)?;
        let mut reader = Reader::default();
        let path = [&self.prefix, name].concat();
        let Some(fact) = reader.under(&path, |reader| read(reader, &value.into())) else {
            let problems = reader.into_problems().into_iter();
            let messages: Vec<_> = problems.take(3).map(|problem| problem.message).collect();
            self.inconsistent(format!("The fact {}", messages.join(" ")));
            return None;
        };
        self.keep(name, || json!(fact));
        Some(fact)
    }

    /// Notes a fact as used, unless it has been.
    fn keep(&mut self, name: &str, value: impl FnOnce() -> Value) {
        let (mut object, mut key) = (&mut self.used, name);
        while let Some((outer, rest)) = key.split_once('.')
            && !self.stated.contains_key(name)
        {
            let Value::Object(inner) = object.entry(outer).or_insert_with(|| json!({})) else {
                return;
            };
            (object, key) = (inner, rest);
        }
        object.entry(key).or_insert_with(value);
    }

    /// Records a reason against the term in hand. Several terms may find the same fault in a fact.
    pub fn refuse(&mut self, mut reason: Reason) {
        let is_new = self.reasons.iter().all(|old| old.message != reason.message);
        if is_new && self.reasons.len() < MAX_REASONS {
            reason.term = self.term.map(str::to_owned);
            self.reasons.push(reason);
        }
    }

    /// Records that a fact is malformed, or that facts contradict each other.
    pub fn inconsistent(&mut self, message: impl Into<String>) {
        self.refuse(Reason::new(ReasonCode::InconsistentFacts, message));
    }
}

/// The value at a dotted path into nested objects. `None` for a name with no dot.
fn nested<'a>(facts: &'a Map<String, Value>, path: &str) -> Option<&'a Value> {
    let (first, rest) = path.split_once('.')?;
    rest.split('.').try_fold(facts.get(first)?, Value::get)
}
