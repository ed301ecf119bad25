//! Roles, built from what each controller says that it touches.

use std::collections::{BTreeMap, BTreeSet};

use osstream_api::agent;
use serde_json::{Value, json};

use super::{Installation, NAME, build_namespace};
use crate::catalog::inputs;
use crate::kinds::Kind;
use crate::{context, controllers, drain, leader, survey};

/// Lets the operator read what the objects of one namespace name. It is never bound cluster-wide.
const READER: &str = "osstream-catalog-reader";

/// Lets the operator act as the ServiceAccounts of one namespace. It is never bound cluster-wide.
const RUNNER: &str = "osstream-migration-runner";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Where {
    Cluster,
    OwnNamespace,
    /// The namespace of the build Jobs.
    Builds,
    /// The namespace of the agents.
    Agents,
    /// Where the migrations of MachineConfigPools keep their records.
    KubeSystem,
    /// The operator's namespace, and each namespace in which an administrator lets it read Secrets
    /// and ConfigMaps.
    OpenedNamespaces,
    /// Each namespace in which an administrator lets it run Migrations.
    MigrationNamespaces,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Permission {
    place: Where,
    group: &'static str,
    resource: &'static str,
    status: bool,
    name: Option<&'static str>,
    verbs: &'static [&'static str],
}

impl Permission {
    pub const WATCH: &[&str] = &["list", "watch"];

    pub const fn new(
        place: Where,
        group: &'static str,
        resource: &'static str,
        verbs: &'static [&'static str],
    ) -> Self {
        Self { place, group, resource, status: false, name: None, verbs }
    }

    pub const fn on(kind: Kind, verbs: &'static [&'static str]) -> Self {
        Self::new(Where::Cluster, kind.group, kind.plural, verbs)
    }

    pub const fn status_of(kind: Kind) -> Self {
        Self { status: true, ..Self::on(kind, &["update"]) }
    }

    pub const fn named(self, name: &'static str) -> Self {
        Self { name: Some(name), ..self }
    }
}

/// The permissions that belong to no single controller.
const SHARED: [&[Permission]; 4] =
    [leader::PERMISSIONS, survey::PERMISSIONS, context::PERMISSIONS, inputs::PERMISSIONS];

pub(super) fn all(installation: &Installation) -> Vec<Value> {
    let own = Some(&*installation.namespace);
    let builds = build_namespace(&installation.namespace);
    let role = |kind, namespace, name, place| {
        let mut role = object(kind, namespace, name);
        role["rules"] = rules(installation, place);
        role
    };
    let binding = |namespace, role_kind, name| binding(installation, namespace, role_kind, name);
    let mut objects = vec![
        json!({
            "apiVersion": "v1",
            "kind": "ServiceAccount",
            "metadata": { "namespace": own, "name": NAME },
        }),
        role("ClusterRole", None, NAME, Where::Cluster),
        role("ClusterRole", None, READER, Where::OpenedNamespaces),
        role("ClusterRole", None, RUNNER, Where::MigrationNamespaces),
        role("Role", own, NAME, Where::OwnNamespace),
        binding(None, "ClusterRole", NAME),
        binding(own, "Role", NAME),
    ];
    if installation.standalone {
        let places = [
            (&*builds, Where::Builds),
            (agent::NAME, Where::Agents),
            ("kube-system", Where::KubeSystem),
        ];
        for (namespace, place) in places {
            objects.push(role("Role", Some(namespace), NAME, place));
            objects.push(binding(Some(namespace), "Role", NAME));
        }
    }
    let opened = installation.catalog_namespaces.iter().chain([&installation.namespace]);
    let opened: BTreeSet<&String> = opened.collect();
    objects.extend(opened.iter().map(|name| binding(Some(name), "ClusterRole", READER)));
    let running: BTreeSet<&String> = installation.migration_namespaces.iter().collect();
    objects.extend(running.iter().map(|name| binding(Some(name), "ClusterRole", RUNNER)));
    objects
}

/// The command that lets an installed operator read a namespace's Secrets and ConfigMaps.
pub(crate) fn command_to_open(namespace: &str, own_namespace: &str) -> String {
    command_to_bind(READER, namespace, own_namespace)
}

pub(crate) fn command_to_run_migrations(namespace: &str, own_namespace: &str) -> String {
    command_to_bind(RUNNER, namespace, own_namespace)
}

fn command_to_bind(role: &str, namespace: &str, own_namespace: &str) -> String {
    format!(
        "kubectl -n {namespace} create rolebinding {role} --clusterrole {role} \
         --serviceaccount {own_namespace}:{NAME}"
    )
}

pub(super) fn binding(
    installation: &Installation,
    namespace: Option<&str>,
    role_kind: &str,
    name: &str,
) -> Value {
    let kind = if namespace.is_some() { "RoleBinding" } else { "ClusterRoleBinding" };
    let mut binding = object(kind, namespace, name);
    binding["roleRef"] =
        json!({ "apiGroup": "rbac.authorization.k8s.io", "kind": role_kind, "name": name });
    let own = &installation.namespace;
    binding["subjects"] = json!([{ "kind": "ServiceAccount", "namespace": own, "name": NAME }]);
    binding
}

pub(super) fn object(kind: &str, namespace: Option<&str>, name: &str) -> Value {
    let mut metadata = json!({ "name": name });
    if let Some(namespace) = namespace {
        metadata["namespace"] = json!(namespace);
    }
    json!({ "apiVersion": "rbac.authorization.k8s.io/v1", "kind": kind, "metadata": metadata })
}

fn rules(installation: &Installation, place: Where) -> Value {
    let installed = controllers::ALL.iter().filter(|c| installation.standalone || !c.standalone);
    let permissions = SHARED.into_iter().chain(installed.map(|controller| controller.permissions));
    // The pool controller drains nodes.
    let permissions = permissions.chain(installation.standalone.then_some(drain::PERMISSIONS));
    rules_of(permissions.flatten().filter(|permission| permission.place == place))
}

pub(super) fn rules_of<'a>(permissions: impl IntoIterator<Item = &'a Permission>) -> Value {
    let mut verbs: BTreeMap<_, BTreeSet<&str>> = BTreeMap::new();
    for permission in permissions {
        let Permission { group, resource, status, name, .. } = *permission;
        let resource = if status { format!("{resource}/status") } else { resource.into() };
        verbs.entry((group, resource, name)).or_default().extend(permission.verbs);
    }
    let rules = verbs.into_iter().map(|((group, resource, name), verbs)| {
        let mut rule = json!({ "apiGroups": [group], "resources": [resource], "verbs": verbs });
        if let Some(name) = name {
            rule["resourceNames"] = json!([name]);
        }
        rule
    });
    rules.collect()
}
