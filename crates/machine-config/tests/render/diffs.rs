//! What a diff shows, and what it never does.

use osstream_machine_config::diff::diff;
use serde_json::{Value, json};

use crate::*;

fn changes(old: Value, new: Value) -> Value {
    json!(diff(&typed(old), &typed(new)).unwrap())
}

/// The secret stands in every place that is free text.
fn holding(secret: &str) -> Value {
    let url = format!("https://me:{secret}@a.invalid/?token={secret}");
    let remote = json!({"source": url, "httpHeaders": [{"name": secret, "value": secret}]});
    let unit = format!("[Service]\nEnvironment=TOKEN={secret}");
    let config = json!({
        "ignition": {"version": "3.5.0", "config": {"merge": [remote]}, "proxy": {"httpsProxy": url}},
        "kernelArguments": {"shouldExist": [secret]},
        "passwd": {
            "users": [{"name": "core", "passwordHash": secret, "sshAuthorizedKeys": [secret], "gecos": secret}],
            "groups": [{"name": "ops", "passwordHash": secret}],
        },
        "storage": {
            "files": [
                file("/var/lib/kubelet/config.json", secret),
                {"path": "/remote", "contents": remote, "append": [{"source": data(secret)}]},
            ],
            "filesystems": [{"device": "/dev/a", "format": "xfs", "mountOptions": [secret]}],
            "luks": [{"name": "a", "device": "/dev/a", "keyFile": {"source": data(secret)}}],
        },
        "systemd": {"units": [{"name": "a.service", "contents": unit, "dropins": [{"name": "1.conf", "contents": unit}]}]},
    });
    let arguments = [format!("nosmt rd.iscsi.password={secret}"), format!("a=\"b {secret}\"")];
    json!({"config": config, "kernelArguments": arguments})
}

#[test]
fn the_diff_does_not_depend_on_what_a_secret_is() {
    let changed = changes(holding("hunter2"), holding("swordfish"));
    assert_eq!(changed, changes(holding("correct"), holding("horse")));
    assert_eq!(changes(json!({}), holding("hunter2")), changes(json!({}), holding("horse")));
    assert_eq!(changes(holding("hunter2"), json!({})), changes(holding("horse"), json!({})));

    let subjects =
        changed.as_array().unwrap().iter().map(|change| change["subject"].as_str().unwrap());
    let expected = [
        "spec",
        "drop-in a.service.d/1.conf",
        "file /remote",
        "file /var/lib/kubelet/config.json",
        "filesystem /dev/a",
        "group ops",
        "luks a",
        "section ignition",
        "section kernelArguments",
        "unit a.service",
        "user core",
    ];
    assert_eq!(subjects.collect::<Vec<_>>(), expected);
}

#[test]
fn it_shows_images_modes_and_tuning() {
    let spec = |image: &str, pages: &str, entries: Value| {
        let config = versioned(json!({"storage": {"files": entries}}));
        json!({"osImageURL": image, "kernelArguments": [pages], "config": config})
    };
    let same =
        json!({"path": "/same", "contents": {"source": "data:;base64,YQ==", "compression": ""}});
    let old = spec(
        "os:9",
        "hugepages=4",
        json!([same, {"path": "/a", "mode": 420}, file("/gone", "a\nb\n")]),
    );
    let new =
        spec("os:10", "hugepages=8", json!([{"path": "/a", "mode": 384}, file("/same", "a")]));
    let expected = json!([
        {"action": "changed", "subject": "spec", "fields": [
            {"field": "kernelArguments", "from": "hugepages=4", "to": "hugepages=8"},
            {"field": "osImageURL", "from": "os:9", "to": "os:10"},
        ]},
        {"action": "changed", "subject": "file /a", "fields": [{"field": "mode", "from": "0644", "to": "0600"}]},
        {"action": "removed", "subject": "file /gone", "fields": [
            {"field": "contents", "from": "2 lines, not shown", "to": null},
        ]},
    ]);
    assert_eq!(changes(old, new), expected);
}
