//! Private keys, and signing with them.

use std::fmt;
use std::sync::Arc;

use aws_lc_rs::digest;
use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, Ed25519KeyPair, KeyPair, Signature,
};
use serde::Serialize;
use serde_json::{Value, json};

use super::jws::Algorithm;
use super::{Error, PublicKey, Thumbprint, encode};

/// A private P-256 or Ed25519 key. Clones share it, and `Debug` shows only its thumbprint.
#[derive(Clone)]
pub struct SigningKey {
    pair: Arc<Pair>,
    public: PublicKey,
}

enum Pair {
    P256(EcdsaKeyPair),
    Ed25519(Ed25519KeyPair),
}

impl SigningKey {
    /// A new key for ES256.
    pub fn generate() -> Self {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING);
        Self::new(Pair::P256(
            pair.expect("aws-lc fails to make a key only without memory"),
        ))
    }

    /// A new key for Ed25519.
    pub fn generate_ed25519() -> Self {
        let pair = Ed25519KeyPair::generate();
        Self::new(Pair::Ed25519(
            pair.expect("aws-lc fails to make a key only without memory"),
        ))
    }

    /// Reads a key in PKCS #8 DER, as [`to_pkcs8`](Self::to_pkcs8) writes it.
    pub fn from_pkcs8(der: &[u8]) -> Result<Self, Error> {
        EcdsaKeyPair::from_pkcs8(&ECDSA_P256_SHA256_FIXED_SIGNING, der)
            .map(Pair::P256)
            .or_else(|_| Ed25519KeyPair::from_pkcs8(der).map(Pair::Ed25519))
            .map(Self::new)
            .map_err(|_| Error::PrivateKey)
    }

    /// The private key in PKCS #8 DER, unencrypted.
    pub fn to_pkcs8(&self) -> Vec<u8> {
        let document = match &*self.pair {
            Pair::P256(pair) => pair.to_pkcs8v1(),
            Pair::Ed25519(pair) => pair.to_pkcs8v1(),
        };
        document
            .expect("a key that aws-lc holds can be written")
            .as_ref()
            .to_vec()
    }

    /// The public half, with its thumbprint as `kid`.
    pub fn public(&self) -> &PublicKey {
        &self.public
    }

    pub fn thumbprint(&self) -> Thumbprint {
        self.public.thumbprint()
    }

    /// Signs `claims` as a compact JWS whose header has `typ` and this key's `kid`.
    pub fn sign(&self, typ: &str, claims: &impl Serialize) -> Result<String, Error> {
        self.sign_with(typ, self.kid(), claims)
    }

    /// Begins the same for claims that are too large to hold in memory.
    #[doc(hidden)]
    pub fn sign_in_parts(&self, typ: &str) -> Parts {
        let mut parts = Parts {
            key: self.clone(),
            head: self.header(typ, self.kid()) + ".",
            digest: digest::Context::new(&digest::SHA256),
        };
        parts.digest.update(parts.head.as_bytes());
        parts
    }

    fn kid(&self) -> (&'static str, Value) {
        ("kid", self.thumbprint().to_string().into())
    }

    fn header(&self, typ: &str, (name, key): (&str, Value)) -> String {
        let header = json!({"typ": typ, "alg": self.public.algorithm().as_str(), name: key});
        encode(header.to_string())
    }

    /// Signs with a header member that tells the reader which key to use.
    pub(super) fn sign_with(
        &self,
        typ: &str,
        key: (&str, Value),
        claims: &impl Serialize,
    ) -> Result<String, Error> {
        let claims = serde_json::to_vec(claims).map_err(|_| Error::Claims)?;
        let signed = format!("{}.{}", self.header(typ, key), encode(claims));
        let signature = encode(self.signature(signed.as_bytes())?);
        Ok(format!("{signed}.{signature}"))
    }

    pub(super) fn signature(&self, message: &[u8]) -> Result<Signature, Error> {
        match &*self.pair {
            Pair::P256(pair) => pair.sign(&SystemRandom::new(), message),
            Pair::Ed25519(pair) => pair.try_sign(message),
        }
        .map_err(|_| Error::Signing)
    }

    fn new(pair: Pair) -> Self {
        let public = match &pair {
            Pair::P256(pair) => PublicKey::of_signer(Algorithm::Es256, pair.public_key().as_ref()),
            Pair::Ed25519(pair) => {
                PublicKey::of_signer(Algorithm::Ed25519, pair.public_key().as_ref())
            }
        };
        Self {
            public: public.expect("a key pair has a valid public half"),
            pair: Arc::new(pair),
        }
    }
}

impl fmt::Debug for SigningKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "SigningKey({})", self.thumbprint())
    }
}

/// A compact JWS that is signed as it is sent: [`head`](Self::head), the claims, then [`finish`](Self::finish).
#[doc(hidden)]
pub struct Parts {
    key: SigningKey,
    head: String,
    digest: digest::Context,
}

impl Parts {
    /// The header, and the dot after it.
    pub fn head(&self) -> String {
        self.head.clone()
    }

    /// Takes the next piece of the claims, already in base64url.
    pub fn update(&mut self, encoded: &[u8]) {
        self.digest.update(encoded);
    }

    /// The last dot, and the signature. Ed25519 reads a message twice, so only ES256 can sign this way.
    pub fn finish(self) -> Result<String, Error> {
        let Pair::P256(pair) = &*self.key.pair else {
            return Err(Error::Signing);
        };
        let signature = pair
            .sign_digest(&self.digest.finish())
            .map_err(|_| Error::Signing)?;
        Ok(format!(".{}", encode(signature)))
    }
}
