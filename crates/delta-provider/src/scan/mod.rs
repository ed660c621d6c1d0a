//! The scan of Delta data files, which queries, change feeds and writes all use.
//!
//! ```text
//! planning    log ── partition values, statistics ──▶ files ──▶ splits, shared by all partitions
//! each split  dynamic filters ──▶ footer ──▶ row groups ──▶ pages, minus deleted rows
//! each batch  one conjunct after another ──▶ matching rows ──▶ the other columns, for those only
//! ```

mod candidates;
mod chosen_rows;
mod codec;
mod columns;
mod conform;
mod conjunct;
mod context;
mod estimates;
mod file_reader;
mod footer_stats;
mod keys;
mod metrics;
mod partition_reader;
mod predicate;
mod prefetch;
mod row_filter;
mod row_group;
mod row_groups;
mod row_ids;
mod source;
mod splits;
mod table_column;

use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::compute::cast;
use arrow::datatypes::{Schema, SchemaRef};
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;

use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::utils::{conjunction, reassign_expr_columns};
use datafusion::physical_plan::ExecutionPlan;

use delta_log::{ColumnStats, FileFilter, FileList, Snapshot};

pub(crate) use chosen_rows::{FileRows, FileScan, Rows};
pub(crate) use codec::ScanSpec;
pub(crate) use keys::{Keys, MAX_KEYS, is_among};
pub(crate) use predicate::RowPredicate;
pub(crate) use row_ids::{MAX_FILES, ROW_ID, split_row_id, with_row_id};
pub(crate) use source::{DeltaScan, ScanFiles};

use crate::column_path::ExprRef;
use crate::error::Result;
use crate::skipping::{Skipping, in_zone_of, true_rows};

/// Returns whether `filter` can be evaluated on partition values alone, without testing any row.
fn selects_partitions(filter: &Expr, table: &delta_log::Schema) -> bool {
    let is_partition = |name: &str| {
        table.index_of(name).is_some_and(|index| table.partition_columns().contains(&index))
    };
    let columns = filter.column_refs();
    !columns.is_empty()
        && columns.iter().all(|column| is_partition(&column.name))
        && is_known_at_planning(filter)
}

/// Returns whether `filter` can be evaluated during planning: it is not volatile, and has no
/// subquery, outer reference or placeholder.
fn is_known_at_planning(filter: &Expr) -> bool {
    let is_late = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::Exists(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
        ))
    };
    !filter.is_volatile() && filter.exists(is_late).is_ok_and(|found| !found)
}

/// Implements `TableProvider::supports_filters_pushdown`. Only filters on partition columns are
/// exact.
pub(crate) fn filter_support(
    filters: &[&Expr],
    table: &delta_log::Schema,
) -> Vec<TableProviderFilterPushDown> {
    // Other filters are declared inexact so that they stay in the plan, and their selectivity
    // counts when joins are ordered. The physical optimizer moves them into the scan afterwards.
    let support = |filter: &&Expr| {
        // A lambda's parameter could be confused with a column of the same name, because columns in
        // a scan's filters are unqualified.
        if filter.exists(|part| Ok(matches!(part, Expr::Lambda(_)))).unwrap_or(true) {
            TableProviderFilterPushDown::Unsupported
        } else if selects_partitions(filter, table) {
            TableProviderFilterPushDown::Exact
        } else {
            TableProviderFilterPushDown::Inexact
        }
    };
    filters.iter().map(support).collect()
}

/// The arguments of `TableProvider::scan`.
pub(crate) struct Request<'a> {
    pub session: &'a dyn Session,
    pub projection: Option<&'a Vec<usize>>,
    pub filters: &'a [Expr],
    pub limit: Option<usize>,
}

