//! Which configs are refused, beside the real `ignition-validate`.

use osstream_lab::Ignition;
use osstream_machine_config::ignition::canonical;
use serde_json::{Value, json};

use crate::*;

const SECRET: &str = "hunter2";

fn one(list: &str, entry: Value) -> Value {
    json!({"storage": {list: [entry]}})
}

fn contents(contents: Value) -> Value {
    one("files", json!({"path": "/a", "contents": contents}))
}

fn source(url: &str) -> Value {
    contents(json!({"source": url}))
}

fn unit(unit: Value) -> Value {
    json!({"systemd": {"units": [unit]}})
}

fn unit_text(text: &str) -> Value {
    unit(json!({"name": "a.service", "contents": text}))
}

fn partitions(partitions: Value) -> Value {
    one("disks", json!({"device": "/dev/a", "partitions": partitions}))
}

fn in_spec(version: &str, mut config: Value) -> Value {
    config["ignition"]["version"] = json!(version);
    config
}

/// Each config, and a part of what is wrong with it; nothing for a valid one.
#[rustfmt::skip]
fn cases() -> Vec<(Value, &'static str)> {
    let sha256 = json!({"source": "https://a", "verification": {"hash": format!("sha256-{}", "a".repeat(64))}});
    let luks = |clevis| one("luks", json!({"name": "a", "device": "/dev/a", "clevis": clevis}));
    vec![
        (json!({}), ""),
        (in_spec("3.0.0", source("data:,a%20b+c=d;e,f")), ""),
        (source("data:text/plain;charset=utf-8;base64,YQ=="), ""),
        (source(""), ""),
        (in_spec("3.9.0", json!({})), "ignition.version"),
        (in_spec("3.2", json!({})), "ignition.version"),
        (source("hunter2"), "must be a URL"),
        (source("ftp://hunter2"), "must be a URL"),
        (source("data:hunter2"), "no comma"),
        (source("data:,hunter2 b"), "percent-encoding"),
        (source("data:,hunter2\n"), "percent-encoding"),
        (source("data:,hunter2%2"), "percent-encoding"),
        (source("data:,{hunter2}"), "percent-encoding"),
        (source("data:;base64,hunter2"), "base64 is damaged"),
        (source("data:;base64,YQ==\n"), "base64 is damaged"),
        (source("data:base64,YQ=="), "media type"),
        (in_spec("3.1.0", source("gs://a/hunter2")), "3.2.0 or later"),
        (source("gs://a/b"), ""),
        (contents(json!({"source": "data:,a", "compression": "xz"})), "must be gzip"),
        (contents(json!({"source": "data:,a", "httpHeaders": [{"name": "A", "value": SECRET}]})), "http or https"),
        (contents(json!({"source": "data:,a", "verification": {"hash": "sha512-hunter2"}})), "sha512-HEX"),
        (contents(sha256.clone()), ""),
        (in_spec("3.0.0", contents(sha256)), "3.1.0 or later"),
        (one("files", json!({"path": "etc/a"})), "storage.files[etc/a]: its path"),
        (one("files", json!({"path": "/etc/../../a"})), "its path"),
        (one("files", json!({"path": "/etc//a"})), "its path"),
        (one("files", json!({"mode": 420})), "storage.files[0]: its path"),
        (one("files", json!({"path": "/a", "mode": 4096})), "its mode"),
        (one("files", json!({"path": "/a", "mode": "0644"})), "storage.files[/a].mode: it must be a whole number"),
        (one("files", json!({"path": "/a", "overwrite": true})), "overwrite needs"),
        (one("files", json!({"path": "/a", "user": {"id": 0, "name": "root"}})), "not both"),
        (one("files", json!({"path": "/a", "contents": SECRET})), "must be an object"),
        (one("links", json!({"path": "/a"})), "a target"),
        (files([file("/a", "1"), file("/a", "2")]), "storage.files[/a]: it is listed twice"),
        (json!({"storage": {"files": [{"path": "/a"}], "directories": [{"path": "/a"}]}}), "twice"),
        (json!({"storage": {"files": [{"path": "/a/b"}], "links": [{"path": "/a", "target": "/"}]}}), "under a link"),
        (json!({"storage": {"files": [{"path": "/ab"}], "links": [{"path": "/a", "target": "/"}]}}), ""),
        (json!({"passwd": {"users": [{"name": "core", "sshAuthorizedKeys": [SECRET, SECRET]}]}}), "sshAuthorizedKeys[1]"),
        (json!({"kernelArguments": {"shouldExist": [SECRET], "shouldNotExist": [SECRET]}}), "twice"),
        (json!({"ignition": {"proxy": {"httpProxy": "socks5://a:hunter2@b"}}}), "http://"),
        (unit(json!({"name": "a"})), "unit's type"),
        (unit(json!({"name": "a.service", "enabled": "true"})), "true or false"),
        (unit(json!({"name": "a.service", "dropins": [{"name": "b"}]})), ".conf"),
        (unit_text("# a\r\n[Service]\r\n; b\r\nExecStart=a \\\n  b\n\nC=\n"), ""),
        (unit_text("[Service\nA=hunter2\n"), "closing"),
        (unit_text("[Service]\nExecStart=a\n  hunter2\n"), "Key=Value"),
        (one("disks", json!({"device": "sda"})), "its device"),
        (partitions(json!([{"number": 1, "sizeMiB": 0}, {"label": "var", "startMiB": 5}])), ""),
        (partitions(json!([{"sizeMiB": 5}])), "a number or a label"),
        (partitions(json!([{"label": "a:b"}])), "no ':'"),
        (partitions(json!([{"number": 1, "guid": "a"}])), "GUID"),
        (partitions(json!([{"number": 1, "label": "a"}, {"number": 2, "label": "a"}])), "one label"),
        (partitions(json!([{"number": 1, "shouldExist": false, "sizeMiB": 5}])), "only its number"),
        (partitions(json!([{"number": 1, "shouldExist": false}, {"label": "a"}])), "needs a number"),
        (one("raid", json!({"name": "a", "level": "raid1", "devices": ["/dev/a"], "spares": 1})), ""),
        (one("raid", json!({"name": "a", "level": "raid0", "devices": ["/dev/a"], "spares": 1})), "no spares"),
        (one("raid", json!({"name": "a", "level": "raid7", "devices": ["/dev/a"]})), "its level"),
        (one("filesystems", json!({"device": "/dev/a", "path": "/var"})), "a format"),
        (one("filesystems", json!({"device": "/dev/a", "format": "ntfs"})), "its format"),
        (one("filesystems", json!({"device": "/dev/a", "format": "xfs", "label": "thirteen-long"})), "too long"),
        (one("luks", json!({"name": "a"})), "its device"),
        (luks(json!({"tang": [{"url": "http://a", "thumbprint": "b"}]})), ""),
        (luks(json!({"tang": [{"url": "http://a"}]})), "thumbprint"),
        (luks(json!({"tpm2": true, "custom": {"pin": "sss", "config": SECRET}})), "combined"),
    ]
}

