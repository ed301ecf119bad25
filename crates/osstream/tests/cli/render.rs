//! `osstream render`, on files.

use std::fs;

use osstream_lab::{Ignition, shared};
use osstream_machine_config::ignition::Version;
use serde_json::{Value, json};

use crate::{Run, osstream};

const EXAMPLE: &str = "examples/render";
const API_VERSION: &str = "machineconfiguration.openshift.io/v1";

fn render(args: &str, objects: &[Value]) -> Run {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string())
        .unwrap();
    let own = ["render", "-f", file.path().to_str().unwrap()];
    osstream(&own.into_iter().chain(args.split(' ')).collect::<Vec<_>>())
}

fn object(kind: &str, name: &str, spec: Value) -> Value {
    let labels = json!({"machineconfiguration.openshift.io/role": "worker"});
    json!({"apiVersion": API_VERSION, "kind": kind, "metadata": {"name": name, "labels": labels}, "spec": spec})
}

fn example(without: &str) -> Vec<Value> {
    osstream_ingest::load_raw(&[crate::checkout().join(EXAMPLE)], &|kind| kind != without).unwrap()
}

/// Some releases of the Machine Config Operator write an empty `compression`, which means none.
fn without_empty_compression(mut config: Value) -> Value {
    for file in config["storage"]["files"].as_array_mut().unwrap() {
        file["contents"]
            .as_object_mut()
            .unwrap()
            .retain(|key, value| key != "compression" || value != "");
    }
    config["ignition"]["version"] = json!("3.5.0");
    config
}

#[test]
fn real_clusters_render_the_same_as_their_own_operator() {
    let Some(dumps) = shared("data/clusters/oc-lists") else { return };
    let ignition = Ignition::find();
    for dump in ["4.16.0-single-node", "ocpbugs-60768"] {
        let all =
            osstream_ingest::load_raw(&[dumps.join(dump)], &|k| k.starts_with("MachineConfig"))
                .unwrap();
        let name = |object: &Value| object["metadata"]["name"].as_str().unwrap().to_owned();
        let (own, sources): (Vec<_>, Vec<_>) =
            all.into_iter().partition(|o| name(o).starts_with("rendered-"));
        for pool in sources.iter().filter(|object| object["kind"] == "MachineConfigPool") {
            let theirs = own.iter().find(|o| pool["spec"]["configuration"]["name"] == name(o));
            let theirs = &theirs.unwrap()["spec"];
            let mut catalog =
                example("").into_iter().find(|o| o["kind"] == "OSImageStream").unwrap();
            catalog["status"]["availableStreams"][1] = json!({
                "name": "rhel-9", "osImage": theirs["osImageURL"],
                "osExtensionsImage": theirs["baseOSExtensionsContainerImage"],
            });
            let input = [sources.clone(), vec![catalog]].concat();
            let ours = render(&format!("{} -o json", name(pool)), &input).exits(0);
            assert_eq!(ours.stderr, "");
            let ours = &ours.json()["spec"];

            // Not assert_eq!, which would print a megabyte.
            assert!(
                ours["config"] == without_empty_compression(theirs["config"].clone()),
                "{dump}"
            );
            for field in [
                "kernelArguments",
                "kernelType",
                "fips",
                "osImageURL",
                "baseOSExtensionsContainerImage",
            ] {
                assert_eq!(ours[field], theirs[field], "{dump}: {field}");
            }
            if let Some(ignition) = &ignition {
                let older = Version::V3(3).express(&ours["config"]).unwrap();
                assert_eq!(ignition.validate(&older).unwrap().map(drop), Ok(()), "{dump}");
            }
        }
    }
}

#[test]
fn a_cluster_from_before_streams_renders_on_its_own_images() {
    let Some(dump) = shared("data/clusters/oc-lists/4.16.0-single-node") else { return };
    let run = |more: &[&str]| {
        osstream(&[&["render", "mcp/worker", "-f", dump.to_str().unwrap()], more].concat())
    };
    let same = run(&["--diff"]).exits(0);
    assert!(same.stdout.ends_with("Nothing changes.\n") && same.stderr.contains("has no streams"));
    assert!(run(&["--to", "rhel-10"]).exits(2).stderr.contains("osstream streams --release"));
}

#[test]
fn a_move_changes_the_images_and_the_name() {
    let printed = osstream(&["render", "worker", "-f", EXAMPLE]).exits(0);
    let now: Value = serde_saphyr::from_str(&printed.stdout).unwrap();
    assert_eq!((&now["apiVersion"], &now["kind"]), (&json!(API_VERSION), &json!("MachineConfig")));
    assert_eq!(now, render("worker -o json", &example("")).exits(0).json());
    let moved = render("worker --to rhel-10 -o json", &example("")).exits(0).json();
    assert_eq!(moved["spec"]["config"], now["spec"]["config"]);

    let diff = render("worker --diff --to rhel-10 -o json", &example("")).exits(0).json();
    assert_eq!(diff["from"], json!({"name": now["metadata"]["name"], "stream": "rhel-9"}));
    assert_eq!(diff["to"], json!({"name": moved["metadata"]["name"], "stream": "rhel-10"}));
    let fields = ["baseOSExtensionsContainerImage", "osImageURL"].map(
        |field| json!({"field": field, "from": now["spec"][field], "to": moved["spec"][field]}),
    );
    assert_eq!(
        diff["changes"],
        json!([{"action": "changed", "subject": "spec", "fields": fields}])
    );
}

