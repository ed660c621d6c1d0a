//! ALTER TABLE: validates a change against the table's rows and stored expressions, and commits it.

use std::collections::BTreeSet;

use arrow::array::{Array, AsArray};
use arrow::datatypes::Int64Type;
use datafusion::common::DFSchema;
use datafusion::functions_aggregate::expr_fn::{max, min};
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, ident, lit};
use datafusion::physical_plan::collect;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_log::{
    Changes, ColumnPosition, Operation, Snapshot, TableChange, TableState, Transaction, same_name,
};
use delta_provider::StagedWrite;
use delta_resolver::{Options, resolve_row_expr};
use delta_spark::text::to_text;
use delta_spark::{Context, Typed};
use delta_syntax::ast::{self, Test};
use delta_syntax::{Alteration, TableName, quote_name, quote_text};
use serde_json::{Value, json};

use super::auto_clustering;
use super::transaction::{commit_or_keep, report};
use crate::bind::{Binder, as_condition, check_portable, stored_expr};
use crate::output::Report;
use crate::state::settings;

pub(super) async fn alter(
    binder: &mut Binder<'_>,
    table: &TableName,
    alteration: Alteration,
) -> Result<Report> {
    let Alteration { mut changes, if_exists, key_columns } = alteration;
    let snapshot = binder.writable(table).await?;
    if let Some(name) =
        key_columns.iter().find(|name| snapshot.schema().index_of(&name.value).is_none())
    {
        let message = format!("there is no column `{}` for the key", name.value);
        return Err(Error::new(ErrorClass::UnresolvedColumn, message).at(name.span.place()));
    }
    if changes.is_empty() {
        return Ok(Report::new(format!(
            "Table {table} is unchanged. Primary and foreign keys are neither stored nor enforced."
        )));
    }
    if if_exists {
        changes.retain(|change| applies(change, snapshot.state()));
    }
    let mut transaction = Transaction::new(&snapshot)?;
    if !changes.is_empty() {
        transaction = transaction.alter(changes.clone()).map_err(|error| {
            let error = Error::from(error);
            if error.class() == ErrorClass::DeltaConstraintDoesNotExist {
                return error.with_advice(
                    "A primary or foreign key is not stored, so drop it with IF EXISTS",
                );
            }
            error
        })?;
    }
    for change in &changes {
        let rows = Rows { binder, table, snapshot: &snapshot };
        match change {
            TableChange::AddConstraint(name, condition) => {
                let what = format!("the constraint `{name}` CHECK ({condition})");
                let violation =
                    rows.first_violation(|cx, row| stored_expr(cx, condition, row)).await;
                let violation = violation.map_err(|error| {
                    error.with_advice(&format!("This is in {what}")).at(Place::Unknown)
                })?;
                check_portable(condition, false)?;
                if let Some(row) = violation {
                    return Err(Error::new(
                        ErrorClass::DeltaNewCheckConstraintViolation,
                        format!(
                            "{what} does not hold for an existing row{row}. Correct such rows first"
                        ),
                    ));
                }
            }
            TableChange::SetDefault(_, Some(_)) => {
                super::defaults::check(binder.context, transaction.state().schema())?
            }
            TableChange::SetNullable(path, false) => {
                let is_set = ast::Expr::name(path).is(Test::Null).negated();
                if rows
                    .first_violation(|cx, row| {
                        resolve_row_expr(cx, &is_set, row, &Options::default())
                    })
                    .await?
                    .is_some()
                {
                    return Err(Error::new(
                        ErrorClass::DeltaNewNotNullViolation,
                        format!(
                            "the column `{}` cannot be NOT NULL: an existing row has NULL there",
                            path.join(".")
                        ),
                    )
                    .about(path.join(".")));
                }
            }
            TableChange::RenameColumn(path, _) | TableChange::DropColumn(path) => {
                let column = path.join(".");
                check_expressions(&binder.context.spark(), transaction.state(), &column)?;
                let is_gone = |key: &String| {
                    format!("{key}.")
                        .to_lowercase()
                        .starts_with(&format!("{column}.").to_lowercase())
                };
                if matches!(change, TableChange::DropColumn(_))
                    && snapshot.clustering_keys().await?.iter().any(|key| is_gone(&key.join(".")))
                {
                    return Err(Error::invalid(format!(
                        "`{column}` cannot be dropped, because the table is clustered by it"
                    ))
                    .about(&column));
                }
            }
            _ => {}
        }
    }

    commit(binder, table, &snapshot, transaction, operation(&changes)).await
}

