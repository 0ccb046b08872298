//! The JWTs that the server issues: access tokens, signed introspection answers and receipts.
//!
//! josekit writes them, and aws-lc signs. josekit always links OpenSSL, so this file is the only
//! one that imports it, and is left out of the `client` feature.

use josekit::JoseError;
use josekit::jws::{self, JwsAlgorithm, JwsHeader, JwsSigner};
use serde::Serialize;

use super::{Error, SigningKey};

/// Signs `claims` as a compact JWS whose header has `typ` and the `kid` under which `key` is published.
pub fn issue(key: &SigningKey, typ: &str, claims: &impl Serialize) -> Result<String, Error> {
    let mut header = JwsHeader::new();
    header.set_token_type(typ);
    let claims = serde_json::to_vec(claims).map_err(|_| Error::Claims)?;
    jws::serialize_compact(&claims, &header, &Signer(key.clone())).map_err(|_| Error::Signing)
}

/// A key of ours, in the shape that josekit signs with.
#[derive(Debug, Clone)]
struct Signer(SigningKey);

impl JwsAlgorithm for Signer {
    fn name(&self) -> &str {
        self.0.public().algorithm().as_str()
    }

    fn box_clone(&self) -> Box<dyn JwsAlgorithm> {
        Box::new(self.clone())
    }
}

impl JwsSigner for Signer {
    fn algorithm(&self) -> &dyn JwsAlgorithm {
        self
    }

    fn key_id(&self) -> Option<&str> {
        self.0.public().kid()
    }

    /// The same for ES256 and Ed25519.
    fn signature_len(&self) -> usize {
        64
    }

    fn sign(&self, message: &[u8]) -> Result<Vec<u8>, JoseError> {
        match self.0.signature(message) {
            Ok(signature) => Ok(signature.as_ref().to_vec()),
            Err(error) => Err(JoseError::InvalidSignature(error.into())),
        }
    }

    fn box_clone(&self) -> Box<dyn JwsSigner> {
        Box::new(self.clone())
    }
}
