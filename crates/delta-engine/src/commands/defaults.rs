//! Validates column defaults, and substitutes them for the keyword DEFAULT.

use datafusion::common::DFSchema;
use datafusion::sql::sqlparser::ast::{Expr, Value};
use delta_error::{Error, Place, Result};
use delta_log::{Field, Schema};
use delta_provider::SqlCompiler;
use delta_syntax::parse_stored_expr;

use crate::bind::{SparkCompiler, check_portable};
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
            delta_spark::store_as(compiler.expr(sql, &none)?, &to, &none, field.name())?;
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
pub(super) fn expand(value: &mut Expr, column: Option<&Field>) -> Result<()> {
    if matches!(value, Expr::Identifier(word) if word.quote_style.is_none() && word.value.eq_ignore_ascii_case("DEFAULT"))
    {
        let default =
            column.and_then(Field::default_expression).map(parse_stored_expr).transpose()?;
        *value =
            default.map_or(Expr::value(Value::Null), |default| Expr::Nested(Box::new(default)));
    }
    Ok(())
}
