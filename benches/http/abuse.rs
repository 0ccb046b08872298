//! What one caller can cost another, and what the largest grant costs to read.

use std::cell::Cell;
use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use mandated::clock::Seconds;
use mandated::grant::{AttemptId, Delegation};
use mandated::store::{Lookup, attempts};
use reqwest::Method;

use crate::SECRET;
use crate::calls;
use crate::cluster::{Cluster, time_root};
use crate::load::{self, Calls, Connection, Post};
use crate::process::{Engine, Installation, Process};
use crate::seed::{self, Holder, Holders, Shape, USUAL};

/// Just under the default limits on the delegations and the attempts of one grant.
const LARGEST: usize = 99_000;

pub async fn run() {
    println!("| Sixteen at once | Read | MB each | Seconds | Peak MiB |\n|---|---|--:|--:|--:|");
    for engine in Engine::all() {
        let installation = Installation::new(engine).await;
        let holders = seed::fill(&installation, Shape { tokens: 1, ..USUAL }).await;
        enlarge(&installation, &holders[0]).await;
        for (name, suffix, accept) in [
            ("Status", "", "*/*"),
            ("Signed receipt", "/receipt", "application/jwt"),
        ] {
            let (server, started) = (installation.serve("0,1").await, Instant::now());
            let bytes =
                join_all((0..16).map(|_| read(&server, &holders[0], suffix, accept))).await[0];
            let (seconds, peak) = (started.elapsed().as_secs_f64(), server.peak_memory());
            println!(
                "| {} | {name} | {} | {seconds:.0} | {peak:.0} |",
                engine.name(),
                bytes / 1_000_000
            );
        }
        match engine {
            Engine::Sqlite => installation.remove().await,
            Engine::Postgres => beside_abuses(Cluster::start(installation, holders).await).await,
        }
    }
}

/// Gives a grant the most delegations and attempts that it can have, as copies of real ones.
async fn enlarge(installation: &Installation, holder: &Holder) {
    let server = installation.serve("0").await;
    let attempt = calls::gate("/gate/attempts", &Rc::from([holder.clone()]))();
    let mut connection = Connection::open(server.port).await;
    let admitted: serde_json::Value =
        serde_json::from_str(connection.send(attempt).await.0).unwrap();
    drop(server);
    let app = installation.open().await;
    let (id, now) = (
        admitted["attempt_id"].as_str().unwrap().parse().unwrap(),
        app.clock.now(),
    );
    let mut attempt = attempts::get(&mut app.store.read().await.unwrap(), id)
        .await
        .unwrap()
        .unwrap();
    attempt.record.state = mandated::wire::AttemptState::Confirmed;
    let chain = app
        .store
        .look_up(Lookup::Attempt(id))
        .await
        .unwrap()
        .chain
        .unwrap();
    let leaf = chain.leaf();
    for _ in 0..LARGEST / 1000 {
        let writing = app.store.write(|tx| {
            for _ in 0..1000 {
                let child = leaf.narrowed(leaf.entries.clone(), now.plus(-1), now);
                (attempt.id, attempt.idempotency_digest) = (AttemptId::generate(), None);
                tx.put_attempt(attempt.clone());
                tx.put_delegation(Arc::new(Delegation {
                    kept: true,
                    ..child
                }));
            }
        });
        writing.await.unwrap();
    }
    app.store.close().await;
}

/// Reads a document to its end, and returns its size.
async fn read(node: &Process, holder: &Holder, suffix: &str, accept: &str) -> usize {
    let request =
        crate::rest::http().get(node.url(&format!("/delegations/{}{suffix}", holder.root)));
    let request = request
        .basic_auth("trip-agent", Some(SECRET))
        .header("accept", accept);
    let (mut response, mut size) = (request.send().await.unwrap().error_for_status().unwrap(), 0);
    while let Some(chunk) = response.chunk().await.unwrap() {
        size += chunk.len();
    }
    size
}

async fn beside_abuses(cluster: Cluster) {
    let (nodes, large) = (&cluster.nodes, &cluster.holders[0]);
    let (http, others) = (
        crate::rest::http(),
        std::cell::RefCell::new(cluster.holders[100..].iter()),
    );
    // Another person withdraws ten grants, on the first node.
    let withdrawals = async |name: &str| {
        tokio::time::sleep(Duration::from_millis(500)).await;
        let mut slowest = 0.0_f64;
        for _ in 0..10 {
            let holder = others.borrow_mut().next().unwrap();
            slowest = slowest.max(time_root(&http, &nodes[0], Method::DELETE, holder).await);
        }
        println!("| {name} | {slowest:.0} |");
    };
    let beside = async |name: &str, port: u16, calls: &Calls| {
        crate::stress::beside(port, 64, calls, withdrawals(name)).await;
    };
    println!("\n| Beside | Slowest withdrawal by another person, ms |\n|---|--:|");
    withdrawals("Nothing").await;

    let token = large.access[0].clone();
    let revoke: Calls = Rc::new(move || {
        Post {
            route: "/revoke",
            client: "booker",
            proof: None,
            body: format!("token={token}"),
        }
        .expecting("200", "")
    });
    beside(
        "64 callers revoking a dead token of the largest grant",
        nodes[0].port,
        &revoke,
    )
    .await;

    let withdrawn: Holders = cluster.holders[1..2].into();
    time_root(&http, &nodes[0], Method::DELETE, &withdrawn[0]).await;
    beside(
        "64 callers retrying a withdrawn token",
        nodes[0].port,
        &calls::refused(&withdrawn),
    )
    .await;

    let reading = |node| join_all((0..16).map(move |_| read(node, large, "/receipt", "*/*")));
    tokio::select! {
        _ = reading(&nodes[0]) => unreachable!("they take far longer"),
        () = withdrawals("Sixteen receipts of the largest grant") => {}
    }

    let busy = calls::gate("/gate/attempts", &cluster.holders[2..3].into());
    let is_over = Rc::new(Cell::new(false));
    let pausing = async {
        tokio::time::sleep(Duration::from_secs(1)).await;
        nodes[1].signal("STOP");
        let mut connection = Connection::open(nodes[0].port).await;
        let own = connection.send(busy()).await.1;
        withdrawals("A node paused while it reads those, and writes").await;
        println!(
            "\nThe paused node's own grant waited {} ms at another node.",
            own.as_millis()
        );
        is_over.set(true);
    };
    let ended = is_over.clone();
    tokio::select! {
        _ = reading(&nodes[1]) => unreachable!("the node is paused first"),
        _ = load::until(nodes[1].port, 8, &busy, Rc::new(move || ended.get())) => {}
        () = pausing => {}
    }
    cluster.stop().await;
}
