//! People sign in as they did, and see what they granted.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{ECDSA_P256_SHA256_ASN1_SIGNING, EcdsaKeyPair};
use mandated::jose::{decode, encode, sha256};
use serde_json::json;
use totp_rs::Totp;

use super::{Released, text};
use crate::support::{Browser, Form};

async fn is_signed_in(browser: &Browser) -> bool {
    browser.open("/account").await.url.path() == "/account"
}

#[tokio::test]
async fn a_password_signs_in_only_those_whom_it_did() {
    let old = Released::open().await;
    for (name, expected) in [
        ("alice", true),
        ("bob", false),
        ("carol", false),
        ("dave", false),
        ("erin", false),
    ] {
        let browser = old.world.browser();
        browser.open_as("/account", name).await;
        assert_eq!(is_signed_in(&browser).await, expected, "{name}");
    }
}

#[tokio::test]
async fn an_app_and_a_recovery_code_complete_a_sign_in() {
    assert_codes_work(&Released::open().await).await;
}

async fn assert_codes_work(old: &Released) {
    let app = &old.saved["app"];
    old.world.advance(60);
    let now = old.world.now().as_second().unsigned_abs();
    let code = Totp::from_url(text(&app["url"]))
        .unwrap()
        .generate(now)
        .to_string();
    for code in [&code, text(&app["recovery_codes"][0])] {
        let browser = old.world.browser();
        let page = browser.open_as("/account", "carol").await;
        browser
            .submit(page.form("[name=code]").set("code", code))
            .await;
        assert!(is_signed_in(&browser).await, "{code}");
    }
}

#[tokio::test]
async fn a_passkey_signs_in() {
    let old = Released::open().await;
    let (passkey, browser) = (&old.saved["passkey"], old.world.browser());
    let page = browser.open("/signin").await;
    let form = page.form("[name=answer]");
    let action = page
        .url
        .join(&page.attributes("[data-challenge]", "data-challenge")[0])
        .unwrap();
    let options = browser
        .submit(Form {
            action,
            ..form.clone()
        })
        .await
        .reply
        .expect(200);

    let challenge = &options["publicKey"]["challenge"];
    let client =
        json!({"type": "webauthn.get", "challenge": challenge, "origin": old.world.issuer})
            .to_string();
    // The relying party, the flags for a present and verified user, and a counter.
    let data = [&sha256(b"localhost")[..], &[0x05, 0, 0, 0, 1]].concat();
    let pkcs8 = decode(text(&passkey["key"])).unwrap();
    let key = EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_ASN1_SIGNING, &pkcs8).unwrap();
    let signed = [&data[..], &sha256(client.as_bytes())].concat();
    let answer = json!({
        "id": passkey["id"], "rawId": passkey["id"], "type": "public-key",
        "response": {
            "clientDataJSON": encode(client),
            "authenticatorData": encode(data),
            "signature": encode(key.sign(&SystemRandom::new(), &signed).unwrap()),
            "userHandle": passkey["user"],
        },
    });
    browser
        .submit(form.set("answer", &answer.to_string()))
        .await;
    assert!(is_signed_in(&browser).await);
}

#[tokio::test]
async fn an_old_session_opens_every_grant_and_receipt_of_its_own() {
    let old = Released::open().await;
    let alice = old.alice().await;
    assert!(is_signed_in(&alice).await);
    for name in old.saved["held"].as_object().unwrap().keys() {
        let held = old.held(name);
        for end in ["", "/receipt"] {
            let page = alice
                .open(&format!("/account/grants/{}{end}", held.grant))
                .await;
            if name.ends_with("person") {
                page.reply.expect(404);
                continue;
            }
            page.reply.expect(200);
            // A child has its own task, and a narrowing its parent's.
            let task = text(&held.response["authorization_details"][0]["task"]);
            assert!(page.text().contains(task), "{name}{end}: {}", page.text());
        }
    }
}

#[tokio::test]
async fn an_app_and_its_recovery_codes_outlive_the_key_file_that_they_were_made_under() {
    let old = Released::open().await;
    let file = std::fs::read_to_string(old.world.config_file()).unwrap();
    let name = |files| {
        std::fs::write(
            old.world.config_file(),
            file.replace("key_file = \"key.txt\"", files),
        )
        .unwrap()
    };
    name("key_file = 'new.key'\nprevious_key_file = 'key.txt'");
    for _ in 0..2 {
        assert!(old.world.command(&["key", "reseal"]).await.status.success());
    }
    name("key_file = 'new.key'");
    assert_codes_work(&Released {
        world: old.world.another_node().await,
        ..old
    })
    .await;
}
