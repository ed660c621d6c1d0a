//! Plans casts.
//!
//! `Expr::Cast` is used only where Arrow's result is Spark's, since file skipping and the optimizer
//! see through it. Other casts are calls of a kernel.

mod clock;

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use arrow::datatypes::{Date32Type, TimestampMicrosecondType};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::expr::FieldMetadata;
use datafusion::logical_expr::{Expr, cast};
use delta_error::{Error, ErrorClass, Result};

use crate::convert::cast_kernel::{self, Mode, can_cast, cast_as, no_such_cast};
use crate::expression::{Batch, Context, Kernel, Typed};
use crate::types::{Type, common_type};
use crate::zones::Zone;

pub(crate) const KERNELS: &[Kernel] = &[CAST, TRY_CAST, STORE, DATE_OF];

const CAST: Kernel = Kernel::new("cast", |batch| evaluate(batch, false));
const TRY_CAST: Kernel = Kernel::new("try_cast", |batch| evaluate(batch, true));

/// Casts a timestamp to DATE. Arrow's cast fails for far years, and has no daylight saving after
/// 2099. File skipping knows this kernel by its name.
const DATE_OF: Kernel = Kernel::new("date_of_timestamp", |batch| {
    let times = batch.primitives::<TimestampMicrosecondType>(0)?;
    let zone = Zone::of(times.data_type())?;
    Ok(Arc::new(times.unary::<_, Date32Type>(|time| zone.day(time))))
});

/// Casts its first argument for the table column that its second argument names.
const STORE: Kernel = Kernel::new("store", |batch| {
    let column = batch.constant(1).and_then(|name| name.try_as_str()?).unwrap_or_default();
    let types = [batch.ty(0), batch.result_type()];
    cast_kernel::store(&batch.array(0)?, types, column, batch.time_zone())
});

fn evaluate(batch: &Batch, or_null: bool) -> Result<ArrayRef> {
    let mode = Mode { or_null, zone: batch.time_zone() };
    cast_as(&batch.array(0)?, batch.ty(0), batch.result_type(), mode)
}

impl Typed {
    /// Returns the value of an integer literal that was written as such, and is not the result of a
    /// cast. Beside a decimal, only these count with just the digits that they need.
    pub(crate) fn as_written_integer(&self) -> Option<i64> {
        match self.expr {
            Expr::Literal(ScalarValue::Int16(value), None) => value.map(i64::from),
            Expr::Literal(ScalarValue::Int32(value), None) => value.map(i64::from),
            Expr::Literal(ScalarValue::Int64(value), None) => value,
            _ => None,
        }
    }

    /// Marks an integer literal as the result of an expression, by giving it empty metadata. See
    /// [`Self::as_written_integer`].
    pub(crate) fn computed(mut self) -> Self {
        if let Expr::Literal(_, metadata) = &mut self.expr
            && self.ty.is_integral()
        {
            metadata.get_or_insert_with(FieldMetadata::default);
        }
        self
    }
}

