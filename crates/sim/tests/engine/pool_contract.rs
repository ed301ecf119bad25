//! What every kind of pool must do. Each test runs once for each kind, on the shop's six nodes.

use std::sync::Arc;

use osstream_core::merge_patch::merged;
use osstream_core::migration::{Goal, Phase, PoolChange};
use osstream_core::model::cluster_api::Role;
use osstream_core::model::karpenter::POOL;
use osstream_core::model::{
    Autoscaling, KarpenterObject, Node, NodePool, Object, PoolApi, PoolSize, Snapshot, labels,
};
use osstream_core::plan::{Assessment, Intent, Selection, Strategy, assess, commits, group};
use osstream_core::pool::Pool;
use osstream_core::status::status;
use osstream_engine::World;
use serde_json::{Value, json};

use crate::deployments::{OLD_IMAGE, object, shop_on_cluster_api};
use crate::harness::{Harness, START, accepting, shop, shop_with};
use crate::in_place::shop_on_config_pool;

/// Declares the tests of each kind. The patterns form one exhaustive match, so a new variant of
/// `Pool` or `PoolApi` does not compile until it has a line here.
macro_rules! kinds {
    ($($sample:ident: $pattern:pat,)*) => {
        fn sample_for(pool: &Pool) -> &'static str {
            match (pool, pool.as_node_pool().map(|pool| pool.api).unwrap_or_default()) {
                $($pattern => stringify!($sample),)*
            }
        }

        $(mod $sample {
            #[test]
            fn is_read_as_its_kind() {
                assert_eq!(super::sample_for(&super::$sample().pool()), stringify!($sample));
            }

            contract!($sample:
                is_found_by_its_names,
                has_its_nodes_in_status,
                reads_back_its_own_patches,
                moves_with_its_default_strategy,
                moves_side_by_side_if_it_can,
                rolls_if_it_can,
                rolls_back,
                can_be_moved_through_git
            );
        })*
    };
}

macro_rules! contract {
    ($sample:ident: $($test:ident),*) => {$(
        #[test]
        fn $test() {
            super::$test(&super::$sample());
        }
    )*};
}

kinds! {
    hypershift: (Pool::Node(_), PoolApi::HyperShift),
    own: (Pool::Node(_), PoolApi::Own),
    machine_deployment: (Pool::Node(_), PoolApi::Deployment),
    topology: (Pool::Node(_), PoolApi::Topology),
    node_group: (Pool::Node(_), PoolApi::Group),
    karpenter: (Pool::Node(_), PoolApi::Karpenter),
    machine_config_pool: (Pool::MachineConfig(_), _),
}

/// The shop on one pool of a kind, and a request that moves that pool.
struct Sample {
    seen: Snapshot,
    name: &'static str,
    intent: Intent,
}

fn hypershift() -> Sample {
    Sample { seen: shop(), name: "workers", intent: accepting("one-way") }
}

fn own() -> Sample {
    let spec = json!({"release": null, "platform": {"type": "Docker", "kubevirt": null}});
    let mut seen = shop_with(&json!({"apiVersion": "osstream.dev/v1alpha1", "spec": spec}));
    (seen.hosted_cluster, seen.node_pool_streams) = (None, None);
    for node in seen.nodes.values().cloned().collect::<Vec<_>>() {
        let renamed = |key: &str| key.replace(labels::NODE_POOL, labels::OWN_POOL);
        let labels = node.labels.iter().map(|(key, value)| (renamed(key), value.clone())).collect();
        seen.insert(Object::Node(Arc::new(Node { labels, ..Node::clone(&node) })));
    }
    Sample { seen, name: "workers", intent: accepting("one-way") }
}

fn machine_deployment() -> Sample {
    let intent =
        Intent { to: "ami-new".into(), image: Some("ami-new".into()), ..Intent::default() };
    Sample { seen: shop_on_cluster_api(), name: "workers", intent }
}

