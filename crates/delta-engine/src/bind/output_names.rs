//! Gives a result the column names that its user wrote.
//!
//! Inside of a plan every name has one spelling and must be unique. A result keeps the case of
//! each select item, and may repeat a name.

use std::collections::HashMap;
use std::convert::Infallible;
use std::ops::ControlFlow;

use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::LogicalPlan;
use datafusion::sql::sqlparser::ast::{
    Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, GroupByExpr, Ident,
    OrderByKind, Query, Select, SelectItem, SetExpr, VisitMut, VisitorMut,
};
use delta_error::{Error, Result};
use delta_log::same_name;

use super::scopes::{Scopes, Source, of_item};
use super::shadowed::uses_an_item;
use super::substitute::{Named, substitute};
use super::{Flow, finish, flow, using};

/// Separates a repeated name from the number that makes it unique.
const REPEAT: char = '\0';
/// Ends such a name if its value differs from the first one's, which makes the name ambiguous.
const CLASH: &str = "!";

/// Functions that are casts.
const CASTS: [&str; 8] =
    ["bigint", "boolean", "date", "double", "float", "int", "string", "timestamp"];

/// The rules by which a query names and finds its columns.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Naming {
    Spark,
    /// Those of views in the catalog's format 1. Every expression is named after its text, a repeated
    /// name means the first column, and `a.b` is a table's column before it is a parameter's field.
    Format1,
}

/// Whether a reference to `name` could mean a subquery's `column`.
pub(super) fn answers_to(column: &str, name: &str) -> bool {
    same_name(column, name)
        || (column.ends_with(CLASH)
            && column.split_once(REPEAT).is_some_and(|(own, _)| same_name(own, name)))
}

/// The name that Spark gives an expression, if that is not its text.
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

/// Names each expression without an alias. DataFusion would name it after the form that it is
/// rewritten to.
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
    let ControlFlow::Continue(()) = query.visit(&mut Texts(naming));
}

fn aliased(expr: &Expr, name: String) -> SelectItem {
    SelectItem::ExprWithAlias { expr: expr.clone(), alias: Ident::with_quote('`', name) }
}

/// Makes the names in each select list unique. Returns the result's names as far as the text tells.
pub(super) fn prepare(
    query: &mut Query,
    tables: &HashMap<String, LogicalPlan>,
    naming: Naming,
    state: &SessionState,
) -> Result<Vec<String>> {
    let mut namer = Namer { scopes: Scopes::new(tables), join_keys: Vec::new(), naming, state };
    finish(query.visit(&mut namer))?;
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
    /// The shared join keys of each query around the node, innermost last.
    join_keys: Vec<Vec<Named>>,
    naming: Naming,
    state: &'a SessionState,
}

impl VisitorMut for Namer<'_> {
    type Break = Error;

    fn pre_visit_query(&mut self, query: &mut Query) -> Flow {
        self.scopes.enter(query);
        self.join_keys.push(Vec::new());
        Flow::Continue(())
    }

    fn post_visit_query(&mut self, query: &mut Query) -> Flow {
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
        Flow::Continue(())
    }

    fn post_visit_select(&mut self, select: &mut Select) -> Flow {
        flow(using::rewrite(select, &self.scopes).map(|keys| {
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
            // A subquery's repeated names are among those taken, so the number is a new one.
            let number = taken.len() + position;
            let clash = if is_copy == Some(true) { "" } else { CLASH };
            *item = aliased(expr, format!("{name}{REPEAT}{number}{clash}"));
        } else if is_field {
            // DataFusion would call a struct's field `t.column[field]`.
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

/// DataFusion would compute a sort key again, from columns that DISTINCT or an alias has hidden.
/// The brackets tell such a key from a name that the user wrote, which two items may have.
fn refer_to_result(key: &mut Expr, select: &Select, state: &SessionState) {
    // A number is a position, and a bare name is an alias before it is a column.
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

/// In `SELECT sum(x) AS x .. HAVING x > 1`, DataFusion would take `x` for the column.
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
