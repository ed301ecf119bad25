//! Every kind of constraint, in a mild form and a harsh one. Neither decides the outcome: that
//! also depends on the rest of the cluster, and only the real control plane says.

use osstream_lab::UNREADY;
use osstream_lab::object::POOL;
use serde_json::{Value, json};

use crate::case::{CASE, Case, FAR_ZONE, Owner, Place, Workload, ZONES, millicores};
use crate::objects::{DECLARED, GPU, HAND_APPLIED, HOSTNAME, OS_MAJOR, RUNTIME_CLASS, ZONE};
use crate::rng::Rng;

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

macro_rules! constraints {
    ($($name:ident => $evidence:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
        pub enum Constraint { $($name),* }

        impl Constraint {
            pub const ALL: &[Self] = &[$(Self::$name),*];

            /// What the scheduler, the eviction API or the driver says when it stalls a move.
            pub fn evidence(self) -> &'static str {
                match self { $(Self::$name => $evidence),* }
            }
        }
    };
}

constraints! {
    Cpu => "Insufficient cpu",
    Memory => "Insufficient memory",
    InitContainer => "Insufficient cpu",
    Sidecar => "Insufficient cpu",
    Overhead => "Insufficient cpu",
    PodLevelRequests => "Insufficient cpu",
    ExtendedResource => "Insufficient example.com/gpu",
    PodCount => "Too many pods",
    DaemonSetShare => "Insufficient cpu",
    LargeAmongSmall => "Insufficient cpu",
    Preference => "Insufficient cpu",
    NodeSelector => "node affinity/selector",
    NodeAffinity => "node affinity/selector",
    Taint => "untolerated taint",
    PodAffinity => "pod affinity rules",
    AntiAffinity => "anti-affinity rules",
    RepelsOthers => "anti-affinity rules",
    HostSpread => "topology spread",
    ZoneSpread => "topology spread",
    MinDomains => "topology spread",
    MatchLabelKeys => "topology spread",
    SpreadAffinityPolicy => "topology spread",
    HostPort => "free ports",
    LocalVolume => "PersistentVolume's node affinity",
    ZonalVolume => "olume",
    AttachLimit => "max volume count",
    BudgetCount => "eviction refused",
    BudgetPercent => "eviction refused",
    BudgetOverlap => "more than one PodDisruptionBudget",
    BudgetUnhealthy => "eviction refused",
    BudgetWithoutScale => "eviction refused",
    Finalizer => "terminating",
    ToleratesCordon => "came back",
    NodeName => "came back",
    OrderedStart => "not recreated",
    BarePod => "not recreated",
    JobRetries => "not recreated",
    Priority => "Insufficient cpu",
    Quota => "quota",
    PodSecurity => "violates PodSecurity",
    Webhook => "failed calling webhook",
}

impl Constraint {
    /// The constraints that can be combined with any other on the same workload.
    pub const COMBINABLE: &[Self] =
        &[Self::NodeSelector, Self::AntiAffinity, Self::ZoneSpread, Self::HostPort];

    pub fn apply(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        app.constraints.push(self);
        self.demand(case, app, harsh, rng);
        self.select(case, app, harsh, rng);
        self.relate(case, app, harsh, rng);
        self.spread(case, app, harsh, rng);
        self.mount(case, app, harsh, rng);
        self.protect(case, app, harsh, rng);
        self.linger(case, app, harsh, rng);
        self.preempt(case, app, harsh, rng);
        crate::admission::apply(self, case, app, harsh, rng);
        if app.owner == Owner::Nobody {
            app.replicas = 1;
        }
    }

