//! CONVERT TO DELTA: checks that a folder of Parquet files can become a table without rewriting the
//! files, and builds the actions that add them.

use std::collections::HashSet;

use arrow::datatypes::{DataType as Arrow, TimeUnit};
use datafusion::common::runtime::SpawnedTask;
use delta_error::{Error, Result};
use delta_log::{
    DataType, Field, FileAction, StatsEncoder, Transaction, format_partition_value, same_name,
};
use delta_parquet::ParquetFile;
use futures::stream::BoxStream;
use futures::{StreamExt, TryStreamExt};

use crate::context::FileContext;
use crate::formats::inference::OPEN_FILES;
use crate::formats::parquet;
use crate::inferred_type::type_of;
use crate::listing::{self, InputFile, Selection};
use crate::partitions;

const COPY_INSTEAD: &str =
    "Copy the files into a new table with CREATE TABLE .. AS FROM parquet.`path`";

/// The files and schema of a Parquet folder that can be converted to a Delta table in place.
pub struct Conversion {
    files: Vec<InputFile>,
    /// The table's columns: those stored in the files, followed by the partition columns.
    pub columns: Vec<Field>,
    /// The partition columns, whose values come from `key=value` folder names.
    pub partition_columns: Vec<Field>,
    /// The total number of rows in the files.
    pub rows: u64,
}

fn footers(files: &[InputFile]) -> BoxStream<'static, Result<(InputFile, ParquetFile)>> {
    let tasks = futures::stream::iter(Vec::from(files)).map(|file| {
        file.folder.store.progress().advance(1);
        let task = SpawnedTask::spawn(async move {
            Ok::<_, Error>((file.clone(), parquet::open(&file).await?))
        });
        async { task.await? }
    });
    tasks.buffered(OPEN_FILES).boxed()
}

fn has_nanoseconds(data_type: &Arrow) -> bool {
    match data_type {
        Arrow::Struct(fields) => fields.iter().any(|field| has_nanoseconds(field.data_type())),
        Arrow::List(inner) | Arrow::Map(inner, _) => has_nanoseconds(inner.data_type()),
        _ => matches!(data_type, Arrow::Timestamp(TimeUnit::Nanosecond, _)),
    }
}

/// Merges the types that a column has in two files, or returns `None` if they conflict. Other
/// engines require a file's types to match the table's, so the types may differ only in which
/// struct fields they have.
fn merged(known: &DataType, found: &DataType) -> Option<DataType> {
    Some(match (known, found) {
        (DataType::Struct(known), DataType::Struct(found)) => {
            let mut all = known.clone();
            found.iter().try_for_each(|field| merge_into(&mut all, field))?;
            DataType::Struct(all)
        }
        (DataType::Array(known), DataType::Array(found)) => {
            DataType::array(merged(known.data_type(), found.data_type())?)
        }
        _ => (known == found).then(|| known.clone())?,
    })
}

fn merge_into(all: &mut Vec<Field>, found: &Field) -> Option<()> {
    match all.iter_mut().find(|known| same_name(known.name(), found.name())) {
        // Refuse names that differ only in case, since some readers would treat the column as
        // missing.
        Some(known) if known.name() != found.name() => return None,
        Some(known) => {
            *known = Field::new(known.name(), merged(known.data_type(), found.data_type())?)
        }
        None => all.push(found.clone()),
    }
    Some(())
}

