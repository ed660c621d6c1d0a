//! The collations UTF8_BINARY and UTF8_LCASE.
//!
//! Other functions know nothing of collations. A call with a collated argument is planned here, as
//! `treatment.rs` lists for its function.

mod calls;
mod keys;
mod maps;
mod precedence;
mod search;
mod sets;
mod treatment;

pub(super) use calls::{finish, is_needed, plan};
use delta_error::Result;
pub(super) use maps::for_lookup;

use crate::expression::Typed;
use crate::registry::{Body, Call, Family, Function, Kind};
use crate::types::{Collation, Type};

pub(super) const FAMILIES: &[Family] = &[
    FAMILY,
    Family { kernels: keys::KERNELS, functions: &[], ..FAMILY },
    Family { kernels: maps::KERNELS, functions: &[], ..FAMILY },
    Family { kernels: search::KERNELS, functions: &[], ..FAMILY },
];

const FAMILY: Family = Family {
    title: "Collations",
    kind: Kind::Scalar,
    kernels: &[precedence::COLLATE, sets::SET_OPERATION],
    functions: &[
        Function {
            names: &["collate"],
            signatures: &["collate(expr ANY, collationName STRING)"],
            doc: "Returns a string with the collation UTF8_BINARY, which compares bytes, or \
                  UTF8_LCASE, which ignores case. It prevails over the collation of a column.",
            examples: &[
                ("'Öl' COLLATE UTF8_LCASE = 'öL'", "true"),
                ("replace(collate('aXbxc', 'utf8_lcase'), 'x', '-')", "a-b-c"),
                ("greatest('a' COLLATE UTF8_LCASE, 'B', 'b')", "B"),
            ],
            body: Body::Build(collate),
        },
        Function {
            names: &["collation"],
            signatures: &["collation(expr ANY)"],
            doc: "Returns the full name of a string's collation.",
            examples: &[("collation(upper('a' COLLATE UTF8_LCASE))", "SYSTEM.BUILTIN.UTF8_LCASE")],
            body: Body::Build(|call| {
                check_string(&call)?;
                Ok(match call.args[0].ty.collations().first().unwrap_or(&Collation::BINARY) {
                    &Collation::INDETERMINATE => "null".into(),
                    name => format!("SYSTEM.BUILTIN.{name}").into(),
                })
            }),
        },
    ],
};

fn check_string(call: &Call) -> Result<()> {
    let ty = &call.args[0].ty;
    if ty.is_string() || *ty == Type::Null { Ok(()) } else { Err(call.mismatch("a string")) }
}

fn collate(mut call: Call) -> Result<Typed> {
    check_string(&call)?;
    let name = Collation::resolve(&call.constant_text(1)?.unwrap_or_default())?;
    let [value, _] = call.take()?;
    Ok(call.cx.kernel(precedence::COLLATE, [value], Type::collated(name)))
}
