//! Prints an expression, either as Spark names its column or as its identity.

use delta_spark::Type;
use delta_syntax::ast::{
    Argument, BinaryOperator, Call, Case, DataType, Expr, ExprKind, Frame, FrameBound, Ident, Item,
    Like, Literal, NumberKind, Parameter, PathStep, SortKey, Test, UnaryOperator, Window,
};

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

/// The functions whose names Spark writes in upper case.
const UPPER_CASE: &str = "acos acosh asin asinh atan atan2 atanh cbrt ceil cos cosh cot csc degrees \
                          dense_rank e exp expm1 floor hypot log log10 log1p log2 percent_rank pi \
                          power radians rank sec signum sin sinh sqrt tan tanh";

/// For a function and a number of arguments, the defaults that Spark writes after them.
const DEFAULTS: [(&str, usize, &str); 20] = [
    ("approx_percentile", 2, "10000"),
    ("bround", 1, "0"),
    ("from_unixtime", 1, "yyyy-MM-dd HH:mm:ss"),
    ("listagg", 1, "NULL"),
    ("locate", 2, "1"),
    ("lpad", 2, " "),
    ("months_between", 2, "true"),
    ("percentile", 2, "1"),
    ("percentile_approx", 2, "10000"),
    ("regexp_extract", 2, "1"),
    ("regexp_extract_all", 2, "1"),
    ("regexp_replace", 3, "1"),
    ("replace", 2, ""),
    ("round", 1, "0"),
    ("rpad", 2, " "),
    ("sort_array", 1, "true"),
    ("split", 2, "-1"),
    ("substr", 2, "2147483647"),
    ("substring", 2, "2147483647"),
    ("unix_timestamp", 1, "yyyy-MM-dd HH:mm:ss"),
];

/// Returns the name of the column or field that `expr` reads, if it does no more than that.
pub(crate) fn label(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Name(parts) => parts.last().map(|name| name.value.as_str()),
        _ => None,
    }
}

/// Like [`label`], but also for a cast of a column, which keeps its name.
pub(crate) fn kept_name(expr: &Expr) -> Option<&str> {
    match &expr.kind {
        ExprKind::Cast(value, _) | ExprKind::TryCast(value, _) => kept_name(value),
        ExprKind::Call(call) if CASTS.iter().any(|cast| call.name.is(cast)) => {
            call.arguments.first().and_then(|argument| kept_name(&argument.value))
        }
        _ => label(expr),
    }
}

/// Returns the name that Spark gives a select item without an alias.
pub(crate) fn column_name(expr: &Expr) -> String {
    kept_name(expr).map_or_else(|| Printer { names: None }.expr(expr), str::to_owned)
}

/// Returns a text that two expressions share only if they compute the same. `names` gives that of
/// a name.
pub(crate) fn identity(expr: &Expr, names: &dyn Fn(&[Ident]) -> String) -> String {
    Printer { names: Some(names) }.expr(expr)
}

type Names<'a> = &'a dyn Fn(&[Ident]) -> String;

struct Printer<'a> {
    /// `Some` for an identity.
    names: Option<Names<'a>>,
}

fn joined(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().collect::<Vec<_>>().join(", ")
}

fn type_name(data_type: &DataType) -> String {
    Type::from_syntax(data_type).map_or_else(|_| data_type.to_string(), |ty| ty.to_string())
}

