//! Numbers the distinct values of some key columns.
//!
//! Integers and strings become small codes, which are packed into one word. That word indexes an
//! array if it has few bits, and a hash table otherwise. Other keys go to DataFusion's table.

mod dictionary;
mod integers;
mod packed;
mod slots;

use std::sync::Arc;

use arrow::array::{ArrayRef, UInt64Array, new_empty_array};
use arrow::compute::take_arrays;
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::error::Result;
use datafusion::logical_expr::EmitTo;
use datafusion::physical_plan::aggregates::group_values::{GroupValues, new_group_values};
use datafusion::physical_plan::aggregates::order::GroupOrdering;

use packed::Packed;

/// Gives equal keys the same group number. The numbers have no gaps, and NULL equals NULL.
pub(crate) struct Grouper {
    schema: SchemaRef,
    table: Table,
}

enum Table {
    /// There are no key columns, so there is exactly one group, even of no rows.
    Whole,
    Packed(Packed),
    General(General),
}

struct General {
    values: Box<dyn GroupValues>,
    /// If the table took over from a packed one and numbered its groups otherwise, this has the
    /// earlier number at each of the table's own.
    earlier_numbers: Vec<usize>,
}

impl Grouper {
    pub(crate) fn new(types: &[DataType]) -> Result<Self> {
        Self::with_packing(types, true)
    }

    /// Without `packs`, it does not try to pack the keys. That saves time if they are known not to fit.
    pub(crate) fn with_packing(types: &[DataType], packs: bool) -> Result<Self> {
        let fields = types.iter().map(|data_type| Field::new("key", data_type.clone(), true));
        let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
        let table = match Packed::new(types).filter(|_| packs) {
            _ if types.is_empty() => Table::Whole,
            Some(packed) => Table::Packed(packed),
            None => Table::General(General::new(&schema)?),
        };
        Ok(Self { schema, table })
    }

    /// Sets `groups` to the group of each of the `rows` rows of `keys`.
    pub(crate) fn intern(
        &mut self,
        keys: &[ArrayRef],
        rows: usize,
        groups: &mut Vec<usize>,
    ) -> Result<()> {
        groups.clear();
        if rows == 0 {
            return Ok(());
        }
        match &mut self.table {
            Table::Whole => groups.resize(rows, 0),
            Table::Packed(packed) => {
                if !packed.intern(keys, groups)? {
                    self.table = Table::General(General::after(packed, &self.schema)?);
                    return self.intern(keys, rows, groups);
                }
            }
            Table::General(General { values, earlier_numbers }) => {
                values.intern(keys, groups)?;
                if !earlier_numbers.is_empty() {
                    for group in groups {
                        *group = *earlier_numbers.get(*group).unwrap_or(group);
                    }
                }
            }
        }
        Ok(())
    }

    /// Makes room for `groups` groups ahead of time.
    pub(crate) fn expect(&mut self, groups: usize) {
        if let Table::Packed(packed) = &mut self.table {
            packed.expected = groups;
        }
    }

    /// Returns the number of groups.
    pub(crate) fn len(&self) -> usize {
        match &self.table {
            Table::Whole => 1,
            Table::Packed(packed) => packed.len(),
            Table::General(general) => general.values.len(),
        }
    }

    /// Returns the bytes that it has allocated.
    pub(crate) fn size(&self) -> usize {
        match &self.table {
            Table::Whole => 0,
            Table::Packed(packed) => packed.size(),
            Table::General(general) => general.values.size(),
        }
    }

    /// Whether the keys so far fit into one word.
    pub(crate) fn is_packed(&self) -> bool {
        !matches!(self.table, Table::General(_))
    }

    /// Whether groups are found without hashing, which stays fast with many of them.
    pub(crate) fn is_direct(&self) -> bool {
        matches!(&self.table, Table::Packed(packed) if packed.is_direct())
    }

    /// Returns the key columns, with a row for each group.
    pub(crate) fn into_keys(self) -> Result<Vec<ArrayRef>> {
        match self.table {
            Table::Whole => Ok(Vec::new()),
            Table::Packed(packed) => packed.keys(),
            Table::General(general) if general.values.is_empty() => Ok(self
                .schema
                .fields()
                .iter()
                .map(|key| new_empty_array(key.data_type()))
                .collect()),
            Table::General(general) => general.into_keys(),
        }
    }
}

impl General {
    fn new(schema: &SchemaRef) -> Result<Self> {
        let values = new_group_values(Arc::clone(schema), &GroupOrdering::None)?;
        Ok(Self { values, earlier_numbers: Vec::new() })
    }

    fn after(packed: &Packed, schema: &SchemaRef) -> Result<Self> {
        let mut general = Self::new(schema)?;
        let mut numbers = Vec::new();
        if packed.len() > 0 {
            general.values.intern(&packed.keys()?, &mut numbers)?;
        }
        // DataFusion numbers a key late if its hash equals that of another.
        if !numbers.is_sorted() {
            general.earlier_numbers = vec![0; numbers.len()];
            for (earlier, own) in numbers.into_iter().enumerate() {
                general.earlier_numbers[own] = earlier;
            }
        }
        Ok(general)
    }

    fn into_keys(mut self) -> Result<Vec<ArrayRef>> {
        let mut rows: Vec<_> = match self.earlier_numbers.len() {
            0 => return self.values.emit(EmitTo::All),
            _ => (0..self.values.len() as u64).collect(),
        };
        for (own, earlier) in self.earlier_numbers.into_iter().enumerate() {
            rows[earlier] = own as u64;
        }
        Ok(take_arrays(&self.values.emit(EmitTo::All)?, &UInt64Array::from(rows), None)?)
    }
}
