//! How each kind of node class names its OS, and what else in it stops working on another.

use serde_json::{Value, json};

use crate::finding::{Finding, Severity};
use crate::model::json::{items, text};
use crate::model::karpenter::words_in_user_data;
use crate::model::{KarpenterObject, Name, labels};
use crate::pool::rules::groups::{NODE_CLASS, UNPINNED};
use crate::pool::{Request, UsageError};
use crate::profile::{Cgroup, Os, Runtime, Trait};

/// Each OS of an EC2NodeClass, with the family in its alias, and its `amiFamily`.
const EC2: [[&str; 3]; 6] = [
    ["al2", "al2", "AL2"],
    ["al2023", "al2023", "AL2023"],
    ["bottlerocket", "bottlerocket", "Bottlerocket"],
    ["windows-2019", "windows2019", "Windows2019"],
    ["windows-2022", "windows2022", "Windows2022"],
    ["windows-2025", "windows2025", "Windows2025"],
];

/// Each OS of an AKSNodeClass, with its `imageFamily`.
const AKS: [[&str; 2]; 3] = [
    ["ubuntu-22.04", "Ubuntu2204"],
    ["ubuntu-24.04", "Ubuntu2404"],
    ["azurelinux-3", "AzureLinux"],
];

fn alias(class: &Value) -> Option<&str> {
    class["spec"]["amiSelectorTerms"][0]["alias"].as_str()
}

pub(super) fn stream_of_alias(alias: &str) -> Option<&'static str> {
    let (family, _) = alias.split_once('@')?;
    EC2.into_iter().find(|row| row[1] == family).map(|row| row[0])
}

/// The OS that a class launches, where it tells. That of AKS's families without a version depends
/// on Kubernetes' version.
pub(super) fn stream(class: &Value) -> Option<Name> {
    let spec = &class["spec"];
    let by_family = || EC2.into_iter().find(|row| spec["amiFamily"] == row[2]).map(|row| row[0]);
    let of_aks = || AKS[..2].iter().find(|row| spec["imageFamily"] == row[1]).map(|row| row[0]);
    let named = alias(class).and_then(stream_of_alias).or_else(by_family).or_else(of_aks);
    named.map(Name::from).or_else(|| text(&class["metadata"]["annotations"][labels::STREAM]))
}

pub(super) fn has_image(class: &Value, image: &str) -> bool {
    items(&class["spec"]["amiSelectorTerms"]).any(|term| *term == selector_term(image))
        || class["metadata"]["annotations"][labels::IMAGE] == image
}

fn selector_term(image: &str) -> Value {
    match image {
        _ if image.contains('@') => json!({"alias": image}),
        _ if image.starts_with("ami-") => json!({"id": image}),
        _ if image.starts_with('/') => json!({"ssmParameter": image}),
        _ => json!({"name": image}),
    }
}

/// The merge patch that gives a copy of the class the target.
pub(super) fn retarget(class: &KarpenterObject, request: &Request) -> Result<Value, UsageError> {
    let (object, to) = (&class.object, request.to);
    let stream = Some(to).filter(|to| request.image != Some(to));
    let unknown = |known: Vec<&str>| {
        let fix = format!("give --to one of: {}", known.join(", "));
        UsageError::new(format!("{object} cannot launch {to:?}"), fix)
    };
    let spec = match &*object.kind {
        "EC2NodeClass" => {
            let named = stream.map(|to| EC2.into_iter().find(|row| row[0] == to));
            let named = named.map(|row| row.ok_or_else(|| unknown(EC2.map(|row| row[0]).into())));
            ec2(class, named.transpose()?, request.image)?
        }
        "AKSNodeClass" if request.image.is_some() => {
            let cause = format!("{object} has no field for an image's version");
            return Err(UsageError::new(cause, "give --to in place of --image"));
        }
        "AKSNodeClass" => match AKS.into_iter().find(|row| row[0] == to) {
            Some([_, family]) => json!({"imageFamily": family}),
            None => return Err(unknown(AKS.map(|row| row[0]).into())),
        },
        _ => json!({}),
    };
    let stream = stream.map(Name::from).or_else(|| self::stream(&class.manifest));
    let annotations = json!({labels::STREAM: stream, labels::IMAGE: request.image});
    Ok(json!({"metadata": {"annotations": annotations}, "spec": spec}))
}

fn ec2(
    class: &KarpenterObject,
    os: Option<[&str; 3]>,
    image: Option<&str>,
) -> Result<Value, UsageError> {
    let (object, old_family) = (&class.object, &class.manifest["spec"]["amiFamily"]);
    let image = match (image, os) {
        (Some(image), _) => image.to_owned(),
        (None, Some([_, family, _])) if alias(&class.manifest).is_some() => {
            format!("{family}@latest")
        }
        _ => {
            let cause = format!("{object} names its own AMIs, and osstream cannot tell the next");
            return Err(UsageError::new(
                cause,
                "add --image, with an AMI or an alias such as al2023@v20260817",
            ));
        }
    };
    let of_alias = stream_of_alias(&image);
    if image.contains('@') && (of_alias.is_none() || os.is_some_and(|os| Some(os[0]) != of_alias)) {
        let cause =
            format!("the alias {image:?} is not one of {}", os.map_or("a known OS", |os| os[0]));
        return Err(UsageError::new(cause, "write it as FAMILY@VERSION, such as al2023@v20260817"));
    }
    let present = stream(&class.manifest);
    let wanted = of_alias.or(os.map(|os| os[0])).or(present.as_deref());
    let family = EC2.into_iter().find(|row| Some(row[0]) == wanted).map(|row| row[2]);
    let family = match old_family.as_str() {
        Some("Custom") => Some("Custom"),
        None if of_alias.is_some() => None,
        _ => family,
    };
    Ok(json!({"amiSelectorTerms": [selector_term(&image)], "amiFamily": family}))
}

