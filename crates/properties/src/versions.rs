//! Versions of Kubernetes, of distributions and of a node's OS.

use std::collections::BTreeMap;

use osstream_core::distribution::{Resolver, parse_version};
use osstream_core::{node_image, stream};

/// The version parsers agree with one another, and read back what is written from their results.
pub fn version(text: &str) {
    if let Ok(version) = parse_version(text) {
        assert!(version.build.is_empty());
        assert_eq!(parse_version(&format!("v{version}")), Ok(version));
    }
    if let Ok(version) = node_image::parse_version(text) {
        assert!(parse_version(text).is_ok_and(|other| other.cmp_precedence(&version).is_eq()));
        let found = node_image::lookup(&version, None).version;
        assert_eq!((found.minor, found.patch), (version.minor, version.patch));
    }
    if let Some(running) = stream::stream_of(text) {
        assert!(grammar!(r"(rhel|centos)-[1-4]?\d").is_match(&running), "{running}");
    }
    distribution(text);
    table(text);
}

fn distribution(text: &str) {
    let resolver = Resolver::default();
    let Ok(found) = resolver.resolve(None, text) else { return };
    assert_eq!(resolver.resolve(Some(&found.distribution), text).as_ref(), Ok(&found));
    let field = found.version_field(text);
    assert!(found.agrees_with(&parse_version(&field).unwrap()), "{field}");
    if field.contains('+') {
        assert_eq!(resolver.resolve(None, &field), Ok(found));
    }
}

/// A distribution's table of versions looks like YAML to users, so each row must mean what it does
/// in YAML.
fn table(text: &str) {
    let resolver = Resolver::default().with_config_map([("acme", text)]);
    let row = r#"(?:\w[\w.+-]*|"\w[\w.+-]*"): +(?:[\w.+-]+|'[\w.+-]+')"#;
    if !grammar!(format!(r"(?:(?:{row})?(?:[ \t]+#[ -~]*| *)\r?\n)*")).is_match(text) {
        return;
    }
    let Ok(rows) = serde_saphyr::from_str::<BTreeMap<String, String>>(text) else { return };
    for (value, kubernetes) in &rows {
        match (&resolver, parse_version(kubernetes)) {
            (Ok(resolver), expected) => {
                assert_eq!(resolver.resolve(Some("acme"), value).map(|r| r.kubernetes), expected);
            }
            (Err(_), Err(_)) => return,
            (Err(_), Ok(_)) => {}
        }
    }
    if let Err(error) = resolver {
        assert!(error.to_string().contains("a second Kubernetes version"), "{error}");
    }
}
