//! The Helm chart, with the real helm: it renders what `osstream install` prints, and installs,
//! upgrades and uninstalls on a real API server.

mod generate;

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use osstream_lab::object::{key, text};
use osstream_lab::{ControlPlane, Kind, Parts, conda_program, kind};
use serde_json::{Value, json};
use tokio::process::Command;

use crate::harness::*;
use crate::monitoring;

const KEEP: &str = "helm.sh/resource-policy";
const UPDATE: &str = "OSSTREAM_UPDATE";
/// Half of the 1 MiB that a Secret may hold, so that growth is noticed well before it breaks an
/// upgrade.
const LARGEST_RELEASE: usize = 512 << 10;

pub fn deploy() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../../deploy")
}

fn id(object: &Value) -> String {
    format!("{} {}", text(&object["kind"]), key(object))
}

/// `helm WORDS`, in `deploy`, with no cluster or settings of this machine's.
async fn helm(words: &str, values: Option<&Value>, kubeconfig: Option<&Path>) -> Result<String> {
    let program =
        tokio::task::spawn_blocking(|| conda_program("helm", "kubernetes-helm=4")).await??;
    let (home, mut command) = (tempfile::tempdir()?, Command::new(program));
    command.env_clear().env("HOME", home.path()).envs(kubeconfig.map(|file| ("KUBECONFIG", file)));
    command.current_dir(deploy()).args(words.split(' '));
    if let Some(values) = values {
        fs::write(home.path().join("values.json"), values.to_string())?;
        command.arg("--values").arg(home.path().join("values.json"));
    }
    stdout(command.output().await?)
}

fn by_id(yaml: &str) -> Result<BTreeMap<String, Value>> {
    let objects: Vec<Value> = serde_saphyr::from_multiple(yaml)?;
    let mut all = BTreeMap::new();
    for object in objects.into_iter().filter(|object| !object.is_null()) {
        let twin = all.insert(id(&object), object);
        assert!(twin.is_none(), "{twin:?} is there twice");
    }
    Ok(all)
}

/// The options of `install` that these values stand for, by their names alone.
fn flags(values: &Value) -> Vec<String> {
    let mut flags = Vec::new();
    for (name, value) in values.as_object().unwrap() {
        let dash =
            |c: char| if c.is_uppercase() { format!("-{}", c.to_lowercase()) } else { c.into() };
        let flag = format!("--{}", String::from_iter(name.chars().map(dash)));
        match value {
            Value::Bool(is_on) => flags.extend(is_on.then_some(flag)),
            Value::Array(all) => {
                flags
                    .extend(all.iter().map(|v| format!("{}={}", &flag[..flag.len() - 1], text(v))));
            }
            Value::Object(gates) => {
                flags.extend(gates.iter().map(|(gate, is_on)| format!("{flag}={gate}={is_on}")));
            }
            _ => flags.push(format!("{flag}={}", text(value))),
        }
    }
    flags
}

fn every_value() -> Value {
    json!({
        "namespace": "n".repeat(63), "image": format!("r.example:5000/a/b:1@sha256:{}", "0".repeat(64)),
        "standalone": true, "distributionVersions": true, "nodePools": true,
        "catalogNamespaces": ["b", "a", "b"], "migrationNamespaces": ["a", "c", "a"],
        "allowUrls": ["https://*.api.example:6443", "http://hooks.example/a'b"],
        "featureGates": {"OSStreams": false}, "builderImage": "buildah",
        "ignitionUrl": "https://[fd00::1]:22623/", "ignitionTlsSecret": "true",
    })
}

#[tokio::test]
async fn the_templates_are_those_of_todays_install() -> Result<()> {
    let (chart, files) = (deploy().join("chart"), generate::files().await?);
    let generated = chart.join("templates/generated");
    if std::env::var_os(UPDATE).is_some() {
        fs::remove_dir_all(&generated)?;
        fs::create_dir(&generated)?;
        files.iter().try_for_each(|(path, body)| fs::write(chart.join(path), body))?;
    }
    let is_current = |(path, body): (&String, &String)| {
        fs::read_to_string(chart.join(path)).is_ok_and(|stored| stored == *body)
    };
    assert!(
        files.iter().all(is_current) && fs::read_dir(generated)?.count() + 1 == files.len(),
        "deploy/chart is stale: run `{UPDATE}=1 cargo xtask test -p osstream --test catalog todays_install`"
    );
    Ok(())
}

