//! Services, and the webhooks and APIServices that the API server calls through them.

use osstream_core::model::{self, Key, ObjectRef};

use super::Metadata;
use super::scalar::{Int, Map, Text};

pub const API_EXTENSIONS: [&str; 3] =
    ["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "APIService"];

const DNS_PORT: i64 = 53;

wire! {
    struct Service { metadata: Metadata, spec: ServiceSpec }
    struct ServiceSpec { selector: Map<Text>, ports: Vec<Port> }
    struct Port { port: Int }
    struct ApiExtension { metadata: Metadata, webhooks: Vec<Webhook>, spec: Client }
    struct Webhook { failure_policy: Text, client_config: Client }
    struct Client { service: Option<Reference> }
    struct Reference { namespace: Text, name: Text }
}

impl Service {
    pub fn model(&self) -> model::Service {
        model::Service {
            key: self.metadata.key(),
            selector: self.spec.selector.labels(),
            is_dns: self.spec.ports.iter().any(|port| port.port.0 == Some(DNS_PORT)),
        }
    }
}

impl ApiExtension {
    pub fn model(&self, kind: &str) -> model::ApiExtension {
        let closed = self.webhooks.iter().filter(|hook| !hook.failure_policy.is("Ignore"));
        let clients = closed.map(|hook| &hook.client_config).chain([&self.spec]);
        let services = clients.filter_map(|client| client.service.as_ref());
        model::ApiExtension {
            object: ObjectRef::cluster_scoped(kind, self.metadata.name.name()),
            services: services.map(|to| Key::new(to.namespace.name(), to.name.name())).collect(),
        }
    }
}
