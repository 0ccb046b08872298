//! Every way of signing in, and what needs a fresh one.

mod admin;
pub mod codes;
mod config;
mod fresh;
mod passkeys;
mod passwords;
mod provider;
mod repeats;
mod upstream;

use serde_json::{Value, json};

use crate::support::{Browser, Form, Page, World, booking, hotel};

const SECURITY: &str = "/account/security";

async fn is_signed_in(browser: &Browser) -> bool {
    browser
        .open("/account")
        .await
        .url
        .path()
        .ends_with("/account")
}

/// The form that posts to an address ending in `end`.
#[track_caller]
fn form_to(page: &Page, end: &str) -> Form {
    page.form(&format!("form[action$='{end}'] input"))
}

/// Follows the overview's first link to an address that has `part`, and gives the form that it asks with.
async fn question(browser: &Browser, part: &str) -> Form {
    let page = browser.open(SECURITY).await;
    let link = &page.attributes(&format!("a[href*='{part}']"), "href")[0];
    browser.open(link).await.form("main button")
}

#[track_caller]
fn assert_says(page: &Page, status: u16, words: &str) {
    let text = page.text();
    assert!(text.contains(words), "no `{words}` at {}: {text}", page.url);
    assert_eq!(page.reply.status, status, "{text}");
}

/// A node that has read the configuration with `from` replaced by `to`.
async fn reconfigured(world: &World, from: &str, to: &str) -> World {
    let text = std::fs::read_to_string(world.config_file()).unwrap();
    assert!(text.contains(from));
    std::fs::write(world.config_file(), text.replacen(from, to, 1)).unwrap();
    world.another_node().await
}

async fn link_to(world: &World, entries: Value) -> String {
    world.agent("trip-agent").link(&entries, &[]).await
}

/// Approves a grant in `browser`, and returns the address of a one-use approval of EUR 990 under it.
async fn approval_link(world: &World, browser: &Browser) -> String {
    let agent = world.agent("trip-agent");
    let link = agent
        .link(&json!([hotel(json!({"confirm": ["book"]}))]), &[])
        .await;
    let code = browser.approve(&link, "alice").await.returned("code");
    let held = agent.held(&agent.redeem_code(&code, &[]).await);
    let refusal = world.hotels().attempt(&held, &booking(json!({}))).await;
    refusal.json["reasons"][0]["approval_uri"]
        .as_str()
        .unwrap()
        .to_owned()
}
