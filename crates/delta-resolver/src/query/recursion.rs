//! Resolves a CTE of WITH RECURSIVE.

use std::collections::HashMap;

use delta_error::{Error, ErrorClass, Result};
use delta_exec::{Recursion, WorkTable};
use delta_spark::{Type, common_type};
use delta_syntax::ast::{self, Body, SetKind};

use super::plain_body;
use crate::resolver::{Resolver, at};
use crate::rows::Rows;
use crate::scope::{Cte, Ctes, Enclosing};

/// Spark's limit on the number of steps, unless MAX RECURSION LEVEL gives another.
const DEFAULT_MAX_LEVEL: u32 = 100;

impl Resolver<'_> {
    pub(super) fn recursive_cte(&self, cte: &ast::Cte, enclosing: Enclosing) -> Result<Rows> {
        let ast::Cte { name, columns, max_level, query } = cte;
        let mut query = query;
        while let Some(Body::Nested(inner)) = plain_body(query) {
            query = inner;
        }
        let ast::Query { with, body, organization, span: _ } = query;
        // Runs `resolve` with `rows` as the CTE, and also returns whether it was read.
        let seeing = |rows: Option<Rows>, resolve: &dyn Fn(Enclosing) -> Result<Rows>| {
            let own = HashMap::from([(name.value.to_lowercase(), Cte::new(rows))]);
            let ctes = Ctes { own: &own, parent: enclosing.ctes };
            let rows = resolve(Enclosing { ctes: Some(&ctes), ..enclosing })?;
            Ok::<_, Error>((rows, own.values().any(|cte| cte.is_read.get())))
        };
        let plain =
            || self.rename(seeing(None, &|inner| self.query(query, inner))?.0, columns, name);
        let Body::SetOperation(first, operator, next) = body else { return plain() };
        if operator.kind != SetKind::Union || operator.is_by_name {
            return plain();
        }

        self.check_recursive_references(name, next)?;

        // The query's own CTEs may read the recursive one, which the first term must not do. So
        // that term gets only those before the first that does.
        let (anchor, _) = seeing(None, &|inner| {
            let resolve = |inner: Enclosing| self.operand(first, inner);
            let Some(ast::With { is_recursive, ctes }) = with else { return resolve(inner) };
            let count = ctes.iter().take_while(|own| !reads(&own.query, &name.value)).count();
            self.with_some_ctes(query, *is_recursive, &ctes[..count], inner, &resolve)
        })?;
        let anchor = self.rename(anchor.trimmed()?, columns, name)?;
        if !operator.is_all && anchor.attributes.iter().any(|own| own.ty.has_collation()) {
            return Err(Error::unsupported("a recursive UNION of strings with a collation"));
        }
        let anchor =
            if operator.is_all { anchor } else { self.as_keys(anchor, "compared by UNION")? };
        let values = self.first_level(first, &anchor)?;
        let anchor = self.redefine(anchor, values)?;
        let work = WorkTable::new(&name.value, anchor.plan.schema());
        let previous = Rows { plan: work.scan()?, attributes: anchor.attributes.clone() };
        let (step, is_recursive) = seeing(Some(previous), &|inner| {
            self.with_ctes(query, inner, &|inner| self.operand(next, inner))
        })?;
        let rows = if is_recursive {
            let step = self.as_next_level(step, &anchor).map_err(at(operator.span))?;
            if is_correlated(&anchor, &step) {
                return Err(Error::unsupported(
                    "a recursive CTE that reads an outer query's column",
                )
                .at(name.span.place()));
            }
            let recursion = Recursion {
                anchor: anchor.plan,
                step: step.plan,
                work,
                is_distinct: !operator.is_all,
                max_level: max_level.unwrap_or(if self.options.is_old_view {
                    u32::MAX
                } else {
                    self.options.max_recursion_level.unwrap_or(DEFAULT_MAX_LEVEL)
                }),
            };
            self.new_instance(
                Rows { plan: recursion.scan()?, attributes: anchor.attributes },
                &name.value,
            )?
        } else {
            self.set_operation(anchor, *operator, step)?
        };
        self.organize(rows, organization, enclosing)
    }

    /// Casts the columns of a recursive term to the types of the first term.
    fn as_next_level(&self, step: Rows, anchor: &Rows) -> Result<Rows> {
        let step = step.trimmed()?;
        super::set_operations::check_widths(anchor.attributes.len(), &step, "UNION")?;
        let values = step.attributes.iter().zip(&anchor.attributes).map(|(next, first)| {
            // An integer is checked when it is cast, and a fraction would be cut off in silence.
            let fits = common_type([&first.ty, &next.ty]).as_ref() == Some(&first.ty)
                || matches!((next.ty.digits(), first.ty.digits()), (Some(from), Some(to)) if from.1 <= to.1)
                || (first.ty == Type::String && next.ty.is_atomic());
            if !fits && !self.options.is_old_view {
                let message = format!(
                    "the recursive column `{}` starts as {} and becomes {}. Cast its first value",
                    first.name, first.ty, next.ty
                );
                return Err(Error::new(ErrorClass::CannotMergeIncompatibleDataType, message));
            }
            self.cx.cast(next.value(), &first.ty)
        });
        let values = values.collect::<Result<_>>()?;
        self.redefine(step, values)
    }
}

/// Returns whether either term reads a column that no part of it has.
fn is_correlated(anchor: &Rows, step: &Rows) -> bool {
    [anchor, step].iter().any(|rows| !delta_exec::free_columns(&rows.plan).is_empty())
}

/// Returns whether `query` reads a table called `name`.
fn reads(query: &ast::Query, name: &str) -> bool {
    let is_named = |source: &&ast::Relation| {
        matches!(&source.kind, ast::RelationKind::Table(table, _)
            if crate::tables::cte_name(table) == Some(name.to_lowercase()))
    };
    crate::tables::sources(query).is_ok_and(|sources| sources.iter().any(is_named))
}
