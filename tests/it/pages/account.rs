use serde_json::json;

use super::*;
use crate::support::booking;

#[tokio::test]
async fn the_tree_is_drawn_and_one_helper_is_withdrawn_in_two_taps() {
    let world = World::new().await;
    let (root, alice, hotels) = (
        world.approve(hotel(json!({}))).await,
        world.alice().await,
        world.hotels(),
    );
    let booker = root
        .hand_off(
            "booker",
            json!({"delegation": {"agents": ["searcher"], "max_depth": 1}}),
        )
        .await;
    let below = booker.hand_off("searcher", json!({})).await;
    let sibling = root.hand_off("searcher", json!({})).await;
    let page = grant_page(&world, &root).await;
    assert_eq!(
        page.texts(".tree > li > ul > li > .twig .row-title"),
        ["Hotel booker Live", "Hotel searcher Live"]
    );
    assert_eq!(
        page.texts(".tree li li li .twig > p")[2],
        "May: Search for rooms"
    );

    let question = follow(alice, &page, "Withdraw from Hotel booker").await;
    assert!(hotels.is_active(&booker).await);
    assert_eq!(
        confirm(alice, &question).await.texts("#stopped .row-title"),
        ["Hotel searcher"]
    );
    for (held, active) in [
        (&root, true),
        (&booker, false),
        (&below, false),
        (&sibling, true),
    ] {
        assert_eq!(hotels.is_active(held).await, active);
    }
    assert_eq!(
        grant_page(&world, &root).await.texts(".tree .badge"),
        ["Live", "Live", "Withdrawn", "Stopped"]
    );
}

#[tokio::test]
async fn withdrawing_never_reads_as_cancelling() {
    let world = World::new().await;
    let (root, alice, hotels) = (
        world.approve(hotel(json!({}))).await,
        world.alice().await,
        world.hotels(),
    );
    hotels
        .complete(&root, &booking(json!({"action": "hold"})))
        .await;
    hotels.attempt(&root, &booking(json!({}))).await.expect(201);

    let question = follow(
        alice,
        &alice.open("/account").await,
        "Withdraw Hotel booking",
    )
    .await;
    let done = confirm(alice, &question).await;
    assert_eq!(done.texts("h1"), ["Withdrawn: your grant to Trip planner"]);
    assert_eq!(
        done.texts("#in-flight .row-title"),
        ["Book a room, EUR 990.00 In flight"]
    );
    assert_eq!(
        done.texts("#completed .row-title"),
        ["Hold a room, EUR 990.00 Completed"]
    );
    assert!(
        !done
            .text()
            .to_lowercase()
            .replace("can be cancelled", "")
            .contains("cancelled")
    );
    assert_eq!(
        alice
            .open("/account")
            .await
            .texts("#ended .row-title .badge"),
        ["Withdrawn"]
    );
}

#[tokio::test]
async fn everything_is_withdrawn_in_two_taps_and_only_for_that_person() {
    let world = World::new().await;
    let (alice, agent) = (world.alice().await, world.agent("trip-agent"));
    let mine = [
        world.approve(hotel(json!({}))).await,
        world.approve(hotel(json!({}))).await,
    ];
    let code = world
        .browser()
        .approve(&agent.link(&json!([hotel(json!({}))]), &[]).await, "bob")
        .await
        .returned("code");
    let bobs = agent.held(&agent.redeem_code(&code, &[]).await);

    confirm(
        alice,
        &follow(alice, &alice.open("/account").await, "Withdraw everything").await,
    )
    .await;
    for (held, active) in [(&mine[0], false), (&mine[1], false), (&bobs, true)] {
        assert_eq!(world.hotels().is_active(held).await, active);
    }
}

#[tokio::test]
async fn an_unknown_stays_unknown_and_counted_when_it_is_written_off() {
    let world = World::new().await;
    let (root, alice, hotels) = (
        world.approve(hotel(json!({}))).await,
        world.alice().await,
        world.hotels(),
    );
    let hold = booking(json!({"action": "hold"}));
    hotels.attempt(&root, &hold).await.expect(201);
    world.advance(121);
    hotels
        .attempt(&root, &hold)
        .await
        .assert_refused("attempt_unresolved");

    let account = alice.open("/account").await;
    assert_eq!(account.texts("#unknown .badge"), ["Outcome unknown"]);
    assert!(!account.text().to_lowercase().contains("failed"));
    let grant = confirm(alice, &follow(alice, &account, "Stop waiting").await).await;
    assert_eq!(grant.texts("#activity .badge"), ["Outcome unknown"]);
    assert_says(&grant, &["you have stopped waiting for it", "1 of 2"]);
    hotels.attempt(&root, &hold).await.expect(201);
}

