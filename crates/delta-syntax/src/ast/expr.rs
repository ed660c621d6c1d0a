//! Expressions.

use super::{DataType, Ident, IntervalField, Query, Span};

/// An expression and where it stands.
#[derive(Debug, Clone, PartialEq)]
pub struct Expr {
    /// The kind of expression, with its operands.
    pub kind: ExprKind,
    /// The expression's text, without enclosing parentheses.
    pub span: Span,
}

impl Expr {
    /// Returns whether this is the word DEFAULT without quotes.
    pub fn is_default_keyword(&self) -> bool {
        matches!(&self.kind, ExprKind::Name(parts)
            if matches!(&parts[..], [word] if word.is("DEFAULT") && !word.is_quoted()))
    }
}

impl From<ExprKind> for Expr {
    fn from(kind: ExprKind) -> Self {
        Self { kind, span: Span::default() }
    }
}

/// The kinds of expression. A negated predicate, such as `a NOT IN (..)` or `a IS NOT NULL`, is
/// [`UnaryOperator::Not`] around the plain one.
#[derive(Debug, Clone, PartialEq)]
pub enum ExprKind {
    /// A constant.
    Literal(Literal),
    /// `"text"` while no setting says what double quotes mean. It is a string, unless a column in
    /// scope has that name, which is an error.
    QuotedText(String),
    /// `:name` or `?`.
    Parameter(Parameter),
    /// `a` or `a.b.c`: a column with its qualifiers and struct fields, a lambda's parameter, or a
    /// function that needs no parentheses, such as `current_date`.
    Name(Vec<Ident>),
    /// `*` or `t.*`, in a select list or among a function's arguments.
    Star(Box<Star>),
    /// `value.field`, where `value` is not a [`Self::Name`].
    Field(Box<Expr>, Ident),
    /// `value[index]`.
    Subscript(Box<Expr>, Box<Expr>),
    /// `value:a.b[0]`, a path into a variant or a JSON string.
    Path(Box<Expr>, Vec<PathStep>),
    /// An operator before its operand.
    Unary(UnaryOperator, Box<Expr>),
    /// An operator between its operands.
    Binary(Box<Expr>, BinaryOperator, Box<Expr>),
    /// `value IS NULL`, and the like.
    Is(Box<Expr>, Test),
    /// `value BETWEEN low AND high`, in that order.
    Between(Box<[Expr; 3]>),
    /// `value IN (a, b, ..)`.
    InList(Box<Expr>, Vec<Expr>),
    /// `value IN (query)`. Several values are a [`Self::Row`].
    InQuery(Box<Expr>, Box<Query>),
    /// `value > ALL (query)`, or with ANY or SOME. An extension.
    Quantified(Box<Expr>, BinaryOperator, Quantifier, Box<Query>),
    /// `value LIKE pattern`, and the like.
    Like(Box<Like>),
    /// `EXISTS (query)`.
    Exists(Box<Query>),
    /// `(query)`, which gives one value.
    Subquery(Box<Query>),
    /// `CASE .. END`.
    Case(Box<Case>),
    /// `CAST(value AS type)` or `value::type`.
    Cast(Box<Expr>, DataType),
    /// `TRY_CAST(value AS type)`.
    TryCast(Box<Expr>, DataType),
    /// `value COLLATE name`.
    Collate(Box<Expr>, Ident),
    /// A call of a function. The parser also turns special forms into calls, such as
    /// `substring(s FROM 2)` and the extension `[1, 2]`.
    Call(Box<Call>),
    /// `EXTRACT(field FROM value)`.
    Extract(Ident, Box<Expr>),
    /// `struct(a, b AS c)`.
    Struct(Vec<Item>),
    /// `(a, b AS c)`, with at least two items. Outside of IN, it is a struct.
    Row(Vec<Item>),
    /// `x -> body` or `(x, y) -> body`.
    Lambda(Vec<Ident>, Box<Expr>),
}

/// A constant as it was written.
#[derive(Debug, Clone, PartialEq)]
pub enum Literal {
    /// `NULL`.
    Null,
    /// `TRUE` or `FALSE`.
    Boolean(bool),
    /// A number's text, with any minus sign and without its suffix. Its range is not checked.
    Number(String, NumberKind),
    /// A string, with its escapes resolved and adjacent strings joined.
    Text(String),
    /// `X'1F'`.
    Binary(Vec<u8>),
    /// `DATE '..'`, `TIME '..'`, `TIMESTAMP_NTZ '..'`, or `TIMESTAMP '..'` or `TIMESTAMP_LTZ '..'`.
    Typed(DataType, String),
    /// `INTERVAL '1 day 2 hours'`.
    IntervalText(String),
    /// `INTERVAL 1 DAY '2' HOURS`. Each amount is its text, with any minus sign.
    IntervalUnits(Vec<(String, IntervalUnit)>),
    /// `INTERVAL -'1 02:03' DAY TO MINUTE`.
    IntervalRange {
        /// Whether a minus sign stands before the string.
        is_negated: bool,
        /// The string.
        text: String,
        /// The first and the last field.
        fields: [IntervalField; 2],
    },
}

