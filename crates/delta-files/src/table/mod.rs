//! A `TableProvider` for plain files whose schema has been inferred.

pub(crate) mod codec;
mod picks;
pub(crate) mod scan;

use std::fmt;
use std::sync::Arc;

use arrow::datatypes::{Schema, SchemaRef};
use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::DFSchema;
use datafusion::datasource::source::DataSourceExec;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_optimizer::pruning::PruningPredicateBuilder;
use datafusion::physical_plan::ExecutionPlan;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, same_name};
use delta_syntax::FileFormat;

use crate::formats::inference::{Layout, MergedSchema};
use crate::formats::request::Request;
use crate::inferred_type::{InferredType, NameMap, type_of};
use crate::listing::InputFile;
use crate::options::ReadOptions;
use crate::partitions;
use crate::table::scan::FileScan;

/// The name of the column that describes the file that a row comes from. `SELECT *` omits this
/// column.
pub const METADATA: &str = "_metadata";

/// A set of CSV, JSON or Parquet files with an inferred schema, which can be scanned as a table.
pub struct FileTable {
    pub(crate) format: FileFormat,
    pub(crate) files: Arc<[(InputFile, Arc<Layout>)]>,
    /// The number of rows that schema inference counted in the files.
    pub rows: u64,
    options: Arc<ReadOptions>,
    /// `own_columns`, then the rescued data column if any, then [`METADATA`] unless that name is
    /// taken.
    schema: SchemaRef,
    /// The data and partition columns, without the rescued data and metadata columns.
    pub own_columns: Vec<Field>,
}

/// Returns the table's columns: those of the `schema` option, or else the inferred columns with any
/// given types applied.
fn columns(found: &NameMap<InferredType>, options: &ReadOptions) -> Vec<Field> {
    if let Some(schema) = &options.schema {
        let typed = |field: &Field| {
            Field::new(
                field.name(),
                options.declared(field.name()).unwrap_or(field.data_type()).clone(),
            )
        };
        return schema.iter().map(typed).collect();
    }
    let fields = found.iter().filter_map(|(name, inferred_type)| {
        let data_type = match options.declared(name) {
            Some(declared) => declared.clone(),
            None if options.rescues_extra_columns => type_of(&options.target, name)?.clone(),
            None => inferred_type.data_type(options.wanted(name)),
        };
        Some(Field::new(name, data_type))
    });
    fields.chain(options.hints.iter().filter(|hint| !found.has(hint.name())).cloned()).collect()
}

impl FileTable {
    /// Builds the table from the result of schema inference. Also returns notices for the user
    /// about how the files are read.
    pub(crate) fn new(
        format: FileFormat,
        merged_schema: MergedSchema,
        options: Arc<ReadOptions>,
        zone: &str,
    ) -> Result<(Self, Vec<String>)> {
        let MergedSchema { files, columns: inferred, rows, findings } = merged_schema;
        let mut found: NameMap<InferredType> = options.remembered.iter().map(Field::name).collect();
        // Merging into `Unknown` types cannot fail.
        let _ = found.merge(&inferred);
        let partitioned = files.iter().map(|(file, _)| file).filter(|_| options.reads_partitions());
        for (name, inferred_type) in partitions::inferred_types(partitioned).iter() {
            // A Parquet file may also store the partition column. If the two types conflict, the
            // merge fails and leaves the file's type in place.
            let _ = found.entry(name, 0).merge(inferred_type);
        }
        let mut fields = columns(&found, &options);
        let mut notices = findings.sentences();
        let absent: Vec<_> =
            fields.iter().map(Field::name).filter(|name| rows > 0 && !found.has(name)).collect();
        notices.extend(
            (!absent.is_empty()).then(|| {
                format!("No file has `{}`, which is therefore NULL.", absent.join("`, `"))
            }),
        );
        let own_columns = fields.clone();
        let is_taken = options.rescued_column.iter().any(|name| type_of(&fields, name).is_some());
        let options = if is_taken { options.without_default_rescue() } else { options };
        if let Some(name) = &options.rescued_column {
            if type_of(&fields, name).is_some() {
                return Err(Error::new(
                    ErrorClass::ColumnAlreadyExists,
                    format!(
                        "there is a column `{name}` already. Give `rescuedDataColumn` another name"
                    ),
                ));
            }
            fields.push(Field::new(name, DataType::String));
        }
        if type_of(&fields, METADATA).is_none() {
            let parts = [
                ("file_path", DataType::String),
                ("file_name", DataType::String),
                ("file_size", DataType::Long),
                ("file_modification_time", DataType::Timestamp),
            ];
            fields.push(Field::new(
                METADATA,
                DataType::Struct(parts.map(|(name, data_type)| Field::new(name, data_type)).into()),
            ));
        }
        let schema = Arc::new(Schema::new(
            fields.iter().map(|field| field.to_arrow(zone)).collect::<Vec<_>>(),
        ));
        Ok((Self { format, files: files.into(), rows, options, schema, own_columns }, notices))
    }

