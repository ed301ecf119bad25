//! The pool that takes a stage's nodes to the target ahead of the others.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use super::InPlace;
use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Configure, StageProgress, Stop, Wait};
use crate::model::{MachineConfigPool, Name, Node, labels};
use crate::stream::machine_config_pool::WORKER;
use crate::text::some_of;

impl<'a> Tick<'a> {
    pub(super) fn canary_pool(&self, work: &InPlace) -> Option<&'a MachineConfigPool> {
        let pool = self.seen.machine_config_pools.get(work.canary_pool.as_ref()?)?;
        (pool.made_by.as_ref() == Some(&self.record.id)).then_some(&**pool)
    }

    pub(super) fn prepare_canary_pool(
        &mut self,
        work: &InPlace,
        source: &MachineConfigPool,
    ) -> Flow {
        let Some(name) = &work.canary_pool else { return Continue(()) };
        let mark = self.record.id.clone();
        let Some(canary) = self.canary_pool(work) else {
            if let Some(other) = self.seen.machine_config_pools.get(name) {
                return self.stop_with(Stop {
                    reason: format!(
                        "{} exists, but this migration did not make it",
                        other.object()
                    ),
                    details: vec!["delete it, or roll back and add --no-canary".into()],
                    objects: vec![other.object()],
                });
            }
            let nodes = work.nodes(self.seen).count() as u32;
            let most = work.max_unavailable.or(source.max_unavailable);
            let change = Configure::CreateCanary {
                source: source.name.clone(),
                stream: work.to.clone(),
                max_unavailable: most.map_or(1, |most| most.rounded_down(nodes).max(1)),
                mark,
            };
            self.want(Action::Configure { pool: name.clone(), change })?;
            return self.until(false);
        };
        if let Some(layer) = self.seen.layer_of(&source.name)
            && self.seen.layer_of(name).is_none()
        {
            let (source, containerfile) = (layer.object.name.clone(), work.containerfile.clone());
            return self.configure(canary, Configure::CopyLayer { source, containerfile, mark });
        }
        self.await_image(canary, canary.desired_config.is_some(), &work.to)?;
        self.require_same_sources(canary, source)?;
        if &*source.name != WORKER && !source.excludes_canaries() {
            return self.configure(source, Configure::ExcludeCanaries(true));
        }
        Continue(())
    }

    /// A canary that differs by more than its OS would prove something else.
    fn require_same_sources(
        &mut self,
        canary: &MachineConfigPool,
        source: &MachineConfigPool,
    ) -> Flow {
        let only_in = |one: &MachineConfigPool, other: &MachineConfigPool| {
            one.sources
                .iter()
                .filter(|name| !other.sources.contains(name))
                .cloned()
                .collect::<Vec<_>>()
        };
        let differing: Vec<Name> = [only_in(canary, source), only_in(source, canary)].concat();
        if differing.is_empty() || source.sources.is_empty() {
            return Continue(());
        }
        let note =
            format!("it differs from {} by MachineConfig {}", source.name, some_of(differing));
        self.note(Wait::Rendering { pool: canary.name.clone(), note: Some(note) });
        self.stop_if_stalled(usize::MAX)?;
        self.until(false)
    }

    pub(super) fn move_canaries(
        &mut self,
        work: &InPlace,
        source: &MachineConfigPool,
        stage: &StageProgress,
    ) -> Flow {
        self.prepare_canary_pool(work, source)?;
        let Some(canary) = self.canary_pool(work) else { return self.until(false) };
        if canary.paused {
            return self.configure(canary, Configure::Pause(false));
        }
        let nodes = work.nodes(self.seen).filter(|(node, _)| stage.covers(&node.name));
        let nodes: Vec<_> = nodes.collect();
        for (node, _) in nodes.iter().filter(|(_, pool)| pool.name != canary.name) {
            self.label_canary(node, Some(canary.name.clone()))?;
        }
        let nodes: Vec<_> = nodes.into_iter().map(|(node, _)| (node, canary)).collect();
        self.await_nodes(canary, &nodes, nodes.len(), Some(&work.to))
    }

    /// Goes on once no node is labelled for the canary pool.
    pub(super) fn recall_canaries(&mut self, work: &InPlace) -> Flow {
        let mut done = true;
        for node in self.seen.nodes.values() {
            if work.canary_pool.is_some()
                && node.labels.get(labels::CANARY) == work.canary_pool.as_ref()
            {
                done = false;
                self.label_canary(node, None)?;
            }
        }
        self.until(done)
    }

    fn label_canary(&mut self, node: &Node, pool: Option<Name>) -> Flow {
        let labels = BTreeMap::from([(labels::CANARY.into(), pool)]);
        self.want(Action::Label { node: node.name.clone(), labels })
    }

    /// Its rendered configs go with it, so only once no node needs one of them.
    pub(super) fn remove_canary_pool(&mut self, work: &InPlace) -> Flow {
        self.recall_canaries(work)?;
        let Some(canary) = self.canary_pool(work) else { return Continue(()) };
        let prefix = format!("rendered-{}-", canary.name);
        let needs_it = |node: &&std::sync::Arc<Node>| {
            let names = node.config.iter().flat_map(|config| [&config.current, &config.desired]);
            names.into_iter().any(|name| name.starts_with(&prefix))
        };
        if let Some(node) = self.seen.nodes.values().find(needs_it) {
            let note = Some(format!("node {} still has a config of {}", node.name, canary.name));
            self.note(Wait::Rendering { pool: work.pool.name.clone(), note });
            self.stop_if_stalled(usize::MAX)?;
            return self.until(false);
        }
        let mark = self.record.id.clone();
        let layer = self.seen.layer_of(&canary.name).and_then(|host| host.layer());
        match layer.is_some_and(|layer| layer.made_by.as_ref() == Some(&mark)) {
            true => self.configure(canary, Configure::DeleteLayer { mark }),
            false => self.configure(canary, Configure::DeleteCanary { mark }),
        }
    }
}
