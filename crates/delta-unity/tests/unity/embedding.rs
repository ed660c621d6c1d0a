//! The example of `docs/embedding.md`.

use datafusion::prelude::SessionContext;
use delta_unity::UnityCatalog;

use crate::fixture::{Unity, numbers};

#[tokio::test]
async fn a_plain_context_reads_and_changes_a_managed_table()
-> Result<(), Box<dyn std::error::Error>> {
    let (unity, client) = Unity::with_table(numbers()).await;
    let url = &unity.server.url;
    let token = "dummy";

    let catalog = UnityCatalog::builder(url, "main").with_token(token).connect().await?;
    let context = SessionContext::new();
    delta_provider::install(&context)?;
    context.register_catalog("main", catalog.provider().await?);
    context.sql("INSERT INTO main.s.t VALUES (1), (2)").await?.collect().await?;
    context.sql("DELETE FROM main.s.t WHERE n = 1").await?.collect().await?;

    let merge = "MERGE INTO main.s.t AS t USING (VALUES (2), (3)) AS new(n) ON t.n = new.n \
                 WHEN NOT MATCHED THEN INSERT (n) VALUES (new.n)";
    context.sql(merge).await?.collect().await?;
    assert_eq!((client.rows().await.as_str(), unity.versions()), ("2 3", (3, 0)));
    for missing in ["main.s.u", "main.other.t"] {
        assert!(!context.table_exist(missing)? && context.table(missing).await.is_err());
    }
    Ok(())
}
