//! What the API server has counted.

use anyhow::Result;

use crate::Api;

pub struct Metrics(String);

impl Api {
    pub async fn metrics(&self) -> Result<Metrics> {
        self.text("/metrics").await.map(Metrics)
    }
}

impl Metrics {
    /// Adds up a metric's series that have all these labels, each written as `name="value"`.
    pub fn sum(&self, metric: &str, labels: &[&str]) -> f64 {
        let series = self
            .0
            .lines()
            .filter_map(|line| line.strip_prefix(metric)?.strip_prefix('{')?.rsplit_once("} "));
        let has = |all: &str, label: &str| label.is_empty() || all.split(',').any(|l| l == label);
        (series.filter(|(all, _)| labels.iter().all(|label| has(all, label))))
            .filter_map(|(_, value)| value.parse::<f64>().ok())
            .fold(0.0, |sum, value| sum + value)
    }
}
