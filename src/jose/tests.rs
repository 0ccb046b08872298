use jiff::Timestamp;
use josekit::jwk::alg::ed::EdCurve;
use josekit::jwk::{Jwk, KeyPair};
use josekit::jws::{self, JwsHeader, JwsSigner};
use serde_json::{Value, json};

use super::assertion::{self, AssertionError};
use super::dpop::{self, Proof, ProofError, Request};
use super::{
    ALGORITHMS, Error, KeyError, KeySet, MAX_JTI, MAX_JWT, PublicKey, SigningKey, Thumbprint,
    decode, encode, issue, key, peek, sha256, verify,
};

const NOW: i64 = 1_562_262_616;
const URL: &str = "https://server.example.com/token";
const ISSUER: &str = "https://server.example.com";
const POST: Request = Request {
    method: "POST",
    url: URL,
    access_token: None,
};

/// RFC 7638 §3.1.
const RSA_KEY: &str = r#"{"e":"AQAB","kty":"RSA","n":"0vx7agoebGcQSuuPiLJXZptN9nndrQmbXEps2aiAFbWhM78LhWx4cbbfAAtVT86zwu1RK7aPFFxuhDR1L6tSoc_BJECPebWKRXjBZCiFV4n3oknjhMstn64tZ_2W-5JsGY4Hc5n9yBXArwl93lqt7_RN5w6Cf0h4QyQ5v-65YGjQR0_FDW2QvzqY368QQMicAtaSqzs8KJZgnYb9c7d0zgdAZHzu6qMQvRL5hajrn1n91CbOpbISD08qNLyrdkt-bFTWhAI4vMQFh6WeZu0fM4lFd2NcRwr3XPksINHaQ-G_xBniIqbw0Ls1jF44-csFCur-kEgU8awapJzKnqDKgw"}"#;
/// RFC 8037 A.3.
const ED_KEY: &str =
    r#"{"crv":"Ed25519","kty":"OKP","x":"11qYAYKxCrfVS_7TyWQHOg7hcvPapiMlrwIaaPcHURo"}"#;
/// RFC 9449 §4.1.
const EC_KEY: &str = r#"{"crv":"P-256","kty":"EC","x":"l8tFrhx-34tV3hRICRDY9zCkDlpBhF42UQUfWVAWBFs","y":"9VE4jf_Ok_o64zbTTlcuNJajHmt6v9TDVrU0CdvGRDA"}"#;
/// RFC 9449 figure 2. Its signature is high-S.
const RFC_PROOF: &str = "eyJ0eXAiOiJkcG9wK2p3dCIsImFsZyI6IkVTMjU2IiwiandrIjp7Imt0eSI6IkVDIiwieCI6Imw4dEZyaHgtMzR0VjNoUklDUkRZOXpDa0RscEJoRjQyVVFVZldWQVdCRnMiLCJ5IjoiOVZFNGpmX09rX282NHpiVFRsY3VOSmFqSG10NnY5VERWclUwQ2R2R1JEQSIsImNydiI6IlAtMjU2In19.eyJqdGkiOiItQndDM0VTYzZhY2MybFRjIiwiaHRtIjoiUE9TVCIsImh0dSI6Imh0dHBzOi8vc2VydmVyLmV4YW1wbGUuY29tL3Rva2VuIiwiaWF0IjoxNTYyMjYyNjE2fQ.2-GxA6T8lP4vfrg8v-FdWP0A0zdrj8igiMLvqRMUvwnQg4PtFLbdLXiOSsX0x7NVY-FNyJK70nfbV37xRZT3Lg";

fn now() -> Timestamp {
    Timestamp::from_second(NOW).unwrap()
}

/// `base` with the members of `changes`, where `null` removes one.
fn patched(mut base: Value, changes: Value) -> Value {
    let members = base.as_object_mut().unwrap();
    members.extend(changes.as_object().unwrap().clone());
    members.retain(|_, value| !value.is_null());
    base
}

