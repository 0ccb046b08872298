//! The wire form of an entry, whole or partial. What is absent is left out.

use serde::{Serialize, Serializer, ser::SerializeMap};
use serde_json::{Value, json, value::RawValue};

use super::{
    members::{DataUse, Limits, Members},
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
        let has_data = DataUse::ALL.iter().any(|&how| self.data(how).is_some());
        let has_helpers = self.agents.is_some() || self.max_depth.is_some();
        let mut object = serializer.serialize_map(None)?;
        present!(object:
            "type" => Some(self.ty.name()),
            "id" => &self.id,
            "locations" => &self.locations,
            "actions" => Some(&self.actions),
            "task" => &self.task,
            "deliverable" => &self.deliverable,
            "expires_at" => &self.expires_at,
            "limits" => (self.limits != Limits::default()).then_some(&self.limits),
            "data" => has_data.then_some(Data(self)),
            "delegation" => has_helpers.then_some(Helpers(self)),
            "confirm" => &self.confirm,
        );
        for (term, setting) in self.settings() {
            present!(object: &term.name => setting);
        }
        object.end()
    }
}

impl Serialize for Limits {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut object = serializer.serialize_map(None)?;
        present!(object:
            "count" => (!self.count.is_empty()).then_some(&self.count),
            "total" => self.total,
            "calls" => self.calls,
            "attempts" => self.attempts,
            "concurrent" => self.concurrent,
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
