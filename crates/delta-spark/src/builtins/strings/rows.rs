//! Runs a Rust function on each row of a batch, for kernels that give NULL if any argument is NULL.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayBuilder, ArrayRef, AsArray, BinaryViewBuilder, BooleanBuilder,
    GenericByteViewArray, Int32Builder, Int64Builder, ListBuilder, PrimitiveArray, StringBuilder,
    StringViewBuilder,
};
use arrow::compute::cast;
use arrow::datatypes::{
    ArrowPrimitiveType, BinaryViewType, ByteViewType, Float64Type, Int32Type, Int64Type,
    StringViewType,
};
use delta_error::{Error, ErrorClass, Result};

use crate::expression::Batch;

/// The most bytes in a value that a function builds.
pub(crate) const MAX_VALUE_SIZE: usize = 256 << 20;
/// The most bytes in all values of a batch, which Arrow's offsets can address.
const MAX_BATCH_SIZE: usize = i32::MAX as usize;

/// Fails if a value of `size` bytes is too long to build.
pub(crate) fn check_size(size: usize) -> Result<()> {
    if size > MAX_VALUE_SIZE {
        let message =
            format!("a value would be longer than the limit of {} MiB", MAX_VALUE_SIZE >> 20);
        return Err(Error::new(ErrorClass::ExceedLimitLength, message));
    }
    Ok(())
}

/// Reads one argument, or as a tuple the first few.
pub(crate) trait Reader: Sized {
    type Item<'a>
    where
        Self: 'a;

    fn new(batch: &Batch, index: usize) -> Result<Self>;

    /// Returns the value in `row`, or `None` for NULL.
    fn get(&self, row: usize) -> Option<Self::Item<'_>>;
}

/// An argument's values. A constant is not expanded.
pub(crate) struct Column<A> {
    values: A,
    /// 0 for a constant, and 1 otherwise.
    stride: usize,
}

pub(crate) type Views<V> = Column<GenericByteViewArray<V>>;
pub(crate) type Texts = Views<StringViewType>;
/// Reads binary values, or the bytes of strings.
pub(crate) type Bytes = Views<BinaryViewType>;
pub(crate) type Ints = Column<PrimitiveArray<Int32Type>>;
pub(crate) type BigInts = Column<PrimitiveArray<Int64Type>>;
pub(crate) type Doubles = Column<PrimitiveArray<Float64Type>>;

impl<A: Array> Column<A> {
    pub(crate) fn has_nulls(&self) -> bool {
        self.values.null_count() > 0
    }
}

fn unexpanded(batch: &Batch, index: usize) -> Result<(ArrayRef, usize)> {
    match batch.constant(index) {
        Some(value) => Ok((value.to_array()?, 0)),
        None => Ok((batch.array(index)?, 1)),
    }
}

impl<V: ByteViewType> Reader for Views<V> {
    type Item<'a> = &'a V::Native;

    fn new(batch: &Batch, index: usize) -> Result<Self> {
        let (values, stride) = unexpanded(batch, index)?;
        Ok(Self { values: cast(&values, &V::DATA_TYPE)?.as_byte_view().clone(), stride })
    }

    #[inline]
    fn get(&self, row: usize) -> Option<Self::Item<'_>> {
        let row = row * self.stride;
        self.values.is_valid(row).then(|| self.values.value(row))
    }
}

impl<T: ArrowPrimitiveType> Reader for Column<PrimitiveArray<T>> {
    type Item<'a> = T::Native;

    fn new(batch: &Batch, index: usize) -> Result<Self> {
        let (values, stride) = unexpanded(batch, index)?;
        Ok(Self { values: cast(&values, &T::DATA_TYPE)?.as_primitive().clone(), stride })
    }

    #[inline]
    fn get(&self, row: usize) -> Option<T::Native> {
        let row = row * self.stride;
        self.values.is_valid(row).then(|| self.values.value(row))
    }
}

/// Gives the row's index, in the place of an argument that is read in another way.
pub(crate) struct Row;

impl Reader for Row {
    type Item<'a> = usize;

    fn new(_: &Batch, _: usize) -> Result<Self> {
        Ok(Self)
    }

    #[inline]
    fn get(&self, row: usize) -> Option<usize> {
        Some(row)
    }
}

macro_rules! tuple_reader {
    ($($reader:ident $index:tt),*) => {
        impl<$($reader: Reader),*> Reader for ($($reader,)*) {
            type Item<'a> = ($($reader::Item<'a>,)*) where Self: 'a;

            fn new(batch: &Batch, first: usize) -> Result<Self> {
                Ok(($($reader::new(batch, first + $index)?,)*))
            }

            #[inline]
            fn get(&self, row: usize) -> Option<Self::Item<'_>> {
                Some(($(self.$index.get(row)?,)*))
            }
        }
    };
}

