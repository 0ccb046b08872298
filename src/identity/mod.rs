//! Who is calling: people, agents and services.

pub mod admin_token;
pub mod client;
pub mod factors;
pub mod holder;
pub mod local;
pub mod parked_form;
pub mod passkey;
pub mod password;
pub mod proof;
pub mod rate;
pub mod recovery;
pub mod session;
pub mod stranger;
pub mod submission;
pub mod throttle;
pub mod totp;
pub mod upstream;

use std::sync::Arc;

use tokio::sync::Semaphore;

use crate::authority::Authority;
use crate::clock::Clock;
use crate::config::Config;
use crate::secret::Vault;
use crate::store::Store;

/// What authenticating a caller needs. Clones share everything.
#[derive(Clone)]
pub struct Identity {
    config: Arc<Config>,
    store: Store,
    clock: Clock,
    vault: Arc<Vault>,
    authority: Authority,
    pub rates: Arc<rate::Rates>,
    pub fetcher: Arc<stranger::Fetcher>,
    discovery: Arc<upstream::Discovery>,
    /// Permits to hash a password. Half the cores at most, so that sign-ins cannot starve the rest.
    pub hashing: Arc<Semaphore>,
}

impl Identity {
    pub fn new(authority: Authority) -> Self {
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Self {
            config: authority.config.clone(),
            store: authority.store.clone(),
            clock: authority.clock.clone(),
            vault: authority.vault.clone(),
            rates: Arc::new(rate::Rates::new(&authority.config.rate_limits)),
            fetcher: Arc::new(stranger::Fetcher::new(&authority.config.issuer)),
            discovery: Arc::default(),
            hashing: Arc::new(Semaphore::new(cores.div_ceil(2))),
            authority,
        }
    }

    /// See [`Authority::acting_as`].
    pub fn acting_as(&self, administrator: &str) -> Self {
        let authority = self.authority.acting_as(administrator);
        Self {
            store: authority.store.clone(),
            authority,
            ..self.clone()
        }
    }
}
