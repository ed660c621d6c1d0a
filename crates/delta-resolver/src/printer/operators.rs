//! Prints operators in a column's name, many of which Spark turns into functions by their types.

use delta_spark::{IntervalField, Type};
use delta_syntax::ast::{
    BinaryOperator, Expr, ExprKind, Like, LikeOperator, Literal, NumberKind, Quantifier, Test,
    UnaryOperator,
};

use super::names::{Printer, can_repeat};
use super::text_of;

/// Prints `left + right` or `left - right` if it moves the date or time on its left.
fn moved(texts: [&str; 2], is_added: bool, types: [&Type; 2]) -> Option<String> {
    let [left, right] = texts;
    let is_plain = match types {
        [Type::Date, days] if days.is_integral() => {
            let function = if is_added { "date_add" } else { "date_sub" };
            return Some(format!("{function}({left}, {right})"));
        }
        [Type::Date, Type::DayTime(IntervalField::Day, IntervalField::Day)] => {
            let days = format!("extractansiintervaldays({right})");
            let days = if is_added { days } else { format!("(- {days})") };
            return Some(format!("date_add({left}, {days})"));
        }
        [Type::Time(_), Type::Time(_)] => true,
        [start, Type::Null] => is_added && start.is_datetime(),
        [start, by] => {
            by.is_interval()
                && (start.is_datetime() || matches!(start, Type::Time(_) | Type::String))
        }
    };
    is_plain.then(|| format!("{left} {} {right}", if is_added { "+" } else { "-" }))
}

/// Prints arithmetic on dates, times and intervals, unless it looks like that on numbers.
fn temporal(texts: [&str; 2], operator: BinaryOperator, types: [&Type; 2]) -> Option<String> {
    let [left, right] = texts;
    match (operator, types) {
        (BinaryOperator::Plus, [first, second]) => {
            moved(texts, true, types).or_else(|| moved([right, left], true, [second, first]))
        }
        (BinaryOperator::Minus, _) => moved(texts, false, types),
        (BinaryOperator::Multiply, [Type::CalendarInterval, _]) => {
            Some(format!("multiply_interval({left}, {right})"))
        }
        (BinaryOperator::Multiply, [_, Type::CalendarInterval]) => {
            Some(format!("multiply_interval({right}, {left})"))
        }
        (BinaryOperator::Multiply, [_, second]) if second.is_ansi_interval() => {
            Some(format!("({right} * {left})"))
        }
        (BinaryOperator::Divide, [Type::CalendarInterval, _]) => {
            Some(format!("divide_interval({left}, {right})"))
        }
        _ => None,
    }
}

/// Rounds a decimal literal to an integer, as Spark does where it is ordered against one.
fn rounded(expr: &Expr, is_upward: bool) -> Option<String> {
    let ExprKind::Literal(Literal::Number(text, NumberKind::Decimal)) = &expr.kind else {
        return None;
    };
    let (whole, fraction) = text.split_once('.').filter(|_| !text.contains(['e', 'E']))?;
    let is_negative = whole.starts_with('-');
    let whole: i64 = if matches!(whole, "" | "-") { 0 } else { whole.parse().ok()? };
    let moves = is_upward != is_negative && fraction.contains(|digit| digit != '0');
    let step = if is_upward { 1 } else { -1 };
    Some(whole.checked_add(step * i64::from(moves))?.to_string())
}

/// Prints `value LIKE pattern`, which leaves out the usual escape character.
pub(super) fn like(value: &str, pattern: &str, escape: &str) -> String {
    let escape = if escape == "\\" { String::new() } else { format!(" ESCAPE '{escape}'") };
    format!("{value} LIKE {pattern}{escape}")
}

impl Printer<'_> {
    /// Prints `whole`, which is `operator` applied to `value`.
    pub(super) fn unary(&self, whole: &Expr, operator: UnaryOperator, value: &Expr) -> String {
        match (operator, &value.kind) {
            // In `a IS NOT NULL` both nodes start together, and in `NOT a IS NULL` they do not.
            (UnaryOperator::Not, ExprKind::Is(tested, Test::Null | Test::Unknown))
                if whole.span.start == value.span.start =>
            {
                format!("({} IS NOT NULL)", self.expr(tested))
            }
            (UnaryOperator::Not, _) => format!("(NOT {})", self.expr(value)),
            (UnaryOperator::Plus, _) => format!("(+ {})", self.expr(value)),
            (UnaryOperator::Minus, _) => format!("(- {})", self.expr(value)),
            (UnaryOperator::BitwiseNot, _) => format!("~{}", self.expr(value)),
        }
    }

    pub(super) fn binary(&self, first: &Expr, operator: BinaryOperator, second: &Expr) -> String {
        use BinaryOperator::{
            And, Concat, Greater, GreaterOrEqual, Less, LessOrEqual, NotEqual, Or,
        };
        let [mut left, mut right] = [first, second].map(|own| self.expr(own));
        if let [Some(left_type), Some(right_type)] = [first, second].map(|own| self.type_of(own)) {
            if let Some(text) = temporal([&left, &right], operator, [&left_type, &right_type]) {
                return text;
            }
            if matches!(operator, Less | LessOrEqual | Greater | GreaterOrEqual) {
                let is_upward = matches!(operator, Less | GreaterOrEqual);
                left =
                    rounded(first, !is_upward).filter(|_| right_type.is_integral()).unwrap_or(left);
                right =
                    rounded(second, is_upward).filter(|_| left_type.is_integral()).unwrap_or(right);
            }
        }
        match operator {
            Concat => format!("concat({left}, {right})"),
            NotEqual => format!("(NOT ({left} = {right}))"),
            And | Or => format!("({left} {} {right})", operator.symbol().to_uppercase()),
            _ => format!("({left} {} {right})", operator.symbol()),
        }
    }

    pub(super) fn like(&self, whole: &Like) -> String {
        let Like { value, operator, is_negated, quantifier, patterns, escape } = whole;
        let value = self.expr(value);
        let escape = escape.unwrap_or('\\').to_string();
        let one = |pattern: &str| match operator {
            LikeOperator::Like => like(&value, pattern, &escape),
            LikeOperator::ILike => format!("ilike({value}, {pattern})"),
            LikeOperator::RLike => format!("RLIKE({value}, {pattern})"),
        };
        let Some(quantifier) = quantifier else { return one(&self.list(patterns)) };
        let (suffix, connective) =
            if *quantifier == Quantifier::Any { ("any", "OR") } else { ("all", "AND") };
        if patterns.iter().all(|own| text_of(own).is_some()) || !can_repeat(&value, patterns.len())
        {
            let not = if *is_negated { "not" } else { "" };
            let value =
                if *operator == LikeOperator::ILike { format!("lower({value})") } else { value };
            return format!("{not}like{suffix}({value})");
        }
        let matches = patterns.iter().map(|pattern| one(&self.expr(pattern)));
        let mut matches = matches.map(|own| if *is_negated { format!("(NOT {own})") } else { own });
        let first = "(".repeat(patterns.len() - 1) + &matches.next().unwrap_or_default();
        matches.fold(first, |text, next| text + &format!(" {connective} {next})"))
    }
}
