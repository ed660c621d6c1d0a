//! Plans INSERT INTO, INSERT OVERWRITE and INSERT .. REPLACE WHERE.

use datafusion::common::DFSchema;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{DataType, Field, Schema};
use delta_provider::DeltaWrite;
use delta_syntax::{Insert, InsertMode, TableName, quote_name};

use super::assignment::Assignment;
use super::write::{Kind, Prepared, configured, evolving, once};
use crate::bind::{Binder, stored_expr};
use crate::state::settings::{self, AUTO_MERGE, OVERWRITE_MODE};

pub(super) async fn prepare(binder: &mut Binder<'_>, insert: Insert) -> Result<Prepared> {
    let Insert { table, evolves_schema, mode, partition, columns, rows } = insert;
    let context = binder.context;
    let snapshot = binder.writable(&table).await?;
    let constants = constant_columns(&partition, snapshot.schema(), &table)?;

    let mut write = once(context, configured(binder, DeltaWrite::append(&snapshot)?)?)?;
    let kind = if matches!(mode, InsertMode::Append) { Kind::Insert } else { Kind::Overwrite };
    write = match mode {
        InsertMode::Append => write,
        InsertMode::ReplaceWhere(condition) => write.replace_where(condition)?,
        InsertMode::Overwrite if settings::is(&context.session, OVERWRITE_MODE, "dynamic") => {
            write.overwrite_partitions()?
        }
        InsertMode::Overwrite if constants.is_empty() => write.overwrite()?,
        InsertMode::Overwrite => {
            let tests: Vec<_> = constants
                .iter()
                .map(|(field, value)| format!("{} <=> {value}", quote_name(field.name())))
                .collect();
            write.replace_where(tests.join(" AND "))?
        }
    };
    let evolves = evolves_schema
        || settings::is(&context.session, AUTO_MERGE, "true")
        || snapshot.metadata().properties.evolves_schema();
    if evolves {
        write = write.with_schema_evolution();
    }

    let constants = constants.iter().map(|(field, value)| {
        let value = stored_expr(&context.spark(), value, &DFSchema::empty());
        Ok((
            *field,
            value.map_err(|error| error.with_advice("A value in PARTITION must be a constant"))?,
        ))
    });
    let assignment = Assignment {
        table: &table,
        schema: snapshot.schema(),
        columns,
        constants: constants.collect::<Result<_>>()?,
        evolves,
        widens: evolves && snapshot.state().allows_widening(),
    };
    let rows = assignment.plan(binder, rows).await?;
    if evolves && binder.has_read_files {
        write = evolving(context, write, &rows)?;
    }
    Prepared::new(table, kind, Some(&snapshot), write, Some(rows))
}

/// Returns the columns that the PARTITION clause sets to a constant, each with a Spark SQL
/// expression for the value as it will be stored.
fn constant_columns<'a>(
    partition: &[(String, Option<String>)],
    schema: &'a Schema,
    table: &TableName,
) -> Result<Vec<(&'a Field, String)>> {
    let mut seen = Vec::new();
    let mut constants = Vec::new();
    for (name, value) in partition {
        let Some(index) =
            schema.index_of(name).filter(|index| schema.partition_columns().contains(index))
        else {
            return Err(Error::invalid(format!(
                "`{name}` is not a partition column of {table}. To replace rows by another column, use REPLACE WHERE"
            )).about(name));
        };
        if seen.contains(&index) {
            return Err(Error::new(
                ErrorClass::ColumnAlreadyExists,
                format!("the column `{name}` is given twice"),
            )
            .about(name));
        }
        seen.push(index);
        let field = &schema.fields()[index];
        constants.extend(value.as_ref().map(|value| match field.data_type() {
            DataType::String if value == "''" => (field, "NULL".to_owned()),
            DataType::String if let Some(length) = field.padded_length() => {
                (field, format!("rpad(CAST({value} AS string), greatest({length}, length(rtrim(CAST({value} AS string)))), ' ')"))
            }
            DataType::String if value.starts_with('\'') && value.ends_with('\'') => (field, value.clone()),
            data_type => (field, format!("CAST({value} AS {data_type})")),
        }));
    }
    Ok(constants)
}
