//! Client ID metadata documents. Every URL here is that of a [`Site`] which the test has started.

use futures_util::future::join_all;
use mandated::jose::{SigningKey, assertion};
use mandated::wire::JWT_ASSERTION;

use super::site::Site;
use super::*;
use crate::support::Setup;

const PATH: &str = "/client.json";

async fn start(settings: &str) -> (World, Site) {
    let site = Site::start().await;
    let setup = Setup {
        toml: with_strangers(&format!("ca_file = 'site.pem'\n{settings}")),
        files: vec![("site.pem", site.certificate.clone())],
        ..Setup::default()
    };
    (World::start(setup).await, site)
}

fn document(id: &str, patch: Value) -> Value {
    merged(&metadata(json!({"client_id": id})), &patch)
}

/// The agent whose document is at `path`.
fn publish(world: &World, site: &Site, path: &str, patch: Value) -> Agent {
    site.serve(path, &document(&site.url(path), patch));
    public(world, &site.url(path))
}

async fn push(agent: &Agent) -> Reply {
    agent.post("/par", &params(&[])).await
}

async fn assert_refused(agent: &Agent, cause: &str) {
    let reply = push(agent).await;
    reply.assert_error(401, "invalid_client");
    assert!(reply.text.contains(cause), "{cause}: {}", reply.text);
}

#[tokio::test]
async fn an_agent_known_by_its_document_is_unverified_and_gets_a_grant() {
    let (world, site) = start("").await;
    let types = json!({"grant_types": ["authorization_code", "urn:example:other"]});
    let agent = publish(&world, &site, PATH, types);
    let text = world
        .alice()
        .await
        .open_as(&link(&agent, &[]), "alice")
        .await
        .text();
    for shown in ["notes helper", "unverified", "localhost", "127.0.0.1"] {
        assert!(text.to_lowercase().contains(shown), "{shown}: {text}");
    }

    let held = with_dpop(&agent).await;
    let seen = world.service("tools").introspect(&held.access).await;
    assert_eq!(
        (&seen["client_id"], &seen["act"]["sub"]),
        (&json!(agent.id), &json!(agent.id))
    );
    call(&held, "read").await.expect(201);
    held.withdraw().await.expect(200);
    call(&held, "read").await.assert_refused("inactive_token");

    let elsewhere = link(
        &agent,
        &[("redirect_uri", "https://other.example/callback")],
    );
    assert_eq!(Reply::of(world.http.get(elsewhere)).await.status, 400);
    assert_eq!(site.connections(), 1);
}

