//! Makes a DataFusion aggregate of a [`Fold`], which only says what becomes of one group's rows,
//! or of a [`Columnar`], which keeps all groups together and is faster.
//!
//! The aggregate then works with GROUP BY, DISTINCT, FILTER and any window frame, in two phases,
//! and reports its memory.

mod accumulator;
mod columnar;

use std::hash::{Hash, Hasher};
use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, BooleanArray, RecordBatch, RecordBatchOptions};
use arrow::buffer::NullBuffer;
use arrow::compute::is_not_null;
use arrow::compute::kernels::zip::zip;
use arrow::datatypes::{DataType, Field, FieldRef, Schema};
use datafusion::common::ScalarValue;
use datafusion::error::{DataFusionError, Result as DataFusionResult};
use datafusion::logical_expr::function::{AccumulatorArgs, StateFieldsArgs};
use datafusion::logical_expr::utils::format_state_name;
use datafusion::logical_expr::{
    Accumulator, AggregateUDF, AggregateUDFImpl, GroupsAccumulator, Signature, Volatility,
};
use datafusion::physical_expr::expressions::Literal;
use delta_error::{Error, Result};
use delta_exec::functions::aggregate::corrected;

use self::accumulator::Groups;
use self::columnar::Columns;
pub(super) use self::columnar::{Columnar, each_in_group};
use crate::expression::{Kernel, Typed};
use crate::registry::{Call, Treatment};
use crate::types::Type;

/// An aggregate with its parameters. Its arguments are [`Self::INPUTS`] values of each row, and
/// then constants.
pub(super) trait Fold: Send + Sync + Sized + 'static {
    const INPUTS: usize = 1;
    /// Whether a state has a few bytes, and can be merged in any order.
    const HAS_SMALL_STATE: bool = false;
    /// The inputs of a batch, as [`Self::add`] reads them.
    type Input;
    /// What is known of one group.
    type State: Default + Send + Sync;

    /// Returns the Arrow type of the result, given those of the arguments.
    fn result(arguments: &[DataType]) -> DataType;

    fn new(setup: &Setup) -> Result<Self>;

    fn read(&self, inputs: &[ArrayRef]) -> Result<Self::Input>;

    /// Returns the rows to add. By default, those are the rows in which no input is NULL.
    fn present(&self, inputs: &[ArrayRef]) -> Option<NullBuffer> {
        without_nulls(inputs)
    }

    fn add(&self, state: &mut Self::State, input: &Self::Input, row: usize) -> Result<()>;

    /// Appends a state to `bytes`, for [`Self::merge`] in the same version of this crate.
    fn write(&self, state: &mut Self::State, bytes: &mut Vec<u8>) -> Result<()>;

    /// Adds the rows of a written state, which came after those of `state`.
    fn merge(&self, state: &mut Self::State, bytes: &[u8]) -> Result<()>;

    /// Returns each group's result, in any encoding of its type. More rows may be added later.
    fn finish(&self, states: &mut [Self::State]) -> Result<ArrayRef>;

    /// Returns the bytes that a state has allocated. This runs for each row.
    fn heap_size(state: &Self::State) -> usize;
}

/// Returns the rows in which none of `columns` is NULL, or `None` if that is all of them.
pub(super) fn without_nulls(columns: &[ArrayRef]) -> Option<NullBuffer> {
    let nulls = columns.iter().map(|column| column.logical_nulls());
    nulls.fold(None, |all, own| NullBuffer::union(all.as_ref(), own.as_ref()))
}

/// Returns the rows for which a FILTER is true.
fn passing(filter: Option<&BooleanArray>) -> Option<NullBuffer> {
    filter.map(|filter| match filter.nulls() {
        Some(known) => NullBuffer::new(filter.values() & known.inner()),
        None => NullBuffer::new(filter.values().clone()),
    })
}

/// Splits a written state into the numbers of eight bytes that it consists of.
pub(super) fn words(bytes: &[u8]) -> impl ExactSizeIterator<Item = [u8; 8]> {
    bytes.as_chunks().0.iter().copied()
}

/// What an aggregate knows of its call.
#[derive(Clone)]
pub(super) struct Setup {
    /// The name of its [`Aggregator`].
    pub name: &'static str,
    /// The types of the inputs.
    pub inputs: Vec<DataType>,
    pub constants: Vec<ScalarValue>,
    pub result: DataType,
}

impl Setup {
    /// Returns a constant, which planning has checked.
    pub(super) fn constant<T>(&self, index: usize) -> Result<T>
    where
        T: TryFrom<ScalarValue, Error = DataFusionError>,
    {
        let missing = || Error::internal(format!("`{}` lacks a constant", self.name));
        Ok(self.constants.get(index).ok_or_else(missing)?.clone().try_into()?)
    }
}

/// An aggregate under a name that starts with `__`, and by which workers find it.
#[derive(Debug, Clone, Copy)]
pub(super) struct Aggregator {
    pub name: &'static str,
    inputs: usize,
    has_small_state: bool,
    result: fn(&[DataType]) -> DataType,
    state_types: fn(&[DataType]) -> Vec<DataType>,
    single: fn(&Setup) -> Result<Box<dyn Accumulator>>,
    grouped: fn(&Setup) -> Result<Box<dyn GroupsAccumulator>>,
}

/// Replaces NULL by the constant that is its second argument.
pub(super) const OR_EMPTY: Kernel = Kernel::new("or_empty_result", |batch| {
    let results = batch.array(0)?;
    if results.null_count() == 0 {
        return Ok(results);
    }
    let empty = arrow::array::Scalar::new(batch.value(1).to_array(1)?.slice(0, 1));
    Ok(zip(&is_not_null(&results)?, &results, &empty)?)
});

