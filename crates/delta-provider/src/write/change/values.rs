//! Turns clauses into the columns of a query: which clause applies to a row, and its new values.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::datatypes::{DataType as Arrow, Field as ArrowField, Schema as ArrowSchema, SchemaRef};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{Column, DFSchema, ScalarValue};
use datafusion::error::DataFusionError;
use datafusion::functions::core::expr_ext::FieldAccessor;
use datafusion::functions::core::expr_fn::named_struct;
use datafusion::logical_expr::{
    Case, Expr, ExprSchemable, LogicalPlan, LogicalPlanBuilder, Operator, ident, lit,
};
use delta_error::ErrorClass;
use delta_log::{DataType, Field, Schema, TableState, same_name};

use super::clauses::{Assignment, Clause, When};
use super::conform::conformed;
use crate::error::{Error, Result};
use crate::write::rules::Rules;

const CLAUSE: &str = "__delta_clause";

/// The positions of the columns in the output of [`Values::query`]. The new values are present only
/// if some clause writes rows, and any extra columns come last.
pub(super) const ROW_ID_COLUMN: usize = 0;
pub(super) const CLAUSE_COLUMN: usize = 1;
pub(super) const FIRST_VALUE_COLUMN: usize = 2;

/// The planned clauses of a statement, from which the queries for its new values are built.
#[derive(Debug, Clone)]
pub(super) struct Values {
    pub clauses: Vec<PlannedClause>,
    row_id: Column,
    /// The row tracking id, which an updated row keeps. In the query, it follows the new values.
    pub tracked_id: Option<Column>,
    /// The table's columns after the change.
    pub schema: SchemaRef,
}

#[derive(Debug, Clone)]
pub(super) struct PlannedClause {
    pub when: When,
    condition: Option<Expr>,
    /// The new value of each table column, or `None` if the clause deletes the row.
    pub row: Option<Vec<Expr>>,
}

/// Makes the error for a value whose column or field, at `path`, the table lacks.
fn no_column(path: &str) -> Error {
    let message =
        format!("the table has no column `{path}`. A MERGE WITH SCHEMA EVOLUTION can add it");
    DataFusionError::from(
        delta_error::Error::new(ErrorClass::UnresolvedColumn, message).about(path),
    )
    .into()
}

fn invalid<T>(message: String) -> Result<T> {
    Err(Error::InvalidInput(message))
}

fn null_of(data_type: &Arrow) -> Result<Expr> {
    Ok(lit(ScalarValue::try_new_null(data_type)?))
}

impl Values {
    /// Plans the clauses. `old` pairs the name of each target column with its column in the plan,
    /// and ends with the row id.
    pub(super) fn new(
        clauses: &[Clause],
        mut old: Vec<(String, Column)>,
        input: &DFSchema,
        (state, rules): (&TableState, &Rules),
        evolves: bool,
    ) -> Result<Self> {
        let (_, row_id) =
            old.pop().ok_or_else(|| Error::InvalidInput("the target has no row id".to_owned()))?;
        let table = state.schema();
        let schema = rules.schema();
        let tracked_id = state
            .tracking_columns()
            .and_then(|[id, _]| Some(old.iter().find(|(name, _)| name == id)?.1.clone()));
        let row_of = |clause: &Clause, set: &[Assignment]| {
            let is_set = |field: &Field| {
                set.iter()
                    .any(|own| own.path.first().is_some_and(|name| same_name(name, field.name())))
            };
            let mut defaults = HashMap::new();
            for (index, field) in table.fields().iter().enumerate() {
                match clause.when {
                    When::NotMatched if !is_set(field) => defaults
                        .extend(rules.default_of(index)?.map(|value| (field.name(), lit(value)))),
                    When::NotMatched => {}
                    _ if is_set(field) && field.identity().is_some() => {
                        return invalid(format!(
                            "the identity column `{}` cannot be updated. Set the other columns by name",
                            field.name()
                        ));
                    }
                    _ => {}
                }
            }
            let set: Vec<_> =
                set.iter().map(|assignment| (assignment.path.as_slice(), assignment)).collect();
            let old_value = |field: &Field| {
                // Leave generated columns NULL, so that they are recomputed.
                let keeps =
                    clause.when != When::NotMatched && field.generation_expression().is_none();
                old.iter()
                    .find(|(name, _)| keeps && name == field.name())
                    .map(|(_, column)| Expr::Column(column.clone()))
                    .or_else(|| defaults.get(field.name()).cloned())
            };
            Composer { input, evolves }.members(
                table.fields(),
                schema.fields(),
                &set,
                &old_value,
                "",
            )
        };
        let planned = clauses.iter().map(|clause| {
            let row = clause.action.as_ref().map(|set| row_of(clause, set)).transpose()?;
            Ok(PlannedClause {
                when: clause.when,
                condition: clause.condition.clone().map(|condition| condition.expr),
                row,
            })
        });
        Ok(Self {
            clauses: planned.collect::<Result<_>>()?,
            row_id,
            tracked_id,
            schema: Arc::clone(schema),
        })
    }

