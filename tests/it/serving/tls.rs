//! TLS, and HTTP/2 over it.

use std::net::SocketAddr;
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::http::{Request, Version};
use hyper_util::rt::{TokioExecutor, TokioIo};
use rustls::pki_types::CertificateDer;
use rustls::{ClientConfig, RootCertStore};
use tokio::io::AsyncWriteExt;
use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;

use super::connections::impatient;
use super::mistake;
use crate::faults::process::Process;
use crate::faults::{DEADLINE, eventually, rest, sent};
use crate::support::World;

pub const TLS: &str = "\n[tls]\ncertificate_file = 'chain.pem'\nkey_file = 'key.pem'\n";

/// Writes a new certificate for `localhost`, and its key.
pub fn issue(folder: &Path) -> CertificateDer<'static> {
    let issued = rcgen::generate_simple_self_signed(["localhost".to_owned()]).unwrap();
    std::fs::write(folder.join("chain.pem"), issued.cert.pem()).unwrap();
    std::fs::write(folder.join("key.pem"), issued.signing_key.serialize_pem()).unwrap();
    issued.cert.der().clone()
}

async fn start(setting: &str) -> (Process, CertificateDer<'static>) {
    let world = World::new().await;
    let root = issue(world.database.folder());
    let edit = |config: String| config.replace("issuer = 'http:", "issuer = 'https:") + TLS;
    (impatient(&world, setting, edit).await, root)
}

async fn connect(
    socket: SocketAddr,
    root: &CertificateDer<'static>,
    protocol: &str,
) -> std::io::Result<TlsStream<TcpStream>> {
    let mut roots = RootCertStore::empty();
    roots.add(root.clone()).unwrap();
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut config = ClientConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    let stream = TcpStream::connect(socket).await?;
    let name = "localhost".try_into().unwrap();
    TlsConnector::from(Arc::new(config))
        .connect(name, stream)
        .await
}

#[tokio::test]
async fn http1_and_http2_are_served_and_plain_text_is_not() {
    let (process, root) = start("idle_seconds = 0.2").await;
    let request = "GET /readyz HTTP/1.1\r\nhost: a\r\n\r\n";
    let mut stream = connect(process.socket, &root, "http/1.1").await.unwrap();
    stream.write_all(request.as_bytes()).await.unwrap();
    assert!(rest(stream).await.starts_with("HTTP/1.1 200"));
    assert!(
        !rest(sent(process.socket, request).await)
            .await
            .contains("HTTP")
    );

    let stream = TokioIo::new(connect(process.socket, &root, "h2").await.unwrap());
    let handshake = hyper::client::conn::http2::handshake(TokioExecutor::new(), stream);
    let (mut sender, connection) = handshake.await.unwrap();
    let connection = tokio::spawn(connection);
    let request = Request::get("https://localhost/readyz").body(Body::empty());
    let response = sender.send_request(request.unwrap()).await.unwrap();
    assert_eq!(response.status(), 200);
    assert_eq!(response.version(), Version::HTTP_2);
    // The sender is still held, so it is the server that ends the idle connection.
    let ended = tokio::time::timeout(DEADLINE, connection).await;
    ended.unwrap().unwrap().unwrap();
    process.stop_quietly().await;
}

#[tokio::test]
async fn a_handshake_that_never_ends_is_cut_off() {
    let (process, _) = start("handshake_seconds = 0.2").await;
    for text in ["", "\x16\x03\x01\x02"] {
        assert_eq!(rest(sent(process.socket, text).await).await, "");
    }
}

#[tokio::test]
async fn a_renewed_certificate_is_used_without_a_restart() {
    let (process, old) = start("").await;
    connect(process.socket, &old, "h2").await.unwrap();
    let new = issue(process.world.database.folder());
    let is_renewed = async || connect(process.socket, &new, "h2").await.ok();
    eventually("the new certificate", is_renewed).await;
}

#[test]
fn a_mistake_in_the_tls_table_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, toml) = (folder.path(), format!("issuer = 'https://a.example'{TLS}"));
    let says = |toml: &str, start: &str, part: &str| {
        let mistake = mistake(toml, folder);
        assert!(
            mistake.starts_with(start) && mistake.contains(part),
            "{mistake}"
        );
    };
    says(&toml, "`tls.certificate_file`", "chain.pem");
    issue(folder);
    says(
        &format!("issuer = 'http://localhost'{TLS}"),
        "`issuer`",
        "https://",
    );
    says(
        &toml.replace("chain.pem", "key.pem"),
        "`tls.certificate_file`",
        "no certificate",
    );
    says(
        &toml.replace("key.pem", "chain.pem"),
        "`tls.key_file`",
        "no unencrypted key",
    );
    let other = rcgen::KeyPair::generate().unwrap();
    std::fs::write(folder.join("key.pem"), other.serialize_pem()).unwrap();
    says(&toml, "`tls.key_file`", "the key of the first certificate");
}
