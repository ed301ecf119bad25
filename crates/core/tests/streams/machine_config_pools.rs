//! Which pool owns a node, and which stream a pool follows.

use std::sync::Arc;

use osstream_core::model::{ClusterVersion, Object, Selector, Snapshot, StreamCatalog};
use osstream_core::stream::Source;
use osstream_core::stream::machine_config_pool::{Unmanaged, desired_stream, members, owner};

use crate::{NINE, config_pool, node};

#[test]
fn a_node_has_at_most_one_owner() {
    let several = |a: &str, b: &str| Err(Unmanaged::SeveralCustomPools(vec![a.into(), b.into()]));
    for (roles, expected) in [
        ("worker", Ok("worker")),
        ("master worker", Ok("master")),
        ("master infra", Ok("master")),
        ("infra worker", Ok("infra")),
        ("infra", Ok("infra")),
        ("arbiter worker", Ok("arbiter")),
        ("gpu infra master", several("gpu", "infra")),
        ("arbiter infra", several("arbiter", "infra")),
        ("other", Err(Unmanaged::NoPool)),
        ("worker kubernetes.io/os", Err(Unmanaged::Windows)),
    ] {
        let labels: Vec<_> = roles.split(' ').map(|role| (role, "windows")).collect();
        let snapshot: Snapshot = (["master", "worker", "arbiter", "infra", "gpu"].into_iter())
            .map(|name| config_pool(name, |_| ()))
            .chain([config_pool("empty", |pool| pool.node_selector = Some(Selector::default()))])
            .chain([config_pool("null", |pool| pool.node_selector = None)])
            .chain([node("a", NINE, &labels)])
            .collect();
        assert_eq!(owner(&snapshot, &snapshot.nodes["a"]).map(|name| &**name), expected, "{roles}");
        let members = members(&snapshot);
        let holders: Vec<&str> =
            members.iter().filter(|(_, nodes)| !nodes.is_empty()).map(|(p, _)| &**p).collect();
        assert_eq!((members.len(), holders), (7, expected.into_iter().collect()));
    }
}

fn desired(snapshot: &Snapshot, pool: &str) -> Option<(String, Source)> {
    let found = desired_stream(snapshot, &snapshot.machine_config_pools[pool])?;
    Some((found.stream.to_string(), found.source))
}

#[test]
fn only_custom_pools_follow_worker() {
    let catalog = StreamCatalog { default: Some("rhel-9".into()), ..Default::default() };
    let snapshot = Snapshot::from_iter([
        Object::StreamCatalog(Arc::new(catalog)),
        config_pool("worker", |pool| pool.spec_stream = Some("rhel-10".into())),
        config_pool("held", |pool| pool.spec_stream = Some("rhel-9".into())),
        config_pool("infra", |_| ()),
        config_pool("master", |_| ()),
        config_pool("arbiter", |_| ()),
    ]);
    for (pool, stream, source) in [
        ("worker", "rhel-10", Source::Explicit),
        ("held", "rhel-9", Source::Explicit),
        ("infra", "rhel-10", Source::Inherited),
        ("master", "rhel-9", Source::ClusterDefault),
        ("arbiter", "rhel-9", Source::ClusterDefault),
    ] {
        assert_eq!(desired(&snapshot, pool), Some((stream.into(), source)), "{pool}");
    }
}

#[test]
fn without_a_catalog_the_install_version_decides() {
    for (version, installed, stream) in [
        ("4.12.9", None, Some("rhel-8")),
        ("4.14.1", Some("4.10.0"), Some("rhel-9")),
        ("5.0.2", Some("4.20.0"), Some("rhel-9")),
        ("5.0.2", None, Some("rhel-10")),
        ("5.0.0-okd-scos.1", None, Some("centos-10")),
        ("4.14.0-0.okd-2023-10-28-073550", None, None),
        ("nightly", None, None),
    ] {
        let cluster = ClusterVersion {
            version: Some(version.into()),
            install_version: installed.map(Into::into),
            ..Default::default()
        };
        let objects = [Object::ClusterVersion(Arc::new(cluster)), config_pool("worker", |_| ())];
        let expected = stream.map(|stream| (stream.into(), Source::ReleaseDefault));
        assert_eq!(desired(&Snapshot::from_iter(objects), "worker"), expected, "{version}");
    }
}
