//! Compiles SQL expressions over a single table row: constraints, generated columns and REPLACE
//! WHERE predicates.

use std::ops::ControlFlow;
use std::sync::Arc;

use arrow::datatypes::{DataType, SchemaRef};
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::simplify::SimplifyContext;
use datafusion::logical_expr::{EmptyRelation, Expr, ExprSchemable, LogicalPlan};
use datafusion::physical_expr::PhysicalExpr;
use datafusion::sql::sqlparser::ast::{SelectItem, SetExpr};
use delta_error::{Error, ErrorClass, Result};
use delta_provider::SqlCompiler;
use delta_syntax::{parse_query, parse_stored_expr, walk_expressions};

use super::output_names::{self, Naming};
use super::{clauses, plan_query, relations};
use crate::state::settings;

/// Compiles a table's constraints and generated columns with Spark's semantics.
#[derive(Debug)]
pub struct SparkCompiler(SessionState);

impl SparkCompiler {
    /// Creates a compiler that uses the functions and the time zone of `state`.
    pub fn new(state: SessionState) -> Self {
        Self(state)
    }

    /// Plans `sql` as an expression over `columns`, with Spark's type rules. The column references
    /// in the result are unqualified.
    pub(crate) fn expr(&self, sql: &str, columns: &DFSchema) -> Result<Expr> {
        let not_of_one_row = || {
            Error::invalid(
                "the expression may use only the values of one row, and no subquery, aggregate, window or random function",
            )
        };
        let parsed = parse_stored_expr(sql)?;
        if walk_expressions(&parsed, |part| {
            if clauses::is_subquery(part) {
                ControlFlow::Break(())
            } else {
                ControlFlow::Continue(())
            }
        })
        .is_break()
        {
            return Err(not_of_one_row());
        }
        let mut query = parse_query("SELECT 0 FROM `\0row`")?;
        if let SetExpr::Select(select) = query.body.as_mut() {
            select.projection = vec![SelectItem::UnnamedExpr(parsed)];
        }
        output_names::name_expressions(&mut query, Naming::Spark);
        let Ok([(key, _)]) = <[_; 1]>::try_from(relations::extract(&mut query, "")?.relations)
        else {
            return Err(not_of_one_row());
        };
        let row = LogicalPlan::EmptyRelation(EmptyRelation {
            produce_one_row: false,
            schema: Arc::new(columns.clone()),
        });
        let plan = delta_spark::analyze(
            plan_query(&self.0, query, vec![(key, row)], false, Naming::Spark)?.plan,
            self.time_zone(),
        )?;
        let LogicalPlan::Projection(mut projection) = plan else { return Err(not_of_one_row()) };
        let expr = projection.expr.pop().filter(|expr| {
            !expr.is_volatile() && matches!(*projection.input, LogicalPlan::SubqueryAlias(_))
        });
        Ok(unnormalize_col(expr.ok_or_else(not_of_one_row)?.unalias()))
    }

    /// Plans `sql` like [`Self::expr`] and casts it to `result`. If `result` is boolean, the
    /// expression must already be boolean or NULL.
    pub(crate) fn typed_expr(
        &self,
        sql: &str,
        columns: &DFSchema,
        result: &DataType,
    ) -> Result<Expr> {
        let expr = self.expr(sql, columns)?;
        let (_, field) = expr.to_field(columns)?;
        if *result == DataType::Boolean
            && !matches!(field.data_type(), DataType::Boolean | DataType::Null)
        {
            return Err(Error::new(
                ErrorClass::DatatypeMismatch,
                format!("it must be true or false, and is {}", delta_spark::type_name(&field)),
            ));
        }
        Ok(delta_spark::cast_to(expr, result, columns)?)
    }
}

impl SqlCompiler for SparkCompiler {
    fn compile(
        &self,
        sql: &str,
        columns: &SchemaRef,
        result: &DataType,
    ) -> datafusion::error::Result<Arc<dyn PhysicalExpr>> {
        let columns = Arc::new(DFSchema::try_from(Arc::clone(columns))?);
        let context = SimplifyContext::builder()
            .with_schema(Arc::clone(&columns))
            .with_config_options(Arc::clone(self.0.config_options()))
            .with_query_execution_start_time(
                self.0
                    .execution_props()
                    .query_execution_start_time
                    .or_else(|| Some(chrono::Utc::now())),
            );
        // Some functions only work once simplified, and file skipping needs folded constants.
        let expr = delta_exec::simplify(self.typed_expr(sql, &columns, result)?, &context.build())?;
        self.0.create_physical_expr(delta_exec::guarded(expr, &columns)?, &columns)
    }

    fn time_zone(&self) -> &str {
        settings::time_zone(&self.0)
    }
}
