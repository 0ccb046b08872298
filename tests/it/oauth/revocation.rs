use mandated::server::jobs::clean_up;
use serde_json::json;

use crate::support::{Held, Reply, World, hotel};

/// A root, a booker that may hand on, its sibling, and its child.
async fn tree(world: &World) -> [Held; 4] {
    let root = world.approve(hotel(json!({}))).await;
    let booker = root
        .hand_off(
            "booker",
            json!({"delegation": {"agents": ["searcher"], "max_depth": 1}}),
        )
        .await;
    let (sibling, child) = (
        root.hand_off("searcher", json!({})).await,
        booker.hand_off("searcher", json!({})).await,
    );
    [root, booker, sibling, child]
}

/// Which of `tree` are active, as a node with a warm cache and the first node both say.
async fn active(nodes: [&World; 2], tree: &[Held; 4]) -> Vec<bool> {
    let mut answers = Vec::new();
    for held in tree {
        answers.push(nodes[0].hotels().is_active(held).await);
        assert_eq!(
            answers.last(),
            Some(&nodes[1].hotels().is_active(held).await)
        );
    }
    answers
}

#[tokio::test]
async fn revoking_a_parents_token_ends_all_that_came_from_it() {
    let world = World::new().await;
    let (tree, second) = (tree(&world).await, world.another_node().await);
    let [root, booker, ..] = &tree;
    assert_eq!(active([&world, &second], &tree).await, [true; 4]);
    let unrelated = root
        .refreshed(&[])
        .await
        .hand_off("booker", json!({}))
        .await;

    root.agent.revoke(&root.access).await.expect(200);
    assert_eq!(active([&world, &second], &tree).await, [false; 4]);
    booker
        .try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
    booker
        .exchange(&[])
        .await
        .assert_error(400, "invalid_request");
    assert!(world.hotels().is_active(&unrelated).await);
}

#[tokio::test]
async fn revoking_a_childs_refresh_token_leaves_its_parent_and_sibling() {
    let world = World::new().await;
    let (tree, second) = (tree(&world).await, world.another_node().await);
    assert_eq!(active([&world, &second], &tree).await, [true; 4]);
    tree[1].agent.revoke(&tree[1].refresh).await.expect(200);
    assert_eq!(
        active([&world, &second], &tree).await,
        [true, false, true, false]
    );
}

