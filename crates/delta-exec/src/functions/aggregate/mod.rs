//! Wraps DataFusion's aggregate functions so that they respect DISTINCT and support every window
//! frame.

mod correlation;
mod distinct;
mod percentile;
mod sliding;
pub(crate) mod stages;

use std::sync::Arc;

use arrow::datatypes::{DataType, FieldRef};
use datafusion::common::ScalarValue;
use datafusion::error::Result;
use datafusion::execution::FunctionRegistry;
use datafusion::functions_aggregate::all_default_aggregate_functions;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::AggregateOrderSensitivity;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, Documentation, GroupsAccumulator, ReversedUDAF,
    Signature,
};

use correlation::{Correlations, Moments};
use distinct::Distinct;
use percentile::{Percentile, Percentiles};
use sliding::Sliding;

/// The names of the sum and the mean of doubles over a frame whose start moves. A dialect registers
/// such functions where DataFusion's, which subtract, will not do. The window operator knows them.
pub const SLIDING_SUM: &str = "__sliding_sum";
/// See [`SLIDING_SUM`].
pub const SLIDING_AVG: &str = "__sliding_avg";

/// Aggregates that are not wrapped: they need no correction here, and the optimizer has rewrites
/// for them.
const NOT_WRAPPED: [&str; 8] =
    ["avg", "count", "first_value", "grouping", "last_value", "max", "min", "sum"];

/// Aggregates that implement DISTINCT themselves, or whose result DISTINCT cannot change.
const WITH_OWN_DISTINCT: [&str; 7] =
    ["approx_distinct", "array_agg", "bit_and", "bit_or", "bool_and", "bool_or", "string_agg"];

/// Name prefixes of the aggregates that have a small state, as [`corrected`] defines it.
const WITH_SMALL_STATE: [&str; 7] = ["bit_", "bool_", "corr", "covar_", "regr_", "stddev", "var"];

/// Aggregates whose own sliding accumulator is used, because it retracts rows exactly. Others
/// cannot retract, or do so by subtraction, which cannot undo a NaN or the precision that was lost
/// to a large value.
const WITH_OWN_SLIDING: [&str; 2] = ["array_agg", "median"];

pub(super) fn register(registry: &mut dyn FunctionRegistry) -> Result<()> {
    for function in all_default_aggregate_functions() {
        if !NOT_WRAPPED.contains(&function.name()) {
            let has_small_state =
                WITH_SMALL_STATE.iter().any(|prefix| function.name().starts_with(prefix));
            registry.register_udaf(corrected(function, has_small_state))?;
        }
    }
    Ok(())
}

/// Wraps an aggregate function so that it respects DISTINCT and supports sliding window frames.
///
/// Long frames are faster with `has_small_state`, which says that the state is small, is not
/// consumed by `Accumulator::state`, and can be merged in any order.
pub fn corrected(function: Arc<AggregateUDF>, has_small_state: bool) -> Arc<AggregateUDF> {
    Arc::new(AggregateUDF::from(Corrected { inner: function, has_small_state }))
}

#[derive(Debug, Clone, PartialEq, Eq, Hash)]
struct Corrected {
    inner: Arc<AggregateUDF>,
    has_small_state: bool,
}

impl Corrected {
    fn needs_distinct(&self, is_distinct: bool) -> bool {
        is_distinct && !WITH_OWN_DISTINCT.contains(&self.name())
    }

    /// Whether this is `array_agg` or `string_agg`, whose result lists the input values in order.
    fn is_list(&self) -> bool {
        matches!(self.name(), "array_agg" | "string_agg")
    }
}

impl AggregateUDFImpl for Corrected {
    fn name(&self) -> &str {
        self.inner.name()
    }

    fn aliases(&self) -> &[String] {
        self.inner.aliases()
    }

    fn signature(&self) -> &Signature {
        self.inner.signature()
    }

    fn coerce_types(&self, types: &[DataType]) -> Result<Vec<DataType>> {
        self.inner.coerce_types(types)
    }

