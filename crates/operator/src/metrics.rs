//! Prometheus metrics. No label names a node or a pod, so their number stays small.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError, Weak};
use std::time::Duration;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::{ConstGauge, Gauge};
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

pub(crate) type Labels = Vec<(&'static str, String)>;
type Rows = dyn Fn() -> Vec<(Labels, i64)> + Send + Sync;

/// A gauge's name, after `osstream_`, and its help text.
pub(crate) type GaugeInfo = (&'static str, &'static str);

pub(crate) struct Metrics {
    registry: Registry,
    pub leader: Gauge,
    reconciles: Family<[(&'static str, &'static str); 2], Counter>,
    durations: Family<[(&'static str, &'static str); 1], Histogram>,
    views: Views,
}

/// Keeps a gauge's rows in the output until it is dropped.
#[must_use]
pub(crate) struct GaugeGuard {
    _rows: Arc<Rows>,
}

impl Metrics {
    pub fn new() -> Self {
        let mut metrics = Self {
            registry: Registry::with_prefix("osstream"),
            leader: Gauge::default(),
            reconciles: Family::default(),
            // From a read of the API server to a registry that takes minutes.
            durations: Family::new_with_constructor(|| {
                Histogram::new(exponential_buckets(0.01, 4.0, 8))
            }),
            views: Views::default(),
        };
        let Self { registry, leader, reconciles, durations, views } = &mut metrics;
        registry.register("leader", "Whether this replica runs the controllers", leader.clone());
        registry.register("reconciles", "Reconciles, by how they ended", reconciles.clone());
        registry.register("reconcile_seconds", "How long reconciles took", durations.clone());
        registry.register_collector(Box::new(views.clone()));
        metrics
    }

    pub fn reconciled(&self, controller: &'static str, succeeded: bool, took: Duration) {
        let result = if succeeded { "ok" } else { "error" };
        self.reconciles.get_or_create(&[("controller", controller), ("result", result)]).inc();
        self.durations.get_or_create(&[("controller", controller)]).observe(took.as_secs_f64());
    }

    /// Adds rows that are computed at each scrape, so that a deleted object leaves none behind.
    pub fn export(
        &self,
        gauge: GaugeInfo,
        rows: impl Fn() -> Vec<(Labels, i64)> + Send + Sync + 'static,
    ) -> GaugeGuard {
        let rows: Arc<Rows> = Arc::new(rows);
        let mut views = self.views.0.lock().unwrap_or_else(PoisonError::into_inner);
        let sources = views.entry(gauge).or_default();
        sources.retain(|source| source.strong_count() > 0);
        sources.push(Arc::downgrade(&rows));
        GaugeGuard { _rows: rows }
    }

    pub fn render(&self) -> String {
        let mut text = String::new();
        // Writing to a String cannot fail.
        let _ = prometheus_client::encoding::text::encode(&mut text, &self.registry);
        text
    }
}

#[derive(Clone, Debug, Default)]
struct Views(Arc<Mutex<BTreeMap<GaugeInfo, Vec<Weak<Rows>>>>>);

impl Collector for Views {
    fn encode(&self, mut encoder: DescriptorEncoder) -> fmt::Result {
        let views = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        for ((name, help), sources) in views.iter() {
            let mut gauge = encoder.encode_descriptor(name, help, None, MetricType::Gauge)?;
            for (labels, value) in sources.iter().filter_map(Weak::upgrade).flat_map(|rows| rows())
            {
                ConstGauge::new(value).encode(gauge.encode_family(&labels)?)?;
            }
        }
        Ok(())
    }
}
