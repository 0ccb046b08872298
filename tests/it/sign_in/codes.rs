//! Codes from an authenticator app, and recovery codes.

use futures_util::future::join_all;
use mandated::store::Read;
use totp_rs::Totp;

use super::passwords::{change, try_password};
use super::{SECURITY, assert_says, form_to, is_signed_in, question};
use crate::support::{Browser, PASSWORD, Page, World};

pub struct Enrolled {
    app: Totp,
    pub recovery: Vec<String>,
    /// When the app showed the code that turned it on.
    at: u64,
}

impl Enrolled {
    pub fn code(&self, steps_later: u64) -> String {
        self.app.generate(self.at + 30 * steps_later).to_string()
    }
}

/// Signs alice in and sets up her app.
pub async fn enrol(world: &World, browser: &Browser) -> Enrolled {
    let page = browser.open_as(SECURITY, "alice").await;
    let page = browser.submit(form_to(&page, "/totp/new")).await;
    let app = Totp::from_url(&page.attributes("a[href^=otpauth]", "href")[0]).unwrap();
    assert_eq!(
        page.texts("#key")[0].replace(' ', ""),
        app.secret().to_base32()
    );
    let qr = browser
        .open(&page.attributes("img.qr", "src")[0])
        .await
        .reply;
    assert_eq!(qr.header("content-type"), "image/svg+xml");
    assert_eq!(qr.header("cache-control"), "no-store");
    assert_says(
        &give(browser, &page, "12345").await,
        422,
        "That code is wrong",
    );

    let at = world.now().as_second().unsigned_abs();
    let saved = give(browser, &page, &app.generate(at).to_string()).await;
    Enrolled {
        app,
        recovery: saved.texts(".secrets li"),
        at,
    }
}

async fn give(browser: &Browser, page: &Page, code: &str) -> Page {
    browser
        .submit(page.form("[name=code]").set("code", code))
        .await
}

/// A new browser that has given alice's password.
pub async fn half_way(world: &World) -> (Browser, Page) {
    let browser = world.browser();
    let page = browser.open_as("/account", "alice").await;
    assert_eq!(page.texts("h1"), ["One more step"]);
    (browser, page)
}

pub async fn works(world: &World, code: &str) -> bool {
    let (browser, page) = half_way(world).await;
    give(&browser, &page, code).await;
    is_signed_in(&browser).await
}

/// Sends one code from many browsers at once, through two nodes. Returns the statuses, sorted.
async fn race(world: &World, code: &str, racers: usize) -> Vec<u16> {
    let nodes = [world.clone(), world.another_node().await];
    let waiting = join_all(nodes.iter().cycle().take(racers).map(half_way)).await;
    let pages = join_all(
        waiting
            .iter()
            .map(|(browser, page)| give(browser, page, code)),
    )
    .await;
    let mut statuses: Vec<_> = pages.iter().map(|page| page.reply.status).collect();
    statuses.sort_unstable();
    statuses
}

#[tokio::test]
async fn a_password_is_not_enough_and_no_step_is_accepted_twice() {
    let world = World::new().await;
    let alice = enrol(&world, &world.browser()).await;
    assert!(!is_signed_in(&half_way(&world).await.0).await);
    assert!(!works(&world, &alice.code(0)).await);
    assert!(!works(&world, &alice.code(9)).await);

    world.advance(90);
    let (front, back) = (&alice.code(4)[..3], &alice.code(4)[3..]);
    assert!(works(&world, &format!(" {front} {back} ")).await);
    assert!(!works(&world, &alice.code(4)).await);
    assert!(!works(&world, &alice.code(3)).await);
}

#[tokio::test]
async fn one_of_many_racing_with_the_same_code_gets_in() {
    let world = World::new().await;
    let alice = enrol(&world, &world.browser()).await;
    for code in [&alice.code(1), &alice.recovery[0]] {
        assert_eq!(race(&world, code, 6).await, [200, 422, 422, 422, 422, 422]);
    }
}

#[tokio::test]
async fn racing_guesses_cannot_outrun_their_limit_or_block_a_recovery_code() {
    let world = World::new().await;
    let alice = enrol(&world, &world.browser()).await;
    assert_eq!(
        race(&world, "1", 12).await,
        [[422; 5].as_slice(), &[429; 7]].concat()
    );
    assert!(!works(&world, &alice.code(1)).await);
    assert!(works(&world, &alice.recovery[0]).await);
    world.advance(900);
    assert!(works(&world, &alice.code(31)).await);

    for _ in 0..3 {
        assert_eq!(race(&world, "1", 5).await, [422; 5]);
        world.advance(900);
    }
    assert_eq!(race(&world, "1", 1).await, [429]);
}

