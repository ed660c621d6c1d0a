//! Paging, throttling, tokens, time limits and the number of requests.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use datafusion::catalog::CatalogProvider;
use delta_catalog::Catalog;
use delta_error::{ErrorClass, Notices};
use delta_storage::Progress;
use delta_storage::cloud::Storage;
use delta_unity::{TokenSource, UnityCatalog};
use serde_json::json;

use crate::fixture::{Client, Unity, assert_fails, name, numbers};
use crate::http::{Answer, Fault, Server};

#[tokio::test]
async fn a_listing_follows_all_pages() {
    let unity = Unity::start();
    let names = ["a", "b", "c", "d", "e", "f", "g"];
    for table in names {
        unity.mock().add(table, json!({"table_type": "EXTERNAL"}));
    }
    let provider = unity.builder().connect().await.unwrap().provider().await.unwrap();
    assert_eq!(provider.schema_names(), ["s"]);
    assert_eq!(provider.schema("s").unwrap().table_names(), names);

    let endless = Answer::json(&json!({"tables": [], "next_page_token": "again"}));
    unity.server.fail("/tables?", 2, Fault::Answer(endless));
    assert_fails(provider.refresh().await, ErrorClass::CatalogRequestFailed, "repeats a page");
}

#[tokio::test]
async fn throttled_requests_are_repeated_within_a_bound() {
    let (unity, _) = Unity::with_table(numbers()).await;
    let client = Client::new(unity.builder().with_timeout(Duration::from_secs(5))).await;
    let busy = Answer::error(429, "TooManyRequestsException");
    unity.server.fail("/tables/main", 2, Fault::Answer(Answer::error(503, "")));
    unity.server.fail("add-commit", 1, Fault::Answer(busy.clone().with_header("retry-after", 1)));
    let started = Instant::now();
    client.insert(1).await.unwrap();
    assert!(started.elapsed() >= Duration::from_secs(1));

    // A wait beyond the bound is not begun.
    unity.server.take_requests();
    unity.server.fail(
        "add-commit",
        1,
        Fault::Answer(busy.clone().with_header("retry-after", 3600)),
    );
    assert_fails(client.insert(2).await, ErrorClass::CatalogRequestFailed, "too busy");
    assert_eq!((unity.server.take_count("add-commit"), client.rows().await.as_str()), (1, "1"));

    let hasty = Client::new(unity.builder().with_timeout(Duration::from_secs(1))).await;
    unity.server.fail("/schemas", 1000, Fault::Answer(busy));
    assert_fails(hasty.catalog.schemas().await, ErrorClass::CatalogRequestFailed, "too busy");
    assert!(unity.server.take_count("/schemas") < 10);
}

#[tokio::test]
async fn a_silent_server_times_out_or_is_cancelled() {
    let unity = Unity::start();
    let catalog = unity.builder().with_timeout(Duration::from_secs(1)).connect().await.unwrap();
    unity.server.fail("/schemas", 1, Fault::Hang(false));
    let progress = Progress::default();
    let storage = Storage::default().with_progress(progress.clone());
    let statement = catalog.for_statement(storage, Notices::default());
    let (listed, ()) = tokio::join!(statement.schemas(), async {
        unity.server.hangs().await;
        progress.cancel();
    });
    assert_fails(listed, ErrorClass::StatementCancelled, "cancelled");

    unity.server.fail("/schemas", 10, Fault::Hang(false));
    assert_fails(catalog.schemas().await, ErrorClass::CatalogRequestFailed, "timed out after 1 s");
}

struct Counter(AtomicU32);

#[async_trait]
impl TokenSource for Counter {
    async fn token(&self) -> Result<String, Box<dyn std::error::Error + Send + Sync>> {
        Ok(format!("dummy-{}", self.0.fetch_add(1, Ordering::Relaxed)))
    }
}

#[tokio::test]
async fn an_expired_token_is_renewed_or_reported_and_never_shown() {
    let (unity, anonymous) = Unity::with_table(numbers()).await;
    unity.mock().token = Some("dummy-0".to_owned());
    assert_fails(anonymous.insert(1).await, ErrorClass::CatalogAuthenticationFailed, "UNITY_TOKEN");
    let source = Arc::new(Counter(AtomicU32::new(0)));
    let renewing = Client::new(unity.builder().with_token_source(source.clone())).await;
    let builder = unity.builder().with_token("dummy-0");
    assert!(!format!("{builder:?}").contains("dummy"));
    let fixed = Client::new(builder).await;
    fixed.insert(1).await.unwrap();
    assert!(!format!("{:?} {:?}", fixed.catalog, fixed.snapshot().await).contains("dummy"));

    unity.mock().token = Some("dummy-1".to_owned());
    let expired = "has expired (`Bearer ***` has expired). ATTACH";
    assert_fails(fixed.insert(2).await, ErrorClass::CatalogAuthenticationFailed, expired);
    renewing.insert(3).await.unwrap();
    assert_eq!((renewing.rows().await.as_str(), source.0.load(Ordering::Relaxed)), ("1 3", 2));

    unity.mock().token = Some("never".to_owned());
    assert_fails(renewing.insert(4).await, ErrorClass::CatalogAuthenticationFailed, "has expired");
    let broken = unity.builder().with_token("dummy\nX: y").connect().await;
    assert_fails(broken, ErrorClass::CatalogAuthenticationFailed, "only the token itself");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let other = Unity::start();
    let target = other.server.url.clone();
    let server = Server::start(move |request| {
        Answer::new(307, "").with_header("location", format!("{target}{}", request.url.path()))
    });
    let refused = UnityCatalog::builder(&server.url, "main").with_token("dummy").connect().await;
    assert_fails(refused, ErrorClass::CatalogRequestFailed, "redirects");
    assert!(other.server.take_requests().is_empty());
}

#[tokio::test]
async fn names_are_escaped_and_ignore_case() {
    let unity = Unity::start();
    let client = unity.client().await;
    client.create("É%2f?#;\\", numbers()).await.unwrap();
    assert_eq!(client.sql(r#"INSERT INTO main."S"."é%2F?#;\" VALUES (1)"#).await.unwrap(), "1");
    unity.mock().add("MiXed", json!({"table_type": "EXTERNAL"}));
    assert!(client.catalog.get(&name("mixed")).await.unwrap().is_some());

    unity.server.take_requests();
    for table in ["..", "a.b", "../../catalogs", ""] {
        assert!(client.catalog.get(&name(table)).await.unwrap().is_none());
        assert_fails(
            client.create(table, numbers()).await,
            ErrorClass::InvalidIdentifier,
            "period",
        );
    }
    assert!(unity.server.take_requests().is_empty());
    let missing = UnityCatalog::builder(&unity.server.url, "other").connect().await;
    assert_fails(missing, ErrorClass::CatalogRequestFailed, "no catalog `other`");
}

#[tokio::test]
async fn a_statement_makes_few_requests() {
    let (unity, client) = Unity::with_table(numbers()).await;
    client.insert(1).await.unwrap();
    unity.server.take_requests();
    client.rows().await;
    assert_eq!(unity.server.take_requests().len(), 2);
    // Besides those two: a look for conflicts, the commit, its publishing and its metrics.
    client.insert(2).await.unwrap();
    assert_eq!(unity.server.take_requests().len(), 6);
}
