//! Turns the scans and writers of our crates into plain data and back, and divides scans among tasks.

use std::sync::Arc;

use datafusion::datasource::source::DataSourceExec;
use datafusion::physical_plan::ExecutionPlan;
use delta_engine::internal::{SparkCompiler, StatementContext};
use delta_error::Result;
use delta_files::{FileScan, FileScanSpec};
use delta_provider::remote::{self, Packed};
use serde::{Deserialize, Serialize};

pub(crate) type Plan = Arc<dyn ExecutionPlan>;

/// A scan or a writer, as plain data.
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

/// `None` unless the operator is one of ours that can run elsewhere. A scan has its files only `with_files`.
pub(crate) fn pack(node: &dyn ExecutionPlan, with_files: bool) -> Option<Packed<Spec>> {
    match as_file_scan(node) {
        Some(scan) => {
            let (spec, schema, exprs) = scan.to_spec(with_files);
            Some(Packed { spec: Spec(Operator::Files(Box::new(spec))), schema, exprs })
        }
        None => Some(remote::pack(node, with_files)?.map(|spec| Spec(Operator::Delta(spec)))),
    }
}

/// The size of a scan's files.
pub(crate) fn scanned_bytes(node: &dyn ExecutionPlan) -> Option<u64> {
    as_file_scan(node).map(FileScan::bytes).or_else(|| remote::scanned_bytes(node))
}

/// Scans that together read what this one does, each with as many partitions.
pub(crate) fn shares(node: &dyn ExecutionPlan, count: usize) -> Option<Vec<Plan>> {
    let Some(scan) = as_file_scan(node) else { return remote::shares(node, count) };
    Some(
        scan.divide(count)
            .into_iter()
            .map(|share| DataSourceExec::from_data_source(share) as Plan)
            .collect(),
    )
}

/// Undoes [`pack`]. The operator reaches its files with the credentials of `statement`.
pub(crate) fn unpack(
    statement: &StatementContext,
    packed: Packed<Spec>,
    inputs: &[Plan],
) -> Result<Plan> {
    let Packed { spec, schema, exprs } = packed;
    match spec.0 {
        Operator::Files(spec) => Ok(DataSourceExec::from_data_source(spec.into_scan(
            &statement.files(),
            schema,
            exprs,
        )?)),
        Operator::Delta(spec) => {
            let table = statement.storage().folder(spec.url())?;
            Ok(remote::unpack(
                Packed { spec, schema, exprs },
                inputs,
                table,
                Arc::new(SparkCompiler::new(statement.state().clone())),
                statement.state().config_options(),
            )?)
        }
    }
}
