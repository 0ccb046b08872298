//! An agent with `fapi = true`, rule by rule. docs/fapi.md lists which test is for which.

use mandated::config::Config;
use mandated::jose::{self, SigningKey};
use mandated::secret;
use mandated::wire::JWT_ASSERTION;
use serde_json::{Value, json};

use crate::support::{
    Agent, CALLBACK, Held, Page, Reply, SECRET, VERIFIER, World, booking, hotel, merged,
};

type Params<'a> = &'a [(&'a str, &'a str)];

/// The agent `bank`, which signs an assertion for each call.
struct Bank {
    world: World,
    agent: Agent,
    key: SigningKey,
}

fn table(settings: &str) -> String {
    let ceiling = "[{ type = 'hotel_booking', actions = ['search', 'hold', 'book'] }]";
    format!("[[agents]]\nid = 'bank'\nfapi = true\nceiling = {ceiling}\n{settings}\n")
}

fn jwks(keys: Value) -> String {
    format!("jwks = '{}'", json!({"keys": keys}))
}

/// What is wrong with an agent that has `settings`.
fn mistake(settings: &str) -> String {
    let toml = format!("issuer = 'https://as.example'\n{}", table(settings));
    Config::parse(&toml, "".as_ref()).err().unwrap().to_string()
}

/// `usual` with `changes`. An empty value counts as absent.
fn changed<'a>(usual: Params<'a>, changes: Params<'a>) -> Vec<(&'a str, &'a str)> {
    let kept = usual
        .iter()
        .filter(|(name, _)| changes.iter().all(|(other, _)| name != other));
    kept.chain(changes).copied().collect()
}

impl Bank {
    async fn new() -> Self {
        let key = SigningKey::generate();
        Self::with(json!([key.public()]), key).await
    }

    async fn with(keys: Value, key: SigningKey) -> Self {
        let world = World::with(&table(&format!(
            "redirect_uris = ['{CALLBACK}']\n{}",
            jwks(keys)
        )))
        .await;
        // So that it sends no secret.
        let agent = Agent {
            is_public: true,
            ..world.agent("bank")
        };
        Self { world, agent, key }
    }

    fn seconds(&self, ahead: i64) -> i64 {
        self.world.now().as_second() + ahead
    }

    fn claims(&self, patch: Value) -> Value {
        let (aud, jti, exp) = (&self.world.issuer, secret::text(), self.seconds(300));
        merged(
            &json!({"iss": "bank", "sub": "bank", "aud": aud, "jti": jti, "exp": exp}),
            &patch,
        )
    }

    fn assertion(&self, patch: Value) -> String {
        self.key.sign("JWT", &self.claims(patch)).unwrap()
    }

    /// With an assertion and a proof, unless `params` or `proof` say otherwise.
    async fn send(&self, route: &str, params: Params<'_>, proof: Option<String>) -> Reply {
        let jwt = self.assertion(json!({}));
        let usual = [
            ("client_assertion_type", JWT_ASSERTION),
            ("client_assertion", &jwt),
        ];
        let request = self.agent.unproved(route, &changed(&usual, params));
        Reply::of(
            proof
                .into_iter()
                .fold(request, |request, proof| request.header("dpop", proof)),
        )
        .await
    }

    async fn post(&self, route: &str, params: Params<'_>) -> Reply {
        let proof = self.agent.proof("POST", &self.world.url(route), None);
        self.send(route, params, Some(proof)).await
    }

    async fn push(&self, changes: Params<'_>) -> Reply {
        self.send(
            "/par",
            &changed(&Agent::code_flow(&details()), changes),
            None,
        )
        .await
    }

    async fn link(&self, changes: Params<'_>) -> String {
        let uri = self.push(changes).await.string("request_uri");
        self.agent.plain_link(&[("request_uri", &uri)])
    }

    async fn approve(&self, link: &str) -> Page {
        self.world.alice().await.approve(link, "alice").await
    }

    async fn code(&self) -> String {
        self.approve(&self.link(&[]).await).await.returned("code")
    }

    async fn redeem(&self, code: &str, changes: Params<'_>) -> Reply {
        self.post("/token", &changed(&code_grant(code), changes))
            .await
    }

