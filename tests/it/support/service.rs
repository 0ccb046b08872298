//! A service that introspects and calls the gate.

use mandated::grant::Client;
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Held, Reply, SECRET, World};

#[derive(Clone)]
pub struct Service {
    pub world: World,
    pub id: String,
    pub resource: String,
}

impl Service {
    pub fn new(world: &World, id: &str) -> Self {
        let Some(Client::Service(service)) = world
            .app
            .config
            .clients
            .iter()
            .find(|client| client.id() == id)
        else {
            panic!("{id} is not a service");
        };
        Self {
            world: world.clone(),
            id: id.to_owned(),
            resource: service.resource.clone(),
        }
    }

    pub fn api(&self, method: Method, route: &str) -> RequestBuilder {
        self.world
            .http
            .request(method, self.world.url(route))
            .basic_auth(&self.id, Some(SECRET))
    }

    pub async fn post(&self, route: &str, body: &Value) -> Reply {
        Reply::of(self.api(Method::POST, route).json(body)).await
    }

    pub async fn introspect(&self, token: &str) -> Value {
        Reply::of(
            self.api(Method::POST, "/introspect")
                .form(&[("token", token)]),
        )
        .await
        .expect(200)
    }

    pub async fn is_active(&self, held: &Held) -> bool {
        let answer = self.introspect(&held.access).await;
        assert!(
            answer["active"] == true || answer == json!({"active": false}),
            "{answer}"
        );
        answer["active"] == true
    }

    /// A body for the gate, with a fresh proof and a fresh key.
    pub fn body(&self, held: &Held, operation: &Value) -> Value {
        let url = format!("{}/bookings", self.resource);
        json!({
            "token": held.access,
            "dpop": {"proof": held.agent.proof("POST", &url, Some(&held.access)), "method": "POST", "url": url},
            "idempotency_key": mandated::secret::text(),
            "operation": operation,
        })
    }

    pub async fn attempt(&self, held: &Held, operation: &Value) -> Reply {
        self.post("/gate/attempts", &self.body(held, operation))
            .await
    }

    pub async fn attempt_with_key(&self, held: &Held, operation: &Value, key: &str) -> Reply {
        let mut body = self.body(held, operation);
        body["idempotency_key"] = key.into();
        self.post("/gate/attempts", &body).await
    }

    pub async fn check(&self, held: &Held, operation: &Value) -> Reply {
        self.post("/gate/check", &self.body(held, operation)).await
    }

    pub async fn report(&self, attempt: &str, outcome: Value) -> Reply {
        self.post(&format!("/gate/attempts/{attempt}/outcome"), &outcome)
            .await
    }

    /// An attempt that passes and is confirmed under the reference `R-1`. Returns its id.
    pub async fn complete(&self, held: &Held, operation: &Value) -> String {
        let id = self.attempt(held, operation).await.string("attempt_id");
        self.report(&id, json!({"state": "confirmed", "reference": "R-1"}))
            .await
            .expect(200);
        id
    }
}
