//! `authorization_details` as it arrived: bounded, well formed, and not yet understood.

use std::fmt;

use serde::Deserialize;
use serde_json::Value;

use super::{
    json::{Json, Object},
    reader::Reader,
};
use crate::wire::{Problem, ProblemCode};

/// A non-empty list of JSON objects.
#[derive(Debug, Clone)]
pub struct Requested<'a>(Vec<Object<'a>>);

impl<'a> Requested<'a> {
    /// Refuses repeated keys, since two readers could disagree on which one counts.
    pub fn parse(
        text: &'a str,
        max_bytes: usize,
        max_entries: usize,
    ) -> Result<Self, Vec<Problem>> {
        if text.len() > max_bytes {
            return Err(vec![too_large(max_bytes)]);
        }
        Self::of(serde_json::from_str(text), max_entries)
    }

    pub fn from_value(value: Value, max_entries: usize) -> Result<Self, Vec<Problem>> {
        Self::of(Json::deserialize(value), max_entries)
    }

    fn of(parsed: serde_json::Result<Json<'a>>, max_entries: usize) -> Result<Self, Vec<Problem>> {
        let items =
            match parsed.map_err(|error| vec![whole(format!("is not valid JSON: {error}"))])? {
                Json::List(items) if items.len() > max_entries => {
                    return Err(vec![too_many(max_entries)]);
                }
                Json::List(items) if !items.is_empty() => items,
                _ => return Err(vec![whole("must be a list of one or more objects")]),
            };
        let mut reader = Reader::default();
        let objects = items
            .into_iter()
            .enumerate()
            .filter_map(|(index, item)| match item {
                Json::Object(object) => Some(object),
                _ => reader.under(&index.to_string(), |r| r.invalid("must be an object")),
            });
        let requested = Self(objects.collect());
        reader.finish(Some(requested))
    }

    /// The entries as they were sent.
    pub(super) fn objects(&self) -> &[Object<'a>] {
        &self.0
    }

    /// Reads every entry at its own path, even after one has failed.
    pub(super) fn read<T>(
        &self,
        mut reader: Reader,
        mut read: impl FnMut(&mut Reader, usize, &Object) -> Option<T>,
    ) -> Result<Vec<T>, Vec<Problem>> {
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
