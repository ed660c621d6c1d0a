//! DELETE and UPDATE, and what they share with MERGE.
//!
//! The rows to change and their new values are planned as one SELECT over the target, so that names,
//! types and subqueries behave exactly as in a query.

use datafusion::logical_expr::{Expr, LogicalPlan, LogicalPlanBuilder};
use delta_error::{Error, ErrorClass, Result, suggestion};
use delta_log::{DataType, Field, Snapshot, same_name};
use delta_provider::{Assignment, DeltaWrite};
use delta_resolver::Table;
use delta_spark::{Context, Kind as FunctionKind, Type, Typed};
use delta_syntax::ast::{self, ExprKind, Query, Select, Visitor, walk_expr};
use delta_syntax::{Change, ChangeRows, Predicate, QueryText, SetClause, TableName};
use tracing::{Instrument, info_span};

use super::stored_types::Matching;
use super::write::{Kind, Prepared, configured, once};
use crate::bind::{Binder, BoundQuery, as_condition, delta_table};
use crate::state::StatementContext;
use crate::state::settings::{self, AUTO_MERGE};

mod merge;

pub(super) async fn prepare(binder: &mut Binder<'_>, statement: &ChangeRows) -> Result<Prepared> {
    let ChangeRows { table, change, .. } = statement;
    let context = binder.context;
    let snapshot = binder.writable(table).await?;
    let evolves = matches!(change, Change::Merge(merge)
        if merge.evolves_schema || settings::is(&context.session, AUTO_MERGE, "true") || snapshot.metadata().properties.evolves_schema());
    let write = once(context, configured(binder, DeltaWrite::append(&snapshot)?)?)?;
    let rows = if evolves { write.with_schema_evolution() } else { write }.change_rows()?;
    let scope = Scope { context, statement, snapshot: &snapshot, evolves };
    let scan = rows.rows(&table.to_string())?;

    let (kind, plan) = match change {
        Change::Delete(filter) => {
            let (_, selected) = scope.select(binder, scan, Vec::new(), filter.as_ref()).await?;
            let predicate = filter.as_ref().map(|filter| filter.text.as_str());
            let plan = rows.plan_delete(context.state(), selected, predicate);
            (Kind::Delete, plan.instrument(info_span!("optimize")).await?)
        }
        Change::Update(set, filter) => {
            let (paths, values): (Vec<_>, _) = scope.assignments(set)?.into_iter().unzip();
            let (values, selected) = scope.select(binder, scan, values, filter.as_ref()).await?;
            let set = paths
                .into_iter()
                .zip(values)
                .map(|(path, value)| scope.stored(Assignment::new(path, value.expr), value.ty));
            let set = set.collect::<Result<_>>()?;
            let predicate = filter.as_ref().map(|filter| filter.text.as_str());
            let plan = rows.plan_update(context.state(), selected, set, predicate);
            (Kind::Update, plan.instrument(info_span!("optimize")).await?)
        }
        Change::Merge(merge) => (Kind::Merge, scope.merge(binder, rows, scan, merge).await?),
    };
    let prepared = Prepared::without_commit(table.clone(), kind);
    Ok(Prepared { plan: Some(plan), base: Some(snapshot), ..prepared })
}

/// Plans a query that returns, for every row of `snapshot`, whether the DELETE `statement` matches
/// it. The predicate is projected, not used as a filter, so no file or page is skipped. With
/// `include_values`, the row's columns follow. Fails if the predicate is volatile or reads the
/// table itself.
pub(super) async fn plan_matches(
    binder: &mut Binder<'_>,
    statement: &ChangeRows,
    snapshot: &Snapshot,
    include_values: bool,
) -> Result<LogicalPlan> {
    let Change::Delete(Some(filter)) = &statement.change else {
        return Err(Error::invalid("the statement has no condition"));
    };
    let rows = binder.scan_newest(&statement.table, snapshot.clone())?;
    let scope = Scope { context: binder.context, statement, snapshot, evolves: false };
    binder.opened.clear();
    let (conditions, rows) = scope.select(binder, rows, vec![filter.expr.clone()], None).await?;
    if binder.opened.contains(snapshot.table().url()) || binder.has_called_random {
        return Err(Error::invalid(
            "the condition must mean the same after the rows are gone, so it cannot be random or query the table itself. Put the keys into another table first",
        ));
    }
    let mut columns = Vec::new();
    for condition in conditions {
        columns.push(
            as_condition(&binder.context.spark(), condition, "the condition")?.expr.is_true(),
        );
    }
    let width = if include_values { snapshot.schema().fields().len() } else { 0 };
    columns.extend(rows.schema().columns().into_iter().take(width).map(Expr::Column));
    Ok(LogicalPlanBuilder::from(rows).project(columns)?.build()?)
}