/// What a number's form or suffix says about its type.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum NumberKind {
    /// Digits alone: the first of INT, BIGINT and DECIMAL that holds the number.
    Whole,
    /// A point without an exponent, or the suffix `BD`.
    Decimal,
    /// The suffix `Y`.
    TinyInt,
    /// The suffix `S`.
    SmallInt,
    /// The suffix `L`.
    BigInt,
    /// The suffix `F`.
    Float,
    /// An exponent, or the suffix `D`.
    Double,
}

/// A unit of an amount in an interval literal.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the keyword of its name")]
pub enum IntervalUnit {
    Year,
    Month,
    Week,
    Day,
    Hour,
    Minute,
    Second,
    Millisecond,
    Microsecond,
}

/// A marker for a value that comes with the statement.
#[derive(Debug, Clone, PartialEq)]
pub enum Parameter {
    /// `:name`.
    Named(String),
    /// `?`, with the number of such markers before it in the statement.
    Positional(usize),
}

/// `*`, with what limits or changes its columns.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Star {
    /// The table or struct before `.*`, or nothing.
    pub qualifier: Vec<Ident>,
    /// The columns and fields in `EXCEPT (a, s.b)`, or in the extension `EXCLUDE`.
    pub except: Vec<Vec<Ident>>,
    /// The items in `REPLACE (value AS column)`. An extension.
    pub replace: Vec<(Expr, Ident)>,
}

/// A step of a path into a variant or JSON.
#[derive(Debug, Clone, PartialEq)]
pub enum PathStep {
    /// `.key`, or the first key after the colon. In JSON text, its case does not matter.
    Name(String),
    /// `['key']`.
    Key(String),
    /// `[0]`.
    Index(u32),
}

/// An operator with one operand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum UnaryOperator {
    /// `+`
    Plus,
    /// `-`
    Minus,
    /// `~`
    BitwiseNot,
    /// `NOT` or `!`
    Not,
}

/// An operator with two operands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "`symbol` gives each variant's text")]
pub enum BinaryOperator {
    Or,
    And,
    Equal,
    NotEqual,
    NullSafeEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
    BitwiseOr,
    BitwiseXor,
    BitwiseAnd,
    ShiftLeft,
    ShiftRight,
    ShiftRightUnsigned,
    Plus,
    Minus,
    Concat,
    Multiply,
    Divide,
    Remainder,
    IntegerDivide,
}

impl BinaryOperator {
    /// Returns the operator's text, which is also its name as a function.
    pub fn symbol(self) -> &'static str {
        match self {
            Self::Or => "or",
            Self::And => "and",
            Self::Equal => "=",
            Self::NotEqual => "!=",
            Self::NullSafeEqual => "<=>",
            Self::Less => "<",
            Self::LessOrEqual => "<=",
            Self::Greater => ">",
            Self::GreaterOrEqual => ">=",
            Self::BitwiseOr => "|",
            Self::BitwiseXor => "^",
            Self::BitwiseAnd => "&",
            Self::ShiftLeft => "<<",
            Self::ShiftRight => ">>",
            Self::ShiftRightUnsigned => ">>>",
            Self::Plus => "+",
            Self::Minus => "-",
            Self::Concat => "||",
            Self::Multiply => "*",
            Self::Divide => "/",
            Self::Remainder => "%",
            Self::IntegerDivide => "div",
        }
    }
}

/// What IS tests for. `IS NOT DISTINCT FROM` is [`BinaryOperator::NullSafeEqual`].
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[expect(missing_docs, reason = "each variant is the keyword of its name")]
pub enum Test {
    Null,
    True,
    False,
    Unknown,
}

/// How many of several comparisons must hold.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Quantifier {
    /// `ANY` or `SOME`.
    Any,
    /// `ALL`.
    All,
}

/// A match of a string with one or several patterns.
#[derive(Debug, Clone, PartialEq)]
pub struct Like {
    /// The string.
    pub value: Expr,
    /// The kind of pattern.
    pub operator: LikeOperator,
    /// Whether each match is negated. Only a quantified match has this: `NOT LIKE ALL (..)` holds
    /// if no pattern matches.
    pub is_negated: bool,
    /// `ANY` or `ALL`, if the patterns are a list in parentheses.
    pub quantifier: Option<Quantifier>,
    /// The patterns. There is exactly one if there is no quantifier.
    pub patterns: Vec<Expr>,
    /// The character after `ESCAPE`.
    pub escape: Option<char>,
}

