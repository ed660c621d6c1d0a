//! Exact percentiles, which keep all values of a group.

use arrow::array::{ArrayRef, AsArray, Float64Array, Int64Array};
use arrow::datatypes::{DataType, Float64Type, Int64Type};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::doubles::{self, Fractions, from_doubles, from_ordered_bits, ordered_bits, to_double};
use super::fold::{Aggregator, Fold, Setup, words};
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind, SortKey};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: doubles::KERNELS,
    functions: &[
        Function {
            names: &["median"],
            signatures: &["median(expr NUMERIC|YEAR_MONTH|DAY_TIME)"],
            doc: "Returns the middle value, or the mean of the two in the middle. Numbers give a \
                  DOUBLE.",
            examples: &[("SELECT median(x) FROM VALUES (1), (4), (5), (70) t(x)", "4.5")],
            body: Body::Build(median),
        },
        Function {
            names: &["percentile"],
            signatures: &["percentile(expr NUMERIC|YEAR_MONTH|DAY_TIME, \
                           percentage DOUBLE|ARRAY<DOUBLE>, frequency INTEGRAL = 1)"],
            doc: "Returns the value at `percentage`, from 0 to 1, of the way through the sorted \
                  values, between two of them if need be. An array of percentages gives an array. \
                  Each row counts `frequency` times.",
            examples: &[
                ("SELECT percentile(x, array(0.25, 1)) FROM VALUES (2), (6) t(x)", "[3.0, 6.0]"),
                ("SELECT percentile(x, 0.5, n) FROM VALUES (2, 3), (6, 1) t(x, n)", "2.0"),
            ],
            body: Body::Build(|mut call| {
                call.refuse_within_group()?;
                let [value, fractions, frequency] = call.take()?;
                plan(call, CONTINUOUS, [value, frequency, fractions], false)
            }),
        },
        Function {
            names: &["percentile_cont"],
            signatures: &[
                "percentile_cont(percentage DOUBLE|ARRAY<DOUBLE>)",
                "percentile_cont(expr NUMERIC|YEAR_MONTH|DAY_TIME, \
                 percentage DOUBLE|ARRAY<DOUBLE>)",
            ],
            doc: "Like `percentile`, for the values of WITHIN GROUP (ORDER BY ..).",
            examples: &[(
                "SELECT percentile_cont(0.25) WITHIN GROUP (ORDER BY x DESC) \
                 FROM VALUES (2), (6) t(x)",
                "5.0",
            )],
            body: Body::Build(|call| within_group(call, CONTINUOUS)),
        },
        Function {
            names: &["percentile_disc"],
            signatures: &["percentile_disc(percentage DOUBLE|ARRAY<DOUBLE>)"],
            doc: "Returns the first value of WITHIN GROUP (ORDER BY ..) by which `percentage` of \
                  the values have been passed. Numbers give a DOUBLE.",
            examples: &[(
                "SELECT percentile_disc(0.6) WITHIN GROUP (ORDER BY x) FROM VALUES (2), (6) t(x)",
                "6.0",
            )],
            body: Body::Build(|call| within_group(call, DISCRETE)),
        },
    ],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[CONTINUOUS, DISCRETE];

/// Each takes the value, its frequency or the literal NULL, the fractions, and whether the values
/// descend.
const CONTINUOUS: Aggregator = Aggregator::of::<Percentiles>("__percentile_cont");
const DISCRETE: Aggregator = Aggregator::of::<Percentiles>("__percentile_disc");

fn median(mut call: Call) -> Result<Typed> {
    call.refuse_within_group()?;
    let [value] = call.take()?;
    // DataFusion's `median` can drop rows from a frame. It adds the two middle values, which could
    // overflow if they were floats.
    if value.ty.digits().is_some() && call.clauses.window.is_some() {
        let value = to_double(&call, value)?;
        return call.aggregate(call.cx.datafusion_aggregate("median")?, vec![value], Type::Double);
    }
    plan(call, CONTINUOUS, [value, 1.into(), 0.5.into()], false)
}

