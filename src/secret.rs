//! The one source of secrets, their digests, and the key file that seals what must be stored whole.

use std::fmt;
use std::io::{self, Write};
use std::path::Path;

use aws_lc_rs::{aead, constant_time, hmac};
use serde::{Deserialize, Serialize};

use crate::jose;

/// Bytes from a cryptographic generator.
pub fn bytes<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    rand::fill(&mut bytes[..]);
    bytes
}

/// 256 unguessable bits, as 43 characters that need no escaping in a URL, form or Basic header.
pub fn text() -> String {
    jose::encode(bytes::<32>())
}

/// `length` characters, each drawn evenly from an ASCII `alphabet`.
pub fn code(alphabet: &[u8], length: usize) -> String {
    let draw = |_| char::from(alphabet[rand::random_range(0..alphabet.len())]);
    (0..length).map(draw).collect()
}

/// What is stored in place of a long random secret.
pub fn digest(secret: impl AsRef<[u8]>) -> String {
    jose::encode(jose::sha256(secret.as_ref()))
}

/// Compares without revealing, through timing, where two values differ.
pub fn same(a: impl AsRef<[u8]>, b: impl AsRef<[u8]>) -> bool {
    constant_time::verify_slices_are_equal(a.as_ref(), b.as_ref()).is_ok()
}

/// Writes a new file that only its owner can read. It appears whole or not at all, and never
/// replaces another.
pub fn create_file(path: &Path, contents: &[u8]) -> io::Result<()> {
    let path = std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(&path);
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(contents)?;
    file.as_file().sync_all()?;
    file.persist_noclobber(&path)?;
    #[cfg(unix)]
    std::fs::File::open(folder)?.sync_all()?;
    Ok(())
}

/// The keys derived from `key_file`. Every node of a cluster has the same.
pub struct Vault {
    mac: hmac::Key,
    seal: aead::RandomizedNonceKey,
}

/// A secret encrypted under the vault: AES-256-GCM, as base64url of the nonce and the ciphertext.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sealed(String);

#[derive(Debug, thiserror::Error)]
pub enum VaultError {
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error("it does not hold a key; put back the file that was made on first start")]
    Malformed,
    #[error("`key_file` is not the one that sealed this database; put back the original")]
    WrongKey,
}

impl Vault {
    /// Makes the key file unless it exists.
    pub fn create(path: &Path) -> Result<(), VaultError> {
        if path.try_exists()? {
            return Ok(());
        }
        match create_file(path, format!("{}\n", text()).as_bytes()) {
            // Another node, starting at the same moment, was first.
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => Ok(()),
            other => Ok(other?),
        }
    }

    pub fn open(path: &Path) -> Result<Self, VaultError> {
        let root = jose::decode(std::fs::read_to_string(path)?.trim())
            .filter(|root| root.len() == 32)
            .ok_or(VaultError::Malformed)?;
        let root = hmac::Key::new(hmac::HMAC_SHA256, &root);
        let seal = hmac::sign(&root, b"seal");
        Ok(Self {
            mac: hmac::Key::new(hmac::HMAC_SHA256, hmac::sign(&root, b"mac").as_ref()),
            seal: aead::RandomizedNonceKey::new(&aead::AES_256_GCM, seal.as_ref())
                .map_err(|_| VaultError::Malformed)?,
        })
    }

    /// A value that only holders of the key file can compute. `purpose` keeps uses apart.
    pub fn mac(&self, purpose: &'static str, message: impl AsRef<[u8]>) -> String {
        let mut context = hmac::Context::with_key(&self.mac);
        for part in [purpose.as_bytes(), b"\0", message.as_ref()] {
            context.update(part);
        }
        jose::encode(context.sign())
    }

    /// Encrypts `secret`. It opens only with the same `label`, so it cannot be moved to another row.
    pub fn seal(&self, label: &str, secret: &[u8]) -> Sealed {
        let mut body = secret.to_vec();
        let nonce = self
            .seal
            .seal_in_place_append_tag(aead::Aad::from(label), &mut body)
            .expect("AES-GCM refuses only inputs of many gigabytes");
        Sealed(jose::encode([&nonce.as_ref()[..], &body].concat()))
    }

    pub fn unseal(&self, label: &str, sealed: &Sealed) -> Result<Vec<u8>, VaultError> {
        let open = || {
            let mut bytes = jose::decode(&sealed.0)?;
            let (nonce, body) = bytes.split_at_mut_checked(aead::NONCE_LEN)?;
            let nonce = aead::Nonce::try_assume_unique_for_key(nonce).ok()?;
            let secret = self.seal.open_in_place(nonce, aead::Aad::from(label), body);
            Some(secret.ok()?.to_vec())
        };
        open().ok_or(VaultError::WrongKey)
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vault")
    }
}
