//! Finds the look-behinds for which `fancy-regex` would not give Java's answer.

use fancy_regex::{Expr, LookAround};

/// Returns whether a look-behind of varying length has a capture group.
pub(super) fn has_varying_capture(pattern: &Expr) -> bool {
    let is_group = |part: &Expr| matches!(part, Expr::Group(_));
    contains(pattern, &|part| {
        matches!(part, Expr::LookAround(inner, LookAround::LookBehind)
            if length(inner).is_none() && contains(inner, &is_group))
    })
}

/// Returns whether a look-behind has a repetition without a limit, other than one of a single
/// character among parts of fixed length. Java's sum of the lengths overflows, so that it refuses
/// such a pattern or misses matches.
pub(super) fn is_unbounded(pattern: &Expr) -> bool {
    let is_endless = |part: &Expr| matches!(part, Expr::Repeat { hi: usize::MAX, .. });
    contains(pattern, &|part| {
        matches!(part, Expr::LookAround(inner, LookAround::LookBehind | LookAround::LookBehindNeg)
            if contains(inner, &is_endless) && !has_one_simple_repetition(inner))
    })
}

fn has_one_simple_repetition(expr: &Expr) -> bool {
    if let Expr::Repeat { child, .. } = expr {
        return matches!(**child, Expr::Any { .. } | Expr::Delegate { .. } | Expr::Literal { .. });
    }
    let varying: Vec<_> = expr.children_iter().filter(|part| length(part).is_none()).collect();
    !matches!(expr, Expr::Alt(_))
        && matches!(varying[..], [only] if has_one_simple_repetition(only))
}

fn contains(expr: &Expr, test: &dyn Fn(&Expr) -> bool) -> bool {
    test(expr) || expr.children_iter().any(|child| contains(child, test))
}

/// Returns how many characters `expr` matches, if that is always the same number.
fn length(expr: &Expr) -> Option<usize> {
    match expr {
        Expr::Empty | Expr::Assertion(_) | Expr::LookAround(..) => Some(0),
        Expr::Any { .. } | Expr::Delegate { .. } => Some(1),
        Expr::Literal { val, .. } => Some(val.chars().count()),
        Expr::Group(_) | Expr::AtomicGroup(_) | Expr::Concat(_) => {
            expr.children_iter().try_fold(0_usize, |sum, part| sum.checked_add(length(part)?))
        }
        Expr::Alt(choices) => choices.iter().map(length).reduce(|a, b| a.filter(|_| a == b))?,
        Expr::Repeat { child, lo, hi, .. } if lo == hi => length(child)?.checked_mul(*lo),
        _ => None,
    }
}
