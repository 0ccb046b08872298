//! The single values that terms and facts are made of.

use std::cmp::Ordering;

use jiff::civil::Date;
use regex_lite::Regex;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    decimal::Decimal,
    json::Json,
    moment::{Moment, date_words, parse_date},
    money::Money,
    reader::{MAX_INTEGER, Reader},
    term::ANY,
    text::{MAX_TEXT, choices, grouped, inert},
};

/// What a type file may put after `value =`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum ValueType {
    Text,
    Boolean,
    Integer,
    Decimal,
    Date,
    Instant,
    Money,
}

#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub(crate) enum Scalar {
    Text(String),
    Boolean(bool),
    Integer(i64),
    Decimal(Decimal),
    Date(Date),
    Instant(Moment),
    Money(Money),
}

/// The values that one term may be given. A fact need only be of the right type.
#[derive(Debug, Clone)]
pub(crate) struct Domain {
    pub value: ValueType,
    /// The only values allowed, each with its label. Empty allows all.
    pub values: Vec<(Scalar, String)>,
    pub pattern: Option<Regex>,
    pub example: Option<String>,
    pub min: i64,
    pub max: i64,
    /// What a number counts: one, and several.
    pub unit: Option<[String; 2]>,
}

impl ValueType {
    pub fn read(self, reader: &mut Reader, value: &Json) -> Option<Scalar> {
        match self {
            Self::Text => reader.text(value).map(Scalar::Text),
            Self::Boolean => (value.as_bool().map(Scalar::Boolean))
                .or_else(|| reader.invalid("must be true or false")),
            Self::Integer => reader
                .integer(value, -MAX_INTEGER, MAX_INTEGER)
                .map(Scalar::Integer),
            Self::Decimal => (value.as_str().and_then(Decimal::parse).map(Scalar::Decimal))
                .or_else(|| reader.invalid(Decimal::EXPECTED)),
            Self::Date => (value.as_str().and_then(parse_date).map(Scalar::Date))
                .or_else(|| reader.invalid("must be a date, such as `2030-03-09`")),
            Self::Instant => reader.moment(value).map(Scalar::Instant),
            Self::Money => reader.money(value).map(Scalar::Money),
        }
    }

    pub fn schema(self) -> Value {
        match self {
            Self::Text => json!({"type": "string", "minLength": 1, "maxLength": MAX_TEXT}),
            Self::Boolean => json!({"type": "boolean"}),
            Self::Integer => json!({"type": "integer"}),
            Self::Decimal => json!({"type": "string", "pattern": Decimal::PATTERN}),
            Self::Date => json!({"type": "string", "format": "date"}),
            Self::Instant => json!({"type": "string", "pattern": Moment::PATTERN}),
            Self::Money => Money::schema(),
        }
    }
}

impl Scalar {
    pub fn json(&self) -> Value {
        json!(self)
    }

    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn money(&self) -> Option<Money> {
        match self {
            Self::Money(money) => Some(*money),
            _ => None,
        }
    }

    pub fn is_zero(&self) -> bool {
        self.cmp_integer(0).is_some_and(Ordering::is_eq)
            || self.money().is_some_and(|money| money.minor() == 0)
    }

    /// `None` unless it is an integer or a decimal.
    fn cmp_integer(&self, other: i64) -> Option<Ordering> {
        match self {
            Self::Integer(number) => Some(number.cmp(&other)),
            Self::Decimal(number) => Some(number.cmp_integer(other)),
            _ => None,
        }
    }

    fn words(&self) -> String {
        match self {
            Self::Text(text) => inert(text),
            Self::Boolean(yes) => if *yes { "yes" } else { "no" }.to_owned(),
            Self::Integer(number) if *number < 0 => format!("-{}", grouped(number.unsigned_abs())),
            Self::Integer(number) => grouped(number.unsigned_abs()),
            Self::Decimal(number) => number.to_string(),
            Self::Date(date) => date_words(*date),
            Self::Instant(moment) => moment.to_string(),
            Self::Money(money) => money.to_string(),
        }
    }
}

