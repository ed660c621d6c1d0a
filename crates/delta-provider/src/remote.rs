//! Scans and writers as plain data, for another process of the same release. It is what `delta-engine`
//! needs for a cluster, and may change.
//!
//! datafusion-proto would drop deletion vectors and column mapping, so neither operator lets it try.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use delta_log::TableStore;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::scan::{ScanSpec, as_scan};
use crate::write::{SqlCompiler, WriteExec, WriteSpec};

pub use crate::packed::Packed;

type Plan = Arc<dyn ExecutionPlan>;

/// One of this crate's operators.
#[derive(Debug, Serialize, Deserialize)]
pub struct Spec(Operator);

#[derive(Debug, Serialize, Deserialize)]
enum Operator {
    Scan(Box<ScanSpec>),
    Write(Box<WriteSpec>),
}

impl Spec {
    /// The table that it reads or writes.
    pub fn url(&self) -> &str {
        match &self.0 {
            Operator::Scan(scan) => &scan.url,
            Operator::Write(write) => &write.url,
        }
    }
}

/// `None` unless the operator is a scan or writer that can run elsewhere. A scan has its files only `with_files`.
pub fn pack(node: &dyn ExecutionPlan, with_files: bool) -> Option<Packed<Spec>> {
    if let Some(scan) = as_scan(node) {
        return Some(scan.pack(with_files)?.map(|scan| Spec(Operator::Scan(Box::new(scan)))));
    }
    let write = node.downcast_ref::<WriteExec>()?.pack()?;
    Some(Packed {
        spec: Spec(Operator::Write(Box::new(write))),
        schema: node.schema(),
        exprs: Vec::new(),
    })
}

/// `table` is the one at [`Spec::url`].
pub fn unpack(
    packed: Packed<Spec>,
    inputs: &[Plan],
    table: TableStore,
    compiler: Arc<dyn SqlCompiler>,
    options: &datafusion::config::ConfigOptions,
) -> Result<Plan> {
    match packed.spec.0 {
        Operator::Scan(scan) => Ok(DataSourceExec::from_data_source(scan.unpack(
            table,
            packed.schema,
            packed.exprs,
            options,
        )?)),
        Operator::Write(write) => write.unpack(table, compiler, inputs),
    }
}

/// The size of a scan's files.
pub fn scanned_bytes(node: &dyn ExecutionPlan) -> Option<u64> {
    Some(as_scan(node)?.file_list().bytes())
}

/// Scans that together read what this one does, each with as many partitions.
pub fn shares(node: &dyn ExecutionPlan, count: usize) -> Option<Vec<Plan>> {
    Some(
        as_scan(node)?
            .shares(count)
            .into_iter()
            .map(|share| DataSourceExec::from_data_source(share) as Plan)
            .collect(),
    )
}

/// Whether the operator writes data files, and yields their actions.
pub fn is_writer(node: &dyn ExecutionPlan) -> bool {
    node.is::<WriteExec>()
}
