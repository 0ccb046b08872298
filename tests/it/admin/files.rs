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
        "issuer = 'http://localhost:8080'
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
    run_in(
        folder,
        &["user", "add", "alice", "--password-stdin"],
        "a long password",
    )
    .await
    .ok();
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

#[test]
fn what_editors_do_to_a_file_is_named() {
    type Saved = fn(&str) -> Vec<u8>;
    let variants: [(Saved, &str); 5] = [
        (
            |text| text.replace('\n', "\r").into(),
            "line 1: carriage return",
        ),
        (
            |text| text.replacen(" = ", "\u{a0}= ", 1).into(),
            "no-break space",
        ),
        (|text| text.replacen('\'', "‘", 1).into(), "curly quote"),
        (
            |text| text.chars().map(|c| c as u8).collect(),
            "save it as UTF-8",
        ),
        (
            |text| {
                format!("\u{feff}{text}")
                    .encode_utf16()
                    .flat_map(u16::to_le_bytes)
                    .collect()
            },
            "save it as UTF-8",
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (saved, cause) in variants {
        for (config, type_file, name) in [
            (saved(&config()), TYPE.into(), "mandated.toml: "),
            (config().into_bytes(), saved(TYPE), "fournitures é.toml: "),
        ] {
            write(folder.path(), config, type_file);
            let error = Config::load(&folder.path().join("mandated.toml"))
                .err()
                .unwrap()
                .to_string();
            assert!(
                error.contains(name) && error.contains(cause) && !error.contains(SECRET),
                "{error}"
            );
        }
    }
}

#[test]
fn a_mistake_names_the_file_the_key_and_the_fix_and_no_secret() {
    let token = |name: &str| format!("{{ name = '{name}', secret = '{SECRET}' }}");
    let mistakes = [
        (
            "previous_secret = 'short'".to_owned(),
            "`services[0].previous_secret`: use 32 or more",
        ),
        (
            "previous_secret_file = 'gone'".into(),
            "`services[0].previous_secret_file`: ",
        ),
        (
            "secrte = 'x'".into(),
            "`secrte`: line 9: unknown field `secrte`, expected one of `id`",
        ),
        (format!("{SECRET}=="), "line 9: "),
        (
            "[[agents]]\nid = 'a'\npublic = true".into(),
            "line 9: missing field `ceiling`",
        ),
        (
            "[admin]\nlisten = 'localhost'".into(),
            "`admin.listen`: write an IP address and a port",
        ),
        (
            "[admin]\nlisten = '127.0.0.1:8080'".into(),
            "`admin.listen`: that is the address of `listen`",
        ),
        (
            "[admin]\ntokens = [{ name = 'a', secret = 'short' }]".into(),
            "`admin.tokens[0].secret`: use 32",
        ),
        (
            format!("[admin]\ntokens = [{}]", token("a b")),
            "`admin.tokens[0].name`: use 1 to 64",
        ),
        (
            format!("[admin]\ntokens = [{}, {}]", token("a"), token("b")),
            "`admin.tokens[1].secret`: another",
        ),
        (
            format!("[admin]\ntokens = ['{SECRET}']"),
            "`tokens`: line 10: invalid type: string, expected a table",
        ),
        (
            "[retention]\naudit_days = 0".into(),
            "`retention.audit_days`: choose 1 or more",
        ),
    ];
    let folder = tempfile::tempdir().unwrap();
    for (lines, message) in mistakes {
        write(folder.path(), config() + &lines, TYPE);
        let error = Config::load(&folder.path().join("mandated.toml"))
            .err()
            .unwrap()
            .to_string();
        assert!(
            error.contains(&format!("mandated.toml: {message}")) && !error.contains(SECRET),
            "{error}"
        );
    }
}
