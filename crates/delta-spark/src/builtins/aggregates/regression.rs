//! How two columns of numbers vary together. Rows in which either is NULL do not count.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Float64Type};
use delta_error::{Error, ErrorClass, Result};

use super::counts::count;
use super::doubles::plain_nan;
use super::fold::{Aggregator, Fold, Setup, words};
use super::moments::statistic;
use super::sums::avg;
use crate::expression::{Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};

/// Defines a function of two doubles, with its result for three points.
macro_rules! of_pairs {
    ($name:literal, $doc:literal, $result:literal) => {
        of_pairs!($name, "(y DOUBLE, x DOUBLE) -> DOUBLE", $doc, $result, |call| {
            statistic(call, AGGREGATORS)
        })
    };
    ($name:literal, $signature:literal, $doc:literal, $result:literal, $build:expr) => {
        Function {
            names: &[$name],
            signatures: &[concat!($name, $signature)],
            doc: $doc,
            examples: &[(
                concat!("SELECT ", $name, "(y, x) FROM VALUES (1, 0), (7, 3), (13, 6) t(y, x)"),
                $result,
            )],
            body: Body::Build($build),
        }
    };
}

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[IF_PAIRED],
    functions: &[
        of_pairs!(
            "corr",
            "Returns Pearson's correlation, or NULL for fewer than two pairs. It is an error if \
             `y` or `x` does not vary.",
            "1.0"
        ),
        of_pairs!("covar_pop", "Returns the covariance of a whole population.", "12.0"),
        of_pairs!(
            "covar_samp",
            "Returns the covariance of a sample, or NULL for fewer than two pairs.",
            "18.0"
        ),
        of_pairs!(
            "regr_slope",
            "Returns the slope of the least-squares line, or NULL if `x` does not vary.",
            "2.0"
        ),
        of_pairs!(
            "regr_intercept",
            "Returns `y` of the least-squares line where `x` is 0, or NULL if `x` does not vary.",
            "1.0"
        ),
        of_pairs!(
            "regr_r2",
            "Returns the share of the variance of `y` that the least-squares line explains. That \
             is NULL if `x` does not vary, and otherwise 1 if `y` does not.",
            "1.0"
        ),
        of_pairs!(
            "regr_sxx",
            "Returns the sum of the squared distances of `x` from its mean.",
            "18.0"
        ),
        of_pairs!(
            "regr_syy",
            "Returns the sum of the squared distances of `y` from its mean.",
            "72.0"
        ),
        of_pairs!(
            "regr_sxy",
            "Returns the sum of the products of the distances of `y` and `x` from their means.",
            "36.0"
        ),
        of_pairs!(
            "regr_count",
            "(y NUMERIC, x NUMERIC) -> BIGINT",
            "Returns the number of pairs, which are the rows in which neither argument is NULL.",
            "3",
            count
        ),
        of_pairs!(
            "regr_avgx",
            "(y NUMERIC, x NUMERIC)",
            "Returns the mean of `x` in the rows in which `y` is not NULL.",
            "3.0",
            |call| paired_mean(call, 1)
        ),
        of_pairs!(
            "regr_avgy",
            "(y NUMERIC, x NUMERIC)",
            "Returns the mean of `y` in the rows in which `x` is not NULL.",
            "7.0",
            |call| paired_mean(call, 0)
        ),
    ],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[
    Aggregator::of::<Fit>("__corr"),
    Aggregator::of::<Fit>("__covar_pop"),
    Aggregator::of::<Fit>("__covar_samp"),
    Aggregator::of::<Fit>("__regr_slope"),
    Aggregator::of::<Fit>("__regr_intercept"),
    Aggregator::of::<Fit>("__regr_r2"),
    Aggregator::of::<Fit>("__regr_sxx"),
    Aggregator::of::<Fit>("__regr_syy"),
    Aggregator::of::<Fit>("__regr_sxy"),
];

/// Returns its first argument where the second is not NULL.
const IF_PAIRED: Kernel =
    Kernel::new("if_paired", |batch| Ok(nullif(&batch.array(0)?, &is_null(&batch.array(1)?)?)?));

fn paired_mean(mut call: Call, index: usize) -> Result<Typed> {
    let mut pair = call.take::<2>()?;
    pair.swap(0, index);
    let ty = pair[0].ty.clone();
    call.args = vec![call.cx.kernel(IF_PAIRED, pair, ty)];
    avg(call)
}

/// `xx`, `yy` and `xy` are the sums of those products of the distances from the means.
#[derive(Default)]
struct Moments {
    count: f64,
    mean_x: f64,
    mean_y: f64,
    xx: f64,
    yy: f64,
    xy: f64,
}

