//! The pages, as a browser without JavaScript uses them.

mod account;
mod amendment;
mod amounts;
mod approval;
mod ceiling;
mod consent;
mod device;
mod endings;
mod lists;
mod repeats;
mod session;
mod template;

use mandated::clock::Seconds;
use serde_json::{Value, json};

use crate::gate::fixtures::replacing;
use crate::support::{
    Agent, Browser, FILES, Form, HOTELS, Held, Page, Reply, World, eur, hotel, merged,
};

const APPROVE: &str = "button[name=decision][value=approve]";

/// Alice, looking at a request of `trip-agent`'s.
struct Asked {
    agent: Agent,
    browser: Browser,
    page: Page,
}

impl Asked {
    async fn new(world: &World, details: Value, extra: &[(&str, &str)]) -> Self {
        let (agent, browser) = (world.agent("trip-agent"), world.alice().await.clone());
        let page = browser.open(&agent.link(&details, extra).await).await;
        Self {
            agent,
            browser,
            page,
        }
    }

    async fn hotel(world: &World, patch: Value) -> Self {
        Self::new(world, json!([hotel(patch)]), &[]).await
    }

    /// Presses Approve after `change` has been made to the form.
    async fn press(&self, change: impl FnOnce(Form) -> Form) -> Page {
        let form = change(self.page.form(APPROVE));
        self.browser.submit(form.set("decision", "approve")).await
    }

    /// Presses Approve on `page`, and redeems the code that it must lead to.
    async fn bind(&self, page: &Page) -> Held {
        let code = self.browser.decide(page, "approve").await.returned("code");
        self.agent.held(&self.agent.redeem_code(&code, &[]).await)
    }
}

fn untick(form: Form, name: &str) -> Form {
    assert!(
        form.fields.iter().any(|(key, _)| key == name),
        "no {name} in {form:?}"
    );
    form.without(|key, _| key == name)
}

fn files() -> Value {
    json!({
        "type": "file_access", "locations": [FILES], "actions": ["read"], "task": "Find the notes",
        "expires_at": hotel(json!({}))["expires_at"], "paths": ["/Documents"],
    })
}

/// An entry for cancelling the booking `R-1` at a fee of up to `fee` euros.
fn cancellation(fee: &str) -> Value {
    json!({
        "type": "booking_cancellation", "locations": [HOTELS], "actions": ["cancel"], "task": "Cancel it",
        "expires_at": files()["expires_at"], "limits": {"count": {"cancel": 1}},
        "reference": "R-1", "max_fee": eur(fee),
    })
}

/// The operation that undoes the attempt `booked`.
fn cancel(booked: &str, fee: &str) -> Value {
    json!({
        "type": "booking_cancellation", "action": "cancel", "reverses": booked,
        "facts": {"reference": "R-1", "fee": eur(fee)}, "data": {"disclose": []},
    })
}

/// Alice, looking at an amendment that applies `patch` to the first entry of a grant.
async fn amending(world: &World, held: &Held, patch: Value) -> Asked {
    let entry = merged(&held.response["authorization_details"][0], &patch);
    Asked::new(world, json!([entry]), &replacing(held)).await
}

async fn grant_page(world: &World, held: &Held) -> Page {
    world
        .alice()
        .await
        .open(&format!("/account/grants/{}", held.grant))
        .await
}

async fn withdrawal_page(world: &World, held: &Held) -> Page {
    world
        .alice()
        .await
        .open(&format!("/account/withdraw/{}", held.delegation))
        .await
}

/// Opens alice's ceiling for an agent, and presses Save after `change`.
async fn try_ceiling(world: &World, agent: &str, change: impl FnOnce(Form) -> Form) -> Page {
    let alice = world.alice().await;
    let page = alice
        .open(&format!("/account/agent/ceiling?id={agent}"))
        .await;
    alice
        .submit(change(page.form("[name=step]")).set("step", "save"))
        .await
}

/// The same, and saves it whatever it takes from live grants.
async fn save_ceiling(world: &World, agent: &str, change: impl FnOnce(Form) -> Form) {
    let mut page = try_ceiling(world, agent, change).await;
    if let Some(form) = page.find_form("[name=step]") {
        page = world.alice().await.submit(form.set("step", "save")).await;
    }
    assert_says(&page, &["Change your ceiling"]);
}

/// Follows the first link whose text starts with `text`.
async fn follow(browser: &Browser, page: &Page, text: &str) -> Page {
    let index = page
        .texts("a")
        .iter()
        .position(|link| link.starts_with(text));
    let index = index.unwrap_or_else(|| panic!("no link “{text}” in {}", page.text()));
    browser
        .open(
            page.url
                .join(&page.attributes("a", "href")[index])
                .unwrap()
                .as_str(),
        )
        .await
}

/// Submits the first form of the page's own content.
async fn confirm(browser: &Browser, page: &Page) -> Page {
    browser.submit(page.form("main button")).await
}

#[track_caller]
fn assert_says(page: &Page, phrases: &[&str]) {
    let text = page.text();
    for phrase in phrases {
        assert!(text.contains(phrase), "no “{phrase}” in: {text}");
    }
}