    async fn grant(&self) -> Held {
        self.agent.held(&self.redeem(&self.code().await, &[]).await)
    }

    async fn authenticate(&self, jwt: &str) -> Reply {
        self.push(&[("client_assertion", jwt)]).await
    }
}

fn details() -> String {
    json!([hotel(json!({}))]).to_string()
}

fn code_grant(code: &str) -> [(&str, &str); 4] {
    [
        ("grant_type", "authorization_code"),
        ("code", code),
        ("code_verifier", VERIFIER),
        ("redirect_uri", CALLBACK),
    ]
}

/// A JWT with any header. `key` is a P-256 key.
fn signed(key: &SigningKey, header: Value, claims: Value) -> String {
    use aws_lc_rs::signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair};
    let input = [header, claims]
        .map(|part| jose::encode(part.to_string()))
        .join(".");
    let pair = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, &key.to_pkcs8()).unwrap();
    let signature = pair.sign(&aws_lc_rs::rand::SystemRandom::new(), input.as_bytes());
    format!("{input}.{}", jose::encode(signature.unwrap()))
}

#[tokio::test]
async fn browsers_are_told_to_keep_to_https() {
    let plain = World::new().await;
    let text = std::fs::read_to_string(plain.config_file()).unwrap();
    std::fs::write(
        plain.config_file(),
        text.replace(&plain.issuer, "https://as.example")
            + "[http]\ntrusted_proxies = ['127.0.0.1']",
    )
    .unwrap();
    let behind_a_proxy = plain.another_node().await;
    for route in ["/authorize", "/account", "/jwks"] {
        for (world, policy) in [(&plain, ""), (&behind_a_proxy, "max-age=31536000")] {
            assert_eq!(
                world.get(route).await.header("strict-transport-security"),
                policy
            );
        }
    }
}

#[tokio::test]
async fn the_authorization_endpoint_has_no_cors() {
    let bank = Bank::new().await;
    let request = bank.world.http.get(bank.link(&[]).await);
    let reply = Reply::of(request.header("origin", "https://bank.example")).await;
    assert_eq!(
        (reply.status, reply.header("access-control-allow-origin")),
        (303, "")
    );
}

#[tokio::test]
async fn metadata_is_at_both_well_known_addresses() {
    let world = World::new().await;
    let oauth = world
        .get("/.well-known/oauth-authorization-server")
        .await
        .expect(200);
    assert_eq!(
        world
            .get("/.well-known/openid-configuration")
            .await
            .expect(200),
        oauth
    );
    assert_eq!(oauth["issuer"], world.issuer);
}

#[tokio::test]
async fn the_password_grant_is_refused() {
    let params = [
        ("grant_type", "password"),
        ("username", "alice"),
        ("password", crate::support::PASSWORD),
    ];
    let reply = Bank::new().await.post("/token", &params).await;
    reply.assert_error(400, "unsupported_grant_type");
}

#[test]
fn the_agent_must_have_keys_and_no_bearer() {
    let keys = jwks(json!([SigningKey::generate().public()]));
    for settings in [
        "public = true".to_owned(),
        format!("secret = '{SECRET}'"),
        format!("{keys}\ndanger_allow_bearer = true"),
    ] {
        assert!(mistake(&settings).starts_with("`agents[0].fapi`"));
    }
}

#[tokio::test]
async fn only_private_key_jwt_authenticates() {
    let bank = Bank::new().await;
    let code = bank.code().await;
    for secret in ["", SECRET] {
        let other = [
            ("client_assertion_type", ""),
            ("client_assertion", ""),
            ("client_secret", secret),
        ];
        bank.push(&other).await.assert_error(401, "invalid_client");
        bank.redeem(&code, &other)
            .await
            .assert_error(401, "invalid_client");
    }
    let jwt = bank.assertion(json!({}));
    bank.authenticate(&jwt).await.expect(201);
    bank.authenticate(&jwt)
        .await
        .assert_error(401, "invalid_client");
}

