//! What an expression can see, and what it may contain, at its place in a query.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};

use datafusion::common::Column;
use datafusion::logical_expr::Expr;
use delta_spark::Typed;
use delta_syntax::ast::{Ident, SelectItem, Window};

use crate::pending::Pending;
use crate::rows::{Attribute, Rows};

/// What a query can see of the queries around it.
#[derive(Clone, Copy, Default)]
pub(crate) struct Enclosing<'a> {
    /// The place of a subquery, or the left side of a lateral join.
    pub outer: Option<&'a Scope<'a>>,
    pub ctes: Option<&'a Ctes<'a>>,
}

/// The CTEs of one WITH clause by their names in lower case, and those around it.
pub(crate) struct Ctes<'a> {
    pub own: &'a HashMap<String, Cte>,
    pub parent: Option<&'a Ctes<'a>>,
}

pub(crate) struct Cte {
    /// `None` inside of a recursive CTE's own first query, which cannot read it.
    pub rows: Option<Rows>,
    pub is_read: Cell<bool>,
}

impl Cte {
    pub(crate) fn new(rows: Option<Rows>) -> Self {
        Self { rows, is_read: Cell::new(false) }
    }
}

impl<'a> Enclosing<'a> {
    pub(crate) fn cte(&self, name: &str) -> Option<&'a Cte> {
        std::iter::successors(self.ctes, |ctes| ctes.parent).find_map(|ctes| ctes.own.get(name))
    }
}

/// The part of a statement that an expression stands in.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Clause {
    Select,
    Where,
    On,
    GroupBy,
    Having,
    Qualify,
    OrderBy,
    Values,
    /// LIMIT, or the arguments of a table function.
    Other(&'static str),
    AggregateArgument,
    /// The FILTER of an aggregate.
    Filter,
    /// An expression over one row of a table, such as a constraint.
    Row,
}

impl Clause {
    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Select => "the select list",
            Self::Where => "WHERE",
            Self::On => "ON",
            Self::GroupBy => "GROUP BY",
            Self::Having => "HAVING",
            Self::Qualify => "QUALIFY",
            Self::OrderBy => "ORDER BY",
            Self::Values => "VALUES",
            Self::Filter => "FILTER",
            Self::Other(name) => name,
            Self::AggregateArgument => "an aggregate's argument",
            Self::Row => "an expression over one row",
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Scope<'a> {
    pub clause: Clause,
    pub enclosing: Enclosing<'a>,
    /// The columns of FROM.
    pub columns: &'a [Attribute],
    /// The select list's items that can be referred to by name.
    pub aliases: &'a [Attribute],
    /// Whether a name is looked up among `aliases` before `columns`, as in ORDER BY.
    pub prefers_aliases: bool,
    /// In GROUP BY, the select list, whose aliases stand for their expressions.
    pub selected: &'a [SelectItem],
    pub variables: Option<&'a Variables<'a>>,
    /// If the query aggregates, its keys, which are all of `columns` that may be read directly.
    pub groups: Option<&'a Groups>,
    /// Whether to look for the keys of `groups` by their plans, which is done once for a whole
    /// expression and not again for its parts.
    pub compares_plans: bool,
    /// Where window functions and generators go, if they are allowed.
    pub pending: Option<&'a RefCell<Pending>>,
    pub windows: &'a [&'a (Ident, Window)],
}

impl<'a> Scope<'a> {
    pub(crate) fn new(columns: &'a [Attribute], clause: Clause, enclosing: Enclosing<'a>) -> Self {
        Self {
            clause,
            enclosing,
            columns,
            aliases: &[],
            prefers_aliases: false,
            selected: &[],
            variables: None,
            groups: None,
            compares_plans: true,
            pending: None,
            windows: &[],
        }
    }

    /// Returns what a subquery at this place can see.
    pub(crate) fn for_subquery(&'a self) -> Enclosing<'a> {
        Enclosing { outer: Some(self), ctes: self.enclosing.ctes }
    }
}

/// The parameters of a lambda, and those of the lambdas around it.
pub(crate) struct Variables<'a> {
    pub names: &'a [Ident],
    pub values: &'a [Typed],
    pub parent: Option<&'a Variables<'a>>,
}

/// The keys and aggregates of a query that aggregates.
#[derive(Default)]
pub(crate) struct Groups {
    /// The keys, each once.
    pub keys: Vec<GroupKey>,
    /// The position in `keys` of the expression with this [identity](crate::printer::identity).
    pub positions: HashMap<String, usize>,
    /// With grouping sets, the positions in `keys` of the select items that GROUP BY refers to by
    /// alias or position. As in Spark, each is a key of its own, even if another computes the same.
    pub items: BTreeMap<usize, usize>,
    /// Whether a key is more than a name, so that any expression might be one.
    pub has_computed_keys: bool,
    /// Whether the keys are those of GROUP BY ALL.
    pub is_all: bool,
    /// The grouping sets, as positions in `keys`. `None` for a plain GROUP BY.
    pub sets: Option<Vec<Vec<usize>>>,
    /// With grouping sets, the column that has a bit for each of [`Self::keys_of_sets`], the last
    /// one lowest. It is set in the rows whose set lacks that key.
    pub id: Option<Column>,
    /// The keys that are more than a name, under the names that Spark gives them.
    pub named_keys: Vec<Attribute>,
    /// The position in `keys` of the item of `items` that has this alias, in lower case.
    pub aliases: HashMap<String, usize>,
    /// A condition on the rows that the aggregates being resolved see, as PIVOT needs.
    pub filter: RefCell<Option<Expr>>,
    /// The aggregate calls that have been resolved, each with its position and its column.
    pub calls: RefCell<HashMap<Expr, (usize, Column)>>,
}

pub(crate) struct GroupKey {
    /// The key as it is computed from the input.
    pub input: Typed,
    /// The column that holds it after aggregating.
    pub column: Column,
    /// The column that rows are grouped by. It is `column` unless the key has a collation.
    pub grouped: Column,
}

impl GroupKey {
    /// Returns the key's value after aggregating.
    pub(crate) fn value(&self) -> Typed {
        Typed::new(Expr::Column(self.column.clone()), self.input.ty.clone())
    }
}

impl Groups {
    /// Returns the positions of the keys that some grouping set has, in the order of their first use.
    pub(crate) fn keys_of_sets(&self) -> Vec<usize> {
        let mut seen = HashSet::new();
        self.sets.iter().flatten().flatten().copied().filter(|key| seen.insert(*key)).collect()
    }

    /// Returns the keys that any equal expression stands for.
    pub(crate) fn shared_keys(&self) -> impl Iterator<Item = &GroupKey> {
        let shared: HashSet<_> = self.positions.values().copied().collect();
        self.keys.iter().enumerate().filter(move |(at, _)| shared.contains(at)).map(|own| own.1)
    }

    /// Returns the key whose expression has this identity.
    pub(crate) fn key(&self, identity: &str) -> Option<Typed> {
        Some(self.keys[*self.positions.get(identity)?].value())
    }

    /// Returns the column of an aggregate call, which is `fresh` unless an equal call has one.
    pub(crate) fn call(&self, call: Expr, fresh: Column) -> Column {
        let mut calls = self.calls.borrow_mut();
        let position = calls.len();
        calls.entry(call).or_insert((position, fresh)).1.clone()
    }
}
