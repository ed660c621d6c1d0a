//! Splits strings. Where only one part or the number of parts is used, no array is built.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListBuilder, StringBuilder};
use datafusion::common::ScalarValue;
use datafusion::logical_expr::Expr;
use delta_error::Result;

use super::rows::{BigInts, Budget, Ints, Reader, Row, Texts, read};
use super::sequence::at_least_zero;
use crate::builtins::collections::out_of_bounds;
use crate::expression::{Batch, Kernel, Typed};
use crate::java_regex::{JavaRegex, Literal};
use crate::types::Type;

pub(super) const SPLIT: Kernel = Kernel::new("split", split).absorbing(absorb);

/// Takes a string and a literal pattern.
pub(super) const COUNT_PARTS: Kernel = Kernel::new("split_size", |batch| {
    let mut separators = batch.parsed(1, |pattern| Ok(Literal::of(pattern)))?;
    let separator = separators.get(0)?.and_then(Option::as_ref);
    read::<Texts>(batch)?.map(|text| Some(separator?.split(text).count() as i32))
});

/// Takes a string, a literal pattern, an index, the index of the first part, and whether an index
/// without a part gives NULL.
pub(super) const ONE_PART: Kernel = Kernel::new("split_element", |batch| {
    let mut separators = batch.parsed(1, |pattern| Ok(Literal::of(pattern)))?;
    let separator = separators.get(0)?.and_then(Option::as_ref);
    let (index, first) = <(BigInts, BigInts)>::new(batch, 2)?.get(0).unwrap_or_default();
    let or_null = batch.constant(4) == Some(&ScalarValue::Boolean(Some(true)));
    read::<Texts>(batch)?.try_map(|text| {
        let Some(separator) = separator else { return Ok(None) };
        let count = || separator.split(text).count() as i64;
        let offset = if first == 1 && index < 0 { count() + index } else { index - first };
        match usize::try_from(offset).ok().and_then(|offset| separator.split(text).nth(offset)) {
            None if !or_null => Err(out_of_bounds(index, count(), first)),
            part => Ok(part),
        }
    })
});

/// Does the work of the kernel `outer` too, whose other arguments are `rest`.
fn absorb(arguments: &[Expr], outer: &str, rest: &[Expr]) -> Option<(Kernel, Vec<Typed>)> {
    let [text, pattern, Expr::Literal(ScalarValue::Int32(Some(..=0)), _)] = arguments else {
        return None;
    };
    let pattern = pattern.as_literal()?.try_as_str()??;
    Literal::of(pattern)?;
    let mut arguments = vec![Typed::new(text.clone(), Type::String), pattern.into()];
    let (first, or_null): (i64, _) = match outer {
        "size" | "array_size" => return Some((COUNT_PARTS, arguments)),
        "subscript" => (0, false),
        "get" => (0, true),
        "element_at" => (1, false),
        "try_element_at" => (1, true),
        _ => return None,
    };
    let [Expr::Literal(ScalarValue::Int64(Some(index)), _)] = rest else { return None };
    arguments.extend([(*index).into(), first.into(), or_null.into()]);
    // The index 0 of `element_at` has an error of its own.
    (*index != 0 || first == 0).then_some((ONE_PART, arguments))
}

fn split(batch: &Batch) -> Result<ArrayRef> {
    let arguments = <(Texts, Row, Ints)>::new(batch, 0)?;
    let mut patterns = batch.parsed(1, JavaRegex::new)?;
    let mut lists = ListBuilder::with_capacity(StringBuilder::new(), batch.rows());
    let mut budget = Budget::default();
    for row in 0..batch.rows() {
        if let Some((text, _, limit)) = arguments.get(row)
            && let Some(regex) = patterns.get(row)?
        {
            budget.spend(text.len())?;
            let limit = if limit > 0 { at_least_zero(limit) } else { usize::MAX };
            regex.each_part(text, limit, |part| lists.values().append_value(part))?;
            lists.append(true);
        } else {
            lists.append(false);
        }
    }
    Ok(Arc::new(lists.finish()))
}
