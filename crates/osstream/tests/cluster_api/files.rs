//! `status` and `plan` on dumps of Cluster API's objects and of osstream's own NodePools.

use std::fs;

use osstream_lab::cluster_api::*;
use osstream_lab::manifest::*;
use osstream_lab::object::{items, text};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::cluster::{NINE, TEN};

const VERSION: Version = Version::V1Beta2;

struct Dump {
    folder: TempDir,
    objects: Vec<Value>,
}

impl Dump {
    /// The deployment `old` of two machines, a control plane of one, and a budgeted service.
    fn plain(version: Version) -> Self {
        let status = json!({"status": {"replicas": 2, "availableReplicas": 2}});
        let mut set = merged(version.deployment("old", 2), json!({"kind": "MachineSet"}));
        set["metadata"]["labels"] = json!({DEPLOYMENT_LABEL: "old"});
        let mut objects = vec![
            version.cluster(),
            version.control_plane("v1.34.0"),
            version.machine_template("old", NINE),
            version.bootstrap_template("old", "tier=front"),
            merged(version.deployment("old", 2), status),
            set,
            budget("web", 1),
        ];
        let of_old = json!({DEPLOYMENT_LABEL: "old", "cluster.x-k8s.io/set-name": "old"});
        let of_plane = json!({"cluster.x-k8s.io/control-plane": ""});
        for (name, labels) in [("a", &of_old), ("b", &of_old), ("cp", &of_plane)] {
            objects.push(json!({
                "apiVersion": version.machines().api_version, "kind": "Machine",
                "metadata": {"namespace": CLUSTERS, "name": format!("m-{name}"), "labels": labels},
                "spec": {"clusterName": CLUSTER_NAME}, "status": {"nodeRef": {"name": name}},
            }));
            let tier = (name != "cp").then_some("front");
            objects.push(plain_node(name, json!({"labels": {"tier": tier}})));
        }
        objects.extend(["a", "b"].map(web_pod));
        Self { folder: tempfile::tempdir().unwrap(), objects }
    }

    /// The same machines, made from the entry `md-0` of a topology.
    fn topology() -> Self {
        let entry = json!({"class": "worker", "name": "md-0", "replicas": 2});
        let labels = json!({"topology.cluster.x-k8s.io/owned": "", "topology.cluster.x-k8s.io/deployment-name": "md-0"});
        let mut dump = Self::plain(VERSION).with("Cluster", VERSION.topology(NINE, &[entry]));
        for object in &mut dump.objects {
            if object["kind"] == "MachineDeployment"
                || object["metadata"]["labels"][DEPLOYMENT_LABEL] == "old"
            {
                *object = merged(object.take(), json!({"metadata": {"labels": labels}}));
            }
        }
        dump
    }

    /// A Docker pool `old` of two nodes, whose OS has no stream.
    fn own() -> Self {
        let images =
            ["bookworm-12", "bookworm-13"].map(|stream| json!({"stream": stream, "image": stream}));
        let pool = json!({
            "apiVersion": "osstream.dev/v1alpha1", "kind": "NodePool",
            "metadata": {"namespace": CLUSTERS, "name": "old"},
            "spec": {
                "clusterName": "local", "replicas": 2, "distributionVersion": "v4.17.0", "bootImages": images,
                "osImageStream": {"name": "bookworm-12"}, "platform": {"type": "Docker"},
                "nodeLabels": {"tier": "front"},
            },
        });
        let member = json!({
            "labels": {"osstream.dev/nodePool": "old", "tier": "front"},
            "annotations": {"osstream.dev/stream": "bookworm-12"},
        });
        let debian = json!({"status": {"nodeInfo": {"osImage": DEBIAN}}});
        let nodes = ["a", "b"].map(|name| merged(plain_node(name, member.clone()), debian.clone()));
        let objects = [[pool, budget("web", 1)], nodes, ["a", "b"].map(web_pod)].concat();
        Self { folder: tempfile::tempdir().unwrap(), objects }
    }