    fn return_type(&self, types: &[DataType]) -> Result<DataType> {
        self.inner.return_type(types)
    }

    fn return_field(&self, fields: &[FieldRef]) -> Result<FieldRef> {
        self.inner.return_field(fields)
    }

    fn is_nullable(&self) -> bool {
        self.inner.is_nullable()
    }

    fn default_value(&self, data_type: &DataType) -> Result<ScalarValue> {
        match self.name() {
            "approx_distinct" | "regr_count" => ScalarValue::new_zero(data_type),
            _ => self.inner.default_value(data_type),
        }
    }

    fn state_fields(&self, args: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        match self.name() {
            _ if self.needs_distinct(args.is_distinct) => Ok(Distinct::state_fields(args.name)),
            "percentile_cont" => Ok(Percentile::state_fields(args.name)),
            _ => self.inner.state_fields(args),
        }
    }

    fn accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(match self.name() {
            _ if self.needs_distinct(args.is_distinct) => {
                let fields = args.expr_fields;
                let inner = self.accumulator(AccumulatorArgs { is_distinct: false, ..args })?;
                Box::new(Distinct::new(inner, fields)?)
            }
            "corr" => Box::new(Moments::default()),
            "percentile_cont" => Box::new(Percentile::new(&args)?),
            _ => self.inner.accumulator(args)?,
        })
    }

    fn groups_accumulator_supported(&self, args: AccumulatorArgs) -> bool {
        // Aggregates whose names start with `__` are not DataFusion's, and take any type.
        let is_untyped = !self.name().starts_with("__")
            && args.expr_fields.iter().any(|field| field.data_type().is_null());
        !is_untyped
            && !self.needs_distinct(args.is_distinct)
            && self.inner.groups_accumulator_supported(args)
    }

    fn create_groups_accumulator(
        &self,
        args: AccumulatorArgs,
    ) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(match self.name() {
            "corr" => Box::new(Correlations::default()),
            "percentile_cont" => Box::new(Percentiles::new(&args)?),
            _ => self.inner.create_groups_accumulator(args)?,
        })
    }

    fn create_sliding_accumulator(&self, args: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        if WITH_OWN_SLIDING.contains(&self.name()) && !args.is_distinct {
            return self.inner.create_sliding_accumulator(args);
        }
        let has_small_state = self.has_small_state && !self.needs_distinct(args.is_distinct);
        Ok(Box::new(Sliding::new(self.clone(), &args, has_small_state)))
    }

    /// `array_agg` and `string_agg` sort their values themselves if the input is in another order.
    fn order_sensitivity(&self) -> AggregateOrderSensitivity {
        if self.is_list() {
            AggregateOrderSensitivity::SoftRequirement
        } else {
            self.inner.order_sensitivity()
        }
    }

    fn with_beneficial_ordering(
        self: Arc<Self>,
        is_ordered: bool,
    ) -> Result<Option<Arc<dyn AggregateUDFImpl>>> {
        let inner = self.inner.as_ref().clone().with_beneficial_ordering(is_ordered)?;
        let has_small_state = self.has_small_state;
        let rewrapped = |inner| Arc::new(Self { inner: Arc::new(inner), has_small_state });
        Ok(Some(inner.map_or(self, rewrapped) as _))
    }

    /// Forbids reversing `array_agg` and `string_agg`. DataFusion reverses a function to share a
    /// sort, but over a window or with DISTINCT the result would then be in reverse order too.
    fn reverse_expr(&self) -> ReversedUDAF {
        if self.is_list() { ReversedUDAF::NotSupported } else { self.inner.reverse_udf() }
    }

    fn supports_null_handling_clause(&self) -> bool {
        self.inner.supports_null_handling_clause()
    }

    fn supports_within_group_clause(&self) -> bool {
        self.inner.supports_within_group_clause()
    }

    fn documentation(&self) -> Option<&Documentation> {
        self.inner.documentation()
    }
}
