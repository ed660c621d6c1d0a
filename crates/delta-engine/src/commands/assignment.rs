//! Matches a query's columns to a table's columns, and casts the values to the table's types.

use std::collections::HashSet;
use std::sync::Arc;

use datafusion::logical_expr::LogicalPlanBuilder;
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use delta_error::{Error, ErrorClass, Place, Result, counted, suggestion};
use delta_log::{DataType, Field, Schema};
use delta_spark::{StructField, Type, Typed};
use delta_syntax::ast::{self, Body, ExprKind, Organization, Query, RelationKind};
use delta_syntax::{InsertColumns, QueryText, TableName};

use super::stored_types::{Matching, check_storable, type_of};
use super::struct_fields::go_by_name;
use super::write::Plan;
use crate::bind::{Binder, BoundQuery};
use crate::state::StatementContext;

/// The rules by which a statement's values are assigned to a table's columns.
pub(super) struct Assignment<'a> {
    pub table: &'a TableName,
    pub schema: &'a Schema,
    pub columns: InsertColumns,
    /// The columns that a PARTITION clause sets to a constant, each with its value.
    pub constants: Vec<(&'a Field, Typed)>,
    /// Whether schema evolution adds the columns and struct fields that the table lacks.
    pub evolves: bool,
    /// Whether schema evolution may also widen the types of existing columns.
    pub widens: bool,
}

/// The existing or new table column that one of the query's columns is written to.
enum Target<'a> {
    Column(&'a Field),
    New(String),
}

impl Target<'_> {
    fn column(&self) -> Option<&Field> {
        match self {
            Self::Column(field) => Some(field),
            Self::New(_) => None,
        }
    }
}

impl<'a> Assignment<'a> {
    /// Plans the query `rows`, with its columns cast to and named after their target columns.
    pub(super) async fn plan(self, binder: &mut Binder<'_>, mut rows: QueryText) -> Result<Plan> {
        self.expand_defaults(binder.context, &mut rows.query.body)?;
        let mut stored_as = Vec::new();
        if let Some(width) = width_of_values(&rows.query) {
            let names: Vec<_> = (1..=width).map(|number| format!("col{number}")).collect();
            for target in self.targets(&names, &vec![true; width])? {
                stored_as.push(self.cell_type(&target)?);
            }
        }
        let query = binder.query_stored_as(&rows, stored_as).await?;
        self.plan_bound(binder, query).await
    }

    /// Returns the column that the cells of a VALUES list are cast to one by one, or `None` if
    /// their own type may change the table's.
    fn cell_type(&self, target: &Target) -> Result<Option<StructField>> {
        let Target::Column(field) = target else { return Ok(None) };
        let is_fixed = !self.evolves
            || (field.data_type().is_primitive() && !(self.widens && may_widen(field)));
        let ty = type_of(field.data_type())?;
        Ok(is_fixed.then(|| StructField { name: field.name().to_owned(), ty }))
    }

    /// Like [`Self::plan`], for a bound query that has all of the table's columns in order.
    pub(super) async fn plan_all(self, binder: &Binder<'_>, query: BoundQuery) -> Result<Plan> {
        self.store(binder, query, self.schema.fields().iter().map(Target::Column).collect()).await
    }

    /// Like [`Self::plan`], for a bound query.
    pub(super) async fn plan_bound(self, binder: &Binder<'_>, query: BoundQuery) -> Result<Plan> {
        // COPY INTO takes any name for a new column.
        let is_unnamed = |is_unnamed: &bool| *is_unnamed && binder.copied.is_none();
        let unnamed: Vec<_> = query.0.is_unnamed.iter().map(is_unnamed).collect();
        let targets = self.targets(&query.names(), &unnamed)?;
        self.store(binder, query, targets).await
    }

    fn expand_defaults(&self, context: &StatementContext, rows: &mut Body) -> Result<()> {
        let is_star = |item: &ast::SelectItem| matches!(item.expr.kind, ExprKind::Star(_));
        let rows: Vec<Vec<_>> = match rows {
            Body::Relation(relation) => match &mut relation.kind {
                RelationKind::Values(rows) => rows.iter_mut().map(cells).collect(),
                _ => Vec::new(),
            },
            // In a query with FROM, `DEFAULT` may be the name of a column.
            Body::Select(select) if select.from.is_none() && !select.items.iter().any(is_star) => {
                vec![select.items.iter_mut().map(|item| &mut item.expr).collect()]
            }
            _ => Vec::new(),
        };
        for row in rows {
            let columns: Vec<_> = match &self.columns {
                InsertColumns::Listed(names) => names
                    .iter()
                    .map(|name| {
                        self.schema.index_of(name).map(|index| &self.schema.fields()[index])
                    })
                    .collect(),
                InsertColumns::ByPosition => {
                    self.by_position(row.len()).into_iter().map(Some).collect()
                }
                InsertColumns::ByName => Vec::new(),
            };
            row.into_iter()
                .zip(columns)
                .try_for_each(|(value, column)| super::defaults::expand(context, value, column))?;
        }
        Ok(())
    }

