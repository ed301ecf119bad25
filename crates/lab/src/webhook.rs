//! Fail-closed admission webhooks on loopback, which the real API server calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::manifest::{bare_pod, merged, service};
use crate::object::{is_ready, name, namespace};
use crate::pki::Authority;
use crate::registry::server::{body, serve};
use crate::task::Task;
use crate::{Api, eventually, kind};

/// The pod of the dry run that shows that a webhook is in effect.
const PROBE: &str = "probe";

/// It serves until it is dropped.
pub struct Webhook {
    calls: Arc<Calls>,
    _task: Task,
}

#[derive(Default)]
struct Calls {
    probes: AtomicUsize,
    failed: AtomicUsize,
}

impl Webhook {
    /// Stands in for a Deployment's pods: it admits every pod in the namespace `covered`, but
    /// answers only while one of its own is ready.
    pub async fn of_pods(api: &Api, deployment: &Value, covered: &str) -> Result<Self> {
        let context = (api.clone(), name(deployment).to_owned(), namespace(deployment).to_owned());
        Self::start(api, deployment, covered, "pods", move |_| {
            let (api, app, home) = context.clone();
            async move {
                let path = format!("/api/v1/namespaces/{home}/pods?labelSelector=app={app}");
                let pods: Value = serde_json::from_str(&api.text(&path).await?)?;
                ensure!(crate::object::items(&pods["items"]).any(is_ready), "no pod is ready");
                Ok(None)
            }
        })
        .await
    }

    /// Registers a webhook for the creation of `resource` in the namespace `covered`, and returns
    /// once the API server calls it. It and its Service get the metadata of `like`.
    ///
    /// `decide` gets each admission request, and returns the Status that refuses it, if any.
    pub async fn start<F: Future<Output = Result<Option<Value>>> + Send + 'static>(
        api: &Api,
        like: &Value,
        covered: &str,
        resource: &str,
        decide: impl Fn(Value) -> F + Clone + Send + Sync + 'static,
    ) -> Result<Self> {
        let (app, home, labels) = (name(like), namespace(like), &like["metadata"]["labels"]);
        let (authority, calls) = (Authority::new()?, Arc::<Calls>::default());
        let identity = authority.server_named(vec![format!("{app}.{home}.svc")])?;
        let counted = calls.clone();
        let (host, task) = serve(Some(&identity), move |request| {
            let (calls, decide) = (counted.clone(), decide.clone());
            async move {
                let review = answer(request, &calls, decide).await?;
                let response = Response::builder().header(header::CONTENT_TYPE, crate::api::JSON);
                Ok(response.body(body(review.to_string()))?)
            }
        })
        .await?;
        let address: std::net::SocketAddr = host.parse()?;

        // No proxy routes cluster IPs here, so the Service names the server's own address.
        let own = json!({
            "metadata": {"namespace": home, "labels": labels},
            "spec": {"type": "ExternalName", "externalName": address.ip()},
        });
        api.apply(&merged(service(app, address.port()), own)).await?;
        api.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration",
            "metadata": {"name": format!("{home}-{app}"), "labels": labels},
            "webhooks": [{
                "name": format!("{app}.lab.osstream.dev"), "failurePolicy": "Fail",
                "sideEffects": "NoneOnDryRun", "admissionReviewVersions": ["v1"],
                "timeoutSeconds": 30,
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": covered}},
                "rules": [{
                    "apiGroups": [""], "apiVersions": ["v1"],
                    "operations": ["CREATE"], "resources": [resource],
                }],
                "clientConfig": {
                    "caBundle": BASE64_STANDARD.encode(&authority.pem),
                    "service": {"namespace": home, "name": app, "port": address.port()},
                },
            }],
        }))
        .await?;
        let probe = merged(bare_pod(PROBE, ""), json!({"metadata": {"namespace": covered}}));
        let (path, probe) = match resource {
            "pods" => (kind::collection("v1", "pods", covered), probe),
            _ => (
                format!("{}/eviction", kind::POD.path(&format!("{covered}/{PROBE}"))),
                json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": PROBE}}),
            ),
        };
        eventually("the webhook's first call", async || {
            let reply = api.post(&format!("{path}?dryRun=All"), &probe).await;
            ensure!(calls.probes.load(Ordering::Relaxed) > 0, "it was not called: {reply:?}");
            Ok(())
        })
        .await?;
        Ok(Self { calls, _task: task })
    }

    /// How many calls got no answer.
    pub fn failed_calls(&self) -> usize {
        self.calls.failed.load(Ordering::Relaxed)
    }
}

async fn answer<F: Future<Output = Result<Option<Value>>>>(
    request: Request<Incoming>,
    calls: &Calls,
    decide: impl Fn(Value) -> F,
) -> Result<Value> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    let request = &review["request"];
    let refusal = if request["name"] == PROBE {
        calls.probes.fetch_add(1, Ordering::Relaxed);
        None
    } else {
        let decided = decide(request.clone()).await;
        decided.inspect_err(|_| _ = calls.failed.fetch_add(1, Ordering::Relaxed))?
    };
    Ok(json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {"uid": request["uid"], "allowed": refusal.is_none(), "status": refusal},
    }))
}
