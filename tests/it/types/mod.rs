//! Types that fit real jobs, from the consent page to the receipt.

mod choosing;
mod commands;
mod cost;
mod duplicates;
mod jobs;
mod versions;

use serde_json::{Value, json};

use crate::gate::fixtures::entry;
use crate::support::{Held, Page, Service, Setup, World, eur, merged};

const OFFICE: &str = "https://office.example";

/// A world whose service `office` accepts `types`, and whose agents `clerk` and `temp` may be given
/// all of their actions.
async fn office(types: &[(&str, &[&str])], files: Vec<(&'static str, String)>) -> (World, Service) {
    let names: Vec<_> = types.iter().map(|(name, _)| name).collect();
    let ceiling = types
        .iter()
        .map(|(name, all)| format!("{{ type = '{name}', actions = {all:?} }}"));
    let ceiling = ceiling.collect::<Vec<_>>().join(", ");
    let agent = |id| {
        format!(
            "[[agents]]\nid = '{id}'\nname = '{id}'\nsecret = '{{secret}}'\n\
             redirect_uris = ['http://127.0.0.1/callback']\nceiling = [{ceiling}]\n"
        )
    };
    let toml = format!(
        "types = {:?}\n[[services]]\nid = 'office'\nname = 'The office'\nresource = '{OFFICE}'\n\
         types = {names:?}\nsecret = '{{secret}}'\n{}{}",
        Vec::from_iter(files.iter().map(|(name, _)| name)),
        agent("clerk"),
        agent("temp"),
    );
    let world = World::start(Setup {
        toml,
        files,
        ..Setup::default()
    })
    .await;
    let office = world.service("office");
    (world, office)
}

/// The page on which alice approved `entries` for `clerk`, and what `clerk` then holds.
async fn consent(world: &World, entries: Value) -> (Page, Held) {
    let (clerk, alice) = (world.agent("clerk"), world.alice().await);
    let page = alice.open(&clerk.link(&entries, &[]).await).await;
    let code = alice.decide(&page, "approve").await.returned("code");
    (page, clerk.held(&clerk.redeem_code(&code, &[]).await))
}

fn operation(ty: &str, action: &str, facts: Value) -> Value {
    json!({"type": ty, "action": action, "facts": facts, "data": {"disclose": []}})
}

async fn payables() -> (World, Service) {
    office(&[("invoice_payment", &["read", "pay"])], Vec::new()).await
}

/// Permission to pay `count` invoices, of `total` euros together.
fn invoices(count: u64, total: &str, patch: Value) -> Value {
    let terms = json!({"payees": "any", "limits": {"count": {"pay": count}, "total": eur(total)}});
    entry("invoice_payment", OFFICE, &["pay"], merged(&terms, &patch))
}

fn pay(invoice: &str, amount: &str) -> Value {
    let facts = json!({"invoice": invoice, "payee": "Acme", "total": eur(amount)});
    operation("invoice_payment", "pay", facts)
}

#[track_caller]
fn assert_says(page: &Page, phrases: &[&str]) {
    let text = page.text();
    for phrase in phrases {
        assert!(text.contains(phrase), "no “{phrase}” in: {text}");
    }
}
