//! Bearer tokens, the one exception to "a stolen token is useless".

use futures_util::future::join_all;

use super::*;
use crate::support::FILES;

#[tokio::test]
async fn a_bearer_token_passes_the_gate_until_it_is_revoked() {
    let world = World::with(SETUP).await;
    let held = with_bearer(&world.agent("desk")).await;
    let seen = world.service("tools").introspect(&held.access).await;
    assert_eq!(held.response["token_type"], "Bearer");
    assert_eq!(
        (&seen["token_type"], seen.get("cnf")),
        (&json!("Bearer"), None)
    );
    assert_eq!(seen["gate_required"], json!(["call"]));

    call(&held, "read").await.expect(201);
    held.agent.revoke(&held.refresh).await.expect(200);
    call(&held, "read").await.assert_refused("inactive_token");
}

#[tokio::test]
async fn bearer_needs_the_setting_on_both_the_agent_and_the_service() {
    let world = World::with(SETUP).await;
    for (agent, resource) in [("pocket", TOOLS), ("desk", FILES)] {
        let agent = world.agent(agent);
        let code = approved_code(&agent, &link(&agent, &[("resource", resource)])).await;
        let refused = redeem_unproved(&agent, &code).await;
        refused.assert_error(400, "invalid_dpop_proof");
        let bound = agent.redeem_code(&code, &[]).await.expect(200);
        assert_eq!(bound["token_type"], "DPoP");
    }
}

#[tokio::test]
async fn a_bearer_grant_gives_no_bearer_token_for_a_service_without_the_setting() {
    let world = World::with(SETUP).await;
    let agent = world.agent("desk");
    let details = json!([entry(json!({"locations": [TOOLS, FILES]}))]).to_string();
    let link = link(
        &agent,
        &[("scope", ""), ("authorization_details", &details)],
    );
    let held = agent.held(&redeem_unproved(&agent, &approved_code(&agent, &link).await).await);
    let params = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &held.refresh),
        ("resource", FILES),
    ];
    let refused = Reply::of(agent.unproved("/token", &params)).await;
    refused.assert_error(400, "invalid_dpop_proof");
    // The refusal did not use the refresh token up.
    refresh_unproved(&held).await.expect(200);
}

#[tokio::test]
async fn turning_bearer_off_on_either_side_ends_the_tokens_at_once() {
    for side in ["tools", "desk"] {
        let world = World::with(SETUP).await;
        let held = with_bearer(&world.agent("desk")).await;
        assert!(world.service("tools").is_active(&held).await);
        let _other = restarted(&world, &format!("true # {side}"), "false").await;
        assert!(!world.service("tools").is_active(&held).await);
        call(&held, "read").await.assert_refused("inactive_token");
        let refresh = refresh_unproved(&held).await;
        refresh.assert_error(400, "invalid_dpop_proof");
    }
}

#[tokio::test]
async fn the_page_warns_of_bearer_only_where_it_can_be_issued() {
    let world = World::with(SETUP).await;
    let (desk, alice) = (world.agent("desk"), world.alice().await);
    let jkt = desk.jkt();
    for (link, warns) in [
        (link(&desk, &[]), true),
        (link(&desk, &[("dpop_jkt", &jkt)]), false),
        (link(&world.agent("pocket"), &[]), false),
    ] {
        let text = alice.open_as(&link, "alice").await.text();
        assert_eq!(text.to_lowercase().contains("bearer"), warns, "{text}");
    }
}

#[tokio::test]
async fn a_grant_approved_without_the_warning_never_turns_bearer() {
    let world = World::with(&SETUP.replace("true # desk", "false # desk")).await;
    let agent = world.agent("desk");
    let code = approved_code(&agent, &link(&agent, &[])).await;
    let _other = restarted(&world, "false # desk", "true").await;
    let refused = redeem_unproved(&agent, &code).await;
    refused.assert_error(400, "invalid_dpop_proof");
}

#[tokio::test]
async fn a_bearer_grant_cannot_be_handed_off_even_after_a_key_is_shown() {
    let world = World::with(SETUP).await;
    let agent = world.agent("desk");
    let delegable = entry(json!({"delegation": {"agents": ["booker"], "max_depth": 1}}));
    let details = json!([delegable]).to_string();
    let link = link(
        &agent,
        &[("scope", ""), ("authorization_details", &details)],
    );
    let bearer = agent.held(&redeem_unproved(&agent, &approved_code(&agent, &link).await).await);
    let bound = bearer.refreshed(&[]).await;
    assert_eq!(bound.response["token_type"], "DPoP");

    let job =
        json!([{"type": "tool_call", "task": "Read", "deliverable": "Notes", "actions": ["call"]}]);
    for held in [&bearer, &bound] {
        let offer = held.offer(&world.agent("booker"), &job).await;
        offer.assert_error(400, "invalid_request");
    }
    let offer = bound.offer(&world.agent("booker"), &job).await;
    assert!(
        offer.text.contains("cannot be handed off"),
        "{}",
        offer.text
    );
}

