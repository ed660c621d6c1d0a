//! The rows that a scan depends on, which its statement's commit checks for conflicts.

use std::sync::{Arc, OnceLock, Weak};

use arrow::datatypes::SchemaRef;
use datafusion::physical_expr::utils::{collect_columns, split_conjunction};
use delta_log::{FileList, Snapshot};

use super::keys::Keys;
use crate::column_path::ExprRef;

/// A condition that holds for every row that can affect a statement through one scan. Leaving out a
/// conjunct, as for a volatile one, only makes more commits conflict.
#[derive(Debug)]
pub(crate) struct RowPredicate {
    pub snapshot: Snapshot,
    /// The columns that the conjuncts refer to.
    pub schema: SchemaRef,
    filters: Vec<ExprRef>,
    /// The staged write owns the keys. They can refer to the `ReadLog` that holds this predicate, so
    /// strong references would form a cycle.
    keys: OnceLock<Vec<Weak<Keys>>>,
}

impl RowPredicate {
    /// Returns `files` with a predicate that is the conjunction of `filters`.
    pub(super) fn attach(
        files: FileList,
        snapshot: &Snapshot,
        schema: &SchemaRef,
        filters: Vec<ExprRef>,
    ) -> FileList {
        let (snapshot, schema) = (snapshot.clone(), Arc::clone(schema));
        let predicate = Self { snapshot, schema, filters, keys: OnceLock::new() };
        files.with_row_predicate(Some(Arc::new(predicate)))
    }

    pub(crate) fn of(files: &FileList) -> Option<&Self> {
        files.row_predicate()?.downcast_ref()
    }

    /// Adds the condition that a row has one of each of the `keys`.
    pub(crate) fn narrow(&self, keys: &[Arc<Keys>]) {
        self.keys.get_or_init(|| keys.iter().map(Arc::downgrade).collect());
    }

    /// Returns the conjuncts that depend only on a row's values, and not on its place or version.
    pub(crate) async fn conjuncts(&self) -> Vec<ExprRef> {
        let mut conjuncts: Vec<_> =
            self.filters.iter().flat_map(split_conjunction).cloned().collect();
        for keys in self.keys.get().into_iter().flatten() {
            if let Some(keys) = keys.upgrade() {
                conjuncts.extend(keys.filter(&self.schema).await);
            }
        }
        let table = self.snapshot.schema();
        let plain = table.tracking_columns().unwrap_or(table.fields().len());
        conjuncts
            .retain(|conjunct| collect_columns(conjunct).iter().all(|own| own.index() < plain));
        conjuncts
    }
}
