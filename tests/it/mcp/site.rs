//! An agent's web site: HTTPS on loopback, answering with whatever bytes a test gives it.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use rustls::pki_types::PrivateKeyDer;
use serde_json::Value;
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio_rustls::TlsAcceptor;

#[derive(Clone)]
pub struct Site {
    pub port: u16,
    pub certificate: String,
    answers: Arc<Mutex<HashMap<String, String>>>,
    connections: Arc<AtomicUsize>,
}

impl Site {
    pub async fn start() -> Self {
        let names = ["localhost", "127.0.0.1"].map(String::from);
        let own = rcgen::generate_simple_self_signed(names).unwrap();
        let key = PrivateKeyDer::Pkcs8(own.signing_key.serialize_der().into());
        let provider = rustls::crypto::aws_lc_rs::default_provider();
        let tls = rustls::ServerConfig::builder_with_provider(provider.into())
            .with_safe_default_protocol_versions()
            .unwrap()
            .with_no_client_auth()
            .with_single_cert(vec![own.cert.der().clone()], key);
        let tls = TlsAcceptor::from(Arc::new(tls.unwrap()));
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let site = Self {
            port: listener.local_addr().unwrap().port(),
            certificate: own.cert.pem(),
            answers: Arc::default(),
            connections: Arc::default(),
        };
        let serving = site.clone();
        tokio::spawn(async move {
            while let Ok((stream, _)) = listener.accept().await {
                serving.connections.fetch_add(1, Ordering::SeqCst);
                tokio::spawn(serving.clone().answer(tls.clone(), stream));
            }
        });
        site
    }

    pub fn url(&self, path: &str) -> String {
        format!("https://localhost:{}{path}", self.port)
    }

    /// How many there have been, whether or not they led to a request.
    pub fn connections(&self) -> usize {
        self.connections.load(Ordering::SeqCst)
    }

    pub fn serve(&self, path: &str, json: &Value) {
        self.serve_with(path, "200 OK", &json.to_string());
    }

    /// `head` is the status, and any headers.
    pub fn serve_with(&self, path: &str, head: &str, body: &str) {
        let length = body.len();
        self.serve_raw(
            path,
            &format!("HTTP/1.1 {head}\r\ncontent-length: {length}\r\n\r\n{body}"),
        );
    }

    /// The connection stays open afterwards, so an unfinished answer is a slow one.
    pub fn serve_raw(&self, path: &str, bytes: &str) {
        self.answers
            .lock()
            .unwrap()
            .insert(path.to_owned(), bytes.to_owned());
    }

    async fn answer(self, tls: TlsAcceptor, stream: TcpStream) -> std::io::Result<()> {
        let mut lines = BufReader::new(tls.accept(stream).await?).lines();
        let first = lines.next_line().await?.unwrap_or_default();
        let path = first.split(' ').nth(1).unwrap_or_default();
        let answer = self.answers.lock().unwrap().get(path).cloned();
        let answer = answer.unwrap_or("HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n".into());
        lines.get_mut().write_all(answer.as_bytes()).await?;
        lines.get_mut().flush().await?;
        while lines.next_line().await?.is_some() {}
        Ok(())
    }
}
