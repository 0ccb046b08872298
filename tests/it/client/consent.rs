//! Each way of asking a person, and of asking again.

use mandated::client::{Advice, Agent, Credentials, Error, Issuer, Redirect};
use mandated::wire::{ProblemCode, ReasonCode};
use serde_json::json;

use super::shop::{Shop, approve_device, assert_refused, issuer};
use crate::support::{CALLBACK, HOTELS, Setup, World, booking, eur, hotel};

#[tokio::test]
async fn discovery_finds_an_issuer_with_a_path_and_believes_no_other_name() {
    let world = World::start(Setup {
        path: "/auth",
        ..Setup::default()
    })
    .await;
    assert_eq!(issuer(&world).await.url(), world.issuer);

    for (url, cause) in [
        (&*format!("{}/", world.issuer), "must match exactly"),
        ("http://auth.example", "must be https"),
        ("auth.example", "is not a URL"),
    ] {
        let error = Issuer::discover_with(url, reqwest::Client::builder().tls_certs_only([]))
            .await
            .unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
        assert_eq!(error.advice(), Advice::FixSetup);
    }
}

#[tokio::test]
async fn a_pushed_or_plain_redirect_yields_a_mandate_after_being_stored() {
    let shop = Shop::new().await;
    for id in ["trip-agent", "pocket"] {
        let agent = shop.agent(id);
        let ask = || agent.ask([shop.entry(json!({}))]);
        let pushed = ask().by_redirect(CALLBACK).await.unwrap();
        assert!(!pushed.url().contains("Berlin"));
        for redirect in [pushed, ask().by_plain_redirect(CALLBACK)] {
            let stored: Redirect = serde_json::from_value(json!(redirect)).unwrap();
            let mandate = agent
                .finish(&stored, &shop.approve(redirect.url()).await)
                .await
                .unwrap();
            assert_eq!(shop.search(&mandate).await.unwrap(), 200);
        }
    }
}

#[tokio::test]
async fn a_callback_for_another_request_or_from_another_server_is_not_believed() {
    let shop = Shop::new().await;
    let agent = shop.agent("trip-agent");
    let redirect = agent
        .ask([shop.entry(json!({}))])
        .by_redirect(CALLBACK)
        .await
        .unwrap();
    let callback = shop.approve(redirect.url()).await;
    for (name, forged) in [("state", "state=x"), ("iss", "iss=x"), ("iss", "x=")] {
        let forged = callback.replace(&format!("{name}="), forged);
        let error = agent.finish(&redirect, &forged).await.unwrap_err();
        assert!(
            matches!(&error, Error::Protocol(text) if text.contains(name)),
            "{error}"
        );
    }
    agent
        .finish(&redirect, callback.split_once('?').unwrap().1)
        .await
        .unwrap();
}

#[tokio::test]
async fn a_denial_says_stop() {
    let shop = Shop::new().await;
    let (agent, alice) = (shop.agent("trip-agent"), shop.world.alice().await);
    let redirect = agent
        .ask([shop.entry(json!({}))])
        .by_redirect(CALLBACK)
        .await
        .unwrap();
    let page = alice
        .decide(&alice.open_as(redirect.url(), "alice").await, "deny")
        .await;
    let error = agent
        .finish(&redirect, page.reply.header("location"))
        .await
        .unwrap_err();
    assert!(matches!(error, Error::Denied), "{error}");
    assert_eq!(error.advice(), Advice::Stop);
}

#[tokio::test]
async fn a_bad_request_comes_back_with_every_problem() {
    let shop = Shop::new().await;
    let entry = shop.entry(json!({"near": null, "colour": "red"}));
    let error = shop
        .agent("pocket")
        .ask([entry])
        .by_device()
        .await
        .unwrap_err();
    assert_eq!(error.advice(), Advice::ChangeRequest);
    let Error::InvalidDetails(problems) = error else {
        panic!("{error}")
    };
    for expected in [
        ("/0/near", ProblemCode::Missing),
        ("/0/colour", ProblemCode::Unknown),
    ] {
        assert!(
            problems
                .iter()
                .any(|problem| (&*problem.path, problem.code) == expected),
            "{problems:?}"
        );
    }
}

