//! Serializes a [`WriteExec`], so that a worker process can rebuild it with the same rules.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use delta_log::{Metadata, Protocol, TableStore, Transaction};
use serde::{Deserialize, Serialize};

use super::{DeltaWrite, SqlCompiler, WriteExec};
use crate::error::{Error, Result};

/// Everything that a worker needs to rebuild a [`WriteExec`].
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WriteSpec {
    pub url: String,
    protocol: Protocol,
    metadata: Metadata,
    replace_where: Option<String>,
    computes_nulls: bool,
}

impl WriteSpec {
    /// Returns the spec of a write, or `None` if the table has an identity column. The writers of
    /// such a table share one counter, so they must run in one process. Also returns `None` if only
    /// this process has the table's credentials.
    pub(super) fn new(
        transaction: &Transaction,
        replace_where: Option<String>,
        computes_nulls: bool,
    ) -> Option<Self> {
        let state = transaction.state();
        if transaction.table().has_vended_credentials() {
            return None;
        }
        state.schema().fields().iter().all(|field| field.identity().is_none()).then(|| Self {
            url: transaction.table().url().to_string(),
            protocol: state.protocol().clone(),
            metadata: state.metadata().clone(),
            replace_where,
            computes_nulls,
        })
    }

    /// Rebuilds the [`WriteExec`] on a worker, on top of its deserialized input.
    pub(crate) fn into_operator(
        self,
        table: TableStore,
        compiler: Arc<dyn SqlCompiler>,
        inputs: &[Arc<dyn ExecutionPlan>],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = inputs else {
            return Err(Error::InvalidInput("a writer has one input".to_owned()));
        };
        let transaction = Transaction::for_files(table, self.protocol, self.metadata)?;
        let write = DeltaWrite::for_files(transaction, self.replace_where, self.computes_nulls)
            .with_compiler(compiler);
        let (job, _) = write.job(input, true)?;
        Ok(Arc::new(WriteExec::new(Arc::clone(input), job, Role::Remote)))
    }
}

/// Whether a [`WriteExec`] runs in the process that commits its files.
#[derive(Debug, Clone)]
pub(super) enum Role {
    /// The writer is in the committing process. With a spec, it can be sent to a worker.
    Local(Option<Box<WriteSpec>>),
    /// The writer is on a worker, and hands its files over to the committing process.
    Remote,
}
