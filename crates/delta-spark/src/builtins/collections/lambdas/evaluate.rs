//! Evaluates lambdas for the elements of all rows at once.

use std::cmp::Reverse;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, BooleanArray, Int32Array, new_empty_array};
use arrow::compute::{cast, concat};
use arrow::datatypes::{DataType, Int32Type};
use datafusion::logical_expr::LambdaArgument;
use delta_error::{Error, ErrorClass, Result};

use crate::builtins::collections::lists::{Lists, pick, pick_or_null};

/// A lambda with the columns that it captured from a batch.
pub(super) struct Closure<'a> {
    pub lambda: &'a LambdaArgument,
    pub result: &'a DataType,
}

/// Computes the values of a parameter, which is done only if the body uses it.
type Parameter<'a> = &'a dyn Fn() -> Result<ArrayRef>;

/// Returns the type that a variable has for an element of the type `element`.
pub(super) fn unnested(element: &DataType) -> DataType {
    if element.is_string() { DataType::Utf8View } else { element.clone() }
}

impl Closure<'_> {
    /// Evaluates the body `count` times. `rows` gives the batch's row for each.
    fn call(
        &self,
        count: usize,
        rows: impl Iterator<Item = usize> + Clone,
        parameters: &[Parameter],
    ) -> Result<ArrayRef> {
        if count == 0 {
            return Ok(new_empty_array(self.result));
        }
        let variables = parameters.iter().map(|parameter| {
            move || -> datafusion::error::Result<ArrayRef> {
                let values = parameter()?;
                Ok(if values.data_type().is_string() {
                    cast(&values, &DataType::Utf8View)?
                } else {
                    values
                })
            }
        });
        let variables: Vec<_> = variables.collect();
        let variables: Vec<_> = variables.iter().map(|own| own as &dyn Fn() -> _).collect();
        let result = self.lambda.evaluate(&variables, |captured| {
            captured.iter().map(|column| Ok(pick(column, rows.clone())?)).collect()
        })?;
        Ok(result.into_array(count)?)
    }

    /// Evaluates the body for each element and its index.
    fn for_each(&self, lists: &Lists) -> Result<ArrayRef> {
        let places = lists.shape().places();
        let indices = || {
            let indices: Vec<_> = places.clone().map(|(_, index)| index as i32).collect();
            Ok(Arc::new(Int32Array::from(indices)) as ArrayRef)
        };
        let rows = places.clone().map(|(row, _)| row);
        self.call(lists.elements.len(), rows, &[&|| Ok(Arc::clone(&lists.elements)), &indices])
    }
}

pub(super) fn transform(lists: &Lists, function: &Closure) -> Result<ArrayRef> {
    lists.shape().list(function.for_each(lists)?)
}

pub(super) fn filter(lists: &Lists, predicate: &Closure) -> Result<ArrayRef> {
    let results = predicate.for_each(lists)?;
    let results = results.as_boolean();
    lists.select(lists.shape().rows(), |_, range, kept| {
        kept.extend(range.filter(|at| results.is_valid(*at) && results.value(*at)));
        Ok(true)
    })
}

/// Returns `so_far OR results[at]`.
fn or(so_far: Option<bool>, results: &BooleanArray, at: usize) -> Option<bool> {
    match results.is_valid(at).then(|| results.value(at)) {
        Some(false) => so_far,
        _ if so_far == Some(true) => so_far,
        next => next,
    }
}

pub(super) fn exists(lists: &Lists, predicate: &Closure) -> Result<ArrayRef> {
    // Spark stops at the first match, so an error that only a later element causes does not count.
    let Ok(results) = predicate.for_each(lists) else { return exists_in_order(lists, predicate) };
    let results = results.as_boolean();
    #[expect(clippy::manual_try_fold, reason = "`None` is NULL, which a later TRUE overrules")]
    let any = |row| lists.range(row)?.fold(Some(false), |so_far, at| or(so_far, results, at));
    Ok(Arc::new((0..lists.shape().rows()).map(any).collect::<BooleanArray>()))
}

fn exists_in_order(lists: &Lists, predicate: &Closure) -> Result<ArrayRef> {
    let mut found: Vec<_> =
        (0..lists.shape().rows()).map(|row| lists.range(row).map(|_| false)).collect();
    let mut open = known_rows(lists);
    loop {
        open.retain(|(row, rest)| !rest.is_empty() && found[*row] != Some(true));
        if open.is_empty() {
            return Ok(Arc::new(BooleanArray::from(found)));
        }
        let elements = || pick(&lists.elements, open.iter().map(|(_, rest)| rest.start));
        let results = predicate.call(open.len(), open.iter().map(|own| own.0), &[&elements])?;
        for (at, (row, rest)) in open.iter_mut().enumerate() {
            found[*row] = or(found[*row], results.as_boolean(), at);
            rest.start += 1;
        }
    }
}

