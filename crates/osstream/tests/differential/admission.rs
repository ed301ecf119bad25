//! Rules of admission that come after the pods that they would refuse. Each covers one workload,
//! which gets a namespace of its own.

use anyhow::Result;
use osstream_lab::manifest::merged;
use osstream_lab::object::*;
use osstream_lab::{Webhook, eventually, kind};
use serde_json::{Value, json};

use crate::case::{CASE, Case, Workload};
use crate::cluster::{Cluster, pods_of};
use crate::constraint::Constraint;
use crate::objects::metadata;
use crate::rng::Rng;

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    PodQuota(usize),
    /// It counts CPU limits, which no workload sets. A LimitRange may supply them.
    LimitQuota {
        has_default: bool,
    },
    Enforce(&'static str),
    /// The workload serves a fail-closed webhook for its own namespace.
    Webhook,
}

pub fn apply(constraint: Constraint, case: &Case, app: &mut Workload, harsh: bool, rng: &mut Rng) {
    let rule = match constraint {
        Constraint::Quota if rng.chance(50) => Rule::PodQuota(app.replicas - usize::from(harsh)),
        Constraint::Quota => Rule::LimitQuota { has_default: !harsh },
        Constraint::PodSecurity if rng.chance(50) => {
            app.main(json!({"securityContext": {"privileged": harsh}}));
            Rule::Enforce("baseline")
        }
        Constraint::PodSecurity => {
            let mut context = json!({
                "runAsNonRoot": true, "allowPrivilegeEscalation": false,
                "capabilities": {"drop": ["ALL"]}, "seccompProfile": {"type": "RuntimeDefault"},
            });
            if harsh {
                let fields =
                    ["runAsNonRoot", "allowPrivilegeEscalation", "capabilities", "seccompProfile"];
                context[rng.pick(&fields)] = Value::Null;
            }
            app.main(json!({"securityContext": context}));
            Rule::Enforce("restricted")
        }
        Constraint::Webhook => {
            app.replicas = if harsh { 1 } else { 2 };
            Rule::Webhook
        }
        _ => return,
    };
    (app.namespace, app.rule) = (format!("{}-{}", case.name, app.name), Some(rule));
}

impl Cluster<'_> {
    /// The webhooks serve until they are dropped.
    pub async fn impose_rules(&self) -> Result<Vec<Webhook>> {
        let mut webhooks = Vec::new();
        for app in &self.case.workloads {
            let object = |kind, spec: Value| {
                let metadata = metadata(self.case, &app.namespace, &app.name);
                json!({"apiVersion": "v1", "kind": kind, "metadata": metadata, "spec": spec})
            };
            let quota = |hard: Value| object("ResourceQuota", json!({"hard": hard}));
            match app.rule {
                None => continue,
                Some(Rule::PodQuota(pods)) => {
                    self.create(vec![quota(json!({"pods": pods.to_string()}))]).await?;
                }
                Some(Rule::LimitQuota { has_default }) => {
                    let default = json!({"type": "Container", "default": {"cpu": "1"}});
                    let range = object("LimitRange", json!({"limits": [default]}));
                    self.create(Vec::from_iter(has_default.then_some(range))).await?;
                    self.create(vec![quota(json!({"pods": "99", "limits.cpu": "99"}))]).await?;
                }
                Some(Rule::Enforce(level)) => {
                    let labels = json!({"pod-security.kubernetes.io/enforce": level});
                    let patch = json!({"metadata": {"labels": labels}});
                    self.api.patch(kind::NAMESPACE, &app.namespace, &patch).await?;
                }
                Some(Rule::Webhook) => {
                    let like = object("Deployment", json!({}));
                    webhooks.push(Webhook::of_pods(self.api, &like, &app.namespace).await?);
                }
            }
            eventually("the quota's status", async || {
                anyhow::ensure!(self.is_quota_current(app, &self.list(kind::POD).await?).await?);
                Ok(())
            })
            .await?;
        }
        Ok(webhooks)
    }

    async fn is_quota_current(&self, app: &Workload, pods: &[Value]) -> Result<bool> {
        let quota = self.api.find(kind::QUOTA, &format!("{}/{}", app.namespace, app.name)).await?;
        let used = pods_of(app, pods).count().to_string();
        Ok(quota.is_none_or(|quota| quota["status"]["used"]["pods"] == *used))
    }

    /// Why the API server would refuse another pod of the workload, until something changes.
    pub async fn refusal(&self, app: &Workload, pods: &[Value]) -> Result<Option<String>> {
        if app.rule.is_none() || !self.is_quota_current(app, pods).await? {
            return Ok(None);
        }
        let identity = json!({
            "apiVersion": "v1", "kind": "Pod", "metadata": {"name": "next", "labels": {CASE: null}},
        });
        let path = format!("/api/v1/namespaces/{}/pods?dryRun=All", app.namespace);
        let reply = self.api.post(&path, &merged(app.pod.clone(), identity)).await;
        let is_served = matches!(app.rule, Some(Rule::Webhook)) && pods_of(app, pods).any(is_ready);
        Ok(reply.err().filter(|_| !is_served).map(|error| format!("{error:#}")))
    }
}
