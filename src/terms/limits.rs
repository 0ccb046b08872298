//! How much an entry may be used.
//!
//! Code that must consider every limit takes [`Limits`] apart without `..`. So a new one does not
//! compile until reading, inheriting, comparing, writing, the schema, the cost, the wording, the
//! diff and the form each handle it.

use std::collections::BTreeMap;

use super::{catalog::Action, json::Json, money::Money, reader::Reader};

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Limits {
    /// How many of each effect may succeed.
    pub count: BTreeMap<String, u64>,
    pub total: Option<Money>,
    pub calls: Option<u64>,
    pub attempts: Option<u64>,
    pub concurrent: Option<u64>,
}

impl Limits {
    pub(super) fn read(actions: &[Action], reader: &mut Reader, value: &Json) -> Option<Self> {
        let known = ["count", "total", "calls", "attempts", "concurrent"];
        let object = reader.object(value, &known)?;
        Some(Self {
            count: reader
                .optional(object, "count", |r, v| read_counts(actions, r, v))
                .unwrap_or_default(),
            total: reader.optional(object, "total", Reader::money),
            calls: reader.optional(object, "calls", Reader::times),
            attempts: reader.optional(object, "attempts", Reader::times),
            concurrent: reader.optional(object, "concurrent", Reader::times),
        })
    }

    /// Takes each limit that it lacks from `other`.
    pub(super) fn inherit(&mut self, other: &Self) {
        let Self {
            count,
            total,
            calls,
            attempts,
            concurrent,
        } = other;
        for (action, count) in count {
            self.count.entry(action.clone()).or_insert(*count);
        }
        self.total = self.total.or(*total);
        self.calls = self.calls.or(*calls);
        self.attempts = self.attempts.or(*attempts);
        self.concurrent = self.concurrent.or(*concurrent);
    }
}

fn read_counts(
    actions: &[Action],
    reader: &mut Reader,
    value: &Json,
) -> Option<BTreeMap<String, u64>> {
    let names: Vec<&str> = actions.iter().map(|action| action.name.as_str()).collect();
    let object = reader.object(value, &names)?;
    let counts = actions.iter().filter_map(|action| {
        let count = reader.optional(object, &action.name, |reader, value| {
            if action.class.is_effect() {
                reader.times(value)
            } else {
                reader.invalid("is a read, and only effects have a count: use `limits.calls`")
            }
        })?;
        Some((action.name.clone(), count))
    });
    Some(counts.collect())
}
