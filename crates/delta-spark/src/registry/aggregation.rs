//! Plans calls of aggregate and window functions, with their clauses.

use std::sync::Arc;

use datafusion::logical_expr::expr::{
    AggregateFunction, NullTreatment, WindowFunction, WindowFunctionParams,
};
use datafusion::logical_expr::function::WindowUDFFieldArgs;
use datafusion::logical_expr::{
    AggregateUDF, Expr, SortExpr, WindowFrame, WindowFunctionDefinition, WindowUDF,
};
use delta_error::{Error, ErrorClass, Result};

use super::call::Call;
use crate::expression::Typed;
use crate::types::Type;

/// The clauses of a call beside its arguments.
#[derive(Debug, Default)]
pub struct Clauses {
    /// Whether DISTINCT was given.
    pub is_distinct: bool,
    /// The condition of FILTER.
    pub filter: Option<Expr>,
    /// The keys of ORDER BY inside of the parentheses.
    pub order_by: Vec<SortKey>,
    /// The keys of WITHIN GROUP.
    pub within_group: Vec<SortKey>,
    /// `true` for IGNORE NULLS and `false` for RESPECT NULLS.
    pub ignores_nulls: Option<bool>,
    /// The window after OVER.
    pub window: Option<Window>,
}

/// A value to sort by.
#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    /// The value.
    pub value: Typed,
    /// Whether greater values come first.
    pub is_descending: bool,
    /// Whether NULL comes first.
    pub nulls_first: bool,
}

impl From<SortKey> for SortExpr {
    fn from(key: SortKey) -> Self {
        key.value.expr.sort(!key.is_descending, key.nulls_first)
    }
}

/// The window after OVER.
#[derive(Debug, Clone)]
pub struct Window {
    /// The keys of PARTITION BY.
    pub partition_by: Vec<Expr>,
    /// The keys of ORDER BY.
    pub order_by: Vec<SortExpr>,
    /// The frame, which is the default one unless `has_frame`.
    pub frame: WindowFrame,
    /// Whether the frame was written out.
    pub has_frame: bool,
}

/// What an aggregate function makes of the clauses that only some functions take.
#[derive(Default)]
pub(crate) struct Treatment {
    /// The order in which it sees the rows.
    pub order_by: Vec<SortKey>,
    pub ignores_nulls: Option<bool>,
}

pub(super) fn clause_refused(name: &str, clause: &str) -> Error {
    Error::new(ErrorClass::InvalidSqlSyntax, format!("{clause} is not supported for `{name}`"))
}

fn null_treatment(ignores_nulls: Option<bool>) -> Option<NullTreatment> {
    ignores_nulls.filter(|ignores| *ignores).map(|_| NullTreatment::IgnoreNulls)
}

