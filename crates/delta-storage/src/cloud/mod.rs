//! [`Storage`], which opens locations on the local disk, S3 and S3-compatible stores, Azure and
//! GCS.

mod aws_process;
mod aws_profile;
mod azure;
mod client;
mod http;
mod location;
mod options;
mod upload_client;
mod vended;
mod vended_store;

use std::fmt;
use std::num::NonZeroUsize;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use delta_error::{Error, ErrorClass, Result};
use lru::LruCache;
use object_store::ObjectStore;
use url::{Position, Url};

use crate::progress::Progress;
use crate::store::TableStore;
use options::{Cloud, Options};
use vended_store::VendedStore;

pub use location::{cloud_url, local_path};
pub use vended::{Access, Secret, Vended, VendedCredentials, Vendor};

/// The prefix of storage options in SQL, as in `SET storage.aws_region`.
pub const SETTING_PREFIX: &str = "storage.";

/// The text that is shown in place of a secret.
const HIDDEN: &str = "***";

/// The maximum number of cached clients, each of which holds a connection pool. An evicted client
/// is rebuilt when it is next needed.
const MAX_CLIENTS: NonZeroUsize = NonZeroUsize::new(64).unwrap();

/// The storage options of a session, and the cloud clients that were built from them.
///
/// Clones share their clients. [`Self::set`] gives a clone its own options and clients, without
/// affecting other clones.
#[derive(Clone, Default)]
pub struct Storage {
    state: Arc<Mutex<State>>,
    progress: Progress,
}

struct State {
    settings: Options,
    /// The cached clients, keyed by `scheme://authority` or by the id of vended credentials.
    clients: LruCache<String, Client>,
}

impl Default for State {
    fn default() -> Self {
        Self { settings: Options::new(), clients: LruCache::new(MAX_CLIENTS) }
    }
}

#[derive(Clone)]
struct Client {
    store: Arc<dyn ObjectStore>,
    /// Whether the store is known to support conditional puts.
    has_conditional_puts: bool,
    /// See [`Storage::origins`].
    origins: Vec<String>,
}

impl fmt::Debug for Storage {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_map().entries(self.settings()).finish()
    }
}

impl Storage {
    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Returns a clone whose [`TableStore`]s report to `progress`, and stop when it is cancelled.
    #[must_use]
    pub fn with_progress(&self, progress: Progress) -> Self {
        Self { state: Arc::clone(&self.state), progress }
    }

    /// Returns the progress tracker that is passed to each [`TableStore`] opened here.
    pub fn progress(&self) -> &Progress {
        &self.progress
    }

    /// Sets or removes an option.
    ///
    /// # Errors
    ///
    /// Fails for a key that no cloud knows.
    pub fn set(&mut self, key: &str, value: Option<&str>) -> Result<()> {
        options::check_key(key)?;
        let mut state = State { settings: self.state().settings.clone(), ..State::default() };
        match value {
            Some(value) => state.settings.insert(key.to_owned(), value.to_owned()),
            None => state.settings.remove(key),
        };
        self.state = Arc::new(Mutex::new(state));
        Ok(())
    }

    /// Returns the options that were set, with their `storage.` prefix and with secrets hidden.
    pub fn settings(&self) -> Vec<(String, String)> {
        let shown = |(key, value): (&String, &String)| {
            (
                format!("{SETTING_PREFIX}{key}"),
                if options::is_secret(key, value) { HIDDEN } else { value }.to_owned(),
            )
        };
        self.state().settings.iter().map(shown).collect()
    }

    /// Returns a [`TableStore`] for the folder at a path or URL. No request is sent to the store.
    ///
    /// # Errors
    ///
    /// Fails if the location is not valid, or no client can be built for its store.
    pub fn folder(&self, location: &str) -> Result<TableStore> {
        let table = match cloud_url(location)? {
            Some(url) => TableStore::new(self.client(&url, None)?.store, url)?,
            None => TableStore::local(local_path(location)?)?,
        };
        let table = table.with_progress(self.progress.clone());
        let storage = self.clone();
        Ok(table.with_other_stores(move |url| Ok(Some(storage.client(url, None)?.store))))
    }

