//! A second press of a button whose first answer held secrets or a session, and was lost.

use futures_util::future::join_all;

use super::codes::{enrol, half_way, works};
use super::passwords::try_password;
use super::{SECURITY, assert_says, form_to, is_signed_in, question};
use crate::support::{Browser, Form, Page, World};

/// Sends `form` twice at once through two nodes, then once more, all with the cookies of before.
async fn pressed_again(world: &World, browser: &Browser, form: Form) -> Vec<(Browser, Page)> {
    let other = world.another_node().await;
    let [a, b, late] = [(); 3].map(|()| browser.snapshot());
    let b = b.via(&other.address);
    let mut pages = join_all([a.submit(form.clone()), b.submit(form.clone())]).await;
    pages.push(late.submit(form).await);
    [a, b.via(&world.address), late]
        .into_iter()
        .zip(pages)
        .collect()
}

#[track_caller]
fn the_same_codes(answers: &[(Browser, Page)]) -> Vec<String> {
    let codes = answers[0].1.texts(".secrets li");
    assert_eq!(codes.len(), 10, "{}", answers[0].1.text());
    assert!(
        answers
            .iter()
            .all(|(_, page)| page.texts(".secrets li") == codes)
    );
    codes
}

#[tokio::test]
async fn turning_an_app_on_and_making_new_codes_show_the_codes_that_work() {
    let (world, url) = (World::new().await, "a[href^=otpauth]");
    let browser = world.browser();
    let page = browser
        .submit(form_to(
            &browser.open_as(SECURITY, "alice").await,
            "/totp/new",
        ))
        .await;
    let app = totp_rs::Totp::from_url(&page.attributes(url, "href")[0]).unwrap();
    let code = format!(
        "Code: {}",
        app.generate(world.now().as_second().unsigned_abs())
    );
    let form = page.form("[name=code]").set("code", &code);
    let first = the_same_codes(&pressed_again(&world, &browser, form).await);
    assert!(works(&world, &first[0]).await);

    let form = question(&browser, "/recovery").await;
    let second = the_same_codes(&pressed_again(&world, &browser, form.clone()).await);
    assert!(works(&world, &second[0]).await && !works(&world, &first[1]).await);

    // Whoever uses the browser after its person has signed out sees no codes.
    browser
        .submit(browser.open(SECURITY).await.form("footer button"))
        .await;
    assert_eq!(browser.submit(form).await.texts("h1"), ["Sign in"]);
}

#[tokio::test]
async fn the_code_step_signs_in_and_spends_one_code() {
    let world = World::new().await;
    let alice = enrol(&world, &world.browser()).await;
    let (browser, page) = half_way(&world).await;
    let form = page.form("[name=code]").set("code", &alice.recovery[0]);
    for (browser, page) in pressed_again(&world, &browser, form).await {
        assert_eq!(page.url.path(), "/account");
        assert_says(&browser.open(SECURITY).await, 200, "9 codes left");
    }
}

#[tokio::test]
async fn a_password_change_ends_signed_in_and_says_that_it_was_made() {
    let world = World::new().await;
    let browser = world.browser();
    let form = form_to(&browser.open_as(SECURITY, "alice").await, "/password");
    let form = form
        .set("new_password", "a new one")
        .set("new_password_again", "a new one");
    for (browser, page) in pressed_again(&world, &browser, form).await {
        assert_says(&page, 200, "Your password is changed");
        assert!(is_signed_in(&browser).await);
    }
    assert_eq!(
        try_password(&world.browser(), "a new one").await.url.path(),
        "/account"
    );
}
