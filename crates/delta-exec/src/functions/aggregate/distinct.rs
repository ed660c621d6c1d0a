//! DISTINCT for any aggregate.

use std::collections::BTreeSet;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, LargeBinaryArray};
use arrow::datatypes::{DataType, Field, FieldRef};
use arrow::row::{Row, RowConverter, SortField};
use datafusion::common::ScalarValue;
use datafusion::common::utils::SingleRowListArrayBuilder;
use datafusion::error::Result;
use datafusion::logical_expr::Accumulator;
use datafusion::logical_expr::utils::format_state_name;

use crate::functions::keys::with_plain_floats;

/// An accumulator that forwards only the first occurrence of each row of arguments to `inner`.
#[derive(Debug)]
pub(super) struct Distinct {
    inner: Box<dyn Accumulator>,
    converter: RowConverter,
    width: usize,
    /// The distinct argument rows seen so far, in Arrow's row format.
    seen: BTreeSet<Box<[u8]>>,
    seen_bytes: usize,
}

impl Distinct {
    pub(super) fn new(inner: Box<dyn Accumulator>, arguments: &[FieldRef]) -> Result<Self> {
        let fields = arguments.iter().map(|field| SortField::new(field.data_type().clone()));
        let converter = RowConverter::new(fields.collect())?;
        Ok(Self { inner, converter, width: arguments.len(), seen: BTreeSet::new(), seen_bytes: 0 })
    }

    pub(super) fn state_fields(name: &str) -> Vec<FieldRef> {
        let row = Field::new_list_field(DataType::LargeBinary, true);
        vec![Arc::new(Field::new_list(format_state_name(name, "distinct"), row, true))]
    }

    fn add<'a>(&mut self, rows: impl Iterator<Item = Row<'a>>) -> Result<()> {
        let mut new = Vec::new();
        for row in rows {
            if !self.seen.contains(row.data()) {
                self.seen.insert(row.data().into());
                self.seen_bytes += row.data().len() + 2 * size_of::<Box<[u8]>>();
                new.push(row);
            }
        }
        if new.is_empty() {
            return Ok(());
        }
        self.inner.update_batch(&self.converter.convert_rows(new)?)
    }
}

impl Accumulator for Distinct {
    fn update_batch(&mut self, values: &[ArrayRef]) -> Result<()> {
        // `values` holds the arguments and then any ORDER BY keys. DISTINCT applies only to the
        // arguments.
        let arguments = values.iter().take(self.width).map(with_plain_floats);
        let rows = self.converter.convert_columns(&arguments.collect::<Result<Vec<_>>>()?)?;
        self.add(rows.iter())
    }

    fn merge_batch(&mut self, states: &[ArrayRef]) -> Result<()> {
        let parser = self.converter.parser();
        for rows in states[0].as_list::<i32>().iter().flatten() {
            self.add(rows.as_binary::<i64>().iter().flatten().map(|row| parser.parse(row)))?;
        }
        Ok(())
    }

    fn state(&mut self) -> Result<Vec<ScalarValue>> {
        let rows: Arc<dyn Array> = Arc::new(LargeBinaryArray::from_iter_values(&self.seen));
        Ok(vec![SingleRowListArrayBuilder::new(rows).build_list_scalar()])
    }

    fn evaluate(&mut self) -> Result<ScalarValue> {
        self.inner.evaluate()
    }

    fn size(&self) -> usize {
        size_of::<Self>() + self.inner.size() + self.converter.size() + self.seen_bytes
    }
}
