//! A store that is the wrong one, too new, or has gone back in time is never believed.

use mandated::store::FORMAT;
use serde_json::json;

use super::process::Process;
use super::sql::Sql;
use crate::support::{Database, Held, Reply, Setup, World, booking, hotel};

/// A node that cannot trust its store answers nothing but 503.
pub async fn assert_stopped(node: &World, held: &Held) {
    let (held, hotels) = (held.on(node), node.hotels());
    let introspection = hotels
        .api(reqwest::Method::POST, "/introspect")
        .form(&[("token", &held.access)]);
    for reply in [
        Reply::of(introspection).await,
        hotels.attempt(&held, &booking(json!({}))).await,
        held.try_refresh(&[]).await,
        held.agent.revoke(&held.refresh).await,
        node.get("/readyz").await,
    ] {
        reply.assert_error(503, "temporarily_unavailable");
    }
}

/// What a command that must fail says.
async fn refusal(world: &World, args: &[&str]) -> String {
    let output = world.command(args).await;
    assert!(!output.status.success(), "{args:?} went ahead");
    String::from_utf8(output.stderr).unwrap()
}

async fn on_sqlite() -> (World, std::path::PathBuf) {
    let mut database = Database::at(String::new());
    let file = database.folder().join("test.db");
    database.url = format!("sqlite://{}", file.display());
    (World::on(database, Setup::default()).await, file)
}

#[tokio::test]
async fn a_newer_format_stops_running_nodes_and_refuses_commands() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    assert!(world.hotels().is_active(&held).await);
    let mut sql = Sql::connect(&world.database.url).await;
    assert_eq!(
        sql.texts("SELECT CAST(format AS TEXT) FROM state").await,
        [FORMAT.to_string()]
    );
    sql.run("UPDATE state SET format = format + 1").await;

    assert_stopped(&world, &held).await;
    for command in [&["serve"][..], &["grant", "list"]] {
        let said = refusal(&world, command).await;
        assert!(
            said.contains(&format!("has format {}", FORMAT + 1)),
            "{said}"
        );
    }
}

#[tokio::test]
async fn a_later_migration_of_the_same_format_stops_nobody() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let later = "CREATE TABLE later (id TEXT);
        INSERT INTO _sqlx_migrations (version, description, success, checksum, execution_time)
        SELECT 9999, 'later', success, checksum, 0 FROM _sqlx_migrations WHERE version = 1";
    Sql::connect(&world.database.url).await.run(later).await;
    for node in [world.another_node().await, world] {
        assert!(
            node.hotels()
                .is_active(&held.on(&node).refreshed(&[]).await)
                .await
        );
    }
}

#[tokio::test]
async fn lost_commits_stop_every_node_until_the_operator_ends_the_grants() {
    let world = World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let unaware = world.another_node().await;
    let mut sql = Sql::connect(&world.database.url).await;
    sql.run("CREATE TABLE saved AS SELECT * FROM commit_counters")
        .await;
    held.withdraw().await.expect(200);
    sql.run(
        "BEGIN; UPDATE delegations SET withdrawn = NULL; DELETE FROM commit_counters;
         INSERT INTO commit_counters SELECT * FROM saved; COMMIT",
    )
    .await;

    assert_stopped(&world, &held).await;
    assert_stopped(&unaware, &held).await;
    assert!(refusal(&world, &["serve"]).await.contains("after-restore"));
    assert!(
        world
            .command(&["user", "disable", "bob"])
            .await
            .status
            .success()
    );
    assert_stopped(&world, &held).await;

    assert!(
        world
            .command(&["after-restore", "--yes"])
            .await
            .status
            .success()
    );
    for node in [&world, &unaware] {
        assert!(!node.hotels().is_active(&held).await);
        assert_eq!(node.get("/readyz").await.status, 200);
    }
}