    fn demand(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        let large = if harsh { rng.between(19, 26) } else { rng.between(5, 12) } * 100;
        let cpu = |amount| json!({"requests": {"cpu": millicores(amount)}});
        let helper = |amount| json!({"name": "helper", "image": "images.invalid/helper:1", "resources": cpu(amount)});
        match self {
            Self::Cpu => app.request(json!({"cpu": millicores(large)})),
            Self::Memory => app.request(json!({"memory": format!("{}Mi", large * 4)})),
            Self::InitContainer => app.push("initContainers", helper(large)),
            Self::Sidecar => {
                let mut sidecar = helper(large / 2);
                sidecar["restartPolicy"] = json!("Always");
                app.push("initContainers", sidecar);
                app.request(json!({"cpu": millicores(large / 2)}));
            }
            Self::Overhead => {
                app.set(json!({"runtimeClassName": RUNTIME_CLASS}));
                app.request(json!({"cpu": millicores(large - 400)}));
            }
            Self::PodLevelRequests => app.set(json!({"resources": cpu(large)})),
            Self::ExtendedResource => {
                app.main(json!({"resources": {"limits": {GPU: if harsh { 2 } else { 1 }}}}));
            }
            Self::PodCount => {
                case.max_pods = if harsh { 5 } else { 9 };
                app.request(json!({"cpu": "10m", "memory": "10Mi"}));
                app.replicas = case.old_nodes * if harsh { 3 } else { 1 };
                if harsh {
                    case.shrink();
                }
                return;
            }
            Self::DaemonSetShare => {
                case.new_daemon_millicores = Some(if harsh { 2000 } else { 300 });
                app.request(json!({"cpu": millicores(large)}));
                return app.replicas = case.old_nodes;
            }
            Self::LargeAmongSmall => {
                let mut small = case.workload(rng);
                small.replicas = case.old_nodes + 1;
                small.request(json!({"cpu": millicores(rng.between(4, 7) * 100)}));
                case.workloads.push(small);
                app.request(json!({"cpu": millicores(large + 900)}));
                return app.replicas = 1;
            }
            _ => return,
        }
        app.replicas = case.old_nodes;
        if harsh {
            case.shrink();
        }
    }