    /// Like [`Self::folder`], for a table whose credentials come from its catalog. The user's own
    /// credentials are used only if the catalog vends none.
    ///
    /// # Errors
    ///
    /// Fails if the catalog refuses credentials for reading, or as [`Self::folder`] does.
    pub async fn vended_folder(
        &self,
        location: &str,
        credentials: &Arc<VendedCredentials>,
    ) -> Result<TableStore> {
        let Some(url) = cloud_url(location)? else { return self.folder(location) };
        if credentials.secret(Access::Read).await?.is_none() {
            return self.folder(location);
        }
        let table = TableStore::new(self.client(&url, Some(credentials))?.store, url)?;
        let table = table.with_progress(self.progress.clone()).with_vended_credentials();
        Ok(table.with_extension(Arc::clone(credentials)).with_other_stores(|_| {
            Err(Error::new(
                ErrorClass::StorageAccessDenied,
                "the catalog's credentials reach only the table's own folder. Copy the table with \
                 an engine that can read it",
            ))
        }))
    }

    /// Returns the `scheme://authority` aliases of the URL's bucket or container, such as `s3://b`
    /// and `s3a://b`. The first is canonical: it is the same for all equivalent URLs.
    ///
    /// # Errors
    ///
    /// Fails if no client can be built for the store.
    pub fn origins(&self, url: &Url) -> Result<Vec<String>> {
        Ok(self.client(url, None)?.origins)
    }

    fn client(&self, url: &Url, vended: Option<&Arc<VendedCredentials>>) -> Result<Client> {
        let origin = &url[..Position::BeforePath];
        let key = client_key(url, vended);
        let mut state = self.state();
        if let Some(client) = state.clients.get(key) {
            return Ok(client.clone());
        }
        let cloud = Cloud::of_scheme(url.scheme())
            .ok_or_else(|| Error::unsupported(format!("the store `{origin}`")))?;
        let unreachable = |problem: String| {
            Error::new(
                ErrorClass::InvalidStorageConfiguration,
                format!("cannot reach `{origin}`: {problem}"),
            )
        };
        let choose = if vended.is_some() { options::choose_address } else { options::choose };
        let options = choose(cloud, &state.settings, &environment())
            .map_err(|error| unreachable(error.to_string()))?;
        let store = match vended {
            Some(credentials) => VendedStore::new(cloud, url, &options, credentials)
                .map(|store| Arc::new(store) as Arc<dyn ObjectStore>),
            None => client::build(cloud, url, &options, None),
        };
        let store =
            store.map_err(|error| {
                let secrets = options.iter().filter(|(key, value)| options::is_secret(key, value));
                unreachable(secrets.fold(error.to_string(), |message, (_, secret)| {
                    message.replace(secret, HIDDEN)
                }))
            })?;
        let client = Client {
            store,
            has_conditional_puts: cloud != Cloud::S3
                || !options.keys().any(|key| key.starts_with("aws_endpoint")),
            origins: match cloud {
                Cloud::S3 => {
                    ["s3", "s3a"].map(|scheme| format!("{scheme}://{}", url.authority())).into()
                }
                Cloud::Azure => azure::origins(url, &options),
                Cloud::Google => vec![origin.to_owned()],
            },
        };
        state.clients.put(key.to_owned(), client.clone());
        Ok(client)
    }

