//! One function for each transaction. Each names whose data it touches, then reads, decides and
//! writes. Its caller is answered only once the result is durable.

pub mod amend;
pub mod approval;
pub mod approver;
pub mod attempt;
pub mod consent;
pub mod document;
pub mod dry_run;
pub mod exchange;
pub mod file;
pub mod issue;
mod judge;
pub mod keys;
pub mod people;
pub mod receipt;
pub mod redeem;
pub mod registry;
mod rejection;
pub mod request;
pub mod restore;
pub mod revoke;
mod room;
pub mod settle;
pub mod status;
pub mod strangers;
pub mod withdraw;

use std::sync::Arc;

pub use rejection::Rejection;

use crate::clock::Clock;
use crate::config::Config;
use crate::error::{Error, Result};
use crate::grant::{Chain, Delegation, Event};
use crate::jose::dpop::Proof;
use crate::secret::Vault;
use crate::store::{ReplayId, Store, Transaction, Tx};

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

/// Runs a transaction that spends `proof`, whatever else it comes to. A replayed proof ends it.
async fn run_proved<T>(
    transaction: Transaction<'_>,
    proof: Option<&Proof>,
    work: impl AsyncFnOnce(&mut Tx) -> Result<T> + Clone,
) -> Result<T> {
    let transaction = transaction.spending(proof.map(ReplayId::of_proof));
    let proved = async move |tx: &mut Tx| match tx.is_replay() {
        true => Err(Rejection::ProofReplayed.into()),
        false => work(tx).await,
    };
    transaction.run(proved).await
}

/// Uses up a proof that authenticates a request and belongs to no transaction.
pub async fn spend_proof(authority: &Authority, proof: &Proof) -> Result<()> {
    let is_first_use = authority.store.spend(ReplayId::of_proof(proof)).await?;
    Ok(is_first_use.ok_or(Rejection::ProofReplayed)?)
}

/// Stops clean-up from forgetting a chain's narrowings, since a receipt will need them.
fn keep(tx: &mut Tx, chain: &Chain) {
    for link in chain.links.iter().filter(|link| !link.node.kept) {
        tx.put_delegation(Arc::new(Delegation {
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
    Rejection::NotFound(what.to_owned()).into()
}
