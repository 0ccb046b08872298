//! Background work. Every node runs all of it, and no promise depends on its being prompt.

use std::sync::Arc;
use std::time::Duration;

use tokio_util::sync::CancellationToken;

use super::webhook;
use crate::app::App;
use crate::authority::settle;
use crate::error::Result;

pub(super) async fn run(app: Arc<App>, stop: CancellationToken) {
    let all = async {
        tokio::join!(
            every(15, "clean-up", || clean_up(&app)),
            every(5, "marking silence", || settle::mark_overdue(
                &app.authority
            )),
            webhook::run(&app),
        )
    };
    stop.run_until_cancelled(all).await;
}

/// Deletes what has expired.
pub async fn clean_up(app: &App) -> Result<()> {
    crate::authority::strangers::forget_lapsed(&app.authority).await?;
    let (keep, now) = (app.config.retention, app.clock.now());
    app.store.clean_up(now).await?;
    Ok(app
        .store
        .retain(keep.receipt_days, keep.audit_days, now)
        .await?)
}

pub(super) async fn every<F: Future<Output = Result<()>>>(
    seconds: u64,
    job: &'static str,
    work: impl Fn() -> F,
) {
    // The counter exists from the start, so that an alert sees its first failure. Prometheus keeps
    // the label `job` for itself.
    let failures = || metrics::counter!("mandated_job_failures_total", "task" => job);
    loop {
        failures().increment(0);
        if let Err(error) = work().await {
            failures().increment(1);
            tracing::warn!(job, %error, "background work failed, and will be tried again");
        }
        tokio::time::sleep(Duration::from_secs(seconds)).await;
    }
}
