//! What every request and command works with.

use std::sync::{Arc, Mutex, PoisonError};

use anyhow::Context;
use jiff::Timestamp;
use serde::Serialize;
use tokio::sync::Semaphore;

use crate::authority::{keys, registry};
use crate::clock::Clock;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::grant::Policy;
use crate::identity::rate::Rates;
use crate::identity::stranger::Fetcher;
use crate::identity::upstream::Discovery;
use crate::jose::SigningKey;
use crate::secret::{Vault, VaultError};
use crate::store::files::InUse;
use crate::store::{Location, Store};

const NOT_STARTED: &str = "check `database`, or begin with `mandated serve` or `mandated user add`";

pub struct App {
    pub config: Config,
    pub store: Store,
    pub clock: Clock,
    pub vault: Vault,
    pub fetcher: Fetcher,
    pub rates: Rates,
    pub discovery: Discovery,
    /// Turns at hashing a password. Half the cores at most, so that sign-ins cannot starve the rest.
    pub hashing: Arc<Semaphore>,
    /// The signing key that was last unsealed.
    signer: Mutex<Option<SigningKey>>,
    _in_use: InUse,
}

impl App {
    /// For a server: opens the store and applies the file's agents, services and types.
    pub async fn open(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        let app = Self::attach(config, clock).await?;
        registry::apply_file(&app).await?;
        Ok(app)
    }

    /// For a command: opens the store and migrates it. What is registered stays as it is, so a stale
    /// or half-edited file cannot disturb a running server.
    pub async fn attach(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        Self::connect(config, clock, true).await
    }

    /// The same for a command that makes no sense on a new database. With a mistyped `database`,
    /// it would report that nothing is left to withdraw.
    pub async fn attach_existing(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        if let Location::Sqlite(path) = &config.database {
            anyhow::ensure!(
                path.exists(),
                "there is no database at {}; {NOT_STARTED}",
                path.display()
            );
        }
        Self::connect(config, clock, false).await
    }

    async fn connect(config: Config, clock: Clock, may_be_new: bool) -> anyhow::Result<Arc<Self>> {
        let in_use = InUse::share(&config.database)
            .await
            .context("cannot open `database`")?;
        let store = Store::open(
            &config.database,
            config.catalog.clone(),
            config.cache_bytes,
            clock.clone(),
        )
        .await
        .context("cannot open `database`")?;
        let about_key = || format!("cannot use `key_file` {}", config.key_file.display());
        let policy = store.policy().await?;
        if policy.keys().is_empty() {
            anyhow::ensure!(may_be_new, "the database is empty; {NOT_STARTED}");
            Vault::create(&config.key_file).with_context(about_key)?;
        }
        let vault = Vault::open(&config.key_file).with_context(about_key)?;
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        let hashing = Arc::new(Semaphore::new(cores.div_ceil(2)));
        let app = Self {
            discovery: Discovery::default(),
            rates: Rates::new(&config.rate_limits),
            fetcher: Fetcher::new(&config.issuer),
            config,
            store,
            clock,
            vault,
            hashing,
            signer: Mutex::default(),
            _in_use: in_use,
        };

        if policy.keys().is_empty() {
            keys::make_first(&app).await?;
        }
        // A node with another cluster's key file must stop before it changes anything.
        app.signer(&*app.store.policy().await?, app.clock.now())?;
        Ok(Arc::new(app))
    }

    /// A JWT of type `typ`, signed by the key whose turn it is.
    pub fn sign(
        &self,
        policy: &Policy,
        typ: &str,
        claims: &impl Serialize,
        now: Timestamp,
    ) -> Result<String> {
        self.signer(policy, now)?
            .sign(typ, claims)
            .map_err(Error::internal)
    }

    fn signer(&self, policy: &Policy, now: Timestamp) -> Result<SigningKey, VaultError> {
        let stored = policy.signing_key(now).ok_or(VaultError::WrongKey)?;
        let id = stored.public.thumbprint();
        let mut last = self.signer.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(key) = last.as_ref().filter(|key| key.thumbprint() == id) {
            return Ok(key.clone());
        }
        let pkcs8 = self.vault.unseal(&id.to_string(), &stored.private)?;
        Ok(last
            .insert(SigningKey::from_pkcs8(&pkcs8).map_err(|_| VaultError::WrongKey)?)
            .clone())
    }
}
