//! What a type supplies for members that its published format lacks.

use jiff::{SignedDuration, Timestamp};

use super::{limits::Limits, members::Members, moment::Moment};

/// The longest `expires_in` of a type or a template: ten years.
pub(super) const MAX_LIFE_SECONDS: i64 = 3650 * 86_400;

/// A type's `[defaults]`. They are written into the entry before the person sees it, so they are
/// shown, hashed and enforced like any other member.
#[derive(Debug)]
pub(crate) struct Defaults {
    pub actions: Vec<String>,
    pub task: Option<String>,
    pub expires_in: Option<i64>,
    pub limits: Limits,
    /// The term whose amount is the default of `limits.total`.
    pub total_from: Option<String>,
}

impl Members {
    /// Fills in what is absent and has a default. The entry lives no longer than `max_life`.
    pub(super) fn apply_defaults(&mut self, now: Timestamp, max_life: SignedDuration) {
        let ty = self.ty.clone();
        let Defaults {
            actions,
            task,
            expires_in,
            limits,
            total_from,
        } = &ty.defaults;
        if self.actions.is_empty() {
            self.actions.clone_from(actions);
        }
        self.task = self.task.take().or_else(|| task.clone());
        let life = expires_in.map(|seconds| SignedDuration::from_secs(seconds).min(max_life));
        self.expires_at = (self.expires_at.take()).or_else(|| Moment::after(now, life?));
        self.limits.inherit(limits);
        if self.is_priced() && self.limits.total.is_none() {
            let term = total_from.as_ref().and_then(|name| self.group().get(name));
            self.limits.total = term.and_then(|(_, setting)| setting?.scalar()?.money());
        }
    }
}