    /// Returns whether the table has any data or partition columns.
    pub fn has_columns(&self) -> bool {
        !self.own_columns.is_empty()
    }

    /// Returns whether the table's last column is the generated [`METADATA`] column. It is absent
    /// if another column has that name.
    pub fn has_metadata(&self) -> bool {
        self.schema.fields().len()
            > self.own_columns.len() + usize::from(self.options.rescued_column.is_some())
    }

    fn request(&self, output: SchemaRef) -> Result<Request> {
        let own = &self.schema.fields()[..self.own_columns.len()];
        let is_output =
            |name: &str| output.fields().iter().any(|field| same_name(field.name(), name));
        // If the rescued data column is selected, decode all columns, so that its content does not
        // depend on which other columns are selected.
        let needs_all = self.options.rescued_column.as_deref().is_some_and(is_output);
        // Likewise, which rows are malformed must not depend on the selected columns.
        let decodes_all = needs_all || self.options.drops_malformed;
        let fields: Vec<_> =
            own.iter().filter(|field| decodes_all || is_output(field.name())).cloned().collect();
        for (file, layout) in self.files.iter() {
            if let Layout::Csv(csv) = &**layout
                && let Some(ambiguity) =
                    fields.iter().find_map(|field| csv.ambiguity(field.name(), field.data_type()))
            {
                return Err(file.error(ambiguity));
            }
        }
        let known = own.iter().map(|field| field.name().as_str()).collect();
        Ok(Request {
            fields: fields.into(),
            known,
            options: if needs_all {
                Arc::clone(&self.options)
            } else {
                self.options.without_default_rescue()
            },
            output,
            table: self.schema(),
        })
    }
}

impl fmt::Debug for FileTable {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {} files", self.files.len(), self.format)
    }
}

#[async_trait]
impl TableProvider for FileTable {
    fn schema(&self) -> SchemaRef {
        Arc::clone(&self.schema)
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(
        &self,
        filters: &[&Expr],
    ) -> datafusion::error::Result<Vec<TableProviderFilterPushDown>> {
        let support = if self.format == FileFormat::Parquet {
            TableProviderFilterPushDown::Inexact
        } else {
            TableProviderFilterPushDown::Unsupported
        };
        Ok(vec![support; filters.len()])
    }

    async fn scan(
        &self,
        state: &dyn Session,
        projection: Option<&Vec<usize>>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> datafusion::error::Result<Arc<dyn ExecutionPlan>> {
        let output = projection
            .map_or(Ok(self.schema()), |columns| self.schema.project(columns).map(Arc::new))?;
        let unqualified =
            datafusion::logical_expr::expr_rewriter::unnormalize_cols(filters.iter().cloned());
        let columns = DFSchema::try_from(self.schema())?;
        let filter = conjunction(unqualified)
            .and_then(|filter| state.create_physical_expr(filter, &columns).ok());
        let filter = filter.and_then(|filter| {
            PruningPredicateBuilder::new().with_file_schema(self.schema()).build(filter)
        });
        let scan = FileScan::new(self, self.request(output)?, filter, state.config(), limit);
        Ok(DataSourceExec::from_data_source(scan))
    }
}
