//! A scope stands for an entry, and `tool_call` bounds which tools and how many calls.

use futures_util::future::join_all;

use super::*;

#[tokio::test]
async fn a_scope_becomes_the_configured_entry_at_the_named_service() {
    let world = World::with(SETUP).await;
    let agent = world.agent("desk");
    // As stock clients write them.
    let habits = [
        ("scope", "notes offline_access"),
        ("resource", "HTTPS://Tools.Example/mcp"),
    ];
    let code = approved_code(&agent, &link(&agent, &habits)).await;
    let held = agent.held(&agent.redeem_code(&code, &[]).await);
    let entry = &held.response["authorization_details"][0];
    assert_eq!(held.response["scope"], "notes");
    assert_eq!(entry["locations"], json!([TOOLS]));
    assert_eq!(entry["tools"], json!(["read", "write"]));
    assert_eq!(entry["limits"]["calls"], 5);

    let wider = held.try_refresh(&[("scope", "notes open")]).await;
    wider.assert_error(400, "invalid_scope");
    held.try_refresh(&[("scope", "notes")]).await.expect(200);
}

#[tokio::test]
async fn the_person_fills_the_gaps_of_a_template() {
    let world = World::with(SETUP).await;
    let (agent, alice) = (world.agent("desk"), world.alice().await);
    let page = alice
        .open_as(&link(&agent, &[("scope", "open")]), "alice")
        .await;
    let unfilled = alice.decide(&page, "approve").await;
    assert_ne!(unfilled.reply.status, 303);

    let [calls] = &unfilled.attributes("input[name$=calls]", "name")[..] else {
        panic!("{}", unfilled.reply.text);
    };
    let form = unfilled.form("button[value=approve]").set(calls, "2");
    let review = alice.submit(form.set("decision", "approve")).await;
    assert!(review.text().contains("At most 2"), "{}", review.text());
    let code = alice.decide(&review, "approve").await.returned("code");
    let held = agent.held(&agent.redeem_code(&code, &[]).await);
    assert_eq!(
        held.response["authorization_details"][0]["limits"]["calls"],
        2
    );
}

#[tokio::test]
async fn a_request_that_cannot_be_placed_is_refused_with_its_cause() {
    let world = World::with(SETUP).await;
    let agent = world.agent("desk");
    for (change, error) in [
        (("scope", "everything"), "invalid_scope"),
        (("scope", ""), "invalid_request"),
        (("resource", ""), "invalid_target"),
        (("resource", crate::support::HOTELS), "invalid_target"),
        (("resource", "https://other.example"), "invalid_target"),
    ] {
        let pushed = agent.post("/par", &params(&[change])).await;
        pushed.assert_error(400, error);
    }
}

#[tokio::test]
async fn a_scope_that_the_ceiling_has_no_room_for_is_refused_before_a_person_sees_it() {
    let stay =
        "[[scopes]]\nname = 'stay'\nentry = { type = 'hotel_booking', actions = ['search'] }";
    let world = World::with(&format!("{SETUP}{stay}")).await;
    let params = params(&[("scope", "stay"), ("resource", crate::support::HOTELS)]);
    world
        .agent("pocket")
        .post("/par", &params)
        .await
        .expect(201);
    let refused = world.agent("desk").post("/par", &params).await;
    refused.assert_error(400, "invalid_scope");
}

#[tokio::test]
async fn only_the_named_tools_are_called_and_only_so_often() {
    let world = World::with(SETUP).await;
    let held = with_dpop(&world.agent("desk")).await;
    call(&held, "delete").await.assert_refused("term_violated");
    let first = call(&held, "read").await.expect(201);
    assert_eq!(first["remaining"]["tool_call"]["calls"], 4);

    let replies = join_all((0..12).map(|_| call(&held, "write"))).await;
    let (passed, refused): (Vec<_>, Vec<_>) = replies.iter().partition(|r| r.status == 201);
    assert_eq!(passed.len(), 4);
    refused
        .iter()
        .for_each(|reply| reply.assert_refused("limit_reached"));
}
