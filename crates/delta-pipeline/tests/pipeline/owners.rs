//! Tests of which pipeline owns a table.

use delta_pipeline::{Pipeline, Run};

use crate::lake::{Lake, assert_has};

/// Writes a pipeline with one view to `file`, runs it under the file's name, and returns the view's
/// outcome.
async fn run(lake: &Lake, file: &str, id: u8, options: Run) -> String {
    let sql = format!("CREATE MATERIALIZED VIEW v AS SELECT {id} AS id");
    lake.put(file, &sql);
    let path = lake.folder.path().join(file);
    let name = path.file_stem().unwrap().to_str().unwrap();
    let path = path.to_str().unwrap();
    let pipeline = Pipeline::load(&lake.session, name, &[(path, &sql)]).await.unwrap();
    pipeline.run(options).await.unwrap()[0].to_string()
}

#[tokio::test]
async fn another_pipeline_is_refused_unless_it_is_told_to_take_over() {
    let lake = Lake::new();
    run(&lake, "a/sales.sql", 1, Run::default()).await;
    for file in ["a/stock.sql", "b/sales.sql"] {
        let refusal = run(&lake, file, 2, Run::default().full_refresh(true)).await;
        assert_has(&refusal, &["belongs to the pipeline `sales`", "--take-over"]);
    }
    assert_eq!(lake.sql("FROM v").await, "1");
    assert_has(&run(&lake, "b/sales.sql", 1, Run::default().take_over(true)).await, &["unchanged"]);
    assert_has(&run(&lake, "a/sales.sql", 3, Run::default()).await, &["belongs to"]);
}

#[tokio::test]
async fn a_pipeline_keeps_its_tables_when_it_is_moved_or_renamed() {
    let lake = Lake::new();
    for (file, id, outcome) in [
        ("a/sales.sql", 1, "1 row"),
        ("b/sales.sql", 2, "1 row"),
        ("b/orders.sql", 2, "unchanged"),
        ("b/orders.sql", 3, "1 row"),
        ("b/stock.sql", 4, "belongs to the pipeline `orders`"),
    ] {
        assert_has(&run(&lake, file, id, Run::default()).await, &[outcome]);
        std::fs::remove_file(lake.folder.path().join(file)).unwrap();
    }
}
