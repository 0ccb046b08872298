//! A real PostgreSQL with a streaming standby or a pooler, and nodes that are paused.

use std::sync::atomic::{AtomicBool, Ordering};

use futures_util::future::join_all;
use serde_json::json;

use super::eventually;
use super::postgres::{Postgres, as_postgres, free_port};
use super::process::Process;
use super::relay::Relay;
use super::sql::Sql;
use super::trust::assert_stopped;
use crate::support::{Database, Held, Reply, Setup, World, booking, hotel};

/// A node whose database address can be moved, with one grant that both servers have.
struct Cluster {
    world: World,
    held: Held,
    address: Relay,
    primary: Postgres,
    standby: Postgres,
}

impl Cluster {
    async fn start() -> Self {
        let primary = Postgres::primary();
        let address = Relay::to(&primary.url()).await;
        let world = World::on(Database::at(address.url.clone()), Setup::default()).await;
        let held = world.approve(hotel(json!({}))).await;
        assert!(world.hotels().is_active(&held).await);
        Self {
            standby: primary.standby(),
            world,
            held,
            address,
            primary,
        }
    }

    async fn fail_over(&self) {
        self.primary.crash();
        self.standby.promote();
        self.address.switch_to(self.standby.port).await;
    }

    async fn await_readiness(&self) {
        eventually("readiness", async || {
            (self.world.get("/readyz").await.status == 200).then_some(())
        })
        .await;
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; `.ci/run postgres` runs it"]
async fn a_node_that_is_led_to_a_standby_answers_nothing() {
    let cluster = Cluster::start().await;
    let mut standby = Sql::connect(&cluster.standby.url()).await;
    standby.run("SELECT pg_wal_replay_pause()").await;
    cluster.held.withdraw().await.expect(200);
    cluster.address.switch_to(cluster.standby.port).await;
    assert_stopped(&cluster.world, &cluster.held).await;
    let said = cluster.world.command(&["grant", "list"]).await.stderr;
    assert!(
        String::from_utf8(said)
            .unwrap()
            .contains("leads to a standby")
    );

    cluster.address.switch_to(cluster.primary.port).await;
    cluster.await_readiness().await;
    assert!(!cluster.world.hotels().is_active(&cluster.held).await);
}

/// Sends a request while no standby confirms. Its commit must wait for one, so we end that wait, which
/// leaves the commit visible on the primary alone.
async fn assert_unconfirmed(primary: &Postgres, request: impl Future<Output = Reply>) {
    let mut sql = Sql::connect(&primary.url()).await;
    let ending = async {
        loop {
            sql.run("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE wait_event = 'SyncRep'").await;
            tokio::time::sleep(std::time::Duration::from_millis(25)).await;
        }
    };
    tokio::select! {
        reply = request => { reply.assert_error(503, "temporarily_unavailable"); },
        () = ending => {}
    }
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; `.ci/run postgres` runs it"]
async fn nothing_is_acknowledged_that_a_synchronous_standby_lacks() {
    let cluster = Cluster::start().await;
    let (held, hotels, booking) = (&cluster.held, cluster.world.hotels(), booking(json!({})));
    let other = cluster.world.approve(hotel(json!({}))).await;
    let attempt = hotels.attempt(held, &booking).await.string("attempt_id");
    let mut sql = Sql::connect(&cluster.primary.url()).await;
    sql.run("ALTER SYSTEM SET synchronous_standby_names = '*'")
        .await;
    sql.run("SELECT pg_reload_conf()").await;
    let is_synchronous = "SELECT 'yes' FROM pg_stat_replication WHERE sync_state = 'sync'";
    eventually("a synchronous standby", async || {
        sql.texts(is_synchronous).await.pop()
    })
    .await;
    cluster.standby.crash();

    // The second time, each finds its work done.
    for _ in 0..2 {
        assert_unconfirmed(&cluster.primary, held.withdraw()).await;
        assert_unconfirmed(&cluster.primary, held.agent.revoke(&held.access)).await;
        assert_unconfirmed(
            &cluster.primary,
            hotels.report(&attempt, json!({"state": "confirmed"})),
        )
        .await;
        assert_unconfirmed(
            &cluster.primary,
            hotels.attempt_with_key(&other, &booking, "once"),
        )
        .await;
    }
    cluster.standby.start();
    held.withdraw().await.expect(200);

    cluster.fail_over().await;
    cluster.await_readiness().await;
    assert!(!hotels.is_active(held).await);
    assert_eq!(
        held.status().await.expect(200)["attempts"][0]["state"],
        "confirmed"
    );
    hotels
        .attempt_with_key(&other, &booking, "once")
        .await
        .expect(409);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; `.ci/run postgres` runs it"]
async fn a_failover_that_loses_commits_stops_the_cluster_until_the_operator_decides() {
    let cluster = Cluster::start().await;
    let (world, held) = (&cluster.world, &cluster.held);
    cluster.standby.crash();
    world.hotels().complete(held, &booking(json!({}))).await;
    held.withdraw().await.expect(200);
    cluster.primary.crash();
    cluster.standby.start();
    cluster.standby.promote();
    cluster.address.switch_to(cluster.standby.port).await;

    assert_stopped(world, held).await;
    assert!(!world.command(&["serve"]).await.status.success());
    assert!(
        world
            .command(&["after-restore", "--yes"])
            .await
            .status
            .success()
    );
    cluster.await_readiness().await;
    assert!(!world.hotels().is_active(held).await);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; `.ci/run postgres` runs it"]
async fn a_paused_node_holds_up_nobody() {
    let postgres = Postgres::primary();
    let world = World::on(Database::at(postgres.url()), Setup::default()).await;
    let busy = world
        .approve(hotel(json!({"limits": {"calls": null}})))
        .await;
    let (node, search) = (
        Process::start(&world).await,
        booking(json!({"action": "search"})),
    );
    let is_over = AtomicBool::new(false);
    let searching = async |_| {
        let mut searches = 0;
        while !is_over.load(Ordering::SeqCst) {
            node.world
                .hotels()
                .attempt(&busy, &search)
                .await
                .expect(201);
            searches += 1;
        }
        searches
    };
    // The node is stopped at whatever it is doing, and stays so until all of these have their answers.
    let pausing = async {
        for _ in 0..10 {
            node.signal("STOP").await;
            world
                .approve(hotel(json!({})))
                .await
                .withdraw()
                .await
                .expect(200);
            world.hotels().attempt(&busy, &search).await.expect(201);
            node.signal("CONT").await;
            busy.on(&node.world).refreshed(&[]).await;
        }
        is_over.store(true, Ordering::SeqCst);
    };
    let (searches, ()) = tokio::join!(join_all((0..8).map(searching)), pausing);
    let attempts = busy.status().await.expect(200)["attempts"]
        .as_array()
        .unwrap()
        .len();
    assert_eq!(attempts, searches.iter().sum::<usize>() + 10);
}

#[tokio::test]
#[ignore = "needs PostgreSQL's programs; `.ci/run postgres` runs it"]
async fn a_stock_pgbouncer_in_session_mode_works() {
    let (postgres, port) = (Postgres::primary(), free_port());
    let settings = tempfile::NamedTempFile::new().unwrap();
    let text = format!(
        "[databases]\npostgres = host=127.0.0.1 port={} user=postgres\n\
         [pgbouncer]\nlisten_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\nauth_type = any\n",
        postgres.port
    );
    std::fs::write(&settings, text).unwrap();
    std::fs::set_permissions(
        &settings,
        std::os::unix::fs::PermissionsExt::from_mode(0o644),
    )
    .unwrap();
    let mut pooler = tokio::process::Command::from(as_postgres("/usr/sbin/pgbouncer"));
    let _pooler = pooler
        .arg("--quiet")
        .arg(settings.path())
        .kill_on_drop(true)
        .spawn()
        .unwrap();
    eventually("PgBouncer", async || {
        tokio::net::TcpStream::connect(("127.0.0.1", port))
            .await
            .ok()
    })
    .await;

    let url = format!("postgres://postgres@127.0.0.1:{port}/postgres");
    let world = World::on(Database::at(url), Setup::default()).await;
    let held = world.approve(hotel(json!({}))).await;
    assert!(world.hotels().is_active(&held).await);
    held.withdraw().await.expect(200);
    assert!(!world.another_node().await.hotels().is_active(&held).await);
}