fn key_with(jwk: &str, changes: Value) -> Result<PublicKey, KeyError> {
    let jwk = patched(serde_json::from_str(jwk).unwrap(), changes);
    serde_json::from_value::<key::Jwk>(jwk).unwrap().try_into()
}

fn set_of(keys: &[&SigningKey]) -> KeySet {
    KeySet {
        keys: keys.iter().map(|key| key.public().clone()).collect(),
    }
}

/// Someone who signs with OpenSSL, and will sign anything.
struct Peer {
    signer: Box<dyn JwsSigner>,
    jwk: Jwk,
}

impl Peer {
    fn es256() -> Self {
        let pair = jws::ES256.generate_key_pair().unwrap();
        let signer = jws::ES256
            .signer_from_der(pair.to_der_private_key())
            .unwrap();
        Self {
            signer: Box::new(signer),
            jwk: pair.to_jwk_public_key(),
        }
    }

    fn eddsa() -> Self {
        let pair = jws::EdDSA.generate_key_pair(EdCurve::Ed25519).unwrap();
        let signer = jws::EdDSA
            .signer_from_der(pair.to_der_private_key())
            .unwrap();
        Self {
            signer: Box::new(signer),
            jwk: pair.to_jwk_public_key(),
        }
    }

    fn ps256() -> Self {
        let pair = jws::PS256.generate_key_pair(2048).unwrap();
        let signer = jws::PS256
            .signer_from_der(pair.to_der_private_key())
            .unwrap();
        Self {
            signer: Box::new(signer),
            jwk: pair.to_jwk_public_key(),
        }
    }

    fn sign(&self, header: &str, claims: &str) -> String {
        let message = format!("{}.{}", encode(header), encode(claims));
        format!(
            "{message}.{}",
            encode(self.signer.sign(message.as_bytes()).unwrap())
        )
    }

    fn header(&self) -> Value {
        json!({"typ": "dpop+jwt", "alg": self.signer.algorithm().name(), "jwk": self.jwk})
    }

    fn proof(&self, header: Value, claims: Value) -> String {
        let usual = json!({"jti": "1", "htm": "POST", "htu": URL, "iat": NOW});
        self.sign(
            &patched(self.header(), header).to_string(),
            &patched(usual, claims).to_string(),
        )
    }
}

fn proof_with(header: Value, claims: Value) -> Result<Proof, ProofError> {
    dpop::verify(&Peer::es256().proof(header, claims), &POST, now())
}

fn header_error(header: Value) -> ProofError {
    proof_with(header, json!({})).unwrap_err()
}

fn claims_error(claims: Value) -> Option<ProofError> {
    proof_with(json!({}), claims).err()
}

fn assertion_error(changes: Value, strict: bool) -> Option<AssertionError> {
    let key = SigningKey::generate();
    let usual = json!({"iss": "a", "sub": "a", "aud": ISSUER, "jti": "1", "exp": NOW + 60});
    let jwt = key.sign("JWT", &patched(usual, changes)).unwrap();
    assertion::verify(&jwt, &set_of(&[&key]), "a", ISSUER, strict, now()).err()
}

#[test]
fn thumbprints_match_the_rfcs_whatever_the_labels() {
    for (jwk, expected) in [
        (RSA_KEY, "NzbLsXh8uDCcd-6MNwXF4W_7noWXFZAfHkxZsRGC9Xs"),
        (ED_KEY, "kPrK_qmxVWaYVA9wwBF6Iuo3vVzz7TxHCTwXBygrS4k"),
        (EC_KEY, "0ZcOCORZNYy-DWpqq30jZyJGHTN0d2HglBV3uiguA4I"),
    ] {
        let key = key_with(jwk, json!({"kid": "k", "use": "sig", "ext": true})).unwrap();
        assert_eq!(key.thumbprint().to_string(), expected);
        assert_eq!(expected.parse(), Ok(key.thumbprint()));
        assert_eq!(json!(key)["kid"], "k");
    }
    assert_eq!("abcd".parse::<Thumbprint>(), Err(KeyError::Thumbprint));
}

