use serde_json::json;

use super::*;
use crate::support::{CALLBACK, Reply, booking, eur};

#[tokio::test]
async fn the_page_says_who_asks_what_it_can_cost_and_on_what_terms() {
    let world = World::new().await;
    let page = Asked::hotel(&world, json!({"cancellable_until": "any"}))
        .await
        .page;
    assert_eq!(page.texts("h1"), ["Trip planner asks to act for you"]);
    assert_eq!(
        page.texts(".price-headline, .price-amount"),
        ["This can spend your money", "EUR 1,050.00"]
    );
    assert_eq!(
        page.texts(".open"),
        ["Warning: The booking may be non-refundable."]
    );
    assert_says(
        &page,
        &[
            "at Example Hotels",
            "Book a room once.",
            "At most EUR 350.00 for any night",
            "2 km of 52.5003, 13.2706",
            "your name and your email address to Example Hotels",
            "Hotel searcher and Hotel booker",
            "you go back to 127.0.0.1",
        ],
    );
    assert!(!page.text().contains(['{', '_']));

    let page = Asked::hotel(&world, json!({"actions": ["search", "hold"]}))
        .await
        .page;
    assert_eq!(page.texts(".price-headline"), ["This allows no spending"]);
    assert_eq!(page.texts(".no li")[0], "Book a room.");
}

#[tokio::test]
async fn one_press_grants_exactly_what_was_asked() {
    let world = World::new().await;
    let mut entry =
        hotel(json!({"id": "stay", "city": " Berlin\t", "near": "any", "refund_methods": "any"}));
    entry["cancellable_until"] = "2030-03-07T18:00:59.5+01:00[Europe/Berlin]".into();
    let asked = Asked::new(&world, json!([entry]), &[]).await;
    // A filler that posts every box, ticked or not, sends the same as a browser.
    assert_eq!(
        asked
            .page
            .texts("input[type=checkbox]:not([checked])")
            .len(),
        0
    );
    assert_eq!(
        asked.bind(&asked.page).await.response["authorization_details"],
        json!([entry])
    );
}

#[tokio::test]
async fn denying_takes_one_press_whatever_the_boxes_hold() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    let form = asked
        .page
        .form(APPROVE)
        .set("0.limits.total", "lots")
        .set("decision", "deny");
    let page = asked.browser.submit(form).await;
    assert_eq!(
        ["error", "state"].map(|name| page.returned(name)),
        ["access_denied", "xyz"]
    );
    assert_eq!(
        asked.press(|form| form).await.texts("h1"),
        ["You denied this request"]
    );
    assert_eq!(world.database.count("grants").await, 0);
}

#[tokio::test]
async fn an_edit_is_shown_before_it_binds_and_is_then_enforced() {
    let world = World::new().await;
    let asked = Asked::new(&world, json!([hotel(json!({})), files()]), &[]).await;
    let review = asked
        .press(|form| untick(form, "1.keep").set("0.max_nightly_price", "300"))
        .await;
    assert_eq!(
        review.texts("#review li"),
        ["Nightly price: from EUR 350.00 → to EUR 300.00 Narrower"]
    );
    assert_says(
        &review,
        &[
            "Your files at Files Declined",
            "At most EUR 300.00 for any night",
        ],
    );
    assert_eq!(world.database.count("grants").await, 0);

    // Changing it again needs another look.
    let form = review
        .form(APPROVE)
        .set("0.limits.calls", "5")
        .set("decision", "approve");
    let review = asked.browser.submit(form).await;
    let held = asked.bind(&review).await;
    let [entry] = &held.response["authorization_details"].as_array().unwrap()[..] else {
        panic!()
    };
    assert_eq!(
        (&entry["max_nightly_price"], &entry["limits"]["calls"]),
        (&eur("300.00"), &json!(5))
    );
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .assert_refused("term_violated");
}

#[tokio::test]
async fn a_changed_form_cannot_widen() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({"actions": ["search", "hold"]})).await;
    let page = asked
        .press(|form| form.set("0.max_nightly_price", "400"))
        .await;
    assert_eq!(
        page.texts(".error"),
        ["You can only tighten this. The request says at most EUR 350.00."]
    );
    assert_eq!(
        asked.browser.decide(&page, "approve").await.reply.status,
        422
    );

    let smuggled = |form: Form| {
        form.set("0.actions.book", "on")
            .set("0.data.disclose.person.passport", "on")
            .set("0.city", "Paris")
    };
    let code = asked.press(smuggled).await.returned("code");
    let entry = &asked.agent.redeem_code(&code, &[]).await.expect(200)["authorization_details"][0];
    assert_eq!(
        json!([entry["actions"], entry["data"]["disclose"], entry["city"]]),
        json!([
            ["search", "hold"],
            ["person.name", "person.email"],
            "Berlin"
        ])
    );
}

#[tokio::test]
async fn declining_everything_is_a_denial() {
    let world = World::new().await;
    let asked = Asked::new(&world, json!([hotel(json!({})), files()]), &[]).await;
    let page = asked
        .press(|form| untick(untick(form, "0.keep"), "1.actions.read"))
        .await;
    assert_eq!(page.returned("error"), "access_denied");
}

