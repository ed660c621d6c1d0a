//! The functions written in SQL that a query calls, which the caller opens as it does tables.

use delta_error::Result;
use delta_spark::{StructField, Type};
use delta_syntax::ast::{self, ExprKind, Ident, RelationKind, Visitor};

use super::OpenTables;

/// A function that is written in SQL, with all that its body reads.
#[derive(Debug)]
pub struct SqlFunction {
    /// Its full name, which names the column of a call. The last part qualifies its parameters.
    pub name: Vec<String>,
    /// Whether it lasts only for the session, and so can read the session's variables.
    pub is_temporary: bool,
    /// Its parameters, in order.
    pub parameters: Vec<FunctionParameter>,
    /// What it returns.
    pub returns: Returns,
    /// Its body. That of a scalar function is a SELECT of one expression, without other clauses.
    pub body: ast::Query,
    /// The tables and functions of its body and of its defaults.
    pub tables: OpenTables<'static>,
    /// Whether the body has a subquery, also through a function that it calls.
    pub has_subquery: bool,
}

/// A parameter of a [`SqlFunction`].
#[derive(Debug, Clone)]
pub struct FunctionParameter {
    /// Its name.
    pub name: String,
    /// The type that its argument is cast to.
    pub ty: Type,
    /// The expression that stands for an argument that is left out.
    pub default: Option<ast::Expr>,
}

/// What the body of a [`SqlFunction`] is cast to. `None` takes the body as it is.
#[derive(Debug, Clone)]
pub enum Returns {
    /// One value.
    Value(Option<Type>),
    /// Rows with these columns.
    Table(Option<Vec<StructField>>),
}

/// Where a call stands. Each place has its own built-in functions.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum CallSite {
    /// In an expression.
    Expression,
    /// In a FROM clause.
    From,
}

impl SqlFunction {
    pub(crate) fn full_name(&self) -> String {
        self.name.join(".")
    }

    pub(crate) fn short_name(&self) -> &str {
        self.name.last().map_or("", String::as_str)
    }
}

/// The names that a query has, apart from those of tables.
#[derive(Debug, Default)]
pub struct Mentions<'q> {
    /// The functions that it calls, built-in or not.
    pub calls: Vec<(&'q Ident, CallSite)>,
    /// The names in its expressions, which may be columns or variables.
    pub names: Vec<&'q [Ident]>,
    /// Whether it has a query inside of it.
    pub has_subquery: bool,
}

impl<'q> Mentions<'q> {
    /// Returns the names in `query`.
    ///
    /// # Errors
    /// Does not fail.
    pub fn of(query: &'q ast::Query) -> Result<Self> {
        let mut mentions = Self::default();
        ast::walk_query(&mut mentions, query)?;
        // A call that a program has built is always that of a built-in function.
        mentions.calls.retain(|(name, _)| is_written(name));
        Ok(mentions)
    }
}

pub(super) fn is_written(name: &Ident) -> bool {
    name.span.start < name.span.end
}

impl<'q> Visitor<'q> for Mentions<'q> {
    fn query(&mut self, query: &'q ast::Query) -> Result<()> {
        self.has_subquery = true;
        ast::walk_query(self, query)
    }

    fn relation(&mut self, relation: &'q ast::Relation) -> Result<()> {
        if let RelationKind::Function(name, _) = &relation.kind {
            self.calls.push((name, CallSite::From));
        }
        ast::walk_relation(self, relation)
    }

    fn expr(&mut self, expr: &'q ast::Expr) -> Result<()> {
        match &expr.kind {
            ExprKind::Call(call) => self.calls.push((&call.name, CallSite::Expression)),
            ExprKind::Name(parts) => self.names.push(parts),
            _ => {}
        }
        ast::walk_expr(self, expr)
    }
}
