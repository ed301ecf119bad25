//! The configuration that a pool's hosts end up with, and which object set each part.

use super::{HostChange, HostPool, arguments, rules};
use crate::finding::Finding;
use crate::model::host::{HostObject, Medium, Scope, Setting};
use crate::model::{MachineConfigPool, NodePool, ObjectRef, Snapshot};
use crate::text::{shell_word, some_of};

const ROLE: &str = "machineconfiguration.openshift.io/role";

#[derive(Clone, Copy)]
pub(super) struct Applied<'a> {
    pub holder: &'a HostObject,
    pub setting: &'a Setting,
}

#[derive(Default)]
pub(super) struct Effective<'a> {
    pub settings: Vec<Applied<'a>>,
    /// The MachineConfigs or ConfigMaps that the settings were merged from.
    pub layers: Vec<&'a HostObject>,
    /// What could not be read.
    pub gaps: Vec<Finding>,
}

impl<'a> Effective<'a> {
    pub(super) fn of(change: &HostChange<'a>) -> Self {
        let mut config = Self::default();
        match change.pool {
            HostPool::NodePool(pool) => config.merge_config_maps(change.snapshot, pool),
            HostPool::MachineConfigPool(pool) => {
                config.merge_machine_configs(change.snapshot, pool)
            }
        }
        for holder in change.snapshot.host.values().filter(|holder| reaches(holder, change)) {
            settings_of(holder).for_each(|applied| config.apply(applied));
        }
        config.report_unread();
        config
    }

    pub(crate) fn of_machine_configs(snapshot: &'a Snapshot, pool: &MachineConfigPool) -> Self {
        let mut config = Self::default();
        config.merge_machine_configs(snapshot, pool);
        config
    }

    pub(crate) fn of_medium(&self, medium: Medium) -> impl Iterator<Item = &Applied<'a>> {
        self.settings.iter().filter(move |applied| applied.setting.medium == medium)
    }

    pub(super) fn image_overrides(&self) -> impl Iterator<Item = &Applied<'a>> {
        // A rendered config shows that some MachineConfig overrides the image, but not which. Name
        // the original MachineConfig if it was read, and the rendered one otherwise.
        let source_seen = self.of_medium(Medium::ImageOverride).any(|a| !is_rendered(a.holder));
        self.of_medium(Medium::ImageOverride).filter(move |a| source_seen != is_rendered(a.holder))
    }

    fn apply(&mut self, applied: Applied<'a>) {
        if matches!(applied.setting.medium, Medium::File | Medium::Unit) {
            self.settings.retain(|earlier| !applied.setting.replaces(earlier.setting));
        }
        self.settings.push(applied);
    }

    fn merge_config_maps(&mut self, snapshot: &'a Snapshot, pool: &NodePool) {
        for name in &pool.config {
            let object = pool.key.sibling(name.clone()).of_kind("ConfigMap");
            match snapshot.host.get(&object) {
                Some(holder) => self.layers.push(holder),
                None => self.gaps.push(
                    rules::CONFIG_UNSEEN
                        .finding(
                            format!(
                                "{object} is in spec.config, but was not seen with a `config` \
                                 key. It may select runc; if it does not exist, no node will join."
                            ),
                            format!(
                                "Add it to the source: kubectl get {} -o yaml",
                                arguments(&object)
                            ),
                        )
                        .about([object]),
                ),
            }
        }
        let mut settings: Vec<_> = self.layers.iter().copied().flat_map(settings_of).collect();
        settings.sort_by_key(|applied| &applied.setting.document);
        settings.into_iter().for_each(|applied| self.apply(applied));
    }

    fn merge_machine_configs(&mut self, snapshot: &'a Snapshot, pool: &MachineConfigPool) {
        let by_name = |name: &str| {
            let holder = snapshot.host.get(&ObjectRef::cluster_scoped("MachineConfig", name));
            holder.map(|holder| &**holder).filter(|holder| !holder.stripped)
        };
        let is_listed = |holder: &HostObject| pool.sources.contains(&holder.object.name);
        let is_selected = |holder: &HostObject| {
            pool.config_selector.as_ref().is_some_and(|selector| selector.matches(&holder.labels))
        };
        self.layers = (snapshot.host.values().map(|holder| &**holder))
            .filter(|holder| &*holder.object.kind == "MachineConfig" && !holder.stripped)
            .filter(|holder| !is_rendered(holder) && (is_listed(holder) || is_selected(holder)))
            .collect();
        self.layers.sort_by_key(|holder| holder.labels.get(ROLE).is_none_or(|r| &**r != "worker"));
        let sources = self.layers.clone();

        let Some(rendered) = pool.desired_config.as_deref().and_then(by_name) else {
            sources.iter().copied().flat_map(settings_of).for_each(|a| self.apply(a));
            let missing: Vec<_> = pool.sources.iter().filter(|n| by_name(n).is_none()).collect();
            if !missing.is_empty() || sources.is_empty() {
                self.gaps.push(missing_machine_configs(pool, &missing));
            }
            return;
        };
        self.layers.push(rendered);
        for applied in settings_of(rendered) {
            let mut candidates = sources.iter().rev().copied().flat_map(settings_of);
            self.apply(candidates.find(|c| c.setting == applied.setting).unwrap_or(applied));
        }
        // Add what the rendered config cannot show: settings of MachineConfigs that are not
        // rendered yet, and which MachineConfig overrides the image.
        for (at, source) in sources.iter().enumerate() {
            let is_new = !is_listed(source);
            let later = || sources.iter().skip(at + 1).flat_map(|later| &later.settings);
            for applied in settings_of(source) {
                if applied.setting.medium == Medium::ImageOverride
                    || (is_new && !later().any(|setting| setting.replaces(applied.setting)))
                {
                    self.apply(applied);
                }
            }
        }
    }

    fn report_unread(&mut self) {
        let mut objects: Vec<ObjectRef> = Vec::new();
        let mut places = Vec::new();
        for Applied { holder, setting } in self.settings.iter().filter(|a| !a.holder.stock) {
            let Some(why) = &setting.unread else { continue };
            places.push(format!("{setting} in {} ({why})", holder.object));
            if !objects.contains(&holder.object) {
                objects.push(holder.object.clone());
            }
        }
        if !places.is_empty() {
            let message = format!("Could not read {}.", some_of(places));
            let fix = "Correct what is damaged, and read the rest yourself for the hazards that \
                       `osstream explain` lists.";
            self.gaps.push(rules::CONFIG_UNSEEN.finding(message, fix).about(objects));
        }
    }
}