impl Request<'_> {
    /// Creates physical expressions for the filters that satisfy `wanted` and can be evaluated
    /// during planning.
    pub(crate) fn compile(
        &self,
        schema: &SchemaRef,
        wanted: impl Fn(&Expr) -> bool,
    ) -> Result<Vec<ExprRef>> {
        let logical_schema = DFSchema::try_from(Arc::clone(schema))?;
        let filters =
            self.filters.iter().filter(|filter| is_known_at_planning(filter) && wanted(filter));
        filters
            .map(|filter| {
                Ok(self
                    .session
                    .create_physical_expr(unnormalize_col(filter.clone()), &logical_schema)?)
            })
            .collect()
    }

    /// Returns the files left after file skipping, and the filters that must still be applied to
    /// their rows.
    pub(crate) async fn files_of(
        &self,
        snapshot: &Snapshot,
        schema: &SchemaRef,
    ) -> Result<(ScanFiles, Vec<ExprRef>)> {
        let is_exact = |filter: &Expr| selects_partitions(filter, snapshot.schema());
        let exact = self.compile(schema, is_exact)?;
        let inexact = self.compile(schema, |filter| !is_exact(filter))?;
        let files = matching_files(snapshot, schema, &exact, &inexact).await?;
        let mut files =
            ScanFiles::new(snapshot.schema(), snapshot.version(), Arc::clone(schema), files);
        files.is_preview = snapshot.is_preview();
        Ok((files, inexact))
    }

    pub(crate) fn scan(
        &self,
        files: ScanFiles,
        filters: &[ExprRef],
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let all_columns: Vec<_> = (0..files.schema.fields().len()).collect();
        let projection =
            ProjectionExprs::from_indices(self.projection.unwrap_or(&all_columns), &files.schema);
        let scan =
            DeltaScan::new(files, projection, filters, self.limit, self.session.config_options())?;
        Ok(DataSourceExec::from_data_source(scan))
    }
}

/// Returns the [`DeltaScan`] inside `node`, if `node` is a Delta scan.
pub(crate) fn as_scan(node: &dyn ExecutionPlan) -> Option<&DeltaScan> {
    node.downcast_ref::<DataSourceExec>()?.data_source().downcast_ref()
}

/// Returns the files whose partition values pass the `exact` filters, and whose statistics do not
/// rule out the `inexact` filters. The list carries all filters as its [`RowPredicate`].
#[tracing::instrument(
    name = "skip_files",
    level = "debug",
    skip_all,
    fields(version = snapshot.version(), files_kept, files_skipped)
)]
pub(crate) async fn matching_files(
    snapshot: &Snapshot,
    schema: &SchemaRef,
    exact: &[ExprRef],
    inexact: &[ExprRef],
) -> Result<FileList> {
    let skipping = Skipping::new(exact.iter().chain(inexact), snapshot.schema(), schema);
    let files =
        snapshot.files(skipping.map(|skipping| Arc::new(skipping) as Arc<dyn FileFilter>)).await?;
    let files = in_partitions(files, exact, snapshot, schema)?;
    tracing::Span::current()
        .record("files_kept", files.len())
        .record("files_skipped", files.skipped_files());
    Ok(RowPredicate::attach(files, snapshot, schema, [exact, inexact].concat()))
}

/// Keeps the files whose partition values pass `filters`, and reports evaluation errors.
///
/// File skipping runs while the log is read, so it also sees files that a later commit removed. It
/// therefore ignores a filter's errors and keeps the files. DataFusion does not recheck filters
/// that were declared exact, so they are applied again here, to the live files.
fn in_partitions(
    files: FileList,
    filters: &[ExprRef],
    snapshot: &Snapshot,
    schema: &Schema,
) -> Result<FileList> {
    if filters.is_empty() || files.is_empty() {
        return Ok(files);
    }
    let partitions = partition_values(&files, snapshot.schema(), schema)?;
    let condition =
        reassign_expr_columns(conjunction(filters.iter().cloned()), &partitions.schema())?;
    let outcome = delta_exec::guarded_condition(&condition)?.evaluate(&partitions)?;
    let keep = true_rows(outcome, partitions.num_rows())?;
    Ok(files.retain(&keep)?)
}

/// Returns one row of partition values per file, cast to the columns' types in `schema`.
fn partition_values(
    files: &FileList,
    table: &delta_log::Schema,
    schema: &Schema,
) -> Result<RecordBatch> {
    let schema = Arc::new(schema.project(table.partition_columns())?);
    if schema.fields().is_empty() {
        return Ok(RecordBatch::new_empty(schema));
    }
    let leaves = table.partition_leaves().into_iter().zip(schema.fields());
    let leaves: Vec<_> = leaves.map(|(leaf, field)| in_zone_of(leaf, field)).collect();
    let stats = files.stats(&leaves)?;
    let values =
        stats.columns().iter().zip(schema.fields()).filter_map(|(column, field)| match column {
            ColumnStats::Value(values) => Some(cast(values, field.data_type())),
            _ => None,
        });
    Ok(RecordBatch::try_new(Arc::clone(&schema), values.collect::<Result<_, _>>()?)?)
}
