//! Services, and the webhooks and APIServices that the API server calls through them.

use osstream_core::model::{self, Key, ObjectRef};

use super::Metadata;
use super::scalar::{Int, Map, Present, Text};
use super::selector::{self, LabelSelector};
use crate::error::FieldError;

pub const API_EXTENSIONS: [&str; 4] = [
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "ValidatingAdmissionPolicy",
    "APIService",
];

const DNS_PORT: i64 = 53;

wire! {
    struct Service { metadata: Metadata, spec: ServiceSpec }
    struct ServiceSpec { selector: Map<Text>, ports: Vec<Port> }
    struct Port { port: Int }
    struct ApiExtension { metadata: Metadata, webhooks: Vec<Webhook>, spec: ExtensionSpec }
    struct ExtensionSpec { service: Option<Reference>, match_constraints: Option<Webhook> }
    // An admission policy's constraints have the same form, but call their rules `resourceRules`.
    struct Webhook {
        name: Text,
        failure_policy: Text,
        client_config: Client,
        #[serde(alias = "resourceRules")]
        rules: Vec<Rule>,
        namespace_selector: Option<LabelSelector>,
        object_selector: Option<LabelSelector>,
        match_conditions: Vec<Present>,
    }
    struct Rule { api_groups: Vec<Text>, operations: Vec<Text>, resources: Vec<Text> }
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
    pub fn model(&self, kind: &str) -> Result<model::ApiExtension, FieldError> {
        let hooks = self.webhooks.iter().chain(&self.spec.match_constraints);
        let mut hooks: Vec<_> = hooks.map(Webhook::model).collect::<Result<_, _>>()?;
        let closed =
            hooks.iter().filter(|hook| hook.fails_closed).filter_map(|it| it.service.clone());
        let services = closed.chain(self.spec.service.as_ref().map(Reference::key)).collect();
        hooks.retain(|hook| hook.sees_creations || hook.sees_evictions);
        let object = ObjectRef::cluster_scoped(kind, self.metadata.name.name());
        Ok(model::ApiExtension { object, services, hooks })
    }
}

impl Webhook {
    fn model(&self) -> Result<model::Hook, FieldError> {
        let has =
            |listed: &[Text], wanted: &[&str]| listed.iter().any(|it| wanted.contains(&&**it));
        let sees = |resources: &[&str]| {
            self.rules.iter().any(|rule| {
                has(&rule.api_groups, &["", "*"])
                    && has(&rule.operations, &["CREATE", "*"])
                    && has(&rule.resources, resources)
            })
        };
        Ok(model::Hook {
            name: self.name.name(),
            service: self.client_config.service.as_ref().map(Reference::key),
            fails_closed: !self.failure_policy.is("Ignore"),
            sees_creations: sees(&["pods", "*", "*/*", "pods/*"]),
            sees_evictions: sees(&["pods/eviction", "pods/*", "*/eviction", "*/*"]),
            namespaces: selector::optional(&self.namespace_selector)?.unwrap_or_default(),
            objects: selector::optional(&self.object_selector)?.unwrap_or_default(),
            has_conditions: !self.match_conditions.is_empty(),
        })
    }
}

impl Reference {
    fn key(&self) -> Key {
        Key::new(self.namespace.name(), self.name.name())
    }
}
