//! Distributions' versions, and the changes that Kubernetes allows.

use osstream_core::distribution::{ControlPlane, Resolver, check_change, parse_version};
use semver::Version;
use serde_json::json;

fn version(text: &str) -> Version {
    parse_version(text).unwrap()
}

fn resolved(resolver: &Resolver, distribution: Option<&str>, value: &str) -> String {
    match resolver.resolve(distribution, value) {
        Ok(found) => {
            let about = if found.exact { "" } else { " or later" };
            format!("{} {}{about}", found.distribution, found.version_field(value))
        }
        Err(error) => format!("{}: {error}", error.reason()),
    }
}

#[test]
fn each_built_in_distribution_is_recognised() {
    for (distribution, value, expected) in [
        (None, "v4.17.0", "openshift v1.30.4"),
        (Some("OpenShift"), " 4.17.0 ", "openshift v1.30.4"),
        (None, "4.17.9", "openshift v1.30.4 or later"),
        (None, "4.18.1", "openshift v1.31.0 or later"),
        (None, "4.23.0", "openshift v1.36.0 or later"),
        (None, "5.0.0-ec.2", "openshift v1.36.0 or later"),
        (None, "4.17.0-okd-scos.0", "okd v1.30.0 or later"),
        (Some("okd"), "4.20.0", "okd v1.33.0 or later"),
        (None, "v1.30.4+k3s1", "k3s v1.30.4+k3s1"),
        (None, "v1.30.4-k3s2", "k3s v1.30.4+k3s2"),
        (None, "v1.31.0-rc1+rke2r1", "rke2 v1.31.0+rke2r1"),
        (None, "1.34.1+k0s.0", "k0s v1.34.1+k0s.0"),
    ] {
        assert_eq!(resolved(&Resolver::default(), distribution, value), expected, "{value}");
    }
}

#[test]
fn what_is_not_known_is_refused_with_what_is() {
    let resolver = Resolver::default().with_table("acme", [("4.17.0", version("1.29.1"))]);
    for (distribution, value, reason, words) in [
        (Some("eks"), "1", "UnknownDistribution", "openshift, okd, k3s, rke2, k0s, acme"),
        (Some("openshift"), "4.13.0", "UnknownVersion", "4.14, 4.15"),
        (Some("openshift"), "4.17.0-okd-scos.0", "UnknownVersion", "such as 4.17.0"),
        (Some("k3s"), "v1.30.4+rke2r1", "UnknownVersion", "v1.34.1+k3s1"),
        (Some("acme"), "4.18.0", "UnknownVersion", "which has 4.17.0"),
        (None, "v1.30.4", "UnknownVersion", "acme has 4.17.0"),
        (None, "", "UnknownVersion", "k0s has"),
        (None, "v4.17.0", "AmbiguousVersion", "openshift and of acme"),
    ] {
        let said = resolved(&resolver, distribution, value);
        assert!(said.starts_with(reason) && said.contains(words), "{value}: {said}");
    }
}

#[test]
fn a_config_map_adds_tables_and_releases() {
    let annotations = json!({"io.openshift.build.versions": "kubectl=1.0.0,kubernetes=1.31.7"});
    let tags = [json!({"name": "hyperkube", "annotations": annotations})];
    let references = json!({"metadata": {"name": "4.18.9"}, "spec": {"tags": tags}});
    let info = json!({"references": references}).to_string();
    let data = [
        ("acme", "# ours\r\n\"2025.10\": v1.33.2 # LTS\r\n\r\nvega: '1.34'\r\n"),
        ("other", r#"{"one": "1.32.1"}"#),
        ("release.json", &info),
    ];
    let resolver = Resolver::default().with_config_map(data).unwrap();
    for (value, expected) in [
        ("2025.10", "acme v1.33.2"),
        ("vega", "acme v1.34.0"),
        ("one", "other v1.32.1"),
        ("v4.18.9", "openshift v1.31.7"),
        ("4.18.10", "openshift v1.31.7 or later"),
        ("4.18.8", "openshift v1.31.0 or later"),
    ] {
        assert_eq!(resolved(&resolver, None, value), expected);
    }
    for text in ["a: 1.30.0\rb: 1.31.0", "```yaml\na: 1.30.0\t# old\nb: 1.31.0\n```"] {
        let resolver = Resolver::default().with_config_map([("acme", text)]).unwrap();
        assert_eq!(resolved(&resolver, None, "a"), "acme v1.30.0", "{text}");
    }
    for (text, words) in [
        ("a: 1.30.0\nb", "line 2"),
        ("a: 1.30.0, b: 1.31.0", "line 1"),
        ("a: new", "line 1"),
        ("a: 1.30.0\na: 1.31.0", "second"),
        ("{\"a\": 1}", "neither"),
        ("{", "EOF"),
    ] {
        let error = Resolver::default().with_config_map([("acme", text)]).unwrap_err().to_string();
        assert!(error.contains("key acme") && error.contains(words), "{error}");
    }
}

#[test]
fn changes_follow_the_skew_policy() {
    for (from, to, control_plane, emulated, expected) in [
        ("1.33.2", "1.34.0", "1.34.0", "", "ok"),
        ("1.34.0", "1.34.5", "1.34.0", "", "ok"),
        ("1.30.4-eks-a737599", "1.30.4", "", "", "ok"),
        ("", "1.31.0", "1.34.0", "", "ok"),
        ("1.32.0", "1.34.0", "1.34.0", "", "SkippedMinor"),
        ("1.32.0", "2.0.0", "", "", "SkippedMinor"),
        ("1.34.0", "1.33.9", "1.34.0", "", "Downgrade"),
        ("1.34.2", "1.34.1", "1.34.2", "", "Downgrade"),
        ("1.34.0", "1.35.0", "1.34.9", "", "UnsupportedSkew"),
        ("", "1.30.0", "1.34.0", "", "UnsupportedSkew"),
        ("", "1.24.0", "1.27.0", "", "UnsupportedSkew"),
        ("", "1.25.0", "1.28.0", "", "ok"),
        ("1.33.0", "1.34.0", "1.34.0", "1.33", "UnsupportedSkew"),
        ("", "1.30.0", "1.34.0", "1.33", "ok"),
        ("", "1.30.0", "1.34.0", "1.30", "UnsupportedEmulation"),
        ("", "1.34.0", "1.34.0", "1.35", "UnsupportedEmulation"),
    ] {
        let given = |text: &str| parse_version(text).ok();
        let plane =
            given(control_plane).map(|version| ControlPlane { version, emulated: given(emulated) });
        let verdict = check_change(given(from).as_ref(), &version(to), plane.as_ref());
        let verdict = verdict.map_or_else(|error| error.reason(), |()| "ok");
        assert_eq!(verdict, expected, "{from} to {to} under {control_plane} as {emulated}");
    }
}
