//! Image references.

use osstream_layering::ImageName;
use osstream_registry::{Reference, check_catalog_image};

/// The parser accepts all that the OCI grammar does, reads its own output, and never quotes a
/// password in an error.
pub fn image(text: &str) {
    const PASSWORD: &str = "hunter2";
    // In front of a digest, `me:PASSWORD` would be a name and a tag.
    if !text.contains(PASSWORD)
        && !text.starts_with("sha")
        && let Err(error) = format!("me:{PASSWORD}@{text}").parse::<Reference>()
    {
        assert!(!error.to_string().contains(PASSWORD), "{error}");
    }

    let word = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*";
    let host = r"(?:[a-z0-9]+\.)+[a-z]+(?::\d{1,4})?";
    let ending = r"(?::\w[\w.-]{0,127})?(?:@sha256:[a-f0-9]{64})?";
    let is_in_full = grammar!(format!("{host}(?:/{word})+{ending}")).is_match(text);
    let Ok(reference) = text.parse::<Reference>() else { return assert!(!is_in_full) };
    let full = reference.to_string();
    assert_eq!(full.parse().as_ref(), Ok(&reference));
    assert_eq!(reference.is_pinned(), text.contains('@'));
    if !full.starts_with("docker.io/") {
        assert!(!is_in_full || full == text, "{full}");
        // buildah must be given the same image that the registry client inspected.
        if let Ok(name) = ImageName::parse("image", text) {
            assert!(name.repository().eq_ignore_ascii_case(&reference.repository()));
        }
    }
    if check_catalog_image(text).is_ok() {
        // The rules of the CRD.
        let name = r"([a-zA-Z0-9-]+\.)+[a-zA-Z0-9-]+(:[0-9]{2,5})?/([\w-]{0,61}/)?[\w.-]*";
        assert!(grammar!(format!("{name}@sha256:[a-f0-9]{{64}}")).is_match(text));
    }
}
