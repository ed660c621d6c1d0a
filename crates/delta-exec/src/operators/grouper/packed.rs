//! Packs the keys of a row into one word, with as many bits for each as its values so far need.

use arrow::array::{Array, ArrayRef};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::DataType;
use datafusion::error::Result;

use super::dictionary::Dictionary;
use super::integers::{is_integral, narrow, widen};
use super::slots::Slots;

/// Group numbers are stored in 32 bits.
const MAX_GROUPS: usize = 1 << 31;

pub(super) struct Packed {
    columns: Vec<Column>,
    /// The packed key of each group.
    keys: Vec<u64>,
    slots: Slots,
    /// The packed keys of the current batch.
    rows: Vec<u64>,
    /// How many groups to make room for.
    pub expected: usize,
}

struct Column {
    data_type: DataType,
    dictionary: Option<Dictionary>,
    /// The current batch as numbers.
    values: Vec<i64>,
    /// The least and the greatest number so far.
    range: Option<(i64, i64)>,
    field: Field,
}

/// The bits of one column in a packed key. They are zero for NULL, and else the value minus `base`.
#[derive(Clone, Copy, Default, PartialEq)]
struct Field {
    shift: u32,
    bits: u32,
    base: i128,
}

impl Field {
    fn code(self, key: u64) -> u64 {
        (key >> self.shift) & ((1 << self.bits) - 1)
    }

    fn covers(self, (low, high): (i64, i64)) -> bool {
        i128::from(low) > self.base && i128::from(high) - self.base < 1 << self.bits
    }

    /// Returns a field for the numbers from `low` to `high`, with spare codes for later ones.
    fn widened(self, (low, high): (i64, i64), only_rises: bool) -> Self {
        let count = i128::from(high) - i128::from(low) + 1;
        let is_first = self.bits == 0;
        let wanted = match (only_rises, is_first) {
            (true, _) => count,
            (false, true) => count + count / 8,
            // The keys may be sorted. Doubling keeps the total cost of repacking linear.
            (false, false) => 2 * count,
        };
        let bits = wanted.ilog2() + 1;
        let spare = (1 << bits) - 1 - count;
        let below = if only_rises {
            0
        } else if is_first {
            spare / 2
        } else if i128::from(low) <= self.base {
            spare - spare / 8
        } else {
            spare / 8
        };
        Self { shift: self.shift, bits, base: i128::from(low) - below - 1 }
    }
}

impl Column {
    /// Converts a batch to `values`, and returns false if that is not possible.
    fn read(&mut self, column: &ArrayRef) -> Result<bool> {
        self.values.clear();
        let fits = match &mut self.dictionary {
            Some(dictionary) => dictionary.encode(column, &mut self.values)?,
            None => widen(column, &mut self.values),
        };
        if let Some(nulls) = column.nulls().filter(|nulls| nulls.null_count() > 0) {
            let Some(valid) = nulls.valid_indices().next() else { return Ok(fits) };
            let filler = self.values[valid];
            (!nulls.inner()).set_indices().for_each(|row| self.values[row] = filler);
        }
        let range = self.range.unwrap_or((i64::MAX, i64::MIN));
        let extend = |(low, high): (i64, i64), &value: &i64| (low.min(value), high.max(value));
        self.range = Some(self.values.iter().fold(range, extend));
        Ok(fits)
    }

    /// Puts the codes of the current batch into `rows`.
    fn pack(&self, nulls: Option<&NullBuffer>, rows: &mut [u64]) {
        let Field { shift, bits, base } = self.field;
        let mask = (1_u64 << bits) - 1;
        for (row, &value) in rows.iter_mut().zip(&self.values) {
            *row |= (value.wrapping_sub(base as i64).cast_unsigned() & mask) << shift;
        }
        if let Some(nulls) = nulls.filter(|nulls| nulls.null_count() > 0) {
            (!nulls.inner()).set_indices().for_each(|row| rows[row] &= !(mask << shift));
        }
    }

