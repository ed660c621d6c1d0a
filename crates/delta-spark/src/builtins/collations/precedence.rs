//! Finds the collation under which several strings meet.

use datafusion::logical_expr::Expr;
use delta_error::{Error, ErrorClass, Result};

use crate::expression::{Context, Kernel, KernelCall, Typed};
use crate::types::{Collation, Type};

/// Returns its argument. Its call marks the place of a COLLATE in an expression.
pub(super) const COLLATE: Kernel = Kernel::new("collate", |batch| batch.array(0));

/// Where a collation comes from. A later variant prevails over an earlier one.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Strength {
    /// A literal, or a string that is made from other types.
    Default,
    /// A column or a cast.
    Implicit,
    /// A conflict of implicit collations.
    Indeterminate,
    /// COLLATE in the same expression.
    Explicit,
}

fn has_strings(ty: &Type) -> bool {
    ty.contains(&Type::is_string)
}

/// Returns the strength with which `expr` has the collation `name`.
fn strength(expr: &Expr, name: &str) -> Strength {
    let mut strength = match name {
        Collation::BINARY => Strength::Default,
        Collation::INDETERMINATE => return Strength::Indeterminate,
        _ => Strength::Implicit,
    };
    // Only the parts that the string is made of count, and not, say, the condition of a CASE.
    let mut parts = vec![expr];
    while let Some(part) = parts.pop() {
        match part {
            Expr::Literal(..) => {}
            Expr::Cast(cast) => parts.push(&cast.expr),
            Expr::Case(case) => {
                parts.extend(case.when_then_expr.iter().map(|(_, result)| &**result));
                parts.extend(case.else_expr.as_deref());
            }
            Expr::ScalarFunction(call) => match KernelCall::of(&call.func) {
                Some(own) if own.name == COLLATE.name && own.result.collations() == [name] => {
                    return Strength::Explicit;
                }
                Some(own) if own.name == COLLATE.name => strength = Strength::Implicit,
                Some(own) => {
                    let arguments = call.args.iter().zip(&own.arguments);
                    parts.extend(arguments.filter(|(_, ty)| has_strings(ty)).map(|own| own.0));
                }
                None => parts.extend(&call.args),
            },
            _ => strength = Strength::Implicit,
        }
    }
    strength
}

/// Returns the collation that prevails among those of some expressions.
fn prevailing<'a>(candidates: impl Iterator<Item = (&'a Expr, &'a str)>) -> Result<&'a str> {
    let candidates: Vec<_> = candidates.map(|(expr, name)| (strength(expr, name), name)).collect();
    let Some(&(strongest, first)) = candidates.iter().max() else { return Ok(Collation::BINARY) };
    match candidates.iter().find(|(own, name)| *own == strongest && *name != first) {
        None => Ok(first),
        Some((Strength::Explicit, other)) => Err(Error::new(
            ErrorClass::CollationMismatch,
            format!("COLLATE asks for both {first} and {other}. Choose one"),
        )),
        Some(_) => Ok(Collation::INDETERMINATE),
    }
}

/// Gives the same collations to the strings of all `values`. Strings correspond by their position
/// in a type, so an array's elements meet a single string.
pub(super) fn align(values: &mut [&mut Typed]) -> Result<()> {
    let own: Vec<_> = values.iter().map(|value| (&value.expr, value.ty.collations())).collect();
    let count = own.iter().map(|(_, names)| names.len()).max().unwrap_or(0);
    if own.iter().any(|(_, names)| !names.is_empty() && names.len() != count) {
        return Err(Error::unsupported("combining collated values whose types differ in shape"));
    }
    let names = (0..count).map(|index| {
        let candidates = own.iter().filter_map(|(expr, names)| Some((*expr, *names.get(index)?)));
        prevailing(candidates).map(str::to_owned)
    });
    let names = names.collect::<Result<Vec<_>>>()?;
    for value in values {
        value.ty = value.ty.with_collations(&mut names.iter().map(String::as_str));
    }
    Ok(())
}

impl Context<'_> {
    /// Gives the strings of all `values` the collation that prevails among them.
    pub(crate) fn align_collations(&self, values: &mut [Typed]) -> Result<()> {
        if !values.iter().any(|value| value.ty.has_collation()) {
            return Ok(());
        }
        align(&mut values.iter_mut().collect::<Vec<_>>())
    }
}
