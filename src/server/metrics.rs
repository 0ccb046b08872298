//! Prometheus metrics. Every label comes from a fixed list, and a request looks nothing up by name.

use std::sync::{Arc, LazyLock, OnceLock};
use std::time::Duration;

use axum::http::Method;
use axum::http::header::CONTENT_TYPE;
use axum::routing::get;
use metrics::{Counter, Gauge, Histogram};
use metrics_exporter_prometheus::{BuildError, Matcher, PrometheusBuilder, PrometheusHandle};
use tokio::net::TcpListener;
use tokio_util::sync::CancellationToken;

use super::connections::{self, Role};
use super::jobs;
use crate::app::App;

const SECONDS: [f64; 12] = [
    0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.0, 10.0,
];
const COUNTS: [f64; 6] = [1.0, 2.0, 4.0, 16.0, 64.0, 256.0];
/// Any other status is labelled `other`.
const STATUSES: [u16; 16] = [
    200, 201, 204, 302, 303, 400, 401, 403, 404, 405, 408, 409, 413, 429, 500, 503,
];

macro_rules! routes {
    ($($route:ident = $name:literal),* $(,)?) => {
        /// The kinds of request that metrics and logs tell apart.
        #[derive(Debug, Clone, Copy, PartialEq, Eq)]
        pub enum Route { $($route),* }
        const NAMES: &[&str] = &[$($name),*];
    };
}

routes! {
    Introspect = "introspect", Token = "token", Revoke = "revoke", Authorize = "authorize",
    Par = "par", Register = "register", Device = "device_authorization", Ciba = "backchannel", Attempts = "gate_attempts",
    Outcome = "gate_outcome", Check = "gate_check", Status = "delegations", Withdraw = "withdraw",
    Metadata = "metadata", Health = "health", Page = "page", Admin = "admin", Metrics = "metrics",
    Other = "other",
}

impl Route {
    /// `path` is without the issuer's own.
    pub fn of(method: &Method, path: &str) -> Self {
        let path = path.strip_prefix('/').unwrap_or(path);
        match path.split_once('/').unwrap_or((path, "")) {
            ("introspect", "") => Self::Introspect,
            ("token", "") => Self::Token,
            ("revoke", "") => Self::Revoke,
            ("authorize", "") => Self::Authorize,
            ("par", "") => Self::Par,
            ("register", "") => Self::Register,
            ("device_authorization", "") => Self::Device,
            ("backchannel", "") => Self::Ciba,
            ("gate", "attempts") => Self::Attempts,
            ("gate", "check") => Self::Check,
            ("gate", rest) if rest.ends_with("/outcome") => Self::Outcome,
            ("delegations", _) if method == Method::DELETE => Self::Withdraw,
            ("delegations", _) => Self::Status,
            (".well-known" | "jwks" | "openapi.json" | "types", _) => Self::Metadata,
            ("healthz" | "readyz", "") => Self::Health,
            (
                "account" | "approvals" | "assets" | "consent" | "device" | "signin" | "signout",
                _,
            ) => Self::Page,
            _ => Self::Other,
        }
    }

    pub fn name(self) -> &'static str {
        NAMES[self as usize]
    }
}

/// The series of one route. Those of errors exist from the start, and the others once they are used.
struct Series {
    seconds: OnceLock<Histogram>,
    answers: [OnceLock<Counter>; STATUSES.len() + 1],
}

/// A process has one recorder, and so one of these.
struct Recorded {
    handle: PrometheusHandle,
    routes: Vec<Series>,
}

static RECORDED: OnceLock<Recorded> = OnceLock::new();

fn install() -> anyhow::Result<&'static Recorded> {
    static HANDLE: LazyLock<Result<PrometheusHandle, BuildError>> = LazyLock::new(|| {
        PrometheusBuilder::new()
            .set_buckets(&COUNTS)?
            .set_buckets_for_metric(Matcher::Suffix("_seconds".into()), &SECONDS)?
            .install_recorder()
    });
    let handle = HANDLE.as_ref()?.clone();
    let series = |_| Series {
        seconds: OnceLock::new(),
        answers: Default::default(),
    };
    let routes = NAMES.iter().map(series).collect();
    metrics::describe_counter!("mandated_requests_total", "Requests answered.");
    metrics::describe_histogram!("mandated_request_seconds", "Time from headers to answer.");
    metrics::describe_gauge!("mandated_connections", "Connections that are open.");
    metrics::describe_counter!("mandated_rate_limited_total", "Requests over a rate limit.");
    metrics::describe_counter!("mandated_job_failures_total", "Failed background work.");
    metrics::describe_histogram!("mandated_commit_transactions", "Writes in one commit.");
    metrics::describe_counter!(
        "mandated_commit_conflicts_total",
        "Transactions that ran again."
    );
    metrics::counter!("mandated_commit_conflicts_total").increment(0);
    metrics::describe_gauge!("mandated_build_info", "The version that is running.");
    metrics::gauge!("mandated_build_info", "version" => env!("CARGO_PKG_VERSION")).set(1);
    // Prometheus sees no increase in a counter that is born at 1, so an alert would miss the first error.
    for route in NAMES {
        for status in STATUSES.iter().filter(|status| **status >= 400) {
            answers(route, status.to_string()).increment(0);
        }
    }
    for limit in [
        "failed_authentication",
        "anonymous",
        "authenticated",
        "consent_requests",
    ] {
        metrics::counter!("mandated_rate_limited_total", "limit" => limit).increment(0);
    }
    Ok(RECORDED.get_or_init(|| Recorded { handle, routes }))
}

fn answers(route: &'static str, status: String) -> Counter {
    metrics::counter!("mandated_requests_total", "route" => route, "status" => status)
}

/// Starts recording, and serves `/metrics` until `stop` is cancelled.
pub async fn serve(
    app: &Arc<App>,
    listener: TcpListener,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let handle = &install()?.handle;
    let text = [(CONTENT_TYPE, "text/plain; version=0.0.4; charset=utf-8")];
    let router = axum::Router::new().route("/metrics", get(async || (text, handle.render())));
    // Samples pile up until they are sorted into buckets, whether or not anyone scrapes.
    let upkeep = jobs::every(1, "metrics", || async {
        handle.run_upkeep();
        Ok(())
    });
    tokio::select! {
        served = connections::accept(app, Role::Metrics, listener, router, stop) => served,
        () = upkeep => Ok(()),
    }
}

pub fn request(route: Route, status: u16, took: Duration) {
    let Some(recorded) = RECORDED.get() else {
        return;
    };
    let (series, route) = (&recorded.routes[route as usize], route.name());
    let seconds = || metrics::histogram!("mandated_request_seconds", "route" => route);
    series.seconds.get_or_init(seconds).record(took);
    let listed = STATUSES.iter().position(|known| *known == status);
    let label = || listed.map_or("other".to_owned(), |_| status.to_string());
    series.answers[listed.unwrap_or(STATUSES.len())]
        .get_or_init(|| answers(route, label()))
        .increment(1);
}

/// Counts as an open connection until it is dropped.
pub struct Open(Gauge);

pub fn connection(role: Role) -> Open {
    let listener = match role {
        Role::Public => "public",
        Role::Admin => "admin",
        Role::Metrics => "metrics",
    };
    let open = metrics::gauge!("mandated_connections", "listener" => listener);
    open.increment(1);
    Open(open)
}

impl Drop for Open {
    fn drop(&mut self) {
        self.0.decrement(1);
    }
}
