//! CREATE TABLE and INSERT.

use std::sync::Arc;

use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder, lit};
use datafusion::physical_plan::ExecutionPlan;
use datafusion::sql::sqlparser::ast::SetExpr;
use delta_log::{ErrorKind, Field, Schema, Snapshot, TableDefinition, TableStore};
use delta_provider::DeltaWrite;

use crate::bind::Binder;
use crate::error::{Error, Result, suggestion};
use crate::output::Report;
use crate::spark;
use crate::syntax::{CreateTable, QueryText, TableName};

type Plan = Arc<dyn ExecutionPlan>;

pub(super) async fn create_table(binder: &mut Binder<'_>, create: CreateTable) -> Result<Report> {
    let (table, if_not_exists) = (create.table.clone(), create.if_not_exists);
    let exists = || Report::unchanged(format!("Table {table} exists already. Nothing changed."));
    let Some((write, input)) = plan_create(binder, create).await? else { return Ok(exists()) };
    let has_rows = input.is_some();
    let outcome = match input {
        Some(input) => write.execute(input, binder.session.state.task_ctx()).await,
        None => write.execute_empty().await,
    };
    match outcome.map_err(Error::from) {
        Err(error)
            if if_not_exists && error.kind() == crate::ErrorKind::Table(ErrorKind::Conflict) =>
        {
            Ok(exists())
        }
        outcome => Ok(Report::of_write(outcome?, |rows| {
            if has_rows {
                format!("Created table {table} with {rows}")
            } else {
                format!("Created table {table}")
            }
        })),
    }
}

/// Returns `None` if the table exists and the statement allows that.
pub(super) async fn plan_create(
    binder: &mut Binder<'_>,
    create: CreateTable,
) -> Result<Option<(DeltaWrite, Option<Plan>)>> {
    let CreateTable {
        table,
        if_not_exists,
        mut columns,
        partition_columns,
        comment,
        properties,
        rows,
    } = create;
    let store = binder.session.warehouse.place(&table)?;
    if exists(&store).await? {
        return if if_not_exists {
            Ok(None)
        } else {
            Err(Error::invalid(format!("the table {table} exists already")))
        };
    }
    check_empty(&store)?;
    let source = match rows {
        Some(rows) if columns.is_empty() => {
            let query = binder.query(rows).await?;
            let schema = query.named(query.plan.schema().as_arrow());
            columns = schema
                .fields()
                .iter()
                .map(|field| Field::from_arrow(field))
                .collect::<Result<_, _>>()?;
            Some(query.plan)
        }
        Some(rows) => {
            Some(typed_source(binder, rows, &columns.iter().collect::<Vec<_>>(), &table).await?)
        }
        None if columns.is_empty() => {
            return Err(Error::invalid("a new table needs a list of columns or AS SELECT"));
        }
        None => None,
    };
    let mut definition = TableDefinition::new(columns).partitioned_by(partition_columns);
    definition = properties
        .into_iter()
        .fold(definition, |definition, (key, value)| definition.with_property(key, value));
    definition = comment.into_iter().fold(definition, TableDefinition::with_comment);
    let write = DeltaWrite::create(store, definition)?;
    let Some(source) = source else { return Ok(Some((write, None))) };
    let schema = write.state().schema();
    let input =
        assign(binder, source, &(0..schema.fields().len()).collect::<Vec<_>>(), schema).await?;
    Ok(Some((write, Some(input))))
}

async fn exists(store: &TableStore) -> Result<bool> {
    match Snapshot::latest(store).await {
        Err(error) if error.kind() == ErrorKind::NotATable => Ok(false),
        Err(error) if error.kind() == ErrorKind::Storage => Err(error.into()),
        _ => Ok(true),
    }
}

/// A table owns its folder, and upkeep deletes what the log does not name. Only what another
/// attempt to create the table may have left is tolerated.
fn check_empty(store: &TableStore) -> Result<()> {
    let entries = store.url().to_file_path().ok().and_then(|folder| std::fs::read_dir(folder).ok());
    let is_leftover = |name: &String| {
        name.starts_with(['_', '.']) || name.contains('=') || name.starts_with("part-")
    };
    let mut names = entries
        .into_iter()
        .flatten()
        .flatten()
        .map(|entry| entry.file_name().to_string_lossy().into_owned());
    match names.find(|name| !is_leftover(name)) {
        Some(name) => Err(Error::invalid(format!(
            "the folder `{store}` holds `{name}` and is not a Delta table. Choose an empty folder"
        ))),
        None => Ok(()),
    }
}

