//! Several processes on one database.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use axum::http::HeaderMap;
use futures_util::future::join_all;
use serde_json::json;
use tokio::net::TcpListener;

use super::eventually;
use super::process::Process;
use super::sql::Sql;
use crate::support::{Database, Held, Reply, SECRET, World, booking, hotel};

async fn two_nodes(world: &World) -> [Process; 2] {
    world.retire().await;
    tokio::join!(Process::start(world), Process::start(world)).into()
}

async fn grants(world: &World, count: usize) -> Vec<Held> {
    let mut grants = Vec::new();
    for _ in 0..count {
        grants.push(world.approve(hotel(json!({}))).await);
    }
    grants
}

#[tokio::test]
async fn nodes_that_start_together_migrate_once_and_agree_on_a_key() {
    let (world, empty) = (World::new().await, Database::new().await);
    let edit = |config: String| {
        let config = config.replace(&world.database.url, &empty.url);
        format!("key_file = 'new.key'\n{config}")
    };
    let nodes = join_all((0..4).map(|_| Process::with(&world, "", edit))).await;

    let migrations = world.database.count("_sqlx_migrations").await;
    assert_eq!(empty.count("_sqlx_migrations").await, migrations);
    assert_eq!(empty.count("signing_keys").await, 1);
    let keys = nodes[0].world.get("/jwks").await.expect(200);
    for node in nodes {
        assert_eq!(node.world.get("/jwks").await.expect(200), keys);
        node.stop_quietly().await;
    }
}

#[tokio::test]
async fn a_session_and_a_consent_carry_over_from_node_to_node() {
    let world = World::new().await;
    let [one, other] = &two_nodes(&world).await;
    let (browser, agent) = (one.world.browser(), one.world.agent("trip-agent"));
    let there = browser.via(&other.world.address);
    let link = agent.link(&json!([hotel(json!({}))]), &[]).await;
    let page = browser.open_as(&link, "alice").await;
    let code = there.decide(&page, "approve").await.returned("code");
    agent.redeem_code(&code, &[]).await.expect(200);

    let account = there.open("/account").await;
    browser.submit(account.form("[action$=signout] *")).await;
    there.open("/account").await.form("input[name=password]");
}

#[tokio::test]
async fn no_node_answers_active_after_a_withdrawal_is_acknowledged() {
    let world = World::new().await;
    let roots = grants(&world, 6).await;
    let nodes = two_nodes(&world).await;
    for (turn, root) in roots.iter().enumerate() {
        let (here, there) = (&nodes[turn % 2].world, &nodes[1 - turn % 2].world);
        let child = root.on(here).hand_off("booker", json!({})).await.on(there);
        let (hotels, acknowledged) = (there.hotels(), AtomicBool::new(false));
        assert!(hotels.is_active(&child).await);

        // The other node is kept busy with the token, so that a query is always under way.
        let watch = async || {
            while !acknowledged.load(Ordering::SeqCst) {
                hotels.is_active(&child).await;
            }
        };
        let withdraw = async {
            root.on(here).withdraw().await.expect(200);
            let is_active = hotels.is_active(&child).await;
            acknowledged.store(true, Ordering::SeqCst);
            assert!(!is_active);
        };
        tokio::join!(watch(), watch(), watch(), withdraw);
        let booked = hotels.attempt(&child, &booking(json!({}))).await;
        booked.assert_refused("inactive_token");
        let refreshed = child.try_refresh(&[]).await;
        refreshed.assert_error(400, "invalid_grant");
    }
}

#[tokio::test]
async fn one_of_the_bookers_that_race_on_two_nodes_books() {
    let world = World::new().await;
    let entry = hotel(json!({"limits": {"concurrent": 20}}));
    let root = world.approve(entry).await;
    let nodes = two_nodes(&world).await;
    let hand_off = async |turn: usize| {
        let root = root.on(&nodes[turn % 2].world);
        root.hand_off("booker", json!({})).await
    };
    let (bookers, booking) = (join_all((0..20).map(hand_off)).await, booking(json!({})));

    let book = async |booker: &Held| booker.agent.world.hotels().attempt(booker, &booking).await;
    let replies = join_all(bookers.iter().map(book)).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 201);
    assert_eq!(won.len(), 1);
    lost.iter().for_each(|r| r.assert_refused("limit_reached"));
}

#[tokio::test]
async fn a_proof_that_races_to_two_nodes_works_once() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let nodes = two_nodes(&world).await;
    let each = || nodes.iter().cycle().take(6).map(|node| &node.world);
    for _ in 0..5 {
        let proof = root
            .agent
            .proof("POST", &world.app.config.url("/token"), None);
        let params = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &root.refresh),
        ];
        let refresh = |node| root.agent.on(node).unproved("/token", &params);
        let sent = each().map(|node| Reply::of(refresh(node).header("dpop", &proof)));
        let mut replies = join_all(sent).await;
        replies.retain(|reply| reply.status != 200);
        assert_eq!(replies.len(), 5);
        for reply in replies {
            reply.assert_error(400, "invalid_dpop_proof");
        }

        let search = world
            .hotels()
            .body(&root, &booking(json!({"action": "search"})));
        let relay = async |node: &World| {
            let mut body = search.clone();
            body["idempotency_key"] = mandated::secret::text().into();
            node.hotels().post("/gate/attempts", &body).await
        };
        let mut replies = join_all(each().map(relay)).await;
        replies.retain(|reply| reply.status != 201);
        assert_eq!(replies.len(), 5);
        replies.iter().for_each(|r| r.assert_refused("bad_proof"));
    }
}

#[tokio::test]
async fn nodes_clean_up_side_by_side() {
    let world = World::new().await;
    world.retire().await;
    let mut sql = Sql::connect(&world.database.url).await;
    sql.add_expired(5000).await;
    let nodes = two_nodes(&world).await;
    eventually("clean-up", async || {
        (!sql.has_expired().await).then_some(())
    })
    .await;
    join_all(nodes.map(Process::stop_quietly)).await;
}

#[tokio::test]
async fn two_nodes_deliver_each_webhook_once() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let webhook = format!(
        "[webhook]\nurl = 'http://{}/'\nsecret = 'whsec_{SECRET}'\n",
        listener.local_addr().unwrap()
    );
    let received = Arc::<Mutex<Vec<_>>>::default();
    let noted = received.clone();
    let receive = async move |headers: HeaderMap| {
        noted.lock().unwrap().push(headers["webhook-id"].clone());
    };
    let receiver = axum::Router::new().fallback(receive);
    tokio::spawn(axum::serve(listener, receiver).into_future());

    let world = World::new().await;
    let roots = grants(&world, 10).await;
    world.retire().await;
    let start = || Process::with(&world, "", |config| config + &webhook);
    let nodes: [_; 2] = tokio::join!(start(), start()).into();
    let booking = booking(json!({}));
    let book =
        async |(root, node): (_, &Process)| node.world.hotels().complete(root, &booking).await;
    join_all(roots.iter().zip(nodes.iter().cycle()).map(book)).await;

    let is_done = async || (world.database.count("outbox").await == 0).then_some(());
    eventually("the outbox to empty", is_done).await;
    join_all(nodes.map(Process::stop_quietly)).await;
    let received = received.lock().unwrap();
    assert_eq!(received.len(), 10);
    assert_eq!(HashSet::<_>::from_iter(received.iter()).len(), 10);
}
