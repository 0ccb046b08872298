//! The database stopped, locked or full: a 503, nothing wrongly allowed, and recovery with no restart.

use std::time::Duration;

use futures_util::future::join_all;
use reqwest::Method;
use serde_json::json;

use super::eventually;
use super::process::Process;
use super::relay::{Link, Relay};
use super::sql::Sql;
use crate::support::{Held, Reply, World, booking, hotel};

/// The server gives up after two to four seconds. This tells that from waiting out a statement.
const PROMPT: Duration = Duration::from_secs(20);

/// A live grant and a withdrawn one, in a database that no server has open.
struct Scene {
    world: World,
    live: Held,
    withdrawn: Held,
}

impl Scene {
    async fn new() -> Self {
        let world = World::new().await;
        let live = world.approve(hotel(json!({}))).await;
        let withdrawn = world.approve(hotel(json!({}))).await;
        withdrawn.withdraw().await.expect(200);
        world.retire().await;
        Self {
            world,
            live,
            withdrawn,
        }
    }

    /// Starts a node, and has it cache the live token, which is what could tempt it to answer.
    async fn start(&self, shell: &str, url: &str) -> Process {
        let edit = |config: String| config.replace(&self.world.database.url, url);
        let process = Process::with(&self.world, shell, edit).await;
        assert!(process.world.hotels().is_active(&self.live).await);
        self.live.on(&process.world).refreshed(&[]).await;
        process
    }

    async fn assert_writes_fail(&self, node: &World) {
        let (live, hotels, booking) = (self.live.on(node), node.hotels(), booking(json!({})));
        let details = json!([hotel(json!({}))]);
        let all = async {
            tokio::join!(
                hotels.attempt(&live, &booking),
                live.try_refresh(&[]),
                live.withdraw(),
                live.agent.revoke(&live.refresh),
                live.agent.push(&details, &[]),
            )
        };
        let replies = tokio::time::timeout(PROMPT, all).await.unwrap();
        <[Reply; 5]>::from(replies)
            .iter()
            .for_each(assert_unavailable);
    }

    async fn assert_everything_fails(&self, node: &World) {
        let hotels = node.hotels();
        let introspect = |token: &str| {
            hotels
                .api(Method::POST, "/introspect")
                .form(&[("token", token)])
        };
        let reads = [
            introspect(&self.live.access),
            introspect(&self.withdrawn.access),
            node.http.get(node.url("/readyz")),
        ];
        let reads = tokio::time::timeout(PROMPT, join_all(reads.map(Reply::of)));
        let (reads, ()) = tokio::join!(reads, self.assert_writes_fail(node));
        reads.unwrap().iter().for_each(assert_unavailable);
        assert_eq!(node.get("/healthz").await.status, 200);
    }

    /// While only writing is impossible, reads go on and stay true.
    async fn assert_only_writes_fail(&self, node: &World) {
        self.assert_writes_fail(node).await;
        assert_unavailable(&node.get("/readyz").await);
        assert!(node.hotels().is_active(&self.live).await);
        assert!(!node.hotels().is_active(&self.withdrawn).await);
    }

    /// Requests that share a commit with a withdrawal see it, although it never becomes durable.
    async fn assert_a_lost_withdrawal_refuses_nobody(&self, node: &World) {
        let live = self.live.on(node);
        let call = async |turn: usize| match turn % 2 {
            0 => live.withdraw().await,
            _ => live.try_refresh(&[]).await,
        };
        let replies = join_all((0..40).map(call)).await;
        replies.iter().for_each(assert_unavailable);
    }

