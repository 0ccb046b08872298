//! An agent that speaks the protocol by hand, so that tests can also speak it wrongly.

use mandated::grant::policy::Credential;
use mandated::jose::{SigningKey, dpop};
use mandated::wire::{ACCESS_TOKEN, HANDOFF, TOKEN_EXCHANGE};
use reqwest::{Method, RequestBuilder};
use serde_json::{Value, json};

use super::{Reply, SECRET, World};

pub const CALLBACK: &str = "http://127.0.0.1:9/callback";
/// RFC 7636, appendix B.
pub const VERIFIER: &str = "dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk";
const CHALLENGE: &str = "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM";

/// One instance of an agent.
#[derive(Clone)]
pub struct Agent {
    pub world: World,
    pub id: String,
    pub key: SigningKey,
    pub is_public: bool,
}

/// A delegation in the hands of an instance.
#[derive(Clone)]
pub struct Held {
    pub agent: Agent,
    pub access: String,
    /// Empty for a narrowing.
    pub refresh: String,
    pub grant: String,
    pub delegation: String,
    pub response: Value,
}

type Params<'a> = &'a [(&'a str, &'a str)];

impl Agent {
    pub fn new(world: &World, id: &str) -> Self {
        let client = world
            .app
            .config
            .clients
            .iter()
            .find(|client| client.id() == id);
        let is_public = client
            .is_some_and(|client| matches!(client.registration().credential, Credential::None));
        Self {
            world: world.clone(),
            id: id.to_owned(),
            key: SigningKey::generate(),
            is_public,
        }
    }

    /// The same instance, calling another node.
    pub fn on(&self, world: &World) -> Self {
        Self {
            world: world.clone(),
            ..self.clone()
        }
    }

    pub fn jkt(&self) -> String {
        self.key.thumbprint().to_string()
    }

    pub fn proof(&self, method: &str, url: &str, access_token: Option<&str>) -> String {
        dpop::sign(
            &self.key,
            &dpop::Request {
                method,
                url,
                access_token,
            },
            None,
            self.world.now(),
        )
        .unwrap()
    }

    /// A form post with the client's credentials and no proof.
    pub fn unproved(&self, route: &str, params: Params) -> RequestBuilder {
        let request = self.world.http.post(self.world.url(route));
        let request = request.form(&[&[("client_id", self.id.as_str())], params].concat());
        if self.is_public {
            request
        } else {
            request.basic_auth(&self.id, Some(SECRET))
        }
    }

    pub async fn post(&self, route: &str, params: Params<'_>) -> Reply {
        let proof = self.proof("POST", &self.world.app.config.url(route), None);
        Reply::of(self.unproved(route, params).header("dpop", proof)).await
    }

    /// The parameters of a code flow, less `client_id`.
    pub fn code_flow(details: &str) -> Vec<(&str, &str)> {
        vec![
            ("response_type", "code"),
            ("redirect_uri", CALLBACK),
            ("code_challenge", CHALLENGE),
            ("code_challenge_method", "S256"),
            ("state", "xyz"),
            ("authorization_details", details),
        ]
    }

    pub async fn push(&self, details: &Value, extra: Params<'_>) -> Reply {
        self.post(
            "/par",
            &[&Self::code_flow(&details.to_string()), extra].concat(),
        )
        .await
    }

    /// Pushes a request, and returns the link for the person.
    pub async fn link(&self, details: &Value, extra: Params<'_>) -> String {
        let uri = self.push(details, extra).await.string("request_uri");
        self.plain_link(&[("request_uri", &uri)])
    }

    pub fn plain_link(&self, params: Params) -> String {
        let params = [&[("client_id", self.id.as_str())], params].concat();
        url::Url::parse_with_params(&self.world.url("/authorize"), params)
            .unwrap()
            .into()
    }