    fn is_constant(&self, field: &Field) -> bool {
        self.constants.iter().any(|(constant, _)| constant.name() == field.name())
    }

    /// Returns the target columns for rows with `values` positional values. A row may omit all
    /// generated and identity columns, or trailing columns that have defaults.
    fn by_position(&self, values: usize) -> Vec<&'a Field> {
        let mut fields: Vec<_> =
            self.schema.fields().iter().filter(|field| !self.is_constant(field)).collect();
        let is_given =
            |field: &&Field| field.generation_expression().is_none() && field.identity().is_none();
        if values < fields.len() && values == fields.iter().copied().filter(is_given).count() {
            fields.retain(is_given);
        }
        if fields.iter().skip(values).all(|field| field.default_expression().is_some()) {
            fields.truncate(values);
        }
        fields
    }

    fn targets(&self, given: &[String], is_unnamed: &[bool]) -> Result<Vec<Target<'a>>> {
        let Self { table, schema, evolves, .. } = *self;
        let wrong_count = |needed: Vec<&str>, advice: &str| {
            Error::new(
                ErrorClass::InsertColumnArityMismatch,
                format!(
                    "each row has {}, and {table} needs {}: {}{advice}",
                    counted(given.len() as u64, "value"),
                    needed.len(),
                    needed.join(", ")
                ),
            )
            .at(Place::Table(table.default_alias().to_owned()))
        };
        let new_name = |position: usize| {
            if is_unnamed[position] {
                Err(Error::invalid(format!(
                    "value {} of each row has no name, so it cannot become a column of {table}. Name it with AS, as in \
                 SELECT .., 1 AS new_column, or list all columns: INSERT INTO {table} (.., new_column) VALUES (..)",
                    position + 1
                )))
            } else {
                Ok(given[position].clone())
            }
        };
        let names: Vec<String> = match &self.columns {
            InsertColumns::Listed(names) if names.len() != given.len() => {
                return Err(wrong_count(names.iter().map(String::as_str).collect(), ""));
            }
            InsertColumns::Listed(names) => names.clone(),
            InsertColumns::ByName => {
                let name = |position: usize| match schema.index_of(&given[position]) {
                    None if evolves => new_name(position),
                    _ => Ok(given[position].clone()),
                };
                (0..given.len()).map(name).collect::<Result<_>>()?
            }
            InsertColumns::ByPosition => {
                let known: Vec<_> =
                    self.by_position(given.len()).into_iter().map(Field::name).collect();
                if given.len() < known.len() {
                    return Err(wrong_count(
                        known,
                        ". To leave columns out, list the others after the table's name",
                    ));
                }
                if given.len() > known.len() && !evolves {
                    return Err(wrong_count(
                        known,
                        ". To add columns, write INSERT WITH SCHEMA EVOLUTION",
                    ));
                }
                let surplus = (known.len()..given.len()).map(new_name);
                known
                    .iter()
                    .map(|name| Ok((*name).to_owned()))
                    .chain(surplus)
                    .collect::<Result<_>>()?
            }
        };

        let mut seen = HashSet::new();
        let target = |name: String| match schema
            .index_of(&name)
            .map(|index| &schema.fields()[index])
        {
            _ if !seen.insert(name.to_lowercase()) => {
                let advice = if matches!(self.columns, InsertColumns::ByPosition) {
                    ". Values go to the columns by position: to match them by name, write BY NAME"
                } else {
                    ""
                };
                Err(Error::new(
                    ErrorClass::ColumnAlreadyExists,
                    format!("the column `{name}` is given twice{advice}"),
                )
                .about(&name))
            }
            Some(field) if self.is_constant(field) => Err(Error::new(
                ErrorClass::ColumnAlreadyExists,
                format!("the column `{name}` has its value from PARTITION already"),
            )
            .about(&name)),
            Some(field) => Ok(Target::Column(field)),
            None if evolves => Ok(Target::New(name)),
            None => {
                let advice = suggestion(&name, schema.fields().iter().map(Field::name));
                let advice = if advice.is_empty() {
                    ". To add it, write INSERT WITH SCHEMA EVOLUTION"
                } else {
                    &advice
                };
                Err(Error::new(
                    ErrorClass::UnresolvedColumn,
                    format!("{table} has no column `{name}`{advice}"),
                )
                .about(&name))
            }
        };
        names.into_iter().map(target).collect()
    }

    async fn store(
        &self,
        binder: &Binder<'_>,
        query: BoundQuery,
        targets: Vec<Target<'_>>,
    ) -> Result<Plan> {
        let matching = Matching {
            by_name: matches!(self.columns, InsertColumns::ByName),
            evolves: self.evolves,
            widens: self.widens,
        };
        // Pipelines and COPY INTO are no INSERT statements, and keep to their own rule.
        let by_name = if binder.flow.is_some() || binder.copied.is_some() {
            vec![matching.by_name; targets.len()]
        } else {
            let row: Vec<_> =
                query.columns().iter().zip(targets.iter().map(Target::column)).collect();
            go_by_name(&row, &self.columns, matching)?
        };
        let constants = self
            .constants
            .iter()
            .map(|(field, value)| ((value.clone(), Target::Column(field)), false));
        let mut values = Vec::new();
        let mut names = Vec::new();
        for ((value, target), by_name) in query.values().zip(targets).zip(by_name).chain(constants)
        {
            let (value, name) = match target {
                Target::Column(field) => {
                    let to = Matching { by_name, ..matching }
                        .stored_type(&value.ty, field.data_type())?;
                    if let Some(unnamed) =
                        unnamed_field(&to, field.data_type()).filter(|_| self.evolves)
                    {
                        return Err(Error::invalid(format!(
                            "the field `{unnamed}` of the value for `{}` has no name of its own. Name the fields, as in named_struct('a', 1)",
                            field.name()
                        )));
                    }
                    let stored = binder.context.spark().store(value, &to, field.name());
                    // By position, the column's name in the statement is that of something else.
                    let stored = stored.map_err(|error| match self.columns {
                        InsertColumns::ByPosition => {
                            error.at(Place::Table(self.table.default_alias().to_owned()))
                        }
                        _ => error,
                    })?;
                    (stored, field.name().to_owned())
                }
                Target::New(name) => {
                    check_storable(&name, &value.ty)?;
                    (value, name)
                }
            };
            values.push(value.expr.alias(format!("__stored_{}", names.len())));
            names.push(name);
        }
        // Apply the table's column names only to the physical plan, where they cannot clash with
        // the query's names.
        let plan = LogicalPlanBuilder::from(query.0.plan).project(values)?.build()?;
        let plan = binder.context.optimize(&plan).await?;
        let schema = plan.schema();
        let named = names.into_iter().enumerate().map(|(index, name)| {
            (Arc::new(Column::new(schema.field(index).name(), index)) as _, name)
        });
        Ok(Arc::new(ProjectionExec::try_new(named, plan)?))
    }
}

