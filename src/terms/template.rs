//! The partial entry that a configured scope stands for.

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{
    catalog::Catalog, ceiling::read_partial, defaults::MAX_LIFE_SECONDS, json::Json,
    members::Members, moment::Moment, reader::Reader,
};
use crate::wire::Problem;

const ONE_DAY: i64 = 86_400;

/// An entry with gaps, which the person fills in at consent.
#[derive(Debug, Clone)]
pub struct Template {
    members: Members,
    expires_in: Option<i64>,
}

impl Template {
    pub fn parse(value: &Value, catalog: &Catalog) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader::default();
        let mut value = value.clone();
        let expires_in = value
            .as_object_mut()
            .and_then(|object| object.shift_remove("expires_in"));
        let expires_in = expires_in.and_then(|seconds| {
            reader.under("expires_in", |reader| {
                reader.integer(&Json::from(&seconds), 1, MAX_LIFE_SECONDS)
            })
        });
        let members = read_partial(catalog, &mut reader, &Json::from(&value));
        for (member, predicate) in [
            ("expires_at", "would go stale: use `expires_in`, in seconds"),
            (
                "locations",
                "comes from the request's `resource`: leave it out",
            ),
        ] {
            if value.get(member).is_some() {
                reader.under(member, |reader| reader.invalid::<()>(predicate));
            }
        }
        if let Some(members) = &members {
            members.require_whole_delegation(&mut reader);
            members.group().require_order(&mut reader);
        }
        reader.finish(members.map(|members| Self {
            members,
            expires_in,
        }))
    }

    pub fn type_name(&self) -> &str {
        self.members.ty.name()
    }

    /// The id to give its draft, unless another entry has it.
    pub fn default_id(&self) -> &str {
        self.members.ty.default_id()
    }

    /// The entry as far as it goes, for one service and from this moment.
    pub fn draft(&self, location: &str, now: Timestamp) -> Value {
        let mut members = self.members.clone();
        let after = |seconds| Moment::after(now, SignedDuration::from_secs(seconds));
        members.locations = Some(vec![location.to_owned()]);
        members.expires_at = self.expires_in.and_then(after);
        members.apply_defaults(now, SignedDuration::MAX);
        members.expires_at = members.expires_at.or_else(|| after(ONE_DAY));
        members
            .task
            .get_or_insert_with(|| self.members.ty.label().to_owned());
        members.json()
    }
}

impl Serialize for Template {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = self.members.json();
        if let Some(seconds) = self.expires_in {
            json["expires_in"] = seconds.into();
        }
        json.serialize(serializer)
    }
}