    pub async fn redeem_code(&self, code: &str, extra: Params<'_>) -> Reply {
        let params = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("code_verifier", VERIFIER),
        ];
        self.post("/token", &[&params, extra].concat()).await
    }

    /// Alice approves `details` as they are. The token is for the first entry's first location.
    pub async fn consent(&self, details: &Value, extra: Params<'_>) -> Held {
        let link = self.link(details, extra).await;
        let page = self.world.alice().await.approve(&link, "alice").await;
        let code = page.returned("code");
        let resource = details[0]["locations"][0].as_str().unwrap();
        self.held(&self.redeem_code(&code, &[("resource", resource)]).await)
    }

    pub async fn redeem_handoff(&self, handoff: &str) -> Reply {
        let params = [
            ("grant_type", TOKEN_EXCHANGE),
            ("subject_token", handoff),
            ("subject_token_type", HANDOFF),
        ];
        self.post("/token", &params).await
    }

    pub async fn revoke(&self, token: &str) -> Reply {
        Reply::of(self.unproved("/revoke", &[("token", token)])).await
    }

    /// A call to a JSON API: by Basic if the agent is confidential, by a proof if it is public.
    pub fn api(&self, method: Method, route: &str) -> RequestBuilder {
        let request = self
            .world
            .http
            .request(method.clone(), self.world.url(route));
        if self.is_public {
            request.header(
                "dpop",
                self.proof(method.as_str(), &self.world.app.config.url(route), None),
            )
        } else {
            request.basic_auth(&self.id, Some(SECRET))
        }
    }

    #[track_caller]
    pub fn held(&self, reply: &Reply) -> Held {
        let response = reply.expect(200);
        Held {
            agent: self.clone(),
            access: reply.string("access_token"),
            refresh: response["refresh_token"]
                .as_str()
                .unwrap_or_default()
                .to_owned(),
            grant: reply.string("grant_id"),
            delegation: reply.string("delegation_id"),
            response,
        }
    }
}

impl Held {
    pub fn on(&self, world: &World) -> Self {
        Self {
            agent: self.agent.on(world),
            ..self.clone()
        }
    }

    pub async fn try_refresh(&self, extra: Params<'_>) -> Reply {
        let params = [
            ("grant_type", "refresh_token"),
            ("refresh_token", &self.refresh),
        ];
        self.agent.post("/token", &[&params, extra].concat()).await
    }

    /// The same delegation with a new access token.
    pub async fn refreshed(&self, extra: Params<'_>) -> Self {
        Self {
            refresh: self.refresh.clone(),
            ..self.agent.held(&self.try_refresh(extra).await)
        }
    }

    pub async fn exchange(&self, extra: Params<'_>) -> Reply {
        let params = [
            ("grant_type", TOKEN_EXCHANGE),
            ("subject_token", &self.access),
            ("subject_token_type", ACCESS_TOKEN),
        ];
        self.agent.post("/token", &[&params, extra].concat()).await
    }

    pub async fn try_narrow(&self, details: &Value) -> Reply {
        self.exchange(&[("authorization_details", &details.to_string())])
            .await
    }

    /// The first half of a handoff.
    pub async fn offer(&self, to: &Agent, details: &Value) -> Reply {
        self.exchange(&[
            ("requested_token_type", HANDOFF),
            ("delegate_to", &to.id),
            ("delegate_jkt", &to.jkt()),
            ("authorization_details", &details.to_string()),
        ])
        .await
    }

    /// Hands the hotel entry to a new instance of `agent`: all its actions and the person's name,
    /// with `patch` applied.
    pub async fn hand_off(&self, agent: &str, patch: Value) -> Self {
        let entry = json!({
            "type": "hotel_booking",
            "task": "Help with the room",
            "deliverable": "A result",
            "actions": ["search", "hold", "book"],
            "data": {"disclose": ["person.name"]},
        });
        let child = self.agent.world.agent(agent);
        let offer = self
            .offer(&child, &json!([super::merged(&entry, &patch)]))
            .await;
        child.held(&child.redeem_handoff(&offer.string("access_token")).await)
    }

    pub async fn status(&self) -> Reply {
        Reply::of(
            self.agent
                .api(Method::GET, &format!("/delegations/{}", self.delegation)),
        )
        .await
    }

    pub async fn receipt(&self) -> Reply {
        Reply::of(self.agent.api(
            Method::GET,
            &format!("/delegations/{}/receipt", self.delegation),
        ))
        .await
    }

    pub async fn withdraw(&self) -> Reply {
        Reply::of(
            self.agent
                .api(Method::DELETE, &format!("/delegations/{}", self.delegation)),
        )
        .await
    }
}
