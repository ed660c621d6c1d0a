//! Functions that measure a string or a binary value, or return a part of it.

use arrow::array::ArrayRef;
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Bytes, Ints, Texts, read};
use super::sequence::Sequence;
use crate::builtins::collections;
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[REVERSE, TRIM],
    functions: &[
        Function {
            names: &["length", "len", "char_length", "character_length"],
            signatures: &["length(expr STRING|BINARY) -> INT"],
            doc: "Returns the number of characters in a string, or of bytes in a binary value.",
            examples: &[("length('größe ')", "6"), ("length(x'c3b6')", "2")],
            body: Body::Kernel(|batch| match batch.ty(0) {
                Type::Binary => octet_length(batch),
                _ => read::<Texts>(batch)?.map(|text| text.count() as i32),
            }),
        },
        Function {
            names: &["octet_length"],
            signatures: &["octet_length(expr STRING|BINARY) -> INT"],
            doc: "Returns the number of bytes in a string or a binary value.",
            examples: &[("octet_length('größe')", "7")],
            body: Body::Kernel(octet_length),
        },
        Function {
            names: &["bit_length"],
            signatures: &["bit_length(expr STRING|BINARY) -> INT"],
            doc: "Returns the number of bits in a string or a binary value.",
            examples: &[("bit_length('ö')", "16")],
            body: Body::Kernel(|batch| {
                read::<Bytes>(batch)?.map(|bytes| (bytes.len() as i32).wrapping_mul(8))
            }),
        },
        Function {
            names: &["substring", "substr"],
            signatures: &["substring(str STRING|BINARY, pos INT, len INT = 2147483647)"],
            doc: "Returns `len` characters or bytes from the position `pos`, which counts from 1, \
                  or from the end if it is negative.",
            examples: &[
                ("substring('größer', 3, 2)", "öß"),
                ("substring('größer' FROM -2)", "er"),
                ("substring('abc', -5, 3)", "a"),
            ],
            body: Body::Prepared(first_type, |batch| match batch.ty(0) {
                Type::Binary => read::<(Bytes, Ints, Ints)>(batch)?
                    .map(|(bytes, start, length)| bytes.substring(start, length)),
                _ => read::<(Texts, Ints, Ints)>(batch)?
                    .map(|(text, start, length)| text.substring(start, length)),
            }),
        },
        Function {
            names: &["left"],
            signatures: &["left(str STRING|BINARY, len INT)"],
            doc: "Returns the first `len` characters or bytes.",
            examples: &[("left('größer', 3)", "grö"), ("length(left('abc', -1))", "0")],
            body: Body::Build(|mut call| {
                let [value, length] = call.take()?;
                call.cx.call("substring", [value, 1.into(), length])
            }),
        },
        Function {
            names: &["right"],
            signatures: &["right(str STRING, len INT) -> STRING"],
            doc: "Returns the last `len` characters.",
            examples: &[("right('größer', 3)", "ßer"), ("length(right('abc', -1))", "0")],
            body: Body::Kernel(|batch| {
                read::<(Texts, Ints)>(batch)?.map(|(text, length)| {
                    if length > 0 { text.substring(-length, i32::MAX) } else { "" }
                })
            }),
        },
        Function {
            names: &["trim"],
            signatures: &["trim(str STRING)", "trim(trimStr STRING, str STRING)"],
            doc: "Removes spaces, or else the characters of `trimStr`, from both ends of `str`.",
            examples: &[("trim('  a b ')", "a b"), ("trim(BOTH '-+' FROM '+-a-b+')", "a-b")],
            body: Body::Build(plan_trim),
        },
        Function {
            names: &["btrim"],
            signatures: &["btrim(str STRING)", "btrim(str STRING, trimStr STRING)"],
            doc: "Like `trim`, with the characters to remove as the second argument.",
            examples: &[("btrim('+-a-b+', '-+')", "a-b")],
            body: Body::Build(plan_trim),
        },
        Function {
            names: &["ltrim"],
            signatures: &["ltrim(str STRING)", "ltrim(trimStr STRING, str STRING)"],
            doc: "Removes spaces, or else the characters of `trimStr`, from the start of `str`.",
            examples: &[("ltrim('0', '00700')", "700")],
            body: Body::Build(plan_trim),
        },
        Function {
            names: &["rtrim"],
            signatures: &["rtrim(str STRING)", "rtrim(trimStr STRING, str STRING)"],
            doc: "Removes spaces, or else the characters of `trimStr`, from the end of `str`.",
            examples: &[("rtrim('0', '00700')", "007")],
            body: Body::Build(plan_trim),
        },
        Function {
            names: &["split_part"],
            signatures: &["split_part(str STRING, delimiter STRING, partNum INT) -> STRING"],
            doc: "Splits `str` at each `delimiter`, and returns the part `partNum`, which counts \
                  from 1, or from the end if it is negative. A part that is missing is empty.",
            examples: &[
                ("split_part('a::b::c', '::', 2)", "b"),
                ("split_part('a/b', '/', -1)", "b"),
            ],
            body: Body::Kernel(|batch| {
                read::<(Texts, Texts, Ints)>(batch)?.try_map(|(text, delimiter, number)| {
                    match delimiter.as_bytes() {
                        [] => nth_part(|| std::iter::once(text), number),
                        [byte] => nth_part(|| text.split(char::from(*byte)), number),
                        _ => nth_part(|| text.split(delimiter), number),
                    }
                })
            }),
        },
        Function {
            names: &["substring_index"],
            signatures: &["substring_index(str STRING, delim STRING, count INT) -> STRING"],
            doc: "Returns what is before the `count`th `delim`. A negative `count` counts from the \
                  end, and gives what is after it.",
            examples: &[
                ("substring_index('a.b.c', '.', 2)", "a.b"),
                ("substring_index('a.b.c', '.', -1)", "c"),
                ("substring_index('aaaa', 'aa', 2)", "a"),
            ],
            body: Body::Kernel(|batch| read::<(Texts, Texts, Ints)>(batch)?.map(substring_index)),
        },
        Function {
            names: &["reverse"],
            signatures: &["reverse(expr STRING|ARRAY)"],
            doc: "Returns the characters of a string, or the elements of an array, in reverse order.",
            examples: &[("reverse('süß')", "ßüs"), ("reverse(array(1, 2))", "[2, 1]")],
            body: Body::Build(|call| match call.args[0].ty {
                Type::Array(_) => collections::reverse_array(call),
                _ => Ok(call.cx.kernel(REVERSE, call.args, Type::String)),
            }),
        },
    ],
};

