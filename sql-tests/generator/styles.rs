//! Decides which of Spark's other ways to write a query keep its meaning. DuckDB always gets the
//! plain way, so that it does not matter whether it has the others.

use crate::tree::{Body, Expr, Grouping, KeyStyle, Kind, Query, Select, columns};

/// Returns whether an alias can be referred to, which it cannot if a column has its name.
fn is_unshadowed(alias: &str, columns: &[Expr]) -> bool {
    !columns.iter().any(|column| matches!(column.kind, Kind::Column(_, name) if name == alias))
}

/// Returns the references to `items` that a later item can use. `columns` are those in scope.
pub(crate) fn lateral_aliases(items: &[(&'static str, Expr)], columns: &[Expr]) -> Vec<Expr> {
    let usable = items.iter().filter(|(name, _)| is_unshadowed(name, columns));
    let reference = |(name, item): &(&'static str, Expr)| Expr {
        ty: item.ty,
        kind: Kind::LateralAlias(name),
        args: Vec::new(),
    };
    usable.map(reference).collect()
}

/// Returns whether each key is an item, and every other item has an aggregate.
fn selects_keys_and_aggregates(select: &Select, Grouping { keys, sets, .. }: &Grouping) -> bool {
    let items = || select.items.iter().map(|(_, item)| item);
    sets.is_none()
        && keys.iter().all(|key| items().filter(|item| *item == key).count() == 1)
        && items().all(|item| keys.contains(item) || item.contains(&Expr::is_aggregate))
}

/// Returns whether GROUP BY can be written in its style. `columns` are those in scope.
pub(crate) fn fits_group_style(select: &Select, columns: &[Expr]) -> bool {
    let Some(grouping) = &select.grouping else { return true };
    let mut selected = select.items.iter().filter(|(_, item)| grouping.keys.contains(item));
    match grouping.style {
        KeyStyle::Plain | KeyStyle::Positions => true,
        KeyStyle::Names => selected.all(|(name, _)| is_unshadowed(name, columns)),
        KeyStyle::All => selects_keys_and_aggregates(select, grouping),
    }
}

/// Returns whether ORDER BY can be written in its style.
pub(crate) fn fits_order_style(query: &Query) -> bool {
    let keys = &query.order;
    query.order_style != KeyStyle::All
        || !query.sorts_partitions
            && keys.iter().map(|key| &key.expr).eq(&columns(None, &query.fields()))
            && keys.is_sorted_by(|left, right| {
                (left.is_descending, left.nulls_first) == (right.is_descending, right.nulls_first)
            })
}

/// Returns whether the query can be written with pipe operators.
pub(crate) fn fits_pipes(query: &Query) -> bool {
    let outputs = columns(None, &query.fields());
    let sorts_outputs = query.order.iter().all(|key| outputs.contains(&key.expr));
    let Body::Select(select) = &query.body else { return sorts_outputs };
    let is_beyond_aggregate =
        |expr: &Expr| matches!(expr.kind, Kind::Window(..) | Kind::LateralAlias(_));
    let fits_aggregate = |grouping: &Grouping| {
        grouping.having.is_none()
            && selects_keys_and_aggregates(select, grouping)
            && !select.items.iter().any(|(_, item)| item.contains(&is_beyond_aggregate))
    };
    sorts_outputs && !select.from.is_empty() && select.grouping.as_ref().is_none_or(fits_aggregate)
}