/// A kind of pattern.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LikeOperator {
    /// `LIKE`.
    Like,
    /// `ILIKE`.
    ILike,
    /// `RLIKE` or `REGEXP`.
    RLike,
}

/// `CASE [operand] WHEN .. THEN .. [ELSE ..] END`.
#[derive(Debug, Clone, PartialEq)]
pub struct Case {
    /// The value that each WHEN is compared with.
    pub operand: Option<Expr>,
    /// Each WHEN with its THEN.
    pub branches: Vec<(Expr, Expr)>,
    /// The value after ELSE.
    pub otherwise: Option<Expr>,
}

/// An expression with an optional alias, in a struct or a list other than SELECT's.
#[derive(Debug, Clone, PartialEq)]
pub struct Item {
    /// The expression.
    pub expr: Expr,
    /// The name after it.
    pub alias: Option<Ident>,
}

/// A call of a function, with the clauses of aggregates and windows.
#[derive(Debug, Clone, PartialEq)]
pub struct Call {
    /// The function's name. The parts of a qualified name are joined with dots.
    pub name: Ident,
    /// The arguments in order.
    pub arguments: Vec<Argument>,
    /// Whether DISTINCT stands before the arguments.
    pub is_distinct: bool,
    /// `ORDER BY` after the arguments and inside of the parentheses. An extension.
    pub order_by: Vec<SortKey>,
    /// The keys in `WITHIN GROUP (ORDER BY ..)`.
    pub within_group: Vec<SortKey>,
    /// The condition in `FILTER (WHERE ..)`.
    pub filter: Option<Expr>,
    /// `true` for IGNORE NULLS and `false` for RESPECT NULLS, inside or after the parentheses.
    pub ignores_nulls: Option<bool>,
    /// The window after OVER.
    pub over: Option<Window>,
}

impl Call {
    /// Creates a call with positional arguments and no clauses.
    pub fn new(name: Ident, arguments: impl IntoIterator<Item = Expr>) -> Self {
        Self {
            name,
            arguments: arguments.into_iter().map(|value| Argument { name: None, value }).collect(),
            is_distinct: false,
            order_by: Vec::new(),
            within_group: Vec::new(),
            filter: None,
            ignores_nulls: None,
            over: None,
        }
    }
}

/// An argument of a function or a table function.
#[derive(Debug, Clone, PartialEq)]
pub struct Argument {
    /// The name before `=>`.
    pub name: Option<Ident>,
    /// The value.
    pub value: Expr,
}

/// A key of ORDER BY or SORT BY.
#[derive(Debug, Clone, PartialEq)]
pub struct SortKey {
    /// The value to sort by.
    pub expr: Expr,
    /// Whether DESC was given.
    pub is_descending: bool,
    /// `true` for NULLS FIRST and `false` for NULLS LAST.
    pub nulls_first: Option<bool>,
}

/// The window after OVER, or in a WINDOW clause.
#[derive(Debug, Clone, PartialEq)]
pub struct Window {
    /// The named window that this one is, or extends.
    pub base: Option<Ident>,
    /// The keys after PARTITION BY, DISTRIBUTE BY or CLUSTER BY.
    pub partition_by: Vec<Expr>,
    /// The keys after ORDER BY or SORT BY.
    pub order_by: Vec<SortKey>,
    /// The frame.
    pub frame: Option<Frame>,
}

/// The rows of a partition that a window function sees.
#[derive(Debug, Clone, PartialEq)]
pub struct Frame {
    /// What the offsets count.
    pub units: FrameUnits,
    /// The first row.
    pub start: FrameBound,
    /// The last row, which is the current row if BETWEEN was left out.
    pub end: FrameBound,
    /// Where the frame stands.
    pub span: Span,
}

/// What the offsets of a frame count.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum FrameUnits {
    /// `ROWS`.
    Rows,
    /// `RANGE`.
    Range,
    /// `GROUPS`. An extension.
    Groups,
}

/// One end of a frame. An offset of `None` is UNBOUNDED.
#[derive(Debug, Clone, PartialEq)]
pub enum FrameBound {
    /// `offset PRECEDING`.
    Preceding(Option<Expr>),
    /// `CURRENT ROW`.
    CurrentRow,
    /// `offset FOLLOWING`.
    Following(Option<Expr>),
}