fn topology() -> Sample {
    let Sample { mut seen, intent, .. } = machine_deployment();
    let generated =
        json!({"metadata": {"labels": {"topology.cluster.x-k8s.io/deployment-name": "md"}}});
    let topology = json!({"spec": {"topology": {
        "variables": [{"name": "image", "value": OLD_IMAGE}],
        "workers": {"machineDeployments": [{"name": "md", "class": "worker", "replicas": 6}]},
    }}});
    for (role, patch) in
        [(Role::Cluster, &topology), (Role::Deployment, &generated), (Role::Machine, &generated)]
    {
        let patched = seen.cluster_api.all(role).map(|it| object(merged(&it.manifest, patch)));
        seen.extend(patched.collect::<Vec<_>>());
    }
    Sample { seen, name: "blog-md", intent }
}

/// The shop on Amazon Linux 2, with these labels in place of HyperShift's.
fn shop_labelled(given: &[(&str, &str)]) -> Sample {
    let mut seen = shop();
    (seen.hosted_cluster, seen.node_pool_streams) = (None, None);
    seen.node_pools.clear();
    for node in seen.nodes.values().cloned().collect::<Vec<_>>() {
        let kept = node.labels.iter().filter(|(key, _)| !key.contains("openshift"));
        let labels = kept.map(|(key, value)| (&**key, &**value)).chain(given.iter().copied());
        let (labels, os_image) = (labels.collect(), "Amazon Linux 2".into());
        let node = Node { labels, os_image, machine: None, ..Node::clone(&node) };
        seen.insert(Object::Node(Arc::new(node)));
    }
    Sample { seen, name: "workers", intent: Intent { to: "al2023".into(), ..Intent::default() } }
}

fn node_group() -> Sample {
    shop_labelled(&[("eks.amazonaws.com/nodegroup", "workers")])
}

fn karpenter() -> Sample {
    let mut sample = shop_labelled(&[
        (POOL, "workers"),
        ("karpenter.k8s.aws/ec2nodeclass", "default"),
        ("karpenter.sh/initialized", "true"),
    ]);
    let class = json!({"kind": "EC2NodeClass", "name": "default"});
    let pool = json!({
        "apiVersion": "karpenter.sh/v1", "kind": "NodePool",
        "metadata": {"name": "workers", "uid": "workers"},
        "spec": {"template": {
            "metadata": {"labels": {"shop.example.com/disk": "ssd"}}, "spec": {"nodeClassRef": class},
        }},
    });
    let claims = sample.seen.nodes.keys().map(|node| {
        json!({
            "kind": "NodeClaim", "metadata": {"name": node, "labels": {POOL: "workers"}},
            "spec": {"nodeClassRef": class}, "status": {"nodeName": node},
        })
    });
    let spec = json!({"amiSelectorTerms": [{"alias": "al2@latest"}]});
    let class = json!({"kind": "EC2NodeClass", "metadata": {"name": "default"}, "spec": spec});
    let parts = claims.chain([class]).map(|it| KarpenterObject::of(&it).unwrap());
    let parts: Vec<_> = parts.map(|it| Object::Karpenter(it.into())).collect();
    sample.seen.extend(parts);
    sample.seen.insert(Object::NodePool(NodePool::from_manifest(pool).unwrap().into()));
    sample
}

fn machine_config_pool() -> Sample {
    Sample {
        seen: shop_on_config_pool("infra", true),
        name: "infra",
        intent: crate::harness::to_rhel_10(),
    }
}

fn select(seen: &Snapshot, name: &str) -> Pool {
    let selection = Selection { names: vec![name.parse().unwrap()], ..Selection::default() };
    selection.pools(std::slice::from_ref(seen)).unwrap().remove(0).1
}

impl Sample {
    fn pool(&self) -> Pool {
        select(&self.seen, self.name)
    }

    fn plan(&self, strategy: Option<Strategy>) -> Option<Assessment> {
        let intent = Intent { strategy, ..self.intent.clone() };
        assess(&self.seen, &group(&self.seen, vec![self.pool()], &intent)[0], &intent, START).ok()
    }

