//! Resolves VALUES.

use std::sync::Arc;

use arrow::datatypes::Field;
use datafusion::common::DFSchema;
use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{Expr, LogicalPlan, Values};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{StructField, Type, Typed, common_type};
use delta_syntax::ast::{self, ExprKind};

use crate::resolver::Resolver;
use crate::rows::{Attribute, Rows};
use crate::scope::{Clause, Enclosing, Scope};

/// Returns whether DataFusion's VALUES can compute `cell`, which it does while it plans.
fn needs_no_row(cell: &Typed) -> bool {
    let needs_row = |part: &Expr| {
        Ok(matches!(
            part,
            Expr::OuterReferenceColumn(..)
                | Expr::ScalarSubquery(_)
                | Expr::Exists(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
        ))
    };
    cell.expr.exists(needs_row).is_ok_and(|found| !found)
}

/// Turns each DOUBLE in `common`, the common type of `cells`, into FLOAT if it is only that of
/// integers and FLOAT. That is their common type in VALUES, unlike elsewhere.
fn with_floats(common: Type, cells: &[&Type]) -> Type {
    let inner = |common: Type, position: usize| {
        with_floats(
            common,
            &cells.iter().filter_map(|cell| part(cell, position)).collect::<Vec<_>>(),
        )
    };
    let fits_float = |ty: &&Type| ty.is_integral() || matches!(ty, Type::Float | Type::Null);
    match common {
        Type::Double if cells.iter().all(fits_float) => Type::Float,
        Type::Array(element) => Type::array(inner(*element, 0)),
        Type::Map(key, value) => Type::Map(Box::new(inner(*key, 0)), Box::new(inner(*value, 1))),
        Type::Struct(fields) => {
            let field = |(at, StructField { name, ty })| StructField { name, ty: inner(ty, at) };
            Type::Struct(fields.into_iter().enumerate().map(field).collect())
        }
        other => other,
    }
}

/// Returns the type at `position` inside of an array, a map or a struct.
fn part(ty: &Type, position: usize) -> Option<&Type> {
    match (ty, position) {
        (Type::Array(inner) | Type::Map(inner, _), 0) | (Type::Map(_, inner), 1) => Some(inner),
        (Type::Struct(fields), _) => fields.get(position).map(|field| &field.ty),
        _ => None,
    }
}

impl Resolver<'_> {
    /// Resolves VALUES. A column that has an entry in `stored_as` is cast to that.
    pub(crate) fn values(
        &self,
        rows: &[ast::Expr],
        stored_as: &[Option<StructField>],
        enclosing: Enclosing,
    ) -> Result<Rows> {
        let scope = Scope::new(&[], Clause::Values, enclosing);
        let mut cells: Vec<Vec<Typed>> = Vec::new();
        for row in rows {
            let own = match &row.kind {
                ExprKind::Row(items) => self.exprs(items.iter().map(|item| &item.expr), &scope)?,
                ExprKind::Struct(items) if stored_as.len() != 1 => {
                    self.exprs(items.iter().map(|item| &item.expr), &scope)?
                }
                _ => vec![self.expr(row, &scope)?],
            };
            if let Some(first) = cells.first().filter(|first| first.len() != own.len()) {
                let message = format!(
                    "this row of VALUES has {} values, and the first {}",
                    own.len(),
                    first.len()
                );
                return Err(
                    Error::new(ErrorClass::InvalidInlineTable, message).at(row.span.place())
                );
            }
            cells.push(own);
        }

        let mut attributes = Vec::new();
        for index in 0..cells.first().map_or(0, Vec::len) {
            let stored = stored_as.get(index).and_then(Option::as_ref);
            let types: Vec<_> = cells.iter().map(|row| &row[index].ty).collect();
            let common = || Some(with_floats(common_type(types.iter().copied())?, &types));
            let ty = stored.map(|column| column.ty.clone()).or_else(common).ok_or_else(|| {
                let message =
                    format!("the values in column {} of VALUES have no common type", index + 1);
                Error::new(ErrorClass::InvalidInlineTable, message)
            })?;
            for (row, written) in cells.iter_mut().zip(rows) {
                let cell = std::mem::replace(&mut row[index], Typed::null());
                let span = match &written.kind {
                    ExprKind::Row(items) if let Some(item) = items.get(index) => item.expr.span,
                    _ => written.span,
                };
                row[index] = self.located(span, || match stored {
                    Some(column) => self.cx.store(cell, &ty, &column.name),
                    None => self.cx.cast(cell, &ty),
                })?;
            }
            let name = format!("col{}", index + 1);
            self.made_up_names.borrow_mut().insert(name.clone());
            attributes.push(Attribute::new(&name, self.fresh(&name), ty));
        }

        if !cells.iter().flatten().all(needs_no_row) {
            let single =
                |row| self.redefine(Rows { attributes: attributes.clone(), ..Rows::single() }, row);
            return self.union_all(cells.into_iter().map(single).collect::<Result<_>>()?);
        }
        let fields =
            attributes.iter().map(|own| Field::new(&own.column.name, self.cx.arrow(&own.ty), true));
        let schema = DFSchema::from_unqualified_fields(fields.collect(), Default::default())?;
        let values = cells.into_iter().map(|row| row.into_iter().map(|cell| cell.expr).collect());
        let plan =
            LogicalPlan::Values(Values { schema: Arc::new(schema), values: values.collect() });
        Ok(Rows { plan, attributes })
    }
}
