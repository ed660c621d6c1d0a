//! Plans casts.

use delta_error::{Error, ErrorClass, Result};

use crate::convert::cast_kernel::{self, Mode};
use crate::expression::{Context, Kernel, Typed};
use crate::types::Type;

pub(crate) const KERNELS: &[Kernel] = &[CAST];

const CAST: Kernel = Kernel::new("cast", |batch| {
    let values = batch.array(0)?;
    let field = arrow::datatypes::Field::new("", values.data_type().clone(), true);
    let to = batch.result_type().to_arrow(batch.time_zone());
    Ok(cast_kernel::cast(&values, &field, &to, Mode { or_null: false, zone: batch.time_zone() })?)
});

impl Context<'_> {
    /// Plans `CAST(value AS to)` by Spark's ANSI rules.
    ///
    /// # Errors
    /// If Spark has no cast between the two types.
    pub fn cast(&self, value: Typed, to: &Type) -> Result<Typed> {
        if value.ty == *to {
            return Ok(value);
        }
        if !cast_kernel::is_allowed(&self.arrow(&value.ty), &self.arrow(to)) {
            let message = format!("{} cannot be cast to {to}", value.ty);
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
        Ok(self.kernel(CAST, [value], to.clone()))
    }

    /// Plans `TRY_CAST(value AS to)`.
    ///
    /// # Errors
    /// If Spark has no cast between the two types.
    pub fn try_cast(&self, value: Typed, to: &Type) -> Result<Typed> {
        self.cast(value, to)
    }

    /// Plans the cast of a value that is written to the table column `column`, which any error
    /// names.
    ///
    /// # Errors
    /// If a value of this type cannot be stored in the column.
    pub fn store(&self, value: Typed, to: &Type, column: &str) -> Result<Typed> {
        self.cast(value, to).map_err(|error| error.about(column))
    }

    /// Casts all `values` to their [common type](crate::common_type), and returns that type too.
    /// `what` names them in an error, as in "the arguments of `coalesce`".
    ///
    /// # Errors
    /// If they have no common type.
    pub fn unify(&self, values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, Type)> {
        let Some(common) = crate::types::common_type(values.iter().map(|value| &value.ty)) else {
            let mut types: Vec<_> = values.iter().map(|value| value.ty.to_string()).collect();
            types.dedup();
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("{what} have no common type: {}. Cast them to one", types.join(", ")),
            ));
        };
        let values = values.into_iter().map(|value| self.cast(value, &common));
        Ok((values.collect::<Result<_>>()?, common))
    }
}