    fn harness(&self, assessment: Assessment, goal: Goal) -> Harness {
        let mut harness = Harness::planned(&self.seen, assessment, goal);
        // `mailer` has only the implicit budget, which a pool's own controller does not know.
        if !harness.stored.plan.drains_itself() {
            harness.unchecked.push("mailer");
        }
        harness
    }

    /// Runs the plan to its end. The pool's name must then lead to six nodes on the target.
    fn assert_moves(&self, assessment: Assessment) {
        assert!(!self.pool().is_on_target(&self.seen, &self.intent.to));
        let mut harness = self.harness(assessment, Goal::Finish);
        harness.reaches(Phase::Finished);
        let seen = &self.afterwards(&harness, true);
        let handover = harness.stored.plan.handovers().first();
        let by_hand = handover.filter(|it| it.api.can().is_made_by_hand());
        let pool = select(seen, by_hand.map_or(self.name, |it| &it.new.name));
        assert_eq!(pool.nodes(seen).len(), 6);
        let target = harness.stored.plan.target().unwrap();
        assert!(pool.nodes(seen).iter().all(|node| target.is_met_by(node) == Some(true)));
        // The embedded cluster creates no templates, so it does not know a new pool's own image.
        assert!(pool.is_on_target(seen, &self.intent.to) || !pool.info().can.names_stream);
        assert!(seen.nodes.values().all(|node| !node.unschedulable));
    }

    /// The cluster as the next command sees it, once a person has deleted any group left empty.
    fn afterwards(&self, harness: &Harness, has_moved: bool) -> Snapshot {
        let (seen, handovers) = (harness.snapshot(), harness.stored.plan.handovers());
        let Some(handover) = handovers.first().filter(|it| it.api.can().is_found_by_label()) else {
            return seen.clone();
        };
        let unused = if has_moved { &handover.old } else { &handover.new };
        let is_deleted = |node: &Node| node.pool() == Some(&unused.name);
        let is_by_hand = handover.api.can().is_made_by_hand();
        let mut next = Snapshot::default();
        let nodes = seen.nodes.values().filter(|node| !(is_by_hand && is_deleted(node)));
        next.extend(nodes.cloned().map(Object::Node));
        next.extend(seen.karpenter.values().cloned().map(Object::Karpenter));
        let pools = seen.node_pools.values().filter(|pool| pool.manifest.is_object());
        next.extend(pools.cloned().map(Object::NodePool));
        next
    }
}

fn is_found_by_its_names(sample: &Sample) {
    let (pool, object) = (sample.pool(), sample.pool().object());
    assert_eq!(&*object.kind, pool.info().object_kind);
    let with_kind = format!("{}/{}", object.kind, object.name);
    for name in [&*pool.qualified_name(), &with_kind].into_iter().chain(pool.aliases()) {
        assert_eq!(select(&sample.seen, name).object(), object, "{name}");
    }
    assert_eq!(Pool::find(&sample.seen, &object.key()).unwrap().object(), object);
}

fn has_its_nodes_in_status(sample: &Sample) {
    assert_eq!(sample.pool().nodes(&sample.seen).len(), 6);
    let status = status(std::slice::from_ref(&sample.seen));
    let row = status.pools.iter().find(|row| row.object() == sample.pool().object()).unwrap();
    assert_eq!(row.node_count, 6);
    assert!(status.nodes.iter().all(|node| node.pool.as_deref() == Some(sample.name)));
}