#[tokio::test]
async fn an_access_token_can_be_revoked_after_its_row_has_gone() {
    let world = World::new().await;
    let [root, booker, _, child] = tree(&world).await;
    world.advance(3600);
    clean_up(&world.app).await.unwrap();
    let world = world.another_node().await;
    world
        .agent("searcher")
        .revoke(&booker.access)
        .await
        .assert_error(400, "invalid_grant");
    child.try_refresh(&[]).await.expect(200);

    booker
        .agent
        .on(&world)
        .revoke(&booker.access)
        .await
        .expect(200);
    child
        .try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
    booker.try_refresh(&[]).await.expect(200);
    root.agent.on(&world).revoke(&root.access).await.expect(200);
    booker
        .try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn revoking_a_handoff_withdraws_its_delegation_even_after_redemption() {
    let world = World::new().await;
    let (root, searcher) = (
        world.approve(hotel(json!({}))).await,
        world.agent("searcher"),
    );
    let job = json!([{"type": "hotel_booking", "task": "Look", "deliverable": "A list", "actions": ["search"]}]);
    let early = root.offer(&searcher, &job).await.string("access_token");
    root.agent.revoke(&early).await.expect(200);
    searcher
        .redeem_handoff(&early)
        .await
        .assert_error(400, "invalid_request");

    let late = root.offer(&searcher, &job).await.string("access_token");
    let child = searcher.held(&searcher.redeem_handoff(&late).await);
    world.advance(3600);
    clean_up(&world.app).await.unwrap();
    root.agent.revoke(&late).await.expect(200);
    child
        .try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn only_its_client_revokes_a_token_whatever_the_hint() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    world
        .agent("booker")
        .revoke(&held.refresh)
        .await
        .assert_error(400, "invalid_grant");
    world
        .agent("hotels")
        .revoke(&held.access)
        .await
        .assert_error(400, "invalid_grant");
    assert!(world.hotels().is_active(&held).await);
    for _ in 0..2 {
        let params = [
            ("token", &*held.refresh),
            ("token_type_hint", "access_token"),
        ];
        Reply::of(held.agent.unproved("/revoke", &params))
            .await
            .expect(200);
        assert!(!world.hotels().is_active(&held).await);
    }
}

#[tokio::test]
async fn disabling_from_another_process_is_seen_by_the_very_next_request() {
    let world = World::new().await;
    let (tree, second) = (tree(&world).await, world.another_node().await);
    assert_eq!(active([&world, &second], &tree).await, [true; 4]);
    assert!(
        world
            .command(&["agent", "disable", "booker"])
            .await
            .status
            .success()
    );
    assert_eq!(
        active([&world, &second], &tree).await,
        [true, false, true, false]
    );
    tree[1]
        .on(&world.another_node().await)
        .try_refresh(&[])
        .await
        .assert_error(401, "invalid_client");

    assert!(
        world
            .command(&["user", "disable", "alice"])
            .await
            .status
            .success()
    );
    assert_eq!(active([&world, &second], &tree).await, [false; 4]);
    tree[0]
        .try_refresh(&[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn an_agent_that_leaves_the_file_loses_for_good_what_it_held() {
    let world = World::new().await;
    let tree = tree(&world).await;
    let original = std::fs::read_to_string(world.config_file()).unwrap();
    for text in [
        original.replace("id = \"booker\"", "id = \"renamed\""),
        original,
    ] {
        std::fs::write(world.config_file(), text).unwrap();
        world.apply_file().await;
        assert_eq!(
            active([&world, &world.another_node().await], &tree).await,
            [true, false, true, false]
        );
    }
    assert!(
        world
            .hotels()
            .is_active(&tree[0].hand_off("booker", json!({})).await)
            .await
    );
}

#[tokio::test]
async fn lowering_the_operators_ceiling_takes_actions_from_the_agent_and_all_below() {
    let world = World::new().await;
    let [root, booker, ..] = tree(&world).await;
    let original = std::fs::read_to_string(world.config_file()).unwrap();
    let lowered = original.replacen(r#"["search", "hold", "book"]"#, r#"["search"]"#, 1);
    for (text, actions) in [
        (lowered, json!(["search"])),
        (original, json!(["search", "hold", "book"])),
    ] {
        std::fs::write(world.config_file(), text).unwrap();
        world.apply_file().await;
        world.another_node().await;
        for held in [&root, &booker] {
            assert_eq!(
                world.hotels().introspect(&held.access).await["authorization_details"][0]["actions"],
                actions
            );
            assert_eq!(
                held.refreshed(&[]).await.response["authorization_details"][0]["actions"],
                actions
            );
        }
    }
}

#[tokio::test]
async fn a_narrowing_ends_with_its_only_token() {
    let root = World::new().await.approve(hotel(json!({}))).await;
    let child = root.agent.held(&root.exchange(&[]).await);
    child.agent.revoke(&child.access).await.expect(200);
    assert_eq!(child.status().await.string("state"), "withdrawn");
    assert_eq!(root.status().await.string("state"), "active");
}

#[tokio::test]
async fn disabling_in_a_mistyped_database_is_an_error_and_no_success() {
    let world = World::new().await;
    let original = std::fs::read_to_string(world.config_file()).unwrap();
    let elsewhere = crate::support::Database::new().await;
    std::fs::write(
        world.config_file(),
        original.replace(&world.database.url, &elsewhere.url),
    )
    .unwrap();
    for command in [
        ["agent", "disable", "booker"].as_slice(),
        &["after-restore", "--yes"],
    ] {
        let output = world.command(command).await;
        assert!(!output.status.success());
        assert!(String::from_utf8_lossy(&output.stderr).contains("check `database`"));
    }
}
