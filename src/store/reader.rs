//! Answers lookups in rounds, from the cache where the database confirms it.
//!
//! A round takes the lookups that are waiting and only then asks the database, so no answer is older
//! than its question. This is where a withdrawal on one node reaches all others: its commit replaced
//! the grant's revision, so the next round finds the cached copy outdated and loads the chain again.

use std::sync::Arc;

use jiff::Timestamp;
use tokio::sync::{mpsc, oneshot};

use super::cache::Cache;
use super::db::{Conn, corrupt};
use super::lookup::{Found, Kind, Query};
use super::registry::PolicyCache;
use super::scope::{Scope, ScopeState};
use super::snapshot::{Lookup, Snapshot};
use super::{Result, Shared, gather};
use crate::grant::claims::ServiceClaims;
use crate::grant::{Attempt, Chain, DelegationId, Token};

const LARGEST_ROUND: usize = 1024;

pub struct Question {
    pub lookup: Lookup,
    pub answer: oneshot::Sender<Result<Snapshot>>,
}

pub struct Reader {
    shared: Arc<Shared>,
    conn: Option<Conn>,
    policy: PolicyCache,
    /// The store's count of changes at the last query, and whether that query saw it move.
    changes: Option<i64>,
    is_changing: bool,
}

/// A question on its way through a round.
struct Open {
    question: Question,
    /// The delegation whose chain is wanted, once that is known.
    leaf: Option<DelegationId>,
    plan: Plan,
}

/// How the next query serves one lookup.
enum Plan {
    /// It loads all that is wanted.
    Load,
    /// It confirms this copy, or else loads what replaces it.
    Confirm(CachedCopy),
    /// It is not asked. The copy counts if nothing in the store has changed since it was confirmed.
    Assume(CachedCopy),
}

/// What the cache has of a lookup, taken before the query that decides whether it counts.
struct CachedCopy {
    state: ScopeState,
    confirmed_at: i64,
    token: Option<Arc<Token>>,
    chain: Option<Chain>,
    claims: Option<Arc<ServiceClaims>>,
}

impl Reader {
    pub fn new(shared: Arc<Shared>, policy: PolicyCache) -> Self {
        Self {
            shared,
            conn: None,
            policy,
            changes: None,
            is_changing: true,
        }
    }

    pub async fn run(mut self, mut waiting: mpsc::UnboundedReceiver<Question>) {
        let mut questions = Vec::new();
        while waiting.recv_many(&mut questions, LARGEST_ROUND).await > 0 {
            gather(&mut waiting, &mut questions, LARGEST_ROUND).await;
            let open = |question| Open {
                question,
                leaf: None,
                plan: Plan::Load,
            };
            let mut round: Vec<_> = questions.drain(..).map(open).collect();
            let was_connected = self.conn.is_some();
            let mut result = self.serve(&mut round).await;
            if was_connected && result.as_ref().is_err_and(|error| error.is_disconnection()) {
                // The database may have restarted since the last round.
                result = self.serve(&mut round).await;
            }
            if let Err(error) = result {
                // Those who arrived meanwhile would wait as long again for the same failure.
                let late = std::iter::from_fn(|| waiting.try_recv().ok());
                for question in round.into_iter().map(|open| open.question).chain(late) {
                    drop(question.answer.send(Err(error.clone())));
                }
            }
        }
    }

