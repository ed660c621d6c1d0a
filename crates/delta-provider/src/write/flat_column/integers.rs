//! The values of a column that is stored as INT32 or INT64.

use arrow::array::{Array, AsArray};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Int8Type, Int16Type, Int32Type,
    Int64Type, TimeUnit, TimestampMicrosecondType,
};
use parquet::file::statistics::{Statistics, ValueStatistics};

use super::{Bounds, PageValues, Values, is_worth_a_dictionary, widened};

type Append = fn(&dyn Array, &mut Vec<i64>);

pub(super) struct Integers {
    append: Append,
    is_wide: bool,
    page: Vec<i64>,
    page_bounds: Option<(i64, i64)>,
    bounds: Option<(i64, i64)>,
    uses_dictionary: bool,
    entries: Vec<i64>,
    indices: foldhash::HashMap<i64, u32>,
}

fn append<T: ArrowPrimitiveType<Native: Into<i128>>>(array: &dyn Array, page: &mut Vec<i64>) {
    let array = array.as_primitive::<T>();
    // A decimal is stored as an integer only if its precision fits.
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
            uses_dictionary,
            entries: Vec::new(),
            indices: foldhash::HashMap::default(),
        })
    }

    fn width(&self) -> usize {
        if self.is_wide { 8 } else { 4 }
    }

    fn plain(&self, values: &[i64]) -> Vec<u8> {
        match self.is_wide {
            true => {
                values.iter().map(|value| value.to_le_bytes()).collect::<Vec<_>>().into_flattened()
            }
            false => values
                .iter()
                .map(|value| (*value as i32).to_le_bytes())
                .collect::<Vec<_>>()
                .into_flattened(),
        }
    }

    fn look_up(&mut self) -> Vec<u32> {
        let Self { page, entries, indices, .. } = self;
        let mut index_of = |value: i64| {
            *indices.entry(value).or_insert_with(|| {
                entries.push(value);
                entries.len() as u32 - 1
            })
        };
        let Some((least, _)) =
            self.page_bounds.filter(|(least, most)| most.abs_diff(*least) < page.len() as u64)
        else {
            return page.iter().map(|value| index_of(*value)).collect();
        };
        // Values that lie close together are hashed once each.
        let mut known = vec![u32::MAX; page.len()];
        let index = |value: &i64| {
            let index = &mut known[(value - least) as usize];
            if *index == u32::MAX {
                *index = index_of(*value);
            }
            *index
        };
        page.iter().map(index).collect()
    }
}

impl Values for Integers {
    fn push(&mut self, array: &dyn Array) -> usize {
        (self.append)(array, &mut self.page);
        array.len()
    }

    fn end_page(&mut self) -> (PageValues, Option<Bounds>) {
        self.page_bounds = self.page.first().map(|&first| {
            self.page
                .iter()
                .fold((first, first), |(least, most), &value| (least.min(value), most.max(value)))
        });
        self.bounds = widened(self.bounds, self.page_bounds);
        let is_first = self.entries.is_empty();
        let mut indices = (self.uses_dictionary && !self.page.is_empty()).then(|| self.look_up());
        if is_first
            && indices.is_some()
            && !is_worth_a_dictionary(self.entries.len(), self.page.len())
        {
            (self.uses_dictionary, self.entries, indices) = (false, Vec::new(), None);
        }
        self.uses_dictionary &= self.entries.len() * self.width() < super::PAGE_BYTES;
        if !self.uses_dictionary {
            self.indices = foldhash::HashMap::default();
        }
        let values =
            indices.map_or_else(|| PageValues::Plain(self.plain(&self.page)), PageValues::Indices);
        self.page.clear();
        (values, self.page_bounds.map(|(least, most)| (self.plain(&[least]), self.plain(&[most]))))
    }

    fn dictionary(&mut self) -> (Vec<u8>, usize) {
        (self.plain(&self.entries), self.entries.len())
    }

    fn statistics(&self, nulls: u64) -> Statistics {
        fn of<T>(bounds: Option<(T, T)>, nulls: u64) -> ValueStatistics<T> {
            let (least, most) = bounds.unzip();
            ValueStatistics::new(least, most, None, Some(nulls), false)
                .with_backwards_compatible_min_max(true)
        }
        match self.is_wide {
            true => of(self.bounds, nulls).into(),
            false => of(self.bounds.map(|(least, most)| (least as i32, most as i32)), nulls).into(),
        }
    }

    fn size(&self) -> (usize, usize) {
        // A page that waits has mostly repeats, if the dictionary is still in use.
        let waiting = self.page.len() * if self.uses_dictionary { 2 } else { self.width() };
        let memory =
            8 * (self.page.capacity() + self.entries.capacity()) + 17 * self.indices.capacity();
        (waiting + self.entries.len() * self.width(), memory)
    }
}
