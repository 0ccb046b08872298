//! The wire form of an entry, whole or partial. What is absent is left out.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json, value::RawValue};

use super::{
    group::Group,
    limits::Limits,
    members::{DataUse, Members},
    term::{ANY, Setting},
};

/// `Serialize`, for a trait object.
pub(crate) trait Written {
    fn json(&self) -> Value;
    fn text(&self) -> Box<RawValue>;
}

impl<T: Serialize> Written for T {
    fn json(&self) -> Value {
        json!(self)
    }

    fn text(&self) -> Box<RawValue> {
        serde_json::value::to_raw_value(self).expect("entries are plain JSON")
    }
}

/// Writes each member whose value is `Some`.
macro_rules! present {
    ($object:ident: $($name:expr => $value:expr),+ $(,)?) => {$(
        if let Some(value) = $value {
            $object.serialize_entry($name, &value)?;
        }
    )+};
}

impl Serialize for Members {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            ty,
            id,
            locations,
            actions,
            task,
            deliverable,
            expires_at,
            limits,
            data,
            agents,
            max_depth,
            confirm,
            terms,
        } = self;
        let has_data = data.iter().flatten().any(Option::is_some);
        let mut object = serializer.serialize_map(None)?;
        present!(object:
            "type" => Some(ty.name()),
            "id" => id,
            "locations" => locations,
            "actions" => Some(actions),
            "task" => task,
            "deliverable" => deliverable,
            "expires_at" => expires_at,
            "limits" => (*limits != Limits::default()).then_some(limits),
            "data" => has_data.then_some(Data(self)),
            "delegation" => (agents.is_some() || max_depth.is_some()).then_some(Helpers(self)),
            "confirm" => confirm,
        );
        let terms = Group {
            terms: &ty.terms,
            settings: terms,
        };
        terms.write(&mut object)?;
        object.end()
    }
}

impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let Self {
            count,
            total,
            calls,
            attempts,
            concurrent,
        } = self;
        let mut object = serializer.serialize_map(None)?;
        present!(object:
            "count" => (!count.is_empty()).then_some(count),
            "total" => total,
            "calls" => calls,
            "attempts" => attempts,
            "concurrent" => concurrent,
        );
        object.end()
    }
}

struct Data<'a>(&'a Members);

impl Serialize for Data<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let listed = |how: DataUse| Some((how.name(), self.0.data(how)?));
        serializer.collect_map(DataUse::ALL.into_iter().filter_map(listed))
    }
}

struct Helpers<'a>(&'a Members);

impl Serialize for Helpers<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        present!(object: "agents" => &self.0.agents, "max_depth" => self.0.max_depth);
        object.end()
    }
}

impl Serialize for Setting {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.bound() {
            Some(bound) => match bound.scalar() {
                Some(scalar) => scalar.serialize(serializer),
                None => bound.text().serialize(serializer),
            },
            None => serializer.serialize_str(ANY),
        }
    }
}
