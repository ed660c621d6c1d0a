//! Implements DataFusion's `DataSource` for the scan: pushdown, statistics and execution.

use std::any::Any;
use std::collections::{HashMap, HashSet};
use std::fmt;
use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::config::ConfigOptions;
use datafusion::datasource::source::{DataSource, OpenArgs};
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::scalar_subquery::ScalarSubqueryExpr;
use datafusion::physical_expr::utils::{reassign_expr_columns, split_conjunction};
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalSortExpr};
use datafusion::physical_expr_common::physical_expr::is_volatile;
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::execution_plan::SchedulingType;
use datafusion::physical_plan::filter_pushdown::{FilterPushdownPropagation, PushedDown};
use datafusion::physical_plan::metrics::ExecutionPlanMetricsSet;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{
    DisplayFormatType, SortOrderPushdownResult, apply_expression_roots,
};
use delta_log::{FileList, FileStats, Leaf};

use super::chosen_rows::Rows;
use super::conjunct::is_dynamic;
use super::partition_reader::PartitionReader;
use super::splits::{self, Split, SplitQueue};
use super::{estimates, metrics, partition_values};
use crate::column_path::{ExprRef, column_path};
use crate::error::Result;

/// The files left after file skipping, with caches of their parsed statistics and partition values.
#[derive(Debug)]
pub(crate) struct ScanFiles {
    pub table: delta_log::Schema,
    pub version: u64,
    /// All of the table's columns, followed by the row id column if the scan finds rows for a write
    /// to delete or update. Expressions in the scan refer to these.
    pub schema: SchemaRef,
    pub list: FileList,
    /// The rows to read from particular files, keyed by position in `list`.
    pub chosen: HashMap<usize, Rows>,
    /// The file number that row ids use for the first file of `list`. The other files are numbered
    /// consecutively.
    pub first_number: usize,
    /// Whether the snapshot includes uncommitted writes, whose files have no row tracking ids yet.
    pub is_preview: bool,
    parsed: Mutex<Vec<(Vec<Leaf>, FileStats)>>,
    partitions: Mutex<Option<RecordBatch>>,
}

impl ScanFiles {
    pub(crate) fn new(
        table: &delta_log::Schema,
        version: u64,
        schema: SchemaRef,
        list: FileList,
    ) -> Self {
        Self {
            table: table.clone(),
            version,
            first_number: 0,
            is_preview: false,
            schema,
            list,
            chosen: HashMap::new(),
            parsed: Mutex::default(),
            partitions: Mutex::default(),
        }
    }

    pub(super) fn stats(&self, columns: &[Leaf]) -> Result<FileStats> {
        let mut parsed = self.parsed.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, stats)) = parsed.iter().find(|(known, _)| known == columns) {
            return Ok(stats.clone());
        }
        let stats = self.list.stats(columns)?;
        parsed.push((columns.to_vec(), stats.clone()));
        Ok(stats)
    }

    pub(super) fn partition_values(&self) -> Result<RecordBatch> {
        let mut known = self.partitions.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(values) = &*known {
            return Ok(values.clone());
        }
        Ok(known.insert(partition_values(&self.list, &self.table, &self.schema)?).clone())
    }
}

/// The `DataSource` that reads a Delta table's data files.
#[derive(Clone)]
pub(crate) struct DeltaScan {
    pub(super) files: Arc<ScanFiles>,
    pub(super) splits: Arc<[Split]>,
    pub(super) partitions: usize,
    /// The output expressions, which are only columns and struct fields.
    pub(super) projection: ProjectionExprs,
    pub(super) output_schema: SchemaRef,
    /// The text of the conjuncts that the logical plan has for this table. [`Self::is_own`] checks
    /// pushed-down filters against them.
    pub(super) expected_filters: Arc<[String]>,
    /// The pushed-down conjuncts. Static filters are applied to every row, and dynamic filters only
    /// while they are selective enough.
    pub(super) filters: Vec<ExprRef>,
    /// The most rows that each output partition returns.
    pub(super) limit: Option<usize>,
    /// Statistics for all of the table's columns, before any row filter.
    pub(super) statistics: Arc<Statistics>,
    pub(super) metrics: ExecutionPlanMetricsSet,
}

