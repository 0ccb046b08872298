//! Stock MCP clients: they register themselves, send only `scope` and `resource`, and may know only Bearer.

mod bearer;
mod cors;
mod documents;
mod registration;
mod scopes;
mod site;
mod strangers;
mod token_scopes;

use serde_json::{Value, json};

use crate::support::{Agent, CALLBACK, Held, Reply, VERIFIER, World, hotel, merged};

const TOOLS: &str = "https://tools.example/mcp";

const SETUP: &str = r#"
[[services]]
id = "tools"
name = "Example Tools"
resource = "https://tools.example/mcp"
types = ["tool_call"]
secret = "{secret}"
danger_allow_bearer = true # tools

[[agents]]
id = "desk"
public = true
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "tool_call", actions = ["call"] }]
danger_allow_bearer = true # desk

[[agents]]
id = "hosted"
secret = "{secret}"
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "tool_call", actions = ["call"] }]
danger_allow_bearer = true

[[scopes]]
name = "notes"
entry = { type = "tool_call", actions = ["call"], tools = ["read", "write"], limits = { calls = 5 }, expires_in = 604800 }

[[scopes]]
name = "open"
entry = { type = "tool_call", actions = ["call"], tools = ["read"] }
"#;

const CEILING: &str =
    r#"ceiling = [{ type = "tool_call", actions = ["call"], limits = { calls = 10 } }]"#;

/// The tool service and two configured clients, then a `[strangers]` table with `settings`.
fn with_strangers(settings: &str) -> String {
    format!("{SETUP}\n[strangers]\n{CEILING}\n{settings}\n")
}

async fn open_world(settings: &str) -> World {
    World::with(&with_strangers(&format!(
        "dynamic_registration = true\n{settings}"
    )))
    .await
}

/// A node that starts from the file with `old` replaced by `new`.
async fn restarted(world: &World, old: &str, new: &str) -> World {
    let text = std::fs::read_to_string(world.config_file()).unwrap();
    assert!(text.contains(old), "{old}");
    std::fs::write(world.config_file(), text.replace(old, new)).unwrap();
    world.another_node().await
}

fn metadata(patch: Value) -> Value {
    let usual = json!({
        "client_name": "Notes helper",
        "redirect_uris": ["http://127.0.0.1/callback"],
        "token_endpoint_auth_method": "none",
    });
    merged(&usual, &patch)
}

async fn register(world: &World, patch: Value) -> Reply {
    Reply::of(
        world
            .http
            .post(world.url("/register"))
            .json(&metadata(patch)),
    )
    .await
}

fn public(world: &World, id: &str) -> Agent {
    Agent {
        is_public: true,
        ..world.agent(id)
    }
}

async fn stranger(world: &World) -> Agent {
    public(world, &register(world, json!({})).await.string("client_id"))
}

fn params<'a>(extra: &[(&'a str, &'a str)]) -> Vec<(&'a str, &'a str)> {
    let mut params = Agent::code_flow("");
    params.extend([("scope", "notes"), ("resource", TOOLS)]);
    params.retain(|(name, _)| extra.iter().all(|(other, _)| name != other));
    [&params, extra].concat()
}

/// The link that a stock client opens, with `extra` in place of the usual.
fn link(agent: &Agent, extra: &[(&str, &str)]) -> String {
    agent.plain_link(&params(extra))
}

/// What `/authorize` itself answers: 303 to a page of ours, or an error page.
async fn ask(agent: &Agent) -> Reply {
    Reply::of(agent.world.http.get(link(agent, &[]))).await
}

async fn approved_code(agent: &Agent, link: &str) -> String {
    let page = agent.world.alice().await.approve(link, "alice").await;
    page.returned("code")
}

async fn redeem_unproved(agent: &Agent, code: &str) -> Reply {
    let params = [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", VERIFIER),
        ("redirect_uri", CALLBACK),
    ];
    Reply::of(agent.unproved("/token", &params)).await
}

async fn refresh_unproved(held: &Held) -> Reply {
    let params = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &held.refresh),
    ];
    Reply::of(held.agent.unproved("/token", &params)).await
}

async fn with_bearer(agent: &Agent) -> Held {
    let code = approved_code(agent, &link(agent, &[])).await;
    agent.held(&redeem_unproved(agent, &code).await)
}

async fn with_dpop(agent: &Agent) -> Held {
    let code = approved_code(agent, &link(agent, &[])).await;
    agent.held(&agent.redeem_code(&code, &[]).await)
}

/// A whole entry, for a client that sends `authorization_details`.
fn entry(patch: Value) -> Value {
    let usual = json!({
        "type": "tool_call",
        "locations": [TOOLS],
        "actions": ["call"],
        "task": "Keep notes",
        "expires_at": hotel(json!({}))["expires_at"],
        "tools": ["read"],
        "limits": {"calls": 5},
    });
    merged(&usual, &patch)
}

/// The tool service asks the gate, relaying a proof if the token is bound.
async fn call(held: &Held, tool: &str) -> Reply {
    let tools = held.agent.world.service("tools");
    let operation = json!({"type": "tool_call", "action": "call", "facts": {"tool": tool}});
    let mut body = tools.body(held, &operation);
    if held.response["token_type"] == "Bearer" {
        body = merged(&body, &json!({"dpop": null}));
    }
    tools.post("/gate/attempts", &body).await
}

async fn clean_up(world: &World) {
    mandated::server::jobs::clean_up(&world.app).await.unwrap();
}

/// Whether the token endpoint knows this public agent.
async fn is_known(agent: &Agent) -> bool {
    match agent
        .redeem_code("none", &[])
        .await
        .string("error")
        .as_str()
    {
        "invalid_grant" => true,
        "invalid_client" => false,
        other => panic!("{other}"),
    }
}
