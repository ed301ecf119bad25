//! `streams`, `boot-image` and `plan --release`, on a real registry and a real API server.

use std::fs;

use anyhow::Result;
use osstream_lab::registry::{Auth, Fault, Image, PASSWORD, Registry, Release, image_stream};
use osstream_lab::{ControlPlane, Kind, Lab, Options, Parts, manifest};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::{Run, osstream};

const BOTH: &[&str] = &["rhel-9", "rhel-10"];
const HOSTED_CATALOG: Kind = Kind::new("osstream.dev/v1alpha1", "streamcatalogs");

/// A folder of the user's files, with the CA and pull secret of a registry.
struct WorkDir(TempDir);

impl WorkDir {
    fn of(registry: &Registry) -> Self {
        let work_dir = Self(tempfile::tempdir().unwrap());
        work_dir.file("ca.crt", registry.ca_pem());
        work_dir.file("auth.json", registry.docker_config());
        work_dir
    }

    fn path(&self, name: &str) -> String {
        self.0.path().join(name).display().to_string()
    }

    fn file(&self, name: &str, content: impl ToString) -> String {
        fs::write(self.path(name), content.to_string()).unwrap();
        self.path(name)
    }

    fn run(&self, words: &str, more: &[&str]) -> Run {
        let access = ["--ca-file", &self.path("ca.crt"), "--authfile", &self.path("auth.json")];
        run(words, &[more, &access].concat())
    }
}

fn run(words: &str, more: &[&str]) -> Run {
    osstream(&[&words.split(' ').collect::<Vec<_>>(), more].concat())
}

fn status_of(release: &Release, default: &str) -> Value {
    let streams = (release.streams.iter())
        .map(|(name, (os, extensions))| json!({"name": name, "osImage": os, "osExtensionsImage": extensions}));
    json!({"defaultStream": default, "availableStreams": streams.collect::<Value>()})
}

fn metadata(build: &str, ami: &str) -> Value {
    let aws = json!({"regions": {"us-east-1": {"release": build, "image": ami}}});
    json!({"stream": "rhcos-5.0", "architectures": {"x86_64": {"images": {"aws": aws}}}})
}

fn config_map(name: &str, data: Value) -> Value {
    let metadata = json!({"namespace": "openshift-machine-config-operator", "name": name});
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
}

