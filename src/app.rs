//! The layers put together, for the edges: commands, endpoints and pages.

use std::sync::Arc;

use anyhow::Context;

use crate::authority::{Authority, file, keys};
use crate::clock::Clock;
use crate::config::Config;
use crate::grant::Policy;
use crate::identity::Identity;
use crate::secret::Vault;
use crate::store::files::InUse;
use crate::store::{Location, Role, Store};

/// The extractor with which a handler takes the [`App`].
pub type State = axum::extract::State<Arc<App>>;
pub type Router = axum::Router<Arc<App>>;

const NOT_STARTED: &str = "check `database`, or begin with `mandated serve` or `mandated user add`";

pub struct App {
    pub config: Arc<Config>,
    /// Edges only read it. Transactions belong to `authority` and `identity`.
    pub store: Store,
    pub clock: Clock,
    pub vault: Arc<Vault>,
    pub authority: Authority,
    pub identity: Identity,
    _in_use: Arc<InUse>,
}

impl App {
    /// For a server: opens the store and applies the file's agents, services and types.
    pub async fn open(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        let app = Self::for_server(config, clock).await?;
        file::apply_at_start(&app.authority).await?;
        Ok(app)
    }

    /// The same, leaving it to the caller to apply the file.
    pub async fn for_server(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        Self::connect(config, clock, Role::Server, true).await
    }

    /// For a command: opens the store and migrates it. What is registered stays as it is, so a stale
    /// or half-edited file cannot disturb a running server.
    pub async fn attach(config: Config, clock: Clock) -> anyhow::Result<Arc<Self>> {
        Self::connect(config, clock, Role::Command, true).await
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
        Self::connect(config, clock, Role::Command, false).await
    }

    async fn connect(
        config: Config,
        clock: Clock,
        role: Role,
        may_be_new: bool,
    ) -> anyhow::Result<Arc<Self>> {
        refuse_lost_database(&config)?;
        let in_use = InUse::share(&config.database)
            .await
            .context("cannot open `database`")?;
        let store = Store::open(
            &config.database,
            role,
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
        let vault = match open_vault(&config, &policy, clock.now()) {
            // Most commands need no secret, and withdrawing must not wait for a lost file.
            Err(error) if matches!(role, Role::Command) && !policy.keys().is_empty() => {
                Vault::locked(format!("{error:#}"))
            }
            vault => vault?,
        };
        let (config, vault) = (Arc::new(config), Arc::new(vault));
        let authority = Authority::new(config.clone(), store.clone(), clock.clone(), vault.clone());
        if policy.keys().is_empty() {
            keys::make_first(&authority).await?;
            // Another node may have been first, with another key file.
            authority.signing_key(&*store.policy().await?, clock.now())?;
        }

        Ok(Arc::new(Self {
            identity: Identity::new(authority.clone()),
            config,
            store,
            clock,
            vault,
            authority,
            _in_use: Arc::new(in_use),
        }))
    }

    /// The same, except that every audit event which it records names `administrator`.
    pub fn acting_as(&self, administrator: &str) -> Arc<Self> {
        Arc::new(Self {
            config: self.config.clone(),
            store: self.store.acting_as(administrator),
            clock: self.clock.clone(),
            vault: self.vault.clone(),
            authority: self.authority.acting_as(administrator),
            identity: self.identity.acting_as(administrator),
            _in_use: self._in_use.clone(),
        })
    }
}

/// The key file is made after the database, so one without the other means a wrong path or a lost
/// file. A new database would tell every agent that its grant is gone.
fn refuse_lost_database(config: &Config) -> anyhow::Result<()> {
    if let Location::Sqlite(path) = &config.database
        && (config.key_file.exists() || config.previous_key_file.is_some())
        && !path.exists()
    {
        anyhow::bail!(
            "there is no database at {}, though `key_file` {} shows that there was one; check `database`, \
             or run `mandated restore`. To start anew with this key, create that file empty",
            path.display(),
            config.key_file.display()
        );
    }
    Ok(())
}

/// The key files, if they open the signing key. A node with another cluster's must stop before it
/// changes anything.
fn open_vault(config: &Config, policy: &Policy, now: jiff::Timestamp) -> anyhow::Result<Vault> {
    let open = |key, path: &std::path::Path| {
        Vault::open(path).with_context(|| format!("cannot use `{key}` {}", path.display()))
    };
    let checked = || -> anyhow::Result<Vault> {
        let mut vault = open("key_file", &config.key_file)?;
        if let Some(previous) = &config.previous_key_file {
            vault = vault.with_previous(open("previous_key_file", previous)?);
        }
        if let Some(key) = policy.signing_key(now) {
            keys::unseal(&vault, key)?;
        }
        Ok(vault)
    };
    let fix = match config.previous_key_file {
        Some(_) => "`mandated key reseal` makes a new `key_file`",
        None => "If it is lost for good, see `mandated key reset`",
    };
    checked().map_err(|error| anyhow::anyhow!("{error:#}. {fix}"))
}
