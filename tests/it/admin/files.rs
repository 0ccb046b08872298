//! `init`, and configuration and type files as people write and save them.

use std::path::Path;

use mandated::config::Config;
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, BufReader};

use super::{TOKEN, column, command, run_in};
use crate::support::SECRET;

const TYPE: &str = "name = 'supply_order'
label = 'Commander à Zürich'
[actions.order]
class = 'commit'
label = 'Passer commande'
";

fn config() -> String {
    format!(
        "issuer = 'https://auth.example'
types = ['fournitures é.toml']
[[services]]
id = 'shop'
name = 'Bürobedarf Müller'
resource = 'https://shop.example'
types = ['supply_order']
secret = '{SECRET}'
"
    )
}

fn write(folder: &Path, config: impl AsRef<[u8]>, type_file: impl AsRef<[u8]>) {
    std::fs::write(folder.join("mandated.toml"), config).unwrap();
    std::fs::write(folder.join("fournitures é.toml"), type_file).unwrap();
}

#[tokio::test]
async fn the_file_from_init_serves_and_remembers_what_was_disabled_first() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, file) = (folder.path(), folder.path().join("mandated.toml"));
    run_in(folder, &["init"], "").await.ok();
    run_in(folder, &["init"], "")
        .await
        .assert_fails("already exists");
    run_in(folder, &["config", "check"], "").await.ok();
    assert_eq!(std::fs::read_dir(folder).unwrap().count(), 1);

    let mut text = std::fs::read_to_string(&file).unwrap();
    assert!(Config::load(&file).unwrap().admin.is_none());
    for start in [
        "[admin]",
        "listen =",
        "tokens =",
        "[retention]",
        "receipt_days",
        "audit_days",
    ] {
        text = text.replace(&format!("# {start}"), start);
    }
    for port in ["8080", "8081"] {
        text = text.replace(
            &format!("listen = \"127.0.0.1:{port}\""),
            "listen = '127.0.0.1:0'",
        );
    }
    std::fs::write(&file, text).unwrap();
    std::fs::write(folder.join("admin.token"), format!("\u{feff}{TOKEN}\r\n")).unwrap();
    run_in(folder, &["agent", "disable", "booker"], "")
        .await
        .ok();

    let mut server = command(folder, &["serve"]).spawn().unwrap();
    let mut log = BufReader::new(server.stderr.take().unwrap()).lines();
    let mut address = async |message: &str| loop {
        let line: Value = serde_json::from_str(&log.next_line().await.unwrap().unwrap()).unwrap();
        if line["message"] == message {
            break format!("http://{}", line["listen"].as_str().unwrap());
        }
    };
    let (admin, public) = (
        address("serving the admin API").await,
        address("serving").await,
    );
    let http = reqwest::Client::builder()
        .no_proxy()
        .tls_certs_only([])
        .build()
        .unwrap();
    assert_eq!(
        http.get(public + "/readyz").send().await.unwrap().status(),
        200
    );
    let agents = http
        .get(admin + "/agents")
        .bearer_auth(TOKEN)
        .send()
        .await
        .unwrap();
    let agents: Value = agents.json().await.unwrap();
    assert_eq!(
        column(&agents["items"], "state"),
        ["disabled", "enabled", "enabled"]
    );
}

#[tokio::test]
async fn a_byte_order_mark_crlf_and_accents_load() {
    let folder = tempfile::tempdir().unwrap();
    let saved = |text: &str| format!("\u{feff}{}", text.replace('\n', "\r\n"));
    write(folder.path(), saved(&config()), saved(TYPE));
    let summary = run_in(folder.path(), &["config", "check", "--json"], "")
        .await
        .json();
    assert_eq!(summary["services"], json!(["shop (Bürobedarf Müller)"]));
    let checked = run_in(folder.path(), &["type", "check", "fournitures é.toml"], "")
        .await
        .ok();
    assert!(
        checked.contains("supply_order is valid: Commander à Zürich\n"),
        "{checked}"
    );

    write(
        folder.path(),
        config(),
        TYPE.replace("supply_order", "hotel_booking"),
    );
    let taken = run_in(folder.path(), &["type", "check", "fournitures é.toml"], "").await;
    taken.assert_fails("there is already a type `hotel_booking`");
}
