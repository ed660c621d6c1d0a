//! Plain CSV and Parquet files as tables, with the types that a Delta table would give them.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimeUnit};
use datafusion::common::Column;
use datafusion::datasource::file_format::FileFormat as Reader;
use datafusion::datasource::file_format::csv::CsvFormat;
use datafusion::datasource::file_format::parquet::ParquetFormat;
use datafusion::datasource::listing::{
    ListingOptions, ListingTable, ListingTableConfig, ListingTableUrl,
};
use datafusion::datasource::provider_as_source;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use futures::TryStreamExt;

use crate::error::{Error, Result};
use crate::session::Session;
use crate::spark;
use crate::syntax::FileFormat;
use crate::warehouse::check_local;

/// A CSV file's types are inferred from this many rows.
const SAMPLE_ROWS: usize = 100_000;

/// The format that a bare path stands for. A folder is a Delta table whatever its name.
pub(crate) fn format_of(path: &str) -> Result<FileFormat> {
    let extension =
        Path::new(path).extension().map(|extension| extension.to_string_lossy().to_lowercase());
    match extension.as_deref() {
        _ if Path::new(path).join("_delta_log").is_dir() => Ok(FileFormat::Delta),
        Some("parquet") => Ok(FileFormat::Parquet),
        Some("csv") => Ok(FileFormat::Csv),
        _ if Path::new(path).is_file() => Err(Error::invalid(format!(
            "the name `{path}` does not end in .csv or .parquet. Say what it holds: csv.`{path}` or parquet.`{path}`"
        ))),
        _ => Ok(FileFormat::Delta),
    }
}

pub(crate) async fn scan(session: &Session, format: FileFormat, path: &str) -> Result<LogicalPlan> {
    check_local(path)?;
    let (url, state) = (ListingTableUrl::parse(path)?, &session.state);
    let (reader, extension): (Arc<dyn Reader>, _) = match format {
        FileFormat::Csv => (Arc::new(csv()), ".csv"),
        FileFormat::Parquet | FileFormat::Delta => (Arc::new(parquet(session)), ".parquet"),
    };
    let extension = if Path::new(path).is_dir() { extension } else { "" };
    let store = state.runtime_env().object_store(&url)?;
    let first =
        async { url.list_all_files(state, store.as_ref(), extension).await?.try_next().await };
    if !matches!(first.await, Ok(Some(_))) {
        return Err(Error::invalid(format!("there is no file at `{path}`")));
    }
    let options = ListingOptions::new(reader).with_file_extension(extension);
    let unreadable = |error| Error::from(error).with_advice(&format!("Check the file `{path}`"));
    let mut schema = options.infer_schema(state, &url).await.map_err(unreadable)?;
    if format == FileFormat::Csv {
        let texts = listing(&url, &options, with_types(&schema, |_| DataType::Utf8View))?;
        schema = csv_types(session, &schema, texts)
            .await
            .map_err(|error| error.with_advice(&format!("Check the file `{path}`")))?;
    }
    let columns = schema.fields().iter().map(|field| with_delta_type(field, session.time_zone()));
    Ok(LogicalPlanBuilder::from(listing(&url, &options, Arc::clone(&schema))?)
        .project(columns)?
        .build()?)
}

fn csv() -> CsvFormat {
    CsvFormat::default()
        .with_has_header(true)
        .with_newlines_in_values(true)
        .with_schema_infer_max_rec(SAMPLE_ROWS)
}

fn parquet(session: &Session) -> ParquetFormat {
    let mut options = session.state.default_table_options().parquet;
    options.global.coerce_int96 = Some("us".to_owned());
    options.global.coerce_int96_tz = Some("UTC".to_owned());
    ParquetFormat::default().with_options(options)
}

fn listing(
    url: &ListingTableUrl,
    options: &ListingOptions,
    schema: SchemaRef,
) -> Result<LogicalPlan> {
    let config = ListingTableConfig::new(url.clone())
        .with_listing_options(options.clone())
        .with_schema(schema);
    Ok(LogicalPlanBuilder::scan(
        "file",
        provider_as_source(Arc::new(ListingTable::try_new(config)?)),
        None,
    )?
    .build()?)
}

fn with_types(schema: &Schema, data_type: impl Fn(&Field) -> DataType) -> SchemaRef {
    Arc::new(Schema::new(
        schema
            .fields()
            .iter()
            .map(|field| Field::new(field.name(), data_type(field), true))
            .collect::<Vec<_>>(),
    ))
}

/// Corrects the inferred types where they would change a value: `01067` is no number, and a time
/// is an instant in the session's zone.
async fn csv_types(session: &Session, inferred: &Schema, texts: LogicalPlan) -> Result<SchemaRef> {
    let sample = LogicalPlanBuilder::from(texts).limit(0, Some(SAMPLE_ROWS))?.build()?;
    let sample = datafusion::physical_plan::collect(
        session.state.create_physical_plan(&sample).await?,
        session.state.task_ctx(),
    )
    .await?;
    let has_leading_zero = |field: &Field| {
        let columns = sample.iter().filter_map(|batch| {
            arrow::array::AsArray::as_string_view_opt(batch.column_by_name(field.name())?)
        });
        columns.flatten().flatten().any(|text| matches!(text.as_bytes(), [b'0', b'0'..=b'9', ..]))
    };
    Ok(with_types(inferred, |field| match field.data_type() {
        DataType::Utf8 | DataType::Null => DataType::Utf8View,
        DataType::Timestamp(..) => {
            DataType::Timestamp(TimeUnit::Microsecond, Some(session.time_zone().into()))
        }
        number if number.is_numeric() && has_leading_zero(field) => DataType::Utf8View,
        other => other.clone(),
    }))
}

/// A type that Delta lacks, such as TIME, stays as it is.
fn with_delta_type(field: &Field, time_zone: &str) -> Expr {
    let mut value = Expr::Column(Column::new_unqualified(field.name()));
    let target =
        delta_log::Field::from_arrow(field).map(|field| field.data_type().to_arrow(time_zone));
    if let Some(target) = target.ok().filter(|target| target != field.data_type()) {
        value = cast(value, target);
    }
    if field.data_type().is_floating() {
        // This also keeps filters away from the footer's bounds, which leave NaN out.
        value = spark::plain_nan(value);
    }
    value.alias(field.name())
}
