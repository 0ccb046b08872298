//! Real processes that are killed, starved and cut off from their database.

mod cleanup;
mod cluster;
mod kills;
mod limits;
mod logs;
mod outages;
pub mod process;
mod relay;
mod schemas;
mod sql;

use std::time::Duration;

/// Far longer than anything should take. It only keeps a failing test from hanging.
pub const DEADLINE: Duration = Duration::from_secs(120);

/// Asks until there is an answer.
pub async fn eventually<T>(what: &str, mut ask: impl AsyncFnMut() -> Option<T>) -> T {
    let asking = async {
        loop {
            if let Some(answer) = ask().await {
                return answer;
            }
            tokio::time::sleep(Duration::from_millis(25)).await;
        }
    };
    let answer = tokio::time::timeout(DEADLINE, asking).await;
    answer.unwrap_or_else(|_| panic!("still waiting for {what}"))
}
