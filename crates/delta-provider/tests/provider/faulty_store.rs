//! An in-memory object store whose requests fail, stall or lose their replies, driven by a seed.

use std::collections::HashMap;
use std::fmt;
use std::sync::atomic::{AtomicI64, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use chrono::DateTime;
use delta_provider::delta_log::{Environment, TableStore};
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use futures::{FutureExt, StreamExt, TryStreamExt};
use object_store::memory::InMemory;
use object_store::path::Path;
use object_store::{
    CopyOptions, Error, GetOptions, GetResult, ListResult, MultipartUpload, ObjectMeta,
    ObjectStore, ObjectStoreExt, PutMode, PutMultipartOptions, PutOptions, PutPayload, PutResult,
    Result,
};

/// The object store, clock and random numbers of one simulation. The clock advances only with
/// requests and `advance`, and sleeping only yields, so on one thread a seed always gives the same
/// run.
#[derive(Debug, Clone)]
pub(crate) struct World {
    files: Arc<InMemory>,
    state: Arc<Mutex<State>>,
    /// How many more requests the client of this handle sends before it is killed.
    requests_left: Arc<AtomicI64>,
}

#[derive(Debug)]
struct State {
    random: fastrand::Rng,
    now: i64,
    /// The percentage of requests that get a fault.
    faults: u32,
    modified: HashMap<Path, i64>,
}

enum Fault {
    /// The request never arrives.
    Dropped,
    /// The request takes effect, but the reply is lost.
    Unanswered,
    /// The request takes effect, but the client retries it and is told that the file already
    /// exists.
    Retried,
    /// The store reports that the file exists although nothing was written, as S3's status 409 can.
    Phantom,
    /// The client gives up, and the request arrives later.
    Late,
}

fn injected() -> Error {
    Error::Generic { store: "simulation", source: "503".into() }
}

async fn wait(turns: u32) {
    for _ in 0..turns {
        tokio::task::yield_now().await;
    }
}

impl World {
    pub(crate) fn new(seed: u64) -> Self {
        let state = State {
            random: fastrand::Rng::with_seed(seed),
            now: 1_700_000_000_000,
            faults: 0,
            modified: HashMap::new(),
        };
        let requests_left = Arc::new(AtomicI64::new(i64::MAX));
        Self { files: Arc::default(), state: Arc::new(Mutex::new(state)), requests_left }
    }

    /// Returns the same store for a process that is killed after `requests` requests. The last one
    /// takes effect without an answer, and none arrives after it, not even to clean up.
    pub(crate) fn killed_after(&self, requests: u32) -> Self {
        Self { requests_left: Arc::new(AtomicI64::new(requests.into())), ..self.clone() }
    }

    pub(crate) fn is_killed(&self) -> bool {
        self.requests_left.load(Ordering::Relaxed) <= 0
    }

    /// Returns the table `t` in this store.
    pub(crate) fn table(&self) -> TableStore {
        let table = TableStore::new(Arc::new(self.clone()), "memory:///t".parse().unwrap());
        table.unwrap().with_environment(Arc::new(self.clone()))
    }

    pub(crate) fn below(&self, limit: u32) -> u32 {
        self.state.lock().unwrap().random.u32(..limit)
    }

    pub(crate) fn set_fault_rate(&self, percent: u32) {
        self.state.lock().unwrap().faults = percent;
    }

    pub(crate) fn advance(&self, millis: i64) {
        self.state.lock().unwrap().now += millis;
    }

    /// Simulates latency. Now and then it stalls long enough for other writers to commit,
    /// checkpoint and clean up the log.
    async fn delay(&self) {
        self.advance(1 + i64::from(self.below(20)));
        wait(if self.below(40) == 0 { self.below(1500) } else { self.below(4) }).await;
    }

    async fn fault(&self) -> Option<Fault> {
        self.delay().await;
        match self.requests_left.fetch_sub(1, Ordering::Relaxed) {
            ..=0 => return Some(Fault::Dropped),
            1 => return Some(Fault::Unanswered),
            _ => {}
        }
        let rate = self.state.lock().unwrap().faults;
        (self.below(100) < rate).then(|| match self.below(5) {
            0 => Fault::Dropped,
            1 => Fault::Unanswered,
            2 => Fault::Retried,
            3 => Fault::Phantom,
            _ => Fault::Late,
        })
    }

    async fn read<T>(&self, request: impl Future<Output = Result<T>>) -> Result<T> {
        let answer = if self.fault().await.is_some() { Err(injected()) } else { request.await };
        self.delay().await;
        answer
    }

    async fn store(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let result = self.files.put_opts(path, payload, options).await?;
        let now = self.now();
        self.state.lock().unwrap().modified.insert(path.clone(), now);
        Ok(result)
    }

    fn dated(&self, meta: ObjectMeta) -> ObjectMeta {
        let modified = self.state.lock().unwrap().modified[&meta.location];
        ObjectMeta { last_modified: DateTime::from_timestamp_millis(modified).unwrap(), ..meta }
    }
}

impl Environment for World {
    fn now(&self) -> i64 {
        self.state.lock().unwrap().now
    }

    fn random(&self) -> u128 {
        self.state.lock().unwrap().random.u128(..)
    }

    fn sleep(&self, duration: Duration) -> BoxFuture<'static, ()> {
        wait(duration.as_millis() as u32).boxed()
    }
}

