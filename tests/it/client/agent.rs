//! What an agent does with a mandate.

use axum::Router;
use axum::http::{HeaderMap, StatusCode};
use axum::response::IntoResponse;
use axum::routing::get;
use mandated::client::{Advice, Agent, Credentials, Error, Handoff};
use mandated::jose::{self, KeySet, SigningKey};
use mandated::wire::{AttemptState, DelegationState, ReasonCode, Receipt, RefusedBy};
use serde_json::{Value, json};

use super::shop::{Plan, Shop, assert_refused, job, listen};
use crate::support::{HOTELS, SECRET, booking, eur, hotel};

#[tokio::test]
async fn workers_share_one_token_which_is_replaced_when_due() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let first = mandate.access_token().await.unwrap();
    shop.world.advance(200);
    assert_eq!(mandate.access_token().await.unwrap(), first);

    shop.world.advance(80);
    let worker = mandate.clone();
    let (second, same) = tokio::try_join!(mandate.access_token(), worker.access_token()).unwrap();
    assert!(second != first && second == same);
    shop.world.advance(1000);
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
}

#[tokio::test]
async fn a_token_that_a_service_turns_away_is_replaced_once() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let token = mandate.access_token().await.unwrap();
    let twin = mandate.agent().resume(mandate.save()).unwrap();
    twin.revoke(&token).await.unwrap();

    assert_eq!(shop.book(&mandate, "k").await.unwrap(), 200);
    assert_ne!(mandate.access_token().await.unwrap(), token);
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn each_service_gets_its_own_token_and_a_stranger_gets_none() {
    let shop = Shop::new().await;
    let mandate = shop
        .consent(
            &shop.agent("pocket"),
            vec![hotel(json!({})), shop.entry(json!({}))],
        )
        .await;
    assert_eq!(mandate.resource(), HOTELS);
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
    let token = mandate.access_token().await.unwrap();
    assert_eq!(shop.world.hotels().introspect(&token).await["aud"], HOTELS);

    let error = mandate
        .send(mandate.get(shop.world.url("/healthz")))
        .await
        .unwrap_err();
    assert!(
        matches!(&error, Error::Setup(text) if text.contains("is not for")),
        "{error}"
    );
}

#[tokio::test]
async fn a_handoff_travels_as_json_works_for_one_key_and_can_be_withdrawn() {
    let shop = Shop::new().await;
    let root = shop.mandate(json!({})).await;
    let instance = || Agent::new(&shop.issuer, "searcher", Credentials::secret(SECRET));
    let searcher = instance();
    let handoff = root
        .hand_off("searcher", searcher.thumbprint(), job(&["search", "book"]))
        .await
        .unwrap();
    let handoff: Handoff = serde_json::from_value(json!(handoff)).unwrap();
    assert_eq!(
        (&handoff.refused[0].values[..], handoff.refused[0].by),
        (&["book".into()][..], RefusedBy::Ceiling)
    );

    assert_eq!(
        instance().accept(&handoff).await.unwrap_err().advice(),
        Advice::FixSetup
    );
    let child = searcher.accept(&handoff).await.unwrap();
    assert_eq!(shop.search(&child).await.unwrap(), 200);
    assert_eq!(
        child.entries().await.unwrap()[0]["actions"],
        json!(["search"])
    );

    assert_eq!(
        root.withdraw_branch(&handoff.delegation_id)
            .await
            .unwrap()
            .stopped,
        [child.delegation_id()]
    );
    assert!(matches!(shop.search(&child).await, Err(Error::Ended(_))));
    assert!(matches!(
        child.hand_off("searcher", None, job(&["search"])).await,
        Err(Error::Ended(_))
    ));
    assert_eq!(
        child.status().await.unwrap().delegation.state,
        DelegationState::Withdrawn
    );
    assert_eq!(shop.search(&root).await.unwrap(), 200);
}

#[tokio::test]
async fn a_narrowed_mandate_holds_less_and_ends_with_its_token() {
    let shop = Shop::new().await;
    let root = shop.mandate(json!({})).await;
    let cap = |amount| [json!({"type": "hotel_booking", "max_nightly_price": eur(amount)})];
    let narrow = root.narrow(cap("340")).await.unwrap();
    assert!(matches!(
        narrow.narrow(cap("350")).await,
        Err(Error::InvalidDetails(_))
    ));
    let narrower = narrow.narrow(cap("300")).await.unwrap();
    let error = assert_refused(shop.book(&narrower, "k").await, ReasonCode::TermViolated);
    assert_eq!(error.advice(), Advice::ChangeRequest);

    shop.world.advance(280);
    assert_eq!(shop.search(&narrow).await.unwrap(), 200);
    shop.world.advance(20);
    assert!(matches!(shop.search(&narrow).await, Err(Error::Ended(_))));
    assert_eq!(shop.search(&root).await.unwrap(), 200);
}

