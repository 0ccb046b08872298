use serde_json::json;

use super::*;
use crate::support::{PASSWORD, Setup};

async fn sign_in(browser: &Browser, route: &str, name: &str, password: &str) -> Page {
    let form = browser.open(route).await.form("input[name=password]");
    browser
        .submit(form.set("username", name).set("password", password))
        .await
}

#[tokio::test]
async fn a_wrong_password_and_an_unknown_name_get_the_same_answer() {
    let world = World::new().await;
    for name in ["alice", "nobody", "a\0\"><b>"] {
        let page = sign_in(&world.browser(), "/account", name, "wrong").await;
        assert_eq!(page.reply.status, 422);
        assert_eq!(
            page.texts("[role=alert]"),
            ["That user name and password do not match."]
        );
    }
    let page = sign_in(&world.browser(), "/account", " Alice ", PASSWORD).await;
    assert_eq!(page.texts("h1"), ["Your account"]);
}

#[tokio::test]
async fn guessing_is_throttled_for_a_while() {
    let (world, mut statuses) = (World::new().await, Vec::new());
    for password in ["wrong"; 8].into_iter().chain([PASSWORD]) {
        statuses.push(
            sign_in(&world.browser(), "/account", "alice", password)
                .await
                .reply
                .status,
        );
    }
    assert_eq!(statuses[7..], [422, 429]);
    world.advance(901);
    assert_eq!(
        sign_in(&world.browser(), "/account", "alice", PASSWORD)
            .await
            .reply
            .status,
        200
    );
}

#[tokio::test]
async fn signing_in_never_leads_to_another_site() {
    let world = World::new().await;
    for next in [
        "https://other.example",
        "//other.example",
        "@other.example",
        ".other.example",
        "/%5Cother.example",
        "/%0D%0Aa:b",
    ] {
        let page = sign_in(
            &world.browser(),
            &format!("/signin?next={next}"),
            "alice",
            PASSWORD,
        )
        .await;
        assert!(
            page.url.as_str().starts_with(&format!("{}/", world.issuer)),
            "{}",
            page.url
        );
        assert_ne!(page.reply.status, 303, "{next}");
    }
}

#[tokio::test]
async fn a_session_gets_a_new_cookie_which_signing_out_ends() {
    let (world, pair) = (World::new().await, |reply: &Reply| {
        reply
            .header("set-cookie")
            .split(';')
            .next()
            .unwrap()
            .to_owned()
    });
    let page = world.browser().open("/signin").await;
    let (before, form) = (pair(&page.reply), page.form("input[name=password]"));
    let form = form.set("username", "alice").set("password", PASSWORD);
    let signed_in = Reply::of(
        world
            .http
            .post(form.action)
            .header("cookie", &before)
            .form(&form.fields),
    )
    .await;
    let (after, flags) = (pair(&signed_in), signed_in.header("set-cookie"));
    assert!(
        flags.contains("HttpOnly") && flags.contains("SameSite=Lax"),
        "{flags}"
    );

    let account = async |cookie: &str| {
        let header =
            reqwest::header::HeaderValue::from_bytes(format!("other=é; {cookie}").as_bytes())
                .unwrap();
        Reply::of(
            world
                .http
                .get(world.url("/account"))
                .header("cookie", header),
        )
        .await
    };
    assert_eq!(account(&before).await.status, 303);
    let page = Page {
        url: page.url,
        reply: account(&after).await,
    };
    let form = page.form("footer button");
    Reply::of(
        world
            .http
            .post(form.action)
            .header("cookie", &after)
            .form(&form.fields),
    )
    .await
    .expect(303);
    assert_eq!(account(&after).await.status, 303);
}

#[tokio::test]
async fn a_forged_form_changes_nothing() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    let form = asked.page.form(APPROVE).set("decision", "approve");
    for header in [
        ("origin", "https://other.example"),
        ("origin", "null"),
        ("sec-fetch-site", "same-site"),
    ] {
        assert_eq!(
            asked
                .browser
                .submit_with(form.clone(), &[header])
                .await
                .reply
                .status,
            403
        );
    }
    let bob = world.browser();
    bob.open_as("/account", "bob").await;
    for (browser, form) in [
        (&asked.browser, untick(form.clone(), "csrf")),
        (&bob, form.clone()),
        (&world.browser(), form.clone()),
    ] {
        assert_eq!(browser.submit(form).await.reply.status, 403);
    }
    assert_eq!(world.database.count("grants").await, 0);

    // A script that fills in forms sends neither header.
    asked.browser.submit_with(form, &[]).await.returned("code");
}

#[tokio::test]
async fn a_sign_in_form_works_only_in_the_browser_that_was_shown_it() {
    let world = World::new().await;
    let form = world
        .browser()
        .open("/signin")
        .await
        .form("input[name=password]");
    let page = world
        .browser()
        .submit(form.set("username", "bob").set("password", PASSWORD))
        .await;
    assert_eq!(
        (page.reply.status, page.reply.header("set-cookie")),
        (403, "")
    );
}

#[tokio::test]
async fn a_session_that_ended_leads_back_to_the_same_page() {
    let world = World::new().await;
    let page = world.alice().await.open("/account/withdraw").await;
    world.advance(13 * 3600);
    let browser = world.alice().await;
    let again = confirm(browser, &page).await;
    assert_eq!(
        browser
            .open_as(again.url.as_str(), "alice")
            .await
            .texts("h1"),
        ["Withdraw everything?"]
    );
}

#[tokio::test]
async fn every_page_is_uncached_unframed_and_loads_only_from_us() {
    let world = World::start(Setup {
        path: "/auth",
        ..Setup::default()
    })
    .await;
    let asked = Asked::hotel(&world, json!({})).await;
    let mut pages = vec![asked.page, world.browser().open("/account").await];
    for route in [
        "/account",
        "/account/inbox",
        "/device",
        "/consent/none",
        "/consent/%00",
        "/authorize",
        "/approvals/x",
    ] {
        pages.push(asked.browser.open(route).await);
    }
    for Page { url, reply } in &pages {
        let policy = reply.header("content-security-policy");
        assert!(
            policy.starts_with("default-src 'none'") && policy.contains("frame-ancestors 'none'"),
            "{url}"
        );
        let headers =
            ["cache-control", "x-frame-options", "referrer-policy"].map(|name| reply.header(name));
        assert_eq!(headers, ["no-store", "DENY", "same-origin"]);
        assert!(reply.status < 500, "{url}");
    }
    // That directive would stop the redirects that take the answer to the agent.
    assert!(
        !pages[0]
            .reply
            .header("content-security-policy")
            .contains("form-action")
    );
    for page in &pages {
        for address in [
            page.attributes("link", "href"),
            page.attributes("img", "src"),
        ]
        .concat()
        {
            assert!(address.starts_with("/auth/"), "{address}");
            Reply::of(world.http.get(page.url.join(&address).unwrap()))
                .await
                .expect(200);
        }
    }
}