/// Plans a query for the `columns` of those `rows` that the DELETE `statement` matches.
pub(super) async fn plan_selection(
    binder: &mut Binder<'_>,
    statement: &ChangeRows,
    mut rows: Table,
    columns: &[Field],
) -> Result<BoundQuery> {
    let Change::Delete(filter) = &statement.change else {
        return Err(Error::invalid("the statement has no condition"));
    };
    rows.qualifier = qualifier(binder, statement);
    let columns = columns.iter().map(|column| ast::Expr::column(column.name()));
    let filter = filter.as_ref().map(|filter| filter.expr.clone());
    let select = Select { filter, ..binder.give(rows).select(columns) };
    binder.query(&with_ctes(statement, select)).await
}

/// Returns the names that may stand before the columns of the statement's target.
fn qualifier(binder: &Binder<'_>, statement: &ChangeRows) -> Vec<String> {
    match statement.written_as.as_ref().unwrap_or(&statement.table) {
        table @ TableName::Named { name, .. } if *name == statement.alias.value => {
            binder.qualifier(table)
        }
        _ => vec![statement.alias.value.clone()],
    }
}

/// Returns `select` as a query that sees the CTEs and embedded statements of `statement`.
fn with_ctes(statement: &ChangeRows, select: Select) -> QueryText {
    let query = Query { with: statement.with.clone(), ..select.into() };
    QueryText { query: Box::new(query), embedded: statement.embedded.clone() }
}

/// Fails if an expression has a call that does not compute one value from one row.
struct OneRowOnly<'a>(Context<'a>);

impl Visitor<'_> for OneRowOnly<'_> {
    fn query(&mut self, _: &Query) -> Result<()> {
        Ok(())
    }

    fn expr(&mut self, expr: &ast::Expr) -> Result<()> {
        let is_refused = match &expr.kind {
            ExprKind::Call(call) => {
                let kind = self.0.kind_of(&call.name.value.to_lowercase());
                kind.is_ok_and(|kind| kind != FunctionKind::Scalar)
            }
            _ => false,
        };
        if is_refused {
            return Err(Error::new(ErrorClass::UnsupportedExprForOperator,
                "a new value or condition cannot have an aggregate, a window or explode. Compute it in a subquery",
            )
            .at(expr.span.place()));
        }
        walk_expr(self, expr)
    }
}

/// A DELETE, UPDATE or MERGE, and the table that it changes.
struct Scope<'a> {
    context: &'a StatementContext,
    statement: &'a ChangeRows,
    snapshot: &'a Snapshot,
    evolves: bool,
}

