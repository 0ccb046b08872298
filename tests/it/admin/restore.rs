//! Backups, and the step that follows a restore.

use serde_json::json;

use super::{edit_config, is_signed_in, run, run_in, signed_receipt, unknown_booking, verify};
use crate::support::{Reply, World, booking, hotel};

#[tokio::test]
async fn the_step_after_a_restore_ends_all_that_gives_access_on_a_running_node() {
    let world = World::new().await;
    let (hotels, agent) = (world.hotels(), world.agent("trip-agent"));
    let root = world.approve(hotel(json!({"confirm": ["book"]}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    hotels
        .attempt(&root, &booking(json!({})))
        .await
        .assert_refused("approval_required");
    let (unresolved, attempt) = unknown_booking(&world).await;
    let browser = world.browser();
    let link = agent.link(&json!([hotel(json!({}))]), &[]).await;
    let code = browser.approve(&link, "alice").await.returned("code");
    let client_token = agent
        .post("/token", &[("grant_type", "client_credentials")])
        .await
        .string("access_token");
    let status = async || {
        let url = world.url(&format!("/delegations/{}", root.delegation));
        let proof = agent.proof("GET", &url, Some(&client_token));
        let request = world
            .http
            .get(url)
            .header("authorization", format!("DPoP {client_token}"));
        Reply::of(request.header("dpop", proof)).await
    };
    status().await.expect(200);

    run(&world, "after-restore").await.assert_fails("--yes");
    assert!(hotels.is_active(&booker).await);
    let ran = run(&world, "after-restore --yes --json").await;
    assert!(ran.err.contains("disabled since"), "{}", ran.err);
    assert_eq!(ran.json()["grants_ended"], 3);

    assert!(!hotels.is_active(&root).await && !hotels.is_active(&booker).await);
    root.try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
    agent
        .redeem_code(&code, &[])
        .await
        .assert_error(400, "invalid_grant");
    status().await.assert_error(401, "invalid_token");
    assert!(!is_signed_in(&browser).await);
    let ended = root.status().await.expect(200);
    assert_eq!(ended["withdrawn"]["cause"], "restore");
    assert_eq!(ended["approvals"][0]["state"], "expired");
    let receipt = unresolved.receipt().await.expect(200);
    assert_eq!(
        (
            &receipt["possibly_incomplete"],
            &receipt["attempts"][0]["state"]
        ),
        (&json!(true), &json!("unknown"))
    );
    hotels
        .report(&attempt, json!({"state": "confirmed"}))
        .await
        .expect(200);

    world.advance(5);
    let fresh = world.approve(hotel(json!({}))).await;
    assert!(hotels.is_active(&fresh).await);
    assert_eq!(
        fresh.receipt().await.expect(200).get("possibly_incomplete"),
        None
    );
}

#[tokio::test]
async fn a_restored_backup_revives_nothing_and_keeps_later_keys() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let backed_up = run(&world, "backup monday.db").await;
    if !world.database.is_sqlite() {
        backed_up.assert_fails("pg_dump");
        return run(&world, "restore monday.db")
            .await
            .assert_fails("mandated after-restore");
    }
    backed_up.ok();
    run(&world, "backup monday.db")
        .await
        .assert_fails("already exists");
    run(&world, "restore monday.db")
        .await
        .assert_fails("stop the server first");
    world.hotels().complete(&held, &booking(json!({}))).await;
    run(&world, "key rotate --notice 5m").await.ok();
    world.advance(400);
    let receipt = signed_receipt(&world, &held).await;

    // This process keeps its database open, so the story goes on in a copy of it.
    let folder = world.database.folder();
    world.retire().await;
    for suffix in ["", "-wal"] {
        let [from, to] = ["test", "next"].map(|name| folder.join(format!("{name}.db{suffix}")));
        if let Ok(bytes) = std::fs::read(from) {
            std::fs::write(to, bytes).unwrap();
        }
    }
    edit_config(&world, "test.db", "next.db");
    let restored = run(&world, "restore monday.db --json").await.json();
    assert_eq!(
        (&restored["grants_ended"], &restored["keys_kept"]),
        (&json!(1), &json!(1))
    );

    let node = world.another_node().await;
    let held = held.on(&node);
    held.try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
    let now = held.receipt().await.expect(200);
    assert_eq!(
        (&now["possibly_incomplete"], &now["attempts"]),
        (&json!(true), &json!([]))
    );
    verify(&node, &receipt).await.ok();

    let path = folder.join("next.db");
    edit_config(
        &world,
        path.to_str().unwrap(),
        restored["replaced"].as_str().unwrap(),
    );
    let replaced = run(&world, &format!("receipt show {}", held.grant))
        .await
        .json();
    assert_eq!(replaced["attempts"][0]["state"], "confirmed");
}

#[tokio::test]
async fn a_restore_that_should_not_happen_changes_nothing() {
    let (ours, theirs) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let (folder, theirs) = (ours.path(), theirs.path());
    let run = async |args: &[&str]| run_in(folder, args, "").await;
    run(&["init"]).await.ok();
    run(&["backup", "good.db"])
        .await
        .assert_fails("there is no database");
    run_in(
        folder,
        &["user", "add", "alice", "--password-stdin"],
        "a long password",
    )
    .await
    .ok();
    run(&["backup", "good.db"]).await.ok();
    run(&["backup", "nowhere/good.db"])
        .await
        .assert_fails("cannot write nowhere/good.db");
    let foreign = folder.join("foreign.db");
    for args in [
        &["init"][..],
        &["agent", "add", "scout", "--allow", "hotel_booking:search"],
        &["backup", foreign.to_str().unwrap()],
    ] {
        run_in(theirs, args, "").await.ok();
    }
    let read = |name| std::fs::read(folder.join(name)).unwrap();
    let (good, database) = (read("good.db"), read("mandated.db"));
    std::fs::write(folder.join("half.db"), &good[..good.len() / 2]).unwrap();
    std::fs::write(folder.join("empty.db"), "").unwrap();

    for (backup, words) in [
        ("missing.db", "cannot read missing.db"),
        ("./mandated.db", "the database itself"),
        ("mandated.toml", "not a whole backup"),
        ("half.db", "not a whole backup"),
        ("empty.db", "not a whole backup"),
        ("foreign.db", "`key_file` is not the one"),
    ] {
        run(&["restore", backup]).await.assert_fails(words);
        assert!(read("mandated.db") == database, "{backup}");
    }

    std::fs::write(folder.join("mandated.db"), &good).unwrap();
    run(&["key", "list"])
        .await
        .assert_fails("pass it to `mandated restore`");
    std::fs::write(folder.join("mandated.db"), "ruined by a failing disk").unwrap();
    let restored = run(&["restore", "good.db", "--json"]).await.json();
    let kept = std::fs::read(folder.join(restored["replaced"].as_str().unwrap()));
    assert_eq!(kept.unwrap(), b"ruined by a failing disk");
    assert!(read("good.db") == good);
    assert!(
        run(&["audit"])
            .await
            .ok()
            .contains(r#""type":"store.restored""#)
    );
}
