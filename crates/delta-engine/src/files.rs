//! Plain CSV and Parquet files as tables, with the types that a Delta table would give them.

use std::collections::HashSet;
use std::io::{Cursor, Read};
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
use datafusion::error::DataFusionError;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, cast};
use futures::TryStreamExt;
use object_store::{GetResultPayload, ObjectMeta, ObjectStore, ObjectStoreExt};

use crate::error::{Error, Result};
use crate::session::Session;
use crate::spark;
use crate::storage::cloud_url;
use crate::syntax::FileFormat;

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
    let is_local = cloud_url(path)?.is_none();
    let (url, state) = (ListingTableUrl::parse(path)?, &session.state);
    let (reader, extension): (Arc<dyn Reader>, _) = match format {
        FileFormat::Csv => (Arc::new(csv()), ".csv"),
        FileFormat::Parquet | FileFormat::Delta => (Arc::new(parquet(session)), ".parquet"),
    };
    let extension = if Path::new(path).is_dir() || path.ends_with('/') { extension } else { "" };
    let store = state.runtime_env().object_store(&url)?;
    let listed = async {
        url.list_all_files(state, store.as_ref(), extension).await?.try_collect::<Vec<_>>().await
    };
    let files = match listed.await {
        Ok(files) if !files.is_empty() => files,
        Err(error) if !is_local => return Err(error.into()),
        _ => return Err(Error::invalid(format!("there is no file at `{path}`"))),
    };
    check_folders(&url, &files)?;
    let options = ListingOptions::new(reader).with_file_extension(extension);
    let schema = async {
        if format != FileFormat::Csv {
            return Ok(options.infer_schema(state, &url).await?);
        }
        let inferred = infer_csv(store.as_ref(), &files).await?;
        csv_types(
            session,
            &inferred,
            listing(&url, &options, with_types(&inferred, |_| DataType::Utf8View))?,
        )
        .await
    };
    let schema = schema
        .await
        .map_err(|error: Error| error.with_advice(&format!("Check the file `{path}`")))?;
    let columns = schema.fields().iter().map(|field| with_delta_type(field, session.time_zone()));
    Ok(LogicalPlanBuilder::from(listing(&url, &options, Arc::clone(&schema))?)
        .project(columns)?
        .build()?)
}

/// Reading past these folders would drop a column, or bring back a table's deleted rows.
fn check_folders(url: &ListingTableUrl, files: &[ObjectMeta]) -> Result<()> {
    let below = files
        .iter()
        .filter_map(|file| url.strip_prefix(&file.location))
        .map(Iterator::collect::<Vec<_>>);
    let mut folders = below.flat_map(|mut parts| {
        parts.pop();
        parts
    });
    match folders.find(|folder| folder.contains('=') || *folder == "_delta_log") {
        Some(folder) => {
            Err(Error::unsupported(format!("reading plain files from the folder `{folder}`"))
                .with_advice("Name one folder's files, or read a Delta table as delta.`path`"))
        }
        None => Ok(()),
    }
}

fn csv() -> CsvFormat {
    CsvFormat::default().with_has_header(true).with_newlines_in_values(true)
}

/// DataFusion's own inference cuts a file inside of quoted line breaks, and lets headers differ
/// although it reads columns by position.
async fn infer_csv(store: &dyn ObjectStore, files: &[ObjectMeta]) -> Result<SchemaRef> {
    let (mut fields, mut rows_left) = (None::<Vec<Field>>, SAMPLE_ROWS);
    for file in files {
        let reader = open_start(store, file).await.map_err(DataFusionError::from)?;
        let (schema, rows) = arrow::csv::reader::Format::default()
            .with_header(true)
            .infer_schema(reader, Some(rows_left))
            .map_err(|error| {
                Error::invalid(format!("{error}. A CSV file must be UTF-8, with commas between its values and the header on its first line"))
            })?;
        rows_left -= rows;
        let known = fields.get_or_insert_with(|| {
            schema.fields().iter().map(|field| field.as_ref().clone()).collect()
        });
        if !known.iter().map(Field::name).eq(schema.fields().iter().map(|field| field.name())) {
            return Err(Error::invalid(format!(
                "the header of `{}` differs from that of the other files",
                file.location
            )));
        }
        for (known, field) in known.iter_mut().zip(schema.fields()) {
            known.set_data_type(match (known.data_type(), field.data_type()) {
                (DataType::Null, only) | (only, DataType::Null) => only.clone(),
                (left, right)
                    if left == right
                        || matches!(
                            (left, right),
                            (DataType::Timestamp(..), DataType::Timestamp(..))
                        ) =>
                {
                    left.clone()
                }
                (left, right) if left.is_numeric() && right.is_numeric() => DataType::Float64,
                _ => DataType::Utf8,
            });
        }
    }
    let fields = fields
        .filter(|fields| !fields.is_empty())
        .ok_or_else(|| Error::invalid("there is no header"))?;
    let mut names = HashSet::new();
    if let Some(repeated) = fields.iter().find(|field| !names.insert(field.name().to_lowercase())) {
        return Err(Error::invalid(match repeated.name().as_str() {
            "" => "the first line must be a header that names every column".to_owned(),
            name => format!("the header has more than one column named `{name}`"),
        }));
    }
    Ok(Arc::new(Schema::new(fields)))
}

/// A local file whole, and of a remote one the lines that a sample is likely to need.
async fn open_start(
    store: &dyn ObjectStore,
    file: &ObjectMeta,
) -> object_store::Result<Box<dyn Read + Send>> {
    let mut chunks = match store.get(&file.location).await?.payload {
        GetResultPayload::File(file, _) => return Ok(Box::new(file)),
        GetResultPayload::Stream(chunks) => chunks,
    };
    let (mut start, mut lines, mut is_quoted) = (Vec::new(), 0, false);
    while let Some(chunk) = chunks.try_next().await? {
        for byte in &chunk {
            is_quoted ^= *byte == b'"';
            lines += usize::from(*byte == b'\n' && !is_quoted);
            start.push(*byte);
            if lines > SAMPLE_ROWS {
                return Ok(Box::new(Cursor::new(start)));
            }
        }
    }
    Ok(Box::new(Cursor::new(start)))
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
    if matches!(field.data_type(), DataType::Struct(_)) {
        value = spark::null_fields(value);
    }
    value.alias(field.name())
}
