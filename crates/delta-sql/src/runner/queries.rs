//! The queries behind the dot commands.

use delta_syntax::ast::{
    BinaryOperator, DataType, Expr, ExprKind, Query, Relation, RelationKind, Select,
};
use delta_syntax::{Inspection, QueryText, Statement, TableName};

/// Builds the query for the `name` of each table and view in `schemas` that matches the ILIKE
/// `pattern`. A name is quoted and qualified as needed to use it in SQL.
pub(super) fn tables(schemas: Vec<String>, pattern: &str) -> Statement {
    let quoted = |column| {
        let name = Expr::column(column);
        let is_plain = Expr::call("rlike", [name.clone(), Expr::text("^[A-Za-z][A-Za-z0-9_]*$")]);
        let escaped = Expr::call("replace", [name.clone(), Expr::text("`"), Expr::text("``")]);
        let in_backticks = Expr::call("concat", [Expr::text("`"), escaped, Expr::text("`")]);
        Expr::call("if", [is_plain, name, in_backticks])
    };
    let is_implied =
        Expr::any(["", "default"].map(|name| Expr::column("namespace").equals(Expr::text(name))));
    let qualified =
        Expr::call("concat", [quoted("namespace"), Expr::text("."), quoted("tableName")]);
    let name = Expr::call("if", [is_implied, quoted("tableName"), qualified]);

    let listed = Relation::from(lists(0, schemas.len())).select([name.named("name")]);
    let mut query = Query::from(Select {
        // Each schema's list has the temporary views.
        is_distinct: true,
        filter: Some(Expr::call("ilike", [Expr::column("name"), Expr::text(pattern)])),
        ..Select::all_of(listed.into())
    });
    query.organization.order_by = vec![Expr::column("name").sorted(false)];
    let show = |name: String| {
        Statement::Inspect(Inspection::Tables { schema: Some(name.into()), pattern: None })
    };
    let embedded = schemas.into_iter().map(show).collect();
    Statement::Query(QueryText { query: Box::new(query), embedded })
}

/// Builds the union of `count` embedded statements from the index `first` on, as a balanced tree.
fn lists(first: usize, count: usize) -> Query {
    if count <= 1 {
        return Select::all_of(RelationKind::Embedded(first).into()).into();
    }
    let half = count / 2;
    lists(first, half).union_all(lists(first + half, count - half))
}

/// Builds the query for the commits of `table`, each with the number of rows that it changed.
pub(super) fn history(table: TableName) -> Statement {
    let metric = |name| {
        let text =
            Expr::call("try_element_at", [Expr::column("operationMetrics"), Expr::text(name)]);
        Expr::from(ExprKind::TryCast(Box::new(text), DataType::BigInt))
    };
    let merged = metric("numTargetRowsInserted")
        .binary(BinaryOperator::Plus, metric("numTargetRowsUpdated"))
        .binary(BinaryOperator::Plus, metric("numTargetRowsDeleted"));
    let other =
        Expr::call("coalesce", ["numUpdatedRows", "numDeletedRows", "numOutputRows"].map(metric));
    let is_merge = Expr::column("operation").equals(Expr::text("MERGE"));
    let select = Relation::from(RelationKind::Embedded(0)).select([
        Expr::column("version").into(),
        Expr::call("date_trunc", [Expr::text("second"), Expr::column("timestamp")])
            .named("timestamp"),
        Expr::column("operation").into(),
        Expr::call("if", [is_merge, merged, other]).named("rows"),
    ]);
    let embedded = vec![Statement::Inspect(Inspection::History { table, limit: None })];
    Statement::Query(QueryText { query: Box::new(select.into()), embedded })
}