#[tokio::test]
async fn a_stored_mandate_resumes_only_with_its_key_and_shows_no_secret_in_logs() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({})).await;
    let stored = json!(mandate.save());
    let saved = || serde_json::from_value(stored.clone()).unwrap();
    let restarted = Agent::new(
        &shop.issuer,
        "trip-agent",
        Credentials::secret(format!("{SECRET}\r\n")),
    );
    assert!(matches!(restarted.resume(saved()), Err(Error::Setup(_))));

    let key = SigningKey::from_pkcs8(&shop.key.to_pkcs8()).unwrap();
    assert_eq!(
        shop.search(&restarted.with_key(key).resume(saved()).unwrap())
            .await
            .unwrap(),
        200
    );

    let (token, logged) = (
        mandate.access_token().await.unwrap(),
        format!("{mandate:?} {:?}", shop.guard),
    );
    for secret in [SECRET, &token, stored["refresh_token"].as_str().unwrap()] {
        assert!(!logged.contains(secret), "{logged}");
    }
}

#[tokio::test]
async fn the_whole_job_works_with_each_kind_of_credentials_while_the_server_demands_nonces() {
    let key = SigningKey::generate_ed25519();
    let jwks = format!("jwks = '{}'", json!({"keys": [key.public()]}));
    let toml = format!(
        "dpop_nonces = true\n[[agents]]\nid = 'keyed'\n{jwks}\nredirect_uris = ['http://127.0.0.1/callback']\n\
         ceiling = [{{ type = 'hotel_booking', actions = ['search', 'hold', 'book'] }}]"
    );
    let credentials = Credentials::Key(key);
    let shop = Shop::with(Plan {
        toml,
        registered: jwks,
        credentials: credentials.clone(),
        ..Plan::default()
    })
    .await;
    let keys: KeySet = serde_json::from_value(shop.world.get("/jwks").await.json).unwrap();

    for agent in [
        shop.agent("trip-agent"),
        shop.agent("pocket"),
        Agent::new(&shop.issuer, "keyed", credentials),
    ] {
        let root = shop.consent(&agent, vec![shop.entry(json!({}))]).await;
        // Nonces and tokens from before are now stale.
        shop.world.advance(3600);
        let verdict = root
            .check(serde_json::from_value(booking(json!({}))).unwrap())
            .await
            .unwrap();
        assert!(verdict.would_allow, "{verdict:?}");

        let handoff = root.hand_off("booker", None, job(&["book"])).await.unwrap();
        let booker = shop.agent("booker").accept(&handoff).await.unwrap();
        assert_eq!(shop.book(&booker, "k").await.unwrap(), 200);

        assert_eq!(root.withdraw().await.unwrap().completed[0].actor, "booker");
        assert_eq!(
            root.receipt().await.unwrap().attempts[0].state,
            AttemptState::Confirmed
        );
        let signed: Receipt =
            jose::verify(&root.signed_receipt().await.unwrap(), &keys, None).unwrap();
        assert_eq!(signed.grant_id, root.grant_id());
    }
}

#[tokio::test]
async fn a_services_own_nonce_is_used_and_its_own_errors_are_passed_on() {
    async fn picky(headers: HeaderMap) -> axum::response::Response {
        let claims: Value = jose::peek(headers["dpop"].to_str().unwrap()).unwrap();
        if claims["nonce"] == "n-1" {
            return (StatusCode::CONFLICT, [("x-room", "gone")], "sold out").into_response();
        }
        let challenge = [
            ("www-authenticate", r#"DPoP error="use_dpop_nonce""#),
            ("dpop-nonce", "n-1"),
        ];
        (StatusCode::UNAUTHORIZED, challenge).into_response()
    }

    let (listener, url) = listen().await;
    tokio::spawn(axum::serve(listener, Router::new().route("/", get(picky))).into_future());
    let toml = format!(
        "[[services]]\nid = 'picky'\nresource = '{url}'\ntypes = ['hotel_booking']\nsecret = '{SECRET}'"
    );
    let shop = Shop::with(Plan {
        toml,
        ..Plan::default()
    })
    .await;
    let mandate = shop.mandate(json!({"locations": [url]})).await;

    let response = mandate.send(mandate.get(&url)).await.unwrap();
    assert_eq!(
        (response.status().as_u16(), response.url().port()),
        (409, url::Url::parse(&url).unwrap().port())
    );
    assert_eq!(response.headers()["x-room"], "gone");
    let error = Error::from(response.error_for_status_ref().unwrap_err());
    assert!(
        matches!(error, Error::Rejected { status: 409, .. }),
        "{error}"
    );
    assert_eq!(response.text().await.unwrap(), "sold out");
}
