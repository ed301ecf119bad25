//! `distributionVersion` on Cluster API's objects, whose schemas have no field for it.

use semver::Version;
use serde::{Deserialize, Serialize};

use super::{ClusterApi, ClusterApiObject, DEPLOYMENT_NAME, Role, topology};
use crate::distribution::{
    ControlPlane, DISTRIBUTION, DISTRIBUTION_VERSION, EMULATED_VERSION, Error, Resolver,
    check_change, check_skew, parse_version,
};
use crate::model::Name;
use crate::model::json::{items, scalar};
use crate::text::unquoted;

/// Annotations that the operator writes: an [`Accepted`] as JSON, and why it refused the last
/// change.
pub const ACCEPTED: &str = "osstream.dev/accepted-version";
pub const REFUSED: &str = "osstream.dev/refused-version";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Accepted {
    pub distribution: String,
    pub distribution_version: String,
    /// The Kubernetes version, spelled as in the object's `version`.
    pub version: String,
}

impl ClusterApiObject {
    /// The JSON pointer of its `version`, for the kinds that have one.
    pub fn version_field(&self) -> Option<&'static str> {
        match self.role {
            Role::Cluster => {
                self.manifest["spec"]["topology"].is_object().then_some("/spec/topology/version")
            }
            Role::ControlPlane | Role::Machine => Some("/spec/version"),
            Role::Deployment | Role::MachineSet | Role::MachinePool => {
                Some("/spec/template/spec/version")
            }
            _ => None,
        }
    }

    pub fn version(&self) -> Option<&str> {
        self.manifest.pointer(self.version_field()?)?.as_str().filter(|text| !text.is_empty())
    }

    /// Hand-written YAML leaves a value such as `2025` unquoted.
    pub fn distribution_version(&self) -> Option<Name> {
        scalar(&self.manifest["metadata"]["annotations"][DISTRIBUTION_VERSION])
    }

    pub fn accepted(&self) -> Option<Accepted> {
        serde_json::from_str(self.annotation(ACCEPTED)?).ok()
    }

    /// The accepted version, if the object still states it. It is not checked again, even if the
    /// tables or the machines change afterwards.
    pub fn settled(&self) -> Option<Accepted> {
        self.accepted().filter(|accepted| {
            let named = self.annotation(DISTRIBUTION).map(str::trim);
            self.version() == Some(&accepted.version)
                && self.distribution_version().as_deref() == Some(&accepted.distribution_version)
                && named.is_none_or(|name| name.eq_ignore_ascii_case(&accepted.distribution))
        })
    }

    /// Whether a controller owns it, which sets its version and may copy its annotations down.
    pub fn inherits_version(&self) -> bool {
        let mut owners = items(&self.manifest["metadata"]["ownerReferences"]);
        matches!(self.role, Role::Machine | Role::MachineSet)
            && owners.any(|owner| owner["controller"] == true)
    }
}

impl ClusterApi {
    /// Records which Kubernetes version a catalog's release has, if the catalog names both.
    pub fn add_release(&mut self, release: Option<&str>, kubernetes: Option<&str>) {
        let kubernetes = kubernetes.and_then(|text| parse_version(text).ok());
        self.releases.extend(release.map(String::from).zip(kubernetes));
    }

    /// A resolver that knows the catalogs' releases and, with priority, the tables in a namespace.
    pub fn resolver(&self, namespace: &str) -> Result<Resolver, Error> {
        let tables =
            self.all(Role::Distributions).filter(|map| *map.object.namespace == *namespace);
        let data = tables.filter_map(|map| map.manifest["data"].as_object()).flatten();
        let releases = self.releases.iter();
        let known = releases
            .fold(Resolver::default(), |known, (name, k)| known.with_release(name, k.clone()));
        // Whoever pastes a table into YAML without `|` gets a mapping, not a string.
        known.with_config_map(data.map(|(key, value)| (key, unquoted(value))))
    }

    /// The version that the control plane runs now, which its spec may be ahead of.
    pub(crate) fn running_control_plane(&self) -> Result<Option<ControlPlane>, Error> {
        let holder = self.control_plane().or(self.cluster());
        let version = holder.and_then(|holder| self.running_version(holder));
        version.map(|version| Ok(ControlPlane { version, emulated: self.emulated()? })).transpose()
    }

    fn emulated(&self) -> Result<Option<Version>, Error> {
        let mut holders = self.control_plane().into_iter().chain(self.cluster());
        let flag = holders.find_map(|holder| holder.annotation(EMULATED_VERSION));
        // The flag lists components, as `kube=1.33`; a bare version is Kubernetes' own.
        let of_kubernetes = flag.into_iter().flat_map(|flag| flag.split(',')).find_map(|part| {
            part.trim().strip_prefix("kube=").or((!part.contains('=')).then_some(part))
        });
        of_kubernetes.map(parse_version).transpose()
    }