tuple_reader!(A 0, B 1);
tuple_reader!(A 0, B 1, C 2);
tuple_reader!(A 0, B 1, C 2, D 3);

/// One row's result.
pub(crate) trait Output: Sized {
    type Builder: ArrayBuilder;

    fn builder(rows: usize) -> Self::Builder;

    fn append(value: Option<Self>, builder: &mut Self::Builder);

    /// Returns the number of bytes in a value of varying length.
    fn size(&self) -> usize;
}

macro_rules! outputs {
    ($($rust:ty => $builder:ty, $size:expr;)*) => {$(
        impl Output for $rust {
            type Builder = $builder;

            fn builder(rows: usize) -> $builder {
                <$builder>::with_capacity(rows)
            }

            #[inline]
            fn append(value: Option<Self>, builder: &mut $builder) {
                builder.append_option(value);
            }

            fn size(&self) -> usize {
                $size(self)
            }
        }
    )*};
}

outputs! {
    bool => BooleanBuilder, |_| 0;
    i32 => Int32Builder, |_| 0;
    i64 => Int64Builder, |_| 0;
    &str => StringViewBuilder, str::len;
    String => StringViewBuilder, str::len;
    &[u8] => BinaryViewBuilder, <[u8]>::len;
    Vec<u8> => BinaryViewBuilder, <[u8]>::len;
}

impl Output for Vec<&str> {
    type Builder = ListBuilder<StringBuilder>;

    fn builder(rows: usize) -> Self::Builder {
        ListBuilder::with_capacity(StringBuilder::new(), rows)
    }

    fn append(value: Option<Self>, builder: &mut Self::Builder) {
        builder.append_option(value.map(|parts| parts.into_iter().map(Some)));
    }

    fn size(&self) -> usize {
        self.iter().map(|part| part.len()).sum()
    }
}

impl<T: Output> Output for Option<T> {
    type Builder = T::Builder;

    fn builder(rows: usize) -> Self::Builder {
        T::builder(rows)
    }

    #[inline]
    fn append(value: Option<Self>, builder: &mut Self::Builder) {
        T::append(value.flatten(), builder);
    }

    fn size(&self) -> usize {
        self.as_ref().map_or(0, T::size)
    }
}

/// Counts the bytes of a batch's result.
#[derive(Default)]
pub(crate) struct Budget(usize);

impl Budget {
    #[inline]
    pub(crate) fn spend(&mut self, size: usize) -> Result<()> {
        self.0 += size;
        if self.0 > MAX_BATCH_SIZE {
            return Err(Error::new(
                ErrorClass::ExceedLimitLength,
                "the values of one batch of rows would be longer than the limit of 2 GiB",
            ));
        }
        Ok(())
    }
}

/// The arguments of a batch.
pub(crate) struct Rows<R> {
    reader: R,
    count: usize,
}

/// Reads the first arguments of `batch`, as in `read::<(Texts, Ints)>(batch)`.
pub(crate) fn read<R: Reader>(batch: &Batch) -> Result<Rows<R>> {
    Ok(Rows { reader: R::new(batch, 0)?, count: batch.rows() })
}

impl<R: Reader> Rows<R> {
    pub(crate) fn map<'a, T: Output>(
        &'a self,
        mut compute: impl FnMut(R::Item<'a>) -> T,
    ) -> Result<ArrayRef> {
        self.try_map(|arguments| Ok(compute(arguments)))
    }

    pub(crate) fn try_map<'a, T: Output>(
        &'a self,
        mut compute: impl FnMut(R::Item<'a>) -> Result<T>,
    ) -> Result<ArrayRef> {
        let mut results = T::builder(self.count);
        let mut budget = Budget::default();
        for row in 0..self.count {
            let result = self.reader.get(row).map(&mut compute).transpose()?;
            budget.spend(result.as_ref().map_or(0, T::size))?;
            T::append(result, &mut results);
        }
        Ok(results.finish())
    }

    /// Builds strings in one buffer, which `compute` gets empty for each row.
    pub(crate) fn write<'a>(
        &'a self,
        mut compute: impl FnMut(R::Item<'a>, &mut String) -> Result<()>,
    ) -> Result<ArrayRef> {
        let mut results = StringViewBuilder::with_capacity(self.count);
        let mut budget = Budget::default();
        let mut buffer = String::new();
        for row in 0..self.count {
            let Some(arguments) = self.reader.get(row) else {
                results.append_null();
                continue;
            };
            buffer.clear();
            compute(arguments, &mut buffer)?;
            budget.spend(buffer.len())?;
            results.append_value(&buffer);
        }
        Ok(Arc::new(results.finish()))
    }
}
