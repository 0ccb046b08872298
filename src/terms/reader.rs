//! Walks JSON from outside, and collects every problem with its path.

use std::fmt::Display;

use serde_json::Value;

use super::{
    json::{Json, Object},
    moment::Moment,
    money::{Currency, Money},
    text::{MAX_TEXT, choices, quoted},
};
use crate::wire::{Problem, ProblemCode};

/// The most values in one list of an entry.
pub(super) const MAX_LIST: usize = 128;
/// The largest whole number. Every JSON reader holds it exactly.
pub(super) const MAX_INTEGER: i64 = 1_000_000_000_000;

/// A place in a document, and the problems found so far.
///
/// A method that returns `None` has recorded why.
#[derive(Default)]
pub(crate) struct Reader {
    path: String,
    problems: Vec<Problem>,
    stored: bool,
}

impl Reader {
    /// For what was checked before it was stored: patterns and zones are not checked again.
    pub fn of_stored() -> Self {
        Self {
            stored: true,
            ..Self::default()
        }
    }

    pub fn is_stored(&self) -> bool {
        self.stored
    }

    /// Runs `read` at a member whose name comes from outside.
    pub fn at<T>(&mut self, key: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        if key.contains(['~', '/']) {
            // RFC 6901 §3
            self.under(&key.replace('~', "~0").replace('/', "~1"), read)
        } else {
            self.under(key, read)
        }
    }

    /// Runs `read` at a relative pointer, such as `limits/total`.
    pub fn under<T>(&mut self, pointer: &str, read: impl FnOnce(&mut Self) -> T) -> T {
        let length = self.path.len();
        self.path.push('/');
        self.path.push_str(pointer);
        let result = read(self);
        self.path.truncate(length);
        result
    }

    /// Records a problem here. `predicate` continues a sentence that starts with the member.
    pub fn report(&mut self, code: ProblemCode, predicate: impl Display, allowed: Option<Value>) {
        let names = self.path.split('/').skip(1);
        let names: Vec<_> = names.skip_while(|n| n.parse::<usize>().is_ok()).collect();
        let subject = match names.as_slice() {
            [] => "This".to_owned(),
            names => quoted(&names.join(".")),
        };
        self.problems.push(Problem {
            path: self.path.clone(),
            code,
            message: format!("{subject} {predicate}."),
            allowed,
        });
    }

    pub fn invalid<T>(&mut self, predicate: impl Display) -> Option<T> {
        self.report(ProblemCode::Invalid, predicate, None);
        None
    }

    /// Reports a name that means nothing here.
    pub fn unknown<T>(&mut self, known: impl IntoIterator<Item = impl AsRef<str>>) -> Option<T> {
        let predicate = match choices(known) {
            known if known.is_empty() => "is not known, and nothing is expected here".to_owned(),
            known => format!("is not known: use {known}"),
        };
        self.report(ProblemCode::Unknown, predicate, None);
        None
    }

    /// Reports a member as missing, unless it was there and has been refused already.
    pub fn missing(&mut self, pointer: &str, why: impl Display) {
        self.under(pointer, |reader| {
            let inside = |inner: &str, outer: &str| {
                let rest = inner.strip_prefix(outer);
                rest.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            let here = &reader.path;
            let mut paths = reader.problems.iter().map(|problem| &problem.path);
            if !paths.any(|path| inside(path, here) || inside(here, path)) {
                reader.report(ProblemCode::Missing, format!("is required: {why}"), None);
            }
        });
    }

    pub fn count(&self) -> usize {
        self.problems.len()
    }

    pub fn into_problems(self) -> Vec<Problem> {
        self.problems
    }

    /// `value`, provided that nothing was wrong.
    pub fn finish<T>(self, value: Option<T>) -> Result<T, Vec<Problem>> {
        value
            .filter(|_| self.problems.is_empty())
            .ok_or(self.problems)
    }

    /// An object with no members but `known`. Others are reported, and reading goes on.
    pub fn object<'v>(&mut self, value: &'v Json<'v>, known: &[&str]) -> Option<&'v Object<'v>> {
        let Some(object) = value.as_object() else {
            return self.invalid(format!("must be an object, with {}", choices(known)));
        };
        for key in object.keys().filter(|key| !known.contains(key)) {
            self.at(key, |reader| reader.unknown::<()>(known));
        }
        Some(object)
    }