/// Runs CLUSTER BY. `keys` is `None` for AUTO, which keeps any keys that the table has.
pub(super) async fn cluster_by(
    binder: &mut Binder<'_>,
    table: &TableName,
    keys: Option<&[Vec<String>]>,
) -> Result<Report> {
    let snapshot = binder.writable(table).await?;
    let old = snapshot.clustering_keys().await?;
    let property = auto_clustering::PROPERTY.to_owned();
    let mut transaction = Transaction::new(&snapshot)?;
    if keys.is_none() {
        auto_clustering::check_unpartitioned(!snapshot.schema().partition_columns().is_empty())?;
        transaction = transaction.alter([TableChange::SetProperty(property, "true".to_owned())])?;
    } else if auto_clustering::is_on(snapshot.state()) {
        transaction = transaction.alter([TableChange::UnsetProperty(property)])?;
    }
    let keys = keys.unwrap_or(&old);
    commit(binder, table, &snapshot, transaction.cluster_by(keys)?, clustering(&old, keys)).await
}

/// Returns the operation to log for a change of the clustering keys.
pub(super) fn clustering(old: &[Vec<String>], new: &[Vec<String>]) -> Operation {
    let listed =
        |keys: &[Vec<String>]| keys.iter().map(|key| key.join(".")).collect::<Vec<_>>().join(",");
    Operation::new("CLUSTER BY")
        .with_parameter("oldClusteringColumns", listed(old))
        .with_parameter("newClusteringColumns", listed(new))
}

/// Runs SYNC IDENTITY, which moves an identity column's high-water mark past all of its values.
pub(super) async fn sync_identity(
    binder: &mut Binder<'_>,
    table: &TableName,
    column: &str,
) -> Result<Report> {
    let snapshot = binder.writable(table).await?;
    let found = snapshot
        .schema()
        .index_of(column)
        .and_then(|index| Some((index, snapshot.schema().fields()[index].identity()?)));
    let (index, identity) = found.ok_or_else(|| {
        Error::invalid(format!("{table} has no identity column `{column}`")).about(column)
    })?;
    let state = binder.context.state();
    let values = ident(snapshot.schema().fields()[index].name());
    let furthest = if identity.step > 0 { max(values) } else { min(values) };
    let plan = LogicalPlanBuilder::from(binder.scan_newest(table, snapshot.clone())?)
        .aggregate(Vec::<Expr>::new(), [furthest])?
        .build()?;
    let batches = collect(state.create_physical_plan(&plan).await?, state.task_ctx()).await?;
    let furthest = batches
        .iter()
        .find_map(|batch| batch.column(0).as_primitive_opt::<Int64Type>()?.iter().next()?);
    let transaction = furthest
        .and_then(|value| identity.at_or_after(value))
        .into_iter()
        .fold(Transaction::new(&snapshot)?, |transaction, mark| {
            transaction.with_identity_mark(index, mark)
        });
    let operation = Operation::new("SYNC IDENTITY")
        .with_parameter("column", json!({"name": column}).to_string());
    commit(binder, table, &snapshot, transaction, operation).await
}

