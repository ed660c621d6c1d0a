//! Functions that look for one string in another.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array};
use delta_error::Result;
use memchr::memmem;

use super::rows::{Bytes, Ints, Reader, Texts, check_size, read};
use super::sequence::{Sequence, at_least_zero};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Strings",
    kind: Kind::Scalar,
    kernels: &[CONTAINS, STARTS_WITH, ENDS_WITH],
    functions: &[
        Function {
            names: &["contains"],
            signatures: &["contains(left STRING|BINARY, right STRING|BINARY)"],
            doc: "Returns whether `right` occurs in `left`.",
            examples: &[
                ("contains('lakehouse', 'keh')", "true"),
                ("contains(x'01ff', x'ff')", "true"),
            ],
            body: Body::Build(|call| plan_test(call, "contains", CONTAINS)),
        },
        Function {
            names: &["startswith"],
            signatures: &["startswith(left STRING|BINARY, right STRING|BINARY)"],
            doc: "Returns whether `left` starts with `right`.",
            examples: &[("startswith('lakehouse', 'lake')", "true")],
            body: Body::Build(|call| plan_test(call, "starts_with", STARTS_WITH)),
        },
        Function {
            names: &["endswith"],
            signatures: &["endswith(left STRING|BINARY, right STRING|BINARY)"],
            doc: "Returns whether `left` ends with `right`.",
            examples: &[("endswith('lakehouse', 'lake')", "false")],
            body: Body::Build(|call| plan_test(call, "ends_with", ENDS_WITH)),
        },
        Function {
            names: &["locate", "position", "charindex"],
            signatures: &["locate(substr STRING, str STRING, pos INT = 1) -> INT"],
            doc: "Returns the position of the first `substr` in `str` from the position `pos` on, \
                  or 0 if there is none. Positions count from 1.",
            examples: &[
                ("locate('a', 'bänana')", "4"),
                ("locate('a', 'banana', 3)", "4"),
                ("position('x' IN 'banana')", "0"),
                ("locate('a', 'banana', NULL)", "0"),
            ],
            body: Body::Kernel(|batch| locate(batch, |text, part| text.find(part))),
        },
        Function {
            names: &["instr"],
            signatures: &["instr(str STRING, substr STRING)"],
            doc: "Returns the position of the first `substr` in `str`, counted from 1, or 0 if \
                  there is none.",
            examples: &[("instr('banana', 'na')", "3")],
            body: Body::Build(|call| call.cx.call("locate", call.args.into_iter().rev())),
        },
        Function {
            names: &["find_in_set"],
            signatures: &["find_in_set(str STRING, str_array STRING) -> INT"],
            doc: "Returns the position of `str` in a list that is separated by commas, counted \
                  from 1, or 0 if it is not there.",
            examples: &[("find_in_set('b', 'ab,b,c')", "2"), ("find_in_set('b,c', 'b,c')", "0")],
            body: Body::Kernel(|batch| {
                read::<(Texts, Texts)>(batch)?.map(|(text, list)| {
                    list.split(',').position(|item| item == text).map_or(0, |at| at as i32 + 1)
                })
            }),
        },
        Function {
            names: &["replace"],
            signatures: &["replace(str STRING, search STRING, replace STRING = '') -> STRING"],
            doc: "Replaces each `search` in `str`.",
            examples: &[
                ("replace('a-b-c', '-', '::')", "a::b::c"),
                ("replace('ab', '', 'x')", "ab"),
            ],
            body: Body::Kernel(replace),
        },
        Function {
            names: &["translate"],
            signatures: &["translate(input STRING, from STRING, to STRING) -> STRING"],
            doc: "Replaces each character that is in `from` by the one at the same position in \
                  `to`, or removes it if `to` is too short.",
            examples: &[("translate('1.234,5 €', ',€. ', '.E')", "1234.5E")],
            body: Body::Kernel(translate),
        },
        Function {
            names: &["levenshtein"],
            signatures: &[
                "levenshtein(str1 STRING, str2 STRING, threshold INT = 2147483647) -> INT",
            ],
            doc: "Returns how many characters must be inserted, removed or replaced to turn one \
                  string into the other, or -1 if that is more than `threshold`.",
            examples: &[
                ("levenshtein('grün', 'green')", "2"),
                ("levenshtein('grün', 'green', 1)", "-1"),
            ],
            body: Body::Kernel(|batch| {
                read::<(Texts, Texts, Ints)>(batch)?.map(|(left, right, threshold)| {
                    let is_near = left.count().abs_diff(right.count()) <= at_least_zero(threshold);
                    let distance = is_near.then(|| strsim::levenshtein(left, right) as i32);
                    distance.filter(|distance| *distance <= threshold).unwrap_or(-1)
                })
            }),
        },
    ],
};

