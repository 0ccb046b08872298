//! Ending connections that make no progress.
//!
//! Requests set no timer. They only note what the connection is doing, and a watchdog looks now and
//! then, so a timeout may run over by two looks.

use std::io;
use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32};
use std::task::{Context, Poll, ready};
use std::time::Duration;

use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio::net::TcpStream;
use tokio::time::Instant;

use super::connections::Peer;
use crate::config::Http;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Phase {
    Handshake,
    /// Waiting for the first request, or for the rest of a request's headers.
    Header,
    /// A handler runs. Reading the body and asking the store have limits of their own.
    Working,
    /// The peer is not taking what we send.
    Write,
    Idle,
    /// The peer has been told to go.
    Closing,
}

#[derive(Default)]
pub struct Activity {
    is_open: AtomicBool,
    is_http1: AtomicBool,
    is_closing: AtomicBool,
    /// Nothing has arrived since the last answer.
    is_quiet: AtomicBool,
    /// A write has had to wait, and what was waiting has not all gone out.
    is_blocked: AtomicBool,
    /// The peer is still sending a request that has been refused.
    is_unread: AtomicBool,
    begun: AtomicU32,
    answered: AtomicU32,
    /// Writes that did not wait, and waits that ended.
    sent: AtomicU32,
}

/// A request that is under way.
pub struct Working<'a>(&'a Activity);

impl Drop for Working<'_> {
    fn drop(&mut self) {
        self.0.is_quiet.store(true, Relaxed);
        self.0.answered.fetch_add(1, Relaxed);
    }
}

impl Activity {
    pub fn open_http1(&self) {
        self.is_http1.store(true, Relaxed);
        self.is_open.store(true, Relaxed);
    }

    pub fn open_http2(&self) {
        self.is_open.store(true, Relaxed);
    }

    pub fn close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    pub fn expect_more(&self) {
        self.is_unread.store(true, Relaxed);
    }

    pub fn work(&self) -> Working<'_> {
        self.begun.fetch_add(1, Relaxed);
        Working(self)
    }

    /// Waits until the connection has been in one phase, with no progress, for longer than allowed.
    /// While the listener is `crowded`, one look without progress is too long, so that those who
    /// only hold a place cannot keep others out.
    pub async fn overdue(&self, http: &Http, crowded: &AtomicBool) -> Phase {
        let limits = [http.handshake, http.header, http.write, http.idle];
        let shortest = limits.into_iter().fold(Duration::from_secs(4), Ord::min);
        let (mut last, mut since) = (self.look(), Instant::now());
        loop {
            tokio::time::sleep(shortest / 4).await;
            let seen = self.look();
            if seen != last {
                (last, since) = (seen, Instant::now());
                continue;
            }
            let limit = match seen.0 {
                Phase::Working => continue,
                Phase::Handshake => http.handshake,
                Phase::Header => http.header,
                Phase::Write | Phase::Closing => http.write,
                Phase::Idle => http.idle,
            };
            if since.elapsed() >= limit || crowded.load(Relaxed) {
                return seen.0;
            }
        }
    }

    /// The phase, and a number that changes with whatever counts as progress in it.
    fn look(&self) -> (Phase, u32) {
        let (answered, sent) = (self.answered.load(Relaxed), self.sent.load(Relaxed));
        // HTTP/2 peers send frames between requests, so there only the first request is awaited.
        let awaits_header = !self.is_quiet.load(Relaxed) && self.is_http1.load(Relaxed);
        if !self.is_open.load(Relaxed) {
            (Phase::Handshake, 0)
        } else if self.is_blocked.load(Relaxed) {
            (Phase::Write, sent)
        } else if self.begun.load(Relaxed) != answered {
            (Phase::Working, 0)
        } else if self.is_closing.load(Relaxed) {
            (Phase::Closing, sent)
        } else if awaits_header || answered == 0 {
            (Phase::Header, answered)
        } else {
            (Phase::Idle, sent)
        }
    }
}

/// A socket that reports to its connection's [`Activity`].
pub struct Watched {
    stream: TcpStream,
    peer: Arc<Peer>,
}

impl Watched {
    pub(super) fn new(stream: TcpStream, peer: Arc<Peer>) -> Self {
        Self { stream, peer }
    }

    fn note_write(&self, written: Poll<io::Result<usize>>) -> Poll<io::Result<usize>> {
        let activity = &self.peer.activity;
        if written.is_pending() {
            activity.is_blocked.store(true, Relaxed);
        } else if !activity.is_blocked.load(Relaxed) {
            activity.sent.fetch_add(1, Relaxed);
        }
        written
    }
}

impl AsyncRead for Watched {
    fn poll_read(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        let read = Pin::new(&mut self.stream).poll_read(cx, buf);
        if read.is_ready() {
            self.peer.activity.is_quiet.store(false, Relaxed);
        }
        read
    }
}

impl AsyncWrite for Watched {
    fn poll_write(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        buf: &[u8],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write(cx, buf);
        self.note_write(written)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        cx: &mut Context<'_>,
        bufs: &[io::IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        let written = Pin::new(&mut self.stream).poll_write_vectored(cx, bufs);
        self.note_write(written)
    }

    fn is_write_vectored(&self) -> bool {
        self.stream.is_write_vectored()
    }

    /// The layers above flush only once their own buffers are empty.
    fn poll_flush(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let activity = &self.peer.activity;
        if activity.is_blocked.load(Relaxed) {
            activity.is_blocked.store(false, Relaxed);
            activity.sent.fetch_add(1, Relaxed);
        }
        Pin::new(&mut self.stream).poll_flush(cx)
    }

    /// RFC 9112 §9.6: closing on a peer that is still sending resets the connection, and it may
    /// never see why it was refused. So what it sends is thrown away until it stops, or time is up.
    fn poll_shutdown(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<io::Result<()>> {
        let Self { stream, peer } = self.get_mut();
        ready!(Pin::new(&mut *stream).poll_shutdown(cx))?;
        peer.activity.close();
        let mut discarded = [0; 16 << 10];
        loop {
            let mut buf = ReadBuf::new(&mut discarded);
            match Pin::new(&mut *stream).poll_read(cx, &mut buf) {
                Poll::Ready(Ok(())) if !buf.filled().is_empty() => peer.activity.expect_more(),
                Poll::Pending if peer.activity.is_unread.load(Relaxed) => return Poll::Pending,
                Poll::Ready(_) | Poll::Pending => return Poll::Ready(Ok(())),
            }
        }
    }
}
