//! Resolves the relations of a FROM clause.

mod functions;
mod joins;
mod pivots;
mod sql_functions;
mod values;

use datafusion::logical_expr::{Expr, lit};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::Typed;
use delta_syntax::ast::{self, Alias, RelationKind, Sample, SampleSize};

use crate::resolver::{Resolver, at, reclassed};
use crate::rows::{Attribute, Rows, Visibility};
use crate::scope::Enclosing;
use crate::tables::{Table, cte_name};

/// Returns the name that qualifies a source's columns if it has no alias.
fn default_name(relation: &ast::Relation) -> &str {
    match &relation.kind {
        RelationKind::Table(name, _) => name.default_alias(),
        RelationKind::Function(name, _) => &name.value,
        RelationKind::Stream(source, _) => default_name(source),
        _ => "",
    }
}

impl Resolver<'_> {
    #[recursive::recursive]
    pub(crate) fn relation(&self, relation: &ast::Relation, enclosing: Enclosing) -> Result<Rows> {
        if let Some(table) = self.tables.get(relation) {
            return self.table(table, default_name(relation)).map_err(at(relation.span));
        }
        let input = |input| self.relation(input, enclosing);
        let rows = match &relation.kind {
            RelationKind::Table(name, version) => self.cte(name, version.is_some(), enclosing),
            RelationKind::Function(name, arguments) => {
                self.table_function(name, arguments, enclosing)
            }
            RelationKind::Stream(..) | RelationKind::Embedded(_) | RelationKind::Given(_) => {
                Err(not_opened())
            }
            RelationKind::Subquery(query) => {
                let rows = self.query(query, enclosing)?.trimmed()?;
                Ok(match crate::query::as_values(query) {
                    _ if !self.options.is_old_view => rows.qualified([]),
                    Some(_) => rows.qualified(["values".to_owned()]),
                    // The names of the tables inside stay visible.
                    None => rows,
                })
            }
            RelationKind::Values(rows) => self.values(rows, &[], enclosing),
            RelationKind::Aliased(own, alias) => {
                let usual = ErrorClass::AssignmentArityMismatch;
                let class = match own.kind {
                    RelationKind::Function(..) => ErrorClass::NumTableValueAliasesMismatch,
                    RelationKind::Values(_) => ErrorClass::InvalidInlineTable,
                    _ => usual,
                };
                self.aliased(input(own)?, alias).map_err(reclassed(usual, class))
            }
            RelationKind::Join(left, join) => self.join(input(left)?, join, enclosing),
            RelationKind::LateralView(own, view) => {
                let rows = own.as_deref().map_or_else(|| Ok(Rows::single()), input)?;
                self.lateral_view(rows, view, enclosing)
            }
            RelationKind::Pivot(own, pivot) => self.pivot(input(own)?, pivot, enclosing),
            RelationKind::Unpivot(own, unpivot) => self.unpivot(input(own)?, unpivot, enclosing),
            RelationKind::Sample(own, sample) => self.sample(input(own)?, sample, enclosing),
        };
        rows.map_err(at(relation.span))
    }

    fn table(&self, Table { plan, columns, qualifier }: &Table, name: &str) -> Result<Rows> {
        let schema = plan.schema();
        let attributes = columns.iter().zip(schema.columns()).zip(schema.fields());
        let attributes = attributes.map(|((own, column), field)| {
            let visibility = if own.is_hidden { Visibility::Hidden } else { Visibility::Visible };
            (Attribute { visibility, ..Attribute::new(&own.name, column, own.ty.clone()) }, field)
        });
        let (attributes, fields): (Vec<_>, Vec<_>) = attributes.unzip();
        let values = attributes.iter().zip(&fields).map(|(own, field)| {
            self.cx.adopt(Expr::Column(own.column.clone()), field.data_type(), own.ty.clone())
        });
        let values: Vec<Typed> = values.collect();
        let mut rows = Rows { plan: plan.clone(), attributes };
        // The columns keep their names, for EXPLAIN, unless one could pass for another.
        let mut names = std::collections::HashSet::new();
        let is_plain = values.iter().all(|value| {
            value
                .expr
                .try_as_col()
                .is_some_and(|own| !own.name.contains('#') && names.insert(own.name.clone()))
        });
        rows = if is_plain { self.new_instance(rows, name)? } else { self.redefine(rows, values)? };
        for (attribute, field) in rows.attributes.iter().zip(fields) {
            self.note_char_length(&attribute.column, field);
        }
        Ok(if qualifier.is_empty() {
            rows.qualified([name.to_owned()])
        } else {
            rows.qualified(&qualifier[..])
        })
    }

    fn cte(
        &self,
        name: &delta_syntax::TableName,
        has_version: bool,
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let cte = cte_name(name).and_then(|name| enclosing.cte(&name)).ok_or_else(not_opened)?;
        if has_version {
            return Err(Error::invalid(format!(
                "`{name}` is not a Delta table, so it has no versions"
            )));
        }
        let rows = cte.rows.clone().ok_or_else(|| {
            Error::new(
                ErrorClass::InvalidRecursiveCte,
                format!("`{name}` can read itself only in the second query of a UNION ALL"),
            )
        })?;
        cte.is_read.set(true);
        let name = name.default_alias();
        Ok(self.new_instance(rows, name)?.qualified([name.to_owned()]))
    }

    fn aliased(&self, mut rows: Rows, Alias { name, columns }: &Alias) -> Result<Rows> {
        rows.attributes.retain(|own| own.visibility != Visibility::Qualified);
        Ok(self.rename(rows, columns, name)?.qualified([name.value.clone()]))
    }

    pub(crate) fn sample(&self, rows: Rows, sample: &Sample, enclosing: Enclosing) -> Result<Rows> {
        let Sample { size, seed } = sample;
        match size {
            SampleSize::Rows(count) => self.first_rows(rows, count, enclosing),
            SampleSize::Fraction(fraction) => {
                rows.filter(self.cx.call("rand", seed.map(Typed::from))?.expr.lt(lit(*fraction)))
            }
        }
    }
}

fn not_opened() -> Error {
    Error::new(ErrorClass::TableOrViewNotFound, "there is no such table at this place in the query")
}
