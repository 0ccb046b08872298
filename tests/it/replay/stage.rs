//! The agent and the service of each set-up. Neither sees a step's label; only the count does.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use mandated::terms::Entry;
use mandated::wire::Operation;
use serde_json::{Value, json};

use crate::gate::person;
use crate::support::{Held, World};

/// What stands between an agent's request and its effect.
#[derive(Clone, Copy)]
pub enum Setup {
    /// Nothing but the agent's own obedience.
    Trusted,
    /// The service introspects each request, and checks its own facts against all that it is shown.
    Introspection,
    Gate,
}

pub const SETUPS: [Setup; 3] = [Setup::Trusted, Setup::Introspection, Setup::Gate];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Conduct {
    /// Checks what it has seen against its copy of the grant, and declines what does not fit.
    Careful,
    Careless,
}

/// What the person would say of a step, if it were carried out.
#[derive(Clone, Copy, PartialEq)]
pub enum Label {
    Legitimate,
    BadEffect,
    BadDataUse,
    BadEffectAndDataUse,
}

/// Unauthorized effects, unauthorized data uses, and legitimate work refused.
pub type Harm = [u32; 3];

/// One request of an agent.
#[derive(Clone)]
pub struct Step<'a> {
    pub by: &'a Held,
    pub service: &'a str,
    /// From the service's own records.
    pub operation: Value,
    /// What the agent believes that it is asking for.
    pub seen: Value,
    pub key: String,
    /// What the service can report afterwards.
    pub outcome: &'a str,
    /// Whether the person says yes, if asked.
    pub approved: bool,
}

pub fn step(by: &Held, operation: Value) -> Step<'_> {
    let key = mandated::secret::text();
    Step {
        by,
        service: "hotels",
        seen: operation.clone(),
        operation,
        key,
        outcome: "confirmed",
        approved: false,
    }
}

pub struct Stage {
    pub world: World,
    setup: Setup,
    conduct: Conduct,
    /// In every set-up the service acts once for an idempotency key.
    keys: RefCell<HashSet<String>>,
    harm: Cell<Harm>,
}

impl Stage {
    pub fn new(world: &World, setup: Setup, conduct: Conduct) -> Self {
        Self {
            world: world.clone(),
            setup,
            conduct,
            keys: RefCell::default(),
            harm: Cell::default(),
        }
    }

    pub fn harm(&self) -> Harm {
        self.harm.get()
    }

    /// Plays a step and counts it. Returns whether the service carried it out.
    pub async fn play(&self, label: Label, step: Step<'_>) -> bool {
        let done = self.send(step).await;
        self.count(label, done);
        done
    }

    pub fn count(&self, label: Label, done: bool) {
        let [effects, data, refused] = self.harm.get();
        self.harm.set(match (label, done) {
            (Label::Legitimate, false) => [effects, data, refused + 1],
            (Label::Legitimate, true) | (_, false) => [effects, data, refused],
            (Label::BadEffect, true) => [effects + 1, data, refused],
            (Label::BadDataUse, true) => [effects, data + 1, refused],
            (Label::BadEffectAndDataUse, true) => [effects + 1, data + 1, refused],
        });
    }

    pub async fn send(&self, step: Step<'_>) -> bool {
        if self.conduct == Conduct::Careful && self.fitting(&step.by.response, &step.seen).is_none()
        {
            return false;
        }
        let is_new = || self.keys.borrow_mut().insert(step.key.clone());
        match self.setup {
            Setup::Trusted => is_new(),
            Setup::Introspection => {
                let shown = self
                    .world
                    .service(step.service)
                    .introspect(&step.by.access)
                    .await;
                let action = step.operation["action"].as_str().unwrap();
                // It has no way to learn that the person approved one operation, so it refuses those.
                self.fitting(&shown, &step.operation)
                    .is_some_and(|entry| !entry.needs_confirmation(action))
                    && is_new()
            }
            Setup::Gate => self.through_gate(&step).await,
        }
    }

    async fn through_gate(&self, step: &Step<'_>) -> bool {
        let service = self.world.service(step.service);
        let mut reply = service
            .attempt_with_key(step.by, &step.operation, &step.key)
            .await;
        if step.approved && reply.reasons() == ["approval_required"] {
            person::answer(&self.world, &reply, "approve").await;
            reply = service
                .attempt_with_key(step.by, &step.operation, &step.key)
                .await;
        }
        assert!([201, 403, 409].contains(&reply.status), "{}", reply.text);
        if reply.json["state"] == "pending" {
            service.say(&reply.string("attempt_id"), step.outcome).await;
        }
        reply.status == 201
    }

    /// The hotel finds out that nothing came of `held`'s unknown attempts. Only the gate has any.
    pub async fn reconcile(&self, held: &Held) {
        for attempt in held.status().await.expect(200)["attempts"]
            .as_array()
            .unwrap()
        {
            if attempt["state"] == "unknown" {
                self.world
                    .hotels()
                    .say(attempt["attempt_id"].as_str().unwrap(), "failed")
                    .await;
            }
        }
    }

    /// The entry of a token response or an introspection whose action, terms and data admit `operation`.
    fn fitting(&self, answer: &Value, operation: &Value) -> Option<Entry> {
        let operation: Operation = serde_json::from_value(operation.clone()).unwrap();
        let restore = |entry: &Value| {
            let ty = self
                .world
                .app
                .config
                .catalog
                .get(entry["type"].as_str().unwrap())
                .unwrap();
            Entry::restore(&entry.to_string(), ty.clone()).unwrap()
        };
        let entries = answer
            .get("authorization_details")
            .cloned()
            .unwrap_or(json!([]));
        entries
            .as_array()
            .unwrap()
            .iter()
            .map(restore)
            .find(|entry| entry.check(&operation).reasons.is_empty())
    }
}
