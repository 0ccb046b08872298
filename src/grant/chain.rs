//! What a delegation may do today, given everything above it. [`Chain::live`] is the one place that
//! decides whether it can still act.

use std::borrow::Cow;
use std::sync::Arc;

use jiff::Timestamp;

use super::ledger::Tally;
use super::policy::PersonalCeilings;
use super::{Delegation, Grant, Ledger, Mark, Origin, Policy, Service, Token};
use crate::clock::Seconds;
use crate::terms::{Ceiling, Entry, Money};
use crate::wire::{Allowance, DelegationState, Remaining, Withdrawn};

/// A delegation with its ancestors, as the store had them at one moment.
#[derive(Clone)]
pub struct Chain {
    pub grant: Arc<Grant>,
    /// The ceilings that the grant's owner has set for their agents.
    pub ceilings: Arc<PersonalCeilings>,
    /// From the root down; never empty.
    pub links: Vec<Link>,
}

#[derive(Clone)]
pub struct Link {
    pub node: Arc<Delegation>,
    pub ledger: Arc<Ledger>,
}

/// Seconds by which the clocks of two nodes may differ.
const CLOCK_SKEW: i64 = 60;

/// Proof that a chain was neither withdrawn nor over when it was checked. Making a token or a
/// delegation takes one. Its entries may still all be completed, or ruled out by a ceiling.
#[derive(Clone, Copy)]
pub struct Live<'a>(&'a Chain);

impl<'a> Live<'a> {
    pub fn chain(self) -> &'a Chain {
        self.0
    }
}

impl Chain {
    pub fn root(&self) -> &Link {
        &self.links[0]
    }

    pub fn leaf(&self) -> &Delegation {
        &self.links[self.links.len() - 1].node
    }

    /// The chain of a new child of the leaf.
    pub fn extended(&self, child: Arc<Delegation>) -> Self {
        let mut chain = self.clone();
        chain.links.push(Link {
            node: child,
            ledger: Arc::default(),
        });
        chain
    }

