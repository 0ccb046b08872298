//! A client's registration as it was last seen, for a transaction to confirm.
//!
//! A request that writes learns the present policy when its turn comes. So it may authenticate
//! under the last one, and save a query, provided that nothing rests on that until it is confirmed.

use std::sync::{Arc, OnceLock};

use crate::grant::Policy;

tokio::task_local! {
    static CURRENT: Arc<Presumed>;
}

pub struct Presumed {
    pub policy: Arc<Policy>,
    client: Option<String>,
    verdict: OnceLock<bool>,
}

impl Presumed {
    pub(super) fn new(policy: Arc<Policy>, client: Option<&str>) -> Arc<Self> {
        Arc::new(Self {
            policy,
            client: client.map(str::to_owned),
            verdict: OnceLock::new(),
        })
    }

    /// Runs `work` so that none of its transactions begins, or spends a proof, unless this holds.
    pub fn during<F: Future>(self: &Arc<Self>, work: F) -> impl Future<Output = F::Output> {
        CURRENT.scope(self.clone(), work)
    }

    pub(super) fn current() -> Option<Arc<Self>> {
        CURRENT.try_with(Arc::clone).ok()
    }

    /// Whether the client is the same under a policy that was read after the request arrived.
    /// The first answer stands.
    pub fn holds_under(&self, present: &Policy) -> bool {
        let is_same = |id| self.policy.client(id) == present.client(id);
        *(self.verdict).get_or_init(|| self.client.as_deref().is_none_or(is_same))
    }

    /// What [`Self::holds_under`] has said, if it has been asked.
    pub fn verdict(&self) -> Option<bool> {
        self.verdict.get().copied()
    }
}
