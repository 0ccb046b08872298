//! The pages, as a browser without JavaScript uses them.

mod account;
mod amendment;
mod approval;
mod ceiling;
mod consent;
mod device;
mod session;
mod template;

use serde_json::{Value, json};

use crate::support::{Agent, Browser, FILES, Form, Held, Page, World, hotel};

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
