//! Plans INSERT INTO, INSERT OVERWRITE and INSERT .. REPLACE WHERE.

use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use delta_log::{Field, Schema};
use delta_provider::DeltaWrite;
use delta_syntax::ast::Expr;
use delta_syntax::{Insert, InsertMode, Statement, TableName, quote_name};

use super::assignment::Assignment;
use super::stored_types::type_of;
use super::write::{Kind, Prepared, configured, evolving, once};
use crate::bind::Binder;
use crate::state::settings::{self, AUTO_MERGE, OVERWRITE_MODE};

pub(super) async fn prepare(binder: &mut Binder<'_>, insert: Insert) -> Result<Prepared> {
    let Insert { table, evolves_schema, mode, partition, columns, rows } = insert;
    let context = binder.context;
    let snapshot = binder.writable(&table).await?;
    let mut constants = Vec::new();
    let mut tests = Vec::new();
    for (field, (value, text)) in constant_columns(&partition, snapshot.schema(), &table)? {
        constants.push((field, partition_value(binder, field, value, &rows.embedded).await?));
        tests.push(format!("{} <=> {text}", quote_name(field.name())));
    }

    let mut write = once(context, configured(binder, DeltaWrite::append(&snapshot)?)?)?;
    let kind = if matches!(mode, InsertMode::Append) { Kind::Insert } else { Kind::Overwrite };
    write = match mode {
        InsertMode::Append => write,
        InsertMode::ReplaceWhere(condition) => {
            write.replace_where(binder.self_contained(&condition, snapshot.schema()).await?)?
        }
        InsertMode::Overwrite if settings::is(&context.session, OVERWRITE_MODE, "dynamic") => {
            write.overwrite_partitions()?
        }
        InsertMode::Overwrite if constants.is_empty() => write.overwrite()?,
        InsertMode::Overwrite => {
            let values =
                constants.iter().map(|(field, value)| (field.name().to_owned(), value.clone()));
            write.replace_partition(values.collect(), tests.join(" AND "))?
        }
    };
    let evolves = evolves_schema
        || settings::is(&context.session, AUTO_MERGE, "true")
        || snapshot.metadata().properties.evolves_schema();
    if evolves {
        write = write.with_schema_evolution();
    }

    let constants = constants.iter().map(|(field, value)| {
        Ok((*field, context.spark().literal(value, type_of(field.data_type())?)?))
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

/// Evaluates the static value of the partition column `field`, as it will be stored.
async fn partition_value(
    binder: &mut Binder<'_>,
    field: &Field,
    value: &Expr,
    embedded: &[Statement],
) -> Result<ScalarValue> {
    let given = binder.constant(value, embedded).await.map_err(|error| {
        if error.class() == ErrorClass::UnresolvedColumn {
            return error.with_advice("A value in PARTITION must be a constant");
        }
        error
    })?;
    let stored = binder.context.spark().cast_scalar(&given, &type_of(field.data_type())?);
    let stored = stored.map_err(|error| error.at(value.span.place()))?;
    Ok(match (stored.try_as_str().flatten(), field.padded_length()) {
        (Some(""), _) => ScalarValue::Utf8View(None),
        (Some(text), Some(length)) => {
            let text = text.trim_end_matches(' ');
            let padding = " ".repeat(length.saturating_sub(text.chars().count()));
            ScalarValue::Utf8View(Some(format!("{text}{padding}")))
        }
        _ => stored,
    })
}

/// Returns the columns that the PARTITION clause sets to a constant, each with that constant.
fn constant_columns<'a, 'p, T>(
    partition: &'p [(String, Option<T>)],
    schema: &'a Schema,
    table: &TableName,
) -> Result<Vec<(&'a Field, &'p T)>> {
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
        constants.extend(value.as_ref().map(|value| (field, value)));
    }
    Ok(constants)
}
