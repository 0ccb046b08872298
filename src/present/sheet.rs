//! The fields of a form. One pass both lays a field out and reads what was posted to it, so a form
//! cannot be read differently from how it was shown.

use std::collections::HashMap;

use jiff::{civil::DateTime, tz::TimeZone};

use super::typed::{is_blank, typed_decimal, typed_integer, typed_money};
use crate::terms::{Currency, Domain, Moment, Scalar, ValueType, inert, parse_date};

/// The usual hint of a box that holds a list.
pub(super) const COMMAS: &str = "Put commas between several.";

/// What a browser sent, by the name of the control.
pub type Posted = HashMap<String, String>;

/// One labelled part of a form. All its text is inert.
#[derive(Debug, Clone, PartialEq)]
pub struct Field {
    /// Unique in the form. For a box to type in, the name of the control.
    pub name: String,
    pub label: String,
    pub hint: Option<String>,
    pub error: Option<String>,
    pub control: Control,
    /// The member of the entry that it edits.
    pub(super) pointer: String,
}

impl Field {
    /// Whether it edits the member at `pointer`, a part of it, or something that it is a part of.
    pub(super) fn overlaps(&self, pointer: &str) -> bool {
        let mut steps = self.pointer.split('/').zip(pointer.split('/'));
        steps.all(|(own, other)| own == other)
    }
}

#[derive(Debug, Clone, PartialEq)]
pub enum Control {
    Typed {
        value: String,
        input: Input,
        /// A currency, a unit or a time zone, to show beside it.
        unit: Option<String>,
    },
    Ticks(Vec<Tick>),
}

/// What is typed into a box.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Input {
    Text,
    Integer,
    Decimal,
    Date,
    DateTime,
}

/// A checkbox. One that is not posted is a no.
#[derive(Debug, Clone, PartialEq)]
pub struct Tick {
    pub name: String,
    pub label: String,
    pub ticked: bool,
}

/// The fields of one entry, as they are laid out.
pub(super) struct Sheet<'a> {
    posted: Option<&'a Posted>,
    prefix: &'a str,
    /// For amounts and times that have no value yet.
    pub currency: Option<Currency>,
    pub zone: TimeZone,
    /// Whether values may be widened too, as in the person's own ceiling.
    pub free: bool,
    /// Whether the member in hand has no value yet, and must be given one.
    pub gap: bool,
    pointer: String,
    /// Starts each label inside a group of terms: `Leg 2: `.
    group: String,
    pub fields: Vec<Field>,
}

impl<'a> Sheet<'a> {
    pub fn new(prefix: &'a str, posted: Option<&'a Posted>) -> Self {
        Self {
            posted,
            prefix,
            currency: None,
            zone: TimeZone::UTC,
            free: false,
            gap: false,
            pointer: String::new(),
            group: String::new(),
            fields: Vec::new(),
        }
    }

    pub fn is_posted(&self) -> bool {
        self.posted.is_some()
    }

    /// The fields that follow edit this member.
    pub fn member(&mut self, pointer: impl Into<String>) -> &mut Self {
        self.pointer = pointer.into();
        self.gap = false;
        self
    }

    /// Lays out one group of the term in hand. `lay_out` gets the group's pointer, with a `/` after it.
    pub fn in_group<T>(
        &mut self,
        index: usize,
        label: &str,
        lay_out: impl FnOnce(&mut Self, &str) -> T,
    ) -> T {
        let outer = (self.pointer.clone(), self.group.clone(), self.gap);
        self.group = format!("{}{label}: ", self.group);
        let result = lay_out(self, &format!("{}/{index}/", outer.0));
        (self.pointer, self.group, self.gap) = outer;
        result
    }

    fn name(&self, part: &str) -> String {
        let name = format!("{}.{}", self.prefix, self.pointer.replace('/', "."));
        if part.is_empty() {
            name
        } else {
            format!("{name}.{part}")
        }
    }

    fn push(&mut self, name: String, label: &str, control: Control) {
        self.fields.push(Field {
            name,
            label: format!("{}{label}", self.group),
            hint: None,
            error: None,
            control,
            pointer: self.pointer.clone(),
        });
    }

