//! Services, and the webhooks and APIServices that are called through them.

use osstream_core::model::{Coverage, Key, Kind};

use crate::support::read;

pub const SERVICES: &str = "
{kind: Pod, metadata: {namespace: apps, name: web, labels: {app: web, tier: front}}, spec: {nodeName: a}}
---
{kind: Pod, metadata: {namespace: apps, name: worker, labels: {app: worker}}, spec: {nodeName: a}}
---
{kind: Pod, metadata: {namespace: other, name: web, labels: {app: web}}, spec: {nodeName: a}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: web}, spec: {selector: {app: web}}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: back}, spec: {selector: {app: web, tier: back}}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: apps, name: external}, spec: {type: ExternalName}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: other, name: dns}, spec: {ports: [{port: 9153}, {port: 53}]}}
---
{apiVersion: v1, kind: Service, metadata: {namespace: other, name: policy}, spec: {ports: [{port: 443, targetPort: 53}]}}
";

const POLICY: &str = "service: {namespace: other, name: policy}";

pub fn webhooks(kind: &str, hook: &str) -> String {
    format!(
        "{{apiVersion: admissionregistration.k8s.io/v1, kind: {kind}WebhookConfiguration, \
         metadata: {{name: policy}}, webhooks: [{{{hook}}}]}}"
    )
}

pub fn api_service(spec: &str) -> String {
    format!(
        "{{apiVersion: apiregistration.k8s.io/v1, kind: APIService, \
         metadata: {{name: v1.policy.example.com}}, spec: {{{spec}}}}}"
    )
}

#[test]
fn a_service_selects_the_pods_of_its_namespace_that_have_all_its_labels() {
    let cluster = read(SERVICES);
    assert_eq!(cluster.coverage(Kind::Service), &Coverage::Complete);
    for (namespace, name, expected) in
        [("apps", "web", &["web"][..]), ("apps", "worker", &[]), ("other", "web", &[])]
    {
        let pod = cluster.pod(&Key::new(namespace, name)).unwrap();
        let services: Vec<_> = cluster.services_of(pod).map(|it| &*it.key.name).collect();
        assert_eq!(services, expected, "{namespace}/{name}");
        assert_eq!(cluster.is_called(pod), !expected.is_empty(), "{namespace}/{name}");
    }
}

#[test]
fn every_pod_counts_as_called_in_a_source_without_services() {
    let cluster = read(SERVICES.split("---").next().unwrap());
    assert_eq!(cluster.coverage(Kind::Service), &Coverage::Absent);
    assert!(cluster.is_called(cluster.pods().next().unwrap()));
}

#[test]
fn dns_and_what_the_api_server_cannot_do_without_are_critical() {
    let client = format!("clientConfig: {{{POLICY}}}");
    for (extension, is_critical) in [
        (webhooks("Validating", &format!("failurePolicy: Fail, {client}")), true),
        (webhooks("Mutating", &client), true),
        (webhooks("Mutating", &format!("failurePolicy: Ignore, {client}")), false),
        (webhooks("Validating", "clientConfig: {url: 'https://policy.invalid'}"), false),
        (api_service(POLICY), true),
        (api_service("service: null"), false),
    ] {
        let cluster = read(&format!("{SERVICES}---\n{extension}"));
        let mut critical: Vec<_> = cluster.critical_services().map(|it| &*it.key.name).collect();
        critical.sort();
        assert_eq!(critical, ["dns", "policy"][..1 + usize::from(is_critical)], "{extension}");
    }
}

#[test]
fn a_service_of_another_api_group_is_not_one() {
    let knative = "{apiVersion: serving.knative.dev/v1, kind: Service, metadata: {name: web}}";
    let cluster = read(&format!("{}---\n{knative}", SERVICES.split("---").next().unwrap()));
    assert!(cluster.services.is_empty());
    assert_eq!(cluster.coverage(Kind::Service), &Coverage::Absent);
}
