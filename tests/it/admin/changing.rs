//! A client that another process changes, and the very next write that it sends.

use reqwest::RequestBuilder;
use serde_json::json;

use super::run;
use crate::support::{Held, Reply, SECRET, World, booking, hotel};

/// Each makes a request with no credentials.
type Write = (&'static str, Box<dyn Fn() -> RequestBuilder>, u16);

/// The writes of the service `shop`, with the status of each when its secret is right.
fn writes(world: &World, held: &Held) -> [Write; 4] {
    let post = |route: &str| {
        let (http, url) = (world.http.clone(), world.url(route));
        move || http.post(&url)
    };
    let (token, malformed, gate) = (post("/token"), post("/token"), post("/gate/attempts"));
    let outcome = post(&format!("/gate/attempts/{}/outcome", uuid::Uuid::now_v7()));
    let (agent, url) = (held.agent.clone(), world.app.config.url("/token"));
    let attempt = world.hotels().body(held, &booking(json!({})));
    let token = move || {
        let request = token().form(&[("grant_type", "client_credentials")]);
        request.header("dpop", agent.proof("POST", &url, None))
    };
    let malformed = move || malformed().form(&[("grant_type", "password")]);
    let outcome = move || outcome().json(&json!({"state": "failed"}));
    [
        ("token", Box::new(token), 200),
        ("malformed", Box::new(malformed), 400),
        ("gate", Box::new(move || gate().json(&attempt)), 403),
        ("outcome", Box::new(outcome), 404),
    ]
}

async fn secret_from(world: &World, line: &str) -> String {
    let shown = run(world, &format!("{line} --json")).await.json();
    shown["secret"].as_str().unwrap().to_owned()
}

#[tokio::test]
async fn a_replaced_secret_fails_and_its_successor_works() {
    let world = &World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let add = "service add shop --resource https://shop.example --types hotel_booking";
    let rotate = async || secret_from(world, "service rotate-secret shop --overlap 0s").await;
    let status = async |request: RequestBuilder, secret: &str| {
        Reply::of(request.basic_auth("shop", Some(secret)))
            .await
            .status
    };
    let mut secret = secret_from(world, add).await;

    for (name, write, expected) in writes(world, &held) {
        assert_eq!(status(write(), &secret).await, expected, "{name}");

        let old = std::mem::replace(&mut secret, rotate().await);
        let (request, tokens) = (write(), world.database.count("tokens").await);
        let with_same_proof = request.try_clone().unwrap();
        assert_eq!(status(request, &old).await, 401, "{name}");
        assert_eq!(world.database.count("tokens").await, tokens, "{name}");
        assert_eq!(status(with_same_proof, &secret).await, expected, "{name}");

        secret = rotate().await;
        assert_eq!(status(write(), &secret).await, expected, "{name}");
    }
}

#[tokio::test]
async fn a_change_that_keeps_the_secret_fails_no_request() {
    let world = &World::new().await;
    let held = world.approve(hotel(json!({}))).await;
    let hotels = world.hotels();
    held.refreshed(&[]).await;

    let file = std::fs::read_to_string(world.config_file()).unwrap();
    let secret = format!("secret = \"{SECRET}\"");
    let overlapping = |next: &str| {
        let both = format!(
            "secret = '{}'\nprevious_secret = '{SECRET}'",
            next.repeat(32)
        );
        std::fs::write(world.config_file(), file.replace(&secret, &both)).unwrap();
        world.another_node()
    };
    overlapping("a").await;
    let held = held.refreshed(&[]).await;
    overlapping("b").await;
    hotels.attempt(&held, &booking(json!({}))).await.expect(201);
    assert_eq!(world.database.count("attempts").await, 1);
}
