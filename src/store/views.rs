//! The reader's cache of [`View`]s, from which every introspection is answered.

use std::sync::Arc;

use jiff::Timestamp;
use quick_cache::{Weighter, unsync};

use super::cache::Cache;
use super::changes::Dated;
use crate::clock::Seconds;
use crate::grant::{Chain, DelegationId, Policy, Service, Token, View};

/// Seconds between searches for views that no longer hold.
const SWEEP: i64 = 30;

/// A delegation at a service.
pub struct Place {
    pub delegation: DelegationId,
    service: Arc<Service>,
}

impl Place {
    /// Where a token points, if that is an enabled service.
    pub fn of(token: &Token, policy: &Policy) -> Option<Self> {
        Some(Self {
            delegation: token.delegation?,
            service: policy.service_at(token.audience.as_ref()?)?.clone(),
        })
    }

    /// A service stays at one address until the policy is read anew, which ends every view.
    fn key(&self) -> Key {
        (self.delegation, Arc::as_ptr(&self.service).addr())
    }
}

type Key = (DelegationId, usize);

struct Item {
    view: Arc<View>,
    /// For a self-registered agent's grant: [`Cache::stranger_changes`] when it was made.
    stranger_changes: Option<u64>,
}

#[derive(Clone)]
struct Size;

impl Weighter<Key, Dated<Item>> for Size {
    fn weight(&self, _: &Key, item: &Dated<Item>) -> u64 {
        320 + item.value.view.size() as u64
    }
}

pub struct Views {
    items: unsync::Cache<Key, Dated<Item>, Size>,
    /// [`Cache::policy_changes`] when these were made.
    policy_changes: u64,
    swept_at: Timestamp,
}

impl Views {
    pub fn new(bytes: u64) -> Self {
        Self {
            items: unsync::Cache::with_weighter(bytes, Size),
            policy_changes: 0,
            swept_at: Timestamp::MIN,
        }
    }

    /// Follows `cache`, which has just caught up.
    pub fn catch_up(&mut self, cache: &Cache, now: Timestamp) {
        if self.policy_changes != cache.policy_changes {
            self.policy_changes = cache.policy_changes;
            self.items.clear();
        } else if now >= self.swept_at.plus(SWEEP) {
            self.swept_at = now;
            self.items
                .retain(|_, item| usable(Some(item), cache, now).is_some());
        }
    }

    pub fn get(&self, place: &Place, cache: &Cache, now: Timestamp) -> Option<Arc<View>> {
        usable(self.items.get(&place.key()), cache, now).cloned()
    }

    /// Makes and keeps the view of `place`, whose chain `cache` has just given.
    pub fn make(
        &mut self,
        place: &Place,
        chain: &Chain,
        cache: &Cache,
        now: Timestamp,
    ) -> Arc<View> {
        let view = Arc::new(View::new(chain, &place.service, &cache.policy, now));
        let is_strangers = cache.policy.sub_agent(&chain.grant.agent).is_none();
        let item = Item {
            view: view.clone(),
            stranger_changes: is_strangers.then_some(cache.stranger_changes),
        };
        self.items
            .insert(place.key(), cache.generations.date(chain.grant.id, item));
        view
    }
}

fn usable<'a>(
    item: Option<&'a Dated<Item>>,
    cache: &Cache,
    now: Timestamp,
) -> Option<&'a Arc<View>> {
    let item = cache.generations.current(item)?;
    let agent_is_same = item
        .stranger_changes
        .is_none_or(|then| then == cache.stranger_changes);
    (agent_is_same && item.view.holds_at(now)).then_some(&item.view)
}
