//! The facts of one operation, read as terms ask for them.
//!
//! What no term asks for is never read, so it can be neither stored nor shown.

use serde_json::{Map, Value};

use super::{
    money::Money,
    reader::Reader,
    scalar::{Domain, Scalar, ValueType},
};
use crate::wire::{Reason, ReasonCode};

/// The most values in a fact that is a list.
const MAX_VALUES: usize = 1000;

/// A method that returns `None` has recorded a reason, once for each fact.
pub(super) struct Facts<'a> {
    stated: &'a Map<String, Value>,
    /// The term that reasons are recorded against.
    pub term: &'a str,
    /// The facts that were read, normalised.
    pub used: Map<String, Value>,
    pub reasons: Vec<Reason>,
    refused: Vec<String>,
}

impl<'a> Facts<'a> {
    pub fn new(stated: &'a Map<String, Value>) -> Self {
        Self {
            stated,
            term: "",
            used: Map::new(),
            reasons: Vec::new(),
            refused: Vec::new(),
        }
    }

    /// `null` and `[]` state nothing. Every element of `[]` would fit any bound.
    fn get(&self, name: &str) -> Option<&'a Value> {
        let value = self.stated.get(name)?;
        (!value.is_null() && !value.as_array().is_some_and(Vec::is_empty)).then_some(value)
    }

    pub fn is_stated(&self, name: &str) -> bool {
        self.get(name).is_some()
    }

    /// A fact that is one value or a list of them. `read` also gives the form to store.
    pub fn each<T>(
        &mut self,
        name: &str,
        read: impl Fn(&mut Reader, &Value) -> Option<(T, Value)>,
    ) -> Option<Vec<T>> {
        self.read(name, |reader, value| match value.as_array() {
            None => read(reader, value).map(|(one, json)| (vec![one], json)),
            Some(items) if items.len() > MAX_VALUES => {
                reader.invalid(format!("is too long: at most {MAX_VALUES} values"))
            }
            Some(items) => items
                .iter()
                .map(|item| read(reader, item))
                .collect::<Option<_>>()
                .map(|(all, json): (Vec<T>, Vec<Value>)| (all, json.into())),
        })
    }

    pub fn scalars(&mut self, name: &str, of: &Domain) -> Option<Vec<Scalar>> {
        self.each(name, |reader, value| {
            match scalar(reader, value, of.value)? {
                // Minus one room would be under any cap.
                (Scalar::Integer(..0), _) if of.min >= 0 => reader.invalid("must not be negative"),
                read => Some(read),
            }
        })
    }

    /// A fact that cannot be a list.
    pub fn scalar(&mut self, name: &str, of: ValueType) -> Option<Scalar> {
        self.read(name, |reader, value| scalar(reader, value, of))
    }

    pub fn money(&mut self, name: &str) -> Option<Money> {
        self.scalar(name, ValueType::Money)?.money()
    }

    fn read<T>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Reader, &Value) -> Option<(T, Value)>,
    ) -> Option<T> {
        let Some(value) = self.get(name) else {
            let message = format!("The operation must state the fact `{name}`.");
            return self.refuse(name, ReasonCode::MissingFact, message);
        };
        let mut reader = Reader::default();
        match reader.at(name, |reader| read(reader, value)) {
            Some((fact, json)) => {
                self.used.insert(name.to_owned(), json);
                Some(fact)
            }
            None => {
                let problems = reader.into_problems().into_iter();
                let messages: Vec<_> = problems.take(3).map(|problem| problem.message).collect();
                let message = format!("The fact {}", messages.join(" "));
                self.refuse(name, ReasonCode::InconsistentFacts, message)
            }
        }
    }

    fn refuse<T>(&mut self, name: &str, code: ReasonCode, message: String) -> Option<T> {
        if !self.refused.iter().any(|refused| refused == name) {
            self.refused.push(name.to_owned());
            self.reasons.push(reason(code, self.term, message));
        }
        None
    }

    /// Records that facts contradict each other.
    pub fn inconsistent(&mut self, message: impl Into<String>) {
        self.reasons
            .push(reason(ReasonCode::InconsistentFacts, self.term, message));
    }
}

fn scalar(reader: &mut Reader, value: &Value, of: ValueType) -> Option<(Scalar, Value)> {
    let scalar = of.read(reader, value)?;
    let json = scalar.json();
    Some((scalar, json))
}

pub(super) fn reason(code: ReasonCode, term: &str, message: impl Into<String>) -> Reason {
    Reason {
        term: Some(term.to_owned()),
        ..Reason::new(code, message)
    }
}
