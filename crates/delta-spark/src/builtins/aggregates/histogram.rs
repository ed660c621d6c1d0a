//! Ben-Haim and Tom-Tov's streaming histogram, whose bins have no fixed width.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, Float64Array, StructArray};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::doubles::{from_doubles, plain_nan, to_double};
use super::fold::{Aggregator, Fold, Setup, words};
use super::java::Random;
use super::rows::lists;
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["histogram_numeric"],
        signatures: &["histogram_numeric(\
                       expr NUMERIC|DATE|TIMESTAMP|TIMESTAMP_NTZ|YEAR_MONTH|DAY_TIME, nb INT)"],
        doc: "Returns an approximate histogram of at most `nb` bins, each a struct of its center \
              `x` and its height `y`. The closest bins are merged as the rows come, so the result \
              can depend on their order.",
        examples: &[(
            "SELECT histogram_numeric(x, 2) FROM VALUES (2), (4), (30) t(x)",
            "[{3, 2.0}, {30, 1.0}]",
        )],
        body: Body::Build(histogram_numeric),
    }],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[HISTOGRAM];

/// Takes the value and the number of bins.
const HISTOGRAM: Aggregator = Aggregator::of::<Binning>("__histogram_numeric");

/// With Spark's seed, ties are broken as they are there.
const SEED: i64 = 31_183;

fn bins_of(center: Type) -> Type {
    Type::array(Type::structure([("x", center), ("y", Type::Double)]))
}

fn histogram_numeric(mut call: Call) -> Result<Typed> {
    if !matches!(call.constant(1)?, ScalarValue::Int32(Some(2..))) {
        let message = "`histogram_numeric` needs at least 2 bins";
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    }
    let [value, bins] = call.take()?;
    let result = bins_of(value.ty.clone());
    let doubles =
        HISTOGRAM.plan(&call, vec![to_double(&call, value)?, bins], bins_of(Type::Double))?;
    Ok(from_doubles(&call, doubles, result))
}

struct Histogram {
    /// The center and the height of each bin, sorted.
    bins: Vec<[f64; 2]>,
    random: Random,
}

impl Default for Histogram {
    fn default() -> Self {
        Self { bins: Vec::new(), random: Random::new(SEED) }
    }
}

impl Histogram {
    fn insert(&mut self, [center, height]: [f64; 2]) {
        match self.bins.binary_search_by(|[own, _]| own.total_cmp(&center)) {
            Ok(index) => self.bins[index][1] += height,
            Err(index) => self.bins.insert(index, [center, height]),
        }
    }

    /// Merges the closest bins until `limit` are left. Chance decides among equally close ones.
    fn trim(&mut self, limit: usize) {
        while self.bins.len() > limit {
            let gap = |index: usize| self.bins[index + 1][0] - self.bins[index][0];
            let (mut closest, mut ties) = (0, 1.0);
            for index in 1..self.bins.len() - 1 {
                if gap(index) < gap(closest) {
                    (closest, ties) = (index, 1.0);
                } else if gap(index) == gap(closest) {
                    ties += 1.0;
                    if self.random.fraction() <= 1.0 / ties {
                        closest = index;
                    }
                }
            }
            let [right, right_height] = self.bins.remove(closest + 1);
            let [left, left_height] = self.bins[closest];
            let height = left_height + right_height;
            let center = left * (left_height / height) + right / height * right_height;
            self.bins[closest] = [plain_nan(center), height];
        }
    }
}

/// Makes histograms of at most so many bins.
struct Binning(usize);

impl Fold for Binning {
    type Input = Float64Array;
    type State = Histogram;

    fn result(_: &[DataType]) -> DataType {
        bins_of(Type::Double).to_arrow("UTC")
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self(setup.constant::<i32>(0)? as usize))
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Float64Array> {
        Ok(inputs[0].as_primitive::<Float64Type>().clone())
    }

    fn add(&self, histogram: &mut Histogram, values: &Float64Array, row: usize) -> Result<()> {
        // Adding zero turns -0.0 into 0.0.
        histogram.insert([plain_nan(values.value(row) + 0.0), 1.0]);
        histogram.trim(self.0);
        Ok(())
    }

    fn write(&self, histogram: &mut Histogram, bytes: &mut Vec<u8>) -> Result<()> {
        bytes.extend(histogram.bins.as_flattened().iter().flat_map(|own| own.to_le_bytes()));
        Ok(())
    }

    fn merge(&self, histogram: &mut Histogram, bytes: &[u8]) -> Result<()> {
        let numbers: Vec<_> = words(bytes).map(f64::from_le_bytes).collect();
        numbers.as_chunks().0.iter().for_each(|bin| histogram.insert(*bin));
        histogram.trim(self.0);
        Ok(())
    }

    fn finish(&self, states: &mut [Histogram]) -> Result<ArrayRef> {
        let column = |index: usize| -> ArrayRef {
            let bins = states.iter().flat_map(|histogram| &histogram.bins);
            Arc::new(Float64Array::from_iter_values(bins.map(|bin| bin[index])))
        };
        let bins = StructArray::try_from(vec![("x", column(0)), ("y", column(1))])?;
        let lengths = states.iter().map(|own| Some(own.bins.len()).filter(|length| *length > 0));
        lists(Arc::new(bins), &lengths.collect::<Vec<_>>())
    }

    fn heap_size(histogram: &Histogram) -> usize {
        histogram.bins.capacity() * size_of::<[f64; 2]>()
    }
}