#[tokio::test(flavor = "multi_thread")]
async fn live_a_release_gives_a_catalog_and_boot_images() -> Result<()> {
    let (registry, front) = Registry::start_with_front(Auth::Basic).await?;
    let (work_dir, release) =
        (WorkDir::of(&registry), registry.push_release("5.0.0", BOTH, &[]).await?);
    let source = ["--release", &release.tagged];

    let printed = work_dir.run("streams -o json", &source).exits(0).json();
    assert_eq!(printed["kind"], "OSImageStream");
    assert_eq!(printed["status"], status_of(&release, "rhel-10"));
    let saved =
        work_dir.file("catalog.yaml", work_dir.run("streams -o yaml", &source).exits(0).stdout);
    assert_eq!(run("streams -o json -f", &[&saved]).exits(0).json(), printed);
    let table = run("streams -f", &[&saved]).exits(0).stdout;
    let row: Vec<_> = table.lines().nth(1).unwrap().split_whitespace().collect();
    assert_eq!(row, ["rhel-10", "yes", "yes", &release.streams["rhel-10"].0]);

    let ask = "boot-image --stream rhel-10 --arch amd64 --platform AWS --region";
    assert_eq!(work_dir.run(&format!("{ask} us-east-1"), &source).exits(0).stdout, "ami-rhel-10\n");
    let absent = work_dir.run(&format!("{ask} mars-1"), &source).exits(2);
    assert!(absent.stdout.is_empty() && absent.stderr.contains("have one: us-east-1"));

    // A partial answer is printed, but is no success.
    let (_, digest) = release.streams["rhel-9"].1.split_once('@').unwrap();
    front.inject(digest, Fault::Status(404));
    let partial = work_dir.run("streams", &source).exits(1);
    assert!(partial.stdout.contains("rhel-10") && !partial.stdout.contains("rhel-9"));
    assert!(partial.stderr.contains("rhel-9 is left out"), "{}", partial.stderr);
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn live_each_failure_names_the_file_or_option_at_fault() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let (work_dir, release) =
        (WorkDir::of(&registry), registry.push_release("5.0.0", BOTH, &[]).await?);
    let (ca, auth) = (work_dir.path("ca.crt"), work_dir.path("auth.json"));
    let (empty, damaged) = (work_dir.file("empty.json", "{}"), work_dir.file("damaged", PASSWORD));
    for (options, expected) in [
        (&["--authfile", &auth][..], "--ca-file"),
        (&["--ca-file", &ca, "--authfile", &empty], "--authfile"),
        (&["--ca-file", &ca, "--authfile", &damaged], "damaged: the pull secret is not JSON"),
        (&["--authfile", &auth, "--ca-file", &damaged], "damaged: the CA bundle"),
        (&["--authfile", &auth, "--mirrors", &damaged], "damaged: line 1"),
    ] {
        let failed = run("streams --release", &[&[&*release.tagged], options].concat()).exits(2);
        assert!(failed.stderr.contains(expected), "{}", failed.stderr);
        assert!(!failed.stderr.contains(PASSWORD) && failed.stdout.is_empty());
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn live_an_image_stream_and_the_legacy_pair_are_found_through_mirrors() -> Result<()> {
    let (source, front) = Registry::start_with_front(Auth::Basic).await?;
    let mirror = Registry::start(Auth::Basic).await?;
    let work_dir = WorkDir::of(&mirror);
    let (from, to) = (format!("{}/os", source.host()), format!("{}/copy", mirror.host()));
    let a = mirror.push("copy/images:a", &Image::os("a")).await?.replace(&to, &from);
    let b = mirror.push("copy/images:b", &Image::os("b")).await?.replace(&to, &from);
    let conf = format!("[[registry]]\nlocation = '{from}'\n[[registry.mirror]]\nlocation = '{to}'");
    let set = json!({
        "apiVersion": "config.openshift.io/v1", "kind": "ImageDigestMirrorSet", "metadata": {"name": "os"},
        "spec": {"imageDigestMirrors": [{"source": from, "mirrors": [to]}]},
    });
    let (conf, set) = (work_dir.file("registries.conf", conf), work_dir.file("set.json", set));
    let images = work_dir.file("images.json", image_stream("own", &[("rhel-coreos", &a)]));
    let pair = config_map("machine-config-osimageurl", json!({"baseOSContainerImage": b}));
    let pair = work_dir.file("pair.json", pair);

    for (options, default, image) in [
        (["--image-stream", &images, "--mirrors", &conf], "a", &a),
        (["--image-stream", &images, "--mirrors", &set], "a", &a),
        (["--image-stream", &images, "-f", &set], "a", &a),
        (["--discover", &format!("-f{pair}"), "-f", &set], "b", &b),
    ] {
        let only = json!([{"name": default, "osImage": image, "osExtensionsImage": image}]);
        let printed = work_dir.run("streams -o json", &options).exits(0).json();
        assert_eq!(printed["status"], json!({"defaultStream": default, "availableStreams": only}));
    }
    let both = ["--image-stream", &images, "-f", &pair, "-f", &set];
    assert!(work_dir.run("streams", &both).exits(1).stderr.contains("--default-stream"));
    let chosen = work_dir.run("streams -o json --default-stream b", &both).exits(0).json();
    assert_eq!(chosen["spec"]["defaultStream"], "b");
    assert!(front.take_log().is_empty());
    Ok(())
}

#[test]
fn of_several_files_the_one_about_the_stream_answers() {
    let work_dir = WorkDir(tempfile::tempdir().unwrap());
    let nine = work_dir.file("nine.json", metadata("9.8.1", "ami-9"));
    work_dir.file("ten.json", metadata("10.2.1", "ami-10"));
    let ask = |stream: &str, path: &str| {
        run(
            "boot-image --arch x86_64 --platform aws --region us-east-1",
            &["--stream", stream, "-f", path],
        )
    };
    assert_eq!(ask("rhel-10", &work_dir.path("")).exits(0).stdout, "ami-10\n");
    assert!(ask("centos-10", &work_dir.path("")).exits(2).stderr.contains("disagree"));
    let legacy = ask("rhel-10", &nine).exits(0);
    assert_eq!(legacy.stdout, "ami-9\n");
    assert!(legacy.stderr.contains("are of rhel-9, not rhel-10"));

    let mut fedora = metadata("41.1", "ami-f");
    fedora["stream"] = json!("stable");
    let fedora = work_dir.file("fedora.json", fedora);
    assert!(ask("rhel-10", &fedora).exits(0).stderr.contains("nothing in it says"));
    assert_eq!(ask("stable", &fedora).exits(0).stderr, "");
}

#[test]
fn a_catalog_that_is_missing_or_unused_says_why() {
    let work_dir = WorkDir(tempfile::tempdir().unwrap());
    let file = |api_version: &str, kind: &str, status: Value| {
        let metadata = json!({"name": "cluster"});
        work_dir.file(kind, json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "status": status}))
    };
    let off = json!({"type": "Ready", "status": "False", "reason": "FeatureGateOff", "message": "by the gate"});
    let off = file("osstream.dev/v1alpha1", "ClusterStreamCatalog", json!({"conditions": [off]}));
    assert!(run("streams -f", &[&off]).exits(2).stderr.contains("by the gate"));

    let status = json!({"availableStreams": [{"name": "old", "osImage": "image"}]});
    let left = file("machineconfiguration.openshift.io/v1", "OSImageStream", status);
    let listed = run("streams -f", &[&off, "-f", &left]).exits(0);
    assert!(listed.stderr.contains("gate is off"), "{}", listed.stderr);
    assert!(listed.stdout.split_whitespace().collect::<Vec<_>>().ends_with(&["no", "no", "image"]));
}

