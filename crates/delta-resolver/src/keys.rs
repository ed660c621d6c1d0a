//! Checks and prepares the values that rows are grouped, sorted or matched by.

use std::sync::Arc;

use datafusion::common::Column;
use datafusion::logical_expr::{Distinct, LogicalPlan};
use delta_error::{Error, ErrorClass, Result};
use delta_spark::{Type, Typed};

use crate::resolver::{Resolver, reclassed};
use crate::rows::Rows;
use crate::scope::{GroupKey, Groups};

impl Resolver<'_> {
    /// Returns what to group or match by, so that values that are equal in SQL are equal in Arrow.
    /// `usage` ends the sentence "a variant cannot be".
    pub(crate) fn equality_key(&self, value: Typed, usage: &str) -> Result<Typed> {
        self.cx.collation_key(self.key_value(value, usage)?)
    }

    /// Like [`Self::equality_key`], for a key that is also shown in the result. It keeps its
    /// collation, which the caller must honour.
    pub(crate) fn key_value(&self, value: Typed, usage: &str) -> Result<Typed> {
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
        Ok(self.cx.with_sorted_maps(value))
    }

    /// Returns what to sort by.
    pub(crate) fn order_key(&self, value: Typed) -> Result<Typed> {
        let is_allowed = self.options.is_old_view && value.ty != Type::Variant;
        if !value.ty.is_orderable() && !is_allowed {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!(
                    "{} cannot be sorted. Extract the part that you need, and cast it",
                    value.ty
                ),
            ));
        }
        self.cx.collation_key(value)
    }

    /// Makes each visible column its own [key](Self::key_value), and drops the others.
    pub(crate) fn as_keys(&self, rows: Rows, usage: &str) -> Result<Rows> {
        let rows = rows.trimmed()?;
        let keys = rows.attributes.iter().map(|own| self.key_value(own.value(), usage));
        let keys = keys.collect::<Result<Vec<_>>>();
        let keys =
            keys.map_err(reclassed(ErrorClass::DatatypeMismatch, ErrorClass::UnsupportedFeature))?;
        if keys.iter().all(|key| key.expr.try_as_col().is_some()) {
            return Ok(rows);
        }
        self.redefine(rows, keys)
    }

    /// Removes duplicate rows.
    pub(crate) fn distinct(&self, rows: Rows) -> Result<Rows> {
        let Rows { plan, mut attributes } = self.as_keys(rows, "compared by DISTINCT")?;
        if attributes.iter().any(|own| own.ty.has_collation()) {
            let mut groups = Groups::default();
            for attribute in &mut attributes {
                let key = self.group_key(attribute.value(), self.fresh(&attribute.name));
                attribute.column = key.column.clone();
                groups.keys.push(key);
            }
            return Rows { plan: self.aggregate(plan, &groups)?, attributes }.trimmed();
        }
        Ok(Rows { plan: LogicalPlan::Distinct(Distinct::All(Arc::new(plan))), attributes })
    }

    /// Returns the key of a GROUP BY whose value `column` holds after aggregating.
    pub(crate) fn group_key(&self, input: Typed, column: Column) -> GroupKey {
        if input.ty.has_collation() {
            return GroupKey {
                input,
                column: self.fresh(&column.name),
                grouped: self.fresh("key"),
            };
        }
        GroupKey { input, grouped: column.clone(), column }
    }
}
