//! Prints literals in a column's name, where each has the normal form of its value.

use delta_spark::Type;
use delta_syntax::ast::Literal;

use super::names::Printer;

/// Gives a decimal below 0.000001 an exponent, as Java does.
fn with_exponent(decimal: &str) -> Option<String> {
    let (whole, fraction) = decimal.split_once('.')?;
    let sign = whole.strip_suffix('0').filter(|sign| matches!(*sign, "" | "-"))?;
    let digits = Some(fraction.trim_start_matches('0')).filter(|own| !own.is_empty());
    let (first, rest) = digits.unwrap_or("0").split_at_checked(1)?;
    let exponent = fraction.len().saturating_sub(rest.len());
    let point = if rest.is_empty() { "" } else { "." };
    (exponent > 6).then(|| format!("{sign}{first}{point}{rest}E-{exponent}"))
}

impl Printer<'_> {
    pub(super) fn literal(&self, literal: &Literal) -> String {
        match literal {
            Literal::Null => "NULL".to_owned(),
            Literal::Boolean(value) => value.to_string(),
            Literal::Text(text) => text.clone(),
            Literal::Binary(bytes) => {
                let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
                format!("X'{}'", digits.concat())
            }
            Literal::Number(..)
            | Literal::Typed(..)
            | Literal::IntervalText(_)
            | Literal::IntervalUnits(_)
            // A malformed literal fails when it is resolved.
            | Literal::IntervalRange { .. } => self.value(literal).unwrap_or_default(),
        }
    }

    fn value(&self, literal: &Literal) -> Option<String> {
        let cx = self.resolver.cx;
        let value = cx.parse_literal(literal).ok()?;
        let ty = value.ty.clone();
        let text = cx.constant(&cx.cast(value, &Type::String).ok()?).ok()??;
        let text = text.try_as_str()??;
        Some(match ty {
            Type::Decimal(..) => with_exponent(text).unwrap_or_else(|| text.to_owned()),
            Type::Time(_) => format!("TIME '{text}'"),
            Type::CalendarInterval => format!("INTERVAL '{text}'"),
            _ if ty.is_datetime() => format!("{} '{text}'", ty.to_string().to_uppercase()),
            _ => text.to_owned(),
        })
    }
}