impl Aggregator {
    pub(super) const fn of<F: Fold>(name: &'static str) -> Self {
        Self {
            name,
            inputs: F::INPUTS,
            has_small_state: F::HAS_SMALL_STATE,
            result: F::result,
            state_types: |_| vec![DataType::LargeBinary],
            single: |setup| Ok(Box::new(Groups::<F>::new(setup, 1)?)),
            grouped: |setup| Ok(Box::new(Groups::<F>::new(setup, 0)?)),
        }
    }

    pub(super) const fn columnar<C: Columnar>(name: &'static str) -> Self {
        Self {
            name,
            inputs: C::INPUTS,
            has_small_state: false,
            result: C::result,
            state_types: C::state_types,
            single: |setup| Ok(Box::new(Columns::<C>::new(setup, 1)?)),
            grouped: |setup| Ok(Box::new(Columns::<C>::new(setup, 0)?)),
        }
    }

    /// Returns the one of `aggregators` whose name is `__` and `name`.
    pub(super) fn named(aggregators: &[Self], name: &str) -> Result<Self> {
        let found = aggregators.iter().find(|own| own.name.strip_prefix("__") == Some(name));
        found.copied().ok_or_else(|| Error::internal(format!("`{name}` has no aggregator")))
    }

    pub(super) fn function(self) -> Arc<AggregateUDF> {
        corrected(Arc::new(self.into()), self.has_small_state)
    }

    /// Plans a call, as [`Call::aggregate`] does.
    pub(super) fn plan(self, call: &Call, arguments: Vec<Typed>, result: Type) -> Result<Typed> {
        call.refuse_within_group()?;
        call.refuse_null_treatment()?;
        self.plan_with_clauses(call, arguments, result)
    }

    /// Plans a call of a function that has dealt with WITHIN GROUP and IGNORE NULLS itself.
    pub(super) fn plan_with_clauses(
        self,
        call: &Call,
        arguments: Vec<Typed>,
        result: Type,
    ) -> Result<Typed> {
        let cx = call.cx;
        let types: Vec<_> = arguments.iter().map(|argument| cx.arrow(&argument.ty)).collect();
        let constants = arguments[self.inputs..].iter().filter_map(Typed::as_literal).cloned();
        let setup = self.setup(types, constants.collect());
        let treatment = Treatment::default();
        let value = call.aggregate_with(self.function(), arguments, treatment, Some(result))?;
        // DataFusion gives NULL for an empty frame or subquery, without asking the accumulator.
        match (self.single)(&setup)?.evaluate() {
            Ok(empty) if !empty.is_null() => {
                let ty = value.ty.clone();
                Ok(cx.kernel(OR_EMPTY, [value, cx.literal(&empty, ty.clone())?], ty))
            }
            _ => Ok(value),
        }
    }

    fn setup(&self, mut types: Vec<DataType>, constants: Vec<ScalarValue>) -> Setup {
        let result = (self.result)(&types);
        types.truncate(self.inputs);
        Setup { name: self.name, inputs: types, constants, result }
    }

    fn setup_of(&self, call: &AccumulatorArgs) -> Result<Setup> {
        let constants = call.exprs.iter().skip(self.inputs).map(|constant| {
            if let Some(literal) = constant.downcast_ref::<Literal>() {
                return Ok(literal.value().clone());
            }
            // With DISTINCT, a float is wrapped in a call that only the optimizer folds.
            let one = RecordBatchOptions::new().with_row_count(Some(1));
            let row = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one)?;
            Ok(ScalarValue::try_from_array(&constant.evaluate(&row)?.into_array(1)?, 0)?)
        });
        let types = call.expr_fields.iter().map(|field| field.data_type().clone());
        Ok(self.setup(types.collect(), constants.collect::<Result<_>>()?))
    }
}

impl PartialEq for Aggregator {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl Eq for Aggregator {}

impl Hash for Aggregator {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

impl AggregateUDFImpl for Aggregator {
    fn name(&self) -> &str {
        self.name
    }

    fn signature(&self) -> &Signature {
        static ANY: LazyLock<Signature> =
            LazyLock::new(|| Signature::variadic_any(Volatility::Immutable));
        &ANY
    }

    fn return_type(&self, types: &[DataType]) -> DataFusionResult<DataType> {
        Ok((self.result)(types))
    }

    fn state_fields(&self, call: StateFieldsArgs) -> DataFusionResult<Vec<FieldRef>> {
        let inputs: Vec<_> = call.input_fields.iter().map(|own| own.data_type().clone()).collect();
        let fields = (self.state_types)(&inputs).into_iter().enumerate().map(|(index, own)| {
            Arc::new(Field::new(format_state_name(call.name, &format!("state{index}")), own, true))
        });
        Ok(fields.collect())
    }

    fn accumulator(&self, call: AccumulatorArgs) -> DataFusionResult<Box<dyn Accumulator>> {
        Ok((self.single)(&self.setup_of(&call)?)?)
    }

    fn groups_accumulator_supported(&self, _: AccumulatorArgs) -> bool {
        true
    }

    fn create_groups_accumulator(
        &self,
        call: AccumulatorArgs,
    ) -> DataFusionResult<Box<dyn GroupsAccumulator>> {
        Ok((self.grouped)(&self.setup_of(&call)?)?)
    }
}
