//! ContainerRuntimeConfigs, and runc on RHEL 10.

use kube::ResourceExt;
use osstream_api::machine_configuration::ContainerRuntimeConfig;
use osstream_machine_config::keys::GENERATED;
use osstream_machine_config::runtime_config::accept;
use serde_json::{Value, json};

use crate::*;

const STORAGE_CONF: &str = "/etc/containers/storage.conf";

fn runtime_config(name: &str, year: u16, settings: Value) -> ContainerRuntimeConfig {
    let created = format!("{year}-01-01T00:00:00Z");
    let selector = json!({"matchLabels": {"pool": "worker"}});
    let object = json!({
        "metadata": {"name": name, "creationTimestamp": created, "generation": 1},
        "spec": {"machineConfigPoolSelector": selector, "containerRuntimeConfig": settings},
    });
    serde_json::from_value(object).unwrap()
}

fn tuned(settings: Value) -> Cluster {
    Cluster {
        runtime_configs: vec![runtime_config("tuning", 2026, settings)],
        ..Cluster::of([json!({})])
    }
}

fn drop_in(name: &str, runtime: &str) -> Value {
    let text = format!("[crio.runtime]\ndefault_runtime = \"{runtime}\"");
    with(files([file(&format!("/etc/crio/crio.conf.d/{name}"), &text)]))
}

