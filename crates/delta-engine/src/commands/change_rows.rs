//! DELETE, UPDATE and MERGE.
//!
//! A statement's expressions are bound as one SELECT over its tables, so that names, types and
//! subqueries behave exactly as in a query. The plan is then split into the expressions and inputs
//! that `delta_provider` needs.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::DataType as Arrow;
use datafusion::common::DFSchema;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, ident};
use datafusion::sql::sqlparser::ast::{
    self, Ident, Query, SelectItem, SetExpr, TableAlias, TableFactor, VisitorMut,
};
use delta_error::{Error, ErrorClass, Result, counted, suggestion};
use delta_log::{DataType, Field, Schema, Snapshot, same_name};
use delta_provider::{Assignment, Condition, DeltaWrite, Merge, MergeAction, RowChange, WritePlan};
use delta_syntax::{
    Action, Change, ChangeRows, MergeClauses, Predicate, QueryText, SetClause, Statement,
    TableName, When, WhenClause, parse_query, quote_name, walk_mut,
};
use tracing::{Instrument, info_span};

use super::assignment::Matching;
use super::write::{Kind, Prepared, configured, once};
use crate::bind::Binder;
use crate::state::StatementContext;
use crate::state::settings::{self, AUTO_MERGE};

const TARGET: &str = "\0target";
const SOURCE: &str = "\0source";

pub(super) async fn prepare(binder: &mut Binder<'_>, statement: ChangeRows) -> Result<Prepared> {
    let ChangeRows { table, change, .. } = statement.clone();
    let context = binder.context;
    let snapshot = binder.writable(&table).await?;
    let evolves = matches!(&change, Change::Merge(merge)
        if merge.evolves_schema || settings::is(&context.session, AUTO_MERGE, "true") || snapshot.metadata().properties.evolves_schema());
    let write = once(context, configured(binder, DeltaWrite::append(&snapshot)?)?)?;
    let rows = if evolves { write.with_schema_evolution() } else { write }.change_rows()?;
    binder.provided.insert(TARGET.to_owned(), rows.rows(&table.to_string())?);

    let scope = Scope::new(&statement, &snapshot, evolves, context);
    let text = |filter: &Option<Predicate>| filter.as_ref().map(|filter| filter.text.clone());
    let (kind, plan) = match change {
        Change::Delete(filter) => {
            let predicate = text(&filter);
            let (_, selected) = scope.bind(binder, Vec::new(), None, filter).await?;
            (
                Kind::Delete,
                rows.plan_delete(context.state(), selected, predicate.as_deref())
                    .instrument(info_span!("optimize"))
                    .await?,
            )
        }
        Change::Update(mut set, filter) => {
            scope.expand_defaults(&mut set)?;
            let predicate = text(&filter);
            let (paths, values): (Vec<_>, _) = set.into_iter().unzip();
            let (values, selected) = scope.bind(binder, values, None, filter).await?;
            let set = paths.into_iter().zip(values).map(|(path, value)| {
                scope.typed(Assignment::new(scope.column(path)?, value), selected.schema())
            });
            let set = set.collect::<Result<_>>()?;
            (
                Kind::Update,
                rows.plan_update(context.state(), selected, set, predicate.as_deref())
                    .instrument(info_span!("optimize"))
                    .await?,
            )
        }
        Change::Merge(merge) => (Kind::Merge, scope.merge(binder, rows, *merge).await?),
    };
    Ok(Prepared { plan: Some(plan), base: Some(snapshot), ..Prepared::without_commit(table, kind) })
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
    binder.provided.insert(TARGET.to_owned(), rows);
    let scope = Scope::new(statement, snapshot, false, binder.context);
    binder.opened.clear();
    let (conditions, rows) = scope.bind(binder, vec![filter.expr.clone()], None, None).await?;
    if binder.opened.contains(snapshot.table().url()) || conditions.iter().any(Expr::is_volatile) {
        return Err(Error::invalid(
            "the condition must mean the same after the rows are gone, so it cannot be random or query the table itself. Put the keys into another table first",
        ));
    }
    let matches = conditions.into_iter().map(|condition| condition.is_true().alias("\0matches"));
    let values = rows.schema().columns().into_iter().filter(|_| include_values).map(Expr::Column);
    Ok(LogicalPlanBuilder::from(rows).project(matches.chain(values))?.build()?)
}

/// The table, alias and CTEs that the expressions of a DELETE, UPDATE or MERGE can refer to.
struct Scope<'a> {
    table: &'a TableName,
    schema: &'a Schema,
    alias: &'a Ident,
    with: &'a Option<ast::With>,
    embedded: &'a [Statement],
    evolves: bool,
    widens: bool,
    zone: &'a str,
}

