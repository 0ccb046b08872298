//! Replacing `key_file`, and going on without it.

use serde_json::json;

use super::{is_signed_in, run, signed_receipt, verify};
use crate::sign_in::codes::{enrol, works};
use crate::support::{World, hotel};

#[tokio::test]
async fn a_new_key_file_takes_over_with_nothing_lost() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let (app, receipt) = (
        enrol(&world, &world.browser()).await,
        signed_receipt(&world, &held).await,
    );
    run(&world, "key reseal")
        .await
        .assert_fails("previous_key_file");

    let file = std::fs::read_to_string(world.config_file()).unwrap();
    let write =
        |head: &str| std::fs::write(world.config_file(), format!("{head}\n{file}")).unwrap();
    write("key_file = 'new.key'\nprevious_key_file = 'mandated.key'");
    assert!(run(&world, "key reseal").await.ok().starts_with("Made"));
    // During the rolling restart, old and new nodes both work.
    let between = world.another_node().await;
    assert!(works(&world, &app.recovery[0]).await && works(&between, &app.recovery[1]).await);
    assert_eq!(run(&world, "key reseal --json").await.json()["resealed"], 3);
    assert_eq!(run(&world, "key reseal --json").await.json()["resealed"], 0);

    write("key_file = 'new.key'");
    let after = world.another_node().await;
    assert!(works(&after, &app.recovery[2]).await && works(&after, &app.code(1)).await);
    for receipt in [receipt, signed_receipt(&after, &held).await] {
        verify(&after, &receipt).await.ok();
    }
    write("");
    run(&world, "key rotate")
        .await
        .assert_fails("not the one that sealed");
}

#[tokio::test]
async fn without_the_key_file_commands_work_and_a_reset_goes_on() {
    let world = World::new().await;
    let (kept, ended) = (
        world.approve(hotel(json!({}))).await,
        world.approve(hotel(json!({}))).await,
    );
    let (app, receipt) = (
        enrol(&world, &world.browser()).await,
        signed_receipt(&world, &kept).await,
    );
    run(&world, "key reset --yes")
        .await
        .assert_fails("`key_file` works");
    let key_file = world.database.folder().join("mandated.key");
    std::fs::remove_file(&key_file).unwrap();

    run(&world, &format!("grant withdraw {}", ended.grant))
        .await
        .ok();
    assert!(!world.hotels().is_active(&ended).await);
    assert!(run(&world, "audit").await.ok().contains(&ended.grant));
    for line in [
        "serve",
        "key rotate",
        &format!("receipt show {} --signed", kept.grant),
    ] {
        run(&world, line).await.assert_fails("mandated key reset");
    }
    run(&world, "key reset").await.assert_fails("--yes");
    assert!(!key_file.exists());

    assert_eq!(
        run(&world, "key reset --yes --json").await.json()["need_new_factors"],
        json!(["alice"])
    );
    let after = world.another_node().await;
    assert!(
        after
            .hotels()
            .is_active(&kept.on(&after).refreshed(&[]).await)
            .await
    );
    for receipt in [receipt, signed_receipt(&after, &kept).await] {
        verify(&after, &receipt).await.ok();
    }
    // Alice's second factor is gone, but her password alone does not take its place.
    assert!(!works(&after, &app.code(1)).await && !works(&after, &app.recovery[0]).await);
    run(&world, "user reset-factors alice").await.ok();
    let browser = after.browser();
    browser.open_as("/account", "alice").await;
    assert!(is_signed_in(&browser).await);
}
