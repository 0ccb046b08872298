//! The device flow and CIBA.

use futures_util::future::join_all;
use mandated::wire::{CIBA, DEVICE_CODE};
use serde_json::json;

use super::one_hotel;
use crate::support::{Agent, Browser, Page, Reply, World};

pub async fn ask(agent: &Agent, route: &str, extra: &[(&str, &str)]) -> Reply {
    agent
        .post(
            route,
            &[
                &[("authorization_details", &*one_hotel().to_string())],
                extra,
            ]
            .concat(),
        )
        .await
}

pub async fn poll(agent: &Agent, asked: &Reply) -> Reply {
    let (grant, name) = if asked.json.get("device_code").is_some() {
        (DEVICE_CODE, "device_code")
    } else {
        (CIBA, "auth_req_id")
    };
    agent
        .post(
            "/token",
            &[("grant_type", grant), (name, &asked.string(name))],
        )
        .await
}

/// The consent page that a device request's code leads alice to.
pub async fn enter_code(browser: &Browser, asked: &Reply) -> Page {
    let page = browser
        .open_as(&asked.string("verification_uri"), "alice")
        .await;
    browser
        .submit(
            page.form("input[name=user_code]")
                .set("user_code", &asked.string("user_code")),
        )
        .await
}

async fn inbox(world: &World, name: &str) -> (Browser, Vec<String>) {
    let browser = world.browser();
    let links = browser
        .open_as("/account/inbox", name)
        .await
        .attributes("main a[href*='/consent/']", "href");
    (browser, links)
}

#[tokio::test]
async fn every_flow_grants_the_same_signed_in_or_out() {
    let world = World::new().await;
    let (agent, details) = (world.agent("trip-agent"), one_hotel());
    let (text, mut grants) = (details.to_string(), Vec::new());
    for signed_in in [false, true] {
        let browser = async || {
            if signed_in {
                world.alice().await.clone()
            } else {
                world.browser()
            }
        };
        for link in [
            agent.link(&details, &[]).await,
            agent.plain_link(&Agent::code_flow(&text)),
        ] {
            let code = browser()
                .await
                .approve(&link, "alice")
                .await
                .returned("code");
            grants.push(agent.held(&agent.redeem_code(&code, &[]).await));
        }
        let (asked, browser) = (
            agent
                .post("/device_authorization", &[("authorization_details", &text)])
                .await,
            browser().await,
        );
        browser
            .decide(&enter_code(&browser, &asked).await, "approve")
            .await;
        grants.push(agent.held(&poll(&agent, &asked).await));
    }
    let asked = agent
        .post(
            "/backchannel",
            &[("authorization_details", &text), ("login_hint", " Alice")],
        )
        .await;
    let (browser, links) = inbox(&world, "alice").await;
    browser.approve(&links[0], "alice").await;
    grants.push(agent.held(&poll(&agent, &asked).await));

    for held in &grants {
        for held in [held, &held.refreshed(&[]).await] {
            let seen = world.hotels().introspect(&held.access).await;
            assert_eq!(
                seen["authorization_details"],
                grants[0].response["authorization_details"]
            );
        }
    }
}

#[tokio::test]
async fn polling_too_fast_adds_five_seconds_each_time() {
    let world = World::new().await;
    let agent = world.agent("pocket");
    let asked = ask(&agent, "/device_authorization", &[]).await;
    assert_eq!(
        (&asked.json["interval"], &asked.json["expires_in"]),
        (&json!(5), &json!(3600))
    );
    for (wait, error) in [
        (0, "authorization_pending"),
        (0, "slow_down"),
        (6, "slow_down"),
        (15, "authorization_pending"),
        (3600, "expired_token"),
    ] {
        world.advance(wait);
        poll(&agent, &asked).await.assert_error(400, error);
    }
}

