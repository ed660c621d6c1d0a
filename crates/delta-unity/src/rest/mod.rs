//! The requests of Unity Catalog's REST API. Names, listings and drops use its general API. Commits
//! and credentials use its Delta API, below `delta/v1`.

mod client;
mod failure;
pub(crate) mod model;
mod token;

use std::collections::HashSet;
use std::sync::Arc;

use delta_catalog::Name;
use delta_error::{Error, ErrorClass, Result};
use delta_storage::Progress;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reqwest::Method;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use client::{Client, Request};
pub(crate) use failure::Failure;
use model::{Config, LoadedTable, Page};
pub use token::TokenSource;
pub(crate) use token::{FixedToken, Tokens};

/// The characters of a name that are escaped in a URL's path.
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'_').remove(b'-');

/// Returns whether Unity Catalog can have an object of this name. Any other name must not get into
/// a URL, where a period would separate names or lead to another path.
pub(crate) fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(['.', ' ', '/']) && !name.contains(char::is_control)
}

/// Returns the name under which a new object is stored. Unity Catalog's names are in lower case.
pub(crate) fn new_name(name: &str) -> Result<String> {
    if is_name(name) {
        return Ok(name.to_lowercase());
    }
    let problem = format!(
        "`{name}` cannot be a name in Unity Catalog. Choose one without a period, space or slash"
    );
    Err(Error::new(ErrorClass::InvalidIdentifier, problem).about(name))
}

fn escaped(name: &str) -> String {
    utf8_percent_encode(name, ESCAPED).to_string()
}

/// One catalog of a server. Cheap to clone.
#[derive(Debug, Clone)]
pub(crate) struct Api {
    client: Arc<Client>,
    pub catalog: Arc<str>,
    /// The endpoints of the Delta API, or `None` if the server lacks that API.
    endpoints: Option<Arc<[String]>>,
    progress: Progress,
}

impl Api {
    /// Checks that the server has `catalog`, and asks which of its APIs can be used.
    pub(crate) async fn connect(client: Client, catalog: &str, progress: Progress) -> Result<Self> {
        let lower_case = new_name(catalog)?;
        let client = Arc::new(client);
        let mut api = Self { client, catalog: catalog.into(), endpoints: None, progress };
        let mut found = api.find::<Value>(api.general_path(None)).await?;
        if found.is_none() && lower_case != catalog {
            api.catalog = lower_case.into();
            found = api.find(api.general_path(None)).await?;
        }
        if found.is_none() {
            let problem = format!(
                "`{}` has no catalog `{catalog}`. Check the URL and the catalog's name",
                api.server()
            );
            return Err(Error::new(ErrorClass::CatalogRequestFailed, problem));
        }
        let config = Request::get("delta/v1/config".to_owned())
            .with_query("catalog", &api.catalog)
            .with_query("protocol-versions", "1.0");
        api.endpoints = match api.send::<Config>(config).await {
            Ok(config) => Some(config.endpoints.into()),
            Err(failure) if matches!(failure.status, Some(400 | 404 | 501)) => None,
            Err(failure) => return Err(failure.into()),
        };
        Ok(api)
    }

    /// Returns a clone whose requests stop when `progress` is cancelled.
    pub(crate) fn with_progress(&self, progress: &Progress) -> Self {
        Self { progress: progress.clone(), ..self.clone() }
    }

    pub(crate) fn server(&self) -> String {
        self.client.server()
    }

    pub(crate) fn has_delta_api(&self) -> bool {
        self.endpoints.is_some()
    }

    pub(crate) fn takes_metrics(&self) -> bool {
        self.endpoints.iter().flat_map(|all| all.iter()).any(|path| path.ends_with("/metrics"))
    }

    /// Fails if the server lacks the Delta API, which `what` needs.
    pub(crate) fn check_delta_api(&self, what: &str) -> Result<()> {
        if self.has_delta_api() {
            return Ok(());
        }
        Err(Error::unsupported(format!("{what} on a server without Unity Catalog's Delta API"))
            .with_advice("Upgrade the server, or have its administrator turn that API on"))
    }