fn quoted(name: &Ident) -> String {
    format!("`{}`", name.value.replace('`', "``"))
}

impl<'a> Scope<'a> {
    fn new(
        statement: &'a ChangeRows,
        snapshot: &'a Snapshot,
        evolves: bool,
        context: &'a StatementContext,
    ) -> Self {
        let ChangeRows { table, alias, with, embedded, change: _ } = statement;
        let schema = snapshot.schema();
        let zone = context.time_zone();
        Self {
            table,
            schema,
            alias,
            with,
            embedded,
            evolves,
            widens: evolves && snapshot.state().allows_widening(),
            zone,
        }
    }

    fn query(&self, sql: &str, complete: impl FnOnce(&mut ast::Select)) -> Result<QueryText> {
        let mut query = parse_query(sql)?;
        query.with.clone_from(self.with);
        if let SetExpr::Select(select) = query.body.as_mut() {
            complete(select);
        }
        Ok(QueryText { query, embedded: self.embedded.to_vec() })
    }

    /// Binds `exprs` over the target table, cross-joined with the MERGE `source` if there is one.
    /// Returns the bound expressions and their input plan, which includes `filter`.
    async fn bind(
        &self,
        binder: &mut Binder<'_>,
        exprs: Vec<ast::Expr>,
        source: Option<&Ident>,
        filter: Option<Predicate>,
    ) -> Result<(Vec<Expr>, LogicalPlan)> {
        let source = source
            .map(|alias| format!(" CROSS JOIN `{SOURCE}` AS {}", quoted(alias)))
            .unwrap_or_default();
        let schema = match self.table {
            TableName::Named { schema, name } if *name == self.alias.value => {
                format!("{}.", quote_name(binder.schema_name(schema.as_deref())))
            }
            _ => String::new(),
        };
        let query = self.query(
            &format!("SELECT 0 FROM {schema}`{TARGET}` AS {}{source}", quoted(self.alias)),
            |select| {
                let aliased = |(index, expr)| SelectItem::ExprWithAlias {
                    expr,
                    alias: Ident::new(format!("__value_{index}")),
                };
                select.projection.extend(exprs.into_iter().enumerate().map(aliased));
                select.selection = filter.map(|filter| filter.expr);
            },
        )?;
        match binder.query(query).await?.plan {
            LogicalPlan::Projection(projection)
                if matches!(
                    *projection.input,
                    LogicalPlan::Filter(_) | LogicalPlan::SubqueryAlias(_) | LogicalPlan::Join(_)
                ) =>
            {
                Ok((
                    projection.expr.into_iter().skip(1).map(Expr::unalias).collect(),
                    Arc::unwrap_or_clone(projection.input),
                ))
            }
            _ => Err(Error::invalid(
                "a new value or condition cannot have an aggregate, a window or explode. Compute it in a subquery",
            )),
        }
    }

    /// Resolves the target of an assignment by removing the table's alias from the front of `path`.
    /// An unknown column is an error unless the schema may evolve.
    fn column(&self, mut path: Vec<String>) -> Result<Vec<String>> {
        let is_column = |name: &String| self.schema.index_of(name).is_some();
        if matches!(&path[..], [first, second, ..] if same_name(first, &self.alias.value) && (is_column(second) || !is_column(first)))
        {
            path.remove(0);
        }
        match path.first().filter(|name| !self.evolves && !is_column(name)) {
            Some(name) => Err(Error::new(
                ErrorClass::UnresolvedColumn,
                format!(
                    "{} has no column `{name}`{}",
                    self.table,
                    suggestion(name, self.schema.fields().iter().map(Field::name))
                ),
            )
            .about(name)),
            None => Ok(path),
        }
    }

    fn expand_defaults(&self, set: &mut [SetClause]) -> Result<()> {
        set.iter_mut().try_for_each(|(path, value)| {
            let column = match &self.column(path.clone())?[..] {
                [name] => self.schema.index_of(name).map(|index| &self.schema.fields()[index]),
                _ => None,
            };
            super::defaults::expand(value, column)
        })
    }

    /// Casts an assigned value to its column's type, as INSERT would. Struct fields are matched by
    /// name, or by position if they have only automatic names such as `col1`.
    fn typed(&self, mut assignment: Assignment, input: &DFSchema) -> Result<Assignment> {
        let mut fields = self.schema.fields();
        let mut found = None;
        for name in &assignment.path {
            found = fields.iter().find(|field| same_name(field.name(), name));
            fields = if let Some(DataType::Struct(members)) = found.map(Field::data_type) {
                members
            } else {
                &[]
            };
        }
        let Some(field) = found else { return Ok(assignment) };
        let given = assignment.value.get_type(input)?;
        let is_numbered = |members: &arrow::datatypes::Fields| {
            members
                .iter()
                .zip(1..)
                .all(|(member, position)| *member.name() == format!("col{position}"))
        };
        let by_name = !matches!(&given, Arrow::Struct(members) if is_numbered(members));
        let to = Matching { by_name, evolves: self.evolves, widens: self.widens, zone: self.zone }
            .stored_type(&given, field.data_type(), true);
        assignment.value =
            delta_spark::store_as(assignment.value, &to, input, &assignment.path.join("."))?;
        Ok(assignment)
    }

