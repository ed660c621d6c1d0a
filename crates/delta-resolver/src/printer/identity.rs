//! Prints the identity of an expression, by which a grouping key is recognized.

use delta_syntax::ast::{
    Argument, BinaryOperator, Call, Case, Expr, ExprKind, Frame, FrameBound, Ident, Item, Like,
    Literal, SortKey, Star, UnaryOperator, Window,
};

use super::joined;

/// Returns a text that two expressions share only if they compute the same. `names` gives that of
/// a name.
pub(crate) fn identity(expr: &Expr, names: &dyn Fn(&[Ident]) -> String) -> String {
    Identity { names }.expr(expr)
}

struct Identity<'a> {
    names: &'a dyn Fn(&[Ident]) -> String,
}

fn ident(name: &Ident) -> String {
    format!("{:?}", name.value.to_lowercase())
}

fn binary(mut operands: [String; 2], operator: BinaryOperator) -> String {
    use BinaryOperator::{Concat, Equal, Multiply, NotEqual, NullSafeEqual, Plus};
    if matches!(operator, Plus | Multiply | Equal | NotEqual | NullSafeEqual) {
        operands.sort();
    }
    let [left, right] = operands;
    match operator {
        Concat => format!("concat({left}, {right})"),
        NotEqual => format!("({:?} ({left} = {right}))", UnaryOperator::Not),
        _ => format!("({left} {} {right})", operator.symbol()),
    }
}

