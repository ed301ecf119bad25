//! The client against a real registry on loopback, with TLS and authentication.

mod access;
mod discovery;
mod faults;
mod mirrors;
mod releases;
mod signatures;

use std::time::Duration;

use osstream_lab::PATIENCE;
use osstream_lab::registry::{Registry, Release};
use osstream_registry::{Client, Settings, Sources, Stream};

const BOTH: &[&str] = &["rhel-9", "rhel-10"];

/// Trusts the registry and can log in to it.
fn settings(registry: &Registry) -> Settings {
    let mut settings = Settings {
        ca_bundles: vec![registry.ca_pem().into()],
        timeout: PATIENCE,
        backoff: Duration::from_millis(1),
        ..Settings::default()
    };
    settings.credentials.add_docker_config(registry.docker_config().as_bytes()).unwrap();
    settings
}

fn client(registry: &Registry) -> Client {
    Client::new(settings(registry)).unwrap()
}

fn from_release(image: &str) -> Sources {
    Sources { release: Some(image.to_owned()), ..Sources::default() }
}

fn stream(name: &str, os_image: &str, extensions_image: &str) -> Stream {
    Stream {
        name: name.into(),
        os_image: os_image.into(),
        extensions_image: extensions_image.into(),
    }
}

fn streams_of(release: &Release) -> Vec<Stream> {
    release.streams.iter().map(|(name, (os, extensions))| stream(name, os, extensions)).collect()
}

fn digest(pinned: &str) -> &str {
    pinned.split_once('@').unwrap().1
}
