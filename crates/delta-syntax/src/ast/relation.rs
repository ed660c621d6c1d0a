//! The relations of a FROM clause.

use super::{Argument, Expr, Ident, Item, Query, Span};
use crate::names::TableName;

/// A relation and where it stands.
#[derive(Debug, Clone, PartialEq)]
pub struct Relation {
    /// The kind of relation, with its parts.
    pub kind: RelationKind,
    /// The relation's text.
    pub span: Span,
}

impl From<RelationKind> for Relation {
    fn from(kind: RelationKind) -> Self {
        Self { kind, span: Span::default() }
    }
}

/// The kinds of relation.
#[derive(Debug, Clone, PartialEq)]
pub enum RelationKind {
    /// A table, view, CTE or files, at an optional version.
    Table(TableName, Option<Box<Version>>),
    /// A call of a table function or generator, including the extension `UNNEST(..)`.
    Function(Ident, Vec<Argument>),
    /// `STREAM source` or `STREAM(source, option => value, ..)`, where the source is a
    /// [`Self::Table`] or a [`Self::Function`].
    Stream(Box<Relation>, Vec<(Ident, Expr)>),
    /// A statement that is read as a table, as in `FROM (DESCRIBE HISTORY t)`, by its index in
    /// [`QueryText::embedded`](crate::QueryText::embedded).
    Embedded(usize),
    /// Rows that the program which builds the tree supplies, by a number that it gives them. The
    /// parser makes none.
    Given(usize),
    /// `(query)`.
    Subquery(Box<Query>),
    /// `VALUES (..), (..)`. A row of several values is an [`ExprKind::Row`](super::ExprKind::Row).
    Values(Vec<Expr>),
    /// `relation AS name (columns)`.
    Aliased(Box<Relation>, Alias),
    /// `left JOIN right`, or `left, right`.
    Join(Box<Relation>, Box<Join>),
    /// `input LATERAL VIEW generator(..) name AS columns`. A SELECT without FROM has no input.
    LateralView(Option<Box<Relation>>, Box<LateralView>),
    /// `input PIVOT (..)`.
    Pivot(Box<Relation>, Box<Pivot>),
    /// `input UNPIVOT (..)`.
    Unpivot(Box<Relation>, Box<Unpivot>),
    /// `input TABLESAMPLE (..)`. An alias of the input is inside of this node.
    Sample(Box<Relation>, Sample),
}

/// A past state of a table.
#[derive(Debug, Clone, PartialEq)]
pub enum Version {
    /// `VERSION AS OF 5` or `@v5`.
    Number(Expr),
    /// `TIMESTAMP AS OF '..'` or `@20240115100000000`.
    Time(Expr),
}

/// A new name for a relation and its columns.
#[derive(Debug, Clone, PartialEq)]
pub struct Alias {
    /// The relation's name.
    pub name: Ident,
    /// The names of its columns, if they are listed.
    pub columns: Vec<Ident>,
}

/// A join, without its left side.
#[derive(Debug, Clone, PartialEq)]
pub struct Join {
    /// The kind of join.
    pub kind: JoinKind,
    /// Whether LATERAL stands before the right side.
    pub is_lateral: bool,
    /// The right side.
    pub right: Relation,
    /// Which rows match.
    pub criteria: JoinCriteria,
}

/// The kinds of join. A cross join is an inner join.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum JoinKind {
    /// `[INNER] JOIN`, `CROSS JOIN` or a comma.
    Inner,
    /// `LEFT [OUTER] JOIN`.
    Left,
    /// `RIGHT [OUTER] JOIN`.
    Right,
    /// `FULL [OUTER] JOIN`.
    Full,
    /// `[LEFT] SEMI JOIN`.
    LeftSemi,
    /// `[LEFT] ANTI JOIN`.
    LeftAnti,
    /// `RIGHT SEMI JOIN`. An extension.
    RightSemi,
    /// `RIGHT ANTI JOIN`. An extension.
    RightAnti,
}

/// Which rows of a join match.
#[derive(Debug, Clone, PartialEq)]
pub enum JoinCriteria {
    /// All of them.
    None,
    /// `ON condition`.
    On(Expr),
    /// `USING (columns)`.
    Using(Vec<Ident>),
    /// `NATURAL`.
    Natural,
}

/// `LATERAL VIEW [OUTER] generator(..) name [AS] columns`.
#[derive(Debug, Clone, PartialEq)]
pub struct LateralView {
    /// Whether OUTER was given.
    pub is_outer: bool,
    /// The generator's name.
    pub generator: Ident,
    /// The generator's arguments.
    pub arguments: Vec<Argument>,
    /// The qualifier of the generated columns.
    pub name: Option<Ident>,
    /// The names of the generated columns, if they are listed.
    pub columns: Vec<Ident>,
}

/// `PIVOT (aggregates FOR columns IN (values))`.
#[derive(Debug, Clone, PartialEq)]
pub struct Pivot {
    /// The aggregates to compute for each value.
    pub aggregates: Vec<Item>,
    /// The columns whose values become columns.
    pub columns: Vec<Expr>,
    /// The values. With several columns, each is a row.
    pub values: Vec<Item>,
}

/// `UNPIVOT [INCLUDE NULLS] (values FOR name IN (columns))`.
#[derive(Debug, Clone, PartialEq)]
pub struct Unpivot {
    /// Whether INCLUDE NULLS was given.
    pub includes_nulls: bool,
    /// The new columns that hold the values.
    pub values: Vec<Ident>,
    /// The new column that says where a value is from.
    pub name: Ident,
    /// For each row to make, its source columns and its alias.
    pub columns: Vec<(Vec<Expr>, Option<Ident>)>,
}

/// `TABLESAMPLE (size) [REPEATABLE (seed)]`.
#[derive(Debug, Clone, PartialEq)]
pub struct Sample {
    /// How many rows to keep.
    pub size: SampleSize,
    /// The seed after REPEATABLE.
    pub seed: Option<i64>,
}

/// The size of a sample.
#[derive(Debug, Clone, PartialEq)]
pub enum SampleSize {
    /// `n PERCENT` or `BUCKET x OUT OF y`, as a fraction that the parser has checked to be from 0
    /// to 1.
    Fraction(f64),
    /// `n ROWS`.
    Rows(Box<Expr>),
}