impl DeltaScan {
    pub(super) fn new(
        files: ScanFiles,
        projection: ProjectionExprs,
        filters: &[ExprRef],
        limit: Option<usize>,
        options: &ConfigOptions,
    ) -> Result<Self> {
        let statistics = estimates::of_table(&files, &projection.column_indices())?;
        let (splits, partitions) =
            splits::plan(&files.list, statistics.num_rows.get_value().copied(), options);
        let table = files.list.table();
        let total = files.list.len() as u64 + files.list.skipped_files();
        table.progress().add_source((table.url(), files.version), total);
        Ok(Self {
            statistics: Arc::new(statistics),
            output_schema: Arc::new(projection.project_schema(&files.schema)?),
            metrics: metrics::after_planning(&files.list),
            files: Arc::new(files),
            splits: splits.into(),
            partitions,
            projection,
            expected_filters: filters
                .iter()
                .flat_map(split_conjunction)
                .map(ToString::to_string)
                .collect(),
            filters: Vec::new(),
            limit,
        })
    }

    pub(crate) fn file_list(&self) -> &FileList {
        &self.files.list
    }

    /// Whether the scan yields every live row of its files.
    pub(crate) fn reads_whole_files(&self) -> bool {
        self.filters.is_empty() && self.limit.is_none() && self.files.chosen.is_empty()
    }

    /// Returns whether a pushed-down `filter` belongs to this table. Without [`crate::install`],
    /// DataFusion may offer another table's filter. Dynamic filters and filters with scalar
    /// subqueries are not in `expected_filters`, and have to be trusted.
    fn is_own(&self, filter: &ExprRef) -> DataFusionResult<bool> {
        let has_subquery = |conjunct: &ExprRef| {
            conjunct.exists(|part| Ok(part.is::<ScalarSubqueryExpr>())).unwrap_or(false)
        };
        Ok(is_dynamic(filter)
            || split_conjunction(&self.on_table(filter)?).into_iter().all(|conjunct| {
                self.expected_filters.contains(&conjunct.to_string()) || has_subquery(conjunct)
            }))
    }

    /// Rewrites an expression on the scan's output to one on the table's columns.
    fn on_table(&self, expr: &ExprRef) -> DataFusionResult<ExprRef> {
        reassign_expr_columns(self.projection.unproject_expr(expr)?, &self.files.schema)
    }
}

