//! An instant together with the local time in which it was stated.

use std::{cmp::Ordering, fmt};

use jiff::{
    SignedDuration, Timestamp,
    civil::{Date, DateTime},
    fmt::temporal::{Pieces, PiecesOffset},
    tz::{Offset, TimeZone},
};
use serde::{Serialize, Serializer};

/// An RFC 3339 instant, optionally with an RFC 9557 zone. Only the instant counts in comparisons.
#[derive(Debug, Clone)]
pub struct Moment {
    at: Timestamp,
    offset: Offset,
    text: String,
}

impl Moment {
    pub(super) const EXPECTED: &str = "must be a date and time with an offset, such as \
        `2030-03-07T18:00:00+01:00` or `2030-03-07T18:00:00+01:00[Europe/Berlin]`";
    pub(super) const PATTERN: &str = r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[Tt][0-9]{2}:[0-9]{2}:[0-9]{2}(\.[0-9]+)?([Zz]|[+-][0-9]{2}:[0-9]{2})(\[[^\]]+\])?$";

    /// Does not look the zone up, so that a change in its rules cannot spoil a stored value.
    pub(crate) fn parse(text: &str) -> Option<Self> {
        // jiff also takes the looser forms of ISO 8601, which other readers of a grant may not.
        let (stamp, zone) = text.split_once('[').unwrap_or((text, ""));
        let (clock, rest) = stamp.split_at_checked(19)?;
        let offset = rest.trim_start_matches(|c: char| c == '.' || c.is_ascii_digit());
        let strict = shaped(clock, "0000-00-00T00:00:00")
            && ["Z", "+00:00", "-00:00"].iter().any(|s| shaped(offset, s))
            && !zone.contains(['[', '=']);
        let pieces = Pieces::parse(text).ok().filter(|_| strict)?;
        let offset = pieces.to_numeric_offset()?;
        let local = pieces.date().to_datetime(pieces.time()?);
        Some(Self {
            at: offset.to_timestamp(local).ok()?,
            offset,
            text: text.to_owned(),
        })
    }

    /// Refuses a zone that is unknown, or whose offset at that instant is not the stated one.
    pub(super) fn check_zone(&self) -> Result<(), String> {
        self.named_zone().map(drop)
    }

    fn named_zone(&self) -> Result<Option<TimeZone>, String> {
        let unknown = |_| "names an unknown time zone".to_owned();
        let pieces = Pieces::parse(&self.text).map_err(unknown)?;
        let Some(zone) = pieces.to_time_zone().map_err(unknown)? else {
            return Ok(None);
        };
        let actual = zone.to_offset(self.at);
        // RFC 9557 §2: `Z` says nothing of the local offset, so it agrees with every zone.
        if actual == self.offset || matches!(pieces.offset(), Some(PiecesOffset::Zulu)) {
            Ok(Some(zone))
        } else {
            Err(format!(
                "has an offset that disagrees with its zone, which is at {actual} then"
            ))
        }
    }

    pub fn timestamp(&self) -> Timestamp {
        self.at
    }

    /// As it was written.
    pub fn as_str(&self) -> &str {
        &self.text
    }

    /// Its named zone, or else its fixed offset.
    pub fn zone(&self) -> TimeZone {
        let named = self.named_zone().ok().flatten();
        named.unwrap_or_else(|| self.offset.to_time_zone())
    }

    /// The whole second that lies `life` after `now`.
    pub(super) fn after(now: Timestamp, life: SignedDuration) -> Option<Self> {
        let now = Timestamp::from_second(now.as_second()).ok()?;
        now.checked_add(life).ok().map(Self::from)
    }

    /// The instant `at` as the clocks of `zone` show it.
    pub fn in_zone(at: Timestamp, zone: &TimeZone) -> Self {
        let offset = zone.to_offset(at);
        let text = match zone.iana_name() {
            None | Some("UTC") if offset.is_zero() => at.to_string(),
            None => at.display_with_offset(offset).to_string(),
            Some(name) => format!("{}[{name}]", at.display_with_offset(offset)),
        };
        Self { at, offset, text }
    }

    pub(crate) fn local(&self) -> DateTime {
        self.zone().to_datetime(self.at)
    }

    /// `Berlin time`, `UTC+01:00` or `UTC`.
    pub(crate) fn zone_words(zone: &TimeZone) -> String {
        let any_time = Timestamp::UNIX_EPOCH.to_zoned_datetime(zone.clone());
        match zone
            .iana_name()
            .filter(|name| *name != "UTC" && !name.starts_with("Etc/"))
        {
            Some(name) => format!(
                "{} time",
                name.rsplit('/').next().unwrap_or(name).replace('_', " ")
            ),
            None if any_time.offset().is_zero() => "UTC".to_owned(),
            None => any_time.strftime("UTC%:z").to_string(),
        }
    }
}

/// A date written as `2030-03-09`, and in no other way.
pub(crate) fn parse_date(text: &str) -> Option<Date> {
    text.parse().ok().filter(|_| shaped(text, "0000-00-00"))
}

pub(super) fn date_words(date: Date) -> String {
    date.strftime("%a %-d %b %Y").to_string()
}

/// Whether `text` looks like `shape`, in which `0` stands for any digit.
fn shaped(text: &str, shape: &str) -> bool {
    text.len() == shape.len()
        && text.bytes().zip(shape.bytes()).all(|(t, s)| match s {
            b'0' => t.is_ascii_digit(),
            _ => t.eq_ignore_ascii_case(&s),
        })
}

impl From<Timestamp> for Moment {
    fn from(at: Timestamp) -> Self {
        Self::in_zone(at, &TimeZone::UTC)
    }
}

/// `Sun 7 Mar 2027, 18:00 Berlin time`.
impl fmt::Display for Moment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let local = self.local();
        let clock = local.strftime(if local.second() == 0 { "%R" } else { "%T" });
        write!(
            f,
            "{}, {clock} {}",
            date_words(local.date()),
            Self::zone_words(&self.zone())
        )
    }
}

impl Serialize for Moment {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(&self.text)
    }
}

impl PartialEq for Moment {
    fn eq(&self, other: &Self) -> bool {
        self.at == other.at
    }
}

impl PartialOrd for Moment {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.at.cmp(&other.at))
    }
}