/// Joins two merge patches. Applying one to the other would drop its nulls.
pub(super) fn add_to_patch(patch: &mut Value, more: &Value) {
    match (patch, more) {
        (Value::Object(fields), Value::Object(more)) => more
            .iter()
            .for_each(|(key, it)| add_to_patch(fields.entry(key).or_insert(Value::Null), it)),
        (patch, more) => patch.clone_from(more),
    }
}

struct Hazard {
    when: fn(&Os) -> bool,
    words: &'static [&'static str],
    severity: Severity,
    /// It completes a sentence about one of the words.
    claim: &'static str,
}

const fn hazard(
    when: fn(&Os) -> bool,
    words: &'static [&'static str],
    claim: &'static str,
) -> Hazard {
    Hazard { when, words, severity: Severity::Blocker, claim }
}

const fn doubt(
    when: fn(&Os) -> bool,
    words: &'static [&'static str],
    claim: &'static str,
) -> Hazard {
    Hazard { severity: Severity::Warning, ..hazard(when, words, claim) }
}

fn has_containerd_2(os: &Os) -> bool {
    os.runtime == Some(Runtime::Containerd { major: 2 })
}

static USER_DATA: [Hazard; 10] = [
    hazard(
        |os| os.has(Trait::Bottlerocket),
        &["#!", "MIME-Version", "#cloud-config", "node.eks.aws"],
        "but Bottlerocket reads only TOML, so no node would join",
    ),
    hazard(|os| !os.has(Trait::Bottlerocket), &["[settings"], "which only Bottlerocket reads"),
    hazard(
        |os| os.has(Trait::Nodeadm),
        &["/etc/eks/bootstrap.sh"],
        "which only fails there, so no node would join",
    ),
    hazard(
        |os| os.has(Trait::Nodeadm),
        &["--kubelet-extra-args", "kubelet-config.json"],
        "which the kubelet no longer reads; use a NodeConfig or spec.kubelet",
    ),
    doubt(|os| os.has(Trait::Nodeadm), &["amazon-linux-extras", "python2"], "which is gone"),
    doubt(|os| os.has(Trait::NoDocker), &["docker"], "but there is no Docker"),
    doubt(|os| os.has(Trait::PredictableInterfaces), &["eth0"], "which is named ens5 there"),
    doubt(
        |os| os.cgroup != Some(Cgroup::V1),
        &["unified_cgroup_hierarchy=0"],
        "and from Kubernetes 1.35 the kubelet refuses cgroup v1",
    ),
    hazard(
        has_containerd_2,
        &["io.containerd.runc.v1", "io.containerd.runtime.v1.linux", "cri-containerd-"],
        "which containerd 2 has removed",
    ),
    doubt(has_containerd_2, &["io.containerd.grpc.v1.cri"], "which containerd 2 has renamed"),
];

/// What stops working in `copy`, the class `old` on the OS `to`.
pub(super) fn hazards(
    old: &KarpenterObject,
    copy: &Value,
    from: Option<&str>,
    to: &str,
) -> Vec<Finding> {
    let (object, was, will_be) = (&old.object, from.map(Os::of_stream), Os::of_stream(to));
    let is_new = |holds: fn(&Os) -> bool| holds(will_be) && !was.is_some_and(holds);
    let fix = "Give the copy other user data with --patch FILE, which holds `spec: {userData: …}`.";
    let words = words_in_user_data(copy);
    let in_user_data = USER_DATA.iter().filter(|it| is_new(it.when)).filter_map(|hazard| {
        let word = words.iter().find(|word| hazard.words.contains(word))?;
        let message = format!("On {to}, the user data of {object} has {word}, {}.", hazard.claim);
        Some(NODE_CLASS.finding(message, fix).with_severity(hazard.severity))
    });
    let mut findings: Vec<_> = in_user_data.collect();
    let sizes =
        |device| items(&copy["spec"]["blockDeviceMappings"]).any(|it| it["deviceName"] == device);
    if is_new(|os| os.has(Trait::Bottlerocket)) && sizes("/dev/xvda") && !sizes("/dev/xvdb") {
        findings.push(NODE_CLASS.finding(
            format!("{object} sizes only /dev/xvda, but Bottlerocket keeps pods on /dev/xvdb."),
            "Give the copy both in spec.blockDeviceMappings, with --patch FILE.",
        ));
    }
    let is_latest = |class| alias(class).is_some_and(|it| it.ends_with("@latest"));
    if is_latest(copy) && !is_latest(&old.manifest) && !to.starts_with("windows") {
        let message = format!("{object} pins its image, but its copy takes the latest of {to}.");
        findings.push(UNPINNED.finding(message, UNPINNED.remedy));
    }
    findings.into_iter().map(|finding| finding.about([object.clone()])).collect()
}