    /// Explains the last field, if it belongs to the member in hand and has no hint yet.
    pub fn hint(&mut self, hint: impl Into<String>) {
        if let Some(field) = self
            .fields
            .last_mut()
            .filter(|field| field.pointer == self.pointer)
        {
            field.hint.get_or_insert(hint.into());
        }
    }

    /// Says, of a box that starts `blank`, that it may stay so. A ceiling's form says that once.
    pub fn optional(&mut self, blank: bool) {
        if blank && !self.gap && !self.free {
            self.hint("Blank sets no limit.");
        }
    }

    /// Says what is wrong with the last field.
    pub fn refuse<T>(&mut self, error: impl Into<String>) -> Option<T> {
        self.fields.last_mut()?.error = Some(error.into());
        None
    }

    /// Says what is wrong with a member, unless that has been said. False if it has no field.
    pub fn refuse_member(&mut self, pointer: &str, error: impl Into<String>) -> bool {
        let mut own: Vec<_> = self
            .fields
            .iter_mut()
            .filter(|field| field.overlaps(pointer))
            .collect();
        let said = own.iter().any(|field| field.error.is_some());
        if let Some(first) = own.first_mut().filter(|_| !said) {
            first.error = Some(error.into());
        }
        !own.is_empty()
    }

    /// A mistake does not matter in a member that the remaining actions have no use for.
    pub fn ignore_unless(&mut self, matters: bool, pointer: &str) {
        let own = self
            .fields
            .iter_mut()
            .filter(|field| field.overlaps(pointer));
        own.filter(|_| !matters)
            .for_each(|field| field.error = None);
    }

    /// Says what is wrong with the member in hand, unless that has been said.
    pub fn refuse_this_member(&mut self, error: impl Into<String>) {
        self.refuse_member(&self.pointer.clone(), error);
    }

    /// The chosen ones among `options`: each a part of a name, a label, and whether it starts ticked.
    pub fn ticks<K: AsRef<str>>(
        &mut self,
        label: &str,
        options: impl IntoIterator<Item = (K, String, bool)>,
    ) -> Vec<K> {
        let (mut ticks, mut chosen) = (Vec::new(), Vec::new());
        for (key, label, usual) in options {
            let name = self.name(key.as_ref());
            let ticked = self
                .posted
                .map_or(usual, |posted| posted.contains_key(&name));
            ticks.push(Tick {
                name,
                label: inert(&label),
                ticked,
            });
            chosen.extend(ticked.then_some(key));
        }
        if !ticks.is_empty() {
            self.push(self.name("all"), label, Control::Ticks(ticks));
        }
        chosen
    }

    /// The same for values that cannot be part of a name.
    pub fn ticks_of<T: Clone>(
        &mut self,
        label: &str,
        values: &[T],
        show: impl Fn(&T) -> (String, bool),
    ) -> Vec<T> {
        let options = values.iter().map(show).enumerate();
        let chosen = self.ticks(
            label,
            options.map(|(i, (label, usual))| (i.to_string(), label, usual)),
        );
        chosen
            .iter()
            .filter_map(|i| values.get(i.parse::<usize>().ok()?).cloned())
            .collect()
    }

    /// What was typed in place of `shown`, trimmed. `None` if it was left as it was.
    pub fn typed(
        &mut self,
        part: &str,
        label: &str,
        shown: &str,
        input: Input,
        unit: Option<String>,
    ) -> Option<String> {
        let (name, shown) = (self.name(part), inert(shown));
        let posted = self
            .posted
            .and_then(|posted| posted.get(&name))
            .map(|text| text.trim_matches(is_blank));
        let changed = posted.filter(|text| *text != shown.trim_matches(is_blank));
        let value = changed.map_or(shown, inert);
        self.push(name, label, Control::Typed { value, input, unit });
        changed.map(str::to_owned)
    }

