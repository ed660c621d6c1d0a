//! Names the result columns as the user wrote them.
//!
//! Inside a plan, all occurrences of a name have the same letter case, and column names must be
//! unique. A result keeps the case of each select item and may repeat a name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    OrderByKind, Query, Select, SelectItem, SetExpr, VisitorMut,
};
use delta_error::{Error, Result};
use delta_log::same_name;
use delta_syntax::walk_mut;

use super::scopes::{Scopes, Source, of_item};
use super::shadowed::uses_an_item;
use super::substitute::{Named, substitute};
use super::{VisitControl, break_on_error, into_result, using};

/// Separates a repeated column name from the number that is appended to make it unique.
const REPEAT: char = '\0';
/// The suffix of a repeated column name whose expression differs from that of the first column with
/// the name. References to such a name are ambiguous.
const CLASH: &str = "!";

/// The functions that are shorthand for a cast, such as `int(x)`.
const CASTS: [&str; 8] =
    ["bigint", "boolean", "date", "double", "float", "int", "string", "timestamp"];

/// The rules for naming and resolving a query's columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    Spark,
    /// The rules for views stored in catalog format 1. Every expression is named after its text, a
    /// repeated name refers to the first such column, and `a.b` resolves to a table's column rather
    /// than to a field of a lambda parameter.
    Format1,
}

/// Returns whether a reference to `name` could mean the subquery column `column`.
pub(super) fn matches_name(column: &str, name: &str) -> bool {
    same_name(column, name)
        || (column.ends_with(CLASH)
            && column.split_once(REPEAT).is_some_and(|(own, _)| same_name(own, name)))
}

/// Returns the column name that Spark gives `expr`, if that differs from its SQL text.
fn spark_name(expr: &Expr) -> Option<String> {
    let mut operand = match expr {
        Expr::Cast { expr, .. } => &**expr,
        Expr::Function(Function { name, args: FunctionArguments::List(list), .. })
            if let [FunctionArg::Unnamed(FunctionArgExpr::Expr(argument))] = &list.args[..] =>
        {
            match name.to_string().to_lowercase().as_str() {
                "explode" => return Some("col".to_owned()),
                name if CASTS.contains(&name) => argument,
                _ => return None,
            }
        }
        _ => return None,
    };
    while let Expr::Nested(inner) = operand {
        operand = inner;
    }
    match operand {
        Expr::Identifier(name) => Some(name.value.clone()),
        Expr::CompoundIdentifier(path) => Some(path.last()?.value.clone()),
        _ => None,
    }
}

/// Adds an alias to each select expression that has none. Otherwise DataFusion would name the
/// column after the rewritten expression.
pub(super) fn name_expressions(query: &mut Query, naming: Naming) {
    struct Texts(Naming);
    impl VisitorMut for Texts {
        type Break = Infallible;

        fn pre_visit_select(&mut self, select: &mut Select) -> ControlFlow<Infallible> {
            for item in &mut select.projection {
                while let SelectItem::UnnamedExpr(Expr::Nested(inner)) = item {
                    *item = SelectItem::UnnamedExpr(inner.as_ref().clone());
                }
                if let SelectItem::UnnamedExpr(expr) = item
                    && !matches!(expr, Expr::Identifier(_) | Expr::CompoundIdentifier(_))
                {
                    let name = spark_name(expr).filter(|_| self.0 == Naming::Spark);
                    *item = aliased(expr, name.unwrap_or_else(|| expr.to_string()));
                }
            }
            ControlFlow::Continue(())
        }
    }
    let ControlFlow::Continue(()) = walk_mut(query, &mut Texts(naming));
}

fn aliased(expr: &Expr, name: String) -> SelectItem {
    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('`', name) }
}

/// Makes the names in each select list unique. Returns the result's column names, as far as they
/// can be derived from the AST.
pub(super) fn prepare(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
    naming: Naming,
    state: &SessionState,
) -> Result<Vec<String>> {
    let mut namer = Namer { scopes: Scopes::new(tables), join_keys: Vec::new(), naming, state };
    into_result(walk_mut(query, &mut namer))?;
    Ok(namer.scopes.of_body(&query.body))
}

pub(super) fn restore(schema: &DFSchema, mut expected: Vec<String>, naming: Naming) -> Vec<String> {
    let restored = schema.fields().iter().map(|field| {
        let find = |own: &str| expected.iter().position(|name| same_name(name, own));
        // DataFusion calls a subquery's second `id` column `id:1`.
        let numbered = field.name().rsplit_once(':').filter(|_| naming == Naming::Spark);
        let position = find(field.name()).or_else(|| find(numbered?.0));
        let name =
            position.map_or_else(|| field.name().clone(), |position| expected.remove(position));
        name.split(REPEAT).next().unwrap_or_default().to_owned()
    });
    restored.collect()
}

struct Namer<'a> {
    scopes: Scopes,
    /// The merged USING and NATURAL join keys of each enclosing query, innermost last.
    join_keys: Vec<Vec<Named>>,
    naming: Naming,
    state: &'a SessionState,
}