#[test]
fn a_diff_against_the_clusters_render_shows_no_body_and_no_escape() {
    let mut objects = example("");
    let stored = render("worker -o json", &objects).exits(0).json();
    let pool = objects.iter_mut().find(|o| o["metadata"]["name"] == "worker").unwrap();
    pool["spec"]["configuration"] = json!({"name": stored["metadata"]["name"]});
    let file = json!({"path": "/etc/\u{1b}[2J", "contents": {"source": "data:,hunter2"}});
    let config = json!({"ignition": {"version": "3.2.0"}, "storage": {"files": [file]}});
    objects.extend([stored, object("MachineConfig", "99-new", json!({"config": config}))]);

    let text = render("worker --diff", &objects).exits(0).stdout;
    let added =
        "file /etc/\\u{1b}[2J (added)\n+   contents: 1 line, not shown\n+   overwrite: true\n";
    assert!(text.ends_with(added), "{text}");
    let moving = render("worker --diff --to rhel-10", &objects).exits(0);
    assert!(moving.stderr.contains("differs in 1 place") && !moving.stdout.contains("file "));
}

#[test]
fn each_obstacle_has_its_exit_code_and_its_fix() {
    let with = |more: Value| [example(""), vec![more]].concat();
    let config = |spec| with(object("MachineConfig", "99-new", spec));
    let selector =
        json!({"matchLabels": {"pools.operator.machineconfiguration.openshift.io/worker": null}});
    let runc = object(
        "ContainerRuntimeConfig",
        "old",
        json!({
            "machineConfigPoolSelector": selector, "containerRuntimeConfig": {"defaultRuntime": "runc"},
        }),
    );
    let custom_on_runc =
        [config(json!({"osImageURL": "r.invalid/os:1"})), vec![runc.clone()]].concat();
    let node_pool = json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": "NodePool", "metadata": {"namespace": "a", "name": "b"}});
    let thin = object(
        "MachineConfigPool",
        "worker",
        json!({
            "machineConfigSelector": {"matchLabels": {"machineconfiguration.openshift.io/role": "worker"}},
            "configuration": {"source": [{"name": "00-worker"}]},
        }),
    );
    for (args, objects, code, said) in [
        ("worker", example("MachineConfigPool"), 0, "assuming OpenShift's own"),
        ("worker", custom_on_runc, 0, "unchecked: the pool uses runc"),
        ("worker --to rhel-10", with(runc), 1, "runc is not available on rhel-10"),
        (
            "worker --to rhel-10",
            config(json!({"osImageURL": "r.invalid/os:1"})),
            1,
            "99-new sets another",
        ),
        (
            "worker",
            config(json!({"config": {"storage": 1}})),
            1,
            "MachineConfig 99-new: ignition.version",
        ),
        (
            "worker",
            config(json!({"kernelArguments": "hunter2"})),
            2,
            "99-new: spec.kernelArguments: expected a sequence",
        ),
        (
            "worker",
            with(object("machineconfig", "99-new", json!({}))),
            2,
            "99-new has the unknown kind",
        ),
        (
            "worker",
            with(object("MachineConfig ", "99-new", json!({}))),
            2,
            "99-new has the unknown kind",
        ),
        (
            "worker",
            with(object("KubeletConfig", "pods", json!({}))),
            0,
            "KubeletConfig pods is left out",
        ),
        (
            "worker",
            config(
                json!({"config": {"ignition": {"version": "3.2.0", "timeouts": {"httpTotal": 9.0}}}}),
            ),
            0,
            "",
        ),
        ("wroker", example(""), 2, "name one of: worker"),
        ("a/b", with(node_pool), 2, "a/b is a NodePool"),
        ("worker --to rhel-11", example(""), 2, "one of: rhel-10, rhel-9"),
        ("worker", example("OSImageStream"), 2, "osstream streams --release"),
        ("worker", example("MachineConfig"), 2, "no MachineConfig to render from"),
        ("worker --diff", example(""), 2, "add --to STREAM"),
        ("worker", with(thin), 3, "without contents: 00-worker"),
    ] {
        let run = render(args, &objects).exits(code);
        assert!(run.stderr.contains(said) && !run.stderr.contains("hunter2"), "{}", run.stderr);
        assert_eq!(run.stdout.is_empty(), [1, 2].contains(&code), "{args}: {said}");
    }
}
