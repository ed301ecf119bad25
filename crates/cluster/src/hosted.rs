//! Connects to a hosted or workload cluster, and checks that it is the right one.

use base64::Engine;
use kube::config::Kubeconfig;
use osstream_core::model::{HostedCluster, Key, Name, Node, Snapshot};

use crate::calls::Reach;
use crate::connection::{Access, Connection, unusable};
use crate::error::Error;
use crate::query::{NAMESPACES, SECRETS};
use crate::sites::Site;

const USE_A_FILE: &str = "give that cluster's kubeconfig with --hosted-kubeconfig FILE";

/// The Secret that holds a cluster's kubeconfig.
pub(crate) struct KubeconfigSecret {
    /// How messages name the cluster.
    role: String,
    secret: Key,
    data_key: &'static str,
    /// Cluster API embeds its certificates, so a kubeconfig of its that names a file was tampered
    /// with.
    refuses_files: bool,
}

impl KubeconfigSecret {
    pub fn hosted(key: &Key, cluster: Option<&HostedCluster>) -> Self {
        let name = cluster.and_then(|cluster| cluster.kubeconfig_secret.clone());
        let name = name.unwrap_or_else(|| format!("{}-admin-kubeconfig", key.name).into());
        Self {
            role: format!("hosted cluster {key}"),
            secret: key.sibling(name),
            data_key: "kubeconfig",
            refuses_files: false,
        }
    }

    pub fn workload(key: &Key) -> Self {
        let secret = key.sibling(format!("{}-kubeconfig", key.name));
        Self {
            role: format!("workload cluster {key}"),
            secret,
            data_key: "value",
            refuses_files: true,
        }
    }
}

pub(crate) async fn connect(
    management: &Connection,
    access: &Access,
    KubeconfigSecret { role, secret, data_key, refuses_files }: KubeconfigSecret,
) -> Result<Connection, Error> {
    if let Some(path) = &access.hosted_kubeconfig {
        let origin = format!("kubeconfig {}", path.display());
        let kubeconfig =
            Kubeconfig::read_from(path).map_err(|error| unusable(origin.clone(), &error))?;
        return Connection::from_kubeconfig(kubeconfig, None, origin, &role).await;
    }
    let origin = format!("Secret {secret}, the kubeconfig of {role},");
    let fault = |cause: &str| Error::Kubeconfig {
        origin: origin.clone(),
        cause: cause.into(),
        fix: USE_A_FILE,
    };
    let stored = match management
        .get(&SECRETS.object_path(&secret), &format!("get Secret {secret}"))
        .await
    {
        Err(Error::Forbidden { .. }) => {
            return Err(fault("you are forbidden to get secrets there"));
        }
        stored => stored?.ok_or_else(|| fault("it does not exist"))?,
    };
    let text = (stored["data"][data_key].as_str())
        .and_then(|encoded| base64::engine::general_purpose::STANDARD.decode(encoded).ok())
        .and_then(|bytes| String::from_utf8(bytes).ok())
        .ok_or_else(|| fault(&format!("it has no key `{data_key}`")))?;
    let kubeconfig = Kubeconfig::from_yaml(&text).map_err(|_| fault("it is not a kubeconfig"))?;
    // Whoever can write the Secret must not be able to run programs or read files on this machine.
    let mut users = kubeconfig.auth_infos.iter().filter_map(|user| user.auth_info.as_ref());
    if users.any(|user| {
        user.exec.is_some() || user.auth_provider.is_some() || user.token_file.is_some()
    }) {
        return Err(fault("it would run a command or read a token file on this machine"));
    }
    if refuses_files && reads_files(&kubeconfig) {
        return Err(fault("it names files on this machine, in place of embedded certificates"));
    }
    if let Reach::Only(_) = management.reach {
        if reads_files(&kubeconfig) {
            return Err(fault("it names files, which would be the operator's"));
        } else if !is_within(&management.reach, &kubeconfig) {
            return Err(Error::OutOfReach(format!("the server or proxy in Secret {secret}")));
        }
    }
    Connection::from_kubeconfig(kubeconfig, None, origin.clone(), &role).await
}

fn reads_files(kubeconfig: &Kubeconfig) -> bool {
    let mut users = kubeconfig.auth_infos.iter().filter_map(|user| user.auth_info.as_ref());
    let mut clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    users.any(|user| user.client_certificate.is_some() || user.client_key.is_some())
        || clusters.any(|cluster| cluster.certificate_authority.is_some())
}

/// Whether every server and proxy is allowed. The allow list and the Kubernetes client use
/// different URL parsers, so both must see the same host.
fn is_within(reach: &Reach, kubeconfig: &Kubeconfig) -> bool {
    let clusters = kubeconfig.clusters.iter().filter_map(|named| named.cluster.as_ref());
    clusters.flat_map(|cluster| cluster.server.iter().chain(&cluster.proxy_url)).all(|address| {
        let both = address.parse::<reqwest::Url>().ok().zip(address.parse::<http::Uri>().ok());
        both.is_some_and(|(url, uri)| reach.allows(&url) && url.host_str() == uri.host())
    })
}

/// The UID of `kube-system`, or `None` if the user may not read it.
pub(crate) async fn identity(connection: &Connection) -> Result<Option<Name>, Error> {
    let path = NAMESPACES.object_path(&Key::new("", "kube-system"));
    match connection.get(&path, "get namespace kube-system").await {
        Ok(namespace) => Ok(namespace.and_then(|n| n["metadata"]["uid"].as_str().map(Name::from))),
        Err(Error::Forbidden { .. }) => Ok(None),
        Err(error) => Err(error),
    }
}

/// Fails if the nodes belong to another cluster than the pools. With the wrong kubeconfig a drain
/// would find nothing to do, and the pool would look empty.
pub(crate) fn require_right_cluster(
    connection: &Connection,
    site: &Site,
    seen: &Snapshot,
) -> Result<(), Error> {
    let Some(key) = site.key() else { return Ok(()) };
    let wrong = |cause| Err(Error::WrongCluster { cluster: connection.label.clone(), cause });
    let expected = seen.hosted_cluster.as_ref().and_then(|cluster| cluster.cluster_id.as_ref());
    let found = seen.cluster_version.as_ref().and_then(|version| version.cluster_id.as_ref());
    if let Some((expected, found)) = expected.zip(found) {
        return match expected == found {
            true => Ok(()),
            false => {
                wrong(format!("its cluster ID is {found}, and the HostedCluster's is {expected}"))
            }
        };
    }
    let is_of_other_cluster = |node: &Node, machine: &Key| match site {
        Site::Workload(..) => {
            machine.namespace != key.namespace
                || node.machine_cluster.iter().any(|name| *name != key.name)
        }
        _ => *machine.namespace != format!("{}-{}", key.namespace, key.name).replace('.', "-"),
    };
    let members = || seen.node_pools.values().flat_map(|pool| seen.nodes_of(&pool.key.name));
    let stranger = members().find_map(|node| {
        Some((&node.name, node.machine.as_ref().filter(|m| is_of_other_cluster(node, m))?))
    });
    if let Some((node, machine)) = stranger {
        return wrong(format!("its node {node} belongs to Machine {machine}, of another cluster"));
    }
    match seen.node_pools.values().find(|pool| pool.available > 0 && !pool.deleting) {
        Some(pool) if members().next().is_none() => {
            wrong(format!("it has no node of {}", pool.object()))
        }
        _ => Ok(()),
    }
}