    /// The oldest Kubernetes that its machines report, or else the one in its spec.
    pub(crate) fn running_version(&self, of: &ClusterApiObject) -> Option<Version> {
        self.reported_version(of).or_else(|| parse_version(of.version()?).ok())
    }

    fn reported_version(&self, of: &ClusterApiObject) -> Option<Version> {
        let is_own = |machine: &ClusterApiObject| match of.role {
            Role::Cluster => true,
            Role::ControlPlane => machine.is_control_plane(),
            Role::Deployment => machine.label(DEPLOYMENT_NAME) == Some(&of.object.name),
            Role::MachineSet => machine.machine_set().as_ref() == Some(&of.object),
            Role::MachinePool => machine.owner("MachinePool") == Some(&of.object.name),
            _ => machine.object == of.object,
        };
        let plane = self.control_plane().filter(|_| of.role == Role::Cluster).map(|plane| &**plane);
        let statuses = [of].into_iter().chain(plane).map(|object| &object.manifest["status"]);
        let stated = statuses.flat_map(|status| {
            items(&status["versions"]).chain([status]).filter_map(|s| s["version"].as_str())
        });
        let kubelets = self.all(Role::Machine).filter(|m| is_own(m)).filter_map(|m| kubelet(m));
        stated.filter_map(|text| parse_version(text).ok()).chain(kubelets).min()
    }

    /// Resolves and checks an object's `distributionVersion`. `None` if it has none of its own.
    pub fn judge(&self, object: &ClusterApiObject) -> Option<Result<Accepted, Error>> {
        let value = object.distribution_version().filter(|_| !object.inherits_version())?;
        let is_generated = object.role != Role::Cluster && object.label(topology::OWNED).is_some();
        Some(match (object.settled(), object.version_field()) {
            _ if is_generated => Err(Error::Misplaced(
                "its version follows its Cluster's topology; annotate the Cluster",
            )),
            (_, None) => Err(Error::Misplaced(
                "it has no topology, and so no version; annotate its control plane and its MachineDeployments",
            )),
            (Some(accepted), _) => Ok(accepted),
            (None, _) => self.accept(object, &value),
        })
    }

    fn accept(&self, object: &ClusterApiObject, value: &str) -> Result<Accepted, Error> {
        let resolver = self.resolver(&object.object.namespace)?;
        let resolved = resolver.resolve(object.annotation(DISTRIBUTION), value)?;
        let (given, before) = (object.version(), object.accepted());
        let present = given.map(parse_version).transpose()?;
        let was_accepted = before.as_ref().is_some_and(|before| given == Some(&before.version));
        let agrees = present.as_ref().is_some_and(|present| resolved.agrees_with(present));
        let version = match given {
            Some(given) if !was_accepted && !agrees => {
                return Err(resolved.contradiction(value, given));
            }
            // Another spelling of the same version would replace every machine.
            Some(given) if agrees && !(was_accepted && resolved.exact) => given.to_owned(),
            _ => resolved.version_field(value),
        };
        let accepted = Accepted {
            distribution: resolved.distribution,
            distribution_version: value.into(),
            version,
        };
        let is_of_workers = !matches!(object.role, Role::Cluster | Role::ControlPlane);
        if let Some(plane) = self.unseen_control_plane().filter(|_| is_of_workers && !agrees) {
            return Err(Error::ControlPlaneUnseen(plane.to_string()));
        }
        let last = before.and_then(|before| parse_version(&before.version).ok());
        self.check(object, last.or(present), &parse_version(&accepted.version)?)?;
        Ok(accepted)
    }

    fn check(
        &self,
        object: &ClusterApiObject,
        last: Option<Version>,
        to: &Version,
    ) -> Result<(), Error> {
        let running = self.reported_version(object);
        // If the machines already run `to`, the step from the last accepted version needs no check.
        let last = last.filter(|_| running.as_ref() != Some(to));
        for from in running.iter().chain(&last) {
            check_change(Some(from), to, None)?;
        }
        if !matches!(object.role, Role::Cluster | Role::ControlPlane) {
            return check_change(None, to, self.running_control_plane()?.as_ref());
        }
        let plane = ControlPlane { version: to.clone(), emulated: self.emulated()? };

        plane.check_emulation()?;
        let machines = self.all(Role::Machine).filter(|machine| !machine.is_control_plane());
        let groups =
            [Role::Deployment, Role::MachinePool].into_iter().flat_map(|role| self.all(role));
        // A topology takes its workers to the same version.
        (machines.filter_map(|machine| kubelet(machine)))
            .chain(groups.filter_map(|group| self.running_version(group)))
            .chain((object.role == Role::Cluster).then(|| to.clone()))
            .try_for_each(|kubelet| check_skew(&kubelet, &plane))
    }
}

fn kubelet(machine: &ClusterApiObject) -> Option<Version> {
    let reported = machine.manifest["status"]["nodeInfo"]["kubeletVersion"].as_str()?;
    let version = parse_version(reported).ok()?;
    Some(Version::new(version.major, version.minor, version.patch))
}
