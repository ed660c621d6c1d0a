//! LIKE and ILIKE.

use datafusion::logical_expr::{Expr, Like};
use delta_error::{Error, ErrorClass, Result};

use super::rows::{Texts, read};
use crate::expression::{Kernel, Typed};
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::Type;

pub(super) const FAMILY: Family = Family {
    title: "Patterns",
    kind: Kind::Scalar,
    kernels: &[PATTERN],
    functions: &[
        Function {
            names: &["like"],
            signatures: &[r"like(str STRING, pattern STRING, escape STRING = '\')"],
            doc: "Returns whether all of `str` matches `pattern`, in which `_` stands for one \
                  character and `%` for any number. `escape` makes the next `_`, `%` or `escape` \
                  stand for itself.",
            examples: &[
                ("'delta' LIKE 'd_l%'", "true"),
                ("'50%' LIKE '__!%' ESCAPE '!'", "true"),
                (r"r'a\b' LIKE r'a\b' ESCAPE '!'", "true"),
            ],
            body: Body::Build(plan_like),
        },
        Function {
            names: &["ilike"],
            signatures: &[r"ilike(str STRING, pattern STRING, escape STRING = '\')"],
            doc: "Like `like`, after both strings are turned to lower case.",
            examples: &[("'Über' ILIKE 'üB%'", "true")],
            body: Body::Build(|mut call| {
                let [value, pattern, escape] = call.take()?;
                let lower = |text| call.cx.call("lower", [text]);
                call.args = vec![lower(value)?, lower(pattern)?, escape];
                plan_like(call)
            }),
        },
    ],
};

/// Checks a pattern, and rewrites it with a backslash for its escape character.
const PATTERN: Kernel = Kernel::new("like_pattern", |batch| {
    read::<(Texts, Texts)>(batch)?.try_map(|(pattern, escape)| with_backslashes(pattern, escape))
});

/// Plans DataFusion's LIKE, which knows no escape character but the backslash, and lets that stand
/// before any character.
fn plan_like(mut call: Call) -> Result<Typed> {
    let escape = call.constant_text(2)?.filter(|escape| escape.chars().count() == 1);
    let escape = escape.ok_or_else(|| {
        Error::new(ErrorClass::InvalidEscapeChar, "the escape of LIKE must be one character")
    })?;
    let [value, pattern, _] = call.take()?;
    let pattern = match pattern.as_literal().and_then(|pattern| pattern.try_as_str()?) {
        Some(pattern) => with_backslashes(pattern, &escape)?.into(),
        None => call.cx.kernel(PATTERN, [pattern, escape.into()], Type::String),
    };
    let like = Like::new(false, value.expr.into(), pattern.expr.into(), None, false);
    Ok(Typed::new(Expr::Like(like), Type::Boolean))
}

fn with_backslashes(pattern: &str, escape: &str) -> Result<String> {
    let mut rewritten = String::with_capacity(pattern.len());
    let mut rest = pattern.chars();
    while let Some(mut character) = rest.next() {
        let is_escaped = escape.starts_with(character);
        if is_escaped {
            let next = rest.next().filter(|next| "%_".contains(*next) || *next == character);
            character = next.ok_or_else(|| {
                let message = format!(
                    "in the LIKE pattern '{pattern}', `{escape}` must stand before `%`, `_` or \
                     another `{escape}`. Double it to match it"
                );
                Error::new(ErrorClass::InvalidFormat, message)
            })?;
        }
        if character == '\\' || (is_escaped && "%_".contains(character)) {
            rewritten.push('\\');
        }
        rewritten.push(character);
    }
    Ok(rewritten)
}
