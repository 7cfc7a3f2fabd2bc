//! Metrics in CloudWatch's embedded format: a log line that CloudWatch turns into data points.

use bellhook_store::Store;
use bellhook_store::metrics::Metric;
use serde_json::{Value, json};

/// Whatever has been counted since the last time.
pub fn flush(store: &Store) {
    let counts = Metric::ALL.map(|metric| (metric.name(), store.metrics().take(metric)));
    emit(store, counts.into_iter().filter(|(_, count)| *count > 0).collect());
}

/// The only dimension is the stack's table, so that two stacks in an account stay apart.
pub fn emit(store: &Store, values: Vec<(&str, u64)>) {
    if values.is_empty() {
        return;
    }
    let names: Vec<_> = values.iter().map(|(name, _)| json!({ "Name": name })).collect();
    let mut line: Value = values.into_iter().collect();
    line["table"] = json!(store.settings().table);
    line["_aws"] = json!({
        "Timestamp": store.now().millis(),
        "CloudWatchMetrics": [{ "Namespace": "Bellhook", "Dimensions": [["table"]], "Metrics": names }],
    });
    println!("{line}");
}
