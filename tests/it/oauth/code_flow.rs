use futures_util::future::join_all;
use serde_json::json;

use super::{one_hotel, problems};
use crate::support::{AIRLINE, Agent, CALLBACK, Reply, VERIFIER, World, eur, hotel};

async fn code_for(agent: &Agent) -> String {
    agent
        .world
        .alice()
        .await
        .approve(&agent.link(&one_hotel(), &[]).await, "alice")
        .await
        .returned("code")
}

/// The usual parameters, with one replaced. An empty value counts as absent.
fn varied<'a>(details: &'a str, name: &'a str, value: &'a str) -> Vec<(&'a str, &'a str)> {
    let mut params = Agent::code_flow(details);
    params.retain(|(key, _)| *key != name);
    params.push((name, value));
    params
}

#[tokio::test]
async fn the_answer_carries_state_and_issuer_and_the_token_its_grant() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let page = world
        .browser()
        .approve(&agent.link(&one_hotel(), &[]).await, "alice")
        .await;
    assert_eq!(
        (page.returned("state"), page.returned("iss")),
        ("xyz".to_owned(), world.issuer.clone())
    );

    let held = agent.held(
        &agent
            .redeem_code(&page.returned("code"), &[("redirect_uri", CALLBACK)])
            .await,
    );
    assert_eq!(held.response["token_type"], "DPoP");
    assert_eq!(held.response["expires_in"], 300);
    assert_eq!(
        held.response["authorization_details"][0]["id"],
        "hotel_booking"
    );
    let version = &held.receipt().await.expect(200)["versions"][0];
    assert_eq!(
        version["hash"],
        mandated::terms::canonical_digest(&held.response["authorization_details"])
    );
}

#[tokio::test]
async fn a_code_needs_its_agent_verifier_redirect_and_key_and_a_miss_does_not_burn_it() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let code = code_for(&agent).await;
    let grant = [("grant_type", "authorization_code"), ("code", &*code)];
    let stranger = Agent {
        key: agent.key.clone(),
        ..world.agent("booker")
    };
    for reply in [
        agent.post("/token", &grant).await,
        agent
            .post(
                "/token",
                &[
                    grant[0],
                    grant[1],
                    ("code_verifier", &VERIFIER.to_lowercase()),
                ],
            )
            .await,
        agent
            .redeem_code(&code, &[("redirect_uri", "http://127.0.0.1:10/callback")])
            .await,
        agent.redeem_code("unknown", &[]).await,
        stranger.redeem_code(&code, &[]).await,
        world.agent("trip-agent").redeem_code(&code, &[]).await,
    ] {
        reply.assert_error(400, "invalid_grant");
    }
    agent
        .redeem_code(&code, &[("resource", AIRLINE)])
        .await
        .assert_error(400, "invalid_target");
    agent.redeem_code(&code, &[]).await.expect(200);
}

