//! A guarded service on loopback that does whatever operation it is sent, and an agent to call it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use axum::extract::{Path, State};
use axum::routing::post;
use axum::{Json, Router};
use mandated::client::{
    Agent, Caller, Credentials, Device, Error, Guard, Issuer, Mandate, Operation, Outcome,
    Rejection,
};
use mandated::clock::Clock;
use mandated::jose::{SigningKey, dpop};
use mandated::wire::{AttemptState, ReasonCode};
use reqwest::RequestBuilder;
use serde_json::{Value, json};
use tokio::net::TcpListener;

use crate::support::{CALLBACK, SECRET, World, booking, hotel, merged};

pub struct Shop {
    pub world: World,
    pub issuer: Issuer,
    pub guard: Guard,
    pub url: String,
    /// The DPoP key of every agent that [`Shop::agent`] makes.
    pub key: SigningKey,
    state: Counter,
}

#[derive(Clone)]
struct Counter {
    done: Arc<AtomicUsize>,
    clock: Clock,
}

/// How a shop differs from the usual one.
pub struct Plan {
    /// Added to the server's configuration.
    pub toml: String,
    /// The service's credentials as it is registered, and as it presents them.
    pub registered: String,
    pub credentials: Credentials,
    pub guard: fn(Guard) -> Guard,
}

impl Default for Plan {
    fn default() -> Self {
        Self {
            toml: String::new(),
            registered: "secret = '{secret}'".into(),
            credentials: Credentials::secret(SECRET),
            guard: |guard| guard,
        }
    }
}

impl Shop {
    pub async fn new() -> Self {
        Self::with(Plan::default()).await
    }

    pub async fn with(plan: Plan) -> Self {
        let (listener, url) = listen().await;
        let world = World::with(&format!(
            "{}\n{}",
            plan.toml,
            service(&url, &plan.registered)
        ))
        .await;
        let issuer = issuer(&world).await;
        let guard = (plan.guard)(Guard::new(&issuer, "shop", plan.credentials, &url).unwrap());
        let state = Counter {
            done: Arc::default(),
            clock: world.app.clock.clone(),
        };
        let routes = Router::new()
            .route("/{how}", post(handle))
            .layer(guard.clone());
        tokio::spawn(axum::serve(listener, routes.with_state(state.clone())).into_future());
        Self {
            world,
            issuer,
            guard,
            url,
            key: SigningKey::generate(),
            state,
        }
    }

    /// How many operations the service has carried out.
    pub fn done(&self) -> usize {
        self.state.done.load(Ordering::SeqCst)
    }

    /// The hotel entry at this service, with `patch` applied.
    pub fn entry(&self, patch: Value) -> Value {
        merged(&hotel(json!({"locations": [self.url]})), &patch)
    }

    pub fn agent(&self, id: &str) -> Agent {
        let public = self.world.agent(id).is_public;
        let credentials = if public {
            Credentials::Public
        } else {
            Credentials::secret(SECRET)
        };
        Agent::new(&self.issuer, id, credentials).with_key(self.key.clone())
    }

    /// Alice's grant of the hotel entry to `trip-agent`.
    pub async fn mandate(&self, patch: Value) -> Mandate {
        self.consent(&self.agent("trip-agent"), vec![self.entry(patch)])
            .await
    }

    pub async fn consent(&self, agent: &Agent, entries: Vec<Value>) -> Mandate {
        let redirect = agent.ask(entries).by_redirect(CALLBACK).await.unwrap();
        agent
            .finish(&redirect, &self.approve(redirect.url()).await)
            .await
            .unwrap()
    }

    /// Alice approves. Returns where her browser is sent.
    pub async fn approve(&self, url: &str) -> String {
        let page = self.world.alice().await.approve(url, "alice").await;
        page.reply.header("location").to_owned()
    }

    /// Sends an operation to the handler `how`, and returns the status of an answer that is the service's own.
    pub async fn call(
        &self,
        mandate: &Mandate,
        how: &str,
        key: &str,
        operation: &Value,
    ) -> Result<u16, Error> {
        let request = mandate
            .post(format!("{}/{how}", self.url), key)
            .json(operation);
        Ok(mandate.send(request).await?.status().as_u16())
    }

    pub async fn search(&self, mandate: &Mandate) -> Result<u16, Error> {
        let request = mandate.request(reqwest::Method::POST, format!("{}/read", self.url));
        Ok(mandate
            .send(request.json(&search()))
            .await?
            .status()
            .as_u16())
    }

    pub async fn book(&self, mandate: &Mandate, key: &str) -> Result<u16, Error> {
        self.call(mandate, "confirm", key, &booking(json!({})))
            .await
    }

