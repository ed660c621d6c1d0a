//! Approximate percentiles from Greenwald and Khanna's summary, in the variant that Spark uses.

use arrow::array::{ArrayRef, AsArray, Float64Array};
use arrow::datatypes::{DataType, Float64Type};
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};

use super::doubles::{Fractions, from_doubles, plain_nan, to_double};
use super::fold::{Aggregator, Fold, Setup, words};
use super::percentiles::fractions_of;
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["approx_percentile", "percentile_approx"],
        signatures: &["approx_percentile(\
                       expr NUMERIC|DATE|TIMESTAMP|TIMESTAMP_NTZ|YEAR_MONTH|DAY_TIME, \
                       percentage DOUBLE|ARRAY<DOUBLE>, accuracy INTEGRAL = 10000)"],
        doc: "Returns a value that is near `percentage`, from 0 to 1, of the way through the \
              sorted values. Its rank is off by at most the number of values divided by \
              `accuracy`. An array of percentages gives an array.",
        examples: &[(
            "SELECT approx_percentile(x, array(0.5, 0.9)) FROM VALUES (3), (4), (5), (60) t(x)",
            "[4, 60]",
        )],
        body: Body::Build(approx_percentile),
    }],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[SUMMARY];

/// Takes the value, the fractions and the relative error.
const SUMMARY: Aggregator = Aggregator::of::<Summarize>("__approx_percentile");

/// So many values are gathered before they are sorted into the samples.
const MAX_PENDING: usize = 50_000;
/// From so many samples on, they are thinned out.
const MAX_SAMPLES: usize = 10_000;

fn approx_percentile(mut call: Call) -> Result<Typed> {
    call.cast(2, &Type::BigInt)?;
    let ScalarValue::Int64(Some(accuracy @ 1..=0x7fff_ffff)) = call.constant(2)? else {
        let message = format!("the accuracy of `{}` must be from 1 to {}", call.name, i32::MAX);
        return Err(Error::new(ErrorClass::DatatypeMismatch, message));
    };
    let [value, fractions, _] = call.take()?;
    let (fractions, literal) = fractions_of(&call, fractions)?;
    let result = fractions.result(value.ty.clone());
    let arguments = vec![to_double(&call, value)?, literal, (1.0 / accuracy as f64).into()];
    let doubles = SUMMARY.plan(&call, arguments, fractions.result(Type::Double))?;
    Ok(from_doubles(&call, doubles, result))
}

#[derive(Clone, Copy)]
struct Sample {
    value: f64,
    /// How far its least possible rank is above that of the sample before it.
    gap: u64,
    /// How far its greatest possible rank is above its least.
    doubt: u64,
}

#[derive(Default, Clone)]
struct Summary {
    /// Sorted by value.
    samples: Vec<Sample>,
    /// The number of values that the samples stand for.
    count: u64,
    pending: Vec<f64>,
}

impl Summary {
    /// Sorts the pending values into the samples.
    fn absorb(&mut self, error: f64) {
        self.pending.sort_unstable_by(f64::total_cmp);
        let mut earlier = std::mem::take(&mut self.samples).into_iter().peekable();
        self.samples.reserve_exact(earlier.len() + self.pending.len());
        let mut pending = self.pending.drain(..).peekable();
        while let Some(value) = pending.next() {
            self.samples.extend(std::iter::from_fn(|| earlier.next_if(|own| own.value <= value)));
            self.count += 1;
            let is_last = earlier.peek().is_none() && pending.peek().is_none();
            let is_at_end = self.samples.is_empty() || is_last;
            let doubt = if is_at_end { 0 } else { slack(error, self.count) as u64 };
            self.samples.push(Sample { value, gap: 1, doubt });
        }
        self.samples.extend(earlier);
    }

    /// Folds samples into the next greater one as far as the error allows. The least one stays.
    fn compress(&mut self, error: f64) {
        let slack = slack(error, self.count);
        let Some(mut kept) = self.samples.len().checked_sub(1).filter(|last| *last > 0) else {
            return;
        };
        for index in (1..kept).rev() {
            let (sample, next) = (self.samples[index], &mut self.samples[kept]);
            if ((sample.gap + next.gap + next.doubt) as f64) < slack {
                next.gap += sample.gap;
            } else {
                kept -= 1;
                self.samples[kept] = sample;
            }
        }
        self.samples.drain(1..kept);
    }

    fn settle(&mut self, error: f64) {
        if !self.pending.is_empty() {
            self.absorb(error);
            self.compress(error);
        }
    }

