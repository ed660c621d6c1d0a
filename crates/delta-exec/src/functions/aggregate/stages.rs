//! Splits a call of an aggregate function in two, so that a join can stand between the halves.
//!
//! The first half returns the state of each group as a struct, and the second merges such states.

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, StructArray};
use arrow::datatypes::{DataType, FieldRef, Fields, SchemaRef};
use datafusion::common::ScalarValue;
use datafusion::common::utils::take_function_args;
use datafusion::error::Result;
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::{
    Accumulator, AggregateUDFImpl, EmitTo, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::PhysicalExprRef;
use datafusion::physical_expr::aggregate::{AggregateExprBuilder, AggregateFunctionExpr};

type Call = Arc<AggregateFunctionExpr>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Stage {
    /// Takes the call's arguments.
    State,
    /// Takes the results of the first stage, and no FILTER.
    Merge,
}

/// Whether `call` has a small state that does not depend on the order of the rows.
pub(crate) fn has_stages(call: &AggregateFunctionExpr) -> bool {
    let is_small = |states: Vec<FieldRef>| states.iter().all(|own| !own.data_type().is_nested());
    !call.is_distinct()
        && call.order_bys().is_empty()
        && call.groups_accumulator_supported()
        && call.state_fields().is_ok_and(is_small)
}

/// Returns one stage of `call`, with `arguments` on rows of this `schema`.
pub(crate) fn stage_of(
    call: &Call,
    stage: Stage,
    arguments: Vec<PhysicalExprRef>,
    schema: SchemaRef,
) -> Result<Call> {
    let states = call.state_fields()?.into_iter();
    let function = Staged {
        name: format!("{}_{stage:?}", call.fun().name()).to_lowercase(),
        call: Arc::clone(call),
        stage,
        states: states.map(|state| state.as_ref().clone().with_nullable(true)).collect(),
        signature: Signature::variadic_any(Volatility::Immutable),
    };
    let builder = AggregateExprBuilder::new(Arc::new(function.into()), arguments);
    builder.schema(schema).alias(call.name()).build().map(Arc::new)
}

#[derive(Debug, PartialEq)]
struct Staged {
    name: String,
    call: Call,
    stage: Stage,
    states: Fields,
    signature: Signature,
}

impl Eq for Staged {}

impl Hash for Staged {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl Staged {
    fn half<A>(&self, inner: A) -> Box<Half<A>> {
        Box::new(Half { inner, stage: self.stage, states: self.states.clone() })
    }
}

impl AggregateUDFImpl for Staged {
    fn name(&self) -> &str {
        &self.name
    }

    fn signature(&self) -> &Signature {
        &self.signature
    }

    fn return_type(&self, _: &[DataType]) -> Result<DataType> {
        Ok(match self.stage {
            Stage::State => DataType::Struct(self.states.clone()),
            Stage::Merge => self.call.field().data_type().clone(),
        })
    }

    fn is_nullable(&self) -> bool {
        self.stage == Stage::State || self.call.is_nullable()
    }

    fn state_fields(&self, _: StateFieldsArgs) -> Result<Vec<FieldRef>> {
        self.call.state_fields()
    }

    fn accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn Accumulator>> {
        Ok(self.half(self.call.create_accumulator()?))
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(&self, _: AccumulatorArgs) -> Result<Box<dyn GroupsAccumulator>> {
        Ok(self.half(self.call.create_groups_accumulator()?))
    }
}

#[derive(Debug)]
struct Half<A> {
    inner: A,
    stage: Stage,
    states: Fields,
}

impl<A> Half<A> {
    fn packed(&self, states: Vec<ArrayRef>) -> Result<ArrayRef> {
        Ok(Arc::new(StructArray::try_new(self.states.clone(), states, None)?))
    }
}

fn unpacked(values: &[ArrayRef]) -> Result<&[ArrayRef]> {
    let [states] = take_function_args("the merge of states", values)?;
    Ok(states.as_struct().columns())
}

impl Accumulator for Half<Box<dyn Accumulator>> {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        match self.stage {
            Stage::State => self.inner.update_batch(values),
            Stage::Merge => self.inner.merge_batch(unpacked(values)?),
        }
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        if self.stage == Stage::Merge {
            return self.inner.evaluate();
        }
        let states =
            self.inner.state()?.iter().map(ScalarValue::to_array).collect::<Result<_>>()?;
        ScalarValue::try_from_array(&self.packed(states)?, 0)
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        self.inner.state()
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        self.inner.merge_batch(states)
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}

impl GroupsAccumulator for Half<Box<dyn GroupsAccumulator>> {
    fn update_batch(
        &mut self,
        values: &[ArrayRef],
        groups: &[usize],
        filter: Option<&BooleanArray>,
        count: usize,
    ) -> Result<()> {
        match self.stage {
            Stage::State => self.inner.update_batch(values, groups, filter, count),
            Stage::Merge => self.inner.merge_batch(unpacked(values)?, groups, count),
        }
    }

    fn evaluate(&mut self, emit_to: EmitTo) -> Result<ArrayRef> {
        match self.stage {
            Stage::State => self.inner.state(emit_to).and_then(|states| self.packed(states)),
            Stage::Merge => self.inner.evaluate(emit_to),
        }
    }

    fn state(&mut self, emit_to: EmitTo) -> Result<Vec<ArrayRef>> {
        self.inner.state(emit_to)
    }

    fn merge_batch(&mut self, states: &[ArrayRef], groups: &[usize], count: usize) -> Result<()> {
        self.inner.merge_batch(states, groups, count)
    }

    fn convert_to_state(
        &self,
        values: &[ArrayRef],
        filter: Option<&BooleanArray>,
    ) -> Result<Vec<ArrayRef>> {
        match self.stage {
            Stage::State => self.inner.convert_to_state(values, filter),
            Stage::Merge => unpacked(values).map(<[_]>::to_vec),
        }
    }

    fn size(&self) -> usize {
        self.inner.size()
    }
}