/// Returns the one key of the call's WITHIN GROUP.
pub(super) fn only_key<'a>(call: &Call<'a>) -> Result<&'a SortKey> {
    let [key] = &call.clauses.within_group[..] else {
        let message = format!("`{}` needs WITHIN GROUP (ORDER BY ..) with one key", call.name);
        return Err(Error::new(ErrorClass::InvalidWithinGroupExpression, message));
    };
    Ok(key)
}

fn within_group(mut call: Call, aggregator: Aggregator) -> Result<Typed> {
    if call.args.len() == 2 {
        if !call.clauses.within_group.is_empty() {
            let message = format!("with WITHIN GROUP, `{}` takes only the percentage", call.name);
            return Err(Error::new(ErrorClass::WrongNumArgs, message));
        }
        let [value, fractions] = call.take()?;
        return plan(call, aggregator, [value, 1.into(), fractions], false);
    }
    if call.clauses.is_distinct {
        let message = format!("`{}` takes no DISTINCT. Use percentile(DISTINCT ..)", call.name);
        return Err(Error::new(ErrorClass::InvalidWithinGroupExpression, message));
    }
    let key = only_key(&call)?;
    let value = match &key.value.ty {
        Type::Null | Type::String => call.cx.cast(key.value.clone(), &Type::Double)?,
        ty if ty.is_numeric() || ty.is_ansi_interval() => key.value.clone(),
        ty => {
            let message = format!("`{}` needs numbers or intervals, and was given {ty}", call.name);
            return Err(Error::new(ErrorClass::DatatypeMismatch, message));
        }
    };
    let [fractions] = call.take()?;
    plan(call, aggregator, [value, 1.into(), fractions], key.is_descending)
}

/// Evaluates the argument that says which percentiles are wanted, and returns it as a literal too.
pub(super) fn fractions_of(call: &Call, argument: Typed) -> Result<(Fractions, Typed)> {
    let constant = call.cx.constant(&argument)?.unwrap_or(ScalarValue::Null);
    Ok((Fractions::new(&constant)?, Typed::literal(constant, argument.ty)))
}

fn plan(
    call: Call,
    aggregator: Aggregator,
    [value, frequency, fractions]: [Typed; 3],
    is_descending: bool,
) -> Result<Typed> {
    call.refuse_null_treatment()?;
    let (fractions, literal) = fractions_of(&call, fractions)?;
    let result = match value.ty {
        Type::YearMonth(..) => Type::YEAR_TO_MONTH,
        Type::DayTime(..) => Type::DAY_TO_SECOND,
        _ => Type::Double,
    };
    let is_weighted = frequency != Typed::from(1);
    let frequency =
        if is_weighted { call.cx.cast(frequency, &Type::BigInt)? } else { Typed::null() };
    let arguments = vec![to_double(&call, value)?, frequency, literal, is_descending.into()];
    let doubles = aggregator.plan_with_clauses(&call, arguments, fractions.result(Type::Double))?;
    Ok(from_doubles(&call, doubles, fractions.result(result)))
}

struct Percentiles {
    fractions: Fractions,
    is_discrete: bool,
    is_descending: bool,
    is_weighted: bool,
}

#[derive(Default)]
struct Values {
    /// The [`ordered_bits`] of each value, which are faster to compare.
    values: Vec<i64>,
    /// The frequency of each value, or nothing if the call has no frequencies.
    frequencies: Vec<u64>,
}

/// Finds the values with given ranks, without sorting them all.
struct Selection<'a> {
    values: &'a mut [i64],
    /// The last rank that was asked for. No value before it is greater, and none after it is less.
    placed: Option<usize>,
}

impl Selection<'_> {
    fn at(&mut self, rank: usize) -> i64 {
        let range = match self.placed.replace(rank) {
            None => 0..self.values.len(),
            Some(placed) if rank == placed => return self.values[rank],
            Some(placed) if rank < placed => 0..placed,
            Some(placed) => placed + 1..self.values.len(),
        };
        let index = rank - range.start;
        *self.values[range].select_nth_unstable(index).1
    }
}

