//! The gate, its ledger, and what an agent can learn afterwards.

mod approvals;
mod cases;
mod ceilings;
mod dry_runs;
mod durability;
pub mod fixtures;
mod idempotency;
mod large;
mod limits;
mod outcomes;
pub mod person;
mod proofs;
mod races;
mod receipts;
mod refusals;
mod reversals;
mod status;
mod views;
