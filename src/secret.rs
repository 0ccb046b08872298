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

/// A keyed digest. `purpose` keeps uses of one key apart.
pub fn mac(key: &[u8], purpose: &'static str, message: impl AsRef<[u8]>) -> String {
    let mut context = hmac::Context::with_key(&hmac::Key::new(hmac::HMAC_SHA256, key));
    for part in [purpose.as_bytes(), b"\0", message.as_ref()] {
        context.update(part);
    }
    jose::encode(context.sign())
}

/// The keys derived from `key_file`. Every node of a cluster has the same.
pub struct Vault {
    current: Keys,
    /// From `previous_key_file`. It only opens what has not been sealed anew.
    previous: Option<Keys>,
    /// Why `key_file` is of no use, in a command that runs without it.
    locked: Option<String>,
}

struct Keys {
    mac: hmac::Tag,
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
    #[error("{0}")]
    Locked(String),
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
            .and_then(|root| root.try_into().ok())
            .ok_or(VaultError::Malformed)?;
        Ok(Self {
            current: Keys::derive(root),
            previous: None,
            locked: None,
        })
    }

    /// The same, able to open what `previous` sealed too.
    pub fn with_previous(self, previous: Self) -> Self {
        Self {
            previous: Some(previous.current),
            ..self
        }
    }

    /// A vault that seals and opens nothing, and gives `reason` when asked to. Its MACs match no other's.
    pub fn locked(reason: String) -> Self {
        Self {
            current: Keys::derive(bytes()),
            previous: None,
            locked: Some(reason),
        }
    }

    pub fn require_unlocked(&self) -> Result<(), VaultError> {
        self.locked
            .clone()
            .map(VaultError::Locked)
            .map_or(Ok(()), Err)
    }

    /// A value that only holders of the key file can compute. It changes with the file, so what is
    /// kept for long needs a key of its own, sealed.
    pub fn mac(&self, purpose: &'static str, message: impl AsRef<[u8]>) -> String {
        mac(self.current.mac.as_ref(), purpose, message)
    }

    /// The key behind [`mac`](Self::mac), and then that of the previous file.
    pub fn mac_keys(&self) -> impl Iterator<Item = &[u8]> {
        self.all().map(|keys| keys.mac.as_ref())
    }

    /// Encrypts `secret`. It opens only with the same `label`, so it cannot be moved to another row.
    pub fn seal(&self, label: &str, secret: &[u8]) -> Result<Sealed, VaultError> {
        self.require_unlocked()?;
        let mut body = secret.to_vec();
        let nonce = (self.current.seal)
            .seal_in_place_append_tag(aead::Aad::from(label), &mut body)
            .expect("AES-GCM refuses only inputs of many gigabytes");
        Ok(Sealed(jose::encode([&nonce.as_ref()[..], &body].concat())))
    }

    pub fn unseal(&self, label: &str, sealed: &Sealed) -> Result<Vec<u8>, VaultError> {
        self.require_unlocked()?;
        self.all()
            .find_map(|keys| keys.unseal(label, sealed))
            .ok_or(VaultError::WrongKey)
    }

    /// `sealed` under the current file, if it was under the previous one.
    pub fn reseal(&self, label: &str, sealed: &Sealed) -> Result<Option<Sealed>, VaultError> {
        let secret = self
            .previous
            .as_ref()
            .and_then(|keys| keys.unseal(label, sealed));
        secret.map(|secret| self.seal(label, &secret)).transpose()
    }

    fn all(&self) -> impl Iterator<Item = &Keys> {
        std::iter::once(&self.current).chain(&self.previous)
    }
}

impl Keys {
    fn derive(root: [u8; 32]) -> Self {
        let root = hmac::Key::new(hmac::HMAC_SHA256, &root);
        let seal =
            aead::RandomizedNonceKey::new(&aead::AES_256_GCM, hmac::sign(&root, b"seal").as_ref());
        Self {
            mac: hmac::sign(&root, b"mac"),
            seal: seal.expect("a SHA-256 tag is as long as an AES-256 key"),
        }
    }

    fn unseal(&self, label: &str, sealed: &Sealed) -> Option<Vec<u8>> {
        let mut bytes = jose::decode(&sealed.0)?;
        let (nonce, body) = bytes.split_at_mut_checked(aead::NONCE_LEN)?;
        let nonce = aead::Nonce::try_assume_unique_for_key(nonce).ok()?;
        let secret = self.seal.open_in_place(nonce, aead::Aad::from(label), body);
        Some(secret.ok()?.to_vec())
    }
}

impl fmt::Debug for Vault {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Vault")
    }
}
