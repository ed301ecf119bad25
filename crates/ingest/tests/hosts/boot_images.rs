//! Looking up boot images, and refusing a target that has none.

use std::collections::BTreeSet;

use osstream_core::boot_image::{BootImages, Query};
use osstream_skip::shared;
use serde_json::{Value, json};

use crate::{NOTHING, check, findings, ids, node, node_pool, object, with};

const RELEASE: &str = "r.example/ocp/release:5.0.1-multi";

fn metadata(build: &str, regions: &[&str]) -> Value {
    let ami = |region: &&str| {
        (region.to_string(), json!({"release": build, "image": format!("ami-{region}")}))
    };
    let regions = json!({"regions": Value::from_iter(regions.iter().map(ami))});
    let urn = json!({"publisher": "p", "offer": "o", "sku": "s", "version": build});
    json!({"stream": "rhcos-5.0", "architectures": {
        "x86_64": {
            "images": {"aws": regions, "gcp": {"project": "p", "name": "n", "release": build}},
            "rhel-coreos-extensions": {"marketplace": {"azure": {"no-purchase-plan": {"hyperVGen1": urn}}}},
        },
        "ppc64le": {"images": {"powervs": {"regions": {"eu-gb": {"url": "u", "release": build}}}}},
    }})
}

fn config_map(version: &str, regions: &[&str]) -> Value {
    let streams = json!({"rhel-9": metadata("9.8.1", &["east", "west"]), "rhel-10": metadata("10.2.1", regions)});
    json!({
        "apiVersion": "v1", "kind": "ConfigMap",
        "metadata": {"namespace": "openshift-machine-config-operator", "name": "coreos-bootimages"},
        "data": {"releaseVersion": version, "streams": streams.to_string()},
    })
}

/// A pool of release 5.0.1 in this region, with these lists of boot images.
fn cluster(region: &str, spec: Value, lists: &[Value]) -> Vec<Value> {
    let platform = json!({"platform": {"aws": {"region": region}}});
    let cluster = object("hypershift.openshift.io/v1beta1", "HostedCluster", "shop", platform);
    let cluster = with(cluster, json!({"metadata": {"namespace": "clusters"}}));
    let pool =
        with(node_pool(&[]), json!({"spec": with(json!({"release": {"image": RELEASE}}), spec)}));
    [cluster, pool, node()].into_iter().chain(lists.iter().cloned()).collect()
}

#[test]
fn a_target_without_an_image_in_the_region_is_refused() {
    let lists = [config_map("5.0.1", &["east"])];
    assert_eq!(ids(&cluster("east", json!({}), &lists)), NOTHING);
    let [finding] = &findings(&cluster("west", json!({}), &lists))[..] else { panic!() };
    assert!(finding.blocks());
    assert_eq!(
        finding.message,
        "In release 5.0.1, there is no boot image of rhel-10 x86_64 aws for region \"west\"; \
         regions that have one: east."
    );
}

#[test]
fn each_platform_is_looked_up_as_hypershift_does() {
    let lists = [config_map("5.0.1", &["east"])];
    let azure = |marketplace: Value| json!({"type": "Azure", "azure": {"image": {"azureMarketplace": marketplace}}});
    for (region, arch, platform, expected) in [
        ("west", "amd64", json!({"aws": {"ami": "ami-own"}}), &[][..]),
        ("east", "arm64", json!({}), &["no-boot-image"]),
        ("east", "amd64", json!({"aws": {"imageType": "Windows"}}), &["boot-image-unseen"]),
        ("west", "amd64", json!({"type": "GCP"}), &[]),
        ("west", "amd64", azure(json!({})), &["no-boot-image"]),
        ("west", "amd64", azure(json!({"imageGeneration": "Gen1"})), &[]),
        ("west", "amd64", json!({"type": "KubeVirt"}), &["no-boot-image"]),
        ("west", "amd64", json!({"type": "Agent"}), &[]),
        ("lon", "ppc64le", json!({"type": "PowerVS"}), &[]),
        ("mad", "ppc64le", json!({"type": "PowerVS"}), &["no-boot-image"]),
    ] {
        let spec = json!({"arch": arch, "platform": platform});
        assert_eq!(ids(&cluster(region, spec.clone(), &lists)), expected, "{spec}");
    }
}