async fn commit(
    binder: &Binder<'_>,
    table: &TableName,
    snapshot: &Snapshot,
    transaction: Transaction,
    operation: Operation,
) -> Result<Report> {
    let mut commit = Changes::default();
    commit.reads = binder.reads.reads_of(snapshot.table());
    let note = binder.context.session.settings.get(settings::USER_METADATA);
    let operation = note.into_iter().fold(operation, Operation::with_user_metadata);
    let write = StagedWrite::new(transaction, operation, commit)?;
    let written = commit_or_keep(binder.context, table, write, None).await?;
    let report = report(binder.context, &format!("Altered table {table}"), 0, written.version);
    Ok(report.of_write(table, Some(snapshot), written).undone_by_restoring(table))
}

fn has_column<'a>(table: &TableState, mut path: impl Iterator<Item = &'a str>) -> bool {
    let columns: Vec<_> = table.schema().fields().iter().collect();
    path.try_fold(columns, |fields, name| {
        Some(fields.into_iter().find(|field| same_name(field.name(), name))?.data_type().children())
    })
    .is_some()
}

/// Returns false if IF EXISTS or IF NOT EXISTS should skip `change`, because what it drops is
/// absent or the column that it adds exists.
fn applies(change: &TableChange, table: &TableState) -> bool {
    match change {
        TableChange::DropConstraint(name) => {
            table.metadata().properties.constraints().any(|(known, _)| same_name(known, name))
        }
        TableChange::UnsetProperty(key) => {
            key == "comment"
                || table
                    .metadata()
                    .properties
                    .iter()
                    .any(|(known, _)| known.eq_ignore_ascii_case(key))
        }
        TableChange::DropColumn(path) => has_column(table, path.iter().map(String::as_str)),
        TableChange::AddColumn(parent, field, _) => {
            !has_column(table, parent.iter().map(String::as_str).chain([field.name()]))
        }
        _ => true,
    }
}

struct Rows<'a, 'b> {
    binder: &'a Binder<'b>,
    table: &'a TableName,
    snapshot: &'a Snapshot,
}

impl Rows<'_, '_> {
    /// Looks for a row for which the planned `condition` is not true, and describes it for an
    /// error message, as in ` with a = 1`.
    async fn first_violation(
        &self,
        condition: impl FnOnce(&Context, &DFSchema) -> Result<Typed>,
    ) -> Result<Option<String>> {
        let state = self.binder.context.state();
        let scan = self.binder.scan_newest(self.table, self.snapshot.clone())?;
        let condition = {
            let cx = self.binder.context.spark();
            let row = scan.schema().as_ref().clone().strip_qualifiers();
            as_condition(&cx, condition(&cx, &row)?, "it")?.expr
        };
        let names: BTreeSet<_> =
            condition.column_refs().into_iter().map(|column| column.name.clone()).collect();
        let shown = names.iter().map(ident).chain([lit(0)]);
        let plan = LogicalPlanBuilder::from(scan)
            .filter(condition.is_not_true())?
            .project(shown)?
            .limit(0, Some(1))?
            .build()?;
        let batches = collect(state.create_physical_plan(&plan).await?, state.task_ctx()).await?;
        let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) else {
            return Ok(None);
        };
        let values = names.iter().zip(batch.columns().iter().zip(batch.schema_ref().fields())).map(
            |(name, (values, field))| {
                let texts = to_text(values, field)?;
                let text: String = texts.value(0).chars().take(100).collect();
                let value = if texts.is_null(0) {
                    "NULL".to_owned()
                } else if field.data_type().is_string() {
                    quote_text(&text)
                } else {
                    text
                };
                Ok(format!("{} = {value}", quote_name(name)))
            },
        );
        let values = values.collect::<Result<Vec<_>>>()?.join(", ");
        Ok(Some(if values.is_empty() { values } else { format!(" with {values}") }))
    }
}