    fn with(mut self, kind: &str, patch: Value) -> Self {
        for object in self.objects.iter_mut().filter(|object| object["kind"] == kind) {
            *object = merged(object.take(), patch.clone());
        }
        self
    }

    fn plus(mut self, object: Value) -> Self {
        self.objects.push(object);
        self
    }

    fn without(mut self, kind: &str) -> Self {
        self.objects.retain(|object| object["kind"] != kind);
        self
    }

    fn patching(self, patch: Value) -> Self {
        fs::write(self.folder.path().join("patch.json"), patch.to_string()).unwrap();
        self
    }

    /// The command's JSON output, or else its error message.
    #[track_caller]
    fn run(&self, line: &str, code: i32) -> Value {
        let list = json!({"apiVersion": "v1", "kind": "List", "items": self.objects});
        fs::write(self.folder.path().join("dump.json"), list.to_string()).unwrap();
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_osstream"));
        command.args(line.split(' ')).args(["-f", "dump.json", "-o", "json"]);
        let output = command.current_dir(self.folder.path()).output().unwrap();
        let [stdout, stderr] =
            [output.stdout, output.stderr].map(|s| String::from_utf8(s).unwrap());
        assert_eq!(output.status.code(), Some(code), "{line}\n{stderr}{stdout}");
        let args = Vec::from_iter(line.split(' ').chain(["-o", "json"]));
        osstream_lab::output::check(&args, &stdout).unwrap();
        serde_json::from_str(&stdout).unwrap_or(stderr.into())
    }

    #[track_caller]
    fn refuses(&self, line: &str, words: &str) {
        let said = self.run(line, 2);
        assert!(text(&said).contains(words), "{said}");
    }

    /// The message of a finding.
    #[track_caller]
    fn finds(&self, line: &str, code: i32, id: &str) -> String {
        let output = self.run(line, code);
        let found = items(&output["plans"][0]["findings"]).find(|finding| finding["id"] == id);
        text(&found.unwrap_or_else(|| panic!("no {id} in {output}"))["message"]).into()
    }

    fn written(&self, file: &str) -> Value {
        let text = fs::read_to_string(self.folder.path().join("out").join(file)).unwrap();
        serde_saphyr::from_str(&text).unwrap()
    }
}

fn plain_node(name: &str, metadata: Value) -> Value {
    let unpooled = json!({"metadata": {"labels": {osstream_lab::object::POOL: null}}});
    merged(merged(node(name, "", RHEL_9), unpooled), json!({"metadata": metadata}))
}

fn web_pod(node: &str) -> Value {
    let owner =
        json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "controller": true});
    let running = json!({
        "metadata": {"labels": {"app": "web"}, "ownerReferences": [owner]},
        "spec": {"nodeSelector": {"tier": "front"}},
        "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
    });
    merged(bare_pod(&format!("web-{node}"), node), running)
}

fn annotated(annotations: Value) -> Value {
    json!({"metadata": {"annotations": annotations}})
}

fn plan() -> String {
    format!("plan old --image {TEN}")
}

#[test]
fn a_deployment_is_rehearsed_to_its_end_in_either_version() {
    for version in [Version::V1Beta1, Version::V1Beta2] {
        let dump = Dump::plain(version);
        let output =
            dump.run(&format!("migrate old --image {TEN} --new-name new --simulate --finish"), 0);
        let report = &output["plans"][0];
        assert_eq!(
            json!([report["kind"], report["from"], report["to"], report["nodes"]]),
            json!(["MachineDeployment", "rhel-9", TEN, ["a", "b"]])
        );
        assert_eq!(report["workloads"][0]["lowest"], 1);
        assert!(report["steps"].to_string().contains("delete MachineDeployment clusters/old"));
        assert!(
            dump.finds(&plan(), 0, "not-moved").contains("KubeadmControlPlane clusters/demo-cp")
        );
        dump.finds(&format!("plan old --image {NINE}"), 0, "already-on-target");
    }
}

