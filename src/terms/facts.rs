//! The facts of one operation, read as terms ask for them.
//!
//! What no term asks for is never read, so it can be neither stored nor shown.

use std::ops::Range;

use serde::Serialize;
use serde_json::{Map, Value, value::RawValue};

use super::{
    catalog::Type,
    json::Json,
    money::Money,
    reader::Reader,
    scalar::{Domain, Scalar, ValueType},
};
use crate::wire::{CheckedFacts, Reason, ReasonCode};

/// The most values in a fact that is a list.
const MAX_VALUES: usize = 1000;

/// A method that returns `None` has recorded a reason, once for each fact.
pub(crate) struct Facts<'a> {
    stated: &'a Map<String, Value>,
    /// The term that reasons are recorded against.
    pub term: &'a str,
    /// The facts that were read, and where each one's value is in `written`.
    used: Vec<(&'a str, Range<usize>)>,
    /// Those facts, normalised, as the members of a JSON object.
    written: Vec<u8>,
    pub reasons: Vec<Reason>,
    refused: Vec<String>,
    reader: Reader,
}

impl<'a> Facts<'a> {
    pub fn new(stated: &'a Map<String, Value>) -> Self {
        Self {
            stated,
            term: "",
            used: Vec::with_capacity(16),
            written: Vec::with_capacity(1024),
            reasons: Vec::new(),
            refused: Vec::new(),
            reader: Reader::default(),
        }
    }

    /// The facts that were read, normalised.
    pub fn used(&self) -> CheckedFacts {
        let members = str::from_utf8(&self.written).expect("JSON is UTF-8");
        let object = RawValue::from_string(["{", members, "}"].concat());
        CheckedFacts(object.expect("these are members").into())
    }

    /// One of them.
    pub fn as_used(&self, name: &str) -> Option<Value> {
        let (_, value) = self.used.iter().find(|(used, _)| *used == name)?;
        serde_json::from_slice(&self.written[value.clone()]).ok()
    }

    /// `null` and `[]` state nothing. Every element of `[]` would fit any bound.
    fn get(&self, name: &str) -> Option<(&'a String, &'a Value)> {
        let is_empty =
            |value: &Value| value.is_null() || value.as_array().is_some_and(Vec::is_empty);
        self.stated
            .get_key_value(name)
            .filter(|(_, value)| !is_empty(value))
    }

    pub fn is_stated(&self, name: &str) -> bool {
        self.get(name).is_some()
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
        self.each(name, |reader, value| {
            match of.value.read(reader, value)? {
                // Minus one room would be under any cap.
                Scalar::Integer(..0) if of.min >= 0 => reader.invalid("must not be negative"),
                read => Some(read),
            }
        })
    }

    /// A fact that cannot be a list.
    pub fn scalar(&mut self, name: &str, of: ValueType) -> Option<Scalar> {
        self.read(name, |reader, value| of.read(reader, value))
    }

    pub fn money(&mut self, name: &str) -> Option<Money> {
        self.scalar(name, ValueType::Money)?.money()
    }

    fn read<T: Serialize>(
        &mut self,
        name: &str,
        read: impl FnOnce(&mut Reader, &Json) -> Option<T>,
    ) -> Option<T> {
        let Some((name, value)) = self.get(name) else {
            let message = format!("The operation must state the fact `{name}`.");
            return self.refuse(name, ReasonCode::MissingFact, message);
        };
        match self
            .reader
            .under(name, |reader| read(reader, &value.into()))
        {
            Some(fact) => {
                if self.used.iter().all(|(used, _)| used != name) {
                    self.write(name, &fact).expect("facts are plain JSON");
                }
                Some(fact)
            }
            None => {
                let problems = std::mem::take(&mut self.reader).into_problems().into_iter();
                let messages: Vec<_> = problems.take(3).map(|problem| problem.message).collect();
                let message = format!("The fact {}", messages.join(" "));
                self.refuse(name, ReasonCode::InconsistentFacts, message)
            }
        }
    }

    fn write(&mut self, name: &'a str, fact: &impl Serialize) -> serde_json::Result<()> {
        if !self.used.is_empty() {
            self.written.push(b',');
        }
        serde_json::to_writer(&mut self.written, name)?;
        self.written.push(b':');
        let start = self.written.len();
        serde_json::to_writer(&mut self.written, fact)?;
        self.used.push((name, start..self.written.len()));
        Ok(())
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

impl Type {
    /// The facts that the type has a term for, normalised, to keep until a person has been asked
    /// about them. Someone who left the choice of flight open still needs to see which one it is.
    pub fn known_facts(&self, stated: &Map<String, Value>) -> Map<String, Value> {
        let mut facts = Facts::new(stated);
        for term in &self.terms {
            term.kind.rules().read_facts(term, &mut facts);
        }
        facts.used().to_map()
    }
}

pub(super) fn reason(code: ReasonCode, term: &str, message: impl Into<String>) -> Reason {
    Reason {
        term: Some(term.to_owned()),
        ..Reason::new(code, message)
    }
}
