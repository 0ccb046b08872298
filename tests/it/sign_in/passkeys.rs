//! Passkeys, answered by an authenticator in software.

use aws_lc_rs::digest::{SHA256, digest};
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING as ES256, EcdsaKeyPair, KeyPair};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as BASE64, Engine};
use futures_util::future::join_all;
use serde_json::{Value, json};

use super::{SECURITY, assert_says, is_signed_in, question, reconfigured};
use crate::support::{Browser, Form, Page, World};

const PRESENT: u8 = 0x01;
const VERIFIED: u8 = 0x04;
const HAS_KEY: u8 = 0x40;

struct Authenticator {
    key: EcdsaKeyPair,
    id: [u8; 16],
    user: Value,
    origin: String,
    flags: u8,
    counter: u32,
}

impl Authenticator {
    /// Signs `name` in and adds a passkey.
    async fn added(world: &World, browser: &Browser, name: &str) -> (Self, Page) {
        let page = browser.open_as(SECURITY, name).await;
        let (form, options) = challenge(browser, &page, "<b>Phone").await;
        assert_eq!(
            options["authenticatorSelection"]["requireResidentKey"],
            true
        );
        let this = Self {
            key: EcdsaKeyPair::generate(&ES256).unwrap(),
            id: mandated::secret::bytes(),
            user: options["user"]["id"].clone(),
            origin: world.issuer.clone(),
            flags: PRESENT | VERIFIED,
            counter: 0,
        };
        // CBOR: a COSE key on P-256, inside an attestation of the format "none".
        let (x, y) = this.key.public_key().as_ref()[1..].split_at(32);
        let key = [
            b"\xa5\x01\x02\x03\x26\x20\x01\x21\x58\x20",
            x,
            b"\x22\x58\x20",
            y,
        ]
        .concat();
        let data = [&this.data(HAS_KEY)[..], &[0; 16], &[0, 16], &this.id, &key].concat();
        let head = b"\xa3\x63fmt\x64none\x67attStmt\xa0\x68authData\x58";
        let object = [&head[..], &[data.len() as u8], &data].concat();
        let answer = this.credential(json!({
            "clientDataJSON": BASE64.encode(this.client_data("webauthn.create", &options)),
            "attestationObject": BASE64.encode(object),
        }));
        let page = browser.submit(form.set("answer", &answer)).await;
        (this, page)
    }

    /// The sign-in form, answered.
    async fn answer(&self, browser: &Browser) -> Form {
        let (form, options) = challenge(browser, &browser.open("/signin").await, "").await;
        assert_eq!(options["allowCredentials"], json!([]));
        let (client, data) = (self.client_data("webauthn.get", &options), self.data(0));
        let signed = [&data, digest(&SHA256, client.as_bytes()).as_ref()].concat();
        let answer = self.credential(json!({
            "clientDataJSON": BASE64.encode(client),
            "authenticatorData": BASE64.encode(data),
            "signature": BASE64.encode(self.key.sign(&SystemRandom::new(), &signed).unwrap()),
            "userHandle": self.user,
        }));
        form.set("answer", &answer)
    }

    async fn works(&self, world: &World) -> bool {
        let browser = world.browser();
        let page = browser.submit(self.answer(&browser).await).await;
        let works = is_signed_in(&browser).await;
        assert!(
            works || page.text().contains("not accepted"),
            "{}",
            page.text()
        );
        works
    }

    fn data(&self, more: u8) -> Vec<u8> {
        let party = digest(&SHA256, b"localhost");
        [
            party.as_ref(),
            &[self.flags | more],
            &self.counter.to_be_bytes(),
        ]
        .concat()
    }

    fn client_data(&self, kind: &str, options: &Value) -> String {
        json!({"type": kind, "challenge": options["challenge"], "origin": self.origin}).to_string()
    }

    fn credential(&self, response: Value) -> String {
        let id = BASE64.encode(self.id);
        json!({"id": id, "rawId": id, "type": "public-key", "response": response}).to_string()
    }
}

/// Does what the page's script does first.
async fn challenge(browser: &Browser, page: &Page, name: &str) -> (Form, Value) {
    let form = page.form("[name=answer]").set("name", name);
    let action = page
        .url
        .join(&page.attributes("[data-challenge]", "data-challenge")[0])
        .unwrap();
    let reply = browser
        .submit(Form {
            action,
            ..form.clone()
        })
        .await
        .reply;
    (form, reply.expect(200)["publicKey"].clone())
}

