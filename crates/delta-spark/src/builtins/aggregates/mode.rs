//! The most frequent value.

use arrow::array::ArrayRef;
use arrow::datatypes::DataType;
use arrow::row::Rows;
use datafusion::common::ScalarValue;
use delta_error::{Error, ErrorClass, Result};
use foldhash::HashMap;

use super::fold::{Aggregator, Fold, Setup, words};
use super::java::{hash_codes, murmur3};
use super::percentiles::only_key;
use super::picks::flag;
use super::rows::{Codec, pairs, push_part};
use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Statistics",
    kind: Kind::Aggregate,
    kernels: &[],
    functions: &[Function {
        names: &["mode"],
        signatures: &["mode(expr ANY, deterministic BOOLEAN = false)", "mode()"],
        doc: "Returns the most frequent value that is not NULL. Among equally frequent ones, that \
              is the least with `deterministic`, the first with `mode() WITHIN GROUP (ORDER BY \
              ..)`, and otherwise any.",
        examples: &[
            ("SELECT mode(x) FROM VALUES ('p'), ('q'), ('q') t(x)", "q"),
            ("SELECT mode() WITHIN GROUP (ORDER BY x DESC) FROM VALUES (3), (8) t(x)", "8"),
        ],
        body: Body::Build(mode),
    }],
};

pub(super) const AGGREGATORS: &[Aggregator] = &[MODE];

/// Takes the value, and whether the greatest wins a tie rather than the least. NULL lets any win.
const MODE: Aggregator = Aggregator::of::<Mode>("__mode");

fn mode(mut call: Call) -> Result<Typed> {
    call.refuse_null_treatment()?;
    if call.clauses.is_distinct || !(call.args.is_empty() || call.clauses.within_group.is_empty()) {
        let message = "`mode` takes either a value or WITHIN GROUP, and no DISTINCT";
        return Err(Error::new(ErrorClass::InvalidWithinGroupExpression, message));
    }
    let (value, prefers_greatest) = if call.args.is_empty() {
        let key = only_key(&call)?;
        (key.value.clone(), Some(key.is_descending))
    } else {
        let is_deterministic = flag(&mut call, 1)?;
        (call.args.swap_remove(0), is_deterministic.then_some(false))
    };
    let ty = value.ty.clone();
    let ties = Typed::literal(ScalarValue::Boolean(prefers_greatest), Type::Boolean);
    MODE.plan_with_clauses(&call, vec![value, ties], ty)
}

#[derive(Default)]
struct Counts {
    counts: HashMap<Box<[u8]>, u64>,
    bytes: usize,
}

impl Counts {
    fn add(&mut self, value: &[u8], count: u64) {
        if let Some(known) = self.counts.get_mut(value) {
            *known += count;
        } else {
            self.counts.insert(value.into(), count);
            self.bytes += value.len();
        }
    }
}

struct Mode {
    values: Codec,
    prefers_greatest: Option<bool>,
}

impl Mode {
    fn winner<'a>(&self, own: &'a Counts) -> Result<Option<&'a [u8]>> {
        let most = own.counts.values().max();
        let tied = own.counts.iter().filter(|(_, count)| Some(*count) == most);
        let tied: Vec<_> = tied.map(|(value, _)| &value[..]).collect();
        if tied.len() > 1
            && self.prefers_greatest.is_none()
            && let Some(codes) = hash_codes(&self.values.decode(tied.iter().copied().map(Some))?)?
        {
            // Spark takes the first in its hash table, which is at most 70% full.
            let slots = (own.counts.len() * 10).div_ceil(7).next_power_of_two().max(64);
            let slot = |code: i32| murmur3(&code.to_le_bytes(), 0) as usize % slots;
            return Ok(codes.into_iter().map(slot).zip(tied).min().map(|(_, value)| value));
        }
        let tied = tied.into_iter();
        Ok(if self.prefers_greatest == Some(true) { tied.max() } else { tied.min() })
    }
}

impl Fold for Mode {
    type Input = Rows;
    type State = Counts;

    fn result(arguments: &[DataType]) -> DataType {
        arguments[0].clone()
    }

    fn new(setup: &Setup) -> Result<Self> {
        Ok(Self { values: Codec::new(&setup.inputs[0])?, prefers_greatest: setup.constant(0).ok() })
    }

    fn read(&self, inputs: &[ArrayRef]) -> Result<Rows> {
        self.values.encode_keys(&inputs[0])
    }

    fn add(&self, own: &mut Counts, values: &Rows, row: usize) -> Result<()> {
        own.add(values.row(row).data(), 1);
        Ok(())
    }

    fn write(&self, own: &mut Counts, bytes: &mut Vec<u8>) -> Result<()> {
        for (value, count) in &own.counts {
            push_part(bytes, value);
            push_part(bytes, &count.to_le_bytes());
        }
        Ok(())
    }

    fn merge(&self, own: &mut Counts, bytes: &[u8]) -> Result<()> {
        for (value, count) in pairs(bytes) {
            own.add(value, words(count).map(u64::from_le_bytes).sum());
        }
        Ok(())
    }

    fn finish(&self, states: &mut [Counts]) -> Result<ArrayRef> {
        self.values.decode(states.iter().map(|own| self.winner(own)).collect::<Result<Vec<_>>>()?)
    }

    fn heap_size(own: &Counts) -> usize {
        own.bytes + own.counts.capacity() * size_of::<(Box<[u8]>, u64)>()
    }
}
