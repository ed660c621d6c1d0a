//! Estimates how often the keys of a join are equal.

use super::Values;

/// Bounds that span this many times the values of the other side's belong to a larger set of keys.
const WIDER: f64 = 1.5;

/// The share of rows that a semi join keeps, or an anti join drops, at most. Nobody writes one that
/// is sure to do nothing.
const MAX_MATCHED_SHARE: f64 = 0.9;

/// Returns `n` such that one in `n` pairs of rows is equal in all `keys`.
///
/// Each count is only a bound, so the lower is believed: a foreign key has no more values than the
/// table that it refers to has rows. The same holds for a key of several columns.
pub(crate) fn joint_domain(keys: impl IntoIterator<Item = (Values, Values)>) -> f64 {
    let mut product = 1.0;
    let mut largest = 1.0_f64;
    let mut source_rows = [1.0_f64; 2];
    for (left, right) in keys {
        let domain = at_least(left, right).max(at_least(right, left));
        product *= domain;
        largest = largest.max(domain);
        source_rows = [source_rows[0].max(left.source.rows), source_rows[1].max(right.source.rows)];
    }
    largest.max(source_rows[0].min(source_rows[1]).min(product))
}

/// Returns the size of the domain that `own` and `other` share, as far as `own` tells.
fn at_least(own: Values, other: Values) -> f64 {
    let least = own.domain.min(other.domain);
    let ratio = own.range.zip(other.range).map(|(own, other)| own.count() / other.count());
    match ratio {
        // A calendar spans more days than the sales do. The days that a query picks from it are
        // taken to be days with sales.
        Some(ratio) if ratio > WIDER => least.max(own.distinct.min(least * ratio)),
        _ if own.is_key => own.domain,
        _ => least,
    }
}

/// Returns the share of one side's rows that have a match. `keys` pairs its keys with those of the
/// other side, which has `other_rows`.
pub(crate) fn matched_share(keys: &[(Values, Values)], other_rows: f64) -> f64 {
    let offered = keys.iter().map(|(_, other)| other.distinct).product::<f64>().min(other_rows);
    (offered / joint_domain(keys.iter().copied())).min(MAX_MATCHED_SHARE)
}