#[tokio::test]
async fn nothing_is_fetched_without_a_ceiling_for_strangers() {
    let (world, site) = (World::with(SETUP).await, Site::start().await);
    let agent = publish(&world, &site, PATH, json!({}));
    assert_eq!(ask(&agent).await.status, 400);
    assert_refused(&agent, "unknown").await;
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn a_public_server_never_connects_to_loopback() {
    let (world, site) = start("").await;
    let issuer = format!("issuer = '{}'", world.issuer);
    let world = restarted(
        &world,
        &issuer,
        "issuer = 'https://as.example'\nhttp.trusted_proxies = ['10.0.0.1']",
    )
    .await;
    for host in ["localhost", "127.0.0.1"] {
        let id = site.url(PATH).replace("localhost", host);
        site.serve(PATH, &document(&id, json!({})));
        assert_refused(&public(&world, &id), "public address").await;
    }
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn a_url_that_is_not_plainly_written_is_never_fetched() {
    let (world, site) = start("").await;
    for id in [
        site.url(PATH).replace("https", "http"),
        site.url(PATH)
            .replace("localhost", "known.example@localhost"),
        site.url(PATH).replace("localhost", "LOCALHOST"),
        site.url(PATH).replace("localhost", "0x7f.1"),
        site.url(""),
        site.url("/"),
        site.url("/a/../client.json"),
        site.url("/a/%2e%2e/client.json"),
        site.url("/client.json#part"),
        site.url("/a b"),
        site.url(&"/a".repeat(200)),
    ] {
        assert_refused(&public(&world, &id), "normal form").await;
    }
    assert_eq!(site.connections(), 0);
}

#[tokio::test]
async fn a_certificate_that_is_not_trusted_is_refused() {
    let (world, _) = start("").await;
    let untrusted = Site::start().await;
    assert_refused(&publish(&world, &untrusted, PATH, json!({})), "certificate").await;
}

#[tokio::test]
async fn only_a_small_whole_answer_of_200_counts() {
    let (world, site) = start("").await;
    let agent = public(&world, &site.url(PATH));
    let good = document(&agent.id, json!({})).to_string();
    site.serve_with("/moved", "200 OK", &good);
    let padded = |length: usize| format!("{good:length$}");
    let cases = [
        ("302 Found\r\nlocation: /moved", good.clone(), "302"),
        ("203 Copy", good.clone(), "203"),
        ("200 OK", padded(5121), "5120 bytes"),
        ("200 OK", "<html>".to_owned(), "not JSON"),
        (
            "200 OK",
            good.replacen('{', r#"{"client_id":"other","#, 1),
            "repeats a key",
        ),
    ];
    for (head, body, cause) in &cases {
        site.serve_with(PATH, head, body);
        assert_refused(&agent, cause).await;
    }
    // No length, and no end.
    site.serve_raw(PATH, &format!("HTTP/1.1 200 OK\r\n\r\n{}", padded(50_000)));
    assert_refused(&agent, "5120 bytes").await;

    // No failure was remembered.
    site.serve_with(PATH, "200 OK", &format!("\u{feff}{}", padded(5117)));
    push(&agent).await.expect(201);
    assert_eq!(site.connections(), cases.len() + 2);
}

#[tokio::test]
async fn a_host_that_stalls_is_given_up_on_and_is_asked_one_thing_at_a_time() {
    let (world, site) = start("fetch_seconds = 1").await;
    let agents: Vec<_> = (0..12)
        .map(|n| public(&world, &site.url(&format!("/{n}"))))
        .collect();
    for n in 0..agents.len() {
        site.serve_raw(
            &format!("/{n}"),
            "HTTP/1.1 200 OK\r\ncontent-length: 100\r\n\r\n{",
        );
    }
    assert_refused(&agents[0], "too long").await;
    let replies = join_all(agents.iter().map(push)).await;
    let turned_away = replies.iter().filter(|reply| reply.status == 503).count();
    let timed_out = replies
        .iter()
        .filter(|reply| reply.text.contains("too long"))
        .count();
    assert!(turned_away > 0 && turned_away + timed_out == agents.len());
    assert!(site.connections() <= 1 + timed_out);
}

#[tokio::test]
async fn a_document_that_breaks_a_rule_is_refused_with_that_rule() {
    let (world, site) = start("").await;
    for (patch, cause) in [
        (json!({"client_id": site.url("/other.json")}), "its own URL"),
        (json!({"client_id": "desk"}), "its own URL"),
        (json!({"client_name": null}), "client_name"),
        (json!({"redirect_uris": null}), "redirect_uris"),
        (json!({"client_secret": "shared"}), "client_secret"),
        (
            json!({"token_endpoint_auth_method": "client_secret_basic"}),
            "private_key_jwt",
        ),
    ] {
        assert_refused(&publish(&world, &site, PATH, patch), cause).await;
    }
}

#[tokio::test]
async fn callers_that_arrive_together_share_one_fetch_and_nodes_share_the_copy() {
    let (world, site) = start("").await;
    let agent = publish(&world, &site, PATH, json!({}));
    for reply in join_all((0..12).map(|_| push(&agent))).await {
        reply.expect(201);
    }
    push(&agent.on(&world.another_node().await))
        .await
        .expect(201);
    assert_eq!(site.connections(), 1);
}

#[tokio::test]
async fn a_copy_lasts_as_its_headers_say_from_five_minutes_to_a_day() {
    let (world, site) = start("").await;
    let agent = public(&world, &site.url(PATH));
    let body = document(&agent.id, json!({})).to_string();
    for (control, life) in [
        ("public", 3600),
        ("public, Max-Age=900", 900),
        ("no-store", 300),
        ("max-age=9999999", 86_400),
    ] {
        site.serve_with(PATH, &format!("200 OK\r\ncache-control: {control}"), &body);
        let before = site.connections();
        for seconds in [life - 100, 100] {
            push(&agent).await.expect(201);
            assert_eq!(site.connections(), before + 1, "{control}");
            world.advance(seconds);
        }
    }
}

#[tokio::test]
async fn a_changed_document_replaces_the_copy_and_a_lost_one_stops_only_new_requests() {
    let (world, site) = start("").await;
    let agent = publish(&world, &site, PATH, json!({}));
    let held = with_dpop(&agent).await;
    publish(
        &world,
        &site,
        PATH,
        json!({"redirect_uris": ["http://127.0.0.1/new"]}),
    );
    world.advance(3600);
    push(&agent).await.assert_error(400, "invalid_request");

    site.serve_with(PATH, "500 Down", "");
    world.advance(3600);
    assert_refused(&agent, "500").await;
    call(&held.refreshed(&[]).await, "read").await.expect(201);
}

#[tokio::test]
async fn a_document_that_turns_to_dpop_ends_its_bearer_tokens() {
    let (world, site) = start("danger_allow_bearer = true").await;
    let agent = publish(&world, &site, PATH, json!({}));
    let mut held = with_bearer(&agent).await;
    publish(
        &world,
        &site,
        PATH,
        json!({"dpop_bound_access_tokens": true}),
    );
    // A token that outlasts the copy of the document.
    world.advance(3500);
    held.access = refresh_unproved(&held).await.string("access_token");
    assert!(world.service("tools").is_active(&held).await);

    world.advance(100);
    push(&agent).await;
    assert!(!world.service("tools").is_active(&held).await);
}

#[tokio::test]
async fn keys_at_jwks_uri_are_guarded_and_renewed_like_the_document() {
    let (world, site) = start("").await;
    let keyed =
        |uri: String| json!({"token_endpoint_auth_method": "private_key_jwt", "jwks_uri": uri});
    let plain = publish(
        &world,
        &site,
        PATH,
        keyed(site.url("/keys").replace("https", "http")),
    );
    assert_refused(&plain, "jwks_uri").await;
    let agent = publish(&world, &site, PATH, keyed(site.url("/keys")));
    site.serve_with("/keys", "302 Found\r\nlocation: /moved", "");
    assert_refused(&agent, "302").await;
    assert_eq!(site.connections(), 3);

    let (old, new) = (SigningKey::generate(), SigningKey::generate());
    let signed = async |key, route, param| {
        let jwt = assertion::sign(key, &agent.id, &world.issuer, world.now()).unwrap();
        let params = [
            param,
            ("client_assertion_type", JWT_ASSERTION),
            ("client_assertion", &jwt),
        ];
        agent.post(route, &params).await
    };
    let token = async |key| signed(key, "/token", ("grant_type", "client_credentials")).await;
    site.serve("/keys", &json!({"keys": [old.public()]}));
    assert_eq!(ask(&agent).await.status, 303);
    assert_refused(&agent, "credentials").await;
    token(&old).await.expect(200);

    site.serve("/keys", &json!({"keys": [new.public()]}));
    world.advance(3600);
    token(&old).await.assert_error(401, "invalid_client");
    token(&new).await.expect(200);

    site.serve_with("/keys", "500 Down", "");
    world.advance(3600);
    token(&new)
        .await
        .assert_error(503, "temporarily_unavailable");
    signed(&new, "/revoke", ("token", "any")).await.expect(200);
}

#[tokio::test]
async fn documents_count_towards_the_cap_and_fetches_towards_the_addresss_limit() {
    let (world, site) = start("max_agents = 1\nper_address_per_hour = 3").await;
    let [first, second] = ["/1", "/2"].map(|path| publish(&world, &site, path, json!({})));
    push(&first).await.expect(201);
    for _ in 0..5 {
        push(&second).await.assert_error(429, "too_many_requests");
    }
    assert_eq!(site.connections(), 3);
    push(&first).await.expect(201);
}

#[tokio::test]
async fn an_agent_that_was_disabled_cannot_come_back_with_its_document() {
    let (world, site) = start("max_agents = 1").await;
    let agent = publish(&world, &site, PATH, json!({}));
    let held = with_dpop(&agent).await;
    assert!(
        world
            .command(&["agent", "disable", &agent.id])
            .await
            .status
            .success()
    );
    call(&held, "read").await.assert_refused("inactive_token");

    world.advance(40 * 86_400);
    clean_up(&world).await;
    assert_refused(&agent, "disabled").await;
    assert_eq!(site.connections(), 1);
    push(&publish(&world, &site, "/other.json", json!({})))
        .await
        .expect(201);
}
