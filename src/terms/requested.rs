//! `authorization_details` as it arrived: bounded, well formed, and not yet understood.

use std::fmt;

use serde::{
    Deserialize, Deserializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Map, Value};

use super::{reader::Reader, text::quoted};
use crate::wire::{Problem, ProblemCode};

/// A non-empty list of JSON objects.
#[derive(Debug, Clone)]
pub struct Requested(Vec<Map<String, Value>>);

impl Requested {
    /// Refuses repeated keys, since two readers could disagree on which one counts.
    pub fn parse(text: &str, max_bytes: usize, max_entries: usize) -> Result<Self, Vec<Problem>> {
        if text.len() > max_bytes {
            return Err(vec![too_large(max_bytes)]);
        }
        match serde_json::from_str(text) {
            Ok(Unambiguous(value)) => Self::from_value(value, max_entries),
            Err(error) => Err(vec![whole(format!("is not valid JSON: {error}"))]),
        }
    }

    pub fn from_value(value: Value, max_entries: usize) -> Result<Self, Vec<Problem>> {
        let items = match value {
            Value::Array(items) if items.len() > max_entries => {
                return Err(vec![too_many(max_entries)]);
            }
            Value::Array(items) if !items.is_empty() => items,
            _ => return Err(vec![whole("must be a list of one or more objects")]),
        };
        let mut reader = Reader::default();
        let objects = items
            .into_iter()
            .enumerate()
            .filter_map(|(index, item)| match item {
                Value::Object(object) => Some(object),
                _ => reader.under(&index.to_string(), |r| r.invalid("must be an object")),
            });
        let requested = Self(objects.collect());
        reader.finish(Some(requested))
    }

    /// The entries as they were sent.
    pub fn objects(&self) -> &[Map<String, Value>] {
        &self.0
    }

    /// Reads every entry at its own path, even after one has failed.
    pub(super) fn read<T>(
        &self,
        mut read: impl FnMut(&mut Reader, usize, &Map<String, Value>) -> Option<T>,
    ) -> Result<Vec<T>, Vec<Problem>> {
        let mut reader = Reader::default();
        let results: Vec<_> = (self.0.iter().enumerate())
            .map(|(index, object)| reader.under(&index.to_string(), |r| read(r, index, object)))
            .collect();
        reader.finish(results.into_iter().collect())
    }
}

pub(super) fn too_large(max_bytes: usize) -> Problem {
    whole(format!("is larger than the limit of {max_bytes} bytes"))
}

pub(super) fn too_many(max_entries: usize) -> Problem {
    whole(format!("has more than the limit of {max_entries} entries"))
}

fn whole(predicate: impl fmt::Display) -> Problem {
    Problem {
        // No member on the wire is an empty string, which is how RFC 6901 names the whole.
        path: "/".to_owned(),
        code: ProblemCode::Invalid,
        message: format!("`authorization_details` {predicate}."),
        allowed: None,
    }
}

/// JSON in which no object repeats a key. serde_json bounds the nesting.
pub struct Unambiguous(pub Value);

impl<'de> Deserialize<'de> for Unambiguous {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(UnambiguousVisitor).map(Self)
    }
}

struct UnambiguousVisitor;

macro_rules! visit_plain {
    ($($method:ident($plain:ty)),*) => {$(
        fn $method<E>(self, value: $plain) -> Result<Value, E> {
            Ok(value.into())
        }
    )*};
}

impl<'de> Visitor<'de> for UnambiguousVisitor {
    type Value = Value;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit_plain!(
        visit_bool(bool),
        visit_i64(i64),
        visit_u64(u64),
        visit_f64(f64),
        visit_str(&str)
    );

    fn visit_unit<E>(self) -> Result<Value, E> {
        Ok(Value::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Value, A::Error> {
        let mut list = Vec::new();
        while let Some(Unambiguous(item)) = items.next_element()? {
            list.push(item);
        }
        Ok(list.into())
    }

    fn visit_map<A: MapAccess<'de>>(self, mut members: A) -> Result<Value, A::Error> {
        let mut object = Map::new();
        while let Some((key, Unambiguous(value))) = members.next_entry::<String, _>()? {
            if object.contains_key(&key) {
                return Err(A::Error::custom(format!("duplicate key {}", quoted(&key))));
            }
            object.insert(key, value);
        }
        Ok(object.into())
    }
}