fn first_type(call: &mut Call) -> Result<Type> {
    Ok(call.args[0].ty.clone())
}

fn octet_length(batch: &Batch) -> Result<ArrayRef> {
    read::<Bytes>(batch)?.map(|bytes| bytes.len() as i32)
}

const REVERSE: Kernel = Kernel::new("reverse_string", |batch| {
    read::<Texts>(batch)?.write(|text, out| {
        out.extend(text.chars().rev());
        Ok(())
    })
});

/// Takes a string, the characters to remove, and the name of the function.
const TRIM: Kernel = Kernel::new("trim_characters", |batch| {
    let name = batch.constant(2).and_then(|name| name.try_as_str().flatten());
    let trims_start = name != Some("rtrim");
    let trims_end = name != Some("ltrim");
    read::<(Texts, Texts)>(batch)?.map(|(text, removed)| {
        let is_removed = |character: char| removed.chars().any(|own| own == character);
        let text = if trims_start { text.trim_start_matches(is_removed) } else { text };
        if trims_end { text.trim_end_matches(is_removed) } else { text }
    })
});

/// Returns the arguments of a function of the `trim` family: the string, the characters to remove,
/// and the function's name.
pub(crate) fn trim_arguments(name: &str, mut arguments: Vec<Typed>) -> Vec<Typed> {
    if arguments.len() == 1 {
        arguments.push(" ".into());
    } else if name != "btrim" {
        arguments.reverse();
    }
    arguments.push(name.into());
    arguments
}

fn plan_trim(call: Call) -> Result<Typed> {
    Ok(call.cx.kernel(TRIM, trim_arguments(call.name, call.args), Type::String))
}

/// Returns the part that `split_part` calls `number`.
pub(crate) fn nth_part<'a, I>(parts: impl Fn() -> I, number: i32) -> Result<&'a str>
where
    I: Iterator<Item = &'a str>,
{
    let distance = number.unsigned_abs() as usize;
    let index = match number {
        0 => {
            let message =
                "`split_part` counts parts from 1, or from -1 at the end, and was given 0";
            return Err(Error::new(ErrorClass::InvalidIndexOfZero, message));
        }
        1.. => Some(distance - 1),
        _ => parts().count().checked_sub(distance),
    };
    Ok(index.and_then(|index| parts().nth(index)).unwrap_or_default())
}

/// Unlike in `split_part`, occurrences of the delimiter may overlap.
fn substring_index<'a>((text, delimiter, count): (&'a str, &str, i32)) -> &'a str {
    let Some(first) = delimiter.bytes().next().filter(|_| count != 0) else { return "" };
    let bytes = text.as_bytes();
    let mut starts = memchr::memchr_iter(first, bytes)
        .filter(|start| bytes[*start..].starts_with(delimiter.as_bytes()));
    let skipped = count.unsigned_abs() as usize - 1;
    if count > 0 {
        starts.nth(skipped).map_or(text, |start| &text[..start])
    } else {
        starts.nth_back(skipped).map_or(text, |start| &text[start + delimiter.len()..])
    }
}