    /// One value. `None` if the box is blank, or if an error has been noted.
    pub fn scalar(
        &mut self,
        part: &str,
        label: &str,
        domain: &Domain,
        current: Option<&Scalar>,
    ) -> Option<Scalar> {
        let currency = current
            .and_then(Scalar::money)
            .map(|m| m.currency())
            .or(self.currency);
        let zone = match current {
            Some(Scalar::Instant(moment)) => moment.zone(),
            _ => self.zone.clone(),
        };
        let (input, unit) = match domain.value {
            ValueType::Text | ValueType::Boolean => (Input::Text, None),
            ValueType::Integer => (Input::Integer, None),
            ValueType::Decimal => (Input::Decimal, domain.unit.clone().map(|[_, many]| many)),
            ValueType::Date => (Input::Date, None),
            ValueType::Instant => (Input::DateTime, Some(Moment::zone_words(&zone))),
            ValueType::Money if currency.is_none() => (Input::Text, None),
            ValueType::Money => (Input::Decimal, currency.map(|c| c.code().to_owned())),
        };
        let typed = self.typed(
            part,
            label,
            &current.map(box_text).unwrap_or_default(),
            input,
            unit,
        );
        if domain.value == ValueType::Money && currency.is_none() {
            self.hint("With the currency, as in EUR 300.");
        }
        match typed {
            None => current.cloned(),
            Some(text) if text.is_empty() => None,
            Some(text) => {
                read(domain, &text, currency, &zone).map_or_else(|e| self.refuse(e), Some)
            }
        }
    }

    /// Values with commas between them, in one box.
    pub fn scalars(
        &mut self,
        label: &str,
        hint: &str,
        domain: &Domain,
        current: &[Scalar],
    ) -> Vec<Scalar> {
        let shown: Vec<_> = current.iter().map(box_text).collect();
        let typed = self.typed("", label, &shown.join(", "), Input::Text, None);
        self.hint(hint);
        let Some(typed) = typed else {
            return current.to_vec();
        };
        let items = typed
            .split(',')
            .map(|item| item.trim_matches(is_blank))
            .filter(|item| !item.is_empty());
        let values: Result<_, _> = items
            .map(|item| read(domain, item, self.currency, &self.zone))
            .collect();
        values
            .map_or_else(|error| self.refuse(error), Some)
            .unwrap_or_default()
    }
}

fn box_text(scalar: &Scalar) -> String {
    match scalar {
        Scalar::Text(text) => text.clone(),
        Scalar::Boolean(yes) => if *yes { "yes" } else { "no" }.to_owned(),
        Scalar::Integer(number) => number.to_string(),
        Scalar::Decimal(number) => number.as_str().to_owned(),
        Scalar::Date(date) => date.to_string(),
        Scalar::Instant(moment) => moment.local().strftime("%Y-%m-%dT%H:%M").to_string(),
        Scalar::Money(money) => money.decimal(),
    }
}

fn read(
    domain: &Domain,
    text: &str,
    currency: Option<Currency>,
    zone: &TimeZone,
) -> Result<Scalar, String> {
    let scalar = match domain.value {
        ValueType::Text => Scalar::Text(text.to_owned()),
        ValueType::Boolean => match text.to_lowercase().as_str() {
            "yes" => Scalar::Boolean(true),
            "no" => Scalar::Boolean(false),
            _ => return Err("Type yes or no.".to_owned()),
        },
        ValueType::Integer => Scalar::Integer(typed_integer(text).ok_or("Type a whole number.")?),
        ValueType::Decimal => Scalar::Decimal(typed_decimal(text).map_err(|e| e.to_string())?),
        ValueType::Date => Scalar::Date(parse_date(text).ok_or("Type a date, as in 2030-03-09.")?),
        ValueType::Instant => {
            let at = text
                .parse::<DateTime>()
                .and_then(|local| zone.to_timestamp(local))
                .ok();
            let moment = at.and_then(|at| Moment::parse(Moment::in_zone(at, zone).as_str()));
            Scalar::Instant(moment.ok_or("Type a date and time, as in 2030-03-09 18:00.")?)
        }
        ValueType::Money => Scalar::Money(typed_money(text, currency).map_err(|e| e.to_string())?),
    };
    domain
        .admit(&scalar)
        .map_err(|predicate| format!("This {}.", predicate.replace('`', "")))?;
    Ok(scalar)
}
