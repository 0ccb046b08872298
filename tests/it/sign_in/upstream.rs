//! Signing in at a provider: who someone is, what their groups allow, and every refusal.

use aws_lc_rs::hmac;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::future::join_all;
use mandated::authority::approver::Approver;
use mandated::authority::consent;
use mandated::error::Code;
use mandated::jose::SigningKey;
use mandated::store::people;
use serde_json::json;

use super::provider::Provider;
use super::{SECURITY, approval_link, assert_says, is_signed_in, link_to, reconfigured};
use crate::support::{PASSWORD, Page, SECRET, World, hotel};

async fn start() -> (Provider, World) {
    let provider = Provider::start().await;
    let world = provider.world("").await;
    (provider, world)
}

#[track_caller]
fn name(page: &Page) -> String {
    page.texts("#name")
        .pop()
        .unwrap_or_else(|| panic!("{}", page.text()))
}

#[tokio::test]
async fn someone_signs_in_at_the_provider_and_approves_on_any_node() {
    let (provider, world) = start().await;
    let (browser, other) = (world.browser(), world.another_node().await);
    let page = browser
        .open(&link_to(&world, json!([hotel(json!({}))])).await)
        .await;
    let trip = provider.visit(&world, &browser, &page, json!({})).await;
    assert_eq!(trip.asked["code_challenge_method"], "S256");
    assert_eq!(trip.asked["scope"], "openid profile");
    assert!(!trip.asked.contains_key("prompt"));

    let page = browser.via(&other.address).open(&trip.link()).await;
    assert_eq!(
        browser
            .decide(&page, "approve")
            .await
            .returned("code")
            .len(),
        43
    );

    let details = json!([hotel(json!({}))]).to_string();
    let params = [("login_hint", "carol"), ("authorization_details", &details)];
    let metadata = world.get("/.well-known/oauth-authorization-server").await;
    let endpoint = metadata.string("backchannel_authentication_endpoint");
    let route = endpoint.strip_prefix(&world.issuer).unwrap();
    world
        .agent("trip-agent")
        .post(route, &params)
        .await
        .expect(200);
    assert_says(&browser.open("/account/inbox").await, 200, "Trip planner");
}

#[tokio::test]
async fn people_are_their_subject_and_never_their_name_or_address() {
    let (provider, world) = start().await;
    let named = async |patch| name(&provider.sign_in(&world, patch).await.1);
    assert_eq!(named(json!({})).await, "carol");
    assert_eq!(
        named(json!({"preferred_username": "bob", "email": "b@example.com"})).await,
        "carol"
    );

    assert!(named(json!({"sub": "u-2"})).await.starts_with("carol-"));
    assert!(named(json!({"sub": "U-1"})).await.starts_with("carol-"));
    assert!(
        named(json!({"sub": "u-3", "preferred_username": "Alice"}))
            .await
            .starts_with("alice-")
    );
    assert!(
        named(json!({"sub": "u-4", "preferred_username": "<b>"}))
            .await
            .starts_with("user-")
    );
    assert_eq!(
        named(json!({"sub": "u-5", "preferred_username": "Zoë Ng"})).await,
        "zoë.ng"
    );

    let second = Provider::start().await;
    let moved = reconfigured(&world, &provider.issuer, &second.issuer).await;
    assert!(name(&second.sign_in(&moved, json!({})).await.1).starts_with("carol-"));
}

#[tokio::test]
async fn an_unverified_address_is_no_user_name() {
    let (provider, world) = start().await;
    let world = reconfigured(&world, "client_id", "name_claim = 'email'\nclient_id").await;
    let (_, page) = provider
        .sign_in(&world, json!({"email_verified": false}))
        .await;
    assert!(name(&page).starts_with("user-"));
    let (_, page) = provider
        .sign_in(&world, json!({"sub": "u-2", "email_verified": true}))
        .await;
    assert_eq!(name(&page), "carol@example.com");
}

#[tokio::test]
async fn racing_first_sign_ins_make_one_person_for_each_subject() {
    let (provider, world) = start().await;
    let racers = (0..8).map(|n| provider.sign_in(&world, json!({"sub": format!("u-{}", n % 2)})));
    let names: Vec<_> = join_all(racers)
        .await
        .iter()
        .map(|(_, page)| name(page))
        .collect();
    assert_ne!(names[0], names[1]);
    assert!(names.chunks(2).all(|pair| pair == &names[..2]), "{names:?}");
}

