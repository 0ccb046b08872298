//! A worker gets part of its caller's authority, and never more.

use serde_json::json;

use super::tell;
use crate::gate::fixtures::{documents, each, file};
use crate::support::{World, merged};

#[tokio::test]
async fn a_worker_gets_only_what_its_caller_holds() {
    let world = World::new().await;
    let (files, worker) = (world.service("files"), world.agent("worker"));

    // Alice lets the caller read and search /Documents, and hand that to the worker.
    let helpers = json!({"delegation": {"agents": ["worker"], "max_depth": 1}});
    let caller = world.approve(documents(&["read", "search"], helpers)).await;

    // A handoff must say what it is for.
    let work =
        json!({"type": "file_access", "task": "Summarise the plan", "actions": ["read", "write"]});
    let vague = caller.offer(&worker, &json!([work])).await;
    vague.assert_error(400, "invalid_authorization_details");
    assert_eq!(
        each(&vague.json["problems"], "path"),
        json!(["/0/deliverable"])
    );
    assert_eq!(caller.status().await.json["children"], json!([]));
    println!("A handoff with no deliverable: {}", vague.json["problems"]);

    // The worker's own ceiling has `write`, but the caller has none to give.
    let work = merged(&work, &json!({"deliverable": "Five bullet points"}));
    let offer = caller.offer(&worker, &json!([work])).await;
    assert_eq!(
        offer.json["refused"],
        json!([{"path": "/0/actions", "values": ["write"], "by": "parent"}])
    );
    println!(
        "A handoff of read and write is cut: {}",
        offer.json["refused"]
    );

    let worker = worker.held(&worker.redeem_handoff(&offer.string("access_token")).await);
    assert_eq!(
        worker.response["authorization_details"][0]["actions"],
        json!(["read"])
    );
    for (action, status) in [("read", 201), ("write", 403), ("search", 403)] {
        let answer = files
            .attempt(&worker, &file(action, "/Documents/plan.md"))
            .await;
        tell(&format!("The worker tries to {action}"), &answer);
        answer.expect(status);
    }

    // Its work is on the caller's receipt, and ends when the caller's does.
    assert_eq!(
        each(&caller.receipt().await.json["attempts"], "actor"),
        json!(["worker"])
    );
    caller.withdraw().await.expect(200);
    assert!(!files.is_active(&worker).await);
}
