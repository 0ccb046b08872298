//! What stock clients bring: a scope in place of entries, Bearer tokens, and no registration.

use serde_json::json;

use super::*;
use crate::support::{CALLBACK, Reply};

const SETUP: &str = r#"
[strangers]
dynamic_registration = true
danger_allow_bearer = true
ceiling = [{ type = "tool_call", actions = ["call"] }]

[[services]]
id = "kit"
name = "Tool kit"
resource = "https://kit.example"
types = ["tool_call"]
secret = "{secret}"
danger_allow_bearer = true

[[scopes]]
name = "open"
entry = { type = "tool_call", actions = ["call"] }

[[scopes]]
name = "sums"
entry = { type = "tool_call", actions = ["call"], tools = ["add", "subtract"], limits = { calls = 100 } }

[[scopes]]
name = "forever"
entry = { type = "tool_call", actions = ["call"], tools = ["add"], limits = { calls = 1 }, expires_in = 31536000 }
"#;

async fn asking(world: &World, agent: Agent, scope: &str) -> Asked {
    let params = [
        &Agent::code_flow("")[..],
        &[("scope", scope), ("resource", "https://kit.example")],
    ]
    .concat();
    let browser = world.alice().await.clone();
    Asked {
        page: browser.open(&agent.plain_link(&params)).await,
        agent,
        browser,
    }
}

#[tokio::test]
async fn the_person_fills_the_gaps_of_a_template() {
    let world = World::with(SETUP).await;
    let asked = asking(&world, world.agent("pocket"), "open").await;
    assert_eq!(
        asked.page.texts("details[open] summary"),
        ["Set the limits"]
    );
    assert_eq!(
        asked.press(|form| form).await.texts(".error"),
        ["Fill this in."; 2]
    );

    let review = asked
        .press(|form| form.set("0.tools", "add, echo").set("0.limits.calls", "20"))
        .await;
    assert_says(
        &review,
        &[
            "Nothing is approved yet",
            "It may call only add or echo.",
            "At most 20 requests",
        ],
    );
    let entry = &asked.bind(&review).await.response["authorization_details"][0];
    assert_eq!(
        json!([entry["tools"], entry["limits"]]),
        json!([["add", "echo"], {"calls": 20}])
    );
}

#[tokio::test]
async fn a_whole_template_takes_one_press_and_can_only_be_tightened() {
    let world = World::with(SETUP).await;
    let asked = asking(&world, world.agent("pocket"), "sums").await;
    assert_eq!(
        asked
            .press(|form| form.set("0.limits.calls", "101"))
            .await
            .reply
            .status,
        422
    );
    assert_eq!(asked.page.texts(".notice").len(), 0);
    assert_eq!(
        asked.bind(&asked.page).await.response["authorization_details"][0]["tools"],
        json!(["add", "subtract"])
    );
}

#[tokio::test]
async fn a_template_is_held_to_the_servers_limits() {
    let world = World::with(SETUP).await;
    let asked = asking(&world, world.agent("pocket"), "forever").await;
    assert_says(
        &asked.press(|form| form).await,
        &["further off than the limit of 90 days"],
    );
}

#[tokio::test]
async fn a_stranger_is_marked_unverified_and_bearer_is_explained() {
    let world = World::with(SETUP).await;
    let metadata = json!({"client_name": "Trip planner", "redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"});
    let id = Reply::of(world.http.post(world.url("/register")).json(&metadata))
        .await
        .string("client_id");
    let asked = asking(
        &world,
        Agent {
            is_public: true,
            ..world.agent(&id)
        },
        "sums",
    )
    .await;
    let mark = asked.page.texts("h1 .badge").concat();
    assert!(
        mark.starts_with("Unverified: ") && mark.contains("127.0.0.1"),
        "{mark}"
    );
    assert_says(
        &asked.page,
        &[
            "chose its own name",
            "This agent's access can be copied",
            "Bearer",
        ],
    );

    asked.bind(&asked.page).await;
    assert_eq!(
        asked
            .browser
            .open("/account")
            .await
            .texts("#live .badge.warning"),
        [mark]
    );
}
