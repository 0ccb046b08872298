//! What the pages say once something has ended, and what stays ended.

use serde_json::json;

use super::*;
use crate::support::booking;

async fn badges(world: &World, held: &Held) -> Vec<String> {
    grant_page(world, held).await.texts(".tree .badge")
}

#[tokio::test]
async fn what_was_completed_stays_completed_and_cannot_be_amended() {
    for how in ["one", "everything", "offboard"] {
        let world = World::new().await;
        let (root, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
        root.hand_off("searcher", json!({})).await;
        world
            .hotels()
            .complete(
                &root.hand_off("booker", json!({})).await,
                &booking(json!({})),
            )
            .await;
        match how {
            "one" => {
                let done = confirm(alice, &withdrawal_page(&world, &root).await).await;
                assert_says(
                    &done,
                    &["Completed: your grant", "can no longer be changed"],
                );
            }
            "everything" => drop(confirm(alice, &alice.open("/account/withdraw").await).await),
            _ => assert!(
                world
                    .command(&["user", "offboard", "alice"])
                    .await
                    .status
                    .success()
            ),
        }
        let receipt = root
            .on(&world.another_node().await)
            .receipt()
            .await
            .expect(200);
        let helpers = &receipt["delegation"]["children"];
        assert_eq!(
            [
                &receipt["state"],
                &helpers[0]["state"],
                &helpers[1]["state"]
            ],
            ["completed"; 3],
            "{how}"
        );
        let again = root
            .agent
            .push(&json!([hotel(json!({}))]), &replacing(&root))
            .await;
        again.assert_error(400, "invalid_grant_id");
        if how != "offboard" {
            assert_eq!(badges(&world, &root).await, ["Completed"; 3]);
            assert!(!grant_page(&world, &root).await.text().contains("Withdraw"));
        }
    }
}

#[tokio::test]
async fn what_was_withdrawn_stays_withdrawn_when_the_job_is_later_completed() {
    let world = World::new().await;
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    root.hand_off("searcher", json!({}))
        .await
        .withdraw()
        .await
        .expect(200);
    hotels.complete(&root, &booking(json!({}))).await;
    assert_eq!(badges(&world, &root).await, ["Completed", "Withdrawn"]);

    let late = world.approve(hotel(json!({}))).await;
    let id = hotels
        .attempt(&late, &booking(json!({})))
        .await
        .string("attempt_id");
    late.withdraw().await.expect(200);
    hotels
        .report(&id, json!({"state": "confirmed"}))
        .await
        .expect(200);
    assert_eq!(badges(&world, &late).await, ["Withdrawn"]);
}

#[tokio::test]
async fn an_amendment_does_not_revive_a_completed_helper() {
    let world = World::new().await;
    let (root, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    let (first, idle) = (
        root.hand_off("booker", json!({})).await,
        root.hand_off("booker", json!({})).await,
    );
    hotels.complete(&first, &booking(json!({}))).await;

    let more = json!({"limits": {"count": {"book": 2}, "total": eur("2100")}});
    let asked = amending(&world, &root, more).await;
    let root = asked.bind(&asked.page).await;
    assert_eq!(
        badges(&world, &root).await,
        ["Live", "Completed", "Completed"]
    );
    assert_eq!(hotels.attempt(&idle, &booking(json!({}))).await.status, 403);
    hotels
        .complete(
            &root.hand_off("booker", json!({})).await,
            &booking(json!({})),
        )
        .await;
}

#[tokio::test]
async fn a_helper_that_the_person_withdrew_stays_out_of_the_grant() {
    let world = World::new().await;
    let (root, alice) = (world.approve(hotel(json!({}))).await, world.alice().await);
    let work = json!([{"type": "hotel_booking", "actions": ["search"], "task": "Again", "deliverable": "Rooms"}]);
    // A parent that withdraws its own helper may use it again.
    root.hand_off("booker", json!({}))
        .await
        .withdraw()
        .await
        .expect(200);
    let booker = root.hand_off("booker", json!({})).await;
    root.hand_off("booker", json!({"task": "Its other job"}))
        .await;

    let done = confirm(alice, &withdrawal_page(&world, &booker).await).await;
    assert_says(&done, &["Hotel booker cannot be handed new work"]);
    assert!(done.texts("#other-work li")[0].contains("Its other job"));
    let refusal = root
        .on(&world.another_node().await)
        .offer(&world.agent("booker"), &work)
        .await;
    refusal.assert_error(400, "invalid_request");
    assert!(refusal.string("error_description").contains("withdrawn"));
    root.offer(&world.agent("searcher"), &work)
        .await
        .expect(200);

    let asked = amending(&world, &root, json!({"max_rooms": 2})).await;
    assert_says(&asked.page, &["You withdrew work from Hotel booker"]);
    let root = asked.bind(&asked.page).await;
    root.offer(&world.agent("booker"), &work).await.expect(400);
    world
        .approve(hotel(json!({})))
        .await
        .hand_off("booker", json!({}))
        .await;
}

#[tokio::test]
async fn unticking_all_of_an_amendment_offers_to_keep_or_withdraw_the_grant() {
    for (decision, stays) in [("deny", true), ("withdraw", false)] {
        let world = World::new().await;
        let held = world.approve(hotel(json!({}))).await;
        let asked = amending(&world, &held, json!({"max_rooms": 2})).await;
        let page = asked
            .press(|form| form.without(|name, _| name.starts_with("0.actions")))
            .await;
        assert_eq!(
            page.texts("[name=decision]"),
            ["Keep the grant as it was", "Withdraw the grant"]
        );
        assert!(!page.text().contains("Removed"));

        assert_eq!(
            asked
                .browser
                .decide(&page, decision)
                .await
                .returned("error"),
            "access_denied"
        );
        assert_eq!(world.hotels().is_active(&held).await, stays);
        let closing = if stays {
            "keeps what you had granted"
        } else {
            "has been withdrawn"
        };
        assert_says(&asked.browser.open(page.url.as_str()).await, &[closing]);
    }
}

#[tokio::test]
async fn a_closing_page_says_how_things_stand_now() {
    let world = World::new().await;
    let asked = Asked::hotel(&world, json!({})).await;
    let held = asked.bind(&asked.page).await;
    let late = asked.browser.decide(&asked.page, "deny").await;
    assert_eq!(late.texts("h1"), ["It is too late to deny this"]);

    confirm(
        &asked.browser,
        &follow(&asked.browser, &late, "Withdraw the grant").await,
    )
    .await;
    assert!(!world.hotels().is_active(&held).await);
    let closing = asked.browser.open(asked.page.url.as_str()).await;
    assert_says(&closing, &["The grant has been withdrawn"]);
    assert!(!closing.text().contains("carry on"));
}

#[tokio::test]
async fn where_only_deny_can_work_nothing_else_is_offered() {
    for cause in ["expired", "withdrawn", "ceiling"] {
        let world = World::new().await;
        let held = world.approve(hotel(json!({}))).await;
        let asked = amending(&world, &held, json!({"expires_at": world.now().plus(60)})).await;
        match cause {
            "expired" => world.advance(61),
            "withdrawn" => drop(held.withdraw().await.expect(200)),
            _ => {
                let nothing =
                    |form: Form| form.without(|name, _| name.starts_with("hotel_booking.actions"));
                save_ceiling(&world, "trip-agent", nothing).await;
            }
        }
        let page = asked.press(|form| form).await;
        assert_eq!(page.texts("main button"), ["Deny"], "{cause}");
        assert_eq!(
            asked.browser.decide(&page, "deny").await.returned("error"),
            "access_denied"
        );
    }
}

#[tokio::test]
async fn a_part_whose_time_has_passed_is_left_out_and_the_rest_can_be_approved() {
    let world = World::new().await;
    let soon = hotel(json!({"expires_at": world.now().plus(60)}));
    let asked = Asked::new(&world, json!([soon, files()]), &[]).await;
    world.advance(61);
    let review = asked.press(|form| form).await;
    assert_says(
        &review,
        &["has passed, so it is left out", "This allows no spending"],
    );
    assert_eq!(
        asked.bind(&review).await.response["authorization_details"][0]["type"],
        "file_access"
    );
}

#[tokio::test]
async fn no_page_shows_an_id_a_code_or_a_backtick() {
    let world = World::new().await;
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    for patch in [
        json!({"action": "demolish"}),
        json!({"facts": {"city": null}}),
        json!({"facts": {"rooms": "many"}}),
        json!({"data": {"disclose": ["person.passport"]}}),
    ] {
        hotels.attempt(&held, &booking(patch)).await.expect(403);
    }
    hotels.complete(&held, &booking(json!({}))).await;
    hotels.attempt(&held, &booking(json!({}))).await.expect(403);
    let asked = Asked::new(
        &world,
        json!([held.response["authorization_details"][0], files()]),
        &replacing(&held),
    )
    .await;

    let receipt = asked
        .browser
        .open(&format!("/account/grants/{}/receipt", held.grant))
        .await;
    assert_says(
        &receipt,
        &["You had not allowed this data: your passport details."],
    );
    let lost = Reply::of(
        world
            .http
            .get(world.url("/account/typo"))
            .header("accept", "text/html"),
    )
    .await;
    let texts = [
        receipt.texts("#refusals").concat(),
        asked.press(|form| untick(form, "0.keep")).await.text(),
        asked.browser.open("/consent/none").await.text(),
        Page {
            url: receipt.url,
            reply: lost,
        }
        .text(),
    ];
    for text in texts {
        assert!(
            !text.contains(['`', '_', '{']) && !text.contains("person."),
            "{text}"
        );
    }
}
