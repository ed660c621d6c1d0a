//! Pads what a CHAR column is compared with, since its values are stored with trailing spaces.

use datafusion::logical_expr::Expr;
use delta_error::Result;
use delta_spark::{Type, Typed};

use crate::resolver::Resolver;

fn text(value: &Typed) -> Option<&str> {
    value.as_literal()?.try_as_str()?
}

impl Resolver<'_> {
    fn char_length(&self, value: &Typed) -> Option<usize> {
        let (Expr::Column(column) | Expr::OuterReferenceColumn(_, column)) = &value.expr else {
            return None;
        };
        self.char_lengths.borrow().get(column).copied().filter(|_| value.ty == Type::String)
    }

    /// If one of the operands of a comparison is a CHAR column, pads those that are CHAR columns or
    /// literals to the length of the longest.
    pub(super) fn padded(&self, operands: Vec<Typed>) -> Result<Vec<Typed>> {
        let length = |value: &Typed| {
            self.char_length(value).or_else(|| text(value).map(|text| text.chars().count()))
        };
        if !operands.iter().any(|operand| self.char_length(operand).is_some()) {
            return Ok(operands);
        }
        let width = operands.iter().filter_map(length).max().unwrap_or_default();
        let pad = |operand: Typed| match (text(&operand), length(&operand)) {
            (Some(text), _) => Ok(format!("{text:width$}").into()),
            (None, Some(own)) if own < width => {
                self.cx.call("rpad", [operand, i32::try_from(width).unwrap_or(i32::MAX).into()])
            }
            (None, _) => Ok(operand),
        };
        operands.into_iter().map(pad).collect()
    }

    /// Returns `other` as it has to be spelled to equal a value of `column`.
    pub(super) fn padded_for(&self, column: &Typed, other: Typed) -> Typed {
        match self.char_length(column).zip(text(&other)) {
            Some((width, text)) => format!("{:width$}", text.trim_end_matches(' ')).into(),
            None => other,
        }
    }
}
