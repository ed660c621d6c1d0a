//! Compiles SQL expressions over a single table row: constraints, defaults, generated columns and
//! REPLACE WHERE predicates.

use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::cast;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::physical_expr::PhysicalExpr;
use delta_catalog::DEFAULT_SCHEMA;
use delta_error::{Error, ErrorClass, Place, Result};
use delta_provider::SqlCompiler;
use delta_resolver::{Options, resolve_row_expr};
use delta_spark::{Context, Type, Typed, has_old_regex};
use delta_syntax::{parse_old_expr, parse_stored_expr};

use crate::state::settings;

/// Plans `sql`, which is in the form that the log stores, over one row of `columns`. An error has no
/// position, since `sql` is not the statement's text.
pub(crate) fn stored_expr(cx: &Context, sql: &str, columns: &DFSchema) -> Result<Typed> {
    let value = parse_stored_expr(sql)
        .and_then(|expr| resolve_row_expr(cx, &expr, columns, &Options::default()));
    value.map_err(|error| error.at(Place::Unknown))
}

/// Like [`stored_expr`], for an expression that is in the log already. If Spark's rules refuse it,
/// version 0.1.0 may have stored it, and its table must stay writable.
pub(crate) fn logged_expr(cx: &Context, sql: &str, columns: &DFSchema) -> Result<Typed> {
    let by_spark = stored_expr(cx, sql, columns);
    if by_spark.is_ok() && !has_old_regex(sql) {
        return by_spark;
    }
    let options = Options { is_old_view: true, ..Options::default() };
    let resolve = |expr| resolve_row_expr(cx, &expr, columns, &options);
    parse_old_expr(sql).and_then(resolve).or(by_spark)
}

/// Returns `value`, which must be a boolean or NULL, as a boolean. `what` names it in an error.
pub(crate) fn as_condition(cx: &Context, value: Typed, what: &str) -> Result<Typed> {
    if !matches!(value.ty, Type::Boolean | Type::Null) {
        let message = format!("{what} must be true or false, and is {}", value.ty);
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    cx.cast(value, &Type::Boolean)
}

/// Compiles a table's constraints and generated columns with Spark's semantics.
#[derive(Debug)]
pub struct SparkCompiler(SessionState);

impl SparkCompiler {
    /// Creates a compiler that uses the functions and the time zone of `state`.
    pub fn new(state: SessionState) -> Self {
        Self(state)
    }
}

impl SqlCompiler for SparkCompiler {
    fn compile(
        &self,
        sql: &str,
        columns: &SchemaRef,
        result: &DataType,
    ) -> datafusion::error::Result<Arc<dyn PhysicalExpr>> {
        let cx = Context::new(&self.0, DEFAULT_SCHEMA);
        let columns = Arc::new(DFSchema::try_from(Arc::clone(columns))?);
        let value = logged_expr(&cx, sql, &columns)?;
        let Typed { mut expr, ty } = match Type::from_arrow(result)? {
            Type::Boolean => as_condition(&cx, value, "it")?,
            other => cx.cast(value, &other)?,
        };
        if cx.arrow(&ty) != *result {
            expr = cast(expr, result.clone());
        }
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&columns))
            .with_config_options(Arc::clone(self.0.config_options()))
            .with_query_execution_start_time(Some(cx.now()));
        // Some functions only work once simplified, and file skipping needs folded constants.
        let expr = delta_exec::simplify(expr, &context.build())?;
        self.0.create_physical_expr(delta_exec::guarded(expr, &columns)?, &columns)
    }

    fn time_zone(&self) -> &str {
        settings::time_zone(&self.0)
    }
}