fn may_widen(field: &Field) -> bool {
    let wider = [DataType::Double, DataType::Decimal(38, 18), DataType::TimestampNtz];
    matches!(field.data_type(), DataType::Decimal(..))
        || wider.iter().any(|wider| field.data_type().widens_to(wider))
}

/// Finds a struct field in `given` that has only an automatic name, such as `col1`, and that the
/// table's `column` lacks.
fn unnamed_field<'a>(given: &'a Type, column: &DataType) -> Option<&'a str> {
    let (Type::Struct(members), DataType::Struct(fields)) = (given, column) else { return None };
    members.iter().zip(1..).find_map(|(member, position)| {
        match fields.iter().find(|field| field.name() == member.name) {
            Some(field) => unnamed_field(&member.ty, field.data_type()),
            None => (member.name == format!("col{position}")).then_some(member.name.as_str()),
        }
    })
}

/// Returns the values in one row of a VALUES list.
fn cells(row: &mut ast::Expr) -> Vec<&mut ast::Expr> {
    match row {
        ast::Expr { kind: ExprKind::Row(items), .. } => {
            items.iter_mut().map(|item| &mut item.expr).collect()
        }
        only => vec![only],
    }
}

/// Returns the number of values in each row, if `query` is a bare VALUES list.
fn width_of_values(query: &Query) -> Option<usize> {
    let width = match &query.body {
        Body::Nested(inner) => width_of_values(inner)?,
        Body::Relation(relation) if let RelationKind::Values(rows) = &relation.kind => {
            if let ExprKind::Row(items) = &rows.first()?.kind {
                items.len()
            } else {
                1
            }
        }
        _ => return None,
    };
    (query.with.is_none() && query.organization == Organization::default()).then_some(width)
}