    /// Plans the source of a MERGE and registers it with the binder. Returns its alias and column
    /// names.
    async fn provide_source(
        &self,
        binder: &mut Binder<'_>,
        source: TableFactor,
    ) -> Result<(Ident, Vec<String>)> {
        let alias = match &source {
            TableFactor::Table { alias: Some(TableAlias { name, .. }), .. }
            | TableFactor::Derived { alias: Some(TableAlias { name, .. }), .. } => name.clone(),
            TableFactor::Table { name, .. } => Ident::new(TableName::new(name)?.default_alias()),
            TableFactor::Derived { .. } => Ident::new("source"),
            _ => {
                return Err(Error::invalid(
                    "the source of a MERGE is a table, or a query in brackets",
                ));
            }
        };
        if same_name(&alias.value, &self.alias.value) {
            return Err(Error::new(
                ErrorClass::AmbiguousReference,
                format!(
                    "the source and the target are both called `{}`. Give one another name with AS",
                    alias.value
                ),
            )
            .about(&alias.value));
        }
        let query =
            self.query("SELECT * FROM source", |select| select.from[0].relation = source)?;
        let query = binder.untyped_query(query, false).await?;
        let names = query.names;
        if let Some((_, name)) = names
            .iter()
            .enumerate()
            .find(|(index, name)| names[..*index].iter().any(|earlier| same_name(earlier, name)))
        {
            return Err(Error::new(
                ErrorClass::ColumnAlreadyExists,
                format!("the source has two columns named `{name}`. Rename one with AS"),
            )
            .about(name));
        }
        let numbered = |index| format!("{SOURCE}{index}");
        let columns = query
            .plan
            .schema()
            .columns()
            .into_iter()
            .enumerate()
            .map(|(index, column)| Expr::Column(column).alias(numbered(index)));
        let named =
            names.iter().enumerate().map(|(index, name)| ident(numbered(index)).alias(name));
        binder.provided.insert(
            SOURCE.to_owned(),
            LogicalPlanBuilder::from(query.plan).project(columns)?.project(named)?.build()?,
        );
        Ok((alias, names))
    }

