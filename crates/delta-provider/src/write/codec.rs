//! A writer as plain data, from which another process compiles the same rules.

use std::sync::Arc;

use datafusion::physical_plan::ExecutionPlan;
use delta_log::{Metadata, Protocol, TableStore, Transaction};
use serde::{Deserialize, Serialize};

use super::{DeltaWrite, SqlCompiler, WriteExec};
use crate::error::{Error, Result};

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct WriteSpec {
    pub url: String,
    protocol: Protocol,
    metadata: Metadata,
    replace_where: Option<String>,
    computes_nulls: bool,
}

impl WriteSpec {
    /// `None` for a table with an identity column, whose writers share one counter.
    pub(super) fn new(
        transaction: &Transaction,
        replace_where: Option<String>,
        computes_nulls: bool,
    ) -> Option<Self> {
        let state = transaction.state();
        state.schema().fields().iter().all(|field| field.identity().is_none()).then(|| Self {
            url: transaction.table().url().to_string(),
            protocol: state.protocol().clone(),
            metadata: state.metadata().clone(),
            replace_where,
            computes_nulls,
        })
    }

    pub(crate) fn unpack(
        self,
        table: TableStore,
        compiler: Arc<dyn SqlCompiler>,
        inputs: &[Arc<dyn ExecutionPlan>],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let [input] = inputs else {
            return Err(Error::InvalidInput("a writer has one input".to_owned()));
        };
        let transaction = Transaction::for_files(table, self.protocol, self.metadata)?;
        let write = DeltaWrite::of_files(transaction, self.replace_where, self.computes_nulls)
            .with_compiler(compiler);
        let (job, _) = write.job(input, true)?;
        Ok(Arc::new(WriteExec::new(Arc::clone(input), job, Role::Remote)))
    }
}

/// Where a writer is, in relation to its commit.
#[derive(Debug, Clone)]
pub(super) enum Role {
    /// In the same process, which it can leave if it has a spec.
    Local(Option<Box<WriteSpec>>),
    Remote,
}
