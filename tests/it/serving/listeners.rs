//! A configuration that passes its check can be served, and is safe to.

use std::path::Path;

use mandated::config::Config;

use super::mistake;
use crate::support::{Setup, World};

const LOCAL: &str = "issuer = 'http://localhost:8080'\n";

fn is_valid(toml: &str) -> bool {
    Config::parse(toml, Path::new("")).is_ok()
}

#[test]
fn the_admin_api_takes_plain_http_only_on_loopback() {
    let admin = |listen| format!("{LOCAL}[admin]\nlisten = '{listen}'\n");
    for listen in ["0.0.0.0:8081", "[::]:8081", "10.0.0.7:8081"] {
        let mistake = mistake(&admin(listen), Path::new(""));
        assert!(
            mistake.starts_with("`admin.listen`") && mistake.contains("in the clear"),
            "{mistake}"
        );
        assert!(is_valid(
            &(admin(listen) + "danger_allow_plain_http = true")
        ));
    }
    assert!(is_valid(&admin("127.0.0.2:8081")) && is_valid(&admin("[::1]:8081")));

    let folder = tempfile::tempdir().unwrap();
    super::tls::issue(folder.path());
    let toml = admin("0.0.0.0:8081").replace("http:", "https:") + super::tls::TLS;
    assert!(Config::parse(&toml, folder.path()).is_ok());
}

#[test]
fn an_https_issuer_needs_tls_or_a_named_proxy() {
    for toml in [
        "issuer = 'https://a.example'",
        "issuer = 'HTTPS://a.example'",
        "issuer = 'https://a.example'\n[http]\ntrusted_proxies = []",
    ] {
        assert!(mistake(toml, Path::new("")).starts_with("`http.trusted_proxies`"));
    }
    assert!(is_valid(
        "issuer = 'https://a.example'\n[http]\ntrusted_proxies = ['10.0.0.0/8']"
    ));
}

#[test]
fn two_listeners_cannot_share_a_port() {
    for (toml, key) in [
        ("metrics_listen = '127.0.0.1:8080'", "metrics_listen"),
        ("metrics_listen = '0.0.0.0:8081'\n[admin]", "metrics_listen"),
        ("listen = '0.0.0.0:8081'\n[admin]", "admin.listen"),
    ] {
        let mistake = mistake(&format!("{LOCAL}{toml}"), Path::new(""));
        assert!(
            mistake.starts_with(&format!("`{key}`")) && mistake.contains("another port"),
            "{mistake}"
        );
    }
}

#[tokio::test]
async fn an_issuers_path_is_either_refused_or_served() {
    for path in [
        "/healthz",
        "/readyz/",
        "/.well-known/oauth-authorization-server",
    ] {
        let mistake = mistake(&format!("issuer = 'http://localhost{path}'"), Path::new(""));
        assert!(
            mistake.starts_with("`issuer`") && mistake.contains("for itself"),
            "{mistake}"
        );
    }
    for path in ["/auth/healthz", "/healthz/auth", "/token", "/.well-known"] {
        let world = World::start(Setup {
            path,
            ..Setup::default()
        })
        .await;
        world.get("/jwks").await.expect(200);
        world.get("/readyz").await.expect(200);
    }
}
