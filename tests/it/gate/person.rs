//! What a person does in their account.

use mandated::authority::people;
use mandated::grant::PersonId;
use mandated::terms::Ceiling;
use serde_json::Value;

use crate::support::{Reply, World};

pub async fn id(world: &World, name: &str) -> PersonId {
    let mut db = world.app.store.read().await.unwrap();
    mandated::store::people::named(&mut db, name)
        .await
        .unwrap()
        .unwrap()
        .0
        .id
}

/// Alice answers the approval that a refusal asks for, with `approve` or `deny`.
pub async fn answer(world: &World, refusal: &Reply, decision: &str) {
    let (alice, uri) = (
        world.alice().await,
        &refusal.json["reasons"][0]["approval_uri"],
    );
    let page = alice.open_as(uri.as_str().unwrap(), "alice").await;
    alice.decide(&page, decision).await.reply.expect(200);
}

/// Alice stops waiting for an attempt.
pub async fn write_off(world: &World, attempt: &str) {
    let (alice, route) = (
        world.alice().await,
        format!("/account/attempts/{attempt}/write-off"),
    );
    let page = alice.open_as(&route, "alice").await;
    alice
        .submit(page.form("button.primary"))
        .await
        .reply
        .expect(200);
}

/// Sets a person's own ceiling for an agent. `null` removes it.
pub async fn set_ceiling(world: &World, name: &str, agent: &str, ceiling: Value) {
    let catalog = &world.app.config.catalog;
    let ceiling = (!ceiling.is_null()).then(|| Ceiling::parse(&ceiling, catalog).unwrap());
    people::set_ceiling(
        &world.app.authority,
        id(world, name).await,
        agent,
        ceiling.as_ref(),
    )
    .await
    .unwrap();
}