    /// Nothing that got a 503 took effect: the grant stands, with its one booking unspent.
    async fn assert_recovers(&self, node: &World) {
        let (live, hotels) = (self.live.on(node), node.hotels());
        let reply = eventually("recovery", async || {
            Some(live.try_refresh(&[]).await).filter(|reply| reply.status != 503)
        });
        reply.await.expect(200);
        assert_eq!(node.get("/readyz").await.status, 200);
        assert!(!hotels.is_active(&self.withdrawn).await);
        assert_eq!(live.status().await.expect(200)["attempts"], json!([]));
        let booking = booking(json!({}));
        hotels.attempt(&live, &booking).await.expect(201);
        let second = hotels.attempt(&live, &booking).await;
        second.assert_refused("limit_reached");
    }
}

fn assert_unavailable(reply: &Reply) {
    reply.assert_error(503, "temporarily_unavailable");
    assert_eq!(reply.header("retry-after"), "1");
}

#[tokio::test]
async fn a_locked_store_gives_503_until_it_is_let_go() {
    let scene = Scene::new().await;
    let database = &scene.world.database;
    let process = scene.start("", &database.url).await;
    let mut sql = Sql::connect(&database.url).await;
    sql.lock().await;
    if database.is_sqlite() {
        scene.assert_only_writes_fail(&process.world).await;
    } else {
        scene.assert_everything_fails(&process.world).await;
    }
    sql.run("ROLLBACK").await;
    scene.assert_recovers(&process.world).await;
}

/// SQLite has no server to stop. The nearest thing is a store whose first table has gone.
#[tokio::test]
async fn a_stopped_database_gives_503_until_it_is_back() {
    let scene = Scene::new().await;
    let database = &scene.world.database;
    if database.is_sqlite() {
        let process = scene.start("", &database.url).await;
        let mut sql = Sql::connect(&database.url).await;
        sql.run("ALTER TABLE state RENAME TO gone").await;
        scene.assert_everything_fails(&process.world).await;
        sql.run("ALTER TABLE gone RENAME TO state").await;
        return scene.assert_recovers(&process.world).await;
    }
    join_all([Link::Closed, Link::Silent, Link::SilentFromCommit].map(assert_survives)).await;
}

async fn assert_survives(outage: Link) {
    let scene = Scene::new().await;
    let relay = Relay::to(&scene.world.database.url).await;
    let process = scene.start("", &relay.url).await;
    relay.set(outage);
    if outage == Link::SilentFromCommit {
        scene.assert_writes_fail(&process.world).await;
    }
    scene.assert_everything_fails(&process.world).await;
    relay.set(Link::Up);
    scene.assert_recovers(&process.world).await;
}

/// Fails every commit that wrote, with the error of a full disk.
const FILL_POSTGRES: &str = "
    CREATE FUNCTION no_room() RETURNS trigger LANGUAGE plpgsql AS
        $$ BEGIN RAISE 'no space left on device' USING ERRCODE = 'disk_full'; END $$;
    CREATE CONSTRAINT TRIGGER no_room AFTER INSERT OR UPDATE ON commit_counters INITIALLY DEFERRED
        FOR EACH ROW EXECUTE FUNCTION no_room()";

#[tokio::test]
async fn a_full_disk_gives_503_until_there_is_room() {
    let scene = Scene::new().await;
    let database = &scene.world.database;
    let mut sql = Sql::connect(&database.url).await;
    let process = scene
        .start("trap '' XFSZ; ulimit -f 4096", &database.url)
        .await;
    let [fill, empty] = if database.is_sqlite() {
        // The write-ahead log grows past the size to which the server may write a file.
        [
            "PRAGMA wal_autocheckpoint = 0; CREATE TABLE ballast AS SELECT zeroblob(5000000)",
            "DROP TABLE ballast; VACUUM; PRAGMA wal_checkpoint(TRUNCATE)",
        ]
    } else {
        [FILL_POSTGRES, "DROP TRIGGER no_room ON commit_counters"]
    };
    sql.run(fill).await;
    scene.assert_only_writes_fail(&process.world).await;
    scene
        .assert_a_lost_withdrawal_refuses_nobody(&process.world)
        .await;
    sql.run(empty).await;
    scene.assert_recovers(&process.world).await;
}
