//! One agent asks another for help. No token moves, and each acts under its own grant.

use serde_json::json;

use super::tell;
use crate::gate::fixtures::{availability, documents, each, file, read};
use crate::support::{FILES, World};

const AGENTS: &str = r#"
[[agents]]
id = "scheduler"
name = "Calendar agent"
secret = "{secret}"
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "data_access", actions = ["read"], data = { read = ["calendar.availability"] } }]

[[agents]]
id = "writer"
name = "Writer"
secret = "{secret}"
redirect_uris = ["http://127.0.0.1/callback"]
ceiling = [{ type = "file_access", actions = ["write"], paths = ["/Documents"] }]
"#;

#[tokio::test]
async fn a_writer_that_is_asked_acts_under_its_own_grant() {
    let world = World::with(AGENTS).await;
    let (calendar, files) = (world.service("calendar"), world.service("files"));

    // Alice has given each agent a grant of its own.
    let scheduler = world
        .agent("scheduler")
        .consent(&json!([availability(json!({}))]), &[])
        .await;
    let writing = documents(&["write"], json!({"limits": {"count": {"write": 10}}}));
    let writer = world.agent("writer").consent(&json!([writing]), &[]).await;

    // The calendar agent can see when Alice is free. It cannot get a token for her files.
    calendar
        .admit(&scheduler, &read("calendar.availability"))
        .await;
    scheduler
        .try_refresh(&[("resource", FILES)])
        .await
        .assert_error(400, "invalid_target");

    // So it asks the writer for meeting notes, in a message that the server never sees.
    let notes = files
        .complete(&writer, &file("write", "/Documents/meeting-notes.md"))
        .await;
    println!("The writer writes /Documents/meeting-notes.md.");

    // Whatever the message says, the writer's own grant is the limit.
    let refusal = files
        .attempt(&writer, &file("write", "/SystemConfig/startup"))
        .await;
    tell("It is asked to write /SystemConfig/startup", &refusal);
    refusal.assert_only(&["term_violated paths"], "change_operation");

    // The write is the writer's. Nothing ties it to the agent that asked.
    let receipt = writer.receipt().await;
    assert_eq!(
        each(&receipt.json["attempts"], "attempt_id"),
        json!([notes])
    );
    assert!(!receipt.text.contains("scheduler"));
    for (agent, expected) in [("writer", "Write a file"), ("scheduler", "Read data")] {
        let page = world
            .alice()
            .await
            .open(&format!("/account/agent?id={agent}"))
            .await;
        let history = page.texts("#activity .row-title > :first-child");
        println!("Alice's history of the {agent}: {history:?}");
        assert_eq!(history, [expected]);
    }
}
