//! Serializes scans and writers for another process of the same release. This module exists for
//! `delta-cluster`, and is not a stable API.
//!
//! These operators do not use datafusion-proto's encoding, which would drop deletion vectors and
//! column mapping.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use delta_log::TableStore;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::scan::{ScanSpec, as_scan};
use crate::write::{SqlCompiler, WriteExec, WriteSpec};

pub use crate::serialized::Serialized;

type Plan = Arc<dyn ExecutionPlan>;

/// The serializable description of a Delta scan or writer.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec(Operator);

#[derive(Debug, Serialize, Deserialize)]
enum Operator {
    Scan(Box<ScanSpec>),
    Write(Box<WriteSpec>),
}

impl Spec {
    /// Returns the URL of the table that the operator reads or writes.
    pub fn url(&self) -> &str {
        match &self.0 {
            Operator::Scan(scan) => &scan.url,
            Operator::Write(write) => &write.url,
        }
    }
}

/// Describes `node` for another process, or returns `None` if it is not a scan or writer that can
/// run there. A scan's file list is included only if `with_files` is true.
pub fn serialize(node: &dyn ExecutionPlan, with_files: bool) -> Option<Serialized<Spec>> {
    if let Some(scan) = as_scan(node) {
        return Some(scan.to_spec(with_files)?.map(|scan| Spec(Operator::Scan(Box::new(scan)))));
    }
    let write = node.downcast_ref::<WriteExec>()?.to_spec()?;
    Some(Serialized {
        spec: Spec(Operator::Write(Box::new(write))),
        schema: node.schema(),
        exprs: Vec::new(),
    })
}

/// Rebuilds an operator from the result of [`serialize`]. `table` must be the table at [`Spec::url`].
///
/// # Errors
///
/// Fails if the description is damaged, or a writer is not given exactly one input.
pub fn deserialize(
    serialized: Serialized<Spec>,
    inputs: &[Plan],
    table: TableStore,
    compiler: Arc<dyn SqlCompiler>,
    options: &datafusion::config::ConfigOptions,
) -> Result<Plan> {
    match serialized.spec.0 {
        Operator::Scan(scan) => Ok(DataSourceExec::from_data_source(scan.into_operator(
            table,
            serialized.schema,
            serialized.exprs,
            options,
        )?)),
        Operator::Write(write) => write.into_operator(table, compiler, inputs),
    }
}

/// Returns the total size of the files that `node` reads, if it is a Delta scan.
pub fn scanned_bytes(node: &dyn ExecutionPlan) -> Option<u64> {
    Some(as_scan(node)?.file_list().bytes())
}

/// Divides a Delta scan into `count` scans that together read the same rows. Each has as many
/// output partitions as `node`. Returns `None` for other operators.
pub fn shares(node: &dyn ExecutionPlan, count: usize) -> Option<Vec<Plan>> {
    Some(
        as_scan(node)?
            .shares(count)
            .into_iter()
            .map(|share| DataSourceExec::from_data_source(share) as Plan)
            .collect(),
    )
}

/// Returns whether `node` is the operator that writes data files and yields their log actions.
pub fn is_writer(node: &dyn ExecutionPlan) -> bool {
    node.is::<WriteExec>()
}