impl Percentiles {
    /// Returns a percentile of `count` values. `at` gives the value with a rank, from 0.
    fn percentile(&self, fraction: f64, count: u64, mut at: impl FnMut(u64) -> i64) -> f64 {
        let last = count - 1;
        let mut at = |position: f64| {
            let rank = last.min(position as u64);
            from_ordered_bits(at(if self.is_descending { last - rank } else { rank }))
        };
        if self.is_discrete {
            return at((count as f64 * fraction).ceil() - 1.0);
        }
        let position = last as f64 * fraction;
        let (below, above) = (position.floor(), position.ceil());
        let low = at(below);
        let high = if below == above { low } else { at(above) };
        if low == high || below == above {
            return low;
        }
        (above - position) * low + (position - below) * high
    }
}

impl Fold for Percentiles {
    const INPUTS: usize = 2;
    type Input = (Float64Array, Option<Int64Array>);
    type State = Values;

    fn result(arguments: &[DataType]) -> DataType {
        arguments[2].clone()
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self {
            fractions: Fractions::new(&setup.constants[0])?,
            is_discrete: setup.name == DISCRETE.name,
            is_descending: setup.constant(1)?,
            is_weighted: !setup.inputs[1].is_null(),
        })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Self::Input> {
        let frequencies = inputs[1].as_primitive_opt::<Int64Type>().cloned();
        Ok((inputs[0].as_primitive::<Float64Type>().clone(), frequencies))
    }

    fn present(&self, inputs: &[ArrayRef]) -> Option<arrow::buffer::NullBuffer> {
        super::fold::without_nulls(&inputs[..=usize::from(self.is_weighted)])
    }

    #[inline]
    fn add(&self, own: &mut Values, (values, frequencies): &Self::Input, row: usize) -> Result<()> {
        match frequencies.as_ref().map(|frequencies| frequencies.value(row)) {
            None => {}
            Some(0) => return Ok(()),
            Some(frequency) => own.frequencies.push(frequency.try_into().map_err(|_| {
                let message = format!("the frequency {frequency} in `percentile` is negative");
                Error::new(ErrorClass::NegativeValuesInFrequencyExpression, message)
            })?),
        }
        own.values.push(ordered_bits(values.value(row)));
        Ok(())
    }

    fn write(&self, own: &mut Values, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(own.values.iter().flat_map(|value| value.to_le_bytes()));
        bytes.extend(own.frequencies.iter().flat_map(|frequency| frequency.to_le_bytes()));
        Ok(())
    }

    fn merge(&self, own: &mut Values, bytes: &[u8]) -> Result<()> {
        let (values, frequencies) = bytes.split_at(bytes.len() >> usize::from(self.is_weighted));
        own.values.extend(words(values).map(i64::from_le_bytes));
        own.frequencies.extend(words(frequencies).map(u64::from_le_bytes));
        Ok(())
    }

    fn finish(&self, states: &mut [Values]) -> Result<ArrayRef> {
        self.fractions.results(states, |Values { values, frequencies }, results| {
            let fractions = self.fractions.values.iter().copied();
            if self.is_weighted && !values.is_empty() {
                let mut sorted: Vec<_> = values.iter().zip(frequencies.iter().copied()).collect();
                sorted.sort_unstable();
                let mut count = 0_u64;
                for (_, frequency) in &mut sorted {
                    count = count.saturating_add(*frequency);
                    *frequency = count;
                }
                let at = |rank| *sorted[sorted.partition_point(|(_, end)| *end <= rank)].0;
                results.extend(fractions.map(|fraction| self.percentile(fraction, count, at)));
            } else if !values.is_empty() {
                let count = values.len() as u64;
                let mut selection = Selection { values, placed: None };
                let mut at = |rank| selection.at(rank as usize);
                results.extend(fractions.map(|fraction| self.percentile(fraction, count, &mut at)));
            }
        })
    }

    fn heap_size(own: &Values) -> usize {
        (own.values.capacity() + own.frequencies.capacity()) * size_of::<f64>()
    }
}
