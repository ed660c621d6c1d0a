//! DECLARE, SET VARIABLE and DROP TEMPORARY VARIABLE.

use std::sync::Arc;

use datafusion::common::ScalarValue;
use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_plan::collect;
use delta_error::{Error, ErrorClass, Place, Result, counted};
use delta_resolver::{Constant, Table, TableColumn, free_names};
use delta_spark::Type;
use delta_syntax::ast::{Body, DataType, Expr, ExprKind, Ident, Relation, Select};
use delta_syntax::{QueryText, VariableAssignment, VariableChange};

use super::new_binder;
use crate::bind::Binder;
use crate::output::Report;
use crate::state::variables::{Declaration, Variables};
use crate::state::{SessionData, StatementContext};

pub(super) async fn change(
    binder: &mut Binder<'_>,
    variables: &mut Variables,
    change: VariableChange,
) -> Result<Report> {
    let message = match change {
        VariableChange::Declare { names, replaces, data_type, default } => {
            if let Some(name) = names.iter().find(|own| !replaces && variables.contains(&own.value))
            {
                let message =
                    format!("the variable `{}` exists already. Use DECLARE OR REPLACE", name.value);
                let error = Error::new(ErrorClass::VariableAlreadyExists, message);
                return Err(error.at(name.span.place()));
            }
            let (declaration, value) = declare(binder, data_type, default).await?;
            let declaration = Arc::new(declaration);
            for name in &names {
                variables.declare(name.value.clone(), Arc::clone(&declaration), value.clone());
            }
            format!("Declared {} as {}.", listed(&names), declaration.ty)
        }
        VariableChange::Set(assignments) => {
            let mut changes = Vec::new();
            let mut computed = Vec::new();
            for assignment in assignments {
                changes.extend(new_values(binder, assignment, &mut computed).await?);
            }
            let message = format!("Set {}.", listed(changes.iter().map(|(name, _)| name)));
            changes.into_iter().for_each(|(name, value)| variables.assign(name.value, value));
            message
        }
        VariableChange::Drop { name, if_exists: true } if !variables.contains(&name.value) => {
            format!("There is no variable {}. Nothing changed.", name.value)
        }
        VariableChange::Drop { name, if_exists: _ } => {
            variables.declaration(&name, ErrorClass::VariableNotFound)?;
            variables.remove(&name.value);
            format!("Dropped variable {}.", name.value)
        }
    };
    Ok(Report::new(message))
}

/// Fails if `key`, which SET is to change as a setting, is the name of a variable.
pub(super) fn check_is_setting(session: &SessionData, key: &str) -> Result<()> {
    let name = key.to_lowercase();
    let name =
        name.strip_prefix("system.session.").or(name.strip_prefix("session.")).unwrap_or(&name);
    if !session.declared.contains(name) {
        return Ok(());
    }
    let message =
        format!("`{name}` is a variable, and SET changes settings. Write SET VAR {name} = ..");
    Err(Error::new(ErrorClass::UnsupportedFeature, message).about(key))
}

fn listed<'a>(names: impl IntoIterator<Item = &'a Ident>) -> String {
    let names: Vec<_> = names.into_iter().map(|name| name.value.as_str()).collect();
    format!("variable{} {}", if names.len() == 1 { "" } else { "s" }, names.join(", "))
}

fn null() -> Constant {
    Constant { value: ScalarValue::Null, ty: Type::Null }
}

/// Returns a variable's declaration and its first value.
async fn declare(
    binder: &mut Binder<'_>,
    written_type: Option<DataType>,
    default: Option<QueryText>,
) -> Result<(Declaration, Constant)> {
    let context = binder.context;
    if matches!(written_type, Some(DataType::Char(length)) if length > u16::MAX.into()) {
        return Err(Error::invalid(format!("CHAR takes a length of at most {}", u16::MAX)));
    }
    let value = default_value(binder, default.as_ref()).await?;
    let ty = written_type.as_ref().map_or_else(|| Ok(value.ty.clone()), Type::from_syntax)?;
    let default = default.map(|query| (query, context.parameters.clone()));
    let declaration = Declaration { ty, written_type, default };
    let value = stored(context, &value, &declaration)?;
    Ok((declaration, value))
}

async fn default_value(binder: &mut Binder<'_>, default: Option<&QueryText>) -> Result<Constant> {
    let Some(default) = default else { return Ok(null()) };
    Ok(only_row(binder, default, 1).await?.pop().unwrap_or_else(null))
}

/// Returns the values that `assignment` gives its variables.
///
/// Spark runs SET VAR as a select list, in which a value that is more than a name has its variable
/// as an alias. So later values see it. `computed` collects those values.
async fn new_values(
    binder: &mut Binder<'_>,
    assignment: VariableAssignment,
    computed: &mut Vec<(Ident, Constant)>,
) -> Result<Vec<(Ident, Constant)>> {
    let context = binder.context;
    let declared =
        |name: &Ident| context.session.declared.declaration(name, ErrorClass::UnresolvedVariable);
    let (names, values) = match assignment {
        VariableAssignment::Row(names, query) => {
            names.iter().try_for_each(|name| declared(name).map(drop))?;
            let values = match only_row(binder, &query, names.len()).await {
                Err(error) if error.class() == ErrorClass::UnresolvedColumn => {
                    row_with_defaults(binder, query, &names).await?
                }
                values => values?,
            };
            (names, values)
        }
        VariableAssignment::Value(name, value, embedded) => {
            declared(&name)?;
            let is_computed = !matches!(value.kind, ExprKind::Name(_));
            let from = row_of(binder, computed, &value)?;
            let query = Select { items: vec![value.into()], from, ..Select::default() };
            let text = QueryText { query: Box::new(query.into()), embedded };
            let values = only_row(binder, &text, 1).await?;
            let first = values.first().filter(|_| is_computed);
            computed.extend(first.map(|value| (name.clone(), value.clone())));
            (vec![name], values)
        }
        VariableAssignment::Default(name) => {
            let value = declared_default(context, &name).await?;
            (vec![name], vec![value])
        }
    };
    let pairs = names.into_iter().zip(values).map(|(name, value)| {
        let value = stored(context, &value, declared(&name)?);
        value.map_err(|error| error.at(name.span.place())).map(|value| (name, value))
    });
    pairs.collect()
}

