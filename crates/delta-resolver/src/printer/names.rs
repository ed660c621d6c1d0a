//! Names the column of an expression that has no alias.
//!
//! Spark prints the expression after it has resolved it, so a name can depend on types and on what
//! a column's name refers to.

use delta_spark::Type;
use delta_syntax::ast::{
    Case, DataType, Expr, ExprKind, Ident, Item, Parameter, PathStep, Star, Test,
};

use super::{cast_operand, field_name, joined, text_of};
use crate::resolver::{Note, Resolver};
use crate::scope::Scope;

/// What Spark prints for each parameter of a lambda.
pub(super) const VARIABLE: &str = "namedlambdavariable()";

/// The most bytes that the copies of an operand may take where Spark repeats it. Without a limit,
/// nesting would multiply a name's length at each level.
const MAX_REPEATED_LENGTH: usize = 10_000;

/// Returns the name that Spark gives a select item without an alias.
pub(crate) fn column_name(resolver: &Resolver, expr: &Expr, scope: &Scope) -> String {
    let printer = Printer { resolver, scope, parameters: &[] };
    printer.own_name(expr).map_or_else(|| printer.expr(expr), str::to_owned)
}

#[derive(Clone, Copy)]
pub(super) struct Printer<'a> {
    pub resolver: &'a Resolver<'a>,
    pub scope: &'a Scope<'a>,
    /// The parameters of the lambdas around the expression.
    pub parameters: &'a [&'a Ident],
}

pub(super) fn can_repeat(text: &str, times: usize) -> bool {
    text.len().saturating_mul(times) <= MAX_REPEATED_LENGTH
}

pub(super) fn lambda(body: &str, parameters: usize) -> String {
    format!("lambdafunction({body}, {})", vec![VARIABLE; parameters].join(", "))
}

fn dotted(parts: &[Ident]) -> String {
    parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".")
}

/// Returns the last key of a path into a variant.
fn last_key(steps: &[PathStep]) -> Option<&str> {
    steps.iter().rev().find_map(|step| match step {
        PathStep::Key(key) | PathStep::Name(key) => Some(key.as_str()),
        PathStep::Index(_) => None,
    })
}

/// Prints the reading of `fields` from a value, whose type is `ty` if that is known.
fn with_fields(mut text: String, mut ty: Option<&Type>, fields: &[Ident]) -> String {
    for field in fields {
        if let Some(Type::Map(_, value)) = ty {
            text += &format!("[{}]", field.value);
            ty = Some(&**value);
            continue;
        }
        text += &format!(".{}", field.value);
        ty = match ty {
            Some(Type::Struct(all)) => {
                all.iter().find(|own| field.is(&own.name)).map(|own| &own.ty)
            }
            _ => None,
        };
    }
    text
}

