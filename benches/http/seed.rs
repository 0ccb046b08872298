//! Fills a store with grants, sub-agents and tokens. It writes the rows that consent and handoff
//! would, since a million tokens through the pages would take longer than the benchmark.

use std::rc::Rc;
use std::sync::Arc;

use jiff::Timestamp;
use mandated::app::App;
use mandated::authority::{consent, people};
use mandated::clock::Seconds;
use mandated::grant::token::{Binding, Minted};
use mandated::grant::{
    Delegation, DelegationId, Grant, GrantId, PersonId, Policy, Token, TokenKind, Version,
};
use mandated::identity::password;
use mandated::jose::SigningKey;
use mandated::store::Tx;
use mandated::terms::{self, Requested};
use serde_json::{Value, json};

use crate::process::Installation;
use crate::{HOTELS, PASSWORD};

#[derive(Clone, Copy)]
pub struct Shape {
    pub grants: usize,
    /// Handoffs from the root to the sub-agent that holds the tokens.
    pub depth: usize,
    /// Access tokens for each grant.
    pub tokens: usize,
}

/// Thousands of distinct tokens over many grants.
pub const USUAL: Shape = Shape {
    grants: 500,
    depth: 1,
    tokens: 8,
};

/// The sub-agent at the end of one grant's chain. Its client is `booker`.
#[derive(Clone)]
pub struct Holder {
    pub key: SigningKey,
    pub grant: GrantId,
    pub root: DelegationId,
    pub delegation: String,
    pub access: Vec<String>,
    pub refresh: String,
}

pub type Holders = Rc<[Holder]>;

pub fn pick<T>(items: &[T]) -> &T {
    &items[rand::random_range(0..items.len())]
}

fn case(name: &str) -> Value {
    let cases: Value = serde_json::from_str(include_str!("../../tests/cases/hotel.json")).unwrap();
    cases[name].clone()
}

pub fn booking() -> Value {
    case("operation")
}

/// The Berlin hotel entry, with room for as many bookings as a run can make.
pub fn entry() -> Value {
    let mut entry = case("entry");
    entry["expires_at"] = json!(Timestamp::now().plus(86_400));
    entry["delegation"]["max_depth"] = 8.into();
    entry["limits"] = json!({
        "count": {"hold": 50_000, "book": 50_000},
        "total": {"currency": "EUR", "amount": "50000000.00"},
        "concurrent": 50_000,
    });
    entry
}

/// What a parent asks for its sub-agent, which may hand on `further` times.
pub fn handoff(further: usize) -> Value {
    let mut entry = json!({
        "type": "hotel_booking",
        "task": "Book the best room",
        "deliverable": "A booking reference",
        "actions": ["search", "book"],
        "data": {"disclose": ["person.name"]},
    });
    if further > 0 {
        entry["delegation"] = json!({"agents": ["searcher", "booker"], "max_depth": further});
    }
    json!([entry])
}

/// Alice has the first hundred grants. Each further hundred are another person's.
pub async fn fill(installation: &Installation, shape: Shape) -> Holders {
    let app = installation.open().await;
    let (hash, template) = (
        password::hash(&app.identity, PASSWORD).await.unwrap(),
        entry(),
    );
    let keys: Vec<_> = (0..shape.grants.min(1000))
        .map(|_| SigningKey::generate())
        .collect();
    let mut holders = Vec::with_capacity(shape.grants);
    while holders.len() < shape.grants {
        let name = if holders.is_empty() {
            "alice".to_owned()
        } else {
            format!("person{}", holders.len())
        };
        let person = people::add(&app.authority, &name, &hash).await.unwrap().id;
        let policy = app.store.policy().await.unwrap();
        let filling = app.store.write(|tx| {
            for number in holders.len()..shape.grants.min(holders.len() + 100) {
                let mut entry = template.clone();
                entry["task"] = format!("A room for the Berlin conference, trip {number}").into();
                holders.push(grant(
                    &app,
                    &policy,
                    tx,
                    person,
                    entry,
                    shape,
                    &keys[number % keys.len()],
                ));
            }
        });
        filling.await.unwrap();
    }
    app.store.close().await;
    holders.into()
}

fn grant(
    app: &App,
    policy: &Policy,
    tx: &mut Tx,
    person: PersonId,
    entry: Value,
    shape: Shape,
    key: &SigningKey,
) -> Holder {
    let (id, now, jkt) = (GrantId::generate(), app.clock.now(), key.thumbprint());
    let requested = |details| Requested::from_value(details, 1).unwrap();
    let entries =
        consent::validate(&app.authority, policy, &requested(json!([entry])), now).unwrap();
    let mut node = Delegation {
        key: Some(jkt),
        ..Delegation::root(id, "trip-agent", entries.clone(), now)
    };
    let (root, delegations, agent) = (node.id(), shape.depth as u64, node.agent().to_owned());
    tx.set_delegation_count(id, delegations);
    tx.put_grant(Arc::new(Grant {
        id,
        person,
        agent,
        root,
        version: 1,
        created_at: now,
        scope: None,
        scopes: None,
        bearer: false,
    }));
    tx.insert_version(
        id,
        &Version {
            number: 1,
            hash: terms::hash(&entries),
            approved_at: now,
            entries,
        },
    );
    tx.put_delegation(node.clone().into());
    for hop in 1..=shape.depth {
        let (entries, _) = terms::hand_off(
            &node.entries,
            &requested(handoff(8 - hop)),
            "booker",
            &[],
            now,
        )
        .unwrap();
        node = Delegation {
            key: Some(jkt),
            lapses_at: None,
            kept: true,
            ..node.handed_to("booker", entries, now)
        };
        tx.put_delegation(node.clone().into());
    }
    let mut token = |kind| {
        let minted = Minted::new(kind, Some(id));
        let token = Token {
            kind,
            client: "booker".to_owned(),
            delegation: Some(node.id()),
            version: 1,
            audience: Some(HOTELS.to_owned()),
            binding: Binding::Key(jkt),
            issued_at: now,
            expires_at: now.plus(3600),
            rotated: false,
            rotations: 0,
        };
        tx.insert_token(minted.key, token);
        minted.text
    };
    Holder {
        key: key.clone(),
        grant: id,
        root,
        delegation: node.id().to_string(),
        access: (0..shape.tokens)
            .map(|_| token(TokenKind::Access))
            .collect(),
        refresh: token(TokenKind::Refresh),
    }
}