    /// Answers and removes every question of `round`. Keeps the connection only if all went well.
    async fn serve(&mut self, round: &mut Vec<Open>) -> Result<()> {
        let mut conn = match self.conn.take() {
            Some(conn) => conn,
            None => {
                self.changes = None;
                self.shared.reconnected();
                self.shared.pool.dedicate().await?
            }
        };
        // One query is the rule. A token that is not cached takes a second for its chain, and so
        // does a copy that was assumed in vain. The third trusts no copy, so a round always ends.
        for pass in 0.. {
            if round.is_empty() {
                break;
            }
            let (now, floor) = (self.shared.clock.now(), self.shared.guard.floor());
            let mut query = self.plan(round, pass, now, conn.is_sqlite());
            let asks_policy = !query.is_empty() || self.is_changing || self.changes.is_none();
            if asks_policy {
                query.scopes.extend([Scope::Policy, Scope::Strangers]);
            }
            let mut found = query.run(&mut conn, self.shared.guard.lane).await?;
            self.shared
                .guard
                .check(found.progress, floor, &mut conn, now)
                .await?;
            self.is_changing = self.changes != Some(found.progress.changes);
            if self.is_changing && !asks_policy {
                continue;
            }
            if asks_policy {
                let [policy, strangers] =
                    [Scope::Policy, Scope::Strangers].map(|scope| found.scope(scope));
                let catalog = self.policy.get().catalog().clone();
                self.policy
                    .refresh(&mut conn, policy?.revision, strangers?.revision)
                    .await?;
                if !Arc::ptr_eq(&catalog, self.policy.get().catalog()) {
                    // People's own ceilings are cached as they read under the catalog.
                    self.shared.cache().clear();
                    continue;
                }
            }
            self.changes = Some(found.progress.changes);
            if conn.is_sqlite() {
                self.find_replays(round, &mut found, &mut conn, now).await?;
            }

            let mut cache = self.shared.cache();
            for (number, mut open) in std::mem::take(round).into_iter().enumerate() {
                match self
                    .answer(&mut open, number, &found, &mut cache, now)
                    .transpose()
                {
                    // Its request may have been abandoned.
                    Some(answer) => drop(open.question.answer.send(answer)),
                    None => round.push(open),
                }
            }
        }
        self.conn = Some(conn);
        Ok(())
    }

    fn plan(&self, round: &mut [Open], pass: u32, now: Timestamp, is_sqlite: bool) -> Query {
        let (cache, mut query) = (self.shared.cache(), Query::default());
        for (number, open) in round.iter_mut().enumerate() {
            let copy = self.copy(open, &cache, now).filter(|_| pass < 2);
            let lookup = &open.question.lookup;
            let key = lookup.as_token().map(|token| token.key);
            query.idempotency_digests.extend(
                lookup
                    .as_token()
                    .and_then(|token| token.idempotency_digest.clone()),
            );
            open.plan = match (lookup, copy) {
                (Lookup::Policy, _) => Plan::Load,
                (Lookup::Scope(scope), _) => {
                    query.scopes.push(*scope);
                    Plan::Load
                }
                (Lookup::Replay(proof), _) => {
                    query.proofs.extend((!is_sqlite).then_some(*proof));
                    Plan::Load
                }
                (Lookup::Attempt(id), _) => {
                    query.attempts.push(*id);
                    Plan::Load
                }
                (_, None) => {
                    query.tokens.extend(key);
                    query.chains.extend(open.leaf);
                    Plan::Load
                }
                (_, Some(copy)) => {
                    query.tokens.extend(key.filter(|_| copy.token.is_none()));
                    let is_quiet = !self.is_changing && self.changes == Some(copy.confirmed_at);
                    if pass == 0 && is_quiet && query.idempotency_digests.is_empty() {
                        Plan::Assume(copy)
                    } else {
                        query.unless_current(number, copy.state, key, open.leaf);
                        Plan::Confirm(copy)
                    }
                }
            };
        }
        query
    }

    /// `None` if the cache lacks the grant, or the chain of a leaf that is known.
    fn copy(&self, open: &mut Open, cache: &Cache, now: Timestamp) -> Option<CachedCopy> {
        let lookup = &open.question.lookup;
        let (grant, token) = match lookup {
            Lookup::Delegation(id) => {
                open.leaf = Some(*id);
                (cache.grant(cache.grant_of(*id)?)?, None)
            }
            _ => {
                let asked = lookup.as_token()?;
                let grant = cache.grant(asked.grant);
                let token = cache.token(&asked.key, grant);
                open.leaf = open.leaf.or_else(|| token?.0.delegation);
                (
                    grant?,
                    token.and_then(|(token, is_current)| is_current.then_some(token)),
                )
            }
        };
        let claims = token
            .filter(|_| matches!(lookup, Lookup::Claims(_)))
            .and_then(|token| cache.claims(token, grant.state.revision, self.policy.get(), now));
        let chain = match open.leaf {
            Some(leaf) if claims.is_none() => Some(cache.chain(leaf, grant)?),
            _ => None,
        };
        Some(CachedCopy {
            state: grant.state,
            confirmed_at: grant.confirmed_at,
            token: token.cloned(),
            chain,
            claims: claims.cloned(),
        })
    }

    /// SQLite's used proofs are in memory, and not in the query.
    async fn find_replays(
        &self,
        round: &[Open],
        found: &mut Found,
        conn: &mut Conn,
        now: Timestamp,
    ) -> Result<()> {
        for open in round {
            if let Lookup::Replay(proof) = open.question.lookup {
                self.shared
                    .proof_log
                    .catch_up(conn, found.progress.commits, now)
                    .await?;
                found.used_proofs.extend(
                    self.shared
                        .proof_log
                        .contains(proof)
                        .then_some(proof.digest),
                );
            }
        }
        Ok(())
    }