#[tokio::test]
async fn every_option_of_install_is_a_value() -> Result<()> {
    let help = manifests(&["--help"]).await?;
    let own = help.split("Where the cluster comes from").next().unwrap();
    let options = own.lines().filter_map(|line| line.strip_prefix("      --")?.split(' ').next());
    // `--uninstall` has no value, since `helm uninstall` replaces it. `--namespace` is a global
    // option, so it is added here.
    let options = options.filter(|option| *option != "uninstall").chain(["namespace"]);
    let mut values = every_value();
    values["crdsOnly"] = true.into();
    let flags = flags(&values);
    let covered = flags.iter().filter_map(|flag| flag[2..].split('=').next());
    assert_eq!(BTreeSet::from_iter(covered), BTreeSet::from_iter(options));
    Ok(())
}

#[tokio::test]
async fn the_chart_renders_what_install_prints() -> Result<()> {
    let cases = [
        json!({}),
        every_value(),
        json!({"crdsOnly": true}),
        json!({"crdsOnly": true, "standalone": true, "nodePools": true}),
        json!({"standalone": true}),
        json!({"standalone": true, "ignitionUrl": "https://a.example", "nodePools": true}),
        json!({"standalone": true, "ignitionTlsSecret": "tls", "allowUrls": ["https://a.example/"]}),
        json!({"standalone": true, "builderImage": "b:1", "namespace": "1e3"}),
        json!({"featureGates": {"OSStreams": false}, "distributionVersions": true}),
        json!({"nodePools": true, "namespace": "no", "migrationNamespaces": ["no", "0123"]}),
        json!({"catalogNamespaces": ["osstream-system", "on"], "allowUrls": ["http://a"]}),
    ];
    for values in cases {
        let flags = flags(&values);
        let flags = Vec::from_iter(flags.iter().map(String::as_str));
        let printed = by_id(&manifests(&flags).await?)?;
        let rendered = by_id(&helm("template any chart", Some(&values), None).await?)?;
        assert!(printed.keys().eq(rendered.keys()), "{values}: {:#?}", rendered.keys());

        let whole = flags.iter().copied().filter(|flag| *flag != "--crds-only");
        let removable = by_id(&manifests(&Vec::from_iter(whole.chain(["--uninstall"]))).await?)?;
        for (id, object) in &rendered {
            let mut wanted = printed[id].clone();
            if !removable.contains_key(id) {
                wanted["metadata"]["annotations"][KEEP] = "keep".into();
            }
            assert!(*object == wanted, "{values}: {id}: {}", json_patch::diff(&wanted, object));
        }
    }
    Ok(())
}

#[tokio::test]
async fn wrong_values_render_nothing() -> Result<()> {
    let monitored = json!({"monitoring": {"prometheus": true, "dashboard": true}});
    for values in [monitored, every_value()] {
        helm("lint --strict chart", Some(&values), None).await?;
    }
    for (values, named) in [
        (json!({"standAlone": true}), "standAlone"),
        (json!({"standalone": "false"}), "standalone"),
        (json!({"namespace": "Not_One"}), "namespace"),
        (json!({"catalogNamespaces": [""]}), "catalogNamespaces"),
        (json!({"image": "https://r.example/osstream"}), "image"),
        (json!({"allowUrls": ["https://user@hooks.example"]}), "allowUrls"),
        (json!({"featureGates": {"Streams": false}}), "Streams"),
        (json!({"standalone": true, "ignitionUrl": "http://a.example"}), "ignitionUrl"),
        (json!({"builderImage": "buildah"}), "set standalone=true"),
    ] {
        let refusal = helm("template any chart", Some(&values), None).await.unwrap_err();
        assert!(refusal.to_string().contains(named), "{values}: {refusal}");
    }
    let line =
        "template any chart --api-versions machineconfiguration.openshift.io/v1/ControllerConfig";
    let refusal = helm(line, Some(&json!({"standalone": true})), None).await.unwrap_err();
    assert!(refusal.to_string().contains("has the Machine Config Operator"), "{refusal}");
    Ok(())
}

