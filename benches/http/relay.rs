//! A relay that puts PostgreSQL a fixed round trip away.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{sleep, spawn};
use std::time::{Duration, Instant};

/// In milliseconds.
pub const ROUND_TRIP: f64 = 20.0;

/// Returns its port. It runs on threads of its own, so that a busy load generator does not delay it.
pub fn start(server: u16) -> u16 {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = listener.local_addr().unwrap().port();
    spawn(move || {
        for client in listener.incoming().flatten() {
            let server = TcpStream::connect(("127.0.0.1", server)).unwrap();
            carry(&client, &server);
            carry(&server, &client);
        }
    });
    port
}

fn carry(from: &TcpStream, to: &TcpStream) {
    let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
    to.set_nodelay(true).unwrap();
    // Bounded, so that a peer which does not read holds up its sender, as a real link would.
    let (sender, travelling) = mpsc::sync_channel(64);
    spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(count @ 1..) = from.read(&mut buffer) {
            let arrival = Instant::now() + Duration::from_secs_f64(ROUND_TRIP / 2000.0);
            if sender.send((arrival, buffer[..count].to_vec())).is_err() {
                return;
            }
        }
    });
    spawn(move || {
        for (arrival, bytes) in travelling {
            sleep(arrival.saturating_duration_since(Instant::now()));
            if to.write_all(&bytes).is_err() {
                break;
            }
        }
        drop(to.shutdown(Shutdown::Both));
    });
}
