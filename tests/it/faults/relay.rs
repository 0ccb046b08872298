//! A TCP relay in front of PostgreSQL, so that one test can lose the server while others use it.

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::watch;
use tokio_util::task::AbortOnDropHandle;
use url::Url;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Link {
    Up,
    /// Connections are closed, as when the server stops.
    Closed,
    /// Connections stay open and nothing comes back, as when its host vanishes.
    Silent,
    /// Up until the next commit, which is never delivered, and silent from then on.
    SilentFromCommit,
}

pub struct Relay {
    /// The database's URL, through the relay.
    pub url: String,
    link: watch::Sender<Link>,
    server: watch::Sender<String>,
    _running: AbortOnDropHandle<()>,
}

impl Relay {
    pub async fn to(database: &str) -> Self {
        let mut url = Url::parse(database).unwrap();
        let server = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap_or(5432));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        url.set_host(Some("127.0.0.1")).unwrap();
        url.set_port(Some(listener.local_addr().unwrap().port()))
            .unwrap();
        let link = watch::Sender::new(Link::Up);
        let shared = link.clone();
        let (server, target) = watch::channel(server);
        let running = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, target.borrow().clone(), shared.clone()));
            }
        });
        Self {
            url: url.into(),
            link,
            server,
            _running: AbortOnDropHandle::new(running),
        }
    }

    /// Leads new connections to another port, as a moved address would, and closes the old ones.
    pub async fn switch_to(&self, port: u16) {
        self.set(Link::Closed);
        self.link.closed().await;
        self.server.send_replace(format!("127.0.0.1:{port}"));
        self.set(Link::Up);
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

/// No connection survives an outage.
async fn carry(mut client: TcpStream, server: String, link: watch::Sender<Link>) {
    let copying = async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        let ((mut asked, mut to_client), (mut answered, mut to_server)) =
            (client.split(), server.split());
        let asking = async {
            let mut bytes = Vec::with_capacity(1 << 16);
            while asked.read_buf(&mut bytes).await? > 0 {
                if *link.borrow() == Link::SilentFromCommit && is_commit(&bytes) {
                    link.send_replace(Link::Silent);
                    std::future::pending::<()>().await;
                }
                to_server.write_all(&bytes).await?;
                bytes.clear();
            }
            Ok(0)
        };
        tokio::select! {
            ended = asking => ended,
            ended = tokio::io::copy(&mut answered, &mut to_client) => ended,
        }
    };
    let mut watched = link.subscribe();
    tokio::select! {
        biased;
        _ = watched.wait_for(|link| matches!(link, Link::Closed | Link::Silent)) => {}
        _ = copying => return,
    }
    drop(watched.wait_for(|link| *link != Link::Silent).await);
}

/// Whether `bytes` prepare the statement that commits a batch, or run it: only its arguments begin
/// with four numbers, each after its length.
fn is_commit(bytes: &[u8]) -> bool {
    let has_number_at = |window: &[u8], place: usize| window[place * 12..][..4] == [0, 0, 0, 8];
    bytes
        .windows(48)
        .any(|window| (0..4).all(|place| has_number_at(window, place)))
        || bytes.windows(12).any(|window| window == b"WITH trusted")
}
