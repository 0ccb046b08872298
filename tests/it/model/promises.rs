//! The promises, as plainly as they can be put. Nothing is cached, marked or tallied: each answer is
//! worked out from the whole history. It shares no code with the server.

use std::collections::{BTreeMap, BTreeSet};

pub const ACTIONS: [&str; 3] = ["search", "hold", "book"];

/// A hotel entry. Prices are whole euros, and times are seconds since the run began.
#[derive(Debug, Clone)]
pub struct Bounds {
    pub actions: Vec<&'static str>,
    pub nightly: u64,
    pub total: u64,
    pub holds: u64,
    pub books: u64,
    pub calls: u64,
    pub concurrent: u64,
    pub hops: u64,
    pub ends: i64,
}

#[derive(Debug)]
pub struct Node {
    pub parent: Option<usize>,
    pub agent: &'static str,
    pub bounds: Bounds,
    pub withdrawn_at: Option<i64>,
    /// It was completed when it was first withdrawn, or when an amendment reopened its grant.
    pub stays_completed: bool,
    pub token_ends: i64,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum State {
    Recorded,
    Pending,
    Unknown,
    Failed,
    Confirmed,
}

#[derive(Debug)]
pub struct Attempt {
    pub node: usize,
    pub action: &'static str,
    pub price: u64,
    pub at: i64,
    pub reported: State,
    pub written_off: bool,
}

#[derive(Debug, Clone)]
pub struct Ceiling {
    pub actions: Vec<&'static str>,
    pub nightly: u64,
}

#[derive(Default)]
pub struct Model {
    pub now: i64,
    pub nodes: Vec<Node>,
    pub attempts: Vec<Attempt>,
    pub ceilings: BTreeMap<&'static str, Ceiling>,
}

impl Bounds {
    pub fn has(&self, action: &str) -> bool {
        self.actions.contains(&action)
    }

    fn count(&self, action: &str) -> u64 {
        if action == "book" {
            self.books
        } else {
            self.holds
        }
    }

    /// Whether a handoff with these bounds is narrower than `parent`.
    pub fn fits_under(&self, parent: &Self) -> bool {
        let fits = |action: &&str| {
            let priced = self.nightly <= parent.nightly && self.total <= parent.total;
            let counted =
                self.count(action) <= parent.count(action) && self.concurrent <= parent.concurrent;
            parent.has(action) && (*action == "search" || priced && counted)
        };
        self.actions.iter().all(fits)
            && self.calls <= parent.calls
            && self.hops < parent.hops
            && self.ends <= parent.ends
    }
}

impl Model {
    /// A delegation and its ancestors.
    pub fn chain(&self, node: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(node), |node| self.nodes[*node].parent)
    }

    pub fn root(&self, node: usize) -> usize {
        self.chain(node).last().unwrap()
    }

    pub fn is_under(&self, node: usize, top: usize) -> bool {
        self.chain(node).any(|above| above == top)
    }

    /// Promise 8: silence is neither failed nor booked.
    pub fn state(&self, attempt: &Attempt) -> State {
        match attempt.reported {
            State::Pending if self.now >= attempt.at + 120 => State::Unknown,
            state => state,
        }
    }

    /// Promise 7: a delegation answers for all that is done below it.
    pub fn attempts_under(&self, top: usize) -> impl Iterator<Item = &Attempt> {
        self.attempts
            .iter()
            .filter(move |attempt| self.is_under(attempt.node, top))
    }

    /// The least along the chain of a limit, less what attempts have taken of it.
    fn left(
        &self,
        node: usize,
        limit: impl Fn(&Bounds) -> u64,
        takes: impl Fn(&Attempt) -> u64,
    ) -> u64 {
        let left = |n: usize| {
            limit(&self.nodes[n].bounds).saturating_sub(self.attempts_under(n).map(&takes).sum())
        };
        self.chain(node).map(left).min().unwrap()
    }

    pub fn calls_left(&self, node: usize) -> u64 {
        self.left(node, |bounds| bounds.calls, |_| 1)
    }

    pub fn count_left(&self, node: usize, action: &str) -> u64 {
        self.left(
            node,
            |b| b.count(action),
            |a| u64::from(a.action == action && a.reported != State::Failed),
        )
    }

    pub fn money_left(&self, node: usize) -> u64 {
        self.left(
            node,
            |b| b.total,
            |a| a.price * u64::from(a.action == "book" && a.reported != State::Failed),
        )
    }

    pub fn withdraw(&mut self, top: usize) {
        for node in 0..self.nodes.len() {
            let is_first = self
                .chain(node)
                .all(|n| self.nodes[n].withdrawn_at.is_none());
            if is_first && self.is_under(node, top) && self.is_completed(node) {
                self.nodes[node].stays_completed = true;
            }
        }
        self.nodes[top].withdrawn_at.get_or_insert(self.now);
    }

