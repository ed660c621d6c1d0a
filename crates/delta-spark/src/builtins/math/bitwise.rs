//! Operators and functions on the bits of integers.

use std::sync::Arc;

use arrow::array::{ArrayRef, ArrowPrimitiveType, PrimitiveArray};
use arrow::compute::binary;
use arrow::datatypes::{Int8Type, Int16Type, Int32Type, Int64Type};
use delta_error::{Error, ErrorClass, Result};

use crate::builtins::strings::rows::{BigInts, Ints, read};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

/// Evaluates `$body` with `$arrow` as the Arrow type of the batch's first argument.
macro_rules! by_width {
    ($batch:ident, $arrow:ident => $body:expr) => {
        match $batch.ty(0) {
            Type::TinyInt => {
                type $arrow = Int8Type;
                $body
            }
            Type::SmallInt => {
                type $arrow = Int16Type;
                $body
            }
            Type::Int => {
                type $arrow = Int32Type;
                $body
            }
            _ => {
                type $arrow = Int64Type;
                $body
            }
        }
    };
}

pub(super) const FAMILY: Family = Family {
    title: "Bits",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["&"],
            signatures: &["&(left ANY, right ANY)"],
            doc: "Returns the bits that are set in both integers.",
            examples: &[("12 & 10", "8"), ("typeof(1Y & 1L)", "bigint")],
            body: Body::Prepared(
                common_integer,
                |batch| by_width!(batch, T => pairs::<T, T>(batch, |a, b| a & b)),
            ),
        },
        Function {
            names: &["|"],
            signatures: &["|(left ANY, right ANY)"],
            doc: "Returns the bits that are set in either integer.",
            examples: &[("12 | 10", "14")],
            body: Body::Prepared(
                common_integer,
                |batch| by_width!(batch, T => pairs::<T, T>(batch, |a, b| a | b)),
            ),
        },
        Function {
            names: &["^"],
            signatures: &["^(left ANY, right ANY)"],
            doc: "Returns the bits that are set in just one of two integers.",
            examples: &[("12 ^ 10", "6")],
            body: Body::Prepared(
                common_integer,
                |batch| by_width!(batch, T => pairs::<T, T>(batch, |a, b| a ^ b)),
            ),
        },
        Function {
            names: &["~", "bitwise_not"],
            signatures: &["~(expr INTEGRAL)"],
            doc: "Flips each bit of an integer.",
            examples: &[("~12", "-13")],
            body: Body::Prepared(
                first_type,
                |batch| by_width!(batch, T => each::<T>(batch, |x| !x)),
            ),
        },
        Function {
            names: &["shiftleft", "<<"],
            signatures: &["shiftleft(expr INT|BIGINT, n INT)"],
            doc: "Moves the bits of `expr` left by `n`, which counts modulo their number.",
            examples: &[("shiftleft(3, 4)", "48"), ("3 << 33", "6")],
            body: Body::Prepared(
                first_type,
                |batch| by_width!(batch, T => pairs::<T, Int32Type>(batch, |x, n| x.wrapping_shl(n as u32))),
            ),
        },
        Function {
            names: &["shiftright", ">>"],
            signatures: &["shiftright(expr INT|BIGINT, n INT)"],
            doc: "Moves the bits of `expr` right by `n`, and keeps its sign.",
            examples: &[("shiftright(48, 4)", "3"), ("-48 >> 4", "-3")],
            body: Body::Prepared(
                first_type,
                |batch| by_width!(batch, T => pairs::<T, Int32Type>(batch, |x, n| x.wrapping_shr(n as u32))),
            ),
        },
        Function {
            names: &["shiftrightunsigned", ">>>"],
            signatures: &["shiftrightunsigned(expr INT|BIGINT, n INT)"],
            doc: "Moves the bits of `expr` right by `n`, and fills up with zeros.",
            examples: &[("shiftrightunsigned(-1, 28)", "15"), ("-1L >>> 62", "3")],
            body: Body::Prepared(first_type, |batch| {
                by_width!(batch, T => pairs::<T, Int32Type>(batch, |x, n| {
                    x.cast_unsigned().wrapping_shr(n as u32).cast_signed()
                }))
            }),
        },
        Function {
            names: &["bit_reverse"],
            signatures: &["bit_reverse(expr INTEGRAL)"],
            doc: "Returns the integer that has the bits of `expr` in the opposite order.",
            examples: &[("bit_reverse(6Y)", "96")],
            body: Body::Prepared(
                first_type,
                |batch| by_width!(batch, T => each::<T>(batch, |x| x.reverse_bits())),
            ),
        },
        Function {
            names: &["bit_count"],
            signatures: &["bit_count(expr ANY) -> INT"],
            doc: "Returns the number of bits that are set in an integer or a boolean, as a BIGINT has \
                  them.",
            examples: &[("bit_count(13)", "3"), ("bit_count(-1)", "64")],
            body: Body::Prepared(count_type, |batch| {
                read::<BigInts>(batch)?.map(|x| x.count_ones().cast_signed())
            }),
        },
        Function {
            names: &["bit_get", "getbit"],
            signatures: &["bit_get(expr INTEGRAL, pos INT) -> TINYINT"],
            doc: "Returns the bit of `expr` at `pos`, where 0 is the lowest.",
            examples: &[("bit_get(4, 2)", "1"), ("getbit(4, 0)", "0")],
            body: Body::Kernel(bit_get),
        },
    ],
};

fn first_type(call: &mut Call) -> Result<Type> {
    Ok(call.args[0].ty.clone())
}

fn count_type(call: &mut Call) -> Result<Type> {
    let ty = &call.args[0].ty;
    let has_bits = ty.is_integral() || matches!(ty, Type::Boolean | Type::Null);
    if has_bits { Ok(Type::Int) } else { Err(call.mismatch("an integer or a boolean")) }
}

fn common_integer(call: &mut Call) -> Result<Type> {
    let common = crate::types::common_type(call.args.iter().map(|argument| &argument.ty));
    let common = match common {
        Some(Type::Null) => Type::Int,
        Some(common) if common.is_integral() => common,
        _ => return Err(call.mismatch("two integers")),
    };
    call.cast(0, &common)?;
    call.cast(1, &common)?;
    Ok(common)
}

fn each<T: ArrowPrimitiveType>(
    batch: &Batch,
    compute: impl Fn(T::Native) -> T::Native,
) -> Result<ArrayRef> {
    Ok(Arc::new(batch.primitives::<T>(0)?.unary::<_, T>(compute)))
}

fn pairs<L: ArrowPrimitiveType, R: ArrowPrimitiveType>(
    batch: &Batch,
    compute: impl Fn(L::Native, R::Native) -> L::Native,
) -> Result<ArrayRef> {
    let results: PrimitiveArray<L> =
        binary(&batch.primitives::<L>(0)?, &batch.primitives::<R>(1)?, compute)?;
    Ok(Arc::new(results))
}

fn bit_get(batch: &Batch) -> Result<ArrayRef> {
    let width = 8 * batch.value(0).data_type().primitive_width().unwrap_or(8) as i32;
    read::<(BigInts, Ints)>(batch)?.try_map(|(value, position)| {
        if !(0..width).contains(&position) {
            let ty = batch.ty(0);
            let message = format!("{ty} has the bits 0 to {}, and no bit {position}", width - 1);
            return Err(Error::new(ErrorClass::InvalidParameterValue, message));
        }
        Ok((value >> position) & 1)
    })
}