#[tokio::test]
async fn no_bound_token_leads_to_a_bearer_one() {
    let world = World::with(SETUP).await;
    for id in ["desk", "hosted"] {
        let agent = world.agent(id);
        let held = with_dpop(&agent).await;
        let refresh = refresh_unproved(&held).await;
        refresh.assert_error(400, "invalid_dpop_proof");
        let exchange = [
            ("grant_type", mandated::wire::TOKEN_EXCHANGE),
            ("subject_token", &held.access),
            ("subject_token_type", mandated::wire::ACCESS_TOKEN),
        ];
        let exchange = Reply::of(agent.unproved("/token", &exchange)).await;
        exchange.assert_error(400, "invalid_dpop_proof");

        let mut stripped = held.clone();
        stripped.response["token_type"] = "Bearer".into();
        call(&stripped, "read").await.assert_refused("bad_proof");

        let pinned = approved_code(&agent, &link(&agent, &[("dpop_jkt", &agent.jkt())])).await;
        let refused = redeem_unproved(&agent, &pinned).await;
        refused.assert_error(400, "invalid_grant");
    }
}

#[tokio::test]
async fn amending_a_bound_grant_does_not_make_it_bearer() {
    let world = World::with(SETUP).await;
    let agent = world.agent("hosted");
    let held = with_dpop(&agent).await;
    let details = json!([entry(json!({}))]).to_string();
    let amend = [
        ("scope", ""),
        ("authorization_details", &details),
        ("grant_id", &held.grant),
        ("grant_management_action", "replace"),
    ];
    let code = approved_code(&agent, &link(&agent, &amend)).await;
    let refused = redeem_unproved(&agent, &code).await;
    refused.assert_error(400, "invalid_dpop_proof");
}

#[tokio::test]
async fn a_public_bearer_refresh_token_rotates_and_its_reuse_ends_the_grant() {
    let world = World::with(SETUP).await;
    let first = with_bearer(&world.agent("desk")).await;
    let second = first.agent.held(&refresh_unproved(&first).await);
    let third = first.agent.held(&refresh_unproved(&second).await);
    assert!(first.refresh != second.refresh && second.refresh != third.refresh);
    call(&third, "read").await.expect(201);

    world.advance(86_400);
    clean_up(&world).await;
    let latest = first.agent.held(&refresh_unproved(&third).await);
    let restarted = world.another_node().await;
    let reuse = refresh_unproved(&first.on(&restarted)).await;
    reuse.assert_error(400, "invalid_grant");
    call(&latest, "read").await.assert_refused("inactive_token");
    let refresh = refresh_unproved(&latest).await;
    refresh.assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn a_proof_does_not_excuse_a_bearer_refresh_token_from_rotation() {
    let world = World::with(SETUP).await;
    let held = with_bearer(&world.agent("desk")).await;
    assert_ne!(
        held.try_refresh(&[]).await.string("refresh_token"),
        held.refresh
    );
    held.try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn of_racing_rotations_on_two_nodes_one_wins_and_the_grant_ends() {
    let world = World::with(SETUP).await;
    let nodes = [world.clone(), world.another_node().await];
    for _ in 0..3 {
        let held = with_bearer(&world.agent("desk")).await;
        let copies: Vec<_> = (0..12).map(|n| held.on(&nodes[n % 2])).collect();
        let replies = join_all(copies.iter().map(refresh_unproved)).await;
        let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
        assert_eq!(won.len(), 1);
        lost.iter()
            .for_each(|reply| reply.assert_error(400, "invalid_grant"));

        let winner = held.agent.held(won[0]);
        assert!(!world.service("tools").is_active(&winner).await);
        let refresh = refresh_unproved(&winner).await;
        refresh.assert_error(400, "invalid_grant");
    }
}

#[tokio::test]
async fn a_refresh_token_with_credentials_or_a_key_behind_it_does_not_rotate() {
    let world = World::with(SETUP).await;
    let confidential = with_bearer(&world.agent("hosted")).await;
    let bound = with_dpop(&world.agent("desk")).await;
    for _ in 0..2 {
        for reply in [
            refresh_unproved(&confidential).await,
            bound.try_refresh(&[]).await,
        ] {
            assert_eq!(reply.expect(200).get("refresh_token"), None);
        }
    }
}

#[tokio::test]
async fn replaced_refresh_tokens_cannot_pile_up() {
    let world = World::with(&format!("access_token_seconds = 3600\n{SETUP}")).await;
    let mut held = with_bearer(&world.agent("desk")).await;
    for _ in 0..200 {
        held = held.agent.held(&refresh_unproved(&held).await);
    }
    refresh_unproved(&held)
        .await
        .assert_error(429, "too_many_requests");
    world.advance(360);
    refresh_unproved(&held).await.expect(200);
}
