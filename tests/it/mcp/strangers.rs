//! What holds for every agent that registered itself.

use mandated::config::Config;

use super::*;

#[tokio::test]
async fn the_page_says_unverified_and_shows_every_host_that_may_get_the_answer() {
    let world = open_world("").await;
    let posing = json!({
        "client_name": "<b>Trip planner</b>\u{202e}",
        "redirect_uris": ["https://known.example/callback", "https://other.example/callback", CALLBACK],
    });
    let agent = public(&world, &register(&world, posing).await.string("client_id"));
    let alice = world.alice().await;
    let text = alice.open_as(&link(&agent, &[]), "alice").await.text();
    for shown in [
        "<b>Trip planner</b>\u{fffd}",
        "127.0.0.1, known.example, other.example",
    ] {
        assert!(text.contains(shown), "{text}");
    }
    assert!(text.to_lowercase().contains("unverified"), "{text}");
    let page = alice.open(&link(&agent, &[])).await;
    assert_eq!(page.texts("h1 + p"), ["Its access would go to 127.0.0.1."]);
    let configured = alice.open(&link(&world.agent("desk"), &[])).await.text();
    assert!(!configured.to_lowercase().contains("unverified"));
}

#[tokio::test]
async fn a_stranger_chooses_neither_its_id_nor_its_terms() {
    let world = open_world("").await;
    let wishes = json!({
        "client_id": "desk",
        "ceiling": [{"type": "hotel_booking", "actions": ["search", "hold", "book"]}],
        "danger_allow_bearer": true,
    });
    let agent = public(&world, &register(&world, wishes).await.string("client_id"));
    for details in [
        hotel(json!({"delegation": null})),
        entry(json!({"limits": {"calls": 11}})),
    ] {
        let pushed = agent.push(&json!([details]), &[]).await;
        pushed.assert_error(400, "invalid_authorization_details");
    }
    let code = approved_code(&agent, &link(&agent, &[])).await;
    redeem_unproved(&agent, &code)
        .await
        .assert_error(400, "invalid_dpop_proof");

    for id in [agent.id.as_str(), "https://app.example/client.json"] {
        let toml = format!(
            "issuer = 'https://as.example'\n[[agents]]\nid = '{id}'\npublic = true\nceiling = []"
        );
        let mistake = Config::parse(&toml, "".as_ref()).err().unwrap();
        assert_eq!(mistake.key, "agents[0].id");
    }
}

#[tokio::test]
async fn a_stranger_has_todays_ceiling_on_every_node() {
    let world = open_world("").await;
    let held = with_dpop(&stranger(&world).await).await;
    assert!(world.service("tools").is_active(&held).await);
    let _lowered = restarted(&world, "calls = 10", "calls = 4").await;
    assert!(!world.service("tools").is_active(&held).await);
    // This node started with the old file.
    let pushed = stranger(&world)
        .await
        .push(&json!([entry(json!({}))]), &[])
        .await;
    pushed.assert_error(400, "invalid_authorization_details");

    let _raised = restarted(&world, "calls = 4", "calls = 5").await;
    call(&held, "read").await.expect(201);
}

#[tokio::test]
async fn a_stranger_has_todays_bearer_setting_unless_it_asked_for_dpop() {
    let world = open_world("danger_allow_bearer = false # strangers").await;
    let agent = stranger(&world).await;
    let careful = register(&world, json!({"dpop_bound_access_tokens": true})).await;
    let careful = public(&world, &careful.string("client_id"));

    let _on = restarted(&world, "false # strangers", "true # strangers").await;
    let held = with_bearer(&agent).await;
    call(&held, "read").await.expect(201);
    let code = approved_code(&careful, &link(&careful, &[])).await;
    redeem_unproved(&careful, &code)
        .await
        .assert_error(400, "invalid_dpop_proof");

    let _off = on_purpose(&world, "true # strangers", "false").await;
    call(&held, "read").await.assert_refused("inactive_token");
}

