//! Tests that `install` corrects DataFusion's wrong results and keeps the session's own state.

use std::sync::Arc;

use datafusion::common::tree_node::Transformed;
use datafusion::error::Result;
use datafusion::logical_expr::LogicalPlan;
use datafusion::optimizer::eliminate_filter::EliminateFilter;
use datafusion::optimizer::{OptimizerConfig, OptimizerRule};
use datafusion::prelude::SessionContext;
use delta_provider::DeltaTable;

use crate::fixture::query;
use crate::log_replay::three_commits;

const TABLES: [&str; 2] = [
    "CREATE TABLE a (n INT, m INT) AS VALUES (0, 1), (2, NULL), (5, 2), (NULL, 3)",
    "CREATE TABLE b (n INT, price DECIMAL(5, 2)) AS VALUES (2, 1.5), (2, 3), (NULL, NULL)",
];

/// Queries that DataFusion gets wrong. Each entry has the name of the fix, the SQL, and the correct
/// result.
const FAULTS: &[(&str, &str, &str)] = &[
    ("aggregate_order", "SELECT count(n ORDER BY m) FROM a WHERE n > 0", "2"),
    ("equal_keys", "SELECT count(*) FROM (SELECT DISTINCT [x] FROM (VALUES (0.0), (-0.0)) v(x))", "1"),
    (
        "window_frames",
        "SELECT min(n) FROM (SELECT k, count(*) OVER (ORDER BY k RANGE BETWEEN 2 PRECEDING AND 1 PRECEDING) AS n
         FROM (SELECT CASE WHEN value < 5 THEN value END AS k FROM range(9005))) WHERE k IS NULL",
        "9000",
    ),
    (
        "plain_join_keys",
        "SELECT count(*) FROM (VALUES (CAST('NaN' AS DOUBLE))) l(x), (VALUES (-CAST('NaN' AS DOUBLE))) r(y) WHERE x = y",
        "1",
    ),
    (
        "project_sort_keys",
        "SELECT m, row_number() OVER (PARTITION BY (SELECT max(n) FROM b) > 2 ORDER BY (SELECT 1) < 2, m) FROM a WHERE m > 1 ORDER BY m",
        "2 1; 3 2",
    ),
    ("simplify", "SELECT count(*) FROM b WHERE coalesce(price, 0) % 1 = 0", "2"),
    ("simplify", "SELECT count(n ^ n) FROM a", "3"),
    ("once", "SELECT count(coalesce(nullif(random() < 0.5, true), true)) FROM range(999)", "999"),
    ("guards", "SELECT count(*) FROM a WHERE n = 0 OR 10 / n > 2", "2"),
    ("guards", "SELECT sum(10 / n) FILTER (WHERE n > 0) FROM a GROUP BY m > 9 ORDER BY 1", "2; 5"),
    ("push_filters", "SELECT * FROM range(9) WHERE value = 5 AND 2 + 3 = value", "5"),
    ("push_filters", "SELECT * FROM (SELECT count(*) FROM a) WHERE (SELECT max(n) FROM b) = 9", ""),
    (
        "order_joins",
        "SELECT count(*) FROM a JOIN b ON (a.n IS NOT DISTINCT FROM b.n) JOIN a c ON c.m = a.m",
        "1",
    ),
    (
        "prune_columns",
        "SELECT n + n AS n FROM (SELECT n + n AS n FROM (SELECT n + n AS n FROM a WHERE m = 2))",
        "40",
    ),
    ("decorrelate", "SELECT (SELECT 1 FROM b WHERE n > 9) IS NULL", "true"),
    (
        "decorrelate",
        "SELECT count(*) FROM a WHERE EXISTS (SELECT 1 FROM b WHERE b.n = a.n OFFSET 2)",
        "0",
    ),
    (
        "MeetRequirements",
        "SELECT count(*), max(i) FROM (SELECT row_number() OVER (ORDER BY n) AS i
         FROM (SELECT n FROM a LIMIT 2 OFFSET 2))",
        "2 2",
    ),
    (
        "HideProperties",
        "SELECT a.m FROM a LEFT JOIN (SELECT 1 AS k FROM b WHERE price = 3) ON a.m = 2
         WHERE a.m > 0 ORDER BY k, a.m",
        "2; 1; 3",
    ),
];

async fn with_tables(context: SessionContext) -> SessionContext {
    for table in TABLES {
        query(&context, table).await.unwrap();
    }
    context
}

fn installed() -> SessionContext {
    let context = SessionContext::new();
    delta_provider::install(&context).unwrap();
    context
}

#[tokio::test]
async fn a_protected_session_is_right_on_any_table() {
    let context = with_tables(installed()).await;
    for &(_, sql, expected) in FAULTS {
        assert_eq!(query(&context, sql).await.unwrap(), expected, "{sql}");
    }
}

/// Checks that plain DataFusion still gets each query in `FAULTS` wrong. A failure after an upgrade
/// means that the correction for that query may no longer be needed.
#[tokio::test]
async fn each_correction_is_still_needed() {
    let context = with_tables(SessionContext::new()).await;
    let mut fixed = Vec::new();
    for &(correction, sql, expected) in FAULTS {
        if query(&context, sql).await.is_ok_and(|answer| answer == expected) {
            fixed.push((correction, sql));
        }
    }
    assert!(fixed.is_empty(), "DataFusion now gets these right: {fixed:#?}");
}

#[tokio::test]
async fn a_delete_with_a_subquery_takes_the_right_rows() {
    let table = three_commits();
    let context = with_tables(installed()).await;
    let provider = DeltaTable::open(table.root().to_str().unwrap()).await.unwrap();
    context.register_table("t", Arc::new(provider)).unwrap();
    let delete = "DELETE FROM t WHERE (SELECT count(*) FROM b WHERE b.n < t.id) > 0";
    assert_eq!(query(&context, delete).await.unwrap(), "1");
    assert_eq!(table.all_ids().await, "1; 2");
}

#[derive(Debug)]
struct OwnRule;

impl OptimizerRule for OwnRule {
    fn name(&self) -> &'static str {
        "own_rule"
    }

    fn rewrite(
        &self,
        plan: LogicalPlan,
        config: &dyn OptimizerConfig,
    ) -> Result<Transformed<LogicalPlan>> {
        EliminateFilter::new().rewrite(plan, config)
    }
}

#[tokio::test]
async fn installing_keeps_the_sessions_tables_and_rules_and_can_be_repeated() {
    let context = with_tables(SessionContext::new()).await;
    context.add_optimizer_rule(Arc::new(OwnRule));
    let rules = || {
        delta_provider::install(&context).unwrap();
        let state = context.state();
        let analyzer = state.analyzer().rules.iter().map(|rule| rule.name());
        let logical = state.optimizers().iter().map(|rule| rule.name());
        let physical = state.physical_optimizers().iter().map(|rule| rule.name());
        analyzer.chain(logical).chain(physical).map(str::to_owned).collect::<Vec<_>>()
    };
    let first = rules();
    assert_eq!(first.iter().filter(|name| *name == "own_rule").count(), 1);
    assert_eq!(rules(), first);
    assert_eq!(query(&context, "SELECT count(*) FROM a").await.unwrap(), "4");
}
