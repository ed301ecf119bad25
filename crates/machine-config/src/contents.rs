//! Decodes the body of a file: a data URL, perhaps in base64, perhaps compressed.

use std::io::Read;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use flate2::read::MultiGzDecoder;
use serde_json::Value;

/// A whole MachineConfig is at most 1.5 MiB, and text compresses about tenfold. A config whose
/// files unpack to more than this holds no text that is worth the memory.
const MOST_UNPACKED_MIB: usize = 32;

const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new()
        .with_decode_padding_mode(DecodePaddingMode::Indifferent)
        .with_decode_allow_trailing_bits(true),
);

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ContentError {
    #[error("the host fetches it from elsewhere")]
    Remote,
    #[error("its source is not a data URL")]
    NotDataUrl,
    #[error("its base64 is damaged")]
    Base64,
    #[error("its gzip data is damaged")]
    Gzip,
    #[error("its compression is not gzip")]
    Compression,
    #[error("the files of its config unpack to over {MOST_UNPACKED_MIB} MiB")]
    TooLarge,
}

/// Decodes the files of one config, within one limit for all of them.
pub(crate) struct Decoder {
    room: usize,
}

impl Decoder {
    pub fn new() -> Self {
        Self { room: MOST_UNPACKED_MIB << 20 }
    }

    /// Decodes Ignition's `{source, compression}`. No source means an empty file.
    pub fn decode(&mut self, resource: &Value) -> Result<Vec<u8>, ContentError> {
        let bytes = match &resource["source"] {
            Value::Null => return Ok(Vec::new()),
            Value::String(source) if source.is_empty() => return Ok(Vec::new()),
            Value::String(source) => data_url(source.trim())?,
            _ => return Err(ContentError::NotDataUrl),
        };
        match resource["compression"].as_str().unwrap_or("") {
            "" => Ok(bytes),
            "gzip" => self.unpack(&bytes),
            _ => Err(ContentError::Compression),
        }
    }

    /// Decodes a file's entry: its contents, and then each fragment to append.
    pub fn decode_file(&mut self, file: &Value) -> Result<Vec<u8>, ContentError> {
        let fragments = file["append"].as_array().into_iter().flatten();
        let parts = [&file["contents"]].into_iter().chain(fragments).map(|part| self.decode(part));
        parts.collect::<Result<Vec<_>, _>>().map(|parts| parts.concat())
    }

    fn unpack(&mut self, packed: &[u8]) -> Result<Vec<u8>, ContentError> {
        let mut bytes = Vec::new();
        let outcome =
            MultiGzDecoder::new(packed).take(self.room as u64 + 1).read_to_end(&mut bytes);
        let fits = bytes.len() <= self.room;
        self.room = self.room.saturating_sub(bytes.len());
        outcome.map_err(|_| ContentError::Gzip)?;
        fits.then_some(bytes).ok_or(ContentError::TooLarge)
    }
}

pub(crate) fn data_url_of(body: &[u8]) -> String {
    format!("data:;base64,{}", BASE64.encode(body))
}

fn data_url(url: &str) -> Result<Vec<u8>, ContentError> {
    let Some(rest) = url.strip_prefix("data:") else {
        let is_remote = url.contains("://") || url.starts_with("arn:");
        return Err(if is_remote { ContentError::Remote } else { ContentError::NotDataUrl });
    };
    let (media_type, data) = rest.split_once(',').ok_or(ContentError::NotDataUrl)?;
    let mut bytes: Vec<u8> = percent_encoding::percent_decode_str(data).collect();
    if !media_type.trim_end().ends_with(";base64") {
        return Ok(bytes);
    }
    // YAML folds long lines.
    bytes.retain(|byte| !byte.is_ascii_whitespace());
    BASE64.decode(bytes).map_err(|_| ContentError::Base64)
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use serde_json::json;

    use super::*;

    fn gzipped(bytes: &[u8]) -> Value {
        let mut encoder = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
        encoder.write_all(bytes).unwrap();
        let source = format!("data:;base64,{}", BASE64.encode(encoder.finish().unwrap()));
        json!({"source": source, "compression": "gzip"})
    }

    #[test]
    fn reads_every_spelling_of_a_body() {
        for source in [
            "data:,a%3D1%2B2%0A",
            "data:text/plain,a=1+2%0a",
            "data:text/plain;charset=utf-8;base64,YT0xKzIK",
            "data:;base64,YT0x\n KzIK\n",
        ] {
            let body = Decoder::new().decode(&json!({"source": source, "compression": ""}));
            assert_eq!(body.as_deref(), Ok(&b"a=1+2\n"[..]), "{source}");
        }
        assert_eq!(Decoder::new().decode(&gzipped(b"a=1")), Ok(b"a=1".to_vec()));
        assert_eq!(Decoder::new().decode(&json!({"source": "data:;base64,YQ"})), Ok(vec![b'a']));
        assert_eq!(Decoder::new().decode(&Value::Null), Ok(vec![]));
    }

    #[test]
    fn says_why_a_body_cannot_be_read() {
        for (resource, error) in [
            (json!({"source": "https://example.com/a"}), ContentError::Remote),
            (json!({"source": "REDACTED"}), ContentError::NotDataUrl),
            (json!({"source": 7}), ContentError::NotDataUrl),
            (json!({"source": "data:;base64,{{ body }}"}), ContentError::Base64),
            (json!({"source": "data:,plain", "compression": "gzip"}), ContentError::Gzip),
            (json!({"source": "data:,plain", "compression": "xz"}), ContentError::Compression),
        ] {
            assert_eq!(Decoder::new().decode(&resource), Err(error), "{resource}");
        }
    }

    #[test]
    fn the_files_of_a_config_share_one_limit() {
        let (mut decoder, file) = (Decoder { room: 1000 }, gzipped(&[0; 600]));
        assert_eq!(decoder.decode(&file).map(|body| body.len()), Ok(600));
        assert_eq!(decoder.decode(&file), Err(ContentError::TooLarge));
    }
}