impl Scope<'_> {
    /// Returns the target as a table. Any columns of `scan` after the table's own are hidden.
    fn target(&self, binder: &Binder<'_>, scan: LogicalPlan) -> Result<Table> {
        let mut target = delta_table(scan, self.snapshot)?;
        for column in target.columns.iter_mut().skip(self.snapshot.schema().fields().len()) {
            column.is_hidden = true;
        }
        target.qualifier = qualifier(binder, self.statement);
        Ok(target)
    }

    fn check_one_row(&self, value: &ast::Expr) -> Result<()> {
        if matches!(value.kind, ExprKind::Star(_)) {
            return Err(Error::invalid("`*` is no value").at(value.span.place()));
        }
        OneRowOnly(self.context.spark()).expr(value)
    }

    /// Plans the rows of `scan` that pass `filter`, with a further column for each of `values`.
    /// Returns references to those columns, and the plan.
    async fn select(
        &self,
        binder: &mut Binder<'_>,
        scan: LogicalPlan,
        values: Vec<ast::Expr>,
        filter: Option<&Predicate>,
    ) -> Result<(Vec<Typed>, LogicalPlan)> {
        let filter = filter.map(|filter| filter.expr.clone());
        values.iter().chain(&filter).try_for_each(|value| self.check_one_row(value))?;
        let names: Vec<_> = scan.schema().fields().iter().map(|own| own.name().clone()).collect();
        let items = names.iter().map(|name| ast::Expr::column(name)).chain(values);
        let target = self.target(binder, scan)?;
        let select = Select { filter, ..binder.give(target).select(items) };
        let query = binder.query(&with_ctes(self.statement, select)).await?;

        let mut columns = Vec::new();
        let mut values = Vec::new();
        for (index, Typed { expr, ty }) in query.values().enumerate() {
            match names.get(index) {
                Some(name) => columns.push(expr.alias_qualified(Some("old"), name)),
                None => {
                    let name = format!("__new_{index}");
                    values.push(Typed::new(datafusion::logical_expr::ident(&name), ty));
                    columns.push(expr.alias(name));
                }
            }
        }
        Ok((values, LogicalPlanBuilder::from(query.0.plan).project(columns)?.build()?))
    }

    /// Resolves the target of an assignment by removing the table's alias from the front of `path`.
    /// An unknown column is an error unless the schema may evolve.
    fn column(&self, mut path: Vec<String>) -> Result<Vec<String>> {
        let schema = self.snapshot.schema();
        let is_column = |name: &String| schema.index_of(name).is_some();
        if matches!(&path[..], [first, second, ..] if same_name(first, &self.statement.alias.value) && (is_column(second) || !is_column(first)))
        {
            path.remove(0);
        }
        match path.first().filter(|name| !self.evolves && !is_column(name)) {
            Some(name) => Err(Error::new(
                ErrorClass::UnresolvedColumn,
                format!(
                    "{} has no column `{name}`{}",
                    self.statement.table,
                    suggestion(name, schema.fields().iter().map(Field::name))
                ),
            )
            .about(name)),
            None => Ok(path),
        }
    }

    /// Resolves the targets of `set`, and puts in the columns' defaults for the keyword DEFAULT.
    fn assignments(&self, set: &[SetClause]) -> Result<Vec<SetClause>> {
        let schema = self.snapshot.schema();
        let resolved = set.iter().cloned().map(|(path, mut value)| {
            let path = self.column(path)?;
            let column = match &path[..] {
                [name] => schema.index_of(name).map(|index| &schema.fields()[index]),
                _ => None,
            };
            super::defaults::expand(self.context, &mut value, column)?;
            Ok((path, value))
        });
        resolved.collect()
    }

    /// Casts an assigned value of the type `ty` to its column's type, as INSERT would. Struct fields are matched by
    /// name, or by position if they have only automatic names such as `col1`.
    fn stored(&self, mut assignment: Assignment, ty: Type) -> Result<Assignment> {
        let mut fields = self.snapshot.schema().fields();
        let mut found = None;
        let column = assignment.path.join(".");
        for name in &assignment.path {
            found = fields.iter().find(|field| same_name(field.name(), name));
            if found.is_none() && !fields.is_empty() && !self.evolves {
                let advice = Some(suggestion(name, fields.iter().map(Field::name)));
                let advice = advice.filter(|own| !own.is_empty());
                let advice =
                    advice.as_deref().unwrap_or(". A MERGE WITH SCHEMA EVOLUTION can add it");
                let message = format!("{} has no column `{column}`{advice}", self.statement.table);
                return Err(Error::new(ErrorClass::FieldNotFound, message).about(column));
            }
            fields = if let Some(DataType::Struct(members)) = found.map(Field::data_type) {
                members
            } else {
                &[]
            };
        }
        let Some(field) = found else {
            super::stored_types::check_storable(&column, &ty)?;
            return Ok(assignment);
        };
        let widens = self.evolves && self.snapshot.state().allows_widening();
        let to = Matching { by_name: true, evolves: self.evolves, widens }
            .stored_type(&ty, field.data_type())?;
        let value = Typed::new(assignment.value, ty);
        assignment.value = self.context.spark().store(value, &to, &column)?.expr;
        Ok(assignment)
    }
}
