//! Parsers for the values of options.

use osstream_core::model::{Amount, is_dns_label};
use osstream_core::policy::Seconds;
use osstream_layering::ImageName;
use osstream_registry::Reference;

const LONGEST_NAMESPACE: usize = 63;

/// clap prints the option and its value before the message, so most messages give only the fix.
#[derive(Debug, thiserror::Error)]
pub enum InvalidValue {
    #[error("write a duration of at least a second, such as 90s, 30m or 1h30m")]
    Duration,
    #[error("write a number from 1, or a percentage from 1% to 100%")]
    NodeAmount,
    #[error("use up to {LONGEST_NAMESPACE} lower-case letters, digits and inner '-'")]
    Namespace,
    #[error("write unix://PATH or tcp://HOST:PORT; TLS and SSH need a tunnel")]
    DockerHost,
    #[error("give a tag; the digest follows from the build")]
    PinnedPushTarget,
    #[error(transparent)]
    Reference(#[from] osstream_registry::InputError),
    #[error(transparent)]
    ImageName(#[from] osstream_layering::Error),
}

/// `90s`, `30m`, `1h30m`; a bare number is seconds.
pub fn seconds(text: &str) -> Result<u64, InvalidValue> {
    (text.parse().ok().map(|Seconds(seconds)| seconds))
        .filter(|seconds| *seconds > 0)
        .ok_or(InvalidValue::Duration)
}

pub fn node_amount(text: &str) -> Result<Amount, InvalidValue> {
    (text.parse().ok())
        .filter(|amount| !matches!(amount, Amount::Count(0) | Amount::Percent(0 | 101..)))
        .ok_or(InvalidValue::NodeAmount)
}

pub fn namespace_name(text: &str) -> Result<String, InvalidValue> {
    let is_valid = text.len() <= LONGEST_NAMESPACE && is_dns_label(text);
    is_valid.then(|| text.into()).ok_or(InvalidValue::Namespace)
}

pub fn docker_host(text: &str) -> Result<String, InvalidValue> {
    match text.split_once("://") {
        Some(("unix" | "tcp", place)) if !place.is_empty() && !place.contains('@') => {
            Ok(text.into())
        }
        _ => Err(InvalidValue::DockerHost),
    }
}

/// A short name is not expanded to Docker Hub's, since the nodes' own search rules may apply to it.
pub fn image(text: &str) -> Result<String, InvalidValue> {
    text.parse::<Reference>()?;
    Ok(text.trim().trim_start_matches("docker://").into())
}

pub fn push_target(text: &str) -> Result<ImageName, InvalidValue> {
    let text = text.trim().trim_start_matches("docker://");
    if text.parse::<Reference>()?.is_pinned() {
        return Err(InvalidValue::PinnedPushTarget);
    }
    Ok(ImageName::parse("it", text)?)
}
