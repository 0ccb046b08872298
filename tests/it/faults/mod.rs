//! Real processes that are killed, starved and cut off from their database.

mod cleanup;
mod cluster;
mod damage;
mod failover;
mod kills;
mod limits;
mod logs;
mod outages;
mod postgres;
pub mod process;
mod relay;
mod schemas;
mod sql;
mod trust;

use std::net::SocketAddr;
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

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

/// A connection on which `text` has been sent.
pub async fn sent(socket: SocketAddr, text: &str) -> TcpStream {
    let mut stream = TcpStream::connect(socket).await.unwrap();
    stream.write_all(text.as_bytes()).await.unwrap();
    stream
}

/// What arrives until the server closes or resets the connection.
pub async fn rest(mut stream: impl AsyncRead + Unpin) -> String {
    let mut bytes = Vec::new();
    let reading = tokio::time::timeout(DEADLINE, stream.read_to_end(&mut bytes));
    drop(reading.await.expect("the connection is still open"));
    String::from_utf8_lossy(&bytes).into()
}