    pub(super) fn writes_rows(&self) -> bool {
        self.clauses.iter().any(|clause| clause.row.is_some())
    }

    /// Builds the query that applies the clauses of the given `kinds` to `rows`. It yields each
    /// row's id, the index of its clause or NULL if none applies, its new values, and `extras`.
    pub(super) fn query(
        &self,
        rows: LogicalPlan,
        kinds: &[When],
        extras: Vec<Expr>,
    ) -> Result<LogicalPlan> {
        let row_id = || Expr::Column(self.row_id.clone());
        let clauses: Vec<_> = self
            .clauses
            .iter()
            .zip(0_i32..)
            .filter(|(clause, _)| kinds.contains(&clause.when))
            .collect();
        // Test the row id to tell whether a row matched, because join keys may be NULL.
        let choices = clauses.iter().map(|(clause, number)| {
            let presence = match clause.when {
                When::Matched => Some(row_id().is_not_null()),
                When::NotMatched => Some(row_id().is_null()),
                _ => None,
            };
            let chosen = match (presence, clause.condition.clone()) {
                // Unlike AND, CASE guarantees that the condition is evaluated only for the kind of
                // row that the clause is for.
                (Some(presence), Some(condition)) => case(vec![(presence, condition)]),
                (presence, condition) => presence.or(condition).unwrap_or(lit(true)),
            };
            (chosen, lit(*number))
        });
        let choice =
            if clauses.is_empty() { null_of(&Arrow::Int32)? } else { case(choices.collect()) };
        let all_columns = rows.schema().columns().into_iter().map(Expr::Column);
        let chosen =
            LogicalPlanBuilder::from(rows).project(all_columns.chain([choice.alias(CLAUSE)]))?;

        let mut columns = vec![row_id(), ident(CLAUSE)];
        for (index, field) in self.schema.fields().iter().enumerate().filter(|_| self.writes_rows())
        {
            let values: Vec<_> = clauses
                .iter()
                .filter_map(|(clause, number)| {
                    Some((ident(CLAUSE).eq(lit(*number)), clause.row.as_ref()?[index].clone()))
                })
                .collect();
            // Use CASE so that a value is computed only for the rows of its clause. CASE is
            // unnecessary for an UPDATE, which has one clause, or if every clause that writes rows
            // takes the value from the same column.
            columns.push(match values.first() {
                None => null_of(field.data_type())?,
                Some((_, first))
                    if kinds == [When::Selected]
                        || (matches!(first, Expr::Column(_))
                            && values.iter().all(|(_, value)| value == first)) =>
                {
                    first.clone()
                }
                Some(_) => case(values),
            });
        }
        columns.extend(self.tracked_id.clone().filter(|_| self.writes_rows()).map(Expr::Column));
        let named = columns
            .into_iter()
            .chain(extras)
            .enumerate()
            .map(|(index, column)| column.alias(format!("__delta_{index}")));
        Ok(chosen.project(named)?.build()?)
    }

    /// Returns the OR of the conditions of all `when` clauses, for use as a scan filter. Returns
    /// `None` if a clause is unconditional, or a condition is unsafe to evaluate on every row.
    pub(super) fn any_condition(&self, when: When) -> Option<Expr> {
        let conditions = self
            .clauses
            .iter()
            .filter(|clause| clause.when == when)
            .map(|clause| clause.condition.clone());
        conditions.collect::<Option<Vec<_>>>()?.into_iter().reduce(Expr::or).filter(only_compares)
    }
}

/// Returns whether a condition is deterministic and cannot fail for any row. A scan filter must be
/// both, because it is also evaluated for rows that the clause never sees.
fn only_compares(condition: &Expr) -> bool {
    use Operator::{And, Eq, Gt, GtEq, IsDistinctFrom, IsNotDistinctFrom, Lt, LtEq, NotEq, Or};
    let computes = |expr: &Expr| match expr {
        Expr::BinaryExpr(binary) => !matches!(
            binary.op,
            And | Or | Eq | NotEq | Lt | LtEq | Gt | GtEq | IsDistinctFrom | IsNotDistinctFrom
        ),
        Expr::Column(_) | Expr::Not(_) | Expr::IsNull(_) | Expr::IsNotNull(_) => false,
        Expr::InList(_) | Expr::Between(_) => false,
        other => other.any_column_refs() || other.is_volatile_node(),
    };
    matches!(condition.exists(|expr| Ok(computes(expr))), Ok(false))
}