#[test]
fn a_failing_preflight_check_blocks_unless_it_is_skipped() {
    const SKIP: &str = "machineset.cluster.x-k8s.io/skip-preflight-checks";
    for (plane, check) in [
        (json!({"spec": {"version": "v1.35.1"}}), "KubeadmVersionSkew"),
        (
            json!({"spec": {"version": "v1.34.2"}, "status": {"version": "v1.34.0"}}),
            "ControlPlaneIsStable",
        ),
    ] {
        let dump = Dump::plain(VERSION).with("KubeadmControlPlane", plane);
        assert!(dump.finds(&plan(), 1, "preflight-check").contains(check));
        dump.with("MachineDeployment", annotated(json!({SKIP: check}))).run(&plan(), 0);
    }
}

#[test]
fn an_entry_that_defers_its_upgrade_is_not_upgraded_unasked() {
    let behind = json!({"spec": {"template": {"spec": {"version": "v1.33.4"}}}});
    let dump = Dump::topology().with("MachineDeployment", behind);
    let message = dump.finds(&format!("plan md-0 --image {TEN}"), 1, "version-changes");
    assert!(message.contains("v1.33.4") && message.contains("v1.34.0"), "{message}");
}

#[test]
fn the_example_moves_in_stages_as_any_pool_does() {
    let example = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/cluster-api");
    let dump = Dump { folder: tempfile::tempdir().unwrap(), objects: vec![namespace(APPS)] };
    let line = format!("plan workers --image ami-0b -f {example}");
    assert_eq!(dump.run(&line, 0)["plans"][0]["extraNodes"], 2);
    let staged = dump.run(&format!("{line} --stages 1 --grow-by-stage --retire-early"), 0);
    assert_eq!(staged["plans"][0]["extraNodes"], 1);
}

#[test]
fn what_a_pool_has_generated_is_no_pool() {
    for mark in [
        annotated(json!({"hypershift.openshift.io/nodePool": "clusters/old"})),
        json!({"metadata": {"ownerReferences": [{"apiVersion": "osstream.dev/v1alpha1", "kind": "NodePool", "name": "p"}]}}),
    ] {
        let status = Dump::plain(VERSION).with("MachineDeployment", mark).run("status", 0);
        assert!(
            items(&status["pools"]).all(|pool| pool["kind"] != "MachineDeployment"),
            "{status}"
        );
    }
}

#[test]
fn a_stream_needs_a_catalog_that_names_its_image() {
    let aws = json!({"kind": "AWSMachineTemplate", "spec": {"template": {"spec": {"customImage": null, "ami": {"id": "ami-9"}}}}});
    let reference = json!({"spec": {"template": {"spec": {"infrastructureRef": {"kind": "AWSMachineTemplate"}}}}});
    let dump = Dump::plain(VERSION)
        .with("DockerMachineTemplate", aws)
        .with("MachineDeployment", reference);
    dump.refuses("plan old --to rhel-10", "no catalog names it");

    let images = json!({"aws": {"regions": {"us-east-1": {"release": "10.2.20260622-0", "image": "ami-10"}}}});
    let metadata = json!({"stream": "rhel-10", "architectures": {"x86_64": {"images": images}}});
    let dump = dump.plus(json!({
        "apiVersion": "osstream.dev/v1alpha1", "kind": "ClusterStreamCatalog",
        "metadata": {"name": "cluster"}, "spec": {}, 
"status": {"bootImages": {"rhel-10": metadata}, "release": {"version": "4.21.5", "kubernetesVersion": "1.34.7"}},
    }));
    dump.run("plan old --to rhel-10 --write-manifests out", 0);
    let template = dump.written("1-add-new-pool/clusters.old-rhel-10.awsmachinetemplate.yaml");
    assert_eq!(template["spec"]["template"]["spec"], json!({"ami": {"id": "ami-10"}}));
    dump.refuses("plan old --to rhel-11", "streams that have one: rhel-10");

    // The catalog's release gives the Kubernetes version for the patch.
    let dump = dump.patching(annotated(json!({"osstream.dev/distribution-version": "4.21.5"})));
    dump.run("plan old --to rhel-10 --patch patch.json --write-manifests out", 0);
    let clone = dump.written("1-add-new-pool/clusters.old-rhel-10.yaml");
    assert_eq!(clone["spec"]["template"]["spec"]["version"], "v1.34.7");
}

