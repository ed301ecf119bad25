//! The other objects through which a cluster configures its hosts.

use osstream_core::checks::hazards::scan;
use osstream_core::model::host::{Medium, Setting};
use osstream_encoding::text::without_bom;
use serde_json::Value;

use super::facts::{Facts, Reach};
use super::{items, text};

const BOOT_STREAM: &str = "machineconfiguration.openshift.io/osstream";

/// Keys of an NMState document whose values name interfaces.
const INTERFACE_KEYS: [&str; 6] =
    ["name", "base-iface", "next-hop-interface", "port", "ports", "slaves"];

/// A MachineOSConfig. That it exists matters even where it shows no hazard.
pub(super) fn layered_image(value: &Value) -> Option<Facts> {
    let spec = &value["spec"];
    // v1alpha1 has the list one level down.
    let files = items(&spec["containerFile"]).chain(items(&spec["buildInputs"]["containerFile"]));
    let content = lines(files.map(|file| without_bom(&text(&file["content"])).to_owned()));
    Some(Facts {
        reach: Reach::Pool(text(&spec["machineConfigPool"]["name"])),
        settings: vec![scan(Medium::Containerfile, "spec.containerFile", &content)],
        ..Facts::default()
    })
}

/// OpenShift's own `Node`, named `cluster`.
pub(super) fn node_config(value: &Value) -> Option<Facts> {
    let mode = text(&value["spec"]["cgroupMode"]);
    Facts::of_one(Reach::Cluster, scan(Medium::CgroupMode, "spec.cgroupMode", &mode))
}

/// A MachineSet of the Machine API. Its user-data Secret names the pool that its machines join.
pub(super) fn machine_set(value: &Value) -> Option<Facts> {
    let stream = value["metadata"]["labels"][BOOT_STREAM].as_str()?;
    let secret = &value["spec"]["template"]["spec"]["providerSpec"]["value"]["userDataSecret"];
    let pool = secret["name"].as_str().and_then(|name| name.split_once("-user-data"));
    Facts::of_one(
        Reach::Pool(pool.map_or("worker", |(pool, _)| pool).into()),
        Setting::new(Medium::BootStream, BOOT_STREAM).with_values([stream]),
    )
}

pub(super) fn runtime_class(value: &Value) -> Option<Facts> {
    Facts::of_one(
        Reach::NodeLabels(value["scheduling"]["nodeSelector"].clone()),
        Setting::new(Medium::RuntimeHandler, "handler").with_values(value["handler"].as_str()),
    )
}

pub(super) fn network_policy(value: &Value) -> Option<Facts> {
    let mut found = Vec::new();
    interface_lines("", &value["spec"]["desiredState"], &mut found);
    Facts::of_one(
        Reach::NodeLabels(value["spec"]["nodeSelector"].clone()),
        scan(Medium::Interfaces, "spec.desiredState", &lines(found)),
    )
}

fn interface_lines(key: &str, value: &Value, found: &mut Vec<String>) {
    match value {
        Value::Object(_) if value["state"] == "absent" => {}
        Value::Object(fields) => {
            // For an interface that is matched by its address, `name` is only a label.
            let by_name = value["identifier"].as_str().is_none_or(|by| by == "name");
            for (key, field) in fields.iter().filter(|(key, _)| by_name || *key != "name") {
                interface_lines(key, field, found);
            }
        }
        Value::Array(list) => list.iter().for_each(|item| interface_lines(key, item, found)),
        Value::String(word) if INTERFACE_KEYS.contains(&key) => found.push(format!("name: {word}")),
        Value::String(word) if key == "type" || key == "driver" => {
            found.push(format!("{key}: {word}"));
        }
        _ => {}
    }
}

/// The interfaces that a node has now. Only their types and drivers are scanned, since every
/// interface has a name.
pub(super) fn network_state(value: &Value) -> Option<Facts> {
    let interfaces = items(&value["status"]["currentState"]["interfaces"]);
    let in_use = interfaces.filter(|interface| interface["state"] != "down");
    let found =
        in_use.map(|i| format!("type: {}\ndriver: {}", text(&i["type"]), text(&i["driver"])));
    Facts::of_one(
        Reach::Node(text(&value["metadata"]["name"])),
        scan(Medium::Interfaces, "status.currentState", &lines(found)),
    )
}

pub(super) fn sriov_policy(value: &Value) -> Option<Facts> {
    let nics = &value["spec"]["nicSelector"];
    let card = format!("pci: {}_{}", text(&nics["vendor"]), text(&nics["deviceID"])).to_lowercase();
    let names = items(&nics["pfNames"]).map(|name| format!("name: {}", text(name)));
    Facts::of_one(
        Reach::NodeLabels(value["spec"]["nodeSelector"].clone()),
        scan(Medium::Interfaces, "spec.nicSelector", &lines(names.chain([card]))),
    )
}

pub(super) fn local_volume(value: &Value) -> Option<Facts> {
    let classes = items(&value["spec"]["storageClassDevices"]);
    let paths = classes.flat_map(|class| items(&class["devicePaths"])).map(text);
    Facts::of_one(
        Reach::NodeTerms(value["spec"]["nodeSelector"].clone()),
        scan(Medium::DevicePath, "devicePaths", &lines(paths)),
    )
}

/// A Module of Kernel Module Management. One with only a device plugin loads nothing.
pub(super) fn kernel_module(value: &Value) -> Option<Facts> {
    let loader = value["spec"]["moduleLoader"].get("container")?;
    let patterns = items(&loader["kernelMappings"]).filter_map(|mapping| {
        let literal = mapping["literal"].as_str().filter(|kernel| !kernel.is_empty());
        let regexp = mapping["regexp"].as_str().filter(|regexp| !regexp.is_empty());
        literal.map(|kernel| format!("^{kernel}$")).or(regexp.map(str::to_owned))
    });
    Some(Facts {
        reach: Reach::NodeLabels(value["spec"]["selector"].clone()),
        settings: vec![
            Setting::new(Medium::KernelMappings, "kernelMappings").with_values(patterns),
        ],
        ..Facts::default()
    })
}

fn lines(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join("\n")
}
