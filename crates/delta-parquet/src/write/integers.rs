//! Encodes the values of a column that is stored as INT32 or INT64.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::{Bounds, PageValues, Values, is_worth_a_dictionary, merge_bounds, packed_size};

type Append = fn(&dyn Array, &mut Vec<i64>);

pub(super) struct Integers {
    append: Append,
    /// Whether the physical type is INT64 rather than INT32.
    is_wide: bool,
    page: Vec<i64>,
    page_bounds: Option<(i64, i64)>,
    bounds: Option<(i64, i64)>,
    /// Maps each value to its dictionary index, or is `None` if no dictionary is in use. While a
    /// dictionary is in use, `indices` holds the index of each value in `page`.
    lookup: Option<foldhash::HashMap<i64, u32>>,
    entries: Vec<i64>,
    indices: Vec<u32>,
    known: Known,
}

/// The indices of the values in a range, so that each of those is hashed only once.
#[derive(Default)]
struct Known {
    first: i64,
    /// [`Self::UNKNOWN`] for a value that was not looked up yet.
    indices: Vec<u32>,
    /// How many values were looked up since the range last changed.
    uses: usize,
}

impl Known {
    const UNKNOWN: u32 = u32::MAX;
    /// A longer array would not stay in the cache.
    const MAX_LENGTH: usize = 1 << 18;
    /// Clearing this many entries costs less than hashing one value.
    const ENTRIES_PER_USE: usize = 8;

    /// Returns whether the range has `count` values from `min` to `max`, and moves it if that pays.
    fn covers(&mut self, (min, max): (i64, i64), count: usize) -> bool {
        self.uses += count;
        if min >= self.first && max.abs_diff(self.first) < self.indices.len() as u64 {
            return true;
        }
        // Later values may lie a little further out.
        let margin = max.abs_diff(min) / 8;
        let length = max.abs_diff(min).saturating_add(2 * margin + 1);
        if length > Self::MAX_LENGTH.min(self.uses * Self::ENTRIES_PER_USE) as u64 {
            return false;
        }
        self.first = min.saturating_sub_unsigned(margin);
        self.indices.clear();
        self.indices.resize(length as usize, Self::UNKNOWN);
        self.uses = 0;
        true
    }
}

fn append<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, page: &mut Vec<i64>) {
    let array = array.as_primitive::<T>();
    // The cast loses nothing: a decimal is stored as INT32 or INT64 only if it has at most 18
    // digits.
    let narrow = |value: T::Native| Into::<i128>::into(value) as i64;
    match array.nulls().filter(|nulls| nulls.null_count() > 0) {
        None => page.extend(array.values().iter().copied().map(narrow)),
        Some(nulls) => page.extend(nulls.valid_indices().map(|row| narrow(array.value(row)))),
    }
}

impl Integers {
    pub(super) fn new(data_type: &DataType, is_wide: bool, uses_dictionary: bool) -> Option<Self> {
        let append: Append = match data_type {
            DataType::Int8 => append::<Int8Type>,
            DataType::Int16 => append::<Int16Type>,
            DataType::Int32 => append::<Int32Type>,
            DataType::Int64 => append::<Int64Type>,
            DataType::Date32 => append::<Date32Type>,
            DataType::Timestamp(TimeUnit::Microsecond, _) => append::<TimestampMicrosecondType>,
            DataType::Decimal128(..) => append::<Decimal128Type>,
            _ => return None,
        };
        Some(Self {
            append,
            is_wide,
            page: Vec::new(),
            page_bounds: None,
            bounds: None,
            lookup: uses_dictionary.then(Default::default),
            entries: Vec::new(),
            indices: Vec::new(),
            known: Known::default(),
        })
    }

    fn width(&self) -> usize {
        if self.is_wide { 8 } else { 4 }
    }

    fn plain(&self, values: &[i64]) -> Vec<u8> {
        if self.is_wide {
            values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().into_flattened()
        } else {
            values
                .iter()
                .map(|value| (*value as i32).to_le_bytes())
                .collect::<Vec<_>>()
                .into_flattened()
        }
    }

    /// Appends the dictionary index of each value in `page[start..]` to `indices`. The values must
    /// lie within `bounds`.
    fn look_up(&mut self, start: usize, bounds: (i64, i64)) {
        let Self { page, entries, indices, known, lookup: Some(lookup), .. } = self else { return };
        let values = &page[start..];
        let mut index_of = |value: i64| {
            *lookup.entry(value).or_insert_with(|| {
                entries.push(value);
                entries.len() as u32 - 1
            })
        };
        if !known.covers(bounds, values.len()) {
            return indices.extend(values.iter().map(|value| index_of(*value)));
        }
        indices.extend(values.iter().map(|value| {
            let index = &mut known.indices[value.abs_diff(known.first) as usize];
            if *index == Known::UNKNOWN {
                *index = index_of(*value);
            }
            *index
        }));
    }
}

impl Values for Integers {
    fn push(&mut self, array: &dyn Array) -> usize {
        let start = self.page.len();
        (self.append)(array, &mut self.page);
        let values = self.page[start..].iter().map(|value| (*value, *value));
        if let Some(bounds) = values.reduce(|one, other| (one.0.min(other.0), one.1.max(other.1))) {
            self.page_bounds = merge_bounds(self.page_bounds, Some(bounds));
            self.look_up(start, bounds);
        }
        array.len()
    }

    fn end_page(&mut self) -> (PageValues, Option<Bounds>) {
        let bounds = self.page_bounds.take();
        let is_first = self.bounds.is_none();
        self.bounds = merge_bounds(self.bounds, bounds);
        if is_first && !is_worth_a_dictionary(self.entries.len(), self.page.len()) {
            (self.lookup, self.entries, self.indices) = (None, Vec::new(), Vec::new());
        }
        if self.entries.len() * self.width() >= super::PAGE_BYTES {
            self.lookup = None;
        }
        let values = if self.indices.is_empty() {
            PageValues::Plain(self.plain(&self.page))
        } else {
            PageValues::Indices(std::mem::take(&mut self.indices))
        };
        self.page.clear();
        (values, bounds.map(|(min, max)| (self.plain(&[min]), self.plain(&[max]))))
    }

    fn dictionary(&mut self) -> (Vec<u8>, usize) {
        (self.plain(&self.entries), self.entries.len())
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        fn of<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (min, max) = bounds.unzip();
            ValueStatistics::new(min, max, None, Some(nulls), false)
                .with_backwards_compatible_min_max(true)
        }
        if self.is_wide {
            of(self.bounds, nulls).into()
        } else {
            of(self.bounds.map(|(min, max)| (min as i32, max as i32)), nulls).into()
        }
    }

    fn size(&self) -> (usize, usize) {
        let (waiting, lookup) = match &self.lookup {
            Some(lookup) => {
                (packed_size(self.indices.len(), self.entries.len()), 17 * lookup.capacity())
            }
            None => (self.page.len() * self.width(), 0),
        };
        let memory = 8 * (self.page.capacity() + self.entries.capacity())
            + 4 * (self.indices.capacity() + self.known.indices.capacity())
            + lookup;
        (waiting + self.entries.len() * self.width(), memory)
    }
}
