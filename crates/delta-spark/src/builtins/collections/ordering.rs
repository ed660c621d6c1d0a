//! Sorts and shuffles arrays, and finds their least and greatest elements.

use arrow::array::{Array, ArrayRef};
use delta_error::Result;
use delta_exec::SEEDED_PREFIX;

use super::coercion::{element_type, orderable_type};
use super::equality::comparator;
use super::lists::{Lists, is_valid, pick_or_null};
use crate::builtins::misc::{stateful, twister};
use crate::expression::{Batch, Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Arrays",
    kind: Kind::Scalar,
    kernels: &[SORT, SHUFFLE],
    functions: &[
        Function {
            names: &["array_min"],
            signatures: &["array_min(array ARRAY)"],
            doc: "Returns the least element other than NULL.",
            examples: &[("array_min(array(5, NULL, 4))", "4")],
            body: Body::Prepared(prepare_extreme, |batch| extreme(batch, false)),
        },
        Function {
            names: &["array_max"],
            signatures: &["array_max(array ARRAY)"],
            doc: "Returns the greatest element other than NULL. NaN is greater than any number.",
            examples: &[("array_max(array(5, NULL, 4))", "5")],
            body: Body::Prepared(prepare_extreme, |batch| extreme(batch, true)),
        },
        Function {
            names: &["sort_array"],
            signatures: &["sort_array(array ARRAY, ascending BOOLEAN = true)"],
            doc: "Sorts an array, with NULL as the least value.",
            examples: &[
                ("sort_array(array(5, NULL, 4))", "[null, 4, 5]"),
                ("sort_array(array(5, NULL, 4), false)", "[5, 4, null]"),
            ],
            body: Body::Prepared(orderable_type, |batch| {
                let ascending = batch.booleans(1)?;
                sort(batch, |row| ascending.is_valid(row).then(|| [ascending.value(row); 2]))
            }),
        },
        Function {
            names: &["shuffle"],
            signatures: &["shuffle(array ARRAY)", "shuffle(array ARRAY, seed INTEGRAL)"],
            doc: "Returns the elements in a random order. See `rand` for the seed.",
            examples: &[
                ("sort_array(shuffle(array(4, 5, 6)))", "[4, 5, 6]"),
                ("shuffle(array('p', 'q', 'r', 's'), 3)", "[s, p, r, q]"),
            ],
            body: Body::Build(shuffle),
        },
    ],
};

/// `array_sort` without a comparator.
pub(super) const SORT: Kernel =
    Kernel::new("sort_nulls_last", |batch| sort(batch, |_| Some([true, false])));

const SHUFFLE: Kernel = Kernel::volatile("shuffle", |batch| {
    reorder(&Lists::of(batch, 0)?, batch.rows(), fastrand::shuffle)
});

fn shuffle(mut call: Call) -> Result<Typed> {
    let result = call.args[0].ty.clone();
    let Some((seed, mut generator)) = twister(&mut call, 1)? else {
        return Ok(call.cx.kernel(SHUFFLE, call.args, result));
    };
    let name = format!("{SEEDED_PREFIX}shuffle_{seed}");
    Ok(stateful::plan_with_arguments(call.cx, name, call.args, result, move |batch| {
        let lists = Lists::new(&batch.args[0].to_array(batch.number_rows)?)?;
        reorder(&lists, batch.number_rows, |positions| generator.shuffle(positions))
    }))
}

fn reorder(lists: &Lists, rows: usize, mut order: impl FnMut(&mut [usize])) -> Result<ArrayRef> {
    lists.select(rows, |_, range, kept| {
        let start = kept.len();
        kept.extend(range);
        order(&mut kept[start..]);
        Ok(true)
    })
}

fn prepare_extreme(call: &mut Call) -> Result<Type> {
    orderable_type(call)?;
    element_type(call, 0)
}

fn extreme(batch: &Batch, is_max: bool) -> Result<ArrayRef> {
    let lists = Lists::of(batch, 0)?;
    let compare = comparator(&lists.elements, &lists.elements)?;
    let nulls = lists.elements.logical_nulls();
    let found = (0..batch.rows()).map(|row| {
        let known = lists.range(row)?.filter(|at| is_valid(nulls.as_ref(), *at));
        known.min_by(|a, b| if is_max { compare(*b, *a) } else { compare(*a, *b) })
    });
    pick_or_null(&lists.elements, found)
}

/// Sorts each row. `order` says whether it ascends and whether NULL elements come first.
fn sort(batch: &Batch, order: impl Fn(usize) -> Option<[bool; 2]>) -> Result<ArrayRef> {
    let lists = Lists::of(batch, 0)?;
    let compare = comparator(&lists.elements, &lists.elements)?;
    let nulls = lists.elements.logical_nulls();
    lists.select(batch.rows(), |row, range, kept| {
        let Some([is_ascending, nulls_first]) = order(row) else { return Ok(false) };
        let rank = |at: usize| is_valid(nulls.as_ref(), at) == nulls_first;
        let start = kept.len();
        kept.extend(range);
        kept[start..].sort_by(|&a, &b| {
            rank(a).cmp(&rank(b)).then(if is_ascending { compare(a, b) } else { compare(b, a) })
        });
        Ok(true)
    })
}
