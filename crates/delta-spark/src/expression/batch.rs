//! The arguments that a kernel gets for one batch of rows.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, BinaryArray, BooleanArray, ListArray, MapArray,
    PrimitiveArray, StringViewArray,
};
use arrow::compute::cast;
use arrow::datatypes::DataType;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::ColumnarValue;
use delta_error::{Error, Result};

use super::kernel::KernelCall;
use crate::types::Type;

/// For each argument that a call parses, the last text and what it was parsed to.
#[derive(Debug, Default)]
pub(super) struct Cache(Mutex<Vec<(usize, String, AnyParsed)>>);

type AnyParsed = Arc<dyn Any + Send + Sync>;

/// The arguments of a kernel for one batch of rows. If all are constants, the batch has one row.
pub(crate) struct Batch<'a> {
    values: &'a [ColumnarValue],
    rows: usize,
    call: &'a KernelCall,
    cache: &'a Cache,
}

impl<'a> Batch<'a> {
    pub(super) fn new(
        values: &'a [ColumnarValue],
        rows: usize,
        call: &'a KernelCall,
        cache: &'a Cache,
    ) -> Self {
        Self { values, rows, call, cache }
    }

    pub(crate) fn rows(&self) -> usize {
        self.rows
    }

    pub(crate) fn arity(&self) -> usize {
        self.values.len()
    }

    /// Returns the name of the kernel, for one that serves several functions, and for messages.
    pub(crate) fn name(&self) -> &str {
        &self.call.name
    }

    pub(crate) fn time_zone(&self) -> &str {
        &self.call.time_zone
    }

    /// Returns the Spark type of an argument.
    pub(crate) fn ty(&self, index: usize) -> &Type {
        &self.call.arguments[index]
    }

    pub(crate) fn result_type(&self) -> &Type {
        &self.call.result
    }

    /// Returns an argument as DataFusion passed it, which spares expanding a constant.
    pub(crate) fn value(&self, index: usize) -> &ColumnarValue {
        &self.values[index]
    }

    /// Returns an argument if it is the same for all rows. A literal always is.
    pub(crate) fn constant(&self, index: usize) -> Option<&ScalarValue> {
        match &self.values[index] {
            ColumnarValue::Scalar(value) => Some(value),
            ColumnarValue::Array(_) => None,
        }
    }

    /// Returns an argument with one value for each row.
    pub(crate) fn array(&self, index: usize) -> Result<ArrayRef> {
        Ok(self.values[index].to_array(self.rows)?)
    }

    pub(crate) fn arrays(&self) -> Result<Vec<ArrayRef>> {
        (0..self.arity()).map(|index| self.array(index)).collect()
    }

    pub(crate) fn primitives<T: ArrowPrimitiveType>(
        &self,
        index: usize,
    ) -> Result<PrimitiveArray<T>> {
        self.array(index)?.as_primitive_opt().cloned().ok_or_else(|| self.mismatch(index))
    }

    pub(crate) fn booleans(&self, index: usize) -> Result<BooleanArray> {
        self.array(index)?.as_boolean_opt().cloned().ok_or_else(|| self.mismatch(index))
    }

    pub(crate) fn texts(&self, index: usize) -> Result<StringViewArray> {
        Ok(cast(&self.array(index)?, &DataType::Utf8View)?.as_string_view().clone())
    }

    pub(crate) fn binaries(&self, index: usize) -> Result<BinaryArray> {
        self.array(index)?.as_binary_opt().cloned().ok_or_else(|| self.mismatch(index))
    }

    /// Returns an array argument. It may be a slice, and a NULL row may span elements.
    pub(crate) fn lists(&self, index: usize) -> Result<ListArray> {
        self.array(index)?.as_list_opt().cloned().ok_or_else(|| self.mismatch(index))
    }

    /// Returns a map argument. It may be a slice, and a NULL row may span entries.
    pub(crate) fn maps(&self, index: usize) -> Result<MapArray> {
        self.array(index)?.as_map_opt().cloned().ok_or_else(|| self.mismatch(index))
    }

    fn mismatch(&self, index: usize) -> Error {
        let given = self.values[index].data_type();
        Error::internal(format!("argument {index} of `{}` is {given}", self.name()))
    }

    /// Returns a string argument, such as a pattern, that is parsed when a row needs it. A text
    /// that repeats is parsed once, also from one batch to the next.
    pub(crate) fn parsed<T, F>(&self, index: usize, parse: F) -> Result<Parsed<'a, T, F>>
    where
        F: Fn(&str) -> Result<T>,
    {
        let texts = match &self.values[index] {
            ColumnarValue::Array(texts) => cast(texts, &DataType::Utf8View)?,
            ColumnarValue::Scalar(text) => cast(&text.to_array()?, &DataType::Utf8View)?,
        };
        let texts = texts.as_string_view().clone();
        Ok(Parsed { texts, index, cache: self.cache, parse, last: None })
    }
}

/// A string argument that is parsed lazily by row.
pub(crate) struct Parsed<'a, T, F> {
    /// One string for each row, or a single string for all rows.
    texts: StringViewArray,
    index: usize,
    cache: &'a Cache,
    parse: F,
    last: Option<(usize, Arc<T>)>,
}

impl<T: Send + Sync + 'static, F: Fn(&str) -> Result<T>> Parsed<'_, T, F> {
    /// Returns the parsed value for `row`, or `None` if its string is NULL.
    pub(crate) fn get(&mut self, row: usize) -> Result<Option<&T>> {
        let row = if self.texts.len() == 1 { 0 } else { row };
        if self.texts.is_null(row) {
            return Ok(None);
        }
        let text = self.texts.value(row);
        match self.last {
            Some((last, _)) if last == row || self.texts.value(last) == text => {}
            Some(_) => self.last = Some((row, Arc::new((self.parse)(text)?))),
            None => self.last = Some((row, self.shared(text)?)),
        }
        Ok(self.last.as_ref().map(|(_, parsed)| parsed.as_ref()))
    }

    fn shared(&self, text: &str) -> Result<Arc<T>> {
        let mut known = self.cache.0.lock().unwrap_or_else(PoisonError::into_inner);
        let found = known.iter().find(|(index, own, _)| *index == self.index && own == text);
        if let Some(parsed) = found.and_then(|(_, _, parsed)| Arc::clone(parsed).downcast().ok()) {
            return Ok(parsed);
        }
        let parsed = Arc::new((self.parse)(text)?);
        known.retain(|(index, ..)| *index != self.index);
        known.push((self.index, text.to_owned(), Arc::clone(&parsed) as _));
        Ok(parsed)
    }
}
