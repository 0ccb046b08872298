//! Peers that are slow, silent, half gone or too many, and a server that is asked to stop.

use std::net::SocketAddr;

use futures_util::future::join_all;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpSocket, TcpStream};

use crate::faults::process::Process;
use crate::faults::{eventually, rest, sent};
use crate::support::World;

const HEALTH: &str = "GET /healthz HTTP/1.1\r\nhost: a\r\n\r\n";
const HALF_POSTED: &str = "POST /token HTTP/1.1\r\nhost: a\r\ncontent-length: 900\r\n\r\ngrant";

/// A process in which only `setting` can end a connection before the test's deadline.
pub async fn impatient(
    world: &World,
    setting: &str,
    edit: impl FnOnce(String) -> String,
) -> Process {
    let others = ["handshake", "header", "body", "write", "idle", "shutdown"]
        .map(|name| format!("{name}_seconds = 3600\n"))
        .into_iter()
        .filter(|line| !setting.contains(line.split(' ').next().unwrap()));
    let http = format!("\n[http]\n{setting}\n{}", String::from_iter(others));
    Process::with(world, "", |config| edit(config) + &http).await
}

async fn with(setting: &str) -> Process {
    impatient(&World::new().await, setting, |config| config).await
}

async fn read_until(stream: &mut TcpStream, end: &str) {
    let mut bytes = Vec::new();
    while !bytes.ends_with(end.as_bytes()) {
        bytes.push(stream.read_u8().await.unwrap());
    }
}

/// Sends `text` again and again, until the server has had enough.
async fn drip(stream: &mut TcpStream, text: &str) {
    let is_cut = async || stream.write_all(text.as_bytes()).await.err();
    eventually("the server to close", is_cut).await;
}

#[tokio::test]
async fn headers_that_never_end_are_cut_off_and_an_idle_connection_is_not() {
    let process = with("header_seconds = 0.4").await;
    let mut idle = sent(process.socket, HEALTH).await;
    read_until(&mut idle, "ok\n").await;

    let silent = sent(process.socket, "").await;
    let mut slow = sent(process.socket, "GET /healthz HTTP/1.1\r\nslow: ").await;
    drip(&mut slow, "a").await;
    assert_eq!(rest(silent).await, "");

    idle.write_all(HEALTH.as_bytes()).await.unwrap();
    read_until(&mut idle, "ok\n").await;
    drip(&mut idle, "A").await;
}

#[tokio::test]
async fn a_body_that_never_ends_gets_408() {
    let process = with("body_seconds = 0.2").await;
    let answer = rest(sent(process.socket, HALF_POSTED).await).await;
    assert!(answer.starts_with("HTTP/1.1 408"), "{answer}");
}

#[tokio::test]
async fn an_idle_connection_is_closed() {
    let process = with("idle_seconds = 0.2").await;
    let answer = rest(sent(process.socket, HEALTH).await).await;
    assert!(answer.starts_with("HTTP/1.1 200"), "{answer}");
}

#[tokio::test]
async fn a_peer_that_reads_nothing_is_cut_off() {
    let process = with("write_seconds = 0.2").await;
    let socket = TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let mut deaf = socket.connect(process.socket).await.unwrap();
    let request = "GET /types/hotel_booking HTTP/1.1\r\nhost: a\r\n\r\n";
    drip(&mut deaf, &request.repeat(200)).await;
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_half_closed_connection_is_let_go() {
    let process = with("").await;
    for text in ["", "GET /heal", HALF_POSTED] {
        let mut stream = sent(process.socket, text).await;
        stream.shutdown().await.unwrap();
        assert!(!rest(stream).await.contains(" 200 "));
    }
    process.stop_quietly().await;
}

#[tokio::test]
async fn headers_may_be_64_kib() {
    let process = with("write_seconds = 0.2").await;
    for (size, status) in [(65_536, "HTTP/1.1 200"), (65_537, "HTTP/1.1 431")] {
        let start = "GET /healthz HTTP/1.1\r\nconnection: close\r\nx: ";
        let head = format!("{start}{}\r\n\r\n", "x".repeat(size - start.len() - 4));
        let answer = rest(sent(process.socket, &head).await).await;
        assert!(answer.starts_with(status), "{size}: {answer}");
    }
    let mut endless = sent(process.socket, "GET /healthz HTTP/1.1\r\nx: ").await;
    drip(&mut endless, &"x".repeat(1 << 20)).await;
}

#[tokio::test]
async fn those_who_only_hold_a_place_make_way_when_the_listener_is_full() {
    let process = with("connections = 4").await;
    let holders = ["", "GET /heal", HEALTH, ""].map(|text| sent(process.socket, text));
    let holders = join_all(holders).await;
    assert_eq!(process.world.get("/healthz").await.status, 200);
    let closings = holders.into_iter().map(|holder| Box::pin(rest(holder)));
    futures_util::future::select_all(closings).await;
}

#[tokio::test]
async fn running_out_of_file_handles_is_survived() {
    let world = World::new().await;
    let process = Process::with(&world, "ulimit -n 64", |config| config).await;
    let _holders = join_all((0..70).map(|_| sent(process.socket, ""))).await;
    assert_eq!(process.world.get("/healthz").await.status, 200);
}

#[tokio::test]
async fn a_low_soft_limit_on_open_files_costs_no_connection() {
    let world = World::new().await;
    let process = Process::with(&world, "ulimit -S -n 64", |config| config).await;
    let mut waiting = Vec::new();
    for _ in 0..100 {
        waiting.push(under_way(process.socket).await);
    }
    for mut stream in waiting {
        stream.write_all(b"a=b").await.unwrap();
        read_until(&mut stream, "invalid_").await;
    }
}

/// A request whose handler is waiting for its body.
async fn under_way(socket: SocketAddr) -> TcpStream {
    let head = "POST /token HTTP/1.1\r\nhost: a\r\nexpect: 100-continue\r\ncontent-length: 3\r\n\
                content-type: application/x-www-form-urlencoded\r\n\r\n";
    let mut stream = sent(socket, head).await;
    read_until(&mut stream, "100 Continue\r\n\r\n").await;
    stream
}

#[tokio::test]
async fn a_stopping_server_finishes_its_requests_and_takes_no_more() {
    let process = with("").await;
    let mut idle = sent(process.socket, HEALTH).await;
    read_until(&mut idle, "ok\n").await;
    let mut working = under_way(process.socket).await;

    process.terminate().await;
    assert_eq!(rest(idle).await, "");
    let is_refused = async || TcpStream::connect(process.socket).await.err();
    eventually("the listener to close", is_refused).await;
    working.write_all(b"a=b").await.unwrap();
    // Only a store that is still open leads to this error and not to a 503.
    assert!(rest(working).await.contains("invalid_client"));
    assert!(process.ended().await.0.success());
}

#[tokio::test]
async fn a_stopping_server_waits_only_so_long() {
    let process = with("shutdown_seconds = 0.2").await;
    let _stuck = under_way(process.socket).await;
    process.terminate().await;
    let (status, log) = process.ended().await;
    assert!(status.success() && log.contains("did not finish"), "{log}");
}
