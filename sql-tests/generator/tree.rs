//! A generated statement, as a typed tree.

use crate::forms::Form;
use crate::relation_forms::RelationForm;
use crate::tables::Column;
use crate::types::{Field, Type, Value};

/// The number in a relation's alias, which is unique within a statement. The only relation of a
/// simple SELECT may have no alias, and its columns are then not qualified.
pub(crate) type Alias = Option<u32>;

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Expr {
    pub(crate) ty: Type,
    pub(crate) kind: Kind,
    pub(crate) args: Vec<Expr>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Kind {
    Literal(Value),
    Column(Alias, &'static str),
    /// An earlier item of the same select list, by its alias.
    LateralAlias(&'static str),
    /// `grouping` of one key, which is an INT, or `grouping_id` of all keys, which is a BIGINT.
    Grouping,
    Scalar(&'static Form),
    /// An aggregate function, with the predicate of its FILTER clause.
    Aggregate(&'static Form, Option<Box<Expr>>),
    Window(&'static Form, Window),
    Subquery(&'static Form, Box<Query>),
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Window {
    pub(crate) partition: Vec<Expr>,
    pub(crate) order: Vec<SortKey>,
    pub(crate) frame: Option<&'static str>,
    /// Whether the result depends on the order of ties. If so, the SQL gets more sort keys to break
    /// them.
    pub(crate) breaks_ties: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct SortKey {
    /// The value to sort by. In a query's ORDER BY, a column without an alias is an output column.
    pub(crate) expr: Expr,
    pub(crate) is_descending: bool,
    pub(crate) nulls_first: Option<bool>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Query {
    /// A common table expression, with the number in its name.
    pub(crate) with: Option<(u32, Box<Query>)>,
    pub(crate) body: Body,
    pub(crate) order: Vec<SortKey>,
    pub(crate) order_style: KeyStyle,
    /// Whether the keys are those of SORT BY, which fixes no order of the result.
    pub(crate) sorts_partitions: bool,
    pub(crate) limit: Option<u32>,
    pub(crate) offset: Option<u32>,
    /// Whether the clauses are written as pipe operators.
    pub(crate) is_piped: bool,
}

/// How GROUP BY or ORDER BY refers to the keys that are output columns.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum KeyStyle {
    /// By their expressions in GROUP BY, and by their names in ORDER BY.
    Plain,
    Names,
    Positions,
    All,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Body {
    Select(Box<Select>),
    SetOperation(&'static str, Box<Query>, Box<Query>),
}

#[derive(Debug, Clone, PartialEq, Default)]
pub(crate) struct Select {
    pub(crate) hint: Option<&'static str>,
    pub(crate) is_distinct: bool,
    pub(crate) items: Vec<(&'static str, Expr)>,
    pub(crate) from: Vec<Joined>,
    pub(crate) filter: Option<Expr>,
    pub(crate) grouping: Option<Grouping>,
    /// Whether the windows are defined in a WINDOW clause.
    pub(crate) names_windows: bool,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Grouping {
    pub(crate) keys: Vec<Expr>,
    pub(crate) style: KeyStyle,
    /// One of [`crate::forms::GROUPING_SETS`].
    pub(crate) sets: Option<&'static str>,
    pub(crate) having: Option<Expr>,
}

/// A relation in FROM, and how it is joined to the relations before it. `kind` and `on` are unused
/// for the first relation.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Joined {
    pub(crate) kind: JoinKind,
    pub(crate) relation: Relation,
    pub(crate) on: Option<Expr>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum JoinKind {
    Inner,
    Left,
    Right,
    Full,
    Semi,
    Anti,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Relation {
    pub(crate) alias: Alias,
    pub(crate) source: Source,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) enum Source {
    Table(&'static str),
    Cte(u32),
    Derived(Box<Query>),
    /// A query that can use the relations before it.
    Lateral(Box<Query>),
    Reshaped(&'static RelationForm, Box<Query>),
    Generator(Generator),
}

/// A call of a generator, which can use the relations before it.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Generator {
    pub(crate) form: &'static RelationForm,
    pub(crate) args: Vec<Expr>,
    /// Whether it is written as a LATERAL VIEW, and not as a lateral join.
    pub(crate) is_view: bool,
}

#[derive(Debug, Clone)]
pub(crate) enum Statement {
    Query(Query),
    Change { table: &'static str, alias: Alias, change: Change },
}

#[derive(Debug, Clone)]
pub(crate) enum Change {
    Delete(Option<Expr>),
    Update(Vec<Assignment>, Option<Expr>),
    Merge(Box<Merge>),
}

pub(crate) type Assignment = (&'static Column, Expr);

#[derive(Debug, Clone)]
pub(crate) struct Merge {
    pub(crate) source: Relation,
    /// The equality that joins a value of the target to the source's first column, which is unique.
    pub(crate) key: Expr,
    pub(crate) condition: Option<Expr>,
    pub(crate) clauses: Vec<Clause>,
}

#[derive(Debug, Clone)]
pub(crate) struct Clause {
    pub(crate) when: When,
    pub(crate) condition: Option<Expr>,
    /// The values to insert or update. If there are none, the clause deletes.
    pub(crate) assignments: Vec<Assignment>,
}

#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum When {
    Matched,
    NotMatched,
    NotMatchedBySource,
}

impl Expr {
    pub(crate) fn literal(ty: Type, value: Value) -> Self {
        Self { ty, kind: Kind::Literal(value), args: Vec::new() }
    }

    pub(crate) fn column(alias: Alias, (name, ty): Field) -> Self {
        Self { ty, kind: Kind::Column(alias, name), args: Vec::new() }
    }

    pub(crate) fn condition(form: &'static Form, left: Self, right: Self) -> Self {
        Self { ty: Type::Bool, kind: Kind::Scalar(form), args: vec![left, right] }
    }

    pub(crate) fn is_column(&self) -> bool {
        matches!(self.kind, Kind::Column(..))
    }

    pub(crate) fn is_literal(&self) -> bool {
        matches!(self.kind, Kind::Literal(_))
    }

    pub(crate) fn is_aggregate(&self) -> bool {
        matches!(self.kind, Kind::Aggregate(..))
    }

    /// Returns whether this expression or an argument at any depth passes `test`. Does not look
    /// into subqueries.
    pub(crate) fn contains(&self, test: &impl Fn(&Self) -> bool) -> bool {
        test(self) || self.args.iter().any(|arg| arg.contains(test))
    }
}

/// Returns a column reference for each field of a relation.
pub(crate) fn columns(alias: Alias, fields: &[Field]) -> Vec<Expr> {
    fields.iter().map(|field| Expr::column(alias, *field)).collect()
}

impl Query {
    pub(crate) fn of(body: Body) -> Self {
        Self {
            with: None,
            body,
            order: Vec::new(),
            order_style: KeyStyle::Plain,
            sorts_partitions: false,
            limit: None,
            offset: None,
            is_piped: false,
        }
    }

    pub(crate) fn types(&self) -> Vec<Type> {
        self.fields().into_iter().map(|(_, ty)| ty).collect()
    }

    pub(crate) fn fields(&self) -> Vec<Field> {
        match &self.body {
            Body::Select(select) => select.items.iter().map(|(name, e)| (*name, e.ty)).collect(),
            Body::SetOperation(_, left, _) => left.fields(),
        }
    }

    /// Returns whether ORDER BY has every output column, so that only equal rows can tie.
    pub(crate) fn is_totally_ordered(&self) -> bool {
        let is_key = |column: &Expr| self.order.iter().any(|key| key.expr == *column);
        !self.sorts_partitions && columns(None, &self.fields()).iter().all(is_key)
    }

    /// Returns the indexes of the output columns whose sequence of values ORDER BY determines.
    pub(crate) fn ordered_columns(&self) -> Vec<usize> {
        let columns = columns(None, &self.fields());
        if self.is_totally_ordered() {
            return (0..columns.len()).collect();
        }
        if self.sorts_partitions {
            return Vec::new();
        }
        let position = |key: &SortKey| columns.iter().position(|column| *column == key.expr);
        self.order.iter().map_while(position).collect()
    }
}

impl Select {
    /// Returns the relations whose columns the clauses after FROM can use.
    pub(crate) fn visible_relations(&self) -> impl Iterator<Item = &Relation> {
        let joins = self.from.iter().enumerate();
        joins.filter(|(index, join)| join.is_visible_at(*index)).map(|(_, join)| &join.relation)
    }
}

impl Grouping {
    /// Returns what an expression can use outside of an aggregate: the keys, and with grouping sets
    /// the calls that tell which keys a row is grouped by.
    pub(crate) fn values(&self) -> Vec<Expr> {
        let call = |ty, args| Expr { ty, kind: Kind::Grouping, args };
        let mut values = self.keys.clone();
        if self.sets.is_some() {
            values.extend(self.keys.iter().map(|key| call(Type::Int, vec![key.clone()])));
            values.push(call(Type::BigInt, self.keys.clone()));
        }
        values
    }
}

impl Source {
    /// Returns the fields of any source but a table or a common table expression, which have only
    /// a name here.
    pub(crate) fn own_fields(&self) -> Vec<Field> {
        match self {
            Self::Table(_) | Self::Cte(_) => Vec::new(),
            Self::Derived(query) | Self::Lateral(query) => query.fields(),
            Self::Reshaped(form, query) => form.fields(query.types()),
            Self::Generator(call) => call.form.fields(call.args.iter().map(|arg| arg.ty)),
        }
    }

    pub(crate) fn is_lateral(&self) -> bool {
        matches!(self, Self::Lateral(_) | Self::Generator(_))
    }

    pub(crate) fn is_lateral_view(&self) -> bool {
        matches!(self, Self::Generator(call) if call.is_view)
    }
}

impl Joined {
    /// Returns whether the join at position `index` in FROM outputs this relation's columns.
    pub(crate) fn is_visible_at(&self, index: usize) -> bool {
        index == 0 || !matches!(self.kind, JoinKind::Semi | JoinKind::Anti)
    }
}