impl Printer<'_> {
    #[recursive::recursive]
    fn expr(&self, expr: &Expr) -> String {
        let is_identity = self.names.is_some();
        match &expr.kind {
            ExprKind::Name(parts) => self.name(parts),
            ExprKind::QuotedText(text) => self.literal(&Literal::Text(text.clone())),
            ExprKind::Literal(literal) => self.literal(literal),
            kind @ (ExprKind::Parameter(_)
            | ExprKind::Star(_)
            | ExprKind::Exists(_)
            | ExprKind::Subquery(_))
                if is_identity =>
            {
                format!("{kind:?}")
            }
            ExprKind::InQuery(value, query) if is_identity => {
                format!("({} IN {query:?})", self.expr(value))
            }
            ExprKind::Quantified(value, operator, quantifier, query) if is_identity => {
                format!("({} {operator:?} {quantifier:?} {query:?})", self.expr(value))
            }
            ExprKind::Parameter(Parameter::Named(name)) => format!(":{name}"),
            ExprKind::Parameter(Parameter::Positional(_)) => "?".to_owned(),
            ExprKind::Star(_) => "*".to_owned(),
            ExprKind::Exists(_) => "exists()".to_owned(),
            ExprKind::Subquery(_) => "scalarsubquery()".to_owned(),
            ExprKind::InQuery(value, _) => format!("({} IN (listquery()))", self.expr(value)),
            ExprKind::Quantified(value, operator, _, _) => {
                format!("({} {} (listquery()))", self.expr(value), operator.symbol())
            }
            ExprKind::Field(value, name) => format!("{}.{}", self.expr(value), self.ident(name)),
            ExprKind::Subscript(value, key) => format!("{}[{}]", self.expr(value), self.expr(key)),
            ExprKind::Path(value, steps) => match steps.last() {
                Some(PathStep::Key(key) | PathStep::Name(key)) if !is_identity => key.clone(),
                Some(PathStep::Index(_)) if !is_identity => path_name(steps),
                _ => format!("({}:{steps:?})", self.expr(value)),
            },
            ExprKind::Unary(operator, value) => self.unary(*operator, value),
            ExprKind::Binary(left, operator, right) => self.binary(left, *operator, right),
            ExprKind::Is(value, Test::Null) => format!("({} IS NULL)", self.expr(value)),
            ExprKind::Is(value, Test::Unknown) => format!("({} IS UNKNOWN)", self.expr(value)),
            ExprKind::Is(value, test) => {
                format!("({} <=> {})", self.expr(value), *test == Test::True)
            }
            ExprKind::Between(parts) => format!("between({})", self.list(parts.iter())),
            ExprKind::InList(value, list) => {
                format!("({} IN ({}))", self.expr(value), self.list(list))
            }
            ExprKind::Like(like) => self.like(like),
            ExprKind::Case(case) => self.case(case),
            ExprKind::Cast(value, to) => self.cast("CAST", value, to),
            ExprKind::TryCast(value, to) => self.cast("TRY_CAST", value, to),
            ExprKind::Collate(value, name) => {
                format!("collate({}, {})", self.expr(value), self.ident(name))
            }
            ExprKind::Call(call) => self.call(call),
            ExprKind::Extract(field, value) => {
                format!("extract({} FROM {})", self.ident(field), self.expr(value))
            }
            ExprKind::Struct(items) => format!("struct({})", self.items(items)),
            ExprKind::Row(items) => format!("named_struct({})", self.items(items)),
            ExprKind::Lambda(parameters, body) => {
                let parameters = joined(parameters.iter().map(|name| self.ident(name)));
                format!("lambdafunction({}, {parameters})", self.expr(body))
            }
        }
    }

    fn ident(&self, name: &Ident) -> String {
        if self.names.is_some() {
            format!("{:?}", name.value.to_lowercase())
        } else {
            name.value.clone()
        }
    }

    /// Spark leaves out a column's table, which cannot be told here from a struct that has it.
    fn name(&self, parts: &[Ident]) -> String {
        match self.names {
            Some(names) => names(parts),
            None => parts.last().map(|name| name.value.clone()).unwrap_or_default(),
        }
    }

    fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        joined(exprs.into_iter().map(|expr| self.expr(expr)))
    }

    fn items(&self, items: &[Item]) -> String {
        joined(items.iter().map(|Item { expr, alias }| match alias {
            Some(alias) => format!("{} AS {}", self.expr(expr), self.ident(alias)),
            None => self.expr(expr),
        }))
    }

    fn literal(&self, literal: &Literal) -> String {
        match literal {
            _ if self.names.is_some() => format!("{literal:?}"),
            Literal::Null => "NULL".to_owned(),
            Literal::Boolean(value) => value.to_string(),
            Literal::Number(digits, NumberKind::Double | NumberKind::Float) => {
                digits.parse::<f64>().map_or_else(|_| digits.clone(), |value| format!("{value:?}"))
            }
            Literal::Number(text, _) | Literal::Text(text) => text.clone(),
            Literal::Binary(bytes) => {
                let digits: Vec<_> = bytes.iter().map(|byte| format!("{byte:02X}")).collect();
                format!("X'{}'", digits.concat())
            }
            Literal::Typed(DataType::Time(_), text) => format!("TIME '{text}'"),
            Literal::Typed(ty, text) => format!("{} '{text}'", type_name(ty).to_uppercase()),
            Literal::IntervalText(text) => format!("INTERVAL '{text}'"),
            Literal::IntervalUnits(amounts) => {
                let amount = |(amount, unit): &(_, _)| format!(" '{amount}' {unit:?}");
                format!("INTERVAL{}", amounts.iter().map(amount).collect::<String>().to_uppercase())
            }
            Literal::IntervalRange { is_negated, text, fields: [first, last] } => {
                let sign = if *is_negated { "-" } else { "" };
                format!("INTERVAL '{sign}{text}' {first:?} TO {last:?}").to_uppercase()
            }
        }
    }

    fn unary(&self, operator: UnaryOperator, value: &Expr) -> String {
        match (operator, &value.kind) {
            (UnaryOperator::Not, ExprKind::Is(value, Test::Null)) => {
                format!("({} IS NOT NULL)", self.expr(value))
            }
            (UnaryOperator::Not, _) => format!("(NOT {})", self.expr(value)),
            (UnaryOperator::Plus, _) => format!("(+ {})", self.expr(value)),
            (UnaryOperator::Minus, _) => format!("(- {})", self.expr(value)),
            (UnaryOperator::BitwiseNot, _) => format!("~{}", self.expr(value)),
        }
    }

    fn binary(&self, left: &Expr, operator: BinaryOperator, right: &Expr) -> String {
        use BinaryOperator::{And, Concat, Equal, Multiply, NotEqual, NullSafeEqual, Or, Plus};
        let mut operands = [self.expr(left), self.expr(right)];
        let commutes = matches!(operator, Plus | Multiply | Equal | NotEqual | NullSafeEqual);
        if self.names.is_some() && commutes {
            operands.sort();
        }
        let [left, right] = operands;
        match operator {
            Concat => format!("concat({left}, {right})"),
            NotEqual => format!("(NOT ({left} = {right}))"),
            And | Or => format!("({left} {} {right})", operator.symbol().to_uppercase()),
            _ => format!("({left} {} {right})", operator.symbol()),
        }
    }

    fn like(&self, like: &Like) -> String {
        let Like { value, operator, is_negated, quantifier, patterns, escape } = like;
        let value = self.expr(value);
        let patterns = self.list(patterns);
        let operator = format!("{operator:?}").to_uppercase();
        let escape = escape.map(|escape| format!(" ESCAPE '{escape}'")).unwrap_or_default();
        match quantifier {
            None if self.names.is_none() && operator == "LIKE" => {
                format!("{value} LIKE {patterns}{escape}")
            }
            None if operator == "RLIKE" => format!("RLIKE({value}, {patterns})"),
            None => format!("{}({value}, {patterns}{escape})", operator.to_lowercase()),
            Some(quantifier) => {
                let not = if *is_negated { "not" } else { "" };
                let name = format!("{not}{operator}{quantifier:?}").to_lowercase();
                format!("{name}({value}, {patterns}{escape})")
            }
        }
    }

    fn case(&self, Case { operand, branches, otherwise }: &Case) -> String {
        // Repeating an operand that is a CASE itself would double the text at each level.
        let operand = operand.as_ref().map(|operand| self.expr(operand));
        let (repeated, leading) = match operand {
            Some(operand) if operand.contains("CASE") => (None, format!(" {operand}")),
            operand => (operand, String::new()),
        };
        let branches = branches.iter().map(|(when, then)| match &repeated {
            Some(operand) => {
                format!(" WHEN ({operand} = {}) THEN {}", self.expr(when), self.expr(then))
            }
            None => format!(" WHEN {} THEN {}", self.expr(when), self.expr(then)),
        });
        let otherwise = otherwise.iter().map(|value| format!(" ELSE {}", self.expr(value)));
        format!("CASE{leading}{} END", branches.chain(otherwise).collect::<String>())
    }

    fn cast(&self, keyword: &str, value: &Expr, to: &DataType) -> String {
        let to =
            if self.names.is_some() { format!("{to:?}") } else { type_name(to).to_uppercase() };
        format!("{keyword}({} AS {to})", self.expr(value))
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
        let arguments = arguments.iter().map(|Argument { name: parameter, value }| {
            match (parameter, &value.kind) {
                (None, ExprKind::Star(star)) if name == "count" && **star == Default::default() => {
                    "1".to_owned()
                }
                (Some(parameter), _) => {
                    format!("{} => {}", self.ident(parameter), self.expr(value))
                }
                (None, _) => self.expr(value),
            }
        });
        let distinct = if *is_distinct { "DISTINCT " } else { "" };
        let mut arguments: Vec<_> = arguments.collect();
        let mut shown = name.clone();
        if self.names.is_none() {
            match (name.as_str(), &arguments[..]) {
                ("if", [_, _, _]) => return format!("(IF({}))", joined(arguments)),
                ("isnull", [value]) => return format!("({value} IS NULL)"),
                ("isnotnull", [value]) => return format!("({value} IS NOT NULL)"),
                ("log", [_]) => arguments.insert(0, "E()".to_owned()),
                ("first" | "last" | "any_value", [_, _]) | ("from_json", _) => {
                    arguments.truncate(1)
                }
                ("array_agg", _) => "collect_list".clone_into(&mut shown),
                _ => {}
            }
            let default = DEFAULTS.iter().find(|own| (own.0, own.1) == (&name, arguments.len()));
            arguments.extend(default.map(|own| own.2.to_owned()));
            // With a scale, these two are other functions to Spark.
            let has_scale = matches!(name.as_str(), "ceil" | "floor") && arguments.len() > 1;
            if !has_scale && UPPER_CASE.split(' ').any(|own| own == name) {
                shown.make_ascii_uppercase();
            }
        }
        let mut text = format!("{shown}({distinct}{}", joined(arguments));
        if !order_by.is_empty() {
            text += &format!(" ORDER BY {}", self.sort_keys(order_by));
        }
        text.push(')');
        if !within_group.is_empty() {
            text += &format!(" WITHIN GROUP (ORDER BY {})", self.sort_keys(within_group));
        }
        if let Some(filter) = filter {
            text += &format!(" FILTER (WHERE {})", self.expr(filter));
        }
        if *ignores_nulls == Some(true) && self.names.is_some() {
            text += " IGNORE NULLS";
        }
        if let Some(window) = over {
            text += &format!(" OVER ({})", self.window(&name, window));
        }
        text
    }

    fn sort_keys(&self, keys: &[SortKey]) -> String {
        joined(keys.iter().map(|SortKey { expr, is_descending, nulls_first }| {
            let direction = if *is_descending { "DESC" } else { "ASC" };
            let nulls = if nulls_first.unwrap_or(!is_descending) { "FIRST" } else { "LAST" };
            format!("{} {direction} NULLS {nulls}", self.expr(expr))
        }))
    }

    fn window(&self, function: &str, window: &Window) -> String {
        let Window { base, partition_by, order_by, frame } = window;
        let mut parts: Vec<_> = base.iter().map(|name| self.ident(name)).collect();
        if !partition_by.is_empty() {
            parts.push(format!("PARTITION BY {}", self.list(partition_by)));
        }
        if !order_by.is_empty() {
            parts.push(format!("ORDER BY {}", self.sort_keys(order_by)));
        }
        let counts_rows = ["row_number", "rank", "dense_rank", "percent_rank", "ntile"];
        let frame = match frame {
            Some(Frame { units, start, end, span: _ }) => {
                let units = format!("{units:?}").to_uppercase();
                format!("{units} BETWEEN {} AND {}", self.bound(start), self.bound(end))
            }
            None if base.is_some() => return parts.join(" "),
            None if counts_rows.contains(&function) => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned()
            }
            None if order_by.is_empty() => {
                "ROWS BETWEEN UNBOUNDED PRECEDING AND UNBOUNDED FOLLOWING".to_owned()
            }
            None => "RANGE BETWEEN UNBOUNDED PRECEDING AND CURRENT ROW".to_owned(),
        };
        parts.push(frame);
        parts.join(" ")
    }

    fn bound(&self, bound: &FrameBound) -> String {
        let offset = |offset: &Option<Expr>| {
            offset.as_ref().map_or_else(|| "UNBOUNDED".to_owned(), |offset| self.expr(offset))
        };
        match bound {
            FrameBound::Preceding(by) => format!("{} PRECEDING", offset(by)),
            FrameBound::CurrentRow => "CURRENT ROW".to_owned(),
            FrameBound::Following(by) => format!("{} FOLLOWING", offset(by)),
        }
    }
}

/// Returns the last key of a path into a variant.
fn path_name(steps: &[PathStep]) -> String {
    let key = steps.iter().rev().find_map(|step| match step {
        PathStep::Key(key) | PathStep::Name(key) => Some(key.clone()),
        PathStep::Index(_) => None,
    });
    key.unwrap_or_else(|| "value".to_owned())
}
