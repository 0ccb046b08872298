//! The load generator: a closed loop on each connection, with every response checked.

use std::cell::RefCell;
use std::rc::Rc;
use std::time::{Duration, Instant};

use base64::Engine;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use crate::SECRET;

/// A request, and what its answer must be.
pub struct Call {
    bytes: Vec<u8>,
    status: &'static str,
    expected: String,
}

/// Makes the next request. The time that this takes is not counted as latency.
pub type Calls = Rc<dyn Fn() -> Call>;

pub struct Post<'a> {
    pub route: &'a str,
    pub client: &'a str,
    pub proof: Option<String>,
    pub body: String,
}

impl Post<'_> {
    /// The answer must have this status, and `expected` in its body.
    pub fn expecting(self, status: &'static str, expected: impl Into<String>) -> Call {
        let Self {
            route,
            client,
            proof,
            body,
        } = self;
        let basic = base64::engine::general_purpose::STANDARD.encode(format!("{client}:{SECRET}"));
        let kind = if body.starts_with('{') {
            "json"
        } else {
            "x-www-form-urlencoded"
        };
        let proof = proof
            .map(|proof| format!("dpop: {proof}\r\n"))
            .unwrap_or_default();
        let head =
            format!("authorization: Basic {basic}\r\n{proof}content-type: application/{kind}");
        let text = format!(
            "POST {route} HTTP/1.1\r\nhost: \0\r\n{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        Call {
            bytes: text.into_bytes(),
            status,
            expected: expected.into(),
        }
    }
}

pub struct Connection {
    stream: TcpStream,
    host: String,
    buffer: Vec<u8>,
}

impl Connection {
    pub async fn open(port: u16) -> Self {
        let host = format!("127.0.0.1:{port}");
        let stream = TcpStream::connect(&host).await.unwrap();
        stream.set_nodelay(true).unwrap();
        Self {
            stream,
            host,
            buffer: Vec::with_capacity(8192),
        }
    }

    /// Returns the body and how long it took to come.
    pub async fn send(&mut self, mut call: Call) -> (&str, Duration) {
        let gap = call.bytes.iter().position(|byte| *byte == 0).unwrap();
        call.bytes.splice(gap..=gap, self.host.bytes());
        self.buffer.clear();
        let started = Instant::now();
        self.stream.write_all(&call.bytes).await.unwrap();
        let body_at = loop {
            assert!(
                self.stream.read_buf(&mut self.buffer).await.unwrap() > 0,
                "the server hung up"
            );
            if let Some((body_at, length)) = framing(&self.buffer)
                && self.buffer.len() >= body_at + length
            {
                break body_at;
            }
        };
        let (latency, text) = (started.elapsed(), str::from_utf8(&self.buffer).unwrap());
        assert!(
            text[9..].starts_with(call.status) && text[body_at..].contains(&call.expected),
            "{text}"
        );
        (&text[body_at..], latency)
    }
}

/// Where the body starts and how long it is, once the head has arrived.
fn framing(bytes: &[u8]) -> Option<(usize, usize)> {
    let end = bytes.windows(4).position(|window| window == b"\r\n\r\n")?;
    let headers = str::from_utf8(&bytes[..end])
        .ok()?
        .lines()
        .filter_map(|line| line.split_once(": "));
    let length = headers
        .into_iter()
        .find(|(name, _)| name.eq_ignore_ascii_case("content-length"));
    Some((end + 4, length.unwrap().1.parse().unwrap()))
}

#[derive(Debug, Clone, Copy)]
pub struct Figures {
    pub per_second: f64,
    /// In milliseconds.
    pub p50: f64,
    pub p99: f64,
    pub worst: f64,
}

/// Keeps `connections` busy until `is_over` says so.
pub async fn until(
    port: u16,
    connections: usize,
    calls: &Calls,
    is_over: Rc<dyn Fn() -> bool>,
) -> Figures {
    let mut opened = Vec::new();
    for _ in 0..connections {
        opened.push(Connection::open(port).await);
    }
    let started = Instant::now();
    let each = opened.into_iter().map(|mut connection| {
        let (calls, is_over) = (calls.clone(), is_over.clone());
        tokio::task::spawn_local(async move {
            let mut latencies = vec![connection.send(calls()).await.1];
            while !is_over() {
                latencies.push(connection.send(calls()).await.1);
            }
            latencies
        })
    });
    let mut latencies = futures_util::future::try_join_all(each)
        .await
        .unwrap()
        .concat();
    let per_second = latencies.len() as f64 / started.elapsed().as_secs_f64();
    latencies.sort_unstable();
    let at =
        |share: f64| latencies[((latencies.len() - 1) as f64 * share) as usize].as_secs_f64() * 1e3;
    Figures {
        per_second,
        p50: at(0.5),
        p99: at(0.99),
        worst: at(1.0),
    }
}

pub async fn during(port: u16, connections: usize, calls: &Calls, seconds: f64) -> Figures {
    let end = Instant::now() + Duration::from_secs_f64(seconds);
    until(
        port,
        connections,
        calls,
        Rc::new(move || Instant::now() >= end),
    )
    .await
}

/// Makes `count` requests beforehand, so that sending them takes little of the generator's core.
pub async fn prepared(port: u16, connections: usize, calls: &Calls, count: usize) -> Figures {
    let stock = Rc::new(RefCell::new(Vec::from_iter((0..count).map(|_| calls()))));
    let left = stock.clone();
    let next: Calls = Rc::new(move || stock.borrow_mut().pop().unwrap());
    until(
        port,
        connections,
        &next,
        Rc::new(move || left.borrow().is_empty()),
    )
    .await
}

/// A server's port, and what to send there.
pub type Target<'a> = (u16, &'a Calls);

/// Loads the targets in short turns, so that a machine's drift falls on all alike.
pub async fn in_turns<const N: usize>(
    targets: [Target<'_>; N],
    connections: usize,
    seconds: f64,
) -> [Figures; N] {
    let mut turns = [const { Vec::new() }; N];
    for _ in 0..TURNS {
        for ((port, calls), turns) in targets.iter().zip(&mut turns) {
            turns.push(during(*port, connections, calls, seconds / TURNS as f64).await);
            // So that one's last checkpoint or collection does not fall into the other's turn.
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    }
    turns.map(together)
}

/// The mean rate, and the median of the other figures.
pub fn together(turns: Vec<Figures>) -> Figures {
    Figures {
        per_second: turns.iter().map(|turn| turn.per_second).sum::<f64>() / turns.len() as f64,
        ..medians(turns)
    }
}

pub const RUNS: usize = 3;
pub const TURNS: usize = 5;

pub fn medians(runs: Vec<Figures>) -> Figures {
    let of = |figure: fn(&Figures) -> f64| median(runs.iter().map(figure).collect());
    Figures {
        per_second: of(|r| r.per_second),
        p50: of(|r| r.p50),
        p99: of(|r| r.p99),
        worst: of(|r| r.worst),
    }
}

pub fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}
