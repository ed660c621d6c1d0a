//! Matches a query's columns to a table's columns, and casts the values to the table's types.

use std::collections::HashSet;
use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, FieldRef};
use datafusion::logical_expr::{Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder};
use datafusion::physical_expr::expressions::Column;
use datafusion::physical_plan::projection::ProjectionExec;
use datafusion::sql::sqlparser::ast::{self, Query, Select, SelectItem, SetExpr, Visitor};
use delta_error::{Error, ErrorClass, Result, counted, suggestion};
use delta_log::{DataType, Field, Schema, same_name};
use delta_syntax::{InsertColumns, QueryText, TableName, walk};

use super::write::Plan;
use crate::bind::{Binder, BoundQuery};

/// The rules by which a statement's values are assigned to a table's columns.
pub(super) struct Assignment<'a> {
    pub table: &'a TableName,
    pub schema: &'a Schema,
    pub columns: InsertColumns,
    /// The columns that a PARTITION clause sets to a constant, each with its value.
    pub constants: Vec<(&'a Field, Expr)>,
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

impl<'a> Assignment<'a> {
    /// Plans the query `rows`, with its columns cast to and named after their target columns.
    pub(super) async fn plan(self, binder: &mut Binder<'_>, mut rows: QueryText) -> Result<Plan> {
        let zone = binder.context.time_zone();
        let is_values = matches!(*rows.query.body, SetExpr::Values(_))
            && rows.query.with.is_none()
            && rows.query.order_by.is_none();
        let unnamed = Unnamed::in_query(&rows.query);
        self.expand_defaults(&mut rows.query.body)?;
        let query = binder.untyped_query(rows, is_values).await?;
        let targets = self.targets(&query.names, &unnamed)?;
        let source = if is_values {
            let cell_type = |target: &Target| match target {
                Target::Column(field)
                    if !self.evolves
                        || (field.data_type().is_primitive()
                            && !(self.widens && may_widen(field))) =>
                {
                    Some(field.to_arrow(zone))
                }
                _ => None,
            };
            delta_spark::analyze_values_as(
                query.plan,
                &targets.iter().map(cell_type).collect::<Vec<_>>(),
                zone,
            )?
        } else {
            delta_spark::analyze(query.plan, zone)?
        };
        self.store(binder, source, targets).await
    }

    /// Like [`Self::plan`], for a logical plan that has all of the table's columns in order.
    pub(super) async fn plan_all(self, binder: &Binder<'_>, source: LogicalPlan) -> Result<Plan> {
        self.store(binder, source, self.schema.fields().iter().map(Target::Column).collect()).await
    }

    /// Like [`Self::plan`], for a bound query whose columns are matched by name.
    pub(super) async fn plan_named(self, binder: &Binder<'_>, query: BoundQuery) -> Result<Plan> {
        let targets = self.targets(&query.names, &Unnamed::default())?;
        self.store(binder, query.plan, targets).await
    }

    fn expand_defaults(&self, rows: &mut SetExpr) -> Result<()> {
        let rows: Vec<Vec<_>> = match rows {
            SetExpr::Values(values) => {
                values.rows.iter_mut().map(|row| row.iter_mut().collect()).collect()
            }
            SetExpr::Select(select)
                if select.projection.iter().all(|item| {
                    matches!(item, SelectItem::UnnamedExpr(_) | SelectItem::ExprWithAlias { .. })
                }) =>
            {
                let values = select.projection.iter_mut().filter_map(|item| match item {
                    SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. } => {
                        Some(expr)
                    }
                    _ => None,
                });
                // In a query with FROM, `DEFAULT` may be the name of a column.
                if select.from.is_empty() { vec![values.collect()] } else { Vec::new() }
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
                .try_for_each(|(value, column)| super::defaults::expand(value, column))?;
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

    fn targets(&self, given: &[String], unnamed: &Unnamed) -> Result<Vec<Target<'a>>> {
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
        };
        let new_name = |position: usize| {
            if unnamed.contains(&given[position]) {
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
        source: LogicalPlan,
        targets: Vec<Target<'_>>,
    ) -> Result<Plan> {
        let matching = Matching {
            by_name: matches!(self.columns, InsertColumns::ByName),
            evolves: self.evolves,
            widens: self.widens,
            zone: binder.context.time_zone(),
        };
        let constants =
            self.constants.iter().map(|(field, value)| (value.clone(), Target::Column(field)));
        let mut values = Vec::new();
        let mut names = Vec::new();
        for (value, target) in
            source.schema().columns().into_iter().map(Expr::Column).zip(targets).chain(constants)
        {
            let (value, name) = match target {
                Target::Column(field) => {
                    let to = matching.stored_type(
                        &value.get_type(source.schema())?,
                        field.data_type(),
                        true,
                    );
                    if let Some(unnamed) =
                        unnamed_field(&to, field.data_type()).filter(|_| self.evolves)
                    {
                        return Err(Error::invalid(format!(
                            "the field `{unnamed}` of the value for `{}` has no name of its own. Name the fields, as in named_struct('a', 1)",
                            field.name()
                        )));
                    }
                    let stored = delta_spark::store_as(value, &to, source.schema(), field.name())?;
                    (stored, field.name().to_owned())
                }
                Target::New(name) => (value, name),
            };
            values.push(value.alias(format!("__stored_{}", names.len())));
            names.push(name);
        }
        // Apply the table's column names only to the physical plan, where they cannot clash with
        // the query's names.
        let plan = LogicalPlanBuilder::from(source).project(values)?.build()?;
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
fn unnamed_field<'a>(given: &'a Arrow, column: &DataType) -> Option<&'a str> {
    let (Arrow::Struct(members), DataType::Struct(fields)) = (given, column) else { return None };
    members.iter().zip(1..).find_map(|(member, position)| {
        match fields.iter().find(|field| field.name() == member.name()) {
            Some(field) => unnamed_field(member.data_type(), field.data_type()),
            None => (*member.name() == format!("col{position}")).then_some(member.name().as_str()),
        }
    })
}

/// The rules for matching the struct fields of a value to those of a table column.
pub(super) struct Matching<'a> {
    pub by_name: bool,
    pub evolves: bool,
    pub widens: bool,
    pub zone: &'a str,
}

impl Matching<'_> {
    /// Returns the type to cast a value to: the structure of `given`, with the field names and
    /// types of `column`. The writer then orders the fields by name, and fills in, adds or rejects
    /// unmatched fields.
    pub(super) fn stored_type(&self, given: &Arrow, column: &DataType, is_top: bool) -> Arrow {
        let part = |given: &FieldRef, name: &str, field: &Field| {
            let data_type = self.stored_type(given.data_type(), field.data_type(), false);
            Arc::new(arrow::datatypes::Field::new(name, data_type, true))
        };
        match (given, column) {
            (_, DataType::Void) if self.evolves => given.clone(),
            (Arrow::Struct(members), DataType::Struct(fields)) if self.by_name || self.evolves => {
                let members = members.iter().enumerate().map(|(position, member)| {
                    let field = if self.by_name {
                        fields.iter().find(|field| same_name(field.name(), member.name()))
                    } else {
                        fields.get(position)
                    };
                    field.map_or_else(
                        || Arc::clone(member),
                        |field| part(member, field.name(), field),
                    )
                });
                Arrow::Struct(members.collect())
            }
            (
                Arrow::List(given) | Arrow::LargeList(given) | Arrow::FixedSizeList(given, _),
                DataType::Array(element),
            ) => {
                Arrow::List(part(given, arrow::datatypes::Field::LIST_FIELD_DEFAULT_NAME, element))
            }
            (Arrow::Map(entries, _), DataType::Map(key, value))
                if let Arrow::Struct(parts) = entries.data_type()
                    && let [given_key, given_value] = &parts[..] =>
            {
                let key = Arc::unwrap_or_clone(part(given_key, "key", key)).with_nullable(false);
                arrow::datatypes::Field::new_map(
                    "",
                    "entries",
                    key,
                    part(given_value, "value", value),
                    false,
                    true,
                )
                .data_type()
                .clone()
            }
            (_, DataType::String) if !is_top => Arrow::Utf8,
            _ if self.widens
                && let Ok(given) =
                    Field::from_arrow(&arrow::datatypes::Field::new("", given.clone(), true))
                && let Some(wider) = column.evolved_for(given.data_type()) =>
            {
                wider.to_arrow(self.zone)
            }
            _ => column.to_arrow(self.zone),
        }
    }
}

/// The column names of a query that were generated automatically, because no alias was given.
#[derive(Default)]
struct Unnamed {
    expressions: HashSet<String>,
    has_values: bool,
}

impl Unnamed {
    fn in_query(query: &Query) -> Self {
        let mut unnamed = Self::default();
        let ControlFlow::Continue(()) = walk(query, &mut unnamed);
        unnamed
    }

    fn contains(&self, name: &str) -> bool {
        let is_numbered =
            name.strip_prefix("col").is_some_and(|number| number.parse::<u32>().is_ok());
        self.expressions.contains(name) || (self.has_values && is_numbered)
    }
}

impl Visitor for Unnamed {
    type Break = std::convert::Infallible;

    fn pre_visit_query(&mut self, query: &Query) -> ControlFlow<Self::Break> {
        let mut first = &*query.body;
        while let SetExpr::SetOperation { left, .. } = first {
            first = left;
        }
        self.has_values |= matches!(first, SetExpr::Values(_));
        ControlFlow::Continue(())
    }

    fn pre_visit_select(&mut self, select: &Select) -> ControlFlow<Self::Break> {
        for item in &select.projection {
            let SelectItem::UnnamedExpr(expr) = item else { continue };
            let mut expr = expr;
            while let ast::Expr::Nested(inner) = expr {
                expr = inner;
            }
            if !matches!(expr, ast::Expr::Identifier(_) | ast::Expr::CompoundIdentifier(_)) {
                self.expressions.insert(expr.to_string());
            }
        }
        ControlFlow::Continue(())
    }
}
