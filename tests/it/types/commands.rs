//! `mandated type`, with the example of docs/types.md.

use std::process::Output;

use super::*;

fn example(language: &str, index: usize) -> &'static str {
    let blocks = include_str!("../../../docs/types.md").split("```");
    blocks
        .filter_map(|block| block.strip_prefix(language))
        .nth(index)
        .unwrap()
}

fn printed(output: Output) -> String {
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn complaint(output: Output) -> String {
    assert!(!output.status.success(), "{output:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn a_type_is_tried_with_no_server_or_configuration() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("supply_order.toml"), example("toml", 0)).unwrap();
    let entry = example("json", 0).replace("2030-01-08", "2130-01-08");
    std::fs::write(folder.path().join("entry.json"), &entry).unwrap();
    let run = |file: &str, entry: &str, rest: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_mandated"));
        command
            .args(["type", "try", file, "--entry", entry])
            .args(rest);
        command.current_dir(&folder).output().unwrap()
    };
    let tried = |operation: &str, format: &[&str]| {
        printed(run(
            "supply_order.toml",
            "entry.json",
            &[&["--operation", operation], format].concat(),
        ))
    };

    let allowed = tried(example("json", 1), &[]);
    for line in [
        "EUR 200.00 at most, with taxes and fees",
        "Most for one item: at most EUR 80.00.",
        "The gate would allow this operation.",
        "Order number: PO-1042",
    ] {
        assert!(allowed.contains(line), "{allowed}");
    }
    let dear = example("json", 1).replace("69.85", "269.85");
    assert!(
        tried(&dear, &[]).contains("limit_reached: It costs EUR 269.85, and EUR 200.00 is left.")
    );
    let verdict = &tried(&dear, &["--json"]).parse::<Value>().unwrap()["verdict"];
    assert_eq!(verdict["would_allow"], false);
    assert_eq!(
        verdict["authorization_details"][0]["limits"]["total"],
        eur("269.85")
    );

    let misspelt = entry.replace("categories", "kinds");
    assert!(
        complaint(run("supply_order.toml", &misspelt, &[])).contains("`categories` is required")
    );
    let hotel = crate::support::hotel(json!({})).to_string();
    assert!(printed(run("hotel_booking", &hotel, &[])).contains("In Berlin."));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 2);
}

#[tokio::test]
async fn a_type_is_added_changed_and_removed_while_the_server_runs() {
    let world = World::new().await;
    let file = world.database.folder().join("added.toml");
    let add = async |source: &str| {
        std::fs::write(&file, source).unwrap();
        world
            .command(&["type", "add", file.to_str().unwrap()])
            .await
    };
    let name = "https://scheme.example/supply_order";
    let source = example("toml", 0).replace("\"supply_order\"", &format!("\"{name}\""));
    let route = "/types/https%3A%2F%2Fscheme.example%2Fsupply_order";
    world.get(route).await.expect(404);
    assert!(printed(add(&source).await).starts_with("Added"));
    assert_eq!(world.get(route).await.expect(200)["title"], name);
    assert!(
        world
            .get("/.well-known/oauth-authorization-server")
            .await
            .text
            .contains(name)
    );
    assert!(printed(world.command(&["type", "list"]).await).contains("added"));

    let ceiling = world.database.folder().join("ceiling.json");
    std::fs::write(
        &ceiling,
        json!([{"type": name, "actions": ["browse", "order"]}]).to_string(),
    )
    .unwrap();
    let mut supplies = world.hotels();
    let mut buyer = world.agent("pocket");
    let (resource, callback) = ("https://supplies.example", "http://127.0.0.1/callback");
    let added = world
        .command(&[
            "service",
            "add",
            "supplies",
            "--resource",
            resource,
            "--types",
            name,
            "--json",
        ])
        .await;
    let secret = printed(added).parse::<Value>().unwrap()["secret"].take();
    let agent = [
        "agent",
        "add",
        "buyer",
        "--public",
        "--redirect-uri",
        callback,
        "--ceiling",
    ];
    printed(
        world
            .command(&[&agent[..], &[ceiling.to_str().unwrap()]].concat())
            .await,
    );
    (buyer.id, supplies.resource) = ("buyer".to_owned(), resource.to_owned());

    let [asked, order] = [0, 1].map(|index| example("json", index).parse::<Value>().unwrap());
    let asked = merged(
        &asked,
        &json!({"type": name, "expires_at": invoices(1, "1", json!({}))["expires_at"]}),
    );
    let held = buyer.consent(&json!([asked]), &[]).await;
    let would_allow = async || {
        let body = supplies.body(&held, &merged(&order, &json!({"type": name})));
        let request = world
            .http
            .post(world.url("/gate/check"))
            .basic_auth("supplies", secret.as_str());
        crate::support::Reply::of(request.json(&body))
            .await
            .expect(200)["would_allow"]
            == true
    };
    assert!(would_allow().await);

    assert!(
        printed(add(&source.replace("Order office supplies", "Stationery")).await)
            .starts_with("Replaced")
    );
    assert_eq!(
        world.get(route).await.expect(200)["description"],
        "Stationery"
    );
    assert!(would_allow().await);
    printed(world.command(&["type", "remove", name]).await);
    world.get(route).await.expect(404);
    assert!(!would_allow().await);
    printed(add(&source).await);
    assert!(would_allow().await);

    assert!(
        complaint(add(&source.replace(name, "hotel_booking")).await).contains("already exists")
    );
    assert!(
        complaint(world.command(&["type", "remove", "email"]).await).contains("no such added type")
    );
}

#[tokio::test]
async fn a_schema_comes_in_the_dialect_that_is_asked_for() {
    let world = World::new().await;
    let strict = world.get("/types/email?dialect=openai").await.expect(200);
    assert_eq!(
        strict["required"].as_array().unwrap().len(),
        strict["properties"].as_object().unwrap().len()
    );
    assert_eq!(
        world.get("/types?dialect=openai").await.expect(200)["email"]["schema"],
        strict
    );
    assert!(
        !world
            .get("/types/email?dialect=gemini")
            .await
            .text
            .contains("additionalProperties")
    );
    world
        .get("/types/email?dialect=other")
        .await
        .assert_error(400, "invalid_request");
}
