//! Conversion from and to older specs, and the choice of one for a client.

use osstream_lab::Ignition;
use osstream_machine_config::ignition::{MEDIA_TYPE, Version, VersionError, canonical};
use serde_json::{Value, json};

use crate::*;

fn spec_2(mut config: Value) -> Value {
    config["ignition"]["version"] = json!("2.2.0");
    config
}

#[test]
fn spec_2_converts_with_its_own_defaults() {
    let root = |path: &str, body: &str| json!({"filesystem": "root", "path": path, "contents": {"source": body, "verification": {}}});
    let mut appended = root("/b", "data:,more");
    appended["append"] = json!(true);
    let mut first = root("/a", "data:,old");
    first["mode"] = json!(384);
    let config = spec_2(json!({
        "ignition": {"config": {"append": [{"source": "https://a.invalid"}]}},
        "networkd": {},
        "passwd": {"users": [
            {"name": "core", "sshAuthorizedKeys": ["1"], "create": {"uid": 7}},
            {"name": "core", "sshAuthorizedKeys": ["2", "1"]},
        ]},
        "storage": {
            "files": [first, root("/b", "data:,b"), root("/a", "data:,new"), appended, {"path": "/c"}],
            "filesystems": [
                {"name": "data", "mount": {"device": "/dev/a", "format": "xfs", "create": {"force": true}}},
                {"name": "alias", "path": "/sysroot"},
            ],
        },
        "systemd": {"units": [{"name": "a.service", "enable": true}]},
    }));
    let expected = json!({
        "ignition": {"version": "3.5.0", "config": {"merge": [{"source": "https://a.invalid"}]}},
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["1", "2"], "uid": 7}]},
        "storage": {
            "files": [
                {"path": "/b", "overwrite": true, "contents": {"source": "data:,b"}, "append": [{"source": "data:,more"}]},
                {"path": "/a", "overwrite": true, "contents": {"source": "data:,new"}},
                {"path": "/c", "overwrite": true, "contents": {"source": "data:,"}},
            ],
            "filesystems": [{"device": "/dev/a", "format": "xfs", "wipeFilesystem": true}],
        },
        "systemd": {"units": [{"name": "a.service", "enabled": true}]},
    });
    assert_eq!(canonical(Some(&config)), Ok(expected));
}

#[test]
fn what_spec_3_cannot_say_is_refused() {
    for (config, problem) in [
        (json!({"networkd": {"units": [{"name": "a.network"}]}}), "networkd"),
        (files([json!({"filesystem": "data", "path": "/a"})]), "only the filesystem root"),
        (
            json!({"storage": {"disks": [{"device": "/dev/a", "partitions": [{"size": 9}]}]}}),
            "sectors",
        ),
        (files([json!({"path": "/a", "contents": "text"})]), "must be an object"),
    ] {
        let said = canonical(Some(&spec_2(config))).unwrap_err().to_string();
        assert!(said.contains(problem), "{said}");
    }
}

#[test]
fn a_plain_config_survives_every_version() {
    let config = merged([json!({
        "passwd": {"users": [{"name": "core", "sshAuthorizedKeys": ["key"]}]},
        "storage": {
            "files": [file("/a", "a"), {"path": "/b", "mode": 384, "contents": {"source": "data:,b"}, "append": [{"source": "data:,c"}]}],
            "links": [{"path": "/l", "target": "/a"}],
            "filesystems": [{"device": "/dev/a", "format": "xfs"}],
        },
        "systemd": {"units": [{"name": "a.service", "enabled": false, "dropins": [{"name": "1.conf"}]}]},
    })]);
    let ignition = Ignition::find();
    for version in (0..=5).map(Version::V3) {
        let older = version.express(&config).unwrap();
        assert_eq!(older["ignition"]["version"], version.to_string());
        assert_eq!(canonical(Some(&older)).as_ref(), Ok(&config));
        if let (Some(ignition), Version::V3(..=3)) = (&ignition, version) {
            assert_eq!(ignition.validate(&older).unwrap(), Ok(String::new()), "{version}");
        }
    }
    let oldest = Version::V2_2.express(&config).unwrap();
    assert_eq!(
        oldest["storage"]["links"],
        json!([{"filesystem": "root", "path": "/l", "target": "/a"}])
    );
    assert_eq!(
        oldest["storage"]["filesystems"],
        json!([{"mount": {"device": "/dev/a", "format": "xfs"}}])
    );
    let back = canonical(Some(&oldest)).unwrap();
    assert_eq!((body(&back, "/a"), body(&back, "/b")), (Some("a".into()), Some("bc".into())));
    assert_eq!((&back["systemd"], &back["passwd"]), (&config["systemd"], &config["passwd"]));
}

#[test]
fn a_version_refuses_what_came_after_it() {
    let luks = |more: &str, value| json!({"storage": {"luks": [{"name": "a", "device": "/dev/a", more: value}]}});
    let partition = json!([{"device": "/dev/a", "partitions": [{"number": 1, "sizeMiB": 5}]}]);
    let mounted = json!([{"device": "/dev/a", "format": "xfs", "path": "/var"}]);
    let versions = [vec![Version::V2_2], (0..=5).map(Version::V3).collect()].concat();
    for (mut config, since) in [
        (json!({"storage": {"disks": partition}}), "3.0.0"),
        (json!({"storage": {"filesystems": mounted}}), "3.0.0"),
        (json!({"ignition": {"proxy": {"httpProxy": "http://a"}}}), "3.1.0"),
        (luks("label", json!("a")), "3.2.0"),
        (files([json!({"path": "/a", "contents": {"source": "gs://a/b"}})]), "3.2.0"),
        (json!({"kernelArguments": {"shouldExist": ["a"]}}), "3.3.0"),
        (luks("discard", json!(true)), "3.4.0"),
        (luks("cex", json!({"enabled": true})), "3.5.0"),
    ] {
        config["ignition"]["version"] = json!("3.5.0");
        let config = merged([config]);
        let first = versions.iter().find(|version| version.express(&config).is_ok());
        assert_eq!(first.map(ToString::to_string).as_deref(), Some(since), "{config}");
    }
}

#[test]
fn a_client_gets_the_newest_version_that_it_can_read() {
    let asks = |version: &str| format!("{MEDIA_TYPE};version={version}");
    for (accept, version) in [
        (String::new(), Ok(Version::V2_2)),
        ("*/*".into(), Ok(Version::V2_2)),
        (format!("{MEDIA_TYPE}; version=2.4.0, {MEDIA_TYPE}; version=1; q=0.5"), Ok(Version::V2_2)),
        (format!("{}, */*;q=0.1", asks("3.2.0")), Ok(Version::V3(2))),
        (asks("3.9.0"), Ok(Version::V3(5))),
        (asks("3.4.0-experimental"), Ok(Version::V3(3))),
        (format!("{};q=0.5, {}", asks("3.1.0"), asks("\"3.4.0\"")), Ok(Version::V3(4))),
        (format!("{}, {}", asks("4.0.0"), asks("3.0.0")), Ok(Version::V3(0))),
        (asks("2.1.0"), Err(VersionError::Unsupported)),
        (asks("4.0.0"), Err(VersionError::Unsupported)),
        (asks("new"), Err(VersionError::Unsupported)),
    ] {
        assert_eq!(Version::accepted(&accept), version, "{accept}");
    }
}