/// The engine waits until it sees each change that it has written.
fn reads_back_its_own_patches(sample: &Sample) {
    let pool = sample.pool();
    let can = &pool.info().can;
    let Some(pool) = pool.as_node_pool() else {
        return assert!(!can.moves_side_by_side() && !can.rolls());
    };
    assert!(PoolApi::ALL.contains(&pool.api));
    if can.is_found_by_label() {
        return assert!(!can.is_cloned() && !can.rolls());
    }
    let changed = |pool: &NodePool, change: PoolChange| {
        let changed =
            NodePool::from_manifest(merged(&pool.manifest, &change.patch_for(pool.api))).unwrap();
        assert_eq!((changed.api, &changed.key), (pool.api, &pool.key));
        changed
    };
    if can.moves_side_by_side() {
        let range = Autoscaling { min: 1, max: 9 };
        let autoscaled = changed(pool, PoolChange::Autoscale(range));
        assert_eq!(autoscaled.size, PoolSize::Autoscaled(range));
        assert_eq!(changed(&autoscaled, PoolChange::Size(3)).size, PoolSize::Fixed(3));
        let negative = merged(&pool.manifest, &json!({"spec": {"replicas": -1}}));
        assert!(
            NodePool::from_manifest(negative).unwrap_err().to_string().contains("spec.replicas")
        );
    }
    let paused = changed(pool, PoolChange::Pause(true));
    assert_eq!(paused.is_paused(START), can.rolls());
    assert!(!changed(&paused, PoolChange::Pause(false)).is_paused(START));
}

fn moves_with_its_default_strategy(sample: &Sample) {
    sample.assert_moves(sample.plan(None).unwrap());
}

fn moves_side_by_side_if_it_can(sample: &Sample) {
    let assessment = sample.plan(Some(Strategy::SideBySide));
    assert_eq!(assessment.is_some(), sample.pool().info().can.moves_side_by_side());
    let Some(assessment) = assessment else { return };
    let handover = &assessment.plan.as_ref().unwrap().handovers()[0];
    assert_eq!(assessment.arriving.len(), 6);
    assert!(assessment.arriving.iter().all(|node| node.pool() == Some(&handover.new.name)));
    assert_eq!(handover.manifest.is_some(), handover.api.can().is_cloned());
    let Some(manifest) = handover.manifest.clone() else { return };
    let clone = NodePool::from_manifest(manifest).unwrap();
    assert_eq!((clone.api, &clone.key), (handover.api, &handover.new));
    assert_eq!(clone.replaces().last(), Some(sample.name));
    assert!(clone.uid.is_empty() && clone.manifest["status"].is_null());
}

fn rolls_if_it_can(sample: &Sample) {
    let assessment =
        sample.plan(Some(Strategy::Rolling)).filter(|it| it.strategy == Strategy::Rolling);
    assert_eq!(assessment.is_some(), sample.pool().info().can.rolls());
    assessment.into_iter().for_each(|assessment| sample.assert_moves(assessment));
}

fn rolls_back(sample: &Sample) {
    let mut harness = sample.harness(sample.plan(None).unwrap(), Goal::Migrate);
    harness.reaches(Phase::Migrated);
    harness.roll_back();
    harness.reaches(Phase::RolledBack);
    let pools = |seen: &Snapshot| Pool::all(seen).map(|pool| pool.object()).collect::<Vec<_>>();
    let seen = &sample.afterwards(&harness, false);
    assert_eq!(pools(seen), pools(&sample.seen));
    assert!(seen.nodes.keys().eq(sample.seen.nodes.keys()));
    assert!(!select(seen, sample.name).is_on_target(seen, &sample.intent.to));
    assert!(seen.nodes.values().all(|node| !node.unschedulable));
}

/// Each file must be a manifest without server-set fields, and one must name the target.
fn can_be_moved_through_git(sample: &Sample) {
    let commits = commits(&sample.seen, &sample.plan(None).unwrap().plan.unwrap());
    assert_eq!(commits.is_err(), sample.pool().info().can.is_found_by_label());
    let Ok(commits) = commits else { return };
    let files: Vec<&Value> =
        commits.iter().flat_map(|it| &it.write).map(|(_, file)| file).collect();
    for file in &files {
        assert!(file["apiVersion"].is_string() && file["metadata"]["name"].is_string(), "{file}");
        assert!(file["status"].is_null() && file["metadata"]["uid"].is_null(), "{file}");
    }
    assert!(files.iter().any(|file| file.to_string().contains(&*sample.intent.to)));
}
