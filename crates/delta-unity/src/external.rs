//! External tables. Their commits go straight to storage, and the catalog keeps a copy of their
//! definition.

use async_trait::async_trait;
use delta_catalog::Name;
use delta_log::{Error, NewCommit, PostCommitHook, Result, Snapshot, TableStore};
use serde_json::json;

use crate::mirror::{self, CLUSTERING, Extent};
use crate::rest::{Api, Failure, Request};

/// Registers the table in `store` as `name`. Returns false if the name is taken.
pub(crate) async fn register(
    api: &Api,
    name: &Name,
    store: &TableStore,
) -> delta_error::Result<bool> {
    let snapshot = Snapshot::latest(store).await?;
    let domains = clustering(&snapshot).await?;
    let timestamp = time_of(&snapshot).await?;
    let mut body = mirror::creation(snapshot.protocol(), snapshot.metadata(), &domains, timestamp);
    let location = store.url().as_str().trim_end_matches('/');
    body["name"] = json!(name.name);
    body["location"] = json!(location);
    body["table-type"] = json!("EXTERNAL");
    let Err(failure) = api.run(Request::post(api.delta_path(&name.schema, "tables"), &body)).await
    else {
        return Ok(true);
    };
    if failure.is_in_doubt
        && let Ok(loaded) = api.load_table(name).await
    {
        return Ok(loaded.metadata.location.trim_end_matches('/') == location);
    }
    if failure.is_name_taken() { Ok(false) } else { Err(failure.into()) }
}

async fn clustering(snapshot: &Snapshot) -> Result<Vec<(String, Option<String>)>> {
    let keys = snapshot.domain(CLUSTERING).await?;
    Ok(keys.map(|keys| (CLUSTERING.to_owned(), Some(keys))).into_iter().collect())
}

async fn time_of(snapshot: &Snapshot) -> Result<i64> {
    let newest = snapshot.history(Some(1)).await?.pop();
    Ok(newest.map_or_else(|| snapshot.table().environment().now(), |commit| commit.timestamp))
}

/// Updates the catalog's copy of an external table's definition after a commit that changes it.
#[derive(Debug)]
pub(crate) struct UpdateCatalog {
    pub api: Api,
    pub name: Name,
    pub id: String,
}

#[async_trait]
impl PostCommitHook for UpdateCatalog {
    fn name(&self) -> &'static str {
        "unity_definition"
    }

    async fn run(&self, commit: &NewCommit<'_>) -> Result<()> {
        let Some(old) = commit.previous() else { return Ok(()) };
        let state = commit.state();
        // CLUSTER BY changes only a domain, in a commit without files.
        let may_change_keys = state.protocol().features().contains(&"clustering")
            && commit.actions().is_none_or(<[_]>::is_empty);
        if old.metadata() == state.metadata()
            && old.protocol() == state.protocol()
            && !may_change_keys
        {
            return Ok(());
        }
        // Take the newest version, so that a slow writer does not undo the update of a later one.
        let new = old.refresh().await?;
        let metadata = Some((old.metadata(), new.metadata()));
        let mut updates = mirror::updates(
            Some(new.protocol()),
            metadata,
            &clustering(&new).await?,
            Extent::Whole,
        );
        updates.push(json!({
            "action": "update-metadata-snapshot-version",
            "last-commit-version": new.version(),
            "last-commit-timestamp-ms": time_of(&new).await?,
        }));
        let api = self.api.with_progress(commit.table().progress());
        let request = api.update_table(&self.name, &self.id, updates).repeatable();
        api.run(request).await.map_err(|Failure { error, .. }| {
            let message = format!(
                "the catalog's copy of the table's definition is out of date until the next ALTER: {error}"
            );
            Error::of_catalog(&error.with_message(message))
        })
    }
}
