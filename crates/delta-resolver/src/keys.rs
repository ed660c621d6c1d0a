//! Checks and prepares the values that rows are grouped, sorted or matched by.

use std::sync::Arc;

use datafusion::logical_expr::{Distinct, LogicalPlan};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Type, Typed};

use crate::resolver::Resolver;
use crate::rows::Rows;

impl Resolver<'_> {
    /// Returns what to group or match by, so that values that are equal in SQL are equal in Arrow.
    /// `usage` ends the sentence "a variant cannot be".
    pub(crate) fn equality_key(&self, value: Typed, usage: &str) -> Result<Typed> {
        let has_no_equality =
            |ty: &Type| matches!(ty, Type::Variant | Type::Geometry(_) | Type::Geography(_));
        if value.ty.contains(&has_no_equality) {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!(
                    "{} cannot be {usage}. Extract the part that you need, and cast it",
                    value.ty
                ),
            ));
        }
        refuse_collated(&value)?;
        Ok(self.cx.with_sorted_maps(value))
    }

    /// Returns what to sort by.
    pub(crate) fn order_key(&self, value: Typed) -> Result<Typed> {
        if !value.ty.is_orderable() {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!(
                    "{} cannot be sorted. Extract the part that you need, and cast it",
                    value.ty
                ),
            ));
        }
        refuse_collated(&value)?;
        Ok(value)
    }

    /// Makes each visible column its own [equality key](Self::equality_key), and drops the others.
    pub(crate) fn as_keys(&self, rows: Rows, usage: &str) -> Result<Rows> {
        let rows = rows.trimmed()?;
        let keys = rows.attributes.iter().map(|own| self.equality_key(own.value(), usage));
        let keys = keys.collect::<Result<Vec<_>>>()?;
        if keys.iter().all(|key| key.expr.try_as_col().is_some()) {
            return Ok(rows);
        }
        self.redefine(rows, keys)
    }

    /// Removes duplicate rows.
    pub(crate) fn distinct(&self, rows: Rows) -> Result<Rows> {
        let Rows { plan, attributes } = self.as_keys(rows, "compared by DISTINCT")?;
        Ok(Rows { plan: LogicalPlan::Distinct(Distinct::All(Arc::new(plan))), attributes })
    }
}

fn refuse_collated(value: &Typed) -> Result<()> {
    if value.ty.contains(&|ty| matches!(ty, Type::Collated(_))) {
        return Err(Error::unsupported("grouping or sorting by a string with a collation"));
    }
    Ok(())
}