/// Fails if a constraint, invariant or generated column no longer compiles after `column` has been
/// renamed or dropped.
fn check_expressions(cx: &Context, table: &TableState, column: &str) -> Result<()> {
    let row = DFSchema::try_from(table.schema().to_arrow(cx.time_zone()))?;
    let constraints = table
        .metadata()
        .properties
        .constraints()
        .map(|(name, sql)| (format!("the constraint `{name}`"), sql.to_owned()));
    let invariants = table
        .schema()
        .invariants()?
        .into_iter()
        .map(|(name, sql)| (format!("the invariant of `{name}`"), sql));
    let generated = table.schema().fields().iter().filter_map(|field| {
        Some((
            format!("the generated column `{}`", field.name()),
            field.generation_expression()?.to_owned(),
        ))
    });
    match constraints
        .chain(invariants)
        .chain(generated)
        .find(|(_, sql)| crate::bind::logged_expr(cx, sql, &row).is_err())
    {
        Some((what, sql)) => Err(Error::new(ErrorClass::DeltaConstraintDependentColumnChange, format!(
            "`{column}` cannot be renamed or dropped while {what} needs it, in ({sql}). Drop that first"
        )).about(column)),
        None => Ok(()),
    }
}

/// Returns the operation to log for `changes`, with Spark's operation name and parameters. The
/// changes of one statement are all of the same kind.
fn operation(changes: &[TableChange]) -> Operation {
    let position = |place: &ColumnPosition| match place {
        ColumnPosition::First => json!("FIRST"),
        ColumnPosition::After(name) => json!(format!("AFTER {name}")),
        _ => Value::Null,
    };
    let listed = changes.iter().filter_map(|change| match change {
        TableChange::AddColumn(parent, field, place) => {
            let name = [parent.as_slice(), &[field.name().to_owned()]].concat().join(".");
            Some(json!({"column": {"name": name, "type": field.data_type().to_string()}, "position": position(place)}))
        }
        TableChange::DropColumn(path) => Some(json!(path.join("."))),
        TableChange::UnsetProperty(key) => Some(json!(key)),
        _ => None,
    });
    let listed = listed.collect::<Value>().to_string();
    let properties = changes.iter().filter_map(|change| match change {
        TableChange::SetProperty(key, value) => Some((key.as_str(), json!(value))),
        TableChange::SetComment(comment) => Some(("comment", json!(comment))),
        _ => None,
    });
    match changes.first() {
        Some(TableChange::AddColumn(..)) => {
            Operation::new("ADD COLUMNS").with_parameter("columns", listed)
        }
        Some(TableChange::DropColumn(_)) => {
            Operation::new("DROP COLUMNS").with_parameter("columns", listed)
        }
        Some(TableChange::RenameColumn(path, name)) => {
            let new = [&path[..path.len().saturating_sub(1)], std::slice::from_ref(name)].concat();
            Operation::new("RENAME COLUMN")
                .with_parameter("oldColumnPath", path.join("."))
                .with_parameter("newColumnPath", new.join("."))
        }
        Some(
            TableChange::MoveColumn(path, _)
            | TableChange::SetColumnComment(path, _)
            | TableChange::SetNullable(path, _)
            | TableChange::SetDefault(path, _)
            | TableChange::SetType(path, _),
        ) => Operation::new("CHANGE COLUMN")
            .with_parameter("column", json!({"name": path.join(".")}).to_string()),
        Some(TableChange::AddConstraint(name, condition)) => Operation::new("ADD CONSTRAINT")
            .with_parameter("name", name)
            .with_parameter("expr", condition),
        Some(TableChange::DropConstraint(name)) => Operation::new("DROP CONSTRAINT")
            .with_parameter("name", name)
            .with_parameter("existed", "true"),
        Some(TableChange::UnsetProperty(_)) => {
            Operation::new("UNSET TBLPROPERTIES").with_parameter("properties", listed)
        }
        _ => Operation::new("SET TBLPROPERTIES")
            .with_parameter("properties", properties.collect::<Value>().to_string()),
    }
}