#[test]
fn a_table_of_image_fields_adds_a_provider() {
    let kind = json!({"kind": "AcmeMachineTemplate"});
    let reference = json!({"spec": {"template": {"spec": {"infrastructureRef": kind}}}});
    let dump = Dump::plain(VERSION)
        .with("DockerMachineTemplate", kind)
        .with("MachineDeployment", reference);
    dump.refuses(&plan(), "the image field of AcmeMachineTemplate");
    let dump = dump.plus(json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": CLUSTERS, "name": "osstream-image-fields"},
        "data": {"acme": "- kind: AcmeMachineTemplate\n  field: disk.source\n"},
    }));
    dump.run(&format!("{} --new-name new --write-manifests out", plan()), 0);
    let template = dump.written("1-add-new-pool/clusters.new.acmemachinetemplate.yaml");
    assert_eq!(template["spec"]["template"]["spec"]["disk"]["source"], TEN);
    dump.with("ConfigMap", json!({"data": {"acme": "- field: a"}}))
        .refuses("status", "missing field `kind`");
}

#[test]
fn commits_clone_a_deployment_with_its_templates_and_hold_its_autoscaler() {
    let noted = json!({
        AUTOSCALER_MIN: "1", AUTOSCALER_MAX: "4", "capacity.cluster-autoscaler.kubernetes.io/cpu": "4",
        "machinedeployment.clusters.x-k8s.io/revision": "7",
    });
    let dump = Dump::plain(VERSION).with("MachineDeployment", annotated(noted));
    dump.run(&format!("{} --new-name new --write-manifests out", plan()), 0);
    let clone = dump.written("1-add-new-pool/clusters.new.yaml");
    assert_eq!(clone["spec"], VERSION.deployment("new", 2)["spec"]);
    let notes = json!({"capacity.cluster-autoscaler.kubernetes.io/cpu": "4", "osstream.dev/image": TEN, "osstream.dev/replaces": "old"});
    assert_eq!(clone["metadata"]["annotations"], notes);
    assert_eq!(
        dump.written("1-add-new-pool/clusters.new.dockermachinetemplate.yaml"),
        VERSION.machine_template("new", TEN)
    );
    assert_eq!(
        dump.written("1-add-new-pool/clusters.new.kubeadmconfigtemplate.yaml"),
        VERSION.bootstrap_template("new", "tier=front")
    );
    assert!(
        dump.written("2-freeze-old-pool/clusters.old.yaml")["metadata"]["annotations"]
            [AUTOSCALER_MAX]
            .is_null()
    );
    let last = dump.written("3-remove-old-pool/clusters.new.yaml");
    assert_eq!(
        json!([last["metadata"]["annotations"][AUTOSCALER_MAX], last["spec"]["replicas"]]),
        json!(["4", null])
    );
    assert_eq!(dump.written("3-remove-old-pool/clusters.old.delete")["kind"], "MachineDeployment");

    // Once Git has made the clone, the same command takes it up.
    let dump = dump
        .plus(clone)
        .plus(VERSION.machine_template("new", TEN))
        .plus(VERSION.bootstrap_template("new", "tier=front"));
    assert_eq!(dump.run(&plan(), 0)["plans"][0]["newPool"], "new");
}

