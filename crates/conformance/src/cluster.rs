//! The cluster under test.

use std::path::{Path, PathBuf, absolute};
use std::time::Duration;

use anyhow::{Context, Result};
use osstream_lab::site::DISPOSABLE;
use osstream_lab::{Api, eventually_within, kind};
use serde_json::Value;

use crate::Options;

pub(crate) struct Cluster {
    pub pools: Api,
    pub nodes: Api,
    /// Whether the lab supplies the machines, so that a story can make one fail.
    pub is_lab: bool,
    pub program: PathBuf,
    pub options: Options,
}

impl Cluster {
    /// Writes nothing, and refuses a cluster that is not marked as disposable.
    pub async fn connect(program: &Path, options: &Options) -> Result<Self> {
        let mut options = options.clone();
        options.kubeconfig = absolute(&options.kubeconfig)?;
        let (pools, _) = disposable(&options.kubeconfig).await?;
        let hosted = options.hosted_kubeconfig.as_ref().unwrap_or(&options.kubeconfig);
        let (nodes, mark) = disposable(hosted).await?;
        let is_lab = mark["data"]["lab"] == "true";
        Ok(Self { pools, nodes, is_lab, program: absolute(program)?, options })
    }

    pub fn patience(&self) -> Duration {
        self.options.patience.unsigned_abs()
    }

    pub async fn eventually<T>(
        &self,
        what: &str,
        probe: impl AsyncFnMut() -> Result<T>,
    ) -> Result<T> {
        eventually_within(self.patience(), what, probe).await
    }
}

async fn disposable(kubeconfig: &Path) -> Result<(Api, Value)> {
    let file = kubeconfig.display();
    let api = Api::connect(kubeconfig).await.with_context(|| format!("reading {file}"))?;
    let mark = api.find(kind::CONFIG_MAP, DISPOSABLE).await?.with_context(|| {
        format!(
            "the cluster of {file} is not marked as disposable, and the stories reboot and delete \
             nodes; if you can afford to lose it, run `kubectl --kubeconfig {file} -n kube-system \
             create configmap osstream-disposable`"
        )
    })?;
    Ok((api, mark))
}