    pub fn live(&self, now: Timestamp) -> Option<Live<'_>> {
        (!self.is_withdrawn() && now < self.leaf().live_until()).then_some(Live(self))
    }

    /// A withdrawal marks only the top of its branch, and so ends every chain through that.
    pub fn is_withdrawn(&self) -> bool {
        self.links.iter().any(|link| link.node.withdrawn.is_some())
    }

    /// The withdrawal that ended the leaf. `None` also if the leaf was completed before, or had
    /// expired well before.
    pub fn withdrawn(&self, now: Timestamp) -> Option<Withdrawn> {
        let end = self.leaf().live_until();
        let first = self.links.iter().rev().find_map(|link| link.node.withdrawn);
        let how = first.filter(|_| !self.was_completed_first())?.how;
        (now < end || how.at < end.plus(CLOCK_SKEW)).then_some(how)
    }

    /// Whether all the leaf's entries were completed before any withdrawal in the chain. An outcome
    /// that comes later, or from a sibling, completes nothing that was withdrawn.
    fn was_completed_first(&self) -> bool {
        let Some(first) = self.marks().min_by_key(|mark| mark.stamp) else {
            return false;
        };
        let was_completed = |entry: &Entry| {
            self.links.iter().any(|Link { node, ledger }| {
                let own = node.entry(entry.id());
                own.is_some_and(|own| ledger.of(own.id()).completes(own))
                    && node.completions.get(entry.id()).copied() < first.stamp
            })
        };
        first.completed || self.leaf().entries.iter().all(was_completed)
    }

    fn marks(&self) -> impl Iterator<Item = Mark> {
        self.links.iter().filter_map(|link| link.node.withdrawn)
    }

    /// Whether the person has withdrawn work from `agent` in this grant, so that it gets no more.
    pub fn bars(&self, agent: &str) -> bool {
        self.root().node.barred.iter().any(|barred| barred == agent)
    }

    pub fn state(&self, now: Timestamp) -> DelegationState {
        let leaf = self.leaf();
        let completed = |entry: &Entry| self.is_completed(entry.id());
        let ended = |entry: &Entry| completed(entry) || entry.expires_at() <= now;
        if self.withdrawn(now).is_some() {
            DelegationState::Withdrawn
        } else if leaf.entries.iter().all(completed) {
            DelegationState::Completed
        } else if leaf.entries.iter().all(ended) || self.live(now).is_none() {
            DelegationState::Expired
        } else if leaf.origin == Origin::Handoff && leaf.lapses_at.is_some() {
            DelegationState::Offered
        } else {
            DelegationState::Active
        }
    }

    /// The live chain, if `token`, which points to the leaf, is neither expired nor replaced.
    pub fn honour(&self, token: &Token, now: Timestamp) -> Option<Live<'_>> {
        self.live(now)
            .filter(|_| token.is_current(self.root_version(), now))
    }

    /// The grant's version, if the leaf is the root.
    pub fn root_version(&self) -> Option<u32> {
        (self.links.len() == 1).then_some(self.grant.version)
    }

    /// Whether `token` is an access token that counts at `service`.
    pub fn admits(
        &self,
        token: &Token,
        service: &Service,
        policy: &Policy,
        now: Timestamp,
    ) -> bool {
        self.honour(token, now).is_some()
            && token.opens(service, self.allows_bearer(service, policy))
    }

    /// Bearer needs the word of the person, and the operator's on both the agent and the service.
    pub fn allows_bearer(&self, service: &Service, policy: &Policy) -> bool {
        self.grant.bearer
            && service.registration.allow_bearer
            && (policy.agent(&self.grant.agent))
                .is_some_and(|agent| agent.registration.allow_bearer)
    }

    /// The leaf's live entries, each with the actions that today's ceilings leave it.
    pub fn held(&self, policy: &Policy, now: Timestamp) -> Vec<Cow<'_, Entry>> {
        if self.live(now).is_none() {
            return Vec::new();
        }
        let entries = self.leaf().entries.iter();
        entries
            .filter(|entry| now < entry.expires_at() && !self.is_completed(entry.id()))
            .filter_map(|entry| self.under_ceilings(entry, policy))
            .collect()
    }

    /// What a token for `service` shows: the held entries that name it, naming nothing else.
    pub fn shown_to(
        &self,
        service: &Service,
        policy: &Policy,
        now: Timestamp,
    ) -> Vec<Cow<'_, Entry>> {
        let held = self.held(policy, now).into_iter();
        held.filter_map(|entry| at_service(entry, service))
            .collect()
    }

    /// One of the leaf's entries without the actions that a ceiling takes. `None` if it takes all.
    pub fn under_ceilings<'a>(&self, entry: &'a Entry, policy: &Policy) -> Option<Cow<'a, Entry>> {
        let allowed = |action: &&String| self.ceilings_allow(entry.id(), action, policy);
        if entry.actions().iter().all(|action| allowed(&action)) {
            return Some(Cow::Borrowed(entry));
        }
        let kept: Vec<_> = entry.actions().iter().filter(allowed).collect();
        entry.keeping(&kept).map(Cow::Owned)
    }

    /// Each delegation's own entry must fit its own agent's ceilings. So a child loses whatever its
    /// parent loses, and never allows more.
    pub fn ceilings_allow(&self, entry: &str, action: &str, policy: &Policy) -> bool {
        self.hops().all(|node| {
            let (Some(entry), Some(operators)) = (node.entry(entry), policy.ceiling(node.agent()))
            else {
                return false;
            };
            let persons = self.ceilings.get(node.agent());
            operators.allows(entry, action) && persons.is_none_or(|own| own.allows(entry, action))
        })
    }

    /// The operator's ceiling for an agent, and the person's if they have set one.
    pub fn ceilings_of<'a>(
        &'a self,
        agent: &str,
        policy: &'a Policy,
    ) -> impl Iterator<Item = &'a Ceiling> + use<'a> {
        policy
            .ceiling(agent)
            .into_iter()
            .chain(self.ceilings.get(agent))
    }

    /// Whether the person approves this action one use at a time, by the entry, its type or a ceiling.
    pub fn needs_confirmation(&self, entry: &Entry, action: &str, policy: &Policy) -> bool {
        entry.needs_confirmation(action)
            || self.hops().any(|node| {
                let own = node.entry(entry.id()).unwrap_or(entry);
                self.ceilings_of(node.agent(), policy)
                    .any(|ceiling| ceiling.confirms(own, action))
            })
    }

    /// The actions that introspection alone does not authorize, sorted.
    pub fn gate_required<'a>(&self, entries: &'a [Cow<Entry>], policy: &Policy) -> Vec<&'a str> {
        let mut actions = Vec::new();
        for entry in entries {
            let required = |action: &&str| {
                entry.gate_required(action) || self.needs_confirmation(entry, action, policy)
            };
            actions.extend(entry.actions().iter().map(String::as_str).filter(required));
        }
        actions.sort_unstable();
        actions.dedup();
        actions
    }

    /// An entry is completed with its descendants.
    pub fn is_completed(&self, entry: &str) -> bool {
        self.marks().any(|mark| mark.completed)
            || self
                .accounts(entry)
                .any(|(entry, tally)| tally.completes(entry))
    }

    /// What is left of each of `entries`.
    pub fn remaining<'a>(&self, entries: impl IntoIterator<Item = &'a Entry>) -> Remaining {
        let left = |entry: &Entry| (entry.id().to_owned(), self.allowance(entry));
        entries.into_iter().map(left).collect()
    }

    /// The least that is left of one of the leaf's entries, along the chain.
    pub fn allowance(&self, entry: &Entry) -> Allowance {
        let id = entry.id();
        let count = entry.limits().count.keys().map(|action| {
            let left = self.least(id, |entry, tally| {
                Some(
                    entry
                        .limits()
                        .count
                        .get(action)?
                        .saturating_sub(tally.held(action)),
                )
            });
            (action.clone(), left.unwrap_or(0))
        });
        Allowance {
            count: count.collect(),
            total: self.money_left(entry).map(Into::into),
            calls: self.least(id, |e, tally| {
                Some(e.limits().calls?.saturating_sub(tally.calls))
            }),
            attempts: self.least(id, |e, tally| {
                Some(e.limits().attempts?.saturating_sub(tally.attempts))
            }),
        }
    }

    pub fn money_left(&self, entry: &Entry) -> Option<Money> {
        let currency = entry.limits().total?.currency();
        let left = self.least(entry.id(), |entry, tally| {
            Some(entry.limits().total?.minor().saturating_sub(tally.spent))
        });
        Some(Money::new(currency, left?.max(0)))
    }

    /// An entry as each delegation of the chain holds it, with what that delegation's branch has used.
    pub fn accounts<'a>(&'a self, id: &'a str) -> impl Iterator<Item = (&'a Entry, &'a Tally)> {
        self.links
            .iter()
            .filter_map(move |link| Some((link.node.entry(id)?, link.ledger.of(id))))
    }

    fn least<T: Ord>(&self, id: &str, left: impl Fn(&Entry, &Tally) -> Option<T>) -> Option<T> {
        self.accounts(id)
            .filter_map(|(entry, tally)| left(entry, tally))
            .min()
    }

    /// The first delegation of each agent. A narrowing fits whatever ceiling its parent fits.
    fn hops(&self) -> impl Iterator<Item = &Delegation> {
        let nodes = self.links.iter().map(|link| &*link.node);
        nodes.filter(|node| node.origin != Origin::Narrowing)
    }
}

/// An entry as one service sees it, or `None` if it is not for that service.
pub fn at_service<'a>(entry: Cow<'a, Entry>, service: &Service) -> Option<Cow<'a, Entry>> {
    match entry.locations() {
        all if !all.contains(&service.resource) || !service.accepts(entry.ty().name()) => None,
        [_] => Some(entry),
        _ => Some(Cow::Owned(entry.at(&service.resource))),
    }
}