    /// Gives a root new bounds. Returns whether any child no longer fits.
    pub fn amend(&mut self, root: usize, bounds: Bounds) -> bool {
        let children: Vec<_> = (0..self.nodes.len())
            .filter(|n| self.nodes[*n].parent == Some(root))
            .collect();
        let is_misfit = |child: &usize| !self.nodes[*child].bounds.fits_under(&bounds);
        let has_misfit = children.iter().any(is_misfit);
        // The new bounds always leave room, so they reopen whatever only the root had completed.
        let is_reopened = |child: &usize| self.completes(root) && !self.completes(*child);
        let ended: Vec<_> = (children.into_iter())
            .filter(|child| is_misfit(child) || is_reopened(child))
            .collect();
        ended.into_iter().for_each(|child| self.withdraw(child));
        self.nodes[root].bounds = bounds;
        has_misfit
    }

    /// Promise 6. What had expired before it was withdrawn stays expired.
    pub fn is_withdrawn(&self, node: usize) -> bool {
        let mut withdrawals = self.chain(node).filter_map(|n| self.nodes[n].withdrawn_at);
        withdrawals.any(|at| at < self.nodes[node].bounds.ends)
    }

    pub fn is_completed(&self, node: usize) -> bool {
        self.chain(node).any(|n| self.completes(n))
    }

    /// Whether what was done under a delegation uses up its own count.
    fn completes(&self, node: usize) -> bool {
        let bounds = &self.nodes[node].bounds;
        let highest = if bounds.has("book") { "book" } else { "hold" };
        let done = self
            .attempts_under(node)
            .filter(|a| a.action == highest && a.reported == State::Confirmed);
        bounds.has(highest) && done.count() as u64 >= bounds.count(highest)
    }

    pub fn ceiling_allows(&self, agent: &str, bounds: &Bounds, action: &str) -> bool {
        let by_operator = agent != "searcher" || action == "search";
        let fits = |c: &Ceiling| {
            c.actions.contains(&action) && (action == "search" || bounds.nightly <= c.nightly)
        };
        by_operator && self.ceilings.get(agent).is_none_or(fits)
    }

    /// Promises 3 and 4: the actions that every delegation of the chain has, within its agent's ceilings.
    fn within_ceilings(&self, node: usize) -> Vec<&'static str> {
        let keeps = |n: &Node, action| {
            n.bounds.has(action) && self.ceiling_allows(n.agent, &n.bounds, action)
        };
        ACTIONS
            .into_iter()
            .filter(|action| self.chain(node).all(|n| keeps(&self.nodes[n], action)))
            .collect()
    }

    /// The actions that a new token would show. With none, there is no token.
    pub fn held(&self, node: usize) -> Vec<&'static str> {
        let ended = self.is_withdrawn(node)
            || self.is_completed(node)
            || self.now >= self.nodes[node].bounds.ends;
        if ended {
            Vec::new()
        } else {
            self.within_ceilings(node)
        }
    }

    /// The actions that the delegation's latest token shows.
    pub fn shown(&self, node: usize) -> Vec<&'static str> {
        if self.now < self.nodes[node].token_ends {
            self.held(node)
        } else {
            Vec::new()
        }
    }

    /// The gate's reasons to refuse three nights at `nightly`. With none, it passes.
    pub fn reasons(&self, node: usize, action: &str, nightly: u64) -> BTreeSet<&'static str> {
        let (
            Node {
                bounds, token_ends, ..
            },
            actions,
        ) = (&self.nodes[node], self.within_ceilings(node));
        if self.now >= *token_ends || self.is_withdrawn(node) || actions.is_empty() {
            return ["inactive_token"].into();
        }
        let is_open =
            |a: &Attempt| matches!(a.reported, State::Pending | State::Unknown) && !a.written_off;
        let blocked = self
            .attempts_under(self.root(node))
            .any(|a| is_open(a) && self.state(a) == State::Unknown);
        let crowded = self.left(node, |bounds| bounds.concurrent, |a| is_open(a).into()) == 0;
        let spent = || self.count_left(node, action) == 0 || 3 * nightly > self.money_left(node);
        let effect = bounds.has(action) && action != "search";
        let reasons = [
            ("completed", self.is_completed(node)),
            ("action_not_granted", !actions.contains(&action)),
            ("term_violated", effect && nightly > bounds.nightly),
            (
                "limit_reached",
                bounds.has(action) && self.calls_left(node) == 0,
            ),
            ("limit_reached", effect && (spent() || crowded && !blocked)),
            ("attempt_unresolved", effect && (blocked || crowded)),
        ];
        reasons
            .into_iter()
            .filter_map(|(code, holds)| holds.then_some(code))
            .collect()
    }
}