#[tokio::test]
async fn every_access_token_is_bound_to_a_key() {
    let bank = Bank::new().await;
    let (held, code) = (bank.grant().await, bank.code().await);
    let seen = bank.world.hotels().introspect(&held.access).await;
    assert_eq!(seen["cnf"]["jkt"], bank.agent.jkt());
    for params in [
        &code_grant(&code)[..],
        &[
            ("grant_type", "refresh_token"),
            ("refresh_token", &held.refresh),
        ],
        &[("grant_type", "client_credentials")],
    ] {
        bank.send("/token", params, None)
            .await
            .assert_error(400, "invalid_dpop_proof");
        assert_eq!(
            bank.post("/token", params).await.expect(200)["token_type"],
            "DPoP"
        );
    }
}

#[tokio::test]
async fn an_unregistered_redirect_uri_is_never_followed() {
    let bank = Bank::new().await;
    let elsewhere = [("redirect_uri", "https://other.example/callback")];
    bank.push(&elsewhere)
        .await
        .assert_error(400, "invalid_request");
    let reply = Reply::of(bank.world.http.get(bank.agent.plain_link(&elsewhere))).await;
    assert_eq!((reply.status, reply.header("location")), (400, ""));
}

#[tokio::test]
async fn an_assertions_audience_is_the_issuer_as_a_string() {
    let bank = Bank::new().await;
    let world = &bank.world;
    for aud in [
        json!([world.issuer]),
        json!(world.url("/par")),
        json!(world.url("/token")),
        json!(null),
    ] {
        let reply = bank
            .authenticate(&bank.assertion(json!({"aud": aud})))
            .await;
        reply.assert_error(401, "invalid_client");
        assert!(reply.text.contains("`aud`"));
    }
}

#[tokio::test]
async fn a_refresh_token_does_not_rotate() {
    let bank = Bank::new().await;
    let held = bank.grant().await;
    let params = [
        ("grant_type", "refresh_token"),
        ("refresh_token", &held.refresh),
    ];
    for _ in 0..2 {
        assert_eq!(
            bank.post("/token", &params)
                .await
                .expect(200)
                .get("refresh_token"),
            None
        );
    }
}

#[tokio::test]
async fn a_code_lasts_sixty_seconds() {
    let bank = Bank::new().await;
    let code = bank.code().await;
    bank.world.advance(60);
    bank.redeem(&code, &[])
        .await
        .assert_error(400, "invalid_grant");
}

#[tokio::test]
async fn a_code_can_be_bound_to_a_dpop_key() {
    let (bank, details) = (Bank::new().await, details());
    let other = bank.world.agent("bank");
    let by_name = bank.push(&[("dpop_jkt", &bank.agent.jkt())]).await;
    let by_proof = bank.post("/par", &Agent::code_flow(&details)).await;
    for pushed in [by_name, by_proof] {
        let link = bank
            .agent
            .plain_link(&[("request_uri", &pushed.string("request_uri"))]);
        let code = bank.approve(&link).await.returned("code");
        let proof = other.proof("POST", &bank.world.url("/token"), None);
        let stolen = bank.send("/token", &code_grant(&code), Some(proof)).await;
        stolen.assert_error(400, "invalid_grant");
        bank.redeem(&code, &[]).await.expect(200);
    }
}

#[tokio::test]
async fn a_jwt_may_be_ten_seconds_ahead_and_not_over_sixty() {
    let bank = Bank::new().await;
    for claim in ["iat", "nbf"] {
        for (ahead, by_assertion, by_proof) in [(10, 201, 200), (90, 401, 400)] {
            let date = json!({claim: bank.seconds(ahead)});
            bank.authenticate(&bank.assertion(date.clone()))
                .await
                .expect(by_assertion);

            let header = json!({"typ": "dpop+jwt", "alg": "ES256", "jwk": bank.key.public()});
            let (htu, iat) = (bank.world.url("/token"), bank.seconds(0));
            let claims = json!({"jti": secret::text(), "htm": "POST", "htu": htu, "iat": iat});
            let proof = signed(&bank.key, header, merged(&claims, &date));
            let grant = [("grant_type", "client_credentials")];
            bank.send("/token", &grant, Some(proof))
                .await
                .expect(by_proof);
        }
    }
}

#[tokio::test]
async fn the_response_type_is_code() {
    let bank = Bank::new().await;
    for other in ["token", "code id_token", "none"] {
        let reply = bank.push(&[("response_type", other)]).await;
        reply.assert_error(400, "unsupported_response_type");
    }
}

