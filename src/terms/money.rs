//! Exact amounts of money. Never negative, never a float, never converted.

use std::{cmp::Ordering, fmt};

use serde::{Deserialize, Serialize, Serializer, ser::SerializeStruct};
use serde_json::{Value, json};

use super::text::{grouped, quoted};
use crate::wire::Amount;

/// An amount in a currency's minor unit.
///
/// Amounts in different currencies are unordered: neither is at most the other.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(try_from = "Amount")]
pub struct Money {
    currency: Currency,
    minor: i64,
}

/// An ISO 4217 currency that has a minor unit, which gold and test codes do not.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Currency(iso_currency::Currency);

/// Why an amount was refused.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum MoneyError {
    #[error("{} is not an ISO 4217 currency code, such as `EUR`", quoted(.0))]
    Currency(String),
    #[error("{} is not an amount: use digits and a decimal point, such as `350.00`", quoted(.0))]
    Amount(String),
    #[error("{} has {} decimal places", .0.code(), .0.places())]
    Places(Currency),
    #[error("the amount is above the largest supported, {}", Money::new(*.0, Money::MAX_MINOR))]
    TooLarge(Currency),
}

impl Currency {
    pub fn parse(code: &str) -> Result<Self, MoneyError> {
        iso_currency::Currency::from_code(code)
            .filter(|currency| currency.exponent().is_some())
            .map(Self)
            .ok_or_else(|| MoneyError::Currency(code.to_owned()))
    }

    pub fn code(&self) -> &'static str {
        self.0.code()
    }

    pub(crate) fn symbol(&self) -> String {
        self.0.symbol().to_string()
    }

    /// How many decimal places the minor unit has.
    pub fn places(&self) -> usize {
        self.0.exponent().unwrap_or(0).into()
    }
}

impl Money {
    /// The largest amount that is parsed, so that 100,000 of them sum in an `i64`.
    pub const MAX_MINOR: i64 = 10_000_000_000_000;

    pub fn new(currency: Currency, minor: i64) -> Self {
        Self { currency, minor }
    }

    /// Reads a plain decimal such as `350` or `350.00`. Nothing is rounded.
    pub fn parse(currency: Currency, amount: &str) -> Result<Self, MoneyError> {
        let (whole, fraction) = amount.split_once('.').unwrap_or((amount, "0"));
        let digits = |part: &str| !part.is_empty() && part.bytes().all(|b| b.is_ascii_digit());
        if !digits(whole) || !digits(fraction) {
            return Err(MoneyError::Amount(amount.to_owned()));
        }
        let fraction = fraction.trim_end_matches('0');
        let padding =
            (currency.places().checked_sub(fraction.len())).ok_or(MoneyError::Places(currency))?;
        (whole.bytes().chain(fraction.bytes()))
            .chain(std::iter::repeat_n(b'0', padding))
            .try_fold(0, |minor: i64, digit| {
                Some(minor * 10 + i64::from(digit - b'0')).filter(|&m| m <= Self::MAX_MINOR)
            })
            .map(|minor| Self { currency, minor })
            .ok_or(MoneyError::TooLarge(currency))
    }

    pub fn currency(&self) -> Currency {
        self.currency
    }

    pub fn minor(&self) -> i64 {
        self.minor
    }

    /// The amount as it goes on the wire: `1050.00`.
    pub fn decimal(&self) -> String {
        self.written(|whole| whole).to_string()
    }

    fn written<W: fmt::Display>(self, whole: fn(u64) -> W) -> impl fmt::Display {
        let places = self.currency.places();
        let unit = std::iter::repeat_n(10, places).product::<u64>();
        let size = self.minor.unsigned_abs();
        let sign = if self.minor < 0 { "-" } else { "" };
        fmt::from_fn(move |f| match (whole(size / unit), places) {
            (whole, 0) => write!(f, "{sign}{whole}"),
            (whole, _) => write!(f, "{sign}{whole}.{:0places$}", size % unit),
        })
    }

    pub(super) fn json(&self) -> Value {
        json!(self)
    }

    pub(super) fn schema() -> Value {
        json!({
            "type": "object",
            "properties": {
                "currency": {"type": "string", "pattern": "^[A-Z]{3}$"},
                "amount": {"type": "string", "pattern": "^[0-9]+(\\.[0-9]+)?$"},
            },
            "required": ["currency", "amount"],
            "additionalProperties": false,
        })
    }
}

/// As an [`Amount`].
impl Serialize for Money {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut money = serializer.serialize_struct("Amount", 2)?;
        money.serialize_field("currency", self.currency.code())?;
        money.serialize_field("amount", &self.decimal())?;
        money.end()
    }
}

impl PartialOrd for Money {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        (self.currency == other.currency).then(|| self.minor.cmp(&other.minor))
    }
}

impl fmt::Display for Money {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.currency.code(), self.written(grouped))
    }
}

impl fmt::Display for Currency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.code())
    }
}

impl From<Money> for Amount {
    fn from(money: Money) -> Self {
        Self {
            currency: money.currency.code().to_owned(),
            amount: money.decimal(),
        }
    }
}

impl TryFrom<&Amount> for Money {
    type Error = MoneyError;

    fn try_from(amount: &Amount) -> Result<Self, MoneyError> {
        Self::parse(Currency::parse(&amount.currency)?, &amount.amount)
    }
}

impl TryFrom<Amount> for Money {
    type Error = MoneyError;

    fn try_from(amount: Amount) -> Result<Self, MoneyError> {
        Self::try_from(&amount)
    }
}
