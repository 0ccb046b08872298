//! Each step does one thing to both the server and the model, and compares what they say.
//!
//! The real clock runs on beneath the test's. So the test's moves in steps of 200 s, and every deadline
//! lies at least 80 s past such a step.

use std::collections::BTreeSet;

use jiff::Timestamp;
use mandated::clock::Seconds;
use rand::rngs::Xoshiro256PlusPlus;
use rand::{RngExt, SeedableRng};
use serde_json::{Value, json};

use super::promises::{ACTIONS, Attempt, Bounds, Ceiling, Model, Node, State};
use crate::gate::fixtures::{each, stay};
use crate::gate::person;
use crate::support::{Held, World, eur, hotel, merged};

const HELPERS: [&str; 3] = ["booker", "worker", "searcher"];

pub struct Run {
    rng: Xoshiro256PlusPlus,
    cluster: [World; 2],
    began: Timestamp,
    model: Model,
    /// One for each of the model's delegations, and one for each of its attempts.
    held: Vec<Held>,
    attempt_ids: Vec<String>,
    /// The kinds of thing that have happened.
    pub met: BTreeSet<&'static str>,
}

impl Run {
    pub async fn new(seed: u64) -> Self {
        let world = World::new().await;
        let mut run = Self {
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            began: world.now(),
            cluster: [world.another_node().await, world],
            model: Model::default(),
            held: Vec::new(),
            attempt_ids: Vec::new(),
            met: BTreeSet::new(),
        };
        run.consent().await;
        run
    }

    pub async fn step(&mut self) {
        let node = self.some_delegation();
        match self.rng.random_range(0..100) {
            0..4 => self.consent().await,
            4..19 => self.hand_off(node).await,
            19..27 => self.refresh(node).await,
            27..61 => self.attempt(node).await,
            61..82 => self.report().await,
            82..85 => self.write_off().await,
            85..88 => self.withdraw(node).await,
            88..92 => self.change_ceiling().await,
            92..96 => self.amend(self.model.root(node)).await,
            96..99 => self.wait(),
            _ => self.restart().await,
        }
        let another = self
            .rng
            .random_range(self.held.len().saturating_sub(6)..self.held.len());
        for node in [node, another] {
            self.introspect(node).await;
        }
    }

    fn pick<T: Clone>(&mut self, from: &[T]) -> T {
        from[self.rng.random_range(0..from.len())].clone()
    }

    fn world(&mut self) -> World {
        self.cluster[self.rng.random_range(0..2)].clone()
    }

    /// A delegation's holder, calling either node.
    fn anywhere(&mut self, node: usize) -> Held {
        let world = self.world();
        self.held[node].on(&world)
    }

    /// Mostly one that can still act, so that a history gets somewhere.
    fn some_delegation(&mut self) -> usize {
        let live: Vec<_> = (0..self.held.len())
            .filter(|node| !self.model.held(*node).is_empty())
            .collect();
        if live.is_empty() || self.rng.random_ratio(1, 8) {
            return self.rng.random_range(0..self.held.len());
        }
        self.pick(&live[live.len().saturating_sub(6)..])
    }

