//! MERGE, whose conditions and values are planned over the columns of its source and its target.

use datafusion::common::TableReference;
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use delta_error::{Error, ErrorClass, Result, counted};
use delta_log::same_name;
use delta_provider::{Assignment, Condition, Merge, MergeAction, RowChange, WritePlan};
use delta_resolver::Table;
use delta_spark::{Type, Typed};
use delta_syntax::ast::{self, Relation, RelationKind, Select};
use delta_syntax::{Action, MergeClauses, Predicate, SetClause, When, WhenClause};
use tracing::{Instrument, info_span};

use super::{Scope, with_ctes};
use crate::bind::{Binder, as_condition};

/// Returns `table` with all columns hidden, so that a bare name prefers a column of another table.
fn hidden(table: &Table) -> Table {
    let mut table = table.clone();
    table.columns.iter_mut().for_each(|column| column.is_hidden = true);
    table
}

impl Scope<'_> {
    pub(super) async fn merge(
        &self,
        binder: &mut Binder<'_>,
        rows: RowChange,
        scan: LogicalPlan,
        merge: &MergeClauses,
    ) -> Result<WritePlan> {
        let MergeClauses { source, on, clauses, evolves_schema: _ } = merge;
        let target = self.target(binder, scan.clone())?;
        let source = self.source(binder, source).await?;
        let on = self.condition(binder, on, &[&target, &source]).await?;
        let mut merge = Merge::new(scan, source.plan.clone(), on);
        for WhenClause { when, condition, action } in clauses {
            // A NOT MATCHED clause has a row on only one side, so bare names resolve to that side.
            let [target, source] = match when {
                When::Matched => [target.clone(), source.clone()],
                When::NotMatched => [hidden(&target), source.clone()],
                When::NotMatchedBySource => [target.clone(), hidden(&source)],
            };
            let inputs = [&target, &source];
            let condition = match condition {
                Some(condition) => Some(self.condition(binder, condition, &inputs).await?),
                None => None,
            };
            let set = match action {
                Action::All => Some(self.by_name(&rows, &source)?),
                Action::Set(set) => {
                    Some(self.values(binder, self.assignments(set)?, &inputs).await?)
                }
                Action::Values(values) => {
                    let set = self.assignments(&self.all_columns(values)?)?;
                    Some(self.values(binder, set, &inputs).await?)
                }
                Action::Delete => None,
            };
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
        Ok(rows.plan_merge(self.context.state(), merge).instrument(info_span!("optimize")).await?)
    }

    /// Plans the source as a table.
    async fn source(&self, binder: &mut Binder<'_>, source: &Relation) -> Result<Table> {
        let qualifier = match &source.kind {
            RelationKind::Aliased(_, alias) => vec![alias.name.value.clone()],
            RelationKind::Table(name, _) => binder.qualifier(name),
            RelationKind::Function(name, _) => vec![name.value.clone()],
            RelationKind::Join(..) => {
                let problem = "the source of a MERGE is a table, or a query in brackets";
                return Err(Error::invalid(problem).at(source.span.place()));
            }
            _ => vec!["source".to_owned()],
        };
        let alias = qualifier.last().cloned().unwrap_or_default();
        let own = super::qualifier(binder, self.statement);
        if qualifier.iter().rev().zip(own.iter().rev()).all(|(one, other)| same_name(one, other)) {
            return Err(Error::new(
                ErrorClass::AmbiguousReference,
                format!(
                    "the source and the target are both called `{alias}`. Give one another name with AS"
                ),
            )
            .about(&alias));
        }
        let query = with_ctes(self.statement, Select::all_of(source.clone()));
        let query = binder.query(&query).await?;
        let names = query.names();
        let is_repeat = |(index, name): &(usize, &String)| {
            names[..*index].iter().any(|earlier| same_name(earlier, name))
        };
        if let Some((_, name)) = names.iter().enumerate().find(is_repeat) {
            return Err(Error::new(
                ErrorClass::ColumnAlreadyExists,
                format!("the source has two columns named `{name}`. Rename one with AS"),
            )
            .about(name));
        }
        // The plan's columns need a qualifier that those of the target lack.
        let reference = TableReference::partial("merge", alias);
        let columns = query.values().zip(&names);
        let columns: Vec<Expr> = columns
            .map(|(value, name)| value.expr.alias_qualified(Some(reference.clone()), name))
            .collect();
        let mut resolved = query.0;
        resolved.plan = LogicalPlanBuilder::from(resolved.plan).project(columns)?.build()?;
        Ok(Table { qualifier, ..resolved.into() })
    }

    async fn planned(
        &self,
        binder: &mut Binder<'_>,
        values: Vec<ast::Expr>,
        inputs: &[&Table],
    ) -> Result<Vec<Typed>> {
        values.iter().try_for_each(|value| self.check_one_row(value))?;
        let items = values.into_iter().map(Into::into).collect();
        let query = with_ctes(self.statement, Select { items, ..Select::default() });
        binder.select_list(&query, inputs).await
    }

    async fn condition(
        &self,
        binder: &mut Binder<'_>,
        Predicate { expr, text }: &Predicate,
        inputs: &[&Table],
    ) -> Result<Condition> {
        let value = self.planned(binder, vec![expr.clone()], inputs).await?.pop();
        let value = value.ok_or_else(|| Error::internal("a condition has no value"))?;
        let value = as_condition(&self.context.spark(), value, &format!("the condition `{text}`"));
        Ok(Condition::new(value.map_err(|error| error.at(expr.span.place()))?.expr, text.clone()))
    }

    async fn values(
        &self,
        binder: &mut Binder<'_>,
        set: Vec<SetClause>,
        inputs: &[&Table],
    ) -> Result<Vec<Assignment>> {
        let (paths, values): (Vec<_>, _) = set.into_iter().unzip();
        let values = self.planned(binder, values, inputs).await?;
        paths
            .into_iter()
            .zip(values)
            .map(|(path, value)| self.stored(Assignment::new(path, value.expr), value.ty))
            .collect()
    }

    /// Expands `SET *` or `INSERT *`.
    fn by_name(&self, rows: &RowChange, source: &Table) -> Result<Vec<Assignment>> {
        let set = rows.assign_all(&source.plan)?.into_iter().map(|assignment| {
            let ty = match source.columns.iter().find(|own| assignment.path == [&*own.name]) {
                Some(column) => column.ty.clone(),
                None => Type::from_arrow(&assignment.value.get_type(source.plan.schema())?)?,
            };
            self.stored(assignment, ty)
        });
        set.collect()
    }

    fn all_columns(&self, values: &[ast::Expr]) -> Result<Vec<SetClause>> {
        let fields = self.snapshot.schema().fields();
        if values.len() != fields.len() {
            return Err(Error::new(
                ErrorClass::InsertColumnArityMismatch,
                format!(
                    "INSERT has {}, and {} needs {}. List the columns",
                    counted(values.len() as u64, "value"),
                    self.statement.table,
                    fields.len()
                ),
            ));
        }
        let paths = fields.iter().map(|field| vec![field.name().to_owned()]);
        Ok(paths.zip(values.iter().cloned()).collect())
    }
}