#[tokio::test]
async fn a_code_lasts_a_minute() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let code = code_for(&agent).await;
    world.advance(60);
    agent
        .redeem_code(&code, &[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn racing_for_a_code_redeems_it_once_and_the_replay_withdraws_the_grant() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let (code, nodes) = (
        code_for(&agent).await,
        [agent.clone(), agent.on(&world.another_node().await)],
    );
    let replies = join_all(
        nodes
            .iter()
            .cycle()
            .take(10)
            .map(|node| node.redeem_code(&code, &[])),
    )
    .await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(won.len(), 1);
    lost.iter()
        .for_each(|reply| reply.assert_error(400, "invalid_grant"));
    assert!(!world.hotels().is_active(&agent.held(won[0])).await);
}

#[tokio::test]
async fn seeing_a_used_code_is_not_enough_to_end_its_grant() {
    let world = World::new().await;
    let agent = world.agent("pocket");
    let code = code_for(&agent).await;
    let held = agent.held(&agent.redeem_code(&code, &[]).await);
    world
        .agent("pocket")
        .redeem_code(&code, &[])
        .await
        .assert_error(400, "invalid_grant");
    assert!(world.hotels().is_active(&held).await);
}

#[tokio::test]
async fn only_the_port_of_a_loopback_redirect_may_vary() {
    let uris = "['http://127.0.0.1/cb', 'http://[::1]/cb', 'http://localhost/cb', 'https://app.example/cb?a=1']";
    let ceiling = "[{ type = 'hotel_booking', actions = ['search', 'hold', 'book'] }]";
    let world = World::with(&format!(
        "[[agents]]\nid = 'app'\npublic = true\nredirect_uris = {uris}\nceiling = {ceiling}"
    ))
    .await;
    let details = one_hotel().to_string();
    let link = |uri| {
        world
            .agent("app")
            .plain_link(&varied(&details, "redirect_uri", uri))
    };
    for uri in [
        "http://127.0.0.1:54321/cb",
        "http://[::1]:54321/cb",
        "http://localhost:54321/cb",
        "https://app.example/cb?a=1",
    ] {
        let page = world.alice().await.approve(&link(uri), "alice").await;
        let rest = page.reply.header("location").strip_prefix(uri).unwrap();
        assert!(
            rest.starts_with(if uri.contains('?') {
                "&code="
            } else {
                "?code="
            }),
            "{rest}"
        );
    }
    for uri in [
        "",
        "http://127.0.0.1:54321/cb2",
        "http://localhost.other.example/cb",
        "http://127.0.0.1@other.example/cb",
        "http://127.0.0.1:80@other.example/cb",
        "http://127.0.0.1:99999/cb",
        "http://127.0.0.1/x/../cb",
        "http://127.0.0.1/cb#x",
        "https://app.example:444/cb?a=1",
        "https://app.example/cb",
    ] {
        let reply = world.alice().await.open(&link(uri)).await.reply;
        assert_eq!((reply.status, reply.header("location")), (400, ""), "{uri}");
    }
}

#[tokio::test]
async fn a_faulty_request_is_json_when_pushed_and_a_redirect_only_after_sign_in() {
    let world = World::new().await;
    let (agent, details) = (world.agent("trip-agent"), one_hotel().to_string());
    for (name, value, error) in [
        ("response_type", "token", "unsupported_response_type"),
        ("response_mode", "fragment", "invalid_request"),
        ("code_challenge", "", "invalid_request"),
        ("code_challenge", "short", "invalid_request"),
        ("code_challenge_method", "", "invalid_request"),
        ("code_challenge_method", "plain", "invalid_request"),
        ("authorization_details", "", "invalid_request"),
        (
            "authorization_details",
            "[]",
            "invalid_authorization_details",
        ),
        (
            "authorization_details",
            "{\"é",
            "invalid_authorization_details",
        ),
        ("scope", "everything", "invalid_scope"),
        ("resource", "https://nowhere.example", "invalid_target"),
        ("resource", AIRLINE, "invalid_target"),
        ("request", "a.b.c", "request_not_supported"),
        ("dpop_jkt", "short", "invalid_request"),
    ] {
        let params = varied(&details, name, value);
        let pushed = agent.post("/par", &params).await;
        pushed.assert_error(400, error);
        assert!(
            pushed
                .string("error_description")
                .chars()
                .all(|c| matches!(c, ' '..='~') && !"\"\\".contains(c))
        );

        let (browser, link) = (world.browser(), agent.plain_link(&params));
        assert_eq!(browser.open(&link).await.reply.status, 200, "{name}");
        let page = browser.open_as(&link, "alice").await;
        assert_eq!(
            [
                page.returned("error"),
                page.returned("state"),
                page.returned("iss")
            ],
            [error, "xyz", &world.issuer]
        );
    }
}

#[tokio::test]
async fn every_problem_is_named_at_once() {
    let world = World::new().await;
    let entry =
        hotel(json!({"near": null, "colour": "red", "max_rooms": "one", "locations": [AIRLINE]}));
    let reply = world.agent("trip-agent").push(&json!([entry]), &[]).await;
    let found = problems(&reply);
    for problem in [
        ("/0/near", "missing"),
        ("/0/colour", "unknown"),
        ("/0/max_rooms", "invalid"),
    ] {
        assert!(found.contains(&problem), "{found:?}");
    }
    assert!(
        found
            .iter()
            .any(|(path, _)| path.starts_with("/0/locations")),
        "{found:?}"
    );
}

#[tokio::test]
async fn a_request_above_the_operators_ceiling_is_refused() {
    let ceiling = "{ type = 'hotel_booking', actions = ['search', 'hold', 'book'], \
                   max_nightly_price = { currency = 'EUR', amount = '300' } }";
    let agent = format!(
        "id = 'thrifty'\npublic = true\nredirect_uris = ['{CALLBACK}']\nceiling = [{ceiling}]"
    );
    let agent = World::with(&format!("[[agents]]\n{agent}"))
        .await
        .agent("thrifty");
    assert_eq!(
        problems(&agent.push(&one_hotel(), &[]).await),
        [("/0/max_nightly_price", "wider")]
    );
    agent
        .push(
            &json!([hotel(json!({"max_nightly_price": eur("300")}))]),
            &[],
        )
        .await
        .expect(201);
}

#[tokio::test]
async fn a_pushed_request_is_frozen_its_agents_own_and_short_lived() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let pushed = agent.push(&one_hotel(), &[]).await;
    let (uri, life) = (
        pushed.string("request_uri"),
        pushed.expect(201)["expires_in"].as_i64().unwrap(),
    );
    let open = async |agent: &Agent| {
        Reply::of(world.http.get(agent.plain_link(&[("request_uri", &uri)])))
            .await
            .status
    };
    assert_eq!(open(&world.agent("pocket")).await, 400);
    agent
        .push(&one_hotel(), &[("request_uri", &uri)])
        .await
        .assert_error(400, "invalid_request");

    let wider = json!([hotel(json!({"max_nightly_price": eur("900")}))]).to_string();
    let link = agent.plain_link(&[
        ("request_uri", &uri),
        ("authorization_details", &wider),
        ("state", "other"),
    ]);
    let page = world.browser().approve(&link, "alice").await;
    assert_eq!(page.returned("state"), "xyz");
    let held = agent.held(&agent.redeem_code(&page.returned("code"), &[]).await);
    assert_eq!(
        held.response["authorization_details"][0]["max_nightly_price"],
        eur("350.00")
    );

    assert!(life < 600);
    world.advance(life);
    assert_eq!(open(&agent).await, 400);
}
