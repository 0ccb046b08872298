use std::time::Duration;

use aws_lc_rs::hmac;
use axum::http::{HeaderMap, StatusCode};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::polling::ask;
use crate::support::{World, booking, hotel};

const KEY: &[u8] = b"twenty-four bytes or more";

/// A receiver that checks each signature, and answers with `status`.
struct Receiver(mpsc::UnboundedReceiver<(String, Value)>);

impl Receiver {
    async fn start(status: StatusCode) -> (World, Self) {
        let (sender, received) = mpsc::unbounded_channel();
        let receive = async move |headers: HeaderMap, body: String| {
            let header = |name| headers[name].to_str().unwrap();
            let signature = STANDARD
                .decode(header("webhook-signature").strip_prefix("v1,").unwrap())
                .unwrap();
            let signed = format!(
                "{}.{}.{body}",
                header("webhook-id"),
                header("webhook-timestamp")
            );
            hmac::verify(
                &hmac::Key::new(hmac::HMAC_SHA256, KEY),
                signed.as_bytes(),
                &signature,
            )
            .unwrap();
            sender
                .send((
                    header("webhook-id").to_owned(),
                    serde_json::from_str(&body).unwrap(),
                ))
                .unwrap();
            status
        };
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, secret) = (listener.local_addr().unwrap(), STANDARD.encode(KEY));
        tokio::spawn(axum::serve(listener, axum::Router::new().fallback(receive)).into_future());
        (
            World::with(&format!(
                "[webhook]\nurl = 'http://{address}'\nsecret = 'whsec_{secret}'"
            ))
            .await,
            Self(received),
        )
    }

    async fn next(&mut self) -> (String, Value) {
        tokio::time::timeout(Duration::from_secs(60), self.0.recv())
            .await
            .unwrap()
            .unwrap()
    }
}

#[tokio::test]
async fn the_person_hears_of_requests_unknowns_and_commits_and_nothing_of_the_booking() {
    let (world, mut receiver) = Receiver::start(StatusCode::NO_CONTENT).await;
    let (held, hotels) = (world.approve(hotel(json!({}))).await, world.hotels());
    hotels
        .complete(&held, &booking(json!({"action": "hold"})))
        .await;
    ask(&held.agent, "/backchannel", &[("login_hint", "alice")])
        .await
        .expect(200);
    let mut heard = vec![receiver.next().await.1];

    let attempt = hotels
        .attempt(&held, &booking(json!({})))
        .await
        .string("attempt_id");
    world.advance(120);
    mandated::authority::settle::mark_overdue(&world.app.authority)
        .await
        .unwrap();
    heard.push(receiver.next().await.1);
    hotels
        .report(&attempt, json!({"state": "confirmed", "reference": "R-77"}))
        .await
        .expect(200);
    heard.push(receiver.next().await.1);

    let types: Vec<_> = heard.iter().map(|message| &message["type"]).collect();
    assert_eq!(
        types,
        ["request.waiting", "attempt.unknown", "attempt.confirmed"]
    );
    assert_eq!(heard[2]["data"]["attempt_id"], attempt);
    for message in heard {
        assert_eq!(message["data"]["username"], "alice");
        assert_eq!(
            world
                .alice()
                .await
                .open(message["data"]["url"].as_str().unwrap())
                .await
                .reply
                .status,
            200
        );
        assert!(
            ["Berlin", "EUR", "R-77"]
                .iter()
                .all(|detail| !message.to_string().contains(detail)),
            "{message}"
        );
    }
}

#[tokio::test]
async fn a_message_that_fails_is_sent_again_with_the_same_id() {
    let (world, mut receiver) = Receiver::start(StatusCode::BAD_GATEWAY).await;
    ask(
        &world.agent("trip-agent"),
        "/backchannel",
        &[("login_hint", "alice")],
    )
    .await
    .expect(200);
    assert_eq!(receiver.next().await, receiver.next().await);
    assert_eq!(world.database.count("outbox").await, 1);
}
