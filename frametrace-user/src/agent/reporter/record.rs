//! One report, as a line of JSON or as length-delimited protobuf.

use std::collections::BTreeMap;

use frametrace_proto::reporter::Report;
use prometheus_client::encoding::prometheus_protobuf::prometheus_data_model::{
    Metric, MetricFamily,
};
use prost::Message;
use serde_json::{Value, json};

use crate::agent::config::ReportFormat;

pub fn encode(format: ReportFormat, mut report: Report, families: &[MetricFamily]) -> Vec<u8> {
    match format {
        ReportFormat::Json => format!("{}\n", to_json(report, families)).into_bytes(),
        ReportFormat::Protobuf => {
            report.metric_families = families.iter().map(Message::encode_to_vec).collect();
            report.encode_length_delimited_to_vec()
        }
    }
}

fn to_json(report: Report, families: &[MetricFamily]) -> Value {
    let session = report.session.unwrap_or_default();
    let metrics: BTreeMap<&str, Vec<Value>> = families
        .iter()
        .map(|family| (&*family.name, family.metric.iter().map(series).collect()))
        .collect();
    json!({
        "schema": 1,
        "session": {
            "id": session.id,
            "started_unix_seconds": session.started_unix_seconds,
            "frametrace_version": session.frametrace_version,
            "kernel_release": session.kernel_release,
        },
        "sequence": report.sequence,
        "trigger": report.trigger,
        "uptime_seconds": report.uptime_seconds,
        "metrics": metrics,
    })
}

fn series(metric: &Metric) -> Value {
    let labels = metric.label.iter().map(|pair| (&pair.name, &pair.value));
    let labels: BTreeMap<_, _> = labels.collect();
    if let Some(histogram) = &metric.histogram {
        let buckets = histogram.bucket.iter();
        let buckets = buckets.filter(|bucket| bucket.upper_bound.is_finite());
        let buckets = buckets.map(|bucket| (bucket.upper_bound, bucket.cumulative_count));
        return json!({
            "labels": labels,
            "count": histogram.sample_count,
            "sum": histogram.sample_sum,
            "buckets": buckets.collect::<Vec<_>>(),
        });
    }
    let count = metric.counter.as_ref().map(|counter| counter.value);
    let value = count.or(metric.gauge.as_ref().map(|gauge| gauge.value));
    match value {
        Some(whole) if whole >= 0.0 && whole.fract() == 0.0 => {
            json!({"labels": labels, "value": whole as u64})
        }
        _ => json!({"labels": labels, "value": value}),
    }
}
