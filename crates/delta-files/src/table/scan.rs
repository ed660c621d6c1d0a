//! The scan, which is the second pass over the files and decodes them into record batches.
//!
//! Text files normally form one partition in file order, whose chunks are decoded in parallel.
//! Parquet row groups are distributed among the partitions.

use std::collections::HashSet;
use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::datasource::source::DataSource;
use datafusion::error::Result as DataFusionResult;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::projection::ProjectionExprs;
use datafusion::physical_expr::{EquivalenceProperties, Partitioning, PhysicalExpr};
use datafusion::physical_optimizer::pruning::PruningPredicate;
use datafusion::physical_plan::DisplayFormatType;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::prelude::SessionConfig;
use delta_error::{Error, Result};
use delta_exec::column_path;
use delta_syntax::FileFormat;
use futures::stream::{BoxStream, iter};
use futures::{StreamExt, TryStreamExt};

use crate::chunks::in_parallel;
use crate::formats::inference::{Layout, OPEN_FILES, SchemaInferrer};
use crate::formats::request::Request;
use crate::formats::{json, parquet};
use crate::listing::InputFile;
use crate::table::FileTable;
use crate::table::picks::Picks;

/// The work of one partition: file indices, each with a range of row groups. A text file counts as
/// one row group.
pub(crate) type Share = Vec<(usize, Range<usize>)>;

/// The `DataSource` that scans a [`FileTable`].
#[derive(Clone)]
pub struct FileScan {
    pub(crate) format: FileFormat,
    pub(crate) files: Arc<[(InputFile, Arc<Layout>)]>,
    pub(crate) rows: u64,
    pub(crate) request: Arc<Request>,
    /// What the scan returns instead of the request's output, if it returns struct fields.
    pub(super) picks: Option<Arc<Picks>>,
    pub(crate) filter: Option<Arc<PruningPredicate>>,
    pub(crate) threads: usize,
    /// The files and row groups that each partition reads.
    pub(crate) shares: Vec<Share>,
}

/// A `SessionConfig` extension that makes scans distribute text files among partitions, as they do
/// Parquet row groups. Set it when partitions may run on several machines.
#[derive(Debug)]
pub struct DistributeTextFiles;

/// The minimum number of rows to aim for per partition. A smaller input stays in one partition,
/// since keeping its rows in file order is worth more than a second thread.
const MIN_PARTITION_ROWS: u64 = 100_000;

impl FileScan {
    pub(crate) fn new(
        table: &FileTable,
        request: Request,
        filter: Option<Arc<PruningPredicate>>,
        config: &SessionConfig,
        limit: Option<usize>,
    ) -> Self {
        let threads = config.target_partitions();
        let rows_each = if limit.is_some() {
            u64::MAX
        } else {
            table.rows.div_ceil(threads as u64).max(MIN_PARTITION_ROWS)
        };
        let mut shares = vec![Share::new()];
        let mut before = 0;
        for (position, (_, layout)) in table.files.iter().enumerate() {
            let Layout::Parquet(groups) = &**layout else { continue };
            for (group, rows) in groups.iter().enumerate() {
                let partition = (((before + rows / 2) / rows_each) as usize).min(threads - 1);
                shares.resize(partition + 1, Share::new());
                match shares[partition].last_mut().filter(|(file, _)| *file == position) {
                    Some((_, groups)) => groups.end = group + 1,
                    None => shares[partition].push((position, group..group + 1)),
                }
                before += rows;
            }
        }
        if table.format != FileFormat::Parquet {
            let distributes =
                config.get_extension::<DistributeTextFiles>().is_some() && rows_each < table.rows;
            let files = (0..table.files.len()).map(|file| (file, 0..1)).collect::<Vec<_>>();
            let each = table.files.len().div_ceil(threads);
            shares = if distributes {
                files.chunks(each.max(1)).map(<[_]>::to_vec).collect()
            } else {
                vec![files]
            };
        }
        Self {
            format: table.format,
            files: Arc::clone(&table.files),
            rows: table.rows,
            request: Arc::new(request),
            picks: None,
            filter,
            threads,
            shares,
        }
    }

    fn schema(&self) -> SchemaRef {
        Arc::clone(self.picks.as_ref().map_or(&self.request.output, |picks| &picks.schema))
    }

    /// Returns the path of each column and struct field to decode.
    fn paths(&self) -> Vec<Vec<String>> {
        match &self.picks {
            // Which rows are malformed must not depend on the selected fields.
            Some(picks) if !self.request.options.drops_malformed => {
                picks.paths.iter().map(|(_, path)| path.clone()).collect()
            }
            _ => self.request.fields.iter().map(|field| vec![field.name().clone()]).collect(),
        }
    }

