//! Resolves UNION, INTERSECT and EXCEPT.

use std::sync::Arc;

use datafusion::common::{JoinConstraint, JoinType, NullEquality};
use datafusion::logical_expr::{Expr, Join, LogicalPlan, Union};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Type, Typed, common_type_by_position, old_common_type};
use delta_syntax::ast::{Body, SetKind, SetOperator};

use crate::pending::Pending;
use crate::resolver::{Resolver, at};
use crate::rows::{Attribute, Rows, project};
use crate::scope::Enclosing;

/// The result of a chain of set operations so far. Its trailing unions are kept open, so that a
/// long chain becomes one node.
struct Chain {
    inputs: Vec<Rows>,
    /// The type of each column in all inputs.
    types: Vec<Type>,
    is_distinct: bool,
}

pub(super) fn check_widths(width: usize, other: &Rows, operator: &str) -> Result<()> {
    if width == other.attributes.len() {
        return Ok(());
    }
    Err(Error::new(
        ErrorClass::NumColumnsMismatch,
        format!("the queries of {operator} have {width} and {} columns", other.attributes.len()),
    ))
}

impl Chain {
    fn new(first: Rows) -> Self {
        let types = first.attributes.iter().map(|own| own.ty.clone()).collect();
        Self { inputs: vec![first], types, is_distinct: false }
    }
}

