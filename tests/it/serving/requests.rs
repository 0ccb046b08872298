//! What surrounds every request: its source, its id, its metrics, and a panic.

use std::path::Path;

use axum::Extension;
use axum::routing::get;
use mandated::server::{self, Role};
use mandated::web::Source;
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::mistake;
use crate::faults::process::Process;
use crate::support::{Reply, Setup, World, hotel};

/// Serves routes that the product does not have, and returns their address.
fn probe(world: &World) -> String {
    let source = async |Extension(Source(address))| format!("from {address}");
    let router = axum::Router::new()
        .route("/source", get(source))
        .route("/panic", get(async || assert_eq!("a fault", "")));
    let listener = server::bind("listen", ([127, 0, 0, 1], 0).into()).unwrap();
    let (address, app) = (listener.local_addr().unwrap(), world.app.clone());
    let stop = CancellationToken::new();
    tokio::spawn(async move { server::accept(&app, Role::Public, listener, router, &stop).await });
    format!("http://{address}")
}

async fn source(world: &World, lines: &[&str]) -> String {
    let request = world.http.get(probe(world) + "/source");
    let request = request
        .header("forwarded", "for=192.0.2.9")
        .header("x-real-ip", "192.0.2.9");
    let add = |request: reqwest::RequestBuilder, line| request.header("x-forwarded-for", line);
    let reply = Reply::of(lines.iter().copied().fold(request, add)).await;
    reply.text.replace("from ", "")
}

#[tokio::test]
async fn only_a_trusted_proxy_says_where_a_request_is_from() {
    assert_eq!(
        source(&World::new().await, &["192.0.2.1"]).await,
        "127.0.0.1"
    );

    let world = World::with("[http]\ntrusted_proxies = ['127.0.0.1', ' 10.0.0.0/8']").await;
    for (lines, expected) in [
        (&[][..], "127.0.0.1"),
        (&["192.0.2.1"], "192.0.2.1"),
        (&["192.0.2.66, 192.0.2.1 , 10.1.1.1"], "192.0.2.1"),
        (&["192.0.2.66", "192.0.2.1", "10.1.1.1"], "192.0.2.1"),
        (&["nonsense, 192.0.2.1:4711"], "192.0.2.1"),
        (&["[2001:db8::1]:443"], "2001:db8::1"),
        (&["192.0.2.1, ::ffff:10.1.1.1"], "192.0.2.1"),
        (&["192.0.2.66, unknown, 10.1.1.1"], "10.1.1.1"),
    ] {
        assert_eq!(source(&world, lines).await, expected, "{lines:?}");
    }
}

#[tokio::test]
async fn under_a_path_no_header_changes_a_url_of_ours() {
    let world = World::start(Setup {
        toml: "[http]\ntrusted_proxies = ['127.0.0.1']".into(),
        path: "/auth",
        ..Setup::default()
    })
    .await;
    let origin = world.address.trim_end_matches("/auth");
    let url = format!("{origin}/.well-known/oauth-authorization-server/auth");
    let request = ["host", "x-forwarded-host", "x-forwarded-prefix"]
        .into_iter()
        .fold(world.http.get(url), |r, name| {
            r.header(name, "other.example")
        });
    let metadata = Reply::of(request).await;
    assert_eq!(metadata.string("issuer"), world.issuer);
    assert!(!metadata.text.contains("other.example"));

    let root = world
        .agent("pocket")
        .consent(&json!([hotel(json!({}))]), &[])
        .await;
    assert!(world.hotels().is_active(&root).await);
    root.withdraw().await.expect(200);
}

#[tokio::test]
async fn pages_of_a_public_issuer_tell_browsers_to_keep_to_https() {
    let world = World::new().await;
    let process = Process::with(&world, "", |config| {
        config.replace(&world.issuer, "https://as.example")
            + "\n[http]\ntrusted_proxies = ['127.0.0.1']"
    });
    let process = process.await;
    let policy = async |node: &World| {
        let page = node.get("/signin").await;
        page.header("strict-transport-security").to_owned()
    };
    assert_eq!(policy(&process.world).await, "max-age=31536000");
    assert_eq!(policy(&world).await, "");
}