/// Computes the default of the variable `name` again.
async fn declared_default(context: &StatementContext, name: &Ident) -> Result<Constant> {
    let declaration = context.session.declared.declaration(name, ErrorClass::UnresolvedVariable)?;
    let Some((query, parameters)) = &declaration.default else { return Ok(null()) };
    let context = context.clone().with_parameters(parameters.clone());
    default_value(&mut new_binder(&context), Some(query)).await.map_err(|error| {
        error.with_advice(&format!("This is in the default of `{}`", name.value)).at(Place::Unknown)
    })
}

/// Like [`only_row`], for a query in whose select list DEFAULT is the keyword and no column.
async fn row_with_defaults(
    binder: &mut Binder<'_>,
    mut text: QueryText,
    names: &[Ident],
) -> Result<Vec<Constant>> {
    let mut positions = Vec::new();
    if let Body::Select(select) = &mut text.query.body
        && select.items.len() == names.len()
    {
        for (position, item) in select.items.iter_mut().enumerate() {
            if item.expr.is_default_keyword() {
                // This comes back as NULL only if there is no row.
                item.expr = Expr::boolean(true);
                positions.push(position);
            }
        }
    }
    let mut values = only_row(binder, &text, names.len()).await?;
    for position in positions {
        values[position] = if values[position].value.is_null() {
            null()
        } else {
            declared_default(binder.context, &names[position]).await?
        };
    }
    Ok(values)
}

/// Returns a row with those of `values` that `reader` names outside of its subqueries, if any.
fn row_of(
    binder: &mut Binder<'_>,
    values: &[(Ident, Constant)],
    reader: &Expr,
) -> Result<Option<Relation>> {
    let names = free_names(reader)?;
    let is_read = |name: &Ident| names.iter().any(|parts| parts[0].is(&name.value));
    let mut columns = Vec::new();
    let mut literals = Vec::new();
    for (name, value) in values.iter().filter(|(name, _)| is_read(name)) {
        literals.push(value.plan(&binder.context.spark())?.expr.alias(&name.value));
        let ty = value.ty.clone();
        columns.push(TableColumn { name: name.value.clone(), ty, is_hidden: false });
    }
    if columns.is_empty() {
        return Ok(None);
    }
    let plan = LogicalPlanBuilder::empty(true).project(literals)?.build()?;
    Ok(Some(binder.give(Table { plan, columns, qualifier: Vec::new() })))
}

/// Runs a query that must have `width` columns and at most one row. Without a row, gives NULLs.
async fn only_row(
    binder: &mut Binder<'_>,
    text: &QueryText,
    width: usize,
) -> Result<Vec<Constant>> {
    let context = binder.context;
    let query = binder.query(text).await?;
    if query.columns().len() != width {
        let message = format!(
            "this sets {}, and the query has {}",
            counted(width as u64, "variable"),
            counted(query.columns().len() as u64, "column")
        );
        return Err(Error::new(ErrorClass::AssignmentArityMismatch, message));
    }
    let plan = LogicalPlanBuilder::from(query.plan().clone()).limit(0, Some(2))?.build()?;
    let plan = context.distribute(context.optimize(&plan).await?, false).await?;
    let mut batches = collect(plan, context.state().task_ctx()).await?;
    batches.retain(|batch| batch.num_rows() > 0);
    if batches.iter().map(|batch| batch.num_rows()).sum::<usize>() > 1 {
        let message = "the query has more than one row, and a variable takes one value";
        return Err(Error::new(ErrorClass::RowSubqueryTooManyRows, message));
    }
    let values = query.columns().iter().enumerate().map(|(position, column)| {
        let Some(row) = batches.first() else { return null().cast(&context.spark(), &column.ty) };
        // Without compacting, the value would keep alive the buffers of its whole batch.
        let value = ScalarValue::try_from_array(row.column(position), 0)?.compacted();
        Ok(Constant { value, ty: column.ty.clone() })
    });
    values.collect()
}

/// Casts `value` to a variable's type, and checks it against the length of a CHAR or VARCHAR.
fn stored(
    context: &StatementContext,
    value: &Constant,
    declaration: &Declaration,
) -> Result<Constant> {
    let mut stored = value.cast(&context.spark(), &declaration.ty)?;
    let (Some(ty @ (DataType::Char(length) | DataType::Varchar(length))), Some(Some(text))) =
        (&declaration.written_type, stored.value.try_as_str())
    else {
        return Ok(stored);
    };
    let length = *length as usize;
    // As in a table's column, only spaces are cut off.
    if text.chars().skip(length).any(|character| character != ' ') {
        let message = format!("the value is longer than the variable's type {ty} allows");
        return Err(Error::new(ErrorClass::ExceedLimitLength, message));
    }
    let padding = if matches!(ty, DataType::Char(_)) { length } else { 0 };
    let text = text.chars().chain(std::iter::repeat_n(' ', padding)).take(length).collect();
    stored.value = ScalarValue::Utf8View(Some(text));
    Ok(stored)
}
