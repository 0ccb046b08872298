//! Administrators by group, and what administration does to ways of signing in.

use mandated::store::Read;
use serde_json::json;
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::provider::Provider;
use super::{assert_says, form_to};
use crate::support::Reply;

#[tokio::test]
async fn a_token_needs_the_group_and_a_fresh_sign_in_and_ends_with_time_or_the_group() {
    let provider = Provider::start().await;
    let world = provider.world("").await;
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let api = format!("http://{}", listener.local_addr().unwrap());
    let app = world.app.clone();
    tokio::spawn(async move {
        mandated::admin::api::serve(&app, listener, &CancellationToken::new()).await
    });
    let disable_bob = async |token: &str| {
        let request = world.http.post(format!("{api}/people/bob/disable"));
        Reply::of(request.bearer_auth(token)).await.status
    };
    let with_token = async || {
        let (browser, page) = provider.sign_in(&world, json!({"groups": ["ops"]})).await;
        let form = form_to(&page, "/admin-token");
        let token = browser.submit(form).await.texts(".secrets li").concat();
        let unsent = form_to(&browser.open(super::SECURITY).await, "/admin-token");
        (browser, unsent, token)
    };

    let (browser, form, token) = with_token().await;
    assert_eq!(disable_bob(&token).await, 200);
    let audit = Reply::of(world.http.get(format!("{api}/audit")).bearer_auth(&token)).await;
    assert!(audit.text.contains(r#""by":"person:"#), "{}", audit.text);
    world.advance(900);
    assert_eq!(disable_bob(&token).await, 401);
    assert_eq!(browser.submit(form).await.texts("h1"), ["Sign in again"]);

    let (browser, form, token) = with_token().await;
    assert_eq!(disable_bob(&token).await, 200);
    let (_, page) = provider.sign_in(&world, json!({})).await;
    assert!(page.texts("#admin").is_empty());
    assert_eq!(disable_bob(&token).await, 401);
    assert_says(
        &browser.submit(form).await,
        403,
        "not in a group that may administer",
    );
}

#[tokio::test]
async fn offboarding_deletes_factors_and_keeps_a_subject_out() {
    let provider = Provider::start().await;
    let world = provider.world("").await;
    super::codes::enrol(&world, &world.browser()).await;
    provider.sign_in(&world, json!({})).await;
    for name in ["alice", "carol"] {
        assert!(
            world
                .command(&["user", "offboard", name])
                .await
                .status
                .success()
        );
    }
    assert_says(
        &provider.sign_in(&world, json!({})).await.1,
        403,
        "disabled",
    );
    let mut db = world.app.store.read().await.unwrap();
    for row in db
        .fetch("SELECT record FROM factors", Vec::new())
        .await
        .unwrap()
    {
        assert_eq!(
            row.text(0).unwrap(),
            r#"{"passkeys":[],"totp":null,"recovery":[]}"#
        );
    }
}
