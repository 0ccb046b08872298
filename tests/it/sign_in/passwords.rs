//! Changing a password, and the limits on guessing one.

use std::net::IpAddr;

use argon2::password_hash::PasswordHasher;
use mandated::authority::people;
use mandated::identity::local::{self, Step};
use mandated::identity::password::{self, Guess};

use super::{SECURITY, assert_says, form_to, is_signed_in, question};
use crate::support::{Browser, PASSWORD, Page, World};

pub async fn try_password(browser: &Browser, password: &str) -> Page {
    let form = browser
        .open("/signin?again=yes")
        .await
        .form("[name=password]");
    browser
        .submit(form.set("username", "alice").set("password", password))
        .await
}

pub async fn change(browser: &Browser, new: &str, again: &str) -> Page {
    let form = form_to(&browser.open(SECURITY).await, "/password");
    browser
        .submit(
            form.set("new_password", new)
                .set("new_password_again", again),
        )
        .await
}

#[tokio::test]
async fn a_new_password_ends_the_old_one_and_other_sessions() {
    let world = World::new().await;
    let [here, there, bob] = [(); 3].map(|()| world.browser());
    for (browser, name) in [(&here, "alice"), (&there, "alice"), (&bob, "bob")] {
        browser.open_as("/account", name).await;
    }
    assert_says(
        &change(&here, "a new one", "a new two").await,
        422,
        "differ",
    );
    assert_says(
        &change(&here, "short", "short").await,
        422,
        "8 to 1024 characters",
    );
    assert!(is_signed_in(&there).await);

    assert_says(
        &change(&here, " naïve pass ", " naïve pass ").await,
        200,
        "password is changed",
    );
    assert!(is_signed_in(&here).await && is_signed_in(&bob).await);
    assert!(!is_signed_in(&there).await);
    assert_says(&try_password(&there, PASSWORD).await, 422, "do not match");
    try_password(&there, " naïve pass ").await;
    assert!(is_signed_in(&there).await);
}

#[tokio::test]
async fn every_change_needs_a_fresh_sign_in() {
    let world = World::new().await;
    let browser = world.browser();
    super::codes::enrol(&world, &browser).await;
    let page = browser.open(SECURITY).await;
    let (no_app, new_codes) = (
        question(&browser, "/totp/remove").await,
        question(&browser, "/recovery").await,
    );
    world.advance(301);

    let mut removal = no_app.clone();
    removal.action = world
        .url("/account/security/passkey/remove")
        .parse()
        .unwrap();
    let forms = [
        form_to(&page, "/password"),
        form_to(&page, "/totp/new"),
        no_app,
        new_codes,
    ];
    for form in forms.into_iter().chain([removal]) {
        let form = form
            .set("new_password", "a new one")
            .set("new_password_again", "a new one");
        assert_eq!(browser.submit(form).await.texts("h1"), ["Sign in again"]);
    }
    let page = browser.open(SECURITY).await;
    assert_says(&page, 200, "Sign in again to make changes");
    assert!(page.texts("main form").is_empty());
    assert_says(
        &try_password(&browser, PASSWORD).await,
        200,
        "One more step",
    );
}

#[tokio::test]
async fn guesses_from_many_addresses_are_limited_and_a_known_browser_still_signs_in() {
    let world = World::new().await;
    let (known, bobs) = (world.browser(), world.browser());
    for (browser, name) in [(&known, "alice"), (&known, "bob"), (&bobs, "bob")] {
        let page = browser.open_as("/account", name).await;
        browser.submit(page.form("footer button")).await;
    }
    // Loopback is one source, so these go to the function behind the page.
    for host in 0..=40 {
        let guess = Guess {
            name: "Alice",
            password: "a guess",
            source: IpAddr::from([192, 0, 2, host]),
            marks: Vec::new(),
        };
        let step = local::with_password(&world.app.identity, "a stranger", &guess).await;
        assert_eq!(matches!(step, Ok(Step::Wrong)), host < 40);
    }
    assert_says(&try_password(&bobs, PASSWORD).await, 429, "Too many tries");
    try_password(&known, PASSWORD).await;
    assert!(is_signed_in(&known).await);

    for _ in 0..8 {
        assert_says(&try_password(&known, "a guess").await, 422, "do not match");
    }
    assert_says(&try_password(&known, PASSWORD).await, 429, "Too many tries");
    world.advance(3600);
    try_password(&bobs, PASSWORD).await;
    assert!(is_signed_in(&bobs).await);
}

#[tokio::test]
async fn a_change_that_came_too_late_is_said_not_to_have_been_made() {
    let world = World::new().await;
    let browser = world.browser();
    let form = form_to(&browser.open_as(SECURITY, "alice").await, "/password");
    world.advance(301);
    let form = form
        .set("new_password", "a new one")
        .set("new_password_again", "a new one");
    let again = browser.submit(form).await;
    assert_says(&again, 200, "Your change is not made yet");
    let back = browser
        .submit(again.form("[name=password]").set("password", PASSWORD))
        .await;
    assert_says(&back, 200, "Your change was not made");
}

#[tokio::test]
async fn only_the_same_person_can_show_that_it_is_still_they() {
    let world = World::new().await;
    let alice = world.alice().await;
    let form = alice
        .open("/signin?again=yes")
        .await
        .form("[name=password]");
    let page = alice
        .submit(form.set("username", "bob").set("password", PASSWORD))
        .await;
    assert_says(&page, 403, "another person's account");
    assert_eq!(alice.open(SECURITY).await.texts("#name"), ["alice"]);
    assert_eq!(world.database.count("sessions").await, 1);
}

#[tokio::test]
async fn a_new_password_from_an_operator_lifts_a_lock_out() {
    let world = World::new().await;
    for _ in 0..8 {
        try_password(&world.browser(), "a guess").await;
    }
    assert_says(
        &try_password(&world.browser(), PASSWORD).await,
        429,
        "Too many tries",
    );
    let hash = password::hash(&world.app.identity, "a new one")
        .await
        .unwrap();
    people::reset_password(&world.app.authority, "alice", &hash)
        .await
        .unwrap();
    assert_eq!(
        try_password(&world.browser(), "a new one").await.url.path(),
        "/account"
    );
}

#[tokio::test]
async fn a_password_is_the_same_in_either_unicode_form() {
    let (world, forms) = (
        World::new().await,
        ["caf\u{e9} au lait", "cafe\u{301} au lait"],
    );
    // Format 1 hashed a password as it was typed.
    let quick = argon2::Argon2::from(argon2::Params::new(8, 1, 1, None).unwrap());
    let as_typed = forms.map(|form| quick.hash_password(form.as_bytes()).unwrap().to_string());
    let new = password::hash(&world.app.identity, forms[1]).await.unwrap();
    for hash in as_typed.iter().chain([&new]) {
        people::reset_password(&world.app.authority, "alice", hash)
            .await
            .unwrap();
        for typed in forms {
            assert_eq!(
                try_password(&world.browser(), typed).await.url.path(),
                "/account"
            );
        }
    }
}
