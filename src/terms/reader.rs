//! Walks JSON from outside, and collects every problem with its path.

use std::{collections::HashSet, fmt::Display};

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

pub(super) const NOT_NULL: &str = "must not be null, which never means unlimited";
/// The most problems that are reported about one document.
const MAX_PROBLEMS: usize = 256;

/// A place in a document, and the problems found so far.
///
/// A method that returns `None` has recorded why. There are two sorts of problem:
/// [`Reader::invalid`] is for what cannot be understood, and [`Reader::insist`] for a rule about
/// what we accept. What was stored is held only to the first, so rules can become stricter.
#[derive(Default)]
pub(crate) struct Reader {
    source: Source,
    path: String,
    problems: Vec<Problem>,
    /// How many problems there were past [`MAX_PROBLEMS`].
    unreported: usize,
    /// The paths of the members that were `null`, and so were taken as absent.
    nulls: HashSet<String>,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Source {
    #[default]
    Outside,
    ConsentRequest,
    Store,
}

impl Reader {
    /// For what was accepted before, by this release or an earlier one.
    pub fn of_stored() -> Self {
        Self {
            source: Source::Store,
            ..Self::default()
        }
    }

    /// For a request for consent, in which a member that is `null` is absent: a model in strict mode
    /// has no other way to leave one out. In a narrowing, absent means "as the parent", which
    /// `null` would not say.
    pub fn of_consent_request() -> Self {
        Self {
            source: Source::ConsentRequest,
            ..Self::default()
        }
    }

    pub fn is_stored(&self) -> bool {
        self.source == Source::Store
    }

    /// Refuses new input unless a rule `holds`.
    pub fn insist(&mut self, holds: bool, predicate: impl Display) -> Option<()> {
        match holds || self.is_stored() {
            true => Some(()),
            false => self.invalid(predicate),
        }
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
        if self.is_full() {
            self.unreported += 1;
            return;
        }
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
                reader.report_absent(format_args!(": {why}"));
            }
        });
    }

    fn report_absent(&mut self, why: impl Display) {
        if self.nulls.contains(&self.path) {
            self.invalid::<()>(format_args!("{NOT_NULL}{why}"));
        } else {
            self.report(ProblemCode::Missing, format_args!("is required{why}"), None);
        }
    }

    pub fn count(&self) -> usize {
        self.problems.len() + self.unreported
    }

    /// Whether further problems would go unreported, so that reading on is of no use.
    pub fn is_full(&self) -> bool {
        self.problems.len() >= MAX_PROBLEMS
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
        self.under(key, |reader| {
            if reader.means_absent(value) {
                reader.nulls.insert(reader.path.clone());
                return None;
            }
            read(reader, value)
        })
    }

    fn means_absent(&self, value: &Json) -> bool {
        self.source == Source::ConsentRequest && *value == Json::Null
    }

    pub fn required<'v, T>(
        &mut self,
        object: &'v Object<'v>,
        key: &str,
        read: impl FnOnce(&mut Self, &'v Json<'v>) -> Option<T>,
    ) -> Option<T> {
        let read = self.optional(object, key, read);
        if object.get(key).is_none_or(|value| self.means_absent(value)) {
            self.under(key, |reader| reader.report_absent(""));
        }
        read
    }

    pub fn text(&mut self, value: &Json) -> Option<String> {
        let text = value
            .as_str()
            .or_else(|| self.invalid("must be a string"))?;
        self.insist(!text.trim().is_empty(), "must not be blank")?;
        let is_short = text.len() <= MAX_TEXT || text.chars().count() <= MAX_TEXT;
        self.insist(
            is_short,
            format_args!("is too long: at most {MAX_TEXT} characters"),
        )?;
        Some(text.to_owned())
    }

    pub fn integer(&mut self, value: &Json, least: i64, most: i64) -> Option<i64> {
        // As in JSON Schema, `2.0` is an integer. The cast saturates, and the range is exact.
        let whole = value
            .as_f64()
            .filter(|n| n.fract() == 0.0)
            .map(|n| n as i64);
        let whole = whole.or_else(|| self.invalid("must be a whole number"))?;
        self.insist(whole >= least, format_args!("must be at least {least}"))?;
        self.insist(whole <= most, format_args!("must be at most {most}"))?;
        Some(whole)
    }

    /// A number of times: one or more.
    pub fn times(&mut self, value: &Json) -> Option<u64> {
        let times = self.integer(value, 1, MAX_INTEGER)?.try_into().ok();
        times.or_else(|| self.invalid("must not be negative"))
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
        match (!self.is_stored()).then(|| moment.check_zone()) {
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
        let predicate = format_args!("is too long: at most {MAX_LIST} values");
        self.insist(items.len() <= MAX_LIST, predicate)?;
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