    /// Checks that a folder's store supports conditional puts.
    ///
    /// Some S3-compatible stores ignore the condition, and would let one commit overwrite another.
    /// So a custom S3 endpoint is tested with a probe file before the first write to it.
    ///
    /// # Errors
    ///
    /// Fails if the store overwrites the test file or refuses to write it, or if the table's
    /// catalog refuses credentials for writing.
    pub async fn check_writable(&self, folder: &TableStore) -> Result<()> {
        let origin = &folder.url()[..Position::BeforePath];
        let vended = folder.extension::<Arc<VendedCredentials>>();
        if let Some(credentials) = vended {
            credentials.required_secret(Access::ReadWrite).await?;
        }
        if folder.is_local() || self.client(folder.url(), vended)?.has_conditional_puts {
            return Ok(());
        }
        let probe = folder.file(&format!("_probe-{}", uuid::Uuid::new_v4()))?;
        probe.create_new("1".into()).await?;
        let was_overwritten = probe.create_new("2".into()).await;
        // Ignore a failed deletion: the writer may lack permission to delete, and readers skip a
        // leftover probe file.
        let _ = probe.delete().await;
        if was_overwritten? {
            return Err(Error::new(
                ErrorClass::InvalidStorageConfiguration,
                format!(
                    "the store `{origin}` ignores If-None-Match, so concurrent commits would overwrite one \
                 another. Nothing was written. Use a store or version that has conditional puts"
                ),
            ));
        }
        if let Some(client) = self.state().clients.get_mut(client_key(folder.url(), vended)) {
            client.has_conditional_puts = true;
        }
        Ok(())
    }
}

fn client_key<'a>(url: &'a Url, vended: Option<&'a Arc<VendedCredentials>>) -> &'a str {
    vended.map_or(&url[..Position::BeforePath], |credentials| &credentials.id)
}

/// Returns the environment variables with lower-case names, plus the default paths of the AWS and
/// gcloud credential files.
fn environment() -> Options {
    let variables = std::env::vars_os().filter_map(|(name, value)| {
        Some((name.to_str()?.to_lowercase(), value.into_string().ok()?))
    });
    let mut variables: Options = variables.collect();
    // `gcloud auth application-default login` writes its credentials below this folder.
    let settings = if cfg!(windows) {
        variables.get("appdata").map(Into::into)
    } else {
        std::env::home_dir().map(|home| home.join(".config"))
    };
    let login = settings.map(|folder| folder.join("gcloud/application_default_credentials.json"));
    if let Some(home) = std::env::home_dir() {
        for (variable, name) in aws_profile::FILES {
            let file = home.join(".aws").join(name);
            variables.entry(variable.to_owned()).or_insert(file.display().to_string());
        }
    }
    if let Some(file) = login.filter(|file| file.is_file()) {
        variables
            .entry("google_application_credentials".to_owned())
            .or_insert(file.display().to_string());
    }
    variables
}

#[cfg(test)]
mod tests {
    use object_store::memory::InMemory;

    use super::*;

    /// Returns a `Storage` with dummy keys and a loopback endpoint, to which no test sends
    /// requests.
    fn storage() -> Storage {
        let mut storage = Storage::default();
        for (key, value) in [
            ("aws_access_key_id", "dummy"),
            ("aws_secret_access_key", "dummy"),
            ("aws_endpoint", "http://127.0.0.1:1"),
        ] {
            storage.set(key, Some(value)).unwrap();
        }
        storage
    }

    #[test]
    fn a_file_in_a_store_without_credentials_fails_with_that_cause() {
        let mut storage = storage();
        storage.set("aws_secret_access_key", None).unwrap();
        storage.set("instance_credentials", Some("false")).unwrap();
        let root = tempfile::tempdir().unwrap();
        let clone = storage.folder(root.path().to_str().unwrap()).unwrap();
        let error = clone.locate("s3://source/t/part.parquet").unwrap_err();
        assert_eq!(error.class(), ErrorClass::InvalidStorageConfiguration);
        assert!(error.to_string().contains("no credentials are configured"), "{error}");
    }

    #[test]
    fn the_least_recently_used_client_is_evicted() {
        let storage = storage();
        storage.state().clients.resize(NonZeroUsize::MIN);
        let first = Arc::downgrade(storage.folder("s3://a/t").unwrap().file("f").unwrap().store());
        assert!(first.upgrade().is_some());
        storage.folder("s3://b/t").unwrap();
        assert!(first.upgrade().is_none());
    }

    #[tokio::test]
    async fn a_store_whose_client_is_not_cached_is_still_tested() {
        let folder = TableStore::new(Arc::new(InMemory::new()), "s3://a/t".parse().unwrap());
        let storage = storage();
        storage.check_writable(&folder.unwrap()).await.unwrap();
        assert!(
            storage.state().clients.get("s3://a").is_some_and(|client| client.has_conditional_puts)
        );
    }
}