#[tokio::test]
async fn a_request_waits_most_of_an_hour_across_a_restart_and_is_redeemed_once() {
    let world = World::new().await;
    let agent = world.agent("pocket");
    let asked = ask(&agent, "/device_authorization", &[]).await;
    world.advance(3500);
    mandated::server::jobs::clean_up(&world.app).await.unwrap();
    let second = world.another_node().await;
    let browser = second.browser();
    browser
        .decide(&enter_code(&browser, &asked).await, "approve")
        .await;

    for thief in [
        world.agent("pocket"),
        Agent {
            key: agent.key.clone(),
            ..world.agent("worker")
        },
    ] {
        poll(&thief, &asked)
            .await
            .assert_error(400, "invalid_grant");
    }
    let nodes = [agent.clone(), agent.on(&second)];
    let replies = join_all(nodes.iter().cycle().take(10).map(|node| poll(node, &asked))).await;
    assert_eq!(
        replies.iter().filter(|reply| reply.status == 200).count(),
        1
    );
}

#[tokio::test]
async fn a_backchannel_request_reaches_only_its_person_who_may_deny_it() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let asked = ask(
        &agent,
        "/backchannel",
        &[("login_hint", "alice"), ("scope", "openid")],
    )
    .await;
    let ((alice, links), (bob, none)) = (inbox(&world, "alice").await, inbox(&world, "bob").await);
    assert!(none.is_empty());
    assert_eq!(bob.open(&links[0]).await.reply.status, 404);
    let as_device = [
        ("grant_type", DEVICE_CODE),
        ("device_code", &*asked.string("auth_req_id")),
    ];
    agent
        .post("/token", &as_device)
        .await
        .assert_error(400, "invalid_grant");

    alice.decide(&alice.open(&links[0]).await, "deny").await;
    poll(&agent, &asked)
        .await
        .assert_error(400, "access_denied");
}

#[tokio::test]
async fn a_faulty_backchannel_request_is_refused_by_name() {
    let world = World::new().await;
    let (agent, alice) = (world.agent("trip-agent"), ("login_hint", "alice"));
    for (params, error) in [
        (&[][..], "invalid_request"),
        (&[("login_hint", "nobody")], "unknown_user_id"),
        (&[alice, ("id_token_hint", "a.b.c")], "invalid_request"),
        (&[alice, ("requested_expiry", "-1")], "invalid_request"),
        (
            &[alice, ("binding_message", "two\nlines")],
            "invalid_binding_message",
        ),
    ] {
        ask(&agent, "/backchannel", params)
            .await
            .assert_error(400, error);
    }
    ask(&world.agent("pocket"), "/backchannel", &[alice])
        .await
        .assert_error(400, "unauthorized_client");
}

#[tokio::test]
async fn an_agent_cannot_flood_an_inbox() {
    let world = World::new().await;
    let agent = world.agent("trip-agent");
    let replies =
        join_all((0..20).map(|_| ask(&agent, "/backchannel", &[("login_hint", "alice")]))).await;
    assert_eq!(
        replies.iter().filter(|reply| reply.status == 429).count(),
        15
    );
    assert_eq!(inbox(&world, "alice").await.1.len(), 5);
    ask(&agent, "/backchannel", &[("login_hint", "bob")])
        .await
        .expect(200);
    ask(
        &world.agent("booker"),
        "/backchannel",
        &[("login_hint", "alice")],
    )
    .await
    .expect(200);
}

#[tokio::test]
async fn another_site_cannot_use_up_a_persons_guesses() {
    let world = World::new().await;
    let (asked, alice) = (
        ask(&world.agent("pocket"), "/device_authorization", &[]).await,
        world.alice().await,
    );
    let form = alice
        .open_as("/device", "alice")
        .await
        .form("input[name=user_code]");
    for _ in 0..6 {
        let link = crate::support::Form {
            is_post: false,
            ..form.clone().set("user_code", "BBBB-BBBB")
        };
        assert_eq!(
            alice
                .submit_with(link, &[("sec-fetch-site", "cross-site")])
                .await
                .reply
                .status,
            200
        );
    }
    assert!(
        enter_code(alice, &asked)
            .await
            .url
            .path()
            .starts_with("/consent/")
    );
}