#[tokio::test]
async fn amounts_are_read_as_people_type_them() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({"limits": {"total": eur("2000")}})).await;
    for (typed, read) in [
        ("1.050,00", "1,050.00"),
        ("1,050.00", "1,050.00"),
        ("300", "300.00"),
        (" 300 ", "300.00"),
    ] {
        let page = asked.press(|form| form.set("0.limits.total", typed)).await;
        assert_eq!(page.texts(".price-amount"), [format!("EUR {read}")]);
    }
    let page = asked
        .press(|form| form.set("0.limits.total", "1.050"))
        .await;
    assert_eq!(
        page.texts(".error"),
        ["Do you mean 1050 or 1.05? Type it without a thousands separator."]
    );
    assert_eq!(page.attributes("[aria-invalid]", "value"), ["1.050"]);
    assert_eq!(
        page.attributes("[role=alert] a", "href"),
        ["#0.limits.total"]
    );
}

#[tokio::test]
async fn a_preview_a_reload_a_slow_sign_in_and_two_taps_make_one_grant() {
    let world = World::new().await;
    let (agent, browser) = (world.agent("trip-agent"), world.browser());
    let link = agent.link(&json!([hotel(json!({}))]), &[]).await;
    assert_eq!(world.browser().open(&link).await.texts("h1"), ["Sign in"]);
    browser.open(&link).await;
    let reloaded = browser.open(&link).await;
    world.advance(180);
    let page = browser.open_as(reloaded.url.as_str(), "alice").await;

    let (first, second) = tokio::join!(
        browser.decide(&page, "approve"),
        browser.decide(&page, "approve")
    );
    let (first, second) = if first.reply.status == 303 {
        (first, second)
    } else {
        (second, first)
    };
    assert_says(
        &second,
        &[
            "You have already approved this request",
            "There is one grant",
        ],
    );
    assert_eq!(world.database.count("grants").await, 1);
    // A browser drops the answer to the first tap, so the page has the way back.
    assert_eq!(
        second.attributes("a.primary", "href"),
        [first.reply.header("location")]
    );
    agent
        .redeem_code(&first.returned("code"), &[])
        .await
        .expect(200);
    assert_eq!(
        world
            .browser()
            .open_as(page.url.as_str(), "bob")
            .await
            .reply
            .status,
        404
    );
}

#[tokio::test]
async fn an_agents_text_stays_text_and_is_marked_as_the_agents() {
    let world = World::new().await;
    let text = "</bdi><script>alert(1)</script>\"><img src=x> \u{202e}gnp.exe";
    let asked = Asked::hotel(
        &world,
        json!({"task": text, "city": text, "near": {"name": text}}),
    )
    .await;
    assert_eq!(
        asked.page.texts(".quote blockquote"),
        [text.replace('\u{202e}', "\u{fffd}")]
    );
    assert_eq!(
        asked.page.texts(".quote figcaption"),
        ["In the agent's own words, which nobody checks"]
    );

    let grant = format!("/account/grants/{}", asked.bind(&asked.page).await.grant);
    let mut pages = vec![
        asked.page.clone(),
        Asked::hotel(&world, json!({})).await.page,
    ];
    for route in ["/account", &grant, &format!("{grant}/receipt")] {
        pages.push(asked.browser.open(route).await);
    }
    for page in pages {
        assert!(
            page.text().contains("<script>") && !page.reply.text.contains('\u{202e}'),
            "{}",
            page.url
        );
        assert_eq!(page.texts("main script, main img").len(), 0);
    }
    let long = json!([hotel(json!({"task": "x".repeat(5000)}))]);
    asked
        .agent
        .push(&long, &[])
        .await
        .assert_error(400, "invalid_authorization_details");
}

#[tokio::test]
async fn a_faulty_request_returns_to_the_agent_only_after_signing_in() {
    let world = World::new().await;
    let (agent, browser) = (world.agent("trip-agent"), world.browser());
    let link = agent.plain_link(&Agent::code_flow("[]"));
    assert_eq!(browser.open(&link).await.texts("h1"), ["Sign in"]);
    assert_eq!(
        browser.open_as(&link, "alice").await.returned("error"),
        "invalid_authorization_details"
    );

    let elsewhere = agent.plain_link(&[("redirect_uri", &format!("{CALLBACK}2"))]);
    let page = Page {
        url: elsewhere.parse().unwrap(),
        reply: Reply::of(world.http.get(&elsewhere)).await,
    };
    assert_eq!(
        (page.reply.status, page.reply.header("location")),
        (400, "")
    );
    assert_says(&page, &["“redirect_uri” is not registered"]);
}

#[tokio::test]
async fn a_request_that_waited_too_long_grants_nothing() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    world.advance(3601);
    assert_eq!(
        asked.press(|form| form).await.texts("h1"),
        ["This request has expired"]
    );
    assert_eq!(world.database.count("grants").await, 0);
}

#[tokio::test]
async fn the_page_mentions_overlapping_grants_and_unknown_attempts() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    assert_eq!(
        Asked::new(&world, json!([files()]), &[])
            .await
            .page
            .texts(".notice")
            .len(),
        0
    );
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .expect(201);
    world.advance(121);
    let expected = [
        "1 earlier attempt has an unknown outcome",
        "You already have 1 live grant of this kind",
    ];
    assert_eq!(
        Asked::hotel(&world, json!({}))
            .await
            .page
            .texts(".notice-title"),
        expected
    );
}