pub(super) async fn insert(
    binder: &mut Binder<'_>,
    table: TableName,
    columns: Option<Vec<String>>,
    rows: QueryText,
) -> Result<Report> {
    let (write, input) = plan_insert(binder, &table, columns, rows).await?;
    let report = write.execute(input, binder.session.state.task_ctx()).await?;
    Ok(Report::of_write(report, |rows| format!("Inserted {rows} into {table}")))
}

pub(super) async fn plan_insert(
    binder: &mut Binder<'_>,
    table: &TableName,
    columns: Option<Vec<String>>,
    rows: QueryText,
) -> Result<(DeltaWrite, Plan)> {
    let snapshot = binder.snapshot(table).await?;
    let (mut write, schema) = (DeltaWrite::append(&snapshot)?, snapshot.schema());
    let targets = match columns {
        Some(names) => positions(&names, schema, table)?,
        None => (0..schema.fields().len()).collect(),
    };
    let fields: Vec<_> = targets.iter().map(|&index| &schema.fields()[index]).collect();
    let source = typed_source(binder, rows, &fields, table).await?;
    if binder.has_read(snapshot.table().url()) {
        write = write.reading_table();
    }
    Ok((write, assign(binder, source, &targets, schema).await?))
}

fn positions(names: &[String], schema: &Schema, table: &TableName) -> Result<Vec<usize>> {
    let mut positions = Vec::new();
    for name in names {
        let unknown = || {
            Error::invalid(format!(
                "{table} has no column `{name}`{}",
                suggestion(name, schema.fields().iter().map(Field::name))
            ))
        };
        let position = schema.index_of(name).ok_or_else(unknown)?;
        if positions.contains(&position) {
            return Err(Error::invalid(format!("the column `{name}` is listed twice")));
        }
        positions.push(position);
    }
    Ok(positions)
}

/// Plans the rows that go into `targets`, by position.
async fn typed_source(
    binder: &mut Binder<'_>,
    rows: QueryText,
    targets: &[&Field],
    table: &TableName,
) -> Result<LogicalPlan> {
    let zone = binder.session.time_zone();
    let is_values = matches!(*rows.query.body, SetExpr::Values(_))
        && rows.query.with.is_none()
        && rows.query.order_by.is_none();
    let plan = binder.untyped_query(rows, is_values).await?.plan;
    let (given, needed) = (plan.schema().fields().len(), targets.len());
    if given != needed {
        let names: Vec<_> = targets.iter().map(|field| field.name()).collect();
        return Err(Error::invalid(format!(
            "each row has {given} value{}, and {table} needs {needed}: {}. To leave columns out, list the others after the table's name",
            if given == 1 { "" } else { "s" },
            names.join(", ")
        )));
    }
    let types: Vec<DataType> =
        targets.iter().map(|field| field.data_type().to_arrow(zone)).collect();
    Ok(if is_values {
        spark::analyze_values_as(plan, &types, zone)?
    } else {
        spark::analyze(plan, zone)?
    })
}

/// Casts the source's columns to the table's. `targets` says where each one goes, and the rest is NULL.
async fn assign(
    binder: &Binder<'_>,
    source: LogicalPlan,
    targets: &[usize],
    schema: &Schema,
) -> Result<Plan> {
    let given = source.schema().columns();
    let mut values = Vec::new();
    for (index, field) in schema.fields().iter().enumerate() {
        let value = targets
            .iter()
            .position(|target| *target == index)
            .map_or(lit(ScalarValue::Null), |position| Expr::Column(given[position].clone()));
        let stored = spark::cast_to(
            value,
            &field.data_type().to_arrow(binder.session.time_zone()),
            source.schema(),
        );
        let stored = stored.map_err(|error| {
            Error::from(error)
                .with_advice(&format!("It is meant for the column `{}`", field.name()))
        })?;
        values.push(stored.alias(format!("__stored_{index}")));
    }
    let plan = LogicalPlanBuilder::from(source).project(values)?.build()?;
    Ok(binder.session.state.create_physical_plan(&plan).await?)
}