impl Resolver<'_> {
    pub(super) fn set_operations(&self, mut body: &Body, enclosing: Enclosing) -> Result<Rows> {
        let mut steps = Vec::new();
        while let Body::SetOperation(left, operator, right) = body {
            steps.push((*operator, right));
            body = left;
        }
        let mut chain = Chain::new(self.operand(body, enclosing)?.trimmed()?);
        for (operator, right) in steps.into_iter().rev() {
            let right = self.operand(right, enclosing)?.trimmed()?;
            chain = self.extend_chain(chain, operator, right).map_err(at(operator.span))?;
        }
        self.close(chain)
    }

    pub(super) fn set_operation(
        &self,
        left: Rows,
        operator: SetOperator,
        right: Rows,
    ) -> Result<Rows> {
        let chain = self.extend_chain(Chain::new(left.trimmed()?), operator, right.trimmed()?);
        self.close(chain.map_err(at(operator.span))?)
    }

    fn extend_chain(
        &self,
        mut chain: Chain,
        operator: SetOperator,
        mut right: Rows,
    ) -> Result<Chain> {
        let SetOperator { kind, is_all, is_by_name, span: _ } = operator;
        let name = format!("{kind:?}").to_uppercase();
        if is_by_name {
            let left;
            (left, right) = self.aligned_by_name(self.close(chain)?, right)?;
            chain = Chain::new(left);
        }
        check_widths(chain.types.len(), &right, &name)?;
        let types = chain.types.iter().zip(&right.attributes).enumerate().map(|(index, (left, right))| {
            let old = self.options.is_old_view.then(|| old_common_type(left, &right.ty)).flatten();
 old.or_else(|| common_type_by_position(left, &right.ty)).ok_or_else(|| {
                let position = index + 1;
                let message = format!(
                    "column {position} of {name} is {left} on one side and {} on the other. Cast them to one type",
                    right.ty
                );
                Error::new(ErrorClass::IncompatibleColumnType, message)
            })
        });
        let types = types.collect::<Result<Vec<_>>>()?;
        // Each operation casts the result of the one before, which may differ from casting its
        // inputs straight to the final type.
        if kind != SetKind::Union || (is_all && chain.is_distinct) || types != chain.types {
            chain = Chain::new(self.cast_columns(self.close(chain)?, &types)?);
        }
        let right = self.cast_columns(right, &types)?;
        if kind == SetKind::Union {
            chain.inputs.push(right);
            chain.is_distinct = !is_all;
            return Ok(chain);
        }
        let usage = format!("compared by {name}");
        let left = self.close(chain)?;
        let left = if is_all { self.as_keys(left, &usage)? } else { self.distinct(left)? };
        let right = self.as_keys(right, &usage)?;
        let kind = if kind == SetKind::Intersect { JoinType::LeftSemi } else { JoinType::LeftAnti };
        self.matched(left, right, kind, is_all).map(Chain::new)
    }

    fn cast_columns(&self, rows: Rows, types: &[Type]) -> Result<Rows> {
        if rows.attributes.iter().map(|own| &own.ty).eq(types) {
            return Ok(rows);
        }
        let values = rows.attributes.iter().zip(types).map(|(own, to)| {
            if self.options.is_old_view {
                self.cx.old_cast(own.value(), to, false)
            } else {
                self.cx.cast(own.value(), to)
            }
        });
        let values = values.collect::<Result<_>>()?;
        self.redefine(rows, values)
    }

    fn close(&self, Chain { mut inputs, types: _, is_distinct }: Chain) -> Result<Rows> {
        if inputs.len() == 1 {
            return Ok(inputs.swap_remove(0));
        }
        let rows = self.union_all(inputs)?;
        if is_distinct { self.distinct(rows) } else { Ok(rows) }
    }

    /// Concatenates relations whose attributes have the same types. The first gives the names.
    pub(crate) fn union_all(&self, inputs: Vec<Rows>) -> Result<Rows> {
        let first = inputs.first().into_iter().flat_map(|first| &first.attributes);
        let attributes: Vec<_> =
            first.map(|own| Attribute { column: self.fresh(&own.name), ..own.clone() }).collect();
        let plans = inputs.into_iter().map(|input| {
            let columns = input.attributes.iter().zip(&attributes);
            let columns = columns.map(|(own, result)| own.value().expr.alias(&result.column.name));
            project(input.plan, columns).map(Arc::new)
        });
        let mut plans = plans.collect::<Result<Vec<_>>>()?;
        let plan = if plans.len() == 1 {
            Arc::unwrap_or_clone(plans.swap_remove(0))
        } else {
            LogicalPlan::Union(Union::try_new_with_loose_types(plans)?)
        };
        Ok(Rows { plan, attributes })
    }

    /// Keeps the rows of `left` that have, or lack, an equal row in `right`. With `is_all`, each
    /// row of `right` matches only one.
    fn matched(&self, left: Rows, right: Rows, kind: JoinType, is_all: bool) -> Result<Rows> {
        let with_keys = |rows: &Rows| {
            let keys =
                rows.attributes.iter().map(|own| Ok(self.cx.collation_key(own.value())?.expr));
            let mut keys = keys.collect::<Result<Vec<Expr>>>()?;
            let mut plan = rows.plan.clone();
            if is_all {
                // Numbering the duplicates on both sides pairs them one to one.
                let mut pending = Pending::default();
                let number = self.row_number(keys.clone(), Vec::new())?;
                keys.push(self.windowed(number, "copy", &mut pending)?.expr);
                plan = pending.provide_windows(plan)?;
            }
            Ok::<_, Error>((Arc::new(plan), keys))
        };
        let (left_plan, left_keys) = with_keys(&left)?;
        let (right_plan, right_keys) = with_keys(&right)?;
        let on = left_keys.into_iter().zip(right_keys).collect();
        let nulls = NullEquality::NullEqualsNull;
        let join =
            Join::try_new(left_plan, right_plan, on, None, kind, JoinConstraint::On, nulls, false)?;
        Rows { plan: LogicalPlan::Join(join), attributes: left.attributes }.trimmed()
    }

    /// Gives both sides the columns of either, in the same order, with NULL for those they lack.
    fn aligned_by_name(&self, left: Rows, right: Rows) -> Result<(Rows, Rows)> {
        let mut all: Vec<Attribute> = Vec::new();
        for own in left.attributes.iter().chain(&right.attributes) {
            if !all.iter().any(|known| delta_log::same_name(&known.name, &own.name)) {
                all.push(own.clone());
            }
        }
        let align = |side: Rows| {
            let value = |wanted: &Attribute| {
                let name = [delta_syntax::ast::Ident::new(&wanted.name)];
                Ok(self
                    .find(&name, &side.attributes)?
                    .map_or_else(Typed::null, |own| own.0.value()))
            };
            let values = all.iter().map(value).collect::<Result<_>>()?;
            self.redefine(Rows { plan: side.plan, attributes: all.clone() }, values)
        };
        Ok((align(left)?, align(right)?))
    }
}