#[tokio::test]
async fn a_wrong_id_token_is_refused() {
    let (provider, world) = start().await;
    let past = world.now().as_second() - 120;
    for (patch, why) in [
        (
            json!({"iss": "https://other.example"}),
            "from another issuer",
        ),
        (json!({"aud": "other"}), "for someone else"),
        (json!({"aud": ["mandated", "other"]}), "for someone else"),
        (json!({"azp": "other"}), "for someone else"),
        (json!({"nonce": "other"}), "of another sign-in"),
        (json!({"nonce": null}), "of another sign-in"),
        (json!({"exp": past}), "has expired"),
        (json!({"sub": ""}), "no usable subject"),
        (json!({"sub": "u\u{0}"}), "no usable subject"),
        (json!({"groups": {"staff": true}}), "not a list of groups"),
        (json!({"sub": "u-2", "groups": null}), "about someone else"),
    ] {
        let (browser, page) = provider.sign_in(&world, patch).await;
        assert_says(&page, 403, why);
        assert!(!is_signed_in(&browser).await);
    }
}

#[tokio::test]
async fn only_the_providers_current_keys_are_trusted() {
    let (provider, world) = start().await;
    let page = async || provider.sign_in(&world, json!({})).await.1;
    assert_eq!(name(&page().await), "carol");

    let (old, new) = (provider.inner().signing.clone(), SigningKey::generate());
    provider.inner().signing = new.clone();
    assert_says(&page().await, 403, "not properly signed");
    provider.inner().published = new.clone();
    assert_eq!(name(&page().await), "carol");
    provider.inner().signing = old;
    assert_says(&page().await, 403, "not properly signed");

    provider.inner().forge =
        Some(|claims| format!("{}.{claims}.", BASE64.encode(r#"{"alg":"none"}"#)));
    assert_says(&page().await, 403, "not properly signed");
    provider.inner().forge = Some(|claims| {
        let signed = format!("{}.{claims}", BASE64.encode(r#"{"alg":"HS256"}"#));
        let key = hmac::Key::new(hmac::HMAC_SHA256, SECRET.as_bytes());
        format!(
            "{signed}.{}",
            BASE64.encode(hmac::sign(&key, signed.as_bytes()))
        )
    });
    assert_says(&page().await, 403, "not properly signed");
}

#[tokio::test]
async fn the_way_back_is_checked() {
    let (provider, world) = start().await;
    let browser = world.browser();
    let page = browser.open(SECURITY).await;
    let other_tab = provider.visit(&world, &browser, &page, json!({})).await;
    for (key, value, status, why) in [
        (
            "iss",
            "https://other.example",
            403,
            "it does not name the right issuer",
        ),
        ("iss", "", 403, "it does not name the right issuer"),
        ("state", "", 400, "not started in this browser"),
        ("state", "AAAA", 400, "not started in this browser"),
        (
            "error",
            "access_denied",
            403,
            "did not sign you in, because you or its rules said no.",
        ),
        (
            "error",
            "Call 555 0100",
            403,
            "did not sign you in. Try again",
        ),
        ("code", "made-up", 403, "did not sign you in. Try again"),
    ] {
        let mut trip = provider.visit(&world, &browser, &page, json!({})).await;
        trip.back.insert(key, value.to_owned());
        assert_says(&browser.open(&trip.link()).await, status, why);
    }
    assert!(!is_signed_in(&browser).await);

    // Neither a link nor a code from one browser works in another.
    let (trip, second) = (
        provider.visit(&world, &browser, &page, json!({})).await,
        world.browser(),
    );
    let mut own = provider.visit(&world, &second, &page, json!({})).await;
    assert_says(
        &second.open(&trip.link()).await,
        400,
        "not started in this browser",
    );
    let stolen = provider.visit(&world, &browser, &page, json!({})).await;
    own.back.insert("code", stolen.back["code"].clone());
    assert_says(
        &second.open(&own.link()).await,
        403,
        "did not sign you in. Try again",
    );
    assert!(!is_signed_in(&second).await);

    let late = provider.visit(&world, &browser, &page, json!({})).await;
    assert_eq!(name(&browser.open(&trip.link()).await), "carol");
    assert_eq!(name(&browser.open(&other_tab.link()).await), "carol");
    assert_says(
        &browser.open(&trip.link()).await,
        403,
        "did not sign you in. Try again",
    );
    world.advance(1801);
    assert_says(&browser.open(&late.link()).await, 400, "took too long");
}

#[tokio::test]
async fn a_provider_that_is_down_stops_only_its_own_sign_in() {
    let provider = Provider::start().await;
    provider.inner().is_down = true;
    let world = provider.world("").await;
    world.get("/readyz").await.expect(200);
    assert_says(
        &world.browser().open("/signin/upstream").await,
        503,
        "Example ID gave no usable answer",
    );
    assert_eq!(
        name(&world.browser().open_as(SECURITY, "alice").await),
        "alice"
    );

    provider.inner().is_down = false;
    world.advance(6);
    assert_eq!(name(&provider.sign_in(&world, json!({})).await.1), "carol");
}

#[tokio::test]
async fn metadata_is_checked_and_followed() {
    let (provider, world) = start().await;
    let sound = provider.inner().metadata.clone();
    for (member, value) in [
        ("issuer", json!("https://other.example")),
        ("authorization_endpoint", json!("javascript:void(0)")),
        ("padding", json!("x".repeat(1 << 20))),
    ] {
        provider.inner().metadata[member] = value;
        assert_says(
            &world.browser().open("/signin/upstream").await,
            503,
            "no usable answer",
        );
        provider.inner().metadata = sound.clone();
        world.advance(6);
    }
    provider.inner().metadata["token_endpoint_auth_methods_supported"] =
        json!(["client_secret_post"]);
    assert_eq!(name(&provider.sign_in(&world, json!({})).await.1), "carol");
}

#[tokio::test]
async fn groups_that_are_elsewhere_refuse_the_sign_in() {
    let (provider, world) = start().await;
    let elsewhere = json!({
        "groups": null,
        "_claim_names": {"groups": "src1"},
        "_claim_sources": {"src1": {"endpoint": format!("{}/groups", provider.issuer)}},
    });
    for patch in [elsewhere, json!({"groups": null, "hasgroups": true})] {
        let (browser, page) = provider.sign_in(&world, patch).await;
        assert_says(&page, 403, "left your groups out and pointed elsewhere");
        assert!(!is_signed_in(&browser).await);
    }
    let mut db = world.app.store.read().await.unwrap();
    assert!(people::named(&mut db, "carol").await.unwrap().is_none());
}

#[tokio::test]
async fn groups_come_from_the_token_or_user_info_and_match_exactly() {
    let (provider, world) = start().await;
    let may_approve = async |world, patch| {
        let (_, page) = provider.sign_in(world, patch).await;
        assert_eq!(name(&page), "carol");
        page.text().contains("You may approve")
    };
    assert!(may_approve(&world, json!({"groups": "staff"})).await);
    assert!(!may_approve(&world, json!({"groups": ["Staff", "ops"]})).await);
    assert!(!may_approve(&world, json!({"groups": null})).await);
    provider.inner().user_info["groups"] = json!(["staff"]);
    assert!(may_approve(&world, json!({"groups": null})).await);

    let nested = reconfigured(
        &world,
        "client_id",
        "groups_claim = '/realm/roles'\nclient_id",
    )
    .await;
    assert!(!may_approve(&nested, json!({})).await);
    assert!(may_approve(&nested, json!({"realm": {"roles": ["staff"]}})).await);
    let open = reconfigured(&world, "['staff']", "'any'").await;
    assert!(may_approve(&open, json!({"groups": []})).await);
}

#[tokio::test]
async fn someone_who_lost_the_group_can_see_deny_and_withdraw_but_not_approve() {
    let (provider, world) = start().await;
    let (browser, _) = provider.sign_in(&world, json!({})).await;
    let approval = browser.open(&approval_link(&world, &browser).await).await;
    let request = browser
        .open(&link_to(&world, json!([hotel(json!({}))])).await)
        .await;

    // The news comes with a sign-in elsewhere, and holds for this session too.
    provider.sign_in(&world, json!({"groups": []})).await;
    assert_says(
        &browser.decide(&request, "approve").await,
        422,
        "not in a group that may approve",
    );
    assert_says(
        &browser.decide(&approval, "approve").await,
        400,
        "not in a group that may approve",
    );

    for page in [&request, &approval] {
        assert_eq!(
            browser.open(page.url.as_str()).await.texts("main button"),
            ["Deny"]
        );
    }

    let (app, id) = (&world.app, request.url.path().rsplit('/').next().unwrap());
    let carol = people::named(&mut app.store.read().await.unwrap(), "carol").await;
    let person = carol.unwrap().unwrap().0.id;
    let entries = consent::view(&app.authority, id, person)
        .await
        .unwrap()
        .request
        .entries;
    let by = Approver {
        person,
        signed_in_at: world.now(),
    };
    let refusal = consent::approve(&app.authority, id, by, entries, None)
        .await
        .err()
        .unwrap();
    assert_eq!(refusal.code, Code::AccessDenied);

    assert_eq!(
        browser.decide(&request, "deny").await.returned("error"),
        "access_denied"
    );
    assert_says(&browser.decide(&approval, "deny").await, 200, "You said no");
    let page = browser.open("/account/withdraw").await;
    browser.submit(page.form("main button")).await;
    assert_says(&browser.open("/account").await, 200, "Withdrawn");
}

#[tokio::test]
async fn a_disabled_person_stays_out() {
    let (provider, world) = start().await;
    let (browser, _) = provider.sign_in(&world, json!({})).await;
    assert!(
        world
            .command(&["user", "disable", "carol"])
            .await
            .status
            .success()
    );
    assert!(!is_signed_in(&browser).await);
    assert_says(
        &provider.sign_in(&world, json!({})).await.1,
        403,
        "disabled",
    );
}

#[tokio::test]
async fn someone_from_the_provider_can_get_no_local_way_in() {
    let (provider, world) = start().await;
    let (browser, page) = provider.sign_in(&world, json!({})).await;
    let mut form = page.form("input[name=csrf]");
    form = form
        .set("new_password", PASSWORD)
        .set("new_password_again", PASSWORD);
    for route in ["password", "totp/new"] {
        form.action = world.url(&format!("{SECURITY}/{route}")).parse().unwrap();
        assert_says(
            &browser.submit(form.clone()).await,
            403,
            "signs in at a provider",
        );
    }
    assert_says(
        &world.browser().open_as("/account", "carol").await,
        422,
        "do not match",
    );
}

#[tokio::test]
async fn local_accounts_can_be_turned_off() {
    let (provider, world) = start().await;
    let (alice, late) = (world.browser(), world.browser());
    alice.open_as("/account", "alice").await;
    let form = late.open("/signin").await.form("[name=password]");

    let off = reconfigured(&world, "[sign_in]", "[sign_in]\npasswords = false").await;
    assert!(!is_signed_in(&alice.via(&off.address)).await);
    let form = form.set("username", "alice").set("password", PASSWORD);
    let page = late.via(&off.address).submit(form).await;
    assert_says(&page, 403, "Local accounts are turned off");
    assert!(page.find_form("[name=password]").is_none());
    assert_eq!(name(&provider.sign_in(&off, json!({})).await.1), "carol");
}

#[tokio::test]
async fn a_fresh_sign_in_at_the_provider_is_asked_for_and_checked() {
    let provider = Provider::start().await;
    let world = provider.world("fresh_above = { EUR = 500 }").await;
    let earlier = world.now().as_second() - 3600;
    for first in [json!({"auth_time": earlier}), json!({"auth_time": null})] {
        let (browser, _) = provider.sign_in(&world, first.clone()).await;
        let request = browser
            .open(&link_to(&world, json!([hotel(json!({}))])).await)
            .await;
        let again = browser.decide(&request, "approve").await;
        assert!(again.find_form("[name=password]").is_none());

        let trip = provider.visit(&world, &browser, &again, first).await;
        assert_eq!(
            (&*trip.asked["prompt"], &*trip.asked["max_age"]),
            ("login", "0")
        );
        assert_says(
            &browser.open(&trip.link()).await,
            403,
            "did not confirm that you signed in just now",
        );
        assert_says(
            &browser.decide(&request, "approve").await,
            200,
            "Sign in again",
        );

        let trip = provider.visit(&world, &browser, &again, json!({})).await;
        let page = browser.open(&trip.link()).await;
        assert_eq!(
            browser
                .decide(&page, "approve")
                .await
                .returned("code")
                .len(),
            43
        );
    }
}

#[tokio::test]
async fn another_account_can_be_chosen_but_cannot_stand_in_for_a_fresh_sign_in() {
    let (provider, world) = start().await;
    let (browser, _) = provider.sign_in(&world, json!({})).await;
    let dave = json!({"sub": "dave", "preferred_username": "dave"});
    let again = browser.open("/signin?again=yes").await;
    let trip = provider.visit(&world, &browser, &again, dave).await;
    assert_says(
        &browser.open(&trip.link()).await,
        403,
        "another person's account",
    );
    let page = browser.open(SECURITY).await;
    assert_eq!(name(&page), "carol");

    let page = browser.submit(page.form("footer button")).await;
    let left = browser
        .open(&page.attributes("a[href*=another]", "href")[0])
        .await;
    assert_eq!(left.returned("prompt"), "login");
}
