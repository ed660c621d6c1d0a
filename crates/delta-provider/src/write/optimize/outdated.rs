//! Finds the files that a purge must rewrite because they do not match the table's current schema.

use std::collections::HashSet;

use arrow::datatypes::{DataType, Fields};
use datafusion::execution::TaskContext;
use delta_log::{ColumnMapping, Field, FileList, Snapshot};
use delta_parquet::ParquetFile;

use crate::error::Result;
use crate::write::rewrite::in_parallel;
use crate::write::rules::tracking_fields;

/// Returns the positions in `files` of the files that hold dropped columns or since-widened types,
/// or that do not meet the table's Iceberg compatibility requirements.
pub(super) async fn find(
    snapshot: &Snapshot,
    files: &FileList,
    context: &TaskContext,
) -> Result<HashSet<usize>> {
    let state = snapshot.state();
    let schema = snapshot.schema();
    let was_widened = schema.fields().iter().any(Field::was_widened);
    if schema.mapping() == ColumnMapping::None && !was_widened {
        return Ok(HashSet::new());
    }
    // If a partition column was widened, the log may hold values formatted for the old type.
    let has_old_partitions = schema.partition_fields().any(Field::was_widened);
    let known = DataType::Struct(
        state.file_schema().fields().iter().cloned().chain(tracking_fields(state)).collect(),
    );
    let checks = files.iter().enumerate().map(|(index, file)| {
        let is_outdated =
            has_old_partitions || (state.is_iceberg_compatible() && !file.suits_iceberg());
        let location = file.location();
        let size = file.size();
        let known = known.clone();
        async move {
            if is_outdated {
                return Ok(Some(index));
            }
            let stored = ParquetFile::open(&location?, Some(size)).await?.schema().fields().clone();
            Ok(differs(&DataType::Struct(stored), &known).then_some(index))
        }
    });
    Ok(in_parallel(checks.collect(), context).await?.into_iter().flatten().collect())
}

/// Returns whether `stored` has a field that `known` lacks, or a narrower type.
fn differs(stored: &DataType, known: &DataType) -> bool {
    let parts = |entries: &DataType| {
        if let DataType::Struct(parts) = entries { parts.clone() } else { Fields::empty() }
    };
    let delta_type = |data_type: &DataType| {
        Some(
            Field::from_arrow(&arrow::datatypes::Field::new("", data_type.clone(), true))
                .ok()?
                .data_type()
                .clone(),
        )
    };
    match (stored, known) {
        // A VARIANT may be shredded, so extra fields in the file are expected.
        _ if *known == delta_log::DataType::Variant.to_arrow("UTC") => false,
        (DataType::Struct(stored), DataType::Struct(known)) => stored.iter().any(|field| {
            let own = known.iter().find(|own| delta_log::same_name(own.name(), field.name()));
            own.is_none_or(|own| differs(field.data_type(), own.data_type()))
        }),
        (DataType::List(stored), DataType::List(known)) => {
            differs(stored.data_type(), known.data_type())
        }
        (DataType::Map(stored, _), DataType::Map(known, _)) => {
            let stored = parts(stored.data_type());
            let known = parts(known.data_type());
            stored
                .iter()
                .zip(&known)
                .any(|(stored, known)| differs(stored.data_type(), known.data_type()))
        }
        _ => delta_type(stored)
            .zip(delta_type(known))
            .is_some_and(|(stored, known)| stored != known && stored.widens_to(&known)),
    }
}