#[test]
fn every_setting_reaches_its_file() {
    let mut cluster = tuned(json!({
        "defaultRuntime": "crun", "logLevel": "debug", "logSizeMax": "50Mi", "pidsLimit": -1,
        "overlaySize": "8G", "containerGomaxprocsBehavior": "Autosize",
        "additionalArtifactStores": [{"path": "/mnt/a"}],
        "additionalImageStores": [{"path": "/mnt/i"}], "additionalLayerStores": [{"path": "/mnt/l"}],
    }));
    let own = "[storage]\ndriver = 'overlay'\n[storage.options]\nadditionalimagestores = ['/usr/i']\n\
               [storage.options.overlay]\nmountopt = \"nodev\"";
    cluster.configs.push(config("01-storage", "worker", with(files([file(STORAGE_CONF, own)]))));
    let config = cluster.worker().config.spec.config.unwrap();
    for (field, line) in [
        ("defaultRuntime", r#"default_runtime = "crun""#),
        ("logLevel", r#"log_level = "debug""#),
        ("logSizeMax", "log_size_max = 52428800"),
        ("pidsLimit", "pids_limit = -1"),
        ("containerGomaxprocsBehavior", "min_injected_gomaxprocs = 1"),
        ("additionalArtifactStores", r#"additional_artifact_stores = ["/mnt/a"]"#),
    ] {
        let found = body(&config, &format!("/etc/crio/crio.conf.d/01-ctrcfg-{field}"));
        assert_eq!(found, Some(format!("[crio.runtime]\n{line}\n")));
    }
    let storage: toml::Table = body(&config, STORAGE_CONF).unwrap().parse().unwrap();
    let options = json!({
        "size": "8G", "additionalimagestores": ["/usr/i", "/mnt/i"],
        "additionallayerstores": ["/mnt/l:ref"], "overlay": {"mountopt": "nodev"},
    });
    assert_eq!(json!(storage), json!({"storage": {"driver": "overlay", "options": options}}));
}

#[test]
fn the_newer_config_wins_and_custom_pools_inherit() {
    let mut cluster = tuned(json!({"logLevel": "debug"}));
    cluster.runtime_configs.push(runtime_config(
        "z-old",
        2020,
        json!({"logLevel": "warn", "overlaySize": 5000}),
    ));
    let rendered = cluster.render("infra", None).unwrap();
    assert_eq!(rendered.sources, ["00", "99-worker-generated-containerruntime"]);
    let ignition = rendered.config.spec.config.unwrap();
    assert!(body(&ignition, "/etc/crio/crio.conf.d/01-ctrcfg-logLevel").unwrap().contains("debug"));
    let storage = body(&ignition, STORAGE_CONF).unwrap();
    assert!(storage.contains("size = \"5000\"") && storage.contains("graphroot"), "{storage}");

    cluster.configs.push(config("00-master", "master", json!({})));
    assert_eq!(cluster.render("master", None).unwrap().sources, ["00-master"]);
}

#[test]
fn a_stored_config_stands_only_while_upstream_vouches_for_it() {
    let mut cluster = tuned(json!({"defaultRuntime": "runc"}));
    let mut stored = cluster.worker().generated.remove(0);
    stored.spec = typed(drop_in("01-ctrcfg-defaultRuntime", "crun"));
    stored.annotations_mut().insert(GENERATED.into(), "a-commit".into());
    cluster.configs.push(stored);
    assert!(cluster.refusal(Some("rhel-10")).contains("runc is not available"));

    cluster.runtime_configs[0].status =
        serde_json::from_value(json!({"observedGeneration": 1})).unwrap();
    assert!(cluster.render("worker", Some("rhel-10")).unwrap().generated.is_empty());
}

#[test]
fn a_users_config_keeps_its_name() {
    let mut cluster = tuned(json!({"pidsLimit": 2048}));
    let name = "99-worker-generated-containerruntime";
    cluster.configs.push(config(name, "worker", json!({})));
    assert_eq!(cluster.worker().sources, ["00", name, &format!("{name}-1")]);
}

#[test]
fn a_wrong_setting_stops_the_pools_that_take_it() {
    for (settings, field) in [
        (json!({"logLevel": "loud"}), "logLevel"),
        (json!({"pidsLimit": 19}), "pidsLimit"),
        (json!({"logSizeMax": "8k"}), "logSizeMax"),
        (json!({"overlaySize": "-1"}), "overlaySize"),
    ] {
        let mut cluster = tuned(settings);
        let said = format!("ContainerRuntimeConfig tuning: {field} must");
        assert!(cluster.refusal(None).starts_with(&said), "{said}");
        assert!(
            accept(&cluster.runtime_configs[0], &cluster.pools)
                .unwrap_err()
                .problem
                .contains(field)
        );
        cluster.configs.push(config("00-master", "master", json!({})));
        assert!(cluster.render("master", None).is_ok());
    }
}

#[test]
fn the_last_drop_in_by_path_decides_about_runc() {
    let mut cluster = Cluster::of([drop_in("50-mine", "runc"), drop_in("00-default", "crun")]);
    assert!(cluster.worker().unchecked_runc.is_none());
    assert_eq!(
        cluster.refusal(Some("rhel-10")),
        "runc is not available on rhel-10, and MachineConfig 00 makes it the default runtime in \
         /etc/crio/crio.conf.d/50-mine; switch to crun first, or choose another stream"
    );
    cluster.configs.push(config("00-a", "worker", drop_in("60-back", "crun")));
    cluster.configs.push(config("00-b", "worker", drop_in("70-unset", "")));
    assert!(cluster.render("worker", Some("rhel-10")).is_ok());

    cluster.configs.push(config("02", "worker", drop_in("10-broken", "\"")));
    assert!(cluster.refusal(Some("rhel-10")).starts_with("MachineConfig 02: cannot tell"));
    assert!(cluster.render("worker", Some("rhel-9")).is_ok());
}

#[test]
fn under_an_override_the_images_label_decides_about_runc() {
    let mut cluster = tuned(json!({"defaultRuntime": "runc"}));
    cluster.configs.push(config("own", "worker", json!({"osImageURL": "r.example/mine:1"})));
    let runc = cluster.worker().unchecked_runc.unwrap();
    assert_eq!((runc.check(None), runc.check(Some("rhel-9"))), (Ok(()), Ok(())));
    let said = runc.check(Some("centos-10")).unwrap_err().to_string();
    assert!(said.contains("on centos-10, and ContainerRuntimeConfig tuning makes"), "{said}");

    cluster.runtime_configs.clear();
    assert!(cluster.worker().unchecked_runc.is_none());
}