fn missing_machine_configs(pool: &MachineConfigPool, names: &[&crate::model::Name]) -> Finding {
    let which = match names {
        [] => "any MachineConfig".into(),
        names => format!("the contents of MachineConfig {}", some_of(names)),
    };
    let message = format!(
        "The source does not hold {which} of {}, so runc and other host settings may be missed.",
        pool.object()
    );
    let name = pool.desired_config.as_deref().map(|name| shell_word(name) + " ");
    let fix = format!(
        "Add the configuration to the source: kubectl get machineconfig {}-o yaml",
        name.unwrap_or_default()
    );
    rules::CONFIG_UNSEEN.finding(message, fix).about([pool.object()])
}

fn is_rendered(holder: &HostObject) -> bool {
    &*holder.object.kind == "MachineConfig" && holder.object.name.starts_with("rendered-")
}

fn settings_of(holder: &HostObject) -> impl Iterator<Item = Applied<'_>> {
    holder.settings.iter().map(move |setting| Applied { holder, setting })
}

/// Whether an object with its own node or pool selector applies to any host of this pool.
fn reaches(holder: &HostObject, change: &HostChange) -> bool {
    match (&holder.scope, change.pool) {
        (Scope::Cluster, _) => true,
        (Scope::Nodes(selector), _) => {
            change.nodes.iter().any(|node| selector.matches(&node.name, &node.labels))
        }
        (Scope::Pool(name), HostPool::MachineConfigPool(pool)) => *name == pool.name,
        (Scope::Pools(selector), HostPool::MachineConfigPool(pool)) => {
            selector.matches(&pool.labels)
        }
        (Scope::Chosen, _) | (Scope::Pool(_) | Scope::Pools(_), HostPool::NodePool(_)) => false,
    }
}