#[test]
fn hashes_match_rfc_7636_and_rfc_9449() {
    let challenge = encode(sha256(b"dBjftJeZ4CVP-mB92K27uhbUJU1p1r_wW1gFWFOEjXk"));
    assert_eq!(challenge, "E9Melhoa2OwvFrEMTJguCHaoeK1t8URWbuGJSstw-cM");

    let request = Request {
        access_token: Some("Kz~8mXK1EalYznwH-LC-1fBAo.4Ljp~zsPE_NeO.gxU"),
        ..POST
    };
    let proof = dpop::sign(&SigningKey::generate(), &request, None, now()).unwrap();
    assert_eq!(
        peek::<Value>(&proof).unwrap()["ath"],
        "fUHyO2r2Z3DZ53EsNrWBb0xWXoaNy59IiKCAqksmQEo"
    );
}

#[test]
fn the_proof_of_rfc_9449_verifies() {
    let proof = dpop::verify(RFC_PROOF, &POST, now()).unwrap();
    assert_eq!(
        proof.key(),
        key_with(EC_KEY, json!({})).unwrap().thumbprint()
    );
    assert_eq!(
        (proof.jti(), proof.nonce(), proof.issued_at()),
        ("-BwC3ESc6acc2lTc", None, now())
    );
}

#[test]
fn unusable_keys_are_refused_with_the_cause() {
    for (jwk, changes, expected) in [
        (EC_KEY, json!({"d": "AA"}), KeyError::Private),
        (RSA_KEY, json!({"qi": "AA"}), KeyError::Private),
        (EC_KEY, json!({"crv": "P-384"}), KeyError::Unsupported),
        (EC_KEY, json!({"use": "enc"}), KeyError::Unsupported),
        (RSA_KEY, json!({"alg": "RS256"}), KeyError::Unsupported),
        (EC_KEY, json!({"y": null}), KeyError::Member("y")),
        (ED_KEY, json!({"x": "AAAA"}), KeyError::Member("x")),
        (RSA_KEY, json!({"e": "AAEAAQ"}), KeyError::Member("e")),
        (EC_KEY, json!({"y": encode([1; 32])}), KeyError::Invalid),
        (
            RSA_KEY,
            json!({"n": encode([0x7f; 256])}),
            KeyError::RsaSize(2047),
        ),
        (
            RSA_KEY,
            json!({"n": encode([0xff; 1025])}),
            KeyError::RsaSize(8200),
        ),
    ] {
        assert_eq!(key_with(jwk, changes).unwrap_err(), expected);
    }
}

