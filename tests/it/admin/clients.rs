//! Agents and services: an administrator's own, and those of the file.

use mandated::app::App;
use mandated::config::Config;
use reqwest::Method;
use serde_json::{Value, json};

use super::{Admin, authenticate, edit_config, run, run_in};
use crate::support::{CALLBACK, HOTELS, Reply, SECRET, World, booking, hotel};

fn scout() -> Value {
    json!({"ceiling": [{"type": "hotel_booking", "actions": ["search"]}]})
}

#[tokio::test]
async fn an_added_agent_works_at_once_and_a_lower_ceiling_holds_at_once() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let line = format!(
        "agent add scout --public --allow hotel_booking:search,hold,book --redirect-uri {CALLBACK}"
    );
    run(world, &line).await.ok();
    let mut agent = world.agent("scout");
    agent.is_public = true;
    let held = agent.consent(&json!([hotel(json!({}))]), &[]).await;
    assert_eq!(
        world.hotels().check(&held, &booking(json!({}))).await.json["would_allow"],
        true
    );

    let changed = admin
        .send(Method::PATCH, "/agents/scout", scout())
        .await
        .expect(200);
    assert_eq!(changed["redirect_uris"], json!([CALLBACK]));
    world
        .hotels()
        .attempt(&held, &booking(json!({})))
        .await
        .assert_refused("action_not_granted");
    assert_eq!(admin.event("ceiling.changed").await["by"], "token:ops");

    let restarted = world.another_node().await;
    assert!(restarted.hotels().is_active(&held).await);
    let refused = admin
        .send(Method::PATCH, "/agents/scout", json!({"public": false}))
        .await;
    refused.assert_error(409, "conflict");
}

#[tokio::test]
async fn settings_pass_the_checks_of_the_file() {
    let admin = Admin::new().await;
    let service = |resource| json!({"resource": resource, "types": ["hotel_booking"]});
    for (route, body, status, words) in [
        ("/agents/scout", json!({}), 400, "ceiling"),
        (
            "/agents/scout",
            json!({"ceiling": [{"type": "hotel_booking", "actions": ["buy"]}]}),
            400,
            "use `search`",
        ),
        (
            "/agents/scout",
            json!({"ceiling": [], "redirect_uris": ["http://a.example"]}),
            400,
            "use https",
        ),
        (
            "/agents/scout",
            json!({"ceiling": [], "secret_file": "mandated.key"}),
            400,
            "unknown field",
        ),
        ("/agents/a%20b", scout(), 400, "`id`"),
        ("/agents/hotels", scout(), 409, "already exists"),
        (
            "/services/twin",
            service("https://HOTELS.example/"),
            409,
            "service hotels",
        ),
    ] {
        let reply = admin.post(route, body).await;
        assert!(
            reply.status == status && reply.text.contains(words),
            "{}",
            reply.text
        );
    }
}

#[tokio::test]
async fn a_secret_is_shown_once_and_rotates_with_overlap() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let first = admin.post("/agents/scout", scout()).await.string("secret");
    let renamed = admin
        .send(Method::PATCH, "/agents/scout", json!({"name": "Scout"}))
        .await;
    assert_eq!(renamed.expect(200).get("secret"), None);

    let rotated = run(world, "agent rotate-secret scout --overlap 1h --json")
        .await
        .json();
    let second = rotated["secret"].as_str().unwrap();
    authenticate(world, "scout", &first).await.expect(200);
    authenticate(world, "scout", second).await.expect(200);
    world.advance(3700);
    authenticate(world, "scout", &first)
        .await
        .assert_error(401, "invalid_client");
    authenticate(world, "scout", second).await.expect(200);

    let third = admin
        .post("/agents/scout/secret", json!({"overlap_seconds": 0}))
        .await
        .string("secret");
    assert_eq!(world.database.count("tokens").await, 0);
    authenticate(world, "scout", second)
        .await
        .assert_error(401, "invalid_client");
    authenticate(world, "scout", &third).await.expect(200);
    for route in ["/audit", "/agents", "/agents/scout"] {
        assert!(!admin.get(route).await.text.contains(&third));
    }
    for status in [200, 200, 200, 409] {
        admin
            .post("/agents/scout/secret", json!({}))
            .await
            .expect(status);
    }
}

