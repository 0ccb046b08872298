//! The `[limits]` table. No limit ever blocks a withdrawal or an outcome.

use serde::Deserialize;

use super::Mistake;

#[derive(Debug, Clone, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Limits {
    pub body_bytes: usize,
    pub details_bytes: usize,
    pub entries: usize,
    pub hops: u32,
    pub chain_nodes: usize,
    pub delegations_per_grant: u64,
    pub attempts_per_grant: u64,
    pub grant_days: u32,
    /// Requests, and apart from them approvals, that one agent may have waiting for one person.
    pub waiting_per_agent: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            body_bytes: 64 << 10,
            details_bytes: 16 << 10,
            entries: 16,
            hops: 8,
            chain_nodes: 32,
            delegations_per_grant: 10_000,
            attempts_per_grant: 100_000,
            grant_days: 90,
            waiting_per_agent: 5,
        }
    }
}

impl Limits {
    pub(super) fn check(&self) -> Result<(), Mistake> {
        let ranges = [
            ("body_bytes", self.body_bytes as u64, 4096, 16 << 20),
            ("details_bytes", self.details_bytes as u64, 256, 1 << 20),
            ("entries", self.entries as u64, 1, 256),
            ("hops", self.hops.into(), 0, 32),
            // A path of more ids would not fit in a PostgreSQL index.
            ("chain_nodes", self.chain_nodes as u64, 1, 64),
            (
                "delegations_per_grant",
                self.delegations_per_grant,
                1,
                10_000_000,
            ),
            ("attempts_per_grant", self.attempts_per_grant, 1, 10_000_000),
            ("grant_days", self.grant_days.into(), 1, 3650),
            ("waiting_per_agent", self.waiting_per_agent as u64, 1, 1000),
        ];
        match ranges
            .into_iter()
            .find(|(_, value, least, most)| value < least || value > most)
        {
            Some((key, _, least, most)) => {
                Err(Mistake::new(key, format!("choose from {least} to {most}")))
            }
            None => Ok(()),
        }
    }
}