impl VisitorMut for Namer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> VisitControl {
        self.scopes.enter(query);
        self.join_keys.push(Vec::new());
        VisitControl::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> VisitControl {
        let mut keys = self.join_keys.pop().unwrap_or_default();
        if let (SetExpr::Select(select), Some(OrderByKind::Expressions(order))) =
            (&*query.body, query.order_by.as_mut().map(|order| &mut order.kind))
        {
            let names = self.scopes.of_body(&query.body);
            keys.retain(|key| !names.iter().any(|name| same_name(name, &key.name)));
            substitute(order, &keys, true);
            order.iter_mut().for_each(|key| refer_to_result(&mut key.expr, select, self.state));
        }
        self.scopes.leave(query);
        VisitControl::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> VisitControl {
        break_on_error(using::rewrite(select, &self.scopes).map(|keys| {
            if let Some(own) = self.join_keys.last_mut() {
                *own = keys;
            }
            let renames_clashes = self.naming == Naming::Spark || self.join_keys.len() == 1;
            make_unique(select, &self.scopes.sources(&select.from), renames_clashes);
            expand_aliases_in_having(select);
        }))
    }
}

fn make_unique(select: &mut Select, sources: &[Source], renames_clashes: bool) {
    let is_wildcard = |item: &&SelectItem| {
        matches!(item, SelectItem::Wildcard(_) | SelectItem::QualifiedWildcard(..))
    };
    let expanded =
        select.projection.iter().filter(is_wildcard).flat_map(|item| of_item(item, sources));
    let mut taken: HashMap<_, _> =
        expanded.map(|name| (name.to_lowercase(), Expr::Identifier(Ident::new(name)))).collect();
    for (position, item) in select.projection.iter_mut().enumerate() {
        let name = of_item(item, sources).pop().unwrap_or_default();
        let is_field = matches!(item, SelectItem::UnnamedExpr(Expr::CompoundIdentifier(parts)) if !is_column(parts, sources));
        let (SelectItem::UnnamedExpr(expr) | SelectItem::ExprWithAlias { expr, .. }) = &*item
        else {
            continue;
        };
        let is_copy = taken.get(&name.to_lowercase()).map(|first| is_same_column(first, expr));
        taken.entry(name.to_lowercase()).or_insert_with(|| expr.clone());
        if is_copy == Some(true) || (is_copy.is_some() && renames_clashes) {
            // `taken` also counts the numbered names that `*` brings in from subqueries, so adding
            // its size gives a number that is not in use yet.
            let number = taken.len() + position;
            let clash = if is_copy == Some(true) { "" } else { CLASH };
            *item = aliased(expr, format!("{name}{REPEAT}{number}{clash}"));
        } else if is_field {
            // Without an alias, DataFusion would name a struct field `t.column[field]`.
            *item = aliased(expr, name);
        }
    }
}

fn is_same_column(left: &Expr, right: &Expr) -> bool {
    match (left, right) {
        (Expr::Identifier(left), Expr::Identifier(right)) => same_name(&left.value, &right.value),
        _ => left == right,
    }
}

fn is_column(parts: &[Ident], sources: &[Source]) -> bool {
    matches!(parts, [table, _] if sources.iter().any(|source| source.is_named(table)))
}

/// Replaces a sort key that repeats a select item's expression with `(alias)`.
///
/// DataFusion would recompute the key from columns that DISTINCT or an alias has hidden. The
/// parentheses distinguish the replacement from a name that the user wrote, which may be ambiguous.
fn refer_to_result(key: &mut Expr, select: &Select, state: &SessionState) {
    // Leave a number, which is a column position, and any key that may refer to a select alias.
    // Such a key does not mean the same as an equal expression in the select list.
    if matches!(key, Expr::Value(_) | Expr::Identifier(_)) || uses_an_item(key, select, state) {
        return;
    }
    for item in &select.projection {
        if let SelectItem::ExprWithAlias { expr, alias } = item
            && expr == key
        {
            *key = Expr::Nested(Box::new(Expr::Identifier(alias.clone())));
        }
    }
}

/// Replaces select aliases in HAVING with their expressions. In
/// `SELECT sum(x) AS x .. HAVING x > 1`, DataFusion would resolve `x` to the table's column.
fn expand_aliases_in_having(select: &mut Select) {
    let GroupByExpr::Expressions(groups, _) = &select.group_by else { return };
    let is_group = |name: &Ident| {
        groups.iter().any(|group| match group {
            Expr::Identifier(other) => same_name(&other.value, &name.value),
            Expr::CompoundIdentifier(path) => {
                path.last().is_some_and(|other| same_name(&other.value, &name.value))
            }
            _ => false,
        })
    };
    let aliases = select.projection.iter().filter_map(|item| match item {
        SelectItem::ExprWithAlias { expr, alias } if !is_group(alias) => {
            Some(Named { name: alias.value.clone(), expr: expr.clone() })
        }
        _ => None,
    });
    substitute(&mut select.having, &aliases.collect::<Vec<_>>(), false);
}
