//! Three nodes with PostgreSQL far away: the round trips of a lone call, and what more nodes add.

use std::time::Instant;

use futures_util::future::join_all;
use reqwest::Method;

use crate::calls::{self, INTROSPECTION};
use crate::load::{self, Connection};
use crate::process::{Engine, Installation, Process};
use crate::relay::{self, ROUND_TRIP};
use crate::seed::{self, Holder, Holders, Shape, USUAL};
use crate::{Reply, SECRET};

/// Connections to each node.
const CALLERS: usize = 32;

pub struct Cluster {
    pub nodes: Vec<Process>,
    pub holders: Holders,
    pub installation: Installation,
}

impl Cluster {
    pub async fn start(installation: Installation, holders: Holders) -> Self {
        let relay = relay::start(installation.database_port());
        let nodes = join_all((0..3).map(|_| installation.serve_through(relay))).await;
        Self {
            nodes,
            holders,
            installation,
        }
    }

    pub async fn stop(self) {
        drop(self.nodes);
        self.installation.remove().await;
    }
}

/// The milliseconds that a call about a holder's root delegation takes.
pub async fn time_root(
    http: &reqwest::Client,
    node: &Process,
    method: Method,
    holder: &Holder,
) -> f64 {
    let request = http.request(method, node.url(&format!("/delegations/{}", holder.root)));
    let started = Instant::now();
    Reply::of(request.basic_auth("trip-agent", Some(SECRET)))
        .await
        .expect(200);
    started.elapsed().as_secs_f64() * 1e3
}

pub async fn run() {
    let installation = Installation::new(Engine::Postgres).await;
    let holders = seed::fill(&installation, Shape { tokens: 1, ..USUAL }).await;
    let cluster = Cluster::start(installation, holders).await;
    let (issuer, holders) = (cluster.installation.port, &cluster.holders);

    println!(
        "| Call | Round trips alone | One node, per second | Three nodes | Gain | Median round trips, three nodes | One grant on three nodes, per second |"
    );
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let alone = calls::all(issuer, &holders[..5].into());
    let shared = calls::all(issuer, &holders[5..6].into());
    let spread = calls::all(issuer, &holders[100..].into());
    for (((name, alone), (_, shared)), (_, spread)) in alone.iter().zip(&shared).zip(&spread) {
        let mut connections =
            join_all(cluster.nodes.iter().map(|node| Connection::open(node.port))).await;
        let mut times = Vec::new();
        for turn in 0..45 {
            times.push(connections[turn % 3].send(alone()).await.1.as_secs_f64() * 1e3);
        }
        let load = async |nodes: &[Process], calls, seconds| {
            let each = join_all(
                nodes
                    .iter()
                    .map(|node| load::during(node.port, CALLERS, calls, seconds)),
            )
            .await;
            let slowest = each.iter().map(|figures| figures.p50).fold(0.0, f64::max);
            (
                each.iter().map(|figures| figures.per_second).sum::<f64>(),
                slowest,
            )
        };
        load(&cluster.nodes, spread, 2.0).await;
        let (three, median) = load(&cluster.nodes, spread, 3.0).await;
        load(&cluster.nodes[..1], spread, 1.0).await;
        let (one, _) = load(&cluster.nodes[..1], spread, 3.0).await;
        let (one_grant, _) = load(
            &cluster.nodes,
            shared,
            if *name == INTROSPECTION { 1.0 } else { 2.0 },
        )
        .await;
        let (alone, gain) = (load::median(times) / ROUND_TRIP, three / one);
        println!(
            "| {name} | {alone:.1} | {one:.0} | {three:.0} | {gain:.1}x | {:.1} | {one_grant:.0} |",
            median / ROUND_TRIP
        );
    }
    let http = crate::rest::http();
    for (name, method) in [("Status", Method::GET), ("Withdrawal", Method::DELETE)] {
        let mut times = Vec::new();
        for (turn, holder) in holders[10..55].iter().enumerate() {
            times.push(time_root(&http, &cluster.nodes[turn % 3], method.clone(), holder).await);
        }
        println!(
            "| {name} | {:.1} | | | | | |",
            load::median(times) / ROUND_TRIP
        );
    }
    cluster.stop().await;
}
