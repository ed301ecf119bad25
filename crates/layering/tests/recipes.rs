//! Identities, Containerfiles and command lines.

use std::collections::BTreeSet;

use osstream_layering::{Access, Architecture, Error, ImageName, Recipe, Site};
use serde_json::{Value, json};

const OWN: &str = "FROM configs AS final\nRUN dnf install -y tmux";

fn image(name: &str, digit: char) -> String {
    format!("r.example/os/{name}@sha256:{}", digit.to_string().repeat(64))
}

/// The usual inputs, with these fields of the two specs replaced.
fn recipe(rendered: Value, request: Value, architectures: &str) -> Result<Recipe, Error> {
    let with = |mut usual: Value, changes: Value| {
        usual.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        usual
    };
    let images = json!({"osImageURL": image("base", 'a'), "baseOSExtensionsContainerImage": image("rpms", 'b')});
    let usual = json!({
        "machineConfigPool": {"name": "worker"}, "imageBuilder": {"imageBuilderType": "Job"},
        "renderedImagePushSpec": "r.example/me/os:latest", "renderedImagePushSecret": {"name": "push"},
        "containerFile": [{"content": OWN}],
    });
    Recipe::new(
        &serde_json::from_value(with(images, rendered)).unwrap(),
        &serde_json::from_value(with(usual, request)).unwrap(),
        &Architecture::list(architectures)?,
    )
}

fn id(rendered: Value, request: Value) -> String {
    recipe(rendered, request, "amd64").unwrap().id()
}

fn content(text: &str) -> Value {
    json!({"containerFile": [{"content": text}]})
}

fn everything() -> Value {
    json!({"extensions": ["usbguard", "kerberos"], "kernelType": "realtime"})
}

/// These values are in clusters. A release that changes one reboots their pools.
#[test]
fn identities_never_change() {
    assert_eq!(id(json!({}), json!({})), "3f4fda7cb3804c064a0665b4d261f9ba");
    assert_eq!(id(everything(), json!({})), "5370ed42b7a547511c846e0912f3bd8e");
    let both = recipe(json!({}), json!({}), "arm64, x86_64").unwrap();
    assert_eq!(both.id(), "0f8e7720b470035d7562ad4f67389694");
    let push = ImageName::parse("push", "r.example:5000/me/os:latest").unwrap();
    assert_eq!(
        both.target(&push).as_str(),
        "r.example:5000/me/os:osstream-0f8e7720b470035d7562ad4f67389694"
    );
}

#[test]
fn what_stays_out_of_the_image_stays_out_of_the_identity() {
    let (none, usual) = (|| json!({}), id(json!({}), json!({})));
    let other_architecture = json!({"containerfileArch": "ARM64", "content": "RUN true"});
    for (rendered, request) in [
        (json!({"config": {"passwd": {"users": [{"name": "core"}]}}, "fips": true}), none()),
        (json!({"kernelArguments": ["nosmt"], "kernelType": "default", "extensions": []}), none()),
        (json!({"baseOSExtensionsContainerImage": image("rpms", 'c')}), none()),
        (none(), json!({"machineConfigPool": {"name": "worker-canary"}})),
        (
            none(),
            json!({"renderedImagePushSecret": {"name": "b"}, "baseImagePullSecret": {"name": "c"}}),
        ),
        (none(), content(&format!("\u{feff}{}\r\n\r\n", OWN.replace('\n', "\r\n")))),
        (none(), content(&OWN.replace('\n', "\r"))),
        (none(), json!({"containerFile": [other_architecture, {"content": OWN}]})),
        (none(), json!({"containerFile": [{"containerfileArch": "AMD64", "content": OWN}]})),
    ] {
        assert_eq!(id(rendered.clone(), request.clone()), usual, "{rendered} {request}");
    }
    let extensions = |names: &[&str]| id(json!({"extensions": names}), none());
    assert_eq!(extensions(&["sysstat", "ipsec", "sysstat"]), extensions(&["ipsec", "sysstat"]));
}

#[test]
fn each_input_of_the_image_gives_another_identity() {
    let (none, newer) = (|| json!({}), image("rpms", 'c'));
    let ids = [
        id(none(), none()),
        id(json!({"osImageURL": image("base", 'c')}), none()),
        id(json!({"extensions": ["usbguard"]}), none()),
        id(json!({"extensions": ["sysstat"]}), none()),
        id(json!({"extensions": ["sysstat"], "baseOSExtensionsContainerImage": newer}), none()),
        id(json!({"kernelType": "realtime"}), none()),
        id(json!({"kernelType": "realtime", "baseOSExtensionsContainerImage": newer}), none()),
        id(none(), content("RUN true")),
        id(none(), json!({"containerFile": []})),
        recipe(none(), none(), "arm64").unwrap().id(),
        recipe(none(), none(), "arm64,amd64").unwrap().id(),
    ];
    assert_eq!(BTreeSet::from_iter(&ids).len(), ids.len());
}