    /// Returns the general API's path of a schema, or of the catalog itself for `None`.
    pub(crate) fn general_path(&self, schema: Option<&str>) -> String {
        let catalog = escaped(&self.catalog);
        match schema {
            Some(schema) => format!("schemas/{catalog}.{}", escaped(schema)),
            None => format!("catalogs/{catalog}"),
        }
    }

    pub(crate) fn general_table_path(&self, Name { schema, name }: &Name) -> String {
        format!("tables/{}.{}.{}", escaped(&self.catalog), escaped(schema), escaped(name))
    }

    /// Returns the Delta API's path of `collection`, such as `tables`, in a schema.
    pub(crate) fn delta_path(&self, schema: &str, collection: &str) -> String {
        let catalog = escaped(&self.catalog);
        format!("delta/v1/catalogs/{catalog}/schemas/{}/{collection}", escaped(schema))
    }

    pub(crate) fn delta_table_path(&self, name: &Name) -> String {
        format!("{}/{}", self.delta_path(&name.schema, "tables"), escaped(&name.name))
    }

    pub(crate) fn staging_credentials_path(id: &str) -> String {
        format!("delta/v1/staging-tables/{}/credentials", escaped(id))
    }

    /// Sends a request, and parses the answer.
    pub(crate) async fn send<T: DeserializeOwned>(&self, request: Request) -> Result<T, Failure> {
        let answer = self.client.send(&request, &self.progress).await?;
        // The parser's own message may quote the answer, which can hold credentials.
        serde_json::from_slice(&answer).map_err(|error| Failure {
            is_in_doubt: !request.is_repeatable,
            ..Failure::other(format!(
                "the answer of `{}` to {request} is not what Unity Catalog's API gives (at line {}, \
                 column {}). Check the URL",
                self.server(),
                error.line(),
                error.column()
            ))
        })
    }

    /// Sends a request whose answer does not matter.
    pub(crate) async fn run(&self, request: Request) -> Result<(), Failure> {
        self.client.send(&request, &self.progress).await.map(drop)
    }

    /// Gets an object, or `None` if there is none at `path`.
    pub(crate) async fn find<T: DeserializeOwned>(&self, path: String) -> Result<Option<T>> {
        match self.send(Request::get(path)).await {
            Err(failure) if failure.is_not_found() => Ok(None),
            found => Ok(Some(found?)),
        }
    }

    /// Deletes the object at `path`, if it is still there.
    pub(crate) async fn delete(&self, path: String) -> Result<()> {
        match self.run(Request::new(Method::DELETE, path)).await {
            Err(failure) if failure.is_not_found() => Ok(()),
            deleted => Ok(deleted?),
        }
    }

    /// Returns the items of all pages of a listing. Only the token tells whether a page is the
    /// last, since a page in the middle may be empty.
    pub(crate) async fn list<T: DeserializeOwned>(
        &self,
        request: Request,
    ) -> Result<Vec<T>, Failure> {
        let first =
            request.with_query("catalog_name", &self.catalog).with_query("max_results", "0");
        let mut items = Vec::new();
        let mut tokens = HashSet::new();
        let mut request = first.clone();
        loop {
            let page: Page<T> = self.send(request).await?;
            items.extend(page.items.into_iter().flatten());
            let Some(token) = page.next_page_token.filter(|token| !token.is_empty()) else {
                return Ok(items);
            };
            request = first.clone().with_query("page_token", &token);
            if !tokens.insert(token) {
                let problem = format!("`{}` repeats a page of a listing", self.server());
                return Err(Failure::other(problem));
            }
        }
    }

    pub(crate) async fn load_table(&self, name: &Name) -> Result<LoadedTable, Failure> {
        self.send(Request::get(self.delta_table_path(name))).await
    }

    /// Returns the request that applies `updates` atomically, if `name` is still the table `id`.
    pub(crate) fn update_table(&self, name: &Name, id: &str, updates: Vec<Value>) -> Request {
        let requirements = [json!({"type": "assert-table-uuid", "uuid": id})];
        let body = json!({"requirements": requirements, "updates": updates});
        Request::post(self.delta_table_path(name), &body)
    }
}