#[tokio::test]
async fn every_kind_of_withdrawal_holds_although_the_clock_was_ahead() {
    const YEAR: i64 = 365 * 86_400;
    for kind in ["delegation", "token", "person", "agent"] {
        let world = World::new().await;
        let root = world.approve(hotel(json!({}))).await;
        let helper = root.hand_off("booker", json!({})).await;
        // No clean-up job must see this time, or it would delete the tokens.
        let ahead = mandated::clock::Clock::default();
        ahead.advance(YEAR);
        let config = mandated::config::Config::load(&world.config_file()).unwrap();
        let node = mandated::app::App::attach(config, ahead).await.unwrap();
        match kind {
            "delegation" => drop(
                mandated::admin::grants::withdraw(&node, &root.grant)
                    .await
                    .unwrap(),
            ),
            "person" => mandated::admin::grants::withdraw_of_person(&node, "alice")
                .await
                .unwrap(),
            "agent" => mandated::admin::grants::withdraw_of_agent(&node, "booker")
                .await
                .unwrap(),
            _ => {
                let token = mandated::grant::token::Presented::parse(&root.access).unwrap();
                let found = node
                    .store
                    .look_up(mandated::store::Lookup::token(&root.access))
                    .await
                    .unwrap();
                mandated::authority::revoke::token(&node.authority, "trip-agent", &token, &found)
                    .await
                    .unwrap();
            }
        }
        assert!(!world.hotels().is_active(&helper).await, "{kind}");
        assert_eq!(
            helper.status().await.expect(200)["state"],
            "withdrawn",
            "{kind}"
        );
    }
}

#[tokio::test]
async fn a_mistyped_sqlite_path_makes_no_new_database() {
    let (world, file) = on_sqlite().await;
    let config = std::fs::read_to_string(world.config_file()).unwrap();
    std::fs::write(world.config_file(), config.replace("test.db", "tset.db")).unwrap();
    for command in [
        &["serve"][..],
        &[
            "service",
            "add",
            "x",
            "--resource",
            "https://x.example",
            "--types",
            "hotel_booking",
        ],
    ] {
        let said = refusal(&world, command).await;
        assert!(
            said.contains("there is no database at") && said.contains("tset.db"),
            "{said}"
        );
    }
    assert!(!file.with_file_name("tset.db").exists());
}

#[tokio::test]
async fn a_sqlite_file_is_refused_without_its_log_and_accepted_with_it() {
    let (world, file) = on_sqlite().await;
    let held = world.approve(hotel(json!({}))).await;
    world.retire().await;
    let mut process = Process::start(&world).await;
    held.on(&process.world).withdraw().await.expect(200);
    process.kill().await;

    let (log, aside) = (
        file.with_file_name("test.db-wal"),
        file.with_file_name("aside"),
    );
    std::fs::rename(&log, &aside).unwrap();
    for command in [&["serve"][..], &["grant", "list"], &["serve"]] {
        let said = refusal(&world, command).await;
        assert!(
            said.contains("was copied without") && said.contains("test.db-wal"),
            "{said}"
        );
    }
    std::fs::rename(&aside, &log).unwrap();
    let process = Process::start(&world).await;
    assert!(!process.world.hotels().is_active(&held).await);

    // After a clean stop, the one file is the whole database.
    process.stop_quietly().await;
    let copy = file.with_file_name("copy.db");
    std::fs::copy(&file, &copy).unwrap();
    let process = Process::with(&world, "", |config| config.replace("test.db", "copy.db")).await;
    assert!(!process.world.hotels().is_active(&held).await);
}

#[tokio::test]
async fn an_unknown_parameter_of_the_database_url_is_refused_without_its_value() {
    let world = World::new().await;
    let config = std::fs::read_to_string(world.config_file()).unwrap();
    let url = "postgres://someone@127.0.0.1:9/db?sslpassword=hunter2";
    std::fs::write(
        world.config_file(),
        config.replace(&world.database.url, url),
    )
    .unwrap();
    let said = refusal(&world, &["serve"]).await;
    assert!(
        said.contains("`sslpassword` is not supported") && !said.contains("hunter2"),
        "{said}"
    );
}