impl fmt::Debug for DeltaScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DataSource for DeltaScan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        self.open_with_args(OpenArgs::new(partition, context))
    }

    fn open_with_args(&self, args: OpenArgs) -> DataFusionResult<SendableRecordBatchStream> {
        let OpenArgs { partition, context, sibling_state } = args;
        if partition == 0 {
            self.files.list.table().progress().expect(self.files.list.bytes());
        }
        let splits = Arc::clone(&self.splits);
        let queue = match sibling_state.and_then(|state| state.downcast::<AtomicUsize>().ok()) {
            Some(next) => SplitQueue::shared(splits, next),
            None => SplitQueue::every_nth(splits, partition, self.partitions),
        };
        let reader = PartitionReader::new(self, queue, partition, &context)?;
        let batches = futures::stream::try_unfold(reader, |mut reader| async move {
            Ok(reader.next_batch().await?.map(|batch| (batch, reader)))
        });
        Ok(Box::pin(cooperative(RecordBatchStreamAdapter::new(
            Arc::clone(&self.output_schema),
            Box::pin(batches),
        ))))
    }

    fn create_sibling_state(&self, options: &ConfigOptions) -> Option<Arc<dyn Any + Send + Sync>> {
        options
            .execution
            .enable_file_stream_work_stealing
            .then(|| Arc::new(AtomicUsize::new(0)) as _)
    }

    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let ScanFiles { version, list, .. } = &*self.files;
        let columns: Vec<_> = self
            .projection
            .expr_iter()
            .filter_map(|expr| column_path(&expr, &self.files.schema))
            .map(|path| path.join("."))
            .collect();
        let mut parts = vec![
            format!("delta={}", list.table()),
            format!("version={version}"),
            format!("files={} of {}", list.len(), list.len() as u64 + list.skipped_files()),
            format!("columns=[{}]", columns.join(", ")),
        ];
        if !self.filters.is_empty() {
            let filters: Vec<_> = self.filters.iter().map(ToString::to_string).collect();
            parts.push(format!("filters=[{}]", filters.join(", ")));
        }
        parts.extend(self.limit.map(|limit| format!("limit={limit}")));
        f.write_str(&parts.join(if matches!(format, DisplayFormatType::TreeRender) {
            "\n"
        } else {
            ", "
        }))
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.partitions)
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(Arc::clone(&self.output_schema))
    }

    fn scheduling_type(&self) -> SchedulingType {
        SchedulingType::Cooperative
    }

    fn partition_statistics(&self, partition: Option<usize>) -> DataFusionResult<Arc<Statistics>> {
        let mut statistics = self
            .projection
            .project_statistics(Statistics::clone(&self.statistics), &self.output_schema)?;
        statistics.total_byte_size =
            estimates::decoded_size(statistics.num_rows, &self.output_schema);
        if partition.is_some() && self.partitions > 1 {
            statistics = Statistics::new_unknown(&self.output_schema);
        } else if !self.filters.is_empty() || (self.limit.is_some() && self.partitions > 1) {
            statistics = statistics.to_inexact();
        }
        Ok(Arc::new(statistics.with_fetch(self.limit, 0, 1)?))
    }

    fn with_fetch(&self, limit: Option<usize>) -> Option<Arc<dyn DataSource>> {
        Some(Arc::new(Self { limit, ..self.clone() }))
    }

    fn fetch(&self) -> Option<usize> {
        self.limit
    }

    fn metrics(&self) -> ExecutionPlanMetricsSet {
        self.metrics.clone()
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn DataSource>>> {
        if projection.expr_iter().any(|expr| column_path(&expr, &self.output_schema).is_none()) {
            return Ok(None);
        }
        // Refuse to duplicate a column. A sort above may rely on the copies being equal, which a
        // `ProjectionExec` reports in its equivalence properties and this scan does not.
        let sources: HashSet<_> = projection.expr_iter().collect();
        if sources.len() < projection.expr_iter().count() {
            return Ok(None);
        }
        let projection = self.projection.try_merge(projection)?;
        let output_schema = Arc::new(projection.project_schema(&self.files.schema)?);
        Ok(Some(Arc::new(Self { projection, output_schema, ..self.clone() })))
    }

    fn try_pushdown_filters(
        &self,
        filters: Vec<ExprRef>,
        _: &ConfigOptions,
    ) -> DataFusionResult<FilterPushdownPropagation<Arc<dyn DataSource>>> {
        let mut scan = self.clone();
        let mut answers = Vec::new();
        for filter in filters {
            // The scan filters before it applies its limit, so accepting a filter from above the
            // limit would change the result.
            let accepted = self.limit.is_none() && !is_volatile(&filter) && self.is_own(&filter)?;
            answers.push(if accepted && !is_dynamic(&filter) {
                PushedDown::Yes
            } else {
                PushedDown::No
            });
            if accepted {
                scan.filters
                    .extend(split_conjunction(&self.on_table(&filter)?).into_iter().cloned());
            }
        }
        let propagation = FilterPushdownPropagation::with_parent_pushdown_result(answers);
        let changed = scan.filters.len() > self.filters.len();
        Ok(if changed { propagation.with_updated_node(Arc::new(scan) as _) } else { propagation })
    }

    /// Orders the files by their bounds on the first sort key, so that a TopK's dynamic filter can
    /// skip the later files.
    fn try_pushdown_sort(
        &self,
        order: &[PhysicalSortExpr],
    ) -> DataFusionResult<SortOrderPushdownResult<Arc<dyn DataSource>>> {
        let Some(first) =
            order.first().filter(|_| self.limit.is_none() && self.files.list.len() > 1)
        else {
            return Ok(SortOrderPushdownResult::Unsupported);
        };
        let path = column_path(&self.on_table(&first.expr)?, &self.files.schema);
        let Some(leaf) = path.and_then(|path| self.files.table.leaf(&path)) else {
            return Ok(SortOrderPushdownResult::Unsupported);
        };
        let splits = splits::best_first(
            &self.splits,
            &self.files.stats(&[leaf])?,
            first.options.descending,
        )?;
        Ok(SortOrderPushdownResult::Inexact {
            inner: Arc::new(Self { splits: splits.into(), ..self.clone() }),
        })
    }

    fn apply_expressions(
        &self,
        visit: &mut dyn FnMut(&ExprRef) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        apply_expression_roots(
            self.filters.iter().chain(self.projection.iter().map(|column| &column.expr)),
            visit,
        )
    }
}