#[tokio::test]
async fn a_panic_is_a_500_and_the_server_goes_on() {
    let world = World::new().await;
    let address = probe(&world);
    let reply = Reply::of(world.http.get(format!("{address}/panic"))).await;
    reply.assert_error(500, "server_error");
    assert!(!reply.text.contains("a fault") && !reply.header("x-request-id").is_empty());
    assert_eq!(
        Reply::of(world.http.get(address + "/source")).await.status,
        200
    );
}

#[tokio::test]
async fn a_plain_request_id_is_echoed_and_any_other_is_replaced() {
    let world = World::new().await;
    let answered = async |id: &str| {
        let request = world
            .http
            .get(world.url("/nothing"))
            .header("x-request-id", id);
        Reply::of(request).await.header("x-request-id").to_owned()
    };
    assert_eq!(answered("job-7:a.b").await, "job-7:a.b");
    let mut made = std::collections::HashSet::new();
    for id in ["", "a\",\"level\":\"INFO", &"a".repeat(129)] {
        let id = answered(id).await;
        assert!(id.len() == 16 && made.insert(id));
    }
}

#[tokio::test]
async fn metrics_have_their_own_listener_and_bounded_labels() {
    let world = World::new().await;
    let root = world.approve(hotel(json!({}))).await;
    let edit = |config| format!("metrics_listen = '127.0.0.1:0'\n{config}");
    let process = Process::with(&world, "", edit).await;
    let url = format!(
        "http://{}/metrics",
        process.listener("serving metrics").await
    );
    let scrape = || Reply::of(world.http.get(&url));
    let at_start = scrape().await.text;
    for line in [
        r#"mandated_requests_total{route="token",status="500"} 0"#,
        r#"mandated_requests_total{route="introspect",status="503"} 0"#,
        r#"mandated_rate_limited_total{limit="anonymous"} 0"#,
    ] {
        assert!(at_start.contains(line), "{line} is not in {at_start}");
    }

    for route in ["/metrics", "/made-up"] {
        assert_eq!(process.world.get(route).await.status, 404);
    }
    assert!(process.world.hotels().is_active(&root).await);
    root.on(&process.world).withdraw().await.expect(200);
    let metrics = scrape().await.text;
    for line in [
        r#"mandated_requests_total{route="other",status="404"} 2"#,
        r#"mandated_requests_total{route="introspect",status="200"} 1"#,
        r#"mandated_request_seconds_bucket{route="withdraw",le="+Inf"} 1"#,
        r#"mandated_connections{listener="public"}"#,
        "mandated_commit_transactions_count",
    ] {
        assert!(metrics.contains(line), "{line} is not in {metrics}");
    }
    assert!(!metrics.contains(&root.delegation) && !metrics.contains("made-up"));
    process.stop_quietly().await;
}

#[test]
fn a_mistake_in_a_setting_is_named() {
    for (toml, key, fix) in [
        (
            "metrics_listen = '9090'",
            "metrics_listen",
            "an IP address and a port",
        ),
        ("[http]\nidle_seconds = -1", "idle_seconds", "from 0.1"),
        ("[http]\nidle_seconds = nan", "idle_seconds", "from 0.1"),
        ("[http]\nheader_bytes = 100", "header_bytes", "from 8192"),
        ("[http]\nconnections = 0", "connections", "from 1"),
        (
            "[http]\ntrusted_proxies = ['nginx']",
            "trusted_proxies",
            "IP addresses",
        ),
        (
            "[rate_limits]\nanonymous = { per_minute = -1 }",
            "anonymous",
            "from 0",
        ),
    ] {
        let mistake = mistake(
            &format!("issuer = 'https://a.example'\n{toml}"),
            Path::new(""),
        );
        assert!(mistake.contains(key) && mistake.contains(fix), "{mistake}");
    }
}
