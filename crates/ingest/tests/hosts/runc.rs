//! The ways to choose runc, and to undo that.

use osstream_core::finding::Severity;
use serde_json::{Value, json};

use crate::{
    MACHINE_CONFIG, NOTHING, config_map, culprits, file, findings, hosted, ids, machine_config,
    node, node_pool, object, standalone, with,
};

fn runtime_config(runtime: &str, pool: &str) -> Value {
    let spec = json!({
        "machineConfigPoolSelector": {"matchLabels": {"pool": pool}},
        "containerRuntimeConfig": {"defaultRuntime": runtime},
    });
    object(MACHINE_CONFIG, "ContainerRuntimeConfig", "choice", spec)
}

fn drop_in(config: &str, name: &str, runtime: &str) -> Value {
    let body = format!("[crio.runtime]\ndefault_runtime = \"{runtime}\"");
    machine_config(config, file(&format!("/etc/crio/crio.conf.d/{name}"), &body))
}

#[test]
fn a_runtime_config_counts_for_the_pools_that_it_selects() {
    let runc = standalone([runtime_config("runc", "worker")]);
    assert_eq!(culprits(&runc), ["runc ContainerRuntimeConfig choice"]);
    assert!(findings(&runc)[0].fix.starts_with("kubectl patch containerruntimeconfig choice"));
    assert_eq!(ids(&standalone([runtime_config("runc", "master")])), NOTHING);
    assert_eq!(ids(&standalone([runtime_config("crun", "worker")])), NOTHING);
}

#[test]
fn the_last_drop_in_by_path_decides() {
    let first = |runtime| drop_in("99-z", "10-first", runtime);
    let last = |runtime| drop_in("50-a", "20-last", runtime);
    assert_eq!(culprits(&standalone([first("crun"), last("runc")])), ["runc MachineConfig 50-a"]);
    assert_eq!(ids(&standalone([first("runc"), last("crun")])), NOTHING);
    assert_eq!(culprits(&standalone([first("runc"), last("")])), ["runc MachineConfig 99-z"]);
    assert_eq!(ids(&standalone([runtime_config("runc", "worker"), last("crun")])), NOTHING);
    assert_eq!(ids(&standalone([drop_in("99-z", "00-before-stock", "runc")])), NOTHING);
}

#[test]
fn the_leftover_of_4_17_is_named_with_the_command_that_removes_it() {
    let name = "00-override-worker-generated-crio-default-container-runtime";
    let leftover = drop_in(name, "01-ctrcfg-defaultRuntime", "runc");
    let found = findings(&standalone([leftover.clone()]));
    assert!(found[0].fix.ends_with(&format!("kubectl delete machineconfig {name}")));
    assert_eq!(ids(&standalone([leftover, runtime_config("crun", "worker")])), NOTHING);
}

#[test]
fn a_hosted_pool_is_refused_for_any_runc_config_and_broken_by_a_drop_in() {
    let objects = [
        node_pool(&["first", "second"]),
        node(),
        config_map("first", &[runtime_config("runc", "")]),
        config_map("second", &[runtime_config("crun", "")]),
        config_map("unused", &[runtime_config("runc", "")]),
    ];
    assert_eq!(culprits(&objects), ["runc ConfigMap clusters/first"]);
    for document in [runtime_config("runc", ""), drop_in("99-a", "99-a", "runc")] {
        assert_eq!(culprits(&hosted(&[document])), ["runc ConfigMap clusters/settings"]);
    }
}

#[test]
fn a_damaged_document_does_not_hide_runc_in_the_next() {
    let runc = osstream_ingest::to_yaml(&runtime_config("runc", "")).unwrap();
    for (text, expected) in [
        (format!("a: [\n---\n{runc}"), &["runc", "host-config-unknown"][..]),
        (format!("# Runtime\n--- # one\n{runc}---\n").replace('\n', "\r\n"), &["runc"]),
    ] {
        let map = with(config_map("a", &[]), json!({"data": {"config": text}}));
        assert_eq!(ids(&[node_pool(&["a"]), node(), map]), expected);
    }
}

#[test]
fn a_runtime_class_warns_and_names_its_users() {
    let class = |handler| {
        with(
            object("node.k8s.io/v1", "RuntimeClass", "old", json!({})),
            json!({"handler": handler}),
        )
    };
    let pod = |name, class| {
        let spec = json!({"nodeName": "a", "runtimeClassName": class, "containers": []});
        with(object("v1", "Pod", name, spec), json!({"metadata": {"namespace": "shop"}}))
    };
    let found = findings(&standalone([class("runc"), pod("legacy", "old"), pod("web", "kata")]));
    let [finding] = &found[..] else { panic!("{found:?}") };
    assert_eq!((finding.id, finding.severity), ("runc-runtime-class", Severity::Warning));
    let named: Vec<_> = finding.objects.iter().map(ToString::to_string).collect();
    assert_eq!(named, ["RuntimeClass old", "Pod shop/legacy"]);
    assert_eq!(ids(&standalone([class("crun")])), NOTHING);
}