#[test]
fn containerfiles_are_the_reviewed_ones() {
    let text =
        |rendered| recipe(rendered, json!({}), "amd64").unwrap().containerfile(Architecture::Amd64);
    assert_eq!(text(json!({})), include_str!("golden/plain.Containerfile"));
    assert_eq!(text(everything()), include_str!("golden/extensions.Containerfile"));
}

#[test]
fn an_architectures_own_entry_replaces_the_common_one() {
    let entries = json!([{"content": OWN}, {"containerfileArch": "ARM64", "content": "RUN arm"}]);
    let both = recipe(json!({}), json!({"containerFile": entries}), "amd64,arm64").unwrap();
    assert!(both.containerfile(Architecture::Amd64).ends_with(&format!("\n\n{OWN}\n")));
    assert!(both.containerfile(Architecture::Arm64).ends_with("\"\n\nRUN arm\n"));

    let large_pages =
        |architectures| recipe(json!({"kernelType": "64k-pages"}), json!({}), architectures);
    let text = large_pages("arm64").unwrap().containerfile(Architecture::Arm64);
    assert!(text.contains("--install kernel-64k-core --install"), "{text}");
    assert_eq!(large_pages("arm64,amd64"), Err(Error::KernelArchitecture(Architecture::Amd64)));
}

#[test]
fn no_value_can_add_an_instruction_or_an_argument() {
    for text in [
        "r.example/os\nRUN true",
        "r.example/os AS other",
        "r.example/os\" other=\"label",
        "r.example/os\\",
        "r.example/$(HOME)",
        "r.example/${TAG}",
        "r.example/os,target=/etc",
        "--tls-verify=false/os",
        "dir:/etc",
        "oci:5000/os",
        "me:hunter2@r.example/os",
        "configs",
    ] {
        for rendered in [
            json!({"osImageURL": text}),
            json!({"baseOSExtensionsContainerImage": text, "extensions": ["sysstat"]}),
        ] {
            let refusal = recipe(rendered, json!({}), "amd64").unwrap_err();
            assert!(matches!(refusal, Error::Image { .. }), "{text}: {refusal}");
        }
        assert!(recipe(json!({"extensions": [text]}), json!({}), "amd64").is_err());
        assert!(recipe(json!({"kernelType": text}), json!({}), "amd64").is_err());
        assert!(text.parse::<Architecture>().is_err());
        let push = ImageName::parse("push", "r.example/os:1").unwrap();
        assert_eq!(push.pinned_to(&format!("sha256:{text:a<64}")), None);
    }
}

#[test]
fn the_last_stage_must_come_from_the_pools_image() {
    for (text, accepted) in [
        ("", true),
        ("RUN true", true),
        ("from Configs as final", true),
        ("FROM r.example/ubi9 AS tools\nFROM configs\nCOPY --from=tools /a /a", true),
        ("FROM configs AS a\nFROM --platform=linux/amd64 \\\n # why\n a", true),
        ("# FROM r.example/os:9\nRUN echo \\\n from here", true),
        ("RUN <<'EOF' psql\nselect 1\nfrom hosts\nEOF", true),
        ("FROM r.example/os:9", false),
        ("FROM configs AS a\nRUN echo $((1 <<2))\nFROM \\\n r.example/os:9 AS final", false),
        ("FROM r.example/os:9 AS configs\nFROM configs", false),
    ] {
        let refusal = recipe(json!({}), content(text), "amd64").err();
        assert_eq!(
            refusal,
            (!accepted).then_some(Error::ForeignBase(Architecture::Amd64)),
            "{text}"
        );
    }
}

#[test]
fn each_step_gets_only_its_own_secret_and_only_as_a_file() {
    let access = |auth: &str| Access { auth: auth.into(), ..Access::default() };
    let pull = Access {
        ca_bundle: Some("ca".into()),
        registries_conf: Some("rules".into()),
        ..access("pull-secret")
    };
    let site = Site { dir: "/w".into(), pull, push: access("push-secret") };
    let recipe = recipe(json!({}), json!({}), "amd64").unwrap();
    let target = ImageName::parse("push", "r.example/me/os:1").unwrap();
    let steps = site.image_steps(&recipe, Architecture::Amd64, &target);
    let local = format!("localhost/osstream-build:{}-amd64", recipe.id());
    assert_eq!(
        Vec::from_iter(steps.iter().map(|step| step.command.join(" "))),
        [
            format!(
                "buildah --registries-conf=/w/build/registries.conf build \
                 --authfile=/w/build/auth.json --cert-dir=/w/build --isolation=chroot \
                 --platform=linux/amd64 --pull=always --file=/w/build/Containerfile --tag={local} \
                 /w/context"
            ),
            format!(
                "buildah push --authfile=/w/push/auth.json --digestfile=/w/digest {local} \
                 docker://r.example/me/os:1"
            ),
        ]
    );
    assert!(steps[0].files.iter().all(|(_, content)| !content.contains("push-secret")));
    assert_eq!(steps[1].files, [("auth.json", "push-secret".to_owned())]);
}