impl Moments {
    fn slope(&self) -> Option<f64> {
        (self.xx != 0.0).then(|| self.xy / self.xx)
    }

    fn correlation(&self) -> Result<f64> {
        let spread = (self.xx * self.yy).sqrt();
        if spread == 0.0 {
            return Err(Error::new(
                ErrorClass::DivideByZero,
                "`corr` divides by zero, since an argument does not vary. To get NULL instead, \
                 write try_divide(covar_samp(y, x), stddev(y) * stddev(x))",
            ));
        }
        Ok(self.xy / spread)
    }
}

/// Computes the statistic of a name.
struct Fit {
    name: &'static str,
    /// Whether Spark builds it on the variance, which rounds otherwise than the correlation.
    uses_variance: bool,
}

impl Fold for Fit {
    const INPUTS: usize = 2;
    const HAS_SMALL_STATE: bool = true;
    type Input = [Float64Array; 2];
    type State = Moments;

    fn result(_: &[DataType]) -> DataType {
        DataType::Float64
    }

    fn new(setup: &Setup) -> Result<Self> {
        let name = setup.name;
        let uses_variance =
            matches!(name, "__regr_slope" | "__regr_intercept" | "__regr_sxx" | "__regr_syy");
        Ok(Self { name, uses_variance })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Self::Input> {
        Ok([0, 1].map(|index| inputs[index].as_primitive::<Float64Type>().clone()))
    }

    fn add(&self, own: &mut Moments, [ys, xs]: &Self::Input, row: usize) -> Result<()> {
        let (y, x) = (ys.value(row), xs.value(row));
        let (dy, dx) = (y - own.mean_y, x - own.mean_x);
        own.count += 1.0;
        own.mean_x += dx / own.count;
        own.mean_y += dy / own.count;
        if self.uses_variance {
            own.xx += dx * (dx - dx / own.count);
            own.yy += dy * (dy - dy / own.count);
            own.xy += dx * (y - own.mean_y);
        } else {
            own.xx += dx * (x - own.mean_x);
            own.yy += dy * (y - own.mean_y);
            own.xy += dy * (x - own.mean_x);
        }
        Ok(())
    }

    fn write(&self, own: &mut Moments, bytes: &mut Vec<u8>) -> Result<()> {
        let numbers = [own.count, own.mean_x, own.mean_y, own.xx, own.yy, own.xy];
        bytes.extend(numbers.map(f64::to_le_bytes).as_flattened());
        Ok(())
    }

    fn merge(&self, own: &mut Moments, bytes: &[u8]) -> Result<()> {
        let mut numbers = words(bytes).map(f64::from_le_bytes);
        let [count, mean_x, mean_y, xx, yy, xy] =
            std::array::from_fn(|_| numbers.next().unwrap_or(0.0));
        if own.count == 0.0 {
            *own = Moments { count, mean_x, mean_y, xx, yy, xy };
        } else if count > 0.0 {
            let (dx, dy) = (mean_x - own.mean_x, mean_y - own.mean_y);
            let share = count / (own.count + count);
            let weight = own.count * share;
            own.count += count;
            own.mean_x += dx * share;
            own.mean_y += dy * share;
            own.xx += xx + dx * dx * weight;
            own.yy += yy + dy * dy * weight;
            own.xy += xy + dx * dy * weight;
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Moments]) -> Result<ArrayRef> {
        let results = states.iter().map(|own| {
            let result = match self.name {
                _ if own.count == 0.0 => None,
                "__corr" | "__covar_samp" if own.count == 1.0 => None,
                "__corr" => Some(own.correlation()?),
                "__covar_samp" => Some(own.xy / (own.count - 1.0)),
                "__covar_pop" => Some(own.xy / own.count),
                "__regr_slope" => own.slope(),
                "__regr_intercept" => own.slope().map(|slope| own.mean_y - slope * own.mean_x),
                "__regr_r2" if own.xx == 0.0 => None,
                "__regr_r2" if own.yy == 0.0 => Some(1.0),
                "__regr_r2" => Some(own.xy * own.xy / (own.xx * own.yy)),
                "__regr_sxx" => Some(own.xx),
                "__regr_syy" => Some(own.yy),
                _ => Some(own.xy),
            };
            Ok(result.map(plain_nan))
        });
        Ok(Arc::new(results.collect::<Result<Float64Array>>()?))
    }

    fn heap_size(_: &Moments) -> usize {
        0
    }
}
