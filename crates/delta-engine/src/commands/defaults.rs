//! Validates column defaults, and substitutes them for the keyword DEFAULT.

use datafusion::common::DFSchema;
use delta_error::{Error, Place, Result};
use delta_log::{Field, Schema};
use delta_provider::SqlCompiler;
use delta_spark::{Context, Type};
use delta_syntax::ast::{Expr, ExprKind, Literal};
use delta_syntax::{parse_data_type, parse_stored_expr};

use super::stored_types::type_of;
use crate::bind::{SparkCompiler, check_portable, logged_expr, stored_expr};
use crate::state::StatementContext;

/// Fails unless each column default evaluates to the column's type and is also allowed by Spark.
pub(super) fn check(context: &StatementContext, schema: &Schema) -> Result<()> {
    for (field, sql) in
        schema.fields().iter().filter_map(|field| Some((field, field.default_expression()?)))
    {
        let evaluate = || {
            let compiler = SparkCompiler::new(context.state().clone());
            let none = DFSchema::empty();
            let to = field.data_type().to_arrow(context.time_zone());
            let cx = context.spark();
            cx.store(stored_expr(&cx, sql, &none)?, &type_of(field.data_type())?, field.name())?;
            check_portable(sql, false)?;
            let one_row = arrow::array::RecordBatchOptions::new().with_row_count(Some(1));
            let row = arrow::array::RecordBatch::try_new_with_options(
                none.inner().clone(),
                Vec::new(),
                &one_row,
            )?;
            Ok(compiler.compile(sql, none.inner(), &to)?.evaluate(&row).map(drop)?)
        };
        evaluate().map_err(|error: Error| {
            error
                .with_advice(&format!(
                    "This is in the default of `{}`, which can use no column",
                    field.name()
                ))
                .at(Place::Unknown)
        })?;
    }
    Ok(())
}

/// If `value` is the keyword DEFAULT, replaces it with the column's default, or else with NULL. For
/// a NULL, the writer computes the value of a generated or identity column.
pub(super) fn expand(
    context: &StatementContext,
    value: &mut Expr,
    column: Option<&Field>,
) -> Result<()> {
    if !value.is_default_keyword() {
        return Ok(());
    }
    value.kind = match column.and_then(|field| Some((field, field.default_expression()?))) {
        Some((field, sql)) => default_value(&context.spark(), field, sql)?.kind,
        None => ExprKind::Literal(Literal::Null),
    };
    Ok(())
}

/// Returns `sql`, the default of `field`, as an expression that a statement can have.
fn default_value(cx: &Context, field: &Field, sql: &str) -> Result<Expr> {
    let none = DFSchema::empty();
    // A fault is reported here, where it gets no position from the default's own text.
    let Err(error) = stored_expr(cx, sql, &none) else { return parse_stored_expr(sql) };
    // A statement cannot have a form of version 0.1.0, so it gets the value's text.
    let ty = type_of(field.data_type())?;
    let value = logged_expr(cx, sql, &none).ok().filter(|_| ty.is_atomic() && ty != Type::Binary);
    let text = cx.constant(&cx.cast(cx.cast(value.ok_or(error)?, &ty)?, &Type::String)?)?;
    let text = text.as_ref().and_then(|text| text.try_as_str()?);
    let value = text.map_or_else(|| ExprKind::Literal(Literal::Null).into(), Expr::text);
    Ok(value.cast(parse_data_type(&ty.to_string())?))
}
