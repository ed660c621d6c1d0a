//! Queries and their clauses.

use super::{
    Expr, ExprKind, Ident, Item, Join, Pivot, Relation, Sample, SortKey, Span, Unpivot, Window,
};

/// A query with the clauses that apply to its whole result.
#[derive(Debug, Clone, PartialEq)]
pub struct Query {
    /// The WITH clause.
    pub with: Option<With>,
    /// What gives the rows.
    pub body: Body,
    /// The clauses that order and limit the rows.
    pub organization: Organization,
    /// Where the query stands.
    pub span: Span,
}

impl From<Body> for Query {
    fn from(body: Body) -> Self {
        Self { with: None, body, organization: Organization::default(), span: Span::default() }
    }
}

/// `WITH [RECURSIVE] ..`.
#[derive(Debug, Clone, PartialEq)]
pub struct With {
    /// Whether RECURSIVE was given.
    pub is_recursive: bool,
    /// The named queries in order.
    pub ctes: Vec<Cte>,
}

/// A common table expression.
#[derive(Debug, Clone, PartialEq)]
pub struct Cte {
    /// Its name.
    pub name: Ident,
    /// The names of its columns, if they are listed.
    pub columns: Vec<Ident>,
    /// The number after `MAX RECURSION LEVEL`.
    pub max_level: Option<u32>,
    /// Its query.
    pub query: Query,
}

/// What gives a query's rows. `TABLE t` and a query that starts with FROM are a [`Self::Select`],
/// whose select list is `*` unless one follows.
#[derive(Debug, Clone, PartialEq)]
pub enum Body {
    /// `SELECT ..`.
    Select(Box<Select>),
    /// `VALUES ..`, or a relation that stands for a query with its alias, as in `VALUES 1 AS t(a)`.
    Relation(Box<Relation>),
    /// A query in parentheses.
    Nested(Box<Query>),
    /// `left UNION right`, and the like.
    SetOperation(Box<Body>, SetOperator, Box<Body>),
    /// `input |> step |> step ..`.
    Pipe(Box<Body>, Vec<PipeStep>),
}

/// UNION, INTERSECT or EXCEPT, with its modifiers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SetOperator {
    /// Which of them it is.
    pub kind: SetKind,
    /// Whether ALL was given.
    pub is_all: bool,
    /// Whether BY NAME was given. An extension.
    pub is_by_name: bool,
    /// Where the operator stands.
    pub span: Span,
}

/// The kinds of set operation.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SetKind {
    /// `UNION`.
    Union,
    /// `INTERSECT`.
    Intersect,
    /// `EXCEPT` or `MINUS`.
    Except,
}

/// The clauses that order and limit a query's rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Organization {
    /// The keys of ORDER BY. `ORDER BY ALL` is the name `ALL`, which may also be a column.
    pub order_by: Vec<SortKey>,
    /// The keys of SORT BY or CLUSTER BY.
    pub sort_by: Vec<SortKey>,
    /// The keys of DISTRIBUTE BY.
    pub distribute_by: Vec<Expr>,
    /// The windows of a WINDOW clause that follows ORDER BY.
    pub windows: Vec<(Ident, Window)>,
    /// The number after LIMIT. `LIMIT ALL` is `None`.
    pub limit: Option<Expr>,
    /// The number after OFFSET.
    pub offset: Option<Expr>,
}

/// `SELECT ..`, up to the clauses of [`Organization`].
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Select {
    /// The hints in `/*+ .. */`.
    pub hints: Vec<Hint>,
    /// Whether DISTINCT was given without ON.
    pub is_distinct: bool,
    /// The keys in `DISTINCT ON (..)`. An extension.
    pub distinct_on: Vec<Expr>,
    /// The select list.
    pub items: Vec<SelectItem>,
    /// The FROM clause with its lateral views. A comma in it is a cross join.
    pub from: Option<Relation>,
    /// The condition after WHERE.
    pub filter: Option<Expr>,
    /// The elements of GROUP BY. `GROUP BY ALL` is the name `ALL`, which may also be a column.
    pub group_by: Vec<Grouping>,
    /// The condition after HAVING.
    pub having: Option<Expr>,
    /// The windows of the WINDOW clause.
    pub windows: Vec<(Ident, Window)>,
    /// The condition after QUALIFY.
    pub qualify: Option<Expr>,
}

impl Select {
    /// Creates `SELECT * FROM relation`.
    pub fn all_of(relation: Relation) -> Self {
        let star = ExprKind::Star(Box::default()).into();
        let items = vec![SelectItem { expr: star, aliases: Vec::new() }];
        Self { items, from: Some(relation), ..Self::default() }
    }
}

/// A hint to the optimizer, such as `BROADCAST(t)`.
#[derive(Debug, Clone, PartialEq)]
pub struct Hint {
    /// The hint's name.
    pub name: Ident,
    /// Its arguments.
    pub arguments: Vec<Expr>,
}

/// An item of a select list.
#[derive(Debug, Clone, PartialEq)]
pub struct SelectItem {
    /// The expression, which may be a star.
    pub expr: Expr,
    /// Its alias, or the several names in `AS (a, b)` for a generator's columns.
    pub aliases: Vec<Ident>,
}

/// An element of GROUP BY. `a, b WITH ROLLUP` is `ROLLUP (a, b)`, and likewise for CUBE.
#[derive(Debug, Clone, PartialEq)]
pub enum Grouping {
    /// An expression or a position.
    Key(Expr),
    /// Keys in parentheses as one grouping set, which may be empty.
    Set(Vec<Expr>),
    /// `ROLLUP (a, (b, c))`.
    Rollup(Vec<Vec<Expr>>),
    /// `CUBE (a, (b, c))`.
    Cube(Vec<Vec<Expr>>),
    /// `GROUPING SETS (..)`.
    Sets(Vec<Grouping>),
    /// `a, b GROUPING SETS (..)`, where the keys before the sets do not join each set.
    KeysAndSets(Vec<Expr>, Vec<Grouping>),
}

/// What follows a `|>`.
#[derive(Debug, Clone, PartialEq)]
pub struct PipeStep {
    /// The operator.
    pub operator: PipeOperator,
    /// Where it stands.
    pub span: Span,
}

/// The operators of pipe syntax.
#[derive(Debug, Clone, PartialEq)]
pub enum PipeOperator {
    /// `SELECT`, with only its hints, DISTINCT, select list and windows.
    Select(Box<Select>),
    /// `EXTEND value AS name, ..`.
    Extend(Vec<SelectItem>),
    /// `SET name = value, ..`.
    Set(Vec<(Ident, Expr)>),
    /// `DROP name, ..`.
    Drop(Vec<Ident>),
    /// `AS name`.
    As(Ident),
    /// `WHERE condition`.
    Where(Expr),
    /// `PIVOT (..)`.
    Pivot(Box<Pivot>),
    /// `UNPIVOT (..)`.
    Unpivot(Box<Unpivot>),
    /// `TABLESAMPLE (..)`.
    Sample(Sample),
    /// `JOIN ..`.
    Join(Box<Join>),
    /// `UNION query`, and the like.
    SetOperation(SetOperator, Box<Body>),
    /// `ORDER BY ..`, `LIMIT ..`, and the like.
    Organize(Box<Organization>),
    /// `AGGREGATE value, .. GROUP BY key AS name, ..`.
    Aggregate {
        /// The aggregates.
        items: Vec<SelectItem>,
        /// The keys.
        keys: Vec<Item>,
    },
}