    /// `None` if the lookup needs another query.
    fn answer(
        &self,
        open: &mut Open,
        number: usize,
        found: &Found,
        cache: &mut Cache,
        now: Timestamp,
    ) -> Result<Option<Snapshot>> {
        let (lookup, changes) = (&open.question.lookup, found.progress.changes);
        let mut snapshot = Snapshot::of_policy(self.policy.get().clone());
        let mut copy = match std::mem::replace(&mut open.plan, Plan::Load) {
            Plan::Assume(copy) if copy.confirmed_at == changes => Some(copy),
            Plan::Assume(_) => return Ok(None),
            Plan::Confirm(copy) if !found.outdated.contains(&number) => {
                if let Scope::Grant(grant) = copy.state.scope {
                    cache.confirm(grant, copy.state.revision, changes);
                }
                Some(copy)
            }
            Plan::Confirm(_) | Plan::Load => None,
        };
        let cached_token = copy.as_mut().and_then(|copy| copy.token.take());
        let is_token_cached = cached_token.is_some();
        let leaf = match lookup {
            Lookup::Policy => None,
            Lookup::Scope(scope) => {
                snapshot.state = Some(found.scope(*scope)?);
                None
            }
            Lookup::Replay(proof) => {
                snapshot.is_replay = found.used_proofs.contains(&proof.digest);
                None
            }
            Lookup::Delegation(id) => Some(*id),
            Lookup::Attempt(id) => {
                snapshot.attempt = found.record::<Attempt>(Kind::Attempt, id)?;
                open.leaf = snapshot.attempt.as_ref().map(|attempt| attempt.path.last());
                open.leaf
            }
            Lookup::Token(asked) | Lookup::Claims(asked) => {
                if let Some(digest) = &asked.idempotency_digest {
                    snapshot.attempt = found.record(Kind::Retry, digest)?;
                }
                snapshot.token = match cached_token {
                    Some(token) => Some(token),
                    None => found.record(Kind::Token, asked.key)?,
                };
                snapshot.token.as_ref().and_then(|token| token.delegation)
            }
        };
        let Some(leaf) = leaf else {
            return Ok(Some(snapshot));
        };
        let was_leaf_known = open.leaf.replace(leaf).is_some();

        let state = match copy {
            Some(copy) => {
                if let (Lookup::Claims(_), Some(token)) = (lookup, &snapshot.token) {
                    // The policy may have changed since the copy was taken.
                    let claims = copy
                        .claims
                        .filter(|claims| claims.hold(&snapshot.policy, now));
                    snapshot.claims = claims.or_else(|| {
                        cache
                            .claims(token, copy.state.revision, &snapshot.policy, now)
                            .cloned()
                    });
                }
                if snapshot.claims.is_none() {
                    snapshot.chain = copy.chain.or_else(|| cache.chain_at(leaf, copy.state));
                    if snapshot.chain.is_none() {
                        return Ok(None);
                    }
                }
                copy.state
            }
            None if !was_leaf_known => return Ok(None),
            None => {
                let Some((chain, state)) = found.chain(leaf, &snapshot.policy, cache)? else {
                    return Ok(Some(snapshot));
                };
                cache.keep_chain(&chain, state, changes);
                snapshot.chain = Some(chain);
                state
            }
        };
        snapshot.state = Some(state);
        if let Some(chain) = &snapshot.chain
            && chain
                .leaf()
                .actors
                .iter()
                .any(|agent| snapshot.policy.is_unreadable(agent))
        {
            return Err(corrupt("the registration of an agent"));
        }
        if let (Some(asked), Some(token)) = (lookup.as_token(), &snapshot.token) {
            if !is_token_cached {
                cache.keep_token(asked.key, token, state);
            }
            if let (Lookup::Claims(_), Some(chain)) = (lookup, &snapshot.chain)
                && let Some(service) = token
                    .audience
                    .as_ref()
                    .and_then(|audience| snapshot.policy.service_at(audience))
            {
                let claims = Arc::new(ServiceClaims::new(chain, service, &snapshot.policy, now));
                cache.keep_claims(token, state.revision, claims.clone());
                snapshot.claims = Some(claims);
            }
        }
        Ok(Some(snapshot))
    }
}
