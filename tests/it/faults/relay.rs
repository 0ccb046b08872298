//! A TCP relay in front of PostgreSQL, so that one test can lose the server while others use it.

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
}

pub struct Relay {
    /// The database's URL, through the relay.
    pub url: String,
    link: watch::Sender<Link>,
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
        let (link, watched) = watch::channel(Link::Up);
        let running = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(carry(client, server.clone(), watched.clone()));
            }
        });
        Self {
            url: url.into(),
            link,
            _running: AbortOnDropHandle::new(running),
        }
    }

    pub fn set(&self, link: Link) {
        self.link.send_replace(link);
    }
}

/// No connection survives an outage.
async fn carry(mut client: TcpStream, server: String, mut link: watch::Receiver<Link>) {
    let copying = async {
        let mut server = TcpStream::connect(server).await?;
        client.set_nodelay(true).and(server.set_nodelay(true))?;
        tokio::io::copy_bidirectional(&mut client, &mut server).await
    };
    tokio::select! {
        biased;
        _ = link.wait_for(|link| *link != Link::Up) => {}
        _ = copying => return,
    }
    drop(link.wait_for(|link| *link != Link::Silent).await);
}
