//! The partial entry that a configured scope stands for.

use jiff::{SignedDuration, Timestamp};
use serde::{Serialize, Serializer};
use serde_json::Value;

use super::{
    catalog::Catalog, ceiling::read_partial, json::Json, members::Members, reader::Reader,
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
                reader.integer(&Json::from(&seconds), 1, 3650 * ONE_DAY)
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
            members.require_order(&mut reader);
        }
        reader.finish(members.map(|members| Self {
            members,
            expires_in,
        }))
    }

    pub fn type_name(&self) -> &str {
        self.members.ty.name()
    }

    /// The entry as far as it goes, for one service and from this moment.
    pub fn draft(&self, location: &str, now: Timestamp) -> Value {
        let life = SignedDuration::from_secs(self.expires_in.unwrap_or(ONE_DAY));
        let end = Timestamp::from_second(now.as_second()).and_then(|now| now.checked_add(life));
        let mut members = self.members.clone();
        members.locations = Some(vec![location.to_owned()]);
        members
            .task
            .get_or_insert_with(|| self.members.ty.label().to_owned());
        members.expires_at = end.ok().map(Into::into);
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