fn case(branches: Vec<(Expr, Expr)>) -> Expr {
    Expr::Case(Case::new(
        None,
        branches.into_iter().map(|(when, then)| (Box::new(when), Box::new(then))).collect(),
        None,
    ))
}

/// Assignments within one struct or row, each with the remainder of its path from there.
type Set<'a> = [(&'a [String], &'a Assignment)];

/// Builds the expression for a column's new value from assignments to it or to its nested fields.
struct Composer<'a> {
    input: &'a DFSchema,
    evolves: bool,
}

impl Composer<'_> {
    /// Returns the new values of a row's columns or a struct's fields. `old` gives the value that
    /// an unassigned field keeps.
    fn members(
        &self,
        fields: &[Field],
        types: &arrow::datatypes::Fields,
        set: &Set,
        old: &dyn Fn(&Field) -> Option<Expr>,
        parent: &str,
    ) -> Result<Vec<Expr>> {
        let head = |path: &[String]| path.first().cloned().unwrap_or_default();
        if let Some((path, _)) = set
            .iter()
            .find(|(path, _)| !fields.iter().any(|field| same_name(field.name(), &head(path))))
        {
            return Err(no_column(&format!("{parent}{}", head(path))));
        }
        let members = fields.iter().zip(types).map(|(field, to)| {
            let own: Vec<_> = set
                .iter()
                .filter(|(path, _)| same_name(field.name(), &head(path)))
                .map(|(path, value)| (&path[1..], *value))
                .collect();
            self.value(
                field,
                to.data_type(),
                &own,
                old(field),
                &format!("{parent}{}", field.name()),
            )
        });
        members.collect()
    }

    fn value(
        &self,
        field: &Field,
        to: &Arrow,
        set: &Set,
        old: Option<Expr>,
        path: &str,
    ) -> Result<Expr> {
        let value = match (set, field.data_type(), to) {
            ([], ..) => old.map_or_else(|| null_of(to), Ok)?,
            ([([], Assignment { value, .. })], ..) => {
                self.check_fields(&value.get_type(self.input)?, field.data_type(), path)?;
                value.clone()
            }
            _ if set.iter().any(|(path, _)| path.is_empty()) => {
                return invalid(format!("`{path}` is given two values"));
            }
            (_, DataType::Struct(fields), Arrow::Struct(types)) => {
                // Schema evolution may have added fields that the old struct value lacks.
                let old = old.map(|old| conformed(old, field, to, self.input)).transpose()?;
                let members = self.members(
                    fields,
                    types,
                    set,
                    &|member| Some(old.clone()?.field(member.name())),
                    &format!("{path}."),
                )?;
                let members = fields
                    .iter()
                    .zip(members)
                    .flat_map(|(member, value)| [lit(member.name()), value]);
                let built = conformed(named_struct(members.collect()), field, to, self.input)?;
                // When `*` copies a NULL struct, the result is NULL too, unless the target's old
                // struct is not NULL: its fields that the source lacks must be kept.
                let given = set
                    .first()
                    .and_then(|(rest, own)| own.parents.get(own.path.len() - rest.len() - 1));
                match given {
                    Some(given) => {
                        let is_present = old
                            .into_iter()
                            .map(Expr::is_not_null)
                            .fold(given.clone().is_not_null(), Expr::or);
                        case(vec![(is_present, built)])
                    }
                    None => built,
                }
            }
            (_, other, _) => {
                return invalid(format!("`{path}` is {other}, which has no fields to set"));
            }
        };
        Ok(conformed(value, field, to, self.input)?)
    }

    /// Checks that the struct fields in `given` and `needed` match. An extra field would be lost. A
    /// missing field would become NULL, which is allowed only with schema evolution.
    fn check_fields(&self, given: &Arrow, needed: &DataType, path: &str) -> Result<()> {
        match (given, needed) {
            (Arrow::Struct(members), DataType::Struct(fields)) => {
                for member in members {
                    match fields.iter().find(|field| same_name(field.name(), member.name())) {
                        Some(field) => self.check_fields(
                            member.data_type(),
                            field.data_type(),
                            &format!("{path}.{}", field.name()),
                        )?,
                        None => {
                            return Err(no_column(&format!("{path}.{}", member.name())));
                        }
                    }
                }
                match fields.iter().find(|field| {
                    !self.evolves
                        && !members.iter().any(|member| same_name(field.name(), member.name()))
                }) {
                    Some(field) => invalid(format!(
                        "the value for `{path}` lacks the field `{}`. To keep it, set the other fields one by one",
                        field.name()
                    )),
                    None => Ok(()),
                }
            }
            (
                Arrow::List(given) | Arrow::LargeList(given) | Arrow::FixedSizeList(given, _),
                DataType::Array(element),
            ) => self.check_fields(
                given.data_type(),
                element.data_type(),
                &format!("{path}.element"),
            ),
            (Arrow::Map(entries, _), DataType::Map(..))
                if let Arrow::Struct(parts) = entries.data_type() =>
            {
                let mut parts = parts.iter().zip(needed.children());
                parts.try_for_each(|(given, part)| {
                    self.check_fields(
                        given.data_type(),
                        part.data_type(),
                        &format!("{path}.{}", part.name()),
                    )
                })
            }
            _ => Ok(()),
        }
    }
}

