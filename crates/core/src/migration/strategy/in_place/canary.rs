//! The pool that takes a stage's nodes to the target ahead of the others.

use std::collections::BTreeMap;
use std::ops::ControlFlow::Continue;

use crate::migration::stepper::{Flow, Tick};
use crate::migration::{Action, Configure, InPlace, StageProgress, Stop, Wait};
use crate::model::{MachineConfigPool, Name, Node, Snapshot, labels};
use crate::stream::machine_config_pool::WORKER;
use crate::text::some_of;

impl InPlace {
    pub(super) fn live_canary_pool<'a>(&self, tick: &Tick<'a>) -> Option<&'a MachineConfigPool> {
        let pool = tick.seen.machine_config_pools.get(self.canary_pool.as_ref()?)?;
        (pool.made_by.as_ref() == Some(&tick.record.id)).then_some(&**pool)
    }

    /// Whether the stage moves its nodes through the canary pool, and leaves the pool's own stream.
    pub(super) fn is_for_canaries(&self, stage: &StageProgress) -> bool {
        self.canary_pool.is_some() && !stage.is_last
    }

    pub(super) fn has_canaries(&self, seen: &Snapshot) -> bool {
        self.nodes(seen).any(|(_, owner)| owner.name != self.pool.name)
    }

    pub(super) fn prepare_canary_pool(&self, tick: &mut Tick, source: &MachineConfigPool) -> Flow {
        let Some(name) = &self.canary_pool else { return Continue(()) };
        let mark = tick.record.id.clone();
        let Some(canary) = self.live_canary_pool(tick) else {
            if let Some(other) = tick.seen.machine_config_pools.get(name) {
                return tick.stop_with(Stop {
                    reason: format!(
                        "{} exists, but this migration did not make it",
                        other.object()
                    ),
                    details: vec!["delete it, or roll back and add --no-canary".into()],
                    objects: vec![other.object()],
                });
            }
            let nodes = self.nodes(tick.seen).count() as u32;
            let most = self.max_unavailable.or(source.max_unavailable);
            let change = Configure::CreateCanary {
                source: source.name.clone(),
                stream: self.to.clone(),
                max_unavailable: most.map_or(1, |most| most.rounded_down(nodes).max(1)),
                mark,
            };
            tick.request(Action::Configure { pool: name.clone(), change })?;
            return tick.wait_unless(false);
        };
        if let Some(layer) = tick.seen.layer_of(&source.name)
            && tick.seen.layer_of(name).is_none()
        {
            let (source, containerfile) = (layer.object.name.clone(), self.containerfile.clone());
            return self.configure(
                tick,
                canary,
                Configure::CopyLayer { source, containerfile, mark },
            );
        }
        self.await_image(tick, canary, canary.desired_config.is_some(), &self.to)?;
        self.require_same_sources(tick, canary, source)?;
        if &*source.name != WORKER && !source.excludes_canaries() {
            return self.configure(tick, source, Configure::ExcludeCanaries(true));
        }
        Continue(())
    }

    /// Waits while the canary pool selects other MachineConfigs than its source, since it must
    /// differ only by its OS.
    fn require_same_sources(
        &self,
        tick: &mut Tick,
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
        tick.note(Wait::Rendering { pool: canary.name.clone(), note: Some(note) });
        tick.stop_if_stalled(usize::MAX)?;
        tick.wait_unless(false)
    }

    pub(super) fn move_canaries(
        &self,
        tick: &mut Tick,
        source: &MachineConfigPool,
        stage: &StageProgress,
    ) -> Flow {
        self.prepare_canary_pool(tick, source)?;
        let Some(canary) = self.live_canary_pool(tick) else { return tick.wait_unless(false) };
        if canary.paused {
            return self.configure(tick, canary, Configure::Pause(false));
        }
        let nodes = self.nodes(tick.seen).filter(|(node, _)| stage.covers(&node.name));
        let nodes: Vec<_> = nodes.collect();
        for (node, _) in nodes.iter().filter(|(_, pool)| pool.name != canary.name) {
            self.label_canary(tick, node, Some(canary.name.clone()))?;
        }
        let nodes: Vec<_> = nodes.into_iter().map(|(node, _)| (node, canary)).collect();
        self.await_nodes(tick, canary, &nodes, nodes.len(), Some(&self.to))
    }

    /// Even if its nodes are done: a new MachineConfig would have it drain them with no temporary
    /// budget.
    pub(super) fn pause_canary_pool(&self, tick: &mut Tick) -> Flow {
        match self.live_canary_pool(tick) {
            Some(canary) if !canary.paused && self.has_canaries(tick.seen) => {
                self.configure(tick, canary, Configure::Pause(true))
            }
            _ => Continue(()),
        }
    }

    /// Continues once no node is labelled for the canary pool.
    pub(super) fn unlabel_canaries(&self, tick: &mut Tick) -> Flow {
        let mut done = true;
        for node in tick.seen.nodes.values() {
            if self.canary_pool.is_some()
                && node.labels.get(labels::CANARY) == self.canary_pool.as_ref()
            {
                done = false;
                self.label_canary(tick, node, None)?;
            }
        }
        tick.wait_unless(done)
    }

    fn label_canary(&self, tick: &mut Tick, node: &Node, pool: Option<Name>) -> Flow {
        let labels = BTreeMap::from([(labels::CANARY.into(), pool)]);
        tick.request(Action::Label { node: node.name.clone(), labels })
    }

    /// Deleting the pool deletes its rendered configs, so this waits until no node uses one.
    pub(super) fn remove_canary_pool(&self, tick: &mut Tick) -> Flow {
        self.unlabel_canaries(tick)?;
        let Some(canary) = self.live_canary_pool(tick) else { return Continue(()) };
        let prefix = format!("rendered-{}-", canary.name);
        let needs_it = |node: &&std::sync::Arc<Node>| {
            let names = node.config.iter().flat_map(|config| [&config.current, &config.desired]);
            names.into_iter().any(|name| name.starts_with(&prefix))
        };
        if let Some(node) = tick.seen.nodes.values().find(needs_it) {
            let note = Some(format!("node {} still has a config of {}", node.name, canary.name));
            tick.note(Wait::Rendering { pool: self.pool.name.clone(), note });
            tick.stop_if_stalled(usize::MAX)?;
            return tick.wait_unless(false);
        }
        let mark = tick.record.id.clone();
        let layer = tick.seen.layer_of(&canary.name).and_then(|host| host.layer());
        match layer.is_some_and(|layer| layer.made_by.as_ref() == Some(&mark)) {
            true => self.configure(tick, canary, Configure::DeleteLayer { mark }),
            false => self.configure(tick, canary, Configure::DeleteCanary { mark }),
        }
    }

    /// Whether it is a canary, or still has a canary's config: leaving that may cost a reboot.
    pub(super) fn must_rejoin(&self, node: &Node) -> bool {
        let canary = self.canary_pool.as_ref();
        let has_its_config = (canary.zip(node.config.as_ref()))
            .is_some_and(|(pool, config)| config.desired.starts_with(&format!("rendered-{pool}-")));
        has_its_config || node.labels.get(labels::CANARY).is_some()
    }
}