#[test]
fn a_refusal_names_the_place_and_quotes_no_value() {
    for (config, problem) in cases() {
        let config = versioned(config);
        let said = canonical(Some(&config)).err().map(|why| why.to_string()).unwrap_or_default();
        assert!(
            said.contains(problem) && said.is_empty() == problem.is_empty(),
            "{config}: {said}"
        );
        assert!(!said.contains(SECRET), "{said}");
    }
}

#[test]
fn ignition_validate_gives_the_same_verdicts() {
    let Some(ignition) = Ignition::find() else { return };
    let disagreements = cases().into_iter().filter_map(|(config, problem)| {
        let verdict = ignition.validate(&versioned(config.clone())).unwrap();
        (verdict.is_ok() != problem.is_empty()).then(|| format!("{config}: {verdict:?}"))
    });
    assert_eq!(disagreements.collect::<Vec<_>>(), [""; 0]);
}

#[test]
fn a_data_url_may_hold_the_same_signs_as_for_ignition() {
    let Some(ignition) = Ignition::find() else { return };
    for sign in (' '..='~').filter(|sign| !sign.is_alphanumeric()).chain(['\t', 'é']) {
        let config = versioned(source(&format!("data:,a{sign}z")));
        let theirs = ignition.validate(&config).unwrap();
        assert_eq!(canonical(Some(&config)).is_ok(), theirs.is_ok(), "{sign}: {theirs:?}");
    }
}

#[test]
fn what_would_fail_only_on_a_host_is_refused_too() {
    let both = json!({
        "storage": {"files": [file("/etc/systemd/system/a.service", "[Unit]")]},
        "systemd": {"units": [{"name": "a.service", "contents": "[Unit]"}]},
    });
    for (config, problem) in [
        (contents(json!({"source": "data:,plain", "compression": "gzip"})), "gzip data is damaged"),
        (unit(json!({"name": "../../a.service"})), "cannot hold '/'"),
        (unit(json!({"name": "a.service", "dropins": [{"name": "../b.conf"}]})), "cannot hold '/'"),
        (both, "writes the same path"),
    ] {
        let said = Cluster::of([with(config)]).refusal(None);
        assert!(said.starts_with("MachineConfig 00: ") && said.contains(problem), "{said}");
    }
}

#[test]
fn fields_that_the_version_lacks_are_ignored_with_a_warning() {
    let config = json!({
        "ignition": {"version": "3.2.0"},
        "kernelArguments": {"shouldExist": ["a"]},
        "networkd": {},
        "storage": {"files": [{"path": "/a", "Mode": 420, "contents": {"inline": SECRET}}]},
    });
    let rendered = Cluster::of([with(config)]).worker();
    let ignored = |field| {
        format!("MachineConfig 00: {field} is not a field of its Ignition version, and is ignored")
    };
    assert_eq!(
        rendered.warnings,
        ["kernelArguments", "storage.files[/a].contents.inline"].map(ignored)
    );
    assert_eq!(
        rendered.config.spec.config.unwrap()["storage"]["files"],
        json!([{"path": "/a", "mode": 420}])
    );
}

#[test]
fn only_an_empty_config_may_lack_a_version() {
    let unset = json!({"ignition": {"config": {}, "security": {"tls": {}}}, "storage": {}});
    assert_eq!(canonical(Some(&unset)), Ok(json!({"ignition": {"version": "3.5.0"}})));
    for config in [files([file("/a", "")]), json!("REDACTED"), json!([1]), json!({"ignition": 3})] {
        assert!(canonical(Some(&config)).is_err(), "{config}");
    }
}
