//! The image field of each Cluster API provider.

use osstream_core::machine_template::{INFRASTRUCTURE_GROUP, ImageFields};
use serde_json::{Value, json};

const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000f";

fn template(provider: &str, spec: Value) -> Value {
    let (provider, version) = provider.split_once('/').unwrap_or((provider, "v1beta2"));
    json!({
        "apiVersion": format!("{INFRASTRUCTURE_GROUP}/{version}"),
        "kind": format!("{provider}MachineTemplate"),
        "metadata": {"name": "base"},
        "spec": {"template": {"spec": spec}},
    })
}

fn machine(spec: Value) -> Value {
    json!({"virtualMachineTemplate": {"spec": spec}})
}

#[test]
fn each_provider_gets_the_image_and_loses_what_competes_with_it() {
    let disks = |image: &str| {
        let volumes = json!([{"name": "seed"}, {"containerDisk": {"image": image}}]);
        machine(json!({"template": {"spec": {"volumes": volumes}}}))
    };
    let import = |url: &str| {
        machine(json!({"dataVolumeTemplates": [{"spec": {"source": {"registry": {"url": url}}}}]}))
    };
    let market = |offer: &str, sku: &str, plan: bool| {
        let mut image = json!({"publisher": "p", "offer": offer, "sku": sku, "version": "1"});
        if plan {
            image["thirdPartyImage"] = json!(true);
        }
        json!({"image": {"marketplace": image}})
    };
    let sum = "a".repeat(64);
    let cases = [
        (
            "AWS",
            json!({"ami": {"eksLookupType": "AmazonLinux"}, "imageLookupOrg": "1", "subnet": {}}),
            "ami-10",
            json!({"ami": {"id": "ami-10"}, "subnet": {}}),
        ),
        ("Azure", json!({"image": {"computeGallery": {}}}), "p:o:s:1", market("o", "s", false)),
        ("Azure", market("o", "old", true), "p:o:s:1", market("o", "s", true)),
        ("Azure", market("other", "old", true), "p:o:s:1", market("o", "s", false)),
        ("Azure", market("o", "s", true), "/images/a", json!({"image": {"id": "/images/a"}})),
        ("GCP", json!({"imageFamily": "f"}), "projects/p/i", json!({"image": "projects/p/i"})),
        ("OpenStack", json!({"image": {"imageRef": {}}}), UUID, json!({"image": {"id": UUID}})),
        (
            "OpenStack",
            json!({"image": {"id": UUID}}),
            "ten",
            json!({"image": {"filter": {"name": "ten"}}}),
        ),
        ("OpenStack/v1alpha7", json!({"imageUUID": UUID}), "ten", json!({"image": "ten"})),
        ("OpenStack/v1alpha7", json!({"image": "nine"}), UUID, json!({"imageUUID": UUID})),
        ("Kubevirt", disks("os:9"), "os:10", disks("os:10")),
        ("Kubevirt", import("docker://os:9"), "os:10", import("docker://os:10")),
        ("IBMPowerVS", json!({"imageRef": {}}), "ten", json!({"image": {"name": "ten"}})),
        ("IBMPowerVS", json!({"image": {"regex": "n"}}), UUID, json!({"image": {"id": UUID}})),
        (
            "VSphere",
            json!({"template": "nine", "snapshot": "s"}),
            "ten",
            json!({"template": "ten"}),
        ),
        (
            "Metal3",
            json!({"image": {"url": "u", "checksum": "c", "checksumType": "md5", "format": "raw"}}),
            &format!("http://r.example/10.raw#{sum}"),
            json!({"image": {
                "url": "http://r.example/10.raw", "checksum": sum, "checksumType": "sha256",
                "format": "raw",
            }}),
        ),
        ("Docker", json!({}), "node:10", json!({"customImage": "node:10"})),
        ("Dev", json!({}), "node:10", json!({"backend": {"docker": {"customImage": "node:10"}}})),
    ];
    let fields = ImageFields::default();
    for (provider, before, image, after) in cases {
        let mut object = template(provider, before);
        fields.set(&mut object, image).unwrap();
        assert_eq!(object, template(provider, after));
        assert_eq!(fields.get(&object).unwrap().as_deref(), Some(image), "{provider}");
    }
}

#[test]
fn an_image_that_does_not_fit_changes_nothing() {
    for (provider, spec, image, advice) in [
        ("Azure", json!({"image": {"id": "/a"}}), "https://r.example/a.vhd", "PUBLISHER:OFFER"),
        ("Metal3", json!({"image": {"checksum": "c"}}), "http://r.example/a", "URL#CHECKSUM"),
        ("Kubevirt", machine(json!({})), "os:10", "exactly one containerDisk"),
        ("AWS", json!({"ami": {"id": "ami-9"}}), " ", "is empty"),
        ("AWS", json!("text"), "ami-10", "no spec.template.spec"),
        ("HCloud", json!({}), "ten", "add it to the table"),
    ] {
        let mut object = template(provider, spec.clone());
        let error = ImageFields::default().set(&mut object, image).unwrap_err().to_string();
        assert!(error.contains(advice) && error.contains(provider), "{error}");
        assert_eq!(object, template(provider, spec));
    }
}

#[test]
fn users_extend_the_table() {
    let extended = |table: Value| ImageFields::default().with_table(&table);
    let row = json!({
        "kind": "HCloudMachineTemplate", "field": ".spec.template.spec.disk.image", "clear": ["url"],
    });
    let mut object = template("HCloud", json!({"url": "u", "type": "cx22"}));
    extended(json!([row])).unwrap().set(&mut object, "ten").unwrap();
    assert_eq!(object, template("HCloud", json!({"disk": {"image": "ten"}, "type": "cx22"})));

    for (table, advice) in [
        (json!({"kind": "A"}), "write a list"),
        (json!([{"kind": "A", "feild": "image"}]), "entry 1: unknown field `feild`"),
        (json!([row, {"kind": "A", "field": "disks[0].image"}]), "entry 2: \"disks[0].image\""),
    ] {
        let error = extended(table).unwrap_err().to_string();
        assert!(error.contains(advice), "{error}");
    }
}