async fn named_world() -> World {
    let world = World::new().await;
    reconfigured(
        &world,
        "issuer = 'http://127.0.0.1",
        "issuer = 'http://localhost",
    )
    .await
}

#[tokio::test]
async fn an_issuer_with_no_host_name_says_why_passkeys_are_off() {
    let world = World::new().await;
    let page = world.browser().open_as(SECURITY, "alice").await;
    assert_says(
        &page,
        200,
        "Passkeys are off, because browsers tie them to a host name",
    );
    assert!(page.texts("script").is_empty());
    assert!(
        !page
            .reply
            .header("content-security-policy")
            .contains("script-src")
    );
}

#[tokio::test]
async fn a_passkey_signs_in_alone_and_a_password_no_longer_does() {
    let world = named_world().await;
    let browser = world.browser();
    let (passkey, page) = Authenticator::added(&world, &browser, "alice").await;
    assert_eq!(page.texts(".secrets li").len(), 10);
    assert!(passkey.works(&world.another_node().await).await);
    assert_says(
        &world.browser().open_as("/account", "alice").await,
        200,
        "One more step",
    );

    let (second, page) = Authenticator::added(&world, &browser, "alice").await;
    assert_eq!(page.texts("#passkeys .row-title"), ["<b>Phone"; 2]);
    let lost_device = world.browser();
    lost_device.submit(passkey.answer(&lost_device).await).await;
    let removal = question(&browser, "/passkey/remove").await;
    assert!(is_signed_in(&lost_device).await);
    browser.submit(removal).await;
    assert!(is_signed_in(&browser).await && !is_signed_in(&lost_device).await);
    assert!(!passkey.works(&world).await);
    assert!(second.works(&world).await);

    assert!(
        world
            .command(&["user", "disable", "alice"])
            .await
            .status
            .success()
    );
    assert!(!second.works(&world).await);
}

#[tokio::test]
async fn a_wrong_answer_is_refused() {
    let world = named_world().await;
    let bobs = Authenticator::added(&world, &world.browser(), "bob")
        .await
        .0;
    let mut passkey = Authenticator::added(&world, &world.browser(), "alice")
        .await
        .0;

    passkey.origin = "https://other.example".into();
    assert!(!passkey.works(&world).await);
    (passkey.origin, passkey.flags) = (world.issuer.clone(), PRESENT);
    assert!(!passkey.works(&world).await);
    (passkey.flags, passkey.counter) = (PRESENT | VERIFIED, 5);
    assert!(passkey.works(&world).await);
    // A counter that does not move on shows a clone.
    assert!(!passkey.works(&world).await);

    let posing = Authenticator {
        user: passkey.user,
        counter: 9,
        ..bobs
    };
    assert!(!posing.works(&world).await);
    assert!(
        !Authenticator {
            id: passkey.id,
            ..posing
        }
        .works(&world)
        .await
    );

    let browser = world.browser();
    let form = browser.open("/signin").await.form("[name=answer]");
    assert_says(
        &browser.submit(form.set("answer", "null")).await,
        400,
        "not accepted",
    );
}

#[tokio::test]
async fn a_challenge_is_for_one_browser_one_use_and_a_few_minutes() {
    let world = named_world().await;
    let passkey = Authenticator::added(&world, &world.browser(), "alice")
        .await
        .0;
    let (browser, other) = (world.browser(), world.browser());
    let (form, own) = (passkey.answer(&browser).await, passkey.answer(&other).await);
    let answer = &form.fields.last().unwrap().1;
    assert_says(
        &other.submit(own.clone().set("answer", answer)).await,
        400,
        "not accepted",
    );

    let pages = join_all((0..6).map(|_| browser.submit(form.clone()))).await;
    assert_eq!(
        pages
            .iter()
            .filter(|page| page.reply.status < 400 && page.url.path() != "/signin/passkey")
            .count(),
        1
    );

    world.advance(361);
    assert_says(&other.submit(own).await, 400, "took too long");
}

#[tokio::test]
async fn adding_one_needs_a_fresh_sign_in() {
    let world = named_world().await;
    let browser = world.browser();
    let mut form = browser
        .open_as(SECURITY, "alice")
        .await
        .form("[name=answer]");
    world.advance(301);
    form.action = format!("{}/challenge", form.action).parse().unwrap();
    browser
        .submit(form)
        .await
        .reply
        .assert_error(400, "login_required");
}
