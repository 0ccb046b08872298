//! JSON to be read once: it borrows its text, and no object repeats a key.
//!
//! Every entry that arrives or is loaded passes through this. A `serde_json::Value` would copy and
//! hash each key, and keep the last of two that another reader might take the first of.

use std::{borrow::Cow, fmt};

use serde::{
    Deserialize, Deserializer, Serialize, Serializer,
    de::{Error, MapAccess, SeqAccess, Visitor},
};
use serde_json::{Number, Value};

use super::text::quoted;

/// serde_json bounds the nesting.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum Json<'a> {
    Null,
    Bool(bool),
    Number(Number),
    Text(Cow<'a, str>),
    List(Vec<Json<'a>>),
    Object(Object<'a>),
}

/// Members in the order of [`rank`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Object<'a>(Vec<(Cow<'a, str>, Json<'a>)>);

/// An order in which most keys are told apart without reading them.
fn rank(key: &str) -> (usize, &str) {
    (key.len(), key)
}

impl<'a> Json<'a> {
    pub fn as_bool(&self) -> Option<bool> {
        match self {
            Self::Bool(yes) => Some(*yes),
            _ => None,
        }
    }

    pub fn as_f64(&self) -> Option<f64> {
        match self {
            Self::Number(number) => number.as_f64(),
            _ => None,
        }
    }

    pub fn as_str(&self) -> Option<&str> {
        match self {
            Self::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn as_list(&self) -> Option<&[Self]> {
        match self {
            Self::List(items) => Some(items),
            _ => None,
        }
    }

    pub fn as_object(&self) -> Option<&Object<'a>> {
        match self {
            Self::Object(object) => Some(object),
            _ => None,
        }
    }
}

impl<'a> Object<'a> {
    fn sorted(mut members: Vec<(Cow<'a, str>, Json<'a>)>) -> Self {
        members.sort_unstable_by(|(a, _), (b, _)| rank(a).cmp(&rank(b)));
        Self(members)
    }

    pub fn get(&self, key: &str) -> Option<&Json<'a>> {
        let found = (self.0).binary_search_by(|(own, _)| rank(own).cmp(&rank(key)));
        found.ok().map(|index| &self.0[index].1)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(key, _)| &**key)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl<'a> From<&'a Value> for Json<'a> {
    fn from(value: &'a Value) -> Self {
        match value {
            Value::Null => Self::Null,
            Value::Bool(yes) => Self::Bool(*yes),
            Value::Number(number) => Self::Number(number.clone()),
            Value::String(text) => Self::Text(text.into()),
            Value::Array(items) => Self::List(items.iter().map(Self::from).collect()),
            Value::Object(members) => {
                let members = members
                    .iter()
                    .map(|(key, value)| (key.into(), value.into()));
                Self::Object(Object::sorted(members.collect()))
            }
        }
    }
}

impl Serialize for Object<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

impl<'de> Deserialize<'de> for Json<'de> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_any(Any)
    }
}

struct Any;

macro_rules! visit {
    ($($method:ident($name:ident: $plain:ty) => $json:expr;)*) => {$(
        fn $method<E>(self, $name: $plain) -> Result<Json<'de>, E> {
            Ok($json)
        }
    )*};
}

impl<'de> Visitor<'de> for Any {
    type Value = Json<'de>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("JSON")
    }

    visit! {
        visit_bool(yes: bool) => Json::Bool(yes);
        visit_i64(number: i64) => Json::Number(number.into());
        visit_u64(number: u64) => Json::Number(number.into());
        visit_f64(number: f64) => Number::from_f64(number).map_or(Json::Null, Json::Number);
        visit_borrowed_str(text: &'de str) => Json::Text(text.into());
        visit_str(text: &str) => Json::Text(text.to_owned().into());
    }

    fn visit_unit<E>(self) -> Result<Json<'de>, E> {
        Ok(Json::Null)
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Json<'de>, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose());
        items.collect::<Result<_, _>>().map(Json::List)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut stated: A) -> Result<Json<'de>, A::Error> {
        /// Alone, a `Cow` always copies.
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let mut members = Vec::new();
        while let Some((Key(key), value)) = stated.next_entry()? {
            // A `Value` would parse this member's text as JSON again, past our checks.
            if key.starts_with("$serde_json::private::") {
                return Err(A::Error::custom(format!("reserved key {}", quoted(&key))));
            }
            members.push((key, value));
        }
        let object = Object::sorted(members);
        match object.0.array_windows().find(|[(a, _), (b, _)]| a == b) {
            Some([(key, _), _]) => Err(A::Error::custom(format!("duplicate key {}", quoted(key)))),
            None => Ok(Json::Object(object)),
        }
    }
}

/// Parses JSON from outside, in which no object may repeat a key.
pub fn unambiguous<'a, T: Deserialize<'a>>(json: &'a [u8]) -> serde_json::Result<T> {
    let text = str::from_utf8(json).map_err(serde_json::Error::custom)?;
    serde_json::from_str::<Json>(text)?;
    serde_json::from_str(text)
}
