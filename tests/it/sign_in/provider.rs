//! A small OpenID Connect provider that can be made to misbehave.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard};

use axum::extract::{Form, State};
use axum::http::{HeaderMap, StatusCode};
use axum::routing::{get, post};
use axum::{Json, Router};
use base64::prelude::{BASE64_STANDARD, Engine};
use mandated::jose::SigningKey;
use mandated::secret;
use serde_json::{Value, json};
use tokio_util::task::AbortOnDropHandle;
use url::Url;

use crate::support::{Browser, Page, SECRET, World, merged};

pub struct Provider {
    pub issuer: String,
    inner: Shared,
    _running: AbortOnDropHandle<()>,
}

pub struct Inner {
    pub is_down: bool,
    pub metadata: Value,
    pub published: SigningKey,
    pub signing: SigningKey,
    /// Replaces the header and the signature of ID tokens.
    pub forge: Option<fn(&str) -> String>,
    pub user_info: Value,
    /// The PKCE challenge and the claims of each unused code.
    codes: HashMap<String, (String, Value)>,
}

type Shared = Arc<Mutex<Inner>>;
type Answer = (StatusCode, Json<Value>);

/// A browser's stay at the provider.
pub struct Trip {
    pub asked: HashMap<String, String>,
    pub back: HashMap<&'static str, String>,
}

impl Trip {
    pub fn link(&self) -> String {
        Url::parse_with_params(&self.asked["redirect_uri"], &self.back)
            .unwrap()
            .into()
    }
}

impl Provider {
    pub async fn start() -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let issuer = format!("http://{}", listener.local_addr().unwrap());
        let key = SigningKey::generate();
        let inner = Arc::new(Mutex::new(Inner {
            is_down: false,
            metadata: json!({
                "issuer": issuer,
                "authorization_endpoint": format!("{issuer}/authorize"),
                "token_endpoint": format!("{issuer}/token"),
                "userinfo_endpoint": format!("{issuer}/me"),
                "jwks_uri": format!("{issuer}/keys"),
                "response_types_supported": ["code"],
                "subject_types_supported": ["public"],
                "id_token_signing_alg_values_supported": ["ES256", "HS256", "none"],
                "authorization_response_iss_parameter_supported": true,
            }),
            published: key.clone(),
            signing: key,
            forge: None,
            user_info: json!({"sub": "u-1"}),
            codes: HashMap::new(),
        }));
        let serving = |pick: fn(&Inner) -> Value| {
            get(async move |State(inner): State<Shared>| -> Answer {
                let inner = inner.lock().unwrap();
                match inner.is_down {
                    true => (StatusCode::BAD_GATEWAY, Json(json!({}))),
                    false => (StatusCode::OK, Json(pick(&inner))),
                }
            })
        };
        let routes = Router::new()
            .route(
                "/.well-known/openid-configuration",
                serving(|p| p.metadata.clone()),
            )
            .route(
                "/keys",
                serving(|p| json!({"keys": [p.published.public()]})),
            )
            .route("/me", serving(|p| p.user_info.clone()))
            .route("/token", post(token))
            .with_state(inner.clone());
        let serve = async { axum::serve(listener, routes).await.unwrap() };
        Self {
            issuer,
            inner,
            _running: AbortOnDropHandle::new(tokio::spawn(serve)),
        }
    }

    pub fn inner(&self) -> MutexGuard<'_, Inner> {
        self.inner.lock().unwrap()
    }

    /// A server at which `staff` delegate and `ops` administer. `keys` go in `[sign_in]`.
    pub async fn world(&self, keys: &str) -> World {
        World::with(&format!(
            "[sign_in]\n{keys}\n[sign_in.upstream]\nname = 'Example ID'\nissuer = '{}'\n\
             client_id = 'mandated'\nsecret = '{{secret}}'\n\
             delegate_groups = ['staff']\nadmin_groups = ['ops']",
            self.issuer
        ))
        .await
    }

    /// Follows the button on `page`, and signs in as carol of `staff`, with `patch` on her claims.
    pub async fn visit(&self, world: &World, browser: &Browser, page: &Page, patch: Value) -> Trip {
        let button = &page.attributes("a[href*='/signin/upstream']", "href")[0];
        let left = browser.open(page.url.join(button).unwrap().as_str()).await;
        assert_eq!(left.reply.status, 303, "{}", left.text());
        let url = Url::parse(left.reply.header("location")).unwrap();
        let asked: HashMap<_, _> = url.query_pairs().into_owned().collect();
        let now = world.now().as_second();
        let claims = json!({
            "iss": self.issuer, "aud": "mandated", "sub": "u-1", "nonce": asked["nonce"],
            "iat": now, "exp": now + 600, "auth_time": now,
            "preferred_username": "Carol", "email": "carol@example.com", "groups": ["staff"],
        });
        let (code, challenge) = (secret::text(), asked["code_challenge"].clone());
        let issued = (challenge, merged(&claims, &patch));
        self.inner().codes.insert(code.clone(), issued);
        let back = [
            ("code", code),
            ("state", asked["state"].clone()),
            ("iss", self.issuer.clone()),
        ];
        Trip {
            asked,
            back: back.into(),
        }
    }

    /// Signs in with a new browser, and comes to rest at the security page if that works.
    pub async fn sign_in(&self, world: &World, patch: Value) -> (Browser, Page) {
        let browser = world.browser();
        let page = browser.open(super::SECURITY).await;
        let trip = self.visit(world, &browser, &page, patch).await;
        let page = browser.open(&trip.link()).await;
        (browser, page)
    }
}

async fn token(
    State(inner): State<Shared>,
    headers: HeaderMap,
    Form(form): Form<HashMap<String, String>>,
) -> Answer {
    let mut inner = inner.lock().unwrap();
    let basic = format!(
        "Basic {}",
        BASE64_STANDARD.encode(format!("mandated:{SECRET}"))
    );
    match inner.metadata["token_endpoint_auth_methods_supported"][0].as_str() {
        Some("client_secret_post") => assert_eq!(form["client_secret"], SECRET),
        _ => assert_eq!(headers["authorization"], basic),
    }
    let issued = inner.codes.remove(&form["code"]);
    let verified =
        issued.filter(|(challenge, _)| *challenge == secret::digest(&form["code_verifier"]));
    let Some((_, claims)) = verified else {
        return (
            StatusCode::BAD_REQUEST,
            Json(json!({"error": "invalid_grant"})),
        );
    };
    let mut id_token = inner.signing.sign("JWT", &claims).unwrap();
    if let Some(forge) = inner.forge {
        id_token = forge(id_token.split('.').nth(1).unwrap());
    }
    let tokens = json!({"access_token": "at", "token_type": "Bearer", "id_token": id_token});
    (StatusCode::OK, Json(tokens))
}