const CONTAINS: Kernel = Kernel::new("contains_bytes", |batch| {
    read::<(Bytes, Bytes)>(batch)?.map(|(bytes, part)| memmem::find(bytes, part).is_some())
});

const STARTS_WITH: Kernel = Kernel::new("starts_with_bytes", |batch| {
    read::<(Bytes, Bytes)>(batch)?.map(|(bytes, part)| bytes.starts_with(part))
});

const ENDS_WITH: Kernel = Kernel::new("ends_with_bytes", |batch| {
    read::<(Bytes, Bytes)>(batch)?.map(|(bytes, part)| bytes.ends_with(part))
});

/// Plans DataFusion's function `name` for strings, since the optimizer and file skipping know it.
fn plan_test(call: Call, name: &str, on_bytes: Kernel) -> Result<Typed> {
    if call.args.iter().all(|argument| argument.ty.is_string()) {
        return call.cx.datafusion(name, call.args, Type::Boolean);
    }
    Ok(call.cx.kernel(on_bytes, call.args, Type::Boolean))
}

/// Evaluates `locate`, where `find` returns the offset of a string's first occurrence in a text.
pub(crate) fn locate(batch: &Batch, find: fn(&str, &str) -> Option<usize>) -> Result<ArrayRef> {
    let texts = <(Texts, Texts)>::new(batch, 0)?;
    let starts = Ints::new(batch, 2)?;
    let positions = (0..batch.rows()).map(|row| {
        let Some(start) = starts.get(row) else { return Some(0) };
        let (part, text) = texts.get(row)?;
        // Spark finds the empty string at position 1, wherever the search starts.
        if start < 1 || part.is_empty() {
            return Some(i32::from(start >= 1));
        }
        let rest = text.substring(start, i32::MAX);
        Some(find(rest, part).map_or(0, |at| start + rest[..at].count() as i32))
    });
    Ok(Arc::new(positions.collect::<Int32Array>()))
}

fn replace(batch: &Batch) -> Result<ArrayRef> {
    let mut finder = memmem::Finder::new("").into_owned();
    read::<(Texts, Texts, Texts)>(batch)?.write(|(text, search, replacement), out| {
        if finder.needle() != search.as_bytes() {
            finder = memmem::Finder::new(search).into_owned();
        }
        let mut copied = 0;
        for start in finder.find_iter(text.as_bytes()).take_while(|_| !search.is_empty()) {
            out.extend([&text[copied..start], replacement]);
            check_size(out.len())?;
            copied = start + search.len();
        }
        out.push_str(&text[copied..]);
        Ok(())
    })
}

/// Pairs each character of `from` with what `translate` puts in its place. As in Spark, U+0000
/// stands for nothing.
pub(crate) fn translations(from: &str, to: &str) -> impl Iterator<Item = (char, Option<char>)> {
    let to = to.chars().map(|character| Some(character).filter(|own| *own != '\0'));
    from.chars().zip(to.chain(std::iter::repeat(None)))
}

fn translate(batch: &Batch) -> Result<ArrayRef> {
    let mut known = None;
    let mut table = HashMap::new();
    let mut ascii = [None; 128];
    read::<(Texts, Texts, Texts)>(batch)?.write(|(text, from, to), out| {
        if known.replace((from, to)) != Some((from, to)) {
            table.clear();
            for (old, new) in translations(from, to) {
                table.entry(old).or_insert(new);
            }
            ascii = std::array::from_fn(|code| {
                let old = char::from(code as u8);
                table.get(&old).copied().unwrap_or(Some(old))
            });
        }
        out.extend(text.chars().filter_map(|old| {
            ascii.get(old as usize).or_else(|| table.get(&old)).copied().unwrap_or(Some(old))
        }));
        Ok(())
    })
}
