//! What planning an expression needs to know of its session and statement.

use std::cell::Cell;
use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use chrono::{DateTime, Utc};
use datafusion::common::tree_node::TreeNode;
use datafusion::common::{DFSchema, ScalarValue};
use datafusion::execution::SessionState;
use datafusion::logical_expr::expr::ScalarFunction;
use datafusion::logical_expr::type_coercion::functions::{UDFCoercionExt, fields_with_udf};
use datafusion::logical_expr::{AggregateUDF, Expr, ReturnFieldArgs, ScalarUDF, cast};
use delta_error::{Error, ErrorClass, Result};
use delta_syntax::ast::Span;

use super::Typed;
use super::conform::{CONFORM, conform, single_value};
use super::kernel::{Kernel, KernelCall};
use crate::types::Type;

/// The session and statement that expressions are planned for.
pub struct Context<'a> {
    state: &'a SessionState,
    catalog: &'a str,
    schema: &'a str,
    start_time: DateTime<Utc>,
    has_read_clock: Cell<bool>,
    last_id: Cell<usize>,
    /// The text of the expression being planned.
    span: Cell<Span>,
    /// The number of variables that the enclosing calls of [`Self::share`] have bound.
    pub(crate) shared_values: Cell<usize>,
}

impl<'a> Context<'a> {
    /// Creates a context with the time zone, start time and DataFusion functions of `state`.
    /// `schema` is the name of the session's current schema.
    pub fn new(state: &'a SessionState, schema: &'a str) -> Self {
        let start_time = state.execution_props().query_execution_start_time;
        Self {
            state,
            catalog: "spark_catalog",
            schema,
            start_time: start_time.unwrap_or_else(Utc::now),
            has_read_clock: Cell::new(false),
            last_id: Cell::new(0),
            span: Cell::default(),
            shared_values: Cell::new(0),
        }
    }

