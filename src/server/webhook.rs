//! Delivering notifications in the Standard Webhooks format: at least once, from any node.

use std::time::Duration;

use aws_lc_rs::hmac;
use base64::Engine;
use futures_util::future::join_all;
use secrecy::ExposeSecret;
use serde_json::json;

use super::jobs;
use crate::app::App;
use crate::clock::Seconds;
use crate::config::Webhook;
use crate::error::{Error, Result};
use crate::grant::{Event, EventKind};
use crate::store::events::{self, Message};
use crate::store::{Scope, people};

const TIMEOUT: Duration = Duration::from_secs(10);
/// Seconds that a node has to deliver a message before another may try.
const LEASE: i64 = 30;
/// Seconds from each failure to the next try. After the last, the message is dropped.
const RETRIES: [i64; 10] = [2, 5, 30, 120, 600, 1800, 7200, 18_000, 36_000, 72_000];
const AT_ONCE: u32 = 16;

pub async fn run(app: &App) {
    let Some(webhook) = &app.config.webhook else {
        return;
    };
    let http = reqwest::Client::builder()
        .timeout(TIMEOUT)
        .redirect(reqwest::redirect::Policy::none());
    match http.build() {
        Ok(http) => jobs::every(1, "webhooks", || deliver_due(app, webhook, &http)).await,
        Err(error) => tracing::error!(%error, "cannot send webhooks"),
    }
}

async fn deliver_due(app: &App, webhook: &Webhook, http: &reqwest::Client) -> Result<()> {
    while !events::due(&mut app.store.read().await?, app.clock.now(), 1)
        .await?
        .is_empty()
    {
        let now = app.clock.now();
        let leasing = app
            .store
            .transact(Scope::named("outbox"), async |tx| -> Result<_> {
                let messages = events::due(tx, now, AT_ONCE).await?;
                for message in &messages {
                    tx.postpone(message.id, message.tries, now.plus(LEASE));
                }
                Ok(messages)
            });
        let messages = leasing.await?;
        let sending: Vec<_> = messages
            .iter()
            .map(|message| send(app, webhook, http, message))
            .collect();
        let (results, now) = (join_all(sending).await, app.clock.now());
        let noting = app.store.write(|tx| {
            for (Message { id, tries, .. }, result) in messages.into_iter().zip(results) {
                let delay = usize::try_from(tries).ok().and_then(|tries| RETRIES.get(tries));
                match (result, delay) {
                    (Ok(()), _) => tx.dequeue(id),
                    (Err(error), Some(delay)) => {
                        tracing::warn!(%id, %error, retry_in = delay, "a webhook was not delivered");
                        tx.postpone(id, tries + 1, now.plus(*delay));
                    }
                    (Err(error), None) => {
                        tracing::error!(%id, %error, "gave up on a webhook");
                        tx.dequeue(id);
                    }
                }
            }
        });
        noting.await?;
    }
    Ok(())
}

async fn send(
    app: &App,
    webhook: &Webhook,
    http: &reqwest::Client,
    message: &Message,
) -> anyhow::Result<()> {
    let event = message.event.as_ref().map_err(Clone::clone)?;
    let (body, id, timestamp) = (
        payload(app, event).await?,
        event.id,
        app.clock.now().as_second(),
    );
    let key = hmac::Key::new(hmac::HMAC_SHA256, webhook.key.expose_secret());
    let signature = hmac::sign(&key, format!("{id}.{timestamp}.{body}").as_bytes());
    let signature = base64::engine::general_purpose::STANDARD.encode(signature);
    let request = http
        .post(webhook.url.clone())
        .header("content-type", "application/json")
        .header("webhook-id", id.to_string())
        .header("webhook-timestamp", timestamp)
        .header("webhook-signature", format!("v1,{signature}"));
    // The URL may hold a secret of the receiver's, so it stays out of the log.
    let status = request
        .body(body)
        .send()
        .await
        .map_err(reqwest::Error::without_url)?
        .status();
    anyhow::ensure!(status.is_success(), "the receiver answered {status}");
    Ok(())
}

/// Who to tell and where to send them. What was asked for or booked is only on that page.
async fn payload(app: &App, event: &Event) -> Result<String> {
    let mut data = serde_json::to_value(event).map_err(Error::internal)?;
    if let Some(data) = data.as_object_mut() {
        data.retain(|name, _| !matches!(name.as_str(), "id" | "type" | "at"));
    }
    if let Some(id) = event.person
        && let Some(person) = people::get(&mut app.store.read().await?, id).await?
    {
        data["username"] = person.name.into();
    }
    let page = match (event.kind, event.grant_id) {
        (EventKind::RequestWaiting | EventKind::ApprovalWaiting, _) | (_, None) => {
            "/account/inbox".to_owned()
        }
        (_, Some(grant)) => format!("/account/grants/{grant}"),
    };
    data["url"] = app.config.url(&page).into();
    Ok(json!({"type": event.kind, "timestamp": event.at, "data": data}).to_string())
}
