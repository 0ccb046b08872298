//! Numbers as people type them. What could be read in two ways is refused, with both readings.

use crate::terms::{Currency, Decimal, Money, MoneyError};

/// Why what was typed is not an amount. The message is for the person who typed it.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum TypedError {
    #[error("Type a number, using digits.")]
    NotANumber,
    #[error("Do you mean {large} or {small}? Type it without a thousands separator.")]
    Ambiguous { large: String, small: String },
    #[error("Add the currency, as in EUR 300.")]
    NoCurrency,
    #[error("That will not do: {0}.")]
    Money(#[from] MoneyError),
}

/// Reads `300`, `1,050.00`, `1.050,00`, `1 050`, `1,00,000` and the like. A currency code before or
/// after the number takes the place of `usual`.
pub fn typed_money(text: &str, usual: Option<Currency>) -> Result<Money, TypedError> {
    let text = text.trim_matches(is_blank);
    let number = text.trim_matches(|c: char| !matches!(c, '0'..='9' | '.' | ',' | '-'));
    let (before, after) = text.split_once(number).ok_or(TypedError::NotANumber)?;
    let currency = match [before, after].map(|mark| mark.trim_matches(is_blank)) {
        _ if number.is_empty() => return Err(TypedError::NotANumber),
        ["", ""] => usual.ok_or(TypedError::NoCurrency)?,
        [mark, ""] | ["", mark] => match usual.filter(|usual| usual.symbol() == mark) {
            Some(usual) => usual,
            // Each of these signs stands for one currency, which `$` and `¥` do not.
            None => Currency::parse(&match mark {
                "€" => "EUR".to_owned(),
                "£" => "GBP".to_owned(),
                "₹" => "INR".to_owned(),
                code => code.to_ascii_uppercase(),
            })?,
        },
        _ => return Err(TypedError::NotANumber),
    };
    // A price tag writes a whole amount as `300,-`.
    let whole = number.trim_end_matches('-').strip_suffix([',', '.']);
    let number = match whole.filter(|_| number.ends_with('-')) {
        Some(whole) => &ungrouped(whole)?,
        None => number,
    };
    Ok(Money::parse(currency, &plain(number, currency.places())?)?)
}

pub(super) fn typed_integer(text: &str) -> Option<i64> {
    let text = text.trim_matches(is_blank);
    let (sign, digits) = text.strip_prefix('-').map_or((1, text), |rest| (-1, rest));
    Some(plain(digits, 0).ok()?.parse::<i64>().ok()? * sign)
}

pub(super) fn typed_decimal(text: &str) -> Result<Decimal, TypedError> {
    let text = text.trim_matches(is_blank);
    let (sign, digits) = text
        .strip_prefix('-')
        .map_or(("", text), |rest| ("-", rest));
    Decimal::parse(&format!("{sign}{}", plain(digits, usize::MAX)?)).ok_or(TypedError::NotANumber)
}

pub(super) fn is_blank(c: char) -> bool {
    c.is_whitespace() || c == '\u{feff}'
}

/// The number with no grouping, and with a point before any decimals.
fn plain(number: &str, places: usize) -> Result<String, TypedError> {
    let Some((head, tail)) = number.rsplit_once(['.', ',']) else {
        return ungrouped(number);
    };
    if tail.is_empty() || !tail.bytes().all(|b| b.is_ascii_digit()) {
        return Err(TypedError::NotANumber);
    }
    let is_point = number
        .get(head.len()..)
        .is_some_and(|rest| rest.starts_with('.'));
    let repeated = head.contains(if is_point { '.' } else { ',' });
    match ungrouped(number) {
        whole if repeated => whole,
        Ok(whole) if places == 0 => Ok(whole),
        // With three places a point reads as the page itself writes it.
        Ok(large) if !(is_point && places >= 3) => {
            let small = format!("{head}.{:0<2}", tail.trim_end_matches('0'));
            Err(TypedError::Ambiguous { large, small })
        }
        _ if head.is_empty() => Ok(format!("0.{tail}")),
        _ => Ok(format!("{}.{tail}", ungrouped(head)?)),
    }
}

/// Whole digits, if any grouping uses one separator, and groups of three or the Indian two.
fn ungrouped(whole: &str) -> Result<String, TypedError> {
    let separator = whole.chars().find(|c| !c.is_ascii_digit());
    let known = separator.is_none_or(|c| is_blank(c) || ".,'’".contains(c));
    let groups: Vec<&str> = whole.split(|c| Some(c) == separator).collect();
    let sized = match groups.as_slice() {
        [] => false,
        [only] => !only.is_empty(),
        [first, middle @ .., last] => {
            (1..=3).contains(&first.len())
                && !first.starts_with('0')
                && [2, 3]
                    .iter()
                    .any(|&size| middle.iter().all(|group| group.len() == size))
                && last.len() == 3
        }
    };
    let digits = groups.concat();
    let good = known && sized && digits.bytes().all(|b| b.is_ascii_digit());
    good.then_some(digits).ok_or(TypedError::NotANumber)
}