#[test]
fn commits_for_a_topology_change_its_cluster() {
    let dump = Dump::topology();
    dump.run(&format!("plan md-0 --image {TEN} --new-name md-1 --write-manifests out"), 0);
    let entries = |commit: &str| {
        let mut cluster = dump.written(&format!("{commit}/clusters.demo.cluster.yaml"));
        cluster["spec"]["topology"]["workers"]["machineDeployments"].take()
    };
    let (first, last) = (entries("1-add-new-pool"), entries("3-remove-old-pool"));
    assert_eq!(json!([first[0]["name"], first[1]["name"]]), json!(["md-0", "md-1"]));
    assert_eq!(first[1]["variables"]["overrides"], json!([{"name": "image", "value": TEN}]));
    assert_eq!(last, json!([first[1]]));
}

#[test]
fn what_stands_in_the_way_is_named() {
    let plain = || Dump::plain(VERSION);
    plain().with("Cluster", json!({"spec": {"paused": true}})).finds(&plan(), 1, "pool-paused");
    let rolling = json!({"status": {"upToDateReplicas": 1}});
    plain().with("MachineDeployment", rolling).finds(&plan(), 1, "pool-busy");
    plain().without("Machine").finds(&plan(), 3, "source-incomplete");
    plain().without("KubeadmConfigTemplate").finds(&plan(), 1, "no-matching-node");
    plain()
        .without("DockerMachineTemplate")
        .refuses(&plan(), "lacks DockerMachineTemplate clusters/old");
    plain().refuses(&format!("{} --strategy rolling", plan()), "side by side only");
    let negative = json!({"spec": {"replicas": -1}});
    plain()
        .with("MachineDeployment", negative)
        .refuses("status", "MachineDeployment clusters/old: spec.replicas");
    let check = json!({
        "apiVersion": VERSION.machines().api_version, "kind": "MachineHealthCheck",
        "metadata": {"namespace": CLUSTERS, "name": "health"},
        "spec": {"clusterName": CLUSTER_NAME, "selector": {"matchLabels": {DEPLOYMENT_LABEL: "old"}}},
    });
    plain().plus(check).finds(&plan(), 0, "health-check-left-behind");

    let no_variables = json!({"spec": {"topology": {"variables": null}}});
    let dump = Dump::topology().with("Cluster", no_variables);
    dump.refuses(&plan(), "no variable of Cluster clusters/demo holds the image");
    dump.patching(json!({"spec": {"class": "newer"}}))
        .run(&format!("{} --patch patch.json", plan()), 0);
    let entries = json!({"workers": {"machineDeployments": [{"class": "worker", "name": "md-0"}]}});
    let apart = Dump::topology().with("Cluster", json!({"spec": {"topology": entries}}));
    let apart = apart
        .with("MachineDeployment", annotated(json!({AUTOSCALER_MIN: "1", AUTOSCALER_MAX: "4"})));
    apart.finds(&plan(), 1, "autoscaler-outside-topology");
}

