//! Text is UTF-8, or UTF-16 if a byte order mark (BOM) says so, as in the files that PowerShell's
//! `>` writes. No other encoding is guessed.

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line} is not UTF-8 text; save the file as UTF-8")]
pub struct NotText {
    /// Counted from 1.
    pub line: u64,
}

impl NotText {
    fn at(bytes: &[u8], offset: usize) -> Self {
        Self { line: 1 + bytes[..offset].iter().filter(|byte| **byte == b'\n').count() as u64 }
    }
}

/// Streams a file as UTF-8 without its BOM. Bytes that are not UTF-16 pass through unchecked, so
/// that a large dump can be cut up first and each piece given to [`check`] on another thread.
pub fn reader(file: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file)
}

/// A piece of what [`reader`] returned, as a string.
pub fn check(piece: &[u8]) -> Result<&str, NotText> {
    str::from_utf8(piece).map_err(|error| NotText::at(piece, error.valid_up_to()))
}

/// The text of a whole file, or of a Secret's value. Line endings are left as they are.
pub fn decode(file: &[u8]) -> Result<String, NotText> {
    let bytes = read_whole(file);
    // NUL is valid UTF-8, but only binary files and UTF-16 without a BOM contain it.
    match bytes.iter().position(|byte| *byte == 0) {
        Some(offset) => Err(NotText::at(&bytes, offset)),
        None => check(&bytes).map(str::to_owned),
    }
}

/// For searching a file on a node. Such a file belongs to another program and may rightly hold any
/// bytes, so those that are not text become U+FFFD. Use [`decode`] for osstream's own input.
pub fn searchable(node_file: &[u8]) -> String {
    String::from_utf8_lossy(&read_whole(node_file)).into_owned()
}

/// A string field that was filled from a file. `kubectl create configmap --from-file` and Helm
/// copy the file's BOM into the field.
pub fn without_bom(field: &str) -> &str {
    field.trim_start_matches('\u{feff}')
}

fn read_whole(file: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::with_capacity(file.len());
    // Reading from memory cannot fail.
    let _ = reader(file).read_to_end(&mut bytes);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "a: 1\r\nb: café 🐧\r\n";

    fn utf16(text: &str, unit: fn(u16) -> [u8; 2]) -> Vec<u8> {
        text.encode_utf16().flat_map(unit).collect()
    }

    #[test]
    fn a_bom_names_the_encoding_and_is_removed() {
        let marked = format!("\u{feff}{TEXT}");
        for saved in [
            TEXT.into(),
            marked.clone().into_bytes(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            assert_eq!(decode(&saved).as_deref(), Ok(TEXT));
            assert_eq!(searchable(&saved), TEXT);
        }
        assert_eq!(without_bom(&marked), TEXT);
    }

    #[test]
    fn other_encodings_are_refused_with_their_line() {
        assert_eq!(decode(b"a: 1\nb: caf\xE9\n"), Err(NotText { line: 2 }));
        assert_eq!(decode(b"\xEF\xBB\xBFcaf\xE9\n"), Err(NotText { line: 1 }));
        assert_eq!(decode(&utf16(TEXT, u16::to_le_bytes)), Err(NotText { line: 1 }));
    }

    #[test]
    fn a_file_on_a_node_can_be_searched_whatever_it_holds() {
        assert_eq!(searchable(b"# caf\xE9\ndhclient\n"), "# caf\u{fffd}\ndhclient\n");
    }
}
