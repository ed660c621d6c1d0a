//! Functions that put strings or binary values together.

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StringArray};
use arrow::buffer::BooleanBuffer;
use arrow::compute::nullif;
use datafusion::common::ScalarValue;
use datafusion::logical_expr::{Case, Expr, lit};
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Bytes, Ints, Reader, Row, Texts, check_size, read};
use super::sequence::{Sequence, at_least_zero, binary_or_string};
use crate::builtins::collections;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[CONCAT, ELT_INDEX],
    functions: &[
        Function {
            names: &["concat", "||"],
            signatures: &["concat(value STRING|BINARY|ARRAY...)"],
            doc: "Joins strings, binary values or arrays. The result is NULL if any of them is.",
            examples: &[
                ("concat('ab', 1, true)", "ab1true"),
                ("'ab' || NULL", "NULL"),
                ("hex(x'01' || x'ff')", "01FF"),
                ("concat(array(1), array(2, 3))", "[1, 2, 3]"),
            ],
            body: Body::Build(plan_concat),
        },
        Function {
            names: &["concat_ws"],
            signatures: &["concat_ws(sep STRING, value STRING|ARRAY<STRING>...) -> STRING"],
            doc: "Joins strings and the elements of arrays, with `sep` between them. It skips \
                  those that are NULL.",
            examples: &[("concat_ws('-', 'a', NULL, array('b', NULL, ''), 4)", "a-b--4")],
            body: Body::Kernel(concat_ws),
        },
        Function {
            names: &["elt"],
            signatures: &["elt(n INT, first STRING|BINARY, other STRING|BINARY...)"],
            doc: "Returns the `n`th of the other arguments, counted from 1. Fails if there is none.",
            examples: &[("elt(2, 'red', 'green')", "green")],
            body: Body::Build(plan_elt),
        },
        Function {
            names: &["repeat"],
            signatures: &["repeat(str STRING, n INT) -> STRING"],
            doc: "Returns `str` repeated `n` times.",
            examples: &[("repeat('ab', 2)", "abab"), ("length(repeat('ab', -1))", "0")],
            body: Body::Kernel(|batch| {
                read::<(Texts, Ints)>(batch)?.try_map(|(text, count)| repeat(text, count))
            }),
        },
        Function {
            names: &["space"],
            signatures: &["space(n INT) -> STRING"],
            doc: "Returns `n` spaces.",
            examples: &[("'a' || space(2) || 'b'", "a  b")],
            body: Body::Kernel(|batch| read::<Ints>(batch)?.try_map(|count| repeat(" ", count))),
        },
        Function {
            names: &["lpad"],
            signatures: &[
                "lpad(str STRING|BINARY, len INT)",
                "lpad(str STRING|BINARY, len INT, pad STRING|BINARY)",
            ],
            doc: "Repeats `pad` before `str` until it has `len` characters or bytes, or cuts off its \
                  end if it has more. The default is a space, or a zero byte for a binary value.",
            examples: &[
                ("lpad('7', 4, 'äb')", "äbä7"),
                ("lpad('long', 2)", "lo"),
                ("hex(lpad(x'ff', 2))", "00FF"),
            ],
            body: Body::Prepared(prepare_pad, pad),
        },
        Function {
            names: &["rpad"],
            signatures: &[
                "rpad(str STRING|BINARY, len INT)",
                "rpad(str STRING|BINARY, len INT, pad STRING|BINARY)",
            ],
            doc: "Like `lpad`, but puts `pad` after `str`.",
            examples: &[("rpad('7', 4, 'ab')", "7aba"), ("rpad('7', 4, '')", "7")],
            body: Body::Prepared(prepare_pad, pad),
        },
        Function {
            names: &["overlay"],
            signatures: &[
                "overlay(input STRING|BINARY, replace STRING|BINARY, pos INT, len INT = -1)",
            ],
            doc: "Puts `replace` in the place of `len` characters or bytes from the position `pos`. \
                  A negative `len` stands for the length of `replace`.",
            examples: &[
                ("overlay('abcdef' PLACING 'XY' FROM 2)", "aXYdef"),
                ("overlay('abcdef', 'XY', 2, 0)", "aXYbcdef"),
            ],
            body: Body::Prepared(|call| binary_or_string(call, &[0, 1]), overlay),
        },
    ],
};

