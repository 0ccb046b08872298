//! Administration. Each operation here is one function with one result, which the command line
//! prints and [`api`] serves. An administrator can withdraw and settle; nothing here consents.
//!
//! Callers pass an app that is [`crate::app::App::acting_as`] the administrator, so that the audit
//! trail says who asked.

pub mod api;
pub mod audit;
pub mod backup;
pub mod clients;
pub mod grants;
pub mod key_file;
pub mod keys;
pub mod people;

use std::ops::RangeInclusive;
use std::str::FromStr;

use serde::Serialize;
use utoipa::ToSchema;

use crate::error::{Code, Result};

pub const LARGEST_PAGE: u32 = 1000;

/// Part of a list.
#[derive(Serialize, ToSchema)]
pub struct Page<T> {
    pub items: Vec<T>,
    /// Send as `after` for the next page. Absent on the last.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub next: Option<String>,
}

impl<T> Page<T> {
    /// From a query for one item more than `limit`.
    fn cut(mut items: Vec<T>, limit: u32, cursor: impl Fn(&T) -> String) -> Self {
        let has_more = items.len() > limit as usize;
        items.truncate(limit as usize);
        let next = items.last().filter(|_| has_more).map(cursor);
        Self { items, next }
    }

    fn map<U>(self, show: impl FnMut(T) -> U) -> Page<U> {
        Page {
            items: self.items.into_iter().map(show).collect(),
            next: self.next,
        }
    }
}

impl<T> From<Vec<T>> for Page<T> {
    fn from(items: Vec<T>) -> Self {
        Self { items, next: None }
    }
}

fn page_size(limit: Option<u32>) -> Result<u32> {
    within("`limit`", limit.unwrap_or(100), 1..=LARGEST_PAGE, "")
}

fn within(what: &str, value: u32, range: RangeInclusive<u32>, unit: &str) -> Result<u32> {
    if range.contains(&value) {
        return Ok(value);
    }
    let (least, most) = range.into_inner();
    Err(Code::InvalidRequest.because(format!("{what} is from {least} to {most}{unit}")))
}

fn cursor<T: FromStr>(after: Option<&str>) -> Result<Option<T>> {
    let after = after.map(str::parse).transpose();
    after.map_err(|_| Code::InvalidRequest.because("`after` is the `next` of the page before"))
}
