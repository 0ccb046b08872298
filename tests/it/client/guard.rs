//! What the guard lets through, and what it says when it does not.

use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use axum::extract::Path;
use axum::routing::post;
use mandated::client::{Advice, Caller, Credentials, Error, Guard, Rejection};
use mandated::jose::{self, SigningKey};
use mandated::wire::ReasonCode;
use serde_json::{Value, json};

use super::shop::{Plan, Shop, assert_refused, listen, search};
use crate::support::{Agent, Reply, SECRET, booking, eur, hotel};

fn search_only() -> Value {
    let terms = [
        "max_rooms",
        "max_nightly_price",
        "near",
        "cancellable_until",
        "max_cancellation_fee",
        "refund_methods",
    ];
    let mut patch = json!({"actions": ["search"], "limits": null});
    for term in terms {
        patch[term] = Value::Null;
    }
    patch
}

fn challenges(reply: &Reply) -> Vec<&str> {
    reply
        .headers
        .get_all("www-authenticate")
        .iter()
        .map(|value| value.to_str().unwrap())
        .collect()
}

#[track_caller]
fn assert_challenge(reply: &Reply, error: &str, cause: &str) {
    reply.assert_error(401, error);
    let challenge = reply.header("www-authenticate");
    assert!(
        challenge.contains(&format!("error=\"{error}\"")) && challenge.contains(cause),
        "{challenge}"
    );
}

#[tokio::test]
async fn a_search_only_token_searches_and_cannot_book() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(search_only()).await;
    Reply::of(shop.raw(&mandate, "read", &search()).await)
        .await
        .expect(200);
    let request = shop.raw(&mandate, "confirm", &booking(json!({}))).await;
    Reply::of(request.header("idempotency-key", "k"))
        .await
        .assert_refused("action_not_granted");
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn a_withdrawn_token_is_refused_on_the_very_next_call() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(search_only()).await;
    let next = shop.raw(&mandate, "read", &search()).await;
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
    mandate.withdraw().await.unwrap();
    assert_challenge(&Reply::of(next).await, "invalid_token", "ended");
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn with_the_server_down_the_guard_refuses_and_the_agent_is_told_to_retry() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(search_only()).await;
    let next = shop.raw(&mandate, "open", &search()).await;
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);

    let server = Arc::downgrade(&shop.world.app);
    drop(shop.world);
    while server.strong_count() > 0 {
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    Reply::of(next)
        .await
        .assert_error(503, "temporarily_unavailable");
    assert_eq!(mandate.status().await.unwrap_err().advice(), Advice::Retry);
}

#[tokio::test]
async fn a_request_without_a_token_is_led_to_the_metadata() {
    let guard = |guard: Guard| guard.types(&["hotel_booking"]);
    let shop = Shop::with(Plan {
        guard,
        ..Plan::default()
    })
    .await;
    let url = format!("{}/.well-known/oauth-protected-resource", shop.url);
    let reply = Reply::of(shop.bare("open", &search())).await;
    let expected = format!(r#"DPoP resource_metadata="{url}", algs="ES256 Ed25519 EdDSA PS256""#);
    assert_eq!((reply.status, challenges(&reply)), (401, vec![&*expected]));
    assert_eq!(
        Reply::of(shop.world.http.get(url)).await.expect(200),
        json!({
            "resource": shop.url,
            "authorization_servers": [shop.world.issuer],
            "bearer_methods_supported": ["header"],
            "dpop_signing_alg_values_supported": jose::ALGORITHMS,
            "dpop_bound_access_tokens_required": true,
            "authorization_details_types_supported": ["hotel_booking"],
        })
    );
}

#[tokio::test]
async fn a_token_is_useless_without_one_fresh_proof_by_its_key_for_this_url() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(search_only()).await;
    let token = mandate.access_token().await.unwrap();
    let bare = || shop.bare("open", &search());
    let good = || shop.signed(bare(), &token, &shop.key, "/open");
    let elsewhere = shop.world.approve(hotel(json!({}))).await;

    for (request, error, cause) in [
        (
            bare().bearer_auth(&token),
            "invalid_token",
            "only with DPoP",
        ),
        (
            bare().header("authorization", format!("DPoP {token}")),
            "invalid_dpop_proof",
            "no DPoP header",
        ),
        (
            good().header("dpop", "second"),
            "invalid_dpop_proof",
            "must come once",
        ),
        (
            shop.signed(bare(), &token, &shop.key, "/read"),
            "invalid_dpop_proof",
            "htu",
        ),
        (
            shop.signed(bare(), &token, &SigningKey::generate(), "/open"),
            "invalid_token",
            "not bound to the key",
        ),
        (
            shop.signed(bare(), &elsewhere.access, &elsewhere.agent.key, "/open"),
            "invalid_token",
            "this service",
        ),
        (
            shop.signed(bare(), "made-up", &shop.key, "/open")
                .header("idempotency-key", "k"),
            "invalid_token",
            "ended",
        ),
    ] {
        assert_challenge(&Reply::of(request).await, error, cause);
    }
    let stale = good();
    shop.world.advance(120);
    assert_challenge(&Reply::of(stale).await, "invalid_dpop_proof", "clock");
    assert_eq!(shop.done(), 0);
    Reply::of(good().header("host", "other.example"))
        .await
        .expect(200);
}