const CONCAT: Kernel = Kernel::new("concat_values", |batch| {
    if *batch.result_type() == Type::Binary {
        let values = readers::<Bytes>(batch)?;
        return read::<Row>(batch)?.map(|row| {
            let parts = values.iter().map(|value| value.get(row));
            Some(parts.collect::<Option<Vec<_>>>()?.concat())
        });
    }
    let values = readers::<Texts>(batch)?;
    let texts = read::<Row>(batch)?.write(|row, out| {
        for part in values.iter().map_while(|value| value.get(row)) {
            check_size(out.len() + part.len())?;
            out.push_str(part);
        }
        Ok(())
    })?;
    let is_null = |row| values.iter().any(|value| value.get(row).is_none());
    if values.iter().any(Texts::has_nulls) {
        let nulls = BooleanBuffer::collect_bool(batch.rows(), is_null);
        return Ok(nullif(&texts, &nulls.into())?);
    }
    Ok(texts)
});

fn readers<R: Reader>(batch: &Batch) -> Result<Vec<R>> {
    (0..batch.arity()).map(|index| R::new(batch, index)).collect()
}

fn plan_concat(mut call: Call) -> Result<Typed> {
    if call.args.iter().any(|argument| matches!(argument.ty, Type::Array(_))) {
        return collections::concat_arrays(call);
    }
    if call.args.is_empty() {
        return Ok("".into());
    }
    let indices: Vec<_> = (0..call.args.len()).collect();
    let ty = binary_or_string(&mut call, &indices)?;
    // A chain of `||` becomes one call, which copies each part once.
    let parts = call.args.into_iter().flat_map(|argument| match argument.expr {
        Expr::ScalarFunction(inner) if inner.name() == CONCAT.name => inner.args,
        other => vec![other],
    });
    Ok(call.cx.kernel(CONCAT, parts.map(|part| Typed::new(part, ty.clone())), ty.clone()))
}

/// An argument of `concat_ws`.
enum Parts {
    One(Texts),
    Many(ListArray, StringArray),
}

fn concat_ws(batch: &Batch) -> Result<ArrayRef> {
    let arguments = (1..batch.arity()).map(|index| {
        if batch.ty(index).is_string() {
            return Ok(Parts::One(Texts::new(batch, index)?));
        }
        let lists = batch.lists(index)?;
        let elements = lists.values().as_string_opt().cloned();
        Ok(Parts::Many(lists, elements.ok_or_else(|| Error::internal("elements are not Utf8"))?))
    });
    let arguments = arguments.collect::<Result<Vec<_>>>()?;
    read::<(Texts, Row)>(batch)?.write(|(separator, row), out| {
        let mut before = "";
        let mut push = |part: &str| {
            out.extend([std::mem::replace(&mut before, separator), part]);
            check_size(out.len())
        };
        for argument in &arguments {
            match argument {
                Parts::One(texts) => texts.get(row).map_or(Ok(()), &mut push)?,
                Parts::Many(lists, _) if lists.is_null(row) => {}
                Parts::Many(lists, elements) => {
                    let offsets = lists.value_offsets();
                    let indices = offsets[row] as usize..offsets[row + 1] as usize;
                    let mut indices = indices.filter(|index| elements.is_valid(*index));
                    indices.try_for_each(|index| push(elements.value(index)))?;
                }
            }
        }
        Ok(())
    })
}