    /// Takes in the samples of another summary, which stand for `count` values.
    fn join(&mut self, other: Vec<Sample>, count: u64, error: f64) {
        // A sample between two of the other side's is as doubtful as that side's ranks are.
        let doubts = [count, self.count].map(|count| slack(error, count) as u64);
        let mut sides =
            [std::mem::take(&mut self.samples), other].map(|own| own.into_iter().peekable());
        let mut has_begun = [false; 2];
        while let [Some(left), Some(right)] = sides.each_mut().map(|side| side.peek().copied()) {
            let (side, sample) = if left.value < right.value { (0, left) } else { (1, right) };
            sides[side].next();
            has_begun[side] = true;
            let more = if has_begun[1 - side] { doubts[side] } else { 0 };
            self.samples.push(Sample { doubt: sample.doubt + more, ..sample });
        }
        self.samples.extend(sides.into_iter().flatten());
        self.count += count;
        self.compress(error);
    }

    fn percentile(&self, fraction: f64, error: f64) -> Option<f64> {
        let (first, last) = (self.samples.first()?, self.samples.last()?);
        if fraction <= error || fraction >= 1.0 - error {
            return Some(if fraction <= error { first.value } else { last.value });
        }
        let margin = self.samples.iter().map(|own| own.gap + own.doubt).max()? / 2;
        let rank = (fraction * self.count as f64).ceil() as u64;
        let mut least = 0;
        let found = self.samples.iter().find(|sample| {
            least += sample.gap;
            least + sample.doubt <= rank + margin && rank <= least + margin
        });
        Some(found.unwrap_or(last).value)
    }
}

/// Returns how wide a range of ranks one sample may stand for.
fn slack(error: f64, count: u64) -> f64 {
    2.0 * error * count as f64
}

struct Summarize {
    fractions: Fractions,
    error: f64,
}

impl Summarize {
    fn push(&self, summary: &mut Summary, value: f64) {
        summary.pending.push(value);
        if summary.pending.len() >= MAX_PENDING {
            summary.absorb(self.error);
            if summary.samples.len() >= MAX_SAMPLES {
                summary.compress(self.error);
            }
        }
    }
}

impl Fold for Summarize {
    type Input = Float64Array;
    type State = Summary;

    fn result(arguments: &[DataType]) -> DataType {
        arguments[1].clone()
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { fractions: Fractions::new(&setup.constants[0])?, error: setup.constant(1)? })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Float64Array> {
        Ok(inputs[0].as_primitive::<Float64Type>().clone())
    }

    fn add(&self, summary: &mut Summary, values: &Float64Array, row: usize) -> Result<()> {
        self.push(summary, plain_nan(values.value(row)));
        Ok(())
    }

    fn write(&self, summary: &mut Summary, bytes: &mut Vec<u8>) -> Result<()> {
        summary.settle(self.error);
        for Sample { value, gap, doubt } in &summary.samples {
            bytes.extend([value.to_bits(), *gap, *doubt].map(u64::to_le_bytes).as_flattened());
        }
        Ok(())
    }

    fn merge(&self, summary: &mut Summary, bytes: &[u8]) -> Result<()> {
        let numbers: Vec<_> = words(bytes).map(u64::from_le_bytes).collect();
        let sample =
            |&[value, gap, doubt]: &[u64; 3]| Sample { value: f64::from_bits(value), gap, doubt };
        let samples: Vec<_> = numbers.as_chunks().0.iter().map(sample).collect();
        match (samples.iter().map(|sample| sample.gap).sum(), &samples[..]) {
            (0, _) => {}
            // Where there are many groups, the first phase passes each row on by itself.
            (1, [only]) => self.push(summary, only.value),
            (count, _) if summary.count == 0 => (summary.samples, summary.count) = (samples, count),
            (count, _) => summary.join(samples, count, self.error),
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Summary]) -> Result<ArrayRef> {
        self.fractions.results(states, |summary, results| {
            // A window adds more rows later, which must not find the samples thinned out.
            let mut summary = summary.clone();
            summary.settle(self.error);
            let fractions = self.fractions.values.iter();
            results.extend(fractions.filter_map(|own| summary.percentile(*own, self.error)));
        })
    }

    fn heap_size(summary: &Summary) -> usize {
        summary.samples.capacity() * size_of::<Sample>()
            + summary.pending.capacity() * size_of::<f64>()
    }
}