#[tokio::test]
async fn a_request_that_was_not_pushed_is_refused() {
    let bank = Bank::new().await;
    let link = bank.agent.plain_link(&Agent::code_flow(&details()));
    let page = bank.world.alice().await.open_as(&link, "alice").await;
    assert_eq!(page.returned("error"), "invalid_request");
}

#[tokio::test]
async fn only_what_was_pushed_counts() {
    let bank = Bank::new().await;
    let state = "s".repeat(1500);
    let link = bank.link(&[("state", &state)]).await;
    let page = bank
        .approve(&format!(
            "{link}&state=other&redirect_uri=https://other.example/"
        ))
        .await;
    assert!(page.reply.header("location").starts_with(CALLBACK));
    assert_eq!(page.returned("state"), state);
}

#[tokio::test]
async fn pkce_with_s256_is_required() {
    let bank = Bank::new().await;
    for change in [
        ("code_challenge", ""),
        ("code_challenge_method", ""),
        ("code_challenge_method", "plain"),
    ] {
        bank.push(&[change])
            .await
            .assert_error(400, "invalid_request");
    }
    let code = bank.code().await;
    for verifier in ["", &secret::text()] {
        let reply = bank.redeem(&code, &[("code_verifier", verifier)]).await;
        reply.assert_error(400, "invalid_grant");
    }
}

#[tokio::test]
async fn redirect_uri_is_required_even_with_one_registered() {
    let bank = Bank::new().await;
    let without = [("redirect_uri", "")];
    bank.push(&without)
        .await
        .assert_error(400, "invalid_request");
    bank.redeem(&bank.code().await, &without)
        .await
        .assert_error(400, "invalid_request");
}

#[tokio::test]
async fn every_answer_is_a_303_with_iss() {
    let bank = Bank::new().await;
    let alice = bank.world.alice().await;
    for decision in ["approve", "deny"] {
        let page = alice.open_as(&bank.link(&[]).await, "alice").await;
        let answer = alice.decide(&page, decision).await;
        assert_eq!(
            (answer.reply.status, answer.returned("iss")),
            (303, bank.world.issuer.clone())
        );
    }
}

#[test]
fn a_redirect_uri_is_http_only_at_a_loopback_address() {
    let keys = jwks(json!([SigningKey::generate().public()]));
    for uri in ["http://bank.example/callback", "http://localhost/callback"] {
        let mistake = mistake(&format!("{keys}\nredirect_uris = ['{uri}']"));
        assert!(
            mistake.starts_with("`agents[0].redirect_uris`"),
            "{mistake}"
        );
    }
}

#[tokio::test]
async fn a_code_works_once_even_under_a_race() {
    let bank = Bank::new().await;
    let code = bank.code().await;
    let replies = futures_util::future::join_all((0..8).map(|_| bank.redeem(&code, &[]))).await;
    let (won, lost): (Vec<_>, Vec<_>) = replies.iter().partition(|reply| reply.status == 200);
    assert_eq!(won.len(), 1);
    lost.iter()
        .for_each(|reply| reply.assert_error(400, "invalid_grant"));
}

#[tokio::test]
async fn a_request_uri_lasts_under_ten_minutes() {
    let bank = Bank::new().await;
    let life = bank.push(&[]).await.json["expires_in"].as_i64().unwrap();
    assert!(life < 600);
    let link = bank.link(&[]).await;
    bank.world.advance(life);
    Reply::of(bank.world.http.get(link)).await.expect(400);
}

#[tokio::test]
async fn a_request_uri_is_spent_by_the_answer_and_not_by_loading() {
    let bank = Bank::new().await;
    let link = bank.link(&[]).await;
    for _ in 0..2 {
        Reply::of(bank.world.http.get(&link)).await.expect(303);
    }
    bank.approve(&link).await.returned("code");
    Reply::of(bank.world.http.get(&link)).await.expect(400);
}

#[tokio::test]
async fn the_page_names_the_agent_and_what_it_asks_for() {
    let bank = Bank::new().await;
    let text = bank
        .world
        .alice()
        .await
        .open_as(&bank.link(&[]).await, "alice")
        .await
        .text();
    for shown in ["bank", "Example Hotels", "Berlin", "350"] {
        assert!(text.contains(shown), "{shown}: {text}");
    }
}