    async fn merge(
        &self,
        binder: &mut Binder<'_>,
        rows: RowChange,
        merge: MergeClauses,
    ) -> Result<WritePlan> {
        let MergeClauses { source, on, mut clauses, evolves_schema: _ } = merge;
        let (source_alias, source_columns) = self.provide_source(binder, source).await?;
        let target_columns: Vec<_> =
            self.schema.fields().iter().map(|field| field.name().to_owned()).collect();
        let mut exprs = vec![on.expr];
        for WhenClause { when, condition, action } in &mut clauses {
            if let Action::Values(values) = action {
                *action = Action::Set(self.all_columns(std::mem::take(values))?);
            }
            if let Action::Set(set) = action {
                self.expand_defaults(set)?;
            }
            let set: &[SetClause] = if let Action::Set(set) = action { set } else { &[] };
            let mut own: Vec<_> = condition
                .iter()
                .map(|condition| &condition.expr)
                .chain(set.iter().map(|(_, value)| value))
                .cloned()
                .collect();
            // A NOT MATCHED clause has a row on only one side, so bare names resolve to that side.
            let ControlFlow::Continue(()) = match when {
                When::Matched => ControlFlow::Continue(()),
                When::NotMatched => walk_mut(
                    &mut own,
                    &mut Qualifier {
                        table: &source_alias,
                        other: self.alias,
                        columns: &source_columns,
                        depth: 0,
                        parameters: Vec::new(),
                    },
                ),
                When::NotMatchedBySource => walk_mut(
                    &mut own,
                    &mut Qualifier {
                        table: self.alias,
                        other: &source_alias,
                        columns: &target_columns,
                        depth: 0,
                        parameters: Vec::new(),
                    },
                ),
            };
            exprs.extend(own);
        }
        let (exprs, both) = self.bind(binder, exprs, Some(&source_alias), None).await?;
        let [target, source] = both.inputs()[..] else {
            return Err(Error::unsupported("this source of a MERGE"));
        };

        let mut exprs = exprs.into_iter();
        let mut next = || exprs.next().unwrap_or_default();
        let condition_of = |expr: Expr, text: String| match expr.get_type(both.schema())? {
            Arrow::Boolean | Arrow::Null => Ok(Condition::new(
                delta_spark::cast_to(expr, &Arrow::Boolean, both.schema())?,
                text,
            )),
            _ => Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("the condition `{text}` must be true or false"),
            )),
        };
        let mut merge = Merge::new(target.clone(), source.clone(), condition_of(next(), on.text)?);
        for WhenClause { when, condition, action } in clauses {
            let condition =
                condition.map(|condition| condition_of(next(), condition.text)).transpose()?;
            let set = match action {
                Action::All => Some(rows.assign_all(source)?),
                Action::Set(set) => {
                    let set = set
                        .into_iter()
                        .map(|(path, _)| Ok(Assignment::new(self.column(path)?, next())));
                    Some(set.collect::<Result<_>>()?)
                }
                Action::Delete | Action::Values(_) => None,
            };
            let typed = |given| self.typed(given, both.schema());
            let set = set
                .map(|set| set.into_iter().map(typed).collect::<Result<Vec<_>>>())
                .transpose()?;
            merge = match when {
                When::NotMatched => merge.when_not_matched(condition, set.unwrap_or_default()),
                When::Matched => merge
                    .when_matched(condition, set.map_or(MergeAction::Delete, MergeAction::Update)),
                When::NotMatchedBySource => merge.when_not_matched_by_source(
                    condition,
                    set.map_or(MergeAction::Delete, MergeAction::Update),
                ),
            };
        }
        Ok(rows
            .plan_merge(binder.context.state(), merge)
            .instrument(info_span!("optimize"))
            .await?)
    }

    fn all_columns(&self, values: Vec<ast::Expr>) -> Result<Vec<SetClause>> {
        let fields = self.schema.fields();
        if values.len() != fields.len() {
            return Err(Error::new(
                ErrorClass::InsertColumnArityMismatch,
                format!(
                    "INSERT has {}, and {} needs {}. List the columns",
                    counted(values.len() as u64, "value"),
                    self.table,
                    fields.len()
                ),
            ));
        }
        Ok(fields.iter().map(|field| vec![field.name().to_owned()]).zip(values).collect())
    }
}

/// A visitor that qualifies the bare names of `columns` with `table`, except inside subqueries.
struct Qualifier<'a> {
    table: &'a Ident,
    other: &'a Ident,
    columns: &'a [String],
    depth: usize,
    /// The parameters of the enclosing lambdas, which shadow columns.
    parameters: Vec<String>,
}

impl VisitorMut for Qualifier<'_> {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &mut Query) -> ControlFlow<Self::Break> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        if let ast::Expr::Lambda(lambda) = expr {
            self.parameters
                .extend(lambda.params.iter().map(|parameter| parameter.name.value.clone()));
        }
        ControlFlow::Continue(())
    }

    fn post_visit_expr(&mut self, expr: &mut ast::Expr) -> ControlFlow<Self::Break> {
        let is_table = |name: &Ident| {
            same_name(&name.value, &self.table.value) || same_name(&name.value, &self.other.value)
        };
        let unqualify = |name: &mut ast::Expr| {
            if let ast::Expr::CompoundIdentifier(path) = name
                && let [_, own] = path.as_slice()
            {
                *name = ast::Expr::Identifier(own.clone());
            }
        };
        match expr {
            ast::Expr::Lambda(lambda) => {
                self.parameters.truncate(self.parameters.len() - lambda.params.len())
            }
            // The names inside this expression have already been qualified as if they were columns.
            // Undo that for the fields after a dot, and for a root that is a table's alias.
            ast::Expr::CompoundFieldAccess { root, access_chain } => {
                if matches!(&**root, ast::Expr::CompoundIdentifier(path) if path.last().is_some_and(is_table))
                    && matches!(access_chain.first(), Some(ast::AccessExpr::Dot(_)))
                {
                    unqualify(root);
                }
                for access in access_chain {
                    if let ast::AccessExpr::Dot(field) = access {
                        unqualify(field);
                    }
                }
            }
            _ => {}
        }
        let has = |names: &[String], name: &Ident| {
            names.iter().any(|known| same_name(known, &name.value))
        };
        let path = match expr {
            ast::Expr::Identifier(name) => vec![name.clone()],
            ast::Expr::CompoundIdentifier(path) if !path.first().is_some_and(is_table) => {
                path.clone()
            }
            _ => Vec::new(),
        };
        if self.depth == 0
            && path
                .first()
                .is_some_and(|name| has(self.columns, name) && !has(&self.parameters, name))
        {
            *expr = ast::Expr::CompoundIdentifier([vec![self.table.clone()], path].concat());
        }
        ControlFlow::Continue(())
    }
}
