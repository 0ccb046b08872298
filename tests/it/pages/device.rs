use mandated::wire::{CIBA, DEVICE_CODE};
use serde_json::json;

use super::*;

async fn ask(agent: &Agent, route: &str, extra: &[(&str, &str)]) -> Reply {
    let details = json!([hotel(json!({}))]).to_string();
    agent
        .post(
            route,
            &[&[("authorization_details", details.as_str())], extra].concat(),
        )
        .await
}

async fn enter(browser: &Browser, code: &str) -> Page {
    let form = browser.open("/device").await.form("input[name=user_code]");
    browser.submit(form.set("user_code", code)).await
}

#[tokio::test]
async fn a_typed_code_leads_to_the_same_page_and_edits_as_a_redirect() {
    let world = World::new().await;
    let (agent, alice) = (world.agent("pocket"), world.alice().await);
    let started = ask(&agent, "/device_authorization", &[]).await;
    let code = started.string("user_code");
    let page = enter(
        alice,
        &format!(" {} ", code.to_lowercase().replace('-', " ")),
    )
    .await;
    assert_says(
        &page,
        &[
            "Approve only what you started yourself",
            &format!("Your device should show {code}"),
        ],
    );

    let form = page
        .form(APPROVE)
        .set("0.max_nightly_price", "300")
        .set("decision", "approve");
    let done = alice.decide(&alice.submit(form).await, "approve").await;
    assert_eq!(done.texts("h1"), ["You approved this request"]);
    let token = agent
        .post(
            "/token",
            &[
                ("grant_type", DEVICE_CODE),
                ("device_code", &started.string("device_code")),
            ],
        )
        .await;
    assert_eq!(
        token.expect(200)["authorization_details"][0]["max_nightly_price"],
        eur("300.00")
    );
}

#[tokio::test]
async fn the_link_offers_a_qr_code_and_needs_only_a_sign_in() {
    let world = World::new().await;
    let started = ask(&world.agent("pocket"), "/device_authorization", &[]).await;
    let (link, browser) = (started.string("verification_uri_complete"), world.browser());
    let image = browser
        .open(&browser.open(&link).await.attributes(".handover img", "src")[0])
        .await
        .reply;
    let expected = qrcode::QrCode::new(&link).unwrap();
    assert_eq!(
        image.text,
        expected
            .render::<qrcode::render::svg::Color>()
            .min_dimensions(200, 200)
            .build()
    );
    assert_eq!(
        browser.open_as(&link, "alice").await.texts("h1"),
        ["Pocket assistant asks to act for you"]
    );
}

#[tokio::test]
async fn codes_cannot_be_guessed_even_in_parallel() {
    let world = World::new().await;
    let alice = world.alice().await;
    let code = ask(&world.agent("pocket"), "/device_authorization", &[])
        .await
        .string("user_code");
    assert_eq!(
        enter(alice, "BCD").await.texts(".error"),
        ["A code has eight letters."]
    );
    let guesses: Vec<_> = ('A'..='L')
        .map(|letter| format!("AAAA-AAA{letter}"))
        .collect();
    let guesses =
        futures_util::future::join_all(guesses.iter().map(|code| enter(alice, code))).await;
    assert_eq!(
        guesses
            .iter()
            .filter(|page| page.reply.status == 404)
            .count(),
        5
    );
    assert_eq!(enter(alice, &code).await.reply.status, 429);
}

#[tokio::test]
async fn a_backchannel_request_waits_in_its_persons_inbox() {
    let world = World::new().await;
    let (agent, alice) = (world.agent("trip-agent"), world.alice().await);
    let started = ask(
        &agent,
        "/backchannel",
        &[
            ("login_hint", "alice"),
            ("binding_message", "Blue <b>otter"),
        ],
    )
    .await;
    assert_says(
        &world.browser().open_as("/account/inbox", "bob").await,
        &["Nothing is waiting"],
    );

    let page = follow(
        alice,
        &alice.open("/account/inbox").await,
        "New request: Hotel booking",
    )
    .await;
    assert_says(&page, &["“Blue <b>otter”"]);
    alice.decide(&page, "approve").await;
    agent
        .post(
            "/token",
            &[
                ("grant_type", CIBA),
                ("auth_req_id", &started.string("auth_req_id")),
            ],
        )
        .await
        .expect(200);
    assert_says(&alice.open("/account/inbox").await, &["Nothing is waiting"]);
}

#[tokio::test]
async fn a_muted_agent_leaves_the_inbox_and_cannot_return_until_unmuted() {
    let world = World::new().await;
    let (agent, alice, hint) = (
        world.agent("trip-agent"),
        world.alice().await,
        [("login_hint", "alice")],
    );
    ask(&agent, "/backchannel", &hint).await.expect(200);
    let form = alice.open("/account/inbox").await.form("button[name=mute]");
    let inbox = alice.submit(form.set("mute", "yes")).await;
    assert_says(&inbox, &["Nothing is waiting", "Muted"]);
    ask(&agent, "/backchannel", &hint)
        .await
        .assert_error(403, "access_denied");

    let form = follow(alice, &inbox, "Trip planner")
        .await
        .form("button[name=mute][value=no]");
    alice.submit(form.set("mute", "no")).await;
    ask(&agent, "/backchannel", &hint).await.expect(200);
}

#[tokio::test]
async fn reloading_a_mistyped_link_is_one_guess_and_a_pasted_code_is_read() {
    let world = World::new().await;
    let alice = world.alice().await;
    for _ in 0..8 {
        assert_eq!(
            alice.open("/device?user_code=BCDF-GHJA").await.reply.status,
            404
        );
    }
    let started = ask(&world.agent("pocket"), "/device_authorization", &[]).await;
    let code = started.string("user_code");
    for pasted in [
        format!("Code: {code}"),
        format!("Your code is {code}."),
        started.string("verification_uri_complete"),
    ] {
        assert_says(&enter(alice, &pasted).await, &["asks to act for you"]);
    }
}
