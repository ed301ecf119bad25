//! A small HTTP service, and a client that keeps calling it.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use futures::future::join_all;
use serde_json::json;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::images::{BUSYBOX_IMAGE, HOST_FILE};
use crate::manifest::{self, APPS, merged};
use crate::object::{items, text};
use crate::task::Task;
use crate::{Api, Kind, eventually, kind};

pub const SERVICE: &str = "hello";
/// The service's budget lets one replica be down. Each uses a host port, and so needs its own node.
pub const REPLICAS: usize = 3;

const PORT: u16 = 8080;
const ENDPOINTS: Kind = Kind::new("discovery.k8s.io/v1", "endpointslices");
const BETWEEN_ROUNDS: Duration = Duration::from_millis(100);
/// Only a replica that is gone takes this long, even on a loaded machine.
const CALL_TIMEOUT: Duration = Duration::from_secs(10);

/// Deploys the service with [`REPLICAS`] replicas and a budget.
pub async fn deploy_service(api: &Api) -> Result<()> {
    deploy(api, REPLICAS).await?;
    api.apply(&manifest::budget(SERVICE, 1)).await?;
    api.wait_until_settled().await
}

/// Deploys the service with one replica and no budget.
pub async fn deploy_lone_service(api: &Api) -> Result<()> {
    deploy(api, 1).await?;
    api.wait_until_settled().await
}

/// Each replica answers with the name of its node, and crashes on one that lacks [`HOST_FILE`].
async fn deploy(api: &Api, replicas: usize) -> Result<()> {
    let serve = format!(
        "set -e; cp /host/etc/{HOST_FILE} /httpd.conf; mkdir /www; echo $NODE >/www/index.html; \
         exec httpd -f -c /httpd.conf -p {PORT} -h /www"
    );
    let container = json!({
        "name": "main", "image": BUSYBOX_IMAGE, "command": ["sh", "-c", serve],
        "env": [{"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}}],
        "ports": [{"containerPort": PORT, "hostPort": PORT}],
        "volumeMounts": [{"name": "etc", "mountPath": "/host/etc", "readOnly": true}],
        "terminationMessagePolicy": "FallbackToLogsOnError",
        "readinessProbe": {
            "httpGet": {"port": PORT}, "periodSeconds": 1, "timeoutSeconds": 10, "failureThreshold": 10,
        },
    });
    // httpd ignores SIGTERM, and so answers until its grace period ends.
    let pod = json!({
        "hostNetwork": true, "terminationGracePeriodSeconds": 3, "containers": [container],
        "volumes": [{"name": "etc", "hostPath": {"path": "/etc"}}],
    });
    let service = json!({
        "apiVersion": "v1", "kind": "Service", "metadata": {"namespace": APPS, "name": SERVICE},
        "spec": {"selector": {"app": SERVICE}, "ports": [{"port": PORT}]},
    });
    api.apply(&manifest::namespace(APPS)).await?;
    let deployment = manifest::deployment(SERVICE, replicas);
    api.apply(&merged(deployment, json!({"spec": {"template": {"spec": pod}}}))).await?;
    api.apply(&service).await.map(drop)
}

/// What the client has seen. A round calls every endpoint that is ready, and is one failed call if
/// there is none.
#[derive(Clone, Debug, Default)]
pub struct Calls {
    pub rounds: usize,
    /// The fewest replicas that answered in any round.
    pub fewest: usize,
    /// How often each node answered.
    pub answers: BTreeMap<String, usize>,
    pub failures: Vec<String>,
}

pub struct Caller {
    calls: Arc<Mutex<Calls>>,
    _task: Task,
}

impl Caller {
    /// Starts once every replica answers.
    pub async fn start(api: &Api) -> Result<Self> {
        let deployment = api.get(kind::DEPLOYMENT, &format!("{APPS}/{SERVICE}")).await?;
        let replicas: usize = serde_json::from_value(deployment["spec"]["replicas"].clone())?;
        eventually("every replica to answer", async || {
            let answers = round(api).await?;
            ensure!(answers.iter().flatten().count() == replicas, "they say {answers:?}");
            Ok(())
        })
        .await?;
        let calls = Arc::new(Mutex::new(Calls { fewest: replicas, ..Calls::default() }));
        let (api, shared) = (api.clone(), calls.clone());
        let task = Task::spawn(async move {
            loop {
                let answers = round(&api).await.unwrap_or_else(|error| vec![Err(error)]);
                shared.lock().unwrap_or_else(PoisonError::into_inner).note(answers);
                tokio::time::sleep(BETWEEN_ROUNDS).await;
            }
        });
        Ok(Self { calls, _task: task })
    }

    pub fn calls(&self) -> Calls {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

impl Calls {
    pub fn total(&self) -> usize {
        self.answers.values().sum::<usize>() + self.failures.len()
    }

    fn note(&mut self, answers: Vec<Result<String>>) {
        self.rounds += 1;
        self.fewest = self.fewest.min(answers.iter().flatten().count());
        for answer in answers {
            match answer {
                Ok(node) => *self.answers.entry(node).or_default() += 1,
                Err(error) => self.failures.push(format!("{error:#}")),
            }
        }
    }
}

/// Calls each ready endpoint of the Service once. Those are the pods that kube-proxy would use.
async fn round(api: &Api) -> Result<Vec<Result<String>>> {
    let slices = api.list(ENDPOINTS, &format!("kubernetes.io/service-name={SERVICE}")).await?;
    let endpoints = slices.iter().flat_map(|slice| items(&slice["endpoints"]));
    let ready = endpoints.filter(|endpoint| endpoint["conditions"]["ready"] == true);
    let addresses: Vec<String> =
        ready.map(|endpoint| text(&endpoint["addresses"][0]).into()).collect();
    ensure!(!addresses.is_empty(), "Service {SERVICE} has no ready endpoint");
    Ok(join_all(addresses.into_iter().map(call)).await)
}

async fn call(address: String) -> Result<String> {
    let exchange = async {
        let (mut stream, mut response) =
            (TcpStream::connect((&*address, PORT)).await?, String::new());
        stream.write_all(b"GET / HTTP/1.0\r\n\r\n").await?;
        stream.read_to_string(&mut response).await?;
        let answer = response.split_once("\r\n\r\n").filter(|(head, _)| head.contains(" 200 "));
        Ok(answer.with_context(|| format!("it said {response:?}"))?.1.trim().to_owned())
    };
    let answer = tokio::time::timeout(CALL_TIMEOUT, exchange).await;
    answer
        .unwrap_or_else(|late| Err(anyhow::Error::from(late)))
        .with_context(|| format!("calling {address}"))
}