#[tokio::test]
async fn a_release_is_installed_upgraded_and_removed_with_nothing_lost() -> Result<()> {
    const SERVICE_MONITOR: Kind = Kind::new("monitoring.coreos.com/v1", "servicemonitors");
    const RULE: Kind = Kind::new("monitoring.coreos.com/v1", "prometheusrules");
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let cluster = Cluster { api: plane.api().clone(), plane };
    let (api, kubeconfig) = (&cluster.api, cluster.plane.kubeconfig());
    let release = async |words: &str, values: Option<&Value>| {
        helm(&format!("{words} --namespace {NAMESPACE}"), values, Some(&kubeconfig)).await
    };
    let own = |name: &str| format!("{NAMESPACE}/{name}");
    api.apply(&open_crd(SERVICE_MONITOR, "ServiceMonitor", "Namespaced")).await?;
    api.apply(&open_crd(RULE, "PrometheusRule", "Namespaced")).await?;

    let notes = release("install osstream chart --create-namespace", None).await?;
    assert!(notes.contains(&format!("The operator runs in {NAMESPACE}")), "{notes}");
    let values = json!({
        "standalone": true, "image": "r.example/osstream:2",
        "monitoring": {"prometheus": true, "dashboard": true, "labels": {"release": "mine"}},
    });
    release("upgrade osstream chart", Some(&values)).await?;
    let operator = api.get(kind::DEPLOYMENT, &own(OPERATOR)).await?;
    assert_eq!(operator["spec"]["template"]["spec"]["containers"][0]["image"], values["image"]);
    let stored = api.get(kind::SECRET, &own("sh.helm.release.v1.osstream.v2")).await?;
    let size = text(&stored["data"]["release"]).len() / 4 * 3;
    assert!(size < LARGEST_RELEASE, "the release takes {size} bytes");

    let monitor = api.get(SERVICE_MONITOR, &own(OPERATOR)).await?;
    let service = api.get(Kind::new("v1", "services"), &own(OPERATOR)).await?;
    let selector = monitor["spec"]["selector"]["matchLabels"].as_object().context("no selector")?;
    assert!(selector.iter().all(|(label, value)| service["metadata"]["labels"][label] == *value));
    assert_eq!(monitor["spec"]["endpoints"][0]["port"], service["spec"]["ports"][0]["name"]);
    let rule = api.get(RULE, &own("osstream")).await?;
    assert_eq!(rule["metadata"]["labels"]["release"], "mine");
    let dashboard = api.get(kind::CONFIG_MAP, &own("osstream-dashboard")).await?;
    let dashboard = serde_json::from_str(text(&dashboard["data"]["osstream.json"]))?;
    cluster.kubectl(&["wait", "--for=condition=Established", "crd", "--all"]).await?;
    monitoring::names_only_what_the_operator_exports(&cluster, &rule["spec"], &dashboard).await?;

    let kept = async || {
        let kinds = "crds,namespaces,bootcstreams,machineconfigpools,migrations";
        let states = "custom-columns=:.metadata.name,:.metadata.uid,:.metadata.deletionTimestamp";
        cluster.kubectl(&["get", "--all-namespaces", kinds, "--output", states]).await
    };
    let before = kept().await?;
    assert!(before.contains("\nworker "), "{before}");
    release("upgrade osstream chart --reset-values", None).await?;
    assert_eq!(api.find(kind::DAEMON_SET, "osstream-agent/osstream-agent").await?, None);
    release("uninstall osstream", None).await?;
    assert_eq!(api.find(kind::DEPLOYMENT, &own(OPERATOR)).await?, None);
    let bindings = cluster.kubectl(&["get", "validatingadmissionpolicybindings", "-oname"]).await?;
    assert_eq!(bindings.matches("/osstream-migration-").count(), 2, "{bindings}");
    assert_eq!(kept().await?, before);

    // A new release adopts the objects that the uninstall kept, and those that `osstream install`
    // made.
    fs::write(cluster.plane.dir().join("plain.yaml"), manifests(&["-n", NAMESPACE]).await?)?;
    cluster
        .kubectl(&["apply", "-f", &cluster.plane.dir().join("plain.yaml").to_string_lossy()])
        .await?;
    let values = json!({"standalone": true});
    release("install osstream chart --take-ownership --force-conflicts", Some(&values)).await?;
    assert_eq!(kept().await?, before);
    Ok(())
}