#[test]
fn a_key_set_passes_over_foreign_keys_but_not_private_ones() {
    let parse = |keys: &[&str]| {
        serde_json::from_str::<KeySet>(&format!(r#"{{"keys":[{}]}}"#, keys.join(",")))
    };
    let foreign = r#"{"kty":"OKP","crv":"X25519","x":"AA"}"#;
    assert_eq!(parse(&[foreign, EC_KEY]).unwrap().keys.len(), 1);
    assert!(
        parse(&[foreign])
            .unwrap_err()
            .to_string()
            .contains("must be a signing key")
    );
    let secret = r#"{"kty":"oct","k":"AA"}"#;
    assert!(
        parse(&[EC_KEY, secret])
            .unwrap_err()
            .to_string()
            .contains("private")
    );
}

#[test]
fn a_stored_key_signs_for_its_published_half() {
    for key in [SigningKey::generate(), SigningKey::generate_ed25519()] {
        let published = json!(set_of(&[&SigningKey::generate(), &key]));
        assert_eq!(published["keys"][1]["kid"], json!(key.thumbprint()));
        let keys: KeySet = serde_json::from_value(published).unwrap();
        let stored = SigningKey::from_pkcs8(&key.to_pkcs8()).unwrap();
        let jwt = issue(&stored, "application/AT+JWT", &json!({"a": 1})).unwrap();

        assert_eq!(verify(&jwt, &keys, Some("at+jwt")), Ok(json!({"a": 1})));
        assert_eq!(verify::<Value>(&jwt, &keys, Some("jwt")), Err(Error::Type));
        let others = set_of(&[&SigningKey::generate()]);
        assert_eq!(verify::<Value>(&jwt, &others, None), Err(Error::UnknownKey));
    }
    assert_eq!(
        SigningKey::from_pkcs8(b"no").unwrap_err(),
        Error::PrivateKey
    );
}

#[test]
fn what_openssl_signs_verifies_here() {
    let peers = [Peer::es256(), Peer::es256(), Peer::eddsa(), Peer::ps256()];
    let jwks = json!({"keys": peers.iter().map(|peer| &peer.jwk).collect::<Vec<_>>()});
    let keys: KeySet = serde_json::from_value(jwks).unwrap();
    for (peer, key) in peers.iter().zip(&keys.keys) {
        let proof = dpop::verify(&peer.proof(json!({}), json!({})), &POST, now()).unwrap();
        assert_eq!(proof.key(), key.thumbprint());
        let jwt = jws::serialize_compact(b"{}", &JwsHeader::new(), &*peer.signer).unwrap();
        assert_eq!(verify(&jwt, &keys, None), Ok(json!({})));
    }
    let renamed = peers[2].proof(json!({"alg": "Ed25519"}), json!({}));
    assert_eq!(dpop::verify(&renamed, &POST, now()).err(), None);
}

#[test]
fn what_we_sign_verifies_in_openssl() {
    let jwk = |key: &SigningKey| Jwk::from_bytes(json!(key.public().bare()).to_string()).unwrap();
    let (ec, ed) = (SigningKey::generate(), SigningKey::generate_ed25519());
    let verifiers: [Box<dyn jws::JwsVerifier>; 2] = [
        Box::new(jws::ES256.verifier_from_jwk(&jwk(&ec)).unwrap()),
        Box::new(jws::EdDSA.verifier_from_jwk(&jwk(&ed)).unwrap()),
    ];
    for (key, verifier) in [ec, ed].iter().zip(verifiers) {
        let proof = dpop::sign(key, &POST, Some("n"), now()).unwrap();
        let (message, signature) = proof.rsplit_once('.').unwrap();
        verifier
            .verify(message.as_bytes(), &decode(signature).unwrap())
            .unwrap();
        assert_eq!(
            dpop::verify(&proof, &POST, now()).unwrap().nonce(),
            Some("n")
        );
    }
}

#[test]
fn josekit_reads_the_jws_that_a_client_writes() {
    let key = SigningKey::generate();
    let jwk = Jwk::from_bytes(json!(key.public()).to_string()).unwrap();
    let verifier = jws::ES256.verifier_from_jwk(&jwk).unwrap();
    let jwt = key.sign("JWT", &json!({"a": "é"})).unwrap();
    let (claims, header) = jws::deserialize_compact(jwt, &verifier).unwrap();
    assert_eq!(claims, r#"{"a":"é"}"#.as_bytes());
    assert_eq!(header.token_type(), Some("JWT"));
}

#[test]
fn a_jws_signed_in_parts_verifies_whole() {
    let (key, claims) = (SigningKey::generate(), encode(r#"{"a":[1,2,3]}"#));
    let mut parts = key.sign_in_parts("JWT");
    claims
        .as_bytes()
        .chunks(5)
        .for_each(|chunk| parts.update(chunk));
    let jwt = parts.head() + &claims + &parts.finish().unwrap();
    assert_eq!(
        verify(&jwt, &set_of(&[&key]), Some("JWT")),
        Ok(json!({"a": [1, 2, 3]}))
    );
}

#[test]
fn a_header_that_was_seen_before_vouches_for_no_signature() {
    let (peer, forger) = (Peer::es256(), Peer::es256());
    assert!(dpop::verify(&peer.proof(json!({}), json!({})), &POST, now()).is_ok());
    assert_eq!(
        dpop::verify(&forger.proof(peer.header(), json!({})), &POST, now()).unwrap_err(),
        ProofError::Jwt(Error::Signature)
    );
}

#[test]
fn a_proof_is_one_jwt_of_bounded_size() {
    for text in [
        "",
        "a.b",
        "é.é.é",
        &format!("{RFC_PROOF},{RFC_PROOF}"),
        &format!("{RFC_PROOF}="),
    ] {
        assert_eq!(
            dpop::verify(text, &POST, now()).unwrap_err(),
            ProofError::Jwt(Error::Malformed)
        );
    }
    assert_eq!(
        claims_error(json!({"pad": "x".repeat(MAX_JWT)})),
        Some(ProofError::TooLong)
    );
}

#[test]
fn a_proof_needs_its_type_an_allowed_algorithm_and_no_extension() {
    for typ in [json!("JWT"), json!("text/dpop+jwt"), Value::Null] {
        assert_eq!(header_error(json!({"typ": typ})), ProofError::Type);
    }
    for alg in [
        json!("none"),
        json!("HS256"),
        json!("RS256"),
        json!("es256"),
        Value::Null,
    ] {
        assert_eq!(
            header_error(json!({"alg": alg})),
            ProofError::Jwt(Error::Algorithm)
        );
    }
    assert_eq!(
        header_error(json!({"crit": ["b64"]})),
        ProofError::Jwt(Error::Critical)
    );
    assert!(
        ALGORITHMS
            .iter()
            .all(|name| super::jws::Algorithm::named(name).is_some())
    );
}

#[test]
fn a_proof_is_signed_by_the_public_key_it_carries() {
    let other: Value = serde_json::from_str(EC_KEY).unwrap();
    assert_eq!(
        header_error(json!({"jwk": null})),
        ProofError::Missing("jwk")
    );
    assert_eq!(
        header_error(json!({"jwk": other})),
        ProofError::Jwt(Error::Signature)
    );
    assert_eq!(
        header_error(json!({"alg": "PS256"})),
        ProofError::Jwt(Error::UnknownKey)
    );
    let private = patched(other, json!({"d": "AA"}));
    assert_eq!(
        header_error(json!({"jwk": private})),
        ProofError::Key(KeyError::Private)
    );
}

#[test]
fn a_proof_has_each_required_claim_once_and_may_have_more() {
    for claim in ["jti", "htm", "htu", "iat"] {
        assert_eq!(
            claims_error(json!({claim: null})),
            Some(ProofError::Missing(claim))
        );
    }
    for jti in [String::new(), "x".repeat(MAX_JTI + 1)] {
        assert_eq!(claims_error(json!({"jti": jti})), Some(ProofError::Jti));
    }
    assert_eq!(claims_error(json!({"extra": [1], "ath": "ignored"})), None);

    let peer = Peer::es256();
    let twice = format!(r#"{{"jti":"1","htm":"GET","htm":"POST","htu":"{URL}","iat":{NOW}}}"#);
    for claims in [
        twice,
        json!(["1", "POST", URL, NOW, null, null]).to_string(),
    ] {
        let proof = peer.sign(&peer.header().to_string(), &claims);
        assert_eq!(
            dpop::verify(&proof, &POST, now()).unwrap_err(),
            ProofError::Jwt(Error::Claims)
        );
    }
}

#[test]
fn a_proof_is_for_one_method_and_url() {
    assert_eq!(
        claims_error(json!({"htm": "post"})),
        Some(ProofError::Method)
    );
    for same in [
        "https://server.example.com/token?a=b#c",
        "HTTPS://Server.Example.COM:443/token",
        "https://server.example.com/a/../%74oke%6e",
    ] {
        assert_eq!(claims_error(json!({"htu": same})), None, "{same}");
    }
    for other in [
        "https://server.example.com/token/",
        "https://server.example.com/Token",
        "https://server.example.com:8443/token",
        "http://server.example.com/token",
        "https://me@server.example.com/token",
        "https://server.example.com\\token",
        "https://server.example.com/token%",
        "/token",
    ] {
        assert_eq!(
            claims_error(json!({"htu": other})),
            Some(ProofError::Url),
            "{other}"
        );
    }
}

#[test]
fn a_proof_is_dated_within_the_window() {
    for iat in [json!(NOW - 60), json!(NOW + 60), json!(NOW as f64 + 0.5)] {
        assert_eq!(claims_error(json!({"iat": iat})), None);
    }
    assert_eq!(
        claims_error(json!({"iat": NOW - 61})),
        Some(ProofError::Stale(61))
    );
    assert_eq!(
        claims_error(json!({"iat": NOW + 61})),
        Some(ProofError::Early(61))
    );
    for iat in [1e300, -1e300] {
        assert!(
            claims_error(json!({"iat": iat}))
                .unwrap()
                .to_string()
                .contains("clock")
        );
    }
}

#[test]
fn a_proof_beside_a_token_carries_its_hash() {
    let key = SigningKey::generate();
    let with = |access_token| Request {
        access_token,
        ..POST
    };
    let check = |signed| {
        let proof = dpop::sign(&key, &with(signed), None, now()).unwrap();
        dpop::verify(&proof, &with(Some("token")), now()).err()
    };
    assert_eq!(check(Some("token")), None);
    assert_eq!(check(Some("other")), Some(ProofError::TokenHash));
    assert_eq!(check(None), Some(ProofError::Missing("ath")));
}

#[test]
fn our_assertions_pass_strictly_and_only_with_their_key() {
    let key = SigningKey::generate();
    let jwt = assertion::sign(&key, "a", ISSUER, now()).unwrap();
    let check = |key| assertion::verify(&jwt, &set_of(&[key]), "a", ISSUER, true, now());
    assert_eq!(check(&key).unwrap().expires_at().as_second(), NOW + 60);
    let stranger = SigningKey::generate();
    assert_eq!(
        check(&stranger).unwrap_err(),
        AssertionError::Jwt(Error::UnknownKey)
    );
}

#[test]
fn an_assertion_is_from_the_client_to_the_issuer_and_short_lived() {
    use AssertionError::*;
    for (changes, expected) in [
        (
            json!({"aud": [ISSUER], "iat": NOW + 10, "nbf": NOW + 10, "exp": NOW + 600}),
            None,
        ),
        (json!({"iss": "b"}), Some(Client)),
        (json!({"sub": "b"}), Some(Client)),
        (json!({"aud": URL}), Some(Audience)),
        (json!({"aud": [ISSUER, URL]}), Some(Audience)),
        (json!({"jti": ""}), Some(Jti)),
        (json!({"exp": NOW}), Some(Expired)),
        (json!({"exp": NOW + 601}), Some(LongLived)),
        (json!({"iat": NOW + 61}), Some(Early("iat"))),
        (json!({"nbf": NOW + 61}), Some(Early("nbf"))),
    ] {
        assert_eq!(
            assertion_error(changes.clone(), false),
            expected,
            "{changes}"
        );
    }
    for claim in ["iss", "sub", "aud", "jti", "exp"] {
        assert_eq!(
            assertion_error(json!({claim: null}), false),
            Some(Missing(claim))
        );
    }
    assert_eq!(
        assertion_error(json!({"aud": [ISSUER]}), true),
        Some(Audience)
    );
}