impl Conversion {
    /// Lists the folder at `path` and derives the table's schema from the Parquet footers.
    ///
    /// If `declared` is `None`, the partition columns are inferred from the folder names. If
    /// `committed` is given, files whose names are not in that set are ignored.
    ///
    /// # Errors
    ///
    /// Fails if `path` is not a folder of readable Parquet files, or if a file's partition folders
    /// or column types do not fit the table.
    pub async fn of(
        context: &FileContext,
        path: &str,
        declared: Option<Vec<Field>>,
        committed: Option<&HashSet<String>>,
    ) -> Result<Self> {
        let listing = listing::list(&context.storage, path, &Selection::All).await?;
        let mut files = listing.files;
        if let Some(committed) = committed {
            files.retain(|file| {
                file.relative.rsplit('/').next().is_some_and(|name| committed.contains(name))
            });
        }
        if !listing.is_whole_folder || files.is_empty() {
            return Err(Error::invalid(format!(
                "`{path}` is not a folder with Parquet files in it"
            )));
        }
        context.storage.progress().begin("inspecting", 2 * files.len() as u64);
        let partition_columns =
            declared.unwrap_or_else(|| partitions::inferred_types(&files).fields(&[]));
        let mut columns = Vec::new();
        let mut rows = 0;
        let mut footers = footers(&files);
        while let Some((file, parquet)) = footers
            .try_next()
            .await
            .map_err(|error| error.with_advice("Move it out of the folder"))?
        {
            let keys: Vec<_> = file.partition().map(|(key, _)| key).collect();
            if keys.len() != partition_columns.len()
                || keys.iter().any(|key| type_of(&partition_columns, key).is_none())
            {
                let expected: Vec<_> = partition_columns.iter().map(Field::name).collect();
                return Err(file.error(format!(
                    "its folders give the partition columns ({}), and the table has ({})",
                    keys.join(", "),
                    expected.join(", ")
                )));
            }
            // Skip any partition column that the file also stores, since readers take its values
            // from the log.
            for stored in parquet
                .schema()
                .fields()
                .iter()
                .filter(|field| type_of(&partition_columns, field.name()).is_none())
            {
                let refused = |problem: &str| {
                    file.error(format!("the column `{}` {problem}. {COPY_INSTEAD}", stored.name()))
                };
                let field = Field::from_arrow(stored)
                    .map_err(|_| refused("has a type that Delta lacks"))?;
                if parquet::holds_shredded_variant(stored) {
                    return Err(refused("holds a shredded variant"));
                }
                if has_nanoseconds(stored.data_type()) {
                    return Err(refused("counts nanoseconds, which Spark cannot read"));
                }
                merge_into(&mut columns, &field).ok_or_else(|| {
                    refused(&format!(
                        "is {} here, and has another type or letter case elsewhere",
                        field.data_type()
                    ))
                })?;
            }
            rows += u64::try_from(parquet.metadata().file_metadata().num_rows()).unwrap_or(0);
        }
        columns.extend(partition_columns.iter().cloned());
        Ok(Self { files, columns, partition_columns, rows })
    }

    /// Returns the actions that add the files to the new table that `transaction` creates. `zone`
    /// is the time zone of timestamps in folder names.
    ///
    /// # Errors
    ///
    /// Fails if a footer cannot be read, or a partition value does not fit its column's type.
    pub async fn actions(
        &self,
        transaction: &Transaction,
        has_statistics: bool,
        zone: &str,
    ) -> Result<Vec<FileAction>> {
        let encoder = StatsEncoder::new(transaction.state());
        let mut footers = footers(&self.files);
        let mut actions = Vec::new();
        while let Some((file, parquet)) = footers.try_next().await? {
            let value = |field: &Field| match partitions::column(
                &file,
                field.name(),
                &field.data_type().to_arrow(zone),
                1,
            )? {
                Some(value) => Ok(format_partition_value(field.name(), &value, 0)?),
                None => Ok::<_, Error>(None),
            };
            let partition = transaction
                .state()
                .schema()
                .partition_fields()
                .map(value)
                .collect::<Result<Vec<_>>>()?;
            let stats = has_statistics.then(|| encoder.of_foreign(&parquet));
            actions.push(transaction.existing_file(
                &file.relative,
                file.size,
                file.modified_micros / 1_000,
                &partition,
                stats,
            ));
        }
        Ok(actions)
    }
}