#[tokio::test]
async fn a_secret_in_the_file_rotates_through_previous_secret() {
    const NEW: &str = "fedcba9876543210fedcba9876543210";
    let world = World::new().await;
    run(&world, "service rotate-secret hotels")
        .await
        .assert_fails("`previous_secret`");
    run(&world, "agent change booker --name B")
        .await
        .assert_fails("comes from the configuration file");

    let (old, previous) = (
        format!("secret = \"{SECRET}\""),
        format!("previous_secret = '{SECRET}'"),
    );
    edit_config(&world, &old, &format!("secret = '{NEW}'\n{previous}"));
    world.another_node().await;
    authenticate(&world, "hotels", SECRET).await.expect(200);
    authenticate(&world, "hotels", NEW).await.expect(200);

    edit_config(&world, &previous, "");
    world.another_node().await;
    authenticate(&world, "hotels", SECRET)
        .await
        .assert_error(401, "invalid_client");
}

#[tokio::test]
async fn a_command_with_an_edited_file_leaves_a_running_server_alone() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    edit_config(&world, "id = \"trip-agent\"", "id = \"renamed\"");
    let agents = run(&world, "agent list").await.ok();
    assert!(
        agents.contains("renamed     awaits_start") && agents.contains("trip-agent  enabled"),
        "{agents}"
    );
    run(&world, "user disable bob").await.ok();
    run(&world, "serve").await.assert_fails("cannot listen");
    assert!(world.hotels().is_active(&held).await);

    world.apply_file().await;
    assert!(!world.hotels().is_active(&held).await);
    run(&world, "agent enable trip-agent")
        .await
        .assert_fails("has left the configuration file");
}

#[tokio::test]
async fn enabling_an_agent_revives_nothing() {
    let admin = Admin::new().await;
    let world = &admin.world;
    let root = world.approve(hotel(json!({}))).await;
    let booker = root.hand_off("booker", json!({})).await;
    assert_eq!(
        admin.act("/agents/booker/disable").await.expect(200)["state"],
        "disabled"
    );
    world.another_node().await;
    authenticate(world, "booker", SECRET)
        .await
        .assert_error(401, "invalid_client");

    run(world, "agent enable booker").await.ok();
    authenticate(world, "booker", SECRET).await.expect(200);
    assert!(!world.hotels().is_active(&booker).await);
    assert!(world.hotels().is_active(&root).await);
}

#[tokio::test]
async fn no_two_enabled_services_share_a_resource() {
    let admin = Admin::new().await;
    let world = &admin.world;
    admin.act("/services/hotels/disable").await.expect(200);
    let introspect = world
        .hotels()
        .api(Method::POST, "/introspect")
        .form(&[("token", "x")]);
    Reply::of(introspect)
        .await
        .assert_error(401, "invalid_client");
    run(
        world,
        &format!("service add heir --resource {HOTELS} --types hotel_booking"),
    )
    .await
    .ok();
    admin
        .act("/services/hotels/enable")
        .await
        .assert_error(409, "conflict");

    edit_config(world, "id = \"hotels\"", "id = \"rival\"");
    let config = Config::load(&world.config_file()).unwrap();
    let refused = App::open(config, world.app.clock.clone())
        .await
        .err()
        .unwrap();
    assert!(
        refused
            .to_string()
            .contains("the `resource` of the service heir"),
        "{refused}"
    );
}

#[tokio::test]
async fn a_ceiling_with_bounds_is_read_as_editors_save_it() {
    let world = World::new().await;
    let ceiling = json!([{"type": "hotel_booking", "actions": ["search"], "city": "Zürich"}]);
    let saved = format!("\u{feff}{ceiling:#}\n").replace('\n', "\r\n");
    let args = ["agent", "add", "scout", "--ceiling", "-", "--json"];
    assert_eq!(
        run_in(world.database.folder(), &args, &saved).await.json()["ceiling"],
        ceiling
    );
}
