//! The storage credentials that the catalog vends.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use delta_error::ErrorClass;
use delta_provider::DeltaTable;
use serde_json::json;

use crate::fixture::{Client, Unity, assert_fails, numbers};
use crate::http::{Answer, Fault, Server};
use crate::mock_store::{MockStore, SECRET};

const HOUR: i64 = 60 * 60 * 1000;

/// A catalog whose table `t` is on S3 and has one row.
struct OnS3 {
    unity: Unity,
    store: Arc<Mutex<MockStore>>,
    server: Arc<Server>,
}

impl OnS3 {
    async fn start() -> Self {
        let store = Arc::new(Mutex::new(MockStore::default()));
        let shared = Arc::clone(&store);
        let server = Server::start(move |request| shared.lock().unwrap().answer(request));
        let s3 = Self { unity: Unity::start(), store, server };
        s3.unity.mock().root = "s3://bucket/tables".to_owned();
        s3.grant(&["READ", "READ_WRITE"], HOUR);
        let client = s3.client().await;
        client.create("t", numbers()).await.unwrap();
        client.insert(1).await.unwrap();
        s3.unity.server.take_requests();
        s3
    }

    fn grant(&self, operations: &'static [&str], lifetime_millis: i64) {
        let store = Arc::clone(&self.store);
        self.unity.mock().vend = Some(Box::new(move |operation| {
            let issue = || store.lock().unwrap().issue(operation, lifetime_millis);
            operations.contains(&operation).then(issue)
        }));
    }

    /// Connects as a user who also has keys of their own, which the store does not accept.
    async fn client(&self) -> Client {
        let builder = self.unity.builder().with_storage_option("aws_endpoint", &self.server.url);
        let builder = builder.with_storage_option("aws_access_key_id", "ambient");
        Client::new(builder.with_storage_option("aws_secret_access_key", "dummy")).await
    }

    fn denials(&self) -> usize {
        self.store.lock().unwrap().denials
    }
}

#[tokio::test]
async fn a_reader_asks_once_and_only_to_read() {
    let s3 = OnS3::start().await;
    s3.grant(&["READ"], HOUR);
    let client = s3.client().await;
    for _ in 0..3 {
        assert_eq!(client.rows().await, "1");
    }
    assert_eq!(s3.unity.server.take_count("/credentials"), 1);
    assert_fails(client.insert(2).await, ErrorClass::CatalogAccessDenied, "denies access");

    s3.grant(&[], HOUR);
    let outsider = s3.client().await.sql("FROM main.s.t").await;
    assert_fails(outsider, ErrorClass::CatalogAccessDenied, "denies access");
    assert_eq!(s3.denials(), 0);
}

#[tokio::test]
async fn credentials_are_renewed_within_one_write() {
    const LIFETIME: i64 = 3000;
    let expire = || tokio::time::sleep(Duration::from_millis(LIFETIME.cast_unsigned()));
    let s3 = OnS3::start().await;
    s3.grant(&["READ", "READ_WRITE"], LIFETIME);
    let client = s3.client().await;
    let table = DeltaTable::from_snapshot(client.snapshot().await);
    let row = client.context.sql("SELECT n + 1 AS n FROM main.s.t").await.unwrap();
    let staged = table.write(row).stage(&client.context).await.unwrap();
    expire().await;
    staged.commit().await.unwrap();
    assert_eq!((client.rows().await.as_str(), s3.denials()), ("1 2", 0));

    // Once access is withdrawn, the user's own keys are not tried.
    let snapshot = client.snapshot().await;
    s3.grant(&[], LIFETIME);
    expire().await;
    assert_fails(snapshot.history(None).await, ErrorClass::CatalogAccessDenied, "denies access");
    assert_eq!(s3.denials(), 0);
}

#[tokio::test]
async fn credentials_that_still_work_outlast_a_failed_renewal() {
    let s3 = OnS3::start().await;
    s3.grant(&["READ"], 6000);
    let client = s3.client().await;
    client.rows().await;
    tokio::time::sleep(Duration::from_millis(3100)).await;
    s3.unity.server.take_requests();
    s3.unity.server.fail(
        "/credentials",
        1,
        Fault::Answer(Answer::error(400, "BadRequestException")),
    );
    assert_eq!(client.rows().await, "1");
    assert!(s3.unity.server.take_count("/credentials") > 0 && s3.denials() == 0);
}

#[tokio::test]
async fn secrets_are_not_shown() {
    let s3 = OnS3::start().await;
    let client = s3.client().await;
    client.insert(2).await.unwrap();
    let snapshot = client.snapshot().await;
    let file = snapshot.table().file("f").unwrap();
    let plan = client.context.sql("FROM main.s.t").await.unwrap().create_physical_plan().await;
    let plan = plan.unwrap();
    assert!(!format!("{:?} {snapshot:?} {file:?} {plan:?}", client.catalog).contains(SECRET));
    assert!(snapshot.table().has_vended_credentials());

    let quoting = format!("<Error><Code>Denied</Code><Request>token:{SECRET}</Request></Error>");
    s3.server.fail("parquet", 10, Fault::Answer(Answer::new(403, quoting)));
    let malformed = json!({"storage-credentials": SECRET});
    s3.unity.server.fail("/credentials", 1, Fault::Answer(Answer::json(&malformed)));
    for client in [client, s3.client().await] {
        let error = client.sql("FROM main.s.t").await.unwrap_err();
        assert!(!format!("{error:?}").contains(SECRET), "{error:?}");
    }
}

#[tokio::test]
async fn credentials_of_an_unknown_kind_are_not_replaced_by_the_users_own() {
    let s3 = OnS3::start().await;
    s3.unity.mock().vend = Some(Box::new(|_| Some((json!({"r2.token": SECRET}), i64::MAX))));
    let refused = s3.client().await.sql("FROM main.s.t").await;
    assert_fails(refused, ErrorClass::InvalidStorageConfiguration, "are not S3 keys");
    assert_eq!(s3.denials(), 0);
}

#[tokio::test]
async fn azure_and_gcs_get_their_kind_of_credential() {
    for (root, option, config) in [
        (
            "abfss://container@account.dfs.core.windows.net/tables",
            "azure_storage_endpoint",
            json!({"azure.sas-token": "sv=1&sig=a%2Bb%3D"}),
        ),
        ("gs://bucket/tables", "google_base_url", json!({"gcs.oauth-token": "dummy"})),
    ] {
        let store = Server::start(|_| Answer::new(200, "x").with_header("etag", "1"));
        let unity = Unity::start();
        let info = json!({
            "table_type": "EXTERNAL",
            "data_source_format": "DELTA",
            "storage_location": format!("{root}/t"),
        });
        unity.mock().add("t", info);
        unity.mock().root = root.to_owned();
        unity.mock().vend = Some(Box::new(move |_| Some((config.clone(), i64::MAX))));
        let client = Client::new(unity.builder().with_storage_option(option, &store.url)).await;
        let file = client.open("t").await.unwrap().file("f").unwrap();
        assert!(file.create_new("x".into()).await.unwrap());
        let [request] = &store.take_requests()[..] else { panic!("one request is expected") };
        let sent = request.query("sig").unwrap_or(request.header("authorization").to_owned());
        assert_eq!(sent, if root.starts_with("gs") { "Bearer dummy" } else { "a+b=" });
    }
}
