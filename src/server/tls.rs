//! TLS 1.2 and 1.3. A renewed certificate is picked up without a restart.

use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use anyhow::anyhow;
use rustls::ServerConfig;
use rustls::server::{ClientHello, ResolvesServerCert};
use rustls::sign::CertifiedKey;
use tokio_rustls::TlsAcceptor;

use crate::config::Tls;

/// The first handshake after this long reads the files again.
const REREAD: Duration = Duration::from_secs(2);

pub fn acceptor(files: &Tls) -> anyhow::Result<TlsAcceptor> {
    let key = files.load().map_err(|mistake| anyhow!("{mistake}"))?;
    let certificate = Certificate {
        files: files.clone(),
        last: Mutex::new((Instant::now(), Arc::new(key))),
    };
    let provider = rustls::crypto::aws_lc_rs::default_provider();
    let mut config = ServerConfig::builder_with_provider(provider.into())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_cert_resolver(Arc::new(certificate));
    config.alpn_protocols = vec![b"h2".to_vec(), b"http/1.1".to_vec()];
    Ok(Arc::new(config).into())
}

#[derive(Debug)]
struct Certificate {
    files: Tls,
    last: Mutex<(Instant, Arc<CertifiedKey>)>,
}

impl ResolvesServerCert for Certificate {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        let (read_at, key) = &mut *self.last.lock().unwrap_or_else(PoisonError::into_inner);
        if read_at.elapsed() >= REREAD {
            *read_at = Instant::now();
            match self.files.load() {
                Ok(renewed) => *key = Arc::new(renewed),
                Err(mistake) => tracing::warn!(%mistake, "keeping the certificate that is in use"),
            }
        }
        Some(key.clone())
    }
}