/// Returns its first argument, which must be from 1 to the second.
const ELT_INDEX: Kernel = Kernel::new("elt_index", |batch| {
    read::<(Ints, Ints)>(batch)?.try_map(|(index, count)| {
        if (1..=count).contains(&index) {
            return Ok(index);
        }
        let message = format!("the index {index} of `elt` is not from 1 to {count}");
        Err(Error::new(ErrorClass::InvalidArrayIndex, message))
    })
});

/// Plans `elt` as a CASE, so that only the chosen argument is evaluated.
fn plan_elt(mut call: Call) -> Result<Typed> {
    let indices: Vec<_> = (1..call.args.len()).collect();
    let ty = binary_or_string(&mut call, &indices)?;
    let index = call.args.remove(0);
    let index = call.cx.kernel(ELT_INDEX, [index, (indices.len() as i32).into()], Type::Int);
    let branches = (1i32..).zip(call.args).map(|(n, value)| (lit(n).into(), value.expr.into()));
    Ok(Typed::new(Expr::Case(Case::new(Some(index.expr.into()), branches.collect(), None)), ty))
}

fn repeat(text: &str, count: i32) -> Result<String> {
    check_size(text.len().saturating_mul(at_least_zero(count)))?;
    Ok(text.repeat(at_least_zero(count)))
}

fn prepare_pad(call: &mut Call) -> Result<Type> {
    if call.args.len() == 2 {
        let zero = Typed::literal(ScalarValue::Binary(Some(vec![0])), Type::Binary);
        call.args.push(if call.args[0].ty == Type::Binary { zero } else { " ".into() });
    }
    binary_or_string(call, &[0, 2])
}

/// Returns the part of `value` that stays, how often all of `pad` is added, and the part of it
/// that is added after that.
fn padding<'a, S: Sequence + ?Sized>(
    value: &'a S,
    length: i32,
    pad: &'a S,
) -> Result<(&'a S, usize, &'a S)> {
    let missing = at_least_zero(length).saturating_sub(value.count());
    let whole = missing.checked_div(pad.count()).unwrap_or(0);
    let rest = missing.checked_rem(pad.count()).unwrap_or(0);
    check_size(whole.saturating_mul(pad.as_ref().len()))?;
    Ok((value.substring(1, length), whole, &pad[0..pad.offset(rest)]))
}

fn pad(batch: &Batch) -> Result<ArrayRef> {
    let is_left = batch.name() == "lpad";
    if *batch.result_type() == Type::Binary {
        return read::<(Bytes, Ints, Bytes)>(batch)?.try_map(|(value, length, pad)| {
            let (value, whole, rest) = padding(value, length, pad)?;
            let whole = &pad.repeat(whole)[..];
            Ok(if is_left { [whole, rest, value] } else { [value, whole, rest] }.concat())
        });
    }
    read::<(Texts, Ints, Texts)>(batch)?.write(|(value, length, pad), out| {
        let (value, whole, rest) = padding(value, length, pad)?;
        let (before, after) = if is_left { ("", value) } else { (value, "") };
        out.push_str(before);
        out.extend(std::iter::repeat_n(pad, whole));
        out.extend([rest, after]);
        Ok(())
    })
}

fn overlaid<'a, S: Sequence + ?Sized>(
    (input, replacement, start, length): (&'a S, &'a S, i32, i32),
) -> [&'a S; 3] {
    let length = if length < 0 { replacement.count() as i32 } else { length };
    let before = input.substring(1, start.wrapping_sub(1));
    [before, replacement, input.substring(start.wrapping_add(length), i32::MAX)]
}

fn overlay(batch: &Batch) -> Result<ArrayRef> {
    if *batch.result_type() == Type::Binary {
        return read::<(Bytes, Bytes, Ints, Ints)>(batch)?.map(|row| overlaid(row).concat());
    }
    read::<(Texts, Texts, Ints, Ints)>(batch)?.map(|row| overlaid(row).concat())
}