    /// A request with no credentials, for tests that write the headers themselves.
    pub fn bare(&self, how: &str, operation: &Value) -> RequestBuilder {
        self.world
            .http
            .post(format!("{}/{how}", self.url))
            .json(operation)
    }

    /// A request with `token` and a proof by `key` for `path`.
    pub fn signed(
        &self,
        request: RequestBuilder,
        token: &str,
        key: &SigningKey,
        path: &str,
    ) -> RequestBuilder {
        let url = format!("{}{path}", self.url);
        let target = dpop::Request {
            method: "POST",
            url: &url,
            access_token: Some(token),
        };
        let proof = dpop::sign(key, &target, None, self.world.now()).unwrap();
        request
            .header("authorization", format!("DPoP {token}"))
            .header("dpop", proof)
    }

    /// A good request under `mandate`, whose answer the library will not interpret.
    pub async fn raw(&self, mandate: &Mandate, how: &str, operation: &Value) -> RequestBuilder {
        let token = mandate.access_token().await.unwrap();
        self.signed(
            self.bare(how, operation),
            &token,
            &self.key,
            &format!("/{how}"),
        )
    }
}

async fn handle(
    State(state): State<Counter>,
    Path(how): Path<String>,
    caller: Caller,
    Json(operation): Json<Operation>,
) -> Result<String, Rejection> {
    let effect = async |outcome| {
        state.done.fetch_add(1, Ordering::SeqCst);
        (outcome, caller.standing().actor.agent.clone())
    };
    match how.as_str() {
        "read" => caller.read(operation).await?,
        "open" => caller.no_action(),
        "unchecked" => {}
        "confirm" => {
            return caller
                .attempt(operation)
                .await?
                .submit(effect(Outcome::confirmed("R-1")))
                .await;
        }
        "drop" => drop(caller.attempt(operation).await?),
        "abandon" => caller.attempt(operation).await?.abandon().await,
        "hang" => {
            let hang = async {
                effect(Outcome::failed()).await;
                std::future::pending().await
            };
            return caller.attempt(operation).await?.submit(hang).await;
        }
        "dawdle" => {
            let permit = caller.attempt(operation).await?;
            state.clock.advance(31);
            return permit.submit(effect(Outcome::confirmed("R-1"))).await;
        }
        other => panic!("no handler named {other}"),
    }
    Ok(effect(Outcome::unknown()).await.1)
}

pub async fn listen() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("http://{}", listener.local_addr().unwrap());
    (listener, url)
}

/// The registration of the service `shop`.
pub fn service(url: &str, credentials: &str) -> String {
    let types = "['hotel_booking', 'data_access', 'file_access']";
    format!("[[services]]\nid = 'shop'\nresource = '{url}'\ntypes = {types}\n{credentials}")
}

pub async fn issuer(world: &World) -> Issuer {
    let clock = world.app.clock.clone();
    let issuer =
        Issuer::discover_with(&world.issuer, reqwest::Client::builder().tls_certs_only([]));
    issuer.await.unwrap().with_clock(move || clock.now())
}

pub fn search() -> Value {
    let facts = &booking(json!({}))["facts"];
    let facts = json!({"city": facts["city"], "check_in": facts["check_in"], "check_out": facts["check_out"]});
    json!({"type": "hotel_booking", "action": "search", "facts": facts})
}

/// An entry for a handoff.
pub fn job(actions: &[&str]) -> [Value; 1] {
    [json!({
        "type": "hotel_booking", "actions": actions, "task": "Help", "deliverable": "A result",
        "data": {"disclose": ["person.name"]},
    })]
}

#[track_caller]
pub fn assert_refused<T: std::fmt::Debug>(answer: Result<T, Error>, code: ReasonCode) -> Error {
    let error = answer.unwrap_err();
    let has_code = matches!(&error, Error::Refused(refusal) if refusal.reasons.iter().any(|reason| reason.code == code));
    assert!(has_code, "{error:?}");
    error
}

/// Waits for work in the background to bring the latest attempt to `state`.
pub async fn until_attempt_is(mandate: &Mandate, state: AttemptState) {
    for _ in 0..500 {
        if mandate
            .status()
            .await
            .unwrap()
            .attempts
            .last()
            .is_some_and(|attempt| attempt.state == state)
        {
            return;
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    panic!(
        "no attempt became {state:?}: {:?}",
        mandate.status().await.unwrap().attempts
    );
}

/// Alice types the code and approves.
pub async fn approve_device(world: &World, device: &Device) {
    let alice = world.alice().await;
    let page = alice.open_as(&device.verification_uri, "alice").await;
    let page = alice
        .submit(
            page.form("input[name=user_code]")
                .set("user_code", &device.user_code),
        )
        .await;
    alice.decide(&page, "approve").await;
}