impl Call<'_> {
    /// Plans `function(arguments)` with the call's DISTINCT, FILTER and OVER. Its result must be an
    /// encoding of `result`. The function must not depend on the order of the rows, so that an
    /// ORDER BY among the arguments means nothing. Fails if the call has any other clause.
    pub(crate) fn aggregate(
        &self,
        function: Arc<AggregateUDF>,
        arguments: Vec<Typed>,
        result: Type,
    ) -> Result<Typed> {
        self.refuse_within_group()?;
        self.refuse_null_treatment()?;
        self.aggregate_with(function, arguments, Treatment::default(), Some(result))
    }

    pub(crate) fn refuse_within_group(&self) -> Result<()> {
        if self.clauses.within_group.is_empty() {
            return Ok(());
        }
        Err(clause_refused(self.name, "WITHIN GROUP"))
    }

    pub(crate) fn refuse_null_treatment(&self) -> Result<()> {
        if self.clauses.ignores_nulls.is_none() {
            return Ok(());
        }
        Err(clause_refused(self.name, "IGNORE NULLS or RESPECT NULLS"))
    }

    /// Like [`Self::aggregate`], for a function that has dealt with the other clauses itself.
    /// Without `result`, the type is that of DataFusion's function.
    pub(crate) fn aggregate_with(
        &self,
        function: Arc<AggregateUDF>,
        arguments: Vec<Typed>,
        treatment: Treatment,
        result: Option<Type>,
    ) -> Result<Typed> {
        let arguments = self.comparable_if_distinct(arguments)?;
        let fields = self.cx.coerced_fields(&arguments, function.as_ref())?;
        let actual = function.return_field(&fields)?;
        let args = self.cx.with_fields(arguments, &fields);
        let expr = self.aggregate_expr(function, args, treatment)?;
        let result = result.map_or_else(|| Type::from_arrow(actual.data_type()), Ok)?;
        Ok(self.cx.adopt(expr, actual.data_type(), result))
    }

    /// With DISTINCT, gives the values that are equal in SQL the same bytes.
    pub(crate) fn comparable_if_distinct(&self, values: Vec<Typed>) -> Result<Vec<Typed>> {
        if !self.clauses.is_distinct {
            return Ok(values);
        }
        if values.iter().any(|value| value.ty.contains(&|ty| *ty == Type::Variant)) {
            let message = "DISTINCT cannot compare variants. Cast them, or use to_json";
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
        Ok(values.into_iter().map(|value| self.cx.with_sorted_maps(value)).collect())
    }

    /// Like [`Self::aggregate_with`], but converts neither the arguments nor the result.
    pub(crate) fn aggregate_expr(
        &self,
        function: Arc<AggregateUDF>,
        args: Vec<Expr>,
        treatment: Treatment,
    ) -> Result<Expr> {
        Ok(match &self.clauses.window {
            Some(_) if !treatment.order_by.is_empty() => {
                let message = format!(
                    "an order of its own together with OVER is not supported for `{}`",
                    self.name
                );
                return Err(Error::new(ErrorClass::InvalidWindowSpecForAggregationFunc, message));
            }
            Some(window) => self.over(function.into(), args, window, treatment.ignores_nulls),
            None => Expr::AggregateFunction(AggregateFunction::new_udf(
                function,
                args,
                self.clauses.is_distinct,
                self.clauses.filter.clone().map(Box::new),
                treatment.order_by.into_iter().map(SortExpr::from).collect(),
                null_treatment(treatment.ignores_nulls),
            )),
        })
    }

    /// Plans `function(arguments) OVER window`. Without `result`, the type is that of DataFusion's
    /// function.
    pub(crate) fn window(
        &self,
        function: Arc<WindowUDF>,
        arguments: Vec<Typed>,
        ignores_nulls: Option<bool>,
        result: Option<Type>,
    ) -> Result<Typed> {
        let window = self.clauses.window.as_ref();
        let window = window.ok_or_else(|| Error::internal("a window function has no window"))?;
        let fields = self.cx.coerced_fields(&arguments, function.as_ref())?;
        let actual = function.field(WindowUDFFieldArgs::new(&fields, self.name))?;
        let args = self.cx.with_fields(arguments, &fields);
        let expr = self.over(function.into(), args, window, ignores_nulls);
        let result = result.map_or_else(|| Type::from_arrow(actual.data_type()), Ok)?;
        Ok(self.cx.adopt(expr, actual.data_type(), result))
    }

    fn over(
        &self,
        fun: WindowFunctionDefinition,
        args: Vec<Expr>,
        window: &Window,
        ignores_nulls: Option<bool>,
    ) -> Expr {
        let params = WindowFunctionParams {
            args,
            partition_by: window.partition_by.clone(),
            order_by: window.order_by.clone(),
            window_frame: window.frame.clone(),
            filter: self.clauses.filter.clone().map(Box::new),
            null_treatment: null_treatment(ignores_nulls),
            distinct: self.clauses.is_distinct,
        };
        WindowFunction { fun, params }.into()
    }
}