    fn select(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        let term = |key: &str, operator: &str, values: &[&str]| json!({"matchExpressions": [{"key": key, "operator": operator, "values": values}]});
        let (pool, node) = (case.old_pool(), case.old_node(0));
        match self {
            Self::NodeSelector => {
                let (key, value) = match harsh {
                    true => rng.pick(&[(HAND_APPLIED, "yes"), (POOL, &*pool), (OS_MAJOR, "9")]),
                    false => rng.pick(&[
                        (DECLARED, "7"),
                        (ZONE, ZONES[0]),
                        ("kubernetes.io/os", "linux"),
                    ]),
                };
                app.set(json!({"nodeSelector": {key: value}}));
            }
            Self::NodeAffinity => {
                let lost = rng.pick(&[
                    term(HAND_APPLIED, "Exists", &[]),
                    term(OS_MAJOR, "Lt", &["10"]),
                    term(OS_MAJOR, "NotIn", &["10"]),
                    term(HOSTNAME, "In", &[&node]),
                ]);
                let kept = rng.pick(&[
                    term(DECLARED, "Gt", &["5"]),
                    term(HAND_APPLIED, "DoesNotExist", &[]),
                    term(HOSTNAME, "NotIn", &[&node]),
                    term(ZONE, "In", &ZONES[..2]),
                ]);
                let terms = if harsh { json!([lost]) } else { json!([lost, kept]) };
                app.set(
                    json!({"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms}}}}),
                );
            }
            // Pods that only prefer a zone can fill it, and leave no room for one that needs it.
            Self::Preference => {
                case.zones = case.old_nodes;
                let mut competitor = case.workload(rng);
                competitor.request(json!({"cpu": if harsh { "900m" } else { "300m" }}));
                competitor.replicas = 3;
                let preferred =
                    json!([{"weight": 50, "preference": term(ZONE, "In", &ZONES[..1])}]);
                competitor.set(json!({"affinity": {"nodeAffinity": {PREFERRED: preferred}}}));
                app.replicas = 1;
                app.request(json!({"cpu": "1500m"}));
                app.set(json!({"nodeSelector": {ZONE: ZONES[0]}}));
                case.workloads.push(competitor);
            }
            Self::Taint => {
                case.late_taint = true;
                let (value, effect) = match harsh {
                    true => rng.pick(&[("other", "NoSchedule"), ("batch", "NoExecute")]),
                    false => rng.pick(&[("batch", "NoSchedule"), ("batch", "")]),
                };
                app.tolerate(
                    json!({"key": "example.com/dedicated", "value": value, "effect": effect}),
                );
            }
            _ => {}
        }
    }

    fn relate(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        let term =
            |to: &Workload, key: &str| json!({"labelSelector": to.selector(), "topologyKey": key});
        let relate = |app: &mut Workload, kind: &str, term: Value| {
            app.set(json!({"affinity": {kind: {REQUIRED: [term]}}}));
        };
        let few = app.replicas.min(case.old_nodes.min(case.new_nodes));
        match self {
            Self::PodAffinity if harsh && rng.chance(50) => {
                app.replicas = rng.between(2, 3);
                relate(app, "podAffinity", term(app, HOSTNAME));
            }
            Self::PodAffinity => {
                let mut leader = case.workload(rng);
                if harsh {
                    leader.request(json!({"cpu": "1500m"}));
                    app.request(json!({"cpu": "2000m"}));
                    (leader.replicas, app.replicas) = (case.old_nodes, case.old_nodes);
                    case.shrink();
                }
                relate(app, "podAffinity", term(&leader, rng.pick(&[HOSTNAME, ZONE])));
                case.workloads.push(leader);
            }
            Self::AntiAffinity => {
                let by_zone = case.zones > 1 && app.volumes.is_empty() && rng.chance(35);
                if app.constraints.len() == 1 {
                    app.replicas = if by_zone { case.zones } else { case.old_nodes };
                }
                relate(app, "podAntiAffinity", term(app, if by_zone { ZONE } else { HOSTNAME }));
                if harsh {
                    case.shrink();
                }
            }
            Self::RepelsOthers => {
                let mut other = case.workload(rng);
                other.replicas = if harsh { case.old_nodes - 1 } else { 1 };
                if harsh {
                    case.shrink();
                }
                let mut against = term(&other, HOSTNAME);
                match rng.between(0, 2) {
                    0 => {}
                    1 => against["namespaces"] = json!([case.second_namespace()]),
                    _ => against["namespaceSelector"] = json!({"matchLabels": {CASE: case.name}}),
                }
                if against.get("namespaces").or(against.get("namespaceSelector")).is_some() {
                    other.namespace = case.second_namespace();
                }
                app.replicas = 1;
                relate(app, "podAntiAffinity", against);
                other.constraints.push(self);
                case.workloads.push(other);
            }
            Self::HostPort => {
                let port = if harsh { 8080 } else { 8080 + rng.between(0, 9) };
                let (ip, protocol) = rng.pick(&[("", "TCP"), ("", "UDP"), ("127.0.0.1", "TCP")]);
                app.main(json!({"ports": [
                    {"containerPort": 80, "hostPort": port, "hostIP": ip, "protocol": protocol},
                ]}));
                if harsh {
                    app.replicas = case.old_nodes;
                    case.shrink();
                } else if app.volumes.is_empty() {
                    app.replicas = few;
                }
            }
            _ => {}
        }
    }

    fn spread(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        let mut spread = json!({
            "labelSelector": app.selector(), "topologyKey": HOSTNAME, "maxSkew": 1,
            "whenUnsatisfiable": "DoNotSchedule",
        });
        let mut replicas = case.old_nodes + rng.between(0, 2);
        match self {
            Self::HostSpread if harsh => replicas = case.new_nodes + rng.between(1, 2),
            Self::HostSpread => match rng.chance(50) {
                true => spread["nodeTaintsPolicy"] = json!("Honor"),
                false => spread["maxSkew"] = json!(2),
            },
            Self::ZoneSpread => {
                spread["topologyKey"] = json!(ZONE);
                if harsh {
                    case.zones = case.old_nodes;
                    replicas = case.zones + rng.between(0, 1);
                    case.shrink();
                }
            }
            Self::MinDomains => {
                spread["nodeTaintsPolicy"] = json!("Honor");
                spread["minDomains"] = json!(case.old_nodes);
                if harsh {
                    case.shrink();
                }
            }
            // Two workloads share a selector; the keys decide whether they count each other.
            Self::MatchLabelKeys => {
                let mut twin = case.workload(rng);
                spread["labelSelector"] = json!({"matchLabels": {"team": app.name}});
                spread["matchLabelKeys"] = json!([if harsh { "tier" } else { "app" }]);
                replicas = case.old_nodes;
                let team = json!(app.name);
                for member in [&mut twin, &mut *app] {
                    member.pod["metadata"]["labels"]["team"] = team.clone();
                    member.pod["metadata"]["labels"]["tier"] = json!("web");
                }
                twin.push("topologySpreadConstraints", spread.clone());
                twin.replicas = 2;
                twin.constraints.push(self);
                case.workloads.push(twin);
            }
            // The pod may not use the other pool's zone. Does that zone's zero count?
            Self::SpreadAffinityPolicy => {
                case.other_node = Some(FAR_ZONE);
                spread["topologyKey"] = json!(case.own_zone_key());
                spread["nodeAffinityPolicy"] = json!(if harsh { "Ignore" } else { "Honor" });
                app.set(json!({"nodeSelector": {DECLARED: "7"}}));
                if harsh {
                    case.zones = case.old_nodes;
                    case.shrink();
                    spread["nodeTaintsPolicy"] = json!("Honor");
                    replicas = case.zones;
                }
            }
            _ => return,
        }
        if app.constraints.len() == 1 {
            app.replicas = replicas;
        }
        let is_same = |other: &Value| other["topologyKey"] == spread["topologyKey"];
        if !osstream_lab::object::items(&app.pod["spec"]["topologySpreadConstraints"]).any(is_same)
        {
            app.push("topologySpreadConstraints", spread);
        }
    }

    fn mount(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        app.volumes = match self {
            Self::LocalVolume if harsh => vec![vec![Place::OldNode(0)]],
            Self::LocalVolume => {
                case.other_node.get_or_insert(0);
                vec![vec![Place::OtherNode], vec![Place::Anywhere]]
            }
            Self::ZonalVolume => {
                if harsh {
                    case.zones = case.old_nodes;
                    case.shrink();
                }
                let place = if rng.chance(70) { Place::Zone } else { Place::LabelledZone };
                (0..case.zones.max(2)).map(|replica| vec![place(replica % case.zones)]).collect()
            }
            Self::AttachLimit => {
                case.attach_limit = if harsh { 3 } else { 5 };
                if harsh {
                    case.shrink();
                }
                vec![vec![Place::Anywhere; 2]; case.old_nodes]
            }
            Self::OrderedStart => {
                case.other_node.get_or_insert(0);
                let (stays, moves) = (vec![Place::OtherNode], vec![Place::Anywhere]);
                app.sick_replica = Some(if harsh { 0 } else { 2 });
                if harsh {
                    vec![stays, moves.clone(), moves]
                } else {
                    vec![moves.clone(), moves, stays]
                }
            }
            _ => return,
        };
        app.replicas = app.volumes.len();
        app.owner = Owner::StatefulSet { ordered: self == Self::OrderedStart || rng.chance(50) };
    }

    fn protect(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        let spec = match self {
            Self::BudgetCount => match rng.chance(50) {
                true => json!({"minAvailable": app.replicas - usize::from(!harsh)}),
                false => json!({"maxUnavailable": usize::from(!harsh)}),
            },
            Self::BudgetPercent => {
                app.replicas = rng.between(2, 5);
                let edge = 100 * (app.replicas - 1) / app.replicas;
                match (harsh, rng.chance(70)) {
                    (_, true) => json!({"minAvailable": format!("{}%", edge + usize::from(harsh))}),
                    (true, false) => json!({"maxUnavailable": "0%"}),
                    (false, false) => json!({"maxUnavailable": "1%"}),
                }
            }
            Self::BudgetOverlap => {
                let other = case.workload(rng);
                let members = if harsh { vec![&other, &*app] } else { vec![&other] };
                case.cover(&members, json!({"maxUnavailable": "100%"}));
                case.workloads.push(other);
                json!({"maxUnavailable": 1})
            }
            Self::BudgetUnhealthy => return unhealthy(case, app, harsh, rng),
            Self::BudgetWithoutScale => {
                (app.owner, app.replicas) = (Owner::Job { retries: 6 }, 2);
                match harsh {
                    true => {
                        rng.pick(&[json!({"maxUnavailable": 1}), json!({"minAvailable": "10%"})])
                    }
                    false => json!({"minAvailable": 1}),
                }
            }
            _ => return,
        };
        case.cover(&[app], spec);
    }

    fn preempt(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        if self != Self::Priority {
            return;
        }
        app.replicas = case.old_nodes;
        app.request(json!({"cpu": millicores(rng.between(15, 21) * 100)}));
        let mut lower = case.workload(rng);
        lower.request(json!({"cpu": millicores(rng.between(8, 12) * 100)}));
        lower.constraints.push(self);
        lower.is_placeholder = !harsh;
        if harsh {
            lower.replicas = case.old_nodes;
            app.set(json!({"priorityClassName": "high"}));
            case.shrink();
        } else {
            lower.replicas = case.old_nodes * 2;
            lower.set(json!({"priorityClassName": "placeholder"}));
        }
        case.workloads.push(lower);
    }

    fn linger(self, case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
        match self {
            Self::Finalizer => {
                app.deleted_with =
                    Some(if harsh { "example.com/hold" } else { "foregroundDeletion" });
            }
            Self::ToleratesCordon if harsh => {
                app.tolerate(rng.pick(&[
                    json!({"operator": "Exists"}),
                    json!({"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}),
                ]));
                if rng.chance(50) {
                    app.set(json!({"nodeSelector": {HOSTNAME: case.old_node(0)}}));
                }
            }
            Self::ToleratesCordon => {
                app.tolerate(json!({"operator": "Exists", "effect": "NoExecute"}))
            }
            Self::NodeName => {
                if !harsh {
                    case.other_node.get_or_insert(0);
                }
                let node = if harsh { case.old_node(0) } else { case.other_node_name() };
                app.set(json!({"nodeName": node}));
            }
            Self::BarePod => {
                app.owner = Owner::Nobody;
                if !harsh {
                    case.other_node.get_or_insert(0);
                    app.set(json!({"nodeSelector": {HOSTNAME: case.other_node_name()}}));
                }
            }
            Self::JobRetries => {
                (app.owner, app.replicas) = (Owner::Job { retries: usize::from(!harsh) }, 1);
            }
            _ => {}
        }
    }
}

/// One budget over a workload that never gets ready, and perhaps a healthy one too.
fn unhealthy(case: &mut Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
    app.pod["metadata"]["annotations"] = json!({UNREADY: "always"});
    if rng.chance(50) {
        let policy = if harsh { "IfHealthyBudget" } else { "AlwaysAllow" };
        return case
            .cover(&[app], json!({"maxUnavailable": 1, "unhealthyPodEvictionPolicy": policy}));
    }
    let mut healthy = case.workload(rng);
    healthy.constraints.push(Constraint::BudgetUnhealthy);
    let policy = rng.pick(&["IfHealthyBudget", "AlwaysAllow"]);
    let limit = app.replicas + usize::from(!harsh);
    case.cover(
        &[app, &healthy],
        json!({"maxUnavailable": limit, "unhealthyPodEvictionPolicy": policy}),
    );
    case.workloads.push(healthy);
}
