//! Prints an expression, either as Spark names its column or as its identity.

mod calls;
mod identity;
mod literals;
mod names;
mod operators;
mod windows;

use delta_syntax::ast::{Expr, ExprKind, Item, Literal};

pub(crate) use identity::identity;
pub(crate) use names::column_name;

/// The functions that are short for a cast.
const CASTS: [&str; 13] = [
    "bigint",
    "binary",
    "boolean",
    "date",
    "decimal",
    "double",
    "float",
    "int",
    "smallint",
    "string",
    "time",
    "timestamp",
    "tinyint",
];

/// Returns the name of the column or field that `expr` reads, if it does no more than that.
pub(crate) fn label(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Name(parts) => parts.last().map(|name| name.value.as_str()),
        _ => None,
    }
}

/// Like [`label`], but also under any number of casts.
pub(crate) fn kept_name(expr: &Expr) -> Option<&str> {
    cast_operand(expr).map_or_else(|| label(expr), kept_name)
}

/// Returns the name that an item of a struct gives its field, unless that is named by position.
pub(crate) fn field_name(Item { expr, alias }: &Item) -> Option<&str> {
    match (&expr.kind, alias) {
        (_, Some(name)) | (ExprKind::Field(_, name), None) => Some(&name.value),
        (ExprKind::Subscript(_, key), None) => text_of(key),
        (_, None) => label(expr),
    }
}

fn cast_operand(expr: &Expr) -> Option<&Expr> {
    match &expr.kind {
        ExprKind::Cast(value, _) | ExprKind::TryCast(value, _) => Some(value),
        ExprKind::Call(call) if CASTS.iter().any(|cast| call.name.is(cast)) => {
            call.arguments.first().map(|argument| &argument.value)
        }
        _ => None,
    }
}

fn text_of(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Literal(Literal::Text(text)) => Some(text),
        _ => None,
    }
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}