    pub fn optional<'v, T>(
        &mut self,
        object: &'v Object<'v>,
        key: &str,
        read: impl FnOnce(&mut Self, &'v Json<'v>) -> Option<T>,
    ) -> Option<T> {
        let value = object.get(key)?;
        self.under(key, |reader| read(reader, value))
    }

    pub fn required<'v, T>(
        &mut self,
        object: &'v Object<'v>,
        key: &str,
        read: impl FnOnce(&mut Self, &'v Json<'v>) -> Option<T>,
    ) -> Option<T> {
        if object.get(key).is_none() {
            self.under(key, |reader| {
                reader.report(ProblemCode::Missing, "is required", None)
            });
        }
        self.optional(object, key, read)
    }

    pub fn text(&mut self, value: &Json) -> Option<String> {
        match value.as_str() {
            None => self.invalid("must be a string"),
            Some(text) if text.trim().is_empty() => self.invalid("must not be blank"),
            Some(text) if text.len() > MAX_TEXT && text.chars().count() > MAX_TEXT => {
                self.invalid(format!("is too long: at most {MAX_TEXT} characters"))
            }
            Some(text) => Some(text.to_owned()),
        }
    }

    pub fn integer(&mut self, value: &Json, least: i64, most: i64) -> Option<i64> {
        // As in JSON Schema, `2.0` is an integer. The cast saturates, and the range is exact.
        let whole = value
            .as_f64()
            .filter(|n| n.fract() == 0.0)
            .map(|n| n as i64);
        match whole {
            None => self.invalid("must be a whole number"),
            Some(n) if n < least => self.invalid(format!("must be at least {least}")),
            Some(n) if n > most => self.invalid(format!("must be at most {most}")),
            some => some,
        }
    }

    /// A number of times: one or more.
    pub fn times(&mut self, value: &Json) -> Option<u64> {
        self.integer(value, 1, MAX_INTEGER).map(i64::unsigned_abs)
    }

    pub fn money(&mut self, value: &Json) -> Option<Money> {
        const EXPECTED: &str = r#"must be money, such as {"currency": "EUR", "amount": "350.00"}"#;
        if value.as_object().is_none() {
            return self.invalid(EXPECTED);
        }
        let object = self.object(value, &["currency", "amount"])?;
        let mut string = |key| {
            self.required(object, key, |reader, value| {
                value
                    .as_str()
                    .or_else(|| reader.invalid("must be a string"))
            })
        };
        let (currency, amount) = (string("currency"), string("amount"));
        let (currency, amount) = (currency?, amount?);
        match Currency::parse(currency).and_then(|currency| Money::parse(currency, amount)) {
            Ok(money) => Some(money),
            Err(error) => self.invalid(format!("is not valid money: {error}")),
        }
    }

    pub fn moment(&mut self, value: &Json) -> Option<Moment> {
        let Some(moment) = value.as_str().and_then(Moment::parse) else {
            return self.invalid(Moment::EXPECTED);
        };
        match (!self.stored).then(|| moment.check_zone()) {
            Some(Err(predicate)) => self.invalid(predicate),
            _ => Some(moment),
        }
    }

    /// The good elements of a list that may be empty, in order and without repeats.
    pub fn set<T>(
        &mut self,
        value: &Json,
        mut read: impl FnMut(&mut Self, &Json) -> Option<T>,
    ) -> Option<Vec<T>> {
        let Some(items) = value.as_list() else {
            return self.invalid("must be a list");
        };
        if items.len() > MAX_LIST {
            return self.invalid(format!("is too long: at most {MAX_LIST} values"));
        }
        let fresh =
            (items.iter().enumerate()).filter(|&(index, item)| !items[..index].contains(item));
        let good = fresh.filter_map(|(index, item)| {
            self.under(&index.to_string(), |reader| read(reader, item))
        });
        let mut set = Vec::with_capacity(items.len());
        set.extend(good);
        Some(set)
    }

    /// The same, where an empty list might be taken for "no limit".
    pub fn filled_set<T>(
        &mut self,
        value: &Json,
        read: impl FnMut(&mut Self, &Json) -> Option<T>,
    ) -> Option<Vec<T>> {
        if value.as_list().is_some_and(<[_]>::is_empty) {
            return self.invalid("must not be empty: an empty list never means unlimited");
        }
        self.set(value, read).filter(|items| !items.is_empty())
    }
}
