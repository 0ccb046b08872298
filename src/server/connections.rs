//! Accepting connections and serving each until it, or the server, ends.

use std::net::{IpAddr, SocketAddr};
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::Context;
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo};
use hyper_util::server::graceful::GracefulConnection;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio_rustls::TlsAcceptor;
use tokio_util::sync::CancellationToken;

use super::watchdog::{Activity, Phase, Watched};
use super::{request, tls};
use crate::app::App;

/// Requests at once on one HTTP/2 connection.
const STREAMS: u32 = 100;

/// Which listener it is. Only the one for metrics ignores `[tls]`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    Public,
    Admin,
    Metrics,
}

/// What the connections of one listener share.
pub(super) struct Site {
    pub app: Arc<App>,
    pub router: axum::Router,
    pub role: Role,
    /// The issuer's path.
    pub prefix: String,
    tls: Option<TlsAcceptor>,
    /// Set while there is no room for another connection.
    crowded: AtomicBool,
}

/// What the requests of one connection share.
pub(super) struct Peer {
    pub site: Arc<Site>,
    pub address: IpAddr,
    pub is_proxy: bool,
    pub activity: Activity,
}

/// Opens the address that the configuration gives under `key`.
pub fn bind(key: &str, address: SocketAddr) -> anyhow::Result<TcpListener> {
    let open = || {
        let socket = match address {
            SocketAddr::V4(_) => TcpSocket::new_v4()?,
            SocketAddr::V6(_) => TcpSocket::new_v6()?,
        };
        // On Windows this would let another program take the port.
        socket.set_reuseaddr(cfg!(unix))?;
        socket.bind(address)?;
        socket.listen(4096)
    };
    open().with_context(|| format!("cannot listen on {address}; change `{key}`"))
}

/// Serves `router` under the settings of `[http]` and `[tls]` until `stop` is cancelled, and then
/// finishes the requests that are under way.
pub async fn accept(
    app: &Arc<App>,
    role: Role,
    listener: TcpListener,
    router: axum::Router,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let http = &app.config.http;
    let files = app.config.tls.as_ref().filter(|_| role != Role::Metrics);
    let site = Arc::new(Site {
        app: app.clone(),
        router,
        role,
        prefix: app.config.path(""),
        tls: files.map(tls::acceptor).transpose()?,
        crowded: AtomicBool::new(false),
    });
    let connections = http.connections.min(files_for_connections());
    let room = Arc::new(Semaphore::new(connections as usize));
    let accepting = async {
        loop {
            let (stream, address) = next(&listener, &site).await;
            site.crowded
                .store(room.available_permits() == 0, Ordering::Relaxed);
            let place = room.clone().acquire_owned().await;
            site.crowded.store(false, Ordering::Relaxed);
            let peer = Arc::new(Peer {
                site: site.clone(),
                address,
                is_proxy: http.trusts(address),
                activity: Activity::default(),
            });
            // A token of its own, since it is polled with every request.
            let stop = stop.child_token();
            tokio::spawn(async move {
                let open = super::metrics::connection(role);
                if let Err(error) = serve(stream, &peer, &stop).await {
                    tracing::debug!(%error, "a connection failed");
                }
                drop((open, place));
            });
        }
    };
    stop.run_until_cancelled(accepting).await;
    drop(listener);
    let drained = tokio::time::timeout(http.shutdown, room.acquire_many(connections));
    if drained.await.is_err() {
        tracing::warn!("some requests did not finish before shutdown");
    }
    Ok(())
}

async fn next(listener: &TcpListener, site: &Site) -> (TcpStream, IpAddr) {
    loop {
        match listener.accept().await {
            Ok((stream, peer)) => return (stream, peer.ip().to_canonical()),
            Err(error) if error.kind() == std::io::ErrorKind::ConnectionAborted => {}
            Err(error) => {
                // Most often the process is out of file handles, which quiet connections give up.
                if !site.crowded.swap(true, Ordering::Relaxed) {
                    tracing::warn!(%error, "cannot accept a connection");
                }
                tokio::time::sleep(Duration::from_millis(50)).await;
            }
        }
    }
}

async fn serve(
    stream: TcpStream,
    peer: &Arc<Peer>,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    stream.set_nodelay(true)?;
    let stream = Watched::new(stream, peer.clone());
    match &peer.site.tls {
        None => http1(stream, peer, stop).await,
        // Boxed, so that a plain connection does not carry the state of these.
        Some(acceptor) => Box::pin(secure(acceptor, stream, peer, stop)).await,
    }
}

async fn secure(
    acceptor: &TlsAcceptor,
    stream: Watched,
    peer: &Arc<Peer>,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    let stream = tokio::select! {
        stream = acceptor.accept(stream) => stream?,
        _ = overdue(peer) => anyhow::bail!("the handshake took too long"),
        () = stop.cancelled() => return Ok(()),
    };
    if stream.get_ref().1.alpn_protocol() != Some(b"h2") {
        return http1(stream, peer, stop).await;
    }
    peer.activity.open_http2();
    let service = hyper::service::service_fn(|sent| request::answer(peer.clone(), sent));
    let connection = http2::Builder::new(TokioExecutor::new())
        .max_concurrent_streams(STREAMS)
        .max_header_list_size(peer.site.app.config.http.header_bytes)
        .serve_connection(TokioIo::new(stream), service);
    drive(pin!(connection), peer, stop).await
}

async fn http1(
    stream: impl AsyncRead + AsyncWrite + Unpin + 'static,
    peer: &Arc<Peer>,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    peer.activity.open_http1();
    let most = peer.site.app.config.http.header_bytes as usize;
    let service = hyper::service::service_fn(|sent| request::answer(peer.clone(), sent));
    let connection = http1::Builder::new()
        .header_read_timeout(None)
        .max_header_size(most)
        .max_buf_size(most)
        .serve_connection(TokioIo::new(stream), service);
    drive(pin!(connection), peer, stop).await
}

async fn drive(
    mut connection: Pin<&mut impl GracefulConnection<Error = hyper::Error>>,
    peer: &Peer,
    stop: &CancellationToken,
) -> anyhow::Result<()> {
    tokio::select! {
        biased;
        ended = &mut connection => return Ok(ended?),
        phase = overdue(peer) => anyhow::ensure!(phase == Phase::Idle, "timed out in {phase:?}"),
        () = stop.cancelled() => {}
    }
    connection.as_mut().graceful_shutdown();
    peer.activity.close();
    tokio::select! {
        ended = connection => Ok(ended?),
        phase = overdue(peer) => anyhow::bail!("timed out in {phase:?}"),
    }
}

async fn overdue(peer: &Peer) -> Phase {
    let site = &peer.site;
    peer.activity
        .overdue(&site.app.config.http, &site.crowded)
        .await
}

/// How many open files a listener may use, so that some are always left for the database. It first
/// raises the process's limit as far as it may, since the usual one is 1024.
fn files_for_connections() -> u32 {
    #[cfg(unix)]
    {
        use rustix::process::{Resource::Nofile, Rlimit, getrlimit, setrlimit};
        let limit = getrlimit(Nofile);
        // macOS refuses an unlimited soft limit, and the old one then stays.
        let _ = setrlimit(
            Nofile,
            Rlimit {
                current: limit.maximum,
                ..limit
            },
        );
        let files = getrlimit(Nofile)
            .current
            .and_then(|files| u32::try_from(files).ok());
        files.map_or(u32::MAX, |files| files - (files / 2).min(256))
    }
    #[cfg(not(unix))]
    u32::MAX
}