impl fmt::Display for World {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("simulation")
    }
}

#[async_trait]
impl ObjectStore for World {
    async fn put_opts(
        &self,
        path: &Path,
        payload: PutPayload,
        options: PutOptions,
    ) -> Result<PutResult> {
        let exists = match options.mode {
            PutMode::Create => {
                Error::AlreadyExists { path: path.to_string(), source: "409".into() }
            }
            _ => injected(),
        };
        let answer = match self.fault().await {
            None => self.store(path, payload, options).await,
            Some(Fault::Dropped) => Err(injected()),
            Some(Fault::Unanswered) => self
                .store(path, payload, options)
                .await
                .map_or(Err(injected()), |_| Err(injected())),
            Some(Fault::Retried) => self.store(path, payload, options).await.and(Err(exists)),
            Some(Fault::Phantom) => Err(exists),
            Some(Fault::Late) => {
                let world = self.clone();
                let path = path.clone();
                tokio::spawn(async move {
                    wait(world.below(1500)).await;
                    world.store(&path, payload, options).await
                });
                Err(injected())
            }
        };
        self.delay().await;
        answer
    }

    async fn put_multipart_opts(
        &self,
        path: &Path,
        options: PutMultipartOptions,
    ) -> Result<Box<dyn MultipartUpload>> {
        self.files.put_multipart_opts(path, options).await
    }

    async fn get_opts(&self, path: &Path, options: GetOptions) -> Result<GetResult> {
        let request = self.files.get_opts(path, options);
        self.read(async {
            request.await.map(|found| GetResult { meta: self.dated(found.meta.clone()), ..found })
        })
        .await
    }

    fn delete_stream(
        &self,
        paths: BoxStream<'static, Result<Path>>,
    ) -> BoxStream<'static, Result<Path>> {
        let world = self.clone();
        let delete = move |path: Path| {
            let world = world.clone();
            async move {
                let fault = world.fault().await;
                if !matches!(fault, Some(Fault::Dropped)) {
                    world.files.delete(&path).await?;
                }
                fault.map_or(Ok(path), |_| Err(injected()))
            }
        };
        paths.and_then(delete).boxed()
    }

    fn list(&self, prefix: Option<&Path>) -> BoxStream<'static, Result<ObjectMeta>> {
        let world = self.clone();
        let prefix = prefix.cloned();
        let listed = async move {
            let request = async {
                world
                    .files
                    .list(prefix.as_ref())
                    .map_ok(|meta| world.dated(meta))
                    .try_collect::<Vec<_>>()
                    .await
            };
            world.read(request).await.map(|files| futures::stream::iter(files).map(Ok))
        };
        futures::stream::once(listed).try_flatten().boxed()
    }

    async fn list_with_delimiter(&self, prefix: Option<&Path>) -> Result<ListResult> {
        let listed = self.read(self.files.list_with_delimiter(prefix)).await?;
        Ok(ListResult {
            objects: listed.objects.into_iter().map(|meta| self.dated(meta)).collect(),
            ..listed
        })
    }

    async fn copy_opts(&self, from: &Path, to: &Path, options: CopyOptions) -> Result<()> {
        self.files.copy_opts(from, to, options).await
    }
}