#[tokio::test]
async fn one_proof_sent_twenty_times_at_once_reads_once() {
    let shop = Shop::new().await;
    let request = shop
        .raw(&shop.mandate(search_only()).await, "read", &search())
        .await;
    let replies: tokio::task::JoinSet<_> = (0..20)
        .map(|_| Reply::of(request.try_clone().unwrap()))
        .collect();
    for reply in replies
        .join_all()
        .await
        .iter()
        .filter(|reply| reply.status != 200)
    {
        assert_challenge(reply, "invalid_dpop_proof", "used before");
    }
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn a_proof_works_at_one_replica_only() {
    async fn handle(Path(how): Path<String>, caller: Caller) -> Result<&'static str, Rejection> {
        let search = || serde_json::from_value(search()).unwrap();
        match how.as_str() {
            "open" => caller.no_action(),
            "refuse" => return Err(Rejection::InvalidRequest("no such room".into())),
            _ => caller.read(search()).await?,
        }
        Ok("private")
    }
    let shop = Shop::new().await;
    let mut replicas = Vec::new();
    for _ in 0..4 {
        let (listener, url) = listen().await;
        let guard = Guard::new(&shop.issuer, "shop", Credentials::secret(SECRET), &shop.url);
        let routes = Router::new()
            .route("/{how}", post(handle))
            .layer(guard.unwrap());
        tokio::spawn(axum::serve(listener, routes).into_future());
        replicas.push(url);
    }
    let token = shop
        .mandate(search_only())
        .await
        .access_token()
        .await
        .unwrap();
    for (path, status) in [("/read", 200), ("/open", 200), ("/refuse", 400)] {
        let signed = shop.signed(shop.bare("", &json!({})), &token, &shop.key, path);
        let headers = signed.build().unwrap().headers().clone();
        let send = |url| {
            Reply::of(
                shop.world
                    .http
                    .post(format!("{url}{path}"))
                    .headers(headers.clone()),
            )
        };
        let replies = futures_util::future::join_all(replicas.iter().map(send)).await;
        let (served, replays): (Vec<_>, Vec<_>) =
            replies.iter().partition(|reply| reply.status == status);
        assert_eq!(served.len(), 1, "{path}: {replies:?}");
        for replay in replays {
            assert_challenge(replay, "invalid_dpop_proof", "used");
        }
    }
}

#[tokio::test]
async fn a_full_replay_memory_refuses_until_its_proofs_are_too_old_to_use() {
    let shop = Shop::with(Plan {
        guard: |guard| guard.remember_proofs(2),
        ..Plan::default()
    })
    .await;
    let mandate = shop.mandate(search_only()).await;
    for expected in [Ok(200), Ok(200), Err(Advice::Retry)] {
        assert_eq!(
            shop.search(&mandate).await.map_err(|error| error.advice()),
            expected
        );
    }
    shop.world.advance(130);
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
}

#[tokio::test]
async fn a_counted_read_goes_through_the_gate() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(json!({"limits": {"calls": 1}})).await;
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
    assert_refused(shop.search(&mandate).await, ReasonCode::LimitReached);
    assert_eq!(mandate.status().await.unwrap().attempts.len(), 1);
}

#[tokio::test]
async fn an_uncounted_read_is_still_held_to_its_terms() {
    let shop = Shop::new().await;
    let mandate = shop.mandate(search_only()).await;
    let mut paris = search();
    paris["facts"]["city"] = "Paris".into();
    assert_refused(
        shop.call(&mandate, "read", "a", &paris).await,
        ReasonCode::TermViolated,
    );
    let vague = json!({"type": "hotel_booking", "action": "search"});
    assert_refused(
        shop.call(&mandate, "read", "b", &vague).await,
        ReasonCode::MissingFact,
    );
    assert_eq!(shop.search(&mandate).await.unwrap(), 200);
    assert_eq!(mandate.status().await.unwrap().attempts, []);
}

#[tokio::test]
async fn a_handler_cannot_succeed_without_asking_or_pass_an_effect_off_as_a_read() {
    let shop = Shop::new().await;
    let (mandate, book) = (shop.mandate(json!({})).await, booking(json!({})));
    assert_eq!(shop.call(&mandate, "read", "a", &book).await.unwrap(), 500);
    assert_eq!(shop.done(), 0);
    assert_eq!(
        shop.call(&mandate, "unchecked", "b", &book).await.unwrap(),
        500
    );
    assert_eq!(shop.call(&mandate, "open", "c", &book).await.unwrap(), 200);
    assert_eq!(shop.book(&mandate, "d").await.unwrap(), 200);
}

