//! MachineConfigs and ContainerRuntimeConfigs, alone or inside a NodePool's ConfigMap.

use osstream_core::checks::hazards::{is_examined, scan};
use osstream_core::model::Name;
use osstream_core::model::host::{CRIO_DROP_INS, Medium, RUNTIME_CHOICE, Setting};
use osstream_core::text::digest;
use osstream_encoding::text::{searchable, without_bom};
use osstream_machine_config::{crio, ignition};
use serde_json::Value;

use super::facts::{Facts, Reach, unread};
use super::{items, text};

const GENERATED: &str = "machineconfiguration.openshift.io/generated-by-controller-version";
const OVERRIDDEN: &str = "machineconfiguration.openshift.io/os-image-url-overridden";

/// The name under which a worker's ContainerRuntimeConfig is merged.
const RUNTIME_DOCUMENT: &str = "99-worker-generated-containerruntime";

/// Any ConfigMap may have a key `config`, so one that is not YAML is no error. It is reported
/// if a pool names it.
pub(super) fn config_map(value: &Value) -> Option<Facts> {
    let Some(text_of_config) = value["data"]["config"].as_str() else { return tuning(value) };
    let mut all = Facts::default();
    let mut documents = Vec::new();
    let mut damaged = false;
    // HyperShift skips a damaged document and still finds runc in the others.
    for part in text_of_config.split("\n---") {
        match crate::read::documents(part) {
            Ok(found) => documents.extend(found),
            Err(_) => damaged = true,
        }
    }
    if damaged || !documents.iter().any(|document| document["kind"].is_string()) {
        all.settings.push(unread("data.config", "it is not YAML of Kubernetes objects"));
    }
    for document in &documents {
        let (facts, name) = match document["kind"].as_str() {
            Some("MachineConfig") => {
                (Some(machine_config(document)), text(&document["metadata"]["name"]))
            }
            Some("ContainerRuntimeConfig") => (runtime_config(document), RUNTIME_DOCUMENT.into()),
            _ => continue,
        };
        let Some(facts) = facts else { continue };
        all.selects_runc |= facts.selects_runc;
        all.fips |= facts.fips;
        let settings = facts.settings.into_iter();
        all.settings.extend(settings.map(|s| Setting { document: name.as_str().into(), ..s }));
    }
    Some(Facts { digests: Some(documents.iter().map(digest_of).collect()), ..all })
}

/// A ConfigMap for a NodePool's `tuningConfig`. The Node Tuning Operator makes a MachineConfig from
/// a PerformanceProfile, or from a Tuned that asks for one. It applies any other to running hosts.
fn tuning(value: &Value) -> Option<Facts> {
    let documents = crate::read::documents(value["data"]["tuning"].as_str()?).ok()?;
    let needs_reboot = |document: &&Value| {
        document["kind"] == "PerformanceProfile"
            || items(&document["spec"]["recommend"]).any(|it| it["machineConfigLabels"].is_object())
    };
    let digests = documents.iter().filter(needs_reboot).map(digest_of).collect();
    Some(Facts { digests: Some(digests), ..Facts::default() })
}

fn digest_of(document: &Value) -> Name {
    let mut sorted = document.clone();
    sorted.sort_all_objects();
    digest(&sorted.to_string()).into()
}

pub(super) fn runtime_config(value: &Value) -> Option<Facts> {
    let runtime = value["spec"]["containerRuntimeConfig"]["defaultRuntime"].as_str();
    let runtime = runtime.filter(|runtime| !runtime.is_empty())?;
    Some(Facts {
        reach: Reach::Pools(value["spec"]["machineConfigPoolSelector"].clone()),
        selects_runc: runtime == "runc",
        settings: vec![Setting::new(Medium::File, RUNTIME_CHOICE).with_values([runtime])],
        ..Facts::default()
    })
}

pub(super) fn machine_config(value: &Value) -> Facts {
    let (metadata, spec) = (&value["metadata"], &value["spec"]);
    let mut settings = match ignition::read(&spec["config"]) {
        Ok(config) => files_and_units(&config),
        Err(why) => vec![unread("spec.config", why)],
    };
    let arguments: Vec<String> = items(&spec["kernelArguments"]).map(text).collect();
    let arguments = arguments.iter().flat_map(|several| several.split_whitespace());
    settings.extend(
        (arguments.map(|argument| scan(Medium::KernelArgument, "spec.kernelArguments", argument)))
            .filter(|setting| !setting.marks.is_empty()),
    );
    settings.extend(image_overrides(metadata, spec));
    Facts {
        labels: (metadata["labels"].as_object().into_iter().flatten())
            .map(|(key, value)| (key.clone(), text(value)))
            .collect(),
        stock: items(&metadata["ownerReferences"]).any(|owner| owner["kind"] == "ControllerConfig"),
        // Every config that the operator writes has files, units or at least Ignition's version.
        stripped: spec["config"].as_object().is_none_or(|config| config.is_empty())
            && is_generated(metadata)
            && items(&spec["kernelArguments"]).next().is_none(),
        fips: text(&spec["fips"]) == "true",
        settings,
        ..Facts::default()
    }
}

fn is_generated(metadata: &Value) -> bool {
    !metadata["annotations"][GENERATED].is_null()
        || text(&metadata["name"]).starts_with("rendered-")
}

fn image_overrides(metadata: &Value, spec: &Value) -> Vec<Setting> {
    if text(&metadata["annotations"][OVERRIDDEN]) == "true" {
        return vec![Setting::new(Medium::ImageOverride, "the osImageURL of one of its sources")];
    }
    (["osImageURL", "baseOSExtensionsContainerImage"].into_iter())
        .filter(|field| !is_generated(metadata) && !text(&spec[field]).is_empty())
        .map(|field| Setting::new(Medium::ImageOverride, format!("spec.{field}")))
        .collect()
}

fn files_and_units(config: &ignition::Config) -> Vec<Setting> {
    let units =
        config.units.iter().map(|unit| scan(Medium::Unit, &unit.name, without_bom(&unit.body)));
    let others = (config.refers_to_others)
        .then(|| unread("ignition.config", "it takes in configs from elsewhere"));
    config.files.iter().map(file).chain(units).chain(others).collect()
}

fn file(file: &ignition::File) -> Setting {
    let body = searchable(file.body.as_deref().unwrap_or_default());
    let mut setting = Setting { appends: file.appends, ..scan(Medium::File, &file.path, &body) };
    if let Err(why) = file.body {
        setting.unread = is_examined(&file.path).then(|| why.to_string());
    } else if file.path.starts_with(CRIO_DROP_INS) {
        match crio::default_runtime(&body) {
            Ok(runtime) => setting = setting.with_values(runtime),
            Err(why) => setting.unread = Some(why.to_string()),
        }
    }
    setting
}
