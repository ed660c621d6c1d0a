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
/// character outside of any alternatives. Java's sum of the lengths then overflows, so that it
/// refuses the pattern or misses matches.
pub(super) fn is_unbounded(pattern: &Expr) -> bool {
    contains(pattern, &|part| {
        matches!(part, Expr::LookAround(inner, LookAround::LookBehind | LookAround::LookBehindNeg)
            if endless_repetitions(inner).is_none_or(|count| count > 1))
    })
}

/// Counts the repetitions without a limit. Returns `None` if one is not of the simple kind.
fn endless_repetitions(expr: &Expr) -> Option<usize> {
    let inside = || expr.children_iter().map(endless_repetitions).sum::<Option<usize>>();
    match expr {
        Expr::Repeat { child, hi: usize::MAX, .. } => (length(child) == Some(1)).then_some(1),
        Expr::Repeat { .. } | Expr::Alt(_) => inside().filter(|count| *count == 0),
        Expr::LookAround(..) => Some(0),
        _ => inside(),
    }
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