impl Printer<'_> {
    /// Returns the name that a column, a field or a path has, and that a cast of a column keeps.
    fn own_name<'e>(&self, expr: &'e Expr) -> Option<&'e str> {
        let operand = cast_operand(expr);
        match &operand.unwrap_or(expr).kind {
            ExprKind::Name(parts) if self.resolver.implied_call(parts, self.scope).is_some() => {
                None
            }
            ExprKind::Name(parts) => {
                let is_column = || {
                    let found = self.resolver.find(parts, self.scope.columns);
                    let is_variable = || self.resolver.options.variables.find(parts).is_some();
                    matches!(found, Ok(Some((_, [])))) || (parts.len() == 1 && !is_variable())
                };
                parts.last().filter(|_| operand.is_none() || is_column()).map(|own| &*own.value)
            }
            ExprKind::Path(_, steps) => last_key(steps),
            _ => None,
        }
    }

    /// Returns the type that `expr` was resolved to, if it has been.
    pub(super) fn type_of(&self, expr: &Expr) -> Option<Type> {
        self.resolver.notes.borrow().get(&Note::key(expr)).map(|note| note.ty.clone())
    }

    #[recursive::recursive]
    pub(super) fn expr(&self, expr: &Expr) -> String {
        match &expr.kind {
            ExprKind::Name(parts) => self.name(parts),
            ExprKind::QuotedText(text) => text.clone(),
            ExprKind::Literal(literal) => self.literal(literal),
            ExprKind::Parameter(Parameter::Named(name)) => format!(":{name}"),
            ExprKind::Parameter(Parameter::Positional(_)) => "?".to_owned(),
            ExprKind::Star(star) => self.star(star),
            ExprKind::Exists(_) => format!("exists({})", self.correlation(expr)),
            ExprKind::Subquery(_) => format!("scalarsubquery({})", self.correlation(expr)),
            ExprKind::InQuery(value, _) => {
                let value = match &value.kind {
                    ExprKind::Row(items) => self.row(items, "'"),
                    _ => self.expr(value),
                };
                format!("({value} IN (listquery({})))", self.correlation(expr))
            }
            ExprKind::Quantified(value, operator, _, _) => {
                format!("({} {} (listquery()))", self.expr(value), operator.symbol())
            }
            ExprKind::Field(value, name) => {
                let ty = self.type_of(value);
                with_fields(self.expr(value), ty.as_ref(), std::slice::from_ref(name))
            }
            ExprKind::Subscript(value, key) => match (self.type_of(value), text_of(key)) {
                (Some(Type::Struct(_) | Type::Array(_)), Some(field)) => {
                    format!("{}.{field}", self.expr(value))
                }
                _ => format!("{}[{}]", self.expr(value), self.expr(key)),
            },
            ExprKind::Path(value, steps) => self.path(value, steps),
            ExprKind::Unary(operator, value) => self.unary(expr, *operator, value),
            ExprKind::Binary(left, operator, right) => self.binary(left, *operator, right),
            ExprKind::Is(value, Test::Null | Test::Unknown) => {
                format!("({} IS NULL)", self.expr(value))
            }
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
                format!("collate({}, {})", self.expr(value), name.value)
            }
            ExprKind::Call(call) => match self.resolver.time_window_of(expr, self.scope) {
                Some(window) => window.name.clone(),
                None if let Some(function) = self.resolver.sql_function(call) => {
                    self.sql_call(function, call)
                }
                None if call.name.is("from_json")
                    && matches!(self.type_of(expr), Some(Type::Map(..))) =>
                {
                    "entries".to_owned()
                }
                None => self.call(call),
            },
            ExprKind::Extract(field, value) => {
                format!("extract({} FROM {})", field.value, self.expr(value))
            }
            ExprKind::Struct(items) => {
                format!("struct({})", joined(items.iter().map(|item| self.item(item))))
            }
            ExprKind::Row(items) => self.row(items, ""),
            ExprKind::Lambda(own, body) => {
                let parameters: Vec<_> = self.parameters.iter().copied().chain(own).collect();
                lambda(&Printer { parameters: &parameters, ..*self }.expr(body), own.len())
            }
        }
    }

    pub(super) fn list<'e>(&self, exprs: impl IntoIterator<Item = &'e Expr>) -> String {
        joined(exprs.into_iter().map(|expr| self.expr(expr)))
    }

    /// Prints a name without the table of its column.
    fn name(&self, parts: &[Ident]) -> String {
        let Self { resolver, scope, parameters } = *self;
        let [first, fields @ ..] = parts else { return String::new() };
        if parameters.iter().any(|own| own.is(&first.value)) {
            return with_fields(VARIABLE.to_owned(), None, fields);
        }
        if let Ok(Some((column, fields))) = resolver.find(parts, scope.columns) {
            let written = &parts[parts.len() - fields.len() - 1];
            return with_fields(written.value.clone(), Some(&column.ty), fields);
        }
        if let Ok(Some((alias, fields))) = resolver.find(parts, scope.aliases) {
            let reference = format!("lateralAliasReference({})", first.value);
            return with_fields(reference, Some(&alias.ty), fields);
        }
        match resolver.implied_call(parts, scope) {
            Some("current_time") => return "current_time(6)".to_owned(),
            Some("user" | "session_user") => return "current_user()".to_owned(),
            Some(function) => return format!("{function}()"),
            None => {}
        }
        for outer in std::iter::successors(scope.enclosing.outer, |own| own.enclosing.outer) {
            if let Ok(Some((column, fields))) = resolver.find(parts, outer.columns) {
                let name = [&column.qualifier[..], std::slice::from_ref(&column.name)].concat();
                return with_fields(format!("outer({})", name.join(".")), Some(&column.ty), fields);
            }
        }
        if let Some((name, value, fields)) = resolver.options.variables.find(parts) {
            let sql = value.to_sql(resolver.cx).unwrap_or_default();
            let reference = format!("variablereference(system.session.{name}={sql})");
            return with_fields(reference, Some(&value.ty), fields);
        }
        dotted(parts)
    }

    fn star(&self, star: &Star) -> String {
        let scope = Scope { groups: None, pending: None, ..*self.scope };
        let Ok(columns) = self.resolver.star(star, &scope) else { return "*".to_owned() };
        joined(columns.into_iter().map(|column| {
            if column.source.is_some() || star.qualifier.is_empty() {
                return column.name;
            }
            format!("{0}.{1} AS {1}", self.name(&star.qualifier), column.name)
        }))
    }

    /// Lists the columns of this query that a subquery reads.
    fn correlation(&self, subquery: &Expr) -> String {
        let notes = self.resolver.notes.borrow();
        let read = notes.get(&Note::key(subquery)).into_iter();
        joined(read.flat_map(|note| &note.outer_columns).filter_map(|column| {
            let found = self.scope.columns.iter().find(|own| own.column == *column);
            found.map(|own| own.name.clone())
        }))
    }

    fn path(&self, value: &Expr, steps: &[PathStep]) -> String {
        let path = steps.iter().map(|step| match step {
            PathStep::Name(key) => format!(".{key}"),
            PathStep::Key(key) => format!("['{key}']"),
            PathStep::Index(index) => format!("[{index}]"),
        });
        let alias = last_key(steps).map(|key| format!(" AS {key}")).unwrap_or_default();
        format!("variant_get({}, ${}){alias}", self.expr(value), path.collect::<String>())
    }

    fn item(&self, Item { expr, alias }: &Item) -> String {
        match alias {
            Some(alias) => format!("{} AS {}", self.expr(expr), alias.value),
            None => self.expr(expr),
        }
    }

    /// Prints `(a, b)`, with `quote` around the name of each field.
    fn row(&self, items: &[Item], quote: &str) -> String {
        let fields = items.iter().zip(1..).map(|(item, position)| {
            let name = field_name(item).map_or_else(|| format!("col{position}"), str::to_owned);
            format!("{quote}{name}{quote}, {}", self.item(item))
        });
        format!("named_struct({})", joined(fields))
    }

    fn case(&self, Case { operand, branches, otherwise }: &Case) -> String {
        let (repeated, leading) = match operand.as_ref().map(|operand| self.expr(operand)) {
            Some(operand) if !can_repeat(&operand, branches.len()) => (None, format!(" {operand}")),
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
        let value = self.expr(value);
        match Type::from_syntax(to) {
            Ok(to) if to.is_nested() => value,
            Ok(to) => format!("{keyword}({value} AS {})", to.to_string().to_uppercase()),
            Err(_) => format!("{keyword}({value} AS {to})"),
        }
    }
}