impl Context<'_> {
    /// Plans `CAST(value AS to)` by Spark's ANSI rules.
    ///
    /// # Errors
    /// If Spark has no cast between the two types.
    pub fn cast(&self, value: Typed, to: &Type) -> Result<Typed> {
        self.plan_cast(value, to, false, |value, to| self.kernel(CAST, [value], to))
    }

    /// Plans `TRY_CAST(value AS to)`.
    ///
    /// # Errors
    /// If Spark has no cast between the two types.
    pub fn try_cast(&self, value: Typed, to: &Type) -> Result<Typed> {
        self.plan_cast(value, to, true, |value, to| self.kernel(TRY_CAST, [value], to))
    }

    /// Plans the cast of a value that is written to the table column `column`, which any error
    /// names.
    ///
    /// # Errors
    /// If a value of this type cannot be stored in the column.
    pub fn store(&self, value: Typed, to: &Type, column: &str) -> Result<Typed> {
        if *to == Type::Variant && value.ty.is_string() {
            let message = format!(
                "the column `{column}` is VARIANT, and the value is text. \
                 Write parse_json(..) for JSON, or CAST(.. AS VARIANT) for a string"
            );
            return Err(Error::new(ErrorClass::DatatypeMismatch, message).about(column));
        }
        let call = |value, to| self.kernel(STORE, [value, column.into()], to);
        self.plan_cast(value, to, false, call).map_err(|error| {
            let message = format!("{error}, the type of the column `{column}`");
            error.with_message(message).about(column)
        })
    }

    /// Casts a single value, whose Spark type is the one that its Arrow type stands for.
    ///
    /// # Errors
    /// If there is no such cast, or the value is invalid or out of range for the type `to`.
    pub fn cast_scalar(&self, value: &ScalarValue, to: &Type) -> Result<ScalarValue> {
        let value = self.literal(value, Type::from_arrow(&value.data_type())?)?;
        self.constant(&self.cast(value, to)?)?
            .ok_or_else(|| Error::internal("the cast of a literal is no constant"))
    }

    /// Casts all `values` to their [common type](crate::common_type), and returns that type too.
    /// `what` names them in an error, as in "the arguments of `coalesce`".
    ///
    /// # Errors
    /// If they have no common type.
    pub fn unify(&self, mut values: Vec<Typed>, what: &str) -> Result<(Vec<Typed>, Type)> {
        self.align_collations(&mut values)?;
        let Some(common) = common_type(values.iter().map(|value| &value.ty)) else {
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

    /// Plans a cast in the cheapest way that is exact. `call` plans it as the call of a kernel.
    fn plan_cast(
        &self,
        value: Typed,
        to: &Type,
        or_null: bool,
        call: impl FnOnce(Typed, Type) -> Typed,
    ) -> Result<Typed> {
        if value.ty == *to {
            return Ok(value.computed());
        }
        if value.ty.has_collation() || to.has_collation() {
            let value = Typed::new(value.expr, value.ty.without_collation());
            let plain = self.plan_cast(value, &to.without_collation(), or_null, call)?;
            return Ok(Typed::new(plain.expr, to.clone()));
        }
        // This cast is an extension.
        if matches!((&value.ty, to), (Type::Timestamp | Type::TimestampNtz, Type::Time(_))) {
            let local = self.cast(value, &Type::TimestampNtz)?;
            return self.plan_cast(self.call("to_time", [local])?, to, or_null, call);
        }
        if !can_cast(&value.ty, to) {
            return Err(no_such_cast(&value.ty, to));
        }
        if value.ty.is_string()
            && to.is_datetime()
            && let Ok(Some(text)) = self.constant(&value)
            && let Some(Some(text)) = text.try_as_str()
            && let Some(relative) = self.relative_to_now(text, to)
        {
            return Ok(relative);
        }
        // A literal whose cast fails is left for later, since no row may reach it.
        let mode = Mode { or_null, zone: self.time_zone() };
        if let Some(literal) = value.as_literal()
            && let Ok(converted) = cast_as(&literal.to_array()?, &value.ty, to, mode)
        {
            let converted = ScalarValue::try_from_array(&converted, 0)?;
            return Ok(Typed::literal(converted, to.clone()).computed());
        }
        Ok(if keeps_values(&value.ty, to) {
            Typed::new(value.expr, to.clone())
        } else if value.ty.is_datetime() && *to == Type::Date {
            self.kernel(DATE_OF, [value], Type::Date)
        } else if is_native(&value.ty, to, mode) {
            Typed::new(cast(value.expr, self.arrow(to)), to.clone())
        } else {
            call(value, to.clone())
        })
    }
}

/// Returns whether a cast changes nothing that Arrow holds.
fn keeps_values(from: &Type, to: &Type) -> bool {
    match (from, to) {
        (Type::YearMonth(_, from), Type::YearMonth(_, to))
        | (Type::DayTime(_, from), Type::DayTime(_, to)) => from <= to,
        _ => from.is_string() && to.is_string(),
    }
}

/// Returns whether Arrow's cast gives Spark's result.
fn is_native(from: &Type, to: &Type, Mode { or_null, zone }: Mode) -> bool {
    match (from, to) {
        (Type::Float, Type::Double) => true,
        // Arrow divides by a power of ten, which is accurate only for up to 15 digits.
        (Type::Decimal(precision, _), Type::Double) => *precision <= 15,
        (_, Type::Double) => from.is_integral(),
        (Type::Date, Type::TimestampNtz) => !or_null,
        // In other zones, a clock change may skip midnight, which Arrow cannot convert.
        (Type::Date, Type::Timestamp) => !or_null && zone == "UTC",
        (Type::Decimal(..), _) if to.is_integral() => false,
        _ => from
            .digits()
            .zip(to.digits())
            .is_some_and(|(from, to)| from.0 - from.1 <= to.0 - to.1 && from.1 <= to.1),
    }
}
