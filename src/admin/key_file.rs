//! Moving to another `key_file`: with the previous one at hand, or without it.
//!
//! Whatever is sealed for longer than a few minutes must be resealed here.

use std::sync::Arc;

use anyhow::Context;

use crate::app::App;
use crate::authority::{Authority, keys};
use crate::identity::factors;
use crate::secret::Vault;

/// Seals under `key_file` all that `previous_key_file` sealed, and returns how many secrets that
/// was. If it is cut short, run it again.
pub async fn reseal(app: &App) -> anyhow::Result<usize> {
    app.vault.require_unlocked()?;
    // The signing keys come last, since they show which file made the oldest recovery codes.
    let is_first_pass = keys::any_to_reseal(&app.authority).await?;
    let factors = factors::reseal_all(&app.identity, is_first_pass).await?;
    Ok(factors + keys::reseal(&app.authority).await?)
}

/// Starts to sign with a new key, under a `key_file` that is made if there is none. Returns the
/// people who can no longer sign in.
pub async fn reset(app: &App) -> anyhow::Result<Vec<String>> {
    let path = &app.config.key_file;
    let vault = Vault::create(path).and_then(|()| Vault::open(path));
    let vault =
        Arc::new(vault.with_context(|| format!("cannot use {}; move it away", path.display()))?);
    let authority = Authority::new(
        app.config.clone(),
        app.store.clone(),
        app.clock.clone(),
        vault.clone(),
    );
    let stranded = factors::stranded(&app.identity, &vault).await?;
    keys::start_over(&authority).await?;
    Ok(stranded)
}
