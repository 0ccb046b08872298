//! Exact decimal numbers, such as a weight or a rate.

use std::{cmp::Ordering, fmt};

use serde::{Serialize, Serializer};

use super::text::grouped;

const MAX_WHOLE_DIGITS: usize = 18;
const MAX_PLACES: usize = 18;
const ONE: i128 = 10_i128.pow(MAX_PLACES as u32);

/// It keeps its text, and only its value counts in comparisons: `1.50` equals `1.5`.
#[derive(Debug, Clone)]
pub(crate) struct Decimal {
    /// The value times [`ONE`].
    scaled: i128,
    text: Box<str>,
}

impl Decimal {
    pub(super) const EXPECTED: &str = "must be a decimal number in a string, such as \"2.5\", \
        with up to 18 digits on each side of the point";
    pub(super) const PATTERN: &str = r"^-?[0-9]{1,18}(\.[0-9]{1,18})?$";

    pub fn parse(text: &str) -> Option<Self> {
        let (sign, size) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
        let (whole, fraction) = size.split_once('.').unwrap_or((size, "0"));
        let digits = |part: &str, most: usize| {
            (1..=most).contains(&part.len()) && part.bytes().all(|b| b.is_ascii_digit())
        };
        if !digits(whole, MAX_WHOLE_DIGITS) || !digits(fraction, MAX_PLACES) {
            return None;
        }
        let scaled: i128 = format!("{whole}{fraction:0<MAX_PLACES$}").parse().ok()?;
        Some(Self {
            scaled: sign * scaled,
            text: text.into(),
        })
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    pub(super) fn cmp_integer(&self, other: i64) -> Ordering {
        self.scaled.cmp(&(i128::from(other) * ONE))
    }

    /// The one way of writing its value that does not depend on how it was written.
    pub(super) fn canonical(&self) -> String {
        self.scaled.to_string()
    }
}

/// `1,050.5`.
impl fmt::Display for Decimal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let sign = if self.scaled < 0 { "-" } else { "" };
        let whole = u64::try_from((self.scaled / ONE).abs()).unwrap_or(u64::MAX);
        let fraction = self.text.find('.').map_or("", |point| &self.text[point..]);
        write!(f, "{sign}{}{fraction}", grouped(whole))
    }
}

impl Serialize for Decimal {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl PartialEq for Decimal {
    fn eq(&self, other: &Self) -> bool {
        self.scaled == other.scaled
    }
}

impl PartialOrd for Decimal {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.scaled.cmp(&other.scaled))
    }
}