#[test]
fn only_the_list_of_the_pools_own_release_counts() {
    let catalog = |release: Value| {
        let status =
            json!({"release": release, "bootImages": {"rhel-10": metadata("10.2.1", &["east"])}});
        let catalog = object("osstream.dev/v1alpha1", "StreamCatalog", "shop", json!({}));
        with(catalog, json!({"metadata": {"namespace": "clusters"}, "status": status}))
    };
    let management = config_map("5.1.0", &["west"]);
    for (lists, expected) in [
        (vec![], "boot-image-unseen"),
        (vec![management.clone()], "boot-image-unseen"),
        (vec![config_map("4.22.0", &[])], "boot-image-unseen"),
        (
            vec![with(config_map("5.0.1", &[]), json!({"data": {"streams": "{"}}))],
            "boot-image-unseen",
        ),
        (vec![config_map("5.0.1", &["east"]), management.clone()], "no-boot-image"),
        (vec![management, catalog(json!({"version": "5.0.1"}))], "no-boot-image"),
        (vec![catalog(json!({"image": format!("{RELEASE}@sha256:0")}))], "no-boot-image"),
    ] {
        assert_eq!(ids(&cluster("west", json!({}), &lists)), [expected], "{lists:?}");
    }
}

#[test]
fn plain_metadata_counts_for_the_stream_that_it_describes() {
    let objects = json!(cluster("west", json!({}), &[])).to_string();
    let (nine, ten) =
        (metadata("9.8.1", &["west"]).to_string(), metadata("10.2.1", &["east"]).to_string());
    let files = [("cluster.json", &*objects), ("9.json", &nine), ("10.json", &ten)];
    for (count, expected) in [(2, "boot-image-unseen"), (3, "no-boot-image")] {
        let source = osstream_ingest::load_text(&files[..count]).unwrap();
        let [snapshot] = &source.clusters[..] else { panic!("one cluster") };
        assert_eq!(check(snapshot, "worker", "rhel-10")[0].id, expected);
    }
}

/// Every identifier in a document, found by the names of fields alone.
fn identifiers(value: &Value, found: &mut BTreeSet<String>) {
    let field = |name: &str| value[name].as_str().unwrap_or_default();
    if value["sku"].is_string() {
        found.insert(["publisher", "offer", "sku", "version"].map(field).join(":"));
    } else if value["project"].is_string() {
        found.insert(format!("projects/{}/global/images/{}", field("project"), field("name")));
    } else {
        let names = ["digest-ref", "image", "url", "location"];
        found.extend(names.map(field).into_iter().find(|id| !id.is_empty()).map(str::to_owned));
    }
    value.as_object().into_iter().flatten().for_each(|(_, inner)| identifiers(inner, found));
}

#[test]
fn every_published_boot_image_resolves() {
    let (Some(config_maps), Some(plain)) = (shared("data/bootimages"), shared("data/streams"))
    else {
        return;
    };
    let objects = osstream_ingest::load_raw(&[config_maps, plain], &|_| true).unwrap();
    assert_eq!(objects.len(), 8);
    let mut total = 0;
    for object in objects {
        let images =
            BootImages::from_object(object["kind"].as_str().unwrap(), &object).unwrap().unwrap();
        let parsed =
            |key: &str| object["data"][key].as_str().map(|t| serde_json::from_str(t).unwrap());
        let (legacy, streams): (Option<Value>, Option<Value>) =
            (parsed("stream"), parsed("streams"));
        let named = streams.iter().flat_map(|streams| streams.as_object().unwrap());
        let named = named.map(|(name, document)| (Some(name.as_str()), document));
        for (stream, document) in named.chain([(None, legacy.as_ref().unwrap_or(&object))]) {
            let mut expected = BTreeSet::new();
            identifiers(document, &mut expected);
            let resolve = |image: &osstream_core::boot_image::BootImage| {
                let query = Query {
                    stream,
                    architecture: &image.architecture,
                    platform: &image.platform,
                    region: image.region.as_deref(),
                    variant: Some(&*image.variant).filter(|_| !image.usual),
                };
                images.find(query).unwrap().id.clone()
            };
            let resolved: BTreeSet<_> =
                images.document(stream).unwrap().images.iter().map(resolve).collect();
            assert_eq!(resolved, expected);
            total += expected.len();
        }
    }
    eprintln!("{total} boot images resolved");
}