#[tokio::test]
async fn the_device_flow_slows_down_when_told_and_ends_in_a_mandate() {
    let shop = Shop::new().await;
    let mut device = shop
        .agent("pocket")
        .ask([shop.entry(json!({}))])
        .by_device()
        .await
        .unwrap();
    assert!(device.pending.poll().await.unwrap().is_none());
    let before = device.pending.interval();
    shop.world.advance(-30);
    assert!(device.pending.poll().await.unwrap().is_none());
    assert_eq!((device.pending.interval() - before).as_secs(), 5);

    approve_device(&shop.world, &device).await;
    assert_eq!(
        shop.search(&device.pending.wait().await.unwrap())
            .await
            .unwrap(),
        200
    );
}

#[tokio::test]
async fn a_request_that_lapses_says_to_ask_again() {
    let shop = Shop::new().await;
    let device = shop
        .agent("pocket")
        .ask([shop.entry(json!({}))])
        .by_device()
        .await
        .unwrap();
    shop.world.advance(3600);
    let error = device.pending.wait().await.unwrap_err();
    assert!(matches!(error, Error::Unanswered), "{error}");
}

#[tokio::test]
async fn a_request_by_name_is_approved_from_the_account() {
    let shop = Shop::new().await;
    let ask = shop.agent("trip-agent").ask([shop.entry(json!({}))]);
    let mut pending = ask.by_name("alice", Some("Berlin 42")).await.unwrap();
    assert!(pending.poll().await.unwrap().is_none());

    let account = shop
        .world
        .alice()
        .await
        .open_as("/account/inbox", "alice")
        .await;
    let link = account.attributes("a[href*='/consent/']", "href").remove(0);
    shop.approve(account.url.join(&link).unwrap().as_str())
        .await;
    assert_eq!(
        shop.search(&pending.wait().await.unwrap()).await.unwrap(),
        200
    );
}

#[tokio::test]
async fn a_public_agent_amends_with_what_a_refusal_told_it_to_ask_for() {
    let shop = Shop::new().await;
    let agent = shop.agent("pocket");
    let old = shop
        .consent(
            &agent,
            vec![shop.entry(json!({"max_nightly_price": eur("300")}))],
        )
        .await;
    let Error::Refused(refusal) =
        assert_refused(shop.book(&old, "k").await, ReasonCode::TermViolated)
    else {
        unreachable!()
    };

    let redirect = old
        .amend(refusal.authorization_details)
        .by_redirect(CALLBACK)
        .await
        .unwrap();
    let new = agent
        .finish(&redirect, &shop.approve(redirect.url()).await)
        .await
        .unwrap();
    assert_eq!(
        (new.grant_id(), new.status().await.unwrap().version),
        (old.grant_id(), 2)
    );
    assert!(matches!(shop.search(&old).await, Err(Error::Ended(_))));
    assert_eq!(
        shop.call(&new, "confirm", "k", &booking(json!({})))
            .await
            .unwrap(),
        200
    );
}

#[tokio::test]
async fn the_mandate_starts_at_a_service_that_the_person_did_not_decline() {
    let shop = Shop::new().await;
    let (agent, alice) = (shop.agent("trip-agent"), shop.world.alice().await);
    let redirect = agent
        .ask([hotel(json!({})), shop.entry(json!({}))])
        .by_redirect(CALLBACK)
        .await
        .unwrap();
    let page = alice.open_as(redirect.url(), "alice").await;
    let form = page
        .form("button[name=decision]")
        .without(|name, _| name == "0.keep");
    let page = alice.decide(&alice.submit(form).await, "approve").await;

    let mandate = agent
        .finish(&redirect, page.reply.header("location"))
        .await
        .unwrap();
    assert_eq!(mandate.resource(), shop.url);
    let error = mandate.at(HOTELS).access_token().await.unwrap_err();
    assert!(
        matches!(&error, Error::Rejected { code, .. } if code == "invalid_target"),
        "{error}"
    );
}

#[tokio::test]
async fn a_wrong_secret_is_a_matter_for_the_developer() {
    let shop = Shop::new().await;
    let agent = Agent::new(&shop.issuer, "trip-agent", Credentials::secret("wrong"));
    let error = agent
        .ask([shop.entry(json!({}))])
        .by_device()
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Rejected { status: 401, code, .. } if code == "invalid_client"),
        "{error}"
    );
    assert_eq!(error.advice(), Advice::FixSetup);
}