#[tokio::test]
async fn recovery_codes_work_once_and_can_be_replaced() {
    let (world, typed) = (World::new().await, |code: &str| {
        code.to_uppercase().replace('-', " ")
    });
    let browser = world.browser();
    let old = enrol(&world, &browser).await.recovery;
    assert!(works(&world, &typed(&old[0])).await);
    assert!(!works(&world, &old[0]).await);

    let page = browser.open(SECURITY).await;
    assert_says(&page, 200, "9 codes left");
    let in_another_tab = question(&browser, "/recovery").await;
    let new = browser
        .submit(question(&browser, "/recovery").await)
        .await
        .texts(".secrets li");
    assert_says(
        &browser.submit(in_another_tab).await,
        422,
        "stay as they are",
    );
    assert!(!works(&world, &old[1]).await);
    assert!(works(&world, &new[9]).await);

    let page = browser
        .submit(question(&browser, "/totp/remove").await)
        .await;
    assert!(page.texts("#recovery").is_empty());
    assert_eq!(
        try_password(&world.browser(), PASSWORD).await.url.path(),
        "/account"
    );
}

#[tokio::test]
async fn the_store_holds_no_secret_or_code() {
    let world = World::new().await;
    let alice = enrol(&world, &world.browser()).await;
    let mut db = world.app.store.read().await.unwrap();
    let rows = db
        .fetch("SELECT record FROM factors", Vec::new())
        .await
        .unwrap();
    let stored = rows[0].text(0).unwrap().replace('-', "");
    assert!(!stored.contains(&alice.app.secret().to_base32()));
    assert!(
        alice
            .recovery
            .iter()
            .all(|code| !stored.contains(&code.replace('-', "")))
    );
}

#[tokio::test]
async fn the_second_step_is_one_browsers_and_ends_with_time_or_a_new_password() {
    let world = World::new().await;
    let browser = world.browser();
    let alice = enrol(&world, &browser).await;
    let (waiting, page) = half_way(&world).await;
    assert_eq!(
        world.browser().open(page.url.as_str()).await.url.path(),
        "/signin"
    );

    change(&browser, PASSWORD, PASSWORD).await;
    assert_says(
        &give(&waiting, &page, &alice.recovery[0]).await,
        400,
        "Sign in again",
    );

    let (waiting, page) = half_way(&world).await;
    world.advance(601);
    assert_says(
        &give(&waiting, &page, &alice.recovery[0]).await,
        400,
        "took too long",
    );
    mandated::server::jobs::clean_up(&world.app).await.unwrap();
    let mut db = world.app.store.read().await.unwrap();
    assert!(
        db.fetch("SELECT digest FROM tickets", Vec::new())
            .await
            .unwrap()
            .is_empty()
    );
}

#[tokio::test]
async fn an_operator_resets_someones_factors() {
    let world = World::new().await;
    let browser = world.browser();
    enrol(&world, &browser).await;
    assert!(
        !world
            .command(&["user", "reset-factors", "nobody"])
            .await
            .status
            .success()
    );
    assert!(
        world
            .command(&["user", "reset-factors", "Alice"])
            .await
            .status
            .success()
    );
    assert!(!is_signed_in(&browser).await);
    assert_says(&browser.open_as(SECURITY, "alice").await, 200, "It is off");
}

#[tokio::test]
async fn recovery_codes_do_not_run_out_unannounced() {
    let world = World::new().await;
    let browser = world.browser();
    let alice = enrol(&world, &browser).await;
    for (used, code) in alice.recovery.iter().enumerate() {
        let (browser, page) = half_way(&world).await;
        let title = match 9 - used {
            4.. => "Your account".to_owned(),
            0 => "You have no recovery codes left".to_owned(),
            1 => "You have only 1 recovery code left".to_owned(),
            left => format!("You have only {left} recovery codes left"),
        };
        assert_eq!(give(&browser, &page, code).await.texts("h1"), [title]);
    }
    assert_says(
        &browser.open("/account").await,
        200,
        "no recovery codes left",
    );
}
