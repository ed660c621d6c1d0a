//! Computes the argument of IDENTIFIER where there is no session to do so, as in a pipeline's
//! declarations and in the text that earlier releases stored.

use delta_error::{Error, Result};

use crate::ast::{BinaryOperator, Call, DataType, Expr, ExprKind, Literal, NumberKind};

/// Returns the text that `expr` builds from literals.
#[recursive::recursive]
pub(super) fn constant_text(expr: &Expr) -> Result<String> {
    let refusal = || {
        Error::unsupported("this expression in IDENTIFIER")
            .with_advice(
                "Build the name from literals with ||, concat, concat_ws, lower, upper or trim",
            )
            .at(expr.span.place())
    };
    match &expr.kind {
        ExprKind::Literal(Literal::Text(text)) | ExprKind::QuotedText(text) => Ok(text.clone()),
        ExprKind::Literal(Literal::Number(digits, NumberKind::Whole)) => {
            digits.parse::<i64>().map(|number| number.to_string()).map_err(|_| refusal())
        }
        ExprKind::Cast(value, DataType::String(_)) => constant_text(value),
        ExprKind::Binary(left, BinaryOperator::Concat, right) => {
            Ok(constant_text(left)? + &constant_text(right)?)
        }
        ExprKind::Call(call) => {
            let values = call.arguments.iter().map(|argument| argument.value.clone());
            if **call != Call::new(call.name.clone(), values) {
                return Err(refusal());
            }
            let texts = call.arguments.iter().map(|argument| constant_text(&argument.value));
            let texts = texts.collect::<Result<Vec<_>>>()?;
            match (call.name.value.to_lowercase().as_str(), &texts[..]) {
                ("concat", _) => Ok(texts.concat()),
                // A longer separator could multiply the text at each level of nesting.
                ("concat_ws", [separator, rest @ ..]) if separator.len() <= 8 => {
                    Ok(rest.join(separator))
                }
                ("lower" | "lcase", [text]) => Ok(text.to_lowercase()),
                ("upper" | "ucase", [text]) => Ok(text.to_uppercase()),
                ("trim", [text]) => Ok(text.trim_matches(' ').to_owned()),
                ("string", [text]) => Ok(text.clone()),
                _ => Err(refusal()),
            }
        }
        _ => Err(refusal()),
    }
}