    fn some_actions(&mut self) -> Vec<&'static str> {
        let all = &ACTIONS[..];
        self.pick(&[all, all, all, &["search"], &["search", "hold"], &["book"]])
            .to_vec()
    }

    fn some_bounds(&mut self) -> Bounds {
        Bounds {
            actions: ACTIONS.to_vec(),
            nightly: self.pick(&[250, 350]),
            total: self.pick(&[700, 1500, 3000]),
            holds: self.pick(&[1, 3]),
            books: self.pick(&[1, 2, 4]),
            calls: self.pick(&[4, 30, 30]),
            concurrent: self.pick(&[1, 3]),
            hops: 3,
            ends: self.model.now + self.pick(&[500, 2100]),
        }
    }

    fn entry(&self, bounds: &Bounds) -> Value {
        let count = json!({"hold": bounds.has("hold").then_some(bounds.holds), "book": bounds.has("book").then_some(bounds.books)});
        let limits = json!({"count": count, "total": euros(bounds.total), "calls": bounds.calls, "concurrent": bounds.concurrent});
        json!([hotel(json!({
            "actions": bounds.actions,
            "deliverable": "A room",
            "expires_at": self.began.plus(bounds.ends),
            "max_nightly_price": euros(bounds.nightly),
            "limits": limits,
            "delegation": (bounds.hops > 0).then(|| json!({"agents": HELPERS, "max_depth": bounds.hops})),
        }))])
    }

    fn add(&mut self, held: Held, parent: Option<usize>, agent: &'static str, bounds: Bounds) {
        let token_ends = bounds.ends.min(self.model.now + 300);
        self.model.nodes.push(Node {
            parent,
            agent,
            bounds,
            withdrawn_at: None,
            stays_completed: false,
            token_ends,
        });
        self.held.push(held);
    }

    fn renew(&mut self, node: usize, held: Held) {
        self.model.nodes[node].token_ends =
            self.model.nodes[node].bounds.ends.min(self.model.now + 300);
        self.held[node] = held;
    }

    /// Bounds that the person's own ceiling lets them approve, if it has any action left.
    fn approvable(&mut self) -> Option<Bounds> {
        let mut bounds = self.some_bounds();
        bounds.actions = ACTIONS
            .into_iter()
            .filter(|a| self.model.ceiling_allows("trip-agent", &bounds, a))
            .collect();
        (!bounds.actions.is_empty()).then_some(bounds)
    }

    async fn consent(&mut self) {
        let Some(bounds) = self.approvable() else {
            return;
        };
        println!("consent to {} with {bounds:?}", self.held.len());
        let held = self
            .world()
            .agent("trip-agent")
            .consent(&self.entry(&bounds), &[])
            .await;
        self.add(held, None, "trip-agent", bounds);
    }

    async fn amend(&mut self, root: usize) {
        let Some(mut bounds) = self.approvable() else {
            return;
        };
        // A version that is completed from the start would yield no token.
        let done = |action| {
            let confirmed = |a: &&Attempt| a.action == action && a.reported == State::Confirmed;
            self.model.attempts_under(root).filter(confirmed).count() as u64
        };
        bounds.holds = bounds.holds.max(done("hold") + 1);
        bounds.books = bounds.books.max(done("book") + 1);
        println!("amend {root} to {bounds:?}");
        let (old, entries) = (self.anywhere(root), self.entry(&bounds));
        if self.model.is_withdrawn(root) || self.model.now >= self.model.nodes[root].bounds.ends {
            let refusal = old
                .agent
                .push(&entries, &crate::gate::fixtures::replacing(&old))
                .await;
            return refusal.assert_error(400, "invalid_grant_id");
        }
        let held = old.amended_to(entries).await;
        assert!(!self.world().hotels().is_active(&old).await);
        if self.model.amend(root, bounds) {
            self.met.insert("misfit");
        }
        self.renew(root, held);
        self.met.insert("amendment");
    }

    async fn hand_off(&mut self, parent: usize) {
        let agent = self.pick(&["booker", "booker", "worker", "worker", "searcher"]);
        let (wish, above) = (self.some_bounds(), self.model.nodes[parent].bounds.clone());
        let asked = Bounds {
            actions: self.some_actions(),
            nightly: wish.nightly.min(above.nightly),
            total: wish.total.min(above.total),
            holds: wish.holds.min(above.holds),
            books: wish.books.min(above.books),
            calls: if self.rng.random_ratio(1, 10) {
                above.calls + 1
            } else {
                wish.calls.min(above.calls)
            },
            concurrent: wish.concurrent.min(above.concurrent),
            hops: above.hops.saturating_sub(1),
            ends: wish.ends.min(above.ends),
        };
        println!(
            "hand off from {parent} to {agent} as {} with {asked:?}",
            self.held.len()
        );
        let mut actions = self.model.shown(parent);
        actions
            .retain(|action| asked.has(action) && self.model.ceiling_allows(agent, &asked, action));
        let given = Bounds {
            actions,
            ..asked.clone()
        };

        let child = self.world().agent(agent);
        let offer = self
            .anywhere(parent)
            .offer(&child, &self.entry(&asked))
            .await;
        if given.actions.is_empty() || !given.fits_under(&above) {
            offer.expect(400);
            self.met.insert("refused handoff");
        } else {
            let held = child.held(&child.redeem_handoff(&offer.string("access_token")).await);
            assert_eq!(
                held.response["authorization_details"][0]["actions"],
                json!(given.actions)
            );
            self.add(held, Some(parent), agent, given);
            self.met.insert("handoff");
        }
    }

    async fn refresh(&mut self, node: usize) {
        println!("refresh {node}");
        let held = self.anywhere(node);
        if self.model.held(node).is_empty() {
            held.try_refresh(&[])
                .await
                .assert_error(400, "invalid_grant");
            self.met.insert("refused refresh");
        } else {
            self.renew(node, held.refreshed(&[]).await);
            self.met.insert("refresh");
        }
    }

    async fn attempt(&mut self, node: usize) {
        if self.model.now >= self.model.nodes[node].token_ends && self.rng.random_ratio(3, 4) {
            self.refresh(node).await;
        }
        let (action, nightly) = (
            self.pick(&["search", "hold", "book", "book"]),
            self.pick(&[100, 100, 200, 300]),
        );
        println!("{action} at {nightly} by {node}");
        let operation = merged(&stay(nightly), &json!({"action": action}));
        let reply = self
            .world()
            .hotels()
            .attempt(&self.held[node], &operation)
            .await;
        let reasons = self.model.reasons(node, action, nightly);
        assert_eq!(
            BTreeSet::from_iter(reply.reasons()),
            reasons,
            "{}",
            reply.text
        );
        reply.expect(if reasons.is_empty() { 201 } else { 403 });
        if reasons.is_empty() {
            let reported = if action == "search" {
                State::Recorded
            } else {
                State::Pending
            };
            let at = self.model.now;
            self.model.attempts.push(Attempt {
                node,
                action,
                price: 3 * nightly,
                at,
                reported,
                written_off: false,
            });
            self.attempt_ids.push(reply.string("attempt_id"));
            self.met.insert("admitted");
        }
        self.met.extend(reasons);
    }

    /// One of the last few attempts that `wanted` picks.
    fn recent(&mut self, wanted: impl Fn(State) -> bool) -> Option<usize> {
        let all = (0..self.attempt_ids.len()).rev();
        let found: Vec<_> = all
            .filter(|at| wanted(self.model.state(&self.model.attempts[*at])))
            .take(4)
            .collect();
        (!found.is_empty()).then(|| self.pick(&found))
    }

    async fn report(&mut self) {
        let Some(at) = self.recent(|state| state != State::Recorded) else {
            return;
        };
        let state = self.pick(&[
            State::Unknown,
            State::Failed,
            State::Failed,
            State::Confirmed,
        ]);
        let advances = state > self.model.attempts[at].reported;
        let total = (advances && state == State::Confirmed)
            .then(|| self.pick(&[None, Some(150), Some(1000)]))
            .flatten();
        println!("report {state:?} at {total:?} of attempt {at}");
        let outcome = merged(
            &json!({"state": name(state)}),
            &json!({"total": total.map(euros)}),
        );
        let answer = self
            .world()
            .hotels()
            .report(&self.attempt_ids[at], outcome)
            .await
            .expect(200);

        let attempt = &mut self.model.attempts[at];
        attempt.reported = attempt.reported.max(state);
        attempt.price = total.unwrap_or(attempt.price);
        assert_eq!(
            (&answer["state"], &answer["total"]),
            (&name(attempt.reported), &euros(attempt.price))
        );
    }

    async fn write_off(&mut self) {
        let Some(at) = self.recent(|state| state == State::Unknown) else {
            return;
        };
        if !self.model.attempts[at].written_off {
            println!("write off attempt {at}");
            person::write_off(&self.world(), &self.attempt_ids[at]).await;
            self.model.attempts[at].written_off = true;
            self.met.insert("write-off");
        }
    }

    async fn withdraw(&mut self, top: usize) {
        println!("withdraw {top}");
        let answer = self.anywhere(top).withdraw().await.expect(200);
        self.model.withdraw(top);
        let branch = (0..self.held.len()).filter(|node| self.model.is_under(*node, top));
        let stopped = answer["stopped"]
            .as_array()
            .unwrap()
            .iter()
            .map(|id| id.as_str().unwrap());
        assert_eq!(
            BTreeSet::from_iter(stopped),
            branch
                .map(|node| self.held[node].delegation.as_str())
                .collect()
        );
        let count = |states: &[State]| {
            self.model
                .attempts_under(top)
                .filter(|a| states.contains(&a.reported))
                .count()
        };
        assert_eq!(
            answer["in_flight"].as_array().unwrap().len(),
            count(&[State::Pending, State::Unknown])
        );
        assert_eq!(
            answer["completed"].as_array().unwrap().len(),
            count(&[State::Confirmed])
        );
    }

    async fn change_ceiling(&mut self) {
        let agent = self.pick(&["trip-agent", "booker", "worker"]);
        let ceiling = Ceiling {
            actions: self.some_actions(),
            nightly: self.pick(&[300, 400]),
        };
        let mut sent = Value::Null;
        if self.model.ceilings.remove(agent).is_none() {
            sent = json!([{"type": "hotel_booking", "actions": ceiling.actions, "max_nightly_price": euros(ceiling.nightly)}]);
            self.model.ceilings.insert(agent, ceiling);
        }
        println!("ceiling of {agent} is {sent}");
        person::set_ceiling(&self.world(), "alice", agent, sent).await;
    }

    fn wait(&mut self) {
        println!("wait");
        self.cluster[0].advance(200);
        self.model.now += 200;
    }

    async fn restart(&mut self) {
        let at = self.rng.random_range(0..2);
        println!("restart node {at}");
        self.cluster[at] = self.cluster[at].another_node().await;
        self.held = self
            .held
            .iter()
            .map(|held| held.on(&self.cluster[at]))
            .collect();
        mandated::server::jobs::clean_up(&self.cluster[at].app)
            .await
            .unwrap();
        self.met.insert("restart");
    }

    async fn introspect(&mut self, node: usize) {
        let answer = self
            .world()
            .hotels()
            .introspect(&self.held[node].access)
            .await;
        let (model, actions) = (&self.model, self.model.shown(node));
        if actions.is_empty() {
            return assert_eq!(answer, json!({"active": false}), "delegation {node}");
        }
        assert_eq!(
            answer["authorization_details"][0]["actions"],
            json!(actions),
            "delegation {node}"
        );
        let mut left =
            json!({"calls": model.calls_left(node), "total": euros(model.money_left(node))});
        for effect in actions.into_iter().filter(|action| *action != "search") {
            left["count"][effect] = model.count_left(node, effect).into();
        }
        assert_eq!(
            answer["remaining"]["hotel_booking"], left,
            "delegation {node}"
        );
    }

    /// Every delegation's state and attempts, at the end.
    pub async fn compare_records(&self) {
        let model = &self.model;
        for (node, held) in self.held.iter().enumerate() {
            let receipt = held.receipt().await.expect(200);
            let states = [
                ("completed", model.nodes[node].stays_completed),
                ("withdrawn", model.is_withdrawn(node)),
                ("completed", model.is_completed(node)),
                ("expired", model.now >= model.nodes[node].bounds.ends),
            ];
            let state = states
                .into_iter()
                .find_map(|(state, holds)| holds.then_some(state));
            assert_eq!(
                receipt["state"],
                state.unwrap_or("active"),
                "delegation {node}"
            );
            let attempts: Value = model
                .attempts_under(node)
                .map(|attempt| name(model.state(attempt)))
                .collect();
            assert_eq!(
                each(&receipt["attempts"], "state"),
                attempts,
                "delegation {node}"
            );
        }
    }
}

fn euros(amount: u64) -> Value {
    eur(&format!("{amount}.00"))
}

fn name(state: State) -> Value {
    format!("{state:?}").to_lowercase().into()
}