    /// Returns DataFusion's state of the session.
    pub fn state(&self) -> &'a SessionState {
        self.state
    }

    /// Sets the name of the session's current catalog, if that is not the warehouse itself.
    #[must_use]
    pub fn in_catalog(self, catalog: &'a str) -> Self {
        Self { catalog, ..self }
    }

    /// Returns the name of the session's current catalog.
    pub fn catalog(&self) -> &'a str {
        self.catalog
    }

    /// Returns the name of the session's current schema.
    pub fn schema(&self) -> &'a str {
        self.schema
    }

    /// Returns the session's time zone.
    pub fn time_zone(&self) -> &'a str {
        self.state.config_options().execution.time_zone.as_deref().unwrap_or("UTC")
    }

    /// Returns the time at which the statement started, and notes that its plan depends on that.
    pub fn now(&self) -> DateTime<Utc> {
        self.has_read_clock.set(true);
        self.start_time
    }

    /// Returns whether anything that was planned depends on [`Self::now`].
    pub fn has_read_clock(&self) -> bool {
        self.has_read_clock.get()
    }

    /// Returns a number that this context has not returned before, to make a name unique.
    pub fn next_id(&self) -> usize {
        self.last_id.update(|id| id + 1);
        self.last_id.get()
    }

    /// Makes [`Self::next_id`] continue after `id`, for a plan that gets parts from several contexts.
    #[must_use]
    pub fn after_id(self, id: usize) -> Self {
        Self { last_id: Cell::new(id), ..self }
    }

    /// Calls `plan`. If a function that it plans fails while it runs, the error has this `span`.
    pub fn at<T>(&self, span: Span, plan: impl FnOnce() -> T) -> T {
        let outer = self.span.replace(span);
        let planned = plan();
        self.span.set(outer);
        planned
    }

    /// Returns the Arrow type of an expression of the type `ty`.
    pub fn arrow(&self, ty: &Type) -> DataType {
        ty.to_arrow(self.time_zone())
    }

    /// Returns NULL of the type `ty`.
    ///
    /// # Errors
    /// If DataFusion has no literal of that type.
    pub fn null(&self, ty: Type) -> Result<Typed> {
        Ok(Typed::literal(ScalarValue::try_from(self.arrow(&ty))?, ty))
    }

    /// Returns `value` as a literal of the type `ty`, of whose encodings it may have any.
    ///
    /// # Errors
    /// If the value is not of that type.
    pub fn literal(&self, value: &ScalarValue, ty: Type) -> Result<Typed> {
        let value = conform(&value.to_array()?, &self.arrow(&ty))?;
        Ok(Typed::literal(single_value(&value)?, ty))
    }

    /// Gives the type `ty` to an expression that has the Arrow type `actual`, which holds the same
    /// values but may be another encoding of them.
    pub fn adopt(&self, expr: Expr, actual: &DataType, ty: Type) -> Typed {
        let wanted = self.arrow(&ty);
        if *actual == wanted {
            Typed::new(expr, ty)
        } else if wanted.is_nested() || wanted.is_temporal() || wanted.is_null() {
            self.kernel(CONFORM, [Typed::new(expr, ty.clone())], ty)
        } else {
            // The optimizer sees through its own cast, so statistics can answer a comparison.
            Typed::new(cast(expr, wanted), ty)
        }
    }

    /// Plans a call of `kernel`, whose result has the type `result`.
    pub(crate) fn kernel(
        &self,
        kernel: Kernel,
        arguments: impl IntoIterator<Item = Typed>,
        result: Type,
    ) -> Typed {
        let (args, types) = arguments.into_iter().map(|own| (own.expr, own.ty)).unzip();
        let func = Arc::new(kernel.function(
            KernelCall {
                name: kernel.name.to_owned(),
                arguments: types,
                result: result.clone(),
                time_zone: self.time_zone().to_owned(),
            },
            self.span.get(),
        ));
        Typed::new(Expr::ScalarFunction(ScalarFunction { func, args }), result)
    }

    /// Plans a call of DataFusion's scalar function `name`, as `delta-exec` has corrected it. Its
    /// result must be an encoding of `result`, or an integer of another width.
    pub(crate) fn datafusion(
        &self,
        name: &str,
        arguments: impl IntoIterator<Item = Typed>,
        result: Type,
    ) -> Result<Typed> {
        let function = self.state.scalar_functions().get(name);
        let function = function.ok_or_else(|| Error::internal(format!("`{name}` is missing")))?;
        let (expr, actual) = self.foreign(Arc::clone(function), arguments)?;
        Ok(self.with_null_fields(self.with_plain_nan(self.adopt(expr, &actual, result))))
    }

    /// Makes the fields of any NULL struct that `value` gives NULL, as the call of any kernel does.
    /// DataFusion's functions and its CASE may leave values there, which `get_field` would read.
    pub(crate) fn with_null_fields(&self, value: Typed) -> Typed {
        let ty = value.ty.clone();
        if matches!(ty, Type::Struct(_)) { self.kernel(CONFORM, [value], ty) } else { value }
    }

    /// Clears the sign of any NaN that `value` gives, as the call of any kernel does.
    pub(crate) fn with_plain_nan(&self, value: Typed) -> Typed {
        let ty = value.ty.clone();
        if ty.is_floating() { self.kernel(CONFORM, [value], ty) } else { value }
    }

    /// Returns DataFusion's aggregate function `name`, as `delta-exec` has corrected it.
    pub(crate) fn datafusion_aggregate(&self, name: &str) -> Result<Arc<AggregateUDF>> {
        let function = self.state.aggregate_functions().get(name).cloned();
        function.ok_or_else(|| Error::internal(format!("`{name}` is missing")))
    }

    /// Plans a call of a function that follows DataFusion's rules for the types of its arguments.
    /// Returns the call and its Arrow type, for [`Self::adopt`].
    pub(crate) fn foreign(
        &self,
        func: Arc<ScalarUDF>,
        arguments: impl IntoIterator<Item = Typed>,
    ) -> Result<(Expr, DataType)> {
        let arguments: Vec<_> = arguments.into_iter().collect();
        let fields = self.coerced_fields(&arguments, func.as_ref())?;
        let args = self.with_fields(arguments, &fields);
        let constants: Vec<_> = args.iter().map(Expr::as_literal).collect();
        let result = func.return_field_from_args(ReturnFieldArgs {
            arg_fields: &fields,
            scalar_arguments: &constants,
        })?;
        Ok((Expr::ScalarFunction(ScalarFunction { func, args }), result.data_type().clone()))
    }

    /// Returns the Arrow fields as which one of DataFusion's functions takes `arguments`.
    pub(crate) fn coerced_fields(
        &self,
        arguments: &[Typed],
        function: &impl UDFCoercionExt,
    ) -> Result<Vec<FieldRef>> {
        fields_with_udf(&self.fields(arguments), function).map_err(|error| {
            let error = Error::from(error);
            if !matches!(error.class(), ErrorClass::InvalidStatement | ErrorClass::InternalError) {
                return error;
            }
            let types: Vec<_> = arguments.iter().map(|own| own.ty.to_string()).collect();
            let message = format!("`{}` does not take ({})", function.name(), types.join(", "));
            Error::new(ErrorClass::DatatypeMismatch, message)
        })
    }

    /// Returns the Arrow fields that DataFusion sees for `values`.
    pub(crate) fn fields(&self, values: &[Typed]) -> Vec<FieldRef> {
        values.iter().map(|value| Arc::new(Field::new("", self.arrow(&value.ty), true))).collect()
    }

    /// Converts `values` to the types of `fields` by Arrow's cast.
    pub(crate) fn with_fields(&self, values: Vec<Typed>, fields: &[FieldRef]) -> Vec<Expr> {
        let convert = |(value, field): (Typed, &FieldRef)| {
            let to = field.data_type();
            match value.as_literal().map(|literal| literal.cast_to(to)) {
                _ if self.arrow(&value.ty) == *to => value.expr,
                Some(Ok(literal)) => Expr::Literal(literal, None),
                _ => cast(value.expr, to.clone()),
            }
        };
        values.into_iter().zip(fields).map(convert).collect()
    }

    /// Evaluates `value` if it is the same for all rows, which Spark calls foldable.
    ///
    /// # Errors
    /// If evaluating it fails.
    pub fn constant(&self, value: &Typed) -> Result<Option<ScalarValue>> {
        if let Some(literal) = value.as_literal() {
            return Ok(Some(literal.clone()));
        }
        if !is_constant(&value.expr)? {
            return Ok(None);
        }
        let schema = Arc::new(DFSchema::empty());
        let context = datafusion::logical_expr::simplify::SimplifyContext::builder()
            .with_schema(Arc::clone(&schema))
            .with_config_options(Arc::clone(self.state.config_options()))
            .with_query_execution_start_time(Some(self.start_time));
        // Some of DataFusion's functions work only once they are simplified.
        let expr = delta_exec::simplify(value.expr.clone(), &context.build())?;
        let expr = self.state.create_physical_expr(delta_exec::guarded(expr, &schema)?, &schema)?;
        let options = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &options)?;
        let result = conform(&expr.evaluate(&row)?.into_array(1)?, &self.arrow(&value.ty))?;
        Ok(Some(single_value(&result)?))
    }
}

fn is_constant(expr: &Expr) -> Result<bool> {
    let mut bound = Vec::new();
    let varies = expr.exists(|part| {
        Ok(match part {
            Expr::Lambda(lambda) => {
                bound.extend(lambda.params.iter().cloned());
                false
            }
            Expr::LambdaVariable(variable) => !bound.contains(&variable.name),
            Expr::Column(_)
            | Expr::OuterReferenceColumn(..)
            | Expr::AggregateFunction(_)
            | Expr::WindowFunction(_)
            | Expr::ScalarSubquery(_)
            | Expr::Exists(_)
            | Expr::InSubquery(_)
            | Expr::SetComparison(_) => true,
            _ => part.is_volatile_node(),
        })
    })?;
    Ok(!varies)
}