    fn unpack(&self, keys: &[u64]) -> Result<ArrayRef> {
        let field = self.field;
        let is_valid = BooleanBuffer::collect_bool(keys.len(), |row| field.code(keys[row]) != 0);
        let nulls = Some(NullBuffer::new(is_valid)).filter(|nulls| nulls.null_count() > 0);
        let values = keys.iter().map(|&key| match field.code(key) {
            0 => 0,
            code => (field.base as i64).wrapping_add_unsigned(code),
        });
        match &self.dictionary {
            Some(dictionary) => dictionary.decode(values.collect(), nulls, &self.data_type),
            None => narrow(values.collect(), nulls, &self.data_type),
        }
    }
}

impl Packed {
    /// Returns `None` if one of the types cannot be packed.
    pub(super) fn new(types: &[DataType]) -> Option<Self> {
        let column = |data_type: &DataType| {
            let dictionary = Dictionary::takes(data_type).then(Dictionary::default);
            (dictionary.is_some() || is_integral(data_type)).then(|| Column {
                data_type: data_type.clone(),
                dictionary,
                values: Vec::new(),
                range: None,
                field: Field::default(),
            })
        };
        Some(Self {
            columns: types.iter().map(column).collect::<Option<_>>()?,
            keys: Vec::new(),
            slots: Slots::of(&[], 0, 0),
            rows: Vec::new(),
            expected: 0,
        })
    }

    /// Appends the group of each row to `groups`. Returns false, and adds no group, if the keys no
    /// longer fit into a word.
    pub(super) fn intern(&mut self, keys: &[ArrayRef], groups: &mut Vec<usize>) -> Result<bool> {
        let mut fields = Vec::with_capacity(keys.len());
        let mut bits = 0;
        for (column, key) in self.columns.iter_mut().zip(keys) {
            if !column.read(key)? {
                return Ok(false);
            }
            let field = match column.range.filter(|range| !column.field.covers(*range)) {
                Some(range) => column.field.widened(range, column.dictionary.is_some()),
                None => column.field,
            };
            fields.push(Field { shift: bits, ..field });
            bits += field.bits;
            if bits >= u64::BITS {
                return Ok(false);
            }
        }
        let rows = keys[0].len();
        let room = (self.keys.len() + rows).max(self.expected);
        if room > MAX_GROUPS {
            return Ok(false);
        }
        if self.repack(fields) || !self.slots.suits(bits, room) {
            self.slots = Slots::of(&self.keys, bits, room);
        }
        self.rows.clear();
        self.rows.resize(rows, 0);
        for (column, key) in self.columns.iter().zip(keys) {
            column.pack(key.nulls(), &mut self.rows);
        }
        self.slots.intern(&self.rows, &mut self.keys, groups);
        Ok(true)
    }

    /// Moves the keys of the groups to `fields`, and returns whether those are new.
    fn repack(&mut self, fields: Vec<Field>) -> bool {
        if self.columns.iter().map(|column| column.field).eq(fields.iter().copied()) {
            return false;
        }
        let mut keys = vec![0; self.keys.len()];
        for (column, new) in self.columns.iter_mut().zip(fields) {
            let old = std::mem::replace(&mut column.field, new);
            let rise = (old.base - new.base) as i64;
            for (key, &before) in keys.iter_mut().zip(&self.keys) {
                let code = old.code(before);
                *key |= if code == 0 { 0 } else { code.wrapping_add_signed(rise) << new.shift };
            }
        }
        self.keys = keys;
        true
    }

    pub(super) fn len(&self) -> usize {
        self.keys.len()
    }

    pub(super) fn is_direct(&self) -> bool {
        matches!(self.slots, Slots::Array(_))
    }

    pub(super) fn size(&self) -> usize {
        let dictionaries = self.columns.iter().filter_map(|column| column.dictionary.as_ref());
        self.keys.capacity() * size_of::<u64>()
            + self.slots.size()
            + dictionaries.map(Dictionary::size).sum::<usize>()
    }

    pub(super) fn keys(&self) -> Result<Vec<ArrayRef>> {
        self.columns.iter().map(|column| column.unpack(&self.keys)).collect()
    }
}
