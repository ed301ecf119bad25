//! Content digests, and checking bytes against them as they arrive.

use std::fmt;

use ring::digest::{Algorithm, Context, SHA256, SHA512};
use serde::Deserialize;

use crate::Cause;

#[derive(Clone, Debug, PartialEq, Eq, Hash, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct Digest(String);

impl TryFrom<String> for Digest {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        let is_hex = |hex: &str| hex.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'));
        match text.split_once(':') {
            Some(("sha256", hex)) if hex.len() == 64 && is_hex(hex) => Ok(Self(text)),
            Some(("sha512", hex)) if hex.len() == 128 && is_hex(hex) => Ok(Self(text)),
            _ => Err("a digest is sha256: and 64 lowercase hexadecimal digits"),
        }
    }
}

impl Digest {
    pub fn sha256_of(bytes: &[u8]) -> Self {
        Self::from_hash(&ring::digest::digest(&SHA256, bytes))
    }

    fn from_hash(hash: &ring::digest::Digest) -> Self {
        let name = if hash.algorithm() == &SHA512 { "sha512" } else { "sha256" };
        let hex = hex::encode(hash);
        Self(format!("{name}:{hex}"))
    }

    fn algorithm(&self) -> &'static Algorithm {
        if self.0.starts_with("sha512:") { &SHA512 } else { &SHA256 }
    }

    pub fn hasher(&self) -> Context {
        Context::new(self.algorithm())
    }

    pub fn check(&self, bytes: &[u8]) -> Result<(), Cause> {
        self.check_hash(&ring::digest::digest(self.algorithm(), bytes))
    }

    pub fn check_hash(&self, hash: &ring::digest::Digest) -> Result<(), Cause> {
        match Self::from_hash(hash) {
            actual if actual == *self => Ok(()),
            actual => Err(Cause::DigestMismatch { expected: self.0.clone(), actual: actual.0 }),
        }
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}