/// Values of different types or currencies are unordered, so no bound admits them.
impl PartialOrd for Scalar {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        match (self, other) {
            (Self::Integer(a), Self::Integer(b)) => a.partial_cmp(b),
            (Self::Decimal(a), Self::Decimal(b)) => a.partial_cmp(b),
            (Self::Date(a), Self::Date(b)) => a.partial_cmp(b),
            (Self::Instant(a), Self::Instant(b)) => a.partial_cmp(b),
            (Self::Money(a), Self::Money(b)) => a.partial_cmp(b),
            _ => (self == other).then_some(Ordering::Equal),
        }
    }
}

impl Domain {
    /// Every value of a type, apart from negative numbers.
    pub fn of(value: ValueType) -> Self {
        Self {
            value,
            values: Vec::new(),
            pattern: None,
            example: None,
            min: 0,
            max: MAX_INTEGER,
            unit: None,
        }
    }

    pub fn read(&self, reader: &mut Reader, value: &Json) -> Option<Scalar> {
        let scalar = self.value.read(reader, value)?;
        match (!reader.is_stored()).then(|| self.admit(&scalar)) {
            Some(Err(predicate)) => reader.invalid(predicate),
            _ => Some(scalar),
        }
    }

    /// A value of a fact, which need only be of the right type.
    pub fn read_fact(&self, reader: &mut Reader, value: &Json) -> Option<Scalar> {
        let scalar = self.value.read(reader, value)?;
        // Minus one room would be under any cap.
        let is_negative = scalar.cmp_integer(0).is_some_and(Ordering::is_lt);
        reader.insist(!is_negative || self.min < 0, "must not be negative")?;
        Some(scalar)
    }

    /// The error continues a sentence that starts with the term.
    pub fn admit(&self, scalar: &Scalar) -> Result<(), String> {
        if !self.values.is_empty() && self.label(scalar).is_none() {
            let names = self.values.iter().map(|(value, _)| match value {
                Scalar::Text(text) => text.clone(),
                other => other.json().to_string(),
            });
            return Err(format!("must be {}", choices(names)));
        }
        match (scalar, &self.pattern) {
            // As a value it would bound the term to the word, and read as if it left it open.
            (Scalar::Text(text), _)
                if self.values.is_empty() && text.trim().eq_ignore_ascii_case(ANY) =>
            {
                Err(format!(
                    "is not a value: to leave a term open, write \"{ANY}\" as the whole term"
                ))
            }
            _ if scalar.cmp_integer(self.min).is_some_and(Ordering::is_lt) => {
                Err(format!("must be at least {}", self.min))
            }
            _ if scalar.cmp_integer(self.max).is_some_and(Ordering::is_gt) => {
                Err(format!("must be at most {}", self.max))
            }
            (Scalar::Text(text), Some(pattern)) if !pattern.is_match(text) => {
                Err(match &self.example {
                    Some(example) => format!("must look like `{example}`"),
                    None => format!("must match `{pattern}`"),
                })
            }
            _ => Ok(()),
        }
    }

    fn label(&self, scalar: &Scalar) -> Option<&str> {
        let found = self.values.iter().find(|(value, _)| value == scalar);
        found.map(|(_, label)| label.as_str())
    }

    /// One value as a person reads it. The result is inert.
    pub fn words(&self, scalar: &Scalar) -> String {
        match (self.label(scalar), scalar, &self.unit) {
            (Some(label), ..) => label.to_owned(),
            (None, Scalar::Integer(1), Some([one, _])) => format!("1 {one}"),
            (None, Scalar::Integer(_) | Scalar::Decimal(_), Some([_, many])) => {
                format!("{} {many}", scalar.words())
            }
            _ => scalar.words(),
        }
    }

    pub fn schema(&self) -> Value {
        let mut schema = self.value.schema();
        if !self.values.is_empty() {
            schema["enum"] = self.values.iter().map(|(value, _)| value.json()).collect();
        }
        if let Some(pattern) = &self.pattern {
            schema["pattern"] = pattern.as_str().into();
        }
        if self.value == ValueType::Integer {
            schema["minimum"] = self.min.into();
            if self.max < MAX_INTEGER {
                schema["maximum"] = self.max.into();
            }
        }
        schema
    }
}