/// Returns a schema with one column for each assignment, as the input to schema evolution.
pub(super) fn assigned_columns(clauses: &[Clause], input: &DFSchema) -> Result<ArrowSchema> {
    let column = |Assignment { path, value, .. }: &Assignment| {
        let Some((name, parents)) = path.split_last() else {
            return invalid("an assignment names no column".to_owned());
        };
        let leaf = Arc::unwrap_or_clone(value.to_field(input)?.1).with_name(name);
        Ok(parents
            .iter()
            .rfold(leaf, |field, parent| ArrowField::new_struct(parent, vec![field], true)))
    };
    Ok(ArrowSchema::new(
        clauses
            .iter()
            .flat_map(|clause| clause.action.iter().flatten())
            .map(column)
            .collect::<Result<Vec<_>>>()?,
    ))
}

/// Expands `SET *` or `INSERT *` into assignments from the source's columns.
pub(super) fn assign_all(
    table: &Schema,
    source: &DFSchema,
    evolves: bool,
) -> Result<Vec<Assignment>> {
    let is_given =
        |field: &&Field| source.fields().iter().any(|given| same_name(given.name(), field.name()));
    if let Some(field) = table.fields().iter().find(|field| {
        !evolves
            && !is_given(field)
            && field.generation_expression().is_none()
            && field.identity().is_none()
            && field.default_expression().is_none()
    }) {
        return invalid(format!(
            "* needs the column `{}`, which the source lacks. List the columns, or write MERGE WITH SCHEMA EVOLUTION",
            field.name()
        ));
    }
    let mut all = Vec::new();
    for (column, given) in source.columns().into_iter().zip(source.fields()) {
        let field = table.index_of(&column.name).map(|index| &table.fields()[index]);
        if field.is_some() || evolves {
            assign_fields(
                Assignment::new([column.name.clone()], Expr::Column(column)),
                given.data_type(),
                field.filter(|_| evolves),
                &mut all,
            );
        }
    }
    Ok(all)
}

/// Appends `whole` to `all`. If the table's struct has fields that the source's lacks, the
/// assignment is split by field, so that an update keeps the values of those fields.
fn assign_fields(
    whole: Assignment,
    given: &Arrow,
    field: Option<&Field>,
    all: &mut Vec<Assignment>,
) {
    match (given, field.map(Field::data_type)) {
        (Arrow::Struct(members), Some(needed @ DataType::Struct(fields)))
            if lacks_fields(given, needed) =>
        {
            for member in members {
                let mut part = whole.clone();
                part.path.push(member.name().clone());
                part.parents.push(whole.value.clone());
                part.value = part.value.field(member.name().as_str());
                let field = fields.iter().find(|field| same_name(field.name(), member.name()));
                assign_fields(part, member.data_type(), field, all);
            }
        }
        _ => all.push(whole),
    }
}

fn lacks_fields(given: &Arrow, needed: &DataType) -> bool {
    let (Arrow::Struct(members), DataType::Struct(fields)) = (given, needed) else { return false };
    let member =
        |field: &Field| members.iter().find(|member| same_name(member.name(), field.name()));
    fields.iter().any(|field| {
        member(field).is_none_or(|member| lacks_fields(member.data_type(), field.data_type()))
    })
}