#[tokio::test(flavor = "multi_thread")]
async fn live_a_plan_takes_its_boot_images_from_the_release() -> Result<()> {
    let registry = Registry::start(Auth::Basic).await?;
    let (work_dir, release) =
        (WorkDir::of(&registry), registry.push_release("5.0.0", BOTH, &[]).await?);
    let object = |kind: &str, name: &str, spec: Value| {
        let metadata = json!({"namespace": "clusters", "name": name});
        json!({"apiVersion": "hypershift.openshift.io/v1beta1", "kind": kind, "metadata": metadata, "spec": spec})
    };
    let pool = json!({
        "clusterName": "shop", "replicas": 1, "platform": {"type": "AWS"},
        "release": {"image": release.tagged}, "osImageStream": {"name": "rhel-9"},
    });
    let from_release = ["--release", &release.tagged];
    for (region, options, expected) in [
        ("us-east-1", &from_release[..], &[][..]),
        ("eu-west-1", &from_release, &["no-boot-image"]),
        ("eu-west-1", &[], &["boot-image-unseen"]),
    ] {
        let cluster =
            object("HostedCluster", "shop", json!({"platform": {"aws": {"region": region}}}));
        let file = work_dir
            .file("cluster.json", json!([cluster, object("NodePool", "workers", pool.clone())]));
        let plan = work_dir
            .run("plan workers --to rhel-10 -o json", &[&["-f", &file], options].concat())
            .json();
        let ids = plan["plans"][0]["findings"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|f| f["id"].as_str());
        assert_eq!(ids.filter(|id| id.contains("boot-image")).collect::<Vec<_>>(), expected);
        assert!(expected != ["no-boot-image"] || plan["plans"][0]["verdict"] == "blocked");
    }
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn live_cluster_answers_for_itself_and_for_its_hosted_clusters() -> Result<()> {
    let plane = ControlPlane::start(Parts::ApiOnly).await?;
    let kubeconfig = plane.kubeconfig().display().to_string();
    let live = |words: &str| run(words, &["--kubeconfig", &kubeconfig]);
    let ask = "boot-image --stream rhel-10 --arch amd64 --platform aws --region us-east-1";
    assert!(live("streams").exits(2).stderr.contains("--release"));
    assert!(live(ask).exits(2).stderr.contains("lists no boot images"));

    let api = plane.api();
    for crd in
        osstream_api::crds::own().into_iter().chain(osstream_api::crds::machine_configuration())
    {
        api.apply(&json!(crd)).await?;
    }
    let namespace = json!({"name": "openshift-machine-config-operator"});
    api.apply(&json!({"apiVersion": "v1", "kind": "Namespace", "metadata": namespace})).await?;
    let streams = json!({"rhel-10": metadata("10.2.1", "ami-own")}).to_string();
    api.apply(&config_map("coreos-bootimages", json!({"streams": streams}))).await?;
    let status = |name: &str| {
        let image = format!("r.example/os@sha256:{}", "a".repeat(64));
        json!({"defaultStream": name, "availableStreams": [{"name": name, "osImage": image, "osExtensionsImage": image}]})
    };
    api.apply_yaml(
        "{apiVersion: machineconfiguration.openshift.io/v1, kind: OSImageStream, \
          metadata: {name: cluster}, spec: {defaultStream: rhel-9}}\n---\n\
         {apiVersion: osstream.dev/v1alpha1, kind: StreamCatalog, \
          metadata: {namespace: default, name: shop}, spec: {releaseImage: r.example/release}}",
    )
    .await?;
    let mut hosted = status("rhel-10");
    hosted["bootImages"] = json!({"rhel-10": metadata("10.2.1", "ami-hosted")});
    let catalog = Kind::new("machineconfiguration.openshift.io/v1", "osimagestreams");
    api.patch_status(catalog, "cluster", &status("rhel-9")).await?;
    api.patch_status(HOSTED_CATALOG, "default/shop", &hosted).await?;

    assert_eq!(live("streams -o json").exits(0).json()["status"], status("rhel-9"));
    assert_eq!(live("streams -o json --cluster shop").exits(0).json()["status"], status("rhel-10"));
    assert!(live("streams --cluster other").exits(2).stderr.contains("default/shop"));
    assert_eq!(live(ask).exits(0).stdout, "ami-own\n");
    assert_eq!(live(&format!("{ask} --cluster shop")).exits(0).stdout, "ami-hosted\n");
    Ok(())
}

#[tokio::test(flavor = "multi_thread")]
async fn live_plan_and_its_snapshot_use_the_hosted_clusters_catalog() -> Result<()> {
    let lab = Lab::start(Options::default()).await?;
    lab.add_pool(&manifest::node_pool("workers", 1)).await?;
    let api = lab.management();
    for crd in osstream_api::crds::own() {
        api.apply(&json!(crd)).await?;
    }
    api.apply_yaml(
        "{apiVersion: osstream.dev/v1alpha1, kind: StreamCatalog, \
          metadata: {namespace: clusters, name: demo}, spec: {releaseImage: r.example/release}}",
    )
    .await?;
    let status = json!({
        "release": {"image": "r.example/release", "version": "5.0.0"},
        "bootImages": {"rhel-9": metadata("9.8.1", "ami-9")},
    });
    api.patch_status(HOSTED_CATALOG, "clusters/demo", &status).await?;

    let kubeconfig = lab.management_plane().kubeconfig().display().to_string();
    let work_dir = WorkDir(tempfile::tempdir()?);
    let saved = work_dir.path("cluster.snapshot");
    run("snapshot", &[&saved, "--kubeconfig", &kubeconfig]).exits(0);
    for source in [["--kubeconfig", &kubeconfig], ["-f", &saved]] {
        let plan = run("plan workers --to rhel-10", &source).exits(1).stdout;
        assert!(plan.contains("no-boot-image"), "{plan}");
    }
    Ok(())
}
