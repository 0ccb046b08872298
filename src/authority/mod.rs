//! One function for each transaction. Each reads, decides, writes and commits, in that order, and
//! its caller is answered only once the result is durable.

pub mod approval;
pub mod approver;
pub mod attempt;
pub mod consent;
pub mod exchange;
pub mod issue;
pub mod keys;
pub mod people;
pub mod redeem;
pub mod registry;
pub mod restore;
mod room;
pub mod settle;
pub mod status;
pub mod strangers;
pub mod withdraw;

use std::sync::Arc;

use crate::clock::Clock;
use crate::config::Config;
use crate::error::{Code, Error, Result};
use crate::grant::{Chain, Delegation, Event, Token, TokenKey};
use crate::jose::dpop::Proof;
use crate::secret::Vault;
use crate::store::{Once, Store, Tx, Wants};

/// What deciding and recording authority needs. Clones share everything.
#[derive(Clone)]
pub struct Authority {
    pub config: Arc<Config>,
    pub store: Store,
    pub clock: Clock,
    pub vault: Arc<Vault>,
    signer: Arc<keys::Signer>,
}

impl Authority {
    pub fn new(config: Arc<Config>, store: Store, clock: Clock, vault: Arc<Vault>) -> Self {
        Self {
            config,
            store,
            clock,
            vault,
            signer: Arc::default(),
        }
    }

    /// The same, except that every audit event which it records names `administrator`.
    pub fn acting_as(&self, administrator: &str) -> Self {
        Self {
            store: self.store.acting_as(administrator),
            ..self.clone()
        }
    }
}

/// Begins a transaction that spends `proof` and will read `token`. A replayed proof ends it.
pub async fn begin(
    authority: &Authority,
    proof: Option<&Proof>,
    token: Option<TokenKey>,
) -> Result<Tx> {
    let wants = Wants {
        once: proof.map(|proof| Once::proof(proof, authority.clock.now())),
        token,
        ..Wants::default()
    };
    let tx = authority.store.write_wanting(wants).await?;
    if proof.is_some() && !tx.is_first_use() {
        return Err(Code::InvalidDpopProof.because(REPLAYED));
    }
    Ok(tx)
}

const REPLAYED: &str = "this proof was used before; sign a new one, with a new `jti`";

/// A token with the chain that it points to, if both exist.
async fn token_and_chain(
    tx: &mut Tx,
    key: Option<TokenKey>,
) -> Result<Option<(Arc<Token>, Chain)>> {
    let Some(key) = key else { return Ok(None) };
    let Some(token) = tx.token(key).await? else {
        return Ok(None);
    };
    let Some(delegation) = token.delegation else {
        return Ok(None);
    };
    Ok(tx.chain(delegation).await?.map(|chain| (token, chain)))
}

/// Stops clean-up from forgetting a chain's narrowings, since a receipt will need them.
fn keep(tx: &mut Tx, chain: &Chain) {
    for link in chain.links.iter().filter(|link| !link.node.kept) {
        tx.update_delegation(Arc::new(Delegation {
            kept: true,
            ..Delegation::clone(&link.node)
        }));
    }
}

/// Records an event that its person should hear of. The message commits with it, or neither does.
fn announce(authority: &Authority, tx: &mut Tx, event: Event) {
    if authority.config.webhook.is_some() {
        tx.enqueue(&event);
    }
    tx.record(event);
}

/// The one answer for what does not exist and for what is someone else's.
pub fn not_found(what: &str) -> Error {
    Code::NotFound.because(format!("there is no such {what}"))
}