#[test]
fn a_patch_to_the_version_is_checked_as_the_operator_would() {
    const WANTED: &str = "osstream.dev/distribution-version";
    let tables = json!({
        "apiVersion": "v1", "kind": "ConfigMap", "data": {"acme": "autumn: v1.34.3"},
        "metadata": {"namespace": CLUSTERS, "name": "osstream-distributions"},
    });
    let dump = || Dump::plain(VERSION).plus(tables.clone());
    let version = |version: &str| json!({"spec": {"template": {"spec": {"version": version}}}});
    let line = format!("{} --new-name new --patch patch.json --write-manifests out", plan());
    for (patch, words) in [
        (version("v1.36.0"), "skips a minor"),
        (annotated(json!({WANTED: "4.20.0"})), "downgrade"),
        (annotated(json!({WANTED: "4.22.0"})), "newer than the control plane"),
        (annotated(json!({WANTED: "winter"})), "acme has autumn"),
        (
            merged(version("v1.34.1"), annotated(json!({WANTED: "autumn"}))),
            "contradicts acme autumn",
        ),
    ] {
        let message = dump().patching(patch).finds(&line, 1, "version-refused");
        assert!(message.contains(words), "{message}");
    }
    let no_control_plane = dump().without("KubeadmControlPlane").patching(version("v1.35.0"));
    assert!(no_control_plane.finds(&line, 0, "version-refused").contains("skew was not checked"));
    assert!(
        no_control_plane
            .finds(&line, 0, "not-moved")
            .contains("KubeadmControlPlane clusters/demo-cp")
    );
    let accepted = dump().patching(annotated(json!({WANTED: "autumn"})));
    accepted.run(&line, 0);
    assert_eq!(
        accepted.written("1-add-new-pool/clusters.new.yaml")["spec"]["template"]["spec"]["version"],
        "v1.34.3"
    );

    let status = dump().with("KubeadmControlPlane", annotated(json!({WANTED: "4.21.2"})));
    let status =
        status.with("MachineDeployment", annotated(json!({WANTED: "v4.17.0"}))).run("status", 0);
    let plane = &status["pools"][1];
    assert_eq!(
        json!([plane["distributionVersion"], plane["version"], plane["nodeCount"]]),
        json!(["4.21.2", "v1.34.0", 1])
    );
    assert!(
        text(&status["warnings"][0]["message"]).contains("which is Kubernetes 1.30.4"),
        "{status}"
    );
}

#[test]
fn our_own_pools_move_by_the_stream_that_their_nodes_were_made_for() {
    let dump = Dump::own();
    let status = dump.run("status", 0);
    let pool = &status["pools"][0];
    assert_eq!(
        json!([pool["observed"], pool["version"], pool["distributionVersion"]]),
        json!([{"bookworm-12": 2}, "v1.30.4", "v4.17.0"])
    );
    assert_eq!(status["warnings"], json!([]));
    let plan = "plan old --to bookworm-13";
    assert_eq!(dump.run(plan, 0)["plans"][0]["newPool"], "old-bookworm-13");
    dump.finds("plan old --to bookworm-12", 0, "already-on-target");
    dump.refuses("plan old --to rhel-10", "one of: bookworm-12, bookworm-13");
    dump.refuses("plan old --image node", "add --to STREAM");

    let rolling = "--strategy rolling --accept one-way";
    assert_eq!(dump.run(&format!("{plan} {rolling}"), 0)["plans"][0]["extraNodes"], 1);
    dump.finds(&format!("plan old --to bookworm-11 --image old {rolling}"), 1, "rolling-refused");
    let in_place =
        Dump::own().with("NodePool", json!({"spec": {"management": {"upgradeType": "InPlace"}}}));
    assert_eq!(in_place.run(&format!("{plan} --accept one-way"), 0)["plans"][0]["extraNodes"], 0);
    let twin = merged(dump.objects[0].clone(), json!({"metadata": {"namespace": "other"}}));
    Dump::own().plus(twin).refuses("plan clusters/old --to bookworm-13", "cannot be told apart");
    let pinned = json!({"spec": {"platform": {"docker": {"image": "mine"}}}});
    Dump::own().with("NodePool", pinned).finds(plan, 1, "pinned-boot-image");
    let skipping = Dump::own().patching(json!({"spec": {"distributionVersion": "4.19.0"}}));
    skipping.finds(&format!("{plan} --patch patch.json"), 1, "version-refused");
}

#[test]
fn a_pool_whose_release_is_invalid_is_no_pool_to_move_into() {
    let condition =
        json!({"type": "ValidReleaseImage", "status": "False", "message": "it is too new"});
    let into = json!({
        "metadata": {"name": "new"}, "spec": {"osImageStream": {"name": "bookworm-13"}},
        "status": {"conditions": [condition]},
    });
    let dump = Dump::own();
    let into = merged(dump.objects[0].clone(), into);
    let message =
        dump.plus(into).finds("plan old --to bookworm-13 --into new", 1, "new-pool-unsuitable");
    assert!(message.contains("ValidReleaseImage=False: it is too new"), "{message}");
}
