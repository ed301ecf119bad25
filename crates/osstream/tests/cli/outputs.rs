//! Each `-o json` that needs no cluster, on every example. Running it checks it against its schema.

use std::fs;

use serde_json::{Value, json};

use crate::osstream;

#[track_caller]
fn printed(line: &str) -> Value {
    osstream(&Vec::from_iter(line.split(' ').chain(["-o", "json"]))).json()
}

#[test]
fn plans_and_statuses_follow_their_schemas() {
    for example in ["shop", "blocked", "cluster-api", "render"] {
        let status = printed(&format!("status -f examples/{example}"));
        assert!(status["pools"][0].is_object(), "{example}");
    }
    for (line, verdict) in [
        ("plan workers --to rhel-10 -f examples/blocked", "blocked"),
        ("plan workers --image ami-0bbbbbbbbbbbbbbbb -f examples/cluster-api", "ready"),
        ("migrate workers --to rhel-10 --simulate -f examples/shop", "ready"),
        ("drain -l topology.kubernetes.io/zone=north-a --dry-run -f examples/shop", "blocked"),
    ] {
        assert_eq!(printed(line)["plans"][0]["verdict"], verdict, "{line}");
    }
}

#[test]
fn catalogs_and_images_follow_their_schemas() {
    assert_eq!(printed("streams -f examples/render")["kind"], "OSImageStream");
    assert_eq!(printed("node-image v1.27.1")["version"], "1.27.1");

    let file = tempfile::NamedTempFile::new().unwrap();
    let aws = json!({"regions": {"north": {"release": "10.1", "image": "ami-1"}}});
    let metadata = json!({"stream": "a", "architectures": {"x86_64": {"images": {"aws": aws}}}});
    fs::write(&file, metadata.to_string()).unwrap();
    let ask = "boot-image --arch amd64 --platform aws --region north -f";
    assert_eq!(printed(&format!("{ask} {}", file.path().display()))["id"], "ami-1");
}
