//! The two ways in which cosign stores a signature.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde_json::Value;

use crate::Cause;
use crate::manifest::{Descriptor, parse};

const BUNDLE: &str = "application/vnd.dev.sigstore.bundle";
const SIMPLE_SIGNING: &str = "application/vnd.dev.cosign.simplesigning.v1+json";
const SIGNATURE_ANNOTATION: &str = "dev.cosignproject.cosign/signature";
const IN_TOTO: &str = "application/vnd.in-toto+json";
/// Any other predicate makes it an attestation, such as a scan's result, which approves nothing.
const SIGN_PREDICATE: &str = "https://sigstore.dev/cosign/sign/v1";
const SIMPLE_SIGNING_TYPE: &str = "cosign container image signature";

#[derive(Clone, Copy)]
pub(super) enum Format {
    /// A Sigstore bundle around a DSSE envelope: the default since cosign 3.
    Bundle,
    /// A payload with its signature in an annotation.
    Classic,
}

/// The unverified contents of a signature.
pub(super) struct Claim {
    pub signed: Vec<u8>,
    pub signatures: Vec<Vec<u8>>,
    /// The images that `signed` names.
    pub digests: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Bundle {
    dsse_envelope: Option<Envelope>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Envelope {
    payload: String,
    payload_type: String,
    signatures: Vec<EnvelopeSignature>,
}

#[derive(Deserialize)]
struct EnvelopeSignature {
    sig: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Statement {
    predicate_type: String,
    subject: Vec<Subject>,
}

#[derive(Deserialize)]
struct Subject {
    digest: BTreeMap<String, String>,
}

/// Under the fallback tag, cosign lists a bundle by the type of its empty configuration.
pub(super) fn may_list_signatures(entry: &Descriptor) -> bool {
    let types = [BUNDLE, "application/vnd.dev.cosign.artifact.sig", "application/vnd.oci."];
    entry.artifact_type.as_ref().is_none_or(|own| types.iter().any(|t| own.starts_with(t)))
}

impl Format {
    pub fn of(layer: &Descriptor) -> Option<Self> {
        match layer.media_type.as_deref()? {
            SIMPLE_SIGNING => Some(Self::Classic),
            other => other.starts_with(BUNDLE).then_some(Self::Bundle),
        }
    }

    /// `None` if the document is not the signature of an image.
    pub fn read(self, layer: &Descriptor, body: Vec<u8>) -> Result<Option<Claim>, Cause> {
        match self {
            Self::Bundle => bundle(&body),
            Self::Classic => classic(layer, body),
        }
    }
}

fn bundle(body: &[u8]) -> Result<Option<Claim>, Cause> {
    let envelope = parse::<Bundle>("its signature", body)?.dsse_envelope;
    let Some(envelope) = envelope.filter(|e| e.payload_type == IN_TOTO) else { return Ok(None) };
    let payload = decode(&envelope.payload)?;
    let statement: Statement = parse("its signature's statement", &payload)?;
    if statement.predicate_type != SIGN_PREDICATE {
        return Ok(None);
    }
    // DSSE's pre-authentication encoding.
    let mut signed = format!("DSSEv1 {} {IN_TOTO} {} ", IN_TOTO.len(), payload.len()).into_bytes();
    signed.extend(payload);
    let digests = statement.subject.iter().flat_map(|subject| &subject.digest);
    Ok(Some(Claim {
        signed,
        signatures: envelope.signatures.iter().map(|s| decode(&s.sig)).collect::<Result<_, _>>()?,
        digests: digests.map(|(algorithm, hex)| format!("{algorithm}:{hex}")).collect(),
    }))
}

fn classic(layer: &Descriptor, body: Vec<u8>) -> Result<Option<Claim>, Cause> {
    let payload: Value = parse("its signature", &body)?;
    let critical = &payload["critical"];
    let signature = layer.annotations.as_ref().and_then(|all| all.get(SIGNATURE_ANNOTATION));
    let Some(signature) = signature.filter(|_| critical["type"] == SIMPLE_SIGNING_TYPE) else {
        return Ok(None);
    };
    let digest = critical["image"]["docker-manifest-digest"].as_str();
    Ok(Some(Claim {
        signed: body,
        signatures: vec![decode(signature)?],
        digests: digest.map(str::to_owned).into_iter().collect(),
    }))
}

fn decode(text: &str) -> Result<Vec<u8>, Cause> {
    STANDARD.decode(text).map_err(|_| Cause::WronglySigned("its signature is not base64".into()))
}
