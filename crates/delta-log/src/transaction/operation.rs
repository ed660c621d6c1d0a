//! How a commit appears in the table's history.

use serde_json::{Map, Value, json};

use super::{FileTotals, Pending};

/// How a commit appears in the table's history.
#[derive(Debug, Clone)]
pub struct Operation {
    name: String,
    parameters: Map<String, Value>,
    metrics: Map<String, Value>,
    user_metadata: Option<String>,
}

impl Operation {
    /// An operation with one of Spark's names, such as `WRITE`.
    pub fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), parameters: Map::new(), metrics: Map::new(), user_metadata: None }
    }

    /// Returns the operation for a commit that combines `statements`. Several statements become a
    /// `TRANSACTION`, which lists them in its parameter `statements` and takes the last
    /// `userMetadata` among them.
    pub fn of_statements(mut statements: Vec<Self>) -> Self {
        if statements.len() == 1 {
            return statements.remove(0);
        }
        let described = statements.iter().map(|statement| {
            let Self { name, parameters, metrics, user_metadata: _ } = statement;
            json!({"operation": name, "operationParameters": parameters, "operationMetrics": metrics})
        });
        let operation = Self::new("TRANSACTION")
            .with_parameter("statements", described.collect::<Value>().to_string());
        let user_metadata =
            statements.into_iter().rev().find_map(|statement| statement.user_metadata);
        Self { user_metadata, ..operation }
    }

    /// Adds an entry to `operationParameters`.
    #[must_use]
    pub fn with_parameter(mut self, name: &str, value: impl Into<String>) -> Self {
        self.parameters.insert(name.to_owned(), value.into().into());
        self
    }

    /// Adds an entry to `operationMetrics`.
    #[must_use]
    pub fn with_metric(mut self, name: &str, value: u64) -> Self {
        self.metrics.insert(name.to_owned(), value.to_string().into());
        self
    }

    /// Adds entries to `operationMetrics`.
    #[must_use]
    pub fn with_metrics<'a>(self, metrics: impl IntoIterator<Item = (&'a str, u64)>) -> Self {
        metrics
            .into_iter()
            .fold(self, |operation, (name, value)| operation.with_metric(name, value))
    }

    /// Returns the operation of a commit that was reconciled with `winners` concurrent commits. If
    /// that changed its actions, `totals` has their counts, which replace those in the metrics.
    pub(super) fn reconciled(&self, winners: u64, totals: Option<&FileTotals>) -> Self {
        let operation = self.clone().with_metric("numReconciledCommits", winners);
        let Some(totals) = totals else { return operation };
        let FileTotals { added, removed, .. } = totals;
        let quartile =
            |step: usize| added.get(added.len().saturating_sub(1) * step / 4).copied().unwrap_or(0);
        let counts: [(&[&str], u64); 12] = [
            (&["numAddedFiles", "numTargetFilesAdded"], added.len() as u64),
            (&["numAddedBytes", "numTargetBytesAdded"], added.iter().sum()),
            (&["numRemovedFiles", "numTargetFilesRemoved"], removed.len() as u64),
            (&["numRemovedBytes", "numTargetBytesRemoved"], removed.iter().sum()),
            (&["numDeletionVectorsAdded", "numTargetDeletionVectorsAdded"], totals.vectors_added),
            (
                &["numDeletionVectorsRemoved", "numTargetDeletionVectorsRemoved"],
                totals.vectors_removed,
            ),
            (
                &["numDeletionVectorsUpdated", "numTargetDeletionVectorsUpdated"],
                totals.vectors_updated,
            ),
            (&["minFileSize"], quartile(0)),
            (&["p25FileSize"], quartile(1)),
            (&["p50FileSize"], quartile(2)),
            (&["p75FileSize"], quartile(3)),
            (&["maxFileSize"], quartile(4)),
        ];
        let metrics =
            counts.iter().flat_map(|(names, value)| names.iter().map(move |name| (*name, *value)));
        operation.with_metrics(metrics.filter(|(name, _)| self.metrics.contains_key(*name)))
    }

    /// Sets `userMetadata`, a free-form note from the user.
    #[must_use]
    pub fn with_user_metadata(mut self, note: impl Into<String>) -> Self {
        self.user_metadata = Some(note.into());
        self
    }
}

impl Pending<'_> {
    pub(super) fn commit_info(&self, now: i64, in_commit_timestamp: Option<i64>) -> Value {
        let Operation { name, parameters, metrics, user_metadata } = self.operation;
        let level = match self.transaction.state.metadata.properties.is_write_serializable() {
            _ if self.only_rearranges() => "SnapshotIsolation",
            true => "WriteSerializable",
            false => "Serializable",
        };
        let mut info = json!({
            "inCommitTimestamp": in_commit_timestamp,
            "timestamp": in_commit_timestamp.unwrap_or(now),
            "operation": name,
            "operationParameters": parameters,
            "readVersion": self.transaction.base.as_ref().map(|base| base.version()),
            "isolationLevel": level,
            "isBlindAppend": self.is_blind_append(),
            "operationMetrics": metrics,
            "userMetadata": user_metadata,
            "engineInfo": concat!("delta-sql/", env!("CARGO_PKG_VERSION")),
            "txnId": self.id,
        "tags": self.transaction.state.assigns_row_ids().then(|| json!({"delta.rowTracking.preserved": self.transaction.state.tracking_columns().is_some().to_string()})),
        });
        if let Value::Object(members) = &mut info {
            members.retain(|_, value| !value.is_null());
        }
        info
    }
}
