//! Treats arrays as sets, in which NULL is a value like any other.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, BooleanArray};
use delta_error::Result;
use delta_exec::functions::normalize_floats;

use super::coercion::{check_orderable, meeting_type, orderable_type};
use super::equality::Duplicates;
use super::lists::{Lists, gather, is_valid, pick};
use crate::expression::Batch;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Arrays",
    kind: Kind::Scalar,
    kernels: &[],
    functions: &[
        Function {
            names: &["array_distinct"],
            signatures: &["array_distinct(array ARRAY)"],
            doc: "Returns the array with only the first of any equal elements.",
            examples: &[("array_distinct(array(5, NULL, 4, 5, NULL))", "[5, null, 4]")],
            body: Body::Prepared(orderable_type, distinct),
        },
        Function {
            names: &["array_union"],
            signatures: &["array_union(left ARRAY, right ARRAY)"],
            doc: "Returns the distinct elements of both arrays, in the order in which they occur.",
            examples: &[("array_union(array(5, 4, 5), array(6, 4))", "[5, 4, 6]")],
            body: Body::Prepared(prepare_pair, |batch| combine(batch, |_, _| true)),
        },
        Function {
            names: &["array_intersect"],
            signatures: &["array_intersect(left ARRAY, right ARRAY)"],
            doc: "Returns the distinct elements of `left` that are also in `right`.",
            examples: &[("array_intersect(array(5, NULL, 4), array(NULL, 5))", "[5, null]")],
            body: Body::Prepared(prepare_pair, |batch| combine(batch, |left, right| left && right)),
        },
        Function {
            names: &["array_except"],
            signatures: &["array_except(left ARRAY, right ARRAY)"],
            doc: "Returns the distinct elements of `left` that are not in `right`.",
            examples: &[("array_except(array(5, 4, 5), array(4))", "[5]")],
            body: Body::Prepared(prepare_pair, |batch| combine(batch, |_, right| !right)),
        },
        Function {
            names: &["arrays_overlap"],
            signatures: &["arrays_overlap(left ARRAY, right ARRAY) -> BOOLEAN"],
            doc: "Returns whether the arrays share an element other than NULL. If they do not, but \
                  neither is empty and one has a NULL, the result is NULL.",
            examples: &[
                ("arrays_overlap(array(4, 5), array(5, NULL))", "true"),
                ("arrays_overlap(array(4), array(5, NULL)) IS NULL", "true"),
            ],
            body: Body::Prepared(|call| prepare_pair(call).map(|_| Type::Boolean), overlap),
        },
    ],
};

fn prepare_pair(call: &mut Call) -> Result<Type> {
    let array = meeting_type(&call.args[0].ty, &call.args[1].ty)
        .ok_or_else(|| call.mismatch("two arrays with elements of one type"))?;
    check_orderable(call, &array)?;
    call.cast(0, &array)?;
    call.cast(1, &array)?;
    Ok(array)
}

fn distinct(batch: &Batch) -> Result<ArrayRef> {
    let mut lists = Lists::of(batch, 0)?;
    lists.elements = normalize_floats(&lists.elements)?;
    let mut duplicates = Duplicates::new(&lists.elements)?;
    lists.select(batch.rows(), |_, range, kept| {
        let firsts = duplicates.firsts(range.clone());
        kept.extend(range.enumerate().filter(|(own, _)| firsts[*own] == *own).map(|(_, at)| at));
        Ok(true)
    })
}

/// The elements or keys of two arguments, in one array so that they can be matched.
pub(super) struct Pair<'a> {
    sides: &'a [Lists],
    /// The values of the left side, and then those of the right.
    pub values: ArrayRef,
    duplicates: Duplicates,
    members: Vec<Member>,
}

/// A distinct value of a row of a [`Pair`].
#[derive(Clone, Copy, Default)]
pub(super) struct Member {
    /// Where it first occurs in [`Pair::values`].
    pub index: usize,
    /// Where it occurs among the elements of the left side.
    pub left: Option<usize>,
    /// Where it occurs among the elements of the right side.
    pub right: Option<usize>,
}

impl<'a> Pair<'a> {
    /// `values` has the elements or keys of each of the two `sides`.
    pub(super) fn new(sides: &'a [Lists], values: [&ArrayRef; 2]) -> Result<Self> {
        let values = arrow::compute::concat(&values.map(AsRef::as_ref))?;
        let duplicates = Duplicates::new(&values)?;
        Ok(Self { sides, values, duplicates, members: Vec::new() })
    }

    fn of_arrays(sides: &'a [Lists]) -> Result<Self> {
        Self::new(sides, [&sides[0].elements, &sides[1].elements])
    }

    /// Returns a row's distinct values in the order in which they occur, or `None` if either side
    /// is NULL.
    pub(super) fn members(&mut self, row: usize) -> Option<&[Member]> {
        let left = self.sides[0].range(row)?;
        let right = self.sides[1].range(row)?;
        let shift = self.sides[0].elements.len();
        let indices = left.chain(right.start + shift..right.end + shift);
        let firsts = self.duplicates.firsts(indices.clone());
        self.members.clear();
        self.members.extend(indices.clone().map(|index| Member { index, ..Member::default() }));
        for (first, index) in firsts.iter().zip(indices) {
            let member = &mut self.members[*first];
            match index.checked_sub(shift) {
                None => member.left = member.left.or(Some(index)),
                right => member.right = member.right.or(right),
            }
        }
        self.members.retain(|member| member.left.or(member.right).is_some());
        Some(&self.members)
    }
}

/// Returns the distinct elements for which `keep` holds, given whether each side has them.
fn combine(batch: &Batch, keep: fn(bool, bool) -> bool) -> Result<ArrayRef> {
    let sides = Lists::all(batch)?;
    let mut pair = Pair::of_arrays(&sides)?;
    let (shape, kept) = gather(batch.rows(), |row, kept| {
        let Some(members) = pair.members(row) else { return Ok(false) };
        let members = members.iter().filter(|own| keep(own.left.is_some(), own.right.is_some()));
        kept.extend(members.map(|member| member.index));
        Ok(true)
    })?;
    shape.list(normalize_floats(&pick(&pair.values, kept)?)?)
}

fn overlap(batch: &Batch) -> Result<ArrayRef> {
    let sides = Lists::all(batch)?;
    let mut pair = Pair::of_arrays(&sides)?;
    let nulls = pair.values.logical_nulls();
    let is_known = |member: &Member| is_valid(nulls.as_ref(), member.index);
    let results = (0..batch.rows()).map(|row| {
        let members = pair.members(row)?;
        if members.iter().any(|own| own.left.and(own.right).is_some() && is_known(own)) {
            return Some(true);
        }
        let has_empty =
            sides.iter().any(|own| own.range(row).as_ref().is_some_and(Range::is_empty));
        (has_empty || members.iter().all(is_known)).then_some(false)
    });
    Ok(Arc::new(results.collect::<BooleanArray>()))
}