impl Identity<'_> {
    #[recursive::recursive]
    fn expr(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Name(parts) => (self.names)(parts),
            ExprKind::QuotedText(text) => format!("{:?}", Literal::Text(text.clone())),
            ExprKind::Literal(literal) => format!("{literal:?}"),
            kind @ (ExprKind::Parameter(_)
            | ExprKind::Star(_)
            | ExprKind::Exists(_)
            | ExprKind::Subquery(_)) => format!("{kind:?}"),
            ExprKind::InQuery(value, query) => format!("({} IN {query:?})", self.expr(value)),
            ExprKind::Quantified(value, operator, quantifier, query) => {
                format!("({} {operator:?} {quantifier:?} {query:?})", self.expr(value))
            }
            ExprKind::Field(value, name) => format!("{}.{}", self.expr(value), ident(name)),
            ExprKind::Subscript(value, key) => format!("{}[{}]", self.expr(value), self.expr(key)),
            ExprKind::Path(value, steps) => format!("({}:{steps:?})", self.expr(value)),
            ExprKind::Unary(operator, value) => format!("({operator:?} {})", self.expr(value)),
            ExprKind::Binary(left, operator, right) => {
                binary([self.expr(left), self.expr(right)], *operator)
            }
            ExprKind::Is(value, test) => format!("({} IS {test:?})", self.expr(value)),
            ExprKind::Between(parts) => format!("between({})", self.list(parts.iter())),
            ExprKind::InList(value, list) => {
                format!("({} IN ({}))", self.expr(value), self.list(list))
            }
            ExprKind::Like(like) => self.like(like),
            ExprKind::Case(case) => self.case(case),
            ExprKind::Cast(value, to) => format!("CAST({} AS {to:?})", self.expr(value)),
            ExprKind::TryCast(value, to) => format!("TRY_CAST({} AS {to:?})", self.expr(value)),
            ExprKind::Collate(value, name) => {
                format!("collate({}, {})", self.expr(value), ident(name))
            }
            ExprKind::Call(call) => self.call(call),
            ExprKind::Extract(field, value) => {
                format!("extract({} FROM {})", ident(field), self.expr(value))
            }
            ExprKind::Struct(items) | ExprKind::Row(items) => {
                let item = |Item { expr, alias }: &Item| {
                    format!("{} AS {:?}", self.expr(expr), alias.as_ref().map(ident))
                };
                format!("struct({})", joined(items.iter().map(item)))
            }
            ExprKind::Lambda(parameters, body) => {
                format!("(({}) -> {})", joined(parameters.iter().map(ident)), self.expr(body))
            }
        }
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        joined(exprs.into_iter().map(|expr| self.expr(expr)))
    }

    fn like(&self, like: &Like) -> String {
        let Like { value, operator, is_negated, quantifier, patterns, escape } = like;
        let not = if *is_negated { "not" } else { "" };
        let name = format!("{not}{operator:?}").to_lowercase();
        let quantifier = quantifier.map(|own| format!(" {own:?}")).unwrap_or_default();
        let escape = escape.map(|own| format!(" ESCAPE {own:?}")).unwrap_or_default();
        format!("{name}{quantifier}({}, {}{escape})", self.expr(value), self.list(patterns))
    }

    fn case(&self, Case { operand, branches, otherwise }: &Case) -> String {
        // Repeating an operand that is a CASE itself would double the text at each level.
        let (repeated, leading) = match operand.as_ref().map(|operand| self.expr(operand)) {
            Some(operand) if operand.contains("CASE") => (None, format!(" {operand}")),
            operand => (operand, String::new()),
        };
        let branches = branches.iter().map(|(when, then)| {
            let when = match &repeated {
                Some(operand) => binary([operand.clone(), self.expr(when)], BinaryOperator::Equal),
                None => self.expr(when),
            };
            format!(" WHEN {when} THEN {}", self.expr(then))
        });
        let otherwise = otherwise.iter().map(|value| format!(" ELSE {}", self.expr(value)));
        format!("CASE{leading}{} END", branches.chain(otherwise).collect::<String>())
    }

    fn call(&self, call: &Call) -> String {
        let Call {
            name,
            arguments,
            is_distinct,
            order_by,
            within_group,
            filter,
            ignores_nulls,
            over,
        } = call;
        let name = name.value.to_lowercase();
        let has_unit = matches!(name.as_str(), "timestampadd" | "timestampdiff");
        let arguments = arguments.iter().enumerate();
        let arguments = arguments.map(|(position, Argument { name: parameter, value })| {
            match (parameter, &value.kind) {
                (None, ExprKind::Star(star)) if name == "count" && **star == Star::default() => {
                    "1".to_owned()
                }
                (None, ExprKind::Literal(_)) if has_unit && position == 0 => {
                    self.expr(value).to_lowercase()
                }
                (Some(parameter), _) => format!("{} => {}", ident(parameter), self.expr(value)),
                (None, _) => self.expr(value),
            }
        });
        let distinct = if *is_distinct { "DISTINCT " } else { "" };
        let mut text = format!("{name}({distinct}{})", joined(arguments));
        for (clause, keys) in [("ORDER BY", order_by), ("WITHIN GROUP", within_group)] {
            if !keys.is_empty() {
                text += &format!(" {clause} ({})", self.sort_keys(keys));
            }
        }
        if let Some(filter) = filter {
            text += &format!(" FILTER ({})", self.expr(filter));
        }
        if *ignores_nulls == Some(true) {
            text += " IGNORE NULLS";
        }
        if let Some(window) = over {
            text += &format!(" OVER ({})", self.window(window));
        }
        text
    }

    fn sort_keys(&self, keys: &[SortKey]) -> String {
        joined(keys.iter().map(|SortKey { expr, is_descending, nulls_first }| {
            let nulls_first = nulls_first.unwrap_or(!is_descending);
            format!("{} {is_descending} {nulls_first}", self.expr(expr))
        }))
    }

    fn window(&self, Window { base, partition_by, order_by, frame }: &Window) -> String {
        let bound = |bound: &FrameBound| match bound {
            FrameBound::Preceding(by) => format!("-({})", self.list(by)),
            FrameBound::CurrentRow => "0".to_owned(),
            FrameBound::Following(by) => format!("+({})", self.list(by)),
        };
        let frame = frame.iter().map(|Frame { units, start, end, span: _ }| {
            format!("{units:?} {} {}", bound(start), bound(end))
        });
        let base = joined(base.iter().map(ident));
        let keys = self.sort_keys(order_by);
        format!("{base}; {}; {keys}; {}", self.list(partition_by), joined(frame))
    }
}