#[tokio::test]
async fn removing_the_table_stops_every_stranger_for_good() {
    let world = open_world("").await;
    let held = with_dpop(&stranger(&world).await).await;
    let configured = with_dpop(&world.agent("desk")).await;
    let table = format!("[strangers]\n{CEILING}\ndynamic_registration = true");

    let _off = on_purpose(&world, &table, "# none").await;
    call(&held, "read").await.assert_refused("inactive_token");
    held.try_refresh(&[])
        .await
        .assert_error(401, "invalid_client");
    register(&world, json!({}))
        .await
        .assert_error(400, "access_denied");
    call(&configured, "read").await.expect(201);

    let _on = on_purpose(&world, "# none", &table).await;
    call(&held, "read").await.assert_refused("inactive_token");
    register(&world, json!({})).await.expect(201);
}

#[tokio::test]
async fn a_stranger_is_never_a_sub_agent() {
    let world = open_world("").await;
    let (planner, unknown) = (world.agent("trip-agent"), stranger(&world).await);
    let delegable = |id: &str| {
        json!([entry(
            json!({"delegation": {"agents": [id], "max_depth": 1}})
        )])
    };
    let pushed = planner.push(&delegable(&unknown.id), &[]).await;
    pushed.assert_error(400, "invalid_authorization_details");
    assert_eq!(pushed.json["problems"][0]["path"], "/0/delegation/agents");

    let held = planner.consent(&delegable("booker"), &[]).await;
    let job =
        json!([{"type": "tool_call", "task": "Read", "deliverable": "Notes", "actions": ["call"]}]);
    held.offer(&unknown, &job)
        .await
        .assert_error(400, "invalid_request");
    held.offer(&world.agent("booker"), &job).await.expect(200);
}

#[tokio::test]
async fn a_stranger_reaches_people_only_by_redirect_and_learns_no_user_name() {
    let world = open_world("").await;
    let reply = register(
        &world,
        json!({"token_endpoint_auth_method": "client_secret_post"}),
    )
    .await;
    let (agent, secret) = (
        public(&world, &reply.string("client_id")),
        reply.string("client_secret"),
    );
    for (route, name) in [
        ("/device_authorization", ""),
        ("/backchannel", "alice"),
        ("/backchannel", "nobody"),
    ] {
        let params = params(&[("client_secret", &secret), ("login_hint", name)]);
        agent
            .post(route, &params)
            .await
            .assert_error(400, "unauthorized_client");
    }
}

#[test]
fn a_mistake_in_the_table_names_its_key() {
    for (table, key) in [
        (
            "ceiling = [{ type = 'nothing', actions = ['call'] }]",
            "strangers.ceiling",
        ),
        ("ceiling = []\nmax_agents = 0", "strangers.max_agents"),
        (
            "ceiling = []\nfetch_seconds = 60",
            "strangers.fetch_seconds",
        ),
        ("ceiling = []\nca_file = 'Cargo.toml'", "strangers.ca_file"),
    ] {
        let toml = format!("issuer = 'https://as.example'\n[strangers]\n{table}");
        assert_eq!(Config::parse(&toml, "".as_ref()).err().unwrap().key, key);
    }
}

#[tokio::test]
async fn a_strangers_faulty_request_is_no_open_redirect() {
    let world = open_world("").await;
    let metadata = json!({"redirect_uris": ["https://elsewhere.example/landing"]});
    let agent = public(
        &world,
        &register(&world, metadata).await.string("client_id"),
    );
    let page = world
        .browser()
        .open_as(&agent.plain_link(&[]), "alice")
        .await;
    assert_eq!(page.reply.status, 200);
    assert!(
        page.text().contains("unverified, from elsewhere.example"),
        "{}",
        page.text()
    );
}

#[tokio::test]
async fn a_file_without_strangers_does_not_end_their_grants_by_itself() {
    let world = open_world("").await;
    let held = with_dpop(&stranger(&world).await).await;
    let text = std::fs::read_to_string(world.config_file()).unwrap();
    let table = format!("[strangers]\n{CEILING}\ndynamic_registration = true");
    std::fs::write(world.config_file(), text.replace(&table, "")).unwrap();
    let refused = world.command(&["config", "apply"]).await;
    assert!(
        String::from_utf8_lossy(&refused.stderr).contains("strangers hold live grants"),
        "{refused:?}"
    );
    call(&held, "read").await.expect(201);
}

/// Like [`restarted`], for an edit that a node would not apply by itself.
async fn on_purpose(world: &World, old: &str, new: &str) -> World {
    let text = std::fs::read_to_string(world.config_file()).unwrap();
    std::fs::write(world.config_file(), text.replace(old, new)).unwrap();
    world.apply_file().await;
    world.another_node().await
}