#[tokio::test]
async fn only_the_profiles_algorithms_are_accepted() {
    let bank = Bank::new().await;
    let labelled = |alg| signed(&bank.key, json!({"alg": alg}), bank.claims(json!({})));
    bank.authenticate(&labelled("ES256")).await.expect(201);
    for alg in ["none", "HS256", "RS256", "ES384"] {
        let reply = bank.authenticate(&labelled(alg)).await;
        reply.assert_error(401, "invalid_client");
        assert!(reply.text.contains("`alg`"));
    }
    let published = bank.world.get("/jwks").await.json;
    assert_eq!(published["keys"][0]["alg"], "ES256");
}

#[test]
fn short_keys_are_refused() {
    let rsa = json!({"kty": "RSA", "e": "AQAB", "n": jose::encode([0xff; 128])});
    assert!(mistake(&jwks(json!([rsa]))).contains("2048"));
    let point = jose::encode([1; 24]);
    let curve = json!({"kty": "EC", "crv": "P-192", "x": point, "y": point});
    assert!(mistake(&jwks(json!([curve]))).contains("P-256"));
}

#[tokio::test]
async fn of_keys_with_one_kid_the_fitting_one_is_used() {
    let key = SigningKey::generate();
    let keys = [
        &SigningKey::generate_ed25519(),
        &SigningKey::generate(),
        &key,
    ]
    .map(|each| merged(&json!(each.public()), &json!({"kid": key.thumbprint()})));
    Bank::with(json!(keys), key)
        .await
        .push(&[])
        .await
        .expect(201);
}

#[tokio::test]
async fn handles_codes_and_tokens_differ_in_at_least_128_bits_worth_of_characters() {
    let bank = Bank::new().await;
    let issue = async || {
        let (uri, code) = (
            bank.push(&[]).await.string("request_uri"),
            bank.code().await,
        );
        let held = bank.agent.held(&bank.redeem(&code, &[]).await);
        [uri, code, held.access, held.refresh]
    };
    for (one, other) in issue().await.iter().zip(issue().await) {
        let differing = one.bytes().zip(other.bytes()).filter(|(a, b)| a != b);
        assert!(differing.count() * 6 >= 128, "{one} {other}");
    }
}

#[tokio::test]
async fn the_gate_checks_the_key_the_terms_expiry_and_revocation() {
    let bank = Bank::new().await;
    let (hotels, operation) = (bank.world.hotels(), booking(json!({})));
    let (held, revoked) = (bank.grant().await, bank.grant().await);
    let stolen = Held {
        agent: bank.world.agent("bank"),
        ..held.clone()
    };
    hotels
        .attempt(&stolen, &operation)
        .await
        .assert_refused("bad_proof");
    let elsewhere = booking(json!({"facts": {"city": "Paris"}}));
    hotels
        .attempt(&held, &elsewhere)
        .await
        .assert_refused("term_violated");
    bank.send("/revoke", &[("token", &revoked.refresh)], None)
        .await
        .expect(200);
    hotels
        .attempt(&revoked, &operation)
        .await
        .assert_refused("inactive_token");
    hotels.attempt(&held, &operation).await.expect(201);
    bank.world.advance(300);
    hotels
        .attempt(&held, &operation)
        .await
        .assert_refused("inactive_token");
}

#[tokio::test]
async fn a_token_counts_in_the_header_and_not_in_the_query() {
    let bank = Bank::new().await;
    let held = bank.grant().await;
    let token = bank
        .post("/token", &[("grant_type", "client_credentials")])
        .await;
    let token = token.string("access_token");
    let url = bank.world.url(&format!("/delegations/{}", held.delegation));
    let proved = || {
        let proof = bank.agent.proof("GET", &url, Some(&token));
        bank.world.http.get(&url).header("dpop", proof)
    };
    let in_query = Reply::of(proved().query(&[("access_token", &token)])).await;
    in_query.assert_error(404, "not_found");
    Reply::of(proved().header("authorization", format!("DPoP {token}")))
        .await
        .expect(200);
}
