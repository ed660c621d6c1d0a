//! The spread and the shape of a column of numbers.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use delta_error::Result;

use super::doubles::plain_nan;
use super::fold::{Aggregator, Fold, Setup, words};
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[
        Function {
            names: &["stddev", "stddev_samp", "std"],
            signatures: &["stddev(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the standard deviation of a sample, or NULL for fewer than two values.",
            examples: &[("SELECT stddev(x) FROM VALUES (2), (5), (8) t(x)", "3.0")],
            body: Body::Build(|call| of_sample(call, STDDEV)),
        },
        Function {
            names: &["stddev_pop"],
            signatures: &["stddev_pop(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the standard deviation of a whole population.",
            examples: &[("SELECT stddev_pop(x) FROM VALUES (2), (8) t(x)", "3.0")],
            body: Body::Build(|call| statistic(call, AGGREGATORS)),
        },
        Function {
            names: &["variance", "var_samp"],
            signatures: &["variance(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the variance of a sample, or NULL for fewer than two values.",
            examples: &[("SELECT variance(x) FROM VALUES (2), (5), (8) t(x)", "9.0")],
            body: Body::Build(|call| of_sample(call, VARIANCE)),
        },
        Function {
            names: &["var_pop"],
            signatures: &["var_pop(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the variance of a whole population.",
            examples: &[("SELECT var_pop(x) FROM VALUES (2), (8) t(x)", "9.0")],
            body: Body::Build(|call| statistic(call, AGGREGATORS)),
        },
        Function {
            names: &["skewness"],
            signatures: &["skewness(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the skewness of a population, which is positive if it has a longer tail \
                  of high values. Returns NULL if all values are equal.",
            examples: &[(
                "SELECT round(skewness(x), 3) FROM VALUES (2), (2), (2), (2), (7) t(x)",
                "1.5",
            )],
            body: Body::Build(|call| statistic(call, AGGREGATORS)),
        },
        Function {
            names: &["kurtosis"],
            signatures: &["kurtosis(expr DOUBLE) -> DOUBLE"],
            doc: "Returns the kurtosis of a population less 3, so that a normal distribution gives \
                  0. Returns NULL if all values are equal.",
            examples: &[("SELECT kurtosis(x) FROM VALUES (2), (8) t(x)", "-2.0")],
            body: Body::Build(|call| statistic(call, AGGREGATORS)),
        },
    ],
};

/// DataFusion's variances round otherwise than Spark's, which shows if the mean is far from zero.
pub(super) const AGGREGATORS: &[Aggregator] = &[
    VARIANCE,
    STDDEV,
    Aggregator::of::<Shape<false>>("__var_pop"),
    Aggregator::of::<Shape<false>>("__stddev_pop"),
    Aggregator::of::<Shape<true>>("__skewness"),
    Aggregator::of::<Shape<true>>("__kurtosis"),
];

const VARIANCE: Aggregator = Aggregator::of::<Shape<false>>("__variance");
const STDDEV: Aggregator = Aggregator::of::<Shape<false>>("__stddev");

fn of_sample(mut call: Call, aggregator: Aggregator) -> Result<Typed> {
    let values = std::mem::take(&mut call.args);
    aggregator.plan(&call, values, Type::Double)
}

/// Plans a call of the one of `aggregators` that has the function's name.
pub(super) fn statistic(mut call: Call, aggregators: &[Aggregator]) -> Result<Typed> {
    let values = std::mem::take(&mut call.args);
    Aggregator::named(aggregators, call.name)?.plan(&call, values, Type::Double)
}

/// `m2`, `m3` and `m4` are the sums of those powers of the distances from the mean.
#[derive(Default, Clone, Copy)]
struct Moments {
    count: f64,
    mean: f64,
    m2: f64,
    m3: f64,
    m4: f64,
}

/// Computes a statistic from the moments. `m3` and `m4` are right only with `IS_HIGHER`.
struct Shape<const IS_HIGHER: bool>(fn(&Moments) -> Option<f64>);

impl<const IS_HIGHER: bool> Fold for Shape<IS_HIGHER> {
    const HAS_SMALL_STATE: bool = true;
    type Input = Float64Array;
    type State = Moments;

    fn result(_: &[DataType]) -> DataType {
        DataType::Float64
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self(match setup.name {
            "__variance" => |own| (own.count > 1.0).then(|| own.m2 / (own.count - 1.0)),
            "__stddev" => |own| (own.count > 1.0).then(|| (own.m2 / (own.count - 1.0)).sqrt()),
            "__var_pop" => |own| Some(own.m2 / own.count),
            "__stddev_pop" => |own| Some((own.m2 / own.count).sqrt()),
            "__skewness" => |own| {
                (own.m2 != 0.0)
                    .then(|| own.count.sqrt() * own.m3 / (own.m2 * own.m2 * own.m2).sqrt())
            },
            _ => |own| (own.m2 != 0.0).then(|| own.count * own.m4 / (own.m2 * own.m2) - 3.0),
        }))
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Float64Array> {
        Ok(inputs[0].as_primitive::<Float64Type>().clone())
    }

    fn add(&self, own: &mut Moments, values: &Float64Array, row: usize) -> Result<()> {
        own.count += 1.0;
        let gap = values.value(row) - own.mean;
        let step = gap / own.count;
        own.mean += step;
        own.m2 += gap * (gap - step);
        if IS_HIGHER {
            let (gap2, step2) = (gap * gap, step * step);
            own.m3 = own.m3 - 3.0 * step * own.m2 + gap * (gap2 - step2);
            own.m4 = own.m4 - 4.0 * step * own.m3 - 6.0 * step2 * own.m2
                + gap * (gap * gap2 - step * step2);
        }
        Ok(())
    }

    fn write(&self, own: &mut Moments, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(
            [own.count, own.mean, own.m2, own.m3, own.m4].map(f64::to_le_bytes).as_flattened(),
        );
        Ok(())
    }

    fn merge(&self, own: &mut Moments, bytes: &[u8]) -> Result<()> {
        let mut numbers = words(bytes).map(f64::from_le_bytes);
        let [count, mean, m2, m3, m4] = std::array::from_fn(|_| numbers.next().unwrap_or(0.0));
        let (a, b) = (*own, Moments { count, mean, m2, m3, m4 });
        if a.count == 0.0 || b.count == 0.0 {
            *own = if a.count == 0.0 { b } else { a };
            return Ok(());
        }
        let (n, m) = (a.count, b.count);
        let gap = b.mean - a.mean;
        let step = gap / (n + m);
        let between = gap * step * n * m;
        *own = Moments {
            count: n + m,
            mean: a.mean + step * m,
            m2: a.m2 + b.m2 + between,
            m3: a.m3 + b.m3 + step * between * (n - m) + 3.0 * step * (n * b.m2 - m * a.m2),
            m4: a.m4
                + b.m4
                + step * step * between * (n * n - n * m + m * m)
                + 6.0 * step * step * (n * n * b.m2 + m * m * a.m2)
                + 4.0 * step * (n * b.m3 - m * a.m3),
        };
        Ok(())
    }

    fn finish(&self, states: &mut [Moments]) -> Result<ArrayRef> {
        let result = |own: &Moments| self.0(own).filter(|_| own.count > 0.0).map(plain_nan);
        Ok(Arc::new(states.iter().map(result).collect::<Float64Array>()))
    }

    fn heap_size(_: &Moments) -> usize {
        0
    }
}