#[tokio::test]
async fn a_refusal_says_what_to_ask_for_and_is_a_401_only_by_choice() {
    let usual = Plan::default().guard;
    for (guard, status) in [(usual, 403), (Guard::remediate_with_401, 401)] {
        let shop = Shop::with(Plan {
            guard,
            ..Plan::default()
        })
        .await;
        let mandate = shop.mandate(json!({"max_nightly_price": eur("300")})).await;
        let request = shop.raw(&mandate, "confirm", &booking(json!({}))).await;
        let reply = Reply::of(request.header("idempotency-key", "k")).await;
        let wanted = &reply.expect(status)["authorization_details"];
        assert_eq!(wanted[0]["max_nightly_price"], eur("330.00"));

        let prefix = r#"DPoP error="insufficient_authorization", authorization_remediation=""#;
        let encoded = reply
            .header("www-authenticate")
            .strip_prefix(prefix)
            .unwrap()
            .split('"')
            .next()
            .unwrap();
        let remediation: Value = serde_json::from_slice(&jose::decode(encoded).unwrap()).unwrap();
        assert_eq!(&remediation["authorization_details"], wanted);
        assert_refused(shop.book(&mandate, "k").await, ReasonCode::TermViolated);
    }
}

#[tokio::test]
async fn opt_in_bearer_takes_unbound_tokens_only() {
    let shop = Shop::with(Plan {
        toml: "[[agents]]\nid = 'mcp'\npublic = true\ndanger_allow_bearer = true\n\
               redirect_uris = ['http://127.0.0.1/callback']\n\
               ceiling = [{ type = 'hotel_booking', actions = ['search', 'hold', 'book'] }]"
            .into(),
        registered: "secret = '{secret}'\ndanger_allow_bearer = true".into(),
        guard: |guard| guard.danger_allow_bearer().scopes(&["rooms"]),
        ..Plan::default()
    })
    .await;
    let reply = Reply::of(shop.bare("read", &search())).await;
    let [bearer, dpop] = challenges(&reply)[..] else {
        panic!("{reply:?}")
    };
    assert!(
        bearer.starts_with("Bearer resource_metadata=")
            && bearer.ends_with("scope=\"rooms\"")
            && dpop.starts_with("DPoP ")
    );

    let (mcp, details) = (
        shop.world.agent("mcp"),
        json!([shop.entry(json!({}))]).to_string(),
    );
    let page = shop
        .world
        .alice()
        .await
        .approve(&mcp.plain_link(&Agent::code_flow(&details)), "alice")
        .await;
    let code = page.returned("code");
    let form = [
        ("grant_type", "authorization_code"),
        ("code", &code),
        ("code_verifier", crate::support::VERIFIER),
    ];
    let unbound = Reply::of(mcp.unproved("/token", &form))
        .await
        .string("access_token");
    Reply::of(shop.bare("read", &search()).bearer_auth(&unbound))
        .await
        .expect(200);
    let reply =
        Reply::of(shop.signed(shop.bare("read", &search()), &unbound, &shop.key, "/read")).await;
    assert_challenge(&reply, "invalid_token", "not bound");

    let bound = shop.mandate(json!({})).await.access_token().await.unwrap();
    let reply = Reply::of(shop.bare("open", &search()).bearer_auth(bound)).await;
    assert_challenge(&reply, "invalid_token", "bound to a key");
    assert_eq!(shop.done(), 1);
}

#[tokio::test]
async fn a_guard_works_in_a_nested_router_behind_a_proxy_and_not_under_another_name() {
    let shop = Shop::new().await;
    let token = shop.mandate(json!({})).await.access_token().await.unwrap();
    let guard = |resource: &str| {
        Guard::new(&shop.issuer, "shop", Credentials::secret(SECRET), resource).unwrap()
    };
    let routes = |guard: Guard| {
        Router::new()
            .route("/open", post(async |caller: Caller| caller.no_action()))
            .layer(guard)
    };
    let misnamed = guard(&format!("{}/other", shop.url));
    let app = misnamed
        .metadata_route()
        .nest("/v1", routes(guard(&shop.url).behind_prefix("/hotels/")))
        .nest("/v2", routes(misnamed))
        .route("/unguarded", post(async |_: Caller| ()));
    let (listener, inner) = listen().await;
    tokio::spawn(axum::serve(listener, app).into_future());

    for (path, signed_for, status) in [
        ("/v1/open?page=2", "/hotels/v1/open", 200),
        ("/v1/open", "/v1/open", 401),
        ("/v2/open", "/v2/open", 503),
        ("/unguarded", "/unguarded", 500),
    ] {
        let request = shop.world.http.post(format!("{inner}{path}"));
        Reply::of(shop.signed(request, &token, &shop.key, signed_for))
            .await
            .expect(status);
    }
    let metadata = shop.world.http.get(format!(
        "{inner}/.well-known/oauth-protected-resource/other"
    ));
    assert_eq!(
        Reply::of(metadata).await.string("resource"),
        format!("{}/other", shop.url)
    );
    assert!(matches!(
        Guard::new(&shop.issuer, "shop", Credentials::Public, &shop.url),
        Err(Error::Setup(_))
    ));
}
