//! Stands in for the pods of an admission webhook: it answers only while one of them is ready.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use anyhow::{Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use http::{Request, Response, header};
use http_body_util::BodyExt;
use hyper::body::Incoming;
use serde_json::{Value, json};

use crate::manifest::{APPS, bare_pod, merged, service};
use crate::object::{is_ready, name, namespace, text};
use crate::pki::Authority;
use crate::registry::server::{Body, body, serve};
use crate::task::Task;
use crate::{Api, eventually, kind};

/// A fail-closed webhook for the creation of pods in `apps`. It admits them all, until dropped.
pub struct PodWebhook {
    calls: Arc<Calls>,
    _task: Task,
}

#[derive(Default)]
struct Calls {
    answered: AtomicUsize,
    failed: AtomicUsize,
}

impl PodWebhook {
    /// Gives a running Deployment a Service, and returns once the API server calls that.
    pub async fn start(api: &Api, deployment: &Value) -> Result<Self> {
        let (app, home) = (name(deployment), namespace(deployment));
        let (authority, calls) = (Authority::new()?, Arc::<Calls>::default());
        let identity = authority.server_named(vec![format!("{app}.{home}.svc")])?;
        let context = (api.clone(), format!("app={app}"), calls.clone());
        let (host, task) = serve(Some(&identity), move |request| {
            let (api, selector, calls) = context.clone();
            async move { answer(&api, &selector, &calls, request).await }
        })
        .await?;
        let address: std::net::SocketAddr = host.parse()?;

        // No proxy routes cluster IPs here, so the Service has the server's own address.
        let loopback = json!({
            "apiVersion": "networking.k8s.io/v1", "kind": "ServiceCIDR",
            "metadata": {"name": "loopback"}, "spec": {"cidrs": ["127.0.0.0/24"]},
        });
        api.apply(&loopback).await?;
        let placed = json!({"metadata": {"namespace": home}, "spec": {"clusterIP": address.ip()}});
        let service = merged(service(app, address.port()), placed);
        eventually("the webhook's Service", async || api.apply(&service).await).await?;
        api.apply(&json!({
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": "ValidatingWebhookConfiguration", "metadata": {"name": app},
            "webhooks": [{
                "name": format!("{app}.lab.osstream.dev"), "failurePolicy": "Fail",
                "sideEffects": "None", "admissionReviewVersions": ["v1"],
                "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": APPS}},
                "rules": [{
                    "apiGroups": [""], "apiVersions": ["v1"],
                    "operations": ["CREATE"], "resources": ["pods"],
                }],
                "clientConfig": {
                    "caBundle": BASE64_STANDARD.encode(&authority.pem),
                    "service": {"namespace": home, "name": app, "port": address.port()},
                },
            }],
        }))
        .await?;
        eventually("the webhook's first call", async || {
            let path = format!("/api/v1/namespaces/{APPS}/pods?dryRun=All");
            api.post(&path, &bare_pod("probe", "")).await?;
            ensure!(calls.answered.load(Ordering::Relaxed) > 0, "it was not called");
            Ok(())
        })
        .await?;
        Ok(Self { calls, _task: task })
    }

    /// How many calls have found no ready pod.
    pub fn failed_calls(&self) -> usize {
        self.calls.failed.load(Ordering::Relaxed)
    }
}

async fn answer(
    api: &Api,
    selector: &str,
    calls: &Calls,
    request: Request<Incoming>,
) -> Result<Response<Body>> {
    let review: Value = serde_json::from_slice(&request.into_body().collect().await?.to_bytes())?;
    if !api.list(kind::POD, selector).await?.iter().any(is_ready) {
        calls.failed.fetch_add(1, Ordering::Relaxed);
        bail!("no pod is ready");
    }
    calls.answered.fetch_add(1, Ordering::Relaxed);
    let admitted = json!({
        "apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview",
        "response": {"uid": text(&review["request"]["uid"]), "allowed": true},
    });
    let response = Response::builder().header(header::CONTENT_TYPE, crate::api::JSON);
    Ok(response.body(body(admitted.to_string()))?)
}
