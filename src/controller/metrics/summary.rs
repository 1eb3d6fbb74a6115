//! Quantiles of recent values, for the two metrics that Karpenter's dashboards read as summaries.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, PoisonError};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::DescriptorEncoder;

use super::exposition::{Page, tags};

const KEPT: usize = 1000;

/// prometheus-client has no summary, so its series are written as gauges of the same names.
#[derive(Clone, Debug)]
pub struct Summary {
    name: &'static str,
    help: &'static str,
    values: Arc<Mutex<Values>>,
}

#[derive(Debug, Default)]
struct Values {
    recent: VecDeque<f64>,
    sum: f64,
    count: f64,
}

impl Summary {
    pub fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, values: Arc::default() }
    }

    pub fn observe(&self, value: f64) {
        let mut values = self.values.lock().unwrap_or_else(PoisonError::into_inner);
        values.recent.truncate(KEPT - 1);
        values.recent.push_front(value);
        values.sum += value;
        values.count += 1.0;
    }
}

impl Collector for Summary {
    fn encode(&self, encoder: DescriptorEncoder) -> fmt::Result {
        let (mut page, values) = (Page(encoder), self.values.lock().unwrap_or_else(PoisonError::into_inner));
        let mut sorted = Vec::from(values.recent.clone());
        sorted.sort_by(f64::total_cmp);
        let quantiles = [0.0, 0.5, 0.9, 0.99, 1.0].into_iter().filter_map(|share: f64| {
            let place = (sorted.len().checked_sub(1)? as f64 * share).round() as usize;
            Some((tags([("quantile", &share.to_string())]), *sorted.get(place)?))
        });
        page.gauges(self.name, self.help, quantiles)?;
        page.gauge(&format!("{}_sum", self.name), "Their sum since the start.", values.sum)?;
        page.gauge(&format!("{}_count", self.name), "Their number since the start.", values.count)
    }
}
