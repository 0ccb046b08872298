//! A token's `scope` comes from its own entries, and `scope=` narrows them.

use mandated::jose;

use super::*;
use crate::support::Form;

const SCOPES: &str = r#"
[[services]]
id = "docs"
resource = "https://docs.example"
types = ["file_access", "tool_call"]
secret = "{secret}"
token_format = "jwt"

[[scopes]]
name = "files"
entry = { type = "file_access", actions = ["read", "search"], paths = ["/Documents"], limits = { calls = 9 }, delegation = { agents = ["booker"], max_depth = 1 } }

[[scopes]]
name = "tools"
entry = { type = "tool_call", actions = ["call"], tools = ["grep", "sed"], limits = { calls = 9 }, delegation = { agents = ["booker"], max_depth = 1 } }
"#;

/// Alice approves both scopes, after `change`.
async fn approved(change: impl FnOnce(Form) -> Form) -> Held {
    let world = World::with(SCOPES).await;
    let (agent, alice) = (world.agent("trip-agent"), world.alice().await);
    let asked = [
        ("scope", "files tools"),
        ("resource", "https://docs.example"),
    ];
    let form = alice
        .open(&link(&agent, &asked))
        .await
        .form("button[value=approve]");
    let mut page = alice.submit(change(form).set("decision", "approve")).await;
    if page.reply.status != 303 {
        page = alice.decide(&page, "approve").await;
    }
    // Many clients repeat here what they asked for.
    agent.held(&agent.redeem_code(&page.returned("code"), &asked).await)
}

/// The token response, the JWT and introspection all state `scope`, and show this many entries.
async fn assert_has(held: &Held, scope: Option<&str>, entries: usize) {
    let introspection = held
        .agent
        .world
        .service("docs")
        .introspect(&held.access)
        .await;
    for answer in [
        &held.response,
        &jose::peek(&held.access).unwrap(),
        &introspection,
    ] {
        assert_eq!(answer["scope"].as_str(), scope, "{answer}");
        assert_eq!(
            answer["authorization_details"].as_array().unwrap().len(),
            entries
        );
    }
}

#[tokio::test]
async fn a_scope_that_the_person_declined_is_nowhere_and_cannot_be_asked_for() {
    let held = approved(|form| form.without(|name, _| name == "1.keep")).await;
    assert_has(&held, Some("files"), 1).await;
    assert_has(&held.refreshed(&[]).await, Some("files"), 1).await;
    for scope in ["tools", "files tools"] {
        held.try_refresh(&[("scope", scope)])
            .await
            .assert_error(400, "invalid_scope");
    }
}

#[tokio::test]
async fn a_lower_limit_keeps_a_scope_and_a_lost_action_does_not() {
    let held = approved(|form| {
        form.set("1.limits.calls", "2")
            .without(|name, _| name == "0.actions.search")
    })
    .await;
    assert_has(&held, Some("tools"), 2).await;
    // A client that names its scopes on each refresh keeps what it was given.
    assert_has(
        &held.refreshed(&[("scope", "files tools")]).await,
        Some("tools"),
        2,
    )
    .await;
}

#[tokio::test]
async fn a_narrowed_token_has_only_the_scopes_that_it_holds_whole() {
    let held = approved(|form| form).await;
    assert_has(&held, Some("files tools"), 2).await;
    for (entry, scope) in [
        (json!({"type": "tool_call"}), Some("tools")),
        (
            json!({"type": "tool_call", "tools": ["sed", "grep"], "limits": {"calls": 1}}),
            Some("tools"),
        ),
        (json!({"type": "tool_call", "tools": ["grep"]}), None),
        (json!({"type": "file_access", "actions": ["read"]}), None),
    ] {
        assert_has(
            &held.agent.held(&held.try_narrow(&json!([entry])).await),
            scope,
            1,
        )
        .await;
    }
}

#[tokio::test]
async fn scope_narrows_a_refresh_an_exchange_and_a_handoff() {
    let held = approved(|form| form).await;
    let (only_tools, docs) = ([("scope", "tools")], held.agent.world.service("docs"));
    let read = json!({"type": "file_access", "action": "read", "facts": {"path": "/Documents/a"}});
    for narrow in [
        held.refreshed(&only_tools).await,
        held.agent.held(&held.exchange(&only_tools).await),
    ] {
        assert_has(&narrow, Some("tools"), 1).await;
        docs.attempt(&narrow, &read)
            .await
            .assert_refused("action_not_granted");
        narrow
            .exchange(&[("scope", "files")])
            .await
            .assert_error(400, "invalid_scope");
    }
    assert_has(
        &held.refreshed(&[("scope", "offline_access")]).await,
        Some("files tools"),
        2,
    )
    .await;

    let files = json!([{"type": "file_access", "task": "Read", "deliverable": "A list", "actions": ["read", "search"]}]);
    let files = files.to_string();
    let hand_off = async |scope| {
        let to = [
            ("requested_token_type", mandated::wire::HANDOFF),
            ("delegate_to", "booker"),
        ];
        held.exchange(
            &[
                &to[..],
                &[("scope", scope), ("authorization_details", &files)],
            ]
            .concat(),
        )
        .await
    };
    hand_off("tools")
        .await
        .assert_error(400, "invalid_authorization_details");
    let booker = held.agent.world.agent("booker");
    let child = booker
        .redeem_handoff(&hand_off("files").await.string("access_token"))
        .await;
    assert_has(&booker.held(&child), Some("files"), 1).await;
}