#[tokio::test]
async fn history_spans_grants_and_shows_a_reversal() {
    let world = World::new().await;
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let failed = hotels
        .attempt(&root, &booking(json!({})))
        .await
        .string("attempt_id");
    hotels
        .report(&failed, json!({"state": "failed"}))
        .await
        .expect(200);
    let booked = hotels
        .complete(
            &root.hand_off("booker", json!({})).await,
            &booking(json!({})),
        )
        .await;
    let cancelling = world.approve(cancellation("0")).await;
    hotels.complete(&cancelling, &cancel(&booked, "0")).await;

    let history = async |agent| {
        world
            .alice()
            .await
            .open(&format!("/account/agent?id={agent}"))
            .await
            .texts("#activity .badge")
    };
    assert_eq!(
        history("trip-agent").await,
        ["Completed", "Reversed", "Failed"]
    );
    assert_eq!(history("booker").await, ["Reversed"]);
}

#[tokio::test]
async fn the_receipt_reads_and_downloads_the_same() {
    let world = World::new().await;
    let (root, alice, hotels) = (
        world.approve(hotel(json!({}))).await,
        world.alice().await,
        world.hotels(),
    );
    hotels
        .attempt(&root, &booking(json!({"facts": {"rooms": 2}})))
        .await
        .expect(403);
    hotels.complete(&root, &booking(json!({}))).await;

    let page = follow(alice, &grant_page(&world, &root).await, "Receipt").await;
    let json = follow(alice, &page, "Download as JSON").await.reply;
    assert!(json.header("content-disposition").starts_with("attachment"));
    assert_eq!(
        json.json["attempts"],
        root.receipt().await.expect(200)["attempts"]
    );
    assert_says(
        &page,
        &[
            json.json["versions"][0]["hash"].as_str().unwrap(),
            "Reference: R-1.",
            "Example Hotels reported it as done",
            "the grant says at most 1 room, and this is 2 rooms",
            "Data shared: your name.",
            "Nothing more can be spent",
            "granted by alice",
            "What was not verified",
        ],
    );

    // The command is run as the page writes it, beside the page's two downloads.
    let folder = tempfile::tempdir().unwrap();
    let signed = follow(alice, &page, "Download, signed").await.reply;
    assert_eq!(signed.header("content-type"), "application/jwt");
    let name = signed
        .header("content-disposition")
        .split('"')
        .nth(1)
        .unwrap();
    std::fs::write(folder.path().join(name), &signed.text).unwrap();
    let keys = follow(alice, &page, "Download the keys").await.reply;
    let name = &page.attributes("#verify a", "download")[0];
    std::fs::write(folder.path().join(name), keys.text).unwrap();
    let command = page.texts("#verify code").concat();
    let mut verify = tokio::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
    let verify = verify
        .args(command.split(' ').skip(1))
        .current_dir(folder.path());
    let output = verify.output().await.unwrap();
    assert!(output.status.success(), "{output:?}");
}

#[tokio::test]
async fn nobody_else_can_see_or_touch_a_grant() {
    let world = World::new().await;
    let (root, bob) = (world.approve(hotel(json!({}))).await, world.browser());
    let attempt = world
        .hotels()
        .attempt(&root, &booking(json!({})))
        .await
        .string("attempt_id");
    world.advance(121);
    let own = bob.open_as("/account", "bob").await;
    assert_eq!(own.texts(".row-title").len(), 0);
    assert_eq!(
        bob.open("/account/agent?id=trip-agent")
            .await
            .texts(".row-title")
            .len(),
        0
    );

    let grant = format!("/account/grants/{}", root.grant);
    let receipts =
        ["", "/receipt", "/receipt.json", "/receipt.jwt"].map(|rest| format!("{grant}{rest}"));
    let changes = [
        format!("/account/withdraw/{}", root.delegation),
        format!("/account/attempts/{attempt}/write-off"),
    ];
    for route in receipts.iter().chain(&changes) {
        assert_eq!(bob.open(route).await.reply.status, 404, "{route}");
        let form = Form {
            action: world.url(route).parse().unwrap(),
            ..own.form("footer button")
        };
        assert_eq!(bob.submit(form).await.reply.status, 404, "{route}");
        assert_eq!(world.browser().open(route).await.texts("h1"), ["Sign in"]);
    }
    world
        .hotels()
        .attempt(&root, &booking(json!({})))
        .await
        .assert_refused("attempt_unresolved");
}

#[tokio::test]
async fn long_lists_are_paged_and_an_old_live_grant_stays_on_the_first_page() {
    let world = World::new().await;
    let (root, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    for _ in 0..31 {
        world
            .hotels()
            .attempt(&root, &booking(json!({"action": "search"})))
            .await
            .expect(201);
        world.approve(files()).await.withdraw().await.expect(200);
    }
    let counts = |page: &Page| {
        ["#live", "#ended", "#activity"].map(|list| page.texts(&format!("{list} .row-title")).len())
    };
    let (account, grant) = (
        alice.open("/account").await,
        grant_page(&world, &root).await,
    );
    assert_eq!((counts(&account), counts(&grant)), ([1, 30, 0], [0, 0, 30]));
    assert_eq!(
        counts(&follow(alice, &account, "Older grants").await),
        [1, 1, 0]
    );
    assert_eq!(
        counts(&follow(alice, &grant, "Older activity").await),
        [0, 0, 1]
    );
}
