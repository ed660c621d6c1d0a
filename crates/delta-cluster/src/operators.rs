//! Converts this workspace's scans and writers to and from serializable data, and splits scans
//! among tasks.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use datafusion_distributed::NetworkBoundaryExt;
use delta_engine::internal::{SparkCompiler, StatementContext};
use delta_error::Result;
use delta_files::{FileScan, FileScanSpec};
use delta_provider::remote::{self, Serialized};
use serde::{Deserialize, Serialize};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// The serializable parameters of a scan or a writer.
#[derive(Debug, Serialize, Deserialize)]
pub(crate) struct Spec(Operator);

#[derive(Debug, Serialize, Deserialize)]
enum Operator {
    Delta(remote::Spec),
    Files(Box<FileScanSpec>),
}

fn as_file_scan(node: &dyn ExecutionPlan) -> Option<&FileScan> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Returns the serializable parts of `node`, or `None` unless `node` is a scan or a writer that can
/// run on a worker. A scan's list of files is included only if `with_files` is true.
pub(crate) fn serialize_operator(
    node: &dyn ExecutionPlan,
    with_files: bool,
) -> Option<Serialized<Spec>> {
    match as_file_scan(node) {
        Some(scan) => {
            let (spec, schema, exprs) = scan.to_spec(with_files);
            Some(Serialized { spec: Spec(Operator::Files(Box::new(spec))), schema, exprs })
        }
        None => Some(remote::serialize(node, with_files)?.map(|spec| Spec(Operator::Delta(spec)))),
    }
}

/// Returns the total size of a scan's files, or `None` if `node` is not a table scan or a file
/// scan.
pub(crate) fn scanned_bytes(node: &dyn ExecutionPlan) -> Option<u64> {
    as_file_scan(node).map(FileScan::bytes).or_else(|| remote::scanned_bytes(node))
}

/// Splits a scan into `count` scans that together read the same rows, each with as many partitions
/// as the original. Returns `None` if `node` is not a scan.
pub(crate) fn split_scan(node: &dyn ExecutionPlan, count: usize) -> Option<Vec<Plan>> {
    let Some(scan) = as_file_scan(node) else { return remote::shares(node, count) };
    Some(
        scan.divide(count)
            .into_iter()
            .map(|share| DataSourceExec::from_data_source(share) as Plan)
            .collect(),
    )
}

/// Rebuilds an operator from the result of [`serialize_operator`]. The operator accesses its files
/// with the credentials of `statement`.
pub(crate) fn deserialize_operator(
    statement: &StatementContext,
    serialized: Serialized<Spec>,
    inputs: &[Plan],
) -> Result<Plan> {
    let Serialized { spec, schema, exprs } = serialized;
    match spec.0 {
        Operator::Files(spec) => Ok(DataSourceExec::from_data_source(spec.into_scan(
            &statement.files(),
            schema,
            exprs,
        )?)),
        Operator::Delta(spec) => {
            let table = statement.storage().folder(spec.url())?;
            Ok(remote::deserialize(
                Serialized { spec, schema, exprs },
                inputs,
                table,
                Arc::new(SparkCompiler::new(statement.state().clone())),
                statement.state().config_options(),
            )?)
        }
    }
}

/// Makes the joins and sorts spill that run in this process.
pub(crate) fn with_spilling(plan: Plan) -> datafusion::error::Result<Plan> {
    delta_exec::with_spilling(plan, |node| node.is_network_boundary())
}