/// Returns the rows that are not NULL, each with the range of its elements.
fn known_rows(lists: &Lists) -> Vec<(usize, Range<usize>)> {
    (0..lists.shape().rows()).filter_map(|row| Some((row, lists.range(row)?))).collect()
}

/// Merges the first elements of all rows, then the second ones, and so on.
pub(super) fn fold(
    lists: &Lists,
    start: &ArrayRef,
    merge: &Closure,
    finish: &Closure,
) -> Result<ArrayRef> {
    // With the longest arrays first, the rows that still have elements are always a prefix.
    let mut rows = known_rows(lists);
    rows.sort_by_key(|(_, range)| Reverse(range.len()));
    let mut states = pick(start, rows.iter().map(|own| own.0))?;
    let mut finished = vec![states.slice(0, 0)];
    let mut position = 0;
    while !states.is_empty() {
        let open = &rows[..rows.partition_point(|(_, range)| range.len() > position)];
        if open.len() < states.len() {
            // A copy, since a slice would keep the states of all rows alive.
            finished.push(pick(&states, open.len()..states.len())?);
        }
        let elements = || pick(&lists.elements, open.iter().map(|own| own.1.start + position));
        let so_far = || Ok(states.slice(0, open.len()));
        states = merge.call(open.len(), open.iter().map(|own| own.0), &[&so_far, &elements])?;
        position += 1;
    }
    let states = concat(&finished.iter().rev().map(AsRef::as_ref).collect::<Vec<_>>())?;
    let last = || Ok(Arc::clone(&states));
    let results = finish.call(rows.len(), rows.iter().map(|own| own.0), &[&last])?;
    let mut places = vec![None; lists.shape().rows()];
    for (place, (row, _)) in rows.iter().enumerate() {
        places[*row] = Some(place);
    }
    pick_or_null(&results, places)
}

/// The binary search for the place of an element of one sorted run in the run before it.
struct Search {
    row: usize,
    /// The element's position.
    at: usize,
    /// The positions in the earlier run of the elements that it may still precede or follow.
    candidates: Range<usize>,
}

impl Search {
    fn middle(&self) -> usize {
        self.candidates.start + self.candidates.len() / 2
    }
}

/// A merge sort of all rows at once, which merges runs of 1, 2, 4 and more elements.
///
/// Like Java's sort it asks only whether a later element is less than an earlier one, so it gives
/// Spark's order also for a comparator that never returns 0.
pub(super) fn sort(lists: &Lists, comparator: &Closure) -> Result<ArrayRef> {
    let mut order: Vec<usize> = (0..lists.elements.len()).collect();
    let mut rows = known_rows(lists);
    let mut width = 1;
    loop {
        rows.retain(|(_, range)| range.len() > width);
        if rows.is_empty() {
            return lists.shape().list(pick(&lists.elements, order)?);
        }
        // For each pair of runs, its row and where the second run is.
        let pairs = rows.iter().flat_map(|(row, range)| {
            let starts = (range.start + width..range.end).step_by(2 * width);
            starts.map(move |start| (*row, start..range.end.min(start + width)))
        });
        let searches = pairs.clone().flat_map(|(row, run)| {
            run.clone().map(move |at| Search { row, at, candidates: run.start - width..run.start })
        });
        let mut searches: Vec<_> = searches.collect();
        narrow(&mut searches, &order, lists, comparator)?;

        let mut searches = searches.iter();
        let mut merged = Vec::new();
        for (_, run) in pairs {
            let mut next = run.start - width;
            for search in searches.by_ref().take(run.len()) {
                // An inconsistent comparator can give places that go backward.
                let place = search.candidates.start.max(next);
                merged.extend_from_slice(&order[next..place]);
                merged.push(order[search.at]);
                next = place;
            }
            merged.extend_from_slice(&order[next..run.start]);
            order[run.start - width..run.end].copy_from_slice(&merged);
            merged.clear();
        }
        width *= 2;
    }
}

/// Runs all searches to their end, with one evaluation of the comparator for each step.
fn narrow(
    searches: &mut [Search],
    order: &[usize],
    lists: &Lists,
    comparator: &Closure,
) -> Result<()> {
    let mut open: Vec<_> = searches.iter_mut().collect();
    while !open.is_empty() {
        let later = || pick(&lists.elements, open.iter().map(|search| order[search.at]));
        let earlier = || pick(&lists.elements, open.iter().map(|search| order[search.middle()]));
        let rows = open.iter().map(|search| search.row);
        let results = comparator.call(open.len(), rows, &[&later, &earlier])?;
        if results.null_count() > 0 {
            let message = "the comparator of array_sort returned NULL. Return 0 for equal elements";
            return Err(Error::new(ErrorClass::ComparatorReturnsNull, message));
        }
        for (search, result) in open.iter_mut().zip(results.as_primitive::<Int32Type>().values()) {
            if *result < 0 {
                search.candidates.end = search.middle();
            } else {
                search.candidates.start = search.middle() + 1;
            }
        }
        open.retain(|search| !search.candidates.is_empty());
    }
    Ok(())
}
