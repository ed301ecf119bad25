//! Public keys, as in `cosign.pub`.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use osstream_encoding::text;
use ring::signature::{self, UnparsedPublicKey, VerificationAlgorithm};

use crate::InputError;

const BEGIN: &str = "-----BEGIN PUBLIC KEY-----";
const END: &str = "-----END PUBLIC KEY-----";

/// The keys whose signatures are trusted. Any one of them is enough, so a key can be rotated.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Keys(Vec<Key>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Key {
    family: Family,
    bits: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Family {
    P256,
    P384,
    Rsa,
}

impl Keys {
    /// Reads one key or several.
    pub fn from_pem(pem: &[u8]) -> Result<Self, InputError> {
        let mut keys = Self::default();
        keys.add_pem(pem).map(|()| keys)
    }

    /// Fails on text without a key, so that a wrong file never permits the check off.
    pub fn add_pem(&mut self, pem: &[u8]) -> Result<(), InputError> {
        let text = text::decode(pem)?;
        if text.contains("PRIVATE KEY-----") {
            return Err(InputError("it holds a private key; give cosign.pub alone".into()));
        }
        let keys = text.split(BEGIN).skip(1).map(Key::read).collect::<Result<Vec<_>, _>>()?;
        if keys.is_empty() {
            return Err(InputError(format!("it holds no {BEGIN}; give cosign.pub")));
        }
        self.0.extend(keys);
        Ok(())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn accept(&self, message: &[u8], signature: &[u8]) -> bool {
        self.0.iter().any(|key| {
            key.family.algorithms().into_iter().any(|algorithm| {
                UnparsedPublicKey::new(algorithm, &key.bits).verify(message, signature).is_ok()
            })
        })
    }
}

impl Key {
    /// Reads the text after a key's first line.
    fn read(block: &str) -> Result<Self, InputError> {
        let damaged = || InputError("a public key in it is damaged; copy it again".into());
        let (body, _) = block.split_once(END).ok_or_else(damaged)?;
        let der = STANDARD.decode(body.replace(char::is_whitespace, "")).map_err(|_| damaged())?;
        let (info, _) = element(&der).ok_or_else(damaged)?;
        let (algorithm, rest) = element(info).ok_or_else(damaged)?;
        // A bit string starts with its count of unused bits.
        let bits = element(rest).and_then(|(bits, _)| bits.strip_prefix(&[0]));
        let family = match algorithm {
            b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x08\x2a\x86\x48\xce\x3d\x03\x01\x07" => {
                Family::P256
            }
            b"\x06\x07\x2a\x86\x48\xce\x3d\x02\x01\x06\x05\x2b\x81\x04\x00\x22" => Family::P384,
            b"\x06\x09\x2a\x86\x48\x86\xf7\x0d\x01\x01\x01\x05\x00" => Family::Rsa,
            _ => {
                return Err(InputError(
                    "a key in it is not ECDSA P-256, P-384 or RSA; \
                     make one with `cosign generate-key-pair`"
                        .into(),
                ));
            }
        };
        Ok(Self { family, bits: bits.ok_or_else(damaged)?.to_vec() })
    }
}

impl Family {
    /// Which hash cosign pairs with a key depends on its version and on where the key is kept.
    fn algorithms(self) -> Vec<&'static dyn VerificationAlgorithm> {
        match self {
            Self::P256 => vec![&signature::ECDSA_P256_SHA256_ASN1],
            Self::P384 => {
                vec![&signature::ECDSA_P384_SHA384_ASN1, &signature::ECDSA_P384_SHA256_ASN1]
            }
            Self::Rsa => vec![&signature::RSA_PKCS1_2048_8192_SHA256],
        }
    }
}

/// The content of the first DER element, and what follows it.
fn element(der: &[u8]) -> Option<(&[u8], &[u8])> {
    match der {
        [_, length @ ..=0x7f, rest @ ..] | [_, 0x81, length, rest @ ..] => {
            rest.split_at_checked((*length).into())
        }
        [_, 0x82, high, low, rest @ ..] => {
            rest.split_at_checked(u16::from_be_bytes([*high, *low]).into())
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KEY: &str = "-----BEGIN PUBLIC KEY-----
MFkwEwYHKoZIzj0CAQYIKoZIzj0DAQcDQgAEjVbHBntSus0T1/OlvdHLPxdxjNCa
h3jjSE6NC0pSI0Gqoh0BoJvFtK32g2jZWVpNM7VoxGtdQ4gSgHiOZN8AOQ==
-----END PUBLIC KEY-----
";

    #[test]
    fn a_key_reads_the_same_however_it_was_saved() {
        let clean = Keys::from_pem(KEY.as_bytes()).unwrap();
        for saved in [
            format!("\u{feff}{}", KEY.replace('\n', "\r\n")),
            format!("# release key\n{}", KEY.replace('\n', "\n    ")),
            KEY.replace('\n', " "),
        ] {
            assert_eq!(Keys::from_pem(saved.as_bytes()).unwrap(), clean, "{saved}");
        }
        assert_eq!(Keys::from_pem(KEY.repeat(2).as_bytes()).unwrap().0.len(), 2);
    }

    #[test]
    fn anything_else_is_refused_without_being_quoted() {
        let ed25519 = format!("{BEGIN}\nMCowBQYDK2VwAyEA{}=\n{END}", "A".repeat(43));
        for (text, expected) in [
            ("", "holds no"),
            ("-----BEGIN ENCRYPTED SIGSTORE PRIVATE KEY-----\nhunter2", "a private key"),
            (&KEY[..100], "damaged"),
            (&KEY.replace("jVbH", ""), "damaged"),
            (&ed25519, "not ECDSA"),
        ] {
            let error = Keys::from_pem(text.as_bytes()).unwrap_err().to_string();
            assert!(error.contains(expected) && !error.contains("hunter2"), "{error}");
        }
    }
}
