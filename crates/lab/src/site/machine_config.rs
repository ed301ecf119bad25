//! The site for MachineConfigPools: three workers, and what a layered pool needs to build.

use anyhow::Result;
use serde_json::json;

use super::Tasks;
use crate::machine_config::{BuildPods, Controllers, Daemons, NAMESPACE};
use crate::{ControlPlane, manifest};

/// As many as the largest story borrows.
const WORKERS: usize = 3;

pub(super) async fn start(plane: &ControlPlane, has_stand_in: bool) -> Result<Tasks> {
    let api = plane.api();
    // OpenShift gives each namespace this account, which may push to the cluster's registry.
    let account = json!({
        "apiVersion": "v1", "kind": "ServiceAccount",
        "metadata": {"namespace": NAMESPACE, "name": "builder"},
        "imagePullSecrets": [{"name": "builder-push"}],
    });
    let secret = json!({
        "apiVersion": "v1", "kind": "Secret", "type": "kubernetes.io/dockerconfigjson",
        "metadata": {"namespace": NAMESPACE, "name": "builder-push"},
        "stringData": {".dockerconfigjson": r#"{"auths":{"images.invalid":{"auth":"bGFiOmxhYg=="}}}"#},
    });
    for object in [manifest::namespace(NAMESPACE), account, secret] {
        api.apply(&object).await?;
    }
    let mut tasks: Tasks = Vec::new();
    if has_stand_in {
        tasks.push(Box::new(Controllers::start(api).await?));
    }
    tasks.push(Box::new(Daemons::start(api, WORKERS)));
    tasks.push(Box::new(BuildPods::start(api)));
    Ok(tasks)
}