    fn text(&self, partition: usize) -> BoxStream<'static, Result<RecordBatch>> {
        let files = Arc::clone(&self.files);
        let options = Arc::clone(&self.request.options);
        let request = Arc::clone(&self.request);
        let inferrer = SchemaInferrer {
            format: self.format,
            options: Arc::clone(&options),
            threads: self.threads,
            max_chunks: usize::MAX,
            cache: Default::default(),
        };
        let with_layouts = iter(self.shares[partition].clone()).then(move |(position, _)| {
            let (file, layout) = files[position].clone();
            let inferrer = inferrer.clone();
            async move {
                Ok((
                    file.clone(),
                    if *layout == Layout::Unknown {
                        Arc::clone(&inferrer.infer_file(&file).await?.layout)
                    } else {
                        layout
                    },
                ))
            }
        });
        let opened = in_parallel(
            with_layouts.boxed(),
            OPEN_FILES,
            move |(file, layout): (InputFile, Arc<Layout>)| {
                file.folder.store.progress().add_opened(file.url());
                let chunks = match &*layout {
                    Layout::Csv(csv) => csv.chunks(&file, &options)?.boxed(),
                    _ => json::chunks(&file, &options)?.boxed(),
                };
                Ok(chunks.map_ok(move |chunk| (chunk, Arc::clone(&layout))))
            },
        );
        let batches = in_parallel(opened.try_flatten(), self.threads, move |(chunk, layout)| {
            let decoded = match &*layout {
                Layout::Csv(csv) => vec![csv.decode(&chunk, &request)?],
                _ => json::decode(&chunk, &request)?,
            };
            Ok(iter(
                decoded
                    .into_iter()
                    .map(|decoded| request.batch(&chunk.file, decoded))
                    .collect::<Vec<_>>(),
            ))
        });
        batches.try_flatten().boxed()
    }

    fn parquet(
        &self,
        partition: usize,
        batch_size: usize,
    ) -> BoxStream<'static, Result<RecordBatch>> {
        let scan = self.clone();
        let files = iter(self.shares[partition].clone()).map(move |(position, groups)| {
            let file = scan.files[position].0.clone();
            let request = Arc::clone(&scan.request);
            let filter = scan.filter.clone();
            let picks = scan.picks.clone();
            let paths = scan.paths();
            async move {
                let decoded = parquet::read(
                    file.clone(),
                    groups,
                    Arc::clone(&request),
                    paths,
                    filter,
                    batch_size,
                )
                .await?;
                Ok::<_, Error>(decoded.map(move |decoded| {
                    let batch = request.batch(&file, decoded?)?;
                    match &picks {
                        Some(picks) => picks.apply(&batch),
                        None => Ok(batch),
                    }
                }))
            }
        });
        files.buffered(OPEN_FILES).try_flatten().boxed()
    }
}

impl fmt::Debug for FileScan {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Default, f)
    }
}

impl DataSource for FileScan {
    fn open(
        &self,
        partition: usize,
        context: Arc<TaskContext>,
    ) -> DataFusionResult<SendableRecordBatchStream> {
        if let Some((first, _)) = self.files.first().filter(|_| partition == 0) {
            first
                .folder
                .store
                .progress()
                .expect(self.files.iter().map(|(file, _)| file.size).sum());
        }
        let batches = match self.format {
            FileFormat::Parquet => self.parquet(partition, context.session_config().batch_size()),
            _ => self.text(partition),
        };
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches.err_into())))
    }

    fn fmt_as(&self, _: DisplayFormatType, f: &mut fmt::Formatter) -> fmt::Result {
        let columns: Vec<_> = match &self.picks {
            Some(picks) => picks.paths.iter().map(|(_, path)| path.join(".")).collect(),
            None => self.request.output.fields().iter().map(|field| field.name().clone()).collect(),
        };
        write!(
            f,
            "format={}, files={}, rows={}, columns=[{}]",
            self.format,
            self.files.len(),
            self.rows,
            columns.join(", ")
        )
    }

    fn output_partitioning(&self) -> Partitioning {
        Partitioning::UnknownPartitioning(self.shares.len())
    }

    fn eq_properties(&self) -> EquivalenceProperties {
        EquivalenceProperties::new(self.schema())
    }

    fn partition_statistics(&self, partition: Option<usize>) -> DataFusionResult<Arc<Statistics>> {
        let mut statistics = Statistics::new_unknown(&self.schema());
        if partition.is_none() || self.shares.len() == 1 {
            statistics.num_rows = Precision::Exact(self.rows as usize);
        }
        let drops_rows = self.filter.is_some() || self.request.options.drops_malformed;
        Ok(Arc::new(if drops_rows { statistics.to_inexact() } else { statistics }))
    }

    fn with_fetch(&self, _: Option<usize>) -> Option<Arc<dyn DataSource>> {
        None
    }

    fn fetch(&self) -> Option<usize> {
        None
    }

    fn try_swapping_with_projection(
        &self,
        projection: &ProjectionExprs,
    ) -> DataFusionResult<Option<Arc<dyn DataSource>>> {
        if self.format != FileFormat::Parquet || self.picks.is_some() {
            return Ok(None);
        }
        let output = &self.request.output;
        let paths =
            projection.iter().map(|own| Some((own.alias.clone(), column_path(&own.expr, output)?)));
        let Some(paths) = paths.collect::<Option<Vec<_>>>() else { return Ok(None) };
        // A sort above may rely on two copies of a column being equal, which only a projection reports.
        let distinct: HashSet<_> = paths.iter().map(|(_, path)| path).collect();
        if distinct.len() < paths.len() || distinct.iter().all(|path| path.len() == 1) {
            return Ok(None);
        }
        let picks = Some(Arc::new(Picks::new(paths, output)?));
        Ok(Some(Arc::new(Self { picks, ..self.clone() })))
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> DataFusionResult<TreeNodeRecursion>,
    ) -> DataFusionResult<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }
}
